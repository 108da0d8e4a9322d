//! HPCC (Li et al., SIGCOMM 2019), by the rules of its simulator
//! (alibaba-edu/High-Precision-Congestion-Control). Rates are in bits per second.
//!
//! Each switch on the way records its link's queue and bytes sent. Two records of a link give its
//! load, and the rate is scaled so that the most loaded link is nearly full. Records are matched by
//! link and not by hop, since sprayed packets take different routes.

use std::collections::BTreeMap;

use spraynet_transport::policy::{
    AckSummary, CongestionControl, Context, Definition, Hop, Limit, Signal,
};
use spraynet_transport::units::{Duration, Rate};

use super::pace::{or_share, paced};
use crate::timing::loop_time;

spraynet_transport::parameters! {
    struct Parameters {
        /// The load aimed at, as a share of a link's rate.
        eta: f64 = 0.95, in 0.01..=10.0;
        /// Rounds below that load in which the rate only gains a step, before it is scaled up.
        max_stage: u32 = 0;
        /// The increase in a round, which makes shares equal. By default 0.04% of the link's rate, and at least 64 bytes a base round trip.
        step: Option<Rate> = None;
        /// The least rate. By default 0.1% of the link's.
        min_rate: Option<Rate> = None;
    }
}

/// What the published step adds to the window. With a window of a few packets, a smaller step is
/// lost in the noise of whole packets queueing.
const LEAST_STEP_BYTES: f64 = 64.0;

pub(crate) fn definition() -> Definition {
    Definition::control(
        "hpcc",
        "A rate and window from the load that switches report (HPCC)",
        |parameters: &Parameters, cx| {
            let line = cx.link_rate().bps() as f64;
            let step_share = (LEAST_STEP_BYTES / cx.bdp().max(1) as f64).max(4e-4);
            Hpcc {
                previous: BTreeMap::new(),
                load: 1.0,
                rate: line,
                reference: line,
                stage: 0,
                round: 0,
                line,
                floor: or_share(parameters.min_rate, cx.link_rate(), 1e-3).min(line),
                step: or_share(parameters.step, cx.link_rate(), step_share),
                base_rtt: loop_time(cx),
                packet_bytes: cx.packet_bytes().into(),
                parameters: parameters.clone(),
            }
        },
    )
    .needs(Signal::Telemetry)
}

struct Hpcc {
    /// The latest record of each link.
    previous: BTreeMap<u32, Hop>,
    /// The average load of the most loaded link.
    load: f64,
    rate: f64,
    /// The rate at the start of this round, so that the ACKs of one round do not compound.
    reference: f64,
    stage: u32,
    round: u64,
    line: f64,
    floor: f64,
    step: f64,
    base_rtt: Duration,
    packet_bytes: u64,
    parameters: Parameters,
}

impl Hpcc {
    /// The load of a link since its previous record, and how long ago that was.
    fn measure(&mut self, hop: &Hop) -> Option<(f64, Duration)> {
        let previous = self.previous.entry(hop.link).or_insert(*hop);
        // A packet that was overtaken brings old news.
        let sent = hop.sent_bytes.checked_sub(previous.sent_bytes).filter(|&sent| sent > 0)?;
        let interval = hop.at.since(previous.at).max(Duration::from_picos(1));
        let standing = hop.queue_bytes.min(previous.queue_bytes);
        *previous = *hop;
        let share = |bytes, time: Duration| hop.rate.time_for(bytes).as_secs() / time.as_secs();
        Some((share(sent, interval) + share(standing, self.base_rtt), interval))
    }
}

impl CongestionControl for Hpcc {
    fn limit(&self) -> Limit {
        let window = (self.rate * self.base_rtt.as_secs() / 8.0) as u64;
        // The pace keeps what a part of a packet would add.
        paced(window.next_multiple_of(self.packet_bytes), self.rate, self.line)
    }

    fn on_ack(&mut self, cx: &mut Context, ack: &AckSummary) {
        // A trimmed header passes the very queue that had no room for its packet.
        if ack.delay.is_none() {
            return;
        }
        let loads = cx.hops().iter().filter_map(|hop| self.measure(hop));
        let Some((load, interval)) = loads.max_by(|a, b| a.0.total_cmp(&b.0)) else { return };
        self.load += (interval.as_secs() / self.base_rtt.as_secs()).min(1.0) * (load - self.load);

        let Parameters { eta, max_stage, .. } = self.parameters;
        let scales = self.load >= eta || self.stage >= max_stage;
        let rate = self.reference * if scales { eta / self.load } else { 1.0 } + self.step;
        self.rate = rate.clamp(self.floor, self.line);
        if std::mem::replace(&mut self.round, cx.round()) != cx.round() {
            (self.reference, self.stage) = (self.rate, if scales { 0 } else { self.stage + 1 });
        }
        cx.publish("load", self.load);
    }
}
