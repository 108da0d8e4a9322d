//! What the estimate of a run's memory takes into account. The benchmark sets it beside real peaks.

use std::fmt::Write;

use spraynet_tests::Sandbox;

fn estimate(sandbox: &Sandbox, config: &str) -> f64 {
    sandbox.write("a.toml", config);
    let facts = sandbox.spraynet(&["inspect", "a.toml", "--json"]);
    let facts: serde_json::Value = serde_json::from_str(&facts.exits(0).stdout).unwrap();
    facts["memory_bytes"].as_f64().unwrap()
}

#[test]
fn a_control_for_each_path_counts() {
    let config = |per_path| {
        format!("fabric.hosts = 256\ntransport = {{ cc = 'cubic', per_path = {per_path} }}")
    };
    let [one, each] = [false, true].map(|it| estimate(&Sandbox::new(), &config(it)));
    assert!(each - one > 256.0 * 256.0 * 100.0, "{one} {each}");
}

#[test]
fn a_few_busy_ranks_count_wherever_they_are() {
    let sandbox = Sandbox::new();
    let from = |sender: u32| {
        let flows = format!("{sender}->63 start 0 size 1000\n").repeat(5000);
        sandbox.write("a.cm", format!("Nodes 64\nConnections 5000\n{flows}"));
        estimate(&sandbox, "fabric.hosts = 64\nworkload.file = 'a.cm'")
    };
    assert!([0, 8].map(from).iter().all(|&bytes| bytes > 5000.0 * 2000.0));
}

#[test]
fn one_long_link_is_not_charged_to_every_rank() {
    let (sandbox, mut edges) = (Sandbox::new(), "far s 100Gbps 10ms\n".to_owned());
    (0..200).for_each(|host| writeln!(edges, "h{host} s 100Gbps 1us").unwrap());
    sandbox.write("a.edges", edges);
    let bytes = estimate(&sandbox, "fabric.file = 'a.edges'\nworkload.size = '100MB'");
    assert!(bytes < 100e6, "{bytes}");
}
