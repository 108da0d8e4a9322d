//! Fabrics made from a few numbers, with defaults for the rest.

mod fat_tree;
mod params;
mod rail;
#[cfg(test)]
mod tests;

pub use fat_tree::fat_tree;
pub use params::Params;
use params::{count, divide};
pub use rail::rail;

use super::clos::{Clos, MAX_HOSTS, ShapeError, Tier, check_ports};
use super::{Link, Switch, Topology};

/// A fabric, and its parameters with the defaults filled in.
#[derive(Clone, Debug)]
pub struct Built {
    /// The fabric.
    pub topology: Topology,
    /// The same builder makes the same fabric from these. `oversubscription` is as it was given.
    pub params: Params,
}

impl Built {
    fn new(topology: Topology, params: Params) -> Self {
        Self { topology: Topology { nics: params.nics(), ..topology }, params }
    }
}

/// One pod, with a spine for each NIC on a leaf unless `params` say otherwise.
fn two_tiers(
    params: &Params,
    leaves: u32,
    hosts_per_leaf: u32,
    tiers: [Tier; 2],
) -> Result<Clos, ShapeError> {
    let given = count("spines", params.spines)?;
    let spines =
        params.upper_switches("spines", given, hosts_per_leaf, 1)?.unwrap_or(hosts_per_leaf);

    Ok(Clos {
        pods: 1,
        leaves_per_pod: leaves,
        hosts_per_leaf,
        spines_per_pod: spines,
        cores_per_spine: 0,
        tiers: tiers.into(),
    })
}

/// Leaves with equally many hosts, each wired to every spine.
///
/// By default there are 32 hosts, as many leaves as divide them up to their square root, and a
/// spine for each NIC on a leaf.
pub fn leaf_spine(params: &Params) -> Result<Built, ShapeError> {
    params.refuse("leaf-spine", &["pods", "cores"])?;
    let (hosts, [edge, fabric]) = (params.host_count(32)?, params.tiers()?);
    let leaves = match count("leaves", params.leaves)? {
        Some(leaves) => leaves,
        None => default_leaves(hosts).ok_or_else(|| {
            no_shape(hosts, "do not fill leaves evenly", "leaves", |n| default_leaves(n).is_some())
        })?,
    };
    let hosts_per_leaf = divide(("hosts", hosts), ("leaves", leaves), "leaves")? * params.nics();
    let clos = two_tiers(params, leaves, hosts_per_leaf, [edge, fabric])?;
    let (leaves, spines) = (Some(leaves.into()), Some(clos.spines_per_pod.into()));
    Ok(Built::new(clos.build()?, Params { leaves, spines, ..params.filled(hosts)? }))
}

/// Two leaves joined by `links` parallel links. The lower half of the hosts, by default 1 of 2 and
/// rounded down, is on the first.
pub fn dumbbell(params: &Params) -> Result<Built, ShapeError> {
    params.refuse("dumbbell", &["pods", "leaves", "spines", "cores", "oversubscription"])?;
    let (servers, [edge, middle]) = (params.host_count(2)?, params.tiers()?);
    let (hosts, on_left) = (servers * params.nics(), servers / 2 * params.nics());
    let key = if middle.bundle > hosts / 2 { "links" } else { "hosts" };
    check_ports(key, "leaf", u64::from(hosts - on_left + middle.bundle))?;

    let (left, right) = (hosts, hosts + 1);
    let host_links = (0..hosts).map(|host| (host, if host < on_left { left } else { right }, edge));
    let links = host_links
        .chain((0..middle.bundle).map(|_| (left, right, middle)))
        .map(|(lower, upper, tier)| Link { lower, upper, rate: tier.rate, latency: tier.latency });
    let switches = vec![Switch { tier: 1, latency: edge.switch_latency }; 2];
    Ok(Built::new(Topology::new(hosts, switches, links.collect()), params.filled(servers)?))
}

fn default_leaves(hosts: u32) -> Option<u32> {
    match hosts {
        1..=3 => Some(hosts),
        _ => (2..=hosts.isqrt()).rfind(|&leaves| hosts.is_multiple_of(leaves)),
    }
}

/// The error for a number of hosts that has no default shape, with the nearest that have one.
fn no_shape(hosts: u32, problem: &str, keys: &str, works: impl Fn(u32) -> bool) -> ShapeError {
    let nearest = [(2..hosts).rfind(|&n| works(n)), (hosts..=MAX_HOSTS).find(|&n| works(n))];
    let nearest: Vec<_> = nearest.iter().flatten().map(u32::to_string).collect();
    let message =
        format!("{hosts} hosts {problem}; use {} hosts, or set {keys}", nearest.join(" or "));
    ShapeError::new("hosts", message)
}
