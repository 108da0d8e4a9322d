//! A sliding bitmap of sequence numbers.

use crate::prefetch;
use std::collections::VecDeque;
use std::ops::Range;

/// A set of sequence numbers that lie close together, in words aligned to multiples of 64.
#[derive(Debug, Default)]
pub(crate) struct SequenceSet {
    first_word: u64,
    words: VecDeque<u64>,
}

impl SequenceSet {
    /// The members in `64 * index .. 64 * (index + 1)`, lowest in bit 0.
    #[inline]
    pub(crate) fn word(&self, index: u64) -> u64 {
        let position = index.wrapping_sub(self.first_word) as usize;
        self.words.get(position).copied().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn contains(&self, sequence: u64) -> bool {
        self.word(sequence / 64) & bit(sequence) != 0
    }

    /// `sequence` must not lie below what was forgotten.
    #[inline]
    pub(crate) fn insert(&mut self, sequence: u64) {
        let position = (sequence / 64 - self.first_word) as usize;
        while self.words.len() <= position {
            self.words.push_back(0);
        }
        self.words[position] |= bit(sequence);
    }

    #[inline]
    pub(crate) fn insert_all(&mut self, Range { mut start, end }: Range<u64>) {
        while start < end {
            let last = (start | 63).min(end - 1);
            self.insert(last);
            self.words[(start / 64 - self.first_word) as usize] |= bit(last) - bit(start);
            start = last + 1;
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, sequence: u64) {
        let position = (sequence / 64).wrapping_sub(self.first_word) as usize;
        if let Some(word) = self.words.get_mut(position) {
            *word &= !bit(sequence);
        }
    }

    /// Frees the words that lie wholly below `sequence`.
    #[inline]
    pub(crate) fn forget_below(&mut self, sequence: u64) {
        while self.first_word < sequence / 64 {
            self.words.pop_front();
            self.first_word += 1;
        }
    }

    /// The lowest member at or above `from`.
    #[inline]
    pub(crate) fn next(&self, from: u64) -> Option<u64> {
        let mut index = from / 64;
        let mut members = self.word(index) & !(bit(from) - 1);
        while members == 0 {
            index += 1;
            if index >= self.first_word + self.words.len() as u64 {
                return None;
            }
            members = self.word(index);
        }
        Some(index * 64 + u64::from(members.trailing_zeros()))
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch::front(&self.words);
    }
}

#[inline]
pub(crate) fn bit(sequence: u64) -> u64 {
    1 << (sequence % 64)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Rng;

    #[test]
    fn behaves_like_an_ordered_set() {
        let mut rng = Rng::new(3);
        let (mut set, mut model, mut floor) = (SequenceSet::default(), BTreeSet::new(), 0);
        for _ in 0..20_000 {
            let sequence = floor + rng.below(300);
            if rng.chance(0.3) {
                set.insert(sequence);
                model.insert(sequence);
            } else if rng.chance(0.005) {
                let range = sequence..floor + rng.below(300);
                set.insert_all(range.clone());
                model.extend(range);
            } else {
                set.remove(sequence);
                model.remove(&sequence);
            }
            floor += rng.below(3);
            set.forget_below(floor);
            let from = floor + rng.below(300);
            assert_eq!(set.contains(from), model.contains(&from));
            assert_eq!(set.next(from), model.range(from..).next().copied());
            assert!(set.words.len() <= 6);
        }
    }
}
