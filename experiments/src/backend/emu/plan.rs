//! A fabric in the words of `ip` and `tc`. Nothing here touches the system.
//!
//! Each node is a namespace and each link a veth pair. One way of a link is a tbf where it starts
//! and, if it can lose packets, a filter where it ends. Switches have no addresses: every interface
//! has the same MAC address and one permanent neighbour, so no fault can disturb ARP.

use std::fmt::Write;
use std::net::Ipv4Addr;

use spraynet_sim::topology::{NodeId, Routes, Topology};
use spraynet_sim::{Condition, Fabric, link_index};
use spraynet_transport::units::{Duration, Rate};
use spraynet_transport::{Network, wire};

pub(super) const HOST_INTERFACE: &str = "eth0";
const MAC: &str = "02:00:00:00:00:01";
const NEIGHBOUR: &str = "172.16.0.1";
const ETHERNET_HEADER: u64 = 14;
/// How late a tbf's timer may be before the link loses capacity.
const BURST_TIME: Duration = Duration::from_millis(1);
/// A simulated host never drops what it sends, so its queue here is as long as a NIC's ring.
const HOST_QUEUE_FRAMES: u64 = 4096;
/// Above the interfaces that a new namespace may come with.
const FIRST_INDEX: usize = 100;

/// An index into the namespaces: the nodes, and then any adapters.
pub(super) type Place = usize;

/// One end of a veth pair.
#[derive(Clone)]
pub(super) struct Interface {
    pub(super) place: Place,
    pub(super) name: String,
    /// Unique in the fabric. The kernel takes a second to bring up a pair whose ends share one.
    pub(super) index: u32,
}

/// One way of a link. Way `n ^ 1` is the way back from way `n`.
pub(super) struct Way {
    pub(super) start: Interface,
    pub(super) is_from_host: bool,
    pub(super) rate: Rate,
    /// With no fault.
    pub(super) loss: f64,
    /// The most bytes that may wait.
    pub(super) limit: u64,
}

pub(super) struct Plan<'a> {
    pub(super) topology: &'a Topology,
    pub(super) ways: Vec<Way>,
    /// AF_XDP passes by its own interface's qdisc and filters. So each host then gets an adapter, a
    /// namespace that forwards, and its link starts there. These are the pairs of host and adapter.
    adapters: Vec<[Interface; 2]>,
    frame: u64,
}

impl<'a> Plan<'a> {
    pub(super) fn new(fabric: &'a Fabric, payload: u32, has_adapters: bool) -> Self {
        let (topology, switching) = (fabric.topology(), fabric.switching());
        let (hosts, nodes) = (topology.hosts(), topology.nodes() as usize);
        let frame = u64::from(Self::mtu_for(payload)) + ETHERNET_HEADER;
        let interface = |place, name: &str, nth: usize| Interface {
            place,
            name: name.to_owned(),
            index: (FIRST_INDEX + nth) as u32,
        };
        let mut ways = Vec::new();
        for node in 0..topology.nodes() {
            let is_from_host = node < hosts;
            let place = node as usize + if is_from_host && has_adapters { nodes } else { 0 };
            let buffer = switching.buffer.unwrap_or_default().0;
            let limit = if is_from_host { buffer.max(HOST_QUEUE_FRAMES * frame) } else { buffer };
            ways.extend(topology.ports(node).iter().enumerate().map(|(number, port)| Way {
                start: interface(place, &format!("eth{number}"), link_index(port)),
                is_from_host,
                rate: topology.links()[port.link as usize].rate,
                loss: fabric.loss(port),
                limit: limit.clamp(frame, u32::MAX.into()),
            }));
        }
        ways.sort_by_key(|way| way.start.index);
        let adapter = |host: usize| {
            let nth = ways.len() + 2 * host;
            [interface(host, HOST_INTERFACE, nth), interface(nodes + host, "host", nth + 1)]
        };
        let adapters = (0..hosts as usize).filter(|_| has_adapters).map(adapter).collect();
        Self { topology, ways, adapters, frame }
    }

    /// The MTU that carries `payload` with any headers. IPv6 would need 1280, and TCP wants 576.
    pub(super) fn mtu_for(payload: u32) -> u32 {
        let headers = Network::IPV4_OVERHEAD + wire::DATA_HEADER + wire::MAX_EXTENSIONS;
        (payload + headers - ETHERNET_HEADER as u32).max(1500)
    }

    pub(super) fn places(&self) -> usize {
        self.topology.nodes() as usize + self.adapters.len()
    }

    fn pairs(&self) -> impl Iterator<Item = [&Interface; 2]> {
        let links = self.ways.chunks(2).map(|ways| [&ways[1].start, &ways[0].start]);
        links.chain(self.adapters.iter().map(|[host, adapter]| [host, adapter]))
    }

