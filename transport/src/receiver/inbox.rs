//! Matches arriving messages with posted receives, and says where each packet's payload belongs.

use std::collections::VecDeque;

use crate::Placement;
use crate::packet::Data;
use crate::prefetch;

/// Why a packet was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rejection {
    /// No sender that keeps to the protocol sends it.
    Inconsistent,
    /// Its message is longer than the receive.
    Overflow,
}

#[derive(Clone, Copy, Default)]
struct Message {
    token: u64,
    capacity: u64,
    first_sequence: u64,
    /// The end of the highest piece so far.
    extent: u64,
    arrived: u32,
    /// 0 until the last piece has arrived.
    packets: u32,
}

impl Message {
    #[inline]
    fn is_whole(&self) -> bool {
        self.packets != 0 && self.arrived == self.packets
    }
}

/// A finished receive: its token and the length of its message.
pub(super) type Finished = Option<(u64, u64)>;

pub(super) struct Inbox {
    messages: VecDeque<Message>,
    first: u32,
    /// How many of `messages` have a receive. The others are staged.
    matched: u32,
    /// Receives that are not finished.
    waiting: u32,
    staged: u32,
    staging: u32,
    payload: u16,
}

impl Inbox {
    pub(super) fn new(payload: u16, staging: u32) -> Self {
        Self {
            messages: VecDeque::new(),
            first: 0,
            matched: 0,
            waiting: 0,
            staged: 0,
            staging,
            payload,
        }
    }

    /// The number of the message that the next receive will match.
    pub(super) fn posted(&self) -> u32 {
        self.first.wrapping_add(self.matched)
    }

    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting > 0
    }

    pub(super) fn staged(&self) -> u32 {
        self.staged
    }

    pub(super) fn is_full(&self) -> bool {
        self.staged >= self.staging
    }

    pub(super) fn is_next_whole(&self) -> bool {
        self.messages.get(self.matched as usize).is_some_and(Message::is_whole)
    }

    pub(super) fn post(&mut self, token: u64, capacity: u64) -> Result<Finished, Rejection> {
        let position = self.matched as usize;
        let message = self.entry(position);
        if message.extent > capacity {
            return Err(Rejection::Overflow);
        }
        (message.token, message.capacity) = (token, capacity);
        self.staged -= message.arrived;
        self.matched += 1;
        self.waiting += 1;
        Ok(self.finish_if_whole(position))
    }

    /// Takes a packet whose sequence number has not been seen.
    ///
    /// A piece's index must follow from its sequence number, so distinct packets never overlap, and
    /// a message with all its packets has all its bytes.
    #[inline]
    pub(super) fn place(&mut self, data: &Data) -> Result<(Placement, Finished), Rejection> {
        let position = data.message.wrapping_sub(self.first) as usize;
        let is_matched = position < self.matched as usize;
        let has_room = is_matched
            || (position - (self.matched as usize) < self.staging as usize && !self.is_full());
        let has_right_size = match data.last {
            true => data.len <= self.payload && (data.len > 0 || data.index == 0),
            false => data.len == self.payload,
        };
        if !has_room
            || !has_right_size
            || u64::from(data.index) > data.sequence
            || data.index == u32::MAX
        {
            return Err(Rejection::Inconsistent);
        }

        let first_sequence = data.sequence - u64::from(data.index);
        let offset = u64::from(data.index) * u64::from(self.payload);
        let end = offset + u64::from(data.len);
        let message = self.entry(position);
        let fits_the_rest = match message.packets {
            0 => !data.last || end >= message.extent,
            packets => !data.last && data.index < packets,
        };
        if !fits_the_rest || (message.arrived > 0 && message.first_sequence != first_sequence) {
            return Err(Rejection::Inconsistent);
        }
        if is_matched && end > message.capacity {
            return Err(Rejection::Overflow);
        }

        message.first_sequence = first_sequence;
        message.extent = message.extent.max(end);
        message.arrived += 1;
        if data.last {
            message.packets = data.index + 1;
        }
        if is_matched {
            let placement = Placement::Posted { token: message.token, offset };
            return Ok((placement, self.finish_if_whole(position)));
        }
        self.staged += 1;
        Ok((Placement::Staged { message: data.message, offset }, None))
    }

    /// Gives up the unfinished receives and returns their tokens. Staged messages stay.
    pub(super) fn abandon(&mut self) -> impl Iterator<Item = u64> {
        let matched = std::mem::take(&mut self.matched);
        (self.first, self.waiting) = (self.first.wrapping_add(matched), 0);
        let receives = self.messages.drain(..matched as usize);
        receives.filter(|message| !message.is_whole()).map(|message| message.token)
    }

    #[inline]
    fn entry(&mut self, position: usize) -> &mut Message {
        if position >= self.messages.len() {
            self.messages.resize(position + 1, Message::default());
        }
        &mut self.messages[position]
    }

    #[inline]
    fn finish_if_whole(&mut self, position: usize) -> Finished {
        let message = &self.messages[position];
        let finished = message.is_whole().then_some((message.token, message.extent))?;
        self.waiting -= 1;
        while self.matched > 0 && self.messages[0].is_whole() {
            self.messages.pop_front();
            self.first = self.first.wrapping_add(1);
            self.matched -= 1;
        }
        Some(finished)
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch::front(&self.messages);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(sequence: u64, message: u32, index: u32, len: u16, last: bool) -> Data {
        Data { sequence, message, index, len, last, ..Data::default() }
    }

    #[test]
    fn matches_in_posting_order_across_the_wrap() {
        let mut inbox = Inbox { first: u32::MAX, ..Inbox::new(128, 4) };
        inbox.post(7, 1000).unwrap();
        let staged = inbox.place(&piece(1, 0, 0, 5, true));
        assert_eq!(staged, Ok((Placement::Staged { message: 0, offset: 0 }, None)));
        let posted = inbox.place(&piece(0, u32::MAX, 0, 0, true));
        assert_eq!(posted, Ok((Placement::Posted { token: 7, offset: 0 }, Some((7, 0)))));
        assert_eq!(inbox.post(8, 5), Ok(Some((8, 5))));
        assert_eq!((inbox.posted(), inbox.staged(), inbox.messages.len()), (1, 0, 0));
    }

    #[test]
    fn refuses_pieces_that_overlap_leave_holes_or_overflow() {
        let mut inbox = Inbox::new(128, 1);
        inbox.post(0, 300).unwrap();
        inbox.place(&piece(1, 0, 1, 128, false)).unwrap();
        for wrong in [
            piece(2, 0, 1, 128, false),
            piece(0, 0, 0, 100, false),
            piece(0, 0, 0, 128, true),
            piece(2, 0, 2, 0, true),
            piece(9, 2, 0, 1, true),
        ] {
            assert_eq!(inbox.place(&wrong), Err(Rejection::Inconsistent), "{wrong:?}");
        }
        assert_eq!(inbox.place(&piece(2, 0, 2, 45, true)), Err(Rejection::Overflow));
    }
}
