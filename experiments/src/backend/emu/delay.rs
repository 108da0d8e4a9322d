//! `fabric.emulate_delay`: what a host adds to the packets that reach it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use spraynet_datapath::Delay;
use spraynet_sim::topology::{Hop, NodeId, Routes, Topology};
use spraynet_transport::Network;
use spraynet_transport::units::Duration;

use super::plan::address;
use crate::backend::real::to_std;

/// The latency of each link of a healthy shortest path to `nic`, and the packet's time on it. A tbf
/// passes a packet that much before a real port would have sent it, or more.
pub(in crate::backend) fn delay_to(nic: NodeId, topology: &Topology) -> Delay {
    let routes = Routes::compute(topology, &[]);
    let way = |from| (address(topology, from).into(), topology.hops(from, nic, &routes));
    let ways: HashMap<IpAddr, _> = (0..topology.hosts()).filter(|&it| it != nic).map(way).collect();
    Arc::new(move |from, bytes| {
        let frame = bytes as u64 + u64::from(Network::IPV4_OVERHEAD);
        let cross = |sum, hop: &Hop| sum + hop.latency + hop.rate.time_for(frame);
        to_std(ways.get(&from).into_iter().flatten().fold(Duration::ZERO, cross))
    })
}
