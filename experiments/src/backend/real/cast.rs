//! Which worker runs which ranks.

use std::collections::{BTreeMap, HashMap};

use spraynet_sim::topology::NodeId;
use spraynet_sim::{JobId, Scenario};
use spraynet_traces::Rank;

/// A worker's NIC, and the ranks that it runs: at most one of each job.
pub(in crate::backend) struct Role {
    pub(in crate::backend) nic: NodeId,
    pub(in crate::backend) ranks: Vec<(JobId, Rank)>,
}

/// By worker. With one job, worker `n` runs rank `n`. With several, the workers go by host, and
/// jobs that share a host share its worker, so that a launcher need not know of them.
pub(in crate::backend) fn cast(scenario: &Scenario) -> Vec<Role> {
    let mut roles = BTreeMap::new();
    for (id, job) in (0..).zip(&scenario.jobs) {
        let mut seated = HashMap::new();
        for (rank, host) in job.ranks() {
            let seat = *seated.entry(host).and_modify(|seat| *seat += 1).or_insert(0);
            let order = if scenario.jobs.len() == 1 { (rank, 0) } else { (host, seat) };
            let own = scenario.server.as_ref().map_or(0, |it| it.own_nics(it.slot(rank))[0]);
            let nic = scenario.fabric.topology().nic_node(host, own);
            roles.entry(order).or_insert(Role { nic, ranks: Vec::new() }).ranks.push((id, rank));
        }
    }
    roles.into_values().collect()
}
