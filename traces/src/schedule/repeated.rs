//! A collective that is called again and again, as the Intel MPI Benchmarks call it: each rank
//! times its own calls, and between two calls lies a barrier that nobody times.

use std::collections::VecDeque;
use std::sync::Arc;

use spraynet_transport::units::Duration;

use super::blocks::{BlockRunner, Kernel};
use super::{Form, Label, Runner, State, Totals};
use crate::collectives::CollectiveError;
use crate::{Action, Blocked, OpId, Rank, Schedule};

/// Of all ranks together, since the time of each call is kept.
const MOST_CALLS: u32 = 1 << 20;
/// Clear of the channels of any kernel.
const BARRIER_CHANNEL: u32 = 1 << 16;
/// The ids of a kernel's operations lie below.
const BARRIER_RECEIVE: OpId = OpId(1 << 47);

impl Schedule {
    /// This collective, `count` times on the same connections.
    ///
    /// # Panics
    /// If this is not one call of a collective.
    pub fn repeated(&self, count: u32) -> Result<Self, CollectiveError> {
        let Form::Kernel(kernel) = &self.form else { panic!("only a collective repeats") };
        let (ranks, most) = (self.ranks(), MOST_CALLS / self.ranks());
        if !(1..=most).contains(&count) {
            let cause = format!(
                "repetitions is {count}; use 1 to {most}, since {ranks} ranks together time at \
                 most {MOST_CALLS} calls"
            );
            return Err(CollectiveError::new("repetitions", cause));
        }
        let times = |total: u64| total.checked_mul(count.into()).filter(|&it| it < 1 << 63);
        let Some((flows, bytes)) = times(self.flows()).zip(times(self.bytes())) else {
            return Err(CollectiveError::new("repetitions", "they send 2^63 bytes or more"));
        };
        let barriers = u64::from((count - 1) * ranks * ranks.next_power_of_two().ilog2());
        let totals = Totals { flows: flows + barriers, bytes, repeats: Some(count), ..self.totals };
        Ok(Self { form: Form::Repeated(kernel.clone(), count), totals, name: self.name.clone() })
    }
}

impl Runner {
    /// Tells it the time, at the latest when [`poll`](Self::poll) has given `None`.
    #[inline]
    pub fn tell_time(&mut self, now: Duration) {
        if let State::Repeated(runner) = &mut self.0 {
            runner.tell_time(now);
        }
    }

    /// How long each finished call of a [repeated](Schedule::repeated) collective took.
    pub fn call_times(&self) -> &[Duration] {
        if let State::Repeated(runner) = &self.0 { &runner.times } else { &[] }
    }
}

#[derive(Debug)]
enum Phase {
    Call(BlockRunner),
    /// A dissemination barrier: each round sends to the rank `distance` on, which then doubles.
    Barrier {
        distance: u32,
        is_waiting: bool,
    },
    Done,
}

#[derive(Debug)]
pub(super) struct RepeatedRunner {
    kernel: Arc<Kernel>,
    rank: Rank,
    count: u32,
    phase: Phase,
    /// How many calls have begun, and how many have ended.
    begun: u32,
    ended: u32,
    ready: VecDeque<(OpId, Action)>,
    /// Only the end of the job waits for the barriers' sends.
    barrier_sends: Vec<OpId>,
    last_send: OpId,
    /// Of the call after those in `times`, once that has begun.
    began_at: Option<Duration>,
    times: Vec<Duration>,
}

impl RepeatedRunner {
    pub(super) fn new(kernel: Arc<Kernel>, rank: Rank, count: u32) -> Self {
        let phase = Phase::Call(BlockRunner::new(kernel.clone(), rank, count > 1));
        let (ready, barrier_sends, began_at, times) = Default::default();
        let (begun, ended, last_send) = (1, 0, BARRIER_RECEIVE);
        Self {
            kernel,
            rank,
            count,
            phase,
            begun,
            ended,
            ready,
            barrier_sends,
            last_send,
            began_at,
            times,
        }
    }

    pub(super) fn poll(&mut self) -> Option<(OpId, Action)> {
        while self.ready.is_empty() {
            self.phase = match &mut self.phase {
                Phase::Call(call) => {
                    let next = call.poll();
                    if next.is_some() || !call.is_done() {
                        return next;
                    }
                    self.ended += 1;
                    match self.ended == self.count {
                        true => Phase::Done,
                        false => Phase::Barrier { distance: 1, is_waiting: false },
                    }
                }
                Phase::Barrier { is_waiting: true, .. } | Phase::Done => return None,
                &mut Phase::Barrier { distance, .. } if distance < self.kernel.program.ranks() => {
                    self.last_send.0 += 1;
                    self.barrier_sends.push(self.last_send);
                    let [receive, send] = self.round(distance);
                    self.ready.extend([(BARRIER_RECEIVE, receive), (self.last_send, send)]);
                    Phase::Barrier { distance, is_waiting: true }
                }
                Phase::Barrier { .. } => {
                    self.begun += 1;
                    let keeps_connections = self.begun < self.count;
                    Phase::Call(BlockRunner::new(self.kernel.clone(), self.rank, keeps_connections))
                }
            };
        }
        self.ready.pop_front()
    }

    /// Returns whether `op` was running.
    pub(super) fn finish(&mut self, op: OpId) -> bool {
        match &mut self.phase {
            _ if op > BARRIER_RECEIVE => {
                let position = self.barrier_sends.iter().position(|&send| send == op);
                position.map(|at| self.barrier_sends.swap_remove(at)).is_some()
            }
            Phase::Call(call) => call.finish(op),
            Phase::Barrier { distance, is_waiting } if op == BARRIER_RECEIVE => {
                *distance *= 2;
                std::mem::take(is_waiting)
            }
            _ => false,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done) && self.barrier_sends.is_empty()
    }

    pub(super) fn blocked(&self, limit: usize) -> Vec<Blocked> {
        match self.phase {
            Phase::Call(ref call) => call.blocked(limit),
            Phase::Barrier { distance, is_waiting: true } if limit > 0 => {
                let [action, _] = self.round(distance);
                let name = format!("repetition {} of rank {}", self.begun + 1, self.rank);
                let receipt = Label::None.describe(self.rank, action);
                vec![Blocked { action, name, cause: format!("{receipt} in the barrier") }]
            }
            _ => Vec::new(),
        }
    }

    fn tell_time(&mut self, now: Duration) {
        while self.times.len() < self.ended as usize {
            self.times.push(now - self.began_at.take().unwrap_or(now));
        }
        if self.begun > self.ended {
            self.began_at.get_or_insert(now);
        }
    }

    fn ranks(&self) -> u32 {
        self.kernel.program.ranks()
    }

    fn round(&self, distance: u32) -> [Action; 2] {
        let (channel, last, ranks) = (BARRIER_CHANNEL, self.ended + 1 == self.count, self.ranks());
        let [from, to] = [ranks - distance, distance].map(|ahead| (self.rank + ahead) % ranks);
        [
            Action::Receive { from, channel, bytes: 0, last },
            Action::Send { to, channel, bytes: 0, last },
        ]
    }
}
