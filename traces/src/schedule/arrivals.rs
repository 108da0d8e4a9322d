//! Open-loop schedules: flows start by the clock, whatever has become of the earlier ones.
//!
//! A rank knows only its own sends, so it holds one generator however many ranks there are.

use std::collections::BTreeSet;
use std::fmt::{self, Debug};

use spraynet_transport::units::Duration;

use super::{Action, Blocked, Label, OpId, Rank};

/// A flow, as its sender sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrival {
    /// From the start of the job.
    pub(crate) at: Duration,
    pub(crate) to: Rank,
    pub(crate) bytes: u64,
}

/// The earliest first. There may be no last one.
pub(crate) type Arrivals = Box<dyn Iterator<Item = Arrival> + Send>;

/// A rule that gives the flows that any rank sends.
pub(crate) trait Traffic: Debug + Send + Sync {
    fn arrivals(&self, rank: Rank) -> Arrivals;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The wait for the next flow has not been given out.
    Idle,
    Waiting,
    Due,
}

/// Flow `n` is two operations: the wait for its time is `2n`, and its send `2n + 1`.
pub(super) struct ArrivalRunner {
    rank: Rank,
    next: Option<Arrival>,
    later: Arrivals,
    stage: Stage,
    started: u64,
    running: BTreeSet<OpId>,
}

impl ArrivalRunner {
    pub(super) fn new(traffic: &dyn Traffic, rank: Rank) -> Self {
        let mut later = traffic.arrivals(rank);
        let (next, stage, running) = (later.next(), Stage::Idle, BTreeSet::new());
        Self { rank, next, later, stage, started: 0, running }
    }

    pub(super) fn poll(&mut self) -> Option<(OpId, Action)> {
        let next = self.next?;
        match self.stage {
            Stage::Idle => {
                self.stage = Stage::Waiting;
                Some((self.wait(), Action::WaitUntil(next.at)))
            }
            Stage::Waiting => None,
            Stage::Due => {
                let (op, send) = (OpId(self.wait().0 + 1), self.send(next));
                self.running.insert(op);
                (self.next, self.stage) = (self.later.next(), Stage::Idle);
                self.started += 1;
                Some((op, send))
            }
        }
    }

    /// Returns whether `op` was running.
    pub(super) fn finish(&mut self, op: OpId) -> bool {
        let is_wait = self.stage == Stage::Waiting && op == self.wait();
        if is_wait {
            self.stage = Stage::Due;
        }
        is_wait || self.running.remove(&op)
    }

    pub(super) fn is_done(&self) -> bool {
        self.next.is_none() && self.running.is_empty()
    }

    pub(super) fn blocked(&self, limit: usize) -> Vec<Blocked> {
        let name = |action| Label::None.describe(self.rank, action);
        let blocked = self.next.map(|next| Blocked {
            action: self.send(next),
            name: name(self.send(next)),
            cause: name(Action::WaitUntil(next.at)),
        });
        blocked.into_iter().take(limit).collect()
    }

    fn wait(&self) -> OpId {
        OpId(2 * self.started)
    }

    fn send(&self, Arrival { to, bytes, .. }: Arrival) -> Action {
        // By the time that the channels wrap, the flow that had this one has long ended.
        Action::Send { to, channel: self.started as u32, bytes, last: true }
    }
}

impl Debug for ArrivalRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} after {} flows, before {:?}", self.rank, self.started, self.next)
    }
}
