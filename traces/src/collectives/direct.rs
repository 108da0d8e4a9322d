//! Collectives made of sends and receives: all-to-all, gather, scatter and send/receive.
//!
//! In round d a rank sends to the rank d places after it and receives from the one d places before,
//! so no two ranks aim at one receiver. Blocks take the rounds in turn, each one peer at a time,
//! which bounds how many connections are open.

use std::ops::Range;
use std::sync::Arc;

use super::Kind;
use super::pieces::{Shares, Span};
use crate::Rank;
use crate::schedule::blocks::{Buffer, Peer, Program, Step, Steps, Tally};

#[derive(Debug)]
pub(super) struct Direct {
    pub(super) kind: Kind,
    pub(super) shares: Shares,
    pub(super) root: Rank,
    /// For each peer.
    pub(super) channels: u32,
    /// How many transfers a rank sends at once, counting each channel of a peer as one.
    pub(super) at_once: u32,
    pub(super) chunk: u64,
}

impl Direct {
    fn rounds(&self) -> Range<u32> {
        if matches!(self.kind, Kind::SendRecv | Kind::Send) { 1..2 } else { 0..self.ranks() }
    }

    fn senders(&self) -> u32 {
        self.at_once.min(self.rounds().len() as u32 * self.channels)
    }

    /// What `from` has for `to`: a span of its input, and where that goes in the output.
    fn transfer(&self, from: Rank, to: Rank) -> Option<(Span, u64)> {
        let (all, is_from_root) = (Span::whole(self.shares.size), from == self.root);
        match self.kind {
            Kind::SendRecv => Some((all, 0)),
            Kind::Send => is_from_root.then_some((all, 0)),
            Kind::Scatter => is_from_root.then(|| (self.shares.of(to), 0)),
            Kind::Gather => {
                let share = self.shares.of(from);
                (to == self.root).then_some((Span::whole(share.len), share.start))
            }
            _ => {
                let [source, target] = self.shares.exchange(from, to);
                Some((source, target.start))
            }
        }
    }

    /// The steps of one channel in one round.
    fn turn(
        &self,
        rank: Rank,
        turn: u32,
        sends: bool,
    ) -> Option<impl Iterator<Item = Step> + use<>> {
        let (round, channel) = (self.rounds().start + turn / self.channels, turn % self.channels);
        let ranks = self.ranks();
        let other = (if sends { rank + round } else { rank + ranks - round }) % ranks;
        let (all, target) =
            if sends { self.transfer(rank, other) } else { self.transfer(other, rank) }?;
        let (part, peer) = (all.part(self.channels, channel), Peer { rank: other, channel });
        let is_copy = other == rank;
        let step = move |span: Span| Step {
            receive: (!sends).then_some(peer),
            sources: [sends.then_some(Buffer::Input.at(span.start)), None],
            target: (is_copy || !sends).then(|| Buffer::Output.at(target + span.start - all.start)),
            send: (sends && !is_copy).then_some(peer),
            len: span.len,
            opens: span.start == part.start,
            closes: span.range().end == part.range().end,
            ..Step::default()
        };
        (sends || !is_copy).then(|| part.chunks(self.chunk).map(step))
    }
}

impl Program for Direct {
    fn ranks(&self) -> u32 {
        self.shares.ranks
    }

    fn blocks(&self, _: Rank) -> u32 {
        2 * self.senders()
    }

    fn steps(self: Arc<Self>, rank: Rank, block: u32) -> Steps {
        let turns = block / 2..self.rounds().len() as u32 * self.channels;
        let turns = turns.step_by(self.senders() as usize);
        Box::new(
            turns.filter_map(move |turn| self.turn(rank, turn, block.is_multiple_of(2))).flatten(),
        )
    }

    fn census(self: Arc<Self>, tally: Tally) {
        let ranks = self.ranks();
        for rank in 0..ranks {
            // A transfer that `rank` stands for, and how many are like it.
            let (from, to, times) = match self.kind {
                Kind::SendRecv | Kind::Send => (rank, (rank + 1) % ranks, u32::from(ranks > 1)),
                Kind::Scatter => (self.root, rank, u32::from(rank != self.root)),
                Kind::Gather => (rank, self.root, u32::from(rank != self.root)),
                _ => (rank, rank, ranks - 1),
            };
            let Some((all, _)) = self.transfer(from, to) else { continue };
            for channel in 0..self.channels {
                all.part(self.channels, channel).count_chunks(self.chunk, times.into(), tally);
            }
        }
    }
}
