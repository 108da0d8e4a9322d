//! The receiving half of a connection: takes packets in any order, and decides when to acknowledge.

mod hooks;
mod inbox;
mod intake;
mod queue;
mod scoreboard;

use std::collections::VecDeque;

use hooks::Hooks;
pub(crate) use inbox::Rejection;
use inbox::{Finished, Inbox};
pub(crate) use intake::{Intake, PACKET_COST};
pub(crate) use queue::Place;
use queue::Places;
use scoreboard::Scoreboard;
use smallvec::SmallVec;

use crate::connection::Agreement;
use crate::endpoint::Commons;
use crate::packet::{Ack, Data, Fate, MAX_FATES, Marks, Packet, Probe};
use crate::policy::{PathId, Seen};
use crate::prefetch;
use crate::units::Instant;
use crate::{Arrival, Event, Placement, Profile, Recovery};

/// If the caller takes packets but sends nothing, older fates and probes are dropped. That is safe:
/// to the sender it looks like lost ACKs.
const MAX_UNREPORTED: usize = 16 * MAX_FATES;
const MAX_UNANSWERED_PROBES: usize = 256;

#[derive(Clone, Copy)]
struct Unreported {
    sequence: u64,
    arrived_at: Instant,
    attempt: u8,
    marks: Marks,
}

/// What every call needs to know of the connection.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) now: Instant,
    pub(crate) profile: &'a Profile,
    pub(crate) agreement: &'a Agreement,
}

pub(crate) struct Receiver {
    scoreboard: Scoreboard,
    inbox: Inbox,
    unreported: SmallVec<[Unreported; 4]>,
    ack_now: bool,
    ack_by: Option<Instant>,
    /// One past the latest urgent packet that still has holes below it.
    awaited: Option<u64>,
    reply_path: PathId,
    /// See [`Intake::on_data`].
    counted_in: Option<u32>,
    probes: VecDeque<(u64, PathId)>,
    hooks: Option<Box<Hooks>>,
    places: Option<Box<Places>>,
}

impl Receiver {
    pub(crate) fn new(setting: Setting, commons: &mut Commons) -> Self {
        Self {
            scoreboard: Scoreboard::default(),
            inbox: Inbox::new(setting.agreement.payload, setting.profile.staging_packets),
            unreported: SmallVec::new(),
            ack_now: false,
            ack_by: None,
            awaited: None,
            reply_path: PathId(0),
            counted_in: None,
            probes: VecDeque::new(),
            hooks: Hooks::new(setting, commons),
            places: None,
        }
    }

