//! Puts the frames that reach a node in one round in order: by time, and then by port.
//!
//! No two frames on one link arrive together, so this order is total, whoever delivered first.

use std::ops::Range;

use crate::Time;
use crate::frame::Frame;

/// Fewer frames are not worth counting into buckets.
const FEW: usize = 12;
/// Insertion gives up after this many moves for each frame, as when hosts send in lockstep.
const MOVES_PER_FRAME: usize = 8;

#[derive(Default)]
pub(super) struct Arrivals {
    /// Blank, but for those of the current node.
    frames: Vec<Frame>,
    buckets: Vec<u32>,
}

#[inline]
fn key(frame: &Frame) -> (Time, u16) {
    (frame.at, frame.ingress)
}

impl Arrivals {
    /// Empties `mailbox`. Gives its frames that arrive within `span` in order, and then the others.
    #[inline]
    pub(super) fn sort(
        &mut self,
        mailbox: &mut Vec<Frame>,
        span: &Range<Time>,
    ) -> (&mut [Frame], &mut [Frame]) {
        let count = mailbox.len();
        if self.frames.len() < count {
            self.frames.resize_with(count, Frame::default);
        }
        let due = if count <= FEW || mailbox.is_sorted_by_key(|frame| frame.at) {
            self.split(mailbox, span.end)
        } else {
            self.scatter(mailbox, span)
        };
        let (due, later) = self.frames[..count].split_at_mut(due);
        insert_in_order(due);
        (due, later)
    }

    /// Returns how many are due.
    #[inline]
    fn split(&mut self, mailbox: &mut Vec<Frame>, end: Time) -> usize {
        let (mut due, mut later) = (0, mailbox.len());
        for frame in mailbox.drain(..) {
            let is_due = frame.at < end;
            later -= usize::from(!is_due);
            self.frames[if is_due { due } else { later }] = frame;
            due += usize::from(is_due);
        }
        due
    }

    /// The same, and leaves them nearly in order. Comparisons would be mispredicted half the time.
    fn scatter(&mut self, mailbox: &mut Vec<Frame>, span: &Range<Time>) -> usize {
        let length = span.end - span.start;
        let shift = length.ilog2().saturating_sub(mailbox.len().ilog2() + 1);
        let late = ((length - 1) >> shift) as usize + 1;
        let bucket = |frame: &Frame| {
            let own = ((frame.at - span.start) >> shift) as usize;
            std::hint::select_unpredictable(frame.at < span.end, own, late)
        };
        self.buckets.clear();
        self.buckets.resize(late + 1, 0);
        let (buckets, frames) = (&mut self.buckets[..], &mut self.frames[..]);
        mailbox.iter().for_each(|frame| buckets[bucket(frame)] += 1);
        buckets.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        let due = buckets[late] as usize;
        for frame in mailbox.drain(..) {
            let next = &mut buckets[bucket(&frame)];
            frames[*next as usize] = frame;
            *next += 1;
        }
        due
    }
}

#[inline]
fn insert_in_order(frames: &mut [Frame]) {
    let mut moves_left = MOVES_PER_FRAME * frames.len();
    for newest in 1..frames.len() {
        let mut at = newest;
        while at > 0
            && frames[at].at <= frames[at - 1].at
            && key(&frames[at]) < key(&frames[at - 1])
        {
            frames.swap(at, at - 1);
            at -= 1;
        }
        match moves_left.checked_sub(newest - at) {
            Some(left) => moves_left = left,
            None => return frames.sort_unstable_by_key(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use spraynet_transport::Rng;

    use super::*;

    #[test]
    fn agrees_with_a_plain_sort() {
        let (mut arrivals, rng) = (Arrivals::default(), &mut Rng::new(2));
        for _ in 0..2000 {
            let [count, length, spread] = [9, 20, 21].map(|bits| 1 << rng.below(bits));
            let span = 1000..1001 + rng.below(length);
            let mut keys: Vec<_> =
                (0..rng.below(count)).map(|port| (1000 + rng.below(spread), port as u16)).collect();
            rng.shuffle(&mut keys);
            let frame = |&(at, ingress): &(Time, u16)| Frame { at, ingress, ..Frame::default() };
            let (due, later) = arrivals.sort(&mut keys.iter().map(frame).collect(), &span);
            later.sort_unstable_by_key(key);
            keys.sort_unstable();
            assert!(due.iter().chain(&*later).map(key).eq(keys));
            assert!(
                due.iter().all(|it| it.at < span.end) && later.iter().all(|it| it.at >= span.end)
            );
        }
    }
}
