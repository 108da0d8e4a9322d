//! What the core counts.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::policy::{Feedback, Outcome};
use crate::units::Duration;

/// Totals over all connections of an endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Counters {
    /// First transmissions.
    pub data_packets: u64,
    /// Later transmissions.
    pub retransmits: u64,
    /// Packets that were declared lost and then arrived.
    pub spurious: u64,
    /// Retransmission timeouts that declared packets lost.
    pub timeouts: u64,
    /// ACKs sent.
    pub acks: u64,
    /// Probes sent: for tails, paths, windows and liveness.
    pub probes: u64,
    /// Times that a path went into quarantine.
    pub quarantines: u64,
    /// Data packets that had arrived before.
    pub duplicates: u64,
    /// Packets dropped as inconsistent, stale or for no known connection.
    pub rejected: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.data_packets += other.data_packets;
        self.retransmits += other.retransmits;
        self.spurious += other.spurious;
        self.timeouts += other.timeouts;
        self.acks += other.acks;
        self.probes += other.probes;
        self.quarantines += other.quarantines;
        self.duplicates += other.duplicates;
        self.rejected += other.rejected;
    }
}

/// What one path of a watched connection carried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct PathStats {
    /// Payload sent, resends included.
    pub bytes: u64,
    /// Packets that arrived marked.
    pub marks: u64,
    /// Packets that were lost or trimmed on this path.
    pub retransmits: u64,
    rtt_sum: u128,
    rtt_samples: u64,
}

impl PathStats {
    /// The mean round trip of delivered packets, without time spent in the hosts.
    pub fn mean_rtt(&self) -> Option<Duration> {
        let mean = self.rtt_sum.checked_div(self.rtt_samples.into())?;
        Some(Duration::from_picos(mean as u64))
    }

    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self {
            bytes: self.bytes - earlier.bytes,
            marks: self.marks - earlier.marks,
            retransmits: self.retransmits - earlier.retransmits,
            rtt_sum: self.rtt_sum - earlier.rtt_sum,
            rtt_samples: self.rtt_samples - earlier.rtt_samples,
        }
    }

    pub(crate) fn on_feedback(&mut self, feedback: &Feedback) {
        self.marks += u64::from(feedback.marked);
        match (feedback.outcome, feedback.delay) {
            (Outcome::Lost(_) | Outcome::Trimmed { .. }, _) => self.retransmits += 1,
            (_, Some(delay)) => {
                self.rtt_sum += u128::from(delay.fabric.picos());
                self.rtt_samples += 1;
            }
            (_, None) => {}
        }
    }
}

impl AddAssign for PathStats {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.marks += other.marks;
        self.retransmits += other.retransmits;
        self.rtt_sum += other.rtt_sum;
        self.rtt_samples += other.rtt_samples;
    }
}

/// The latest of each value that a watched connection's policies have published.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published(Vec<(&'static str, f64)>);

impl Published {
    /// The core's own are among them.
    pub const MAX_NAMES: usize = 16;

    /// In the order in which they first appeared.
    pub fn values(&self) -> &[(&'static str, f64)] {
        &self.0
    }

    #[cold]
    pub(crate) fn set(&mut self, name: &'static str, value: f64) {
        match self.0.iter().position(|(known, _)| *known == name) {
            _ if !value.is_finite() => {}
            Some(position) => self.0[position].1 = value,
            None if self.0.len() < Self::MAX_NAMES => self.0.push((name, value)),
            None => {}
        }
    }
}
