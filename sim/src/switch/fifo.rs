//! The frames of one class that wait at a port.

use spraynet_transport::prefetch;

use crate::frame::Frame;

const FIRST_CAPACITY: usize = 8;

/// A ring whose free slots are blank, and which is never full. So there is always a frame after
/// the last, which never arrives, and a reader need not branch on where the end is.
#[derive(Default)]
pub(super) struct Fifo {
    /// As many as a power of two.
    slots: Box<[Frame]>,
    /// Positions, which wrap.
    head: u32,
    tail: u32,
    bytes: u64,
}

impl Fifo {
    #[inline(always)]
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The position that the next frame will get.
    #[inline(always)]
    pub(super) fn end(&self) -> u32 {
        self.tail
    }

    /// It must have had a frame.
    #[inline(always)]
    pub(super) fn three_from(&self, position: u32) -> [&Frame; 3] {
        let mask = self.slots.len().wrapping_sub(1);
        let slots = &self.slots[..=mask];
        [0, 1, 2].map(|ahead| &slots[(position as usize).wrapping_add(ahead) & mask])
    }

    #[inline(always)]
    fn get(&self, position: u32) -> &Frame {
        self.slots.get(self.index(position)).unwrap_or(&Frame::BLANK)
    }

    /// Blank if there is none.
    #[inline(always)]
    pub(super) fn first(&self) -> &Frame {
        self.get(self.head)
    }

    /// Blank if there is none.
    pub(super) fn last(&self) -> &Frame {
        self.get(self.tail.wrapping_sub(1))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Frame> {
        (0..self.len()).map(|offset| self.get(self.head.wrapping_add(offset)))
    }

    /// Leaves `frame` blank.
    #[inline(always)]
    pub(super) fn push(&mut self, frame: &mut Frame) {
        if self.len() as usize + 1 >= self.slots.len() {
            self.grow();
        }
        let index = self.index(self.tail);
        let slot = &mut self.slots[index];
        self.bytes += u64::from(frame.bytes);
        self.tail = self.tail.wrapping_add(1);
        slot.fill_from(frame);
    }

    /// There must be one, and the caller must leave its slot blank.
    #[inline(always)]
    pub(super) fn pop_first(&mut self) -> &mut Frame {
        let index = self.index(self.head);
        self.head = self.head.wrapping_add(1);
        self.bytes -= u64::from(self.slots[index].bytes);
        &mut self.slots[index]
    }

    /// There must be one.
    pub(super) fn pop_last(&mut self) -> Frame {
        self.tail = self.tail.wrapping_sub(1);
        let frame = self.slots[self.index(self.tail)].take();
        self.bytes -= u64::from(frame.bytes);
        frame
    }

    /// If it is empty, starts it over, so that a short queue keeps to the same few cache lines.
    #[inline(always)]
    pub(super) fn rewind(&mut self) {
        let keep = u32::from(self.head != self.tail);
        (self.head, self.tail) = (self.head * keep, self.tail * keep);
    }

    /// Asks for the slots that will be read and written next.
    #[inline(always)]
    pub(super) fn prefetch(&self, lines: u32) {
        // An empty one is about to be rewound.
        let keep = u32::from(self.head != self.tail);
        let ask = |position| {
            prefetch::bytes_at(self.slots.as_ptr().wrapping_add(self.index(position)), 1)
        };
        for line in 0..lines {
            ask((self.head * keep).wrapping_add(2 * line));
            ask((self.tail * keep).wrapping_add(2 * line));
        }
    }

    #[inline(always)]
    fn len(&self) -> u32 {
        self.tail.wrapping_sub(self.head)
    }

    #[inline(always)]
    fn index(&self, position: u32) -> usize {
        position as usize & self.slots.len().wrapping_sub(1)
    }

    /// Every frame keeps its position.
    #[cold]
    fn grow(&mut self) {
        let blanks = (0..(2 * self.slots.len()).max(FIRST_CAPACITY)).map(|_| Frame::BLANK);
        let mut old = std::mem::replace(&mut self.slots, blanks.collect());
        for position in (0..self.len()).map(|offset| self.head.wrapping_add(offset)) {
            let from = position as usize % old.len();
            self.slots[position as usize % self.slots.len()].fill_from(&mut old[from]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use spraynet_transport::Rng;

    use super::*;
    use crate::NEVER;

    #[test]
    fn behaves_like_a_deque_while_it_grows_and_its_positions_wrap() {
        let start = u32::MAX - 50;
        let mut fifo = Fifo { head: start, tail: start, ..Fifo::default() };
        let (mut model, mut rng) = (VecDeque::new(), Rng::new(1));
        for at in 0..1000 {
            match rng.below(5) {
                0 if !model.is_empty() => assert_eq!(Some(fifo.pop_last().at), model.pop_back()),
                1 if !model.is_empty() => {
                    assert_eq!(Some(fifo.pop_first().take().at), model.pop_front())
                }
                _ => {
                    fifo.push(&mut Frame { at, bytes: 3, ..Frame::BLANK });
                    model.push_back(at);
                }
            }
            assert!(fifo.iter().map(|frame| &frame.at).eq(&model));
            assert_eq!((fifo.bytes(), fifo.get(fifo.end()).at), (3 * model.len() as u64, NEVER));
        }
    }
}
