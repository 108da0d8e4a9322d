//! Slowdown by the size of the flow.

use std::collections::BTreeMap;

use super::quantiles::Samples;

/// About as many as take the memory of the histogram that replaces them.
const EXACT_PER_CLASS: usize = 25_000;

/// The finished flows of one job whose sizes lie between two powers of two.
#[derive(Clone, Debug, PartialEq)]
pub struct SizeClass {
    /// The job's name.
    pub job: String,
    /// The smallest and the largest of these flows.
    pub bytes: [u64; 2],
    /// How many there are.
    pub flows: u64,
    /// Of their slowdown, as [`STATISTICS`](Self::STATISTICS) names them.
    pub slowdown: [f64; 4],
}

impl SizeClass {
    /// The columns of `slowdowns.csv` that hold [`slowdown`](Self::slowdown).
    pub const STATISTICS: [&str; 4] = ["mean", "p50", "p95", "p99"];
}

#[derive(Debug, Default)]
pub(super) struct BySize(BTreeMap<Option<u32>, ([u64; 2], Samples)>);

impl BySize {
    /// `slowdown` is in millionths.
    pub(super) fn add(&mut self, bytes: u64, slowdown: u64) {
        let new = || ([bytes; 2], Samples::exact_up_to(EXACT_PER_CLASS));
        let ([least, most], samples) = self.0.entry(bytes.checked_ilog2()).or_insert_with(new);
        (*least, *most) = (bytes.min(*least), bytes.max(*most));
        samples.add(slowdown);
    }

    /// The smallest first.
    pub(super) fn classes(self, job: &str) -> impl Iterator<Item = SizeClass> {
        self.0.into_values().map(move |(bytes, mut samples)| {
            let [p50, p95, p99] = [50, 95, 99].map(|percent| samples.percentile(percent));
            // As coarse as in the table, so that a figure is the same when drawn from it.
            let round = |value: Option<f64>| (value.unwrap_or_default() * 1e4).round() / 1e4;
            let slowdown = [samples.mean(), p50, p95, p99].map(round);
            SizeClass { job: job.to_owned(), bytes, flows: samples.count(), slowdown }
        })
    }
}
