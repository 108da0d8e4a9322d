//! A table of what a switch remembers of recent flows, no larger than their number needs.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::Time;

const LEAST_SWEEP: usize = 64;

/// An entry that has expired is as good as absent, so it makes no difference when it is removed.
pub(super) struct Expiring<K, V> {
    entries: FxHashMap<K, (Time, V)>,
    sweep_at: usize,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), sweep_at: LEAST_SWEEP }
    }
}

impl<K: Eq + Hash, V: Copy> Expiring<K, V> {
    pub(super) fn get(&self, key: &K, now: Time) -> Option<V> {
        self.entries.get(key).filter(|&&(last, _)| now <= last).map(|&(_, value)| value)
    }

    /// Keeps `value` from `now` to the end of its `life`.
    pub(super) fn set(&mut self, key: K, value: V, now: Time, life: Time) {
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, &mut (last, _)| now <= last);
            self.sweep_at = LEAST_SWEEP.max(2 * self.entries.len());
        }
        self.entries.insert(key, (now.saturating_add(life), value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_forgets_what_has_expired_and_nothing_else() {
        let mut table = Expiring::default();
        (0..100_000).for_each(|now| table.set(now, (), now, 100));
        assert!(table.entries.len() <= 202);
        assert_eq!((0..100_000).filter(|key| table.get(key, 99_999).is_some()).count(), 101);
    }
}
