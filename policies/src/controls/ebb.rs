//! Ebb, spraynet's own control. It needs nothing of the switches. Windows are in wire bytes, and
//! times in seconds.
//!
//! It steers the mean queueing delay on the way out, over all paths, to a target. One slow path is
//! left to the balancer. The target rises as the connection's rate falls, so at a shared queue the
//! slower connections grow and the quicker ones shrink until they are level. A loss costs the window
//! one packet: nothing much if it is a stray, and all that did not fit if a buffer overflowed.

use spraynet_transport::policy::{
    AckSummary, CongestionControl, Context, Definition, EndpointContext, Feedback, Limit,
    LossCause, Observer, Outcome, Seen,
};
use spraynet_transport::units::{Duration, Instant, Rate};

spraynet_transport::parameters! {
    struct Parameters {
        /// The queueing delay aimed at when sending at line rate, in base round trips. At a quarter
        /// of that rate it is twice as long.
        target_rtts: f64 = 0.8, in 0.01..=100.0;
        /// How much of the distance to the target is covered in a round trip.
        gain: f64 = 0.7, in 0.01..=1.0;
        /// The share of lost packets above which the buffers are taken to be too small for the target.
        tolerated_loss: f64 = 0.06, in 0.001..=1.0;
        /// The first window, in bandwidth-delay products.
        initial_bdps: f64 = 1.25, in 0.01..=1e3;
    }
}

/// On slow links a round trip is a few packets, too short a queue to keep a sprayed link busy.
const LEAST_SCALE_PACKETS: f64 = 20.0;
const LEAST_INITIAL_PACKETS: f64 = 5.0;
/// In bandwidth-delay products. The delay stops the window sooner, unless the hosts are the limit.
const MAX_BDPS: f64 = 4.0;
/// Whole packets are too coarse below this window, so it is kept by pacing.
const PACED_PACKETS: f64 = 1.5;
const LEAST_PACKETS: f64 = 0.25;
/// What a loss leaves of a window of one packet or less, once a round trip.
const KEPT_BELOW_A_PACKET: f64 = 0.85;
const LOSS_GAIN: f64 = 1.0 / 200.0;

pub(crate) fn definition() -> Definition {
    Definition::control(
        "ebb",
        "Steers the mean one-way delay to a target that favours slow flows (spraynet's own)",
        Ebb::new,
    )
    .notes(0, 4, |_| Stamper)
}

struct Ebb {
    window: f64,
    packet: f64,
    /// In bytes a second.
    link_rate: f64,
    /// What the target is counted in: the base round trip, with the time in the hosts.
    scale: f64,
    /// The latest, hosts included.
    rtt: f64,
    loss_rate: f64,
    /// Losses of packets sent before this belong to the last cut.
    cut_at: u64,
    heard: Heard,
    way_back: WayBack,
    parameters: Parameters,
}

/// Sums over the packets that one ACK names.
#[derive(Default)]
struct Heard {
    packets: f64,
    bytes: f64,
    fabric: Duration,
}

impl Ebb {
    fn new(parameters: &Parameters, cx: &mut Context) -> Self {
        let (packet, bdp) = (f64::from(cx.packet_bytes()), cx.bdp() as f64);
        let link_rate = cx.link_rate().bps() as f64 / 8.0;
        Self {
            window: (parameters.initial_bdps * bdp).max(LEAST_INITIAL_PACKETS * packet),
            packet,
            link_rate,
            scale: bdp.max(LEAST_SCALE_PACKETS * packet) / link_rate,
            rtt: cx.base_rtt().as_secs(),
            loss_rate: 0.0,
            cut_at: 0,
            heard: Heard::default(),
            way_back: WayBack::default(),
            parameters: parameters.clone(),
        }
    }

    fn is_paced(&self) -> bool {
        self.window < PACED_PACKETS * self.packet
    }

    fn set_window(&mut self, window: f64) {
        let most = MAX_BDPS.max(self.parameters.initial_bdps) * self.link_rate * self.scale;
        self.window = window.clamp(LEAST_PACKETS * self.packet, most);
    }

    fn target(&self) -> f64 {
        let slowness = (self.link_rate * self.rtt / self.window).max(1.0);
        let excess = self.loss_rate / self.parameters.tolerated_loss;
        // A smooth step from all of the target to half of it.
        let trust = 0.5 + 0.5 / (1.0 + excess * excess * excess * excess);
        self.parameters.target_rtts * self.scale * slowness.sqrt() * trust
    }

