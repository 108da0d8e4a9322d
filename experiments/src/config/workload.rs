//! The `[workload]` table, of which each job has one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spraynet_traces::Scale;
use spraynet_traces::collectives::{Algorithm, Protocol};
use spraynet_traces::htsim::StartUnit;
use spraynet_transport::Settings;
use spraynet_transport::units::{Bytes, Duration};

use super::{HostList, Model, Parallel, Share};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Workload {
    pub(crate) name: Option<String>,
    pub(crate) kind: Option<WorkloadKind>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) hosts: Option<HostList>,
    pub(crate) size: Option<Bytes>,
    pub(crate) senders: Option<u32>,
    pub(crate) algorithm: Option<Algorithm>,
    pub(crate) table: Option<PathBuf>,
    pub(crate) ring: Option<Vec<u32>>,
    pub(crate) graph: Option<PathBuf>,
    pub(crate) ranks: Option<u32>,
    pub(crate) placement: Option<Placement>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) channels: Option<u32>,
    pub(crate) repetitions: Option<u32>,
    pub(crate) root: Option<u32>,
    pub(crate) skew: Option<f64>,
    pub(crate) window: Option<u32>,
    pub(crate) messages: Option<u32>,
    pub(crate) pair: Option<Vec<u32>>,
    pub(crate) model: Option<Model>,
    pub(crate) parallel: Option<Parallel>,
    pub(crate) sequence: Option<u32>,
    pub(crate) micro_batch: Option<u32>,
    pub(crate) micro_batches: Option<u32>,
    pub(crate) tflops: Option<f64>,
    pub(crate) overlap: Option<bool>,
    pub(crate) sharded: Option<bool>,
    pub(crate) scale: Option<Scale>,
    pub(crate) layers: Option<u32>,
    pub(crate) start_unit: Option<StartUnit>,
    pub(crate) trigger_delay: Option<Duration>,
    pub(crate) cdf: Option<PathBuf>,
    pub(crate) load: Option<Share>,
    pub(crate) period: Option<Duration>,
    pub(crate) on: Option<Duration>,
    pub(crate) off: Option<Duration>,
    pub(crate) warmup: Option<Duration>,
    pub(crate) duration: Option<Duration>,
    pub(crate) start: Duration,
    pub(crate) background: Option<bool>,
    /// With the keys that it leaves to `[transport]` copied from there.
    pub(crate) transport: Option<Settings>,
}

impl Workload {
    pub(crate) fn is_background(&self) -> bool {
        self.background == Some(true)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WorkloadKind {
    #[default]
    Permutation,
    Bisection,
    Incast,
    Poisson,
    #[serde(rename = "on-off")]
    OnOff,
    Allreduce,
    Allgather,
    Reducescatter,
    Alltoall,
    Broadcast,
    Reduce,
    Gather,
    Scatter,
    Sendrecv,
    Stream,
    Training,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Placement {
    #[default]
    InOrder,
    RoundRobin,
    Random,
}
