//! A switch: it hashes each frame onto one of its shortest paths.

mod queue;

use std::hint::black_box;

pub(crate) use queue::{Discipline, OutputPort};
use spraynet_transport::Rng;

use crate::engine::Post;
use crate::frame::Frame;
use crate::topology::RouteTable;
use crate::{NEVER, Time};

pub(crate) struct Switch {
    pub(crate) ports: Box<[OutputPort]>,
    /// The ports that may have frames waiting.
    listed: Vec<u16>,
    /// Its index among the leaves, if it is one.
    leaf: Option<u32>,
    /// Its own, or all switches would split the flows alike and leave links unused.
    salt: u64,
    routes: RouteTable,
    reroute_at: Time,
    /// Latest first.
    reroutes: Vec<(Time, RouteTable)>,
}

impl Switch {
    pub(crate) fn new(
        ports: Box<[OutputPort]>,
        leaf: Option<u32>,
        salt: u64,
        routes: RouteTable,
        mut reroutes: Vec<(Time, RouteTable)>,
    ) -> Self {
        reroutes.reverse();
        Self { ports, listed: Vec::new(), leaf, salt, routes, reroute_at: 0, reroutes }
    }

    /// Runs up to, not including, `end`. Returns when it next has something to do by itself.
    #[inline]
    pub(crate) fn run(
        &mut self,
        arrivals: impl Iterator<Item = Frame>,
        end: Time,
        rules: &Discipline,
        post: &mut Post,
    ) -> Time {
        self.warm();
        for frame in arrivals {
            let Some(index) = self.route(&frame) else {
                self.ports[usize::from(frame.ingress)].tally.unroutable += 1;
                post.discard(frame);
                continue;
            };
            let port = &mut self.ports[usize::from(index)];
            if port.accept(frame, rules, post) && !port.is_listed {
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

    /// Loads what this round will need in one tight loop, where the cache misses overlap.
    #[inline]
    fn warm(&self) {
        let ports = self.listed.iter().map(|&index| self.ports[usize::from(index)].touch());
        black_box(ports.fold(0, u64::wrapping_add));
    }

    #[inline]
    fn route(&mut self, frame: &Frame) -> Option<u16> {
        if self.leaf == Some(frame.leaf) {
            return Some(frame.exit_port);
        }
        if frame.at >= self.reroute_at {
            self.reroute(frame.at);
        }
        let hops = self.routes.next_hops(frame.leaf);
        let choice = Rng::new(self.salt ^ u64::from(frame.flow_hash)).below(hops.len() as u64);
        hops.get(choice as usize).copied()
    }

    #[cold]
    fn reroute(&mut self, now: Time) {
        while let Some((_, routes)) = self.reroutes.pop_if(|(from, _)| *from <= now) {
            self.routes = routes;
        }
        self.reroute_at = self.reroutes.last().map_or(NEVER, |(from, _)| *from);
    }
}
