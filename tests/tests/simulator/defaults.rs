//! What the default policies promise.

use spraynet_tests::{Row, Sandbox, shared};

use crate::mean;

fn slowest(runs: &[Row]) -> f64 {
    mean(runs.iter().map(|run| run.number("fct_max_us")))
}

#[test]
fn a_permutation_keeps_its_speed_under_loss_and_with_a_dead_uplink() {
    let config = "fabric = { hosts = 32, leaves = 4, spines = 8 }\nworkload.size = '16MB'";
    let sandbox = Sandbox::new();
    let healthy = slowest(&sandbox.simulate(config, &[]).runs());
    for (harm, least) in [
        ("fabric.path_loss=0.001", 0.95),
        ("fabric.path_loss=0.01", 0.85),
        ("fault={ link = 'leaf0-spine1', down = true }", 0.75),
    ] {
        let kept = healthy / slowest(&sandbox.simulate(config, &[harm]).runs());
        println!("{harm}: {kept:.3}");
        assert!(kept >= least, "{harm}: {kept}");
    }
}

#[test]
fn the_slowest_flow_beats_htsims_best_on_any_kind_of_queue() {
    let Some(cases) = shared("reference/htsim/cases") else { return };
    let sets = [
        format!("fabric.file={}/ft128.topo", cases.display()),
        format!("workload.file={}/perm128_2MB.cm", cases.display()),
    ];
    let config = "sweep.'fabric.queue' = ['droptail', 'ecn', 'trimming']";
    for run in Sandbox::new().simulate(config, &[&sets[0], &sets[1]]).runs() {
        println!("{}: {}", run.text("fabric.queue"), run.number("fct_max_us"));
        assert!(run.number("fct_max_us") < 203.0, "{run:?}");
    }
}

#[test]
fn a_spine_that_dies_silently_costs_only_its_share() {
    let config = "fabric = { hosts = 8, leaves = 2, spines = 4, rate = '100Mbps', queue = 'droptail' }\n\
        workload = { kind = 'bisection', size = '15MB' }\nsweep.seed = [1, 2, 3]";
    let sandbox = Sandbox::new();
    let healthy = slowest(&sandbox.simulate(config, &[]).runs());
    let dead = sandbox.simulate(config, &["fault={ switch = 'spine1', down = true }"]);
    let cost = slowest(&dead.runs()) / healthy;
    assert!(cost < 1.02 * 4.0 / 3.0, "{cost}");
}

#[test]
fn a_link_that_is_mended_is_used_again() {
    let config = "fabric = { hosts = 8, leaves = 2, spines = 4 }\n\
        workload = { kind = 'bisection', size = '30MB' }\n\
        fault = { link = 'leaf0-spine1', rate = '1Gbps', until = '300us' }";
    let run = Sandbox::new().simulate(config, &[]).only_run();
    // 2,443 us on four links, and a quarter of the outage. On three it would be 3,258 us.
    assert!(run.number("makespan_us") < 1.05 * (2443.0 + 75.0), "{run:?}");
}

#[test]
fn a_queue_that_builds_in_front_of_the_acks_does_not_slow_a_flow() {
    let sandbox = Sandbox::new();
    let incast = (5..8).map(|src| format!("{src}->0 start 50 size 4000000\n")).collect::<String>();
    sandbox
        .write("flows.cm", format!("Nodes 8\nConnections 4\n0->4 start 0 size 8000000\n{incast}"));
    let config = "fabric = { hosts = 8, leaves = 2, queue = 'droptail' }\n\
        workload = { file = 'flows.cm', start_unit = 'us' }";
    let results = sandbox.simulate(config, &[]);
    let flows = results.table(&results.only_run(), "flows.csv");
    let against = flows.iter().find(|flow| flow.text("src") == "0").unwrap();
    assert!(against.number("slowdown") < 1.1, "{against:?}");
}

#[test]
fn a_longer_route_is_not_taken_for_a_queue() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", crate::matrix(2, &[(0, 1, 40_000_000)]));
    let config = "fabric.file = 'detour.txt'\nworkload.file = 'flows.cm'\n\
        fault = { link = 's0-s1', down = true, reroute = '10us' }\n\
        sweep.'fault.at' = ['0us', '100us']";
    let links = "hosts a b\na s0 100Gbps 1us\nb s1 100Gbps 1us\ns0 s1 100Gbps 1us\n";
    sandbox.write("detour.txt", format!("{links}s0 m 100Gbps 5us\nm s1 100Gbps 5us\n"));
    for run in sandbox.simulate(config, &[]).runs() {
        // The time at line rate. The detour takes up to 2 ms to show.
        assert!(run.number("makespan_us") < 3258.0 + 2000.0, "{run:?}");
    }
}

#[test]
fn credit_is_granted_at_the_receivers_own_rate() {
    let sandbox = Sandbox::new();
    sandbox.write("star.txt", "hosts a b c\na s 25Gbps 1us\nb s 100Gbps 1us\nc s 100Gbps 1us\n");
    let config = "fabric.file = 'star.txt'\nworkload.kind = 'incast'\n\
        transport = { cc = 'none', credit = 'eqds' }";
    assert_eq!(sandbox.simulate(config, &[]).only_run().number("retransmits"), 0.0);
}
