//! The sender's account of receiver credit. Totals are cumulative, so a lost grant heals itself.

pub(super) struct Credit {
    /// The most that is asked for ahead of use.
    window: u64,
    /// What may be sent on trust before the first ACK.
    speculative: u64,
    granted: u64,
    spent: u64,
    announced: u64,
}

impl Credit {
    pub(super) fn new(bdp: u64, packet_bytes: u32) -> Self {
        let window = (bdp + bdp / 2).max(packet_bytes.into());
        Self { window, speculative: window, granted: 0, spent: 0, announced: 0 }
    }

    /// Any credit lets a whole packet out, or a small grant could strand a large packet.
    pub(super) fn is_available(&self) -> bool {
        self.speculative > 0 || self.granted > self.spent
    }

    pub(super) fn spend(&mut self, bytes: u32) {
        if self.speculative > 0 {
            self.speculative = self.speculative.saturating_sub(bytes.into());
        } else {
            self.spent += u64::from(bytes);
        }
    }

    /// Returns whether credit grew.
    pub(super) fn on_ack(&mut self, granted: u64) -> bool {
        let grew = granted > self.granted;
        (self.speculative, self.granted) = (0, self.granted.max(granted));
        grew
    }

    /// Whether the receiver has yet to hear of this backlog.
    pub(super) fn is_unannounced(&self, backlog: u64) -> bool {
        self.demand(backlog) > self.announced
    }

    pub(super) fn announce(&mut self, backlog: u64) -> u64 {
        self.announced = self.demand(backlog);
        self.announced
    }

    /// Never 0, which on the wire means that credit is not in use.
    fn demand(&self, backlog: u64) -> u64 {
        // Credit for what will go on trust would lie unused while other senders wait.
        (self.spent + backlog.saturating_sub(self.speculative).min(self.window)).max(1)
    }
}
