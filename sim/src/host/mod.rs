//! A host: its NICs, and the ranks that share them. It is one unit of the rounds, so what happens
//! inside it may take less time than a round.

mod cache;
mod cpu;
mod inside;
mod journal;
mod local;
mod nic;
mod ranks;

use std::ops::Range;
use std::slice;

pub(crate) use cache::ConnectionCache;
pub use cpu::{Cost, Cpu};
use inside::Inside;
pub(crate) use journal::{Journal, Notice, World};
pub(crate) use nic::Nic;
use ranks::{Ranks, Turn};
use smallvec::SmallVec;
use spraynet_traces::Rank;
use spraynet_transport::packet::Body;
use spraynet_transport::units::Instant;
use spraynet_transport::{Arrival, Counters, PathStats, Published, Trace};

use crate::engine::{Arrivals, Post};
use crate::frame::{Address, Frame};
use crate::parcel::Parcel;
use crate::{Flow, JobId, NEVER, RankTimes, Time};

/// Is told a watched connection's job, sender and number there, its receiver, totals and values.
pub(crate) trait PathReader:
    FnMut((JobId, Rank, usize), Rank, &[PathStats], &Published)
{
}

impl<F: FnMut((JobId, Rank, usize), Rank, &[PathStats], &Published)> PathReader for F {}

pub(crate) struct Host {
    pub(crate) nics: SmallVec<[Nic; 1]>,
    software: Software,
}

/// All but the NICs, so that the two can be borrowed apart.
struct Software {
    /// When the ranks have their next notice.
    notice_at: Time,
    ranks: Option<Box<Ranks>>,
}

impl Host {
    pub(crate) fn new(nics: impl Iterator<Item = Nic>) -> Self {
        Self { nics: nics.collect(), software: Software { notice_at: NEVER, ranks: None } }
    }

    /// Gives it one more rank, which watches its first `watched` connections. Ranks come by job and
    /// then by rank.
    pub(crate) fn assign(&mut self, job: JobId, rank: Rank, watched: usize, world: &World) {
        let host = world.job(job).hosts[rank as usize];
        let ranks = self.software.ranks.get_or_insert_with(|| Box::new(Ranks::new(host, world)));
        ranks.add(job, rank, watched, world);
        self.software.notice_at = ranks.next_notice();
    }

    pub(crate) fn notify(&mut self, notice: Notice) {
        if let Some(ranks) = &mut self.software.ranks {
            ranks.notify(notice);
            self.software.notice_at = self.software.notice_at.min(notice.at);
        }
    }

