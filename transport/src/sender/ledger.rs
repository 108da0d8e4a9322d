//! A record of each packet, from its first transmission until its fate is settled.

use std::collections::VecDeque;

use crate::packet::MAX_SPAN;
use crate::policy::PathId;
use crate::prefetch;
use crate::sequence_set::SequenceSet;
use crate::units::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    InFlight,
    /// Waiting to be sent again.
    Lost,
    /// A bitmap showed that it arrived, but the ACK with its mark and delay is still on its way.
    Delivered,
    Settled,
}

/// A packet and its latest transmission.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub(super) sent_at: Instant,
    pub(super) order: u64,
    pub(super) message: u32,
    pub(super) path: PathId,
    pub(super) len: u16,
    /// 0 only for the first transmission.
    pub(super) attempt: u8,
    pub(super) state: State,
}

impl Record {
    /// Whether its latest transmission has yet to get an outcome.
    #[inline]
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.state, State::InFlight | State::Delivered)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The lowest packet that is not settled.
    first: u64,
    records: VecDeque<Record>,
    /// The packets that are not settled, so that an old hole does not make every ACK walk the span.
    open: SequenceSet,
    /// Lost packets, in the order of their loss. Some may have arrived since.
    resends: VecDeque<u64>,
    /// No first transmission below this is awaited.
    first_try: u64,
    /// The sequence and order of later transmissions, oldest first. Some are no longer awaited.
    resent: VecDeque<(u64, u64)>,
}

impl Ledger {
    pub(super) fn first(&self) -> u64 {
        self.first
    }

    #[inline]
    pub(super) fn next_sequence(&self) -> u64 {
        self.first + self.records.len() as u64
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.records.len() as u64 >= MAX_SPAN
    }

    pub(super) fn open(&self) -> &SequenceSet {
        &self.open
    }

    #[inline]
    pub(super) fn get(&self, sequence: u64) -> Option<Record> {
        self.records.get(sequence.wrapping_sub(self.first) as usize).copied()
    }

    /// The lowest unsettled packet at or above `from`.
    #[inline]
    pub(super) fn next_open(&self, from: u64) -> Option<(u64, Record)> {
        let sequence = self.open.next(from.max(self.first))?;
        Some((sequence, self.get(sequence)?))
    }

    /// Records a transmission of the next new packet, or of the one that `next_resend` gave.
    #[inline]
    pub(super) fn on_sent(&mut self, sequence: u64, record: Record) {
        if sequence == self.next_sequence() {
            self.records.push_back(record);
            self.open.insert(sequence);
        } else {
            self.records[(sequence - self.first) as usize] = record;
            self.resends.pop_front();
            self.resent.push_back((sequence, record.order));
        }
    }

    /// Records the next `count` new packets, which differ from `first` only in their order.
    #[inline]
    pub(super) fn on_sent_in_a_row(&mut self, first: Record, count: u32) {
        let (sequence, orders) =
            (self.next_sequence(), first.order..first.order + u64::from(count));
        self.records.extend(orders.map(|order| Record { order, ..first }));
        self.open.insert_all(sequence..sequence + u64::from(count));
    }

    /// The oldest first transmission that is awaited.
    #[inline]
    pub(super) fn oldest_first_try(&mut self) -> Option<(u64, Record)> {
        loop {
            let (sequence, record) = self.next_open(self.first_try)?;
            if record.attempt == 0 && record.is_awaited() {
                self.first_try = sequence;
                return Some((sequence, record));
            }
            self.first_try = sequence + 1;
        }
    }

    /// The oldest later transmission that is awaited.
    #[inline]
    pub(super) fn oldest_resent(&mut self) -> Option<(u64, Record)> {
        while !self.resent.is_empty() {
            match self.resent(0) {
                None => self.resent.pop_front(),
                awaited => return awaited,
            };
        }
        None
    }

    /// The later transmission that has `position` older ones listed, if it is awaited.
    #[inline]
    pub(super) fn resent(&self, position: usize) -> Option<(u64, Record)> {
        let &(sequence, order) = self.resent.get(position)?;
        let record =
            self.get(sequence).filter(|record| record.order == order && record.is_awaited());
        Some((sequence, record?))
    }

    pub(super) fn listed_resent(&self) -> usize {
        self.resent.len()
    }

    /// Lists the oldest later transmission last.
    pub(super) fn postpone_resent(&mut self) {
        self.resent.rotate_left(1);
    }

    /// No awaited first transmission lies below this.
    pub(super) fn first_try(&self) -> u64 {
        self.first_try
    }

    pub(super) fn sort_resends(&mut self) {
        self.resends.make_contiguous().sort_unstable();
    }

    #[inline]
    pub(super) fn next_resend(&mut self) -> Option<(u64, Record)> {
        while let Some(&sequence) = self.resends.front() {
            match self.get(sequence) {
                Some(record) if record.state == State::Lost => return Some((sequence, record)),
                _ => self.resends.pop_front(),
            };
        }
        None
    }

    #[inline]
    pub(super) fn set_state(&mut self, sequence: u64, state: State) {
        self.records[(sequence - self.first) as usize].state = state;
        match state {
            State::Lost => self.resends.push_back(sequence),
            State::Settled => self.open.remove(sequence),
            State::InFlight | State::Delivered => {}
        }
    }

    /// Settles a packet if this transmission of it is in flight, and returns it as it was.
    #[inline]
    pub(super) fn settle(&mut self, sequence: u64, attempt: u8) -> Option<Record> {
        let record = self.records.get_mut(sequence.wrapping_sub(self.first) as usize)?;
        let before =
            Some(*record).filter(|it| it.state == State::InFlight && it.attempt == attempt)?;
        record.state = State::Settled;
        self.open.remove(sequence);
        Some(before)
    }

    #[inline]
    pub(super) fn drop_settled(&mut self) {
        let first = self.open.next(self.first).unwrap_or(self.next_sequence());
        self.records.drain(..(first - self.first) as usize);
        self.first = first;
        self.open.forget_below(first);
    }

    /// The oldest records, which the next ACKs are likely to name, and room for new ones.
    #[inline]
    pub(super) fn prefetch(&self) {
        let (oldest, newest) = self.records.as_slices();
        let likely = oldest.len().min(24);
        prefetch::whole(&oldest[..likely]);
        prefetch::whole(&newest[..newest.len().min(24 - likely)]);
        let end = if newest.is_empty() { oldest } else { newest }.as_ptr_range().end;
        prefetch::bytes_at(end, 6 * size_of::<Record>());
        self.open.prefetch();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn two_records_share_a_cache_line() {
        assert_eq!(size_of::<super::Record>(), 32);
    }
}
