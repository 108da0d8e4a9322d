//! Two real endpoints, a link whose every whim the test decides, and a clock that jumps.
//!
//! Packets cross as bytes, with payload, and each end keeps buffers as a datapath would. So every
//! test also checks that no byte is wrong, missing, written twice or written after its receive.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use spraynet_transport::packet::{Body, ConnectionId, Data, Marks, Packet};
use spraynet_transport::units::{Duration, Instant, Rate};
use spraynet_transport::{
    Arrival, Counters, Endpoint, Error, Event, Hosts, Network, Placement, Profile, Registry, Rng,
    Transmit, wire,
};

pub(crate) const RTT: Duration = Duration::from_micros(20);
pub(crate) const ONE_WAY: Duration = Duration::from_micros(10);
pub(crate) const PAYLOAD: u64 = 4096;
pub(crate) const KEY: u64 = 77;

pub(crate) const NETWORK: Network = Network {
    rate: Rate::from_gbps(100),
    base_rtt: Duration::from_nanos(20_350),
    queue_time: Duration::from_micros(30),
    hosts: Hosts::IDEAL,
    overhead: Network::IPV4_OVERHEAD,
    ecn: true,
    trimming: false,
    telemetry: false,
    pause_time: None,
    reorders: false,
};

pub(crate) fn profile(registry: &Registry, settings: Value) -> Arc<Profile> {
    let settings = serde_json::from_value(settings).unwrap();
    Arc::new(Profile::new(&settings, registry, NETWORK).unwrap())
}

/// A packet as it leaves.
#[derive(Clone)]
pub(crate) struct Leaving {
    pub(crate) from: usize,
    pub(crate) at: Duration,
    pub(crate) wire_bytes: u32,
    pub(crate) packet: Packet,
}

impl Leaving {
    pub(crate) fn data(&self) -> Option<&Data> {
        if let Body::Data(data) = &self.packet.body { Some(data) } else { None }
    }

    pub(crate) fn path(&self) -> u16 {
        self.packet.path.0
    }
}

/// The delay and marks of each copy that arrives.
pub(crate) type Copies = Vec<(Duration, Marks)>;

pub(crate) fn after(delay: Duration) -> Copies {
    vec![(delay, Marks::NONE)]
}

pub(crate) fn unless(lost: bool) -> Copies {
    if lost { Vec::new() } else { after(ONE_WAY) }
}

pub(crate) struct End {
    pub(crate) endpoint: Endpoint<u32>,
    pub(crate) connection: ConnectionId,
    pub(crate) events: Vec<(Duration, Event)>,
    /// By token, which counts the messages.
    pub(crate) sends: Vec<(u64, Option<Result<(), Error>>)>,
    pub(crate) receives: Vec<Receive>,
    pub(crate) staged: BTreeMap<u32, Vec<(u64, Vec<u8>)>>,
    pub(crate) most_staged: usize,
    free_at: Duration,
}

pub(crate) struct Receive {
    capacity: u64,
    /// The pieces so far, by offset.
    pieces: BTreeMap<u64, u64>,
    pub(crate) result: Option<Result<u64, Error>>,
}

fn content(message: u64, offset: u64, len: usize) -> Vec<u8> {
    let seed = Rng::new(message).derive(offset).next_u64().to_le_bytes();
    let mut bytes = seed.repeat(len.div_ceil(8));
    bytes.truncate(len);
    bytes
}

impl End {
    fn write(&mut self, token: u64, offset: u64, payload: &[u8]) {
        let receive = &mut self.receives[token as usize];
        assert!(receive.result.is_none(), "written after its receive ended");
        assert!(offset + payload.len() as u64 <= receive.capacity, "written outside the buffer");
        assert_eq!(offset % 128, 0);
        assert!(payload == content(token, offset, payload.len()), "wrong bytes");
        assert!(receive.pieces.insert(offset, payload.len() as u64).is_none(), "written twice");
    }

    fn take_events(&mut self, now: Duration) {
        while let Some(event) = self.endpoint.poll_event() {
            self.events.push((now, event));
            match event {
                Event::Accepted { connection, .. } => self.connection = connection,
                Event::Sent { token, result, .. } => {
                    assert!(self.sends[token as usize].1.replace(result).is_none(), "sent twice");
                }
                Event::Received { token, result, .. } => {
                    let receive = &mut self.receives[token as usize];
                    assert!(receive.result.replace(result).is_none(), "received twice");
                    if let Ok(len) = result {
                        let end = receive.pieces.iter().fold(0, |end, (&offset, &len)| {
                            assert_eq!(offset, end, "a hole or an overlap");
                            end + len
                        });
                        assert_eq!(end, len);
                    }
                }
                _ => {}
            }
        }
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.sends.iter().all(|(_, result)| result.is_some())
            && self.receives.iter().all(|receive| receive.result.is_some())
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.events.iter().find_map(|(_, event)| match event {
            Event::Failed { error, .. } => Some(*error),
            _ => None,
        })
    }

