//! The rows of one run.

use serde::{Deserialize, Serialize};
use spraynet_transport::units::{Duration, Rate};

use super::{Call, Connection, Distribution, SizeClass, Summary};

/// Everything about one run.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The small part, which outlives the rows.
    pub summary: Summary,
    /// The whole resolved config, stored as `config.json`.
    pub config: serde_json::Value,
    /// Flows up to the cap. Set by [`FlowTally::finish`](super::FlowTally::finish).
    pub flows: Vec<Flow>,
    /// In place of `flows` in a record that was read back: `flows.csv`, whose numbers are rounded.
    pub stored_flows: Option<Vec<u8>>,
    /// Over all flows. Set by [`FlowTally::finish`](super::FlowTally::finish).
    pub distribution: Distribution,
    /// Of each job, but for background jobs. Set by [`FlowTally::finish`](super::FlowTally::finish).
    pub slowdowns: Vec<SizeClass>,
    /// Those of repeated collectives.
    pub calls: Vec<Call>,
    /// One per link and direction.
    pub links: Vec<Link>,
    /// The watched connections.
    pub connections: Vec<Connection>,
    /// Some of `links` over time.
    pub series: Series,
    /// `trace.pftrace`, or nothing if no connection was traced.
    pub trace: Vec<u8>,
}

/// One message from a rank to another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flow {
    /// Index into the run's jobs.
    pub job: usize,
    /// The sending rank.
    pub src: u32,
    /// The receiving rank.
    pub dst: u32,
    /// The host of `src`.
    pub src_host: u32,
    /// The host of `dst`.
    pub dst_host: u32,
    /// Payload.
    pub bytes: u64,
    /// Since the run began, or `None` if the flow never started.
    pub start: Option<Duration>,
    /// From its start until its sender knew that all had arrived, or `None` if that never happened.
    pub fct: Option<Duration>,
    /// Its completion time alone in the fabric. Zero if unknown.
    pub ideal: Duration,
}

impl Flow {
    /// Completion time over ideal time.
    pub fn slowdown(&self) -> Option<f64> {
        let fct = self.fct.filter(|_| self.ideal > Duration::ZERO)?;
        Some(fct.picos() as f64 / self.ideal.picos() as f64)
    }
}

/// One direction of a link, over the whole run.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// The sending node, such as `leaf0`.
    pub from: String,
    /// The receiving node.
    pub to: String,
    /// Which of the parallel links between these nodes it is, from 1.
    pub parallel: u32,
    /// Its speed without faults.
    pub rate: Rate,
    /// For the upward direction of a link between switches: 1 from a leaf, 2 from a spine.
    pub uplink_tier: Option<u8>,
    /// Sent on the wire, with headers and control packets.
    pub bytes: u64,
    /// Packets lost here.
    pub drops: u64,
    /// Packets given an ECN mark here.
    pub marks: u64,
    /// Packets cut to their header here.
    pub trims: u64,
    /// The most bytes that waited for this link.
    pub peak_queue: u64,
    /// How long its far end held it with PFC.
    pub paused: Duration,
}

impl Link {
    /// As in a config, with the sender first: `leaf0-spine1`, or `leaf0-spine1#2`.
    pub fn name(&self) -> String {
        match self.parallel {
            0 | 1 => format!("{}-{}", self.from, self.to),
            parallel => format!("{}-{}#{parallel}", self.from, self.to),
        }
    }

    /// The share of this link that `bytes` take up during `time`.
    pub fn utilization(&self, bytes: u64, time: Duration) -> f64 {
        let capacity = self.rate.bps() as f64 / 8.0 * time.as_secs();
        if capacity > 0.0 { bytes as f64 / capacity } else { 0.0 }
    }
}

/// One direction of a link inside the hosts, at the host where it carried most.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct HostLink {
    /// Such as `gpu0`.
    pub from: String,
    /// Such as `nvswitch`.
    pub to: String,
    /// Of payload.
    pub rate: Rate,
    /// That host.
    pub host: u32,
    /// Of payload.
    pub bytes: u64,
    /// The share of the run for which those bytes would fill it.
    pub utilization: f64,
}

/// Links over time, in equal bins from the start of the run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    /// The width of a bin.
    pub bin: Duration,
    /// The links that were watched.
    pub links: Vec<LinkSeries>,
}

impl Series {
    /// How many bins the longest series has. Shorter ones are zero from their end on.
    pub fn bins(&self) -> usize {
        self.links.iter().map(|link| link.bytes.len().max(link.peak_queue.len())).max().unwrap_or(0)
    }
}

/// One link over time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinkSeries {
    /// Index into [`Record::links`].
    pub link: usize,
    /// Bytes sent in each bin.
    pub bytes: Vec<u64>,
    /// The most bytes that waited in each bin.
    pub peak_queue: Vec<u64>,
}
