//! Counters kept apart for the jobs that share an endpoint.

use super::Commons;
use crate::Counters;

/// Connections count in [`Commons::counters`], so that holds the account that is being charged.
#[derive(Default)]
pub(super) struct Accounts {
    charged: u16,
    others: Vec<(u16, Counters)>,
}

impl Accounts {
    #[inline]
    pub(super) fn charge(&mut self, account: u16, commons: &mut Commons) {
        if account != self.charged {
            self.exchange(account, &mut commons.counters);
        }
    }

    #[cold]
    fn exchange(&mut self, account: u16, counters: &mut Counters) {
        let before = (std::mem::replace(&mut self.charged, account), std::mem::take(counters));
        match self.others.iter_mut().find(|(other, _)| *other == account) {
            Some(other) => *counters = std::mem::replace(other, before).1,
            None => self.others.push(before),
        }
    }

    pub(super) fn all(&self, commons: &Commons) -> impl Iterator<Item = (u16, Counters)> {
        self.others.iter().copied().chain([(self.charged, commons.counters)])
    }
}
