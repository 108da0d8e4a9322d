//! What a simulation gives back.

use std::fmt;

use serde::{Deserialize, Serialize};
use spraynet_traces::{Rank, Runner};
use spraynet_transport::units::Duration;
use spraynet_transport::{Counters, PathHistory, PathStats, Trace};

use crate::topology::{NodeId, Port};
use crate::{Fates, JobId, Series};

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every rank finished, but for those of background jobs.
    Done,
    /// The observer stopped it.
    Interrupted,
    /// Work remains that can never finish. [`Outcome::problems`] says why.
    Stuck,
}

/// One message from a rank to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Flow {
    /// Whose ranks these are.
    pub job: JobId,
    /// The sending rank.
    pub src: Rank,
    /// The receiving rank.
    pub dst: Rank,
    /// The host of `src`.
    pub src_host: NodeId,
    /// The host of `dst`.
    pub dst_host: NodeId,
    /// The NIC of `src_host` that it leaves by.
    pub src_nic: u16,
    /// The NIC of `dst_host` that it enters by.
    pub dst_nic: u16,
    /// Payload.
    pub bytes: u64,
    /// `None` if it never started.
    pub start: Option<Duration>,
    /// From its start until its sender knew that all had arrived; `None` if it never did.
    pub fct: Option<Duration>,
    /// What it would take alone in a healthy fabric.
    pub ideal: Duration,
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { src, dst, src_host, dst_host, bytes, .. } = self;
        write!(f, "flow {src}->{dst} (host{src_host} to host{dst_host}, {bytes} bytes)")
    }
}

/// One way of a link, over the whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinkTotals {
    /// On the wire, with headers and control packets.
    pub bytes: u64,
    /// Packets lost in its queue, on it, or for want of a route beyond it.
    pub drops: u64,
    /// Packets that got their first mark here.
    pub marks: u64,
    /// Packets cut to their header here.
    pub trims: u64,
    /// The most bytes of data that waited for it.
    pub peak_queue: u64,
    /// How long its far end held it with PFC.
    pub paused: Duration,
}

/// A watched connection.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Watched {
    /// Whose ranks these are.
    pub job: JobId,
    /// The sending rank.
    pub src: Rank,
    /// The receiving rank.
    pub dst: Rank,
    /// What each path carried in all.
    pub totals: Vec<PathStats>,
    /// The same over time. In a stuck run it may leave out the wait at the end.
    pub history: PathHistory,
}

/// What one rank's calls of a repeated collective took.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct RankTimes {
    /// Whose rank this is.
    pub job: JobId,
    /// The caller.
    pub rank: Rank,
    /// Of the calls that it has finished, in order.
    pub times: Vec<Duration>,
}

impl RankTimes {
    /// `None` if `runner` has timed nothing.
    pub fn of(job: JobId, rank: Rank, runner: &Runner) -> Option<Self> {
        let times = runner.call_times();
        (!times.is_empty()).then(|| Self { job, rank, times: times.to_vec() })
    }
}

/// What was counted of one job's packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobTotals {
    /// At its hosts.
    pub counters: Counters,
    /// In the fabric, if the back end can tell.
    pub fates: Option<Fates>,
    /// When its last rank was done, if all were and the back end can tell.
    pub ended_at: Option<Duration>,
}

/// The results of a run, apart from the finished flows, which are reported as it goes.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// Why it ended.
    pub ending: Ending,
    /// A line for each flow that failed and, if the run is stuck, for what waits for what.
    /// Each has its job, if it is about one.
    pub problems: Vec<(Option<JobId>, String)>,
    /// When the last work was done, or the run was interrupted.
    pub ended_at: Duration,
    /// Flows that did not finish. Of a generated schedule's unstarted flows, only the next in turn.
    pub unfinished: Vec<Flow>,
    /// By job.
    pub jobs: Vec<JobTotals>,
    /// The sum over `links`.
    pub drops: u64,
    /// The sum over `links`.
    pub trims: u64,
    /// The sum over `links`.
    pub marks: u64,
    /// Link `n` from its lower end is at `2n`, and from its upper end at `2n + 1`.
    pub links: Vec<LinkTotals>,
    /// Per host, the bytes that crossed each of [`Server::ways`](crate::server::Server::ways).
    /// Empty for a host without ranks or without an inside.
    pub inside: Vec<Vec<u64>>,
    /// Switch ports over time.
    pub series: Series,
    /// By job and sender.
    pub watched: Vec<Watched>,
    /// Of the jobs' traced connections.
    pub traces: Vec<Trace>,
    /// In any order.
    pub call_times: Vec<RankTimes>,
}

/// The index in [`Outcome::links`] of the way out through `port`.
pub fn link_index(port: &Port) -> usize {
    2 * port.link as usize + usize::from(!port.up)
}
