//! A host: a NIC that drives the transport's endpoint, and the ranks that share it.

mod journal;
mod local;
mod ranks;

use std::iter::Peekable;
use std::ops::Range;

pub(crate) use journal::{Journal, Notice, World};
use ranks::{Ranks, Turn};
use spraynet_traces::Rank;
use spraynet_transport::packet::{Body, Marks};
use spraynet_transport::units::Instant;
use spraynet_transport::{Arrival, Counters, Endpoint, PathStats, Rng};

use crate::engine::Post;
use crate::frame::{Address, Class, Frame, Parcel};
use crate::wire::Wire;
use crate::{Flow, JobId, NEVER, Time};

/// Is told a watched connection's job, sender and number there, its receiver and its totals.
pub(crate) trait PathReader: FnMut((JobId, Rank, usize), Rank, &[PathStats]) {}

impl<F: FnMut((JobId, Rank, usize), Rank, &[PathStats])> PathReader for F {}

pub(crate) struct Host {
    pub(crate) wire: Wire,
    address: Address,
    /// When the ranks have their next notice.
    notice_at: Time,
    ranks: Option<Box<Ranks>>,
    endpoint: Endpoint<Address>,
}

impl Host {
    pub(crate) fn new(address: Address, wire: Wire, rng: Rng) -> Self {
        Self { wire, address, notice_at: NEVER, ranks: None, endpoint: Endpoint::new(rng) }
    }

    /// Gives it one more rank, which watches its first `watched` connections. Ranks come by job and
    /// then by rank.
    pub(crate) fn assign(&mut self, job: JobId, rank: Rank, watched: usize, world: &World) {
        let (host, topology) = (self.address.host, &world.topology);
        let rate = topology.links()[topology.ports(host)[0].link as usize].rate;
        let ranks = self.ranks.get_or_insert_with(|| Box::new(Ranks::new(host, rate)));
        ranks.add(job, rank, watched, world);
        self.notice_at = ranks.next_notice();
    }

    pub(crate) fn notify(&mut self, notice: Notice) {
        if let Some(ranks) = &mut self.ranks {
            ranks.notify(notice);
            self.notice_at = self.notice_at.min(notice.at);
        }
    }

    /// Whether a job that the run waits for is held back only by its pacing rate.
    pub(crate) fn is_pacing(&mut self, world: &World) -> bool {
        self.endpoint.is_pacing(|address| !world.job(address.job).is_background)
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = (JobId, Counters)> {
        self.endpoint.accounts()
    }

    pub(crate) fn read_paths(&mut self, read: impl PathReader) {
        if let Some(ranks) = &self.ranks {
            ranks.read_paths(&mut self.endpoint, read);
        }
    }

    /// Runs through `round`. Returns when it next has something to do by itself.
    #[inline]
    pub(crate) fn run(
        &mut self,
        arrivals: impl Iterator<Item = Frame>,
        round: Range<Time>,
        world: &World,
        post: &mut Post,
        journal: &mut Journal,
    ) -> Time {
        let mut arrivals = arrivals.peekable();
        let mut now = round.start;
        loop {
            let wake = self.next_time(now);
            now = arrivals.peek().map_or(wake, |frame| frame.at.min(wake));
            if now >= round.end {
                return wake;
            }
            self.step(now, &mut arrivals, world, post, journal);
        }
    }

    #[inline]
    fn next_time(&self, now: Time) -> Time {
        let deadline = self.endpoint.deadline().map(|at| Instant::from_picos(now).until(at));
        let timer = deadline.map_or(NEVER, |wait| now.saturating_add(wait.picos()));
        let link = if self.endpoint.may_transmit() { self.wire.free_at.max(now) } else { NEVER };
        timer.min(link).min(self.notice_at)
    }

    /// Does all that happens at one instant.
    #[inline]
    fn step(
        &mut self,
        now: Time,
        arrivals: &mut Peekable<impl Iterator<Item = Frame>>,
        world: &World,
        post: &mut Post,
        journal: &mut Journal,
    ) {
        if let Some(frame) = arrivals.next_if(|frame| frame.at == now) {
            if frame.class.is_pfc() {
                self.wire.obey(&frame);
            } else {
                self.receive(&frame.parcel, now, frame.marks, world, journal);
                post.fates.on_arrival(&frame);
            }
            post.recycle(frame.parcel);
        }
        self.endpoint.handle_timeout(Instant::from_picos(now));
        if (self.endpoint.has_event() || self.notice_at <= now)
            && let Some(ranks) = &mut self.ranks
        {
            ranks.run(&mut Turn { now, endpoint: &mut self.endpoint, world, journal });
            self.notice_at = ranks.next_notice();
        }
        if self.wire.free_at <= now && self.endpoint.may_transmit() {
            self.transmit(now, post, journal);
        }
    }

    #[inline]
    fn receive(
        &mut self,
        parcel: &Parcel,
        now: Time,
        marks: Marks,
        world: &World,
        journal: &mut Journal,
    ) {
        let (Parcel { from, packet, .. }, at) = (parcel, Instant::from_picos(now));
        journal.delivered_packets += 1;
        if !self.endpoint.contains(packet.connection)
            && let Some(ranks) = &mut self.ranks
        {
            ranks.greet(parcel, &mut Turn { now, endpoint: &mut self.endpoint, world, journal });
        }
        let placement = self.endpoint.handle_packet(at, *from, packet, Arrival { at, marks });
        if let (Some(_), Body::Data(data)) = (placement, &packet.body) {
            journal.on_delivery(world.job(from.job), data.len.into(), now);
        }
    }

    #[inline]
    fn transmit(&mut self, now: Time, post: &mut Post, journal: &mut Journal) {
        let mut parcel = post.parcel();
        let Some(transmit) =
            self.endpoint.poll_transmit(Instant::from_picos(now), &mut parcel.packet)
        else {
            return post.recycle(parcel);
        };
        journal.sent_packets += 1;
        parcel.from = Address { job: transmit.to.job, ..self.address };
        let packet = &parcel.packet;
        let ports = u64::from(self.address.host) << 16 | u64::from(packet.path.0);
        let frame = Frame {
            at: now,
            flow_hash: Rng::new(packet.connection.0 ^ ports).next_u64() as u32,
            leaf: transmit.to.leaf,
            exit_port: transmit.to.port,
            ingress: 0,
            bytes: transmit.wire_bytes as u16,
            marks: Marks::NONE,
            class: match packet.body {
                Body::Data(_) => Class::Data,
                Body::Probe(_) => Class::Probe,
                _ => Class::Control,
            },
            parcel,
        };
        self.wire.send(now, frame, post);
    }

    /// Reports what is left: unfinished flows, and what they wait for.
    pub(crate) fn conclude(
        &self,
        world: &World,
        flows: &mut Vec<Flow>,
        waits: &mut Vec<(JobId, String)>,
    ) {
        if let Some(ranks) = &self.ranks {
            ranks.conclude(world, flows, waits);
        }
    }
}
