//! Builds the jobs of a config one at a time.

use std::collections::HashSet;
use std::mem;

use spraynet_files::config::{Node, Problem};

use super::Draft;
use crate::config::{HostList, job_views};

impl Draft<'_> {
    /// Takes `step` for each job. Meanwhile `job` is its table, and `tree` the config as if it were
    /// the only one, so a step need not know of the others.
    pub(super) fn each_job<T>(
        &mut self,
        mut step: impl FnMut(&mut Self) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        let views = job_views(&self.tree);
        let are_several = views.len() > 1;
        let take_step = |(index, view): (usize, Node)| {
            let whole = mem::replace(&mut self.tree, view);
            (self.job, self.job_index) = (mem::take(&mut self.config.workload[index]), index);
            let result = step(self);
            (self.config.workload[index], self.tree) = (mem::take(&mut self.job), whole);
            result.map_err(|problem| match &self.config.workload[index].name {
                Some(name) if are_several => problem.note(format!("in the job `{name}`")),
                _ => problem,
            })
        };
        views.into_iter().enumerate().map(take_step).collect()
    }

    /// Refuses a name that was given twice, and numbers the default names that repeat.
    pub(super) fn tell_jobs_apart(&mut self) -> Result<(), Problem> {
        let views = job_views(&self.tree);
        let is_given =
            |view: &Node| view.child("workload").and_then(|it| it.child("name")).is_some();
        let mut jobs: Vec<_> = self.config.workload.iter_mut().zip(&views).collect();
        jobs.sort_by_key(|(_, view)| !is_given(view));
        let mut taken = HashSet::new();
        for (job, view) in jobs {
            let name = job.name.get_or_insert_default();
            if is_given(view) && taken.contains(name) {
                let problem = Problem::new(format!("two jobs are named `{name}`"));
                return Err(view.blame("workload.name", problem.cure("rename one")));
            }
            let (stem, mut number) = (name.clone(), 1);
            while !taken.insert(name.clone()) {
                number += 1;
                *name = format!("{stem}-{number}");
            }
        }
        Ok(())
    }

    /// Of the fabric's `hosts` that no job lists.
    pub(super) fn warn_of_unlisted_hosts(&mut self, hosts: u32) {
        let lists = self.config.workload.iter().flat_map(|job| &job.hosts);
        let listed: HashSet<_> = lists.flat_map(|list| &list.0).collect();
        let idle = HostList((0..hosts).filter(|host| !listed.contains(host)).collect());
        if !idle.0.is_empty() {
            let count = idle.0.len();
            let cause = format!(
                "`workload.hosts` leaves {count} of the fabric's {hosts} hosts idle: {idle}"
            );
            self.warnings.push(self.tree.blame("workload.hosts", Problem::new(cause)));
        }
    }

    /// Of the keys of `[transport]` that every job overrides, as a sweep over one easily is.
    pub(super) fn warn_of_unused_transport(&mut self, written: &Node) {
        let jobs = written.child("workload").map_or(&[][..], Node::items);
        for entry in written.child("transport").map_or(&[][..], Node::entries) {
            let overrides =
                |job: &Node| job.get(&["transport".into(), entry.key.clone()]).is_some();
            if !jobs.is_empty() && jobs.iter().all(overrides) {
                let key = &entry.key;
                let cause = format!("`transport.{key}` has no effect: every job has its own");
                let cure = format!("change a job's as workload.NAME.transport.{key}");
                self.warnings.push(Problem::new(cause).at(&entry.place).cure(cure));
            }
        }
    }
}