    /// Whether a posted receive is unfinished.
    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.inbox.is_waiting()
    }

    /// What it points to.
    #[inline]
    pub(crate) fn prefetch(&self) {
        self.scoreboard.prefetch();
        self.inbox.prefetch();
        self.hooks.iter().for_each(|hooks| prefetch::whole(&**hooks));
    }

    /// Whether the peer can send no new message until a receive is posted.
    pub(crate) fn is_full(&self) -> bool {
        self.inbox.is_full()
    }

    /// Whether the next receive would finish at once, from staged packets.
    pub(crate) fn is_next_whole(&self) -> bool {
        self.inbox.is_next_whole()
    }

    pub(crate) fn abandon(&mut self) -> impl Iterator<Item = u64> {
        self.inbox.abandon()
    }

    /// Returns the number of the message that the receive matches.
    pub(crate) fn post(
        &mut self,
        setting: Setting,
        token: u64,
        capacity: u64,
        commons: &mut Commons,
    ) -> Result<u32, Rejection> {
        let (message, staged) = (self.inbox.posted(), self.inbox.staged());
        announce(self.inbox.post(token, capacity)?, setting, commons);
        // The sender may be waiting for the room that this frees.
        self.ack_now |= self.inbox.staged() < staged;
        self.leave_queue();
        Ok(message)
    }

    /// Returns where the payload belongs, or `None` if it is cut off or not wanted.
    #[inline]
    pub(crate) fn handle_data(
        &mut self,
        setting: Setting,
        packet: &Packet,
        data: &Data,
        mut arrival: Arrival,
        commons: &mut Commons,
    ) -> Result<Option<Placement>, Rejection> {
        if !self.scoreboard.is_within_reach(data.sequence) {
            return Err(Rejection::Inconsistent);
        }
        let trimmed = arrival.marks.has(Marks::TRIMMED);
        let mut placement = None;
        if !trimmed && self.scoreboard.contains(data.sequence) {
            commons.counters.duplicates += 1;
        } else if !trimmed
            && setting.profile.recovery == Recovery::GoBackN
            && let Some(refusal) = self.refusal(setting, data, commons)
        {
            arrival.marks = arrival.marks.with(refusal);
        } else if !trimmed {
            let (place, finished) = self.inbox.place(data)?;
            self.scoreboard.insert(data.sequence);
            self.ack_now |= finished.is_some();
            announce(finished, setting, commons);
            placement = Some(place);
        }

        // A connection that only trickles small messages takes no share from the others.
        if let Some(capacity) = setting.profile.network.hosts.receive_bytes
            && data.len >= setting.agreement.payload / 8
        {
            commons.intake.on_data(capacity, data.len.into(), &mut self.counted_in);
        }
        if self.unreported.len() == MAX_UNREPORTED {
            self.unreported.drain(..MAX_FATES);
        }
        let Data { sequence, attempt, urgent, .. } = *data;
        let Arrival { at: arrived_at, marks } = arrival;
        self.unreported.push(Unreported { sequence, arrived_at, attempt, marks });
        let path = packet.path;
        self.reply_path = path;
        if urgent {
            self.awaited = self.awaited.max(Some(sequence + 1));
        }
        let holes_filled =
            self.awaited.take_if(|end| *end <= self.scoreboard.cumulative()).is_some();
        let is_news = placement.is_none() || marks != Marks::NONE;
        self.ack_now |=
            urgent || holes_filled || is_news || self.unreported.len() >= setting.profile.ack_every;
        self.ack_by.get_or_insert(setting.now + setting.agreement.ack_delay);

        if let Some(hooks) = &mut self.hooks {
            let bytes = setting.profile.data_overhead + u32::from(data.len);
            let spare_credit = hooks.spare_credit(data.demand);
            let seen =
                Seen { path, bytes, marked: marks.has(Marks::CONGESTED), trimmed, spare_credit };
            hooks.on_data(setting, data, &seen, commons);
            if data.telemetry {
                packet.hops.as_slice().clone_into(&mut hooks.hops);
            }
        }
        Ok(placement)
    }

    pub(crate) fn handle_probe(
        &mut self,
        setting: Setting,
        path: PathId,
        probe: &Probe,
        commons: &mut Commons,
    ) {
        if self.probes.len() < MAX_UNANSWERED_PROBES {
            self.probes.push_back((probe.order, path));
        }
        if let Some(hooks) = &mut self.hooks {
            hooks.on_demand(setting, probe.demand, None, commons);
        }
    }

    pub(crate) fn grant(&mut self, bytes: u64) {
        if let Some(hooks) = &mut self.hooks {
            hooks.grant(bytes);
            self.ack_now = true;
        }
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.ack_by.filter(|_| !self.ack_now)
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.ack_now |= self.ack_by.is_some_and(|at| !now.is_before(at));
    }

    #[inline]
    pub(crate) fn has_ack(&self) -> bool {
        self.ack_now || !self.probes.is_empty()
    }

    /// Fills in the packet's path and report, and returns the rest of an ACK.
    #[inline]
    pub(crate) fn acknowledge(
        &mut self,
        setting: Setting,
        packet: &mut Packet,
        commons: &mut Commons,
    ) -> Ack {
        let capacity = setting.profile.network.hosts.receive_bytes;
        let window = capacity.map_or(0, |capacity| commons.intake.window(capacity));
        let mut ack = Ack { posted: self.inbox.posted(), window, ..Ack::default() };
        self.scoreboard.describe(&mut ack, &mut packet.report);
        packet.report.fates.clear();
        // A probe may be testing a path that cannot carry its answer, so fates do not ride on that.
        if !self.ack_now
            && let Some(probe) = self.probes.pop_front()
        {
            (ack.probe, packet.path) = probe;
        } else {
            packet.path = self.reply_path;
            self.report_fates(setting.now, ack.end, packet);
        }
        if let Some(hooks) = &mut self.hooks {
            hooks.complete(setting, &mut ack, commons);
            ack.telemetry = setting.profile.telemetry && !packet.report.fates.is_empty();
            if ack.telemetry {
                packet.hops.set(&hooks.hops);
            }
        }
        ack
    }

    #[inline]
    fn report_fates(&mut self, now: Instant, end: u64, packet: &mut Packet) {
        let count = self.unreported.len().min(MAX_FATES);
        for &Unreported { sequence, arrived_at, attempt, marks } in &self.unreported[..count] {
            // A duplicate too old for the field is too old to matter.
            if let Ok(offset) = i16::try_from(sequence.wrapping_sub(end) as i64) {
                let held_nanos = arrived_at.until(now).saturating_nanos();
                packet.report.fates.push(Fate { offset, attempt, marks, held_nanos });
            }
        }
        if count == self.unreported.len() {
            self.unreported.clear();
            (self.ack_now, self.ack_by) = (false, None);
        } else {
            self.unreported.drain(..count);
        }
    }
}

#[inline]
fn announce(finished: Finished, setting: Setting, commons: &mut Commons) {
    if let Some((token, len)) = finished {
        let connection = setting.agreement.id;
        commons.events.push_back(Event::Received { connection, token, result: Ok(len) });
    }
}
