//! The search for the best rings: through all orders if they are few, and else by small changes.

use std::collections::{BTreeMap, BTreeSet};

use spraynet_transport::Rng;
use spraynet_transport::units::Rate;

use super::{Passage, Rings};
use crate::server::{PathType, Route, Slot};

/// They have 40,320 orders.
const MOST_GPUS_FOR_ALL_ORDERS: usize = 8;
/// NCCL runs each ring on two channels, and has 64.
pub(super) const MOST_RINGS: usize = 32;
/// For each NIC, or in all on one server, if the GPUs are linked in pairs. Other servers need two.
const MOST_RINGS_IN_A_MESH: usize = 16;
/// More rings must gain this much, and so must rings that are farther from their NICs.
const WORTHWHILE: f64 = 1.05;
/// Putting more in order would take longer than the search.
const MOST_GPUS_TO_TIDY: usize = 32;
const RANDOM_ORDERS: usize = 2000;
/// The changes that are tried, times the GPUs, which a change takes time in proportion to.
const EFFORT: usize = 1_200_000;
/// A change is kept if it is no worse than the rings of this many changes ago.
const MEMORY: usize = 64;
/// After this many changes without a gain, the search goes on from a shuffled ring.
const PATIENCE: usize = 4000;

/// What a search has found.
#[derive(Debug)]
pub struct Survey {
    /// The best rings.
    pub best: Vec<Passage>,
    /// No rings carry more than the NICs do, or the links out of any one GPU.
    pub ceiling: Rate,
    /// Whether `classes` covers all orders, and not a random sample.
    pub is_complete: bool,
    /// Other orders for as many rings, the fastest first.
    pub classes: Vec<Class>,
}

/// Orders with the same bound.
#[derive(Debug)]
pub struct Class {
    /// That bound.
    pub rate: Rate,
    /// How many were found.
    pub count: usize,
    /// The one that loads the other links least.
    pub example: Vec<Passage>,
}

/// Less is better, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// The load of the fullest way.
    peak: u64,
    /// The sum of the cubes of all loads, which falls as one of several full ways is relieved.
    strain: u128,
    /// A NIC reads what it sends, and a far read is likelier to be slow than a far write.
    farthest_exit: Option<PathType>,
}

/// How often some rings cross each way.
struct Loads<'a> {
    judge: &'a Rings<'a>,
    loads: Vec<u64>,
    strain: u128,
}

impl<'a> Loads<'a> {
    fn of(judge: &'a Rings<'a>, rings: &[Passage]) -> Self {
        let mut loads = Self { judge, loads: vec![0; judge.ways.len()], strain: 0 };
        rings.iter().for_each(|ring| loads.change(ring, u64::wrapping_add));
        loads
    }

    fn change(&mut self, ring: &Passage, change: fn(u64, u64) -> u64) {
        self.judge.cross(ring, |way| {
            let load = &mut self.loads[way];
            self.strain -= u128::from(*load).pow(3);
            *load = change(*load, self.judge.weights[way]);
            self.strain += u128::from(*load).pow(3);
        });
    }

    fn replace(&mut self, old: &Passage, new: &Passage) {
        self.change(old, u64::wrapping_sub);
        self.change(new, u64::wrapping_add);
    }

    fn score(&self, rings: &[Passage]) -> Score {
        let exits = rings.iter().filter_map(|ring| Some(self.judge.ends(ring)?[1].path_type));
        let peak = self.loads.iter().copied().max().unwrap_or(0);
        Score { peak, strain: self.strain, farthest_exit: exits.max() }
    }
}

