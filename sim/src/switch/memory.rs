//! How much of a switch's memory one port may take.

use crate::{SharedBuffer, Switching};

pub(super) struct Memory {
    per_port: u64,
    shared: Option<SharedBuffer>,
    /// By frames that wait: not by those being sent, in headroom, or in a control queue.
    pub(super) used: u64,
}

impl Memory {
    pub(super) fn new(switching: &Switching) -> Self {
        Self { per_port: switching.buffer.unwrap_or_default().0, shared: switching.shared, used: 0 }
    }

    /// The most that a port may hold, if it holds `own` now.
    pub(super) fn limit(&self, own: u64) -> u64 {
        let Some(SharedBuffer { size, alpha }) = self.shared else { return self.per_port };
        let free = size.0.saturating_sub(self.used);
        self.per_port.min((alpha * free as f64) as u64).min(own + free)
    }
}
