//! Chunks on their way through one server. They share each link max-min fairly.
//!
//! Transfers on one route get the same rate, so they are kept as a group with one count of the
//! bytes served. The work per event grows with the routes in use, not with the transfers.

use std::collections::VecDeque;

use super::{RouteId, Server};
use crate::{NEVER, Time};

/// How the transfers on a route divide what the route gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// As the threads of a GPU do.
    Together,
    /// As a NIC does, which needs one piece soon more than all of them later.
    InTurn,
}

struct Group<T> {
    route: RouteId,
    order: Order,
    /// In bytes: of each transfer if they go together, and else of all.
    served: f64,
    /// Of each transfer, in bytes per picosecond.
    rate: f64,
    /// The number of transfers that `rate` was worked out for.
    rated: usize,
    /// Each with the value of `served` at which it ends, ascending.
    transfers: VecDeque<(f64, T)>,
    first_ends_at: Time,
}

impl<T> Group<T> {
    fn pace(&self) -> f64 {
        self.rate * if self.order == Order::InTurn { self.rated as f64 } else { 1.0 }
    }
}

/// `T` tells the caller which transfer has ended.
pub(crate) struct Sharing<T> {
    groups: Vec<Group<T>>,
    /// When `served` was brought up to date.
    now: Time,
    /// Per way: all bytes that have set out over it.
    bytes: Vec<u64>,
    /// Per way, while rates are worked out: the rate still free, and the transfers that want it.
    room: Vec<(f64, f64)>,
}

impl<T> Sharing<T> {
    pub(crate) fn new(server: &Server) -> Self {
        let ways = server.ways().len();
        Self { groups: Vec::new(), now: 0, bytes: vec![0; ways], room: vec![(0.0, 0.0); ways] }
    }

    pub(crate) fn bytes(&self) -> &[u64] {
        &self.bytes
    }

    /// Must be followed by [`settle`](Self::settle) before time passes.
    pub(crate) fn start(
        &mut self,
        now: Time,
        (route, order): (RouteId, Order),
        bytes: u64,
        transfer: T,
        server: &Server,
    ) {
        self.advance(now);
        server.route(route).ways.iter().for_each(|&way| self.bytes[way as usize] += bytes);
        let known =
            self.groups.iter().position(|group| (group.route, group.order) == (route, order));
        let index = known.unwrap_or_else(|| {
            let (transfers, first_ends_at) = (VecDeque::new(), NEVER);
            let group =
                Group { route, order, served: 0.0, rate: 0.0, rated: 0, transfers, first_ends_at };
            self.groups.push(group);
            self.groups.len() - 1
        });
        let Group { served, transfers, first_ends_at, .. } = &mut self.groups[index];
        let last = transfers.back().filter(|_| order == Order::InTurn);
        let end = last.map_or(*served, |(end, _)| end.max(*served)) + bytes as f64;
        let place = transfers.partition_point(|(other, _)| *other <= end);
        transfers.insert(place, (end, transfer));
        if place == 0 {
            *first_ends_at = NEVER;
        }
    }

    /// A transfer whose last byte has left by `now`, and its route.
    pub(crate) fn pop_ended(&mut self, now: Time) -> Option<(T, RouteId)> {
        self.advance(now);
        let group = self.groups.iter_mut().find(|group| group.first_ends_at <= now)?;
        let (end, transfer) = group.transfers.pop_front()?;
        group.served = group.served.max(end);
        let is_next_due = group.transfers.front().is_some_and(|(end, _)| *end <= group.served);
        group.first_ends_at = if is_next_due { now } else { NEVER };
        Some((transfer, group.route))
    }

    /// Shares out the links anew if transfers have come or gone. Returns when the next one ends.
    pub(crate) fn settle(&mut self, server: &Server) -> Time {
        // A transfer that follows another on its route changes no rate.
        let is_changed = self.groups.iter().any(|group| group.rated != group.transfers.len());
        if is_changed {
            self.groups.retain(|group| !group.transfers.is_empty());
            self.share(server);
        }
        for group in self.groups.iter_mut().filter(|g| is_changed || g.first_ends_at == NEVER) {
            let left = group.transfers.front().map_or(0.0, |(end, _)| end - group.served);
            let time = (left / group.pace()).ceil() as Time;
            group.first_ends_at = self.now.saturating_add(time).min(NEVER - 1);
        }
        self.groups.iter().map(|group| group.first_ends_at).min().unwrap_or(NEVER)
    }

    fn advance(&mut self, now: Time) {
        if now > self.now {
            let time = (now - std::mem::replace(&mut self.now, now)) as f64;
            self.groups.iter_mut().for_each(|group| group.served += group.pace() * time);
        }
    }

    /// Raises all rates together, and stops each when one of its links is full.
    fn share(&mut self, server: &Server) {
        let per_pico = |rate: spraynet_transport::units::Rate| rate.bps() as f64 / 8e12;
        let ways = |route| server.route(route).ways.iter().map(|&way| way as usize);
        for way in self.groups.iter().flat_map(|group| ways(group.route)) {
            self.room[way] = (per_pico(server.ways()[way].rate), 0.0);
        }
        for group in &mut self.groups {
            (group.rate, group.rated) = (0.0, group.transfers.len());
            ways(group.route).for_each(|way| self.room[way].1 += group.rated as f64);
        }
        let most = |route, room: &[(f64, f64)]| {
            let shares = ways(route).map(|way| room[way].0 / room[way].1);
            shares.fold(per_pico(server.route(route).rate), f64::min)
        };
        loop {
            let open = self.groups.iter().filter(|group| group.rate == 0.0);
            let Some(level) = open.map(|group| most(group.route, &self.room)).reduce(f64::min)
            else {
                return;
            };
            for group in self.groups.iter_mut().filter(|group| group.rate == 0.0) {
                // The slack lets links that are alike fill in one pass, in spite of rounding.
                if most(group.route, &self.room) <= level * (1.0 + 1e-9) {
                    group.rate = level.max(f64::MIN_POSITIVE);
                    for way in ways(group.route) {
                        let (free, wanting) = &mut self.room[way];
                        *free -= level * group.rated as f64;
                        *wanting -= group.rated as f64;
                    }
                }
            }
        }
    }
}
