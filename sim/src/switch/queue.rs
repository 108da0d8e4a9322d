//! An output port: its queues, and what it marks, trims and drops.
//!
//! A port has no events of its own. Before it takes a frame, and at the end of a round, it catches
//! up on the transmissions that have begun since it was last looked at.

use std::collections::VecDeque;

use spraynet_transport::Rng;
use spraynet_transport::packet::Marks;

use crate::engine::Post;
use crate::frame::{Class, Frame};
use crate::wire::Wire;
use crate::{Fabric, QueueKind, Time};

/// In buffers. Enough senders fill a port with headers alone, so past this, data gets half of it.
const MAX_CONTROL_LEAD: u64 = 4;

/// The rules that all ports share.
#[derive(Clone, Copy)]
pub(crate) struct Discipline {
    pub(super) buffer: u64,
    /// With this, one frame can wait behind the one that is being sent.
    two_frames: u64,
    mark_above: u64,
    mark_span: u64,
    pub(super) is_trimming: bool,
    header_bytes: u16,
}

impl Discipline {
    /// `header_bytes` is what is left of a trimmed packet.
    pub(crate) fn new(fabric: &Fabric, header_bytes: u32) -> Self {
        let switching = fabric.switching();
        Self {
            buffer: switching.buffer.unwrap_or_default().0,
            two_frames: 2 * fabric.largest_frame(),
            mark_above: switching.ecn.map_or(u64::MAX, |ecn| ecn.min.0),
            mark_span: switching.ecn.map_or(0, |ecn| ecn.max.0 - ecn.min.0),
            is_trimming: switching.queue == QueueKind::Trimming,
            header_bytes: header_bytes as u16,
        }
    }

    /// The rules for a shallow queue whose link has only this `share` of its rate. As in htsim,
    /// such a queue is sized in time.
    pub(super) fn slowed(&self, share: f64) -> Self {
        let scale = |bytes: u64| (bytes as f64 * share) as u64;
        Self {
            buffer: scale(self.buffer).max(self.two_frames).min(self.buffer),
            mark_above: scale(self.mark_above),
            mark_span: scale(self.mark_span),
            ..*self
        }
    }

    /// Perhaps marks a frame, by the bytes in its `queue`.
    #[inline(always)]
    pub(super) fn mark(&self, frame: &mut Frame, queue: u64, rng: &mut Rng, tally: &mut Tally) {
        if queue > self.mark_above
            && frame.class == Class::Data
            && rng.below(self.mark_span) < queue - self.mark_above
        {
            tally.marks += u64::from(!frame.marks.has(Marks::CONGESTED));
            frame.marks = frame.marks.with(Marks::CONGESTED);
        }
    }

    /// Makes a control frame of one that did not fit. Data loses its payload, at this `place`.
    #[inline(always)]
    pub(super) fn trim(&self, frame: &mut Frame, place: Marks, tally: &mut Tally) {
        if frame.class == Class::Data {
            frame.marks = frame.marks.with(Marks::TRIMMED).with(place);
            frame.bytes = self.header_bytes;
            tally.trims += 1;
        }
        frame.class = Class::Control;
    }

    #[inline]
    fn goes_first(&self, frame: &Frame) -> bool {
        self.is_trimming && frame.class == Class::Control
    }
}

#[derive(Default)]
struct Fifo {
    frames: VecDeque<Frame>,
    bytes: u64,
}

impl Fifo {
    #[inline(always)]
    fn push(&mut self, frame: Frame) {
        self.bytes += u64::from(frame.bytes);
        self.frames.push_back(frame);
    }

    #[inline(always)]
    fn take(&mut self, pop: impl FnOnce(&mut VecDeque<Frame>) -> Option<Frame>) -> Option<Frame> {
        let frame = pop(&mut self.frames)?;
        self.bytes -= u64::from(frame.bytes);
        // Rewinds the ring, so that a short queue keeps to the same few cache lines.
        if self.frames.is_empty() {
            self.frames.clear();
        }
        Some(frame)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) marks: u64,
    pub(crate) trims: u64,
    pub(crate) overflows: u64,
    /// Frames that came in here and got no further: for want of a route, or over a cap.
    pub(crate) turned_away: u64,
}

#[repr(C, align(64))]
pub(crate) struct OutputPort {
    pub(crate) wire: Wire,
    /// The part of the buffer that the frame on the wire still holds.
    in_service: u16,
    /// It is on its switch's list of ports with frames waiting.
    pub(super) is_listed: bool,
    pub(super) leads_to_host: bool,
    data: Fifo,
    /// Used only with trimming.
    control: Fifo,
    /// How far control has got ahead of data that was waiting, in bytes.
    control_lead: u64,
    /// Since `take_recent_peak`, and before it.
    recent_peak: u64,
    earlier_peak: u64,
    rng: Rng,
    pub(crate) tally: Tally,
}

impl OutputPort {
    pub(crate) fn new(wire: Wire, leads_to_host: bool, rng: Rng) -> Self {
        let (data, control, tally) = Default::default();
        Self {
            wire,
            in_service: 0,
            is_listed: false,
            leads_to_host,
            data,
            control,
            control_lead: 0,
            recent_peak: 0,
            earlier_peak: 0,
            rng,
            tally,
        }
    }

    #[inline]
    pub(super) fn has_waiting(&self) -> bool {
        self.data.bytes | self.control.bytes != 0
    }

