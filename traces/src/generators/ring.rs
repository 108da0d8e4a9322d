//! All-reduce on a ring: a reduce-scatter and then an all-gather, one chunk per rank.

use super::{WorkloadError, check_ranks, total_bytes};
use crate::schedule::Totals;
use crate::schedule::lanes::{Pattern, Step};
use crate::{Action, Rank, Schedule};

const RECEIVES: u16 = 0;

/// All-reduces a buffer of `bytes` in 2(n-1) steps, on one connection from each rank to the next.
///
/// `order` lists the ranks as the data passes them; by default they ascend.
pub fn ring_allreduce(
    ranks: u32,
    bytes: u64,
    order: Option<&[Rank]>,
) -> Result<Schedule, WorkloadError> {
    check_ranks(ranks)?;
    let order = order.map_or_else(|| (0..ranks).collect(), <[Rank]>::to_vec);
    let steps = 2 * (ranks - 1);
    let totals = Totals {
        ranks,
        flows: u64::from(steps) * u64::from(ranks),
        bytes: total_bytes(bytes, steps)?,
        bus_factor: Some(f64::from(steps) / f64::from(ranks)),
        ..Totals::default()
    };
    let positions = positions(&order, ranks)?;
    Ok(Schedule::from_pattern(Ring { order, positions, steps, bytes }, totals))
}

/// Where each rank stands in `order`.
fn positions(order: &[Rank], ranks: u32) -> Result<Vec<u32>, WorkloadError> {
    if order.len() != ranks as usize {
        return Err(WorkloadError::RingLength { listed: order.len(), ranks });
    }
    let mut positions = vec![None; order.len()];
    for (position, &rank) in (0..).zip(order) {
        let slot = positions.get_mut(rank as usize);
        if slot.ok_or(WorkloadError::RingUnknownRank { rank, ranks })?.replace(position).is_some() {
            return Err(WorkloadError::RingRepeats(rank));
        }
    }
    Ok(positions.into_iter().flatten().collect())
}

#[derive(Debug)]
struct Ring {
    order: Vec<Rank>,
    positions: Vec<u32>,
    steps: u32,
    bytes: u64,
}

impl Ring {
    /// The size of the chunk that leaves `position` in `step`. The first chunks take the remainder.
    fn chunk_bytes(&self, position: u32, step: u32) -> u64 {
        let chunks = self.order.len() as u64;
        let chunk = (u64::from(position) + 2 * chunks - u64::from(step)) % chunks;
        self.bytes / chunks + u64::from(chunk < self.bytes % chunks)
    }
}

impl Pattern for Ring {
    fn lanes(&self) -> u16 {
        2
    }

    fn step(&self, rank: Rank, lane: u16, index: u32) -> Option<Step> {
        if index >= self.steps {
            return None;
        }
        let (ranks, position) = (self.order.len() as u32, self.positions[rank as usize]);
        let (channel, last) = (0, index + 1 == self.steps);
        Some(if lane == RECEIVES {
            let previous = (position + ranks - 1) % ranks;
            let (from, bytes) = (self.order[previous as usize], self.chunk_bytes(previous, index));
            Step { action: Action::Receive { from, channel, bytes, last }, after: None }
        } else {
            let to = self.order[((position + 1) % ranks) as usize];
            let action =
                Action::Send { to, channel, bytes: self.chunk_bytes(position, index), last };
            Step { action, after: Some((RECEIVES, index)) }
        })
    }
}