    /// For `ip`: the pairs that begin at `place`. `path` names the namespace of another place.
    pub(super) fn links(&self, place: Place, path: impl Fn(Place) -> String) -> String {
        // Batches of segments would be hashed, queued and lost as one.
        let shape = format!(
            "address {MAC} mtu {} gso_max_segs 1 numtxqueues 1 numrxqueues 1",
            self.frame - ETHERNET_HEADER
        );
        let end = |end: &Interface| format!("name {} index {} {shape}", end.name, end.index);
        let line = |[near, far]: [&Interface; 2]| {
            format!(
                "link add {} type veth peer {} netns {}\n",
                end(near),
                end(far),
                path(far.place)
            )
        };
        self.pairs().filter(|[near, _]| near.place == place).map(line).collect()
    }

    /// For `ip`, once all pairs exist: the addresses and routes of `place`.
    pub(super) fn addresses(&self, place: Place, routes: &Routes) -> String {
        let mut lines = "link set lo up\n".to_owned();
        for Interface { name, .. } in self.pairs().flatten().filter(|end| end.place == place) {
            _ = writeln!(lines, "link set {name} up");
            _ = writeln!(lines, "neigh add {NEIGHBOUR} lladdr {MAC} dev {name} nud permanent");
        }
        let (node, outwards) = (place as NodeId, hop(HOST_INTERFACE));
        if node < self.topology.hosts() {
            _ = writeln!(
                lines,
                "address add {}/32 dev {HOST_INTERFACE}",
                address(self.topology, node)
            );
            _ = writeln!(lines, "route add default {outwards}");
        } else if let Some(host) = node.checked_sub(self.topology.nodes()) {
            _ = writeln!(lines, "route add {} {}", address(self.topology, host), hop("host"));
            _ = writeln!(lines, "route add default {outwards}");
        } else {
            for port in self.topology.ports(node).iter().filter(|p| p.peer < self.topology.hosts())
            {
                let name = &self.ways[link_index(port)].start.name;
                _ = writeln!(
                    lines,
                    "route add {} {}",
                    address(self.topology, port.peer),
                    hop(name)
                );
            }
            lines += &self.routes(node, routes);
        }
        lines
    }

    /// For `ip`: the routes of a switch to all leaves, in place of those it has.
    pub(super) fn routes(&self, switch: NodeId, routes: &Routes) -> String {
        let route = |leaf| {
            let ports = routes.table(switch).next_hops(leaf).iter();
            let hops: String =
                ports.map(|p| format!(" nexthop {}", hop(&format!("eth{p}")))).collect();
            let kind = if hops.is_empty() { "blackhole" } else { "unicast" };
            format!("route replace {kind} 10.{leaf}.0.0/16{hops}\n")
        };
        (0..self.topology.leaves()).map(route).collect()
    }

    /// What a tbf of this rate lets through at once.
    pub(super) fn burst(&self, rate: Rate) -> u64 {
        rate.bytes_in(BURST_TIME).max(2 * self.frame)
    }

    /// For `tc` at the start of `way`. What is queued stays.
    pub(super) fn shaping(&self, way: usize, rate: Rate) -> String {
        let Way { start, limit, .. } = &self.ways[way];
        let (name, bps, burst) = (&start.name, rate.bps(), self.burst(rate));
        format!(
            "qdisc replace dev {name} root handle 1: tbf rate {bps}bit burst {burst} limit {limit}\n"
        )
    }

    /// Where `way` ends.
    pub(super) fn end(&self, way: usize) -> &Interface {
        &self.ways[way ^ 1].start
    }

    /// For `tc` at the end of `way`, before any [`losing`](Self::losing).
    pub(super) fn loss_hook(&self, way: usize) -> String {
        format!("qdisc add dev {} ingress\n", self.end(way).name)
    }

    /// For `tc` at the end of `way`. Classic BPF, unlike eBPF, needs no privilege.
    pub(super) fn losing(&self, way: usize, condition: &Condition) -> String {
        const LOAD_RANDOM: &str = "32 0 0 4294963256";
        const DROP_OR_PASS: &str = "6 0 0 2,6 0 0 0";
        let loss = spraynet_sim::either(condition.loss, self.ways[way].loss);
        let program = match condition.down || loss >= 1.0 {
            true => format!("2,{DROP_OR_PASS}"),
            // The jump passes over the drop if the random number is at least the threshold.
            false => {
                format!("4,{LOAD_RANDOM},53 1 0 {},{DROP_OR_PASS}", (loss * 2f64.powi(32)) as u32)
            }
        };
        let name = &self.end(way).name;
        format!("filter replace dev {name} ingress pref 1 handle 1 bpf da bytecode \"{program}\"\n")
    }
}

/// Each leaf has a /16.
pub(super) fn address(topology: &Topology, host: NodeId) -> Ipv4Addr {
    let (leaf, _) = topology.attachment(host);
    Ipv4Addr::from_bits(10 << 24 | leaf << 16 | (host + 1))
}

fn hop(interface: &str) -> String {
    format!("via {NEIGHBOUR} dev {interface} onlink")
}
