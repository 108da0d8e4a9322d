//! A topology with its switches' queues, and the defaults that follow from its size and speed.

use std::sync::Arc;

use spraynet_transport::units::{Bytes, Duration, Rate};
use spraynet_transport::{Network, wire};

use crate::SetupError;
use crate::topology::Topology;

/// The default buffer without trimming, where a drop is costly, is at least this.
const LEAST_DEFAULT_BUFFER: u64 = 300_000;
const MAX_BUFFER: Bytes = Bytes(1 << 40);
/// On slow links the delay product is a packet or two, too little to spread marking over.
const LEAST_MARKING_PACKETS: u64 = 10;

/// What a switch port does when its queue builds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueKind {
    /// One queue, which drops what does not fit.
    Droptail,
    /// The same, and it marks data as the queue grows.
    #[default]
    Ecn,
    /// It marks, and cuts data that does not fit to its header. Headers and ACKs go first.
    Trimming,
}

/// The queue lengths between which the chance of a mark rises from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EcnRange {
    /// No mark up to here.
    pub min: Bytes,
    /// Every packet above here.
    pub max: Bytes,
}

/// How the switches behave. `None` asks for the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Switching {
    /// What a full queue does.
    pub queue: QueueKind,
    /// Per port, counting the packet being sent.
    pub buffer: Option<Bytes>,
    /// Unused by `Droptail`.
    pub ecn: Option<EcnRange>,
    /// The chance that a packet is lost on its way. It is drawn on the last link.
    pub path_loss: f64,
}

/// A topology and its switches.
#[derive(Clone)]
pub struct Fabric {
    topology: Arc<Topology>,
    switching: Switching,
    network: Network,
}

impl Fabric {
    /// Works out the defaults for packets of `payload` bytes.
    pub fn new(
        topology: Arc<Topology>,
        switching: Switching,
        payload: u32,
    ) -> Result<Self, SetupError> {
        let overhead = Network::IPV4_OVERHEAD;
        let packet = u64::from(overhead + wire::DATA_HEADER + payload);
        let base_rtt =
            topology.longest_path(packet, (overhead + wire::ACK_HEADER + wire::FATE).into());
        let host_rates = topology.links().iter().filter(|link| link.lower < topology.hosts());
        let rate = host_rates.map(|link| link.rate).max().unwrap_or(Rate::from_bps(1));
        let bdp = rate.bytes_in(base_rtt).min(MAX_BUFFER.0 / 4).next_multiple_of(packet);

        let is_trimming = switching.queue == QueueKind::Trimming;
        let default = if is_trimming { bdp } else { (2 * bdp).max(LEAST_DEFAULT_BUFFER) };
        let least = Bytes(packet + u64::from(wire::MAX_EXTENSIONS));
        let buffer = switching.buffer.unwrap_or(Bytes(default).max(least));
        if !(least..=MAX_BUFFER).contains(&buffer) {
            let message =
                format!("{buffer} is out of range; expected one packet ({least}) to {MAX_BUFFER}");
            return Err(SetupError::new("fabric.buffer", message));
        }

        let span = if is_trimming {
            buffer.0
        } else {
            buffer.0.min(bdp.max(LEAST_MARKING_PACKETS * packet))
        };
        let fifths =
            |count: u64| Bytes((span * count / 5).next_multiple_of(packet).min(buffer.0 - 1));
        let ecn = switching.ecn.unwrap_or(EcnRange { min: fifths(1), max: fifths(4) });
        let ecn = (switching.queue != QueueKind::Droptail).then_some(ecn);
        if let Some(EcnRange { min, max }) =
            ecn.filter(|ecn| ecn.min > ecn.max || ecn.min >= buffer)
        {
            let message = format!(
                "`min` ({min}) must be at most `max` ({max}) and below the buffer ({buffer})"
            );
            return Err(SetupError::new("fabric.ecn", message));
        }
        if !(0.0..=1.0).contains(&switching.path_loss) {
            return Err(SetupError::new("fabric.path_loss", "expected a chance from 0 to 1"));
        }

        let slowest = topology.links().iter().map(|link| link.rate).min().unwrap_or(rate);
        let network = Network {
            rate,
            base_rtt,
            queue_time: slowest.time_for(buffer.0),
            hosts: spraynet_transport::Hosts::IDEAL,
            overhead,
            ecn: ecn.is_some(),
            trimming: is_trimming,
            telemetry: true,
        };
        Ok(Self {
            topology,
            switching: Switching { buffer: Some(buffer), ecn, ..switching },
            network,
        })
    }

    /// The hosts, switches and links.
    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    /// The settings with the defaults filled in. `ecn` is `None` if nothing is marked.
    pub fn switching(&self) -> Switching {
        self.switching
    }

    /// What the transport is told.
    pub fn network(&self) -> Network {
        self.network
    }

    /// The latency of the shortest link.
    pub fn least_latency(&self) -> Duration {
        self.topology.links().iter().map(|link| link.latency).min().unwrap_or(Duration::MAX)
    }
}
