//! Does runs in this process, and stores each as it ends.

use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use spraynet_files::config::Problem;
use spraynet_files::results::{Record, ResultFolder, Status, Summary};

use super::{Budget, Study, Task, plan, queue};
use crate::backend::Backend;

const BETWEEN_NEWS: Duration = Duration::from_millis(100);
const CALLS_PER_LOOK_AT_CLOCK: u32 = 64;

/// Hears how the runs of a sweep fare, by their index, from any thread.
pub(crate) trait Listener: Sync {
    fn started(&self, _index: usize) {}
    /// `share` goes from 0 to 1.
    fn reached(&self, index: usize, share: f64);
    /// Comes before `stored`, if the run was done in this process.
    fn recorded(&self, _: &Record) {}
    fn stored(&self, index: usize, summary: Summary);
    /// The back end could not run it. Others may fare better.
    fn refused(&self, index: usize, problem: Problem);
    /// Its results could not be stored. From now on the sweep should stop.
    fn unwritable(&self, problem: Problem);
    /// Asked in every round of a simulation.
    fn should_stop(&self) -> bool;
}

pub(crate) struct Runner<'a> {
    pub(crate) study: &'a Study<'a>,
    pub(crate) folder: &'a ResultFolder,
    pub(crate) listener: &'a dyn Listener,
}

impl Runner<'_> {
    /// Simulations go to another process if there are others that a crash would take along.
    pub(crate) fn run_all(&self, tasks: &[Task], budget: Budget) {
        match self.study.backend {
            Backend::Sim if self.study.sweep.runs() > 1 => self.supervise(tasks, budget),
            _ => self.run_here(tasks, budget),
        }
    }

    pub(super) fn run_here(&self, tasks: &[Task], budget: Budget) {
        queue::run_all(tasks, budget, self.study.backend.most_at_once(), |task, threads| {
            // However early the interrupt, there is one run to report.
            if task.index == 0 || !self.listener.should_stop() {
                self.run_one(task.index, threads);
            }
        });
    }

    fn run_one(&self, index: usize, threads: usize) {
        self.listener.started(index);
        match panic::catch_unwind(AssertUnwindSafe(|| self.perform(index, threads))) {
            Ok(Ok(record)) => self.store(index, record),
            Ok(Err(problem)) => self.listener.refused(index, problem),
            Err(why) => {
                let text = why.downcast_ref::<String>().map(String::as_str);
                let text = text.or(why.downcast_ref::<&str>().copied()).unwrap_or_default();
                self.fail(index, format!("it panicked: {text}"));
            }
        }
    }

    fn perform(&self, index: usize, threads: usize) -> Result<Record, Problem> {
        let Study { backend, builder, sweep, .. } = self.study;
        let (mut calls, mut seen, mut told_at) = (0_u32, 0.0, Instant::now());
        backend.run_on(threads, builder, &sweep.point(index)?.config, |share| {
            calls = calls.wrapping_add(1);
            if share > seen + 0.01 || calls.is_multiple_of(CALLS_PER_LOOK_AT_CLOCK) {
                seen = share;
                if told_at.elapsed() > BETWEEN_NEWS {
                    told_at = Instant::now();
                    self.listener.reached(index, share);
                }
            }
            match self.listener.should_stop() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })
    }

    /// Stores a run that gave no record, so that it has a row and its config can be run alone.
    pub(crate) fn fail(&self, index: usize, cause: String) {
        match self.failure(index, cause) {
            Ok(record) => self.store(index, record),
            Err(problem) => self.listener.refused(index, problem),
        }
    }

    fn failure(&self, index: usize, cause: String) -> Result<Record, Problem> {
        let Study { backend, builder, sweep, .. } = self.study;
        let written = sweep.point(index)?.config;
        let experiment = backend.build(builder, &written)?;
        let transport = experiment.scenario.jobs[0].profile.settings();
        let [lb, cc, credit] = [&transport.lb, &transport.cc, &transport.credit]
            .map(|policy| policy.iter().map(|it| it.name.as_str()).collect());
        let (backend, status, problems) = (backend.name().to_owned(), Status::Failed, vec![cause]);
        let summary = Summary { backend, lb, cc, credit, status, problems, ..Summary::default() };
        Ok(Record { summary, config: plan::resolved(&experiment, &written)?, ..Record::default() })
    }

    fn store(&self, index: usize, mut record: Record) {
        self.study.label(index, &mut record.summary);
        match self.folder.write_run(&record) {
            Ok(()) => {
                self.listener.recorded(&record);
                self.listener.stored(index, record.summary);
            }
            Err(error) => self.listener.unwritable(Problem::new(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use spraynet_files::config::{Node, Source};
    use spraynet_transport::policy::{Context, Definition, LoadBalancer, PathId};

    use super::*;

    spraynet_transport::parameters! {
        struct Parameters {}
    }

    struct Broken;

    impl LoadBalancer for Broken {
        fn pick(&mut self, _: &mut Context) -> PathId {
            panic!("no path");
        }
    }

    impl Listener for Mutex<Vec<Summary>> {
        fn reached(&self, _: usize, _: f64) {}

        fn stored(&self, _: usize, summary: Summary) {
            self.lock().unwrap().push(summary);
        }

        fn refused(&self, _: usize, problem: Problem) {
            panic!("{problem}");
        }

        fn unwritable(&self, problem: Problem) {
            panic!("{problem}");
        }

        fn should_stop(&self) -> bool {
            false
        }
    }

    #[test]
    fn a_policy_that_panics_fails_only_its_own_run() {
        let mut registry = spraynet_policies::registry();
        registry.add(Definition::balancer("broken", "Panics", |_: &Parameters, _| Broken));
        let text = "workload.size = '10kB'\nsweep.transport.lb = ['broken', 'ecmp']";
        let config = (String::new(), Node::parse(&Source::from_text("a", text)).unwrap());
        let study = Study::new(config, &[], Backend::Sim, &registry).unwrap();
        let (dir, runs) = (tempfile::tempdir().unwrap(), Mutex::new(Vec::<Summary>::new()));
        let folder = ResultFolder::create(dir.path(), false).unwrap();
        let (tasks, budget) = (study.plan(None).unwrap().tasks, Budget { threads: 1, memory: 0 });
        Runner { study: &study, folder: &folder, listener: &runs }.run_here(&tasks, budget);
        let runs = runs.into_inner().unwrap();
        assert_eq!([runs[0].status, runs[1].status], [Status::Failed, Status::Ok]);
        assert_eq!([&*runs[0].lb, &*runs[0].problems[0]], ["broken", "it panicked: no path"]);
    }
}
