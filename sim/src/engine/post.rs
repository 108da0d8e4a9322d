//! The only way from one node to another: a region's mailboxes, and its mail for other regions.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::arrivals::Arrivals;
use super::calendar::{Calendar, NO_ROUND};
use super::grid::{Grid, Round, Side};
use super::partition::Place;
use crate::fates::FatesByJob;
use crate::frame::Frame;
use crate::host::Notice;
use crate::parcel::Spares;
use crate::{NEVER, Time};

/// What is due within this many rounds is looked at in each. What is later is put by, in order.
const NEAR_ROUNDS: u64 = 3;

/// A frame on a long or slow link.
struct Distant(Frame);

impl Ord for Distant {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.at.cmp(&self.0.at)
    }
}

impl PartialOrd for Distant {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Distant {
    fn eq(&self, other: &Self) -> bool {
        self.0.at == other.0.at
    }
}

impl Eq for Distant {}

#[derive(Default)]
#[repr(align(64))]
struct Mailbox {
    /// In no order.
    frames: Vec<Frame>,
    /// The start of the round for which its node is booked.
    booked_from: Time,
    distant: BinaryHeap<Distant>,
}

/// What one region has for another after a round.
pub(super) struct Bag {
    pub(super) frames: Vec<(Place, Frame)>,
    pub(super) notices: Vec<(Place, Notice)>,
    /// By the side that it is for.
    soonest: [Time; 2],
}

impl Default for Bag {
    fn default() -> Self {
        Self { frames: Vec::new(), notices: Vec::new(), soonest: [NEVER; 2] }
    }
}

impl Bag {
    /// The first round in which any of it is due.
    pub(super) fn first_round(&self, grid: Grid) -> Round {
        let rounds = [Side::Leaves, Side::Hosts].map(|side| match self.soonest[side as usize] {
            NEVER => NO_ROUND,
            at => grid.round_at(side, at),
        });
        rounds[0].min(rounds[1])
    }
}

pub(crate) struct Post {
    region: usize,
    grid: Grid,
    mailboxes: Vec<Mailbox>,
    pub(super) calendar: Calendar,
    /// By region.
    bags: Vec<Bag>,
    /// A bit for each bag that is not empty.
    filled: u128,
    pub(crate) spares: Spares,
    pub(crate) fates: FatesByJob,
}

impl Post {
    pub(super) fn new(region: usize, regions: usize, slots: usize, grid: Grid) -> Self {
        let idle = || Mailbox { booked_from: NEVER, ..Mailbox::default() };
        Self {
            region,
            grid,
            mailboxes: (0..slots).map(|_| idle()).collect(),
            calendar: Calendar::new(slots),
            bags: (0..regions).map(|_| Bag::default()).collect(),
            filled: 0,
            spares: Spares::new(regions > 1),
            fates: FatesByJob::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn deliver(&mut self, to: Place, frame: Frame) {
        if to.region() != self.region {
            return self.bag(to, frame.at).frames.push((to, frame));
        }
        let (at, mailbox) = (frame.at, &mut self.mailboxes[to.slot()]);
        mailbox.frames.push(frame);
        if at < mailbox.booked_from {
            self.book(to.slot(), to.side(), at);
        }
    }

    /// Gives the notice back if it is for a host of this region, and wakes that for it.
    pub(super) fn forward(&mut self, to: Place, notice: Notice) -> Option<Notice> {
        if to.region() != self.region {
            self.bag(to, notice.at).notices.push((to, notice));
            return None;
        }
        self.wake(to.slot(), Side::Hosts, notice.at);
        Some(notice)
    }

    /// Makes sure that a node runs in the round that holds `at`.
    #[inline]
    pub(super) fn wake(&mut self, slot: usize, side: Side, at: Time) {
        if at < self.mailboxes[slot].booked_from {
            self.book(slot, side, at);
        }
    }

    fn book(&mut self, slot: usize, side: Side, at: Time) {
        let round = self.grid.round_at(side, at);
        self.mailboxes[slot].booked_from = self.grid.start(round);
        self.calendar.book(slot as u32, round);
    }

    #[inline(always)]
    fn bag(&mut self, to: Place, at: Time) -> &mut Bag {
        self.filled |= 1 << to.region();
        let bag = &mut self.bags[to.region()];
        let soonest = &mut bag.soonest[to.side() as usize];
        *soonest = at.min(*soonest);
        bag
    }

    /// A bag that is not empty, and its region. `spare` gives an empty one to take its place.
    pub(super) fn next_bag(&mut self, spare: impl FnOnce() -> Bag) -> Option<(usize, Bag)> {
        let region = (self.filled != 0).then_some(self.filled.trailing_zeros() as usize)?;
        self.filled &= self.filled - 1;
        let empty = Bag { soonest: [NEVER; 2], ..spare() };
        Some((region, std::mem::replace(&mut self.bags[region], empty)))
    }

    /// Takes a host's frame that is lost.
    #[inline(always)]
    pub(crate) fn discard(&mut self, frame: Frame) {
        if let Some(parcel) = frame.parcel {
            self.fates.on_loss(parcel.from.job, frame.marks);
            self.spares.put(parcel);
        }
    }

    /// The hosts' frames that are on a link to a node of this region.
    pub(super) fn frames(&self) -> usize {
        let all = self.mailboxes.iter().flat_map(|mailbox| {
            mailbox.frames.iter().chain(mailbox.distant.iter().map(|distant| &distant.0))
        });
        all.filter(|frame| !frame.class.is_pfc()).count()
    }

    /// The frames on their way to a node, but for the distant ones.
    #[inline]
    pub(super) fn peek(&self, slot: usize) -> &[Frame] {
        &self.mailboxes[slot].frames
    }

    /// Begins a node's turn. Gives the frames that reach it within `span`, in order, and the time
    /// of the first that is later. The node is booked no more.
    #[inline]
    pub(super) fn collect<'a>(
        &mut self,
        slot: usize,
        span: &Range<Time>,
        arrivals: &'a mut Arrivals,
    ) -> (&'a mut [Frame], Time) {
        let Mailbox { frames, booked_from, distant } = &mut self.mailboxes[slot];
        *booked_from = NEVER;
        self.calendar.cancel(slot as u32);
        while distant.peek().is_some_and(|next| next.0.at < span.end) {
            frames.extend(distant.pop().map(|next| next.0));
        }
        let (due, later) = arrivals.sort(frames, span);
        let (mut next, far) = (NEVER, span.end + NEAR_ROUNDS * self.grid.length());
        for frame in later {
            next = next.min(frame.at);
            if frame.at < far {
                frames.push(frame.take());
            } else {
                distant.push(Distant(frame.take()));
            }
        }
        (due, distant.peek().map_or(next, |first| next.min(first.0.at)))
    }
}
