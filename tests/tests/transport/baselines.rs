//! The settings that make the core behave as other transports do.

use serde_json::{Value, json};
use spraynet_transport::Rng;
use spraynet_transport::packet::Marks;
use spraynet_transport::units::Duration;

use crate::pair::{Leaving, ONE_WAY, Pair, RTT, after, unless};

fn dropping(settings: Value, sequence: u64) -> Pair {
    Pair::new(settings).with_link(move |leaving| {
        unless(leaving.data().is_some_and(|data| (data.sequence, data.attempt) == (sequence, 0)))
    })
}

fn resent(pair: &Pair) -> Vec<u64> {
    let data = pair.data_sent().filter_map(Leaving::data);
    data.filter(|data| data.attempt > 0).map(|data| data.sequence).collect()
}

#[test]
fn go_back_n_resends_a_round_trip_of_packets_in_order() {
    let mut pair = dropping(json!({ "lb": "ecmp", "cc": "none", "recovery": "go-back-n" }), 100);
    pair.transfer(400);
    let resent = resent(&pair);
    // A round trip holds 61 packets.
    assert!((60..66).contains(&resent.len()), "{resent:?}");
    assert!(resent.iter().copied().eq(100..100 + resent.len() as u64));
    assert_eq!((pair.counters(0).timeouts, pair.counters(1).duplicates), (0, 0));
}

#[test]
fn a_full_receive_queue_makes_the_sender_back_off_until_the_receives_are_posted() {
    let mut pair = Pair::new(json!({
        "lb": "ecmp", "cc": "none", "recovery": "go-back-n", "receive_queue": 3, "rnr_delay": "1ms",
    }));
    // The second time shows that the queue has its room back.
    for round in 0..2 {
        let (start, before) = (pair.now, resent(&pair).len());
        (0..5).for_each(|_| pair.send(0, 100).unwrap());
        pair.run_for(Duration::from_micros(2500));
        let refused = [3, 4, 3, 4].map(|sequence| sequence + 5 * round);
        assert_eq!((&resent(&pair)[before..], pair.ends[1].most_staged), (&refused[..], 3));
        (0..5).for_each(|_| pair.receive(1, 100).unwrap());
        pair.settle();
        assert!((3000.0..3150.0).contains(&(pair.now - start).as_micros()), "{}", pair.now);
    }
    assert_eq!((pair.ends[0].failure(), pair.counters(0).timeouts), (None, 0));
}

#[test]
fn the_tenth_duplicate_ack_resends_the_hole() {
    let settings =
        json!({ "lb": "ecmp", "cc": "none", "recovery": "duplicate-acks", "ack_every": 1 });
    let mut pair = dropping(settings.clone(), 389);
    pair.transfer(400);
    assert_eq!((resent(&pair), pair.counters(0).timeouts), (vec![389], 0));
    let mut pair = dropping(settings, 390);
    pair.transfer(400);
    assert_eq!((resent(&pair), pair.counters(0).timeouts), (vec![390], 1));
}

#[test]
fn only_recovery_by_time_bears_paths_of_unequal_delay() {
    for (recovery, bears) in [("time", true), ("duplicate-acks", false), ("go-back-n", false)] {
        let settings = json!({ "lb": "oblivious", "cc": "fixed", "recovery": recovery });
        let mut pair = Pair::new(settings).with_link(|leaving| {
            after(ONE_WAY + RTT.scaled(2.0 * Rng::new(leaving.path().into()).fraction()))
        });
        pair.transfer(500);
        let warm = pair.counters(0).retransmits;
        pair.transfer(1000);
        let resends = pair.counters(0).retransmits - warm;
        assert_eq!(resends < 10, bears, "{recovery}: {resends}");
    }
}

#[test]
fn with_a_window_per_path_marks_on_one_path_slow_only_that_one() {
    let run = |per_path: bool| {
        let settings =
            json!({ "lb": "oblivious", "cc": "dctcp", "paths": 4, "per_path": per_path });
        let mut pair = Pair::new(settings).with_link(|leaving| {
            vec![(ONE_WAY, if leaving.path() == 0 { Marks::CONGESTED } else { Marks::NONE })]
        });
        let time = pair.transfer(4000);
        (time, pair.data_sent().filter(|leaving| leaving.path() == 0).count())
    };
    let ((shared_time, shared_use), (time, used)) = (run(false), run(true));
    // At line rate they take 1,335 us.
    assert!(time < Duration::from_micros(1400) && shared_time > time * 2, "{time} {shared_time}");
    assert!(used < 200 && shared_use == 1000, "{used} {shared_use}");
}

#[test]
fn each_path_keeps_its_own_pace() {
    let cc = json!({ "name": "fixed", "window": "1MB", "rate": "5Gbps" });
    let mut pair = Pair::new(json!({ "lb": "p2c-rtt", "cc": cc, "paths": 4, "per_path": true }));
    let time = pair.transfer(1000).as_micros();
    assert!((time / (1000.0 * 4170.0 * 8.0 / 20e3) - 1.0).abs() < 0.02, "{time}");
    for path in 0..4 {
        let used = pair.data_sent().filter(|leaving| leaving.path() == path).count();
        assert!((245..=255).contains(&used), "{used}");
    }
}
