//! From the times of candidates at some sizes to the ranges of a table.
//!
//! Between two sizes a time is taken to be a latency plus bytes over a bandwidth: a straight line.

use std::collections::{BTreeMap, BTreeSet};

use super::{Pick, Range};

/// Time against size for each candidate. Of equally fast ones, the one that came first wins.
#[derive(Clone, Debug, Default)]
pub struct Curves(Vec<(Pick, BTreeMap<u64, f64>)>);

impl Curves {
    /// Of several times for one size, the least counts.
    pub fn add(&mut self, pick: &Pick, bytes: u64, time_us: f64) {
        let index = self.0.iter().position(|(known, _)| known == pick).unwrap_or_else(|| {
            self.0.push((pick.clone(), BTreeMap::new()));
            self.0.len() - 1
        });
        let time = self.0[index].1.entry(bytes).or_insert(time_us);
        *time = time.min(time_us);
    }

    /// Forgets a candidate.
    pub fn remove(&mut self, pick: &Pick) {
        self.0.retain(|(known, _)| known != pick);
    }

    /// Each candidate with its microseconds by size.
    pub fn all(&self) -> impl Iterator<Item = (&Pick, &BTreeMap<u64, f64>)> {
        self.0.iter().map(|(pick, times)| (pick, times))
    }

    /// Every size at which some candidate has a time, rising.
    pub fn sizes(&self) -> Vec<u64> {
        let sizes = self.0.iter().flat_map(|(_, times)| times.keys().copied());
        sizes.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The candidates that have times on both sides of `bytes`, the fastest first.
    pub fn ranking(&self, bytes: u64) -> Vec<(&Pick, f64)> {
        let time = |times: &BTreeMap<u64, f64>| {
            let (&below, &early) = times.range(..=bytes).next_back()?;
            let (&above, &late) = times.range(bytes..).next()?;
            Some(early + (late - early) * (bytes - below) as f64 / (above - below).max(1) as f64)
        };
        let mut ranking: Vec<_> =
            self.all().filter_map(|(pick, times)| Some((pick, time(times)?))).collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }

    /// Of the ranking, what some reader of a table would take. Any file may fail to divide a call.
    pub fn choices(&self, bytes: u64) -> Vec<&Pick> {
        let (mut has_ours, mut has_nccls) = (false, false);
        let is_taken = |pick: &&Pick| match pick {
            Pick::File(_) => !has_nccls,
            Pick::BuiltIn(it) => {
                let is_new = it.is_ours() && !has_ours || it.is_in_nccl() && !has_nccls;
                has_ours |= it.is_ours();
                has_nccls |= it.is_in_nccl();
                is_new
            }
        };
        self.ranking(bytes).into_iter().map(|(pick, _)| pick).filter(is_taken).collect()
    }

    /// From the smallest size to the largest, cut wherever the choices change.
    pub fn ranges(&self) -> Vec<Range> {
        let (sizes, mut ranges) = (self.sizes(), Vec::<Range>::new());
        let Some(mut start) = sizes.first().copied() else { return ranges };
        while let Some(&knot) = sizes.get(sizes.partition_point(|&size| size < start)) {
            // Up to the next known size the lines are straight, so an order that ends stays ended.
            let (choices, mut end, mut past) = (self.choices(start), start, knot + 1);
            while past - end > 1 {
                let middle = end.midpoint(past);
                *(if self.choices(middle) == choices { &mut end } else { &mut past }) = middle;
            }
            let choices: Vec<_> = choices.into_iter().cloned().collect();
            match ranges.last_mut() {
                Some(last) if last.choices == choices => last.max_bytes = end,
                _ => ranges.push(Range { min_bytes: start, max_bytes: end, choices }),
            }
            start = end + 1;
        }
        ranges.retain(|range| !range.choices.is_empty());
        ranges
    }
}
