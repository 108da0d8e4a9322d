//! Lets other threads run now and then, since the one that is awaited may need this core.
//!
//! An answer that comes during that system call has to wait for it. So it is made often only while
//! the core is crowded: while the last one did let another thread run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::monotonic_nanos;

const CROWDED_INTERVAL_NANOS: u64 = 2_000;
/// Longer than a round trip between neighbours.
const ALONE_INTERVAL_NANOS: u64 = 30_000;
/// A yield that takes longer has switched to another thread and back.
const SWITCH_NANOS: u64 = 4_000;

pub(super) struct Spinner {
    worked_at: u64,
    yielded_at: u64,
}

impl Spinner {
    #[inline]
    pub(super) fn new(worked_at: u64) -> Self {
        Self { worked_at, yielded_at: worked_at }
    }

    #[inline]
    pub(super) fn idle_for(&self, now: u64) -> Duration {
        Duration::from_nanos(now - self.worked_at)
    }

    #[inline]
    pub(super) fn pause(&mut self, now: u64, is_crowded: &AtomicBool) {
        let was_crowded = is_crowded.load(Relaxed);
        let interval = if was_crowded { CROWDED_INTERVAL_NANOS } else { ALONE_INTERVAL_NANOS };
        if now - self.yielded_at >= interval {
            std::thread::yield_now();
            self.yielded_at = monotonic_nanos();
            is_crowded.store(self.yielded_at - now > SWITCH_NANOS, Relaxed);
        }
    }
}
