//! MPI's matching: a send takes the oldest receive that accepts it, and the reverse.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Index, Listing, Work};
use crate::Rank;

/// A receiver, a sender and a tag. `None` is any.
pub(super) type Pattern = (Rank, Option<Rank>, Option<u32>);

pub(super) struct Mailboxes {
    /// Whether sender and tag are named, for each such form that some receive has.
    forms: Vec<(bool, bool)>,
    /// Each with the number of its posting.
    receives: FxHashMap<Pattern, VecDeque<(u32, Index)>>,
    posted: u32,
    /// A send stands under every pattern that accepts it, even after it was taken.
    sends: FxHashMap<Pattern, VecDeque<Index>>,
    untaken: FxHashSet<Index>,
}

impl Mailboxes {
    pub(super) fn new(listing: &Listing) -> Self {
        let mut forms = Vec::new();
        for entry in &listing.entries {
            if let Work::Receive { from, tag, .. } = entry.work
                && !forms.contains(&(from.is_some(), tag.is_some()))
            {
                forms.push((from.is_some(), tag.is_some()));
            }
        }
        let (receives, sends, untaken) = Default::default();
        Self { forms, receives, posted: 0, sends, untaken }
    }

    /// The receive that takes this send, if one is waiting.
    pub(super) fn send(&mut self, op: Index, from: Rank, to: Rank, tag: u32) -> Option<Index> {
        let patterns =
            self.forms.iter().map(|form| (to, form.0.then_some(from), form.1.then_some(tag)));
        let waiting = patterns.clone().filter_map(|it| Some((self.receives.get(&it)?[0], it)));
        if let Some((_, pattern)) = waiting.min() {
            return take_oldest(&mut self.receives, pattern).map(|(_, receive)| receive);
        }
        patterns.for_each(|pattern| self.sends.entry(pattern).or_default().push_back(op));
        self.untaken.insert(op);
        None
    }

    /// The send that this receive takes, if one is waiting.
    pub(super) fn receive(&mut self, op: Index, pattern: Pattern) -> Option<Index> {
        while let Some(send) = take_oldest(&mut self.sends, pattern) {
            if self.untaken.remove(&send) {
                return Some(send);
            }
        }
        self.posted += 1;
        self.receives.entry(pattern).or_default().push_back((self.posted, op));
        None
    }

    /// The sends that were made and that no receive has taken.
    pub(super) fn untaken(&self) -> impl Iterator<Item = Index> {
        self.untaken.iter().copied()
    }
}

/// Leaves no empty queue behind.
fn take_oldest<T>(queues: &mut FxHashMap<Pattern, VecDeque<T>>, pattern: Pattern) -> Option<T> {
    let Entry::Occupied(mut queue) = queues.entry(pattern) else { return None };
    let oldest = queue.get_mut().pop_front();
    if queue.get().is_empty() {
        queue.remove();
    }
    oldest
}
