//! Cuts the fabric into regions, which threads run side by side.
//!
//! A region has hosts in a row and the switches above them, so most frames stay within it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::grid::Side;
use crate::Scenario;
use crate::topology::{NodeId, Topology};

/// With less, a thread would spend more on meeting the others than it takes off them.
const BUSY_NICS_PER_THREAD: u64 = 64;
/// Spare regions let a thread that is done early take work from one that is not.
const REGIONS_PER_THREAD: usize = 4;
const MAX_REGIONS: usize = 1 << (u32::BITS - Place::SLOT_BITS - 1);

/// Where a node is: its region, its side, and its slot in the region. Hosts have the first slots.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u32);

impl Place {
    const SLOT_BITS: u32 = 24;

    pub(super) fn new(region: usize, side: Side, slot: usize) -> Self {
        Self(((region as u32) << 1 | side as u32) << Self::SLOT_BITS | slot as u32)
    }

    #[inline]
    pub(super) fn region(self) -> usize {
        (self.0 >> (Self::SLOT_BITS + 1)) as usize
    }

    #[inline]
    pub(super) fn side(self) -> Side {
        Side::running_in((self.0 >> Self::SLOT_BITS).into())
    }

    #[inline]
    pub(super) fn slot(self) -> usize {
        (self.0 & ((1 << Self::SLOT_BITS) - 1)) as usize
    }
}

/// The nodes of one region, in the order of their slots.
pub(super) struct Members {
    pub(super) servers: Range<u32>,
    pub(super) switches: Vec<NodeId>,
}

pub(super) struct Partition {
    /// How many threads the work is worth.
    pub(super) threads: usize,
    pub(super) regions: Vec<Members>,
    /// By node. The NICs of a server share its place.
    pub(super) places: Vec<Place>,
}

impl Partition {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let topology = scenario.fabric.topology();
        let loads = busy_nics(scenario);
        let worthwhile = (loads.iter().sum::<u64>() / BUSY_NICS_PER_THREAD) as usize;
        let threads = scenario.threads.min(worthwhile).clamp(1, MAX_REGIONS);
        let spares = if threads > 1 { (worthwhile / threads).min(REGIONS_PER_THREAD) } else { 1 };
        let count = threads * spares.min(MAX_REGIONS / threads);

        let mut regions = rows_of_servers(topology, &loads, count);
        let mut places = Vec::with_capacity(topology.nodes() as usize);
        let mut weights = Vec::with_capacity(topology.nodes() as usize);
        for (index, region) in regions.iter().enumerate() {
            for (slot, server) in region.servers.clone().enumerate() {
                let nics = topology.nics() as usize;
                places.extend(std::iter::repeat_n(Place::new(index, Side::Hosts, slot), nics));
                weights.extend(std::iter::repeat_n(loads[server as usize] as f64 + 1e-3, nics));
            }
        }

        // A switch carries a share of the load of each node below it. It goes to the region among
        // theirs that has so far passed up the most, and been given the least.
        let (mut credits, mut claims) = (vec![0.0; regions.len()], BTreeMap::new());
        let up_ports = |node| topology.ports(node).iter().filter(|port| port.peer > node).count();
        let up_ports: Vec<_> = (0..topology.nodes()).map(up_ports).collect();
        for node in topology.hosts()..topology.nodes() {
            let mut weight = 0.0;
            for port in topology.ports(node).iter().filter(|port| port.peer < node) {
                let peer = port.peer as usize;
                let share = weights[peer] / up_ports[peer] as f64;
                *claims.entry(places[peer].region()).or_insert(0.0) += share;
                weight += share;
            }
            claims.iter().for_each(|(&region, claim)| credits[region] += claim);
            let by_credit = |a: &usize, b: &usize| f64::total_cmp(&credits[*a], &credits[*b]);
            let index = std::mem::take(&mut claims).into_keys().max_by(by_credit).unwrap_or(0);
            credits[index] -= weight;
            let Members { servers, switches } = &mut regions[index];
            places.push(Place::new(
                index,
                Side::of(node, topology),
                servers.len() + switches.len(),
            ));
            switches.push(node);
            weights.push(weight);
        }
        Self { threads: threads.min(regions.len()), regions, places }
    }
}

/// By server, how many of its NICs have a rank that has something to do.
fn busy_nics(scenario: &Scenario) -> Vec<u64> {
    let topology = scenario.fabric.topology();
    let mut loads = vec![0; topology.servers() as usize];
    for job in &scenario.jobs {
        for (_, host) in job.ranks().filter(|&(rank, _)| !job.schedule.is_idle(rank)) {
            loads[host as usize] = (loads[host as usize] + 1).min(topology.nics().into());
        }
    }
    loads
}

/// At most `count` rows of about equal load. They end where a leaf does, if there are enough leaves.
fn rows_of_servers(topology: &Topology, loads: &[u64], count: usize) -> Vec<Members> {
    let leaf = |server| topology.attachment(topology.nic_node(server, 0)).0;
    let has_few_leaves = topology.leaves() / topology.nics() < count as u32;
    let total: u64 = loads.iter().sum();
    let (mut starts, mut before) = (vec![0], 0);
    for (server, load) in (1..topology.servers()).zip(loads) {
        before += load;
        let is_full = starts.len() < count && before * count as u64 >= total * starts.len() as u64;
        if is_full && (has_few_leaves || leaf(server) != leaf(server - 1)) {
            starts.push(server);
        }
    }
    starts.push(topology.servers());
    starts
        .windows(2)
        .map(|ends| Members { servers: ends[0]..ends[1], switches: Vec::new() })
        .collect()
}
