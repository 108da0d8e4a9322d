//! A topology with its switches' queues, and the defaults that follow from its size and speed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use spraynet_transport::packet::TELEMETRY_BYTES;
use spraynet_transport::units::{Bytes, Duration, Rate};
use spraynet_transport::{Hosts, Network, wire};

use crate::fault::either;
use crate::switch::{Routing, headroom};
use crate::topology::{NodeId, Port, Topology};
use crate::{Cpu, SetupError};

/// The default buffer without trimming, where a drop is costly, is at least this.
const LEAST_DEFAULT_BUFFER: u64 = 300_000;
const MAX_BUFFER: Bytes = Bytes(1 << 40);
/// On slow links the delay product is a packet or two, too little to spread marking over.
const LEAST_MARKING_PACKETS: u64 = 10;
const ALPHAS: RangeInclusive<f64> = 1.0 / 1024.0..=1024.0;
/// Any ACK fits IPv6's least MTU, with Ethernet's header.
const LARGEST_ACK: u64 = 1280 + 14;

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

/// Memory that the ports of a switch share, under dynamic thresholds (Choudhury and Hahne, 1998).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharedBuffer {
    /// Per switch.
    pub size: Bytes,
    /// A port may hold this many times what is still free.
    pub alpha: f64,
}

/// How the switches behave. `None` asks for the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Switching {
    /// What a full queue does.
    pub queue: QueueKind,
    /// Per output port, counting the packet being sent. With `pfc`, per input port.
    pub buffer: Option<Bytes>,
    /// `None` if each port has its `buffer` to itself.
    pub shared: Option<SharedBuffer>,
    /// Unused by `Droptail`.
    pub ecn: Option<EcnRange>,
    /// Whether a port that is full pauses its neighbour, and so drops nothing.
    pub pfc: bool,
    /// How a switch picks among its shortest paths.
    pub routing: Routing,
    /// The most that one five-tuple carries. `None` for no limit.
    pub flow_cap: Option<Rate>,
    /// The chance that a packet is lost on its way. It is drawn on the last link.
    pub path_loss: f64,
}

impl Switching {
    /// Whether a packet can find a queue full and be trimmed.
    fn trims(&self) -> bool {
        self.queue == QueueKind::Trimming && !self.pfc
    }

    /// Whether the sizes follow htsim's for a trimming switch: short queues, marked throughout.
    pub(crate) fn is_shallow(&self) -> bool {
        self.trims() && self.shared.is_none()
    }

    fn resolve_buffer(&self, packet: u64, bdp: u64) -> Result<Bytes, SetupError> {
        let least = Bytes(packet + u64::from(wire::MAX_EXTENSIONS));
        let check = |key, size: Bytes| match (least..=MAX_BUFFER).contains(&size) {
            true => Ok(size),
            false => Err(SetupError::new(
                key,
                format!("{size} is out of range; expected one packet ({least}) to {MAX_BUFFER}"),
            )),
        };
        let default = match self.shared {
            Some(SharedBuffer { alpha, .. }) if !ALPHAS.contains(&alpha) => {
                let message = format!("{alpha} is out of range; expected 1/1024 to 1024");
                return Err(SetupError::new("fabric.alpha", message));
            }
            // What the threshold leaves a port that is alone.
            Some(SharedBuffer { size, alpha }) => {
                (check("fabric.shared_buffer", size)?.0 as f64 * alpha / (1.0 + alpha)) as u64
            }
            None if self.is_shallow() => bdp,
            None => (2 * bdp).max(LEAST_DEFAULT_BUFFER),
        };
        check("fabric.buffer", self.buffer.unwrap_or(Bytes(default).max(least)))
    }

    fn resolve_ecn(
        &self,
        buffer: Bytes,
        packet: u64,
        bdp: u64,
    ) -> Result<Option<EcnRange>, SetupError> {
        if self.queue == QueueKind::Droptail {
            return Ok(None);
        }
        let span = match self.is_shallow() {
            true => buffer.0,
            false => buffer.0.min(bdp.max(LEAST_MARKING_PACKETS * packet)),
        };
        let fifths =
            |count: u64| Bytes((span * count / 5).next_multiple_of(packet).min(buffer.0 - 1));
        let ecn @ EcnRange { min, max } =
            self.ecn.unwrap_or(EcnRange { min: fifths(1), max: fifths(4) });
        // With PFC a queue holds the buffers of many input ports.
        if min > max || (min >= buffer && !self.pfc) {
            let message = format!(
                "`min` ({min}) must be at most `max` ({max}) and below the buffer ({buffer})"
            );
            return Err(SetupError::new("fabric.ecn", message));
        }
        Ok(Some(ecn))
    }
}

