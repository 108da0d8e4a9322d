//! What holds for every policy, and what each published one is known for.

use spraynet_tests::{Results, Row, Sandbox};
use spraynet_transport::Kind;

use crate::controls::median_queue;
use crate::{OVERHEAD, assert_near, matrix, mean, uplinks};

const PACKET: f64 = 4096.0 + OVERHEAD;

pub(crate) fn names(kind: Kind) -> Vec<&'static str> {
    let policies = spraynet_policies::registry().describe().into_iter();
    policies.filter(|policy| policy.kind == kind).map(|policy| policy.name).collect()
}

/// How long a link takes to carry this much payload.
fn micros(bytes: f64, gbps: f64) -> f64 {
    bytes / 4096.0 * PACKET * 8.0 / (gbps * 1e3)
}

/// Jain's index of the rates of flows that have one size.
fn fairness(results: &Results, run: &Row) -> f64 {
    let flows = results.table(run, "flows.csv");
    let rates = || flows.iter().map(|flow| 1.0 / flow.number("fct_us"));
    rates().sum::<f64>().powi(2) / (flows.len() as f64 * rates().map(|r| r * r).sum::<f64>())
}

#[test]
fn long_flows_fill_a_bottleneck_and_share_it_at_any_rate() {
    let mut controls = names(Kind::Control);
    controls.retain(|name| !["none", "fixed"].contains(name));
    let credit = names(Kind::Credit);
    let sweeps = [
        format!("sweep.'transport.cc' = {controls:?}"),
        format!("transport.cc = 'none'\nsweep.'transport.credit' = {credit:?}"),
    ];
    for (gbps, bytes, queue) in [(0.1, 6e6, "ecn"), (100.0, 12e6, "trimming"), (800.0, 30e6, "ecn")]
    {
        for sweep in &sweeps {
            let config = format!(
                "fabric = {{ hosts = 8, leaves = 2, rate = '{gbps}Gbps', queue = '{queue}' }}\n\
                 workload = {{ kind = 'incast', hosts = '0,4-7', size = {bytes} }}\n\
                 transport.lb = 'oblivious'\n{sweep}"
            );
            let sandbox = Sandbox::new();
            let results = sandbox.simulate(&config, &[]);
            for run in results.runs() {
                let control = &results.json(&run, "config.json")["transport"]["cc"]["name"];
                // These two take hundreds of round trips to come back from their first cuts.
                let least_load = if control == "timely" || control == "dcqcn" { 0.7 } else { 0.9 };
                let load = micros(4.0 * bytes, gbps) / run.number("makespan_us");
                let fairness = fairness(&results, &run);
                println!("{gbps} {control}: load {load:.2}, Jain {fairness:.3}");
                assert!(load > least_load && fairness >= 0.95, "{load}, {fairness}: {run:?}");
            }
        }
    }
}

#[test]
fn no_policy_holds_back_a_lone_flow_at_any_rate() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", matrix(4, &[(0, 3, 4_000_000)]));
    for kind in [Kind::Balancer, Kind::Control, Kind::Credit] {
        let config = format!(
            "workload.file = 'flows.cm'\n[sweep]\n'fabric.rate' = ['100Mbps', '800Gbps']\n\
             'transport.{}' = {:?}",
            kind.key(),
            names(kind)
        );
        let results = sandbox.simulate(&config, &[]);
        for run in results.runs() {
            // HPCC leaves 5% of a link unused by design.
            let is_hpcc = run.text(&format!("transport.{}", kind.key())) == "hpcc";
            let slowdown = results.table(&run, "flows.csv")[0].number("slowdown");
            assert!(slowdown < if is_hpcc { 1.07 } else { 1.02 }, "{slowdown}: {run:?}");
        }
    }
}

#[test]
fn blind_spraying_gives_a_slow_uplink_its_full_share_and_waits_for_it() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", matrix(2, &[(0, 1, 8_000_000)]));
    let config = "fabric = { kind = 'dumbbell', links = 4 }\nworkload.file = 'flows.cm'\n\
        transport = { cc = 'fixed', paths = 1024 }\n\
        fault = [{ link = 'leaf0-leaf1#1', rate = '10Gbps' }]\n\
        sweep.'transport.lb' = ['round-robin', 'oblivious']";
    let results = sandbox.simulate(config, &[]);
    for run in results.runs() {
        let bytes: Vec<f64> = uplinks(&results, &run).iter().map(|it| it.number("bytes")).collect();
        assert_near(bytes[0] / bytes.iter().sum::<f64>(), 0.25, 0.15);
        assert_near(run.number("makespan_us"), micros(8e6, 4.0 * 10.0), 0.15);
    }
}

