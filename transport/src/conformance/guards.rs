//! What stands around the policy under test: its partner, and checks on answers that the core
//! would forgive or never return from.

use std::panic::resume_unwind;
use std::sync::Arc;

use crate::Registry;
use crate::policy::{
    AckSummary, CongestionControl, Context, CreditScheduler, Definition, EndpointContext, Factory,
    Feedback, Limit, LoadBalancer, NoParameters, PathId, Seen, SenderId, Sent,
};
use crate::units::Instant;

/// The balancer or control that is not under test.
pub(super) const PARTNER: &str = "the test's partner";
/// Far more than all packets of a trial.
const MOST_GRANTS_AT_ONCE: u32 = 100_000;

/// Unwinds from a guard, and says what the policy did.
pub(super) struct Breach(pub(super) String);

pub(super) fn registry_around(definition: &Definition) -> Registry {
    let (mut guarded, configure) = (definition.clone(), definition.configure.clone());
    guarded.configure = Arc::new(move |given| {
        configure(given).map(|(factory, resolved)| (guard(factory), resolved))
    });
    let partner = |_: &NoParameters, cx: &mut Context| Partner { window: 2 * cx.bdp() };
    let mut registry = Registry::new();
    registry.add(Definition::balancer(PARTNER, "", partner));
    registry.add(Definition::control(PARTNER, "", partner)).add(guarded);
    registry
}

fn guard(factory: Factory) -> Factory {
    match factory {
        Factory::Balancer(build) => {
            Factory::Balancer(Box::new(move |cx| Box::new(Picks(build(cx)))))
        }
        Factory::Credit(build) => Factory::Credit(Box::new(move |cx| {
            Box::new(Grants { scheduler: build(cx), in_a_row: 0 })
        })),
        control @ Factory::Control(_) => control,
    }
}

/// Sprays at random, with a window that overloads the fabric.
struct Partner {
    window: u64,
}

impl LoadBalancer for Partner {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        cx.random_path()
    }
}

impl CongestionControl for Partner {
    fn limit(&self) -> Limit {
        Limit::window(self.window)
    }
}

struct Picks(Box<dyn LoadBalancer>);

#[deny(clippy::missing_trait_methods)]
impl LoadBalancer for Picks {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        let (path, count) = (self.0.pick(cx), cx.path_count());
        if path.0 >= count {
            resume_unwind(Box::new(Breach(format!(
                "it picks path {}, which is out of range: `cx.path_count()` is {count}.",
                path.0
            ))));
        }
        path
    }

    fn on_sent(&mut self, cx: &mut Context, packet: &Sent) {
        self.0.on_sent(cx, packet);
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        self.0.on_feedback(cx, feedback);
    }

    fn on_ack(&mut self, cx: &mut Context, ack: &AckSummary) {
        self.0.on_ack(cx, ack);
    }

    fn on_timer(&mut self, cx: &mut Context) {
        self.0.on_timer(cx);
    }

    fn note(&mut self, cx: &mut Context, packet: &Sent) -> u64 {
        self.0.note(cx, packet)
    }
}

struct Grants {
    scheduler: Box<dyn CreditScheduler>,
    in_a_row: u32,
}

#[deny(clippy::missing_trait_methods)]
impl CreditScheduler for Grants {
    fn on_demand(
        &mut self,
        cx: &mut EndpointContext,
        sender: SenderId,
        wanted: u64,
        packet: Option<&Seen>,
    ) {
        self.scheduler.on_demand(cx, sender, wanted, packet);
    }

    fn on_close(&mut self, sender: SenderId) {
        self.scheduler.on_close(sender);
    }

    fn poll_grant(&mut self, now: Instant) -> Option<(SenderId, u64)> {
        let grant = self.scheduler.poll_grant(now);
        self.in_a_row = grant.map_or(0, |_| self.in_a_row + 1);
        if self.in_a_row > MOST_GRANTS_AT_ONCE {
            let fault = "it grants without end: the core calls `poll_grant` until it gives `None`.";
            resume_unwind(Box::new(Breach(fault.to_owned())));
        }
        grant
    }

    fn deadline(&self) -> Option<Instant> {
        self.scheduler.deadline()
    }
}
