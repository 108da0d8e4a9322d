//! Cases whose answers can be worked out by hand.

use spraynet_tests::Sandbox;

use crate::{OVERHEAD, assert_near, matrix, mean, uplinks};

const FILE: &str = "workload.file = 'flows.cm'\n";

#[test]
fn a_lone_flow_takes_serialization_and_propagation() {
    let sandbox = Sandbox::new();
    let config = format!(
        "{FILE}fabric = {{ kind = 'fat-tree', hosts = 16 }}\nsweep.'transport.cc' = ['nscc', 'none', 'fixed', 'cubic', 'dctcp']"
    );
    let micros = |bytes: f64| bytes * 8.0 / 100e3;
    for (dst, links) in [(1, 2.0), (2, 4.0), (15, 6.0)] {
        for bytes in [0u64, 1000, 100_000, 2_000_000] {
            sandbox.write("flows.cm", matrix(16, &[(0, dst, bytes)]));
            let results = sandbox.simulate(&config, &[]);
            let wire = bytes as f64 + bytes.div_ceil(4096).max(1) as f64 * OVERHEAD;
            let first_packet = wire.min(4096.0 + OVERHEAD);
            let expected =
                micros(wire) + (links - 1.0) * micros(first_packet) + links * (2.0 + micros(79.0));
            for run in results.runs() {
                let flow = &results.table(&run, "flows.csv")[0];
                assert_near(flow.number("fct_us"), expected, 0.001);
                assert_eq!(format!("{:.2}", flow.number("slowdown")), "1.00");
                assert_eq!((run.number("retransmits"), run.number("drops")), (0.0, 0.0));
            }
        }
    }
}

#[test]
fn a_lone_flow_has_no_slowdown_at_any_rate_or_latency() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", matrix(32, &[(0, 31, 3_000_000)]));
    let sweep = "[sweep]\n'fabric.rate' = ['10Mbps', '1Gbps', '56Gbps', '800Gbps']\n\
        'fabric.latency' = ['10ns', '1us', '100us']\n'fabric.queue' = ['droptail', 'ecn', 'trimming']";
    let results = sandbox.simulate(&format!("{FILE}{sweep}"), &[]);
    for run in results.runs() {
        let slowdown = results.table(&run, "flows.csv")[0].number("slowdown");
        assert_eq!(format!("{slowdown:.2}"), "1.00", "{run:?}");
    }
}

#[test]
fn halving_the_rate_doubles_a_large_transfer() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", matrix(32, &[(0, 31, 50_000_000)]));
    let results =
        sandbox.simulate(&format!("{FILE}sweep.'fabric.rate' = ['100Gbps', '50Gbps']"), &[]);
    let runs = results.runs();
    assert_near(runs[1].number("fct_max_us") / runs[0].number("fct_max_us"), 2.0, 0.005);
}

#[test]
fn four_parallel_links_carry_a_quarter_each_under_spraying() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", matrix(8, &[0, 1, 2, 3].map(|src| (src, src + 4, 10_000_000))));
    let config = format!(
        "{FILE}fabric = {{ kind = 'dumbbell', hosts = 8, links = 4 }}\nsweep.'transport.lb' = ['oblivious', 'p2c-rtt', 'reps']"
    );
    let results = sandbox.simulate(&config, &[]);
    for run in results.runs() {
        let bytes: Vec<f64> =
            uplinks(&results, &run).iter().map(|link| link.number("bytes")).collect();
        assert_eq!(bytes.len(), 4);
        // Hashing 4 x 256 paths onto four links has a standard deviation of 5% of the share.
        bytes.iter().for_each(|link| assert_near(link / bytes.iter().sum::<f64>(), 0.25, 0.12));
    }
}

#[test]
fn n_ecmp_flows_use_63_percent_of_n_uplinks() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "flows.cm",
        matrix(128, &(0..64).map(|src| (src, src + 64, 10_000)).collect::<Vec<_>>()),
    );
    let config = format!(
        "{FILE}fabric = {{ hosts = 128, leaves = 2, spines = 64 }}\ntransport.lb = 'ecmp'\nsweep.seed = {:?}",
        Vec::from_iter(1..=20)
    );
    let results = sandbox.simulate(&config, &[]);
    let used =
        |run| mean(uplinks(&results, run).iter().map(|link| f64::from(link.number("bytes") > 0.0)));
    assert_near(mean(results.runs().iter().map(used)), 1.0 - (63.0f64 / 64.0).powi(64), 0.04);
}

#[test]
fn the_tightest_cut_bounds_a_run_and_is_kept_busy() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "flows.cm",
        matrix(16, &(0..8).map(|src| (src, src + 8, 10_000_000)).collect::<Vec<_>>()),
    );
    let leaves = "hosts = 16, leaves = 2";
    for (fabric, cut_gbps) in [
        (format!("{leaves}, spines = 2"), 200.0),
        (format!("{leaves}, spines = 4, uplink_rate = '25Gbps'"), 100.0),
        (format!("{leaves}, spines = 1, links = 2, uplink_rate = '200Gbps'"), 400.0),
    ] {
        let run = sandbox.simulate(&format!("{FILE}fabric = {{ {fabric} }}"), &[]).only_run();
        let bound = 80e6 * (1.0 + OVERHEAD / 4096.0) * 8.0 / (cut_gbps * 1e3);
        assert!((1.0..1.15).contains(&(run.number("makespan_us") / bound)), "{fabric}: {run:?}");
    }
}
