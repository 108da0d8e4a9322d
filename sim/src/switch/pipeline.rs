//! A switch whose ports depend on each other, and which so takes all its events in order of time.
//!
//! A frame passes the cap of its five-tuple, is routed, waits in an output queue, and is stamped
//! as it leaves. At one instant, departures come first, then what the cap lets go, then arrivals.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use spraynet_transport::Rng;
use spraynet_transport::policy::Hop;
use spraynet_transport::units::{Instant, Rate};

use super::cap::{Cap, Verdict};
use super::memory::Memory;
use super::pfc::Pfc;
use super::routing::{Fork, Router};
use super::{Discipline, Forwarding, OutputPort};
use crate::engine::{Arrivals, Post};
use crate::fault::Timeline;
use crate::frame::{Class, Frame};
use crate::topology::{NodeId, Port};
use crate::{Fabric, NEVER, Switching, Time, link_index};

pub(crate) struct Pipeline {
    /// When each listed port begins its next frame.
    departures: BinaryHeap<Reverse<(Time, u16)>>,
    memory: Memory,
    pfc: Option<Pfc>,
    router: Option<Box<dyn Router>>,
    pub(super) cap: Option<Cap>,
    has_telemetry: bool,
    /// Whether a fault will slow a port whose queue shrinks with its rate.
    has_slowed_port: bool,
    /// Each port's name in telemetry, and its rate without faults.
    links: Vec<(u32, Rate)>,
}

/// The rest of the switch, and the way out of it.
struct Parts<'a> {
    ports: &'a mut [OutputPort],
    forwarding: &'a mut Forwarding,
    rules: &'a Discipline,
    post: &'a mut Post,
}

impl Pipeline {
    /// `None` if a plain switch will do. `timeline` gives that of the way out through a port.
    pub(crate) fn new(
        fabric: &Fabric,
        node: NodeId,
        has_telemetry: bool,
        timeline: impl Fn(&Port) -> Timeline,
        rng: Rng,
    ) -> Option<Box<Self>> {
        let (topology, switching) = (fabric.topology(), fabric.switching());
        let ports = topology.ports(node);
        let rate = |port: &Port| topology.links()[port.link as usize].rate;
        let is_slowed = |port| timeline(port).rate_range(rate(port)).0 < rate(port);
        let router = switching.routing.router(topology, node, rng.derive(0));
        let Switching { pfc, shared, flow_cap, .. } = switching;
        let features = [pfc, shared.is_some(), router.is_some(), flow_cap.is_some(), has_telemetry];
        let has_slowed_port = switching.is_shallow() && ports.iter().any(is_slowed);
        (features.contains(&true) || has_slowed_port).then(|| {
            Box::new(Self {
                departures: BinaryHeap::new(),
                memory: Memory::new(&switching),
                pfc: pfc.then(|| Pfc::new(fabric, node, &timeline)),
                router,
                cap: flow_cap.map(|rate| Cap::new(fabric, ports.len(), rate, rng.derive(1))),
                has_telemetry,
                has_slowed_port,
                links: ports.iter().map(|port| (link_index(port) as u32, rate(port))).collect(),
            })
        })
    }

    /// As [`Switch::run`](super::Switch::run).
    #[inline(never)]
    pub(super) fn run(
        &mut self,
        ports: &mut [OutputPort],
        forwarding: &mut Forwarding,
        arrivals: &mut Arrivals,
        end: Time,
        rules: &Discipline,
        post: &mut Post,
    ) -> Time {
        let parts = &mut Parts { ports, forwarding, rules, post };
        while let Some(frame) = arrivals.next() {
            self.advance(frame.at, parts);
            self.arrive(frame, parts);
        }
        self.advance(end - 1, parts)
    }

    /// Does all that is due up to and including `now`. Returns when the next thing is.
    fn advance(&mut self, now: Time, parts: &mut Parts) -> Time {
        loop {
            let (departure, port) = self.departures.peek().map_or((NEVER, 0), |next| next.0);
            let release = self.cap.as_ref().map_or(NEVER, Cap::next_release);
            if departure.min(release) > now {
                return departure.min(release);
            } else if departure <= release {
                self.departures.pop();
                self.depart(port, departure, parts);
            } else if let Some(mut frame) = self.cap.as_mut().and_then(Cap::release) {
                self.forward(&mut frame, release, parts);
            }
        }
    }

