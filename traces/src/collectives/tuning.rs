//! Which algorithm, protocol and number of channels NCCL 2.30.7 would choose.
//!
//! The estimates here only decide that choice. No simulated time comes from them.

use spraynet_transport::units::Rate;

use super::costs::{
    EXPOSED_NETWORK_HOP, LL_HOST_RATE, LL128_CHANNEL_RATE, Latencies, SEND_CHANNEL_RATE, SPLIT_RATE,
};
use super::rings::Hosts;
use super::{Algorithm, Choice, Generation, Kind, MAX_CHANNELS, Protocol, Request, Server};

// From `graph/search.cc`, in GB/s: the fastest ring that it looks for in a host, by generation, and
// between hosts, where it plans 48 on a NIC of 50.
const FASTEST_LOCAL_RING: [f64; 4] = [40.0, 40.0, 60.0, 90.0];
const FASTEST_NETWORK_RING: f64 = 48.0;
const NIC_SHARE: f64 = 0.96;

// From `graph/tuning.cc`, for Intel CPUs. Columns are for one host, two, and more.
const LL_NETWORK_RATE: [f64; 2] = [39.0, 20.4];
const TREE_CHANNEL_RATE: [[f64; 3]; 4] =
    [[26.5, 18.5, 10.0], [24.0, 23.6, 17.8], [38.7, 41.4, 36.0], [70.0, 42.8, 24.0]];
const TREE_LL128_CHANNEL_RATE: [[f64; 3]; 4] =
    [[20.0; 3], [20.0; 3], [36.7, 36.7, 29.0], [55.6, 31.67, 20.0]];
// NVLS tree, which begins with Hopper: `nvlsEfficiency`, `perChMaxNVLSTreeBws` for two hosts and
// for more, and its latencies inside a host and between two.
const SWITCH_EFFICIENCY: [f64; 4] = [0.0, 0.0, 0.85, 0.74];
const SWITCH_TREE_RATE: [[f64; 2]; 4] = [[0.0; 2], [0.0; 2], [57.7, 45.5], [96.0, 80.0]];
const SWITCH_TREE_LATENCY: [f64; 2] = [25.0, 20.9];
/// `treeCorrectionFactor` in tenths, by protocol, for sizes that double from 64 bytes.
const TREE_EFFICIENCY: [[u8; 23]; 3] = [
    [10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10],
    [10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10],
    [9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9],
];
/// The least that a local hop of a ring across hosts takes, in us, by protocol.
const POSTING_TIME: [f64; 3] = [1.0, 1.0, 3.0];

/// The bytes that justify one more channel, by protocol: threads times `*_THREAD_THRESHOLD`.
const CHANNEL_THRESHOLD: [u64; 3] = [512 * 8, 640 * 8, 512 * 64];
// From `enqueue.cc`, `init.cc` and `include/device.h`.
const LEAST_CHANNEL_TRAFFIC: u64 = 32 << 10;
const SEND_LL_THRESHOLD: u64 = 16 << 10;
const SEND_CHUNK: u64 = 128 << 10;
const SEND_NVLINK_CHUNK: u64 = 512 << 10;
const SENDS_PER_BATCH: u32 = 8;

/// What NCCL settles once for a communicator.
#[derive(Debug)]
pub(super) struct Tuning {
    pub(super) server: Option<Server>,
    ranks: u32,
    hosts: u32,
    /// How many rings its search finds, and the GB/s of each.
    rings: (u32, f64),
    /// The most that one call uses.
    channels: u32,
}

fn gigabytes(rate: Rate) -> f64 {
    rate.bps() as f64 / 8e9
}

