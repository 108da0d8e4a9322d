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
                clock: GrantClock::new(cx, parameters.load),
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

/// Spaces the grants. A real host's timers are late, so it makes up for time that senders waited.
struct GrantClock {
    rate: Rate,
    last_at: Instant,
    /// The next grant is due `spacing - behind` after the last.
    spacing: Duration,
    behind: Duration,
    max_behind: Duration,
    /// Since the last grant.
    was_idle: bool,
}

impl GrantClock {
    fn new(cx: &EndpointContext, load: f64) -> Self {
        Self {
            rate: Rate::from_bps((load * cx.link_rate().bps() as f64) as u64),
            last_at: cx.now(),
            spacing: Duration::ZERO,
            behind: Duration::ZERO,
            max_behind: cx.link_rate().time_for(cx.bdp()) * 2,
            was_idle: true,
        }
    }

    fn wait(&self) -> Duration {
        self.spacing - self.behind
    }

    fn on_grant(&mut self, now: Instant, bytes: u64) {
        let behind = (self.behind + now.since(self.last_at) - self.spacing).min(self.max_behind);
        self.behind = if std::mem::take(&mut self.was_idle) { Duration::ZERO } else { behind };
        (self.last_at, self.spacing) = (now, self.rate.time_for(bytes));
    }
}

struct Eqds {
    accounts: BTreeMap<SenderId, Account>,
    /// For each claim, the senders in the order of their turns.
    turns: [VecDeque<SenderId>; 3],
    quantum: u64,
    max_ahead: u64,
    clock: GrantClock,
}

impl Eqds {
    fn has_claims(&self) -> bool {
        self.turns.iter().any(|senders| !senders.is_empty())
    }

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
        self.clock.was_idle |= !self.has_claims();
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
        if now.since(self.clock.last_at) < self.clock.wait() {
            return None;
        }
        let (sender, bytes) = CLAIMS.into_iter().find_map(|claim| self.next_turn(claim))?;
        self.clock.on_grant(now, bytes);
        Some((sender, bytes))
    }

    fn deadline(&self) -> Option<Instant> {
        self.has_claims().then(|| self.clock.last_at + self.clock.wait())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_makes_up_for_a_late_timer_up_to_a_limit_and_never_for_idleness() {
        let micros = Duration::from_micros;
        for (late, was_idle, grants) in
            [(0, false, 1), (3, false, 4), (90, false, 11), (3, true, 1)]
        {
            let mut clock = GrantClock {
                rate: Rate::from_gbps(8),
                last_at: Instant::default(),
                spacing: micros(1),
                behind: Duration::ZERO,
                max_behind: micros(10),
                was_idle,
            };
            let (now, mut given) = (Instant::default() + micros(1 + late), 0);
            while now.since(clock.last_at) >= clock.wait() {
                clock.on_grant(now, 1000);
                given += 1;
            }
            assert_eq!(given, grants);
        }
    }
}