/// A topology and its switches.
#[derive(Clone)]
pub struct Fabric {
    topology: Arc<Topology>,
    switching: Switching,
    network: Network,
    largest_frame: u64,
    /// `None` if packets cost its hosts no time.
    pub(crate) cpu: Option<Cpu>,
}

impl Fabric {
    /// Works out the defaults for packets of `payload` bytes.
    pub fn new(
        topology: Arc<Topology>,
        asked: Switching,
        payload: u32,
    ) -> Result<Self, SetupError> {
        let overhead = Network::IPV4_OVERHEAD;
        let packet = u64::from(overhead + wire::DATA_HEADER + payload);
        let base_rtt =
            topology.longest_path(packet, (overhead + wire::ACK_HEADER + wire::FATE).into());
        let host_rates = topology.links().iter().filter(|link| link.lower < topology.hosts());
        let rate = host_rates.map(|link| link.rate).max().unwrap_or(Rate::from_bps(1));
        let bdp = rate.bytes_in(base_rtt).min(MAX_BUFFER.0 / 4).next_multiple_of(packet);

        let buffer = asked.resolve_buffer(packet, bdp)?;
        let switching = Switching {
            buffer: Some(buffer),
            ecn: asked.resolve_ecn(buffer, packet, bdp)?,
            routing: asked.routing.resolve(base_rtt, Bytes(bdp).min(buffer))?,
            ..asked
        };
        if !(0.0..=1.0).contains(&switching.path_loss) {
            return Err(SetupError::new("fabric.path_loss", "expected a chance from 0 to 1"));
        }

        let rates = topology.links().iter().map(|link| link.rate).chain(switching.flow_cap);
        let slowest = rates.min().unwrap_or(rate);
        let network = Network {
            rate,
            base_rtt,
            queue_time: slowest.time_for(buffer.0),
            hosts: Hosts::IDEAL,
            overhead,
            ecn: switching.ecn.is_some(),
            trimming: switching.trims(),
            telemetry: true,
            pause_time: None,
            reorders: switching.routing.reorders(),
        };
        let largest_frame = (packet + u64::from(wire::MAX_EXTENSIONS)).max(LARGEST_ACK)
            + u64::from(TELEMETRY_BYTES);
        let mut fabric = Self { topology, switching, network, largest_frame, cpu: None };
        if switching.pfc {
            // All that a switch holds can wait for one of its ports, and so, through pauses, can
            // all that the fabric holds.
            let switches = fabric.topology.hosts()..fabric.topology.nodes();
            let held: Vec<_> =
                switches.map(|it| slowest.time_for(fabric.held_with_pfc(it))).collect();
            fabric.network.queue_time = held.iter().copied().max().unwrap_or_default();
            fabric.network.pause_time = Some(held.into_iter().fold(base_rtt, |sum, it| sum + it));
        }
        Ok(fabric)
    }

    /// The same with hosts whose transport is software, and is told of them what `hosts` says.
    pub fn with_cpu(self, cpu: Cpu, hosts: Hosts) -> Self {
        Self { cpu: Some(cpu), network: Network { hosts, ..self.network }, ..self }
    }

    /// The most bytes in the input ports of `switch`.
    fn held_with_pfc(&self, switch: NodeId) -> u64 {
        let ports = self.topology.ports(switch);
        let own = self.switching.buffer.unwrap_or_default().0 * ports.len() as u64;
        let pool = self.switching.shared.map_or(own, |shared| shared.size.0.min(own));
        let headrooms = ports.iter().map(|port| {
            let rate = self.topology.links()[port.link as usize].rate;
            headroom(self, switch, port, rate, rate)
        });
        headrooms.fold(pool, u64::saturating_add)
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

    /// The chance that a packet that leaves through `port` is lost, faults aside.
    pub fn loss(&self, port: &Port) -> f64 {
        let is_last_link = port.peer < self.topology.hosts();
        either(
            if is_last_link { self.switching.path_loss } else { 0.0 },
            self.topology.link_loss(port.link),
        )
    }

    /// The latency of the shortest link.
    pub fn least_latency(&self) -> Duration {
        self.topology.links().iter().map(|link| link.latency).min().unwrap_or(Duration::MAX)
    }

    /// No packet has more bytes on the wire.
    pub(crate) fn largest_frame(&self) -> u64 {
        self.largest_frame
    }
}
