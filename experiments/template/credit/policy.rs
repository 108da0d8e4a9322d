//! A credit scheduler: the receiver grants its link to one sender after another.

use std::collections::VecDeque;

use spraynet_transport::policy::{CreditScheduler, Definition, EndpointContext, Seen, SenderId};
use spraynet_transport::units::{Duration, Instant, Rate};

spraynet_transport::parameters! {
    struct Parameters {
        /// The most packets that one turn grants.
        packets: u32 = 4, in 1..=1000;
    }
}

pub(crate) fn definition() -> Definition {
    let summary = "Grants the link to its senders in turn";
    Definition::credit("{{name}}", summary, |parameters: &Parameters, cx| Scheduler {
        most: u64::from(parameters.packets) * u64::from(cx.packet_bytes()),
        rate: cx.link_rate(),
        waiting: VecDeque::new(),
        granted_at: cx.now(),
        busy_for: Duration::ZERO,
    })
}

/// There is one for each receiving NIC.
struct Scheduler {
    most: u64,
    rate: Rate,
    /// Each sender and the bytes that it wants, in the order of their turns.
    waiting: VecDeque<(SenderId, u64)>,
    granted_at: Instant,
    /// How long the last grant takes on the link.
    busy_for: Duration,
}

impl CreditScheduler for Scheduler {
    fn on_demand(&mut self, _: &mut EndpointContext, id: SenderId, wanted: u64, _: Option<&Seen>) {
        match self.waiting.iter_mut().find(|(sender, _)| *sender == id) {
            Some((_, bytes)) => *bytes = wanted,
            None if wanted > 0 => self.waiting.push_back((id, wanted)),
            None => {}
        }
    }

    fn on_close(&mut self, id: SenderId) {
        self.waiting.retain(|&(sender, _)| sender != id);
    }

    fn poll_grant(&mut self, now: Instant) -> Option<(SenderId, u64)> {
        if now.since(self.granted_at) < self.busy_for {
            return None;
        }
        let (sender, wanted) = self.waiting.pop_front()?;
        let bytes = wanted.min(self.most);
        if wanted > bytes {
            self.waiting.push_back((sender, wanted - bytes));
        }
        (self.granted_at, self.busy_for) = (now, self.rate.time_for(bytes));
        Some((sender, bytes))
    }

    fn deadline(&self) -> Option<Instant> {
        (!self.waiting.is_empty()).then(|| self.granted_at + self.busy_for)
    }
}

#[test]
fn conforms() {
    spraynet_transport::conformance::check(definition());
}
