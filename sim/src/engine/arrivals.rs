//! Puts the frames that reach a node in one round in order: by time, and then by port.
//!
//! No two frames on one link arrive together, so this order is total, whoever delivered first.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::frame::Frame;
use crate::{NEVER, Time};

/// A key has the time within the round, the port, and the index in the mailbox.
const INDEX_BITS: u32 = 22;
const TIME_SHIFT: u32 = INDEX_BITS + u16::BITS;
/// The time in the key of every frame after the round. No round is half as long.
pub(super) const TOO_LATE: Time = u64::MAX >> TIME_SHIFT;

/// Fewer frames are not worth counting into buckets.
const FEW: usize = 12;
/// Insertion gives up after this many moves for each frame, as when hosts send in lockstep.
const MOVES_PER_FRAME: usize = 8;

/// A node's frames of one round.
pub(crate) struct Arrivals<'a> {
    frames: &'a mut [Frame],
    keys: &'a [u64],
    index_mask: u64,
}

impl Arrivals<'_> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    #[inline(always)]
    pub(crate) fn next_time(&self) -> Time {
        self.keys.first().map_or(NEVER, |key| self.frames[(key & self.index_mask) as usize].at)
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Option<&mut Frame> {
        let key = self.keys.split_off_first()?;
        Some(&mut self.frames[(key & self.index_mask) as usize])
    }

    /// Splits off those that arrive before `end`.
    pub(super) fn before(&mut self, end: Time) -> Arrivals<'_> {
        let is_before = |key: &u64| self.frames[(key & self.index_mask) as usize].at < end;
        let keys;
        (keys, self.keys) = self.keys.split_at(self.keys.partition_point(is_before));
        Arrivals { frames: self.frames, keys, index_mask: self.index_mask }
    }
}

#[derive(Default)]
pub(super) struct Sorter {
    unsorted: Vec<u64>,
    keys: Vec<u64>,
    buckets: Vec<u32>,
    /// How many of `keys` are due.
    due: usize,
    index_mask: u64,
}

impl Sorter {
    /// Gives the frames that arrive within `span`. None may be earlier.
    #[inline]
    pub(super) fn sort<'a>(
        &'a mut self,
        frames: &'a mut [Frame],
        span: &Range<Time>,
    ) -> Arrivals<'a> {
        self.index_mask = (1 << INDEX_BITS) - 1;
        let key = |(index, frame): (usize, &Frame)| {
            let time = select_unpredictable(frame.at < span.end, frame.at - span.start, TOO_LATE);
            time << TIME_SHIFT | u64::from(frame.ingress) << INDEX_BITS | index as u64
        };
        self.keys.clear();
        self.keys.extend(frames.iter().enumerate().map(key));
        if frames.len() as u64 > self.index_mask {
            self.sort_without_keys(frames, span.end);
        } else if frames.len() <= FEW || self.keys.is_sorted() {
            insert_in_order(&mut self.keys);
            self.due = self.keys.partition_point(|key| key >> TIME_SHIFT < TOO_LATE);
        } else {
            self.scatter(span.end - span.start);
            insert_in_order(&mut self.keys[..self.due]);
        }
        Arrivals { frames, keys: &self.keys[..self.due], index_mask: self.index_mask }
    }

    /// The indices of the frames that the last sort found to be later than its span.
    #[inline]
    pub(super) fn later(&self) -> impl Iterator<Item = usize> {
        self.keys[self.due..].iter().map(|key| (key & self.index_mask) as usize)
    }

    /// Leaves the keys nearly in order. Comparisons would be mispredicted half the time.
    fn scatter(&mut self, length: Time) {
        let count = self.keys.len();
        let shift = (length | 1).ilog2().saturating_sub(count.ilog2());
        let late = (length >> shift) as usize + 1;
        let bucket = |key: u64| ((key >> (TIME_SHIFT + shift)) as usize).min(late);
        std::mem::swap(&mut self.keys, &mut self.unsorted);
        self.keys.resize(count, 0);
        self.buckets.clear();
        self.buckets.resize(late + 1, 0);
        let (buckets, keys) = (&mut self.buckets[..=late], &mut self.keys[..]);
        self.unsorted.iter().for_each(|&key| buckets[bucket(key)] += 1);
        buckets.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        self.due = buckets[late] as usize;
        for &key in &self.unsorted {
            let next = &mut buckets[bucket(key)];
            keys[*next as usize] = key;
            *next += 1;
        }
    }

    #[cold]
    fn sort_without_keys(&mut self, frames: &mut [Frame], end: Time) {
        frames.sort_unstable_by_key(Frame::order);
        self.keys = (0..frames.len() as u64).collect();
        (self.due, self.index_mask) = (frames.partition_point(|frame| frame.at < end), u64::MAX);
    }
}

#[inline]
fn insert_in_order(keys: &mut [u64]) {
    let (mut moves_left, mut highest) = (MOVES_PER_FRAME * keys.len(), 0);
    for newest in 0..keys.len() {
        let key = keys[newest];
        if key >= highest {
            highest = key;
            continue;
        }
        let mut at = newest;
        while at > 0 && key < keys[at - 1] {
            keys[at] = keys[at - 1];
            at -= 1;
        }
        keys[at] = key;
        match moves_left.checked_sub(newest - at) {
            Some(left) => moves_left = left,
            None => return keys.sort_unstable(),
        }
    }
}

#[cfg(test)]
mod tests {
    use spraynet_transport::Rng;

    use super::*;

    fn check(sorter: &mut Sorter, mut orders: Vec<(Time, u16)>, span: Range<Time>) {
        let frame = |&(at, ingress): &(Time, u16)| Frame { at, ingress, ..Frame::BLANK };
        let mut frames: Vec<_> = orders.iter().map(frame).collect();
        let (mut arrivals, mut found) = (sorter.sort(&mut frames, &span), Vec::new());
        while let Some(frame) = arrivals.next() {
            found.push(frame.order());
        }
        orders.sort_unstable();
        let later = orders.split_off(orders.partition_point(|order| order.0 < span.end));
        assert!(found == orders);
        let mut kept: Vec<_> = sorter.later().map(|index| frames[index].order()).collect();
        kept.sort_unstable();
        assert!(kept == later);
    }

    #[test]
    fn agrees_with_a_plain_sort() {
        let (mut sorter, rng) = (Sorter::default(), &mut Rng::new(2));
        for _ in 0..2000 {
            let [count, length, spread] = [9, 27, 28].map(|bits| 1 << rng.below(bits));
            let mut orders: Vec<_> =
                (0..rng.below(count)).map(|port| (1000 + rng.below(spread), port as u16)).collect();
            rng.shuffle(&mut orders);
            check(&mut sorter, orders, 1000..1000 + rng.below(length).min(32_000_000));
        }
    }

    #[test]
    fn takes_more_frames_than_a_key_can_count() {
        let orders = (0..(1 << INDEX_BITS) + 9).rev().map(|at| (at, 0)).collect();
        check(&mut Sorter::default(), orders, 0..1 << INDEX_BITS);
    }
}
