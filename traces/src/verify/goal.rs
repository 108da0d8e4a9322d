//! What each rank of a collective starts with, and what it must end with.

use super::memory::{RankSet, Sum};
use crate::Rank;
use crate::collectives::{Kind, Shares, Span};
use crate::schedule::blocks::{Buffer, Place};

/// A collective's definition for one size. Lengths are in the unit of the program's steps.
#[derive(Clone, Debug)]
pub(crate) struct Goal {
    /// `None` asks only that the program ends.
    kind: Option<Kind>,
    shares: Shares,
    root: Rank,
    /// Input and output overlap, as NCCL defines it.
    is_in_place: bool,
}

impl Goal {
    /// `size` is as in nccl-tests.
    pub(crate) fn new(kind: Kind, ranks: u32, size: u64, root: Rank, is_in_place: bool) -> Self {
        Self::with_shares(kind, Shares::even(ranks, size), root, is_in_place)
    }

    pub(crate) fn with_shares(kind: Kind, shares: Shares, root: Rank, is_in_place: bool) -> Self {
        Self { kind: Some(kind), shares, root, is_in_place }
    }

    /// For a collective whose result is not known.
    pub(crate) fn any_result(ranks: u32) -> Self {
        Self { kind: None, shares: Shares::even(ranks, 0), root: 0, is_in_place: false }
    }

    /// The scratch buffer has no end.
    pub(super) fn len(&self, rank: Rank, buffer: Buffer) -> u64 {
        let share = self.shares.of(rank).len;
        let Some(kind) = self.kind.filter(|_| buffer != Buffer::Scratch) else { return u64::MAX };
        match (buffer, kind) {
            (Buffer::Input, Kind::AllGather | Kind::Gather) => share,
            (Buffer::Output, Kind::ReduceScatter | Kind::Scatter) => share,
            (_, Kind::AllToAll) if self.shares.is_reversed == (buffer == Buffer::Input) => {
                share * u64::from(self.shares.ranks)
            }
            _ => self.shares.size,
        }
    }

    /// The memory that `place` stands for. In place, the shorter buffer is a part of the longer.
    pub(super) fn locate(&self, rank: Rank, place: Place) -> Place {
        let Some(kind) = self.kind.filter(|_| self.is_in_place) else { return place };
        let in_share = place.offset.saturating_add(self.shares.of(rank).start);
        match (place.buffer, kind) {
            (Buffer::Input, Kind::AllGather | Kind::Gather) => Buffer::Output.at(in_share),
            (Buffer::Output, Kind::ReduceScatter | Kind::Scatter) => Buffer::Input.at(in_share),
            (Buffer::Input, Kind::ReduceScatter | Kind::Scatter) => place,
            (Buffer::Input, _) => Buffer::Output.at(place.offset),
            _ => place,
        }
    }

    /// What the output of `rank` must hold.
    pub(super) fn result(&self, rank: Rank) -> Vec<(Span, Sum)> {
        let (ranks, own, root) = (self.shares.ranks, self.shares.of(rank), self.root);
        let all = Span::whole(self.len(rank, Buffer::Output));
        let of = |rank, origin| Sum { ranks: RankSet::one(rank), origin };
        let of_all = |origin| Sum { ranks: RankSet::all(ranks), origin };
        let previous = (rank + ranks - 1) % ranks;
        let Some(kind) = self.kind else { return Vec::new() };
        match kind {
            Kind::Reduce | Kind::Gather if rank != root => Vec::new(),
            Kind::Send if previous != root => Vec::new(),
            Kind::AllReduce | Kind::Reduce => vec![(all, of_all(0))],
            Kind::ReduceScatter => vec![(all, of_all(own.start))],
            Kind::Broadcast => vec![(all, of(root, 0))],
            Kind::Scatter => vec![(all, of(root, own.start))],
            Kind::SendRecv | Kind::Send => vec![(all, of(previous, 0))],
            Kind::AllGather | Kind::Gather => {
                (0..ranks).map(|from| (self.shares.of(from), of(from, 0))).collect()
            }
            Kind::AllToAll => {
                let part = |from| {
                    let [source, target] = self.shares.exchange(from, rank);
                    (target, of(from, source.start))
                };
                (0..ranks).map(part).collect()
            }
        }
    }
}
