//! TIMELY (Mittal et al., SIGCOMM 2015), by the rules of HPCC's simulator
//! (alibaba-edu/High-Precision-Congestion-Control).
//!
//! Once a round the rate rises or falls with the gradient of the round trip, or with the round trip
//! itself where that is outside two thresholds. The thresholds are given as queueing delays, so that
//! near and far senders agree on them.
//!
//! TIMELY assumes a lossless fabric. Here a round with a drop or a trim cuts the rate as a round
//! trip of twice the upper threshold does.

use spraynet_transport::policy::{CongestionControl, Context, Definition, Feedback, Limit};
use spraynet_transport::units::{Duration, Rate};

use super::pace::{Pace, or_share};
use crate::timing::{Queueing, loop_time};

spraynet_transport::parameters! {
    struct Parameters {
        /// The queueing delay below which the rate always rises. By default half a base round trip.
        low: Option<Duration> = None;
        /// The queueing delay above which it always falls, unless `low` is higher. By default 2 base round trips.
        high: Option<Duration> = None;
        /// The weight of each round in the average gradient.
        gain: f64 = 0.875, in 1e-4..=1.0;
        /// How hard delay cuts the rate.
        beta: f64 = 0.8, in 0.0..=1.0;
        /// The increase in a round, five times this after five in a row. By default 0.1% of the link's rate.
        step: Option<Rate> = None;
        /// The least rate. By default 0.1% of the link's.
        min_rate: Option<Rate> = None;
    }
}

/// After this many increases in a row, each is this many steps.
const HYPERACTIVE: u32 = 5;

pub(crate) fn definition() -> Definition {
    Definition::control(
        "timely",
        "A rate that follows the gradient of delay (TIMELY)",
        |parameters: &Parameters, cx| Timely {
            law: Law::new(parameters, cx.link_rate(), loop_time(cx)),
            queueing: Queueing::new(cx),
            round: 0,
            cut_at: 0,
        },
    )
}

/// Times are in seconds.
struct Law {
    pace: Pace,
    low: f64,
    high: f64,
    gain: f64,
    beta: f64,
    step: f64,
    base_rtt: f64,
    last_delay: Option<f64>,
    /// The average change of delay in a round, as a share of the base round trip.
    gradient: f64,
    increases: u32,
}

impl Law {
    fn new(parameters: &Parameters, line: Rate, base_rtt: Duration) -> Self {
        Self {
            pace: Pace::new(line, parameters.min_rate),
            low: parameters.low.unwrap_or(base_rtt / 2).as_secs(),
            high: parameters.high.unwrap_or(base_rtt * 2).as_secs(),
            gain: parameters.gain,
            beta: parameters.beta,
            step: or_share(parameters.step, line, 1e-3),
            base_rtt: base_rtt.as_secs(),
            last_delay: None,
            gradient: 0.0,
            increases: 0,
        }
    }

    fn on_round(&mut self, idle_rtt: f64, delay: f64) {
        let Some(last) = self.last_delay.replace(delay) else { return };
        self.gradient += self.gain * ((delay - last) / self.base_rtt - self.gradient);
        if delay < self.low {
            self.increase();
        } else if delay > self.high {
            self.cut((delay - self.high) / (idle_rtt + delay));
        } else if self.gradient <= 0.0 {
            self.increase();
        } else {
            self.cut(self.gradient);
        }
    }

    fn increase(&mut self) {
        let steps = if self.increases < HYPERACTIVE { 1 } else { HYPERACTIVE };
        self.pace.set(self.pace.rate() + f64::from(steps) * self.step);
        self.increases = self.increases.saturating_add(1);
    }

    fn cut(&mut self, severity: f64) {
        self.pace.set(self.pace.rate() * (1.0 - self.beta * severity));
        self.increases = 0;
    }
}

struct Timely {
    law: Law,
    queueing: Queueing,
    round: u64,
    /// Losses of packets sent before this belong to the last cut.
    cut_at: u64,
}

impl CongestionControl for Timely {
    fn limit(&self) -> Limit {
        self.law.pace.limit()
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        if self.law.pace.notice_overflow(cx, feedback) && feedback.packet.order >= self.cut_at {
            self.cut_at = cx.next_order();
            self.law.cut(0.5);
        }
        if let Some(delay) = self.queueing.sample(cx, feedback)
            && std::mem::replace(&mut self.round, cx.round()) != cx.round()
        {
            self.law.on_round(self.queueing.idle(cx).as_secs(), delay.as_secs());
            cx.publish("gradient", self.law.gradient);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RTT: f64 = 10e-6;

    /// The rate in Gb/s after rounds with these queueing delays, in base round trips.
    fn rate_after(start: f64, delays: &[f64]) -> f64 {
        let mut law =
            Law::new(&Parameters::default(), Rate::from_gbps(100), Duration::from_micros(10));
        law.pace.set(start * 1e9);
        delays.iter().for_each(|delay| law.on_round(RTT, delay * RTT));
        (law.pace.rate() / 1e6).round() / 1e3
    }

    #[test]
    fn a_round_trip_of_twice_the_upper_threshold_keeps_60_percent() {
        assert_eq!(rate_after(100.0, &[5.0, 5.0]), 60.0);
    }

    #[test]
    fn between_the_thresholds_the_gradient_decides() {
        assert_eq!(rate_after(50.0, &[1.0, 1.2]), 43.0);
        assert_eq!(rate_after(50.0, &[1.2, 1.0]), 50.1);
    }

    #[test]
    fn below_the_lower_threshold_it_rises_and_after_five_rounds_faster() {
        assert_eq!(rate_after(50.0, &[0.0, 0.1, 0.2, 0.3, 0.4, 0.4]), 50.5);
        assert_eq!(rate_after(50.0, &[0.0; 8]), 51.5);
    }
}
