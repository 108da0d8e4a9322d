//! What emulation cannot do, and what it does only roughly.

use std::collections::HashSet;

use spraynet_datapath::Io;
use spraynet_files::config::Problem;
use spraynet_files::results::Record;
use spraynet_sim::{Effect, Flap};
use spraynet_transport::Settings;
use spraynet_transport::units::{Bytes, Duration, Rate};

use super::namespace::is_root;
use super::plan::Plan;
use crate::backend::{real, switch_feature};
use crate::config::Config;
use crate::experiment::Experiment;

const MOST_HOSTS: u32 = 256;
const MOST_LINKS: usize = 2048;
/// With more, veth refuses an XDP program in native mode: a frame must fit one page.
const LARGEST_XDP_MTU: u32 = 3506;
/// Below this a tbf's burst of two frames lasts longer than the kernel can count.
const LEAST_RATE: Rate = Rate::from_bps(1_000_000);
/// `tc` and `ip` take about this long to change a link and the routes around it.
const SHORTEST_FLAP: Duration = Duration::from_millis(5);
/// About what a round trip through the kernel takes, with the waking of two hosts.
const KERNEL_ROUND_TRIP: Duration = Duration::from_micros(100);
/// Flows that beat their ideal time by more than this were helped by the missing delay.
const LEAST_SLOWDOWN: f64 = 0.95;

/// The simulator's, unless AF_XDP cannot carry that.
pub(in crate::backend) fn default_mtu(config: &Config) -> Option<Bytes> {
    let most = if config.datapath.io == Io::Xdp { largest_xdp_payload() } else { u32::MAX };
    Some(Bytes(Settings::default().payload().min(most).into()))
}

fn largest_xdp_payload() -> u32 {
    let headers = Plan::mtu_for(LARGEST_XDP_MTU) - LARGEST_XDP_MTU;
    let mtu = Some(Bytes((LARGEST_XDP_MTU - headers).into()));
    Settings { mtu, ..Settings::default() }.payload()
}

/// Gives a warning, if there is cause for one.
pub(in crate::backend) fn check(experiment: &Experiment) -> Result<Option<Problem>, Problem> {
    real::check(experiment)?;
    let Experiment { config, scenario, tree, .. } = experiment;
    let refuse =
        |key, cause: &str, cure: &str| Err(tree.blame(key, Problem::new(cause).cure(cure)));
    let datapath = &config.datapath;
    let has_other_queues = datapath.xdp.queues.iter().any(|&queue| queue > 0);
    if datapath.io == Io::Xdp && (datapath.engines > 1 || has_other_queues) {
        let key = if has_other_queues { "datapath.xdp.queues" } else { "datapath.engines" };
        let cause = "an emulated host has one queue, so AF_XDP has one engine, on queue 0";
        return refuse(key, cause, "remove this key, or use io = \"udp\"");
    }
    if config.fabric.emulate_delay && datapath.io == Io::Tcp {
        let cause = "the receiving engine adds the links' delay, and the kernel's TCP passes by it";
        return refuse("fabric.emulate_delay", cause, "remove this key, or use io = \"udp\"");
    }
    if let Some((key, what)) = switch_feature(scenario) {
        let cause = format!("the emulated switches are Linux routers, which have no {what}");
        return refuse(key, &cause, "remove this key, or use the simulator");
    }
    let is_too_quick = |Flap { period, length }| {
        [length, period - length].iter().any(|&it| Duration::ZERO < it && it < SHORTEST_FLAP)
    };
    if scenario.faults.iter().filter_map(|fault| fault.flap).any(is_too_quick) {
        let cause = format!("an emulated link stays up or down for at least {SHORTEST_FLAP}");
        return refuse("fault", &cause, "use a longer `flap`, or the simulator");
    }
    let (roles, mut nics) = (real::cast(scenario), HashSet::new());
    if !roles.iter().all(|role| nics.insert(role.nic)) {
        let cause = "an emulated NIC has the ports of one process, and these ranks share a NIC";
        return refuse("host", cause, "give `nics` as many as `ranks`, or use another back end");
    }
    let topology = scenario.fabric.topology();
    let (hosts, links) = (topology.hosts(), topology.links());
    if hosts > MOST_HOSTS || links.len() > MOST_LINKS {
        let cause = format!(
            "this fabric has {hosts} hosts and {} links; emulation takes {MOST_HOSTS} and {MOST_LINKS}",
            links.len()
        );
        return refuse("fabric.hosts", &cause, "use a smaller one, or the simulator");
    }
    if scenario.fabric.switching().ecn.is_some() && !(cfg!(feature = "xdp") && is_root()) {
        let lack = if cfg!(feature = "xdp") { "this is not root" } else { "this build lacks it" };
        let cause = format!("ECN marks need root and a build with the feature `xdp`, and {lack}");
        let cure = "set queue = \"droptail\" under [fabric], or add --set fabric.queue=droptail";
        return refuse("fabric.queue", &cause, cure);
    }
    if config.datapath.io == Io::Xdp {
        let most = largest_xdp_payload();
        if config.largest_payload() > most {
            let cause =
                format!("AF_XDP on an emulated link carries at most {most} bytes of payload");
            return refuse("transport.mtu", &cause, "lower `mtu`, or leave it out");
        } else if !is_root() {
            return refuse("datapath.io", "AF_XDP needs root here", "use sudo, or io = \"udp\"");
        }
    }
    let of_faults = scenario.faults.iter().filter_map(|fault| match fault.effect {
        Effect::Rate(rate) => Some(("fault", rate)),
        _ => None,
    });
    let mut rates = links.iter().map(|link| ("fabric.rate", link.rate)).chain(of_faults);
    if let Some((key, rate)) = rates.find(|&(_, rate)| rate < LEAST_RATE) {
        let cause = format!("an emulated link cannot be as slow as {rate}");
        return refuse(key, &cause, &format!("use {LEAST_RATE} or more"));
    }

    let (latency, round_trip) = (topology.longest_path(0, 0), scenario.fabric.network().base_rtt);
    let cause = if latency > KERNEL_ROUND_TRIP && !config.fabric.emulate_delay {
        format!("emulated links add no latency, so round trips lack up to {latency} of it")
    } else if round_trip < KERNEL_ROUND_TRIP {
        format!(
            "this fabric's latency cannot be reproduced: its round trip is {:.1}us, and the \
             kernel's about {KERNEL_ROUND_TRIP}",
            round_trip.as_micros()
        )
    } else {
        return Ok(None);
    };
    let cure = "for times that match the simulator's, use links like 100Mbps with 1us, or slow ones with emulate_delay = true";
    Ok(Some(tree.blame("fabric.latency", Problem::new(cause).cure(cure))))
}

/// The warnings that only the run itself can give.
pub(super) fn hindsight(record: &Record, is_seeded: bool) -> Vec<String> {
    let is_too_quick = record.summary.figures.slowdown_mean.is_some_and(|it| it < LEAST_SLOWDOWN);
    let warnings = [
        is_too_quick.then_some(
            "flows this short beat their ideal time: an idle emulated link passes a burst with no \
             latency; use longer flows, or set fabric.emulate_delay = true",
        ),
        (!is_seeded).then_some(
            "before Linux 6.11 all switches hash alike and `seed` does not change how, so a fabric \
             of three tiers leaves links unused",
        ),
    ];
    warnings.into_iter().flatten().map(str::to_owned).collect()
}
