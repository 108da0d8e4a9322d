//! Handshake, close, and peers that die.

use serde_json::json;
use spraynet_policies::registry;
use spraynet_transport::packet::{Body, ConnectionId, Marks, Packet, Terms};
use spraynet_transport::units::Duration;
use spraynet_transport::{Error, Event, Rng};

use crate::pair::{KEY, PAYLOAD, Pair, RTT, encode, profile, unless};

fn connected(seed: u64, loss: f64) -> Pair {
    let mut rng = Rng::new(seed);
    let mut pair = Pair::unconnected(seed).with_link(move |_| unless(rng.chance(loss)));
    pair.shake_hands([0, 1].map(|_| profile(&registry(), json!({}))));
    pair
}

#[test]
fn a_handshake_survives_loss_and_opens_one_connection() {
    for seed in 0..100 {
        let mut pair = connected(seed, 0.3);
        pair.transfer(3);
        let accepted =
            pair.ends[1].events.iter().filter(|(_, event)| matches!(event, Event::Accepted { .. }));
        assert_eq!((accepted.count(), pair.ends[1].endpoint.connections()), (1, 1));
    }
}

#[test]
fn the_smaller_payload_holds() {
    let mut pair = Pair::unconnected(1);
    pair.shake_hands(
        [json!({}), json!({ "mtu": 1500 })].map(|settings| profile(&registry(), settings)),
    );
    pair.transfer(1);
    assert_eq!(
        pair.data_sent().map(|leaving| leaving.data().unwrap().len).collect::<Vec<_>>(),
        [1408, 1408, 1280]
    );
}

#[test]
fn a_wrong_key_is_refused_and_an_absent_peer_times_out() {
    for (is_there, error) in
        [(true, Error::Refused), (false, Error::PeerSilent(Duration::from_secs(10)))]
    {
        let mut pair = Pair::unconnected(1).with_link(move |_| unless(!is_there));
        let now = pair.instant();
        pair.ends[0].connection =
            pair.ends[0].endpoint.connect(now, 1, KEY, profile(&registry(), json!({})));
        assert_eq!(pair.send(0, 1), Err(Error::NotConnected));
        pair.run_until(|pair| pair.ends[0].failure().is_some());
        assert_eq!((pair.ends[0].failure(), pair.send(0, 1)), (Some(error), Err(error)));
    }
}

#[test]
fn close_delivers_what_was_sent_and_frees_both_ends() {
    for seed in 0..100 {
        let mut pair = connected(seed, 0.2);
        pair.send(0, 20 * PAYLOAD).unwrap();
        pair.close(0);
        assert_eq!(pair.send(0, 1), Err(Error::Closed));
        pair.run_until(|pair| pair.ends[0].endpoint.connections() == 0);
        pair.receive(1, 20 * PAYLOAD).unwrap();
        pair.settle();
        assert_eq!(pair.ends[0].sends[0].1, Some(Ok(())));
        assert_eq!(pair.ends[1].receives[0].result, Some(Ok(20 * PAYLOAD)));
        assert_eq!(pair.receive(1, 1), Err(Error::PeerClosed));
        pair.close(1);
        assert_eq!(pair.ends[1].endpoint.connections(), 0);
    }
}

#[test]
fn a_receiver_that_closes_at_once_still_acknowledges() {
    let mut pair = connected(1, 0.0);
    pair.link = Box::new(|leaving| unless(matches!(leaving.packet.body, Body::Ack(_))));
    pair.send(0, 100).unwrap();
    pair.receive(1, 100).unwrap();
    pair.run_until(|pair| pair.ends[1].is_settled());
    pair.close(1);
    pair.settle();
    assert_eq!(pair.ends[0].sends[0].1, Some(Ok(())));
}

#[test]
fn two_ends_that_close_while_each_blocks_the_other_give_up() {
    let mut pair = connected(1, 0.0);
    for side in 0..2 {
        pair.send(side, 1000 * PAYLOAD).unwrap();
        pair.close(side);
    }
    pair.run_until(|pair| pair.ends.iter().all(|end| end.endpoint.connections() == 0));
    assert!(pair.ends.iter().all(|end| matches!(end.sends[0].1, Some(Err(_)))));
}

#[test]
fn abort_ends_pending_requests_at_both_ends() {
    let mut pair = connected(1, 0.0);
    pair.send(0, 1000 * PAYLOAD).unwrap();
    pair.receive(1, 1000 * PAYLOAD).unwrap();
    pair.run_for(RTT * 2);
    let (now, end) = (pair.instant(), &mut pair.ends[1]);
    end.endpoint.abort(now, end.connection);
    pair.run_for(RTT * 2);
    assert_eq!(pair.ends[1].receives[0].result, Some(Err(Error::Closed)));
    assert_eq!(pair.ends[0].sends[0].1, Some(Err(Error::PeerClosed)));
}

#[test]
fn a_dead_peer_fails_both_sends_and_receives_at_the_deadline() {
    let (timeout, cut_at) = (Duration::from_millis(50), Duration::from_micros(100));
    let mut pair = Pair::new(json!({ "peer_timeout": timeout }))
        .with_link(move |leaving| unless(leaving.at > cut_at));
    pair.send(0, 1000 * PAYLOAD).unwrap();
    pair.receive(1, 1000 * PAYLOAD).unwrap();
    pair.settle();
    assert_eq!(pair.ends[0].sends[0].1, Some(Err(Error::PeerSilent(timeout))));
    assert_eq!(pair.ends[1].receives[0].result, Some(Err(Error::PeerSilent(timeout))));
    assert!((timeout + cut_at..timeout + cut_at + RTT).contains(&pair.now));
}

#[test]
fn a_sender_that_is_merely_idle_is_no_error() {
    let mut pair = Pair::new(json!({ "peer_timeout": "10ms" }));
    pair.receive(1, 1).unwrap();
    pair.run_for(Duration::from_secs(1));
    pair.send(0, 1).unwrap();
    pair.settle();
    assert_eq!(pair.ends[1].receives[0].result, Some(Ok(1)));
}

#[test]
fn a_path_too_narrow_for_data_gives_an_error_not_a_stall() {
    let mut pair =
        Pair::new(json!({ "cc": "none" })).with_link(|leaving| unless(leaving.wire_bytes > 1500));
    pair.send(0, 100 * PAYLOAD).unwrap();
    pair.receive(1, 100 * PAYLOAD).unwrap();
    pair.settle();
    assert_eq!(pair.ends[0].failure(), Some(Error::Undeliverable(Duration::from_secs(10))));
    assert!(pair.counters(0).retransmits < 1000, "{:?}", pair.counters(0));
}

#[test]
fn a_flood_of_handshakes_takes_bounded_memory_and_keeps_nobody_out() {
    let mut pair = Pair::unconnected(1);
    let profile = profile(&registry(), json!({ "cc": "cubic" }));
    pair.ends[1].endpoint.listen(KEY, profile.clone());
    for source in 0..20_000 {
        let terms =
            Terms { source: ConnectionId(source), payload: 4096, staging: 1, ..Terms::default() };
        let packet = Packet {
            connection: ConnectionId(KEY),
            body: Body::Connect(terms),
            ..Packet::default()
        };
        pair.inject(1, &encode(&packet), Marks::NONE);
    }
    assert_eq!(pair.ends[1].endpoint.connections(), 4096);
    pair.shake_hands([profile.clone(), profile]);
    pair.transfer(10);
    pair.run_for(Duration::from_secs(11));
    assert_eq!((pair.ends[1].endpoint.connections(), pair.ends[1].events.len()), (1, 2));
}
