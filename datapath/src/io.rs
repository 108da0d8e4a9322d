//! What an engine needs from whatever carries its packets.
//!
//! A packet here is the payload of one UDP datagram. Its destination port is the peer's receiving
//! port, and its source port stands for its path.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::time::Duration;

pub use crate::clock::monotonic_nanos;
use crate::{Interface, Ports};

/// Carries packets. No method may block, and none should allocate.
pub trait PacketIo: Send {
    /// Asked once.
    fn capabilities(&self) -> Capabilities;

    /// Hands one batch of the packets that have arrived to `take`, with their checksums verified.
    /// Returns whether more may be waiting. `now` is a fresh reading of [`monotonic_nanos`].
    fn receive(&mut self, now: u64, take: &mut dyn FnMut(Datagram)) -> bool;

    /// How many packets [`send`](Self::send) can take now.
    fn room(&mut self) -> usize {
        usize::MAX
    }

    /// Sends a burst, or copies it for [`flush`](Self::flush).
    ///
    /// After an error the burst counts as lost. `EMSGSIZE` also ends the connections with that
    /// peer, and `ENETUNREACH` or `EHOSTUNREACH` ends those that are still in their handshake.
    fn send(&mut self, burst: &Burst) -> io::Result<()>;

    /// Called at the end of each of the engine's turns, whether or not it sent anything.
    fn flush(&mut self) {}

    /// The descriptors that become readable when a packet arrives. Asked once.
    fn descriptors(&self) -> Vec<RawFd>;

    /// How long the engine may sleep, if there is work that no descriptor will announce.
    fn patience(&mut self) -> Option<Duration> {
        None
    }

    /// Totals since it was opened.
    fn counters(&self) -> IoCounters;
}

/// What a [`PacketIo`] is to be opened on.
#[derive(Clone, Debug)]
pub struct Binding {
    /// The interface.
    pub interface: Interface,
    /// The address to send from and receive on. It may be unspecified, and its port may be 0.
    pub local: SocketAddr,
    /// If that port is 0, the first free one of these is taken, or else any.
    pub ports: Option<Ports>,
    /// How many source ports to spray over.
    pub paths: u16,
    /// Source ports count up from this one, so that runs repeat. Otherwise they are arbitrary.
    pub first_source_port: Option<u16>,
}

impl Binding {
    /// Calls `bind` with each address that may be received on, until one is not in use.
    pub(crate) fn bind<T>(
        &self,
        mut bind: impl FnMut(SocketAddr) -> io::Result<T>,
    ) -> Result<T, crate::Error> {
        let (mut address, fixed) = (self.local, self.local.port());
        let ports = self.ports.filter(|_| fixed == 0);
        let mut result = Err(io::ErrorKind::AddrInUse.into());
        for port in ports.map_or(fixed..=fixed, Ports::range) {
            address.set_port(port);
            result = bind(address);
            if !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse) {
                break;
            }
        }
        result.map_err(|error| {
            let ports = ports.map_or(fixed.to_string(), |ports| ports.to_string());
            crate::Error::system(format_args!("receive on {}, port {ports}", address.ip()), error)
        })
    }
}

/// What a [`PacketIo`] is and can do.
#[derive(Clone, Debug)]
pub struct Capabilities {
    /// What really runs, such as `udp` or `xdp zero-copy`.
    pub mode: String,
    /// Where it receives.
    pub local: SocketAddr,
    /// The longest packet, without the headers of UDP and below.
    pub max_packet: usize,
    /// Bytes of packets that can arrive while the engine is away without any being dropped.
    pub receive_capacity: usize,
    /// Bursts of up to this many bytes cost less than their packets one by one.
    pub burst_bytes: usize,
}

/// A packet that has arrived.
#[derive(Clone, Copy, Debug)]
pub struct Datagram<'a> {
    /// The UDP payload.
    pub bytes: &'a [u8],
    /// Its source address and port.
    pub from: SocketAddr,
    /// When it reached this host, by [`monotonic_nanos`].
    pub arrived: u64,
    /// It bears ECN's congestion experienced.
    pub congested: bool,
}

/// Packets for one peer on one path. All have the same length, but the last may be shorter.
#[derive(Clone, Copy, Debug)]
pub struct Burst<'a> {
    /// The peer's receiving address.
    pub to: SocketAddr,
    /// Chooses the source port. An answer uses the peer's number, so take it modulo the paths.
    pub path: u16,
    /// Whether to send with ECT(0), as data is.
    pub ecn: bool,
    /// The header and the payload of each packet.
    pub packets: &'a [[IoSlice<'a>; 2]],
}

impl Burst<'_> {
    /// The most packets in one burst: the least that any kernel segments.
    pub const MAX_PACKETS: usize = 64;
    /// The most bytes in one burst: what one IP packet holds, with room for the link's header.
    pub const MAX_BYTES: usize = 65_535 - 40 - 8 - 18;
}

/// What a [`PacketIo`] counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoCounters {
    /// Packets that came through the kernel's stack although a faster way was set up.
    pub slow_path: u64,
    /// Packets dropped on arrival: for want of room, or for a wrong checksum.
    pub dropped: u64,
}
