//! The workloads whose flows start by the clock: Poisson arrivals, on/off, periodic incasts.

use std::path::PathBuf;

use spraynet_files::config::Problem;
use spraynet_sim::topology::{NodeId, Topology};
use spraynet_traces::traffic::{Sizes, on_off, parse_cdf, periodic_incast, poisson};
use spraynet_traces::{Schedule, WorkloadError};
use spraynet_transport::units::{Duration, Rate};
use spraynet_transport::{Network, wire};

use super::inputs::{Format, in_file, warnings_of};
use super::{Draft, Stream};
use crate::config::Share;

const DEFAULT_LOAD: f64 = 0.5;
const DEFAULT_DURATION: Duration = Duration::from_millis(10);
const DEFAULT_ON_AND_OFF: Duration = Duration::from_micros(100);
/// Each flow that waits has a connection, so this many take gigabytes.
const MOST_WAITING_FLOWS: f64 = 1e6;
/// For traffic with no end, as a multiple of what a link carries.
const MOST_OVERLOAD: f64 = 2.0;

/// What the links of a job are asked to carry.
struct Offer {
    /// The key to change.
    key: &'static str,
    mean_bytes: f64,
    /// Of its rate, in payload, for each link that gets an equal share of the flows.
    loads: Vec<f64>,
}