/// The rings that fill the narrowest links, and the channels that run them (`graph/connect.cc`).
fn search(server: &Server, hosts: &Hosts, given: u32) -> ((u32, f64), u32) {
    let (gpu, local) = (server.gpu, gigabytes(server.nvlink.unwrap_or(server.pcie)));
    let per_host = f64::from(hosts.ranks()) / f64::from(hosts.len());
    let (total, fastest) = match hosts.len() {
        1 => (local, FASTEST_LOCAL_RING[gpu as usize]),
        _ => {
            let nic = gigabytes(server.nic_rate) * NIC_SHARE;
            // A GPU passes on all but the rings that leave the host through it.
            let inside = local * per_host / (per_host - 1.0);
            let total = (nic * f64::from(hosts.nics())).min(inside);
            (total, nic.min(FASTEST_NETWORK_RING))
        }
    };
    let most = MAX_CHANNELS / 2;
    let (mut count, mut rate) = match given {
        0 => (((total / fastest + 1e-6) as u32).clamp(1, most), fastest.min(total)),
        given => (given.min(most), fastest.min(total / f64::from(given))),
    };
    let is_split = rate >= SPLIT_RATE[if count > 4 { gpu as usize } else { 0 }];
    if given == 0 && is_split && 2 * count <= most {
        (count, rate) = (2 * count, rate / 2.0);
    }
    let is_short = gpu >= Generation::Hopper && hosts.len() > 1 && rate > 45.0 && count < 8;
    ((count, rate), count * if is_short { 4 } else { 2 })
}

impl Tuning {
    pub(super) fn new(server: Option<Server>, hosts: &Hosts) -> Self {
        let found = server.as_ref().map(|it| search(it, hosts, it.rings.len() as u32));
        let (rings, channels) = found.unwrap_or(((1, 0.0), 1));
        Self { server, ranks: hosts.ranks(), hosts: hosts.len(), rings, channels }
    }

    /// Fills in what `request` leaves open. Without a GPU that is one ring with no flags.
    pub(super) fn choose(&self, request: &Request) -> Choice {
        let &Request { kind, size, .. } = request;
        let first = request.algorithm.unwrap_or(kind.algorithms()[0]);
        let Some(server) = &self.server else {
            let channels = request.channels.unwrap_or(if first == Algorithm::Tree { 2 } else { 1 });
            let protocol = request.protocol.unwrap_or(Protocol::Simple);
            return Choice { algorithm: first, protocol, channels };
        };
        if first == Algorithm::Direct {
            return self.choose_direct(server, request);
        }
        let is_open = request.algorithm.is_none() && kind == Kind::AllReduce;
        let algorithms = [Algorithm::Tree].into_iter().filter(|_| is_open).chain([first]);
        let allows = |&protocol: &Protocol| match request.protocol {
            Some(asked) => protocol == asked,
            None => protocol != Protocol::Ll128 || self.allows_ll128(server),
        };
        let time = |&(algorithm, protocol): &_| match algorithm {
            Algorithm::Tree if is_open && protocol == Protocol::Simple => {
                self.tree_time(server, protocol, size).min(self.switch_tree_time(server, size))
            }
            Algorithm::Tree => self.tree_time(server, protocol, size),
            _ => self.ring_time(server, kind, protocol, size),
        };
        let (algorithm, protocol) = algorithms
            .flat_map(|it| Protocol::ALL.into_iter().filter(allows).map(move |p| (it, p)))
            .min_by(|a, b| time(a).total_cmp(&time(b)))
            .expect("Simple is allowed unless another protocol was asked for");

        let is_ring_ll = algorithm != Algorithm::Tree && protocol == Protocol::Ll;
        let threshold = CHANNEL_THRESHOLD[protocol as usize];
        let threshold = threshold * if is_ring_ll { self.ranks.into() } else { 1 };
        let traffic = size * if kind == Kind::AllReduce { 2 } else { 1 };
        let useful = (size / threshold).min(traffic.div_ceil(LEAST_CHANNEL_TRAFFIC));
        let channels = request.channels.unwrap_or(useful.clamp(1, self.channels.into()) as u32);
        Choice { algorithm, protocol, channels }
    }

    /// It needs stores of 128 bytes to arrive whole.
    fn allows_ll128(&self, server: &Server) -> bool {
        (server.nvlink.is_some() || self.hosts == self.ranks)
            && (server.gpudirect || self.hosts == 1)
    }

