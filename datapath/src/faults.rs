//! A [`PacketIo`] that does harm to the packets that another one sends, for tests.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use etherparse::UdpHeader;
use socket2::{Domain, Protocol, Socket, Type};
use spraynet_transport::Rng;

use crate::Error;
use crate::io::{Burst, Capabilities, Datagram, IoCounters, PacketIo};

/// The longest that a reordered packet is held back.
const MAX_HOLD: Duration = Duration::from_micros(500);

/// What happens to the packets that an engine sends. Chances are per packet, from 0 to 1.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// Seeds the choices.
    pub seed: u64,
    /// It is not sent.
    pub loss: f64,
    /// It is sent twice.
    pub duplication: f64,
    /// It is sent up to half a millisecond late.
    pub reordering: f64,
    /// One bit of it flips after its checksum was computed, as on a wire. Only a raw socket can
    /// send such a packet, so this needs `CAP_NET_RAW`.
    pub corruption: f64,
    /// Paths that carry nothing...
    pub dead_paths: Vec<u16>,
    /// ...from this long after the engine was opened.
    pub dead_after: Duration,
}

/// A packet that owns its bytes.
struct Held {
    to: SocketAddr,
    path: u16,
    ecn: bool,
    bytes: Vec<u8>,
    until: Instant,
}

pub(crate) struct Faulty {
    inner: Box<dyn PacketIo>,
    faults: Faults,
    rng: Rng,
    opened: Instant,
    held: Vec<Held>,
    local: SocketAddr,
    raw: Option<Socket>,
}

impl Faulty {
    pub(crate) fn new(inner: Box<dyn PacketIo>, faults: Faults) -> Result<Self, Error> {
        let local = inner.capabilities().local;
        let open_raw = || {
            let raw = Socket::new(Domain::for_address(local), Type::RAW, Some(Protocol::UDP))?;
            raw.set_recv_buffer_size(0)?;
            raw.bind(&SocketAddr::new(local.ip(), 0).into()).map(|()| raw)
        };
        let raw = (faults.corruption > 0.0).then(open_raw).transpose();
        let raw =
            raw.map_err(|error| Error::system("corrupt packets without CAP_NET_RAW", error))?;
        let (rng, opened) = (Rng::new(faults.seed), Instant::now());
        Ok(Self { inner, faults, rng, opened, held: Vec::new(), local, raw })
    }

    fn send_corrupted(&mut self, to: SocketAddr, mut bytes: Vec<u8>) -> io::Result<()> {
        let (source, port) = (self.local.port(), to.port());
        let mut header = UdpHeader::without_ipv4_checksum(source, port, bytes.len())
            .map_err(io::Error::other)?;
        let checksum = match (self.local.ip(), to.ip()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                header.calc_checksum_ipv4_raw(from.octets(), to.octets(), &bytes)
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                header.calc_checksum_ipv6_raw(from.octets(), to.octets(), &bytes)
            }
            _ => return Err(io::ErrorKind::InvalidInput.into()),
        };
        header.checksum = checksum.map_err(io::Error::other)?;
        let bit = self.rng.below(bytes.len() as u64 * 8) as usize;
        bytes[bit / 8] ^= 1 << (bit % 8);
        let (datagram, host) = ([&header.to_bytes()[..], &bytes].concat(), (to.ip(), 0).into());
        let raw = self.raw.as_ref().ok_or(io::ErrorKind::PermissionDenied)?;
        raw.send_to(&datagram, &SocketAddr::into(host)).map(drop)
    }
}

impl PacketIo for Faulty {
    fn capabilities(&self) -> Capabilities {
        let inner = self.inner.capabilities();
        Capabilities { mode: format!("{} with injected faults", inner.mode), ..inner }
    }

    fn receive(&mut self, now: u64, take: &mut dyn FnMut(Datagram)) -> bool {
        self.inner.receive(now, take)
    }

    fn room(&mut self) -> usize {
        self.inner.room()
    }

    fn send(&mut self, burst: &Burst) -> io::Result<()> {
        let Burst { to, path, ecn, packets } = *burst;
        if self.faults.dead_paths.contains(&path) && self.opened.elapsed() >= self.faults.dead_after
        {
            return Ok(());
        }
        let mut unharmed = Vec::with_capacity(packets.len());
        for packet in packets {
            let copy = || [&*packet[0], &*packet[1]].concat();
            let Faults { loss, duplication, reordering, corruption, .. } = self.faults;
            let [lost, doubled, late, corrupted] =
                [loss, duplication, reordering, corruption].map(|chance| self.rng.chance(chance));
            if corrupted && !lost {
                self.send_corrupted(to, copy())?;
            } else if !lost {
                if doubled || late {
                    let until =
                        Instant::now() + MAX_HOLD.mul_f64(self.rng.below(1000) as f64 / 1e3);
                    self.held.push(Held { to, path, ecn, bytes: copy(), until });
                }
                unharmed.extend((doubled || !late).then_some(*packet));
            }
        }
        match unharmed.is_empty() {
            true => Ok(()),
            false => self.inner.send(&Burst { packets: &unharmed, ..*burst }),
        }
    }

    fn flush(&mut self) {
        let now = Instant::now();
        for Held { to, path, ecn, bytes, .. } in self.held.extract_if(.., |it| it.until <= now) {
            let packets = &[[IoSlice::new(&bytes), IoSlice::new(&[])]];
            // A failure is one more loss.
            let _ = self.inner.send(&Burst { to, path, ecn, packets });
        }
        self.inner.flush();
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.inner.descriptors()
    }

    fn patience(&mut self) -> Option<Duration> {
        let due = self.held.iter().map(|held| held.until - Instant::now());
        due.chain(self.inner.patience()).min()
    }

    fn counters(&self) -> IoCounters {
        self.inner.counters()
    }
}
