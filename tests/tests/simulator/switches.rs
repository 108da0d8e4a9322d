//! PFC, shared buffers, telemetry, and the cap per five-tuple.

use spraynet_tests::Sandbox;

use crate::{OVERHEAD, assert_near, link, matrix};

const GREEDY: &str = "transport = { lb = 'ecmp', cc = 'none' }\n";

#[test]
fn pfc_keeps_an_incast_at_line_rate_with_no_loss_resend_or_timeout() {
    let config = "fabric = { kind = 'fat-tree', hosts = 16, pfc = true }\ntransport.cc = 'none'\n\
        workload = { kind = 'incast', size = '1MB' }\n[sweep]\n'transport.lb' = ['ecmp', 'oblivious']\n\
        'fabric.queue' = ['droptail', 'ecn', 'trimming']\n'fabric.buffer' = ['40kB', '300kB']";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(config, &[]);
    for run in results.runs() {
        let troubles = ["drops", "trims", "retransmits", "timeouts"].map(|it| run.number(it));
        assert_eq!(troubles, [0.0; 4], "{run:?}");
        assert_eq!(run.number("marks") > 0.0, run.text("fabric.queue") != "droptail");
        assert_near(run.number("fct_max_us"), 15e6 * (1.0 + OVERHEAD / 4096.0) / 12_500.0, 0.02);
        let links = results.table(&run, "links.csv");
        let paused = |from: &str| -> f64 {
            let links = links.iter().filter(|link| link.text("from").starts_with(from));
            links.map(|link| link.number("pause_us")).sum()
        };
        assert!(paused("host") > 0.0 && paused("core") > 0.0);
        assert_near(run.number("pause_us"), paused(""), 1e-4);
    }
}

#[test]
fn a_pause_takes_a_round_trip_and_holds_up_a_bystander() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", matrix(4, &[(0, 2, 4_000_000), (1, 3, 4_000_000)]));
    let config = format!(
        "{GREEDY}workload.file = 'flows.cm'\nfault = {{ link = 'host2-leaf1', rate = '1Gbps' }}\n\
         fabric = {{ kind = 'dumbbell', hosts = 4, uplink_rate = '200Gbps', latency = '10us', \
         pfc = true, buffer = '100kB', queue = 'droptail' }}"
    );
    let results = sandbox.simulate(&config, &[]);
    let run = results.only_run();
    // The buffer, and what the first flow sends in the 20 us that a pause takes to act.
    let queue = link(&results, &run, ["leaf1", "host2"]).number("peak_queue_bytes");
    assert_near(queue, 100e3 + 20.0 * 12_500.0, 0.05);
    assert_eq!(run.number("drops"), 0.0);
    let flows = results.table(&run, "flows.csv");
    let bystander = flows.iter().find(|flow| flow.number("src") == 1.0).unwrap();
    assert!(bystander.number("slowdown") > 20.0, "{bystander:?}");
}

#[test]
fn a_cycle_of_paused_links_is_reported_as_a_deadlock() {
    let sandbox = Sandbox::new();
    let edges =
        (0..5).map(|n| format!("h{n} s{n} 100Gbps 1us\ns{n} s{} 100Gbps 1us\n", (n + 1) % 5));
    sandbox.write("ring", edges.collect::<String>());
    let flows: Vec<_> = (0..5).map(|n| (n, (n + 2) % 5, 10_000_000)).collect();
    sandbox.write("flows.cm", matrix(5, &flows));
    let config = format!(
        "{GREEDY}workload.file = 'flows.cm'\nfabric = {{ file = 'ring', buffer = '50kB' }}"
    );
    let (finished, results) = sandbox.run_text(&config, &["fabric.pfc=true"]);
    finished.exits(1).says(&["PFC deadlock", "s0 -> s1 -> s2 -> s3 -> s4 -> s0"]);
    let summary = results.json(&results.only_run(), "summary.json");
    assert_eq!(summary["problems"].as_array().unwrap().len(), 1, "{summary}");
    assert!(summary["elapsed_us"].as_f64().unwrap() < 1000.0);
    sandbox.simulate(&config, &[]);

    // Were it found only by the timeouts, 300 ms of background would start thousands of flows.
    let jobs = "workload = [{ file = 'flows.cm' }, \
                { kind = 'poisson', size = '1MB', load = 0.2, background = true }]";
    let config = config.replace("workload.file = 'flows.cm'", jobs);
    let sets = ["fabric.pfc=true", "transport.peer_timeout=100ms"];
    let (finished, results) = sandbox.run_text(&config, &sets);
    finished.exits(1).says(&["PFC deadlock"]);
    let summary = results.json(&results.only_run(), "summary.json");
    assert!(summary["jobs"][1]["flows"].as_u64().unwrap() < 200, "{summary}");
}

