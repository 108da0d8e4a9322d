//! MPI's matching: a send takes the oldest receive that accepts it, and the reverse.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::{Index, Listing, Work};
use crate::Rank;

/// A receiver, a sender and a tag. `None` is any.
pub(super) type Pattern = (Rank, Option<Rank>, Option<u32>);

pub(super) struct Mailboxes {
    /// Whether sender and tag are named, for each such form that some receive has.
    forms: Vec<(bool, bool)>,
    /// How many more sends there are than receives that name them exactly.
    spare: FxHashMap<Pattern, i32>,
    /// Each with the number of its posting.
    receives: FxHashMap<Pattern, VecDeque<(u32, Index)>>,
    posted: u32,
    /// A send stands under every pattern that accepts it, even after it was taken.
    sends: FxHashMap<Pattern, VecDeque<Index>>,
    /// Each with the pattern that names it exactly.
    untaken: FxHashMap<Index, Pattern>,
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
        let mut spare = FxHashMap::default();
        let has_wildcards = forms.iter().any(|&form| form != (true, true));
        for entry in listing.entries.iter().filter(|_| has_wildcards) {
            let (pattern, change) = match entry.work {
                Work::Send { to, tag, .. } => ((to, Some(entry.rank), Some(tag)), 1),
                Work::Receive { from, tag, .. } => ((entry.rank, from, tag), -1),
                _ => continue,
            };
            *spare.entry(pattern).or_default() += change;
        }
        let (receives, sends, untaken) = Default::default();
        Self { forms, spare, receives, posted: 0, sends, untaken }
    }

    /// The receive that takes this send, if one is waiting.
    pub(super) fn send(&mut self, op: Index, from: Rank, to: Rank, tag: u32) -> Option<Index> {
        let exact = (to, Some(from), Some(tag));
        let pattern = |form: &(bool, bool)| (to, form.0.then_some(from), form.1.then_some(tag));
        let patterns = self.forms.iter().map(pattern);
        let allowed = patterns.clone().filter(|&pattern| self.may_take(pattern, exact));
        let waiting = allowed.filter_map(|it| Some((self.receives.get(&it)?[0], it)));
        if let Some((_, pattern)) = waiting.min() {
            self.note_taken(pattern, exact);
            return take_oldest(&mut self.receives, pattern).map(|(_, receive)| receive);
        }
        patterns.for_each(|pattern| self.sends.entry(pattern).or_default().push_back(op));
        self.untaken.insert(op, exact);
        None
    }

    /// The send that this receive takes, if one is waiting.
    pub(super) fn receive(&mut self, op: Index, pattern: Pattern) -> Option<Index> {
        while let Some(send) = take_oldest(&mut self.sends, pattern) {
            let exact = self.untaken.get(&send).copied();
            if let Some(exact) = exact.filter(|&exact| self.may_take(pattern, exact)) {
                self.untaken.remove(&send);
                self.note_taken(pattern, exact);
                return Some(send);
            }
        }
        self.posted += 1;
        self.receives.entry(pattern).or_default().push_back((self.posted, op));
        None
    }

    /// The sends that were made and that no receive has taken.
    pub(super) fn untaken(&self) -> impl Iterator<Item = Index> {
        self.untaken.keys().copied()
    }

    /// A wildcard leaves alone what a named receive needs. Schedgen turns collectives into tagged
    /// messages, which in the traced program no wildcard could see.
    fn may_take(&self, pattern: Pattern, exact: Pattern) -> bool {
        pattern == exact || self.spare[&exact] > 0
    }

    fn note_taken(&mut self, pattern: Pattern, exact: Pattern) {
        if pattern != exact {
            self.spare.entry(exact).and_modify(|spare| *spare -= 1);
        }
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
