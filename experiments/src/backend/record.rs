//! From the flows and the outcome of a run to its record, alike for all back ends.

use spraynet_files::results::{
    Connection, Counters, Flow, FlowTally, Job, Record, Status, Summary,
};
use spraynet_sim::{self as sim, Ending, Outcome};
use spraynet_transport::Choice;

use super::cost::Stopwatch;
use super::links;
use crate::experiment::Experiment;

/// `flows.csv` has all the stuck flows.
const MOST_PROBLEMS: usize = 100;

pub(super) struct Recorder {
    stopwatch: Stopwatch,
    tally: FlowTally,
    unlisted: u64,
}

impl Recorder {
    pub(super) fn new(Experiment { config, scenario, .. }: &Experiment) -> Self {
        let schedule = &scenario.jobs[0].schedule;
        let job = Job {
            name: config.workload.name.clone().unwrap_or_default(),
            size_bytes: config.workload.size.map(|size| size.0),
            bus_factor: schedule.bus_factor(),
            ..Job::default()
        };
        let tally = FlowTally::new(vec![job], config.output.flows);
        Self { stopwatch: Stopwatch::start(), tally, unlisted: schedule.flows() }
    }

    pub(super) fn count(&mut self, flows: &[sim::Flow]) {
        self.unlisted = self.unlisted.saturating_sub(flows.len() as u64);
        flows.iter().for_each(|one| self.tally.add(flow(one)));
    }

    /// The record lacks the run's name and swept values.
    pub(super) fn finish(
        mut self,
        backend: &str,
        experiment: &Experiment,
        outcome: &Outcome,
    ) -> Record {
        let Experiment { config, scenario, warnings, .. } = experiment;
        self.count(&outcome.unfinished);
        self.tally.add_unlisted(0, self.unlisted);
        let name =
            |policy: &Option<Choice>| policy.iter().map(|choice| choice.name.as_str()).collect();
        let connection = |(number, watched): (u64, &sim::Watched)| Connection {
            number,
            src: Some(watched.src),
            dst: Some(watched.dst),
            peer: format!("host{}", scenario.jobs[0].hosts[watched.dst as usize]),
            ..Connection::measured(&watched.totals, &watched.history)
        };
        let mut record = Record {
            summary: Summary {
                backend: backend.to_owned(),
                lb: name(&config.transport.lb),
                cc: name(&config.transport.cc),
                warnings: warnings.iter().map(|warning| warning.cause().to_owned()).collect(),
                ..summary(outcome)
            },
            config: config.to_json(),
            links: links::rows(scenario.fabric.topology(), &outcome.links),
            connections: (0..).zip(&outcome.watched).map(connection).collect(),
            ..Record::default()
        };
        if let Some(late) = scenario.faults.iter().find(|fault| fault.at > outcome.ended_at)
            && outcome.ending == Ending::Done
        {
            let (at, end) = (late.at, outcome.ended_at.as_micros());
            record
                .summary
                .warnings
                .push(format!("the fault at {at} had no effect: the run ended at {end:.1}us"));
        }
        links::add_series(&mut record, &outcome.series, config.output.uplinks);
        self.tally.finish(&mut record, "output.flows");
        record.summary.jobs[0].counters = Some(record.summary.counters);
        record.summary.measurements = self.stopwatch.stop();
        record
    }
}

fn summary(outcome: &Outcome) -> Summary {
    let groups = outcome.problems.chunk_by(|a, b| a == b);
    let line = |same: &[(_, String)]| match same.len() {
        1 => same[0].1.clone(),
        count => format!("{} ({count} such flows)", same[0].1),
    };
    let mut problems: Vec<_> = groups.clone().take(MOST_PROBLEMS).map(line).collect();
    let unlisted: usize = groups.skip(MOST_PROBLEMS).map(<[_]>::len).sum();
    if unlisted > 0 {
        problems.push(format!("and {unlisted} more"));
    }
    if outcome.ending == Ending::Interrupted {
        problems.insert(0, format!("interrupted at {:.1}us", outcome.ended_at.as_micros()));
    }
    let Outcome { drops, trims, marks, .. } = *outcome;
    let counters = outcome.jobs[0].counters;
    Summary {
        status: match outcome.ending {
            Ending::Done => Status::Ok,
            Ending::Interrupted => Status::Partial,
            Ending::Stuck => Status::Failed,
        },
        problems,
        pause_us: outcome.links.iter().map(|link| link.paused.as_micros()).sum(),
        elapsed_us: outcome.ended_at.as_micros(),
        counters: Counters { drops, trims, marks, ..Counters::of_transport(counters) },
        ..Summary::default()
    }
}

fn flow(flow: &sim::Flow) -> Flow {
    let sim::Flow { job, src, dst, src_host, dst_host, bytes, start, fct, ideal } = *flow;
    Flow { job: job.into(), src, dst, src_host, dst_host, bytes, start, fct, ideal }
}
