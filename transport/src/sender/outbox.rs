//! Messages waiting to be sent or acknowledged, and the receiver's flow control over them.

use crate::prefetch;
use std::collections::VecDeque;

struct Message {
    token: u64,
    len: u64,
    /// A message's packets have consecutive sequence numbers, from this one.
    first_sequence: u64,
    undelivered: u32,
}

/// The part of a message that one packet carries.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) token: u64,
    pub(super) message: u32,
    pub(super) index: u32,
    pub(super) len: u16,
    pub(super) last: bool,
}

pub(super) struct Outbox {
    /// Kept until delivered and matched with a receive, since until then they use up staging.
    messages: VecDeque<Message>,
    first: u32,
    /// The message that new packets are cut from.
    cutting: u32,
    /// The first message with no receive that we know of.
    posted: u32,
    staging: u32,
    payload: u16,
    /// One past the last packet of the last message.
    end_sequence: u64,
    /// One past the last packet that the receiver has room for.
    sequence_limit: u64,
}

impl Outbox {
    pub(super) fn new(payload: u16, staging: u32) -> Self {
        Self {
            messages: VecDeque::new(),
            first: 0,
            cutting: 0,
            posted: 0,
            staging,
            payload,
            end_sequence: 0,
            sequence_limit: 0,
        }
    }

    /// Returns how many packets the message takes, or `None` if that is too many.
    pub(super) fn push(&mut self, token: u64, len: u64) -> Option<u32> {
        let packets = u32::try_from(len.div_ceil(self.payload.into()).max(1)).ok()?;
        let first_sequence = self.end_sequence;
        self.messages.push_back(Message { token, len, first_sequence, undelivered: packets });
        self.end_sequence += u64::from(packets);
        self.update_limit();
        Some(packets)
    }

    /// Whether the packet `sequence` exists and the receiver has room for it.
    #[inline]
    pub(super) fn has(&self, sequence: u64) -> bool {
        sequence < self.sequence_limit
    }

    /// The piece for the next new packet, which is `sequence`.
    #[inline]
    pub(super) fn next(&self, sequence: u64) -> Option<Piece> {
        self.has(sequence).then(|| self.piece(self.cutting, sequence))
    }

    #[inline]
    pub(super) fn on_cut(&mut self, piece: &Piece) {
        self.cutting = self.cutting.wrapping_add(piece.last.into());
    }

    #[inline]
    pub(super) fn piece(&self, number: u32, sequence: u64) -> Piece {
        let message = &self.messages[self.position(number)];
        let index = sequence - message.first_sequence;
        let (payload, left) =
            (u64::from(self.payload), message.len - index * u64::from(self.payload));
        Piece {
            token: message.token,
            message: number,
            index: index as u32,
            len: left.min(payload) as u16,
            last: left <= payload,
        }
    }

    /// A message's last packet, or the first that the receiver has no room for.
    #[inline]
    pub(super) fn sequels_end(&self, number: u32) -> u64 {
        let next = self.messages.get(self.position(number) + 1);
        (next.map_or(self.end_sequence, |next| next.first_sequence) - 1).min(self.sequence_limit)
    }

    /// Returns the message's token if this was the last of its packets to arrive.
    #[inline]
    pub(super) fn on_delivered(&mut self, number: u32) -> Option<u64> {
        let position = self.position(number);
        let message = &mut self.messages[position];
        message.undelivered -= 1;
        let token = (message.undelivered == 0).then_some(message.token)?;
        self.drop_finished();
        Some(token)
    }

    /// Returns whether this is news. ACKs overtake each other, so it may be stale.
    #[inline]
    pub(super) fn on_posted(&mut self, posted: u32) -> bool {
        let advanced = posted.wrapping_sub(self.posted) as i32 > 0;
        if advanced {
            self.posted = posted;
            self.drop_finished();
            self.update_limit();
        }
        advanced
    }

    /// The tokens of the messages that are not wholly delivered.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = u64> {
        self.messages.iter().filter(|message| message.undelivered > 0).map(|message| message.token)
    }

    fn drop_finished(&mut self) {
        while self.first != self.posted && self.messages.front().is_some_and(|m| m.undelivered == 0)
        {
            self.messages.pop_front();
            self.first = self.first.wrapping_add(1);
        }
    }

    fn update_limit(&mut self) {
        let unposted = self.messages.get(self.position(self.posted));
        let staged_end = unposted.map(|message| message.first_sequence + u64::from(self.staging));
        self.sequence_limit = staged_end.unwrap_or(u64::MAX).min(self.end_sequence);
    }

    #[inline]
    fn position(&self, number: u32) -> usize {
        number.wrapping_sub(self.first) as usize
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch::front(&self.messages);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flow_control_holds_across_the_wrap_of_message_numbers() {
        let start = u32::MAX - 1;
        let mut outbox =
            Outbox { first: start, cutting: start, posted: start, ..Outbox::new(128, 1) };
        for token in 0..4 {
            outbox.push(token, 100);
        }
        for sequence in 0..4 {
            let piece = outbox.next(sequence).unwrap();
            outbox.on_cut(&piece);
            assert!(outbox.next(sequence + 1).is_none());
            assert_eq!(outbox.on_delivered(piece.message), Some(sequence));
            assert!(outbox.on_posted(piece.message.wrapping_add(1)));
            assert!(!outbox.on_posted(start));
        }
        assert!(outbox.messages.is_empty());
    }
}
