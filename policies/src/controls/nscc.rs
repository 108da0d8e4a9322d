//! NSCC, the sender-based control of Ultra Ethernet, by the rules and constants of that
//! consortium's simulator (ultraethernet/uet-htsim). Windows are in wire bytes.
//!
//! | ACK      | delay below target     | delay at or above target |
//! |----------|------------------------|--------------------------|
//! | unmarked | grow with the headroom | grow by a fair share     |
//! | marked   | leave it to the balancer | cut, once a round trip |
//!
//! Under heavy congestion, quick adapt sets the window straight to what was delivered.

use spraynet_transport::policy::{
    AckSummary, CongestionControl, Context, Definition, Feedback, Limit, LossCause, Outcome, Signal,
};
use spraynet_transport::units::{Duration, Instant};

spraynet_transport::parameters! {
    struct Parameters {
        /// The queueing delay aimed at. By default 0.75 base round trips, or 1 without trimming.
        target: Option<Duration> = None;
        /// The first and largest window, in bandwidth-delay products.
        max_bdps: f64 = 1.5, in 0.01..=1e3;
        /// How hard a delay above the target cuts the window.
        gamma: f64 = 0.8, in 0.0..=1.0;
        /// Whether heavy congestion resets the window to what was delivered.
        quick_adapt: bool = true;
    }
}

/// The increases are defined for 100 Gb/s and this round trip, and scale with the network.
const REFERENCE_RTT: Duration = Duration::from_micros(12);
const REFERENCE_BDP: f64 = 150_000.0;
/// Below this delay the path counts as empty.
const QUIET_DELAY: Duration = Duration::from_micros(1);
const DELAY_GAIN: f64 = 0.0125;

pub(crate) fn definition() -> Definition {
    Definition::control(
        "nscc",
        "Marks and delay together, with quick adapt (Ultra Ethernet)",
        Nscc::new,
    )
    .needs(Signal::Ecn)
}

struct Nscc {
    window: f64,
    min_window: f64,
    max_window: f64,
    least_rtt: Duration,
    target: Duration,
    /// In picoseconds.
    average_delay: f64,
    /// A full payload, scaled by this network's share of the reference.
    step: f64,
    scale: f64,
    /// Increases gather here, and are divided by the window when they are applied.
    increase: f64,
    acked_since_increase: f64,
    increase_timer: Instant,
    /// Bytes acknowledged in a row on an empty path.
    quiet_bytes: f64,
    is_racing: bool,
    last_cut: Option<Instant>,
    adapt: QuickAdapt,
    parameters: Parameters,
}

#[derive(Default)]
struct QuickAdapt {
    period_start: Option<Instant>,
    achieved: f64,
    /// What was in flight at the last reset: its marks and trims are old news.
    stale_bytes: u64,
    saw_trim: bool,
}

impl Nscc {
    fn new(parameters: &Parameters, cx: &mut Context) -> Self {
        let share = if cx.provides(Signal::Trimming) { 0.75 } else { 1.0 };
        let min_window = f64::from(cx.packet_bytes());
        let max_window = (parameters.max_bdps * cx.bdp() as f64).max(min_window);
        let scale = cx.bdp() as f64 / REFERENCE_BDP;
        Self {
            window: max_window,
            min_window,
            max_window,
            least_rtt: cx.base_rtt(),
            target: parameters.target.unwrap_or(cx.base_rtt().scaled(share)),
            average_delay: 0.0,
            step: f64::from(cx.payload_bytes()) * scale,
            scale,
            increase: 0.0,
            acked_since_increase: 0.0,
            increase_timer: cx.now(),
            quiet_bytes: 0.0,
            is_racing: false,
            last_cut: None,
            adapt: QuickAdapt::default(),
            parameters: parameters.clone(),
        }
    }

    fn set_window(&mut self, window: f64) {
        self.window = window.clamp(self.min_window, self.max_window);
    }

    /// Returns the queueing delay in `rtt`.
    fn measure(&mut self, cx: &Context, rtt: Duration) -> Duration {
        if rtt < self.least_rtt {
            self.least_rtt = rtt;
            let bdp = cx.bdp_at(rtt) as f64;
            self.max_window = (self.parameters.max_bdps * bdp).max(self.min_window);
        }
        rtt - self.least_rtt
    }

    fn average_in(&mut self, delay: Duration) {
        self.average_delay += DELAY_GAIN * (delay.picos() as f64 - self.average_delay);
    }

