//! What a flow would take alone: serialization and propagation, and nothing else.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spraynet_transport::Profile;
use spraynet_transport::units::{Duration, Rate};

use crate::Flow;
use crate::topology::{Hop, Port, Routes, Topology};

const MAX_CACHED: usize = 1 << 16;

/// A link's far end, rate and latency.
type End = (usize, Rate, Duration);

/// Works out [`Flow::ideal`].
pub struct IdealTimes {
    topology: Arc<Topology>,
    routes: Routes,
    /// By what settles them: whether the two hosts share a leaf, and for each the kind of its leaf
    /// and the rate and latency of its link.
    hops: FxHashMap<(bool, [End; 2]), Vec<Hop>>,
    /// By leaf. Leaves that are wired alike, as those of a pod are, are of one kind.
    kinds: FxHashMap<u32, usize>,
    wirings: FxHashMap<(Duration, Vec<End>), usize>,
    /// By job.
    profiles: Vec<Arc<Profile>>,
}

impl IdealTimes {
    /// For packets as the profile of each job cuts them.
    pub fn new(topology: Arc<Topology>, routes: Routes, profiles: Vec<Arc<Profile>>) -> Self {
        let (hops, kinds, wirings) = Default::default();
        Self { topology, routes, hops, kinds, wirings, profiles }
    }

    /// Raises the ideal time to what the fabric needs for the flow, if it crosses the fabric.
    pub fn fill_in(&mut self, flow: &mut Flow) {
        if flow.src_host == flow.dst_host {
            return;
        }
        let Self { topology, routes, profiles, .. } = self;
        let profile = &profiles[usize::from(flow.job)];
        let [payload, overhead, ack_bytes] =
            [profile.settings().payload(), profile.data_overhead(), profile.least_ack_bytes()]
                .map(u64::from);
        let src = topology.nic_node(flow.src_host, flow.src_nic.into());
        let dst = topology.nic_node(flow.dst_host, flow.dst_nic.into());
        let leaf = |host| topology.attachment(host).0;
        let end = |port: &Port, far_end| {
            let link = &topology.links()[port.link as usize];
            (far_end, link.rate, link.latency)
        };
        let ends = [src, dst].map(|host| {
            let port = &topology.ports(host)[0];
            let kind = self.kinds.entry(leaf(host)).or_insert_with(|| {
                let uplinks =
                    topology.ports(port.peer).iter().filter(|it| it.peer >= topology.hosts());
                let wiring = uplinks.map(|it| end(it, it.peer as usize)).collect();
                let new = self.wirings.len();
                *self.wirings.entry((topology.switch_latency(port.peer), wiring)).or_insert(new)
            });
            end(port, *kind)
        });
        let key = (leaf(src) == leaf(dst), ends);
        if self.hops.len() == MAX_CACHED {
            self.hops.clear();
        }
        let hops = self.hops.entry(key).or_insert_with(|| topology.hops(src, dst, routes));
        let full_packets = flow.bytes.saturating_sub(1) / payload;
        let last = flow.bytes - full_packets * payload + overhead;
        let round_trip = hops.iter().map(|hop| hop.latency * 2 + hop.rate.time_for(ack_bytes));
        let forwarding = forwarding(hops, full_packets, payload + overhead, last);
        flow.ideal = round_trip.fold(forwarding, |a, b| a + b).max(flow.ideal);
    }
}

/// Stores and forwards `count` packets of `full` bytes and then one of `last`.
///
/// The last packet runs freely from some hop on, and up to there waits behind the full ones, which
/// pass at the least capacity so far. The worst such hop gives the time.
fn forwarding(hops: &[Hop], count: u64, full: u64, last: u64) -> Duration {
    let time = |hops: &[Hop], bytes| {
        hops.iter().fold(Duration::ZERO, |sum, hop| sum + hop.rate.time_for(bytes))
    };
    let Some(followers) = count.checked_sub(1) else { return time(hops, last) };
    let free_from = |index: usize| {
        let behind = &hops[..=index];
        let stream = behind.iter().map(|hop| hop.capacity.time_for(followers.saturating_mul(full)));
        time(behind, full) + stream.max().unwrap_or_default() + time(&hops[index..], last)
    };
    (0..hops.len()).map(free_from).max().unwrap_or_default()
}
