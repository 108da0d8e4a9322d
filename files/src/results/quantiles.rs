//! Order statistics of a stream of numbers, in bounded memory.

use hdrhistogram::Histogram;

/// Up to this many values, quantiles are exact. Beyond it they are right within 0.1%.
pub(super) const EXACT_SAMPLES: usize = 2_000_000;

const CURVE_STEPS: u64 = 200;

/// A point of a cumulative distribution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CurvePoint {
    /// A value that occurred.
    pub value: f64,
    /// The share of all flows that have this value or less.
    pub share: f64,
}

/// Values in millionths of their unit. The count, mean and maximum are always exact.
#[derive(Clone, Debug)]
pub(super) struct Samples {
    most_exact: usize,
    exact: Vec<u64>,
    histogram: Option<Histogram<u64>>,
    count: u64,
    sum: u128,
    max: u64,
}

impl Samples {
    pub(super) const PER_UNIT: f64 = 1e6;

    pub(super) fn exact_up_to(most_exact: usize) -> Self {
        Self { most_exact, exact: Vec::new(), histogram: None, count: 0, sum: 0, max: 0 }
    }

    pub(super) fn add(&mut self, value: u64) {
        self.count += 1;
        self.sum += u128::from(value);
        self.max = self.max.max(value);
        if self.histogram.is_none() && self.exact.len() < self.most_exact {
            return self.exact.push(value);
        }
        let histogram = self.histogram.get_or_insert_with(|| {
            Histogram::new_with_max(u64::MAX, 3).expect("the bounds are valid")
        });
        for value in std::mem::take(&mut self.exact).into_iter().chain([value]) {
            histogram.saturating_record(value);
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn is_approximate(&self) -> bool {
        self.histogram.is_some()
    }

    pub(super) fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64 / Self::PER_UNIT)
    }

    pub(super) fn max(&self) -> Option<f64> {
        (self.count > 0).then(|| self.max as f64 / Self::PER_UNIT)
    }

    /// The value of rank ceil(`percent` / 100 n).
    pub(super) fn percentile(&mut self, percent: u64) -> Option<f64> {
        self.exact.sort_unstable();
        (self.count > 0).then(|| self.at_rank((self.count * percent).div_ceil(100)))
    }

    /// The distribution among `population` flows, at even ranks and ever closer towards the tail.
    pub(super) fn curve(&mut self, population: u64) -> Vec<CurvePoint> {
        self.exact.sort_unstable();
        let even = (0..=CURVE_STEPS).map(|step| (self.count * step).div_ceil(CURVE_STEPS));
        let tail = (1..u64::BITS).map(|halvings| self.count - (self.count >> halvings));
        let mut ranks: Vec<u64> = even.chain(tail).chain([self.count.min(1)]).collect();
        ranks.retain(|&rank| rank > 0);
        ranks.sort_unstable();
        ranks.dedup();
        let point =
            |rank| CurvePoint { value: self.at_rank(rank), share: rank as f64 / population as f64 };
        ranks.into_iter().map(point).collect()
    }

    /// Ranks count from 1. `exact` must be sorted.
    fn at_rank(&self, rank: u64) -> f64 {
        let value = match &self.histogram {
            None => self.exact[rank as usize - 1],
            Some(histogram) => {
                let quantile = (rank as f64 - 0.5) / self.count as f64;
                histogram.value_at_quantile(quantile).min(self.max)
            }
        };
        value as f64 / Self::PER_UNIT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units_down_from(count: u64) -> Samples {
        let mut samples = Samples::exact_up_to(EXACT_SAMPLES);
        (1..=count).rev().for_each(|unit| samples.add(unit * 1_000_000));
        samples
    }

    #[test]
    fn p99_is_the_value_of_rank_ceil_99_percent() {
        for (count, rank) in [(1, 1.0), (99, 99.0), (100, 99.0), (101, 100.0), (128, 127.0)] {
            assert_eq!(units_down_from(count).percentile(99), Some(rank));
        }
        assert_eq!(units_down_from(0).percentile(99), None);
    }

    #[test]
    fn past_the_limit_memory_is_freed_and_only_quantiles_blur() {
        let count = EXACT_SAMPLES as u64 + 100_000;
        let mut samples = units_down_from(count);
        assert!(samples.is_approximate());
        assert_eq!(samples.exact.capacity(), 0);
        assert_eq!(samples.mean(), Some((count + 1) as f64 / 2.0));
        assert_eq!(samples.max(), Some(count as f64));
        assert!((samples.percentile(99).unwrap() / (0.99 * count as f64) - 1.0).abs() < 1e-3);
    }

    #[test]
    fn the_curve_is_short_and_keeps_both_ends() {
        let curve = units_down_from(100_000).curve(200_000);
        assert!(curve.len() < 250);
        assert_eq!(curve[0].value, 1.0);
        assert_eq!(curve.last(), Some(&CurvePoint { value: 100_000.0, share: 0.5 }));
        assert!(curve.iter().all(|point| point.share == point.value / 200_000.0));
        assert_eq!(units_down_from(0).curve(3), []);
    }
}
