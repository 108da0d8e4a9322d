//! That both ends of a connection use it equally often.
//!
//! The verifier would notice too, but only at the step that is left over. A file also says which
//! thread block has the other end, even if none of its steps uses it.

use std::collections::BTreeMap;

use super::{Algorithm, Block};
use crate::ParseError;

/// What the steps at a connection's first and second end do.
const VERBS: [&str; 2] = ["send", "receive"];

/// A thread block at one end of a connection.
struct End<'a> {
    name: String,
    block: &'a Block,
    /// The steps that use the connection.
    uses: Vec<usize>,
}

impl Algorithm {
    /// Names the thread block that lacks a step, and the step if its place is certain.
    pub(super) fn check_counts(&self) -> Result<(), ParseError> {
        let mut connections: BTreeMap<_, [Option<End>; 2]> = BTreeMap::new();
        for (rank, blocks) in (0..).zip(self.gpus.iter()) {
            for (number, block) in blocks.iter().enumerate() {
                for (side, peer) in block.peers.into_iter().enumerate() {
                    let Some(peer) = peer else { continue };
                    let peers = block.steps.iter().map(|(step, _)| [step.send, step.receive][side]);
                    let uses = peers.enumerate().filter_map(|(at, it)| it.and(Some(at))).collect();
                    let name = format!("gpu {rank}, thread block {number}");
                    let ranks = if side == 0 { (rank, peer.rank) } else { (peer.rank, rank) };
                    connections.entry((ranks, peer.channel)).or_default()[side] =
                        Some(End { name, block, uses });
                }
            }
        }
        connections.into_iter().try_for_each(|((_, channel), ends)| match ends {
            [Some(sender), Some(receiver)] => check(channel, [sender, receiver]),
            _ => Ok(()),
        })
    }
}

fn check(channel: u32, ends: [End; 2]) -> Result<(), ParseError> {
    let side = usize::from(ends[1].uses.len() < ends[0].uses.len());
    let (short, long) = (&ends[side], &ends[1 - side]);
    let (has, wanted) = (short.uses.len(), long.uses.len());
    let Some(left_over) = long.uses.get(has) else { return Ok(()) };
    let place = match short.block.steps.len() {
        0 => "step 0".to_owned(),
        steps => format!("step {steps} or an earlier one"),
    };
    let (lacking, other) = (VERBS[side], VERBS[1 - side]);
    let message = format!(
        "{}, {place}: a {lacking} is missing; the block has {has} of {wanted} on channel {channel}, \
         so the {other} of {}, step {left_over} is unmatched",
        short.name, long.name
    );
    let line = short.block.steps.last().map_or(short.block.line, |&(_, line)| line);
    Err(ParseError::at(line, message))
}
