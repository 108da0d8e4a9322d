//! The connections of a job that are traced.

use spraynet_traces::Rank;
use spraynet_transport::TraceLimits;

/// One connection that is traced. It is settled beforehand, since no host may ask what the others
/// have done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traced {
    /// The sending rank.
    pub src: Rank,
    /// The receiving rank.
    pub dst: Rank,
    /// Which of the connections between them.
    pub channel: u32,
    /// What its trace is called.
    pub name: String,
    /// Its times count from the start of the run.
    pub limits: TraceLimits,
}