    /// Whether a job that the run waits for is held back only by its pacing rate, or by slow links
    /// inside.
    pub(crate) fn is_pacing(&mut self, world: &World) -> bool {
        let matters = |address: Address| !world.job(address.job).is_background;
        self.nics.iter_mut().any(|nic| nic.endpoint.is_pacing(matters))
            || self
                .software
                .ranks
                .as_ref()
                .and_then(|ranks| ranks.inside())
                .is_some_and(Inside::is_busy)
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = (JobId, Counters)> {
        self.nics.iter().flat_map(|nic| nic.endpoint.accounts())
    }

    pub(crate) fn traces(&mut self) -> impl Iterator<Item = Trace> {
        self.nics.iter_mut().flat_map(|nic| nic.endpoint.traces()).cloned()
    }

    pub(crate) fn read_paths(&mut self, read: impl PathReader) {
        if let Some(ranks) = &self.software.ranks {
            ranks.read_paths(&mut self.nics, read);
        }
    }

    pub(crate) fn call_times(&self) -> impl Iterator<Item = RankTimes> {
        self.software.ranks.iter().flat_map(|ranks| ranks.call_times())
    }

    /// The bytes that have set out over each way inside it. Empty if it has no ranks or no inside.
    pub(crate) fn inside_bytes(&self) -> &[u64] {
        self.software.ranks.as_ref().and_then(|ranks| ranks.inside()).map_or(&[], Inside::bytes)
    }

    /// See [`Endpoint::prefetch`](spraynet_transport::Endpoint::prefetch).
    #[inline(always)]
    pub(crate) fn prefetch(&self, depth: u8) {
        self.nics.iter().for_each(|nic| nic.endpoint.prefetch(depth));
    }

    /// Runs through `round`. Returns when it next has something to do by itself.
    #[inline(never)]
    pub(crate) fn run(
        &mut self,
        arrivals: &mut Arrivals,
        round: Range<Time>,
        world: &World,
        post: &mut Post,
        journal: &mut Journal,
    ) -> Time {
        if world.cpu.is_some() {
            return self.run_on_cores(arrivals, round, world, post, journal);
        }
        let Self { nics, software } = self;
        match &mut nics[..] {
            // A copy of its own, in which the loops over the NICs fold away.
            [only] => software.run(slice::from_mut(only), arrivals, round, world, post, journal),
            nics => software.run(nics, arrivals, round, world, post, journal),
        }
    }

    /// Reports what is left: unfinished flows, and what they wait for.
    pub(crate) fn conclude(
        &self,
        world: &World,
        flows: &mut Vec<Flow>,
        waits: &mut Vec<(JobId, String)>,
    ) {
        if let Some(ranks) = &self.software.ranks {
            ranks.conclude(world, flows, waits);
        }
    }
}

impl Software {
    #[inline(always)]
    fn run(
        &mut self,
        nics: &mut [Nic],
        arrivals: &mut Arrivals,
        round: Range<Time>,
        world: &World,
        post: &mut Post,
        journal: &mut Journal,
    ) -> Time {
        let mut now = round.start;
        loop {
            let wake = nics.iter().fold(self.notice_at, |wake, nic| wake.min(nic.next_time(now)));
            let arrival = arrivals.next_time();
            now = arrival.min(wake);
            if now >= round.end {
                return wake;
            }
            let mut turn = Turn { now, nics, world, journal };
            if arrival == now
                && let Some(frame) = arrivals.next()
            {
                self.receive(frame, &mut turn, post);
            }
            let mut is_due = self.notice_at <= now;
            for nic in turn.nics.iter_mut() {
                nic.endpoint.handle_timeout(Instant::from_picos(now));
                is_due |= nic.endpoint.has_event();
            }
            if is_due && let Some(ranks) = &mut self.ranks {
                ranks.run(&mut turn);
                self.notice_at = ranks.next_notice();
            }
            for nic in nics.iter_mut() {
                nic.transmit(now, post, journal, |_| {});
            }
        }
    }

    /// A frame's `ingress` is the number of its NIC.
    #[inline(always)]
    fn receive(&mut self, frame: &mut Frame, turn: &mut Turn, post: &mut Post) {
        let nic = frame.ingress;
        if let Some(parcel) = turn.nics[usize::from(nic)].unload(frame, post, turn.journal) {
            let arrival = Arrival { at: Instant::from_picos(turn.now), marks: frame.marks };
            self.deliver(&parcel, nic, arrival, turn);
            post.spares.put(parcel);
        }
    }

    /// Gives a packet to the transport.
    #[inline(always)]
    fn deliver(&mut self, parcel: &Parcel, nic: u16, arrival: Arrival, turn: &mut Turn) {
        let Parcel { from, packet, .. } = parcel;
        if let Some(cache) = &mut turn.nics[usize::from(nic)].cache {
            cache.look_up(turn.now, packet.connection);
        }
        if !turn.endpoint(nic).contains(packet.connection)
            && let Some(ranks) = &mut self.ranks
        {
            ranks.greet(parcel, nic, turn);
        }
        let now = Instant::from_picos(turn.now);
        let placement = turn.endpoint(nic).handle_packet(now, *from, packet, arrival);
        if let (Some(_), Body::Data(data)) = (placement, &packet.body) {
            turn.journal.on_delivery(turn.world.job(from.job), data.len.into(), turn.now);
        }
    }
}
