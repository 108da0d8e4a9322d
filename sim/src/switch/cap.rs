//! A cap on the rate of each five-tuple, as public clouds have.
//!
//! Where a host's link enters the fabric, each five-tuple has a token bucket, and behind it a queue
//! like that of any port.

use std::collections::BTreeMap;

use spraynet_transport::Rng;
use spraynet_transport::packet::Marks;
use spraynet_transport::units::{Duration, Rate};

use super::expiring::Expiring;
use super::{Discipline, Tally};
use crate::frame::Frame;
use crate::{Fabric, NEVER, Time};

/// What an idle five-tuple may send at once.
const BURST_FRAMES: u64 = 4;

pub(super) enum Verdict {
    Pass,
    Held,
    Drop,
}

pub(super) struct Cap {
    rate: Rate,
    burst: Time,
    /// What may wait for one five-tuple. With PFC, the host is paused instead.
    limit: u64,
    /// By input port and five-tuple, when its bucket will be full again.
    buckets: Expiring<(u16, u32), Time>,
    /// By time of release, and then in order of arrival.
    held: BTreeMap<(Time, u64), Frame>,
    arrivals: u64,
    rng: Rng,
    /// By input port.
    pub(super) tallies: Vec<Tally>,
}

impl Cap {
    pub(super) fn new(fabric: &Fabric, ports: usize, rate: Rate, rng: Rng) -> Self {
        let switching = fabric.switching();
        Self {
            rate,
            burst: rate.time_for((BURST_FRAMES - 1) * fabric.largest_frame()).picos(),
            limit: if switching.pfc { u64::MAX } else { switching.buffer.unwrap_or_default().0 },
            buckets: Expiring::default(),
            held: BTreeMap::new(),
            arrivals: 0,
            rng,
            tallies: vec![Tally::default(); ports],
        }
    }

    /// Takes a frame that has just come from a host.
    pub(super) fn police(&mut self, frame: &mut Frame, rules: &Discipline) -> Verdict {
        let (now, key) = (frame.at, (frame.ingress, frame.flow_hash));
        let tally = &mut self.tallies[usize::from(frame.ingress)];
        let full_at = self.buckets.get(&key, now).unwrap_or(now);
        let wait = (full_at - now).saturating_sub(self.burst);
        let ahead = self.rate.bytes_in(Duration::from_picos(wait));
        if wait > 0 && ahead + u64::from(frame.bytes) > self.limit {
            if !rules.is_trimming {
                return Verdict::Drop;
            }
            rules.trim(frame, Marks::NONE, tally);
            return Verdict::Pass;
        }
        let full_at = full_at.saturating_add(self.rate.time_for(frame.bytes.into()).picos());
        self.buckets.set(key, full_at, now, full_at - now);
        if wait == 0 {
            return Verdict::Pass;
        }
        rules.mark(frame, ahead, &mut self.rng, tally);
        self.arrivals += 1;
        self.held.insert((now + wait, self.arrivals), frame.take());
        Verdict::Held
    }

    pub(super) fn next_release(&self) -> Time {
        self.held.first_key_value().map_or(NEVER, |(&(at, _), _)| at)
    }

    pub(super) fn release(&mut self) -> Option<Frame> {
        self.held.pop_first().map(|(_, frame)| frame)
    }

    pub(super) fn frames(&self) -> usize {
        self.held.len()
    }
}
