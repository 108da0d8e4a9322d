//! DCTCP (RFC 8257): Reno's growth, and a cut in proportion to the share of packets marked.
//! Windows are in packets.

use spraynet_transport::policy::{
    CongestionControl, Context, Definition, Feedback, Limit, LossCause, Outcome, Signal,
};

spraynet_transport::parameters! {
    struct Parameters {
        /// The weight of each round in the average share of marks.
        gain: f64 = 0.0625, in 1e-4..=1.0;
        /// The first window, in bandwidth-delay products. It is never below 2 packets.
        initial_bdps: f64 = 1.5, in 0.0..=1e3;
    }
}

const MIN_WINDOW: f64 = 2.0;

pub(crate) fn definition() -> Definition {
    Definition::control(
        "dctcp",
        "Backs off by the share of packets marked (DCTCP)",
        |parameters: &Parameters, cx| {
            let packet_bytes = f64::from(cx.packet_bytes());
            Dctcp {
                window: (parameters.initial_bdps * cx.bdp() as f64 / packet_bytes).max(MIN_WINDOW),
                slow_start_end: f64::INFINITY,
                marks: MarkedShare::new(parameters.gain),
                cut_at: 0,
                packet_bytes,
            }
        },
    )
    .needs(Signal::Ecn)
}

struct MarkedShare {
    average: f64,
    gain: f64,
    round: u64,
    seen: u32,
    marked: u32,
}

impl MarkedShare {
    fn new(gain: f64) -> Self {
        Self { average: 1.0, gain, round: 0, seen: 0, marked: 0 }
    }

    fn add(&mut self, round: u64, marked: bool) {
        if round != self.round && self.seen > 0 {
            let share = f64::from(self.marked) / f64::from(self.seen);
            self.average += self.gain * (share - self.average);
            (self.seen, self.marked) = (0, 0);
        }
        self.round = round;
        self.seen += 1;
        self.marked += u32::from(marked);
    }
}

struct Dctcp {
    window: f64,
    slow_start_end: f64,
    marks: MarkedShare,
    /// Signals from packets sent before this belong to the last cut.
    cut_at: u64,
    packet_bytes: f64,
}

impl Dctcp {
    fn cut(&mut self, cx: &Context, share: f64) {
        self.window = (self.window * (1.0 - share / 2.0)).max(MIN_WINDOW);
        (self.slow_start_end, self.cut_at) = (self.window, cx.next_order());
    }
}

impl CongestionControl for Dctcp {
    fn limit(&self) -> Limit {
        Limit::window((self.window * self.packet_bytes) as u64)
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        if feedback.outcome == Outcome::Acked && feedback.delay.is_some() {
            self.marks.add(cx.round(), feedback.marked);
            cx.publish("alpha", self.marks.average);
        }
        match feedback.outcome {
            _ if feedback.packet.order < self.cut_at => {}
            Outcome::Acked if feedback.marked => self.cut(cx, self.marks.average),
            Outcome::Acked if cx.is_window_limited() => {
                let packets = f64::from(feedback.packet.bytes) / self.packet_bytes;
                self.window +=
                    if self.window < self.slow_start_end { packets } else { packets / self.window };
            }
            Outcome::Lost(LossCause::DeadPath) => {}
            Outcome::Lost(_) | Outcome::Trimmed { .. } => self.cut(cx, 1.0),
            _ => {}
        }
        if feedback.outcome == Outcome::Lost(LossCause::Timeout) {
            self.window = MIN_WINDOW;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eleven_clean_rounds_halve_the_average() {
        let mut marks = MarkedShare::new(Parameters::default().gain);
        (0..=11).for_each(|round| marks.add(round, false));
        assert_eq!((marks.average * 100.0).round(), 49.0);
    }

    #[test]
    fn the_average_settles_at_the_share_marked() {
        let mut marks = MarkedShare::new(Parameters::default().gain);
        (0..2000).for_each(|packet| marks.add(packet / 8, packet % 4 == 0));
        assert!((marks.average - 0.25).abs() < 1e-3);
    }
}
