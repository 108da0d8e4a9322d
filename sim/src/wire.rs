//! One way of a link: it serializes a frame, delays it, and suffers its faults.

use spraynet_transport::Rng;
use spraynet_transport::units::Rate;

use crate::engine::Post;
use crate::fault::{Condition, either};
use crate::frame::Frame;
use crate::topology::{NodeId, Port, Topology};
use crate::{NEVER, Time};

/// The time of a byte is kept in 65,536ths of a picosecond, to spare each frame a division.
const FRACTION_BITS: u32 = 16;

struct Trouble {
    now: Condition,
    /// Latest first.
    to_come: Vec<Condition>,
    healthy_rate: Rate,
    healthy_loss: f64,
    rng: Rng,
    drops: u64,
}

pub(crate) struct Wire {
    pub(crate) free_at: Time,
    byte_time: u64,
    /// Of the link and of the switch that it enters.
    latency: Time,
    /// From this time on, a frame needs a look at `trouble`.
    troubled_from: Time,
    bytes: u64,
    peer: NodeId,
    peer_port: u16,
    last_bytes: u16,
    trouble: Option<Box<Trouble>>,
}

impl Wire {
    pub(crate) fn new(
        topology: &Topology,
        port: &Port,
        loss: f64,
        mut timeline: Vec<Condition>,
        rng: Rng,
    ) -> Self {
        let link = &topology.links()[port.link as usize];
        timeline.reverse();
        let trouble = (loss > 0.0 || !timeline.is_empty()).then(|| {
            let now = Condition::default();
            Box::new(Trouble {
                now,
                to_come: timeline,
                healthy_rate: link.rate,
                healthy_loss: loss,
                rng,
                drops: 0,
            })
        });
        Self {
            free_at: 0,
            byte_time: byte_time(link.rate),
            latency: (link.latency + topology.switch_latency(port.peer)).picos(),
            troubled_from: if trouble.is_some() { 0 } else { NEVER },
            bytes: 0,
            peer: port.peer,
            peer_port: port.peer_port,
            last_bytes: 0,
            trouble,
        }
    }

    /// Begins to send `frame` at `now`, which is not before `free_at`.
    #[inline]
    pub(crate) fn send(&mut self, now: Time, mut frame: Frame, post: &mut Post) {
        self.last_bytes = frame.bytes;
        let is_lost = now >= self.troubled_from && self.loses(now);
        let time = self.byte_time.saturating_mul(frame.bytes.into()).div_ceil(1 << FRACTION_BITS);
        self.free_at = now.saturating_add(time);
        self.bytes += u64::from(self.last_bytes);
        if is_lost {
            return post.discard(frame);
        }
        (frame.at, frame.ingress) = (self.free_at.saturating_add(self.latency), self.peer_port);
        post.deliver(self.peer, frame);
    }

    #[cold]
    fn loses(&mut self, now: Time) -> bool {
        let Some(trouble) = &mut self.trouble else { return false };
        while let Some(condition) = trouble.to_come.pop_if(|next| next.from <= now) {
            trouble.now = condition;
            self.byte_time = byte_time(condition.rate.unwrap_or(trouble.healthy_rate));
        }
        let Condition { down, loss, .. } = trouble.now;
        let loss = either(loss, trouble.healthy_loss);
        let next_change = trouble.to_come.last().map_or(NEVER, |next| next.from);
        self.troubled_from = if down || loss > 0.0 { now } else { next_change };
        if down {
            self.last_bytes = 0;
        }
        let is_lost = down || (loss > 0.0 && trouble.rng.chance(loss));
        trouble.drops += u64::from(is_lost);
        is_lost
    }

    pub(crate) fn drops(&self) -> u64 {
        self.trouble.as_ref().map_or(0, |trouble| trouble.drops)
    }

    /// The bytes that have left by `now`, which is not before the last frame began.
    #[inline]
    pub(crate) fn bytes_by(&self, now: Time) -> u64 {
        if self.free_at <= now {
            return self.bytes;
        }
        let unsent = (self.free_at - now).saturating_mul(1 << FRACTION_BITS) / self.byte_time;
        self.bytes - unsent.min(self.last_bytes.into())
    }
}

fn byte_time(rate: Rate) -> u64 {
    rate.time_for(1 << FRACTION_BITS).picos()
}
