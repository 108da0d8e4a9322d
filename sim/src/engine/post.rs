//! The only way from one node to another, and the list of who has something to do.

use std::cmp::Ordering;
use std::collections::{BTreeSet, BinaryHeap};
use std::hint::black_box;

use crate::fates::FatesByJob;
use crate::frame::Frame;
use crate::parcel::Parcels;
use crate::topology::NodeId;
use crate::{NEVER, Time};

/// What is due within this many rounds is checked in each. What is later is put by, in order.
const NEAR_ROUNDS: u64 = 4;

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
    wake: Time,
    parked_until: Time,
    distant: BinaryHeap<Distant>,
}

pub(crate) struct Post {
    mailboxes: Vec<Mailbox>,
    /// A bit for each node that is not parked.
    near: Vec<u64>,
    parked: BTreeSet<(Time, NodeId)>,
    /// Not after the wake time of any node in `near`.
    soonest: Time,
    horizon: Time,
    pub(crate) parcels: Parcels,
    pub(crate) fates: FatesByJob,
}

impl Post {
    pub(super) fn new(nodes: u32, window: Time) -> Self {
        let idle = || Mailbox { wake: NEVER, parked_until: NEVER, ..Mailbox::default() };
        Self {
            mailboxes: (0..nodes).map(|_| idle()).collect(),
            near: vec![0; (nodes as usize).div_ceil(64)],
            parked: BTreeSet::new(),
            soonest: NEVER,
            horizon: NEAR_ROUNDS * window,
            parcels: Parcels::default(),
            fates: FatesByJob::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn deliver(&mut self, to: NodeId, frame: Frame) {
        self.wake(to, frame.at);
        self.mailboxes[to as usize].frames.push(frame);
    }

    /// Makes sure that `node` runs in the round that holds `at`.
    #[inline]
    pub(super) fn wake(&mut self, node: NodeId, at: Time) {
        let mailbox = &mut self.mailboxes[node as usize];
        mailbox.wake = mailbox.wake.min(at);
        self.soonest = self.soonest.min(at);
        self.near[node as usize / 64] |= 1 << (node % 64);
    }

    /// Takes a host's frame that is lost.
    #[inline(always)]
    pub(crate) fn discard(&mut self, frame: Frame) {
        self.fates.on_loss(self.parcels[frame.parcel].from.job, frame.marks);
        self.parcels.recycle(frame.parcel);
    }

    /// No node has anything to do before this.
    pub(super) fn next_time(&self) -> Time {
        self.parked.first().map_or(self.soonest, |&(at, _)| at.min(self.soonest))
    }

    /// The hosts' frames that are on a link.
    pub(super) fn frames(&self) -> usize {
        let all = self.mailboxes.iter().flat_map(|mailbox| {
            mailbox.frames.iter().chain(mailbox.distant.iter().map(|distant| &distant.0))
        });
        all.filter(|frame| !frame.class.is_pfc()).count()
    }

    /// Lists the nodes that have something to do before `end`, in order.
    pub(super) fn begin_round(&mut self, end: Time, due: &mut Vec<NodeId>) {
        while let Some(&(at, node)) = self.parked.first().filter(|&&(at, _)| at < end) {
            self.parked.remove(&(at, node));
            self.mailboxes[node as usize].parked_until = NEVER;
            self.near[node as usize / 64] |= 1 << (node % 64);
        }
        self.soonest = NEVER;
        due.clear();
        for index in 0..self.near.len() {
            let mut nodes = std::mem::take(&mut self.near[index]);
            while nodes != 0 {
                let node = index as NodeId * 64 + nodes.trailing_zeros();
                nodes &= nodes - 1;
                match self.mailboxes[node as usize].wake {
                    wake if wake < end => due.push(node),
                    wake => self.sleep(node, wake, end),
                }
            }
        }
    }

    /// Loads the parcels that `hosts` are about to read in one tight loop, where the cache misses
    /// overlap. No one has touched them since they were sent, many rounds ago.
    #[inline]
    pub(super) fn warm(&self, hosts: &[NodeId]) {
        let frames = hosts.iter().flat_map(|&host| &self.mailboxes[host as usize].frames);
        black_box(frames.fold(0, |sum, frame| sum ^ self.parcels[frame.parcel].touch()));
    }

    /// Moves the frames that reach `node` in `start..end` to `arrivals`, by time and then by port.
    /// No two frames on one link arrive together, so this order is total, whoever sent first.
    #[inline]
    pub(super) fn collect(
        &mut self,
        node: NodeId,
        start: Time,
        end: Time,
        arrivals: &mut Vec<Frame>,
    ) {
        let mailbox = &mut self.mailboxes[node as usize];
        let (mut wake, far) = (NEVER, end.saturating_add(self.horizon));
        arrivals.clear();
        let (frames, mut kept) = (&mut mailbox.frames[..], 0);
        for index in 0..frames.len() {
            let at = frames[index].at;
            if at < end {
                arrivals.push(frames[index]);
            } else if at < far {
                wake = wake.min(at);
                frames[kept] = frames[index];
                kept += 1;
            } else {
                mailbox.distant.push(Distant(frames[index]));
            }
        }
        mailbox.frames.truncate(kept);
        while mailbox.distant.peek().is_some_and(|next| next.0.at < end) {
            arrivals.extend(mailbox.distant.pop().map(|next| next.0));
        }
        mailbox.wake = mailbox.distant.peek().map_or(wake, |next| wake.min(next.0.at));
        arrivals.sort_unstable_by_key(|frame| (frame.at - start) << 16 | u64::from(frame.ingress));
    }

    /// `node` has run up to `end`, and has nothing of its own to do until `wake`.
    #[inline]
    pub(super) fn sleep(&mut self, node: NodeId, wake: Time, end: Time) {
        let mailbox = &mut self.mailboxes[node as usize];
        let wake = mailbox.wake.min(wake);
        if wake < end.saturating_add(self.horizon) {
            return self.wake(node, wake);
        }
        mailbox.wake = wake;
        // An entry that is too early only costs a look. One that is too late must go.
        if wake < mailbox.parked_until {
            self.parked.remove(&(std::mem::replace(&mut mailbox.parked_until, wake), node));
            self.parked.insert((wake, node));
        }
    }
}
