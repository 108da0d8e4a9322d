//! What to do when ACKs stop: probe, then time out, both ever more slowly.

use crate::policy::View;
use crate::units::{Duration, Instant};

/// Probes are cheap and one may be lost, so the first few are not spaced out.
const PROMPT_PROBES: u8 = 2;

pub(super) struct Watchdog {
    progress_at: Instant,
    probe_from: Instant,
    timeout_from: Instant,
    probes: u8,
    timeouts: u8,
}

impl Watchdog {
    pub(super) fn new(now: Instant) -> Self {
        Self { progress_at: now, probe_from: now, timeout_from: now, probes: 0, timeouts: 0 }
    }

    pub(super) fn stalled_for(&self, now: Instant) -> Duration {
        now.since(self.progress_at)
    }

    #[inline]
    pub(super) fn has_timed_out(&self) -> bool {
        self.timeouts > 0
    }

    #[inline]
    pub(super) fn on_progress(&mut self, now: Instant) {
        *self = Self { probe_from: self.probe_from, ..Self::new(now) };
    }

    /// A data packet draws an ACK as a probe does, so silence counts from the last of either.
    #[inline]
    pub(super) fn on_sent(&mut self, now: Instant) {
        self.probe_from = now;
    }

    #[inline]
    pub(super) fn probe_at(&self, view: &View) -> Instant {
        let silence = view.rtt.smoothed() * 2 + view.agreement.ack_delay;
        self.probe_from + back_off(silence, self.probes.saturating_sub(PROMPT_PROBES), view)
    }

    #[inline]
    pub(super) fn timeout_at(&self, view: &View) -> Instant {
        self.timeout_from + back_off(rto(view), self.timeouts, view)
    }

    pub(super) fn on_probe(&mut self, now: Instant) {
        (self.probe_from, self.probes) = (now, self.probes.saturating_add(1));
    }

    pub(super) fn on_timeout(&mut self, now: Instant) {
        (self.timeout_from, self.timeouts) = (now, self.timeouts.saturating_add(1));
    }
}

/// The retransmission timeout before back-off. It leaves time for a probe and its repair.
#[inline]
pub(super) fn rto(view: &View) -> Duration {
    let repair = view.rtt.smoothed() * 2 + view.rtt.recent_max() * 2 + view.agreement.ack_delay;
    repair.max(view.profile.min_rto)
}

#[inline]
fn back_off(base: Duration, tries: u8, view: &View) -> Duration {
    if tries == 0 { base } else { view.profile.back_off(base, tries) }
}
