//! PLB, protective load balancing (Qureshi et al., SIGCOMM 2022), by the rules of Linux's
//! `tcp_plb.c`.
//!
//! A connection keeps to one path until that has been congested for several rounds in a row. Where
//! switches do not mark, delay tells of congestion, as in Falcon (falcon-transport/isekai).

use spraynet_transport::policy::{
    Context, Definition, Feedback, LoadBalancer, LossCause, Outcome, PathId, Signal,
};
use spraynet_transport::units::Duration;

use crate::timing::{Queueing, loop_time};

spraynet_transport::parameters! {
    struct Parameters {
        /// The share of a round's packets that makes the round congested.
        share: f64 = 0.5, in 0.01..=1.0;
        /// Congested rounds in a row after which it moves.
        rounds: u32 = 12, in 1..=1_000_000;
        /// The same, for a moment when nothing is in flight.
        idle_rounds: u32 = 3, in 1..=1_000_000;
        /// The queueing delay that counts as a mark. By default none where switches mark, and else half a base round trip.
        delay: Option<Duration> = None;
        /// After leaving a silent path it ignores congestion for one to two times this. By default 1,000 base round trips.
        pause: Option<Duration> = None;
    }
}

pub(crate) fn definition() -> Definition {
    Definition::balancer(
        "plb",
        "One path, and a new random one when that stays congested (PLB)",
        |parameters: &Parameters, cx| Plb {
            path: cx.random_path(),
            tally: Tally::default(),
            latest_delivered: 0,
            is_paused: false,
            queueing: Queueing::new(cx),
            delay: parameters.delay.or((!cx.provides(Signal::Ecn)).then(|| loop_time(cx) / 2)),
            parameters: parameters.clone(),
        },
    )
}

/// What the current path has shown.
#[derive(Default)]
struct Tally {
    round: u64,
    packets: u32,
    congested_packets: u32,
    congested_rounds: u32,
}

impl Tally {
    fn add(&mut self, round: u64, is_congested: bool, share: f64) {
        if round != self.round && self.packets > 0 {
            let counts = f64::from(self.congested_packets) >= share * f64::from(self.packets);
            self.congested_rounds =
                if counts { self.congested_rounds.saturating_add(1) } else { 0 };
            (self.packets, self.congested_packets) = (0, 0);
        }
        self.round = round;
        self.packets += 1;
        self.congested_packets += u32::from(is_congested);
    }
}

struct Plb {
    path: PathId,
    tally: Tally,
    /// The order of the latest transmission known to have arrived.
    latest_delivered: u64,
    is_paused: bool,
    queueing: Queueing,
    delay: Option<Duration>,
    parameters: Parameters,
}

impl Plb {
    fn leave(&mut self, cx: &mut Context) {
        (self.path, self.tally) = (cx.random_path(), Tally::default());
    }

    /// The core's probes find most losses before its timeout does, so this also takes what would
    /// be a timeout in TCP: a resend is lost, and nothing sent after it has arrived.
    fn is_silent(&self, Feedback { packet, outcome, .. }: &Feedback) -> bool {
        match outcome {
            Outcome::Lost(LossCause::Timeout) => true,
            Outcome::Lost(_) => packet.resend && packet.order > self.latest_delivered,
            _ => false,
        }
    }
}

impl LoadBalancer for Plb {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        let Parameters { rounds, idle_rounds, .. } = self.parameters;
        let patience = if cx.in_flight() == 0 { idle_rounds.min(rounds) } else { rounds };
        if (self.tally.congested_rounds >= patience && !self.is_paused) || !cx.is_usable(self.path)
        {
            self.leave(cx);
        }
        self.path
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        if feedback.packet.path != self.path {
            return;
        }
        if self.is_silent(feedback) {
            self.leave(cx);
            // A failure crowds the paths that are left, and moving on could lead back to it.
            let pause = self.parameters.pause.unwrap_or(loop_time(cx) * 1000);
            let pause = pause.scaled(1.0 + cx.rng().fraction());
            cx.set_timer(Some(pause));
            self.is_paused = true;
        } else if feedback.delay.is_some() {
            self.latest_delivered = self.latest_delivered.max(feedback.packet.order);
            let queued = self.queueing.sample(cx, feedback);
            let is_congested = feedback.marked
                || matches!(feedback.outcome, Outcome::Trimmed { .. })
                || self.delay.is_some_and(|delay| queued > Some(delay));
            self.tally.add(cx.round(), is_congested, self.parameters.share);
            cx.publish("congested_rounds", self.tally.congested_rounds.into());
        }
    }

    fn on_timer(&mut self, _: &mut Context) {
        self.is_paused = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_round_marked_counts_and_49_percent_resets_the_count() {
        let mut tally = Tally::default();
        let mut count_before = |round, marked| {
            let share = Parameters::default().share;
            (0..100).for_each(|packet| tally.add(round, packet < marked, share));
            tally.congested_rounds
        };
        let counts = [(1, 50), (2, 100), (3, 49), (4, 50), (5, 0)].map(|(r, m)| count_before(r, m));
        assert_eq!(counts, [0, 1, 2, 0, 1]);
    }
}