    pub(crate) fn is_open(&self) -> bool {
        let opens =
            |event: &Event| matches!(event, Event::Connected { .. } | Event::Accepted { .. });
        self.events.iter().any(|(_, event)| opens(event))
    }
}

/// The end that it is for, its bytes and its marks.
type Arriving = (usize, Vec<u8>, Marks);

/// Takes what an endpoint sends at one instant.
pub(crate) type Poll = fn(&mut Endpoint<u32>, Instant) -> Vec<(Transmit<u32>, Packet)>;

pub(crate) fn poll_one(endpoint: &mut Endpoint<u32>, now: Instant) -> Vec<(Transmit<u32>, Packet)> {
    let mut packet = Packet::default();
    endpoint.poll_transmit(now, &mut packet).map(|it| (it, packet)).into_iter().collect()
}

pub(crate) struct Pair {
    pub(crate) poll: Poll,
    pub(crate) ends: [End; 2],
    pub(crate) now: Duration,
    pub(crate) link: Box<dyn FnMut(&Leaving) -> Copies>,
    pub(crate) log: Vec<Leaving>,
    /// What the endpoints' clock reads when `now` is zero.
    pub(crate) epoch: Instant,
    in_flight: BTreeMap<(Duration, usize, usize), Arriving>,
}

impl Pair {
    /// The clock wraps 30 us into every test.
    pub(crate) fn unconnected(seed: u64) -> Self {
        let end = |side| End {
            endpoint: Endpoint::new(Rng::new(seed).derive(side)),
            connection: ConnectionId(1),
            events: Vec::new(),
            sends: Vec::new(),
            receives: Vec::new(),
            staged: BTreeMap::new(),
            most_staged: 0,
            free_at: Duration::ZERO,
        };
        Self {
            poll: poll_one,
            ends: [end(0), end(1)],
            now: Duration::ZERO,
            link: Box::new(|_| after(ONE_WAY)),
            log: Vec::new(),
            epoch: Instant::from_picos(0u64.wrapping_sub(Duration::from_micros(30).picos())),
            in_flight: BTreeMap::new(),
        }
    }

    pub(crate) fn established(profile: &Arc<Profile>) -> Self {
        let mut pair = Self::unconnected(1);
        for (side, end) in (0..).zip(&mut pair.ends) {
            end.endpoint.establish(pair.epoch, end.connection, 1 - side, profile);
        }
        pair
    }

    /// Established, with built-in policies.
    pub(crate) fn new(settings: Value) -> Self {
        Self::established(&profile(&spraynet_policies::registry(), settings))
    }

    pub(crate) fn with_link(mut self, link: impl FnMut(&Leaving) -> Copies + 'static) -> Self {
        self.link = Box::new(link);
        self
    }

    /// Runs a handshake from end 0, until both ends are open or it fails.
    pub(crate) fn shake_hands(&mut self, [caller, listener]: [Arc<Profile>; 2]) {
        let now = self.instant();
        self.ends[1].endpoint.listen(KEY, listener);
        self.ends[0].connection = self.ends[0].endpoint.connect(now, 1, KEY, caller);
        self.run_until(|pair| {
            pair.ends.iter().all(End::is_open) || pair.ends[0].failure().is_some()
        });
    }

    pub(crate) fn instant(&self) -> Instant {
        self.epoch + self.now
    }

    pub(crate) fn send(&mut self, side: usize, len: u64) -> Result<(), Error> {
        let (now, end) = (self.instant(), &mut self.ends[side]);
        end.endpoint.send(now, end.connection, end.sends.len() as u64, len)?;
        end.sends.push((len, None));
        Ok(())
    }

    pub(crate) fn receive(&mut self, side: usize, capacity: u64) -> Result<(), Error> {
        let (now, end) = (self.instant(), &mut self.ends[side]);
        let token = end.receives.len() as u64;
        let message = end.endpoint.receive(now, end.connection, token, capacity)?;
        end.receives.push(Receive { capacity, pieces: BTreeMap::new(), result: None });
        for (offset, payload) in end.staged.remove(&message).unwrap_or_default() {
            end.write(token, offset, &payload);
        }
        Ok(())
    }

