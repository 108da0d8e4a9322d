//! Takes dead paths out of use, and brings them back.
//!
//! A loss alone only makes a path a suspect, since congestion and noise lose packets too. Probes
//! decide: a suspect that leaves two unanswered is quarantined, and any answer clears it.
//!
//! A control that took a dead link's losses for congestion would cut its window to nothing. So
//! while delay is low, it hears of a loss only with the verdict on the path.

use std::collections::{BTreeMap, VecDeque};

use crate::policy::{Feedback, LossCause, Outcome, PathId, Paths};
use crate::units::{Duration, Instant};

const UNANSWERED_TO_QUARANTINE: u8 = 2;

struct Suspect {
    probes: u8,
    quarantined: bool,
    probed_at: Instant,
    wait: Duration,
    /// Its losses that the control has yet to hear of.
    withheld: Vec<Feedback>,
}

impl Suspect {
    fn release(&mut self, is_dead: bool, verdicts: &mut VecDeque<Feedback>) {
        let dead_path = Outcome::Lost(LossCause::DeadPath);
        let judge = |loss| if is_dead { Feedback { outcome: dead_path, ..loss } } else { loss };
        verdicts.extend(self.withheld.drain(..).map(judge));
    }
}

#[derive(Default)]
pub(super) struct Quarantine {
    suspects: BTreeMap<PathId, Suspect>,
    quarantined: usize,
    deadline: Option<Instant>,
    /// Losses whose paths have been judged, for the control.
    verdicts: VecDeque<Feedback>,
}

impl Quarantine {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// `withheld` comes back from [`poll_verdict`](Self::poll_verdict). The path is let off if
    /// `most` others are awaiting their verdict, so `withheld` needs that to be unlimited.
    pub(super) fn suspect(
        &mut self,
        now: Instant,
        path: PathId,
        most: usize,
        withheld: Option<Feedback>,
    ) {
        let unconfirmed = self.suspects.len() - self.quarantined;
        if unconfirmed >= most {
            return;
        }
        let suspect = self.suspects.entry(path).or_insert_with(|| {
            self.deadline = Some(now);
            Suspect {
                probes: 0,
                quarantined: false,
                probed_at: now,
                wait: Duration::ZERO,
                withheld: Vec::new(),
            }
        });
        suspect.withheld.extend(withheld);
        if suspect.probes > UNANSWERED_TO_QUARANTINE {
            suspect.release(suspect.quarantined, &mut self.verdicts);
        }
    }

    /// A withheld loss whose path has been judged.
    #[inline]
    pub(super) fn poll_verdict(&mut self) -> Option<Feedback> {
        self.verdicts.pop_front()
    }

    /// Something has come back from `path`.
    pub(super) fn on_answer(&mut self, path: PathId, paths: &mut Paths) {
        if let Some(mut suspect) = self.suspects.remove(&path) {
            suspect.release(false, &mut self.verdicts);
            self.quarantined -= usize::from(suspect.quarantined);
            paths.set(path, Paths::QUARANTINED, false);
        }
    }

    /// An idle connection sends no probes, so they resume when it has work again.
    pub(super) fn resume(&mut self, now: Instant) {
        self.deadline = (!self.suspects.is_empty()).then_some(now);
    }

    /// Adds the paths to probe now to `probes`, and returns how many went into quarantine.
    /// `patience` is how long an answer may take.
    pub(super) fn on_deadline(
        &mut self,
        now: Instant,
        patience: Duration,
        max_wait: Duration,
        paths: &mut Paths,
        probes: &mut Vec<PathId>,
    ) -> u64 {
        // When nearly all paths look dead, it is the peer or our own link.
        let room = usize::from(paths.count() - paths.count().div_ceil(8));
        let before = self.quarantined;
        for (&path, suspect) in
            self.suspects.iter_mut().filter(|(_, s)| now.since(s.probed_at) >= s.wait)
        {
            let is_dead = suspect.probes >= UNANSWERED_TO_QUARANTINE;
            if is_dead && !suspect.quarantined && self.quarantined < room {
                suspect.quarantined = true;
                self.quarantined += 1;
                paths.set(path, Paths::QUARANTINED, true);
            }
            if is_dead {
                suspect.release(suspect.quarantined, &mut self.verdicts);
            }
            suspect.wait = if is_dead { (suspect.wait * 2).min(max_wait) } else { patience };
            (suspect.probes, suspect.probed_at) = (suspect.probes.saturating_add(1), now);
            if !probes.contains(&path) {
                probes.push(path);
            }
        }
        let soonest = self.suspects.values().map(|s| s.wait - now.since(s.probed_at)).min();
        self.deadline = soonest.map(|wait| now + wait);
        (self.quarantined - before) as u64
    }
}
