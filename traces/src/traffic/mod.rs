//! Open-loop traffic, made as it is needed. Each rank draws from a generator of its own.

mod ns3;
mod random;
mod sizes;
#[cfg(test)]
mod tests;

pub use ns3::{FlowFile, ListedFlow, looks_like_flows, parse_flows};
pub use random::{on_off, poisson};
pub use sizes::{Sizes, looks_like_cdf, parse_cdf};
use spraynet_transport::units::Duration;

use crate::generators::check_senders;
use crate::schedule::Totals;
use crate::schedule::arrivals::{Arrival, Arrivals, Traffic};
use crate::text::{Line, lines, lines_after_title};
use crate::{Rank, Schedule, WorkloadError};

/// The cells of a line, between spaces or as a spreadsheet saves them. `None` for one that is not a
/// number from 0.
fn numbers<'a>(line: &Line<'a>) -> impl Iterator<Item = Option<f64>> + use<'a> {
    let cells = line.text.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '"'));
    let number = |cell: &str| cell.strip_suffix('%').unwrap_or(cell).parse().ok();
    let is_sound = |number: &f64| number.is_finite() && *number >= 0.0;
    cells.filter(|cell| !cell.is_empty()).map(move |cell| number(cell).filter(is_sound))
}

/// The lines that have a cell, from the first that `is_content` accepts.
fn rows<'a, F: Fn(&Line) -> bool>(
    text: &'a str,
    is_content: F,
    warnings: &mut Vec<String>,
) -> impl Iterator<Item = Line<'a>> + use<'a, F> {
    let mut titles = Vec::new();
    let first = lines_after_title(text, is_content, &mut titles).next().map_or(0, |it| it.number);
    warnings.append(&mut titles);
    lines(text).filter(move |line| line.number >= first && numbers(line).next().is_some())
}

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
