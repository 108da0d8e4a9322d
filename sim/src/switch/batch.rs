//! A port of a plain switch takes all of a round's frames first, and then sends in one go.
//!
//! That gives what [`OutputPort::accept`] would frame by frame, and a test holds it to that. It is
//! faster, since fewer branches depend on the order of arrivals and departures.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::fifo::Fifo;
use super::queue::{Discipline, MAX_CONTROL_LEAD, OutputPort};
use crate::engine::Post;
use crate::frame::Frame;
use crate::{NEVER, Time};

/// How much of a port's data queue had arrived at some time.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
pub(super) struct Arrived {
    /// The position of the first frame that had not.
    end: u32,
    bytes: u64,
}

impl Arrived {
    /// Adds the frames that arrive before `now`. Mostly they are two at most.
    #[inline(always)]
    fn advance(&mut self, data: &Fifo, now: Time) {
        loop {
            let [first, second, third] = data.three_from(self.end);
            let (one, two) = (first.at < now, (first.at < now) & (second.at < now));
            self.end = self.end.wrapping_add(u32::from(one) + u32::from(two));
            self.bytes += select_unpredictable(one, first.bytes.into(), 0)
                + select_unpredictable(two, second.bytes.into(), 0);
            if select_unpredictable(two, third.at, NEVER) >= now {
                return;
            }
        }
    }
}

impl OutputPort {
    #[inline(always)]
    pub(super) fn begin_batch(&mut self) {
        self.queues.iter_mut().for_each(Fifo::rewind);
        let data = &self.queues[0];
        self.arrived = Arrived { end: data.end(), bytes: data.bytes() };
    }

    /// Takes the next frame to arrive, ahead of its time, and leaves `frame` blank.
    #[inline(always)]
    pub(super) fn stage(&mut self, frame: &mut Frame, rules: &Discipline) {
        self.queues[usize::from(rules.goes_first(frame))].push(frame);
    }

    /// Runs through `span`, in which the staged frames arrive. Returns when it next sends.
    #[inline(always)]
    pub(super) fn flush(
        &mut self,
        span: &Range<Time>,
        rules: &Discipline,
        post: &mut Post,
    ) -> Time {
        let [data, control] = &self.queues;
        let has_room = self.occupancy() <= rules.buffer && control.bytes() <= 2 * rules.buffer;
        let is_strict = self.control_lead + control.bytes() <= MAX_CONTROL_LEAD * rules.buffer;
        if has_room && is_strict && self.wire.is_calm_until(span.end) {
            let first = self.wire.free_at.max(data.first().at.min(control.first().at));
            if first < span.end {
                post.deliver_all(self.wire.peer(), |tray| self.send_all(span.end, rules, tray));
            }
        } else {
            self.take_one_by_one(span, rules, post);
        }
        self.recent_peak = self.recent_peak.max(self.data_bytes());
        self.next_departure()
    }

    /// For when no frame can be lost, and control always goes first.
    #[inline(always)]
    fn send_all(&mut self, end: Time, rules: &Discipline, tray: &mut Vec<Frame>) {
        let Self { wire, queues: [data, control], control_lead: lead, rng, tally, .. } = self;
        let (mut arrived, mut peak) = (self.arrived, self.recent_peak);
        let (mut data_at, mut control_at) = (data.first().at, control.first().at);
        loop {
            let now = wire.free_at.max(data_at);
            let is_first = || data_at == now && control.first().ingress < data.first().ingress;
            if control_at < now || (control_at == now && is_first()) {
                let now = wire.free_at.max(control_at);
                if now >= end {
                    break;
                }
                let frame = control.pop_first();
                *lead += select_unpredictable(data_at < now, frame.bytes.into(), 0);
                wire.send_into(now, frame, tray);
                (self.in_service, control_at) = (0, control.first().at);
                continue;
            } else if now >= end {
                break;
            }
            arrived.advance(data, now);
            peak = peak.max(arrived.bytes);

            let frame = data.pop_first();
            let has_waited = data_at < now;
            let freed = u64::from(frame.bytes) * u64::from(has_waited);
            arrived.bytes -= freed;
            arrived.end = arrived.end.wrapping_add(u32::from(!has_waited));
            *lead = lead.saturating_sub(freed);
            self.in_service = frame.bytes;
            rules.mark(wire.send_into(now, frame, tray), arrived.bytes, rng, tally);
            data_at = data.first().at;
        }
        self.recent_peak = peak;
    }

    #[inline(never)]
    fn take_one_by_one(&mut self, span: &Range<Time>, rules: &Discipline, post: &mut Post) {
        let mut staged = std::mem::take(&mut post.scratch);
        for queue in &mut self.queues {
            while span.contains(&queue.last().at) {
                staged.push(queue.pop_last());
            }
        }
        staged.sort_by_key(Frame::order);
        staged.drain(..).for_each(|mut frame| _ = self.accept(&mut frame, rules, post));
        post.scratch = staged;
        self.catch_up(span.end - 1, rules, post);
    }
}
