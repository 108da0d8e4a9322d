//! A packet-level fabric simulator that drives the spraynet transport.
//!
//! This crate serves the `spraynet` command and has no stable interface of its own.

#![doc(hidden)]

mod engine;
mod fabric;
mod fates;
mod fault;
mod footprint;
mod frame;
mod host;
mod ideal;
mod job;
mod outcome;
mod parcel;
mod sampler;
mod scenario;
mod series;
pub mod server;
#[cfg(test)]
mod sizes;
mod switch;
pub mod topology;
mod traced;
mod wire;

pub use engine::{Progress, Simulation};
pub use fabric::{EcnRange, Fabric, QueueKind, SharedBuffer, Switching};
pub use fates::Fates;
pub use fault::{
    Condition, Direction, Effect, Fault, Flap, Rerouting, Timeline, either, timelines,
};
pub use host::{Cost, Cpu};
pub use ideal::IdealTimes;
pub use job::{Job, JobId};
pub use outcome::{Ending, Flow, JobTotals, LinkTotals, Outcome, RankTimes, Watched, link_index};
pub use scenario::{Scenario, SetupError};
pub use series::Series;
pub use switch::{Routing, RoutingKind};
pub use traced::Traced;

/// Picoseconds since the start of the run. Unlike the transport's time, it does not wrap.
type Time = u64;
const NEVER: Time = Time::MAX;
