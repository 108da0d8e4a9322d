//! Telling loss from reordering.
//!
//! A sprayed packet can be overtaken by a window or more, so no count of later packets proves it
//! lost. It is lost when the receiver has reported it missing and either a later packet on its own
//! path has arrived, or it is older than the slowest recent round trip plus a margin. A packet that
//! turns up after all disables the first rule or widens the margin.

use std::collections::VecDeque;

use super::Sender;
use super::ledger::{Record, State};
use super::ordered::Duplicates;
use super::watchdog::rto;
use crate::Recovery;
use crate::endpoint::Commons;
use crate::policy::{Feedback, LossCause, Outcome, PathId, View};
use crate::sequence_set::bit;
use crate::units::{Duration, Instant};

/// How many declared losses are remembered, in case they turn up.
const MAX_DOUBTS: usize = 256;
/// The oldest holes are the likeliest to be losses. Looking at all would cost a window per ACK.
const HOLES_PER_ACK: usize = 32;
/// An overflowing queue loses packets on many paths at once. Those need no probe each.
const SUSPECTS_IN_CONGESTION: u64 = 16;
const MAX_WIDENINGS: u8 = 6;
const ROUNDS_TO_NARROW: u8 = 16;

struct Doubt {
    sequence: u64,
    record: Record,
    cause: LossCause,
}

#[derive(Default)]
pub(super) struct LossDetector {
    /// What was sent before this transmission and has not arrived has been reported missing...
    reported_before: u64,
    /// ...unless that report was cut short below it.
    report_end: Option<u64>,
    deadline: Option<Instant>,
    /// How often the margin has been doubled.
    widenings: u8,
    rounds_since_widening: u8,
    paths_reorder: bool,
    doubts: VecDeque<Doubt>,
    pub(super) duplicates: Option<Box<Duplicates>>,
}

impl LossDetector {
    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The age at which a missing packet is lost.
    #[inline]
    pub(super) fn threshold(&self, view: &View) -> Duration {
        let (min, max) = (view.rtt.min(), view.rtt.recent_max());
        // Samples are a round trip old, and queues that have begun to build go on building.
        let mut margin = min / 4 * (1 << self.widenings) + (max - min) / 2;
        // Where congestion drops nothing, a late packet is far likelier than a lost one.
        if view.profile.network.trimming || view.profile.network.pause_time.is_some() {
            margin += view.profile.network.queue_time;
        }
        (max + margin).min(rto(view))
    }

    #[inline]
    pub(super) fn on_report(&mut self, latest_order: u64, truncated_at: Option<u64>) {
        if latest_order > self.reported_before {
            (self.reported_before, self.report_end) = (latest_order, truncated_at);
        }
    }

    #[inline]
    fn report_reaches(&self, sequence: u64) -> bool {
        self.report_end.is_none_or(|end| sequence < end)
    }

    pub(super) fn on_round(&mut self) {
        self.rounds_since_widening += 1;
        if self.rounds_since_widening > ROUNDS_TO_NARROW {
            (self.widenings, self.rounds_since_widening) = (self.widenings.saturating_sub(1), 1);
        }
    }

    /// Learns from a transmission that arrived after it was declared lost, and returns it.
    pub(super) fn on_late_arrival(&mut self, sequence: u64, attempt: u8) -> Option<Record> {
        let is_it = |doubt: &Doubt| doubt.sequence == sequence && doubt.record.attempt == attempt;
        let doubt = self.doubts.remove(self.doubts.iter().rposition(is_it)?)?;
        if doubt.cause == LossCause::SamePath {
            self.paths_reorder = true;
        } else if self.rounds_since_widening > 0 {
            (self.widenings, self.rounds_since_widening) =
                ((self.widenings + 1).min(MAX_WIDENINGS), 0);
        }
        Some(doubt.record)
    }
}

impl Sender {
    /// Declares lost the holes below `end` that one of `delivered` has passed on the same path.
    #[inline]
    pub(super) fn find_passed_on_path(
        &mut self,
        now: Instant,
        end: u64,
        delivered: &[(PathId, u64)],
        commons: &mut Commons,
    ) {
        if delivered.is_empty()
            || self.loss.paths_reorder
            || self.steering.view.profile.network.reorders
        {
            return;
        }
        let filter = delivered.iter().fold(0, |filter, (path, _)| filter | bit(path.0.into()));
        let is_passed = |record: &Record| {
            filter & bit(record.path.0.into()) != 0
                && record.state == State::InFlight
                && delivered
                    .iter()
                    .any(|&(path, order)| path == record.path && order > record.order)
        };
        let mut from = self.ledger.first_try();
        for _ in 0..HOLES_PER_ACK {
            let Some((sequence, record)) = self.ledger.next_open(from).filter(|hole| hole.0 < end)
            else {
                break;
            };
            from = sequence + 1;
            if is_passed(&record) {
                self.declare_lost(now, sequence, record, LossCause::SamePath, commons);
            }
        }
        for position in 0..self.ledger.listed_resent().min(HOLES_PER_ACK) {
            let hole =
                self.ledger.resent(position).filter(|hole| hole.0 < end && is_passed(&hole.1));
            if let Some((sequence, record)) = hole {
                self.declare_lost(now, sequence, record, LossCause::SamePath, commons);
            }
        }
    }

