//! A running server's inside: it takes the ranks' messages to each other, and to and from the NICs.
//!
//! A message to another server is cut into pieces, each a message of the transport. A piece goes
//! to the NIC as soon as it has crossed the server, so the links inside and the network work at the
//! same time. Only a window of pieces is under way, so the slowest of them sets the pace.

mod stream;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spraynet_transport::packet::ConnectionId;
use stream::Stream;
pub(super) use stream::{Cutting, Kind, Piece, Terms};

use super::journal::Token;
use crate::server::sharing::{Order, Sharing};
use crate::server::{RouteId, Server, Slot};
use crate::{NEVER, Time};

/// What the ranks and NICs must do.
#[derive(Clone, Copy)]
pub(super) enum Output {
    /// A piece has reached its NIC, which must send it.
    Send(Piece),
    /// The NIC must be ready for a piece.
    Expect(Piece),
    /// A whole message has reached the memory of a rank of this server.
    Copied(Piece),
    /// All pieces of a message from another server have.
    Received(Token),
}

enum Timer {
    Paid(ConnectionId),
    /// A piece has crossed its route.
    Through(Piece, Kind),
}

pub(super) struct Inside {
    server: Arc<Server>,
    sharing: Sharing<Piece>,
    streams: FxHashMap<ConnectionId, Stream>,
    /// How many pieces each message to or from a NIC has left.
    unfinished: FxHashMap<(ConnectionId, Token), u64>,
    /// When a channel of a rank has paid for the messages that it has begun.
    paid_at: FxHashMap<(Slot, u32), Time>,
    timers: BTreeMap<(Time, u64), Timer>,
    timers_set: u64,
    outputs: VecDeque<Output>,
    next_end: Time,
}

impl Inside {
    pub(super) fn new(server: Arc<Server>) -> Self {
        let (streams, unfinished, paid_at, timers, outputs) = Default::default();
        let sharing = Sharing::new(&server);
        Self {
            server,
            sharing,
            streams,
            unfinished,
            paid_at,
            timers,
            timers_set: 0,
            outputs,
            next_end: NEVER,
        }
    }

    /// The bytes that have set out over each of the server's ways.
    pub(super) fn bytes(&self) -> &[u64] {
        self.sharing.bytes()
    }

    /// Whether it is working for a job that the run waits for.
    pub(super) fn is_busy(&self) -> bool {
        self.streams.values().any(|stream| stream.is_busy && !stream.terms.is_background)
    }

    /// Takes a send or a receive of a rank. All messages of a connection have the same `terms`.
    pub(super) fn begin(&mut self, now: Time, message: Piece, terms: Terms) {
        if !matches!(terms.kind, Kind::Local(_)) {
            self.unfinished.insert(message.key(), terms.cutting.pieces(message.bytes));
        }
        let stream = self.streams.entry(message.connection).or_insert_with(|| Stream::new(terms));
        stream.messages.push_back(message);
        self.pump(now, message.connection);
    }

    /// A piece has been acknowledged, or has failed. Returns whether that settles its message.
    pub(super) fn on_sent(&mut self, now: Time, key: (ConnectionId, Token), is_ok: bool) -> bool {
        self.make_room(now, key.0);
        if is_ok { self.count_off(key) } else { self.unfinished.remove(&key).is_some() }
    }

    /// A piece is whole at this NIC.
    pub(super) fn on_received(&mut self, now: Time, piece: Piece, nic: u16) {
        let stream = self.streams.get_mut(&piece.connection).expect("the piece was expected");
        stream.arrived.push_back((piece, self.server.inward(nic.into(), stream.terms.slot)));
        self.pump(now, piece.connection);
    }

