//! Packets over UDP sockets: one socket receives, and each path is a socket that sends.

mod options;
mod pool;
mod receiver;

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

pub(crate) use pool::Pool;
pub(crate) use receiver::Receiver;

use crate::Error;
use crate::io::{Binding, Burst, Capabilities, Datagram, IoCounters, PacketIo};

pub(crate) struct UdpIo {
    receiver: Receiver,
    pool: Arc<Pool>,
    max_packet: usize,
}

impl UdpIo {
    /// Engines on one address can share the `pool`.
    pub(crate) fn new(binding: &Binding, receiver: Receiver, pool: Arc<Pool>) -> Self {
        let headers = if binding.local.is_ipv4() { 20 + 8 } else { 40 + 8 };
        let max_packet = (binding.interface.mtu as usize).saturating_sub(headers);
        Self { receiver, pool, max_packet: max_packet.min(Burst::MAX_BYTES) }
    }

    /// Opens the sockets of `count` engines.
    pub(crate) fn open(binding: &Binding, count: usize) -> Result<Vec<Self>, Error> {
        // These go first, or the pool might take their ports.
        let receivers: Vec<_> =
            (0..count).map(|_| Receiver::open(binding)).collect::<Result<_, _>>()?;
        let pool = Arc::new(Pool::open(binding)?);
        Ok(receivers.into_iter().map(|each| Self::new(binding, each, pool.clone())).collect())
    }
}

impl PacketIo for UdpIo {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            mode: "udp".to_owned(),
            local: self.receiver.local(),
            max_packet: self.max_packet,
            receive_capacity: self.receiver.capacity(),
            burst_bytes: if self.pool.segments() { Burst::MAX_BYTES } else { 0 },
        }
    }

    fn receive(&mut self, _: u64, take: &mut dyn FnMut(Datagram)) -> bool {
        self.receiver.receive(take)
    }

    fn send(&mut self, burst: &Burst) -> io::Result<()> {
        self.pool.send(burst)
    }

    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.receiver.as_raw_fd()]
    }

    fn counters(&self) -> IoCounters {
        IoCounters { slow_path: 0, dropped: self.receiver.dropped() }
    }
}
