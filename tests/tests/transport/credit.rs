//! Receiver credit under `eqds`.

use serde_json::json;
use spraynet_transport::packet::Body;

use crate::pair::{Leaving, NETWORK, PAYLOAD, Pair, RTT, unless};

#[test]
fn credit_comes_at_the_share_of_the_link_that_is_set_even_if_grants_are_lost() {
    for lose_one_in in [u64::MAX, 3] {
        let mut acks = 0;
        let link = move |leaving: &Leaving| {
            acks += u64::from(leaving.from == 1);
            unless(leaving.from == 1 && acks.is_multiple_of(lose_one_in))
        };
        let credit = json!({ "name": "eqds", "load": 0.25 });
        let mut pair = Pair::new(json!({ "cc": "none", "credit": credit })).with_link(link);
        let load = NETWORK.rate.time_for(3000 * PAYLOAD).as_secs() / pair.transfer(3000).as_secs();
        assert!((0.24..0.25).contains(&load), "{load}");
    }
}

#[test]
fn an_idle_sender_holds_a_window_of_credit_and_no_more() {
    let granted = |pair: &Pair| {
        let credit = |leaving: &Leaving| match leaving.packet.body {
            Body::Ack(ack) => ack.credit,
            _ => 0,
        };
        pair.log.iter().map(credit).max().unwrap()
    };
    let bdp = NETWORK.rate.bytes_in(NETWORK.base_rtt) as f64;
    for (ahead_bdps, round_trips) in [(1.5, 1.0), (0.0, 2.0)] {
        let credit = json!({ "name": "eqds", "ahead_bdps": ahead_bdps });
        let mut pair = Pair::new(json!({ "cc": "none", "credit": credit }));
        pair.transfer(1);
        for _ in 0..50 {
            pair.run_for(RTT * 5);
            assert_eq!((pair.transfer(10).as_secs() / RTT.as_secs()).round(), round_trips);
        }
        pair.run_for(RTT * 5);
        let spent: u64 =
            pair.data_sent().skip(1).map(|leaving| u64::from(leaving.wire_bytes)).sum();
        assert!(((granted(&pair) - spent) as f64 / bdp - ahead_bdps).abs() < 0.11);
        assert_eq!(pair.ends[1].endpoint.deadline(), None);
    }
}
