//! The `[workload]` table.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spraynet_traces::htsim::StartUnit;
use spraynet_transport::units::{Bytes, Duration};

use super::HostList;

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
    pub(crate) ring: Option<Vec<u32>>,
    pub(crate) start_unit: Option<StartUnit>,
    pub(crate) trigger_delay: Option<Duration>,
    pub(crate) background: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WorkloadKind {
    #[default]
    Permutation,
    Bisection,
    Incast,
    Allreduce,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Algorithm {
    #[default]
    Ring,
}
