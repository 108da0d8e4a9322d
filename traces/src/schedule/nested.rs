//! Graphs in which some operations stand for a whole kernel, which unfolds when its turn comes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::{BlockRunner, Kernel};
use crate::{Action, Blocked, OpId, Rank, Runner, Schedule, SignalId};

/// The ids of a graph's own operations lie below.
const FIRST_INNER_OP: u64 = 1 << 32;

#[derive(Debug)]
pub(crate) struct Nested {
    /// It has a computation of no length in the place of each call.
    pub(crate) outer: Schedule,
    pub(crate) calls: Vec<Call>,
    /// By rank, in the order of their operations.
    pub(crate) seats: Vec<Vec<Seat>>,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) kernel: Arc<Kernel>,
    /// No later call uses its connections.
    pub(crate) is_last: bool,
}

/// One rank's part in a call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub(crate) op: OpId,
    pub(crate) call: u32,
    pub(crate) member: Rank,
}

impl Nested {
    pub(super) fn seat(&self, rank: Rank, op: OpId) -> Option<Seat> {
        let seats = &self.seats[rank as usize];
        seats.binary_search_by_key(&op, |seat| seat.op).ok().map(|index| seats[index])
    }
}

#[derive(Debug)]
pub(super) struct NestedRunner {
    nested: Arc<Nested>,
    rank: Rank,
    outer: Runner,
    /// The running calls, by their operation in the graph.
    calls: BTreeMap<OpId, BlockRunner>,
    /// Calls that may have more to give.
    woken: VecDeque<OpId>,
    /// The call of each running inner operation, and its id there.
    inner: FxHashMap<OpId, (OpId, OpId)>,
    next_inner: u64,
}

impl NestedRunner {
    pub(super) fn new(nested: Arc<Nested>, rank: Rank) -> Self {
        let (calls, woken, inner) = Default::default();
        let outer = nested.outer.runner(rank);
        Self { nested, rank, outer, calls, woken, inner, next_inner: FIRST_INNER_OP }
    }

    pub(super) fn poll(&mut self) -> Option<(OpId, Action)> {
        loop {
            if let Some(ready) = self.poll_calls() {
                return Some(ready);
            }
            let (op, action) = self.outer.poll()?;
            let Some(seat) = self.nested.seat(self.rank, op) else { return Some((op, action)) };
            let call = &self.nested.calls[seat.call as usize];
            self.calls
                .insert(op, BlockRunner::new(call.kernel.clone(), seat.member, !call.is_last));
            self.woken.push_back(op);
        }
    }

    fn poll_calls(&mut self) -> Option<(OpId, Action)> {
        while let Some(&call) = self.woken.front() {
            if let Some(runner) = self.calls.get_mut(&call) {
                if let Some((inner, action)) = runner.poll() {
                    let op = OpId(self.next_inner);
                    self.next_inner += 1;
                    self.inner.insert(op, (call, inner));
                    return Some((op, action));
                }
                if runner.is_done() {
                    self.calls.remove(&call);
                    self.outer.finish(call);
                }
            }
            self.woken.pop_front();
        }
        None
    }

    /// Returns whether `op` was running.
    pub(super) fn finish(&mut self, op: OpId) -> bool {
        if op.0 < FIRST_INNER_OP {
            self.outer.finish(op);
            return true;
        }
        let Some((call, inner)) = self.inner.remove(&op) else { return false };
        self.woken.push_back(call);
        self.calls.get_mut(&call).is_some_and(|runner| runner.finish(inner))
    }

    pub(super) fn signal(&mut self, signal: SignalId) {
        self.outer.signal(signal);
    }

    pub(super) fn is_done(&self) -> bool {
        self.outer.is_done()
    }

    pub(super) fn blocked(&self, limit: usize) -> Vec<Blocked> {
        let inner = self.calls.values().flat_map(|runner| runner.blocked(limit));
        inner.chain(self.outer.blocked(limit)).take(limit).collect()
    }
}
