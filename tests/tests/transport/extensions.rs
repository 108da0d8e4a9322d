//! The room that the traits give a new idea, used as a policy in another crate would use it.

use std::collections::{BTreeMap, VecDeque};

use serde_json::json;
use spraynet_transport::packet::{Body, ConnectionId};
use spraynet_transport::policy::{
    AckSummary, CongestionControl, Context, CreditScheduler, Definition, EndpointContext, Feedback,
    Limit, LoadBalancer, NoParameters, Observer, Outcome, PathId, PeerId, Seen, SenderId, Sent,
};
use spraynet_transport::units::{Duration, Instant, Rate};
use spraynet_transport::{Error, Registry, Rng};

use crate::pair::{PAYLOAD, Pair, RTT, profile, unless};

pub(crate) fn registry() -> Registry {
    let mut registry = spraynet_policies::registry();
    registry
        .add(
            Definition::balancer("echo", "", |_: &NoParameters, _| Echo(0))
                .notes(2, 3, |_| Increment(0)),
        )
        .add(Definition::balancer("neighbour", "", |_: &NoParameters, cx| Neighbour::new(cx)))
        .add(Definition::balancer("follower", "", |_: &NoParameters, _| Follower))
        .add(Definition::control("ticker", "", |_: &NoParameters, cx| Ticker::new(cx)))
        .add(Definition::control("one-per-path", "", |_: &NoParameters, _| OnePerPath::default()))
        .add(Definition::credit("turns", "", |_: &NoParameters, cx| Turns::new(cx)));
    registry
}

fn pair(settings: serde_json::Value) -> Pair {
    Pair::established(&profile(&registry(), settings))
}

/// Tells the receiver its path, and takes the path that the receiver answers.
struct Echo(u16);
struct Increment(u64);

impl LoadBalancer for Echo {
    fn pick(&mut self, _: &mut Context) -> PathId {
        PathId(self.0)
    }

    fn note(&mut self, _: &mut Context, packet: &Sent) -> u64 {
        0xffff_0000 | u64::from(packet.path.0)
    }

    fn on_ack(&mut self, _: &mut Context, ack: &AckSummary) {
        self.0 = ack.note as u16;
    }
}

impl Observer for Increment {
    fn on_data(&mut self, _: &mut EndpointContext, _: &Seen, note: u64) {
        assert!(note <= 0xffff, "only the declared bytes travel");
        self.0 = note + 1;
    }

    fn note(&mut self, _: &mut EndpointContext) -> u64 {
        self.0
    }
}

