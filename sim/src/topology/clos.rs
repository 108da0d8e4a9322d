//! The wiring and the limits of fabrics of two and three tiers, for the builders and the reader.

use spraynet_transport::units::{Duration, Rate};

use super::{Link, Switch, Topology};

/// The most hosts that a fabric may have.
pub const MAX_HOSTS: u32 = 1 << 20;
pub(super) const MAX_SWITCHES: u64 = 1 << 16;
pub(super) const MAX_LINKS: u64 = 1 << 22;
pub(super) const MAX_PORTS: u32 = 1 << 14;
/// Every switch has a route to every leaf.
pub(super) const MAX_ROUTES: u64 = 1 << 29;
pub(super) const MAX_LATENCY: Duration = Duration::from_secs(1);

/// Why the parameters of a builder make no fabric. It displays as its message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ShapeError {
    /// The config key to change.
    pub key: &'static str,
    /// The cause and the cure.
    pub message: String,
}

impl ShapeError {
    pub(super) fn new(key: &'static str, message: String) -> Self {
        Self { key, message }
    }
}

/// The switches of one tier, and the links below them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tier {
    pub(super) rate: Rate,
    pub(super) latency: Duration,
    pub(super) switch_latency: Duration,
    /// Parallel links to each node below.
    pub(super) bundle: u32,
}

/// Pods of leaves and spines, with each leaf wired to each spine of its pod, and cores above them.
#[derive(Clone, Debug)]
pub(super) struct Clos {
    pub(super) pods: u32,
    pub(super) leaves_per_pod: u32,
    pub(super) hosts_per_leaf: u32,
    pub(super) spines_per_pod: u32,
    /// Zero in a fabric of two tiers.
    pub(super) cores_per_spine: u32,
    /// Leaves, spines and, if there are any, cores.
    pub(super) tiers: Vec<Tier>,
}

impl Clos {
    /// Numbers each tier pod by pod. Spine `a` of each pod, of `A`, has the cores `a + A * l`.
    pub(super) fn build(&self) -> Result<Topology, ShapeError> {
        self.check_limits()?;
        let hosts = self.pods * self.leaves_per_pod * self.hosts_per_leaf;
        Ok(self.wire(hosts, |host| host / self.hosts_per_leaf))
    }

    /// The same with `hosts` hosts, each on the leaf that `leaf_of` gives, and the limits unchecked.
    pub(super) fn wire(&self, hosts: u32, leaf_of: impl Fn(u32) -> u32) -> Topology {
        let (leaves, spines) = (self.pods * self.leaves_per_pod, self.pods * self.spines_per_pod);
        let (first_leaf, first_spine, first_core) =
            (hosts, hosts + leaves, hosts + leaves + spines);

        let counts = [leaves, spines, self.spines_per_pod * self.cores_per_spine];
        let mut switches = Vec::new();
        for ((number, tier), count) in (1..).zip(&self.tiers).zip(counts) {
            switches
                .extend((0..count).map(|_| Switch { tier: number, latency: tier.switch_latency }));
        }

        let mut links = Vec::new();
        let mut join = |tier: usize, lower, upper| {
            let Tier { rate, latency, bundle, .. } = self.tiers[tier];
            links.extend((0..bundle).map(|_| Link { lower, upper, rate, latency }));
        };
        for host in 0..hosts {
            join(0, host, first_leaf + leaf_of(host));
        }
        for leaf in 0..leaves {
            let pod_start = first_spine + leaf / self.leaves_per_pod * self.spines_per_pod;
            (0..self.spines_per_pod)
                .for_each(|spine| join(1, first_leaf + leaf, pod_start + spine));
        }
        for spine in 0..spines {
            for uplink in 0..self.cores_per_spine {
                let core = spine % self.spines_per_pod + self.spines_per_pod * uplink;
                join(2, first_spine + spine, first_core + core);
            }
        }
        Topology::new(hosts, switches, links)
    }

    pub(super) fn check_limits(&self) -> Result<(), ShapeError> {
        let bundle = |tier: usize| self.tiers.get(tier).map_or(0, |tier| u64::from(tier.bundle));
        let [pods, leaves_per_pod, hosts_per_leaf, spines_per_pod, cores_per_spine] = [
            self.pods,
            self.leaves_per_pod,
            self.hosts_per_leaf,
            self.spines_per_pod,
            self.cores_per_spine,
        ]
        .map(u64::from);
        let (leaf_uplinks, spine_uplinks) =
            (spines_per_pod * bundle(1), cores_per_spine * bundle(2));
        let parallel_or = |key| if bundle(1).max(bundle(2)) > 1 { "links" } else { key };

        let leaf_key = if hosts_per_leaf > leaf_uplinks { "leaves" } else { parallel_or("spines") };
        check_ports(leaf_key, "leaf", hosts_per_leaf + leaf_uplinks)?;
        let spine_downlinks = leaves_per_pod * bundle(1);
        let spine_key = if spine_downlinks > spine_uplinks { "leaves" } else { "cores" };
        check_ports(parallel_or(spine_key), "spine", spine_downlinks + spine_uplinks)?;
        check_ports(parallel_or("pods"), "core", pods * bundle(2))?;

        let (leaves, spines) = (pods * leaves_per_pod, pods * spines_per_pod);
        let switches = leaves + spines + spines_per_pod * cores_per_spine;
        let links = leaves * (hosts_per_leaf + leaf_uplinks) + spines * spine_uplinks;
        check_total("hosts", "switches", switches, MAX_SWITCHES)?;
        check_total(parallel_or("hosts"), "links", links, MAX_LINKS)?;
        check_total("leaves", "routes (switches times leaves)", switches * leaves, MAX_ROUTES)
    }
}

pub(super) fn check_ports(key: &'static str, switch: &str, ports: u64) -> Result<(), ShapeError> {
    check_total(key, &format!("ports on a {switch}"), ports, MAX_PORTS.into())
}

pub(super) fn check_total(
    key: &'static str,
    what: &str,
    count: u64,
    limit: u64,
) -> Result<(), ShapeError> {
    if count <= limit {
        return Ok(());
    }
    let message =
        format!("the fabric would have {count} {what}, and the limit is {limit}; make it smaller");
    Err(ShapeError::new(key, message))
}
