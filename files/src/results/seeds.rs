//! The tables that sum up the runs that differ only in their seed.

use std::collections::HashMap;
use std::hash::Hash;

use super::table::Table;
use super::{Counters, Figures, Interval, Job, Summary};

const SEED: &str = "seed";

/// One seed's share of a row: a whole run, or one of its jobs.
type Sample<'a> = (&'a Summary, Option<&'a Job>);
/// A column of `results.csv` or `jobs.csv`, and its decimals.
type Quantity = (&'static str, usize, fn(Sample) -> Option<f64>);

const OF_BOTH: [Quantity; 13] = [
    ("fct_mean_us", 3, |it| figures(it).fct_mean_us),
    ("fct_p99_us", 3, |it| figures(it).fct_p99_us),
    ("fct_max_us", 3, |it| figures(it).fct_max_us),
    ("makespan_us", 3, |it| figures(it).makespan_us),
    ("slowdown_mean", 4, |it| figures(it).slowdown_mean),
    ("slowdown_p99", 4, |it| figures(it).slowdown_p99),
    ("slowdown_max", 4, |it| figures(it).slowdown_max),
    ("goodput_Gbps", 3, |it| figures(it).goodput_gbps),
    ("retransmits", 3, |it| Some(counters(it)?.retransmits as f64)),
    ("timeouts", 3, |it| Some(counters(it)?.timeouts as f64)),
    ("drops", 3, |it| Some(fabric_counters(it)?.drops as f64)),
    ("trims", 3, |it| Some(fabric_counters(it)?.trims as f64)),
    ("marks", 3, |it| Some(fabric_counters(it)?.marks as f64)),
];
const OF_JOBS: [Quantity; 2] = [
    ("time_us", 3, |(_, job)| job?.time_us()),
    ("busbw_GBps", 6, |(_, job)| Some(job?.bandwidths()?.1)),
];

fn figures<'a>((run, job): Sample<'a>) -> &'a Figures {
    job.map_or(&run.figures, |job| &job.figures)
}

fn counters((run, job): Sample) -> Option<Counters> {
    job.map_or(Some(run.counters), |job| job.counters)
}

fn fabric_counters(sample: Sample) -> Option<Counters> {
    counters(sample).filter(|_| !sample.1.is_some_and(|job| job.lacks_fabric_counts))
}

pub(super) fn are_swept(runs: &[&Summary]) -> bool {
    runs.first().is_some_and(|run| run.swept.iter().any(|(key, _)| key == SEED))
}

pub(super) fn of_runs(runs: &[&Summary]) -> Vec<u8> {
    let mut table = header(runs, &[], &OF_BOTH);
    for case in cases(runs) {
        let samples: Vec<_> = case.iter().map(|&run| (run, None)).collect();
        summarize(identity(&mut table, case[0]), &case, &samples, &OF_BOTH);
    }
    table.finish()
}

pub(super) fn of_jobs(runs: &[&Summary]) -> Vec<u8> {
    let quantities = [&OF_BOTH[..], &OF_JOBS].concat();
    let mut table = header(runs, &["job", "size_bytes"], &quantities);
    for case in cases(runs) {
        let jobs = case.iter().flat_map(|&run| run.jobs.iter().map(move |job| (run, job)));
        for same in groups(jobs, |&(_, job)| (&job.name, job.size_bytes)) {
            let (run, job) = same[0];
            identity(&mut table, run).text(&job.name).optional(job.size_bytes);
            let samples: Vec<_> = same.into_iter().map(|(run, job)| (run, Some(job))).collect();
            summarize(&mut table, &case, &samples, &quantities);
        }
    }
    table.finish()
}

fn settings(run: &Summary) -> impl Iterator<Item = &(String, String)> {
    run.swept.iter().filter(|(key, _)| key != SEED)
}

fn cases<'a>(runs: &[&'a Summary]) -> Vec<Vec<&'a Summary>> {
    let runs = runs.iter().copied().filter(|run| run.process.is_none());
    groups(runs, |&run| (&run.backend, Vec::from_iter(settings(run))))
}

/// Items with equal keys, in the order in which the keys first appear.
pub fn groups<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(item);
    }
    groups
}

fn header(runs: &[&Summary], labels: &[&str], quantities: &[Quantity]) -> Table {
    let keys = runs.iter().take(1).flat_map(|run| settings(run)).map(|(key, _)| key.as_str());
    let pair = |(name, ..): &Quantity| [name.to_string(), format!("{name}_ci95")];
    let numbers: Vec<_> = quantities.iter().flat_map(pair).collect();
    let labels = ["backend"].into_iter().chain(keys).chain(labels.iter().copied());
    Table::new(labels.chain(["status", "seeds"]).chain(numbers.iter().map(String::as_str)))
}

fn identity<'a>(table: &'a mut Table, run: &Summary) -> &'a mut Table {
    settings(run).fold(table.text(&run.backend), |table, (_, value)| table.text(value))
}

/// If a seed did not finish there are no figures, since the others alone would flatter the case.
fn summarize(table: &mut Table, case: &[&Summary], samples: &[Sample], quantities: &[Quantity]) {
    let status = case.iter().map(|run| run.status).max().unwrap_or_default();
    table.text(status.as_str()).counts([samples.len() as u64]);
    for &(_, decimals, value) in quantities {
        let values: Option<Vec<_>> = samples.iter().copied().map(value).collect();
        let values = values.filter(|_| status == super::Status::Ok);
        let interval = values.and_then(|values| Interval::of(&values));
        table.decimal(interval.map(|it| it.mean), decimals);
        table.decimal(interval.and_then(|it| it.half_width), decimals);
    }
    table.end_row();
}
