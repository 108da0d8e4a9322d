//! Open-loop traffic, made as it is needed. Each rank draws from a generator of its own.

use spraynet_transport::units::Duration;

use crate::generators::check_senders;
use crate::schedule::Totals;
use crate::schedule::arrivals::{Arrival, Arrivals, Traffic};
use crate::{Rank, Schedule, WorkloadError};

/// An [`incast`](crate::incast) at the start and after every `period`, for as long as `span`.
///
/// # Panics
/// If `period` is zero.
pub fn periodic_incast(
    ranks: u32,
    senders: u32,
    bytes: u64,
    period: Duration,
    span: Option<Duration>,
) -> Result<Schedule, WorkloadError> {
    check_senders(ranks, senders)?;
    let rounds = span.map(|span| span.picos().div_ceil(period.picos()));
    let flows = rounds.unwrap_or(0).saturating_mul(senders.into());
    let totals = Totals { ranks, flows, bytes: flows.saturating_mul(bytes), ..Totals::default() };
    let incast = PeriodicIncast { first_sender: ranks - senders, bytes, period, rounds };
    Ok(Schedule::from_traffic(incast, totals))
}

#[derive(Debug)]
struct PeriodicIncast {
    first_sender: Rank,
    bytes: u64,
    period: Duration,
    rounds: Option<u64>,
}

impl Traffic for PeriodicIncast {
    fn arrivals(&self, rank: Rank) -> Arrivals {
        let Self { first_sender, bytes, period, rounds } = *self;
        let rounds = if rank < first_sender { 0 } else { rounds.unwrap_or(u64::MAX) };
        Box::new((0..rounds).map(move |round| Arrival { at: period * round, to: 0, bytes }))
    }
}
