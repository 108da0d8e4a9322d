//! What an engine is, and what it has done.

use std::fmt;
use std::net::SocketAddr;
use std::ops::AddAssign;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spraynet_transport::units::Rate;
use spraynet_transport::{Counters, Hosts};

use crate::{Interface, Io};

/// What an engine really runs. It prints as one line.
#[derive(Clone, Debug)]
pub struct Description {
    /// What was asked for.
    pub io: Io,
    /// What runs, such as `udp`, `xdp zero-copy` or `tcp`.
    pub mode: String,
    /// The interface.
    pub interface: Interface,
    /// Where it receives.
    pub local: SocketAddr,
    /// The interface's speed: as set, as reported, or else as assumed.
    pub rate: Rate,
    /// The transport's settings with every default filled in. `None` for TCP.
    pub transport: Option<spraynet_transport::Settings>,
    /// Bytes on the wire in each data packet besides payload. 0 for TCP.
    pub data_overhead: u32,
    /// What the core is told of the hosts. `None` for TCP.
    pub hosts: Option<Hosts>,
    /// The file that it records to.
    pub recording: Option<PathBuf>,
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {} ({})", self.mode, self.interface.name, self.local)?;
        let Some(transport) = &self.transport else { return Ok(()) };
        transport.policy_names().try_for_each(|(key, name)| write!(f, ", {key} {name}"))?;
        write!(f, ", {} paths, mtu {}", transport.paths, transport.payload())?;
        self.recording.iter().try_for_each(|path| write!(f, ", recording to {}", path.display()))
    }
}

/// Totals since an engine was opened. TCP counts none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Statistics {
    /// The core's.
    pub transport: Counters,
    /// Packets of all kinds.
    pub sent_packets: u64,
    /// Their bytes, with the headers of Ethernet, IP and UDP.
    pub sent_bytes: u64,
    /// The bursts that they left in.
    pub sent_bursts: u64,
    /// Packets that the host refused to send.
    pub unsent: u64,
    /// Packets of all kinds, malformed ones included.
    pub received_packets: u64,
    /// Their bytes, with the headers of Ethernet, IP and UDP.
    pub received_bytes: u64,
    /// Packets that arrived with ECN's mark.
    pub marked: u64,
    /// Packets that were not of this protocol and version.
    pub malformed: u64,
    /// Packets dropped on arrival: for want of room, or for a wrong checksum.
    pub dropped: u64,
    /// Packets that came through the kernel's stack although a faster way was set up.
    pub slow_path: u64,
    /// Connections that hold memory now, unfinished handshakes included.
    pub connections: u64,
    /// Time without work, whether it spun or slept.
    pub idle_nanos: u64,
}

impl Statistics {
    /// The share of the received packets that came the way that was set up for them.
    pub fn fast_path_share(&self) -> f64 {
        1.0 - self.slow_path as f64 / self.received_packets.max(self.slow_path).max(1) as f64
    }
}

impl AddAssign for Statistics {
    fn add_assign(&mut self, other: Self) {
        self.transport += other.transport;
        self.sent_packets += other.sent_packets;
        self.sent_bytes += other.sent_bytes;
        self.sent_bursts += other.sent_bursts;
        self.unsent += other.unsent;
        self.received_packets += other.received_packets;
        self.received_bytes += other.received_bytes;
        self.marked += other.marked;
        self.malformed += other.malformed;
        self.dropped += other.dropped;
        self.slow_path += other.slow_path;
        self.connections += other.connections;
        self.idle_nanos += other.idle_nanos;
    }
}
