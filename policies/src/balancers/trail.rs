//! Trail, spraynet's own balancer. It needs nothing of the switches.
//!
//! Each delivered packet hands its path on to a new one, as in REPS, so the traffic keeps a pattern
//! that works. What changes the pattern is delay relative to the connection's other paths. To drain
//! a queue by a tenth of a round trip, a tenth of its packets must move. So a path that is slower
//! than the mean by some share is dropped with about that chance, and a quicker one is doubled.
//! Delay that all paths share, which no balancer can cure, moves nothing.

use std::collections::VecDeque;

use spraynet_transport::policy::{Context, Definition, Feedback, LoadBalancer, Outcome, PathId};

spraynet_transport::parameters! {
    struct Parameters {
        /// The chance of dropping a path, over the share by which it is slower than the mean.
        shed: f64 = 0.7, in 0.0..=100.0;
        /// The chance of doubling a path, over the share by which it is quicker than the mean.
        double: f64 = 0.3, in 0.0..=100.0;
        /// The chance of leaving a path for any other, over the share of the mean that is queueing.
        roam: f64 = 0.03, in 0.0..=1.0;
        /// How many random paths are compared when none is handed on.
        choices: u8 = 3, in 1..=64;
    }
}

/// An ACK names at most 64 packets, but few are waiting to be replaced at a time.
const MAX_HANDED_ON: usize = 16;
const MEAN_GAIN: f64 = 1.0 / 16.0;

/// A score is the share by which a path was last slower than the mean, in these parts.
const WHOLE: i8 = 100;
const UNTRIED: i8 = WHOLE / 20;
/// Added while a path's answer is awaited, so that a dead one is not tried twice.
const UNANSWERED: i8 = WHOLE / 5;

pub(crate) fn definition() -> Definition {
    Definition::balancer(
        "trail",
        "Keeps to the paths in use, and sheds those slower than the rest (spraynet's own)",
        |parameters: &Parameters, cx| Trail {
            handed_on: VecDeque::new(),
            last: PathId(u16::MAX),
            scores: vec![UNTRIED; cx.path_count().into()].into(),
            mean_picos: 0.0,
            delivered: 0,
            parameters: parameters.clone(),
        },
    )
}

struct Trail {
    handed_on: VecDeque<PathId>,
    last: PathId,
    scores: Box<[i8]>,
    mean_picos: f64,
    /// Packets since a path was last judged. A pick sends a whole burst, so only a burst earns one.
    delivered: u32,
    parameters: Parameters,
}

impl Trail {
    fn hand_on(&mut self, path: PathId) {
        if self.handed_on.len() == MAX_HANDED_ON {
            self.handed_on.pop_front();
        }
        self.handed_on.push_back(path);
    }

    fn explore(&mut self, cx: &mut Context) -> PathId {
        let drawn = (0..self.parameters.choices).map(|_| cx.random_path());
        let best = drawn.min_by_key(|path| self.scores[path.index()]).unwrap_or_default();
        self.scores[best.index()] = self.scores[best.index()].saturating_add(UNANSWERED);
        best
    }

    /// Returns the share by which `picos` is above the mean.
    fn compare(&mut self, picos: f64) -> f64 {
        if self.mean_picos == 0.0 {
            self.mean_picos = picos;
        }
        let excess = picos - self.mean_picos;
        let share = excess / self.mean_picos.max(1.0);
        self.mean_picos += MEAN_GAIN * excess;
        share
    }
}

impl LoadBalancer for Trail {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        // Never twice in a row, or bursts would join into longer ones.
        let next = self.handed_on.iter().position(|&path| path != self.last);
        let next = next.and_then(|position| self.handed_on.remove(position));
        self.last = next.unwrap_or_else(|| self.explore(cx));
        self.last
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        let path = feedback.packet.path;
        let excess = match (feedback.outcome, feedback.delay) {
            (Outcome::Acked | Outcome::Spurious, Some(delay)) => {
                let excess = self.compare(delay.fabric.picos() as f64);
                self.scores[path.index()] = (excess * f64::from(WHOLE)) as i8;
                excess
            }
            // No other path avoids the last hop.
            (Outcome::Trimmed { last_hop: true, .. }, _) => 0.0,
            (Outcome::Lost(_) | Outcome::Trimmed { .. }, _) => {
                return self.scores[path.index()] = WHOLE;
            }
            _ => return,
        };
        self.delivered += 1;
        if self.delivered >= cx.burst() {
            self.delivered = 0;
            let draw = cx.rng().fraction();
            // When all paths in use are equally full, only a try finds one that has become free.
            let queueing = 1.0 - cx.min_rtt().picos() as f64 / self.mean_picos.max(1.0);
            if 1.0 - draw < queueing * self.parameters.roam {
                self.hand_on(cx.random_path());
            } else if draw >= excess * self.parameters.shed {
                self.hand_on(path);
            }
            if draw < -excess * self.parameters.double {
                self.hand_on(path);
            }
        }
    }
}
