//! A back end without a network, which checks the runners' contract as it goes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use spraynet_transport::Rng;

use super::Form;
use crate::{Action, OpId, Rank, Runner, Schedule, SignalId};

/// The times of a message are counted in events, of which one happens at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Transfer {
    pub(crate) from: Rank,
    pub(crate) to: Rank,
    pub(crate) channel: u32,
    pub(crate) bytes: u64,
    pub(crate) started: u64,
    pub(crate) received: u64,
    pub(crate) acknowledged: u64,
}

#[derive(Clone, Copy)]
enum Event {
    Finish(Rank, OpId),
    Signal(Rank, SignalId),
    Receive { transfer: usize, receive: OpId, send: OpId },
    Acknowledge { transfer: usize, send: OpId },
}

/// The sends or the receives of a connection that have no match yet.
#[derive(Default)]
struct Side {
    unmatched: VecDeque<(OpId, u64, bool, u64)>,
    is_closed: bool,
}

pub(crate) struct Run {
    pub(crate) runners: Vec<Runner>,
    /// Those of one connection are in the order of sending.
    pub(crate) transfers: Vec<Transfer>,
    /// Everything that the runners gave.
    pub(crate) actions: Vec<(Rank, Action)>,
    connections: BTreeMap<(Rank, Rank, u32), [Side; 2]>,
    seen: BTreeSet<(Rank, OpId)>,
    events: Vec<Event>,
    now: u64,
}

impl Run {
    /// Runs until nothing can move, taking events in an order that the seed picks.
    pub(crate) fn until_stuck(schedule: &Schedule, seed: u64) -> Self {
        let mut run = Self {
            runners: (0..schedule.ranks()).map(|rank| schedule.runner(rank)).collect(),
            transfers: Vec::new(),
            actions: Vec::new(),
            connections: BTreeMap::new(),
            seen: BTreeSet::new(),
            events: Vec::new(),
            now: 0,
        };
        (0..schedule.ranks()).for_each(|rank| run.drain(rank));
        let mut rng = Rng::new(seed);
        while !run.events.is_empty() {
            let event = run.events.swap_remove(rng.below(run.events.len() as u64) as usize);
            run.now += 1;
            let rank = run.apply(event);
            run.drain(rank);
        }
        run
    }

    /// Also checks that all of the schedule ran, and that its totals are right.
    pub(crate) fn to_the_end(schedule: &Schedule, seed: u64) -> Self {
        let run = Self::until_stuck(schedule, seed);
        assert_eq!(run.blocked(), [""; 0]);
        assert!(run.runners.iter().all(Runner::is_done));
        assert!(run.connections.values().flatten().all(|side| side.unmatched.is_empty()));
        // A kernel leaves open those that NCCL would use again.
        let is_kernel = matches!(schedule.form, Form::Kernel(_) | Form::Nested(_));
        assert!(is_kernel || run.connections.values().flatten().all(|side| side.is_closed));
        assert_eq!(run.transfers.len() as u64, schedule.flows());
        assert_eq!(run.transfers.iter().map(|t| t.bytes).sum::<u64>(), schedule.bytes());
        run
    }

    pub(crate) fn blocked(&self) -> Vec<String> {
        let blocked = self.runners.iter().flat_map(|runner| runner.blocked(usize::MAX));
        blocked.map(|blocked| blocked.to_string()).collect()
    }

    fn apply(&mut self, event: Event) -> Rank {
        let (rank, op) = match event {
            Event::Signal(rank, signal) => {
                self.runners[rank as usize].signal(signal);
                return rank;
            }
            Event::Finish(rank, op) => (rank, op),
            Event::Receive { transfer, receive, send } => {
                self.transfers[transfer].received = self.now;
                self.events.push(Event::Acknowledge { transfer, send });
                (self.transfers[transfer].to, receive)
            }
            Event::Acknowledge { transfer, send } => {
                self.transfers[transfer].acknowledged = self.now;
                (self.transfers[transfer].from, send)
            }
        };
        assert!(!self.runners[rank as usize].is_done());
        self.runners[rank as usize].finish(op);
        rank
    }

    fn drain(&mut self, rank: Rank) {
        while let Some((op, action)) = self.runners[rank as usize].poll() {
            assert!(op.0 < 1 << 48 && self.seen.insert((rank, op)), "{op:?} at rank {rank}");
            self.actions.push((rank, action));
            match action {
                Action::Send { to, channel, bytes, last } => {
                    self.post((rank, to, channel), 0, op, bytes, last)
                }
                Action::Receive { from, channel, bytes, last } => {
                    self.post((from, rank, channel), 1, op, bytes, last)
                }
                Action::Signal { to, signal } => self.events.push(Event::Signal(to, signal)),
                Action::Compute(_) | Action::WaitUntil(_) => {
                    self.events.push(Event::Finish(rank, op))
                }
            }
        }
    }

    fn post(&mut self, key: (Rank, Rank, u32), side: usize, op: OpId, bytes: u64, last: bool) {
        let (from, to, channel) = key;
        let sides = self.connections.entry(key).or_default();
        assert!(from != to && !sides[side].is_closed, "{key:?}");
        sides[side].is_closed = last;
        sides[side].unmatched.push_back((op, bytes, last, self.now));
        if let [Some(&(send, bytes, last, started)), Some(&(receive, room, is_last, _))] =
            sides.each_ref().map(|side| side.unmatched.front())
        {
            assert_eq!((bytes, last), (room, is_last), "{key:?}");
            sides.iter_mut().for_each(|side| _ = side.unmatched.pop_front());
            self.events.push(Event::Receive { transfer: self.transfers.len(), receive, send });
            self.transfers.push(Transfer {
                from,
                to,
                channel,
                bytes,
                started,
                received: 0,
                acknowledged: 0,
            });
        }
    }
}
