//! Adaptive routing per packet, as in htsim (Broadcom/csg-htsim, ultraethernet/uet-htsim).
//!
//! A packet takes a random one of the least loaded ports. As in hardware, load is known only in four
//! levels. Control packets are hashed.

use spraynet_transport::Rng;

use super::{Fork, Router};
use crate::frame::{Class, Frame};

pub(super) struct Adaptive {
    /// The queues at which the three lower levels end.
    cuts: [u64; 3],
    best: Vec<u16>,
    rng: Rng,
}

impl Adaptive {
    pub(super) fn new(lowest_level: u64, rng: Rng) -> Self {
        let cuts = [1, 2, 4].map(|factor| lowest_level.saturating_mul(factor));
        Self { cuts, best: Vec::new(), rng }
    }

    /// A paused port is worse than any other.
    fn level(&self, fork: &Fork, hop: u16) -> (bool, usize) {
        let backlog = fork.backlog(hop);
        (fork.port(hop).wire.is_paused(), self.cuts.iter().filter(|&&cut| backlog > cut).count())
    }
}

impl Router for Adaptive {
    fn choose(&mut self, frame: &Frame, fork: &Fork) -> Option<u16> {
        if frame.class == Class::Control {
            return None;
        }
        let mut least = (true, usize::MAX);
        for &hop in fork.hops {
            let level = self.level(fork, hop);
            if level < least {
                least = level;
                self.best.clear();
            }
            self.best.extend((level == least).then_some(hop));
        }
        Some(Fork { hops: &self.best, ..*fork }.random_hop(&mut self.rng))
    }
}
