//! Links over time, in bounded memory: when the bins run out, pairs of them merge.

use spraynet_transport::units::Duration;

use crate::Time;

pub(crate) const MAX_BINS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sample {
    /// Since the start of the run.
    pub(crate) bytes: u64,
    pub(crate) peak_queue: u64,
}

/// Links over time, in equal bins from the start of the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The width of a bin.
    pub bin: Duration,
    /// The links that were sampled, as indices into [`Outcome::links`](crate::Outcome::links).
    pub links: Vec<usize>,
    /// By bin, then by position in `links`.
    pub(crate) bins: Vec<Vec<Sample>>,
}

impl Series {
    /// With no bins yet.
    pub fn new(bin: Duration, links: Vec<usize>) -> Self {
        Self { bin, links, bins: Vec::new() }
    }

    /// The links of all `parts` in ascending order, up to `end`.
    pub(crate) fn join(mut parts: Vec<Self>, end: Duration) -> Self {
        let bin = parts.iter().map(|part| part.bin).max().unwrap_or_default();
        let mut columns = Vec::new();
        for (index, part) in parts.iter_mut().enumerate() {
            while part.bin < bin {
                part.merge_pairs();
            }
            part.end_at(end);
            columns.extend(part.links.iter().enumerate().map(|(at, &link)| (link, index, at)));
        }
        columns.sort_unstable();
        let count = parts.iter().map(|part| part.bins.len()).min().unwrap_or(0);
        let row = |number| {
            let take = |part: &mut Self| std::mem::take::<Vec<_>>(&mut part.bins[number]);
            let rows: Vec<_> = parts.iter_mut().map(take).collect();
            columns.iter().map(|&(_, part, at)| rows[part][at]).collect()
        };
        let bins = (0..count).map(row).collect();
        Self { bin, links: columns.iter().map(|column| column.0).collect(), bins }
    }

    /// When the bin that is added next ends.
    #[inline]
    pub fn next_end(&self) -> Duration {
        Duration::from_picos(self.span().saturating_add(self.bin.picos()))
    }

    /// Adds a bin from each link's bytes since the start, and its peak queue within the bin.
    pub fn push(&mut self, links: impl Iterator<Item = (u64, u64)>) {
        self.bins.push(links.map(|(bytes, peak_queue)| Sample { bytes, peak_queue }).collect());
        if self.bins.len() == MAX_BINS {
            self.merge_pairs();
        }
    }

    /// Drops the bins that begin after `end`.
    pub fn end_at(&mut self, end: Duration) {
        self.bins.truncate((end.picos() / self.bin.picos()) as usize + 1);
    }

    /// The bytes that `links[position]` sent in each bin.
    pub fn bytes(&self, position: usize) -> Vec<u64> {
        let totals = self.bins.iter().map(|bin| bin[position].bytes);
        totals.scan(0, |before, total| Some(total - std::mem::replace(before, total))).collect()
    }

    /// The most bytes of data that waited for `links[position]` in each bin.
    pub fn peak_queue(&self, position: usize) -> Vec<u64> {
        self.bins.iter().map(|bin| bin[position].peak_queue).collect()
    }

    #[inline]
    pub(crate) fn span(&self) -> Time {
        (self.bin * self.bins.len() as u64).picos()
    }

    pub(crate) fn merge_pairs(&mut self) {
        self.bin = self.bin * 2;
        let mut bins = std::mem::take(&mut self.bins).into_iter();
        while let (Some(earlier), Some(mut later)) = (bins.next(), bins.next()) {
            for (earlier, later) in earlier.iter().zip(&mut later) {
                later.peak_queue = later.peak_queue.max(earlier.peak_queue);
            }
            self.bins.push(later);
        }
    }
}
