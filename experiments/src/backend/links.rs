//! The links of a record, and the choice of those that it follows over time.

use std::cmp::Reverse;
use std::collections::HashMap;

use spraynet_files::results::{Fault, HostLink, Link, LinkSeries, Record, Series};
use spraynet_sim::server::{Server, Way};
use spraynet_sim::topology::Topology;
use spraynet_sim::{Effect, LinkTotals, Outcome};

/// How many of the deepest queues are followed, wherever they are.
const DEEPEST_QUEUES: usize = 32;

/// A row for each way of each link, in the order of `totals`.
pub(super) fn rows(topology: &Topology, totals: &[LinkTotals]) -> Vec<Link> {
    let mut between = HashMap::new();
    let ways = topology.links().iter().flat_map(|link| {
        let parallel = between.entry((link.lower, link.upper)).or_insert(0);
        *parallel += 1;
        [(link.lower, link.upper), (link.upper, link.lower)].map(|way| (way, *parallel, link.rate))
    });
    let row = |(((from, to), parallel, rate), totals): (_, &LinkTotals)| {
        let LinkTotals { bytes, drops, marks, trims, peak_queue, paused } = *totals;
        // Both ways between the two leaves of a dumbbell count as up.
        let uplink_tier = Some(topology.tier(from)).filter(|&t| 0 < t && t <= topology.tier(to));
        let (from, to) = (topology.node_name(from), topology.node_name(to));
        Link {
            from,
            to,
            parallel,
            rate,
            uplink_tier,
            bytes,
            drops,
            marks,
            trims,
            peak_queue,
            paused,
        }
    };
    ways.zip(totals).map(row).collect()
}

/// `links` are the [`rows`].
pub(super) fn faults(links: &[Link], faults: &[spraynet_sim::Fault]) -> Vec<Fault> {
    let row = |fault: &spraynet_sim::Fault| {
        let reroute =
            if let Effect::Down { reroute } = fault.effect { Some(reroute) } else { None };
        let named = fault.links.iter().take(Fault::MOST_NAMED);
        Fault {
            down: reroute.is_some(),
            at_us: fault.at.as_micros(),
            until_us: fault.until.map(|until| until.as_micros()),
            flap_us: fault.flap.map(|flap| flap.period.as_micros()),
            reroute_us: reroute.flatten().map(|delay| delay.as_micros()),
            link_count: fault.links.len(),
            links: named.map(|&link| links[2 * link as usize].name()).collect(),
        }
    };
    faults.iter().map(row).collect()
}

/// Each way inside the hosts that carried data, at the host where it carried most. The fullest first.
pub(super) fn inside(server: Option<&Server>, outcome: &Outcome) -> Vec<HostLink> {
    let row = |(index, Way { from, to, rate }): (usize, &Way)| {
        let hosts =
            (0..).zip(&outcome.inside).filter_map(|(host, all)| Some((host, *all.get(index)?)));
        let (host, bytes) = hosts.filter(|it| it.1 > 0).min_by_key(|it| Reverse(it.1))?;
        let utilization = (rate.time_for(bytes).as_secs() / outcome.ended_at.as_secs()).min(1.0);
        Some(HostLink { from: from.clone(), to: to.clone(), rate: *rate, host, bytes, utilization })
    };
    let ways = server.map_or(&[][..], Server::ways);
    let mut links: Vec<_> = ways.iter().enumerate().filter_map(row).collect();
    links.sort_by(|a, b| b.utilization.total_cmp(&a.utilization));
    links
}

/// Keeps the series of up to `most_uplinks` evenly spaced uplinks, and of the deepest queues.
pub(super) fn add_series(record: &mut Record, sampled: &spraynet_sim::Series, most_uplinks: usize) {
    let link = |position: usize| &record.links[sampled.links[position]];
    let positions = 0..sampled.links.len();
    let uplinks: Vec<_> = positions.clone().filter(|&at| link(at).uplink_tier.is_some()).collect();
    let spaced = uplinks.len().min(most_uplinks);

    let mut kept: Vec<_> = positions.filter(|&at| link(at).bytes > 0).collect();
    kept.sort_by_key(|&at| Reverse((link(at).peak_queue, link(at).bytes)));
    kept.truncate(DEEPEST_QUEUES);
    kept.extend((0..spaced).map(|nth| uplinks[nth * uplinks.len() / spaced]));
    kept.sort_by_key(|&at| sampled.links[at]);
    kept.dedup();

    let covered = kept.iter().filter(|&&at| link(at).uplink_tier.is_some()).count();
    let all = record.links.iter().filter(|link| link.uplink_tier.is_some()).count();
    if covered < all {
        let cure = match spaced < uplinks.len() {
            true => "raise `output.uplinks` for more",
            false => "the simulator samples no more",
        };
        record.summary.warnings.push(format!(
            "the series over time cover only some of the {all} uplinks ({cure}); links.csv has all"
        ));
    }
    let series = |at: usize| LinkSeries {
        link: sampled.links[at],
        bytes: sampled.bytes(at),
        peak_queue: sampled.peak_queue(at),
    };
    record.series = Series { bin: sampled.bin, links: kept.into_iter().map(series).collect() };
}
