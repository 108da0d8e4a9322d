//! Which packets have arrived, and that as the gaps of an ACK.

use crate::packet::{Ack, Gap, MAX_GAPS, MAX_SPAN, Report};
use crate::sequence_set::{SequenceSet, bit};

#[derive(Default)]
pub(super) struct Scoreboard {
    /// All below this have arrived.
    cumulative: u64,
    /// None at or above this has.
    end: u64,
    arrived: SequenceSet,
}

impl Scoreboard {
    #[inline]
    pub(super) fn cumulative(&self) -> u64 {
        self.cumulative
    }

    /// Whether a sender that keeps to the protocol can have sent this.
    #[inline]
    pub(super) fn is_within_reach(&self, sequence: u64) -> bool {
        sequence < self.cumulative + MAX_SPAN
    }

    #[inline]
    pub(super) fn contains(&self, sequence: u64) -> bool {
        sequence < self.cumulative || self.arrived.contains(sequence)
    }

    #[inline]
    pub(super) fn insert(&mut self, sequence: u64) {
        self.arrived.insert(sequence);
        self.end = self.end.max(sequence + 1);
        if sequence == self.cumulative {
            while self.arrived.contains(self.cumulative) {
                let ahead = self.arrived.word(self.cumulative / 64) >> (self.cumulative % 64);
                self.cumulative += u64::from(ahead.trailing_ones());
            }
            self.arrived.forget_below(self.cumulative);
        }
    }

    /// Sets the ACK's `end` and `truncated`, and the report's gaps.
    #[inline]
    pub(super) fn describe(&self, ack: &mut Ack, report: &mut Report) {
        report.gaps.clear();
        (ack.end, ack.truncated) = (self.end, false);
        let last_word = self.end / 64;
        for word in self.cumulative / 64..=last_word {
            let covered = if word == last_word { bit(self.end) - 1 } else { u64::MAX };
            let missing = covered & !self.arrived.word(word);
            let words_back = (last_word - word) as u16;
            if missing != 0 && report.gaps.len() == MAX_GAPS {
                (ack.end, ack.truncated) = (word * 64, true);
                report.gaps.iter_mut().for_each(|gap| gap.words_back -= words_back);
                return;
            } else if missing != 0 {
                report.gaps.push(Gap { words_back, missing });
            }
        }
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        self.arrived.prefetch();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn an_ack_describes_exactly_what_arrived_below_its_end() {
        let mut rng = Rng::new(5);
        for (packets, loss, truncated) in
            [(100, 0.3, false), (9000, 0.001, false), (9000, 0.1, true)]
        {
            let mut arrived: Vec<u64> = (0..packets).filter(|_| !rng.chance(loss)).collect();
            rng.shuffle(&mut arrived);
            let mut board = Scoreboard::default();
            arrived.iter().for_each(|&sequence| board.insert(sequence));
            arrived.sort_unstable();

            let (mut ack, mut report) = (Ack::default(), Report::default());
            board.describe(&mut ack, &mut report);
            let is_missing = |sequence: u64| {
                let mut gaps = report.gaps.iter();
                gaps.any(|gap| {
                    ack.end / 64 - u64::from(gap.words_back) == sequence / 64
                        && gap.missing & bit(sequence) != 0
                })
            };
            let described: Vec<u64> = (0..ack.end).filter(|&s| !is_missing(s)).collect();
            assert_eq!(ack.truncated, truncated);
            assert_eq!(described, arrived[..described.len()]);
            assert_eq!(described.len() < arrived.len(), truncated);
        }
    }
}
