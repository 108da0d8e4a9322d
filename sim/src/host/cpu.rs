//! Hosts whose transport is software: each NIC has one core, which packets take time on and wait for.
//!
//! Such a host has a loop of its own, so that the others pay nothing for it.

use std::collections::VecDeque;
use std::ops::Range;

use spraynet_transport::packet::{Body, Marks, Packet};
use spraynet_transport::units::{Duration, Instant};
use spraynet_transport::{Arrival, Rng};

use super::{Host, Journal, Turn, World};
use crate::engine::{Arrivals, Post};
use crate::frame::Frame;
use crate::parcel::Parcel;
use crate::topology::NodeId;
use crate::{JobId, NEVER, Time};

/// As on a real host, timers wait until all arrivals are read, but not for ever.
const MOST_READS_WITHOUT_TIMERS: u32 = 16_384;

/// What sending or receiving takes of a core. ACKs are part of what data costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// For a full data packet. A shorter one costs its share.
    pub packet: Duration,
    /// For each message, besides its packets.
    pub message: Duration,
}

/// What software takes at every host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu {
    /// At the sender.
    pub send: Cost,
    /// At the receiver.
    pub receive: Cost,
    /// What a packet spends in its two hosts without holding a core.
    pub latency: Duration,
    /// The mean of a further wait, which is exponential. Packets keep their order.
    pub jitter: Duration,
}

impl Cost {
    fn of(&self, packet: &Packet, job: JobId, world: &World) -> Time {
        let Body::Data(data) = &packet.body else { return 0 };
        let full = world.job(job).profile.settings().payload();
        let message = if data.last { self.message } else { Duration::ZERO };
        (self.packet * data.len.into() / full.into() + message).picos()
    }
}

/// A packet that has arrived and was not read yet.
struct Unread {
    arrived_at: Time,
    ready_at: Time,
    marks: Marks,
    parcel: Box<Parcel>,
}

/// The core of one NIC.
pub(super) struct Core {
    cpu: Cpu,
    rng: Rng,
    unread: VecDeque<Unread>,
    /// The transport has it at `free_at`.
    reading: Option<Unread>,
    free_at: Time,
    /// Reading and sending take turns when there is both to do.
    has_just_read: bool,
    reads_without_timers: u32,
}

impl Core {
    pub(super) fn all_of(host: NodeId, world: &World) -> Vec<Self> {
        let core = |nic| {
            let (cpu, root) = world.cpu.as_ref()?;
            let rng = root.derive(world.topology.nic_node(host, nic).into());
            let (unread, reading, free_at, has_just_read, reads_without_timers) =
                Default::default();
            Some(Self {
                cpu: *cpu,
                rng,
                unread,
                reading,
                free_at,
                has_just_read,
                reads_without_timers,
            })
        };
        (0..world.topology.nics()).filter_map(core).collect()
    }

    fn admit(&mut self, frame: &Frame, parcel: Box<Parcel>) {
        let wait = self.cpu.latency + self.cpu.jitter.scaled(-libm::log(1.0 - self.rng.fraction()));
        self.unread.push_back(Unread {
            arrived_at: frame.at,
            ready_at: frame.at.saturating_add(wait.picos()),
            marks: frame.marks,
            parcel,
        });
    }

    fn ready_at(&self) -> Time {
        self.unread.front().map_or(NEVER, |first| first.ready_at)
    }

    /// `wanted_at` is when its NIC would next act if it cost nothing.
    fn next_time(&self, now: Time, wanted_at: Time) -> Time {
        let work_at = if self.reading.is_some() { now } else { self.ready_at().min(wanted_at) };
        work_at.max(self.free_at).max(now)
    }

    fn may_fire_timers(&mut self, now: Time) -> bool {
        let may = self.ready_at() > now || self.reads_without_timers >= MOST_READS_WITHOUT_TIMERS;
        self.reads_without_timers *= u32::from(!may);
        may
    }

    /// Begins to read a packet, if one is ready.
    fn read(&mut self, now: Time, world: &World) {
        if self.ready_at() <= now
            && let Some(first) = self.unread.pop_front()
        {
            let cost = self.cpu.receive.of(&first.parcel.packet, first.parcel.from.job, world);
            (self.free_at, self.reading) = (now.saturating_add(cost), Some(first));
            self.has_just_read = cost > 0;
            self.reads_without_timers += 1;
        }
    }
}

impl Host {
    /// As [`run`](Self::run).
    #[cold]
    pub(super) fn run_on_cores(
        &mut self,
        arrivals: &mut Arrivals,
        round: Range<Time>,
        world: &World,
        post: &mut Post,
        journal: &mut Journal,
    ) -> Time {
        let Self { nics, software } = self;
        let ranks = software.ranks.as_mut().expect("a host without ranks never has a turn");
        let mut cores = std::mem::take(&mut ranks.cores);
        let mut now = round.start;
        let wake = loop {
            let wakes =
                nics.iter().zip(&*cores).map(|(nic, it)| it.next_time(now, nic.next_time(now)));
            let wake = wakes.fold(software.notice_at, Time::min);
            let arrival = arrivals.next_time();
            now = arrival.min(wake);
            if now >= round.end {
                break wake;
            }
            if arrival == now
                && let Some(frame) = arrivals.next()
            {
                let nic = usize::from(frame.ingress);
                if let Some(parcel) = nics[nic].unload(frame, post, journal) {
                    cores[nic].admit(frame, parcel);
                }
            }
            let mut turn = Turn { now, nics, world, journal };
            for (nic, core) in (0..).zip(cores.iter_mut()).filter(|(_, it)| it.free_at <= now) {
                if let Some(Unread { arrived_at, marks, parcel, .. }) = core.reading.take() {
                    let arrival = Arrival { at: Instant::from_picos(arrived_at), marks };
                    software.deliver(&parcel, nic, arrival, &mut turn);
                    post.spares.put(parcel);
                }
                if core.may_fire_timers(now) {
                    turn.endpoint(nic).handle_timeout(Instant::from_picos(now));
                }
            }
            if let Some(ranks) = &mut software.ranks {
                ranks.run(&mut turn);
                software.notice_at = ranks.next_notice();
            }
            for (nic, core) in nics.iter_mut().zip(&mut *cores).filter(|(_, it)| it.free_at <= now)
            {
                let mut cost = None;
                if core.has_just_read || core.ready_at() > now {
                    nic.transmit(now, post, journal, |Parcel { from, packet, .. }| {
                        cost = Some(core.cpu.send.of(packet, from.job, world));
                    });
                }
                match cost {
                    Some(0) => {}
                    Some(cost) => (core.free_at, core.has_just_read) = (now + cost, false),
                    None => core.read(now, world),
                }
            }
        };
        software.ranks.as_mut().expect("it had them above").cores = cores;
        wake
    }
}