    fn arrive(&mut self, frame: &mut Frame, parts: &mut Parts) {
        let (now, ingress) = (frame.at, frame.ingress);
        let port = &mut parts.ports[usize::from(ingress)];
        if frame.class.is_pfc() {
            port.wire.obey(frame);
            return self.schedule(ingress, now, parts);
        }
        if self.pfc.as_mut().is_some_and(|pfc| !pfc.admit(frame, &mut self.memory)) {
            return port.turn_away(frame, parts.post);
        }
        let verdict = match &mut self.cap {
            Some(cap) if port.leads_to_host => cap.police(frame, parts.rules),
            _ => Verdict::Pass,
        };
        match verdict {
            Verdict::Pass => self.forward(frame, now, parts),
            Verdict::Drop => port.turn_away(frame, parts.post),
            Verdict::Held => {}
        }
        if self.pfc.is_some() {
            self.schedule(ingress, now, parts);
        }
    }

    fn forward(&mut self, frame: &mut Frame, now: Time, parts: &mut Parts) {
        let Parts { ports, forwarding, rules, post } = parts;
        let index = forwarding.route(frame, now, |hops| {
            let router = self.router.as_mut().filter(|_| hops.len() > 1)?;
            router.choose(frame, &Fork { now, hops, ports })
        });
        let Some(index) = index else {
            let (ingress, bytes) = (frame.ingress, frame.bytes);
            ports[usize::from(ingress)].turn_away(frame, post);
            return self.discharge(ingress, bytes, now, parts);
        };
        let port = &mut ports[usize::from(index)];
        if !port.is_listed && port.wire.free_at <= now {
            port.serve(frame, rules);
            return self.transmit(index, frame, now, parts);
        }
        if self.pfc.is_some() {
            port.hold(frame, rules);
        } else {
            let (before, rules) = (port.data_bytes(), self.rules_of(index, port, now, rules));
            // An empty queue takes any frame, or trimmed headers could keep data out for ever.
            let limit =
                self.memory.limit(port.occupancy()).min(rules.buffer).max(frame.bytes.into());
            port.enqueue(frame, limit, &rules, post);
            self.memory.used = self.memory.used + port.data_bytes() - before;
        }
        self.schedule(index, now, parts);
    }

    fn rules_of(&self, index: u16, port: &OutputPort, now: Time, rules: &Discipline) -> Discipline {
        if !self.has_slowed_port {
            return *rules;
        }
        let (_, own) = self.links[usize::from(index)];
        let slower = port.wire.degraded_rate(now).filter(|&rate| rate < own);
        slower.map_or(*rules, |rate| rules.slowed(rate.bps() as f64 / own.bps() as f64))
    }

    /// Lists a port that has something to send.
    fn schedule(&mut self, index: u16, now: Time, parts: &mut Parts) {
        let port = &mut parts.ports[usize::from(index)];
        let has_signal = || self.pfc.as_ref().is_some_and(|pfc| pfc.has_news(index));
        if !port.is_listed && ((port.has_waiting() && port.wire.free_at != NEVER) || has_signal()) {
            port.is_listed = true;
            self.departures.push(Reverse((port.wire.idle_at().max(now), index)));
        }
    }

    fn depart(&mut self, index: u16, now: Time, parts: &mut Parts) {
        let port = &mut parts.ports[usize::from(index)];
        let before = port.data_bytes();
        if let Some(signal) = self.pfc.as_mut().and_then(|pfc| pfc.take_news(index)) {
            port.wire.signal(now, signal, parts.post);
        } else if port.wire.free_at <= now
            && let Some(mut frame) = port.dequeue(&self.rules_of(index, port, now, parts.rules))
        {
            if self.pfc.is_none() {
                self.memory.used -= before - port.data_bytes();
            }
            self.transmit(index, &mut frame, now, parts);
        }
        parts.ports[usize::from(index)].is_listed = false;
        self.schedule(index, now, parts);
    }

    fn transmit(&mut self, index: u16, frame: &mut Frame, now: Time, parts: &mut Parts) {
        let port = &mut parts.ports[usize::from(index)];
        if self.has_telemetry
            && frame.class == Class::Data
            && let Some(parcel) = frame.parcel.as_mut().filter(|it| it.packet.wants_hops())
        {
            let (link, rate) = self.links[usize::from(index)];
            let (sent, queue) = (port.wire.bytes_by(now), port.data_bytes());
            let rate = port.wire.degraded_rate(now).unwrap_or(rate);
            parcel.packet.record_hop(Hop::new(link, Instant::from_picos(now), sent, queue, rate));
        }
        if let Some(router) = &mut self.router {
            router.on_departure(frame, index, now, parts.ports);
        }
        let (ingress, bytes) = (frame.ingress, frame.bytes);
        parts.ports[usize::from(index)].wire.send(now, frame, parts.post);
        self.discharge(ingress, bytes, now, parts);
    }

    /// These `bytes`, which came in through `ingress`, have left the switch's memory.
    fn discharge(&mut self, ingress: u16, bytes: u16, now: Time, parts: &mut Parts) {
        if let Some(pfc) = &mut self.pfc {
            pfc.release(ingress, bytes, &mut self.memory);
            self.schedule(ingress, now, parts);
        }
    }
}
