//! CONGA (Alizadeh et al., SIGCOMM 2014), with the constants of conweave-project/conweave-ns3.
//!
//! A packet notes the uplink by which it leaves its first leaf, and the highest load that it meets
//! between switches. Its last leaf keeps that, and returns one such reading on each packet that
//! goes the other way. A new flowlet takes the uplink whose worse of local and remote load is
//! least. Other switches hash, so with three tiers a reading is that of the latest packet's route.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use spraynet_transport::Rng;

use super::flowlets::Flowlets;
use super::{Fork, Router};
use crate::Time;
use crate::frame::Frame;
use crate::switch::OutputPort;
use crate::switch::expiring::Expiring;

/// A meter loses this part in each period, so a full link reads as many periods.
const DECAY: u64 = 5;
/// Load has three bits.
const LEVELS: u64 = 8;
const READING_LIFE_PERIODS: u64 = 10;
const SAMPLES: usize = 4;

/// The load on the way that begins with an uplink of a leaf.
#[derive(Clone, Copy, Default)]
struct Reading {
    uplink: u16,
    load: u8,
}

/// CONGA's part of a packet's overlay header.
#[derive(Clone, Copy, Default)]
pub(crate) struct CongaTag {
    own: Reading,
    feedback: Option<Reading>,
}

/// How long a port has lately spent sending.
#[derive(Clone, Copy, Default)]
struct Meter {
    busy: Time,
    periods: u64,
}

impl Meter {
    fn add(&mut self, busy: Time, now: Time, period: Time) {
        while self.periods < now / period && self.busy > 0 {
            self.busy -= self.busy.div_ceil(DECAY);
            self.periods += 1;
        }
        *self = Self { busy: self.busy.saturating_add(busy), periods: now / period };
    }

    fn load(mut self, now: Time, period: Time) -> u8 {
        self.add(0, now, period);
        (self.busy.saturating_mul(LEVELS) / period.saturating_mul(DECAY)).min(LEVELS - 1) as u8
    }
}

/// What this leaf has to tell another.
#[derive(Default)]
struct Outbox {
    /// By the other's uplink: the load, and when it was seen.
    readings: BTreeMap<u16, (u8, Time)>,
    /// The readings take turns.
    next: u16,
}

impl Outbox {
    fn take_turn(&mut self, oldest: Time) -> Option<Reading> {
        loop {
            let turn = self.readings.range(self.next..).next().or(self.readings.first_key_value());
            let (&uplink, &(load, seen_at)) = turn?;
            self.next = uplink + 1;
            if seen_at >= oldest {
                return Some(Reading { uplink, load });
            }
            self.readings.remove(&uplink);
        }
    }
}

pub(super) struct Conga {
    period: Time,
    meters: Vec<Meter>,
    flowlets: Flowlets,
    /// By destination leaf and uplink.
    remote_loads: Expiring<(u32, u16), u8>,
    /// By source leaf.
    outboxes: FxHashMap<u32, Outbox>,
    candidates: Vec<u16>,
    rng: Rng,
}

impl Conga {
    pub(super) fn new(ports: usize, gap: Time, period: Time, rng: Rng) -> Self {
        let (remote_loads, outboxes, candidates) = Default::default();
        let (meters, flowlets) = (vec![Meter::default(); ports], Flowlets::new(gap));
        Self { period, meters, flowlets, remote_loads, outboxes, candidates, rng }
    }
}

impl Router for Conga {
    fn choose(&mut self, frame: &Frame, fork: &Fork) -> Option<u16> {
        let load = |&&uplink: &&u16| {
            let remote = self.remote_loads.get(&(frame.leaf, uplink), fork.now).unwrap_or(0);
            self.meters[usize::from(uplink)].load(fork.now, self.period).max(remote)
        };
        fork.port(frame.ingress).leads_to_host.then(|| {
            self.flowlets.port(frame, fork, || {
                fork.sample(SAMPLES, &mut self.candidates, &mut self.rng);
                *self.candidates.iter().min_by_key(load).expect("a fork has hops")
            })
        })
    }

    fn on_departure(&mut self, frame: &mut Frame, port: u16, now: Time, ports: &[OutputPort]) {
        let (input, output) = (&ports[usize::from(frame.ingress)], &ports[usize::from(port)]);
        let life = self.period.saturating_mul(READING_LIFE_PERIODS);
        let Some(parcel) = &mut frame.parcel else { return };
        let (source, tag) = (parcel.from.leaf, &mut parcel.conga);
        if !output.leads_to_host {
            if input.leads_to_host {
                let outbox = self.outboxes.get_mut(&frame.leaf);
                let feedback = outbox.and_then(|it| it.take_turn(now.saturating_sub(life)));
                *tag = CongaTag { own: Reading { uplink: port, load: 0 }, feedback };
            }
            let meter = &mut self.meters[usize::from(port)];
            meter.add(output.wire.time_for(frame.bytes), now, self.period);
            tag.own.load = tag.own.load.max(meter.load(now, self.period));
        } else if !input.leads_to_host {
            let outbox = self.outboxes.entry(source).or_default();
            outbox.readings.insert(tag.own.uplink, (tag.own.load, now));
            if let Some(Reading { uplink, load }) = tag.feedback {
                self.remote_loads.set((source, uplink), load, now, life);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_meter_reads_a_steady_load_in_eighths_and_forgets_it() {
        for (busy, expected) in [(0, 0), (30, 2), (55, 4), (100, 7)] {
            let mut meter = Meter::default();
            (0..1000).for_each(|step| meter.add(busy, step * 100, 1000));
            assert_eq!((meter.load(99_999, 1000), meter.load(120_000, 1000)), (expected, 0));
        }
    }
}
