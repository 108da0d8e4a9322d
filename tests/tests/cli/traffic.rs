//! Workloads whose flows start by the clock.

use std::fs;

use serde_json::Value;
use spraynet_tests::{Sandbox, shared};

const POISSON: &str = r#"
fabric = { hosts = 8, leaves = 2, rate = "10Gbps" }
workload = { kind = "poisson", cdf = "sizes.txt", load = 0.4, duration = "5ms", warmup = "1ms" }
"#;

fn with_sizes() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sizes.txt", "0 0\n2000 75\n18000 100\n");
    sandbox
}

#[test]
fn poisson_offers_its_load_after_the_warm_up() {
    let sandbox = with_sizes();
    let results = sandbox.simulate(POISSON, &[]);
    let run = results.only_run();
    let flows = results.table(&run, "flows.csv");
    assert_eq!([run.number("flows"), run.number("completed")], [flows.len() as f64; 2]);
    assert!(flows.iter().all(|flow| (1e3..6e3).contains(&flow.number("start_us"))));
    let bytes: f64 = flows.iter().map(|flow| flow.number("bytes")).sum();
    let load = bytes * 8.0 / (8.0 * 10e9 * 5e-3);
    assert!((load / 0.4 - 1.0).abs() < 0.06, "{load}");

    let mut slowdowns: Vec<_> = flows.iter().map(|flow| flow.number("slowdown")).collect();
    slowdowns.sort_by(f64::total_cmp);
    let p99 = slowdowns[(flows.len() * 99).div_ceil(100) - 1];
    assert!((run.number("slowdown_p99") - p99).abs() < 2e-4);
    let classes = results.table(&run, "slowdowns.csv");
    assert_eq!(classes.iter().map(|class| class.number("flows")).sum::<f64>(), run.number("flows"));

    fs::remove_file(sandbox.path("sizes.txt")).unwrap();
    let (finished, again) = sandbox.run(results.file(&run, "config.json").to_str().unwrap(), &[]);
    finished.exits(0);
    assert_eq!(again.only_run(), run);
}

#[test]
fn an_open_loop_is_ranked_by_its_tail() {
    let sets = ["workload.duration=1ms", "workload.size=20kB", "sweep.transport.lb=[ecmp,reps]"];
    let sandbox = with_sizes();
    let (finished, results) = sandbox.run_text(POISSON, &sets);
    let runs = results.runs();
    let best =
        runs.iter().min_by(|a, b| a.number("slowdown_p99").total_cmp(&b.number("slowdown_p99")));
    let verdict = format!("{} has the lowest p99 slowdown", best.unwrap().text("transport.lb"));
    assert!(finished.exits(0).stdout.contains(&verdict), "{}", finished.stdout);
    let report = fs::read_to_string(results.folder.join("report.html")).unwrap();
    assert!(report.contains("</span> Slowdown against flow size"));
}

#[test]
fn an_incast_repeats_through_loss() {
    let config = "fabric.path_loss = 0.05\n\
                  workload = { kind = 'incast', senders = 5, size = 900, period = '40us', duration = '2ms' }";
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(config, &[]);
    let run = results.only_run();
    assert!(run.number("completed") == 250.0 && run.number("retransmits") > 0.0);
    let flows = results.table(&run, "flows.csv");
    assert!(flows.iter().all(|it| it.number("start_us") % 40.0 == 0.0 && it.text("dst") == "0"));
}

#[test]
fn traffic_that_makes_no_sense_is_refused() {
    for (keys, message) in [
        ("kind = 'poisson', load = 50", "from 0 to 1"),
        ("kind = 'poisson', cdf = 'websearch'", "one of rpc, mixed, bulk"),
        ("kind = 'poisson', cdf = 'rpc', size = 9", "both a `cdf` and a `size`"),
        ("kind = 'poisson', size = 0", "expected 1 to"),
        ("kind = 'poisson', size = 1", "would not fit in memory"),
        ("kind = 'poisson', duration = '0s'", "above 0"),
        ("kind = 'incast', period = '0s'", "above 0"),
        ("kind = 'incast', duration = '1ms'", "an incast that repeats"),
        ("kind = 'on-off', hosts = '3'", "from 2 to"),
        ("file = 'sizes.txt'", "give it as workload.cdf"),
    ] {
        with_sizes().run_text(&format!("workload = {{ {keys} }}"), &[]).0.exits(2).says(&[message]);
    }
}

#[test]
fn every_sample_is_inspected_and_runs() {
    let Some(samples) = shared("samples") else { return };
    let sandbox = Sandbox::new();
    let inspect = |path: &str| -> Value {
        serde_json::from_str(&sandbox.spraynet(&["inspect", path, "--json"]).exits(0).stdout)
            .unwrap()
    };
    for entry in fs::read_dir(samples.join("cdf")).unwrap() {
        let path = entry.unwrap().path().display().to_string();
        let (facts, text) = (inspect(&path), fs::read_to_string(&path).unwrap());
        assert_eq!(facts["format"], "cdf");
        assert_eq!(facts["rows"], text.lines().count(), "{path}");
        assert_eq!(facts["max_bytes"].to_string(), text.split_whitespace().nth_back(1).unwrap());
        let config =
            "[[workload]]\nsize = '50kB'\n[[workload]]\nkind = 'poisson'\nbackground = true";
        sandbox.simulate(config, &[&format!("workload.1.cdf={path}")]);
    }
    let web_search = samples.join("cdf/hpcc_WebSearch_distribution.txt");
    assert_eq!(inspect(web_search.to_str().unwrap())["mean_bytes"], 1_711_250);

    let flows = samples.join("ns3/hpcc_flow.txt").display().to_string();
    let facts = inspect(&flows);
    assert_eq!((&facts["format"], &facts["bytes"]), (&"ns3-flows".into(), &400_000_000.into()));
    let (finished, results) = sandbox.run_text("", &[&format!("workload.file={flows}")]);
    finished.exits(0).says(&["only the 2 that line 1 declares"]);
    assert_eq!(results.only_run().text("completed"), "2");
}

#[test]
fn a_slow_host_among_fast_ones_is_overloaded_by_what_it_receives() {
    let sandbox = Sandbox::new();
    sandbox.write("edges", "a s 25Gbps 1us\nb s 100Gbps 1us\nc s 100Gbps 1us");
    for (workload, is_overloaded) in [
        ("kind = 'poisson', size = '8kB', load = 0.3", true),
        ("kind = 'poisson', size = '8kB', load = 0.2", false),
        ("kind = 'on-off', on = '5us', off = '5us'", true),
    ] {
        let config =
            format!("fabric.file = 'edges'\nworkload = {{ {workload}, duration = '20us' }}");
        let (finished, _) = sandbox.run_text(&config, &[]);
        assert_eq!(finished.exits(0).stderr.contains("pile up"), is_overloaded, "{workload}");
    }
}
