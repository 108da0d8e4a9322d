//! Whatever the network does, each message ends exactly once: whole, or with an error.
//!
//! The pair itself checks each byte and each completion.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use spraynet_transport::Rng;
use spraynet_transport::packet::Marks;
use spraynet_transport::units::Duration;

use crate::pair::{Copies, Leaving, ONE_WAY, Pair, RTT, encode, profile};

const MTU: u64 = 256;

#[derive(Clone, Debug)]
struct Weather {
    seed: u64,
    loss: f64,
    duplication: f64,
    trimming: f64,
    jitter_rtts: f64,
    /// The chance that a packet is held up for longer than any timeout.
    straggling: f64,
    dead_eighths: u64,
    dies_at: Option<Duration>,
}

impl Weather {
    fn link(self) -> impl FnMut(&Leaving) -> Copies {
        let mut rng = Rng::new(self.seed);
        move |leaving| {
            let link = Rng::new(self.seed).derive(leaving.path().into()).below(8);
            let is_dead = (link < self.dead_eighths && leaving.path() > 0)
                || self.dies_at.is_some_and(|at| leaving.at > at);
            let copies = u64::from(!is_dead && !rng.chance(self.loss))
                << u64::from(rng.chance(self.duplication));
            let copy = |_| {
                let rtts = if rng.chance(self.straggling) { 100.0 } else { self.jitter_rtts };
                let marks = match leaving.data() {
                    Some(_) if rng.chance(self.trimming) => Marks::TRIMMED,
                    Some(_) if rng.chance(0.1) => Marks::CONGESTED,
                    _ => Marks::NONE,
                };
                (ONE_WAY + RTT.scaled(rtts * rng.fraction()), marks)
            };
            (0..copies).map(copy).collect()
        }
    }
}

fn up_to(most: f64) -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), 0.0..most]
}

prop_compose! {
    fn weather()(
        seed: u64,
        (loss, duplication, trimming) in (up_to(0.25), up_to(0.3), up_to(0.3)),
        (jitter_rtts, straggling) in (up_to(5.0), up_to(0.05)),
        dead_eighths in prop_oneof![Just(0), 0..3u64],
        dies_at in proptest::option::weighted(0.2, 0..2000u64),
    ) -> Weather {
        let dies_at = dies_at.map(Duration::from_micros);
        Weather { seed, loss, duplication, trimming, jitter_rtts, straggling, dead_eighths, dies_at }
    }
}

prop_compose! {
    fn settings()(
        lb in prop::sample::select(vec!["ecmp", "oblivious", "round-robin", "p2c-rtt", "reps", "bitmap", "plb", "flowlet", "trail"]),
        cc in prop::sample::select(vec!["none", "fixed", "cubic", "dctcp", "timely", "swift", "nscc", "dcqcn", "ebb"]),
        credit in prop::sample::select(vec!["none", "none", "turns", "eqds"]),
        (paths, burst, ack_every) in (1..300u32, 1..9u32, 1..20u32),
        staging in prop_oneof![1..5u64, 1..500u64],
        per_path in prop::bool::weighted(0.25),
        recovery in prop::sample::select(vec!["time", "time", "time", "duplicate-acks", "go-back-n"]),
    ) -> Value {
        json!({
            "lb": lb, "cc": cc, "credit": credit, "paths": paths, "burst": burst,
            "ack_every": ack_every, "mtu": MTU, "staging": staging * MTU,
            "per_path": per_path, "recovery": recovery,
        })
    }
}

#[derive(Clone, Debug)]
struct Message {
    from: usize,
    len: u64,
    spare_room: u64,
    send_at: u64,
    receive_at: u64,
}

prop_compose! {
    fn message()(
        from in 0..2usize,
        len in prop_oneof![Just(0), 0..3 * MTU, (0..4u64).prop_map(|n| n * MTU), 0..300 * MTU],
        (spare_room, send_at, receive_at) in (0..1000u64, 0..100u64, 0..200u64),
    ) -> Message {
        Message { from, len, spare_room, send_at, receive_at }
    }
}

