//! Messages from one rank to another, a fixed number in flight, as bandwidth benchmarks send them.

use std::sync::Arc;

use super::{CollectiveError, MAX_SIZE};
use crate::schedule::Totals;
use crate::schedule::blocks::{Framing, Kernel, Peer, Program, Step, Steps, Tally};
use crate::{Rank, Schedule};

/// The largest window of a stream.
const MAX_WINDOW: u32 = 4096;
/// The most messages of a stream.
const MAX_MESSAGES: u32 = 1 << 30;

/// A stream. It is no kernel of NCCL's, so it costs a GPU nothing.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// Of the whole job.
    pub ranks: u32,
    /// The sender and the receiver.
    pub pair: [Rank; 2],
    /// Of each message.
    pub size: u64,
    /// How many are sent.
    pub messages: u32,
    /// How many may be unacknowledged.
    pub window: u32,
}

impl Stream {
    /// Checks the numbers.
    pub fn schedule(self) -> Result<Schedule, CollectiveError> {
        let Self { ranks, pair: [from, to], size, messages, window } = self;
        if ranks < 2 {
            return Err(CollectiveError::new(
                "hosts",
                "a stream needs two ranks, and there is one",
            ));
        }
        if from == to || from.max(to) >= ranks {
            let cause = format!("pair is [{from}, {to}]; name two different ranks below {ranks}");
            return Err(CollectiveError::new("pair", cause));
        }
        CollectiveError::check_count("window", window, MAX_WINDOW)?;
        CollectiveError::check_count("messages", messages, MAX_MESSAGES)?;
        let kernel = Kernel {
            program: Arc::new(self),
            members: (0..ranks).collect(),
            first_channel: 0,
            framing: Framing::NONE,
            costs: None,
        };
        let totals = kernel.totals().filter(|_| size <= MAX_SIZE);
        let totals = totals.ok_or(CollectiveError::size(size))?;
        let totals = Totals { bus_factor: Some(1.0), repeats: Some(messages), ..totals };
        Ok(Schedule::from_kernel(Arc::new(kernel), totals))
    }
}

impl Program for Stream {
    fn ranks(&self) -> u32 {
        self.ranks
    }

    fn blocks(&self, rank: Rank) -> u32 {
        self.pair.contains(&rank).into()
    }

    fn steps(self: Arc<Self>, rank: Rank, _: u32) -> Steps {
        let [from, to] =
            self.pair.map(|end| (end != rank).then_some(Peer { rank: end, channel: 0 }));
        Box::new((1..=self.messages).map(move |count| Step {
            receive: from,
            send: to,
            len: self.size,
            closes: count == self.messages,
            ..Step::default()
        }))
    }

    fn window(&self) -> u32 {
        self.window
    }

    fn census(self: Arc<Self>, tally: Tally) {
        tally(self.size, self.messages.into());
    }
}
