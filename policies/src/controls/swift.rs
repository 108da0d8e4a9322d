//! Swift (Kumar et al., SIGCOMM 2020), by the rules of Falcon's simulator (falcon-transport/isekai).
//! Windows are in packets and times in seconds.
//!
//! The window grows while delay is below a target, and is cut in proportion to the excess. The
//! target is higher for a small window, which draws flows to equal shares. Below one packet the
//! window becomes a pace.
//!
//! A sender cannot count hops here, so the least delay seen stands for the target's part per hop.
//! Swift's second window, for congestion in the receiving host, is the core's receive window.

use spraynet_transport::policy::{
    CongestionControl, Context, Definition, Feedback, Limit, LossCause, Outcome,
};
use spraynet_transport::units::{Duration, Instant, Rate};

use super::pace::is_overflow;
use crate::timing::{Queueing, loop_time};

spraynet_transport::parameters! {
    struct Parameters {
        /// The queueing delay aimed at with the largest window. By default half a base round trip.
        target: Option<Duration> = None;
        /// How much higher the target is with a tenth of a packet. By default 5 base round trips.
        range: Option<Duration> = None;
        /// Packets added in a round trip, for each 64 in the bandwidth-delay product and at least once.
        increase: f64 = 1.0, in 1e-3..=1e3;
        /// How hard a delay above the target cuts the window.
        beta: f64 = 0.8, in 0.0..=1.0;
        /// The largest share of the window that one cut takes. A loss takes this much.
        max_cut: f64 = 0.5, in 0.0..=1.0;
        /// The first and largest window, in bandwidth-delay products.
        max_bdps: f64 = 1.5, in 0.01..=1e3;
        /// The share of a window over which delay is averaged, so that one slow path does not cut it. 0 takes each sample alone, as published.
        averaging: f64 = 0.25, in 0.0..=100.0;
    }
}

const MIN_WINDOW: f64 = 0.01;
/// The window at which the target has risen by its whole range.
const TOP_OF_RANGE: f64 = 0.1;
const PACKETS_PER_INCREASE: f64 = 64.0;
const TIMEOUTS_TO_RESET: u8 = 3;

pub(crate) fn definition() -> Definition {
    Definition::control(
        "swift",
        "A window that holds delay at a target, paced below one packet (Swift)",
        |parameters: &Parameters, cx| {
            let packet_bytes = f64::from(cx.packet_bytes());
            Swift {
                law: Law::new(parameters, cx.bdp() as f64 / packet_bytes, loop_time(cx)),
                queueing: Queueing::new(cx),
                delay: 0.0,
                averaging: parameters.averaging,
                rtt: loop_time(cx),
                last_cut: None,
                timeouts: 0,
                timed_out_at: 0,
                packet_bytes,
            }
        },
    )
}

struct Law {
    window: f64,
    max_window: f64,
    least_target: f64,
    range: f64,
    increase: f64,
    beta: f64,
    max_cut: f64,
}

impl Law {
    fn new(parameters: &Parameters, bdp: f64, base_rtt: Duration) -> Self {
        let max_window = (parameters.max_bdps * bdp).max(1.0);
        Self {
            window: max_window,
            max_window,
            least_target: parameters.target.unwrap_or(base_rtt / 2).as_secs(),
            range: parameters.range.unwrap_or(base_rtt * 5).as_secs(),
            increase: parameters.increase * (bdp / PACKETS_PER_INCREASE).max(1.0),
            beta: parameters.beta,
            max_cut: parameters.max_cut,
        }
    }

    /// The queueing delay aimed at.
    fn target(&self) -> f64 {
        let crowding = |window: f64| 1.0 / window.sqrt() - 1.0 / self.max_window.sqrt();
        self.least_target + self.range * (crowding(self.window) / crowding(TOP_OF_RANGE)).min(1.0)
    }

    fn grow(&mut self, packets: f64) {
        let window = self.window + self.increase * packets / self.window.max(1.0);
        self.window = window.min(self.max_window);
    }

    /// The share of the window that this queueing delay costs.
    fn cut_for(&self, idle_rtt: f64, delay: f64) -> f64 {
        (self.beta * (delay - self.target()) / (idle_rtt + delay)).min(self.max_cut)
    }
}

struct Swift {
    law: Law,
    queueing: Queueing,
    /// The average queueing delay.
    delay: f64,
    averaging: f64,
    /// The latest round trip.
    rtt: Duration,
    last_cut: Option<Instant>,
    /// Timeouts since anything was acknowledged...
    timeouts: u8,
    /// ...and the first transmission after the last of them.
    timed_out_at: u64,
    packet_bytes: f64,
}

impl Swift {
    fn cut(&mut self, now: Instant, share: f64) {
        if self.last_cut.is_none_or(|at| now.since(at) >= self.rtt) {
            self.law.window = (self.law.window * (1.0 - share)).max(MIN_WINDOW);
            self.last_cut = Some(now);
        }
    }

    fn on_timeout(&mut self, cx: &Context) {
        (self.timeouts, self.timed_out_at) = (self.timeouts.saturating_add(1), cx.next_order());
        if self.timeouts >= TIMEOUTS_TO_RESET {
            self.law.window = MIN_WINDOW;
        }
    }
}

impl CongestionControl for Swift {
    fn limit(&self) -> Limit {
        let bytes = self.law.window * self.packet_bytes;
        let limit = Limit::window(bytes as u64);
        if self.law.window >= 1.0 {
            return limit;
        }
        limit.paced(Rate::from_bps((8.0 * bytes / self.rtt.as_secs()) as u64))
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        let Feedback { packet, outcome, .. } = *feedback;
        if is_overflow(feedback) {
            self.cut(cx.now(), self.law.max_cut);
            if outcome == Outcome::Lost(LossCause::Timeout) && packet.order >= self.timed_out_at {
                self.on_timeout(cx);
            }
        }
        let Some((queued, sample)) = self.queueing.sample(cx, feedback).zip(feedback.delay) else {
            return;
        };
        (self.rtt, self.timeouts) = (sample.rtt, 0);
        self.delay += (queued.as_secs() - self.delay) / (self.averaging * self.law.window).max(1.0);
        let target = self.law.target();
        if self.delay < target {
            self.law.grow(f64::from(packet.bytes) / self.packet_bytes);
        } else {
            self.cut(cx.now(), self.law.cut_for(self.queueing.idle(cx).as_secs(), self.delay));
        }
        cx.publish("delay_us", self.delay * 1e6);
        cx.publish("target_us", target * 1e6);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RTT: f64 = 10e-6;

    fn law(window: f64) -> Law {
        Law { window, ..Law::new(&Parameters::default(), 40.0, Duration::from_micros(10)) }
    }

    #[test]
    fn a_round_trip_of_twice_the_target_keeps_60_percent_and_none_less_than_half() {
        let law = law(20.0);
        let twice = 2.0 * (RTT + law.target()) - RTT;
        assert!((law.cut_for(RTT, twice) - 0.4).abs() < 1e-9);
        assert_eq!(law.cut_for(RTT, 100.0 * RTT), 0.5);
    }

    #[test]
    fn the_target_rises_by_its_range_as_the_window_falls() {
        let targets = [60.0, 1.0, 0.1, 0.01].map(|window| (law(window).target() * 1e6).round());
        assert_eq!(targets, [5.0, 19.0, 55.0, 55.0]);
    }
}
