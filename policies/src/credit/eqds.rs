//! EQDS (Olteanu et al., NSDI 2022), by the rules of Broadcom/csg-htsim.
//!
//! The receiver grants credit at the pace of its link, to its senders in turn: first for packets
//! that were trimmed, then for what they ask, and in time that is left for what they may send next.
//! That protects the last hop only. A fabric that is congested elsewhere needs a control as well.

use std::collections::{BTreeMap, VecDeque};

use spraynet_transport::policy::{CreditScheduler, Definition, EndpointContext, Seen, SenderId};
use spraynet_transport::units::{Bytes, Duration, Instant, Rate};

spraynet_transport::parameters! {
    struct Parameters {
        /// The share of the link's rate that is granted. Below 1, a queue that has built up drains.
        load: f64 = 0.99, in 1e-3..=10.0;
        /// The most that one turn grants, rounded up to whole packets. By default 1/12 of the bandwidth-delay product.
        quantum: Option<Bytes> = None;
        /// Credit that a sender may hold beyond what it asks, in bandwidth-delay products.
        ahead_bdps: f64 = 1.5, in 0.0..=1e3;
    }
}

pub(crate) fn definition() -> Definition {
    Definition::credit(
        "eqds",
        "The receiver grants its link's rate to its senders in turn (EQDS)",
        |parameters: &Parameters, cx| {
            let packet = u64::from(cx.packet_bytes());
            let quantum = parameters.quantum.map_or(cx.bdp() / 12, |quantum| quantum.0);
            Eqds {
                accounts: BTreeMap::new(),
                turns: Default::default(),
                quantum: quantum.div_ceil(packet).max(1).saturating_mul(packet),
                max_ahead: (parameters.ahead_bdps * cx.bdp() as f64) as u64,
                rate: Rate::from_bps((parameters.load * cx.link_rate().bps() as f64) as u64),
                booked: Duration::ZERO,
                booked_at: cx.now(),
                slack: cx.link_rate().time_for(cx.bdp()) - cx.base_rtt(),
            }
        },
    )
}

/// What a sender may be granted credit for, the most urgent first.
#[derive(Clone, Copy)]
enum Claim {
    Trimmed,
    Wanted,
    Ahead,
}

const CLAIMS: [Claim; 3] = [Claim::Trimmed, Claim::Wanted, Claim::Ahead];

/// In wire bytes.
#[derive(Default)]
struct Account {
    trimmed: u64,
    wanted: u64,
    ahead: u64,
    /// For each claim, whether it is waiting for a turn.
    is_waiting: [bool; 3],
}

impl Account {
    /// What a turn for `claim` would grant.
    fn due(&self, claim: Claim, quantum: u64, max_ahead: u64) -> u64 {
        match claim {
            Claim::Trimmed => self.trimmed.min(quantum),
            Claim::Wanted => self.wanted.min(quantum),
            // Whole quanta only, or each small message would draw a grant of its own.
            Claim::Ahead if max_ahead.saturating_sub(self.ahead) >= quantum => quantum,
            Claim::Ahead => 0,
        }
    }

    fn grant(&mut self, bytes: u64) {
        self.ahead = self.ahead.saturating_add(bytes.saturating_sub(self.wanted));
        self.trimmed = self.trimmed.saturating_sub(bytes);
        self.wanted = self.wanted.saturating_sub(bytes);
    }
}

struct Eqds {
    accounts: BTreeMap<SenderId, Account>,
    /// For each claim, the senders in the order of their turns.
    turns: [VecDeque<SenderId>; 3],
    quantum: u64,
    max_ahead: u64,
    rate: Rate,
    /// How much of the link's time had been granted in advance at `booked_at`.
    booked: Duration,
    booked_at: Instant,
    /// A real host's timers are late by about its own delay, so it books that far in advance.
    slack: Duration,
}

impl Eqds {
    fn line_up(&mut self, sender: SenderId) {
        let Some(account) = self.accounts.get_mut(&sender) else { return };
        for claim in CLAIMS {
            if account.due(claim, self.quantum, self.max_ahead) > 0
                && !std::mem::replace(&mut account.is_waiting[claim as usize], true)
            {
                self.turns[claim as usize].push_back(sender);
            }
        }
    }

    /// Passes over senders whose claim another turn has met.
    fn next_turn(&mut self, claim: Claim) -> Option<(SenderId, u64)> {
        while let Some(sender) = self.turns[claim as usize].pop_front() {
            let account = self.accounts.get_mut(&sender)?;
            account.is_waiting[claim as usize] = false;
            let bytes = account.due(claim, self.quantum, self.max_ahead);
            if bytes > 0 {
                account.grant(bytes);
                self.line_up(sender);
                return Some((sender, bytes));
            }
        }
        None
    }
}

impl CreditScheduler for Eqds {
    fn on_demand(
        &mut self,
        _: &mut EndpointContext,
        sender: SenderId,
        wanted: u64,
        packet: Option<&Seen>,
    ) {
        let account = self.accounts.entry(sender).or_default();
        account.wanted = wanted;
        if let Some(packet) = packet {
            account.ahead = packet.spare_credit;
            // The sender asks for the resend only when it hears of the trim, a round trip too late.
            account.trimmed += if packet.trimmed { packet.bytes.into() } else { 0 };
        }
        self.line_up(sender);
    }

    fn on_close(&mut self, sender: SenderId) {
        if self.accounts.remove(&sender).is_some_and(|account| account.is_waiting.contains(&true)) {
            self.turns.iter_mut().for_each(|senders| senders.retain(|&other| other != sender));
        }
    }

    fn poll_grant(&mut self, now: Instant) -> Option<(SenderId, u64)> {
        let booked = self.booked - now.since(self.booked_at);
        if booked > self.slack {
            return None;
        }
        let (sender, bytes) = CLAIMS.into_iter().find_map(|claim| self.next_turn(claim))?;
        (self.booked, self.booked_at) = (booked + self.rate.time_for(bytes), now);
        Some((sender, bytes))
    }

    fn deadline(&self) -> Option<Instant> {
        let is_wanted = self.turns.iter().any(|senders| !senders.is_empty());
        is_wanted.then(|| self.booked_at + (self.booked - self.slack))
    }
}
