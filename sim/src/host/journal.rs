//! What hosts are given by the engine, and what they hand back at the end of a round.

use std::mem::take;
use std::sync::Arc;

use spraynet_traces::{OpId, Rank, SignalId};
use spraynet_transport::packet::ConnectionId;
use spraynet_transport::units::Duration;
use spraynet_transport::{Network, Rng};

use crate::server::{Server, Slot};
use crate::topology::{NodeId, Topology};
use crate::{Cpu, Flow, Job, JobId, Time};

/// What all hosts know. It never changes.
pub(crate) struct World {
    pub(crate) topology: Arc<Topology>,
    pub(crate) network: Network,
    pub(crate) server: Option<Arc<Server>>,
    /// With the root of the hosts' jitter. `None` if packets cost them no time.
    pub(crate) cpu: Option<(Cpu, Rng)>,
    pub(crate) jobs: Vec<Job>,
    /// Of a link. No round is longer than two, and no packet reaches another host sooner.
    pub(crate) least_latency: Duration,
    /// What a notice to another host takes at least.
    pub(crate) round_length: Duration,
    /// By job.
    pub(crate) connection_ids: Vec<Rng>,
}

impl World {
    /// Both ends work out the same id, which stands in for a handshake.
    pub(super) fn connection_id(
        &self,
        job: JobId,
        from: Rank,
        to: Rank,
        channel: u32,
    ) -> ConnectionId {
        let ids = &self.connection_ids[usize::from(job)];
        let pair = ids.derive(u64::from(from) << 32 | u64::from(to));
        ConnectionId(pair.derive(channel.into()).next_u64())
    }

    pub(super) fn slot(&self, rank: Rank) -> Slot {
        self.server.as_ref().map_or(0, |server| server.slot(rank))
    }

    #[inline]
    pub(crate) fn job(&self, job: JobId) -> &Job {
        &self.jobs[usize::from(job)]
    }
}

/// An operation of one of a host's ranks, as the endpoint knows it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Token(pub(super) u64);

impl Token {
    /// The receive of an open-loop flow, for which no runner waits.
    pub(super) const NO_RANK: Self = Self(u64::MAX);
    const OP_BITS: u32 = 48;

    pub(super) fn new(seat: u16, op: OpId) -> Self {
        Self(u64::from(seat) << Self::OP_BITS | op.0)
    }

    pub(super) fn seat(self) -> u16 {
        (self.0 >> Self::OP_BITS) as u16
    }

    pub(super) fn op(self) -> OpId {
        OpId(self.0 & ((1 << Self::OP_BITS) - 1))
    }
}

/// Something that happens at a host with no packet to bring it. The first three fields order them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Notice {
    pub(crate) at: Time,
    pub(super) origin: NodeId,
    /// Counts the origin's notices.
    pub(super) sequence: u64,
    pub(super) subject: Subject,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    /// The job of the rank in this seat begins.
    Start(u16),
    /// A computation, a wait or a receive from a rank of the same NIC is over.
    Elapsed(Token),
    /// A send to a rank of the same NIC is over.
    Copied(Token),
    Signal(JobId, Rank, SignalId),
    /// An open-loop flow of this many bytes is on its way to this rank.
    Expect(JobId, Rank, ConnectionId, u64),
    /// The sender will not use this connection again.
    SenderDone(ConnectionId),
}

/// Written by hosts and never read by them, so the order of their turns cannot matter.
///
/// Background jobs count in nothing that says whether the run is done or stuck.
#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) notices: Vec<(NodeId, Notice)>,
    pub(crate) finished: Vec<Flow>,
    pub(crate) problems: Vec<(JobId, String)>,
    pub(crate) finished_ranks: u32,
    /// By job: how many of its ranks are done, and when the latest was.
    pub(crate) done: Vec<(u32, Time)>,
    pub(crate) sent_packets: u64,
    pub(crate) delivered_packets: u64,
    pub(crate) delivered_bytes: u64,
    /// When payload last arrived or an operation finished.
    pub(crate) progress_at: Time,
    /// The same, or when a connection last failed, or the time of the latest notice to come.
    pub(crate) active_until: Time,
}

impl Journal {
    pub(crate) fn new(jobs: &[Job]) -> Self {
        Self { done: vec![(0, 0); jobs.len()], ..Self::default() }
    }

    /// Takes over what a region has noted since the last time, but for `done`.
    #[inline]
    pub(crate) fn absorb(&mut self, part: &mut Self) {
        self.finished.append(&mut part.finished);
        self.problems.append(&mut part.problems);
        self.finished_ranks += take(&mut part.finished_ranks);
        self.sent_packets += take(&mut part.sent_packets);
        self.delivered_packets += take(&mut part.delivered_packets);
        self.delivered_bytes += take(&mut part.delivered_bytes);
        self.progress_at = self.progress_at.max(part.progress_at);
        self.active_until = self.active_until.max(part.active_until);
    }

    pub(super) fn on_rank_done(&mut self, job: JobId, now: Time) {
        let (ranks, latest) = &mut self.done[usize::from(job)];
        (*ranks, *latest) = (*ranks + 1, now.max(*latest));
    }

    #[inline]
    pub(super) fn on_delivery(&mut self, job: &Job, bytes: u64, now: Time) {
        self.delivered_bytes += if job.is_background { 0 } else { bytes };
        self.on_progress(job, now);
    }

    #[inline]
    pub(super) fn on_progress(&mut self, job: &Job, now: Time) {
        if !job.is_background {
            self.progress_at = self.progress_at.max(now);
        }
        self.on_activity(job, now);
    }

    #[inline]
    pub(super) fn on_activity(&mut self, job: &Job, at: Time) {
        if !job.is_background {
            self.active_until = self.active_until.max(at);
        }
    }
}
