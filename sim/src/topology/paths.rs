//! What an idle fabric offers between hosts: the longest round trip, and the steps of one path.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use spraynet_transport::units::{Duration, Rate};

use super::{NodeId, Port, Routes, Topology};

/// One step of all the shortest paths between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    /// The rate of one link; of the fastest, if they differ.
    pub rate: Rate,
    /// The sum of the rates of all links at this step.
    pub capacity: Rate,
    /// The latency of a link and of the switch that it enters; the least, if they differ.
    pub latency: Duration,
}

impl Hop {
    fn beside(self, other: Self) -> Self {
        Self {
            rate: self.rate.max(other.rate),
            capacity: Rate::from_bps(self.capacity.bps().saturating_add(other.capacity.bps())),
            latency: self.latency.min(other.latency),
        }
    }
}

impl Topology {
    /// The steps from host `src` to host `dst`. Empty if they are one host or have no path.
    ///
    /// All but the first and the last step depend only on the hosts' leaves. The cost is linear in
    /// the links on the shortest paths.
    pub fn hops(&self, src: NodeId, dst: NodeId, routes: &Routes) -> Vec<Hop> {
        if src == dst {
            return Vec::new();
        }
        let (leaf, last_port) = self.attachment(dst);
        let (first, target) = (&self.ports(src)[0], self.leaf_node(leaf));
        let mut hops = Vec::with_capacity(6);
        hops.push(self.hop(first));
        // A switch has one distance from the target, so it belongs to one step only.
        let mut seen = vec![0u64; self.switches.len().div_ceil(64)];
        let (mut switches, mut next) = (vec![first.peer], Vec::new());
        while switches != [target] {
            let mut step: Option<Hop> = None;
            for switch in switches.drain(..) {
                let ports = self.ports(switch);
                for &index in routes.table(switch).next_hops(leaf) {
                    let port = &ports[usize::from(index)];
                    let hop = self.hop(port);
                    step = Some(step.map_or(hop, |step| step.beside(hop)));
                    let peer = (port.peer - self.hosts()) as usize;
                    if seen[peer / 64] & 1 << (peer % 64) == 0 {
                        seen[peer / 64] |= 1 << (peer % 64);
                        next.push(port.peer);
                    }
                }
            }
            let Some(step) = step else { return Vec::new() };
            hops.push(step);
            std::mem::swap(&mut switches, &mut next);
        }
        hops.push(self.hop(&self.ports(target)[usize::from(last_port)]));
        hops
    }

    /// The longest round trip between two hosts of an idle, healthy fabric: one packet out and one
    /// ACK back on a shortest path, each stored and forwarded at every switch.
    pub fn longest_path(&self, packet_bytes: u64, ack_bytes: u64) -> Duration {
        let link_times: Vec<Duration> = (self.links.iter())
            .map(|link| {
                link.rate.time_for(packet_bytes) + link.rate.time_for(ack_bytes) + link.latency * 2
            })
            .collect();
        let time =
            |port: &Port| link_times[port.link as usize] + self.switch_latency(port.peer) * 2;

        // Leaves that are wired alike, as those of a pod are, need one search between them.
        let mut searched = FxHashSet::default();
        // A lone NIC has no peer, but a transport needs a round trip.
        let mut longest = if self.hosts() == 1 { link_times[0] } else { Duration::ZERO };
        for &leaf in &self.leaves {
            let ports = self.ports(leaf);
            let is_host = |port: &Port| port.peer < self.hosts();
            let wiring: Vec<_> =
                ports.iter().map(|p| ((!is_host(p)).then_some(p.peer), time(p))).collect();
            let slowest_host =
                ports.iter().filter(|port| is_host(port)).max_by_key(|port| time(port));
            if let Some(host) = slowest_host
                && searched.insert((self.switch_latency(leaf), wiring))
            {
                longest = longest.max(self.farthest_host(host.peer, time));
            }
        }
        longest
    }

    /// The most `time` that a shortest path from `source` to a host takes.
    fn farthest_host(&self, source: NodeId, time: impl Fn(&Port) -> Duration) -> Duration {
        const UNSEEN: u32 = u32::MAX;
        let mut reached = vec![(UNSEEN, Duration::ZERO); self.nodes() as usize];
        reached[source as usize].0 = 0;
        let mut queue = VecDeque::from([source]);
        while let Some(node) = queue.pop_front() {
            let (links, elapsed) = reached[node as usize];
            for port in self.ports(node) {
                let (peer_links, peer_elapsed) = &mut reached[port.peer as usize];
                if *peer_links == UNSEEN && port.peer >= self.hosts() {
                    queue.push_back(port.peer);
                }
                if *peer_links > links {
                    (*peer_links, *peer_elapsed) =
                        (links + 1, (elapsed + time(port)).max(*peer_elapsed));
                }
            }
        }
        reached[..self.hosts() as usize].iter().map(|&(_, time)| time).max().unwrap_or_default()
    }

    fn hop(&self, port: &Port) -> Hop {
        let link = self.link(port.link);
        Hop {
            rate: link.rate,
            capacity: link.rate,
            latency: link.latency + self.switch_latency(port.peer),
        }
    }
}
