//! Cutting a buffer into shares, chunks and slices.

use std::ops::Range;
use std::sync::Arc;

use spraynet_transport::Rng;

use crate::Rank;
use crate::schedule::blocks::Tally;

/// A stretch of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) len: u64,
}

impl Span {
    pub(crate) fn whole(len: u64) -> Self {
        Self { start: 0, len }
    }

    pub(crate) fn range(self) -> Range<u64> {
        self.start..self.start + self.len
    }

    /// One of `parts` even parts. The first ones take the remainder.
    pub(crate) fn part(self, parts: u32, index: u32) -> Self {
        let (parts, index) = (u64::from(parts), u64::from(index));
        let (len, remainder) = (self.len / parts, self.len % parts);
        let start = self.start + index * len + index.min(remainder);
        Self { start, len: len + u64::from(index < remainder) }
    }

    /// How many chunks it takes. An empty span still takes one, as a message with no payload.
    pub(super) fn chunk_count(self, chunk: u64) -> u64 {
        self.len.div_ceil(chunk).max(1)
    }

    /// Chunks past the end are empty.
    pub(super) fn chunk(self, chunk: u64, index: u64) -> Self {
        let skipped = self.len.min(index * chunk);
        Self { start: self.start + skipped, len: chunk.min(self.len - skipped) }
    }

    pub(super) fn chunks(self, chunk: u64) -> impl Iterator<Item = Self> + use<> {
        (0..self.chunk_count(chunk)).map(move |index| self.chunk(chunk, index))
    }

    /// Counts the chunks of a span that is sent `times` times.
    pub(super) fn count_chunks(self, chunk: u64, times: u64, tally: Tally) {
        let full = self.chunk_count(chunk) - 1;
        tally(chunk, full * times);
        tally(self.len - full * chunk, times);
    }
}

/// A buffer that is divided among ranks.
#[derive(Clone, Debug)]
pub(crate) struct Shares {
    pub(crate) ranks: u32,
    pub(crate) size: u64,
    /// Where each share starts and the last one ends, unless they are even.
    cuts: Option<Arc<[u64]>>,
    /// In an all-to-all, a message has the length of its sender's share, not of its receiver's.
    pub(crate) is_reversed: bool,
}

impl Shares {
    pub(crate) fn even(ranks: u32, size: u64) -> Self {
        Self { ranks, size, cuts: None, is_reversed: false }
    }

    /// The k-th largest share is in proportion to 1 / k^`skew`.
    pub(super) fn skewed(ranks: u32, size: u64, skew: f64, seed: u64) -> Self {
        if skew == 0.0 {
            return Self::even(ranks, size);
        }
        let mut weights: Vec<f64> = (1..=ranks).map(|k| libm::pow(k.into(), -skew)).collect();
        Rng::new(seed).shuffle(&mut weights);
        let total: f64 = weights.iter().sum();
        let starts = weights.iter().scan(0.0, |before, weight| {
            let start = (size as f64 * (*before / total)) as u64;
            *before += weight;
            Some(start.min(size))
        });
        Self { cuts: Some(starts.chain([size]).collect()), ..Self::even(ranks, size) }
    }

    /// In an all-to-all, what `from` has for `to` in its input, and where that goes in the output.
    pub(crate) fn exchange(&self, from: Rank, to: Rank) -> [Span; 2] {
        let (owner, other) = if self.is_reversed { (from, to) } else { (to, from) };
        let share = self.of(owner);
        let repeated = Span { start: u64::from(other) * share.len, len: share.len };
        if self.is_reversed { [repeated, share] } else { [share, repeated] }
    }

    pub(crate) fn of(&self, rank: Rank) -> Span {
        match self.cuts.as_ref().map(|cuts| (cuts[rank as usize], cuts[rank as usize + 1])) {
            Some((start, end)) => Span { start, len: end - start },
            None => Span::whole(self.size).part(self.ranks, rank),
        }
    }
}
