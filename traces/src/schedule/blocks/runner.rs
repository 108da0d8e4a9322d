//! One rank's progress through its thread blocks.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use spraynet_transport::units::Duration;

use super::{Kernel, Peer, Step, Steps};
use crate::schedule::Label;
use crate::{Action, Blocked, OpId, Rank};

/// A block looks this many windows ahead for receives to post: a tree has three children.
const LOOK_AHEAD: usize = 3;

/// What an operation is for. It is packed into the operation's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub(crate) block: u32,
    pub(crate) step: u32,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Receive,
    /// The work before the send.
    Prepare,
    Send,
    /// The work beside the send.
    Copy,
}

/// No block has that many steps.
const LAUNCH: Task = Task { block: 0, step: u32::MAX, role: Role::Prepare };

impl From<Task> for OpId {
    fn from(task: Task) -> Self {
        Self(u64::from(task.block) << 34 | (task.role as u64) << 32 | u64::from(task.step))
    }
}

impl From<OpId> for Task {
    fn from(op: OpId) -> Self {
        let role =
            [Role::Receive, Role::Prepare, Role::Send, Role::Copy][(op.0 >> 32) as usize % 4];
        Self { block: (op.0 >> 34) as u32, step: op.0 as u32, role }
    }
}

/// Why the current step of a block cannot begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Arrival(Peer),
    /// The send of this step, to this peer, has not finished.
    Send(u32, Peer),
    /// Another block has not finished this many steps.
    Block(u32, u32),
}

struct Block {
    steps: Steps,
    /// The first step that is not in `ahead`.
    next: Option<Step>,
    /// The current step and those whose receives are posted, and whether each still lacks its message.
    ahead: VecDeque<(Step, bool)>,
    /// How many steps have finished, which is the number of the current one.
    finished: u32,
    /// The computation that the current step is in.
    busy: Option<Role>,
    /// The running sends, by step.
    sends: VecDeque<(u32, Peer)>,
    /// The blocks that wait for this one to finish a step.
    watchers: Vec<u32>,
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a block at step {}", self.finished)
    }
}

impl Block {
    fn current(&self) -> Option<&Step> {
        self.ahead.front().map(|(step, _)| step).or(self.next.as_ref())
    }

    /// Takes the next step into view, if there is room for its receive.
    fn look_ahead(&mut self, window: usize) -> Option<(u32, Step)> {
        let step = self.next?;
        let alike = self.ahead.iter().filter(|(other, _)| other.receive == step.receive);
        let has_room = match self.ahead.len() {
            len if step.opens => len == 0 && self.sends.is_empty(),
            len => len < window || len < LOOK_AHEAD * window && alike.count() < window,
        };
        has_room.then(|| {
            self.next = self.steps.next();
            self.ahead.push_back((step, step.receive.is_some()));
            (self.finished + self.ahead.len() as u32 - 1, step)
        })
    }
}

#[derive(Debug)]
pub(crate) struct BlockRunner {
    kernel: Arc<Kernel>,
    /// The rank within the program.
    member: Rank,
    /// Later kernels use the same connections.
    keeps_connections: bool,
    /// Each step is given as a computation, even if it takes no time.
    shows_every_step: bool,
    is_launched: bool,
    blocks: Box<[Block]>,
    /// Blocks that may be able to move.
    woken: VecDeque<u32>,
    ready: VecDeque<(OpId, Action)>,
    /// Steps that have come into view and not finished, running sends, and blocks with more steps.
    unfinished: usize,
}

impl BlockRunner {
    pub(crate) fn new(kernel: Arc<Kernel>, member: Rank, keeps_connections: bool) -> Self {
        let block = |block| {
            let mut steps = kernel.program.clone().steps(member, block);
            let (ahead, sends, watchers) = Default::default();
            Block { next: steps.next(), steps, ahead, finished: 0, busy: None, sends, watchers }
        };
        let blocks: Box<[Block]> = (0..kernel.program.blocks(member)).map(block).collect();
        let unfinished = blocks.iter().filter(|block| block.next.is_some()).count();
        let launch = kernel.costs.filter(|_| unfinished > 0).map(|costs| costs.launch);
        Self {
            member,
            keeps_connections,
            shows_every_step: false,
            is_launched: launch.is_none(),
            woken: (0..blocks.len() as u32).collect(),
            ready: launch.map(|time| (LAUNCH.into(), Action::Compute(time))).into_iter().collect(),
            kernel,
            blocks,
            unfinished,
        }
    }

    /// For the verifier, which moves a step's data when it is given the step's [`Role::Prepare`].
    pub(crate) fn showing_every_step(self) -> Self {
        Self { shows_every_step: true, ..self }
    }

    pub(crate) fn poll(&mut self) -> Option<(OpId, Action)> {
        while self.ready.is_empty() && self.is_launched {
            let block = self.woken.pop_front()?;
            self.advance(block);
        }
        self.ready.pop_front()
    }