    /// Settles what is older than the threshold, and sets the deadline for what will be next.
    #[inline]
    pub(super) fn find_overdue(&mut self, now: Instant, commons: &mut Commons) {
        let threshold = self.loss.threshold(&self.steering.view);
        self.loss.deadline = None;
        while let Some((sequence, record)) = self.ledger.oldest_first_try()
            && self.settle_if_overdue(now, sequence, record, threshold, commons)
        {}
        let mut postponed = 0;
        while let Some((sequence, record)) = self.ledger.oldest_resent() {
            // One that the reports do not reach must not hide those that they do.
            if record.state == State::InFlight
                && !self.loss.report_reaches(sequence)
                && postponed < HOLES_PER_ACK
            {
                self.ledger.postpone_resent();
                postponed += 1;
            } else if !self.settle_if_overdue(now, sequence, record, threshold, commons) {
                break;
            }
        }
    }

    #[inline]
    fn settle_if_overdue(
        &mut self,
        now: Instant,
        sequence: u64,
        record: Record,
        threshold: Duration,
        commons: &mut Commons,
    ) -> bool {
        let is_missing =
            record.order < self.loss.reported_before && self.loss.report_reaches(sequence);
        if record.state == State::InFlight && !is_missing {
            return false;
        }
        if now.since(record.sent_at) < threshold {
            let due = record.sent_at + threshold;
            self.loss.deadline = Some(self.loss.deadline.map_or(due, |at| at.earliest(due)));
            return false;
        }
        if record.state == State::InFlight {
            self.declare_lost(now, sequence, record, LossCause::Time, commons);
        } else {
            self.ledger.set_state(sequence, State::Settled);
            self.report_unheard(now, &record, Outcome::Acked, commons);
        }
        true
    }

    /// With no report to go by, gives up on all that is too old to be merely slow.
    pub(super) fn time_out(&mut self, now: Instant, commons: &mut Commons) {
        if self.steering.view.profile.recovery == Recovery::GoBackN {
            commons.counters.timeouts += u64::from(self.steering.view.in_flight > 0);
            return self.go_back(now, LossCause::Timeout, commons);
        }
        let threshold = self.loss.threshold(&self.steering.view);
        let (mut from, mut any) = (0, false);
        while let Some((sequence, record)) = self.ledger.next_open(from) {
            from = sequence + 1;
            if record.state == State::InFlight && now.since(record.sent_at) >= threshold {
                self.declare_lost(now, sequence, record, LossCause::Timeout, commons);
                any = true;
            }
        }
        commons.counters.timeouts += u64::from(any);
    }

    /// Ends a transmission that did not arrive. The packet is resent unless another copy did.
    pub(super) fn give_up(&mut self, sequence: u64, record: &Record) {
        if record.state == State::Delivered {
            return self.ledger.set_state(sequence, State::Settled);
        }
        let view = &mut self.steering.view;
        let bytes = u64::from(view.wire_bytes(record.len));
        view.in_flight -= bytes;
        view.backlog += bytes;
        self.ledger.set_state(sequence, State::Lost);
    }

    pub(super) fn declare_lost(
        &mut self,
        now: Instant,
        sequence: u64,
        record: Record,
        cause: LossCause,
        commons: &mut Commons,
    ) {
        self.give_up(sequence, &record);
        if self.loss.doubts.len() == MAX_DOUBTS {
            self.loss.doubts.pop_front();
        }
        self.loss.doubts.push_back(Doubt { sequence, record, cause });
        self.report_unheard(now, &record, Outcome::Lost(cause), commons);
    }

    /// ACKs return on the entropy of the data, so a lost ACK casts doubt on the path too.
    fn report_unheard(
        &mut self,
        now: Instant,
        record: &Record,
        outcome: Outcome,
        commons: &mut Commons,
    ) {
        let feedback =
            Feedback { packet: self.transmission(record), outcome, marked: false, delay: None };
        let View { profile, rtt, limit, .. } = &self.steering.view;
        if profile.quarantine
            && !matches!(outcome, Outcome::Lost(LossCause::SamePath | LossCause::Order))
        {
            // With a queue this long to drain, a cut costs no throughput even if it is mistaken.
            let is_congested = rtt.smoothed() > rtt.min() * 2;
            let withheld =
                (outcome == Outcome::Lost(LossCause::Time) && !is_congested).then_some(feedback);
            // Nor may probes outnumber the data that the control lets into that queue.
            let window = limit.window / u64::from(self.steering.view.wire_bytes(record.len));
            let most = match is_congested || outcome == Outcome::Lost(LossCause::Timeout) {
                true => window.clamp(1, SUSPECTS_IN_CONGESTION) as usize,
                false => usize::MAX,
            };
            self.quarantine.suspect(now, record.path, most, withheld);
            if withheld.is_some() {
                self.steering.tell_balancer(now, &mut commons.shared, &feedback);
                return self.report_verdicts(now, commons);
            }
        }
        self.steering.on_feedback(now, &mut commons.shared, &feedback);
    }

    /// Something has come back from `path`, so what it lost was not lost to a dead link.
    pub(super) fn clear_path(&mut self, now: Instant, path: PathId, commons: &mut Commons) {
        self.quarantine.on_answer(path, &mut self.steering.view.paths);
        self.report_verdicts(now, commons);
    }

    pub(super) fn report_verdicts(&mut self, now: Instant, commons: &mut Commons) {
        while let Some(loss) = self.quarantine.poll_verdict() {
            self.steering.tell_control(now, &mut commons.shared, &loss);
        }
    }
}
