//! NCCL's constants, and the time that they make a thread block spend.
//!
//! All are from NCCL 2.30.7, and are its own planning estimates. Tables are by protocol (LL, LL128,
//! Simple) or by generation (Volta, Ampere, Hopper, Blackwell). Rates are in GB/s, times in us.

use spraynet_transport::units::{Duration, Rate};

use super::{Algorithm, Generation, Protocol, Server};
use crate::schedule::blocks::{Costs, Framing, SLOTS};

/// The latencies of one algorithm: `baseLatencies` and `hwLatencies` in `graph/tuning.cc`.
pub(super) struct Latencies {
    pub(super) launch: [f64; 3],
    nvlink: [f64; 3],
    pcie: [f64; 3],
    pub(super) network: [f64; 3],
}

const RING: Latencies = Latencies {
    launch: [6.6, 14.0, 8.4],
    nvlink: [0.6, 1.9, 3.4],
    pcie: [1.0, 2.5, 5.7],
    network: [2.7, 4.0, 14.0],
};

const TREE: Latencies = Latencies {
    launch: [6.8, 14.0, 8.4],
    nvlink: [0.6, 1.25, 4.0],
    pcie: [1.0, 1.9, 4.0],
    network: [5.0, 8.5, 14.0],
};

/// A network hop that nothing hides. NCCL takes the tree's for that.
pub(super) const EXPOSED_NETWORK_HOP: [f64; 3] = TREE.network;

/// LL on one host: `llMaxBws` in `graph/tuning.cc`.
pub(super) const LL_HOST_RATE: [f64; 4] = [39.0, 87.7, 141.0, 282.0];
/// How many channels share that on NVIDIA's own servers.
const LL_HOST_CHANNELS: [f64; 4] = [12.0, 24.0, 24.0, 32.0];
/// `perChMaxRingLL128Bws` in `graph/tuning.cc`.
pub(super) const LL128_CHANNEL_RATE: [f64; 4] = [20.0, 20.0, 36.7, 40.0];
/// NCCL splits a ring of this rate or more in two (`ncclTopoDupChannels` in `graph/search.cc`), and
/// then runs each ring on two blocks. So half of it is the most that it expects of one block.
pub(super) const SPLIT_RATE: [f64; 4] = [25.0, 25.0, 50.0, 50.0];
/// Of one channel of a send to another host: `P2P_PER_CHANNEL_NET_BW` in `graph/paths.cc`.
pub(super) const SEND_CHANNEL_RATE: f64 = 14.0;

/// The payload of one slot of a connection: `DEFAULT_*BUFFSIZE` in `init.cc`, less the flags.
const SLOT_PAYLOAD: [u64; 3] = [32 << 10, 576_000, 512 << 10];
/// With Simple, a ring's chunk is two slices of two slots each (`include/collectives.h`).
const RING_SLICES: u32 = 2;
/// A slice is no shorter than a 32nd of its slots (`device/prims_simple.h`).
const SHORTEST_SLICE: u64 = 32 << 10;

impl Latencies {
    /// Algorithms that NCCL lacks take the ring's.
    pub(super) fn of(algorithm: Algorithm) -> &'static Self {
        if algorithm == Algorithm::Tree { &TREE } else { &RING }
    }

    pub(super) fn local(&self, server: &Server) -> [f64; 3] {
        if server.nvlink.is_some() { self.nvlink } else { self.pcie }
    }
}

impl Protocol {
    pub(crate) fn framing(self) -> Framing {
        match self {
            Self::Ll => Framing { payload: 8, line: 16 },
            Self::Ll128 => Framing { payload: 120, line: 128 },
            Self::Simple => Framing::NONE,
        }
    }

    pub(crate) fn slot_payload(self) -> u64 {
        SLOT_PAYLOAD[self as usize]
    }

    /// At which one block moves payload.
    fn block_rate(self, gpu: Generation) -> f64 {
        let gpu = gpu as usize;
        match self {
            Self::Ll => LL_HOST_RATE[gpu] / LL_HOST_CHANNELS[gpu],
            Self::Ll128 => LL128_CHANNEL_RATE[gpu],
            Self::Simple => SPLIT_RATE[gpu] / 2.0,
        }
    }
}

/// How a ring cuts a region: into chunks that go round one after another, each in slices.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slicing {
    pub(super) chunk: u64,
    pub(super) slices: u32,
}

impl Slicing {
    /// For regions of about `len` bytes. A GPU halves even short chunks, to overlap its own work.
    pub(super) fn of_ring(protocol: Protocol, len: u64, has_gpu: bool) -> Self {
        if protocol != Protocol::Simple {
            return Self { chunk: protocol.slot_payload(), slices: 1 };
        }
        let chunk = protocol.slot_payload() * u64::from(SLOTS / 2);
        let longest_whole = if has_gpu { SHORTEST_SLICE } else { chunk / u64::from(RING_SLICES) };
        Self { chunk, slices: if len > longest_whole { RING_SLICES } else { 1 } }
    }

    /// How many slices a connection holds.
    pub(super) fn window(self) -> u32 {
        SLOTS / self.slices
    }
}

/// What the steps of `algorithm` cost on `server`. NCCL's network hop with Simple is for a ring's
/// chunk, so it is spread over two steps where data `is_streamed` in slices. A local hop is a flag
/// and a fence, which each slice has.
pub(super) fn costs(
    server: &Server,
    algorithm: Algorithm,
    protocol: Protocol,
    is_streamed: bool,
) -> Costs {
    let (latencies, is_direct) = (Latencies::of(algorithm), algorithm == Algorithm::Direct);
    let steps = if is_streamed && protocol == Protocol::Simple { RING_SLICES } else { 1 };
    let micros =
        |table: [f64; 3]| Duration::from_nanos((table[protocol as usize] * 1e3).round() as u64);
    let block_rate = protocol.block_rate(server.gpu);
    let network_rate = if is_direct { block_rate.min(SEND_CHANNEL_RATE) } else { block_rate };
    let rate = |gigabytes: f64| Rate::from_bps((gigabytes * 8e9) as u64);
    Costs {
        ranks_per_host: server.ranks,
        launch: micros(latencies.launch),
        local_hop: micros(latencies.local(server)),
        network_hop: micros(EXPOSED_NETWORK_HOP) / steps.into(),
        hops_once: is_direct,
        local_rate: rate(block_rate),
        network_rate: rate(network_rate),
    }
}
