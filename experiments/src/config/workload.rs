//! The `[workload]` table, of which each job has one.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spraynet_traces::htsim::StartUnit;
use spraynet_transport::Settings;
use spraynet_transport::units::{Bytes, Duration};

use super::{HostList, Share};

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
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Algorithm {
    #[default]
    Ring,
}