/// With n congested queues, each settles at `alpha / (1 + n alpha)` of the memory.
#[test]
fn queues_share_a_buffer_by_dynamic_thresholds() {
    let sandbox = Sandbox::new();
    sandbox.write("star", (0..9).map(|n| format!("h{n} s 100Gbps 1us\n")).collect::<String>());
    let config = format!(
        "{GREEDY}workload.file = 'flows.cm'\nfabric = {{ file = 'star', shared_buffer = '1MB' }}"
    );
    for (targets, alpha, pfc) in
        [(1, 1.0, false), (3, 1.0, false), (2, 0.25, false), (1, 1.0, true)]
    {
        let flows: Vec<_> = (0..2 * targets).map(|n| (3 + n, n / 2, 1_500_000)).collect();
        sandbox.write("flows.cm", matrix(9, &flows));
        let sets = [format!("fabric.alpha={alpha}"), format!("fabric.pfc={pfc}")];
        let results = sandbox.simulate(&config, &[&sets[0], &sets[1]]);
        let run = results.only_run();
        let queue = link(&results, &run, ["s", "h0"]).number("peak_queue_bytes");
        // With PFC the threshold is on the two input ports, which both feed the one queue.
        let (congested, feeding) = if pfc { (2.0, 2.0) } else { (f64::from(targets), 1.0) };
        assert_near(queue, feeding * 1e6 * alpha / (1.0 + congested * alpha), 0.07);
        assert_eq!(run.number("drops") == 0.0, pfc);
    }
}

#[test]
fn telemetry_takes_room_on_the_wire_and_tells_a_sender_of_a_slow_link() {
    let config = "fabric = { kind = 'dumbbell', queue = 'droptail' }\ntransport.cc = 'hpcc'\n\
        workload = { kind = 'bisection', size = '4000KiB' }\n\
        transport.lb = 'oblivious'\nfault = { link = 'leaf0-leaf1', rate = '25Gbps' }";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(config, &[]);
    let run = results.only_run();
    let slow = link(&results, &run, ["leaf0", "leaf1"]);
    assert_near(slow.number("bytes"), 1000.0 * (4096.0 + OVERHEAD + 42.0), 1e-3);
    let queues = results.table(&run, "link_queues.csv");
    assert!(queues[queues.len() / 2].number("leaf0-leaf1") < 10e3);
    assert_near(slow.number("utilization"), 0.95 / 4.0, 0.05);
}

#[test]
fn one_path_is_held_to_the_flow_cap_and_spraying_exceeds_it() {
    let config = "fabric = { kind = 'dumbbell', flow_cap = '5Gbps' }\ntransport.cc = 'cubic'\n\
        workload = { kind = 'bisection', size = '8MB' }\n[sweep]\n'fabric.pfc' = [false, true]\n\
        'fabric.queue' = ['droptail', 'trimming']\n'transport.lb' = ['ecmp', 'oblivious']";
    for run in Sandbox::new().simulate(config, &[]).runs() {
        let gbps = 8e6 * (1.0 + OVERHEAD / 4096.0) * 8.0 / run.number("fct_max_us") / 1e3;
        let range = if run.text("transport.lb") == "ecmp" { 4.8..5.05 } else { 90.0..100.0 };
        assert!(range.contains(&gbps), "{gbps} in {run:?}");
    }
}
