//! DRILL (Ghorbani et al., SIGCOMM 2017), as in conweave-project/conweave-ns3.
//!
//! A packet takes the shortest queue among a few random ports and the last winner for its
//! destination. Control packets are hashed.

use rustc_hash::FxHashMap;
use spraynet_transport::Rng;

use super::{Fork, Router};
use crate::frame::{Class, Frame};

pub(super) struct Drill {
    samples: usize,
    /// By destination leaf.
    winners: FxHashMap<u32, u16>,
    candidates: Vec<u16>,
    rng: Rng,
}

impl Drill {
    pub(super) fn new(samples: u32, rng: Rng) -> Self {
        Self { samples: samples as usize, winners: Default::default(), candidates: Vec::new(), rng }
    }
}

impl Router for Drill {
    fn choose(&mut self, frame: &Frame, fork: &Fork) -> Option<u16> {
        if frame.class == Class::Control {
            return None;
        }
        fork.sample(self.samples, &mut self.candidates, &mut self.rng);
        // Last, so that it loses ties: a dead link has no queue, and would keep all traffic.
        self.candidates.extend(self.winners.get(&frame.leaf).filter(|&port| fork.offers(port)));
        let winner = *self.candidates.iter().min_by_key(|&&port| fork.backlog(port))?;
        self.winners.insert(frame.leaf, winner);
        Some(winner)
    }
}
