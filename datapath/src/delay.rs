//! The time that packets take on the links of an emulated fabric, whose queues charge none when idle.
//!
//! The receiver holds each packet for that long, and then takes it to have arrived on time, however
//! late its thread wakes.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::monotonic_nanos;
use crate::io::{Burst, Capabilities, Datagram, IoCounters, PacketIo};

/// How long a datagram of so many bytes takes from a host.
pub type Delay = Arc<dyn Fn(IpAddr, usize) -> Duration + Send + Sync>;

struct Held {
    bytes: Vec<u8>,
    from: SocketAddr,
    congested: bool,
}

pub(crate) struct Delayed {
    inner: Box<dyn PacketIo>,
    delay: Delay,
    /// By when they are due, and then in the order in which they came.
    held: BTreeMap<(u64, u64), Held>,
    count: u64,
    /// When the last packet of each path is due, since a short one must not pass it.
    latest: HashMap<SocketAddr, u64>,
}

impl Delayed {
    pub(crate) fn new(inner: Box<dyn PacketIo>, delay: Delay) -> Self {
        Self { inner, delay, held: BTreeMap::new(), count: 0, latest: HashMap::new() }
    }
}

impl PacketIo for Delayed {
    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn receive(&mut self, now: u64, take: &mut dyn FnMut(Datagram)) -> bool {
        let has_more =
            self.inner.receive(now, &mut |Datagram { bytes, from, arrived, congested }| {
                let due = self.latest.entry(from).or_default();
                *due = (*due).max(arrived + (self.delay)(from.ip(), bytes.len()).as_nanos() as u64);
                self.count += 1;
                self.held.insert((*due, self.count), Held { bytes: bytes.into(), from, congested });
            });
        while let Some(first) = self.held.first_entry().filter(|first| first.key().0 <= now) {
            let ((arrived, _), Held { bytes, from, congested }) = first.remove_entry();
            take(Datagram { bytes: &bytes, from, arrived, congested });
        }
        has_more
    }

    fn room(&mut self) -> usize {
        self.inner.room()
    }

    fn send(&mut self, burst: &Burst) -> io::Result<()> {
        self.inner.send(burst)
    }

    fn flush(&mut self) {
        self.inner.flush();
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.inner.descriptors()
    }

    fn patience(&mut self) -> Option<Duration> {
        let wait =
            |&(due, _): &(u64, u64)| Duration::from_nanos(due.saturating_sub(monotonic_nanos()));
        self.held.keys().next().map(wait).into_iter().chain(self.inner.patience()).min()
    }

    fn counters(&self) -> IoCounters {
        self.inner.counters()
    }
}
