//! All-reduce by recursive halving and doubling (Rabenseifner).
//!
//! The nearest ranks exchange the most data. If the ranks are no power of two in number, the
//! surplus ones hand their buffer to a neighbour first, and get the result from it last.
//! A channel has one block that sends and one that receives.

use std::sync::Arc;

use super::pieces::Span;
use crate::Rank;
use crate::schedule::blocks::{Buffer, Peer, Program, Step, Steps, Tally};

#[derive(Debug)]
pub(super) struct HalvingDoubling {
    /// Two or more.
    pub(super) ranks: u32,
    pub(super) size: u64,
    pub(super) channels: u32,
    pub(super) chunk: u64,
}

/// One exchange with a partner. Its send waits for all that earlier rounds receive.
struct Round {
    partner: Rank,
    sends: Option<Span>,
    receives: Option<Span>,
    /// What arrives is added to what the rank has.
    reduces: bool,
}

impl HalvingDoubling {
    fn rounds(&self, rank: Rank, channel: u32) -> Vec<Round> {
        let all = Span::whole(self.size).part(self.channels, channel);
        let levels = self.ranks.ilog2();
        let surplus = self.ranks - (1 << levels);
        let round = |partner, sends, receives, reduces| Round { partner, sends, receives, reduces };
        let is_paired = rank < 2 * surplus;
        if is_paired && rank % 2 == 1 {
            return vec![
                round(rank - 1, Some(all), None, true),
                round(rank - 1, None, Some(all), false),
            ];
        }
        let mut rounds = Vec::new();
        rounds.extend(is_paired.then(|| round(rank + 1, None, Some(all), true)));
        let corner = if is_paired { rank / 2 } else { rank - surplus };
        let mut kept = all;
        for level in 0..levels {
            let (other, side) = (corner ^ 1 << level, corner >> level & 1);
            let given = kept.part(2, 1 - side);
            kept = kept.part(2, side);
            rounds.push(round(other + other.min(surplus), Some(given), Some(kept), true));
        }
        let back = rounds.iter().rev().map(|it| round(it.partner, it.receives, it.sends, false));
        let back: Vec<_> = back.collect();
        rounds.extend(back);
        rounds
    }
}

impl Program for HalvingDoubling {
    fn ranks(&self) -> u32 {
        self.ranks
    }

    fn blocks(&self, _: Rank) -> u32 {
        2 * self.channels
    }

    fn steps(self: Arc<Self>, rank: Rank, block: u32) -> Steps {
        let (channel, is_sender, chunk) = (block / 2, block.is_multiple_of(2), self.chunk);
        let mut received = 0;
        Box::new(self.rounds(rank, channel).into_iter().flat_map(move |round| {
            let after = Some((block + 1, received));
            let latest = if received == 0 { Buffer::Input } else { Buffer::Output };
            received += round.receives.map_or(0, |span| span.chunk_count(chunk) as u32);
            let peer = Some(Peer { rank: round.partner, channel });
            let span = if is_sender { round.sends } else { round.receives };
            span.into_iter().flat_map(move |span| span.chunks(chunk)).map(move |span| {
                let own = (is_sender || round.reduces).then_some(latest.at(span.start));
                let step = Step { sources: [own, None], len: span.len, ..Step::default() };
                match is_sender {
                    true => Step { send: peer, after, ..step },
                    false => {
                        Step { receive: peer, target: Some(Buffer::Output.at(span.start)), ..step }
                    }
                }
            })
        }))
    }

    fn census(self: Arc<Self>, tally: Tally) {
        for rank in 0..self.ranks {
            let rounds = (0..self.channels).flat_map(|channel| self.rounds(rank, channel));
            for span in rounds.filter_map(|round| round.sends) {
                span.count_chunks(self.chunk, 1, tally);
            }
        }
    }
}
