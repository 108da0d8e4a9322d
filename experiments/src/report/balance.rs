//! How the uplinks of a switch share their work: one switch in detail, and all as distributions.

use spraynet_files::results::{Fault, Link, LinkSeries, Record};

use super::cases::group;
use super::heat::spread;

/// Of a line over time. In finer bins, single packets would drown the trend.
pub(super) const MOST_POINTS: usize = 64;
const MOST_LINES: usize = 32;
/// Imbalance is measured in at most this many windows of a run.
pub(super) const WINDOWS: usize = 16;
/// A window counts if the switch sends this share of what it does in its busiest.
const ACTIVE: f64 = 0.25;
const QUANTILES: usize = 101;

/// The recorded uplinks of one switch over time.
#[derive(Clone, Debug)]
pub(super) struct Switch {
    pub(super) name: String,
    pub(super) bin_us: f64,
    pub(super) uplinks: Vec<Uplink>,
}

#[derive(Clone, Debug)]
pub(super) struct Uplink {
    pub(super) name: String,
    pub(super) is_faulty: bool,
    pub(super) percent: Vec<f64>,
    pub(super) queue_bytes: Vec<f64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Imbalance {
    /// Each uplink's load over the mean of its tier, falling, at even ranks.
    pub(super) loads: Vec<f64>,
    /// Of a switch in a window, its busiest less its idlest uplink over their mean. Rising, at
    /// even ranks.
    pub(super) spreads: Vec<f64>,
}

type Recorded<'a> = (&'a Link, &'a LinkSeries);

/// `bins` of the series cover the run.
pub(super) fn of(record: &Record, bins: usize) -> (Option<Switch>, Imbalance) {
    let recorded = record.series.links.iter().map(|series| (&record.links[series.link], series));
    let switches = group(recorded.filter(|(link, _)| link.uplink_tier.is_some()), |it| &it.0.from);
    let spreads = switches.iter().filter(|it| it.len() > 1).flat_map(|it| spreads(it, bins));
    let imbalance = Imbalance {
        loads: quantiles(loads(&record.links)).into_iter().rev().collect(),
        spreads: quantiles(spreads.collect()),
    };
    (Switch::of(record, &switches, bins), imbalance)
}

impl Switch {
    /// The first with a faulty uplink, or else the first that is at least half as busy as any.
    /// So the runs of one scenario mostly show the same.
    fn of(record: &Record, switches: &[Vec<Recorded>], bins: usize) -> Option<Self> {
        let run = &record.summary;
        let faulty: Vec<_> = begun(&run.faults, run.elapsed_us).flat_map(|it| &it.links).collect();
        let is_faulty = |link: &Link| !faulty.is_empty() && faulty.contains(&&link.name());
        let bytes = |switch: &[Recorded]| switch.iter().map(|it| it.0.bytes as f64).sum::<f64>();
        let most = switches.iter().map(|it| bytes(it)).reduce(f64::max).filter(|&it| it > 0.0)?;
        let hit = switches.iter().find(|it| bytes(it) > 0.0 && it.iter().any(|it| is_faulty(it.0)));
        let mut chosen = hit.or(switches.iter().find(|it| bytes(it) >= most / 2.0))?.clone();
        chosen.sort_by_key(|it| !is_faulty(it.0));
        chosen.truncate(MOST_LINES);

        let merged = bins.div_ceil(MOST_POINTS).max(1);
        let (bin, points) = (record.series.bin * merged as u64, bins.div_ceil(merged));
        let uplink = |&(link, series): &Recorded| {
            let percent = |index: usize| {
                let covered = bin.min(run.elapsed() - bin * index as u64);
                let sent = window(&series.bytes, index, merged).fold(0, u64::saturating_add);
                100.0 * link.utilization(sent, covered).min(1.0)
            };
            let queue = |index| window(&series.peak_queue, index, merged).max().unwrap_or(0) as f64;
            Uplink {
                name: link.name(),
                is_faulty: is_faulty(link),
                percent: (0..points).map(percent).collect(),
                queue_bytes: (0..points).map(queue).collect(),
            }
        };
        let uplinks = chosen.iter().map(uplink).collect();
        Some(Self { name: chosen[0].0.from.clone(), bin_us: bin.as_micros(), uplinks })
    }
}

/// The faults that began before `end_us`.
pub(super) fn begun(faults: &[Fault], end_us: f64) -> impl Iterator<Item = &Fault> {
    faults.iter().filter(move |fault| fault.at_us < end_us)
}

fn window(values: &[u64], index: usize, width: usize) -> impl Iterator<Item = u64> {
    values.iter().copied().skip(index * width).take(width)
}

fn load(link: &Link, bytes: f64) -> f64 {
    bytes / link.rate.bps().max(1) as f64
}

fn loads(links: &[Link]) -> Vec<f64> {
    let tiers = group(links.iter().filter(|it| it.uplink_tier.is_some()), |it| it.uplink_tier);
    let of_tier = |tier: &Vec<&Link>| {
        let loads: Vec<_> = tier.iter().map(|link| load(link, link.bytes as f64)).collect();
        let mean = loads.iter().sum::<f64>() / loads.len() as f64;
        loads.into_iter().filter(move |_| mean > 0.0).map(move |load| load / mean)
    };
    tiers.iter().flat_map(of_tier).collect()
}

fn spreads(switch: &[Recorded], bins: usize) -> Vec<f64> {
    let width = bins.div_ceil(WINDOWS).max(1);
    let mean_and_range = |index: usize| {
        let (mut sum, mut least, mut most) = (0.0, f64::MAX, 0.0_f64);
        for (link, series) in switch {
            let load = load(link, window(&series.bytes, index, width).map(|it| it as f64).sum());
            (sum, least, most) = (sum + load, least.min(load), most.max(load));
        }
        (sum / switch.len() as f64, most - least)
    };
    let windows: Vec<_> = (0..bins.div_ceil(width)).map(mean_and_range).collect();
    let least = ACTIVE * windows.iter().map(|it| it.0).fold(0.0, f64::max);
    windows.iter().filter(|it| it.0 > least).map(|(mean, range)| range / mean).collect()
}

fn quantiles(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_unstable_by(f64::total_cmp);
    spread(values.len(), QUANTILES).map(|rank| values[rank]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::fixtures::{Sketch, record};

    /// The eight uplinks of the first tier all leave `leaf7`.
    fn one_leaf() -> Record {
        let mut record = record(&Sketch::of("ecmp", 800));
        record.links[..8]
            .iter_mut()
            .for_each(|link| link.to = std::mem::replace(&mut link.from, "leaf7".into()));
        record
    }

    #[test]
    fn imbalance_is_as_worked_out_by_hand() {
        let (_, Imbalance { loads, spreads }) = of(&one_leaf(), 100);
        assert_eq!((loads.len(), loads[0], loads[15]), (16, 1.6, 0.4));
        // All are full in the first quarter. In the third half are, and the last is too idle to count.
        assert!(
            spreads[0] == 0.0 && spreads.iter().any(|it| (it - 2.0).abs() < 1e-9),
            "{spreads:?}"
        );
        assert!(spreads.iter().all(|&it| it < 3.9));
    }

    #[test]
    fn a_fault_picks_the_switch_unless_it_came_too_late() {
        let mut record = one_leaf();
        let chosen = |record: &Record| of(record, 100).0.unwrap();
        let links = vec!["spine5-core0".to_owned()];
        record.summary.faults = vec![Fault { at_us: 900.0, links, ..Fault::default() }];
        let leaf = chosen(&record);
        assert_eq!((&*leaf.name, leaf.uplinks.len(), leaf.bin_us), ("leaf7", 8, 16.0));
        assert_eq!(leaf.uplinks[0].percent[11..14], [100.0, 50.0, 0.0]);
        record.summary.faults[0].at_us = 100.0;
        let spine = chosen(&record);
        assert!(spine.name == "spine5" && spine.uplinks[0].is_faulty);
    }
}
