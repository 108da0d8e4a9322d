//! Makes the hosts and switches of a scenario.

use std::collections::BTreeSet;
use std::sync::Arc;

use spraynet_transport::{Endpoint, Rng};

use crate::Scenario;
use crate::fault::{Rerouting, timelines};
use crate::frame::Address;
use crate::host::{ConnectionCache, Host, Nic, World};
use crate::switch::{Forwarding, OutputPort, Pipeline, Switch};
use crate::topology::{NodeId, Port, Routes};
use crate::wire::Wire;

/// Each user of random numbers has a generator of its own, so none depends on when others draw.
#[derive(Clone, Copy)]
enum Stream {
    Endpoint = 100,
    Salt,
    Queue,
    Loss,
    ConnectionIds,
    Pipeline,
    Jitter,
}

fn generator(scenario: &Scenario, stream: Stream, node: NodeId, port: usize) -> Rng {
    Rng::new(scenario.seed).derive(stream as u64).derive(u64::from(node) << 16 | port as u64)
}

pub(super) fn world(scenario: &Scenario) -> World {
    let ids = |job| generator(scenario, Stream::ConnectionIds, 0, job);
    World {
        topology: scenario.fabric.topology().clone(),
        network: scenario.fabric.network(),
        server: scenario.server.clone(),
        cpu: scenario.fabric.cpu.map(|cpu| (cpu, generator(scenario, Stream::Jitter, 0, 0))),
        jobs: scenario.jobs.clone(),
        least_latency: scenario.fabric.least_latency(),
        connection_ids: (0..scenario.jobs.len()).map(ids).collect(),
    }
}

/// Puts every rank on its host. Gives the hosts that watch a connection.
pub(super) fn seat_ranks(scenario: &Scenario, world: &World, hosts: &mut [Host]) -> Vec<NodeId> {
    let mut watchers = BTreeSet::new();
    for (id, job) in (0..).zip(&scenario.jobs) {
        for ((rank, host), quota) in job.ranks().zip(job.watch_quotas(scenario.watched_connections))
        {
            hosts[host as usize].assign(id, rank, quota, world);
            watchers.extend((quota > 0).then_some(host));
        }
    }
    watchers.into_iter().collect()
}

pub(super) fn nodes(scenario: &Scenario, routes: &Routes) -> (Vec<Host>, Vec<Switch>) {
    let topology = scenario.fabric.topology();
    let timelines = timelines(&scenario.faults);
    let timeline = |port: &Port| timelines.get(&(port.link, port.up)).cloned().unwrap_or_default();
    let wire = |node: NodeId, index: usize| {
        let (port, rng) =
            (&topology.ports(node)[index], generator(scenario, Stream::Loss, node, index));
        Wire::new(&scenario.fabric, port, timeline(port), rng)
    };

    let nic = |node| {
        let mut nic = Nic::new(
            Address::of(node, topology),
            wire(node, 0),
            Endpoint::new(generator(scenario, Stream::Endpoint, node, 0))
                .on_link_of(topology.links()[topology.ports(node)[0].link as usize].rate),
        );
        nic.cache = scenario.server.as_deref().and_then(ConnectionCache::of);
        nic
    };
    let nics = |server| (0..topology.nics()).map(move |nic| topology.nic_node(server, nic));
    let hosts = (0..topology.servers()).map(|server| Host::new(nics(server).map(nic))).collect();

    let mut leaves = vec![None; topology.nodes() as usize];
    (0..topology.leaves()).for_each(|leaf| leaves[topology.leaf_node(leaf) as usize] = Some(leaf));
    let rerouting = Arc::new(Rerouting::new(&scenario.faults, topology.clone()));
    let has_telemetry = scenario.jobs.iter().any(|job| job.profile.uses_telemetry());
    let switch = |node: NodeId| {
        let ports = topology.ports(node).iter().enumerate().map(|(index, port)| {
            let rng = generator(scenario, Stream::Queue, node, index);
            OutputPort::new(wire(node, index), port.peer < topology.hosts(), rng)
        });
        let salt = generator(scenario, Stream::Salt, node, 0).next_u64();
        let (leaf, routes) = (leaves[node as usize], routes.table(node).clone());
        let rng = generator(scenario, Stream::Pipeline, node, 0);
        Switch::new(
            ports.collect(),
            Forwarding::new(node, leaf, salt, routes, rerouting.clone()),
            Pipeline::new(&scenario.fabric, node, has_telemetry, timeline, rng),
        )
    };
    (hosts, (topology.hosts()..topology.nodes()).map(switch).collect())
}