impl Draft<'_> {
    pub(super) fn poisson(&mut self, rates: Vec<Rate>) -> Result<Schedule, Problem> {
        let sizes = self.sizes()?;
        let Share(load) = *self.job.load.get_or_insert(Share(DEFAULT_LOAD));
        let duration = self.duration()?;
        let warmup = *self.job.warmup.get_or_insert(duration.unwrap_or_default() / 10);
        let offer =
            Offer { key: "load", mean_bytes: sizes.mean(), loads: all_to_all(&rates, load) };
        let (span, seed) = (duration.map(|it| warmup + it), self.rng(Stream::Workload));
        self.checked(poisson(rates, sizes, load, span, seed), &offer)
    }

    pub(super) fn on_off(&mut self, rates: Vec<Rate>) -> Result<Schedule, Problem> {
        let on = *self.job.on.get_or_insert(DEFAULT_ON_AND_OFF);
        let off = *self.job.off.get_or_insert(DEFAULT_ON_AND_OFF);
        self.require_time("on", on)?;
        let slowest = rates.iter().min().map_or(0, |rate| rate.bps());
        let mean_bytes = slowest as f64 / 8.0 * on.as_secs();
        let loads = all_to_all(&rates, on.as_secs() / (on + off).as_secs());
        let offer = Offer { key: "on", mean_bytes, loads };
        let span = self.duration()?;
        self.checked(on_off(rates, on, off, span, self.rng(Stream::Workload)), &offer)
    }

    /// `rates` has one for each rank.
    pub(super) fn periodic_incast(
        &mut self,
        rates: &[Rate],
        senders: u32,
        bytes: u64,
        period: Duration,
    ) -> Result<Schedule, Problem> {
        self.require_time("period", period)?;
        let mean_bytes = bytes.max(1) as f64;
        let share = |rate: &Rate| mean_bytes / (rate.bps() as f64 / 8.0 * period.as_secs());
        let sending = rates.iter().rev().take(senders as usize).map(share);
        let load = sending.fold(f64::from(senders) * share(&rates[0]), f64::max);
        let offer = Offer { key: "period", mean_bytes, loads: vec![load] };
        let span = self.duration()?;
        self.checked(periodic_incast(rates.len() as u32, senders, bytes, period, span), &offer)
    }

    /// `None` for a background job that goes on until the others end.
    fn duration(&mut self) -> Result<Option<Duration>, Problem> {
        if !self.job.is_background() {
            self.job.duration.get_or_insert(DEFAULT_DURATION);
        }
        self.job.duration.iter().try_for_each(|&time| self.require_time("duration", time))?;
        Ok(self.job.duration)
    }

    fn require_time(&self, key: &str, time: Duration) -> Result<(), Problem> {
        match time {
            Duration::ZERO => {
                Err(self.blame(&format!("workload.{key}"), &"expected a time above 0"))
            }
            _ => Ok(()),
        }
    }

    fn sizes(&mut self) -> Result<Sizes, Problem> {
        // As with `kind` and `file`, one from the command line replaces the config's other.
        let is_flag = |key| self.tree.place_of(key).is_argument();
        if self.job.size.is_some() && self.job.cdf.is_some() {
            match (is_flag("workload.size"), is_flag("workload.cdf")) {
                (true, false) => self.job.cdf = None,
                (false, true) => self.job.size = None,
                _ => {
                    let problem = Problem::new("the workload has both a `cdf` and a `size`");
                    return Err(self
                        .tree
                        .blame("workload.size", problem.cure("keep one of the two")));
                }
            }
        }
        if let Some(size) = self.job.size {
            return Sizes::fixed(size.0).map_err(|message| self.blame("workload.size", &message));
        }
        let path = self.job.cdf.get_or_insert_with(|| PathBuf::from(Sizes::DEFAULT)).clone();
        if let Some(shipped) = path.to_str().and_then(Sizes::named) {
            return Ok(shipped);
        }
        let input = self.shared.inputs.open(&self.tree, &path, Format::Cdf).map_err(|problem| {
            let names: Vec<_> = Sizes::names().collect();
            problem.note(format!("`cdf` takes a file, or one of {}", names.join(", ")))
        })?;
        let mut warnings = Vec::new();
        let sizes = parse_cdf(input.source.text(), &mut warnings);
        self.warnings.extend(warnings_of(&input.source, &warnings));
        self.job.cdf = Some(input.stored_path());
        sizes.map_err(|error| in_file(&input.source, error))
    }

    /// Flows that arrive faster than a link can carry them pile up without bound.
    fn checked(
        &mut self,
        schedule: Result<Schedule, WorkloadError>,
        offer: &Offer,
    ) -> Result<Schedule, Problem> {
        let schedule = schedule.map_err(|it| self.blame(&format!("workload.{}", it.key()), &it))?;
        let payload = f64::from(self.config.transport_of(&self.job).payload());
        let headers = f64::from(Network::IPV4_OVERHEAD + wire::DATA_HEADER);
        let with_headers = 1.0 + headers / offer.mean_bytes.min(payload);
        let loads = offer.loads.iter().map(|load| load * with_headers);
        let load = loads.clone().fold(0.0, f64::max);
        if load > 1.0 {
            let cause = format!(
                "with headers this traffic is {:.0}% of what a host's link carries, so flows pile up",
                100.0 * load
            );
            let problem = Problem::new(cause).cure("offer less, or use larger flows");
            let problem = self.tree.blame(&format!("workload.{}", offer.key), problem);
            let excess: f64 = loads.map(|load| 1.0 - 1.0 / load.max(1.0)).sum();
            let waiting_share = excess / offer.loads.len() as f64;
            let is_hopeless = match self.job.duration {
                Some(_) => schedule.flows() as f64 * waiting_share > MOST_WAITING_FLOWS,
                None => load > MOST_OVERLOAD,
            };
            if is_hopeless {
                return Err(problem.note("they would not fit in memory"));
            }
            self.warnings.push(problem);
        }
        Ok(schedule)
    }
}

/// The load on the fuller way of each rank's link, if each sends at `load` and evenly to the others.
fn all_to_all(rates: &[Rate], load: f64) -> Vec<f64> {
    let rates = rates.iter().map(|rate| rate.bps() as f64);
    let (sum, others) = (rates.clone().sum::<f64>(), rates.len() as f64 - 1.0);
    rates.map(|own| load * ((sum - own) / others / own).max(1.0)).collect()
}

/// For ranks on these hosts, the share that each has of its host's links.
pub(super) fn link_rates(topology: &Topology, hosts: &[NodeId], ranks_per_host: u32) -> Vec<Rate> {
    let rate = |&host: &NodeId| {
        let link = topology.links()[topology.ports(topology.nic_node(host, 0))[0].link as usize];
        let all = link.rate.bps().saturating_mul(topology.nics().into());
        Rate::from_bps(all.div_ceil(ranks_per_host.into()))
    };
    hosts.iter().map(rate).collect()
}
