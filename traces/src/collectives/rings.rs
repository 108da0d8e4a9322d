//! The order in which each channel visits a communicator's ranks.
//!
//! A ring passes through each host once. Each channel enters the hosts at another NIC, so that all
//! NICs work, and leaves a host by the GPU whose counterpart it enters next, so that it stays on
//! its rail.

use std::collections::BTreeMap;

use super::{CollectiveError, Layout};
use crate::Rank;

/// All ranks of a communicator, in an order.
#[derive(Debug)]
pub(super) struct Ring {
    order: Vec<Rank>,
    positions: Vec<u32>,
}

impl Ring {
    /// `order` lists each rank once.
    pub(super) fn new(order: Vec<Rank>) -> Self {
        let mut positions = vec![0; order.len()];
        (0..).zip(&order).for_each(|(position, &rank)| positions[rank as usize] = position);
        Self { order, positions }
    }

    pub(super) fn len(&self) -> u32 {
        self.order.len() as u32
    }

    pub(super) fn rank(&self, position: u32) -> Rank {
        self.order[position as usize]
    }

    pub(super) fn position(&self, rank: Rank) -> u32 {
        self.positions[rank as usize]
    }

    /// The rank before, and the rank after.
    pub(super) fn neighbours(&self, rank: Rank) -> [Rank; 2] {
        [self.len() - 1, 1].map(|ahead| self.rank((self.position(rank) + ahead) % self.len()))
    }
}

/// Refuses an `order` that does not list each of 0 to `ranks - 1` once.
pub(super) fn check_order(
    key: &'static str,
    order: &[Rank],
    ranks: u32,
) -> Result<(), CollectiveError> {
    let mut seen = vec![false; ranks as usize];
    let wrong = order.iter().find_map(|&rank| match seen.get_mut(rank as usize) {
        None => Some(format!("names rank {rank}, which does not exist")),
        Some(seen) => std::mem::replace(seen, true).then(|| format!("names rank {rank} twice")),
    });
    let cause = match order.len() {
        listed if listed != seen.len() => format!("lists {listed} ranks, but there are {ranks}"),
        _ => match wrong {
            Some(cause) => cause,
            None => return Ok(()),
        },
    };
    Err(CollectiveError::new(key, format!("{key} {cause}; list each of 0 to {} once", ranks - 1)))
}

/// A rank of the communicator on its host.
#[derive(Clone, Copy, Debug)]
struct Gpu {
    member: Rank,
    /// Its place among the host's ranks.
    seat: u32,
    nic: u32,
}

/// A communicator's ranks, host by host.
#[derive(Debug)]
pub(super) struct Hosts {
    gpus: Vec<Vec<Gpu>>,
    host_of: Vec<u32>,
    /// The orders inside a host that the user gave, by seat.
    given: Vec<Vec<u32>>,
}

impl Hosts {
    /// The hosts come in the order of their first member.
    pub(super) fn new(layout: &Layout, members: &[Rank], given: Vec<Vec<u32>>) -> Self {
        let (mut gpus, mut host_of, mut numbers) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (member, &rank) in (0..).zip(members) {
            let (host, seat) = (rank / layout.ranks_per_host(), rank % layout.ranks_per_host());
            let nic = layout.server.as_ref().map_or(0, |server| server.nic_of_rank[seat as usize]);
            let number = *numbers.entry(host).or_insert(gpus.len());
            gpus.resize_with(numbers.len(), Vec::new);
            gpus[number].push(Gpu { member, seat, nic });
            host_of.push(number as u32);
        }
        gpus.iter_mut().for_each(|host| host.sort_by_key(|gpu| gpu.seat));
        Self { gpus, host_of, given }
    }

    pub(super) fn len(&self) -> u32 {
        self.gpus.len() as u32
    }

    pub(super) fn ranks(&self) -> u32 {
        self.host_of.len() as u32
    }

    pub(super) fn host_of(&self, member: Rank) -> u32 {
        self.host_of[member as usize]
    }

    /// How many ranks each host has.
    pub(super) fn sizes(&self) -> impl Iterator<Item = u32> {
        self.gpus.iter().map(|host| host.len() as u32)
    }

    /// Host by host.
    pub(super) fn members(&self) -> Vec<Rank> {
        self.gpus.iter().flatten().map(|gpu| gpu.member).collect()
    }

    /// The NICs that the ranks of a host are near to, on the host with the fewest.
    pub(super) fn nics(&self) -> u32 {
        self.gpus.iter().map(|host| gates(host).len() as u32).min().unwrap_or(1)
    }

    /// How many different rings there are.
    pub(super) fn ring_count(&self) -> u32 {
        match self.given.len() as u32 {
            0 if self.len() == 1 => 1,
            0 => self.nics(),
            given => given,
        }
    }

    /// The ranks of `host`, starting from the one at which channel `index` enters it.
    pub(super) fn chain(&self, host: u32, index: u32) -> Vec<Rank> {
        let gpus = &self.gpus[host as usize];
        if !self.given.is_empty() {
            let seats = &self.given[index as usize % self.given.len()];
            let at = |&seat: &u32| gpus.iter().find(|gpu| gpu.seat == seat);
            return seats.iter().filter_map(at).map(|gpu| gpu.member).collect();
        }
        let gates = gates(gpus);
        let (before, after) = gpus.split_at(gates[index as usize % gates.len()]);
        after.iter().chain(before).map(|gpu| gpu.member).collect()
    }

    pub(super) fn ring(&self, index: u32) -> Ring {
        let passages = (0..self.len()).flat_map(|host| self.passage(host, index));
        Ring::new(passages.collect())
    }

    /// The way of ring `index` through `host`.
    fn passage(&self, host: u32, index: u32) -> Vec<Rank> {
        let (gpus, hosts) = (&self.gpus[host as usize], self.len());
        let mut chain = self.chain(host, index);
        let nics = gates(gpus).len();
        if !self.given.is_empty() || hosts == 1 || nics == 1 {
            return chain;
        }
        if gpus.len() >= 2 * nics {
            // In at one GPU of a NIC, and out at its neighbour.
            chain.rotate_left(1);
            return chain;
        }
        // In and out at different GPUs means different rails, so the hosts take two in turn. An odd
        // number of hosts needs a third.
        let rail = |host: u32| if hosts % 2 == 1 && host + 1 == hosts { 2 } else { host % 2 };
        let [entry, exit] = [host, (host + 1) % hosts].map(|it| rail(it) as usize % chain.len());
        let exit = chain[if exit == entry { (exit + 1) % chain.len() } else { exit }];
        chain.rotate_left(entry);
        chain.retain(|&member| member != exit);
        chain.push(exit);
        chain
    }
}

/// The first of `gpus` at each NIC.
fn gates(gpus: &[Gpu]) -> Vec<usize> {
    let is_first = |&at: &usize| gpus[..at].iter().all(|earlier| earlier.nic != gpus[at].nic);
    (0..gpus.len()).filter(is_first).collect()
}
