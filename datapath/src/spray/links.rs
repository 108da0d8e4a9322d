//! Connections: the application's orders on their way to the core, and its events on their way back.

use std::io;
use std::net::SocketAddr;

use spraynet_transport::packet::ConnectionId;
use spraynet_transport::units::Instant;
use spraynet_transport::{Error as Cause, Event};

use super::staging::Staging;
use super::{Core, now};
use crate::driver::{LinkId, Order, Promise, Tracing, Transfer};
use crate::{Address, Error};

const ETHERNET_HEADER: usize = 14;

/// It lives until the application has closed it and the core has let it go.
pub(super) struct Link {
    id: LinkId,
    peer: SocketAddr,
    /// Until the handshake has ended: its promise, and the orders that wait for it.
    opening: Option<(Promise, Vec<Order>)>,
    /// Why this end broke it off. Requests give this in place of "closed".
    pub(super) broken: Option<Error>,
    /// The application has closed it.
    released: bool,
    closed: Option<Promise>,
    /// Why a send failed after that.
    undelivered: Option<Error>,
    watched: bool,
    /// Until the send that begins it.
    trace: Option<Box<Tracing>>,
    pub(super) staging: Staging,
}

impl Link {
    fn new(id: LinkId, peer: SocketAddr) -> Self {
        Self {
            id,
            peer,
            opening: None,
            broken: None,
            released: false,
            closed: None,
            undelivered: None,
            watched: false,
            trace: None,
            staging: Staging::default(),
        }
    }

    fn error(&self, cause: Cause) -> Error {
        self.broken.clone().unwrap_or(Error::Connection { peer: self.peer, cause })
    }

    fn fail_send(&mut self, transfer: Transfer, cause: Cause) {
        let error = self.error(cause);
        if self.released {
            self.undelivered.get_or_insert_with(|| error.clone());
        }
        transfer.finish(Err(error));
    }
}

impl Core {
    pub(super) fn apply(&mut self, now: Instant, order: Order) {
        match order {
            Order::Listen { key, backlog } => {
                self.endpoint.listen(key, self.profile.clone());
                self.listeners.insert(key, backlog);
            }
            Order::StopListening { key } => {
                self.endpoint.stop_listening(key);
                let Some(backlog) = self.listeners.remove(&key) else { return };
                while let Some((link, _)) = backlog.take() {
                    self.apply(now, Order::Close { link, closed: None });
                }
            }
            Order::Connect { link, to, opened } => self.connect(now, link, to, opened),
            Order::Send { link, .. }
            | Order::Receive { link, .. }
            | Order::Watch { link, .. }
            | Order::Abort { link }
            | Order::Close { link, .. } => self.apply_to(now, self.ids[&link], order),
        }
    }

    fn connect(&mut self, now: Instant, link: LinkId, to: Address, opened: Promise) {
        let id = self.endpoint.connect(now, to.socket(), to.key(), self.profile.clone());
        let opening = Some((opened, Vec::new()));
        self.links.insert(id, Link { opening, ..Link::new(link, to.socket()) });
        self.ids.insert(link, id);
        if let Err(error) = to.check_family(self.local) {
            self.break_off(id, error);
        }
    }

    fn apply_to(&mut self, now: Instant, id: ConnectionId, order: Order) {
        let link = self.links.get_mut(&id).expect("`ids` leads to a link");
        match (order, &mut link.opening) {
            (Order::Watch { trace, .. }, _) => {
                (link.watched, link.trace) = (true, trace.or(link.trace.take()));
            }
            (Order::Abort { .. }, _) => {
                let error = link.error(Cause::Closed);
                self.break_off(id, error);
            }
            // With nothing to deliver, a close need not wait for the handshake.
            (order @ Order::Close { .. }, Some((_, waiting)))
                if !waiting.iter().any(|order| matches!(order, Order::Send { .. })) =>
            {
                waiting.push(order);
                self.apply_to(now, id, Order::Abort { link: self.links[&id].id });
            }
            (order, Some((_, waiting))) => waiting.push(order),
            (Order::Send { transfer, .. }, _) => {
                let (entry, len) = (self.sends.vacant_entry(), transfer.len() as u64);
                match self.endpoint.send(now, id, entry.key() as u64, len) {
                    Ok(()) => drop(entry.insert(transfer)),
                    Err(cause) => {
                        link.fail_send(transfer, cause);
                        self.turn.news = true;
                    }
                }
                if link.watched {
                    self.endpoint.watch(id);
                    if let Some((name, origin, limits)) = link.trace.take().map(|it| *it) {
                        self.endpoint.trace(id, name, origin, limits);
                    }
                }
            }
            (Order::Receive { transfer, .. }, _) => {
                let (entry, capacity) = (self.receives.vacant_entry(), transfer.len() as u64);
                match self.endpoint.receive(now, id, entry.key() as u64, capacity) {
                    Ok(message) => link.staging.move_to(message, entry.insert(transfer).buffer()),
                    Err(cause) => {
                        transfer.finish(Err(link.error(cause)));
                        self.turn.news = true;
                    }
                }
            }
            (Order::Close { closed, .. }, _) => {
                (link.released, link.closed) = (true, closed);
                match self.endpoint.contains(id) {
                    true => self.endpoint.close(now, id),
                    false => self.forget(id),
                }
            }
            (Order::Listen { .. } | Order::StopListening { .. } | Order::Connect { .. }, _) => {
                unreachable!("these name no link")
            }
        }
    }

