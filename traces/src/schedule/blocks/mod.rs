//! Collectives in the shape that GPUs run them: thread blocks, each a series of steps.
//!
//! A step says which data it moves, so the verifier and the back ends execute one and the same
//! [`Program`]. Steps come from iterators, and a runner holds only those that are next in turn.

mod kernel;
mod runner;

use std::fmt::Debug;
use std::sync::Arc;

pub(crate) use kernel::{Costs, Framing, Kernel};
pub(crate) use runner::{BlockRunner, Obstacle, Role, Task};

use crate::Rank;

/// How many messages a connection holds: `NCCL_STEPS` in NCCL's `device.h`.
pub(crate) const SLOTS: u32 = 8;

/// The steps of one thread block.
pub(crate) type Steps = Box<dyn Iterator<Item = Step> + Send + Sync>;

/// Is told that this many messages (second) have this length (first).
pub(crate) type Tally<'a> = &'a mut dyn FnMut(u64, u64);

/// What each rank's thread blocks do. Blocks run side by side, and the steps of a block in order.
pub(crate) trait Program: Debug + Send + Sync {
    fn ranks(&self) -> u32;

    /// At most 2^14.
    fn blocks(&self, rank: Rank) -> u32;

    /// Fewer than 2^32. Each direction of a connection belongs to one block.
    fn steps(self: Arc<Self>, rank: Rank, block: u32) -> Steps;

    /// How many messages may be unacknowledged on a connection.
    fn window(&self) -> u32 {
        SLOTS
    }

    /// Counts all messages. A program that is too long to unfold works them out instead.
    fn census(self: Arc<Self>, tally: Tally) {
        for rank in 0..self.ranks() {
            for step in (0..self.blocks(rank)).flat_map(|block| self.clone().steps(rank, block)) {
                tally(step.len, step.send.is_some().into());
            }
        }
    }
}

/// Adds up what arrives and its sources, stores the sum at its target, and sends it on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    pub(crate) receive: Option<Peer>,
    pub(crate) sources: [Option<Place>; 2],
    pub(crate) target: Option<Place>,
    pub(crate) send: Option<Peer>,
    pub(crate) len: u64,
    /// Another block of the rank, and how many of its steps must have finished.
    pub(crate) after: Option<(u32, u32)>,
    /// It shares one pass over the data with a neighbouring step, which is charged for both.
    pub(crate) is_fused: bool,
    /// It turns to a new peer, so all that the block did before must be over.
    pub(crate) opens: bool,
    /// No later step uses its connection.
    pub(crate) closes: bool,
}

/// The other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    pub(crate) rank: Rank,
    pub(crate) channel: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) buffer: Buffer,
    pub(crate) offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    Input,
    Output,
    Scratch,
}

impl Buffer {
    pub(crate) fn at(self, offset: u64) -> Place {
        Place { buffer: self, offset }
    }
}
