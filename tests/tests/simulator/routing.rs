//! Switches that route by load or by flowlet.

use spraynet_tests::{Results, Row, Sandbox};

use crate::{link, matrix, uplinks};

const ALL: &str = "['adaptive', 'drill', 'letflow', 'conga']";

/// Two ways from `left` to `right`, which differ by 4 us, and a third leaf that has only one.
const TWO_WAYS: &str = "h0 left 100Gbps 20us\nh1 right 100Gbps 20us\nh2 side 100Gbps 1us\n\
    h3 right 100Gbps 1us\nleft near 100Gbps 1us\nnear right 100Gbps 1us\nleft far 100Gbps 3us\n\
    far right 100Gbps 3us\nside far 100Gbps 1us";

/// The share of `left`'s bytes that take the far way.
fn far_share(results: &Results, run: &Row) -> f64 {
    let [near, far] = ["near", "far"].map(|to| link(results, run, ["left", to]).number("bytes"));
    far / (near + far)
}

/// Each flow sends a burst in each round trip, to a receiver that takes nothing out of order.
fn bursts(sandbox: &Sandbox, flows: &[(u32, u32, u64)], rest: &str) -> String {
    sandbox.write("net", TWO_WAYS);
    sandbox.write("flows.cm", matrix(4, flows));
    format!(
        "fabric = {{ file = 'net', routing = 'letflow', flowlet_gap = '10us' }}\n\
         workload.file = 'flows.cm'\n{rest}\n[transport]\nlb = 'ecmp'\nrecovery = 'go-back-n'\n\
         cc = {{ name = 'fixed', window = '32kB' }}"
    )
}

#[test]
fn routing_by_queues_keeps_uplinks_more_even_than_spraying_and_reorders_harmlessly() {
    let config = "workload.size = '2MB'\ntransport = { lb = 'oblivious', cc = 'fixed' }\n\
        sweep.'fabric.routing' = ['hash', 'adaptive', 'drill']";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(config, &["workload.kind=bisection"]);
    let deepest = |run: &Row| {
        uplinks(&results, run).iter().map(|it| it.number("peak_queue_bytes")).fold(0.0, f64::max)
    };
    let depths: Vec<_> = results.runs().iter().map(deepest).collect();
    assert!(depths[1].max(depths[2]) < depths[0] / 2.0, "{depths:?}");

    let one_path = sandbox.simulate(config, &["transport.lb=ecmp", "transport.cc=cubic"]).runs();
    for run in &one_path[1..] {
        assert!(run.number("slowdown_max") < 1.1 && run.number("retransmits") == 0.0, "{run:?}");
    }
}

#[test]
fn routing_by_queues_sees_a_slow_uplink_but_nothing_beyond_the_next_hop() {
    let sandbox = Sandbox::new();
    sandbox.write("net", TWO_WAYS);
    sandbox.write("flows.cm", matrix(4, &[(0, 1, 8_000_000)]));
    let config = "fabric.file = 'net'\nworkload.file = 'flows.cm'\ntransport.lb = 'ecmp'\n\
        transport.cc = 'nscc'\nfault.rate = '10Gbps'\n[sweep]\n'fault.link' = ['left-far', 'far-right']\n\
        'fabric.routing' = ['adaptive', 'drill']";
    let results = sandbox.simulate(config, &[]);
    for run in results.runs() {
        let range = if run.text("fault.link") == "left-far" { 0.05..0.2 } else { 0.4..0.6 };
        assert!(range.contains(&far_share(&results, &run)), "{}", far_share(&results, &run));
    }
}

#[test]
fn letflow_moves_only_at_gaps_and_reorders_only_if_they_are_short() {
    let sandbox = Sandbox::new();
    let gaps = "sweep.'fabric.flowlet_gap' = ['100ns', '10us', '1ms']";
    let results = sandbox.simulate(&bursts(&sandbox, &[(0, 1, 4_000_000)], gaps), &[]);
    let [short, safe, gapless] = &results.runs()[..] else { panic!() };
    assert!(short.number("retransmits") > 0.0 && safe.number("retransmits") == 0.0);
    assert!((0.35..0.65).contains(&far_share(&results, safe)));
    assert_eq!(far_share(&results, gapless).fract(), 0.0);
}

#[test]
fn conga_keeps_new_flowlets_off_a_congested_link_beyond_the_next_hop() {
    let sandbox = Sandbox::new();
    let rest = "fault = { link = 'far-right', rate = '25Gbps' }\n\
        sweep.'fabric.routing' = ['letflow', 'conga']";
    let config = bursts(&sandbox, &[(0, 1, 2_000_000), (2, 3, 15_000_000)], rest);
    let results = sandbox.simulate(&config, &["fabric.conga_period=50us"]);
    let shares: Vec<_> = results.runs().iter().map(|run| far_share(&results, run)).collect();
    assert!(shares[0] > 0.35 && shares[1] < 0.2, "{shares:?}");
}

#[test]
fn every_routing_gets_round_a_failure_on_three_tiers() {
    let config = format!(
        "fabric = {{ kind = 'fat-tree', hosts = 16 }}\nworkload.size = '1MB'\n\
         fault = {{ link = 'leaf0-spine1', at = '20us', down = true, reroute = '30us' }}\n\
         transport.cc = 'nscc'\n[sweep]\n'fabric.routing' = {ALL}\n'transport.lb' = ['ecmp', 'reps']"
    );
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(&config, &[]);
    for run in results.runs() {
        assert!(run.number("spurious_retransmits") < 0.01 * run.number("data_packets"), "{run:?}");
        // What the link carries both ways until routing notices.
        let dead = [["leaf0", "spine1"], ["spine1", "leaf0"]].map(|way| link(&results, &run, way));
        assert!(dead.iter().map(|way| way.number("drops")).sum::<f64>() < 250.0, "{run:?}");
    }
}
