//! The rules of transports that take disorder for loss, for use as baselines: `transport.recovery`.
//!
//! Neither probes nor looks at a packet's age, so a loss at the tail waits for the timeout.

use super::Sender;
use super::ledger::State;
use crate::endpoint::Commons;
use crate::packet::{Ack, Report};
use crate::policy::LossCause;
use crate::profile::DEFAULT_RNR_DELAY;
use crate::units::Instant;

/// Counts the ACKs that show the same lowest hole.
#[derive(Default)]
pub(super) struct Duplicates {
    hole: u64,
    count: u32,
}

impl Sender {
    /// UCCL's rule: enough duplicates resend the lowest hole, and further ones all the holes.
    /// `latest` is the last transmission that this ACK shows to have arrived.
    #[cold]
    pub(super) fn count_duplicate(
        &mut self,
        now: Instant,
        (ack, report): (&Ack, &Report),
        latest: u64,
        commons: &mut Commons,
    ) {
        let Some(gap) = report.gaps.first().filter(|_| !report.fates.is_empty()) else { return };
        let word = (ack.end / 64).saturating_sub(gap.words_back.into());
        let hole = word * 64 + u64::from(gap.missing.trailing_zeros());
        let duplicates = &mut **self.loss.duplicates.get_or_insert_default();
        if hole > duplicates.hole {
            *duplicates = Duplicates { hole, count: 0 };
        }
        duplicates.count = duplicates.count.saturating_add(u32::from(hole == duplicates.hole));
        let end = match duplicates.count.cmp(&self.steering.view.profile.duplicate_acks) {
            std::cmp::Ordering::Less => return,
            std::cmp::Ordering::Equal => duplicates.hole + 1,
            std::cmp::Ordering::Greater => ack.end,
        };
        let mut from = 0;
        while let Some((sequence, record)) = self.ledger.next_open(from).filter(|it| it.0 < end) {
            from = sequence + 1;
            if record.state == State::InFlight && record.order < latest {
                self.declare_lost(now, sequence, record, LossCause::Order, commons);
            }
        }
    }

    /// The receiver was not ready, and will not say when it is. Only the peer may have the setting.
    #[cold]
    pub(super) fn back_off(&mut self, now: Instant) {
        let delay = self.steering.view.profile.settings().rnr_delay.unwrap_or(DEFAULT_RNR_DELAY);
        self.resumes_at = Some(Box::new(now + delay));
    }

    /// Whether that wait goes on. It ends as a pause of the pacer does.
    #[cold]
    pub(super) fn backs_off(&mut self, now: Instant) -> bool {
        self.resumes_at.take_if(|at| !now.is_before(**at));
        self.paced_until = self.resumes_at.as_deref().copied();
        self.resumes_at.is_some()
    }

    /// Gives up on all that is in flight, and sends it again in order.
    #[cold]
    pub(super) fn go_back(&mut self, now: Instant, cause: LossCause, commons: &mut Commons) {
        let mut from = 0;
        while let Some((sequence, record)) = self.ledger.next_open(from) {
            from = sequence + 1;
            if record.state == State::InFlight {
                self.declare_lost(now, sequence, record, cause, commons);
            }
        }
        self.ledger.sort_resends();
    }
}
