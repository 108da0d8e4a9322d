//! The cheap way through a burst sends exactly what the ordinary way does.

use std::cell::Cell;

use serde_json::{Value, json};
use spraynet_transport::packet::{Body, Packet};
use spraynet_transport::units::{Duration, Instant};
use spraynet_transport::{Endpoint, Rng, Transmit, wire};

use crate::pair::{PAYLOAD, Pair, Poll, encode, poll_one, unless};

type Sent = Vec<(Transmit<u32>, Packet)>;

thread_local!(static SEQUELS: Cell<u32> = const { Cell::new(0) });

/// One burst, with up to `follow` sequels wherever it continues.
fn burst(endpoint: &mut Endpoint<u32>, now: Instant, follow: Option<u32>) -> Sent {
    let mut sent = Vec::new();
    while let Some((transmit, first)) = poll_one(endpoint, now).pop() {
        sent.push((transmit, first.clone()));
        let (true, Some((token, offset))) = (transmit.continues, transmit.payload) else { break };
        let mut last = first.clone();
        let count = follow.map_or(0, |most| endpoint.poll_sequels(now, &mut last, most));
        SEQUELS.set(SEQUELS.get() + count);
        for steps in 1..=count {
            let mut packet = last.clone();
            if steps < count {
                let header = wire::sequel(&encode(&first).try_into().unwrap(), steps);
                wire::decode(&[&header[..], &[0; PAYLOAD as usize]].concat(), &mut packet).unwrap();
            }
            assert!(matches!(packet.body, Body::Data(_)));
            let payload = Some((token, offset + u64::from(steps) * PAYLOAD));
            sent.push((Transmit { payload, ..transmit }, packet));
        }
    }
    sent
}

fn history(settings: &Value, loss: f64, poll: Poll) -> Vec<(Duration, Vec<u8>)> {
    let mut rng = Rng::new(1);
    let mut pair = Pair::new(settings.clone()).with_link(move |_| unless(rng.chance(loss)));
    pair.poll = poll;
    let sizes = [90 * PAYLOAD + 1, 0, 3 * PAYLOAD, 200 * PAYLOAD];
    sizes.iter().for_each(|&len| pair.send(0, len).unwrap());
    // The sender first runs into the limit of what may be staged.
    pair.run_for(Duration::from_micros(100));
    sizes.iter().for_each(|&len| pair.receive(1, len).unwrap());
    pair.settle();
    assert!(pair.counters(0).data_packets == 295 && pair.ends[0].failure().is_none());
    pair.log.iter().map(|leaving| (leaving.at, encode(&leaving.packet))).collect()
}

#[test]
fn sequels_change_nothing_on_the_wire() {
    let (small, paced) = (
        json!({ "name": "fixed", "window": "60kB" }),
        json!({ "name": "fixed", "rate": "20Gbps" }),
    );
    for (lb, cc, per_path) in [
        ("reps", json!("nscc"), false),
        ("p2c-rtt", json!("cubic"), true),
        ("oblivious", small, false),
        ("oblivious", paced, false),
    ] {
        let settings =
            json!({ "lb": lb, "cc": cc, "per_path": per_path, "burst": 16, "staging": "200kB" });
        for loss in [0.0, 0.05] {
            let expected = history(&settings, loss, |it, now| burst(it, now, None));
            assert!(history(&settings, loss, |it, now| burst(it, now, Some(3))) == expected);
            assert!(history(&settings, loss, |it, now| burst(it, now, Some(99))) == expected);
        }
        assert!(SEQUELS.take() > 0, "{settings}");
    }
}