#[test]
fn a_policy_has_bytes_of_its_own_both_ways_and_they_count_on_the_wire() {
    let [mut plain, mut echo] = ["ecmp", "echo"].map(|lb| pair(json!({ "lb": lb })));
    for _ in 0..5 {
        plain.transfer(1);
        echo.transfer(1);
    }
    assert_eq!(echo.data_sent().map(|leaving| leaving.path()).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    assert_eq!(
        [0, 1].map(|packet| echo.log[packet].wire_bytes - plain.log[packet].wire_bytes),
        [2, 3]
    );
}

#[test]
fn the_handshake_refuses_only_policies_that_need_a_counterpart() {
    for (settings, failure) in [
        (json!({ "lb": "echo" }), Some(Error::Incompatible("lb"))),
        (json!({ "credit": "turns" }), Some(Error::Incompatible("credit"))),
        (json!({ "cc": "cubic" }), Some(Error::Incompatible("cc"))),
        (json!({ "lb": "ecmp", "paths": 3 }), None),
    ] {
        let mut pair = Pair::unconnected(1);
        pair.shake_hands([settings, json!({})].map(|settings| profile(&registry(), settings)));
        assert_eq!(pair.ends[0].failure(), failure);
    }
}

/// Gives the connections to one peer a path each.
struct Neighbour(PathId);

impl Neighbour {
    fn new(cx: &mut Context) -> Self {
        let peer = cx.peer();
        let taken = cx.endpoint_state::<BTreeMap<PeerId, u16>>().entry(peer).or_default();
        *taken += 1;
        Self(PathId(*taken))
    }
}

impl LoadBalancer for Neighbour {
    fn pick(&mut self, _: &mut Context) -> PathId {
        self.0
    }
}

#[test]
fn connections_of_one_endpoint_share_state_and_know_their_peers() {
    let profile = profile(&registry(), json!({ "lb": "neighbour" }));
    let (mut endpoint, now) = (spraynet_transport::Endpoint::new(Rng::new(1)), Instant::default());
    let mut packet = Default::default();
    let paths = [(1, 7), (2, 7), (3, 8), (4, 7)].map(|(id, peer): (u64, u32)| {
        endpoint.establish(now, ConnectionId(id), peer, &profile);
        endpoint.send(now, ConnectionId(id), 0, 1).unwrap();
        endpoint.poll_transmit(now, &mut packet).unwrap();
        packet.path.0
    });
    assert_eq!(paths, [1, 2, 1, 3]);
}

/// Counts ticks of its timer, where its connection's balancer can read them.
struct Ticker;
struct Follower;
#[derive(Default)]
struct Ticks(u16);

impl Ticker {
    fn new(cx: &mut Context) -> Self {
        cx.set_timer(Some(RTT));
        Self
    }
}

impl CongestionControl for Ticker {
    fn limit(&self) -> Limit {
        Limit::NONE
    }

    fn on_timer(&mut self, cx: &mut Context) {
        cx.connection_state::<Ticks>().0 += 1;
        cx.set_timer(Some(RTT));
    }
}

impl LoadBalancer for Follower {
    fn pick(&mut self, cx: &mut Context) -> PathId {
        PathId(cx.connection_state::<Ticks>().0)
    }
}

#[test]
fn a_control_has_a_timer_and_shares_state_with_its_balancer() {
    let mut pair = pair(json!({ "lb": "follower", "cc": "ticker" }));
    pair.transfer(1000);
    assert!(
        pair.data_sent()
            .all(|leaving| u64::from(leaving.path()) == leaving.at.picos() / RTT.picos())
    );
}

/// A window of one packet on each path. It relies on hearing exactly one outcome per transmission.
#[derive(Default)]
struct OnePerPath(BTreeMap<u64, PathId>);

impl CongestionControl for OnePerPath {
    fn limit(&self) -> Limit {
        Limit::NONE
    }

    fn on_sent(&mut self, cx: &mut Context, packet: &Sent) {
        self.0.insert(packet.order, packet.path);
        cx.set_path_full(packet.path, true);
    }

    fn on_feedback(&mut self, cx: &mut Context, feedback: &Feedback) {
        if feedback.outcome != Outcome::Spurious {
            assert_eq!(self.0.remove(&feedback.packet.order), Some(feedback.packet.path));
            cx.set_path_full(feedback.packet.path, false);
        }
    }
}

#[test]
fn a_control_can_keep_a_window_for_each_path() {
    let mut pair = pair(json!({ "cc": "one-per-path", "paths": 8, "ack_every": 1 }));
    let rounds = |pair: &mut Pair| pair.transfer(800).as_secs() / RTT.as_secs();
    assert!((100.0..105.0).contains(&rounds(&mut pair)));
    let mut rng = Rng::new(1);
    pair.link = Box::new(move |_| unless(rng.chance(0.1)));
    rounds(&mut pair);
    pair.link = Box::new(|_| unless(false));
    pair.run_for(RTT * 100);
    let after_loss = rounds(&mut pair);
    assert!((100.0..110.0).contains(&after_loss), "no path stays full: {after_loss}");
}

/// Grants a packet at a time, in turn, at a tenth of the link's rate.
struct Turns {
    wanted: BTreeMap<SenderId, u64>,
    queue: VecDeque<SenderId>,
    grant: u64,
    interval: Duration,
    last_grant: Instant,
}

impl Turns {
    fn new(cx: &mut EndpointContext) -> Self {
        let grant = cx.packet_bytes().into();
        let interval = Rate::from_bps(cx.link_rate().bps() / 10).time_for(grant);
        Self {
            wanted: BTreeMap::new(),
            queue: VecDeque::new(),
            grant,
            interval,
            last_grant: cx.now(),
        }
    }
}

impl CreditScheduler for Turns {
    fn on_demand(
        &mut self,
        _: &mut EndpointContext,
        sender: SenderId,
        wanted: u64,
        _: Option<&Seen>,
    ) {
        if wanted > 0 && self.wanted.insert(sender, wanted).is_none() {
            self.queue.push_back(sender);
        }
    }

    fn on_close(&mut self, sender: SenderId) {
        self.wanted.remove(&sender);
        self.queue.retain(|&other| other != sender);
    }

    fn poll_grant(&mut self, now: Instant) -> Option<(SenderId, u64)> {
        if now.since(self.last_grant) < self.interval {
            return None;
        }
        let sender = self.queue.pop_front()?;
        self.last_grant = now;
        if let Some(left @ 1..) = self.wanted.remove(&sender)?.checked_sub(self.grant) {
            self.wanted.insert(sender, left);
            self.queue.push_back(sender);
        }
        Some((sender, self.grant))
    }

    fn deadline(&self) -> Option<Instant> {
        (!self.queue.is_empty()).then(|| self.last_grant + self.interval)
    }
}

#[test]
fn receiver_credit_sets_the_pace_after_the_first_round_trip() {
    let mut pair = pair(json!({ "cc": "none", "credit": "turns" }));
    let at_a_tenth = Rate::from_gbps(10).time_for(2000 * PAYLOAD).as_secs();
    let first = pair.transfer(2000).as_secs() / at_a_tenth;
    assert!((0.97..1.02).contains(&first), "{first}");
    assert_eq!(pair.data_sent().filter(|leaving| leaving.at < RTT).count(), 60);

    // With no credit left, the sender asks at once.
    pair.run_for(RTT * 100);
    let logged = pair.log.len();
    let second = pair.transfer(2000).as_secs() / at_a_tenth;
    assert!(matches!(pair.log[logged].packet.body, Body::Probe(_)));
    assert!((1.0..1.05).contains(&second), "{second}");
}
