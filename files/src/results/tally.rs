//! Flows go in one at a time; figures over all of them, and the first rows, come out.

use spraynet_transport::units::Duration;

use super::quantiles::{EXACT_SAMPLES, Samples};
use super::slowdowns::BySize;
use super::{CurvePoint, Figures, Flow, Job, Record};

/// Fewer would save no memory over a histogram.
const LEAST_EXACT: usize = 50_000;

/// Cumulative distributions over the flows of the headline figures.
///
/// Unfinished flows count in the total, so a curve of a run that has some stays below 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distribution {
    /// Completion times.
    pub fct_us: Vec<CurvePoint>,
    /// The completion times of the same flows, each alone in the fabric.
    pub ideal_us: Vec<CurvePoint>,
    /// Each flow's completion time over its ideal time.
    pub slowdown: Vec<CurvePoint>,
}

impl Distribution {
    /// Of the fields, in `distribution.csv`.
    pub(super) const NAMES: [&str; 3] = ["fct_us", "ideal_us", "slowdown"];

    /// Each with its name in `distribution.csv`.
    pub fn curves(&self) -> impl Iterator<Item = (&'static str, &Vec<CurvePoint>)> {
        Self::NAMES.into_iter().zip([&self.fct_us, &self.ideal_us, &self.slowdown])
    }
}

/// Takes every flow of a run, finished or not, and keeps rows only up to a cap.
#[derive(Debug)]
pub struct FlowTally {
    jobs: Vec<(Job, Group, BySize)>,
    headline: Group,
    ideal: Samples,
    most_exact: usize,
    rows: Vec<Flow>,
    /// They get the room that the others leave.
    background_rows: Vec<Flow>,
    row_cap: usize,
}

impl FlowTally {
    /// For flows whose `job` is an index into `jobs`.
    pub fn new(jobs: Vec<Job>, row_cap: usize) -> Self {
        // An open loop may run for any time, so its memory stops growing where its rows do.
        let most_exact = match jobs.iter().any(|job| job.open_loop && !job.background) {
            true => row_cap.clamp(LEAST_EXACT, EXACT_SAMPLES),
            false => EXACT_SAMPLES,
        };
        let with_groups = |job: Job| {
            let group = Group::new(if job.background { LEAST_EXACT } else { most_exact });
            (job, group, BySize::default())
        };
        Self {
            jobs: jobs.into_iter().map(with_groups).collect(),
            headline: Group::new(most_exact),
            ideal: Samples::exact_up_to(most_exact),
            most_exact,
            rows: Vec::new(),
            background_rows: Vec::new(),
            row_cap,
        }
    }

    /// Counts one flow.
    ///
    /// # Panics
    /// If its job does not exist.
    pub fn add(&mut self, flow: Flow) {
        let (job, group, by_size) = &mut self.jobs[flow.job];
        group.add(&flow);
        if !job.background {
            self.headline.add(&flow);
            if flow.ideal > Duration::ZERO {
                self.ideal.add(flow.ideal.picos());
            }
            slowdown_millionths(&flow).into_iter().for_each(|it| by_size.add(flow.bytes, it));
        }
        if self.rows.len() + self.background_rows.len() < self.row_cap
            || !job.background && self.background_rows.pop().is_some()
        {
            (if job.background { &mut self.background_rows } else { &mut self.rows }).push(flow);
        }
    }

    /// Counts `flows` of a job that never started and are too many to list. They get no rows.
    pub fn add_unlisted(&mut self, job: usize, flows: u64) {
        let (job, group, _) = &mut self.jobs[job];
        group.flows += flows;
        if !job.background {
            self.headline.flows += flows;
        }
    }

    /// Widens the makespan of a job that works before its first flow or after its last.
    pub fn cover(&mut self, job: usize, start: Duration, end: Duration) {
        let (job, group, _) = &mut self.jobs[job];
        group.cover(start, end);
        if !job.background {
            self.headline.cover(start, end);
        }
    }

    /// Sets the record's flows, distribution, jobs and figures, and adds a warning for each limit
    /// that was reached. `cap_key` is the config key that raises the cap on rows.
    pub fn finish(mut self, record: &mut Record, cap_key: &str) {
        self.rows.append(&mut self.background_rows);
        let (rows, summary) = (self.rows.len() as u64, &mut record.summary);
        let all: u64 = self.jobs.iter().map(|(_, group, _)| group.flows).sum();
        summary.flow_rows_omitted = all - rows;
        if rows < all {
            let cure = if self.rows.len() < self.row_cap {
                "the others never started".to_owned()
            } else {
                format!("raise `{cap_key}` for more")
            };
            summary.warnings.push(format!(
                "flows.csv lists {rows} of {all} flows ({cure}); the figures cover all of them"
            ));
        }
        summary.figures = self.headline.figures();
        if summary.figures.p99_is_approximate {
            summary.warnings.push(format!(
                "with more than {} flows, the p99 figures are right within 0.1%, not exact",
                self.most_exact
            ));
        }
        let with_figures = |(job, mut group, by_size): (Job, Group, BySize)| {
            record.slowdowns.extend(by_size.classes(&job.name));
            Job { figures: group.figures(), ..job }
        };
        summary.jobs = self.jobs.into_iter().map(with_figures).collect();
        record.distribution = Distribution {
            fct_us: self.headline.fct.curve(self.headline.flows),
            ideal_us: self.ideal.curve(self.headline.flows),
            slowdown: self.headline.slowdown.curve(self.headline.flows),
        };
        record.flows = self.rows;
    }
}

fn slowdown_millionths(flow: &Flow) -> Option<u64> {
    flow.slowdown().map(|slowdown| (slowdown * Samples::PER_UNIT).round() as u64)
}

