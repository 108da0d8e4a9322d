//! Each balancer does what its source says.

use std::collections::BTreeSet;

use serde_json::json;
use spraynet_transport::packet::Marks;
use spraynet_transport::units::Duration;

use crate::pair::{Leaving, NETWORK, ONE_WAY, PAYLOAD, Pair, RTT, after, unless};

fn paths(pair: &Pair) -> Vec<u16> {
    pair.data_sent().map(Leaving::path).collect()
}

fn share(paths: &[u16], is_counted: impl Fn(u16) -> bool) -> f64 {
    paths.iter().filter(|&&path| is_counted(path)).count() as f64 / paths.len() as f64
}

#[test]
fn ecmp_keeps_to_one_path_even_under_loss() {
    let link = |leaving: &Leaving| {
        unless(leaving.data().is_some_and(|d| d.sequence % 50 == 7 && d.attempt == 0))
    };
    let mut pair = Pair::new(json!({ "lb": "ecmp" })).with_link(link);
    pair.transfer(1000);
    assert_eq!(BTreeSet::from_iter(paths(&pair)).len(), 1);
}

#[test]
fn oblivious_uses_each_path_once_a_pass_in_changing_order() {
    for count in [64, 100] {
        let mut pair = Pair::new(json!({ "lb": "oblivious", "paths": count }));
        pair.transfer(10 * count as u64);
        let paths = paths(&pair);
        assert!(paths.chunks(count).all(|pass| BTreeSet::from_iter(pass).len() == count));
        assert!(BTreeSet::from_iter(paths.chunks(count)).len() > 5);
    }
}

#[test]
fn two_choices_pick_each_path_by_its_rank() {
    let link =
        |leaving: &Leaving| after(ONE_WAY + Duration::from_nanos(u64::from(leaving.path()) * 300));
    let settings = json!({ "lb": "p2c-rtt", "cc": "fixed", "paths": 4, "ack_every": 1 });
    let mut pair = Pair::new(settings).with_link(link);
    pair.transfer(10_000);
    for (path, sixteenths) in (0..).zip([7.0, 5.0, 3.0, 1.0]) {
        let share = share(&paths(&pair)[200..], |other| other == path);
        assert!((share - sixteenths / 16.0).abs() < 0.015, "path {path}: {share}");
    }
}

#[test]
fn two_choices_give_a_slow_or_dead_half_a_quarter() {
    let slow: fn(&Leaving) -> _ = |leaving| {
        after(if leaving.data().is_some() && leaving.path() < 32 { RTT } else { ONE_WAY })
    };
    let dead: fn(&Leaving) -> _ = |leaving| unless(leaving.data().is_some() && leaving.path() < 32);
    for (link, penalize_loss, expected) in
        [(slow, false, 0.25), (dead, true, 0.25), (dead, false, 0.75)]
    {
        let lb = json!({ "name": "p2c-rtt", "penalize_loss": penalize_loss });
        let mut pair =
            Pair::new(json!({ "lb": lb, "cc": "fixed", "paths": 64, "quarantine": false }))
                .with_link(link);
        pair.transfer(6000);
        let share = share(&paths(&pair)[1000..], |path| path < 32);
        assert!((share - expected).abs() < 0.02, "{share}, not {expected}");
    }
}

#[test]
fn reps_leaves_marked_paths() {
    let mut pair =
        Pair::new(json!({ "lb": "reps", "cc": "fixed", "ack_every": 1 })).with_link(|leaving| {
            vec![(ONE_WAY, if leaving.path() < 128 { Marks::CONGESTED } else { Marks::NONE })]
        });
    pair.transfer(3000);
    assert!(share(&paths(&pair)[..60], |path| path < 128) > 0.3);
    assert!(share(&paths(&pair)[1000..], |path| path < 128) < 0.02);
}

#[test]
fn reps_tries_no_new_path_while_frozen_and_explores_afterwards() {
    let lb = json!({ "name": "reps", "freeze_rtts": 20, "one_per_ack": false });
    let mut pair =
        Pair::new(json!({ "lb": lb, "cc": "fixed", "paths": 4096 })).with_link(|leaving| {
            match leaving.data() {
                Some(data) if (data.sequence, data.attempt) == (100, 0) => Vec::new(),
                // Marks leave nothing to recycle, so only freezing keeps it from exploring.
                Some(data) if data.sequence > 20 => vec![(ONE_WAY, Marks::CONGESTED)],
                _ => after(ONE_WAY),
            }
        });
    pair.transfer(3000);
    let frozen_at =
        pair.data_sent().find(|leaving| leaving.data().unwrap().attempt > 0).unwrap().at;
    let distinct = |from: u64, to: u64| {
        let span = frozen_at + RTT * from..frozen_at + RTT * to;
        BTreeSet::from_iter(
            pair.data_sent().filter(|leaving| span.contains(&leaving.at)).map(Leaving::path),
        )
        .len()
    };
    assert_eq!(distinct(0, 20), 8);
    assert!(distinct(21, 23) > 100);
}

#[test]
fn reps_is_off_a_failed_link_within_100_microseconds() {
    let (failure, patience) = (Duration::from_micros(200), Duration::from_micros(100));
    let is_dead = move |leaving: &Leaving| leaving.at >= failure && leaving.path() < 64;
    let lb = json!({ "name": "reps", "freeze_rtts": 100 });
    let mut pair = Pair::new(json!({ "lb": lb, "cc": "fixed", "quarantine": false }))
        .with_link(move |leaving| unless(is_dead(leaving)));
    pair.transfer(3000);
    let last_lost = pair.data_sent().filter(|leaving| is_dead(leaving)).last().unwrap();
    assert!(last_lost.at < failure + patience, "{}", last_lost.at);
}

