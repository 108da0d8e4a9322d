//! One rank's progress through a graph.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{Edge, Graph, Milestone};
use crate::{Action, Blocked, OpId, Rank, SignalId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Not started, with this many prerequisites unmet.
    Waiting(u32),
    Running,
    Finished,
}

/// What changes as a rank runs. Operations are named by their position within the rank.
#[derive(Debug)]
struct Progress {
    stages: Box<[Stage]>,
    ready: VecDeque<u32>,
    unfinished: u32,
}

impl Progress {
    fn meet_prerequisite(&mut self, op: u32) {
        if let Stage::Waiting(unmet) = &mut self.stages[op as usize] {
            *unmet -= 1;
            if *unmet == 0 {
                self.ready.push_back(op);
            }
        }
    }

    fn reach(&mut self, op: u32, milestone: Milestone, edges: &[Edge]) {
        self.stages[op as usize] = match milestone {
            Milestone::Started => Stage::Running,
            Milestone::Finished => Stage::Finished,
        };
        self.unfinished -= u32::from(milestone == Milestone::Finished);
        for edge in edges.iter().filter(|edge| edge.after == milestone) {
            self.meet_prerequisite(edge.dependent);
        }
    }
}

#[derive(Debug)]
pub(in crate::schedule) struct GraphRunner {
    graph: Arc<Graph>,
    rank: Rank,
    progress: Progress,
    /// How many signals each of the rank's counters has had.
    signals: Box<[u32]>,
    /// The processors that are in use, each with the operations that are ready for it.
    queues: BTreeMap<u32, VecDeque<u32>>,
    /// Operations whose turn on their processor has come.
    admitted: Vec<u32>,
}

impl GraphRunner {
    pub(in crate::schedule) fn new(graph: Arc<Graph>, rank: Rank) -> Self {
        let ops = graph.ops.get(rank);
        let progress = Progress {
            stages: ops.iter().map(|op| Stage::Waiting(op.prerequisites)).collect(),
            ready: (0..).zip(ops).filter(|(_, op)| op.prerequisites == 0).map(|(i, _)| i).collect(),
            unfinished: ops.len() as u32,
        };
        let signals = vec![0; graph.counters.get(rank).len()].into();
        Self { graph, rank, progress, signals, queues: BTreeMap::new(), admitted: Vec::new() }
    }

    pub(in crate::schedule) fn poll(&mut self) -> Option<(OpId, Action)> {
        let op = self.admitted.pop().or_else(|| self.next_ready())?;
        let action = self.graph.ops.get(self.rank)[op as usize].action;
        let edges = self.graph.edges_from(self.rank, op);
        self.progress.reach(op, Milestone::Started, edges);
        if matches!(action, Action::Signal { .. }) {
            self.progress.reach(op, Milestone::Finished, edges);
        }
        Some((OpId(op.into()), action))
    }

    /// The next operation that needs no processor, or gets its own at once.
    fn next_ready(&mut self) -> Option<u32> {
        loop {
            let op = self.progress.ready.pop_front()?;
            match self.processor(op).map(|processor| self.queues.entry(processor)) {
                Some(Entry::Occupied(mut queue)) => queue.get_mut().push_back(op),
                Some(Entry::Vacant(idle)) => {
                    idle.insert(VecDeque::new());
                    return Some(op);
                }
                None => return Some(op),
            }
        }
    }

    fn processor(&self, op: u32) -> Option<u32> {
        self.graph.ops.get(self.rank)[op as usize].processor
    }

    /// Returns whether `op` was running.
    pub(in crate::schedule) fn finish(&mut self, op: OpId) -> bool {
        let was_running = self.progress.stages.get(op.0 as usize) == Some(&Stage::Running);
        if was_running {
            let op = op.0 as u32;
            self.progress.reach(op, Milestone::Finished, self.graph.edges_from(self.rank, op));
            if let Some(processor) = self.processor(op) {
                match self.queues.get_mut(&processor).and_then(VecDeque::pop_front) {
                    Some(next) => self.admitted.push(next),
                    None => _ = self.queues.remove(&processor),
                }
            }
        }
        was_running
    }

    pub(in crate::schedule) fn signal(&mut self, signal: SignalId) {
        let slot = signal.0 as usize;
        self.signals[slot] += 1;
        let signals = self.signals[slot];
        let waiters = self.graph.waiters.get(self.graph.counters.get(self.rank)[slot].index);
        let released = waiters.partition_point(|waiter| waiter.signals < signals);
        for waiter in waiters[released..].iter().take_while(|waiter| waiter.signals == signals) {
            self.progress.meet_prerequisite(waiter.op);
        }
    }

    pub(in crate::schedule) fn is_done(&self) -> bool {
        self.progress.unfinished == 0
    }

    pub(in crate::schedule) fn blocked(&self, limit: usize) -> Vec<Blocked> {
        let ops = self.graph.ops.get(self.rank);
        let name = |op: u32| ops[op as usize].label.describe(self.rank, ops[op as usize].action);
        let stages = || (0..).zip(self.progress.stages.iter().copied());
        let mut causes: BTreeMap<u32, String> = stages()
            .filter(|(_, stage)| matches!(stage, Stage::Waiting(1..)))
            .filter(|&(op, _)| !matches!(ops[op as usize].action, Action::Signal { .. }))
            .take(limit)
            .map(|(op, _)| (op, String::new()))
            .collect();
        let mut explain = |op: u32, cause: &dyn Fn() -> String| {
            if let Some(slot) = causes.get_mut(&op).filter(|slot| slot.is_empty()) {
                *slot = cause();
            }
        };

        for (counter, &had) in self.graph.counters.get(self.rank).iter().zip(&self.signals) {
            let trigger = counter.trigger;
            for waiter in self.graph.waiters.get(counter.index).iter().filter(|w| w.signals > had) {
                explain(waiter.op, &|| match counter.relayed {
                    true => format!("trigger {trigger}, signalled too few times"),
                    false => {
                        format!("trigger {trigger}, signalled {had} of {} times", waiter.signals)
                    }
                });
            }
        }
        for (origin, stage) in stages() {
            for edge in self.graph.edges_from(self.rank, origin) {
                match (edge.after, stage) {
                    (Milestone::Started, Stage::Waiting(_)) => {
                        explain(edge.dependent, &|| format!("{} to start", name(origin)));
                    }
                    (Milestone::Finished, Stage::Waiting(_) | Stage::Running) => {
                        explain(edge.dependent, &|| name(origin));
                    }
                    _ => {}
                }
            }
        }
        let blocked =
            |(op, cause)| Blocked { action: ops[op as usize].action, name: name(op), cause };
        causes.into_iter().map(blocked).collect()
    }
}

impl Graph {
    fn edges_from(&self, rank: Rank, op: u32) -> &[Edge] {
        self.edges.get(self.ops.starts[rank as usize] + op)
    }
}
