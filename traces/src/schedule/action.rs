//! What a runner asks of its back end, and how an operation is named to the user.

use std::fmt;

use spraynet_transport::units::Duration;

use crate::collectives::Kind;

/// A participant in a schedule, counted from 0.
pub type Rank = u32;

/// Names an operation within one runner. The value fits in 48 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(pub u64);

/// Names a counter of signals within one runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SignalId(pub u32);

/// An operation for the back end to carry out.
///
/// A sender, a receiver and a channel make one connection. Its sends match its receives in the
/// order in which the runners give them. No rank sends to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sends a message. It finishes when all of it is acknowledged.
    Send {
        /// The receiver.
        to: Rank,
        /// Tells apart the connections of one pair of ranks.
        channel: u32,
        /// The payload, which may be empty.
        bytes: u64,
        /// No later send uses this connection. Earlier ones may still be running.
        last: bool,
    },
    /// Receives a message. It finishes when all of it has arrived.
    Receive {
        /// The sender.
        from: Rank,
        /// Tells apart the connections of one pair of ranks.
        channel: u32,
        /// The payload of the matching send.
        bytes: u64,
        /// No later receive uses this connection. Earlier ones may still be running.
        last: bool,
    },
    /// Takes this long.
    Compute(Duration),
    /// Finishes this long after the start of the job, or at once if that has passed.
    WaitUntil(Duration),
    /// A dependency that no packet carries. The back end hands it to the target's runner, which may
    /// be this one, and does not report it as finished.
    Signal {
        /// The target.
        to: Rank,
        /// What to pass to the target's [`Runner::signal`](crate::Runner::signal).
        signal: SignalId,
    },
}

/// An operation that has not become ready. It displays as a sentence that says what it waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// What the operation would do.
    pub action: Action,
    pub(super) name: String,
    pub(super) cause: String,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} waits for {}", self.name, self.cause)
    }
}

/// How the source of a schedule refers to a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Label {
    None,
    Id(u32),
    Line(u32),
    Node(u32),
    Step(u32),
    /// The operation stands for a whole collective.
    Call(Kind),
}

impl Label {
    /// Names the operation in which `rank` carries out `action`.
    pub(super) fn describe(self, rank: Rank, action: Action) -> String {
        let flow = |from: Rank, to: Rank| match self {
            Self::None => format!("flow {from}->{to}"),
            Self::Id(id) => format!("flow {id} ({from}->{to})"),
            Self::Line(line) => format!("the flow on line {line} ({from}->{to})"),
            Self::Node(id) => format!("the flow of node {id} ({from}->{to})"),
            Self::Step(step) => format!("step {step} ({from}->{to})"),
            Self::Call(kind) => format!("the {} at rank {rank}", kind.name()),
        };
        match action {
            _ if matches!(self, Self::Call(_)) => flow(rank, rank),
            Action::Send { to, .. } => flow(rank, to),
            Action::Receive { from, .. } => format!("the receipt of {}", flow(from, rank)),
            Action::Compute(time) => format!("a computation of {time} at rank {rank}"),
            Action::WaitUntil(time) => format!("the start time {time}"),
            Action::Signal { to, .. } => format!("a signal from rank {rank} to rank {to}"),
        }
    }
}
