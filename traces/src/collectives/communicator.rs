//! A group of ranks on their hardware, and the programs that it runs.

use std::sync::Arc;

use super::costs::{Slicing, costs};
use super::direct::Direct;
use super::halving::HalvingDoubling;
use super::hierarchical::Hierarchical;
use super::ring::{Chain, Circle};
use super::rings::{Hosts, Ring, check_order};
use super::tree::Trees;
use super::tuning::Tuning;
use super::{
    Algorithm, Choice, Collective, CollectiveError, Kind, Layout, MAX_CHANNELS, MAX_SIZE, Protocol,
    Request, Shares,
};
use crate::schedule::Totals;
use crate::schedule::blocks::{Kernel, Program};
use crate::verify::Goal;
use crate::{MAX_RANKS, Rank, Schedule};

/// Ranks that call collectives together.
#[derive(Debug)]
pub struct Communicator {
    members: Arc<[Rank]>,
    hosts: Arc<Hosts>,
    /// Channels take them in turn.
    rings: Vec<Arc<Ring>>,
    tuning: Tuning,
    pub(super) first_channel: u32,
}

impl Communicator {
    /// All ranks of a job. `ring` orders either all of them, or those inside each host.
    pub fn world(layout: &Layout, ring: Option<&[Rank]>) -> Result<Self, CollectiveError> {
        if !(1..=MAX_RANKS).contains(&layout.ranks) {
            let cause = format!("a collective has 1 to {MAX_RANKS} ranks, not {}", layout.ranks);
            return Err(CollectiveError::new("ranks", cause));
        }
        Self::new(layout, &(0..layout.ranks).collect::<Vec<_>>(), ring)
    }

    pub(super) fn new(
        layout: &Layout,
        members: &[Rank],
        ring: Option<&[Rank]>,
    ) -> Result<Self, CollectiveError> {
        check_members(layout, members)?;
        let (ranks, per_host) = (members.len() as u32, layout.ranks_per_host());
        let mut given = layout.server.as_ref().map(|it| it.rings.clone()).unwrap_or_default();
        given.iter().try_for_each(|order| check_order("graph", order, per_host))?;
        let local =
            ring.filter(|it| it.len() == per_host as usize && (2..ranks).contains(&per_host));
        if let Some(order) = ring {
            check_order("ring", order, if local.is_some() { per_host } else { ranks })?;
        }
        if let Some(order) = local {
            given = vec![order.to_vec()];
        }
        let hosts = Hosts::new(layout, members, given);
        let rings = match ring.filter(|_| local.is_none()) {
            Some(order) => vec![Arc::new(Ring::new(order.to_vec()))],
            None => (0..hosts.ring_count()).map(|index| Arc::new(hosts.ring(index))).collect(),
        };
        let tuning = Tuning::new(layout.server.clone(), &hosts);
        Ok(Self {
            members: members.into(),
            hosts: Arc::new(hosts),
            rings,
            tuning,
            first_channel: 0,
        })
    }

    /// Checks `request`, and fills in what it leaves open.
    pub fn choose(&self, request: &Request) -> Result<Choice, CollectiveError> {
        let (&Request { kind, size, root, skew, .. }, ranks) = (request, self.hosts.ranks());
        if size > MAX_SIZE {
            return Err(CollectiveError::size(size));
        }
        if let Some(algorithm) = request.algorithm.filter(|it| !kind.algorithms().contains(it)) {
            let known: Vec<_> = kind.algorithms().iter().map(|it| it.name()).collect();
            let (kind, algorithm, known) = (kind.name(), algorithm.name(), known.join(", "));
            let cause = format!("{kind} has no algorithm {algorithm}; it has: {known}");
            return Err(CollectiveError::new("algorithm", cause));
        }
        CollectiveError::check_count("channels", request.channels.unwrap_or(1), MAX_CHANNELS)?;
        if root >= ranks {
            let cause = format!("root is {root}, but the ranks are 0 to {}", ranks - 1);
            return Err(CollectiveError::new("root", cause));
        }
        if !(skew.is_finite() && skew >= 0.0) {
            let cause = format!("skew is {skew}; use 0 for even shares, or more, such as 1");
            return Err(CollectiveError::new("skew", cause));
        }
        Ok(self.tuning.choose(request))
    }