    fn ll_rate(&self, gpu: Generation) -> f64 {
        match self.hosts {
            1 => LL_HOST_RATE[gpu as usize],
            hosts => LL_NETWORK_RATE[usize::from(hosts > 2)],
        }
    }

    /// In us.
    fn ring_time(&self, server: &Server, kind: Kind, protocol: Protocol, size: u64) -> f64 {
        let (rings, ranks, hosts) = (f64::from(self.rings.0), self.ranks, self.hosts);
        let all = rings * self.rings.1;
        let bus = match protocol {
            Protocol::Ll => self.ll_rate(server.gpu).min(all / 2.0),
            Protocol::Ll128 => (all * 0.92).min(rings * LL128_CHANNEL_RATE[server.gpu as usize]),
            Protocol::Simple => all,
        };
        let (table, p) = (Latencies::of(Algorithm::Ring), protocol as usize);
        let network = if hosts == ranks { EXPOSED_NETWORK_HOP[p] } else { table.network[p] };
        let local = table.local(server)[p].max(if hosts > 1 { POSTING_TIME[p] } else { 0.0 });
        let lap = f64::from(ranks - hosts) * local + f64::from(hosts - 1) * network;
        let hops = match kind {
            Kind::AllReduce => 2.0 * lap,
            Kind::Broadcast | Kind::Reduce if hosts == 1 => local,
            Kind::Broadcast | Kind::Reduce => f64::from(ranks) * table.network[p],
            _ => lap,
        };
        let has_plateau = (kind, protocol) == (Kind::AllReduce, Protocol::Simple)
            && hosts > 1
            && size >= 64 * u64::from(self.channels) * u64::from(ranks);
        let plateau = if server.gpu == Generation::Volta { 1.9 } else { 1.4 };
        let latency = (table.launch[p] + hops) * if has_plateau { plateau } else { 1.0 };
        latency + size as f64 * kind.bus_factor(ranks) / (1e3 * bus)
    }

    /// In us.
    fn tree_time(&self, server: &Server, protocol: Protocol, size: u64) -> f64 {
        let (rings, gpu, p) = (f64::from(self.rings.0), server.gpu as usize, protocol as usize);
        let column = self.hosts.min(3) as usize - 1;
        let all = rings * (self.rings.1 * 0.92).min(TREE_CHANNEL_RATE[gpu][column]);
        let payload = if self.hosts == 1 { 7.0 / 9.0 } else { 120.0 / 128.0 };
        let bus = match protocol {
            Protocol::Ll => self.ll_rate(server.gpu).min(all / 3.8),
            Protocol::Ll128 => (all * payload).min(rings * TREE_LL128_CHANNEL_RATE[gpu][column]),
            Protocol::Simple => all,
        };
        let tenths = (size / 64).checked_ilog2().and_then(|at| TREE_EFFICIENCY[p].get(at as usize));
        let bus = bus * f64::from(tenths.copied().unwrap_or(10)) / 10.0;
        let table = Latencies::of(Algorithm::Tree);
        let depth = f64::from(self.ranks / self.hosts - 1) * table.local(server)[p]
            + f64::from(self.hosts.ilog2()) * table.network[p];
        table.launch[p] + 2.0 * depth + 2.0 * size as f64 / (1e3 * bus)
    }

