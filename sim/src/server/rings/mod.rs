//! The order in which rings pass through a server: what the links allow an order, and the best one.
//!
//! All rings of a collective carry equal shares, and each hop of a ring carries its whole share.
//! So the link that is crossed most often for its rate bounds the bus bandwidth.

mod search;
#[cfg(test)]
mod tests;
mod xml;

pub use search::{Class, Survey};
use spraynet_transport::units::Rate;

use super::{PathType, Route, Server, Slot, Way};

/// The way of one ring through a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passage {
    /// Each slot once.
    pub gpus: Vec<Slot>,
    /// The NICs by which it enters and leaves. Without them it closes inside the server.
    pub nics: Option<(u32, u32)>,
}

/// The bus bandwidth that the links allow some rings.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    /// Of all rings together.
    pub rate: Rate,
    /// The links that are full at that rate, each with how often the rings cross it.
    pub limits: Vec<(Way, u32)>,
}

/// Judges rings on one kind of server with at least two GPUs.
pub struct Rings<'a> {
    server: &'a Server,
    spans_hosts: bool,
    /// The server's ways, and then each NIC's way out and its way in.
    ways: Vec<Way>,
    /// By way, the time of a byte. They are whole numbers, so that equal orders tie exactly.
    weights: Vec<u64>,
}

/// That of the slowest way.
const HEAVIEST: f64 = (1 << 20) as f64;

impl<'a> Rings<'a> {
    /// `nic_rate` is `None` for rings that stay in one server.
    pub fn new(server: &'a Server, nic_rate: Option<Rate>) -> Self {
        let mut ways = server.ways.clone();
        for (nic, rate) in (0..server.nics()).filter_map(|nic| Some((nic, nic_rate?))) {
            let (nic, network) = (format!("nic{nic}"), "network".to_owned());
            ways.push(Way { from: nic.clone(), to: network.clone(), rate });
            ways.push(Way { from: network, to: nic, rate });
        }
        let slowest = ways.iter().map(|way| way.rate.bps()).min().unwrap_or(1) as f64;
        let weight = |way: &Way| (HEAVIEST * slowest / way.rate.bps() as f64).ceil() as u64;
        Self {
            server,
            spans_hosts: nic_rate.is_some(),
            weights: ways.iter().map(weight).collect(),
            ways,
        }
    }

    /// The links that these rings fill first.
    pub fn bound(&self, rings: &[Passage]) -> Bound {
        let mut crossings = vec![0_u32; self.ways.len()];
        rings.iter().for_each(|ring| self.cross(ring, |way| crossings[way] += 1));
        let used = || self.ways.iter().zip(crossings.iter().copied()).filter(|it| it.1 > 0);
        let allows = |&(way, count): &(&Way, u32)| {
            way.rate.bps().saturating_mul(rings.len() as u64) / u64::from(count)
        };
        let least = used().map(|it| allows(&it)).min().unwrap_or(u64::MAX);
        let limits =
            used().filter(|it| allows(it) == least).map(|(way, count)| (way.clone(), count));
        Bound { rate: Rate::from_bps(least.max(1)), limits: limits.collect() }
    }

    /// The routes from each GPU of `ring` to the next.
    fn hops(&self, ring: &Passage) -> impl Iterator<Item = &Route> {
        let hops = ring.gpus.len() - usize::from(ring.nics.is_some());
        let next = ring.gpus.iter().cycle().skip(1);
        ring.gpus.iter().zip(next).take(hops).map(|(&from, &to)| self.server.between(from, to))
    }

    /// The routes by which `ring` enters and leaves.
    fn ends(&self, ring: &Passage) -> Option<[&Route; 2]> {
        let ((entry, exit), server) = (ring.nics?, self.server);
        let routes = [server.inward(entry, ring.gpus[0]), server.outward(*ring.gpus.last()?, exit)];
        Some(routes.map(|route| server.route(route)))
    }

    /// The worst kind of path between these rings and their NICs.
    fn farthest_end(&self, rings: &[Passage]) -> Option<PathType> {
        rings.iter().filter_map(|ring| self.ends(ring)).flatten().map(|it| it.path_type).max()
    }

    /// Calls `visit` each time that `ring` crosses a way.
    fn cross(&self, ring: &Passage, mut visit: impl FnMut(usize)) {
        for route in self.hops(ring).chain(self.ends(ring).into_iter().flatten()) {
            route.ways.iter().for_each(|&way| visit(way as usize));
        }
        if let Some((entry, exit)) = ring.nics {
            visit(self.server.ways.len() + 2 * exit as usize);
            visit(self.server.ways.len() + 2 * entry as usize + 1);
        }
    }
}