    /// Time and memory are about linear in the ranks, whatever the size.
    pub fn plan(&self, request: &Request) -> Result<Collective, CollectiveError> {
        let (&Request { kind, size, root, .. }, ranks) = (request, self.hosts.ranks());
        let choice = self.choose(request)?;
        let skew = if kind == Kind::AllToAll { request.skew } else { 0.0 };
        let mut shares = Shares::skewed(ranks, size, skew, request.seed);
        shares.is_reversed = request.is_reversed;
        let (program, is_streamed) = self.program(request, choice, &shares);
        let Choice { algorithm, protocol, .. } = choice;
        let kernel = Kernel {
            program,
            members: self.members.clone(),
            first_channel: self.first_channel,
            framing: protocol.framing(),
            costs: self
                .tuning
                .server
                .as_ref()
                .map(|it| costs(it, algorithm, protocol, is_streamed)),
        };
        let totals = totals(&kernel, kind).ok_or(CollectiveError::size(size))?;
        let totals = Totals { choice: Some(choice), ..totals };
        let goal = Goal::with_shares(kind, shares, root, false);
        Ok(Collective { choice, kernel: Arc::new(kernel), totals, goal })
    }

    /// The program, and whether it moves its data in a stream of slices.
    fn program(
        &self,
        request: &Request,
        choice: Choice,
        shares: &Shares,
    ) -> (Arc<dyn Program>, bool) {
        let (&Request { kind, size, root, .. }, ranks) = (request, shares.ranks);
        let Choice { algorithm, protocol, channels } = choice;
        let rings = || self.rings.iter().cycle().take(channels as usize).cloned().collect();
        let chunk = protocol.slot_payload();
        let is_long = size / u64::from(channels) > chunk;
        let region = size / u64::from(channels) / u64::from(ranks);
        let slicing = Slicing::of_ring(protocol, region, self.tuning.server.is_some());
        let columns = self.hosts.sizes().fold(0, greatest_common_divisor);
        match algorithm {
            Algorithm::Direct => {
                let (at_once, chunk) =
                    (self.tuning.sends_at_once(channels), self.tuning.send_chunk(protocol));
                let shares = shares.clone();
                (Arc::new(Direct { kind, shares, root, channels, at_once, chunk }), false)
            }
            _ if matches!(kind, Kind::Broadcast | Kind::Reduce) => {
                (Arc::new(Chain { kind, size, root, rings: rings(), chunk }), is_long)
            }
            Algorithm::Tree => {
                let (hosts, chunk) = (self.hosts.clone(), self.tuning.tree_chunk(choice, size));
                (Arc::new(Trees { size, hosts, channels, chunk }), is_long)
            }
            Algorithm::HalvingDoubling if ranks > 1 => {
                (Arc::new(HalvingDoubling { ranks, size, channels, chunk }), is_long)
            }
            Algorithm::Hierarchical if (2..ranks).contains(&columns) => {
                let grid = Ring::new(self.hosts.members());
                let program = Hierarchical { size, grid, columns, channels, slicing };
                (Arc::new(program), slicing.slices > 1)
            }
            _ => (Arc::new(Circle::new(kind, size, rings(), slicing)), slicing.slices > 1),
        }
    }
}

/// Runs a program that was written elsewhere, with lengths in bytes, at the costs of NCCL's ring.
pub(crate) fn run_program(
    program: Arc<dyn Program>,
    layout: &Layout,
    kind: Kind,
    protocol: Protocol,
) -> Result<Schedule, CollectiveError> {
    let kernel = Kernel {
        members: (0..program.ranks()).collect(),
        program,
        first_channel: 0,
        framing: protocol.framing(),
        costs: layout.server.as_ref().map(|it| costs(it, Algorithm::Ring, protocol, false)),
    };
    let too_large = || CollectiveError::new("size", "the workload sends 2^64 bytes or more");
    let totals = totals(&kernel, kind).ok_or_else(too_large)?;
    Ok(Schedule::from_kernel(Arc::new(kernel), totals))
}

fn totals(kernel: &Kernel, kind: Kind) -> Option<Totals> {
    let totals = kernel.totals()?;
    Some(Totals { bus_factor: Some(kind.bus_factor(totals.ranks)), ..totals })
}

fn check_members(layout: &Layout, members: &[Rank]) -> Result<(), CollectiveError> {
    let mut sorted = members.to_vec();
    sorted.sort_unstable();
    let cause = match (sorted.last(), sorted.windows(2).find(|pair| pair[0] == pair[1])) {
        (None, _) => "has no ranks".to_owned(),
        (Some(rank), _) if *rank >= layout.ranks => {
            format!("names rank {rank}, but there are only {}", layout.ranks)
        }
        (_, Some(pair)) => format!("names rank {} twice", pair[0]),
        _ => return Ok(()),
    };
    Err(CollectiveError::new("file", format!("a communicator {cause}")))
}

fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
