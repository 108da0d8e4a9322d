//! The inside of a server: its GPUs, NICs and the links between them, and the way that data takes.
//!
//! A [`Spec`] and perhaps a [`TopoFile`] give a board, the board gives the routes, and a [`Server`]
//! holds those. It never changes, and all servers of a run share it.

mod board;
mod graph_xml;
mod nics;
mod presets;
mod resolve;
mod rings;
mod routes;
pub(crate) mod sharing;
mod spec;
#[cfg(test)]
mod tests;
mod topo_file;
mod topo_xml;

pub use graph_xml::{Channel, GraphFile, parse_graph_xml};
pub use nics::RingNics;
pub use presets::Preset;
pub use rings::{Bound, Class, Passage, Rings, Survey};
pub use routes::{PathType, Route, Way};
pub use spec::{Reach, Spec, Speed, Staging};
use spraynet_traces::Rank;
use spraynet_transport::units::{Duration, Rate};
pub use topo_file::TopoFile;
pub use topo_xml::parse_topo_xml;

/// A rank's position in its server, which is the number of its GPU if there are any.
pub type Slot = u32;

/// An index into a server's routes.
pub(crate) type RouteId = u32;

/// What NCCL plans with where nothing limits a transfer (`LOC_BW` in its `topo.h`).
pub const UNLIMITED: Speed = Speed::gigabytes(5000.0);

/// A kind of server. Its NICs are those that its ranks use, and only they are wired to the fabric.
#[derive(Debug)]
pub struct Server {
    spec: Spec,
    nic_rate: Option<Rate>,
    /// The number that NCCL's files give each NIC.
    nic_devs: Vec<u32>,
    /// Per slot.
    own_nics: Vec<Vec<u32>>,
    /// Per slot, the index in `homes` of its GPU or socket.
    slots: Vec<usize>,
    homes: Vec<Home>,
    ways: Vec<Way>,
    routes: Vec<Route>,
}

/// Where a rank's data lives, and its routes.
#[derive(Debug)]
struct Home {
    /// By the other home.
    local: Vec<RouteId>,
    /// By NIC, as are the next two.
    outward: Vec<RouteId>,
    inward: Vec<RouteId>,
    /// Whether it reaches that NIC as well as the GPU that owns it does, over NVLink if need be.
    relays: Vec<bool>,
    /// Of all its NVLinks, by NCCL's constant.
    nvlink_rate: Option<Rate>,
}

impl Server {
    /// The keys with all defaults filled in. With the same file they give the same server.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The number of ranks that it holds.
    pub fn ranks(&self) -> u32 {
        self.slots.len() as u32
    }

    /// The number of NICs.
    pub fn nics(&self) -> u32 {
        self.nic_devs.len() as u32
    }

    /// The rate of a NIC, if the preset or the file gives it.
    pub fn nic_rate(&self) -> Option<Rate> {
        self.nic_rate
    }

    /// The NIC that NCCL's files call `dev`.
    pub fn nic_with_dev(&self, dev: u32) -> Option<u32> {
        self.nic_devs.iter().position(|&own| own == dev).map(|nic| nic as u32)
    }

    /// What NCCL expects all NVLinks of a GPU to carry one way; the least, if the GPUs differ.
    pub fn planned_nvlink_rate(&self) -> Option<Rate> {
        self.homes.iter().map(|home| home.nvlink_rate).min().flatten()
    }

    /// Each direction of each link that a route uses, and the limits that act as links.
    pub fn ways(&self) -> &[Way] {
        &self.ways
    }

    /// The NICs nearest to `slot`.
    pub fn own_nics(&self, slot: Slot) -> &[u32] {
        &self.own_nics[slot as usize]
    }

    /// A job's ranks fill its servers one after another.
    pub fn slot(&self, rank: Rank) -> Slot {
        rank % self.ranks()
    }

    /// The way from one rank of it to another.
    pub fn between(&self, from: Slot, to: Slot) -> &Route {
        self.route(self.local(from, to))
    }

    /// The ways from a rank to a NIC and back.
    pub fn to_and_from(&self, slot: Slot, nic: u32) -> [&Route; 2] {
        [self.outward(slot, nic), self.inward(nic, slot)].map(|route| self.route(route))
    }

    pub(crate) fn local(&self, from: Slot, to: Slot) -> RouteId {
        self.home(from).local[self.slots[to as usize]]
    }

    pub(crate) fn outward(&self, from: Slot, nic: u32) -> RouteId {
        self.home(from).outward[nic as usize]
    }

    pub(crate) fn inward(&self, nic: u32, to: Slot) -> RouteId {
        self.home(to).inward[nic as usize]
    }

    pub(crate) fn route(&self, route: RouteId) -> &Route {
        &self.routes[route as usize]
    }

    pub(crate) fn message_cost(&self) -> Duration {
        self.spec.message_cost.unwrap_or_default()
    }

    fn home(&self, slot: Slot) -> &Home {
        &self.homes[self.slots[slot as usize]]
    }
}