impl Rings<'_> {
    /// The same server always gives the same answer.
    pub fn survey(&self) -> Survey {
        let (gpus, mut rng) = (self.server.ranks() as usize, Rng::new(0));
        let gates = if self.spans_hosts { self.server.nics() as usize } else { 1 }.min(MOST_RINGS);
        let is_mesh =
            self.ways.iter().any(|it| it.from.starts_with("gpu") && it.to.starts_with("gpu"));
        let counts = (1..=if is_mesh { MOST_RINGS_IN_A_MESH } else { 2 }).map(|each| each * gates);
        let is_small = |count| count == 1 && gpus <= MOST_GPUS_FOR_ALL_ORDERS;
        let (ceiling, mut best, mut rate) = (self.ceiling(), Vec::new(), 0.0);
        for count in counts.take_while(|&count| count <= MOST_RINGS) {
            let rings = match is_small(count) {
                true => self.classes(all_orders(&self.plain(1)[0])).swap_remove(0).example,
                false => self.search(count, &mut rng),
            };
            let own = self.bound(&rings).rate.bps() as f64;
            if own > rate * WORTHWHILE {
                (best, rate) = (rings, own);
            }
            if rate * WORTHWHILE >= ceiling {
                break;
            }
        }
        let is_complete = is_small(best.len());
        let shuffled = |_| {
            let mut rings = best.clone();
            rings.iter_mut().for_each(|ring| rng.shuffle(&mut ring.gpus));
            rings
        };
        let classes = match is_complete {
            true => self.classes(all_orders(&self.plain(1)[0])),
            false => self.classes((0..RANDOM_ORDERS).map(shuffled)),
        };
        Survey { best, ceiling: Rate::from_bps(ceiling as u64), is_complete, classes }
    }

    /// Rings that take the NICs in turn, each in the order of the GPUs from the first at its NIC.
    fn plain(&self, count: usize) -> Vec<Passage> {
        let (gpus, nics) = (self.server.ranks(), self.server.nics() as usize);
        let ring = |index: usize| {
            let nic = (if count < nics { index * nics / count } else { index % nics }) as u32;
            let nic = Some(nic).filter(|_| self.spans_hosts);
            let is_at_nic =
                |&slot: &Slot| nic.is_some_and(|nic| self.server.own_nics(slot).contains(&nic));
            let first = (0..gpus).find(is_at_nic).unwrap_or(0);
            Passage { gpus: (first..gpus).chain(0..first).collect(), nics: nic.zip(nic) }
        };
        (0..count).map(ring).collect()
    }

    /// [`Survey::ceiling`], in bits per second.
    fn ceiling(&self) -> f64 {
        let (server, nics) = (self.server, if self.spans_hosts { self.server.nics() } else { 0 });
        let out_of = |from: Slot| {
            let peers = (0..server.ranks()).filter(|&to| to != from);
            let routes = peers.map(|to| server.between(from, to));
            let routes = routes.chain((0..nics).map(|nic| server.to_and_from(from, nic)[0]));
            let first_ways: BTreeSet<_> = routes.filter_map(|it: &Route| it.ways.first()).collect();
            first_ways.into_iter().map(|&way| self.ways[way as usize].rate.bps() as f64).sum()
        };
        let of_nic = |nic: u32| {
            let slot = server.to_and_from(0, nic)[1].ways.first().map(|&way| way as usize);
            let ways = slot.into_iter().chain([server.ways.len() + 2 * nic as usize]);
            ways.map(|way| self.ways[way].rate.bps() as f64).fold(f64::INFINITY, f64::min)
        };
        let of_nics = (0..nics).map(of_nic).reduce(|a, b| a + b).unwrap_or(f64::INFINITY);
        (0..server.ranks()).map(out_of).fold(of_nics, f64::min)
    }

    fn search(&self, count: usize, rng: &mut Rng) -> Vec<Passage> {
        let plain = self.plain(count);
        let found = self.tidy(self.improve(plain.clone(), rng));
        let rate = |rings| self.bound(rings).rate.bps() as f64;
        // NCCL gives up protocols when a ring's way to a NIC is long, which the links do not show.
        let is_worth_it = rate(&found) > rate(&plain) * WORTHWHILE
            || self.farthest_end(&found) <= self.farthest_end(&plain);
        if is_worth_it { found } else { plain }
    }

    /// Puts the GPUs in the order of their numbers wherever that costs nothing.
    fn tidy(&self, mut rings: Vec<Passage>) -> Vec<Passage> {
        let gpus = self.server.ranks() as usize;
        if gpus > MOST_GPUS_TO_TIDY {
            return rings;
        }
        let mut loads = Loads::of(self, &rings);
        let score = loads.score(&rings);
        for index in 0..rings.len() {
            for (a, b) in (0..gpus).flat_map(|a| (a + 1..gpus).map(move |b| (a, b))) {
                if rings[index].gpus[a] > rings[index].gpus[b] {
                    let old = rings[index].clone();
                    rings[index].gpus.swap(a, b);
                    loads.replace(&old, &rings[index]);
                    if loads.score(&rings) > score {
                        loads.replace(&rings[index], &old);
                        rings[index] = old;
                    }
                }
            }
        }
        rings
    }

    /// Late-acceptance hill climbing, on the strain.
    fn improve(&self, mut rings: Vec<Passage>, rng: &mut Rng) -> Vec<Passage> {
        let mut loads = Loads::of(self, &rings);
        let (mut best, mut best_score) = (rings.clone(), loads.score(&rings));
        let (mut history, mut gained_at) = ([loads.strain; MEMORY], 0);
        for step in 0..EFFORT / self.server.ranks() as usize {
            let (index, before) = (rng.below(rings.len() as u64) as usize, loads.strain);
            let (mut changed, is_stuck) = (rings[index].clone(), step - gained_at > PATIENCE);
            match is_stuck {
                true => rng.shuffle(&mut changed.gpus),
                false => rearrange(&mut changed.gpus, rng),
            }
            loads.replace(&rings[index], &changed);
            if is_stuck {
                history = [loads.strain; MEMORY];
            }
            if loads.strain > before.max(history[step % MEMORY]) {
                loads.replace(&changed, &rings[index]);
            } else {
                rings[index] = changed;
            }
            history[step % MEMORY] = loads.strain;
            if is_stuck || loads.strain < before {
                gained_at = step;
                let score = loads.score(&rings);
                if score < best_score {
                    (best, best_score) = (rings.clone(), score);
                }
            }
        }
        best
    }

    /// The fastest first. Of equal orders, the first is the example.
    fn classes(&self, orders: impl Iterator<Item = Vec<Passage>>) -> Vec<Class> {
        let mut by_peak = BTreeMap::new();
        for rings in orders {
            let score = Loads::of(self, &rings).score(&rings);
            let (count, best, example) =
                by_peak.entry(score.peak).or_insert_with(|| (0, score, rings.clone()));
            *count += 1;
            if score < *best {
                (*best, *example) = (score, rings);
            }
        }
        let mut classes = Vec::<Class>::new();
        for (count, _, example) in by_peak.into_values() {
            let rate = self.bound(&example).rate;
            // Rounded weights may part two ways that allow the same.
            match classes.last_mut().filter(|last| last.rate == rate) {
                Some(last) => last.count += count,
                None => classes.push(Class { rate, count, example }),
            }
        }
        classes
    }
}

/// Reverses a stretch, swaps its ends, or moves a part of it to its other end.
fn rearrange(gpus: &mut [Slot], rng: &mut Rng) {
    let [a, b] = [(); 2].map(|()| rng.below(gpus.len() as u64) as usize);
    let stretch = &mut gpus[a.min(b)..=a.max(b)];
    match rng.below(3) {
        0 => stretch.reverse(),
        1 => stretch.swap(0, stretch.len() - 1),
        _ => stretch.rotate_left(rng.below(stretch.len() as u64) as usize),
    }
}

/// One ring in each order of its GPUs, as a dictionary would list them.
fn all_orders(ring: &Passage) -> impl Iterator<Item = Vec<Passage>> + use<> {
    let (count, nics) = (ring.gpus.len(), ring.nics);
    (0..(1..=count).product()).map(move |mut number: usize| {
        let mut gpus: Vec<_> = (0..count as Slot).collect();
        for place in 0..count {
            let orders_of_rest: usize = (1..count - place).product();
            gpus[place..=place + number / orders_of_rest].rotate_right(1);
            number %= orders_of_rest;
        }
        vec![Passage { gpus, nics }]
    })
}
