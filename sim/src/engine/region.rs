//! A part of the fabric that one thread at a time runs. It shares nothing that changes.

use std::hint::black_box;
use std::ops::Range;

use super::arrivals::Arrivals;
use super::grid::{Round, Side};
use super::partition::Place;
use super::post::{Bag, Post};
use crate::Time;
use crate::frame::Frame;
use crate::host::{Host, Journal, Notice, World};
use crate::ideal::IdealTimes;
use crate::sampler::{Node, Sampler};
use crate::switch::{Discipline, Switch};

/// How many hosts have their arrivals and their state loaded at a time.
const WARM_HOSTS: usize = 16;

/// What all regions read.
pub(super) struct Setting {
    pub(super) world: World,
    pub(super) discipline: Discipline,
    /// By node.
    pub(super) places: Vec<Place>,
}

/// A round to be run.
pub(super) struct Order {
    pub(super) round: Round,
    /// All of the round, or at the end of the run a first part.
    pub(super) span: Range<Time>,
    /// The run does not end before this, nor does the span begin earlier.
    pub(super) reached: Time,
}

/// What a node can reach during its turn.
pub(super) struct Nodes {
    pub(super) hosts: Vec<Host>,
    pub(super) switches: Vec<Switch>,
    pub(super) post: Post,
    pub(super) journal: Journal,
}

/// Aligned, so that two threads never write to one cache line.
#[repr(align(128))]
pub(super) struct Region {
    pub(super) nodes: Nodes,
    /// By side.
    pub(super) samplers: [Sampler; 2],
    pub(super) ideal: IdealTimes,
    /// From other regions, and not yet opened.
    pub(super) inbox: Vec<Bag>,
    pub(super) empty_bags: Vec<Bag>,
    /// The first round in which a node has something to do, but for what is in `inbox`.
    pub(super) next: Round,
    /// The frames and turns of its last round.
    pub(super) work: usize,
    arrivals: Arrivals,
    due: Vec<u32>,
}

impl Region {
    pub(super) fn new(mut nodes: Nodes, samplers: [Sampler; 2], ideal: IdealTimes) -> Self {
        let (inbox, empty_bags, arrivals, due) = Default::default();
        let next = nodes.post.calendar.next();
        Self { nodes, samplers, ideal, inbox, empty_bags, next, work: 0, arrivals, due }
    }

    /// Runs the nodes whose turn it is. `progress_at` is the whole run's.
    pub(super) fn run(&mut self, order: &Order, progress_at: Time, setting: &Setting) {
        let &Order { round, ref span, reached } = order;
        self.open_inbox();
        let side = Side::running_in(round);
        let Self { nodes, samplers, arrivals, due, .. } = self;
        let sampler = &mut samplers[side as usize];
        sampler.catch_up(reached, progress_at, &mut nodes.hosts, &mut nodes.switches);

        due.clear();
        nodes.post.calendar.take(round, due);
        due.extend(sampler.open_bins(span.end));
        // Ascending slots are ascending addresses, and the order of the journal.
        due.sort();
        due.dedup();
        let hosts = due.partition_point(|&slot| (slot as usize) < nodes.hosts.len());
        self.work = due.len();
        for (turn, &slot) in due.iter().enumerate() {
            if turn < hosts && turn.is_multiple_of(WARM_HOSTS) {
                nodes.warm(&due[turn..hosts.min(turn + WARM_HOSTS)]);
            }
            let (slot, mut rest) = (slot as usize, span.clone());
            let (mut frames, next_frame) = nodes.post.collect(slot, span, arrivals);
            self.work += frames.len();
            for bin in sampler.bins_for(slot) {
                let end = sampler.end_of(bin);
                let before;
                (before, frames) = frames.split_at_mut(frames.partition_point(|it| it.at < end));
                nodes.run(slot, before, rest.start..end, setting);
                sampler.read(bin, end, nodes.get(slot));
                rest.start = rest.start.max(end);
            }
            let wake = nodes.run(slot, frames, rest, setting);
            nodes.post.wake(slot, side, wake.min(next_frame));
        }

        let mut notices = std::mem::take(&mut nodes.journal.notices);
        for (host, notice) in notices.drain(..) {
            let nic = setting.world.topology.nic_node(host, 0);
            nodes.notify(setting.places[nic as usize], notice);
        }
        nodes.journal.notices = notices;
        nodes.journal.finished.iter_mut().for_each(|flow| self.ideal.fill_in(flow));
        self.next = nodes.post.calendar.next();
    }

    pub(super) fn open_inbox(&mut self) {
        for mut bag in self.inbox.drain(..) {
            bag.frames.drain(..).for_each(|(to, frame)| self.nodes.post.deliver(to, frame));
            bag.notices.drain(..).for_each(|(to, notice)| self.nodes.notify(to, notice));
            self.empty_bags.push(bag);
        }
    }
}

impl Nodes {
    #[inline]
    fn run(
        &mut self,
        slot: usize,
        arrivals: &mut [Frame],
        span: Range<Time>,
        with: &Setting,
    ) -> Time {
        let Self { hosts, switches, post, journal } = self;
        match slot.checked_sub(hosts.len()) {
            Some(index) => switches[index].run(arrivals, span.end, &with.discipline, post),
            None => hosts[slot].run(arrivals, span, &with.world, post, journal),
        }
    }

    fn get(&mut self, slot: usize) -> Node<'_> {
        Node::in_slot(slot, &mut self.hosts, &mut self.switches)
    }

    fn notify(&mut self, to: Place, notice: Notice) {
        if let Some(notice) = self.post.forward(to, notice) {
            self.hosts[to.slot()].notify(notice);
        }
    }

    /// Loads what these hosts are about to read in tight loops, where the cache misses overlap.
    #[inline]
    fn warm(&self, hosts: &[u32]) {
        let frames = hosts.iter().flat_map(|&host| self.post.peek(host as usize));
        let parcels = frames.filter_map(|frame| frame.parcel.as_deref());
        black_box(parcels.fold(0, |sum, parcel| sum ^ parcel.touch()));
        black_box(hosts.iter().fold(0, |sum, &host| sum ^ self.hosts[host as usize].touch()));
    }
}
