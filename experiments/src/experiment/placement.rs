//! The order in which a job's ranks take its hosts.

use std::collections::HashMap;

use spraynet_sim::topology::Topology;

use super::{Draft, Stream};
use crate::config::Placement;

impl Draft<'_> {
    pub(super) fn place(&mut self, hosts: &mut [u32], topology: &Topology) {
        match self.job.placement.get_or_insert_default() {
            Placement::InOrder => {}
            Placement::RoundRobin => {
                let mut taken = HashMap::new();
                hosts.sort_by_cached_key(|&host| {
                    let (leaf, _) = topology.attachment(topology.nic_node(host, 0));
                    *taken.entry(leaf).and_modify(|turn| *turn += 1).or_insert(0_u32)
                });
            }
            Placement::Random => self.rng(Stream::Workload).derive(u64::MAX).shuffle(hosts),
        }
    }
}
