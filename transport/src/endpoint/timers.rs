//! The deadlines of an endpoint's connections.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::units::Instant;

/// Finds the earliest of several deadlines. One that has passed counts as now.
pub(crate) struct Soonest {
    now: Instant,
    wait: i64,
}

impl Soonest {
    #[inline]
    pub(crate) fn after(now: Instant) -> Self {
        Self { now, wait: i64::MAX }
    }

    #[inline]
    pub(crate) fn add(&mut self, deadline: Option<Instant>) -> &mut Self {
        if let Some(deadline) = deadline {
            self.wait = self.wait.min(deadline.since(self.now).picos() as i64);
        }
        self
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<Instant> {
        let at = || Instant::from_picos(self.now.picos().wrapping_add(self.wait.max(0) as u64));
        (self.wait != i64::MAX).then(at)
    }
}

/// All entries lie within days of each other, so their wrapping difference is a total order.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry {
    at: Instant,
    slot: u32,
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.at.since(other.at).picos() as i64).cmp(&0).then(self.slot.cmp(&other.slot))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// At most one entry for each slot. The slot remembers its own, as `armed`.
#[derive(Default)]
pub(super) struct Timers {
    first: Option<Entry>,
    others: BTreeSet<Entry>,
}

impl Timers {
    #[inline]
    pub(super) fn next(&self) -> Option<Instant> {
        self.first.map(|entry| entry.at)
    }

    /// Nearly every packet postpones a deadline. Among others, the entry is then left to fire early,
    /// which costs less than moving it each time.
    #[inline]
    pub(super) fn arm(&mut self, slot: u32, armed: &mut Option<Instant>, at: Instant) {
        if armed.is_some() && self.others.is_empty() {
            (*armed, self.first) = (Some(at), Some(Entry { at, slot }));
        } else if armed.is_none_or(|armed| at.is_before(armed)) {
            self.replace(slot, armed, Some(at));
        }
    }

    pub(super) fn replace(&mut self, slot: u32, armed: &mut Option<Instant>, at: Option<Instant>) {
        let old = std::mem::replace(armed, at).map(|at| Entry { at, slot });
        if old.is_some() && old == self.first {
            self.first = self.others.pop_first();
        } else if let Some(old) = old {
            self.others.remove(&old);
        }
        if let Some(new) = at.map(|at| Entry { at, slot }) {
            if let Some(first) = self.first {
                self.others.insert(first.max(new));
            }
            self.first = Some(self.first.map_or(new, |first| first.min(new)));
        }
    }

    /// A slot whose entry is due. The entry stays until it is replaced.
    #[inline]
    pub(super) fn due(&self, now: Instant) -> Option<u32> {
        self.first.filter(|entry| !now.is_before(entry.at)).map(|entry| entry.slot)
    }
}
