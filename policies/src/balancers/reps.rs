//! REPS, recycled entropy packet spraying (Bonato et al., arXiv 2407.21625).
//!
//! A path whose packet came back unmarked is used once more; with none in store, a random one is
//! tried. A loss that congestion does not explain freezes it for a while: it then tries nothing
//! new, and so keeps off a failed link.

use spraynet_transport::policy::{
    AckSummary, Context, Definition, Feedback, LoadBalancer, LossCause, Outcome, PathId, Signal,
};
use spraynet_transport::units::Duration;

spraynet_transport::parameters! {
    struct Parameters {
        /// Good paths kept in store.
        buffer: u16 = 8, in 1..=4096;
        /// Recycle only the last packet that each ACK names, as published. Else all that it names.
        one_per_ack: bool = true;
        /// How long a loss freezes it, in base round trips. 0 never freezes.
        freeze_rtts: f64 = 8.0, in 0.0..=1e6;
    }
}

/// Without trimming, a loss is put down to congestion if delay has been this far above the base.
const CONGESTED_RTT: f64 = 1.65;

pub(crate) fn definition() -> Definition {
    Definition::balancer(
        "reps",
        "Reuses paths that came back unmarked, else explores (REPS)",
        |parameters: &Parameters, cx| Reps {
            ring: Vec::with_capacity(parameters.buffer.into()),
            capacity: parameters.buffer.into(),
            head: 0,
            fresh: 0,
            good: 0,
            mode: Mode::Recycling,
            one_per_ack: parameters.one_per_ack,
            last_of_ack: None,
            freeze: cx.base_rtt().scaled(parameters.freeze_rtts),
        },
    )
    .needs(Signal::Ecn)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Recycling,
    Frozen { cursor: usize, expired: bool },
    Exploring { packets_left: u64 },
}

struct Reps {
    ring: Vec<PathId>,
    capacity: usize,
    /// Where the next path is stored. The `fresh` entries before it have not been reused.
    head: usize,
    fresh: usize,
    /// Good packets since a path was last stored.
    good: u32,
    mode: Mode,
    freeze: Duration,
    one_per_ack: bool,
    last_of_ack: Option<PathId>,
}

impl Reps {
    fn store(&mut self, path: PathId) {
        match self.ring.get_mut(self.head) {
            Some(oldest) => *oldest = path,
            None => self.ring.push(path),
        }
        self.head = if self.head + 1 == self.capacity { 0 } else { self.head + 1 };
        self.fresh = self.capacity.min(self.fresh + 1);
    }

    fn take_oldest_fresh(&mut self) -> Option<PathId> {
        let age = self.fresh;
        self.fresh = age.checked_sub(1)?;
        Some(self.ring[self.head.checked_sub(age).unwrap_or(self.head + self.capacity - age)])
    }
}

impl LoadBalancer for Reps {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        let known = match &mut self.mode {
            Mode::Recycling => self.take_oldest_fresh(),
            Mode::Frozen { cursor, .. } => {
                *cursor = (*cursor + 1) % self.ring.len().max(1);
                self.ring.get(*cursor).copied()
            }
            Mode::Exploring { packets_left } => {
                *packets_left -= 1;
                if *packets_left == 0 {
                    self.mode = Mode::Recycling;
                }
                None
            }
        };
        known.unwrap_or_else(|| cx.random_path())
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        if let Mode::Frozen { expired: true, .. } = self.mode {
            self.ring.clear();
            (self.head, self.fresh) = (0, 0);
            let packets_left =
                cx.bdp().div_ceil(u64::from(cx.packet_bytes()) * u64::from(cx.burst())).max(1);
            self.mode = Mode::Exploring { packets_left };
        }
        match feedback.outcome {
            // A trim on the last hop is no fault of the path.
            Outcome::Acked | Outcome::Trimmed { last_hop: true, .. }
                if feedback.delay.is_some() =>
            {
                let good = (!feedback.marked).then_some(feedback.packet.path);
                match good {
                    _ if self.one_per_ack => self.last_of_ack = good,
                    Some(path) => {
                        // A pick sends a whole burst. If each packet earned one, a single path would
                        // soon fill the store.
                        self.good += 1;
                        if self.good >= cx.burst() {
                            self.good = 0;
                            self.store(path);
                        }
                    }
                    None => {}
                }
            }
            Outcome::Lost(LossCause::Time | LossCause::Timeout) if self.mode == Mode::Recycling => {
                let is_failure = cx.provides(Signal::Trimming)
                    || cx.recent_max_rtt() < cx.base_rtt().scaled(CONGESTED_RTT);
                if is_failure && self.freeze > Duration::ZERO {
                    self.mode = Mode::Frozen { cursor: 0, expired: false };
                    cx.set_timer(Some(self.freeze));
                }
            }
            _ => {}
        }
    }

    fn on_ack(&mut self, _: &mut Context, _: &AckSummary) {
        if let Some(path) = self.last_of_ack.take() {
            self.store(path);
        }
    }

    fn on_timer(&mut self, _: &mut Context) {
        if let Mode::Frozen { expired, .. } = &mut self.mode {
            *expired = true;
        }
    }
}
