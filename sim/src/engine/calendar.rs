//! Which nodes of a region have something to do in which round.

use std::collections::BTreeSet;

use super::due::Due;
use super::grid::Round;

pub(super) const NO_ROUND: Round = Round::MAX;
/// The rounds ahead that have a list of their own. Later ones are kept in order.
const WHEEL: usize = 256;

#[derive(Clone, Copy)]
struct Booking {
    round: Round,
    /// Its entry in `parked`, which may be too early.
    parked_in: Round,
}

/// Each node is booked for one round. Moving it leaves the old entry behind, to be skipped.
pub(super) struct Calendar {
    /// By slot.
    bookings: Vec<Booking>,
    wheel: Box<[Vec<u32>; WHEEL]>,
    /// A bit for each list that is not empty.
    in_use: [u64; WHEEL / 64],
    parked: BTreeSet<(Round, u32)>,
    /// No booking is earlier.
    today: Round,
}

impl Calendar {
    pub(super) fn new(slots: usize) -> Self {
        Self {
            bookings: vec![Booking { round: NO_ROUND, parked_in: NO_ROUND }; slots],
            wheel: Box::new([const { Vec::new() }; WHEEL]),
            in_use: [0; WHEEL / 64],
            parked: BTreeSet::new(),
            today: 0,
        }
    }

    #[inline]
    pub(super) fn book(&mut self, slot: u32, round: Round) {
        let booking = &mut self.bookings[slot as usize];
        booking.round = round;
        if round - self.today < WHEEL as Round {
            let position = round as usize % WHEEL;
            self.wheel[position].push(slot);
            self.in_use[position / 64] |= 1 << (position % 64);
        } else if round < booking.parked_in {
            self.park(slot, round);
        }
    }

    /// Adds the slots that are booked for `round`. None may be booked earlier.
    pub(super) fn take(&mut self, round: Round, due: &mut Due) {
        self.today = round;
        let position = round as usize % WHEEL;
        let is_due = |slot: &u32| self.bookings[*slot as usize].round == round;
        self.wheel[position].iter().copied().filter(is_due).for_each(|slot| due.insert(slot));
        self.wheel[position].clear();
        self.in_use[position / 64] &= !(1 << (position % 64));
        while self.first_parked(round) == round {
            self.unpark().into_iter().for_each(|slot| due.insert(slot));
        }
    }

    /// The first round for which a node is booked. It is exact, since a run that looked at rounds
    /// in which nothing happens could depend on the order in which frames were delivered.
    pub(super) fn next(&mut self) -> Round {
        let listed = self.first_listed();
        listed.min(self.first_parked(listed))
    }

    fn first_listed(&mut self) -> Round {
        let mut round = self.today;
        while round < self.today + WHEEL as Round {
            let position = round as usize % WHEEL;
            let ahead = self.in_use[position / 64] >> (position % 64);
            if ahead & 1 == 0 {
                round += u64::from(ahead.trailing_zeros()).min(64 - position as u64 % 64);
                continue;
            }
            let list = &mut self.wheel[position];
            while list.pop_if(|slot| self.bookings[*slot as usize].round != round).is_some() {}
            if !list.is_empty() {
                return round;
            }
            self.in_use[position / 64] &= !(1 << (position % 64));
        }
        NO_ROUND
    }

    /// The first parked booking, if that is not after `latest`.
    #[inline]
    fn first_parked(&mut self, latest: Round) -> Round {
        while let Some(&(round, slot)) = self.parked.first().filter(|first| first.0 <= latest) {
            let booked = self.bookings[slot as usize].round;
            if booked == round {
                return round;
            }
            self.unpark();
            if booked != NO_ROUND && booked > round {
                self.park(slot, booked);
            }
        }
        NO_ROUND
    }

    /// The node has run, and is booked no more.
    #[inline]
    pub(super) fn cancel(&mut self, slot: u32) {
        self.bookings[slot as usize].round = NO_ROUND;
    }

    #[inline(never)]
    fn park(&mut self, slot: u32, round: Round) {
        let earlier = std::mem::replace(&mut self.bookings[slot as usize].parked_in, round);
        self.parked.remove(&(earlier, slot));
        self.parked.insert((round, slot));
    }

    fn unpark(&mut self) -> Option<u32> {
        let (_, slot) = self.parked.pop_first()?;
        self.bookings[slot as usize].parked_in = NO_ROUND;
        Some(slot)
    }
}

#[cfg(test)]
mod tests {
    use spraynet_transport::Rng;

    use super::*;

    #[test]
    fn gives_each_node_in_the_round_of_its_last_booking() {
        let (mut calendar, mut model, rng) = (Calendar::new(20), [NO_ROUND; 20], &mut Rng::new(1));
        let mut today = 0;
        for _ in 0..20_000 {
            for _ in 0..rng.below(4) {
                let (slot, reach) = (rng.below(20) as usize, 1 << rng.below(14));
                model[slot] = today + 1 + rng.below(reach);
                calendar.book(slot as u32, model[slot]);
            }
            let next = calendar.next();
            assert_eq!(Some(&next), model.iter().min());
            today = if next == NO_ROUND { today + 5000 } else { next };
            let (mut set, mut due) = (Due::new(20), Vec::new());
            calendar.take(today, &mut set);
            set.drain_into(&mut due);
            assert!(due.iter().copied().eq((0..20).filter(|&slot| model[slot as usize] == today)));
            for slot in due {
                model[slot as usize] = NO_ROUND;
                calendar.cancel(slot);
            }
        }
    }
}
