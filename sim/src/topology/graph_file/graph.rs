//! From the nodes and links of a file to a topology: checks, tiers and numbering.

use std::collections::VecDeque;

use spraynet_traces::text::ParseError;
use spraynet_transport::units::Duration;

use super::{Edge, Extras};
use crate::topology::clos::{
    MAX_HOSTS, MAX_LINKS, MAX_PORTS, MAX_ROUTES, MAX_SWITCHES, check_total,
};
use crate::topology::{Link, NodeId, Switch, Topology};

/// As far as an IP packet gets.
const MAX_HOPS: u32 = 255;
/// Switches further than this from any host count as cores too.
const TOP_TIER: u32 = 3;
const UNREACHED: u32 = u32::MAX;

pub(super) struct Graph<F> {
    pub(super) nodes: usize,
    /// In their order. Each has a link. All other nodes with links are switches.
    pub(super) hosts: Vec<usize>,
    pub(super) edges: Vec<Edge>,
    /// What messages call a node.
    pub(super) name: F,
}

impl<F: Fn(usize) -> String> Graph<F> {
    /// Also gives the file's node for each of the topology's.
    pub(super) fn build(&self) -> Result<(Topology, Vec<usize>), ParseError> {
        let mut neighbours = vec![Vec::new(); self.nodes];
        let mut is_host = vec![false; self.nodes];
        self.hosts.iter().for_each(|&host| is_host[host] = true);
        for edge in &self.edges {
            self.check_edge(edge, &is_host, &neighbours)?;
            let [a, b] = edge.ends;
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        let is_switch = |&node: &usize| !is_host[node] && !neighbours[node].is_empty();
        let mut switches: Vec<usize> = (0..self.nodes).filter(is_switch).collect();
        let leaves = switches.iter().filter(|&&it| neighbours[it].iter().any(|&n| is_host[n]));
        self.check_size(switches.len(), leaves.count())?;
        self.check_reach(&neighbours)?;

        let depths = distances(&self.hosts, &neighbours);
        switches.sort_by_key(|&switch| depths[switch]);
        let tier = |&switch: &usize| Switch {
            tier: depths[switch].min(TOP_TIER) as u8,
            latency: Duration::ZERO,
        };
        let order = [&self.hosts[..], &switches].concat();
        let mut ids = vec![0; self.nodes];
        (0..).zip(&order).for_each(|(id, &node): (NodeId, _)| ids[node] = id);
        let link = |&Edge { ends: [a, b], rate, latency, loss, .. }: &Edge| {
            (Link { lower: ids[a].min(ids[b]), upper: ids[a].max(ids[b]), rate, latency }, loss)
        };
        let mut links: Vec<_> = self.edges.iter().map(link).collect();
        links.sort_by_key(|(link, _)| (link.lower, link.upper));
        let (links, losses) = links.into_iter().unzip();
        let topology =
            Topology::new(self.hosts.len() as u32, switches.iter().map(tier).collect(), links);
        Ok((Topology { extras: Extras { losses, ..Extras::default() }, ..topology }, order))
    }

    /// `neighbours` has the links above this one.
    fn check_edge(
        &self,
        edge: &Edge,
        is_host: &[bool],
        neighbours: &[Vec<usize>],
    ) -> Result<(), ParseError> {
        let ([a, b], name) = (edge.ends, &self.name);
        let is_full = |&node: &usize| {
            neighbours[node].len() == if is_host[node] { 1 } else { MAX_PORTS as usize }
        };
        Err(edge.error(match edge.ends.into_iter().find(is_full) {
            _ if a == b => format!("this link joins {} to itself; remove it", name(a)),
            _ if is_host[a] && is_host[b] => {
                format!("{} and {} are both hosts; put a switch between them", name(a), name(b))
            }
            Some(host) if is_host[host] => format!(
                "{} is a host and has a second link here; a host has one, so give it a switch of \
                 its own with both, or make it a switch",
                name(host)
            ),
            Some(switch) => {
                format!("{} has more than the limit of {MAX_PORTS} links", name(switch))
            }
            None => return Ok(()),
        }))
    }

    fn check_size(&self, switches: usize, leaves: usize) -> Result<(), ParseError> {
        if self.hosts.len() < 2 {
            let message = "a fabric needs two hosts or more, each with one link to a switch";
            return Err(ParseError::in_file(message));
        }
        let limits = [
            ("hosts", self.hosts.len(), MAX_HOSTS.into()),
            ("switches", switches, MAX_SWITCHES),
            ("links", self.edges.len(), MAX_LINKS),
            ("routes (switches times leaves)", switches * leaves, MAX_ROUTES),
        ];
        let check = |(what, count, limit)| check_total("file", what, count as u64, limit);
        limits.into_iter().try_for_each(check).map_err(|error| ParseError::in_file(error.message))
    }

    fn check_reach(&self, neighbours: &[Vec<usize>]) -> Result<(), ParseError> {
        let (first, name) = (self.hosts[0], &self.name);
        let distances = distances(&[first], neighbours);
        let ends = self.edges.iter().flat_map(|edge| edge.ends.map(|node| (edge, node)));
        let Some((edge, node)) = ends.rev().max_by_key(|&(_, node)| distances[node]) else {
            return Ok(());
        };
        let (first, far) = (name(first), name(node));
        Err(edge.error(match distances[node] {
            ..=MAX_HOPS => return Ok(()),
            UNREACHED => {
                format!("no path leads from {first} to {far}; add a link, or remove this part")
            }
            hops => format!("{far} is {hops} links from {first}, and the limit is {MAX_HOPS}"),
        }))
    }
}

/// The fewest links from any of `sources` to each node.
fn distances(sources: &[usize], neighbours: &[Vec<usize>]) -> Vec<u32> {
    let mut distances = vec![UNREACHED; neighbours.len()];
    sources.iter().for_each(|&source| distances[source] = 0);
    let mut queue: VecDeque<usize> = sources.iter().copied().collect();
    while let Some(node) = queue.pop_front() {
        for &next in &neighbours[node] {
            if distances[next] == UNREACHED {
                distances[next] = distances[node] + 1;
                queue.push_back(next);
            }
        }
    }
    distances
}