    /// In us, of the tree that reduces in the NVSwitch. We lack it, and run the plain tree where
    /// NCCL would choose it, since that puts the same load on the network. With two ranks on a
    /// host NCCL expects little more of it than of the ring, which is then the closer stand-in.
    fn switch_tree_time(&self, server: &Server, size: u64) -> f64 {
        let heads = f64::from(self.ranks / self.hosts);
        let Some(nvlink) = server.nvlink.filter(|_| self.hosts > 1 && heads > 2.0) else {
            return f64::INFINITY;
        };
        let (gpu, is_pair) = (server.gpu as usize, self.hosts == 2);
        let pull = (gigabytes(nvlink) / heads).min(FASTEST_LOCAL_RING[gpu]);
        let inside = 2.0 * pull * SWITCH_EFFICIENCY[gpu] * (heads - 1.0) / heads;
        let network =
            f64::from(self.rings.0) * self.rings.1 / heads * if is_pair { 2.0 } else { 1.0 };
        let bus = heads * inside.min(network).min(SWITCH_TREE_RATE[gpu][usize::from(!is_pair)]);
        let [local, hop] = SWITCH_TREE_LATENCY;
        let latency = local + 2.0 * f64::from(self.hosts.ilog2()) * hop;
        latency + size as f64 * Kind::AllReduce.bus_factor(self.ranks) / (1e3 * bus)
    }

    /// As `ncclTopoComputeP2pChannels` and `addP2pToPlan` do.
    fn choose_direct(&self, server: &Server, request: &Request) -> Choice {
        let is_whole = matches!(request.kind, Kind::SendRecv | Kind::Send);
        let bytes = request.size / if is_whole { 1 } else { u64::from(self.ranks) };
        let all = self.channels.next_power_of_two();
        let within = |per_peer: u32, peers: u32| per_peer.min(1 << (all / peers).max(1).ilog2());
        let chunk = self.send_chunk(Protocol::Simple);
        let (most, shortest, longest) = match self.hosts {
            1 => (if server.nvlink.is_some() { all } else { 2 }, chunk / 8, chunk * 32),
            _ => {
                let wanted = (gigabytes(server.nic_rate) / SEND_CHANNEL_RATE).ceil() as u32;
                let batches = self.ranks.div_ceil(SENDS_PER_BATCH);
                (within(wanted.next_power_of_two(), batches), chunk / 2, chunk)
            }
        };
        let mut channels =
            bytes.div_ceil(shortest).clamp(1, within(most, self.ranks).into()) as u32;
        while bytes.div_ceil(channels.into()) > longest && channels <= most / 2 {
            channels *= 2;
        }
        let channels = request.channels.unwrap_or(channels);
        // Connections between hosts have no buffers for LL.
        let is_small = self.hosts == 1 && bytes <= SEND_LL_THRESHOLD * u64::from(channels);
        let protocol = if is_small { Protocol::Ll } else { Protocol::Simple };
        Choice {
            algorithm: Algorithm::Direct,
            protocol: request.protocol.unwrap_or(protocol),
            channels,
        }
    }

    /// The longest message of a send. Without a GPU it is a whole slot, since one channel has to
    /// fill the link.
    pub(super) fn send_chunk(&self, protocol: Protocol) -> u64 {
        let chunk = match &self.server {
            Some(server) if self.hosts > 1 || server.nvlink.is_none() => SEND_CHUNK,
            _ => SEND_NVLINK_CHUNK,
        };
        chunk.min(protocol.slot_payload())
    }

    /// How many sends a rank runs at once: one on each channel, and at least one batch.
    pub(super) fn sends_at_once(&self, per_peer: u32) -> u32 {
        self.channels.next_power_of_two().max(SENDS_PER_BATCH).max(per_peer)
    }

    /// With LL128 a tree shortens its chunks until they fill its pipeline (`calcCollChunking`).
    pub(super) fn tree_chunk(&self, choice: Choice, size: u64) -> u64 {
        let mut chunk = choice.protocol.slot_payload();
        if choice.protocol == Protocol::Ll128 {
            let per_host = f64::from(self.ranks) / f64::from(self.hosts);
            let depth = 1.0 + f64::from(self.hosts.ilog2()) + 0.1 * per_host;
            let chunks = |chunk: u64| (size / u64::from(choice.channels) / chunk) as f64;
            for (wanted, shortest) in [(64.0, 128 << 10), (16.0, 32 << 10)] {
                while chunks(chunk) < depth * wanted / per_host && chunk > shortest {
                    chunk /= 2;
                }
            }
        }
        chunk
    }
}
