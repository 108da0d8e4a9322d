//! All that a simulation is given.

use std::sync::Arc;

use spraynet_transport::Choice;

use crate::server::Server;
use crate::{Fabric, Fault, Job, JobId};

/// A host tells its ranks apart by 16 bits, and one value stands for none.
const MAX_RANKS_PER_HOST: u32 = u16::MAX as u32 - 1;

/// All that decides a run.
#[derive(Clone)]
pub struct Scenario {
    /// The topology and its switches.
    pub fabric: Fabric,
    /// The inside of every host, with as many NICs as the fabric gives one.
    pub server: Option<Arc<Server>>,
    /// What goes wrong, and when.
    pub faults: Vec<Fault>,
    /// What the hosts do. The run ends when all but the background jobs have.
    pub jobs: Vec<Job>,
    /// The root of every random choice.
    pub seed: u64,
    /// How many connections of each job keep statistics for each path.
    pub watched_connections: usize,
    /// How many threads of the current rayon pool the run may use. No result depends on it.
    pub threads: usize,
}

/// A setting that the simulator cannot run with.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {message}")]
pub struct SetupError {
    /// Its whole key in a config, such as `fabric.buffer`.
    pub key: &'static str,
    /// The cause and the cure.
    pub message: String,
}

impl SetupError {
    pub(crate) fn new(key: &'static str, message: impl Into<String>) -> Self {
        Self { key, message: message.into() }
    }
}

impl Scenario {
    /// Finds what [`Simulation::new`](crate::Simulation::new) would refuse, without building anything.
    pub fn check(&self) -> Result<(), SetupError> {
        let hosts = self.fabric.topology().servers();
        self.jobs.iter().try_for_each(|job| job.check(hosts))?;
        if self.foreground().next().is_none() {
            let message = "a background job ends with the others, so one job must not be one";
            return Err(SetupError::new("workload.background", message));
        }
        if self.jobs.len() > usize::from(JobId::MAX) {
            return Err(SetupError::new(
                "workload",
                format!("a run has at most {} jobs", JobId::MAX),
            ));
        }
        let mut nics: Vec<(u32, Option<&Choice>)> = vec![(0, None); hosts as usize];
        for job in &self.jobs {
            let credit = job.profile.settings().credit.as_ref().filter(|it| it.name != "none");
            for (_, host) in job.ranks() {
                let (ranks, scheduler) = &mut nics[host as usize];
                *ranks += 1;
                if *ranks > MAX_RANKS_PER_HOST {
                    let message = format!("host {host} has more than {MAX_RANKS_PER_HOST} ranks");
                    return Err(SetupError::new("workload.hosts", message));
                }
                if credit.is_some_and(|credit| *scheduler.get_or_insert(credit) != credit) {
                    let message = format!(
                        "two jobs on host {host} differ in it, and a NIC has one credit scheduler; \
                         give them the same, or hosts of their own"
                    );
                    return Err(SetupError::new("transport.credit", message));
                }
            }
        }
        Ok(())
    }

    /// The jobs that the run waits for.
    pub fn foreground(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| !job.is_background)
    }

    /// The payload of those jobs, of which [`Progress`](crate::Progress) tells a part.
    pub fn bytes(&self) -> u64 {
        self.foreground().fold(0, |sum, job| sum.saturating_add(job.schedule.bytes()))
    }
}
