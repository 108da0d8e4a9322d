//! A congestion control: a packet more each round trip, and a cut on delay or loss.

use spraynet_transport::policy::{
    CongestionControl, Context, Definition, Feedback, Limit, Outcome,
};

spraynet_transport::parameters! {
    struct Parameters {
        /// The queueing that causes a cut, in base round trips.
        target_rtts: f64 = 1.0, in 0.01..=100.0;
        /// The share of the window that a cut keeps.
        keep: f64 = 0.7, in 0.1..=0.99;
    }
}

pub(crate) fn definition() -> Definition {
    let summary = "Cuts its window on delay or loss";
    Definition::control("{{name}}", summary, |parameters: &Parameters, cx| Control {
        parameters: parameters.clone(),
        window: 1.5 * cx.bdp() as f64,
        cut_at: 0,
    })
}

/// There is one for each connection.
struct Control {
    parameters: Parameters,
    /// In bytes on the wire.
    window: f64,
    /// Packets of a lower `order` left before the last cut, and cause no other.
    cut_at: u64,
}

impl CongestionControl for Control {
    fn limit(&self) -> Limit {
        Limit::window(self.window as u64)
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        let is_congested = match (feedback.outcome, feedback.delay) {
            (Outcome::Lost(_) | Outcome::Trimmed { .. }, _) => true,
            (Outcome::Acked, Some(delay)) => {
                let queueing = delay.fabric - cx.min_rtt();
                // The report draws this over time.
                cx.publish("queueing_us", queueing.as_micros());
                queueing > cx.base_rtt().scaled(self.parameters.target_rtts)
            }
            _ => return,
        };
        let packet = f64::from(cx.packet_bytes());
        if is_congested && feedback.packet.order >= self.cut_at {
            self.window = (self.window * self.parameters.keep).max(packet);
            self.cut_at = cx.next_order();
        } else if !is_congested && cx.is_window_limited() {
            self.window += packet * packet / self.window.max(packet);
        }
    }
}

#[test]
fn conforms() {
    spraynet_transport::conformance::check(definition());
}
