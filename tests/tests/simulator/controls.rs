//! What queues and controls do to each other.

use spraynet_tests::{Results, Row, Sandbox};

use crate::{OVERHEAD, assert_near};

const INCAST: &str = "fabric = { hosts = 16, leaves = 2, spines = 8 }\nworkload = { kind = 'incast', senders = 8 }\n";

fn last_hop(results: &Results, run: &Row) -> Row {
    results.table(run, "links.csv").into_iter().find(|link| link.text("to") == "host0").unwrap()
}

/// On the last hop to `host0`, in bytes.
pub(crate) fn median_queue(results: &Results, run: &Row) -> f64 {
    let bins = results.table(run, "link_queues.csv");
    let mut depths: Vec<f64> = bins.iter().map(|bin| bin.number("leaf0-host0")).collect();
    depths.sort_by(f64::total_cmp);
    depths[depths.len() / 2]
}

#[test]
fn each_kind_of_queue_sheds_overload_in_its_own_way() {
    let sweep = "transport.cc = 'fixed'\nsweep.'fabric.queue' = ['droptail', 'ecn', 'trimming']";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(&format!("{INCAST}{sweep}"), &["fabric.buffer=200kB"]);
    let signals = |run: &Row| {
        let link = last_hop(&results, run);
        assert!((190e3..=200e3).contains(&link.number("peak_queue_bytes")), "{link:?}");
        ["drops", "marks", "trims"].map(|column| link.number(column) > 0.0)
    };
    let runs = results.runs();
    assert_eq!(
        runs.iter().map(signals).collect::<Vec<_>>(),
        [[true, false, false], [true, true, false], [false, true, true]]
    );
    assert_eq!(runs[2].number("retransmits"), runs[2].number("trims"));
}

#[test]
fn an_incast_whose_headers_alone_would_fill_the_link_still_ends() {
    let config = "fabric = { hosts = 128, queue = 'trimming' }\ntransport.cc = 'none'\nworkload = { kind = 'incast', size = '200kB' }";
    let run = Sandbox::new().simulate(config, &[]).only_run();
    assert!(run.number("makespan_us") < 2.2 * 127.0 * 200e3 * 8.0 / 100e3, "{run:?}");
}

#[test]
fn a_flow_paced_more_slowly_than_the_peer_timeout_is_not_stuck() {
    let config = "fabric.kind = 'dumbbell'\ntransport.cc = { name = 'fixed', rate = '1kbps' }\nworkload.size = '20kB'";
    let run = Sandbox::new().simulate(config, &[]).only_run();
    assert_near(run.number("makespan_us"), 4.0 * (4096.0 + OVERHEAD) * 8.0 / 1e-3, 0.01);
}

#[test]
fn dctcp_holds_the_queue_near_its_threshold_where_cubic_fills_it() {
    let sets = ["workload.size=20MB", "fabric.buffer=2MB", "fabric.ecn={min=80kB,max=80kB}"];
    let sandbox = Sandbox::new();
    let results =
        sandbox.simulate(&format!("{INCAST}sweep.'transport.cc' = ['dctcp', 'cubic']"), &sets);
    let queues: Vec<f64> = results.runs().iter().map(|run| median_queue(&results, run)).collect();
    assert!((80e3..130e3).contains(&queues[0]) && queues[1] > 1e6);
    assert_near(
        results.runs()[0].number("makespan_us"),
        160e6 * (1.0 + OVERHEAD / 4096.0) * 8.0 / 100e3,
        0.03,
    );
}

#[test]
fn queues_that_build_are_rarely_taken_for_loss() {
    let config = "fabric = { kind = 'fat-tree', hosts = 128, buffer = '10MB' }\n\
        sweep.'transport.lb' = ['ecmp', 'oblivious', 'p2c-rtt', 'reps']";
    for run in Sandbox::new().simulate(config, &[]).runs() {
        assert_eq!(run.number("drops"), 0.0);
        assert!(run.number("retransmits") < 0.001 * run.number("data_packets"), "{run:?}");
    }
}