    /// Call it until it gives `None`, and then [`settle`](Self::settle).
    pub(super) fn poll(&mut self, now: Time) -> Option<Output> {
        loop {
            if let Some(output) = self.outputs.pop_front() {
                return Some(output);
            } else if let Some(timer) = self.timers.first_entry().filter(|it| it.key().0 <= now) {
                let timer = timer.remove();
                self.on_timer(now, timer);
            } else {
                let (piece, route) = self.sharing.pop_ended(now)?;
                let (latency, kind) =
                    (self.server.route(route).latency, self.stream(piece.connection).terms.kind);
                self.set_timer(now.saturating_add(latency.picos()), Timer::Through(piece, kind));
                self.stream(piece.connection).is_busy = false;
                self.pump(now, piece.connection);
            }
        }
    }

    /// Ends the work of one instant.
    pub(super) fn settle(&mut self) {
        self.next_end = self.sharing.settle(&self.server);
    }

    pub(super) fn next_time(&self) -> Time {
        self.timers.first_key_value().map_or(NEVER, |(&(at, _), _)| at).min(self.next_end)
    }

    fn on_timer(&mut self, now: Time, timer: Timer) {
        match timer {
            Timer::Paid(connection) => {
                self.stream(connection).is_busy = false;
                self.pump(now, connection);
            }
            Timer::Through(piece, Kind::Local(_)) => {
                self.make_room(now, piece.connection);
                self.outputs.push_back(Output::Copied(piece));
            }
            Timer::Through(piece, Kind::Outward(_)) => self.outputs.push_back(Output::Send(piece)),
            Timer::Through(piece, Kind::Inward) => {
                self.make_room(now, piece.connection);
                if self.count_off(piece.key()) {
                    self.outputs.push_back(Output::Received(piece.token));
                }
            }
        }
    }

    /// Starts what a stream may start now, and frees it if it has nothing left.
    fn pump(&mut self, now: Time, connection: ConnectionId) {
        let stream = self.streams.get_mut(&connection).expect("a stream outlives its pieces");
        let Terms { kind, slot, channel, .. } = stream.terms;
        let (route, order) = match kind {
            _ if stream.is_idle() => return drop(self.streams.remove(&connection)),
            Kind::Local(to) => (self.server.local(slot, to), Order::Together),
            Kind::Outward(nic) => (self.server.outward(slot, nic.into()), Order::InTurn),
            Kind::Inward => {
                self.outputs.extend(std::iter::from_fn(|| stream.cut()).map(Output::Expect));
                if !stream.is_busy
                    && let Some((piece, route)) = stream.arrived.pop_front()
                {
                    self.carry(now, piece, (route, Order::InTurn));
                }
                return;
            }
        };
        let cost = self.server.message_cost().picos();
        if stream.is_busy {
            return;
        }
        if cost > 0 && stream.begin_to_pay() {
            let paid_at = self.paid_at.entry((slot, channel)).or_default();
            *paid_at = now.max(*paid_at).saturating_add(cost);
            let at = *paid_at;
            self.set_timer(at, Timer::Paid(connection));
        } else if let Some(piece) = stream.cut() {
            self.carry(now, piece, (route, order));
        }
    }

    fn carry(&mut self, now: Time, piece: Piece, way: (RouteId, Order)) {
        self.stream(piece.connection).is_busy = true;
        self.sharing.start(now, way, piece.bytes, piece, &self.server);
    }

    fn make_room(&mut self, now: Time, connection: ConnectionId) {
        self.stream(connection).under_way -= 1;
        self.pump(now, connection);
    }

    /// Whether that was the last piece of the message.
    fn count_off(&mut self, key: (ConnectionId, Token)) -> bool {
        let Some(left) = self.unfinished.get_mut(&key) else { return false };
        *left -= 1;
        *left == 0 && self.unfinished.remove(&key).is_some()
    }

    fn stream(&mut self, connection: ConnectionId) -> &mut Stream {
        self.streams.get_mut(&connection).expect("a stream outlives its pieces")
    }

    fn set_timer(&mut self, at: Time, timer: Timer) {
        self.timers_set += 1;
        self.timers.insert((at.min(NEVER - 1), self.timers_set), timer);
    }
}
