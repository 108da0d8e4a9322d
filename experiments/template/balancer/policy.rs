//! A load balancer: a path that came back quickly is used again, and otherwise a random one.

use std::collections::VecDeque;

use spraynet_transport::policy::{Context, Definition, Feedback, LoadBalancer, Outcome, PathId};

spraynet_transport::parameters! {
    struct Parameters {
        /// How much longer than the average a round trip may be, and still count as quick.
        tolerance: f64 = 1.1, in 0.5..=10.0;
    }
}

pub(crate) fn definition() -> Definition {
    let summary = "Uses quick paths again";
    Definition::balancer("{{name}}", summary, |parameters: &Parameters, _| Balancer {
        tolerance: parameters.tolerance,
        quick: VecDeque::new(),
    })
}

/// There is one for each connection.
struct Balancer {
    tolerance: f64,
    quick: VecDeque<PathId>,
}

impl LoadBalancer for Balancer {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        self.quick.pop_front().unwrap_or_else(|| cx.random_path())
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        let (Outcome::Acked, Some(delay)) = (feedback.outcome, feedback.delay) else { return };
        if delay.rtt <= cx.smoothed_rtt().scaled(self.tolerance) {
            self.quick.truncate(usize::from(cx.path_count()) - 1);
            self.quick.push_front(feedback.packet.path);
        }
        // The report draws this over time.
        cx.publish("quick_paths", self.quick.len() as f64);
    }
}

#[test]
fn conforms() {
    spraynet_transport::conformance::check(definition());
}
