//! Plays a listing on an ideal network, to see which send meets which receive.
//!
//! Its clock only decides between sends that one receive would accept.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::calls::Call;
use super::mailboxes::Mailboxes;
use super::{Index, Listing, Work, stall};
use crate::ParseError;
use crate::schedule::graph::{Groups, Milestone};

/// An idle link of 100 Gb/s with a latency of 1 us, in picoseconds.
const LATENCY: u64 = 1_000_000;
const TIME_PER_BYTE: u64 = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    Started,
    Finished,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    pub(super) send: Index,
    pub(super) receive: Index,
}

struct Rehearsal<'a> {
    listing: &'a Listing,
    dependents: Groups<(Index, Milestone)>,
    unmet: Vec<u32>,
    stages: Vec<Stage>,
    /// When each operation started.
    starts: Vec<u64>,
    /// Operations and the time at which each goes on to its next stage.
    due: BinaryHeap<Reverse<(u64, Index)>>,
    mailboxes: Mailboxes,
    messages: Vec<Message>,
    calls: &'a [Call],
    /// By operation.
    call_of: Vec<u32>,
    /// How many members have started each call.
    arrivals: Vec<usize>,
}

/// The messages, of which those with one sender, receiver and tag are in the order of sending.
pub(super) fn rehearse(listing: &Listing, calls: &[Call]) -> Result<Vec<Message>, ParseError> {
    let (dependents, unmet) = listing.dependents();
    let mut call_of = vec![0; unmet.len()];
    for (number, call) in (0..).zip(calls) {
        call.ops.iter().for_each(|&op| call_of[op as usize] = number);
    }
    let ready = listing.indices().filter(|&op| unmet[op as usize] == 0);
    let mut rehearsal = Rehearsal {
        listing,
        due: ready.map(|op| Reverse((0, op))).collect(),
        stages: vec![Stage::Waiting; unmet.len()],
        starts: vec![0; unmet.len()],
        dependents,
        unmet,
        mailboxes: Mailboxes::new(listing),
        messages: Vec::new(),
        calls,
        call_of,
        arrivals: vec![0; calls.len()],
    };
    while let Some(Reverse((now, op))) = rehearsal.due.pop() {
        rehearsal.advance(op, now);
    }
    match stall::explain(listing, calls, &rehearsal.stages, &rehearsal.mailboxes) {
        Some(error) => Err(error),
        None => Ok(rehearsal.messages),
    }
}

impl Rehearsal<'_> {
    fn advance(&mut self, op: Index, now: u64) {
        let stage = &mut self.stages[op as usize];
        let milestone;
        (*stage, milestone) = match stage {
            Stage::Waiting => (Stage::Started, Milestone::Started),
            _ => (Stage::Finished, Milestone::Finished),
        };
        for &(dependent, _) in self.dependents.get(op).iter().filter(|it| it.1 == milestone) {
            self.unmet[dependent as usize] -= 1;
            if self.unmet[dependent as usize] == 0 {
                self.due.push(Reverse((now, dependent)));
            }
        }
        if milestone == Milestone::Started {
            self.starts[op as usize] = now;
            self.start(op, now);
        }
    }

    fn start(&mut self, op: Index, now: u64) {
        let entry = self.listing.entry(op);
        match entry.work {
            Work::Compute { time, .. } => self.finish_at(now.saturating_add(time.picos()), op),
            Work::Send { to, tag, bytes } => {
                self.finish_at(now.saturating_add(bytes * TIME_PER_BYTE), op);
                if let Some(receive) = self.mailboxes.send(op, entry.rank, to, tag) {
                    self.deliver(Message { send: op, receive }, now);
                }
            }
            Work::Receive { from, tag, .. } => {
                if let Some(send) = self.mailboxes.receive(op, (entry.rank, from, tag)) {
                    self.deliver(Message { send, receive: op }, now);
                }
            }
            Work::Collective { .. } => {
                let number = self.call_of[op as usize] as usize;
                let call = &self.calls[number];
                self.arrivals[number] += 1;
                if self.arrivals[number] == call.ops.len() {
                    call.ops.iter().for_each(|&op| self.finish_at(arrival(now, call.size), op));
                }
            }
        }
    }

    fn deliver(&mut self, message: Message, now: u64) {
        let (.., bytes) = self.listing.sent(message.send);
        self.finish_at(
            now.max(arrival(self.starts[message.send as usize], bytes)),
            message.receive,
        );
        self.messages.push(message);
    }

    fn finish_at(&mut self, time: u64, op: Index) {
        self.due.push(Reverse((time, op)));
    }
}

fn arrival(start: u64, bytes: u64) -> u64 {
    start.saturating_add(LATENCY + bytes * TIME_PER_BYTE)
}
