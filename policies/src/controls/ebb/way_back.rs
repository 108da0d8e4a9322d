//! The part of a round trip that an ACK spends in queues.

use spraynet_transport::policy::{EndpointContext, Observer, Seen};
use spraynet_transport::units::{Duration, Instant};

/// A clock that starts when it is first read.
#[derive(Default)]
struct Clock(Option<Instant>);

impl Clock {
    /// In ticks of 1,024 ps, which wrap in 32 bits where picoseconds do in 64.
    fn ticks(&mut self, time: Instant) -> u32 {
        (time.since(*self.0.get_or_insert(time)).picos() >> TICK_BITS) as u32
    }
}

const TICK_BITS: u32 = 10;
/// Two hosts' clocks part by at most one tick in this many.
const DRIFT: u64 = 4096;

/// Writes into each ACK when it left.
#[derive(Default)]
pub(super) struct Stamper(Clock);

impl Observer for Stamper {
    fn on_data(&mut self, _: &mut EndpointContext, _: &Seen, _: u64) {}

    fn note(&mut self, cx: &mut EndpointContext) -> u64 {
        self.0.ticks(cx.now()).into()
    }
}

/// Tells how long ACKs queue, which is no reason to send less. The clocks need not agree.
#[derive(Default)]
pub(super) struct WayBack {
    clock: Clock,
    /// The least difference between our clock and a stamp, and when that was.
    quickest: Option<(u32, Instant)>,
}

impl WayBack {
    pub(super) fn queueing(&mut self, arrived_at: Instant, stamp: u32) -> Duration {
        let transit = self.clock.ticks(arrived_at).wrapping_sub(stamp);
        let (least, seen_at) = *self.quickest.get_or_insert((transit, arrived_at));
        let later = u64::try_from(transit.wrapping_sub(least) as i32).unwrap_or(0) << TICK_BITS;
        let queueing = Duration::from_picos(later) - arrived_at.since(seen_at) / DRIFT;
        if queueing == Duration::ZERO {
            self.quickest = Some((transit, arrived_at));
        }
        queueing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_on_the_way_back_is_seen_through_clocks_that_differ_drift_and_wrap() {
        for drift_ppm in [-100.0, 0.0, 100.0] {
            let (mut way_back, mut clock) = (WayBack::default(), Clock::default());
            let (ours, theirs) =
                (Instant::from_picos(u64::MAX - 999), Instant::from_picos(77 << 40));
            for step in 0..20_000 {
                let left = Duration::from_micros(500) * step;
                let queue = Duration::from_micros(if step % 100 == 99 { 30 } else { 0 });
                let stamp =
                    clock.ticks(theirs + left.scaled(1.0 + drift_ppm / 1e6)).wrapping_add(77 << 24);
                let seen = way_back.queueing(ours + left + Duration::from_micros(5) + queue, stamp);
                assert!((seen.as_micros() - queue.as_micros()).abs() < 0.3, "{step}: {seen}");
            }
        }
    }
}
