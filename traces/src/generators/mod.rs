//! Workloads that are made from a few numbers.

#[cfg(test)]
mod tests;

use spraynet_transport::Rng;

use crate::schedule::Label;
use crate::schedule::graph::{GraphBuilder, Message};
use crate::{MAX_RANKS, Rank, Schedule};

/// Why the numbers given to a generator make no workload.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkloadError {
    /// Fewer than two ranks, or more than [`MAX_RANKS`].
    #[error("a workload needs from 2 to {MAX_RANKS} ranks, and this one has {0}")]
    Ranks(u32),
    /// No sender, or no rank left to receive.
    #[error("senders is {senders}, but one of the {ranks} ranks receives; use 1 to {}", ranks - 1)]
    Senders {
        /// The number asked for.
        senders: u32,
        /// The ranks of the workload.
        ranks: u32,
    },
    /// The total of all messages cannot be counted.
    #[error("with a size of {0} bytes the workload sends 2^64 bytes or more; use a smaller size")]
    Size(u64),
}

impl WorkloadError {
    /// The config key that holds the offending value.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Ranks(_) => "hosts",
            Self::Senders { .. } => "senders",
            Self::Size(_) => "size",
        }
    }
}

/// Each rank sends `bytes` to another and receives from one. All such pairings are equally likely.
pub fn permutation(ranks: u32, bytes: u64, seed: u64) -> Result<Schedule, WorkloadError> {
    check_ranks(ranks)?;
    total_bytes(bytes, ranks)?;
    let mut rng = Rng::new(seed);
    let mut targets: Vec<Rank> = (0..ranks).collect();
    // At least a third of all shuffles leave no rank in its place.
    while (0..).zip(&targets).any(|(rank, &target)| rank == target) {
        rng.shuffle(&mut targets);
    }
    Ok(all_at_once(ranks, bytes, (0..).zip(targets)))
}

/// Each rank of the lower half sends `bytes` to its match in the upper half. An odd one is idle.
pub fn bisection(ranks: u32, bytes: u64) -> Result<Schedule, WorkloadError> {
    check_ranks(ranks)?;
    total_bytes(bytes, ranks / 2)?;
    Ok(all_at_once(ranks, bytes, (0..).zip(ranks.div_ceil(2)..ranks)))
}

/// The highest `senders` ranks each send `bytes` to rank 0.
pub fn incast(ranks: u32, senders: u32, bytes: u64) -> Result<Schedule, WorkloadError> {
    check_senders(ranks, senders)?;
    total_bytes(bytes, senders)?;
    Ok(all_at_once(ranks, bytes, (ranks - senders..ranks).map(|sender| (sender, 0))))
}

fn all_at_once(ranks: u32, bytes: u64, pairs: impl Iterator<Item = (Rank, Rank)>) -> Schedule {
    let mut graph = GraphBuilder::new(ranks);
    for (from, to) in pairs {
        graph.message(Message { from, to, channel: 0, bytes, last: true }, Label::None);
    }
    graph.build()
}

pub(crate) fn check_senders(ranks: u32, senders: u32) -> Result<(), WorkloadError> {
    check_ranks(ranks)?;
    if (1..ranks).contains(&senders) {
        Ok(())
    } else {
        Err(WorkloadError::Senders { senders, ranks })
    }
}

pub(crate) fn check_ranks(ranks: u32) -> Result<(), WorkloadError> {
    if (2..=MAX_RANKS).contains(&ranks) { Ok(()) } else { Err(WorkloadError::Ranks(ranks)) }
}

fn total_bytes(bytes: u64, times: u32) -> Result<u64, WorkloadError> {
    bytes.checked_mul(times.into()).ok_or(WorkloadError::Size(bytes))
}
