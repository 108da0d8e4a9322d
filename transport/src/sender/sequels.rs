//! The middle of a burst, whose packets differ only in their numbers.
//!
//! This sends exactly what [`Sender::poll_data`] would, and the policies hear the same. It only
//! leaves out the questions whose answers cannot change within a burst.

use super::Sender;
use super::ledger::{Record, State};
use crate::endpoint::Commons;
use crate::packet::{Data, MAX_SPAN};
use crate::policy::PathId;
use crate::receiver::PACKET_COST;
use crate::units::Instant;

impl Sender {
    /// `data` has just been polled for `path`, and becomes the last of the packets that follow it.
    #[inline]
    pub(crate) fn poll_sequels(
        &mut self,
        now: Instant,
        (path, data): (PathId, &mut Data),
        most: u32,
        commons: &mut Commons,
    ) -> u32 {
        let (Data { message, len, sequence, .. }, view) = (*data, &self.steering.view);
        // Only a full first transmission is not urgent, and then no resend was waiting.
        if data.urgent
            || self.credit.is_some()
            || view.profile.data_note_bytes != [0; 2]
            || self.watchdog.has_timed_out()
        {
            return 0;
        }
        let (order, limit) = (view.next_order, view.limit);
        let record =
            Record { sent_at: now, order, message, path, len, attempt: 0, state: State::InFlight };
        let mut sent = self.transmission(&record);
        let most = u64::from(most).min(self.room_for_sequels(message, sent.bytes.into()));
        let mut count = 0;
        // The policies may change their minds at any packet.
        while u64::from(count) < most
            && self.steering.view.limit == limit
            && self.steering.view.paths.is_usable(path)
            && limit.rate.is_none_or(|rate| self.pacer.wait(now, rate).is_none())
        {
            self.account(now, sent.bytes);
            self.steering.on_sent(now, &mut commons.shared, &sent);
            sent.order += 1;
            count += 1;
        }
        self.undelivered += count;
        self.steering.stay_on_path(count as u16);
        self.ledger.on_sent_in_a_row(record, count);
        commons.counters.data_packets += u64::from(count);
        (data.sequence, data.index) = (sequence + u64::from(count), data.index + count);
        data.urgent = !self.has_window_for(len)
            || !self.outbox.has(data.sequence + 1)
            || self.needs_early_ack(data.sequence);
        count
    }

    /// How many packets of `bytes` can follow, if only the last may be urgent. The ends of the
    /// burst and of the message are left to `poll_data`.
    #[inline]
    fn room_for_sequels(&self, message: u32, bytes: u64) -> u64 {
        let (view, next) = (&self.steering.view, self.ledger.next_sequence());
        let occupied = view.in_flight + u64::from(self.undelivered) * PACKET_COST;
        let end = self.outbox.sequels_end(message).min(self.ledger.first() + MAX_SPAN);
        let early_ack = self.early_ack_interval().map(|it| next.next_multiple_of(it) + 1);
        (early_ack.map_or(end, |after| after.min(end)) - next)
            .min(self.steering.burst_left().saturating_sub(1).into())
            .min(view.limit.window.saturating_sub(view.in_flight) / bytes)
            .min(view.peer_window().saturating_sub(occupied - PACKET_COST) / (bytes + PACKET_COST))
    }
}