#[derive(Debug)]
struct Group {
    flows: u64,
    fct: Samples,
    first_start: Option<Duration>,
    last_end: Duration,
    slowdown: Samples,
    bytes: u128,
    /// By host.
    has_sent: Vec<bool>,
}

impl Group {
    fn new(most_exact: usize) -> Self {
        let [fct, slowdown] = [most_exact; 2].map(Samples::exact_up_to);
        let (last_end, has_sent) = (Duration::ZERO, Vec::new());
        Self { flows: 0, fct, first_start: None, last_end, slowdown, bytes: 0, has_sent }
    }

    fn add(&mut self, flow: &Flow) {
        self.flows += 1;
        let Some(fct) = flow.fct else { return };
        let start = flow.start.unwrap_or_default();
        self.fct.add(fct.picos());
        self.bytes += u128::from(flow.bytes);
        let sender = flow.src_host as usize;
        self.has_sent.resize(self.has_sent.len().max(sender + 1), false);
        self.has_sent[sender] = true;
        self.cover(start, start + fct);
        slowdown_millionths(flow).into_iter().for_each(|it| self.slowdown.add(it));
    }

    fn cover(&mut self, start: Duration, end: Duration) {
        self.first_start = Some(self.first_start.map_or(start, |first| first.min(start)));
        self.last_end = self.last_end.max(end);
    }

    fn figures(&mut self) -> Figures {
        let start_if_done = self.first_start.filter(|_| self.fct.count() == self.flows);
        let makespan_us = start_if_done.map(|start| (self.last_end - start).as_micros());
        let senders = self.has_sent.iter().filter(|&&has| has).count() as f64;
        let goodput = makespan_us.map(|micros| self.bytes as f64 * 8e-3 / micros / senders);
        Figures {
            flows: self.flows,
            completed: self.fct.count(),
            fct_mean_us: self.fct.mean(),
            fct_p99_us: self.fct.percentile(99),
            fct_max_us: self.fct.max(),
            makespan_us,
            slowdown_mean: self.slowdown.mean(),
            slowdown_p99: self.slowdown.percentile(99),
            slowdown_max: self.slowdown.max(),
            goodput_gbps: goodput.filter(|it| it.is_finite()),
            p99_is_approximate: self.fct.is_approximate(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flow(job: usize, start_us: u64, fct_us: Option<u64>) -> Flow {
        let (start, fct) =
            (Some(Duration::from_micros(start_us)), fct_us.map(Duration::from_micros));
        Flow { job, start, fct, bytes: 4000, ideal: Duration::from_micros(10), ..Flow::default() }
    }

    fn tally(row_cap: usize, flows: &[Flow], unlisted: u64) -> Record {
        let background = Job { background: true, ..Job::default() };
        let mut tally = FlowTally::new(vec![Job::default(), background], row_cap);
        flows.iter().for_each(|&flow| tally.add(flow));
        tally.add_unlisted(0, unlisted);
        let mut record = Record::default();
        tally.finish(&mut record, "cap");
        record
    }

    #[test]
    fn figures_cover_flows_past_the_cap_but_not_background_jobs() {
        let flows =
            [flow(0, 5, Some(10)), flow(1, 0, Some(900)), flow(1, 0, None), flow(0, 7, Some(30))];
        let record = tally(1, &flows, 0);
        let expected = Figures {
            flows: 2,
            completed: 2,
            fct_mean_us: Some(20.0),
            fct_p99_us: Some(30.0),
            fct_max_us: Some(30.0),
            makespan_us: Some(32.0),
            slowdown_mean: Some(2.0),
            slowdown_p99: Some(3.0),
            slowdown_max: Some(3.0),
            goodput_gbps: Some(2.0),
            p99_is_approximate: false,
        };
        assert_eq!(record.summary.figures, expected);
        assert_eq!(record.summary.jobs[0].figures, expected);
        assert_eq!(record.summary.jobs[1].figures.fct_max_us, Some(900.0));
        assert_eq!((record.flows.len(), record.summary.flow_rows_omitted), (1, 3));
        assert!(record.summary.warnings[0].contains("1 of 4 flows (raise `cap`"));
    }

    #[test]
    fn background_flows_give_up_their_rows() {
        let flows = [flow(1, 1, None), flow(1, 2, None), flow(0, 3, None), flow(1, 4, None)];
        assert_eq!(tally(2, &flows, 0).flows, [flows[2], flows[0]]);
    }

    #[test]
    fn slowdowns_are_sorted_into_sizes() {
        let small = (1..=100).map(|n| Flow { bytes: 1023 + n, ..flow(0, 0, Some(10 * n)) });
        let others = [0, 1].map(|job| Flow { bytes: 2048, ..flow(job, 0, Some(20)) });
        let classes = tally(0, &small.chain(others).collect::<Vec<_>>(), 0).slowdowns;
        let classes: Vec<_> = classes.iter().map(|it| (it.bytes, it.flows, it.slowdown)).collect();
        assert_eq!(
            classes,
            [([1024, 1123], 100, [50.5, 50.0, 95.0, 99.0]), ([2048; 2], 1, [2.0; 4])]
        );
    }

    #[test]
    fn unfinished_flows_leave_no_makespan_and_a_curve_below_one() {
        let record = tally(9, &[flow(0, 0, Some(20)), flow(0, 0, None)], 2);
        let figures = record.summary.figures;
        assert_eq!((figures.flows, figures.completed, figures.makespan_us), (4, 1, None));
        assert_eq!(record.distribution.fct_us, [CurvePoint { value: 20.0, share: 0.25 }]);
        assert_eq!(record.distribution.slowdown, [CurvePoint { value: 2.0, share: 0.25 }]);
        assert!(record.summary.warnings[0].contains("the others never started"));
    }
}