    /// Reads itself and the frames that will leave next. See [`Switch::warm`](super::Switch::warm).
    #[inline]
    pub(super) fn touch(&self) -> u64 {
        let bytes = |position| self.data.frames.get(position).map_or(0, |frame| frame.at);
        bytes(0) ^ bytes(2) ^ self.wire.free_at ^ self.recent_peak
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &Frame> {
        self.data.frames.iter().chain(&self.control.frames)
    }

    /// What waits in the data queue.
    pub(super) fn data_bytes(&self) -> u64 {
        self.data.bytes
    }

    /// What counts against its buffer, while it is sending.
    #[inline]
    pub(super) fn occupancy(&self) -> u64 {
        self.data.bytes + u64::from(self.in_service)
    }

    /// All that it has yet to send at `now`.
    pub(super) fn backlog(&self, now: Time) -> u64 {
        self.data.bytes + self.control.bytes + self.wire.unsent_bytes(now)
    }

    /// The most data that has waited since the last call.
    #[inline]
    pub(crate) fn take_recent_peak(&mut self) -> u64 {
        self.earlier_peak = self.peak();
        std::mem::replace(&mut self.recent_peak, self.data.bytes)
    }

    #[inline]
    pub(crate) fn peak(&self) -> u64 {
        self.earlier_peak.max(self.recent_peak)
    }

    /// Takes a frame at the time of its arrival. Returns whether frames may now be waiting.
    #[inline(always)]
    pub(super) fn accept(&mut self, frame: Frame, rules: &Discipline, post: &mut Post) -> bool {
        let now = frame.at;
        if self.is_listed {
            self.catch_up(now, rules, post);
        }
        if self.wire.free_at <= now {
            self.serve(&frame, rules);
            self.wire.send(now, frame, post);
            return false;
        }
        self.enqueue(frame, rules.buffer, rules, post);
        true
    }

    /// Begins every transmission that is due up to and including `now`.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, now: Time, rules: &Discipline, post: &mut Post) {
        while self.wire.free_at <= now
            && let Some(frame) = self.dequeue(rules)
        {
            self.wire.send(self.wire.free_at, frame, post);
        }
    }

    /// Notes that `frame` goes onto the wire without having waited.
    #[inline]
    pub(super) fn serve(&mut self, frame: &Frame, rules: &Discipline) {
        self.in_service = if rules.goes_first(frame) { 0 } else { frame.bytes };
    }

    /// Queues, trims or drops a frame, so that the occupancy stays within `limit`.
    #[inline(always)]
    pub(super) fn enqueue(
        &mut self,
        frame: Frame,
        limit: u64,
        rules: &Discipline,
        post: &mut Post,
    ) {
        if rules.goes_first(&frame) {
            self.queue_control(frame, rules, post);
        } else if self.has_room(&frame, limit) {
            self.queue_data(frame);
        } else {
            self.overflow(frame, limit, rules, post);
        }
    }

    /// Queues a frame for which its input port has found room.
    pub(super) fn hold(&mut self, frame: Frame, rules: &Discipline) {
        if rules.goes_first(&frame) { self.control.push(frame) } else { self.queue_data(frame) }
    }

    /// The frame that goes onto the wire next.
    #[inline(always)]
    pub(super) fn dequeue(&mut self, rules: &Discipline) -> Option<Frame> {
        let is_datas_turn =
            self.control_lead > MAX_CONTROL_LEAD * rules.buffer && self.data.bytes > 0;
        if !is_datas_turn && let Some(frame) = self.control.take(VecDeque::pop_front) {
            self.control_lead += if self.data.bytes > 0 { frame.bytes.into() } else { 0 };
            self.in_service = 0;
            return Some(frame);
        }
        let mut frame = self.data.take(VecDeque::pop_front)?;
        self.control_lead = self.control_lead.saturating_sub(frame.bytes.into());
        self.in_service = frame.bytes;
        // On the way out, by the queue left behind, which is the freshest news.
        rules.mark(&mut frame, self.data.bytes, &mut self.rng, &mut self.tally);
        Some(frame)
    }

    /// Drops a frame that came in here.
    pub(super) fn turn_away(&mut self, frame: Frame, post: &mut Post) {
        self.tally.turned_away += 1;
        post.discard(frame);
    }

    #[inline]
    fn has_room(&self, frame: &Frame, limit: u64) -> bool {
        self.occupancy() + u64::from(frame.bytes) <= limit
    }

    #[inline(always)]
    fn queue_data(&mut self, frame: Frame) {
        self.data.push(frame);
        self.recent_peak = self.recent_peak.max(self.data.bytes);
    }

    #[inline(always)]
    fn queue_control(&mut self, frame: Frame, rules: &Discipline, post: &mut Post) {
        if self.control.bytes + u64::from(frame.bytes) <= 2 * rules.buffer {
            self.control.push(frame);
        } else {
            self.discard(frame, post);
        }
    }

    #[inline(always)]
    fn overflow(&mut self, mut frame: Frame, limit: u64, rules: &Discipline, post: &mut Post) {
        if !rules.is_trimming {
            return self.discard(frame, post);
        }
        // A coin spares the newcomer, or a sender in step with the queue would always lose.
        let newest = self.data.frames.back().map(|newest| newest.bytes);
        if newest.is_some_and(|freed| self.has_room(&frame, limit + u64::from(freed)))
            && self.rng.chance(0.5)
            && let Some(newest) = self.data.take(VecDeque::pop_back)
        {
            self.queue_data(std::mem::replace(&mut frame, newest));
        }
        let place = if self.leads_to_host { Marks::LAST_HOP } else { Marks::NONE };
        rules.trim(&mut frame, place, &mut self.tally);
        self.queue_control(frame, rules, post);
    }

    #[inline(always)]
    fn discard(&mut self, frame: Frame, post: &mut Post) {
        self.tally.overflows += 1;
        post.discard(frame);
    }
}
