//! One workload of a scenario.

use std::sync::Arc;

use spraynet_traces::{Action, Rank, Runner, Schedule};
use spraynet_transport::Profile;
use spraynet_transport::units::Duration;

use crate::server::RingNics;
use crate::topology::NodeId;
use crate::{Flow, SetupError, Traced};

/// An index into [`Scenario::jobs`](crate::Scenario::jobs).
pub type JobId = u16;

/// A workload, where and when it runs, and the transport under it.
#[derive(Clone)]
pub struct Job {
    /// What each rank does.
    pub schedule: Schedule,
    /// The host of each rank. Ranks that share one, in this job or with another, share its NICs.
    pub hosts: Vec<NodeId>,
    /// The NICs of each channel, if a graph file gives them.
    pub ring_nics: Vec<RingNics>,
    /// The transport's settings, made for [`Fabric::network`](crate::Fabric::network).
    pub profile: Arc<Profile>,
    /// When its ranks begin. The times of its schedule count from here.
    pub start: Duration,
    /// The run does not wait for it, and it is cut off when the others have ended.
    pub is_background: bool,
    /// How long a trigger takes to reach another rank. By default the least latency of a link.
    pub trigger_delay: Option<Duration>,
    /// The connections whose every packet is kept.
    pub traced: Vec<Traced>,
}

impl Job {
    /// One that starts with the run, and that the run waits for.
    pub fn new(schedule: Schedule, hosts: Vec<NodeId>, profile: Arc<Profile>) -> Self {
        let (ring_nics, start, is_background, trigger_delay, traced) = Default::default();
        Self { schedule, hosts, ring_nics, profile, start, is_background, trigger_delay, traced }
    }

    /// Each rank and its host.
    pub fn ranks(&self) -> impl Iterator<Item = (Rank, NodeId)> {
        (0..self.schedule.ranks()).zip(self.hosts.iter().copied())
    }

    /// Finds what cannot run on a fabric of that many `hosts`.
    pub fn check(&self, hosts: u32) -> Result<(), SetupError> {
        if self.trigger_delay == Some(Duration::ZERO) {
            let message = "no host can learn of another in no time; use a delay such as \"1ns\"";
            return Err(SetupError::new("workload.trigger_delay", message));
        }
        let most = u64::from(u32::MAX) * u64::from(self.profile.settings().payload());
        if self.schedule.bytes() / self.schedule.flows().max(1) > most {
            let message =
                format!("a flow has at most 2^32 packets, which is {most} bytes at this mtu");
            return Err(SetupError::new("workload.size", message));
        }
        let ranks = self.schedule.ranks() as usize;
        if self.hosts.len() < ranks || self.hosts.iter().any(|&host| host >= hosts) {
            let message = format!("each of {ranks} ranks needs a host below {hosts}");
            return Err(SetupError::new("workload.hosts", message));
        }
        Ok(())
    }

    /// How many of the `wanted` connections each rank watches. They are spread over the lowest
    /// ranks that send. It is settled beforehand, since no host may ask what the others have done.
    pub fn watch_quotas(&self, wanted: usize) -> Vec<usize> {
        let (schedule, wanted) = (&self.schedule, if self.is_background { 0 } else { wanted });
        let sends = |&rank: &u32| !schedule.first_connections(rank, 1).is_empty();
        let senders: Vec<u32> = (0..schedule.ranks()).filter(sends).take(wanted).collect();
        let mut quotas = vec![0; schedule.ranks() as usize];
        for (position, &rank) in senders.iter().enumerate() {
            quotas[rank as usize] = (wanted - position).div_ceil(senders.len());
        }
        quotas
    }

    /// A flow that has not started, of this job, which is number `job`.
    pub fn flow(&self, job: JobId, src: Rank, dst: Rank, bytes: u64) -> Flow {
        let [src_host, dst_host] = [src, dst].map(|rank| self.hosts[rank as usize]);
        Flow { job, src, dst, src_host, dst_host, bytes, ..Flow::default() }
    }

    /// What `rank` still owes when the run ends: what each operation waits for, with its flow if it
    /// is a send. A background job owes nothing, and an open loop no flow before its time.
    pub fn held_back(
        &self,
        job: JobId,
        rank: Rank,
        runner: &Runner,
    ) -> Vec<(Option<Flow>, String)> {
        if self.is_background || self.schedule.is_open_loop() {
            return Vec::new();
        }
        let flow = |action| match action {
            Action::Send { to, bytes, .. } => Some(self.flow(job, rank, to, bytes)),
            _ => None,
        };
        runner.blocked(usize::MAX).iter().map(|it| (flow(it.action), it.to_string())).collect()
    }
}
