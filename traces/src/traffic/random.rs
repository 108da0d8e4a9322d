//! Traffic that is drawn at random. Each flow goes to any other rank with equal chance.

use spraynet_transport::Rng;
use spraynet_transport::units::{Duration, Rate};

use super::Sizes;
use crate::generators::check_ranks;
use crate::schedule::Totals;
use crate::schedule::arrivals::{Arrival, Arrivals, Traffic};
use crate::{Rank, Schedule, WorkloadError};

/// Each rank starts flows at random for as long as `span`, with payload for `load` of its rate.
pub fn poisson(
    rates: Vec<Rate>,
    sizes: Sizes,
    load: f64,
    span: Option<Duration>,
    rng: Rng,
) -> Result<Schedule, WorkloadError> {
    Random { rates, span, rng, process: Process::Poisson { sizes, load } }.schedule()
}

/// Each rank is on and off in turn, for exponential times with these means. When it comes on, it
/// starts a flow that would last as long at its rate.
pub fn on_off(
    rates: Vec<Rate>,
    on: Duration,
    off: Duration,
    span: Option<Duration>,
    rng: Rng,
) -> Result<Schedule, WorkloadError> {
    let process = Process::OnOff { on: on.as_secs(), off: off.as_secs() };
    Random { rates, span, rng, process }.schedule()
}

#[derive(Debug)]
struct Random {
    /// By rank.
    rates: Vec<Rate>,
    span: Option<Duration>,
    rng: Rng,
    process: Process,
}

/// Times are in seconds, and rates in bytes per second.
#[derive(Clone, Debug)]
enum Process {
    Poisson { sizes: Sizes, load: f64 },
    OnOff { on: f64, off: f64 },
}

impl Process {
    /// The mean size of a flow, and the mean time from one to the next.
    fn means(&self, rate: f64) -> (f64, f64) {
        match *self {
            Self::Poisson { ref sizes, load } => (sizes.mean(), sizes.mean() / (load * rate)),
            Self::OnOff { on, off } => (on * rate, on + off),
        }
    }
}

impl Random {
    fn schedule(self) -> Result<Schedule, WorkloadError> {
        let ranks = self.rates.len() as u32;
        check_ranks(ranks)?;
        let (mut flows, mut bytes) = (0.0, 0.0);
        for rank in 0..ranks {
            let (size, gap) = self.process.means(self.rate(rank));
            let count = self.span.unwrap_or_default().as_secs() / gap;
            (flows, bytes) = (flows + count, bytes + count * size);
        }
        let (flows, bytes) = (flows.round() as u64, bytes as u64);
        Ok(Schedule::from_traffic(self, Totals { ranks, flows, bytes, ..Totals::default() }))
    }

    fn rate(&self, rank: Rank) -> f64 {
        self.rates[rank as usize].bps() as f64 / 8.0
    }
}

impl Traffic for Random {
    fn arrivals(&self, rank: Rank) -> Arrivals {
        let (process, rate, others) = (self.process.clone(), self.rate(rank), self.rates.len() - 1);
        let (end, (_, gap)) = (self.span.unwrap_or(Duration::MAX), process.means(rate));
        let mut rng = self.rng.derive(rank.into());
        // Exponential times have no memory, so each rank begins as it would be long after a start.
        let mut at = picos(match process {
            Process::Poisson { .. } => exponential(gap, &mut rng),
            Process::OnOff { on, .. } if rng.chance(on / gap) => 0.0,
            Process::OnOff { off, .. } => exponential(off, &mut rng),
        });
        Box::new(std::iter::from_fn(move || {
            let other = rng.below(others as u64) as Rank;
            let (bytes, until_next) = match process {
                Process::Poisson { ref sizes, .. } => {
                    (sizes.draw(&mut rng), exponential(gap, &mut rng))
                }
                Process::OnOff { on, off } => {
                    let on = exponential(on, &mut rng);
                    ((on * rate).ceil() as u64, on + exponential(off, &mut rng))
                }
            };
            let arrival = Arrival { at, to: other + Rank::from(other >= rank), bytes };
            at += picos(until_next);
            (arrival.at < end).then_some(arrival)
        }))
    }
}

/// Infinite if `mean` is, as the gap is at no load.
fn exponential(mean: f64, rng: &mut Rng) -> f64 {
    -mean * (rng.fraction() + f64::EPSILON / 4.0).ln().min(-f64::EPSILON)
}

fn picos(seconds: f64) -> Duration {
    Duration::from_picos((seconds * 1e12).round() as u64)
}
