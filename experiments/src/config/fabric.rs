//! The `[fabric]` table, and the faults that strike it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spraynet_transport::units::{Bytes, Duration, Rate};

use super::Share;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fabric {
    pub(crate) kind: Option<FabricKind>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) hosts: Option<u64>,
    pub(crate) pods: Option<u64>,
    pub(crate) leaves: Option<u64>,
    pub(crate) spines: Option<u64>,
    pub(crate) cores: Option<u64>,
    pub(crate) oversubscription: Option<f64>,
    pub(crate) links: Option<u64>,
    pub(crate) rate: Option<Rate>,
    pub(crate) uplink_rate: Option<Rate>,
    pub(crate) latency: Option<Duration>,
    pub(crate) switch_latency: Option<Duration>,
    pub(crate) queue: Queue,
    pub(crate) buffer: Option<Bytes>,
    pub(crate) shared_buffer: Option<Bytes>,
    pub(crate) alpha: Option<f64>,
    pub(crate) ecn: Option<Ecn>,
    pub(crate) pfc: bool,
    pub(crate) routing: Routing,
    pub(crate) adaptive_level: Option<Bytes>,
    pub(crate) drill_samples: Option<u32>,
    pub(crate) flowlet_gap: Option<Duration>,
    pub(crate) conga_period: Option<Duration>,
    pub(crate) flow_cap: Option<Rate>,
    pub(crate) path_loss: Share,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) emulate_delay: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FabricKind {
    #[default]
    LeafSpine,
    FatTree,
    Rail,
    Dumbbell,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Queue {
    Droptail,
    #[default]
    Ecn,
    Trimming,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ecn {
    pub(crate) min: Option<Bytes>,
    pub(crate) max: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Routing {
    #[default]
    Hash,
    Adaptive,
    Drill,
    LetFlow,
    Conga,
}

impl Routing {
    /// Each one's name, what it does, and its keys.
    pub(crate) const ALL: [(&str, &str, &str); 5] = [
        ("hash", "Each five-tuple keeps to one of the shortest paths.", ""),
        ("adaptive", "Each packet takes one of the least loaded ports.", "adaptive_level"),
        ("drill", "Each packet takes the shortest of a few queues.", "drill_samples"),
        ("letflow", "Each flowlet takes a random port.", "flowlet_gap"),
        (
            "conga",
            "Each flowlet takes the least loaded way to its leaf.",
            "flowlet_gap conga_period",
        ),
    ];
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fault {
    pub(crate) name: Option<String>,
    pub(crate) link: Option<String>,
    pub(crate) switch: Option<String>,
    pub(crate) fraction: Option<Share>,
    pub(crate) direction: Direction,
    pub(crate) at: Duration,
    pub(crate) until: Option<Duration>,
    pub(crate) flap: Option<Duration>,
    pub(crate) duty: Option<Share>,
    pub(crate) down: Option<bool>,
    pub(crate) reroute: Option<Duration>,
    pub(crate) rate: Option<Rate>,
    pub(crate) loss: Option<Share>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Direction {
    #[default]
    Both,
    Up,
    Down,
}
