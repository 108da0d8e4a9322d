//! How long a schedule takes if communication takes no time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;
use spraynet_transport::units::Duration;

use super::Form;
use super::nested::Nested;
use crate::{Action, OpId, Rank, Runner, Schedule};

impl Schedule {
    /// The length of the longest chain of computations, if the workload has any.
    ///
    /// A message still has to be sent before it is received, and a collective still waits for all
    /// its ranks, so a pipeline's bubbles are part of it. What a run takes beyond this time is
    /// exposed communication.
    pub fn compute_time(&self) -> Option<Duration> {
        let (graph, nested) = match &self.form {
            Form::Nested(nested) => (&nested.outer, Some(&**nested)),
            _ => (self, None),
        };
        self.totals.has_computation.then(|| FreeRun::new(graph, nested).run())?
    }
}

/// The messages of a connection that have no receive yet, or the receives that have no message.
#[derive(Default)]
struct Connection {
    messages: u64,
    receives: VecDeque<OpId>,
}

struct FreeRun<'a> {
    nested: Option<&'a Nested>,
    runners: Vec<Runner>,
    now: Duration,
    endings: BinaryHeap<Reverse<(Duration, Rank, OpId)>>,
    /// Ranks that may have more to give.
    woken: Vec<Rank>,
    connections: FxHashMap<(Rank, Rank, u32), Connection>,
    /// By call, the ranks that have reached it.
    gathered: FxHashMap<u32, Vec<(Rank, OpId)>>,
}

impl<'a> FreeRun<'a> {
    fn new(graph: &Schedule, nested: Option<&'a Nested>) -> Self {
        let woken: Vec<Rank> = (0..graph.ranks()).collect();
        let runners = woken.iter().map(|&rank| graph.runner(rank)).collect();
        let (now, endings, connections, gathered) = Default::default();
        Self { nested, runners, now, endings, woken, connections, gathered }
    }

    /// `None` if it gets stuck.
    fn run(mut self) -> Option<Duration> {
        loop {
            while let Some(rank) = self.woken.pop() {
                while let Some((op, action)) = self.runners[rank as usize].poll() {
                    self.start(rank, op, action);
                }
            }
            let Some(Reverse((at, rank, op))) = self.endings.pop() else {
                return self.runners.iter().all(Runner::is_done).then_some(self.now);
            };
            self.now = at;
            self.finish(rank, op);
        }
    }

    fn start(&mut self, rank: Rank, op: OpId, action: Action) {
        if let Some((nested, seat)) = self.nested.and_then(|it| Some((it, it.seat(rank, op)?))) {
            let gathered = self.gathered.entry(seat.call).or_default();
            gathered.push((rank, op));
            if gathered.len() == nested.calls[seat.call as usize].kernel.members.len() {
                let all = self.gathered.remove(&seat.call).unwrap_or_default();
                all.into_iter().for_each(|(rank, op)| self.finish(rank, op));
            }
            return;
        }
        match action {
            Action::Compute(time) => self.endings.push(Reverse((self.now + time, rank, op))),
            Action::WaitUntil(time) => self.endings.push(Reverse((self.now.max(time), rank, op))),
            Action::Signal { to, signal } => {
                self.runners[to as usize].signal(signal);
                self.woken.push(to);
            }
            Action::Send { to, channel, .. } => {
                self.finish(rank, op);
                let connection = self.connections.entry((rank, to, channel)).or_default();
                match connection.receives.pop_front() {
                    Some(receive) => self.finish(to, receive),
                    None => connection.messages += 1,
                }
            }
            Action::Receive { from, channel, .. } => {
                let connection = self.connections.entry((from, rank, channel)).or_default();
                match connection.messages.checked_sub(1) {
                    Some(left) => {
                        connection.messages = left;
                        self.finish(rank, op);
                    }
                    None => connection.receives.push_back(op),
                }
            }
        }
    }

    fn finish(&mut self, rank: Rank, op: OpId) {
        self.runners[rank as usize].finish(op);
        self.woken.push(rank);
    }
}