    pub(crate) fn close(&mut self, side: usize) {
        let (now, end) = (self.instant(), &mut self.ends[side]);
        end.endpoint.close(now, end.connection);
    }

    /// Moves one message from end 0 to end 1, and returns how long its sender waited.
    pub(crate) fn transfer(&mut self, packets: u64) -> Duration {
        let start = self.now;
        self.receive(1, packets * PAYLOAD).unwrap();
        self.send(0, packets * PAYLOAD).unwrap();
        self.settle();
        assert_eq!(self.ends[0].sends.last().unwrap().1, Some(Ok(())));
        self.now - start
    }

    /// Runs until every send and receive has ended.
    pub(crate) fn settle(&mut self) {
        self.run_until(|pair| pair.ends.iter().all(End::is_settled));
    }

    pub(crate) fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let limit = self.now + Duration::from_secs(100);
        loop {
            self.step();
            if is_done(self) {
                return;
            }
            self.now = self.next_time();
            assert!(self.now < limit, "it hangs");
        }
    }

    pub(crate) fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.step();
            self.now = self.next_time().min(end);
        }
    }

    pub(crate) fn counters(&self, side: usize) -> Counters {
        self.ends[side].endpoint.counters()
    }

    /// The data packets that end 0 has sent.
    pub(crate) fn data_sent(&self) -> impl Iterator<Item = &Leaving> {
        self.log.iter().filter(|leaving| leaving.from == 0 && leaving.data().is_some())
    }

    /// Hands `datagram` to an end at once.
    pub(crate) fn inject(&mut self, side: usize, datagram: &[u8], marks: Marks) {
        let (now, end) = (self.instant(), &mut self.ends[side]);
        let mut packet = Packet::default();
        let Ok(payload) = wire::decode(datagram, &mut packet) else { return };
        match end.endpoint.handle_packet(now, 1 - side as u32, &packet, Arrival { at: now, marks })
        {
            Some(Placement::Posted { token, offset }) => end.write(token, offset, payload),
            Some(Placement::Staged { message, offset }) => {
                end.staged.entry(message).or_default().push((offset, payload.to_vec()));
                end.most_staged = end.most_staged.max(end.staged.values().map(Vec::len).sum());
            }
            None => {}
        }
    }

    fn next_time(&self) -> Duration {
        let wakes = self.ends.iter().flat_map(|end| {
            let timer = end.endpoint.deadline().map(|at| self.now + self.instant().until(at));
            [timer, end.endpoint.may_transmit().then_some(end.free_at.max(self.now))]
        });
        let arrival = self.in_flight.keys().next().map(|&(at, ..)| at);
        wakes.chain([arrival]).flatten().min().unwrap_or(Duration::MAX)
    }

    fn step(&mut self) {
        while let Some(next) = self.in_flight.first_entry().filter(|next| next.key().0 <= self.now)
        {
            let (side, datagram, marks) = next.remove();
            self.inject(side, &datagram, marks);
        }
        let now = self.instant();
        for side in 0..2 {
            let end = &mut self.ends[side];
            end.endpoint.handle_timeout(now);
            end.take_events(self.now);
            if end.free_at > self.now {
                continue;
            }
            for (transmit, packet) in (self.poll)(&mut end.endpoint, now) {
                end.free_at =
                    end.free_at.max(self.now) + NETWORK.rate.time_for(transmit.wire_bytes.into());
                let mut datagram = encode(&packet);
                if let (Some((token, offset)), Body::Data(data)) = (transmit.payload, &packet.body)
                {
                    assert!(end.sends[token as usize].1.is_none(), "read after its send ended");
                    datagram.extend(content(token, offset, data.len.into()));
                }
                assert_eq!(transmit.wire_bytes, NETWORK.overhead + datagram.len() as u32);
                let leaving =
                    Leaving { from: side, at: self.now, wire_bytes: transmit.wire_bytes, packet };
                for (copy, (delay, marks)) in (self.link)(&leaving).into_iter().enumerate() {
                    let key = (end.free_at + delay, self.log.len(), copy);
                    self.in_flight.insert(key, (1 - side, datagram.clone(), marks));
                }
                self.log.push(leaving);
            }
        }
    }
}

pub(crate) fn encode(packet: &Packet) -> Vec<u8> {
    let mut header = vec![0; wire::header_len(packet) as usize];
    assert_eq!(wire::encode(packet, &mut header), header.len());
    header
}
