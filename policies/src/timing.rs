//! Times that several policies scale their defaults from, or measure.

use spraynet_transport::policy::{Context, Feedback, Outcome};
use spraynet_transport::units::Duration;

/// The base round trip and the time in the hosts: how long a sender takes to see what it caused.
pub(crate) fn loop_time(cx: &Context) -> Duration {
    cx.base_rtt() + cx.link_rate().time_for(cx.bdp_at(Duration::ZERO))
}

/// Tells the time that packets spend in queues from that of their idle path.
pub(crate) struct Queueing {
    idle: Option<Duration>,
}

impl Queueing {
    pub(crate) fn new(cx: &Context) -> Self {
        // Only on real hosts is the base round trip a guess. Where it is known, it keeps a flow that
        // joins a standing queue from taking that queue for distance.
        Self { idle: (loop_time(cx) == cx.base_rtt()).then(|| cx.base_rtt()) }
    }

    /// The least fabric delay of a full packet.
    pub(crate) fn idle(&self, cx: &Context) -> Duration {
        self.idle.unwrap_or(cx.base_rtt())
    }

    /// How long a delivered packet and its ACK were queued.
    pub(crate) fn sample(&mut self, cx: &Context, feedback: &Feedback) -> Option<Duration> {
        let delay = feedback.delay.filter(|_| feedback.outcome == Outcome::Acked)?.fabric;
        // A short packet is quicker, on a slow link by most of the round trip.
        if feedback.packet.bytes == cx.packet_bytes() {
            self.idle = Some(self.idle.map_or(delay, |idle| idle.min(delay)));
        }
        Some(delay - self.idle(cx))
    }
}
