//! One pretend switch between the hosts, with a queue towards each.

use std::collections::BTreeMap;

use super::trial::{Mishap, QUEUE_RTTS, Trial};
use crate::Rng;
use crate::packet::{Body, Marks, Packet};
use crate::policy::Hop;
use crate::units::{Duration, Instant};

/// In round trips.
pub(super) const MISHAP_AT: u64 = 4;
const BLACKOUT_END: u64 = 100;

#[derive(Clone)]
pub(super) struct Frame {
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) packet: Packet,
    pub(super) marks: Marks,
}

#[derive(Clone, Copy, Default)]
struct Port {
    free_at: Duration,
    sent_bytes: u64,
}

pub(super) struct Fabric<'a> {
    trial: &'a Trial,
    epoch: Instant,
    rng: Rng,
    ports: BTreeMap<u32, Port>,
    /// By time of arrival, and then by a count of all frames.
    on_the_way: BTreeMap<(Duration, u64), Frame>,
    frames: u64,
}

impl<'a> Fabric<'a> {
    pub(super) fn new(trial: &'a Trial, epoch: Instant, rng: Rng) -> Self {
        Self { trial, epoch, rng, ports: BTreeMap::new(), on_the_way: BTreeMap::new(), frames: 0 }
    }

    pub(super) fn next_arrival(&self) -> Option<Duration> {
        self.on_the_way.keys().next().map(|&(at, _)| at)
    }

    pub(super) fn take_arrived(&mut self, now: Duration) -> Option<Frame> {
        self.on_the_way.first_entry().filter(|next| next.key().0 <= now).map(|next| next.remove())
    }

    pub(super) fn carry(&mut self, now: Duration, mut frame: Frame, wire_bytes: u32) {
        let (Trial { rtt, loss, duplication, jitter, .. }, path) = (*self.trial, frame.packet.path);
        let is_dead = match self.trial.mishap {
            Some(Mishap::DeadPaths) => path.0.is_multiple_of(4),
            Some(Mishap::Blackout) => now < rtt * BLACKOUT_END,
            _ => false,
        };
        if is_dead && now >= rtt * MISHAP_AT || self.rng.chance(loss) {
            return;
        }
        let leaves_at = match frame.packet.body {
            Body::Data(_) => self.queue(now, &mut frame, wire_bytes.into()),
            _ => Some(now),
        };
        let Some(leaves_at) = leaves_at else { return };
        // Routes differ a little in length.
        let latency = rtt * (6 + u64::from(path.0 % 3)) / 18;
        let twin = self.rng.chance(duplication).then(|| frame.clone());
        for copy in [frame].into_iter().chain(twin) {
            let at = leaves_at + latency + rtt.scaled(jitter * self.rng.fraction().powi(4));
            self.on_the_way.insert((at, self.frames), copy);
            self.frames += 1;
        }
    }

    /// When a data packet leaves its queue, unless it is dropped there.
    fn queue(&mut self, now: Duration, frame: &mut Frame, bytes: u64) -> Option<Duration> {
        let Trial { rate, rtt, marks, trims, .. } = *self.trial;
        let port = self.ports.entry(frame.to).or_default();
        let wait = port.free_at - now;
        if wait > rtt * QUEUE_RTTS {
            let place = if self.rng.chance(0.5) { Marks::LAST_HOP } else { Marks::NONE };
            frame.marks = Marks::TRIMMED.with(place);
            return trims.then_some(now);
        }
        if marks && self.rng.chance(wait.as_secs() / rtt.as_secs() - 0.25) {
            frame.marks = Marks::CONGESTED;
        }
        if frame.packet.wants_hops() {
            let (at, queue_bytes) = (self.epoch + now + wait, rate.bytes_in(wait));
            frame.packet.record_hop(Hop::new(frame.to, at, port.sent_bytes, queue_bytes, rate));
        }
        port.free_at = now + wait + rate.time_for(bytes);
        port.sent_bytes += bytes;
        Some(port.free_at)
    }
}
