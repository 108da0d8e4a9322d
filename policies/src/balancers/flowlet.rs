//! Flowlet switching at the host: LetFlow (Vanini et al., NSDI 2017), by the rules of
//! conweave-project/conweave-ns3.
//!
//! A pause longer than the spread of path delays lets a connection move without reordering.

use spraynet_transport::policy::{Context, Definition, LoadBalancer, PathId, Sent};
use spraynet_transport::units::{Duration, Instant};

use crate::timing::loop_time;

spraynet_transport::parameters! {
    struct Parameters {
        /// The silence that ends a flowlet. By default 8 base round trips.
        gap: Option<Duration> = None;
    }
}

pub(crate) fn definition() -> Definition {
    Definition::balancer(
        "flowlet",
        "One path, and a new random one after each pause (LetFlow)",
        |parameters: &Parameters, cx| Flowlet {
            path: cx.random_path(),
            last_sent: cx.now(),
            gap: parameters.gap.unwrap_or(loop_time(cx) * 8),
        },
    )
}

struct Flowlet {
    path: PathId,
    last_sent: Instant,
    gap: Duration,
}

impl LoadBalancer for Flowlet {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        if cx.now().since(self.last_sent) > self.gap || !cx.is_usable(self.path) {
            self.path = cx.random_path();
        }
        self.path
    }

    fn on_sent(&mut self, _: &mut Context, packet: &Sent) {
        self.last_sent = packet.at;
    }
}
