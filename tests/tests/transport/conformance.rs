//! The conformance check passes good policies, and says what is wrong with bad ones.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering};

use spraynet_transport::conformance::check;
use spraynet_transport::policy::{
    CongestionControl, Context, CreditScheduler, Definition, EndpointContext, Feedback, Limit,
    LoadBalancer, LossCause, NoParameters, Outcome, PathId, Seen, SenderId,
};
use spraynet_transport::units::{Duration, Instant, Rate};

// What `new-policy` starts from, each with its test.
#[path = "../../../experiments/template/balancer/policy.rs"]
mod new_balancer;
#[path = "../../../experiments/template/control/policy.rs"]
mod new_control;
#[path = "../../../experiments/template/credit/policy.rs"]
mod new_credit;

#[test]
fn every_built_in_policy_conforms() {
    spraynet_policies::registry().definitions().iter().cloned().for_each(check);
}

#[track_caller]
fn fails(definition: Definition, parts: &[&str]) {
    let panic = catch_unwind(AssertUnwindSafe(|| check(definition))).expect_err("it passed");
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

struct Picks(fn(&mut Context) -> u64);

impl LoadBalancer for Picks {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        PathId(self.0(cx) as u16)
    }
}

macro_rules! picks {
    ($pick:expr) => {
        Definition::balancer("bad", "", |_: &NoParameters, _| Picks($pick))
    };
}

/// Never changes its limit, and panics at the feedback that it fears.
struct Fears(Limit, fn(&Context, &Feedback) -> bool);

impl CongestionControl for Fears {
    fn limit(&self) -> Limit {
        self.0
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        assert!(!self.1(cx, feedback), "as feared");
    }

    fn on_timer(&mut self, cx: &mut Context) {
        cx.set_timer(Some(Duration::ZERO));
    }
}

macro_rules! fears {
    ($fear:expr) => {
        Definition::control("bad", "", |_: &NoParameters, _| Fears(Limit::window(200_000), $fear))
    };
}

/// Grants the same to the last sender whenever it is asked, or nothing.
struct Stubborn {
    grants: bool,
    is_always_due: bool,
    last: Option<(SenderId, Instant)>,
}

impl CreditScheduler for Stubborn {
    fn on_demand(&mut self, cx: &mut EndpointContext, id: SenderId, _: u64, _: Option<&Seen>) {
        self.last = Some((id, cx.now()));
    }

    fn on_close(&mut self, _: SenderId) {}

    fn poll_grant(&mut self, _: Instant) -> Option<(SenderId, u64)> {
        self.last.filter(|_| self.grants).map(|(id, _)| (id, 4096))
    }

    fn deadline(&self) -> Option<Instant> {
        self.last.filter(|_| self.is_always_due).map(|(_, at)| at)
    }
}

fn stubborn<const GRANTS: bool, const DUE: bool>() -> Definition {
    let build = |_: &NoParameters, _: &mut EndpointContext| Stubborn {
        grants: GRANTS,
        is_always_due: DUE,
        last: None,
    };
    Definition::credit("bad", "", build)
}

#[test]
fn each_kind_of_event_happens_and_a_panic_is_reported_with_its_trial() {
    let cases = [
        (fears!(|_, it| it.marked), "ECN marks"),
        (fears!(|_, it| matches!(it.outcome, Outcome::Trimmed { last_hop: true, .. })), "trimming"),
        (fears!(|_, it| it.outcome == Outcome::Spurious), ""),
        (fears!(|_, it| it.outcome == Outcome::Lost(LossCause::Timeout)), ""),
        (fears!(|_, it| it.outcome == Outcome::Lost(LossCause::DeadPath)), ""),
        (fears!(|_, it| it.outcome == Outcome::Acked && it.delay.is_none()), ""),
        (fears!(|cx, _| cx.burst() > 1), "bursts"),
        (fears!(|cx, _| cx.link_rate() == Rate::from_bps(12_500_000_000)), "per path"),
    ];
    for (definition, trial) in cases {
        fails(definition, &["congestion control `bad`", trial, "panicked: as feared"]);
    }
}

#[test]
fn a_pick_out_of_range_is_caught() {
    fails(picks!(|cx| cx.rng().below(16)), &["one path", "out of range"]);
    fails(picks!(|cx| cx.path_count().into()), &["picks path 16"]);
}

#[test]
fn a_stall_is_caught() {
    let crawl = |_: &NoParameters, _: &mut Context| {
        Fears(Limit::NONE.paced(Rate::from_bps(1)), |_, _| false)
    };
    fails(Definition::control("bad", "", crawl), &["stalls"]);
    fails(stubborn::<false, false>(), &["credit scheduler `bad`", "stalls"]);
}

#[test]
fn storms_of_timers_and_grants_are_caught() {
    let restless = Definition::control("bad", "", |_: &NoParameters, cx| {
        cx.set_timer(Some(Duration::ZERO));
        Fears(Limit::NONE, |_, _| false)
    });
    fails(restless, &["timer storm"]);
    fails(stubborn::<false, true>(), &["timer storm"]);
    fails(stubborn::<true, false>(), &["grants without end"]);
}

#[test]
fn state_outside_the_run_is_caught() {
    static PICKS: AtomicU32 = AtomicU32::new(1);
    let leaky = picks!(|_| PICKS.fetch_add(1, Ordering::Relaxed).ilog2().into());
    fails(leaky, &["two runs with one seed differ"]);
}

#[test]
fn comparing_instants_by_their_numbers_is_caught() {
    let naive = picks!(|cx| {
        let now = cx.now().picos();
        let first = *cx.connection_state::<Option<u64>>().get_or_insert(now);
        if now < first { 0 } else { cx.random_path().0.into() }
    });
    fails(naive, &["when the clock wraps", "now.since(then)"]);
}
