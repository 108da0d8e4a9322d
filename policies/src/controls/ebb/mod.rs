//! Ebb, spraynet's own control. It needs nothing of the switches. Windows are in wire bytes, and
//! times in seconds.
//!
//! It steers the mean queueing delay on the way out, over all paths, to a target. One slow path is
//! left to the balancer. The target rises as the connection's rate falls, so at a shared queue the
//! slower connections grow and the quicker ones shrink until they are level. A loss costs the window
//! one packet: nothing much if it is a stray, and all that did not fit if a buffer overflowed.

mod plateau;
mod way_back;

use plateau::Plateau;
use spraynet_transport::policy::{
    AckSummary, CongestionControl, Context, Definition, Feedback, Limit, LossCause, Outcome,
};
use spraynet_transport::units::{Duration, Rate};
use way_back::{Stamper, WayBack};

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
/// Delays count as level within this share of the base round trip.
const LEVEL_WITHIN: f64 = 1.0 / 64.0;
const LOSS_GAIN: f64 = 1.0 / 200.0;

pub(crate) fn definition() -> Definition {
    Definition::control(
        "ebb",
        "Steers the mean one-way delay to a target that favours slow flows (spraynet's own)",
        Ebb::new,
    )
    .notes(0, 4, |_| Stamper::default())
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
    /// The fabric's round trip with no queues.
    idle: f64,
    plateau: Option<Plateau>,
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
            idle: cx.base_rtt().as_secs(),
            plateau: None,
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
        let bdp = self.link_rate * self.scale.max(self.idle);
        let most = MAX_BDPS.max(self.parameters.initial_bdps) * bdp;
        self.window = window.clamp(LEAST_PACKETS * self.packet, most);
    }

    fn target(&self) -> f64 {
        let slowness = (self.link_rate * self.rtt / self.window).max(1.0);
        let excess = self.loss_rate / self.parameters.tolerated_loss;
        // A smooth step from all of the target to half of it.
        let trust = 0.5 + 0.5 / (1.0 + excess * excess * excess * excess);
        self.parameters.target_rtts * self.scale * slowness.sqrt() * trust
    }

    /// Takes a delay that does not follow the window for distance.
    fn notice_detour(&mut self, cx: &Context, fabric: f64) {
        let tolerance = LEVEL_WITHIN * self.scale;
        let binds = self.is_paced() || cx.is_window_limited();
        let plateau = self.plateau.take().filter(|it| binds && it.holds(fabric, tolerance));
        let mut plateau = plateau.unwrap_or(Plateau::new(fabric, self.window));
        if plateau.is_distance(self.window, self.packet, cx.round()) {
            (self.idle, self.way_back) = (fabric, WayBack::default());
        } else {
            self.plateau = Some(plateau);
        }
    }

    fn on_loss(&mut self, cx: &Context, feedback: &Feedback) {
        // The delay of a full queue is level too.
        self.plateau = None;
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
                self.idle = self.idle.min(delay.fabric.as_secs());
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
        let fabric = fabric.as_secs() / packets;
        self.notice_detour(cx, fabric);
        let queued = (fabric - self.idle - queued_back.as_secs()).max(0.0);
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
