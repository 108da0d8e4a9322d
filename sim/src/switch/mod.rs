//! A switch.
//!
//! A plain one hashes each frame onto one of its shortest paths, and its ports never meet, so each
//! runs on its own. Anything more (PFC, shared memory, routing by load, caps, telemetry, a slowed
//! port) is done by a [`Pipeline`], which costs a plain switch one test per round.

mod batch;
mod cap;
mod deadlock;
mod expiring;
mod fifo;
mod memory;
mod pfc;
mod pipeline;
mod queue;
mod routing;

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use cap::Cap;
pub(crate) use deadlock::{deadlock, is_locked};
pub(crate) use pfc::headroom;
pub(crate) use pipeline::Pipeline;
pub(crate) use queue::{Discipline, OutputPort, Tally};
pub(crate) use routing::CongaTag;
pub use routing::{Routing, RoutingKind};
use smallvec::{SmallVec, smallvec};
use spraynet_transport::Rng;

use crate::engine::{Arrivals, Post};
use crate::fault::Rerouting;
use crate::frame::Frame;
use crate::topology::{NodeId, RouteTable};
use crate::{NEVER, Time};

pub(crate) struct Switch {
    pub(crate) ports: Box<[OutputPort]>,
    /// A bit for each port of a plain switch that has frames.
    busy: SmallVec<[u64; 2]>,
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
        Self { busy: smallvec![0; ports.len().div_ceil(64)], ports, forwarding, pipeline }
    }

    /// Runs through `span`. Returns when it next has something to do by itself.
    #[inline]
    pub(crate) fn run(
        &mut self,
        arrivals: Arrivals,
        span: Range<Time>,
        rules: &Discipline,
        post: &mut Post,
    ) -> Time {
        let Self { ports, forwarding, pipeline, .. } = self;
        match pipeline {
            Some(pipeline) => pipeline.run(ports, forwarding, arrivals, span.end, rules, post),
            None if arrivals.len() >= 2 * ports.len() => self.run_busy(arrivals, span, rules, post),
            None => self.run_light(arrivals, span.end, rules, post),
        }
    }

    #[inline(never)]
    fn run_busy(
        &mut self,
        arrivals: Arrivals,
        span: Range<Time>,
        rules: &Discipline,
        post: &mut Post,
    ) -> Time {
        self.ports.iter().for_each(OutputPort::prefetch);
        self.hand_out(arrivals, post, |port, frame, _| port.stage(frame, rules));
        self.visit_busy(|port, next| {
            next.inspect(|next| post.prefetch_tray(next.wire.peer()));
            port.flush(&span, rules, post)
        })
    }

    #[inline(never)]
    fn run_light(
        &mut self,
        arrivals: Arrivals,
        end: Time,
        rules: &Discipline,
        post: &mut Post,
    ) -> Time {
        self.hand_out(arrivals, post, |port, frame, post| port.accept(frame, rules, post));
        self.visit_busy(|port, _| {
            port.catch_up(end - 1, rules, post);
            port.end_turn()
        })
    }

    #[inline(always)]
    fn hand_out(
        &mut self,
        mut arrivals: Arrivals,
        post: &mut Post,
        mut give: impl FnMut(&mut OutputPort, &mut Frame, &mut Post),
    ) {
        let (ports, busy) = (&mut self.ports[..], &mut self.busy[..]);
        while let Some(frame) = arrivals.next() {
            match self.forwarding.route(frame, frame.at, |_| None).map(usize::from) {
                Some(index) => {
                    give(&mut ports[index], frame, post);
                    busy[index / 64] |= 1 << (index % 64);
                }
                None => ports[usize::from(frame.ingress)].turn_away(frame, post),
            }
        }
    }

    /// `visit` is also shown the port that follows, and returns when its own next sends.
    #[inline(always)]
    fn visit_busy(
        &mut self,
        mut visit: impl FnMut(&mut OutputPort, Option<&OutputPort>) -> Time,
    ) -> Time {
        let mut wake = NEVER;
        for (word, ports) in self.busy.iter_mut().zip(self.ports.chunks_mut(64)) {
            let mut left = *word;
            while left != 0 {
                let index = left.trailing_zeros() as usize;
                left &= left - 1;
                let (port, rest) =
                    ports[index..].split_first_mut().expect("a bit stands for a port");
                let next = visit(port, rest.first());
                *word ^= u64::from(next == NEVER) << index;
                wake = wake.min(next);
            }
        }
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
    #[inline(always)]
    fn route(
        &mut self,
        frame: &Frame,
        now: Time,
        choose: impl FnOnce(&[u16]) -> Option<u16>,
    ) -> Option<u16> {
        if now >= self.reroute_at {
            self.reroute(now);
        }
        let (is_last, hops) = (self.leaf == Some(frame.leaf), self.routes.group(frame.leaf));
        if !is_last && let Some(port) = choose(hops) {
            return Some(port);
        }
        let choice = Rng::new(self.salt ^ u64::from(frame.flow_hash)).below(hops.len() as u64);
        match hops.get(choice as usize) {
            Some(&port) => Some(select_unpredictable(is_last, frame.exit_port, port)),
            None => is_last.then_some(frame.exit_port),
        }
    }

    #[cold]
    fn reroute(&mut self, now: Time) {
        let (routes, until) = self.rerouting.at(now);
        (self.routes, self.reroute_at) = (routes.table(self.node).clone(), until);
    }
}