    /// Returns whether it has dealt with this feedback, by a reset or by ignoring it.
    fn quick_adapt(&mut self, cx: &Context, bytes: u64, congested: bool, delay: Duration) -> bool {
        let adapt = &mut self.adapt;
        adapt.stale_bytes = adapt.stale_bytes.saturating_sub(bytes);
        let mut is_handled = congested && adapt.stale_bytes > 0;
        let period = self.least_rtt + self.target;
        if !is_handled && adapt.period_start.is_none_or(|start| cx.now().since(start) > period) {
            let achieved = std::mem::take(&mut adapt.achieved);
            is_handled = adapt.period_start.replace(cx.now()).is_some()
                && self.parameters.quick_adapt
                && (adapt.saw_trim || delay > self.target * 4)
                && achieved < self.max_window / 8.0;
            if is_handled {
                (adapt.stale_bytes, adapt.saw_trim) = (cx.in_flight(), false);
                self.set_window(achieved);
            }
        }
        if is_handled {
            (self.increase, self.acked_since_increase) = (0.0, 0.0);
        }
        is_handled
    }

    fn grow(&mut self, bytes: f64, delay: Duration) {
        self.quiet_bytes = if delay < QUIET_DELAY { self.quiet_bytes + bytes } else { 0.0 };
        self.is_racing = delay < QUIET_DELAY && (self.is_racing || self.quiet_bytes > self.window);
        if self.is_racing {
            self.set_window(self.window + 0.25 * self.scale * bytes);
        } else {
            let headroom = (self.target - delay).as_secs() / REFERENCE_RTT.as_secs();
            self.increase += 4.0 * self.step * bytes * headroom;
        }
    }

    fn cut(&mut self, now: Instant) {
        (self.is_racing, self.quiet_bytes) = (false, 0.0);
        let excess = self.average_delay - self.target.picos() as f64;
        if excess > 0.0 && self.last_cut.is_none_or(|at| now.since(at) > self.least_rtt) {
            let kept = 1.0 - self.parameters.gamma * excess / self.average_delay;
            self.set_window(self.window * kept.max(0.5));
            self.last_cut = Some(now);
        }
    }

    fn apply_increase(&mut self, cx: &Context) {
        let is_time = cx.now().since(self.increase_timer) > cx.base_rtt();
        if is_time || self.acked_since_increase > 8.0 * self.min_window {
            let trickle = if is_time { 0.15 * self.step } else { 0.0 };
            self.set_window(self.window + self.increase / self.window + trickle);
            (self.increase, self.acked_since_increase) = (0.0, 0.0);
        }
        if is_time {
            self.increase_timer = cx.now();
        }
    }
}

impl CongestionControl for Nscc {
    fn limit(&self) -> Limit {
        // This runs for every packet, and the processor converts only to signed integers.
        Limit::window(self.window as i64 as u64)
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        let bytes = feedback.packet.bytes;
        match feedback.outcome {
            Outcome::Trimmed { .. } => {
                if let Some(delay) = feedback.delay {
                    self.measure(cx, delay.fabric);
                }
                self.average_in(cx.base_rtt());
                self.adapt.saw_trim = true;
                if !self.quick_adapt(cx, bytes.into(), true, Duration::ZERO) {
                    self.set_window(self.window - f64::from(bytes));
                }
            }
            Outcome::Lost(LossCause::DeadPath) => {}
            Outcome::Lost(_) => self.set_window(self.window - f64::from(bytes)),
            _ => {}
        }
    }

    // The gains are per ACK, not per packet.
    fn on_ack(&mut self, cx: &mut Context, ack: &AckSummary) {
        let delay = match ack.delay {
            Some(sample) => {
                let delay = self.measure(cx, sample.fabric);
                // A long delay without a mark is not queueing that a smaller window would cure.
                let is_unexplained = !ack.marked && delay > self.target;
                self.average_in(if is_unexplained { self.least_rtt / 4 } else { delay });
                delay
            }
            None if ack.bytes == 0 => return,
            None => Duration::from_picos(self.average_delay as u64),
        };
        cx.publish("delay_us", self.average_delay / 1e6);
        cx.publish("target_us", self.target.as_micros());
        let bytes = ack.bytes as f64;
        self.adapt.achieved += bytes;
        self.acked_since_increase += bytes;
        if self.quick_adapt(cx, ack.bytes, ack.marked, delay) {
            return;
        }
        match (ack.marked, delay < self.target) {
            (false, true) => self.grow(bytes, delay),
            (false, false) => self.increase += 5.0 * self.step * bytes,
            (true, true) => {}
            (true, false) => self.cut(cx.now()),
        }
        self.apply_increase(cx);
    }
}
