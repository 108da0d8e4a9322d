//! Collectives on rings, with one thread block for each channel.

use std::sync::Arc;

use super::pieces::{Shares, Span};
use super::rings::Ring;
use super::{Kind, Slicing};
use crate::Rank;
use crate::schedule::blocks::{Buffer, Peer, Place, Program, Step, Steps, Tally};

/// A buffer that holds a collective's data from `first` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct View {
    pub(super) buffer: Buffer,
    pub(super) first: u64,
}

impl View {
    pub(super) fn whole(buffer: Buffer) -> Self {
        Self { buffer, first: 0 }
    }

    fn at(self, offset: u64) -> Place {
        self.buffer.at(offset - self.first)
    }
}

/// An all-reduce, or its first half (reduce-scatter) or second (all-gather), around one ring.
///
/// Each position owns a region. One chunk of each region goes round, and then the next chunks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    pub(super) kind: Kind,
    pub(super) ranks: u32,
    /// The length of the longest region.
    pub(super) longest: u64,
    pub(super) slicing: Slicing,
}

/// One rank's part in a pass.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub(super) position: u32,
    pub(super) previous: Peer,
    pub(super) next: Peer,
    pub(super) source: View,
    pub(super) target: View,
}

impl Pass {
    /// The first and last stage. A chunk is at its owner, fully reduced, in stage `ranks - 1`.
    fn stages(self) -> (u32, u32) {
        let owned = self.ranks - 1;
        match self.kind {
            Kind::ReduceScatter => (0, owned),
            Kind::AllGather => (owned, 2 * owned),
            _ => (0, 2 * owned),
        }
    }

    fn loops(self) -> u64 {
        Span::whole(self.longest).chunk_count(self.slicing.chunk)
    }

    pub(super) fn steps<R: Fn(u32) -> Span>(
        self,
        seat: Seat,
        region: R,
    ) -> impl Iterator<Item = Step> + use<R> {
        let ((first, last), ranks) = (self.stages(), self.ranks);
        let Slicing { chunk, slices } = self.slicing;
        let per_loop = u64::from((last - first + 1) * slices);
        (0..self.loops() * per_loop).map(move |index| {
            let (lap, index) = (index / per_loop, (index % per_loop) as u32);
            let stage = first + index / slices;
            let owner = (seat.position + 2 * ranks - 1 - stage) % ranks;
            let span = region(owner).chunk(chunk, lap).part(slices, index % slices);
            Step {
                receive: (stage > first).then_some(seat.previous),
                sources: [(stage < ranks).then(|| seat.source.at(span.start)), None],
                target: (stage + 1 >= ranks).then(|| seat.target.at(span.start)),
                send: (stage < last).then_some(seat.next),
                len: span.len,
                ..Step::default()
            }
        })
    }

    /// Counts the messages that carry one region, on each of `rings` rings.
    pub(super) fn count(self, region: Span, rings: u32, tally: Tally) {
        let ((first, last), Slicing { chunk, slices }) = (self.stages(), self.slicing);
        let hops = u64::from(last - first) * u64::from(rings);
        let mut sliced = |len, count| {
            (0..slices).for_each(|slice| tally(Span::whole(len).part(slices, slice).len, count));
        };
        region.count_chunks(chunk, hops, &mut sliced);
        sliced(0, (self.loops() - region.chunk_count(chunk)) * hops);
    }
}

/// All-reduce, all-gather or reduce-scatter. Each channel carries a part of every share.
#[derive(Debug)]
pub(super) struct Circle {
    /// By channel.
    rings: Vec<Arc<Ring>>,
    shares: Shares,
    pass: Pass,
}

impl Circle {
    pub(super) fn new(kind: Kind, size: u64, rings: Vec<Arc<Ring>>, slicing: Slicing) -> Self {
        let shares = Shares::even(rings[0].len(), size);
        let longest = shares.of(0).part(rings.len() as u32, 0).len;
        Self { pass: Pass { kind, ranks: shares.ranks, longest, slicing }, rings, shares }
    }

    fn region(&self, owner: Rank, channel: u32) -> Span {
        self.shares.of(owner).part(self.rings.len() as u32, channel)
    }
}

impl Program for Circle {
    fn ranks(&self) -> u32 {
        self.shares.ranks
    }

    fn blocks(&self, _: Rank) -> u32 {
        self.rings.len() as u32
    }

    fn steps(self: Arc<Self>, rank: Rank, channel: u32) -> Steps {
        let ring = self.rings[channel as usize].clone();
        let view = |buffer, holds_one_share: bool| View {
            buffer,
            first: if holds_one_share { self.shares.of(rank).start } else { 0 },
        };
        let [previous, next] = ring.neighbours(rank).map(|rank| Peer { rank, channel });
        let seat = Seat {
            position: ring.position(rank),
            previous,
            next,
            source: view(Buffer::Input, self.pass.kind == Kind::AllGather),
            target: view(Buffer::Output, self.pass.kind == Kind::ReduceScatter),
        };
        Box::new(self.pass.steps(seat, move |owner| self.region(ring.rank(owner), channel)))
    }

    fn window(&self) -> u32 {
        self.pass.slicing.window()
    }

    fn census(self: Arc<Self>, tally: Tally) {
        for owner in 0..self.ranks() {
            for channel in 0..self.blocks(owner) {
                self.pass.count(self.region(owner, channel), 1, tally);
            }
        }
    }
}

/// Broadcast or reduce: chunks follow each other along a ring, from the root or towards it.
#[derive(Debug)]
pub(super) struct Chain {
    pub(super) kind: Kind,
    pub(super) size: u64,
    pub(super) root: Rank,
    /// By channel.
    pub(super) rings: Vec<Arc<Ring>>,
    pub(super) chunk: u64,
}

impl Chain {
    fn region(&self, channel: u32) -> Span {
        Span::whole(self.size).part(self.rings.len() as u32, channel)
    }
}

impl Program for Chain {
    fn ranks(&self) -> u32 {
        self.rings[0].len()
    }

    fn blocks(&self, _: Rank) -> u32 {
        self.rings.len() as u32
    }

    fn steps(self: Arc<Self>, rank: Rank, channel: u32) -> Steps {
        let ring = &self.rings[channel as usize];
        let [previous, next] = ring.neighbours(rank);
        let (is_root, reduces) = (rank == self.root, self.kind == Kind::Reduce);
        let (is_first, is_last) =
            if reduces { (previous == self.root, is_root) } else { (is_root, next == self.root) };
        Box::new(self.region(channel).chunks(self.chunk).map(move |span| Step {
            receive: (!is_first).then_some(Peer { rank: previous, channel }),
            sources: [(reduces || is_root).then_some(Buffer::Input.at(span.start)), None],
            target: (!reduces || is_root).then_some(Buffer::Output.at(span.start)),
            send: (!is_last).then_some(Peer { rank: next, channel }),
            len: span.len,
            ..Step::default()
        }))
    }

    fn census(self: Arc<Self>, tally: Tally) {
        for channel in 0..self.blocks(0) {
            self.region(channel).count_chunks(self.chunk, (self.ranks() - 1).into(), tally);
        }
    }
}
