//! What can be checked without running: that every send has its receive, and every step its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Fault, Goal, Site, describe};
use crate::Rank;
use crate::schedule::blocks::{Program, Step};

/// A sender, a receiver and a channel.
pub(super) type Link = (Rank, Rank, u32);

pub(super) struct Wiring {
    /// The sends and the receives of each connection, with their lengths.
    pub(super) links: BTreeMap<Link, [Vec<(Site, u64)>; 2]>,
    pub(super) steps: u64,
}

impl Wiring {
    pub(super) fn check(program: &Arc<dyn Program>, goal: &Goal) -> Result<Self, Fault> {
        let mut wiring = Self { links: BTreeMap::new(), steps: 0 };
        for rank in 0..program.ranks() {
            let unfold = |block| program.clone().steps(rank, block).collect();
            let blocks: Vec<Vec<Step>> = (0..program.blocks(rank)).map(unfold).collect();
            for (block, steps) in (0..).zip(&blocks) {
                for (number, step) in (0..).zip(steps) {
                    let at = Site { rank, block, step: number };
                    check_step(at, step, &blocks, goal).map_err(|cause| at.fault(cause))?;
                    wiring.add(at, step, program.ranks()).map_err(|cause| at.fault(cause))?;
                }
            }
        }
        wiring.links.iter().try_for_each(|(&link, sides)| check_pairs(link, sides))?;
        Ok(wiring)
    }

    fn add(&mut self, at: Site, step: &Step, ranks: u32) -> Result<(), String> {
        self.steps += 1;
        for (side, peer) in [step.send, step.receive].into_iter().enumerate() {
            let Some(peer) = peer else { continue };
            if peer.rank == at.rank || peer.rank >= ranks {
                return Err(format!("its peer is gpu {}, which is no other gpu", peer.rank));
            }
            let (from, to) = if side == 0 { (at.rank, peer.rank) } else { (peer.rank, at.rank) };
            let uses = &mut self.links.entry((from, to, peer.channel)).or_default()[side];
            if let Some((other, _)) = uses.first().filter(|(other, _)| other.block != at.block) {
                let (block, channel) = (other.block, peer.channel);
                return Err(format!(
                    "shares channel {channel} from gpu {from} to gpu {to} with thread block {block}"
                ));
            }
            uses.push((at, step.len));
        }
        Ok(())
    }
}

fn check_step(at: Site, step: &Step, blocks: &[Vec<Step>], goal: &Goal) -> Result<(), String> {
    let lacks = |&(block, steps): &(u32, u32)| {
        blocks.get(block as usize).is_none_or(|block| block.len() < steps as usize)
    };
    if let Some((block, steps)) = step.after.filter(lacks) {
        let step = steps.saturating_sub(1);
        return Err(format!("waits for step {step} of thread block {block}, which does not exist"));
    }
    let has_data = step.receive.is_some() || step.sources.iter().any(Option::is_some);
    if !has_data && (step.send.is_some() || step.target.is_some()) {
        return Err("has neither a source nor a message to take its data from".to_owned());
    }
    for place in step.sources.into_iter().chain([step.target]).flatten() {
        let len = goal.len(at.rank, place.buffer);
        if place.offset.checked_add(step.len).is_none_or(|end| end > len) {
            let (start, count) = (describe(place), step.len);
            return Err(format!("uses {count} from {start}, but that buffer has only {len}"));
        }
    }
    Ok(())
}

fn check_pairs((from, to, channel): Link, sides: &[Vec<(Site, u64)>; 2]) -> Result<(), Fault> {
    let [sends, receives] = sides;
    let who = |rank: Rank, uses: &[(Site, u64)]| match uses.first() {
        Some((at, _)) => format!("gpu {rank}, thread block {}", at.block),
        None => format!("gpu {rank}"),
    };
    let (sent, received) = (sends.len(), receives.len());
    let counts = format!(
        "on channel {channel}, {} sends {sent} times and {} receives {received} times",
        who(from, sends),
        who(to, receives)
    );
    let unlike = sends.iter().zip(receives).find(|(send, receive)| send.1 != receive.1);
    Err(match (unlike, sends.get(received), receives.get(sent)) {
        (Some((&(send, len), &(at, room))), ..) => {
            at.fault(format!("receives {room}, but {send} sends {len}; {counts}"))
        }
        (_, Some((at, _)), _) => at.fault(format!("its send has no receive: {counts}")),
        (.., Some((at, _))) => at.fault(format!("its receive has no send: {counts}")),
        _ => return Ok(()),
    })
}
