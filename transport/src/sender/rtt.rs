//! Round-trip estimates over all paths of a connection.

use crate::policy::Delay;
use crate::units::Duration;

/// The maximum is kept for one to two periods. A period needs enough samples to meet a rare slow
/// path, and enough rounds to outlast a passing queue.
const PERIOD_ROUNDS: u8 = 8;
const PERIOD_SAMPLES: u32 = 64;

#[derive(Debug)]
pub(crate) struct RttEstimator {
    smoothed: Duration,
    /// The same without the time in the hosts.
    smoothed_fabric: Duration,
    min: Duration,
    /// Of this period and the last.
    max: [Duration; 2],
    samples: u32,
    rounds: u8,
    measured: bool,
}

impl RttEstimator {
    pub(crate) fn new(assumed: Duration) -> Self {
        let max = [Duration::ZERO, assumed];
        Self {
            smoothed: assumed,
            smoothed_fabric: assumed,
            min: assumed,
            max,
            samples: 0,
            rounds: 0,
            measured: false,
        }
    }

    #[inline]
    pub(crate) fn sample(&mut self, delay: Delay) {
        if !self.measured {
            (self.smoothed, self.min, self.measured) = (delay.rtt, delay.fabric, true);
            self.smoothed_fabric = delay.fabric;
        }
        self.smoothed_fabric = self.smoothed_fabric - self.smoothed_fabric / 8 + delay.fabric / 8;
        self.smoothed = self.smoothed - self.smoothed / 8 + delay.rtt / 8;
        self.min = self.min.min(delay.fabric);
        self.max[0] = self.max[0].max(delay.rtt);
        self.samples = self.samples.saturating_add(1);
    }

    pub(crate) fn on_round(&mut self) {
        self.rounds = self.rounds.saturating_add(1);
        if self.rounds >= PERIOD_ROUNDS && self.samples >= PERIOD_SAMPLES {
            (self.max, self.rounds, self.samples) = ([Duration::ZERO, self.max[0]], 0, 0);
        }
    }

    #[inline]
    pub(crate) fn smoothed(&self) -> Duration {
        self.smoothed
    }

    pub(crate) fn smoothed_fabric(&self) -> Duration {
        self.smoothed_fabric
    }

    pub(crate) fn min(&self) -> Duration {
        self.min
    }

    #[inline]
    pub(crate) fn recent_max(&self) -> Duration {
        self.max[0].max(self.max[1])
    }
}
