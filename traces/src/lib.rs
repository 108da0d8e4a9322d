//! What is sent and when: schedules, generators and other tools' workloads.
//!
//! Every workload becomes a [`Schedule`], and a back end drives one [`Runner`] for each of its
//! ranks. This crate is internal to spraynet: nothing in it is promised to stay.
#![doc(hidden)]

pub mod chakra;
pub mod collectives;
mod generators;
pub mod goal;
pub mod htsim;
mod listing;
pub mod logs;
pub mod msccl;
mod scale;
mod schedule;
pub mod selection;
pub mod simai;
pub mod text;
pub mod traffic;
pub mod training;
pub mod verify;
pub mod xml;

pub use generators::{WorkloadError, bisection, incast, permutation};
pub use listing::Trace;
pub use scale::Scale;
pub use schedule::{Action, Blocked, MAX_RANKS, OpId, Rank, Runner, Schedule, SignalId};
pub use text::ParseError;