#[test]
fn plb_parts_two_flows_that_share_an_uplink_by_marks_or_by_delay() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.cm", matrix(4, &[(0, 2, 12_000_000), (1, 3, 12_000_000)]));
    let config = "fabric = { kind = 'dumbbell', hosts = 4, links = 2 }\nworkload.file = 'flows.cm'\n\
        sweep = { seed = [1, 2, 3, 4], 'transport.lb' = ['ecmp', 'plb'] }";
    for sets in
        [["fabric.queue=ecn", "transport.cc=nscc"], ["fabric.queue=droptail", "transport.cc=swift"]]
    {
        let runs = sandbox.simulate(config, &sets).runs();
        let worst = |lb: &str| {
            let runs = runs.iter().filter(|run| run.text("transport.lb") == lb);
            runs.map(|run| run.number("makespan_us") / micros(12e6, 100.0)).fold(0.0, f64::max)
        };
        assert!(worst("ecmp") > 1.99 && worst("plb") < 1.5, "{sets:?}: {}", worst("plb"));
    }
}

#[test]
fn swift_keeps_less_than_a_packet_in_flight_for_each_of_many_senders() {
    let config = "fabric = { hosts = 128, queue = 'droptail', buffer = '40MB' }\n\
        workload = { kind = 'incast', size = '2MB' }\n\
        transport = { lb = 'oblivious', cc = 'swift' }";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(config, &[]);
    let run = results.only_run();
    // The first windows take a third of the run to drain.
    let mut bins = results.table(&run, "path_series.csv");
    bins.retain(|bin| {
        (8e3..16e3).contains(&bin.number("time_us")) && !bin.text("rtt_us").is_empty()
    });
    let in_flight = mean(bins.iter().map(|bin| bin.number("rtt_us"))) / micros(4096.0, 100.0);
    assert!(in_flight < 0.9 * 127.0, "{in_flight}");
    assert_near(run.number("makespan_us"), micros(127.0 * 2e6, 100.0), 0.05);
}

#[test]
fn hpcc_loads_a_link_to_95_percent_with_next_to_no_queue() {
    let config = "fabric = { hosts = 8, leaves = 2, queue = 'trimming' }\ntransport.cc = 'hpcc'\n\
        workload = { kind = 'incast', hosts = '0,4-7', size = '8MB' }\n\
        sweep.'transport.lb' = ['ecmp', 'oblivious']";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(config, &[]);
    for run in results.runs() {
        let links = results.table(&run, "links.csv");
        let last_hop = links.iter().find(|link| link.text("to") == "host0").unwrap();
        assert_near(last_hop.number("utilization"), 0.95, 0.02);
        // Of a buffer of 29 packets, which only the first windows overflow.
        assert!(median_queue(&results, &run) < 4.0 * PACKET && run.number("trims") < 4.0 * 29.0);
    }
}

#[test]
fn eqds_ends_an_incast_at_the_bound_and_trims_only_what_was_sent_on_trust() {
    let config = "fabric = { hosts = 32, queue = 'trimming' }\n\
        workload = { kind = 'incast', senders = 16 }\ntransport.credit = 'eqds'\n\
        sweep = { 'transport.cc' = ['none', 'nscc'], 'workload.size' = ['250kB', '2MB'] }";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(config, &[]);
    for run in results.runs() {
        let bytes = results.table(&run, "flows.csv")[0].number("bytes");
        assert_near(run.number("makespan_us"), micros(16.0 * bytes, 100.0) + 9.4, 0.03);
        assert!(fairness(&results, &run) > 0.97, "{run:?}");
        // A sender starts with credit for 43 packets, of the 490 in 2 MB.
        assert!((100.0..16.0 * 43.0).contains(&run.number("trims")), "{run:?}");
    }
}
