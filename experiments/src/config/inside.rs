//! `[cpu]` and `[output.trace]`.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use spraynet_files::config::{Node, Value};
use spraynet_transport::units::{Bytes, Duration};

use super::HostList;

/// What a software transport takes of each host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cpu {
    pub(crate) send: Cost,
    pub(crate) receive: Cost,
    pub(crate) latency: Duration,
    pub(crate) jitter: Duration,
    pub(crate) batch: Option<Bytes>,
    pub(crate) buffer: Option<Bytes>,
    /// Of the packets that the costs were measured with.
    pub(crate) mtu: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cost {
    pub(crate) packet: Duration,
    pub(crate) message: Duration,
}

/// Which connections are traced, and how much of them.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Trace {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) src: Option<Ranks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dst: Option<Ranks>,
    pub(crate) from: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<Duration>,
    pub(crate) connections: usize,
    pub(crate) events: usize,
}

impl Default for Trace {
    fn default() -> Self {
        let (job, src, dst, from, until) = Default::default();
        let (connections, events) = (Self::CONNECTIONS, Self::EVENTS);
        Self { job, src, dst, from, until, connections, events }
    }
}

impl Trace {
    pub(crate) const CONNECTIONS: usize = 4;
    pub(crate) const EVENTS: usize = 100_000;
    /// Over all connections. They are held in memory.
    pub(crate) const MOST_EVENTS: usize = 4_000_000;

    /// Makes `trace = true` the table of defaults, and `false` no table.
    pub(super) fn spell_out(tree: &mut Node) {
        let trace = ["output", "trace"].into_iter().try_fold(tree, Node::child_mut);
        if let Some(trace) = trace
            && let Value::Flag(is_on) = trace.value
        {
            trace.value = if is_on { Value::Table(Vec::new()) } else { Value::Null };
        }
    }
}

/// One rank, or several as hosts are listed.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Json")]
pub(crate) struct Ranks(pub(crate) HostList);

impl TryFrom<Json> for Ranks {
    type Error = String;

    fn try_from(value: Json) -> Result<Self, String> {
        let list = if value.is_number() { Json::Array(vec![value.clone()]) } else { value.clone() };
        list.try_into().map(Self).map_err(|_| {
            format!("expected ranks such as 3 or \"0-3,8\", each of them once, found {value}")
        })
    }
}
