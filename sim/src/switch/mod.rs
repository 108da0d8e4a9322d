//! A switch.
//!
//! A plain one hashes each frame onto one of its shortest paths, and its ports never meet, so each
//! runs on its own. Anything more (PFC, shared memory, routing by load, caps, telemetry, a slowed
//! port) is done by a [`Pipeline`], which costs a plain switch one test per round.

mod cap;
mod deadlock;
mod expiring;
mod memory;
mod pfc;
mod pipeline;
mod queue;
mod routing;

use std::hint::black_box;
use std::sync::Arc;

use cap::Cap;
pub(crate) use deadlock::{deadlock, is_locked};
pub(crate) use pfc::headroom;
pub(crate) use pipeline::Pipeline;
pub(crate) use queue::{Discipline, OutputPort, Tally};
pub(crate) use routing::CongaTag;
pub use routing::{Routing, RoutingKind};
use spraynet_transport::Rng;

use crate::engine::Post;
use crate::fault::Rerouting;
use crate::frame::Frame;
use crate::topology::{NodeId, RouteTable};
use crate::{NEVER, Time};

pub(crate) struct Switch {
    pub(crate) ports: Box<[OutputPort]>,
    /// The ports that may have frames waiting.
    listed: Vec<u16>,
    forwarding: Forwarding,
    pipeline: Option<Box<Pipeline>>,
}

/// Which ports lead where.
pub(crate) struct Forwarding {
    node: NodeId,
    /// Its index among the leaves, if it is one.
    leaf: Option<u32>,
    /// Its own, or all switches would split the flows alike and leave links unused.
    salt: u64,
    routes: RouteTable,
    reroute_at: Time,
    rerouting: Arc<Rerouting>,
}

impl Switch {
    pub(crate) fn new(
        ports: Box<[OutputPort]>,
        forwarding: Forwarding,
        pipeline: Option<Box<Pipeline>>,
    ) -> Self {
        Self { ports, listed: Vec::new(), forwarding, pipeline }
    }

    /// Runs up to, not including, `end`. Returns when it next has something to do by itself.
    #[inline(never)]
    pub(crate) fn run(
        &mut self,
        arrivals: &mut [Frame],
        end: Time,
        rules: &Discipline,
        post: &mut Post,
    ) -> Time {
        if let Some(pipeline) = &mut self.pipeline {
            return pipeline.run(&mut self.ports, &mut self.forwarding, arrivals, end, rules, post);
        }
        self.warm(arrivals.len());
        for frame in arrivals {
            let Some(index) = self.forwarding.route(frame, frame.at, |_| None) else {
                self.ports[usize::from(frame.ingress)].turn_away(frame.take(), post);
                continue;
            };
            let port = &mut self.ports[usize::from(index)];
            if port.accept(frame.take(), rules, post) && !port.is_listed {
                port.is_listed = true;
                self.listed.push(index);
            }
        }
        let mut wake = NEVER;
        self.listed.retain(|&index| {
            let port = &mut self.ports[usize::from(index)];
            port.catch_up(end - 1, rules, post);
            port.is_listed = port.has_waiting();
            if port.is_listed {
                wake = wake.min(port.wire.free_at);
            }
            port.is_listed
        });
        wake
    }

    pub(crate) fn waiting_frames(&self) -> usize {
        let queued: usize = self.ports.iter().map(|port| port.waiting().count()).sum();
        queued + self.cap().map_or(0, Cap::frames)
    }

    /// What the cap did to the frames that came in through `port`.
    pub(crate) fn cap_tally(&self, port: usize) -> Tally {
        self.cap().map_or(Tally::default(), |cap| cap.tallies[port])
    }

    fn cap(&self) -> Option<&Cap> {
        self.pipeline.as_ref()?.cap.as_ref()
    }

    /// Loads what this round will need in one tight loop, where the cache misses overlap.
    #[inline]
    fn warm(&self, arrivals: usize) {
        let touch = |sum, port: &OutputPort| sum ^ port.touch();
        black_box(if arrivals >= self.ports.len() {
            self.ports.iter().fold(0, touch)
        } else {
            self.listed.iter().map(|&index| &self.ports[usize::from(index)]).fold(0, touch)
        });
    }
}

impl Forwarding {
    pub(crate) fn new(
        node: NodeId,
        leaf: Option<u32>,
        salt: u64,
        routes: RouteTable,
        rerouting: Arc<Rerouting>,
    ) -> Self {
        Self { node, leaf, salt, routes, reroute_at: rerouting.first_change(), rerouting }
    }

    /// The port for `frame`: what `choose` picks among the next hops or, failing that, the hash.
    #[inline]
    fn route(
        &mut self,
        frame: &Frame,
        now: Time,
        choose: impl FnOnce(&[u16]) -> Option<u16>,
    ) -> Option<u16> {
        if self.leaf == Some(frame.leaf) {
            return Some(frame.exit_port);
        }
        if now >= self.reroute_at {
            self.reroute(now);
        }
        let hops = self.routes.next_hops(frame.leaf);
        choose(hops).or_else(|| {
            let choice = Rng::new(self.salt ^ u64::from(frame.flow_hash)).below(hops.len() as u64);
            hops.get(choice as usize).copied()
        })
    }

    #[cold]
    fn reroute(&mut self, now: Time) {
        let (routes, until) = self.rerouting.at(now);
        (self.routes, self.reroute_at) = (routes.table(self.node).clone(), until);
    }
}
