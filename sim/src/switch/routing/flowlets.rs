//! Flowlets: the runs of a five-tuple's packets between gaps, each of which keeps to one port.

use super::Fork;
use crate::Time;
use crate::frame::Frame;
use crate::switch::expiring::Expiring;

pub(super) struct Flowlets {
    gap: Time,
    ports: Expiring<u32, u16>,
}

impl Flowlets {
    pub(super) fn new(gap: Time) -> Self {
        Self { gap, ports: Expiring::default() }
    }

    /// The port of the flowlet that `frame` continues, or else the one that `choose` gives.
    pub(super) fn port(&mut self, frame: &Frame, fork: &Fork, choose: impl FnOnce() -> u16) -> u16 {
        let running = self.ports.get(&frame.flow_hash, fork.now).filter(|port| fork.offers(port));
        let port = running.unwrap_or_else(choose);
        self.ports.set(frame.flow_hash, port, fork.now, self.gap);
        port
    }
}