    fn break_off(&mut self, id: ConnectionId, error: Error) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.broken.get_or_insert(error);
        self.endpoint.abort(now(), id);
        self.end_handshake(id, Err(Cause::Closed));
    }

    /// The host would not send packets of `len` bytes to `peer`.
    #[cold]
    pub(super) fn on_refusal(&mut self, peer: SocketAddr, len: usize, error: io::Error) {
        let (is_too_large, error) = match error.raw_os_error() {
            Some(libc::EMSGSIZE) => {
                let bytes = len + self.overhead as usize - ETHERNET_HEADER;
                (true, Error::PathMtu { peer, bytes })
            }
            Some(libc::ENETUNREACH | libc::EHOSTUNREACH | libc::EINVAL) => {
                (false, Error::system(format_args!("reach {peer} from {}", self.local), error))
            }
            _ => return,
        };
        // A route may come back, so only the timeout ends a connection that has once worked.
        let is_hit = |link: &Link| link.peer == peer && (is_too_large || link.opening.is_some());
        let hit: Vec<_> = self.links.iter().filter(|(_, it)| is_hit(it)).map(|it| *it.0).collect();
        hit.into_iter().for_each(|id| self.break_off(id, error.clone()));
    }

    #[inline]
    pub(super) fn take_events(&mut self) {
        while let Some(event) = self.endpoint.poll_event() {
            (self.turn.news, self.turn.worked) = (true, true);
            self.on_event(event);
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Sent { connection, token, result } => {
                let transfer = self.sends.remove(token as usize);
                match (result, transfer.len()) {
                    (Ok(()), len) => transfer.finish(Ok(len)),
                    (Err(cause), _) => self.link(connection).fail_send(transfer, cause),
                }
            }
            Event::Received { connection, token, result } => {
                let result = result.map_err(|cause| self.link(connection).error(cause));
                self.receives.remove(token as usize).finish(result.map(|len| len as usize));
            }
            Event::Connected { connection } => self.end_handshake(connection, Ok(())),
            Event::Failed { connection, error } => self.end_handshake(connection, Err(error)),
            Event::Accepted { connection, listener } => self.accept(connection, listener),
            Event::Closed { connection } => {
                if self.links.get(&connection).is_some_and(|link| link.released) {
                    self.forget(connection);
                }
            }
        }
    }

    fn link(&mut self, id: ConnectionId) -> &mut Link {
        self.links.get_mut(&id).expect("a link outlives its requests")
    }

    fn accept(&mut self, id: ConnectionId, listener: u64) {
        let Some(peer) = self.endpoint.address(id) else { return };
        let link = LinkId::new();
        self.links.insert(id, Link::new(link, peer));
        self.ids.insert(link, id);
        if !self.listeners.get(&listener).is_some_and(|backlog| backlog.offer(link, peer)) {
            self.apply_to(now(), id, Order::Close { link, closed: None });
        }
    }

    fn end_handshake(&mut self, id: ConnectionId, result: Result<(), Cause>) {
        let Some(link) = self.links.get_mut(&id) else { return };
        let Some((opened, waiting)) = link.opening.take() else { return };
        link.released = waiting.iter().any(|order| matches!(order, Order::Close { .. }));
        opened.finish(result.map(|()| 0).map_err(|cause| link.error(cause)));
        self.turn.news = true;
        waiting.into_iter().for_each(|order| self.apply_to(now(), id, order));
    }

    fn forget(&mut self, id: ConnectionId) {
        let Some(link) = self.links.remove(&id) else { return };
        self.ids.remove(&link.id);
        if let Some(closed) = link.closed {
            closed.finish(link.undelivered.map_or(Ok(0), Err));
            self.turn.news = true;
        }
    }
}
