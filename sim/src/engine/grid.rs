//! The rounds, and the stretch of time that each covers.
//!
//! Links join neighbouring tiers, so the nodes fall into two sides that hear only from each other.
//! The sides take turns, and each runs two link latencies at a time: one to draw level with the
//! other, and one beyond, which nothing that the other has yet to send can reach.
//!
//! ```text
//! hosts, spines    |  round 1  |  round 3  |  round 5  |
//! leaves, cores    |  0  |  round 2  |  round 4  |
//! ```

use std::ops::Range;

use spraynet_transport::units::Duration;

use super::arrivals::LONGEST_ROUND;
use crate::topology::{NodeId, Topology};
use crate::{Scenario, Time};

/// Keeps what one round holds, in frames and in samples, within bounds on very long links.
const MAX_STRIDE: Duration = Duration::from_micros(16);
const _: () = assert!(2 * MAX_STRIDE.picos() <= LONGEST_ROUND);

pub(crate) type Round = u64;

/// The parity of the rounds in which a node runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Leaves = 0,
    Hosts = 1,
}

impl Side {
    pub(super) fn of(node: NodeId, topology: &Topology) -> Self {
        if topology.tier(node).is_multiple_of(2) { Self::Hosts } else { Self::Leaves }
    }

    #[inline]
    pub(super) fn running_in(round: Round) -> Self {
        if round.is_multiple_of(2) { Self::Leaves } else { Self::Hosts }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Grid {
    /// From the start of a round to that of the next: half a round.
    stride: Time,
}

impl Grid {
    /// What passes within one side, over a link or as a trigger, must take a whole round.
    pub(super) fn new(scenario: &Scenario) -> Self {
        let topology = scenario.fabric.topology();
        let links = topology.links().iter().map(|link| {
            let is_within = Side::of(link.lower, topology) == Side::of(link.upper, topology);
            if is_within { link.latency / 2 } else { link.latency }
        });
        let triggers = scenario.jobs.iter().filter_map(|job| {
            let default = || job.schedule.has_triggers().then(|| scenario.fabric.least_latency());
            Some(job.trigger_delay.or_else(default)? / 2)
        });
        Self { stride: links.chain(triggers).fold(MAX_STRIDE, Ord::min).picos().max(1) }
    }

    /// How long a round is.
    pub(super) fn length(self) -> Time {
        2 * self.stride
    }

    /// The round of `side` that holds `at`, and its start.
    #[inline(always)]
    pub(super) fn locate(self, side: Side, at: Time) -> (Round, Time) {
        let earlier = at / self.stride;
        let round = earlier + ((earlier ^ side as u64) & 1);
        (round, round.saturating_sub(1) * self.stride)
    }

    #[inline]
    pub(super) fn start(self, round: Round) -> Time {
        round.saturating_sub(1).saturating_mul(self.stride)
    }

    #[inline]
    pub(super) fn span(self, round: Round) -> Range<Time> {
        self.start(round)..(round + 1) * self.stride
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_crosses_a_link_lands_in_a_later_round() {
        let grid = Grid { stride: 7 };
        for (side, other) in [(Side::Hosts, Side::Leaves), (Side::Leaves, Side::Hosts)] {
            for at in 0..100 {
                let (round, start) = grid.locate(side, at);
                assert_eq!(start, grid.start(round));
                assert!(Side::running_in(round) == side && grid.span(round).contains(&at));
                assert!(
                    grid.locate(other, at + 7).0 > round && grid.locate(side, at + 14).0 > round
                );
            }
        }
    }
}