fn config(cases: u32) -> ProptestConfig {
    let default = ProptestConfig::default();
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { default.cases } else { cases };
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..default }
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    fn each_message_ends_exactly_once(
        settings in settings(),
        weather in weather(),
        messages in prop::collection::vec(message(), 1..12),
    ) {
        let mut pair = Pair::unconnected(weather.seed).with_link(weather.clone().link());
        let profile = profile(&crate::extensions::registry(), settings);
        pair.shake_hands([profile.clone(), profile.clone()]);

        // Each side posts in the order of the list, at its own pace.
        let (mut sent, mut received, mut calls) = ([0; 2], [0; 2], Vec::new());
        for message in &messages {
            sent[message.from] += message.send_at;
            received[message.from] += message.receive_at;
            calls.extend([(sent[message.from], true, message), (received[message.from], false, message)]);
        }
        calls.sort_by_key(|&(at, ..)| at);
        let (start, mut refused) = (pair.now, [[false; 2]; 2]);
        for (at, is_send, &Message { from, len, spare_room, .. }) in calls {
            pair.run_for(start + Duration::from_micros(at) - pair.now);
            let refused = &mut refused[from][usize::from(is_send)];
            *refused = *refused || if is_send { pair.send(from, len) } else { pair.receive(1 - from, len + spare_room) }.is_err();
        }
        pair.settle();

        for (sender, receiver) in [(0, 1), (1, 0)].map(|(a, b)| (&pair.ends[a], &pair.ends[b])) {
            for (&(len, sent), receive) in sender.sends.iter().zip(&receiver.receives) {
                let received = receive.result.unwrap();
                prop_assert!(received.is_err() || received == Ok(len));
                prop_assert!(sent != Some(Ok(())) || received.is_ok(), "acknowledged, but not received");
            }
            prop_assert!(weather.dies_at.is_some() || sender.failure().is_none(), "{:?}", sender.failure());
            prop_assert!(receiver.most_staged as u64 * MTU <= profile.settings().staging.unwrap().0);
            // Only stragglers of the handshake may be turned away.
            prop_assert!(weather.dies_at.is_some() || receiver.endpoint.counters().rejected < 20);
        }

        (0..2).for_each(|side| pair.close(side));
        pair.run_until(|pair| pair.ends.iter().all(|end| end.endpoint.connections() == 0));
        prop_assert!(pair.ends.iter().all(|end| end.endpoint.deadline().is_none()));
    }

    #[test]
    fn replayed_and_random_packets_change_nothing(settings in settings(), seed: u64) {
        let mut pair = Pair::unconnected(seed);
        let profile = profile(&crate::extensions::registry(), settings);
        pair.shake_hands([profile.clone(), profile]);
        let mut rng = Rng::new(seed);
        for len in [1000, 0, 5000] {
            pair.send(0, len).unwrap();
            pair.receive(1, len).unwrap();
            pair.settle();
            for _ in 0..50 {
                let old = pair.log[rng.below(pair.log.len() as u64) as usize].clone();
                let mut datagram = encode(&old.packet);
                datagram.resize(datagram.len() + old.data().map_or(0, |data| data.len.into()), 0xee);
                pair.inject(1 - old.from, &datagram, Marks::NONE);
                datagram[7..].fill_with(|| rng.next_u64() as u8);
                pair.inject(1 - old.from, &datagram, Marks::NONE);
            }
        }
        let results: Vec<_> = pair.ends[1].receives.iter().map(|receive| receive.result).collect();
        prop_assert_eq!(results, [1000, 0, 5000].map(|len| Some(Ok(len))));
        prop_assert!(pair.ends.iter().all(|end| end.failure().is_none() && end.endpoint.connections() == 1));
    }
}
