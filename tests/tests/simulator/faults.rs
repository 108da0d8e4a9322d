//! Loss and faults.

use spraynet_tests::Sandbox;

use crate::{assert_near, matrix, uplinks};

/// One flow from `leaf0` to `leaf1`, over two spines.
fn one_flow(sandbox: &Sandbox, rest: &str) -> String {
    sandbox.write("flows.cm", matrix(4, &[(0, 2, 20_000_000)]));
    format!("workload.file = 'flows.cm'\nfabric = {{ hosts = 4, leaves = 2, spines = 2 }}\n{rest}")
}

const BLIND: &str = "transport = { lb = 'oblivious', cc = 'fixed', quarantine = false }\n";

#[test]
fn every_pair_of_policies_finishes_under_ten_percent_loss() {
    let config = "fabric = { hosts = 16, path_loss = 0.1 }\nworkload.size = '1MB'\n[sweep]\n\
        'transport.lb' = ['ecmp', 'oblivious', 'p2c-rtt', 'reps']\n\
        'transport.cc' = ['none', 'fixed', 'cubic', 'dctcp', 'nscc']\n'fabric.queue' = ['ecn', 'trimming']";
    for run in Sandbox::new().simulate(config, &[]).runs() {
        assert_eq!(run.number("completed"), 16.0);
        assert!(run.number("retransmits") > 0.09 * run.number("data_packets"), "{run:?}");
    }
}

#[test]
fn path_loss_is_the_chance_for_a_whole_path() {
    let sandbox = Sandbox::new();
    let run = sandbox.simulate(&one_flow(&sandbox, BLIND), &["fabric.path_loss=0.1"]).only_run();
    assert_near(run.number("retransmits") / run.number("data_packets"), 0.1 / 0.9, 0.12);
}

#[test]
fn a_dead_link_swallows_its_share_until_routing_notices() {
    let sandbox = Sandbox::new();
    let config = one_flow(
        &sandbox,
        &format!("{BLIND}[[fault]]\nlink = 'spine1-leaf1'\ndown = true\ndirection = 'down'"),
    );
    let resent = |sets: &[&str]| {
        let run = sandbox.simulate(&config, sets).only_run();
        run.number("retransmits") / run.number("data_packets")
    };
    assert_near(resent(&[]), 1.0, 0.25);
    assert_eq!(resent(&["fault.reroute=0us"]), 0.0);
    assert!((0.01..0.04).contains(&resent(&["fault.reroute=100us"])));
    assert!((0.01..0.04).contains(&resent(&["fault.at=500us", "fault.until=600us"])));
    assert!(resent(&["fault.direction=up"]) < 0.001, "only ACKs go that way");
}

#[test]
fn a_fault_that_comes_too_late_and_a_link_too_long_to_fill_draw_warnings() {
    let sandbox = Sandbox::new();
    let config = one_flow(&sandbox, "[[fault]]\nswitch = 'spine1'\ndown = true\nat = '100s'");
    let (finished, _) = sandbox.run_text(&config, &["fabric.latency=10ms"]);
    finished.exits(0).says(&["the fault at 100s had no effect", "at most 16384 packets in flight"]);
}

#[test]
fn routing_takes_a_repaired_link_back() {
    let sandbox = Sandbox::new();
    let fault = "[[fault]]\nswitch = 'spine1'\ndown = true\nuntil = '820us'\nreroute = '0us'";
    let results = sandbox.simulate(&one_flow(&sandbox, &format!("{BLIND}{fault}")), &[]);
    let links = uplinks(&results, &results.only_run());
    assert_near(
        links[1].number("bytes") / (links[0].number("bytes") + links[1].number("bytes")),
        0.25,
        0.25,
    );
}

#[test]
fn a_slow_link_caps_blind_spraying_but_not_adaptive_balancers() {
    let sandbox = Sandbox::new();
    let rest = "transport.cc = 'nscc'\n\
        sweep.'transport.lb' = ['oblivious', 'trail', { name = 'reps', one_per_ack = false }]\n\
        [[fault]]\nlink = 'leaf0-spine1'\nrate = '10Gbps'";
    let results = sandbox.simulate(&one_flow(&sandbox, rest), &[]);
    let slowdowns: Vec<f64> = results
        .runs()
        .iter()
        .map(|run| results.table(run, "flows.csv")[0].number("slowdown"))
        .collect();
    assert!(slowdowns[0] > 3.0 && slowdowns[1].max(slowdowns[2]) < 1.2, "{slowdowns:?}");
}

#[test]
fn a_flapping_link_loses_packets_while_it_is_down_and_routing_follows_it() {
    let sandbox = Sandbox::new();
    let fault = "[[fault]]\nlink = 'spine1-leaf1'\ndown = true\ndirection = 'down'\nflap = '100us'";
    let config = one_flow(&sandbox, &format!("{BLIND}{fault}"));
    let lost = |sets: &[&str]| {
        let run = sandbox.simulate(&config, sets).only_run();
        run.number("drops") / (run.number("data_packets") + run.number("retransmits"))
    };
    // Half of the packets take the link.
    assert_near(lost(&[]), 0.25, 0.3);
    assert_near(lost(&["fault.duty=0.1"]), 0.05, 0.3);
    assert_near(lost(&["fault.reroute=10us"]), 0.05, 0.4);
}
