//! One end of a connection in a server. It moves one piece at a time, in the order of its messages.

use std::collections::VecDeque;

use spraynet_transport::packet::ConnectionId;
use spraynet_transport::{Network, Profile};

use crate::host::journal::Token;
use crate::server::{RouteId, Slot};

/// Small enough to add about a microsecond at each end, and large enough to cost few events.
const PIECE_BYTES: u64 = 64 << 10;
/// Long queues and a loss must not let the NIC run dry.
const WINDOW_ROUND_TRIPS: u64 = 8;
const LEAST_WINDOW: u64 = 32;

/// A message, or a part of one.
#[derive(Clone, Copy)]
pub(in crate::host) struct Piece {
    pub(in crate::host) connection: ConnectionId,
    pub(in crate::host) token: Token,
    pub(in crate::host) bytes: u64,
    /// Nothing follows it on its connection.
    pub(in crate::host) last: bool,
}

impl Piece {
    pub(super) fn key(&self) -> (ConnectionId, Token) {
        (self.connection, self.token)
    }
}

#[derive(Clone, Copy)]
pub(in crate::host) enum Kind {
    /// To the rank in this slot.
    Local(Slot),
    /// To the NIC with this number.
    Outward(u16),
    /// From whichever NIC the sender has chosen.
    Inward,
}

/// Both ends of a connection cut alike, so their pieces match.
#[derive(Clone, Copy)]
pub(in crate::host) struct Cutting {
    piece: u64,
    /// How many pieces may be under way.
    window: u64,
}

impl Cutting {
    pub(in crate::host) const WHOLE: Self = Self { piece: u64::MAX, window: u64::MAX };

    /// Into whole packets.
    pub(in crate::host) fn new(profile: &Profile, network: &Network) -> Self {
        let piece = PIECE_BYTES.next_multiple_of(profile.settings().payload().into());
        let round_trip = network.rate.bytes_in(network.base_rtt).div_ceil(piece);
        Self { piece, window: round_trip.saturating_mul(WINDOW_ROUND_TRIPS).max(LEAST_WINDOW) }
    }

    pub(super) fn pieces(self, bytes: u64) -> u64 {
        bytes.div_ceil(self.piece).max(1)
    }
}

#[derive(Clone, Copy)]
pub(in crate::host) struct Terms {
    pub(in crate::host) kind: Kind,
    /// Of the rank at this end.
    pub(in crate::host) slot: Slot,
    pub(in crate::host) channel: u32,
    pub(in crate::host) cutting: Cutting,
    pub(in crate::host) is_background: bool,
}

pub(super) struct Stream {
    pub(super) terms: Terms,
    /// What is still to be cut.
    pub(super) messages: VecDeque<Piece>,
    /// What waits at a NIC.
    pub(super) arrived: VecDeque<(Piece, RouteId)>,
    /// Pieces that have been cut, and are not yet acknowledged or in the receiver's memory.
    pub(super) under_way: u64,
    /// It is paying for a message, or a piece of it is on the links.
    pub(super) is_busy: bool,
    /// For the first of `messages`.
    has_paid: bool,
}

impl Stream {
    pub(super) fn new(terms: Terms) -> Self {
        let (messages, arrived) = Default::default();
        Self { terms, messages, arrived, under_way: 0, is_busy: false, has_paid: false }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.messages.is_empty() && self.under_way == 0
    }

    /// Becomes busy, if the next message has not been paid for.
    pub(super) fn begin_to_pay(&mut self) -> bool {
        self.is_busy = !self.messages.is_empty() && !std::mem::replace(&mut self.has_paid, true);
        self.is_busy
    }

    /// The next piece, if the window has room.
    pub(super) fn cut(&mut self) -> Option<Piece> {
        let Cutting { piece, window } = self.terms.cutting;
        let message = self.messages.front_mut().filter(|_| self.under_way < window)?;
        self.under_way += 1;
        if message.bytes <= piece {
            self.has_paid = false;
            return self.messages.pop_front();
        }
        message.bytes -= piece;
        Some(Piece { bytes: piece, last: false, ..*message })
    }
}
