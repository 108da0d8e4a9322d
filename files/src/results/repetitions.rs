//! The times of a collective that is called repeatedly.

use serde::{Deserialize, Serialize};
use spraynet_transport::units::Duration;

use super::Record;
use super::table::Table;

pub(super) const COLUMNS: [&str; 5] = ["job", "size_bytes", "rank", "repetition", "time_us"];

/// One call at one rank: a row of `repetitions.csv`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    /// Index into the run's jobs.
    pub job: usize,
    /// The caller.
    pub rank: u32,
    /// From 0.
    pub repetition: u32,
    /// From the call until this rank was done with it.
    pub time: Duration,
}

/// What the calls of one job come to.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct CallTimes {
    /// The least of the ranks' mean times, which is IMB's `t_min`.
    pub t_min_us: f64,
    /// Their mean.
    pub t_avg_us: f64,
    /// The greatest.
    pub t_max_us: f64,
    /// Of single calls.
    pub median_us: f64,
    /// Of single calls.
    pub longest_us: f64,
    /// Times rounded to one digit, in rising order, each with its number of calls.
    pub histogram: Vec<(f64, u64)>,
}

impl CallTimes {
    /// From the times of each rank. `None` if a rank has none.
    pub fn of(ranks: &[&[Duration]]) -> Option<Self> {
        let mean = |times: &&[Duration]| {
            let sum = times.iter().map(|time| time.as_micros()).reduce(|a, b| a + b)?;
            Some(sum / times.len() as f64)
        };
        let means: Vec<_> = ranks.iter().map(mean).collect::<Option<_>>()?;
        let mut all = ranks.concat();
        all.sort_unstable();
        let rounded: Vec<_> = all.iter().map(|time| to_one_digit(*time).as_micros()).collect();
        let bins = rounded.chunk_by(|a, b| a == b).map(|bin| (bin[0], bin.len() as u64));
        Some(Self {
            t_min_us: means.iter().copied().reduce(f64::min)?,
            t_avg_us: means.iter().sum::<f64>() / means.len() as f64,
            t_max_us: means.iter().copied().reduce(f64::max)?,
            median_us: all[(all.len() - 1) / 2].as_micros(),
            longest_us: all.last()?.as_micros(),
            histogram: bins.collect(),
        })
    }
}

fn to_one_digit(time: Duration) -> Duration {
    let step = 10_u64.pow(time.picos().max(1).ilog10());
    Duration::from_picos(time.picos().saturating_add(step / 2) / step * step)
}

pub(super) fn table(record: &Record) -> Vec<u8> {
    let mut table = Table::new(COLUMNS.into_iter());
    for call in &record.calls {
        let job = &record.summary.jobs[call.job];
        table.text(&job.name).optional(job.size_bytes).counts([call.rank, call.repetition]);
        table.micros(Some(call.time)).end_row();
    }
    table.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_averaged_before_they_are_compared() {
        let [quick, stalled] =
            [[14, 16, 12], [14, 1_000_016, 20]].map(|it| it.map(Duration::from_micros));
        let times = CallTimes::of(&[&quick, &stalled]).unwrap();
        assert_eq!([times.t_min_us, times.t_avg_us, times.t_max_us], [14.0, 166_682.0, 333_350.0]);
        assert_eq!([times.median_us, times.longest_us], [14.0, 1_000_016.0]);
        assert_eq!(times.histogram, [(10.0, 3), (20.0, 2), (1e6, 1)]);
        assert_eq!(CallTimes::of(&[&quick, &[]]), None);
    }
}
