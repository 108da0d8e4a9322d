//! Messages between two ranks of one NIC. They make no packets.

use std::collections::{BTreeMap, VecDeque};

use spraynet_transport::packet::ConnectionId;
use spraynet_transport::units::Rate;

use super::journal::Token;
use crate::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Send,
    Receive,
}

/// Copies one message at a time, at the rate of the NIC's link, which it leaves free.
pub(super) struct Local {
    rate: Rate,
    free_at: Time,
    /// Each queue has only sends or only receives.
    unmatched: BTreeMap<ConnectionId, VecDeque<(End, Token)>>,
}

impl Local {
    pub(super) fn new(rate: Rate) -> Self {
        Self { rate, free_at: 0, unmatched: BTreeMap::new() }
    }

    /// The send and the receive of a message, once both are there.
    pub(super) fn meet(&mut self, id: ConnectionId, end: End, token: Token) -> Option<[Token; 2]> {
        let waiting = self.unmatched.entry(id).or_default();
        if waiting.front().is_none_or(|&(other, _)| other == end) {
            waiting.push_back((end, token));
            return None;
        }
        let (_, other) = waiting.pop_front()?;
        if waiting.is_empty() {
            self.unmatched.remove(&id);
        }
        Some(if end == End::Send { [token, other] } else { [other, token] })
    }

    /// When a copy that is asked for at `now` ends.
    pub(super) fn copy(&mut self, now: Time, bytes: u64) -> Time {
        self.free_at = self.free_at.max(now).saturating_add(self.rate.time_for(bytes).picos());
        self.free_at
    }
}