    /// Returns whether `op` was running.
    pub(crate) fn finish(&mut self, op: OpId) -> bool {
        let task = Task::from(op);
        if task == LAUNCH {
            return !std::mem::replace(&mut self.is_launched, true);
        }
        let Some(block) = self.blocks.get_mut(task.block as usize) else { return false };
        self.woken.push_back(task.block);
        match task.role {
            Role::Receive => {
                let entry = block.ahead.get_mut(task.step.wrapping_sub(block.finished) as usize);
                entry.is_some_and(|(_, lacks_message)| std::mem::take(lacks_message))
            }
            Role::Send => {
                let position = block.sends.iter().position(|&(step, _)| step == task.step);
                let was_running = position.and_then(|at| block.sends.remove(at)).is_some();
                self.unfinished -= usize::from(was_running);
                was_running
            }
            _ if (block.busy, block.finished) != (Some(task.role), task.step) => false,
            Role::Prepare => {
                self.send(task.block);
                true
            }
            Role::Copy => {
                self.complete(task.block);
                true
            }
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    /// The number and content of the step that `block` is at.
    pub(crate) fn current(&self, block: u32) -> Option<(u32, Step)> {
        let block = &self.blocks[block as usize];
        Some((block.finished, *block.current()?))
    }

    pub(crate) fn obstacle(&self, block: u32) -> Option<Obstacle> {
        let block = &self.blocks[block as usize];
        let oldest_send = |&(step, peer): &(u32, Peer)| Obstacle::Send(step, peer);
        let Some(&(step, lacks_message)) = block.ahead.front() else {
            return block.sends.front().map(oldest_send);
        };
        let is_unmet = |&(other, steps): &(u32, u32)| self.blocks[other as usize].finished < steps;
        if let Some((other, steps)) = step.after.filter(is_unmet) {
            return Some(Obstacle::Block(other, steps));
        }
        if lacks_message {
            return step.receive.map(Obstacle::Arrival);
        }
        let running = || block.sends.iter().filter(|&&(_, peer)| Some(peer) == step.send);
        let window = self.kernel.send_window(self.member, step.send?);
        let is_full = block.sends.len() >= window && running().count() >= window;
        running().next().filter(|_| is_full).map(oldest_send)
    }

    pub(crate) fn blocked(&self, limit: usize) -> Vec<Blocked> {
        let rank = self.kernel.members[self.member as usize];
        let name = |step: u32, action| Label::Step(step + 1).describe(rank, action);
        let blocked = (0..self.blocks.len() as u32).filter_map(|block| {
            let (number, step) = self.current(block)?;
            let action = self.kernel.send(step.send?, step.len, false);
            let cause = match self.obstacle(block) {
                _ if !self.is_launched => "its kernel to start".to_owned(),
                Some(Obstacle::Arrival(from)) => name(number, self.kernel.receive(from, 0, false)),
                Some(Obstacle::Send(earlier, to)) => name(earlier, self.kernel.send(to, 0, false)),
                Some(Obstacle::Block(other, steps)) => {
                    format!("step {steps} of thread block {other}")
                }
                None => return None,
            };
            Some(Blocked { action, name: name(number, action), cause })
        });
        blocked.take(limit).collect()
    }

    /// Posts the receives that have room, and begins the current step if it can.
    fn advance(&mut self, index: u32) {
        let window = self.kernel.program.window() as usize;
        let block = &mut self.blocks[index as usize];
        while let Some((number, step)) = block.look_ahead(window) {
            self.unfinished += usize::from(block.next.is_some());
            if let Some(from) = step.receive {
                let last = step.closes && !self.keeps_connections;
                let task = Task { block: index, step: number, role: Role::Receive };
                self.ready.push_back((task.into(), self.kernel.receive(from, step.len, last)));
            }
        }
        let (None, Some(&(step, _))) = (block.busy, block.ahead.front()) else { return };
        match self.obstacle(index) {
            Some(Obstacle::Block(other, _)) => {
                let watchers = &mut self.blocks[other as usize].watchers;
                if !watchers.contains(&index) {
                    watchers.push(index);
                }
            }
            Some(_) => {}
            None => match self.kernel.effort(self.member, &step)[0] {
                Duration::ZERO if !self.shows_every_step => self.send(index),
                time => self.compute(index, Role::Prepare, time),
            },
        }
    }

    fn send(&mut self, index: u32) {
        let block = &mut self.blocks[index as usize];
        let (step, number) = (block.ahead[0].0, block.finished);
        if let Some(to) = step.send {
            let last = step.closes && !self.keeps_connections;
            let task = Task { block: index, step: number, role: Role::Send };
            self.ready.push_back((task.into(), self.kernel.send(to, step.len, last)));
            block.sends.push_back((number, to));
            self.unfinished += 1;
        }
        match self.kernel.effort(self.member, &step)[1] {
            Duration::ZERO => self.complete(index),
            time => self.compute(index, Role::Copy, time),
        }
    }

    fn compute(&mut self, index: u32, role: Role, time: Duration) {
        let block = &mut self.blocks[index as usize];
        block.busy = Some(role);
        let task = Task { block: index, step: block.finished, role };
        self.ready.push_back((task.into(), Action::Compute(time)));
    }

    fn complete(&mut self, index: u32) {
        let block = &mut self.blocks[index as usize];
        block.ahead.pop_front();
        (block.busy, block.finished) = (None, block.finished + 1);
        self.unfinished -= 1;
        self.woken.push_back(index);
        self.woken.extend(block.watchers.drain(..));
    }
}
