//! LetFlow (Vanini et al., NSDI 2017), as in conweave-project/conweave-ns3: each flowlet takes a
//! random port.

use spraynet_transport::Rng;

use super::flowlets::Flowlets;
use super::{Fork, Router};
use crate::Time;
use crate::frame::Frame;

pub(super) struct LetFlow {
    flowlets: Flowlets,
    rng: Rng,
}

impl LetFlow {
    pub(super) fn new(gap: Time, rng: Rng) -> Self {
        Self { flowlets: Flowlets::new(gap), rng }
    }
}

impl Router for LetFlow {
    fn choose(&mut self, frame: &Frame, fork: &Fork) -> Option<u16> {
        Some(self.flowlets.port(frame, fork, || fork.random_hop(&mut self.rng)))
    }
}