#[test]
fn recycling_keeps_many_paths_in_use_when_packets_go_in_bursts() {
    for lb in [json!("trail"), json!({ "name": "reps", "one_per_ack": false })] {
        let mut pair = Pair::new(json!({ "lb": lb, "cc": "fixed", "burst": 8, "ack_every": 32 }));
        pair.transfer(20_000);
        let recent = BTreeSet::from_iter(paths(&pair).split_off(19_000));
        assert!(recent.len() >= 6, "{lb}: {recent:?}");
    }
}

#[test]
fn round_robin_counts_through_the_paths() {
    let mut pair = Pair::new(json!({ "lb": "round-robin", "paths": 100 }));
    pair.transfer(1000);
    let paths = paths(&pair);
    assert!(paths[0] > 1 && paths.windows(2).all(|two| two[1] == (two[0] + 1) % 100));
}

#[test]
fn the_bitmap_takes_one_turn_for_a_mark_four_for_a_trim_and_fifteen_for_a_loss() {
    const PASSES: usize = 20;
    for (fate, resends, turns) in [
        (Some(Marks::CONGESTED), 0, 1),
        (Some(Marks::TRIMMED), 1, 4),
        (Some(Marks::TRIMMED.with(Marks::LAST_HOP)), 1, 0),
        (None, 1, 15),
    ] {
        let settings = json!({ "lb": "bitmap", "cc": "fixed", "paths": 128, "quarantine": false });
        let mut pair = Pair::new(settings).with_link(move |leaving| match leaving.data() {
            Some(data) if (data.sequence, data.attempt) == (0, 0) => {
                fate.map(|marks| (ONE_WAY, marks)).into_iter().collect()
            }
            _ => after(ONE_WAY),
        });
        pair.transfer((PASSES * 128 - resends - turns) as u64);
        let paths = paths(&pair);
        for path in 0..128 {
            let uses = paths.iter().filter(|&&other| other == path).count();
            assert_eq!(uses, if path == paths[0] { PASSES - turns } else { PASSES }, "{fate:?}");
        }
    }
}

/// When the first packet on another path left, in round trips.
fn first_move(pair: &Pair) -> Option<f64> {
    let first = paths(pair)[0];
    let moved = pair.data_sent().find(|leaving| leaving.path() != first);
    moved.map(|leaving| leaving.at.as_secs() / NETWORK.base_rtt.as_secs())
}

fn plb_with_marks_on(tenths: u64) -> Pair {
    Pair::new(json!({ "lb": "plb", "cc": "fixed", "ack_every": 1 })).with_link(move |leaving| {
        let is_marked = leaving.data().is_some_and(|data| data.sequence % 10 < tenths);
        vec![(ONE_WAY, if is_marked { Marks::CONGESTED } else { Marks::NONE })]
    })
}

#[test]
fn plb_moves_after_twelve_congested_rounds_or_three_when_idle() {
    let [mut congested, mut calm, mut pausing] = [6, 4, 10].map(plb_with_marks_on);
    congested.transfer(2000);
    // The first round trip passes before anything is heard.
    assert_eq!(first_move(&congested).map(f64::round), Some(13.0));
    calm.transfer(2000);
    assert_eq!(first_move(&calm), None);
    (0..6).for_each(|_| _ = pausing.transfer(1));
    assert_eq!(first_move(&pausing).map(f64::round), Some(4.0));
}

#[test]
fn plb_leaves_a_silent_path_and_then_ignores_congestion_for_a_while() {
    let lb = json!({ "name": "plb", "pause": "1ms" });
    let mut dead = None;
    let mut pair = Pair::new(json!({ "lb": lb, "cc": "fixed", "quarantine": false })).with_link(
        move |leaving| {
            let is_dead = leaving.path() == *dead.get_or_insert(leaving.path());
            if is_dead { Vec::new() } else { vec![(ONE_WAY, Marks::CONGESTED)] }
        },
    );
    pair.transfer(8000);
    let sent: Vec<_> = pair.data_sent().collect();
    let moves: Vec<_> = sent.chunk_by(|a, b| a.path() == b.path()).map(|run| run[0].at).collect();
    assert!(moves[1] < RTT * 15, "{moves:?}");
    assert!((1e3..2e3).contains(&(moves[2] - moves[1]).as_micros()), "{moves:?}");
}

#[test]
fn flowlets_move_after_a_gap_only_and_never_overtake() {
    const GAP: Duration = Duration::from_micros(5);
    let delay = |leaving: &Leaving| ONE_WAY + GAP * u64::from(leaving.path()) / 256;
    let settings = json!({ "lb": { "name": "flowlet", "gap": GAP }, "cc": "none" });
    let mut pair = Pair::new(settings).with_link(move |leaving| after(delay(leaving)));
    pair.transfer(1000);
    assert_eq!(first_move(&pair), None);

    // Three packets take a microsecond, so every other pause is longer than the gap.
    for pause in [GAP, GAP + GAP / 4].repeat(20) {
        pair.receive(1, 3 * PAYLOAD).unwrap();
        pair.send(0, 3 * PAYLOAD).unwrap();
        pair.run_for(pause);
    }
    let flowlets: Vec<_> = paths(&pair)[1000..].chunk_by(|a, b| a == b).map(<[_]>::len).collect();
    assert_eq!(flowlets, [6; 20]);
    assert!(pair.data_sent().map(|leaving| leaving.at + delay(leaving)).is_sorted());
}
