//! Collectives as NCCL runs them: on channels, in chunks, with a protocol.
//!
//! A [`Communicator`] plans a [`Request`] into a [`Collective`], which both runs and is verified.

mod calls;
mod communicator;
mod costs;
mod direct;
mod halving;
mod hierarchical;
mod layout;
mod pieces;
mod request;
mod ring;
mod rings;
mod stream;
#[cfg(test)]
pub(crate) mod tests;
mod tree;
mod tuning;

use std::sync::Arc;

pub(crate) use calls::{Calls, GroupId};
pub use communicator::Communicator;
pub(crate) use communicator::run_program;
use costs::Slicing;
pub use layout::{Generation, Layout, Server};
pub(crate) use pieces::{Shares, Span};
pub use request::{Algorithm, Choice, Kind, Protocol, Request};
pub use stream::Stream;

use crate::Schedule;
use crate::schedule::Totals;
use crate::schedule::blocks::Kernel;
use crate::verify::{Fault, Goal, Proof, verify};

/// `MAXCHANNELS` in NCCL's `include/device.h`.
pub const MAX_CHANNELS: u32 = 64;
/// The largest buffer, which is more than any GPU holds.
pub const MAX_SIZE: u64 = 1 << 40;

/// Why the numbers given make no collective.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CollectiveError {
    /// The key of `[workload]` that holds the offending value.
    pub key: &'static str,
    /// The cause and the cure.
    pub message: String,
}

impl CollectiveError {
    pub(crate) fn new(key: &'static str, message: impl Into<String>) -> Self {
        Self { key, message: message.into() }
    }

    fn size(size: u64) -> Self {
        let limits = "a buffer holds at most 1TiB, and a workload sends less than 2^63 bytes";
        Self::new("size", format!("a size of {size} bytes is too large: {limits}"))
    }

    pub(crate) fn check_count(key: &'static str, count: u32, most: u32) -> Result<(), Self> {
        match (1..=most).contains(&count) {
            true => Ok(()),
            false => Err(Self::new(key, format!("{key} is {count}; use 1 to {most}"))),
        }
    }
}

/// One call of a collective, ready to run.
#[derive(Clone, Debug)]
pub struct Collective {
    /// How it is carried out.
    pub choice: Choice,
    kernel: Arc<Kernel>,
    totals: Totals,
    goal: Goal,
}

impl Collective {
    /// A job that does nothing else. It must come from [`Communicator::world`].
    pub fn schedule(&self) -> Schedule {
        Schedule::from_kernel(self.kernel.clone(), self.totals)
    }

    /// Proves that it leaves the right data everywhere and cannot deadlock.
    pub fn verify(&self) -> Result<Proof, Fault> {
        verify(self.kernel.program.clone(), &self.goal)
    }
}