    fn on_loss(&mut self, cx: &Context, feedback: &Feedback) {
        self.loss_rate += LOSS_GAIN * (1.0 - self.loss_rate);
        if self.window > self.packet {
            self.set_window((self.window - f64::from(feedback.packet.bytes)).max(self.packet));
        } else if feedback.packet.order >= self.cut_at {
            self.set_window(self.window * KEPT_BELOW_A_PACKET);
        } else {
            return;
        }
        self.cut_at = cx.next_order();
    }
}

impl CongestionControl for Ebb {
    fn limit(&self) -> Limit {
        if !self.is_paced() {
            return Limit::window(self.window as u64);
        }
        let rate = Rate::from_bps(((self.window * 8.0 / self.rtt) as u64).max(1));
        Limit::window((self.window + self.packet) as u64).paced(rate)
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        let bytes = f64::from(feedback.packet.bytes);
        match (feedback.outcome, feedback.delay) {
            (Outcome::Acked | Outcome::Spurious, Some(delay)) => {
                self.loss_rate *= 1.0 - LOSS_GAIN;
                self.heard.packets += 1.0;
                self.heard.bytes += bytes;
                self.heard.fabric += delay.fabric;
                if feedback.outcome == Outcome::Spurious {
                    self.set_window(self.window + bytes);
                }
            }
            (Outcome::Lost(LossCause::DeadPath), _) => {}
            (Outcome::Lost(_) | Outcome::Trimmed { .. }, _) => self.on_loss(cx, feedback),
            _ => {}
        }
    }

    fn on_ack(&mut self, cx: &mut Context, ack: &AckSummary) {
        let Heard { packets, bytes, fabric } = std::mem::take(&mut self.heard);
        let queued_back = self.way_back.queueing(ack.arrived_at, ack.note as u32);
        let Some(last) = ack.delay.filter(|_| packets > 0.0) else { return };
        let (fabric, idle) = (fabric.as_secs() / packets, cx.min_rtt().min(cx.base_rtt()));
        let queued = (fabric - idle.as_secs() - queued_back.as_secs()).max(0.0);
        self.rtt = (fabric + (last.rtt - last.fabric).as_secs()).max(1e-9);

        // A window that is larger by some share makes the round trip longer by that share.
        let target = self.target();
        let change = self.parameters.gain * ((target - queued) / self.rtt).min(1.0);
        if change < 0.0 || self.is_paced() || cx.is_window_limited() {
            self.set_window(self.window + change * bytes.min(self.window));
        }
        cx.publish("queueing_us", queued * 1e6);
        cx.publish("target_us", target * 1e6);
    }
}

/// The clock in ticks of 1,024 ps, which wrap in 32 bits where picoseconds do in 64.
fn ticks(time: Instant) -> u32 {
    (time.picos() >> TICK_BITS) as u32
}

const TICK_BITS: u32 = 10;
/// Two hosts' clocks part by at most one tick in this many.
const DRIFT: u64 = 4096;

/// Writes into each ACK when it left.
struct Stamper;

impl Observer for Stamper {
    fn on_data(&mut self, _: &mut EndpointContext, _: &Seen, _: u64) {}

    fn note(&mut self, cx: &mut EndpointContext) -> u64 {
        ticks(cx.now()).into()
    }
}

/// Tells how long ACKs queue, which is no reason to send less. The clocks need not agree.
#[derive(Default)]
struct WayBack {
    /// The least difference between our clock and a stamp, and when that was.
    quickest: Option<(u32, Instant)>,
}

impl WayBack {
    fn queueing(&mut self, arrived_at: Instant, stamp: u32) -> Duration {
        let transit = ticks(arrived_at).wrapping_sub(stamp);
        let (least, seen_at) = *self.quickest.get_or_insert((transit, arrived_at));
        let later = u64::try_from(transit.wrapping_sub(least) as i32).unwrap_or(0) << TICK_BITS;
        let queueing = Duration::from_picos(later) - arrived_at.since(seen_at) / DRIFT;
        if queueing == Duration::ZERO {
            self.quickest = Some((transit, arrived_at));
        }
        queueing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_on_the_way_back_is_seen_through_clocks_that_differ_drift_and_wrap() {
        for drift_ppm in [-100.0, 0.0, 100.0] {
            let mut way_back = WayBack::default();
            let (ours, theirs) =
                (Instant::from_picos(u64::MAX - 999), Instant::from_picos(77 << 40));
            for step in 0..20_000 {
                let left = Duration::from_micros(500) * step;
                let queue = Duration::from_micros(if step % 100 == 99 { 30 } else { 0 });
                let stamp = ticks(theirs + left.scaled(1.0 + drift_ppm / 1e6));
                let seen = way_back.queueing(ours + left + Duration::from_micros(5) + queue, stamp);
                assert!((seen.as_micros() - queue.as_micros()).abs() < 0.3, "{step}: {seen}");
            }
        }
    }
}
