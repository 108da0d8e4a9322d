//! The inside of a host, against arithmetic.

use spraynet_tests::{Results, Sandbox};

use crate::{OVERHEAD, assert_near, matrix};

/// Two servers that carry `flows` between their 16 ranks.
fn simulate(sandbox: &Sandbox, host: &str, flows: &[(u32, u32, u64)], sets: &[&str]) -> Results {
    sandbox.write("flows.cm", matrix(16, flows));
    let config = format!("fabric.kind = 'rail'\nworkload.file = 'flows.cm'\n[host]\n{host}");
    sandbox.simulate(&config, sets)
}

/// The rate of all `flows` together, in GB/s.
fn rate(host: &str, flows: &[(u32, u32, u64)]) -> f64 {
    let sandbox = Sandbox::new();
    let results = simulate(&sandbox, host, flows, &[]);
    let time = results.json(&results.only_run(), "summary.json")["elapsed_us"].as_f64().unwrap();
    flows.iter().map(|flow| flow.2).sum::<u64>() as f64 / time / 1e3
}

#[test]
fn gpus_share_their_nvlinks_and_make_no_packets() {
    const GB: u64 = 1_000_000_000;
    let dgx = "preset = 'dgx-h100'";
    assert_near(rate(dgx, &[(0, 1, GB), (2, 1, GB), (3, 1, GB)]), 370.8, 0.001);
    assert_near(rate(dgx, &[(0, 1, GB), (1, 0, GB), (2, 3, GB)]), 3.0 * 370.8, 0.001);

    let sandbox = Sandbox::new();
    let results = simulate(&sandbox, dgx, &[(9, 12, GB)], &[]);
    let run = results.only_run();
    let flow = &results.table(&run, "flows.csv")[0];
    assert_eq!(["src_host", "dst_host", "slowdown"].map(|it| flow.number(it)), [1.0; 3]);
    assert_eq!(run.number("data_packets"), 0.0);
    let fullest = &results.json(&run, "summary.json")["host_links"][0];
    assert_eq!([&fullest["host"], &fullest["bytes"]], [1, GB]);
    assert!(fullest["from"] == "gpu1" || fullest["to"] == "gpu4", "{fullest}");
}

#[test]
fn the_slowest_link_on_the_way_to_another_host_sets_the_pace() {
    const SIZE: u64 = 40_000_000;
    let payload_share = 4096.0 / (4096.0 + OVERHEAD);
    let (one, two) = (&[(0, 8, SIZE)], &[(0, 8, SIZE), (1, 9, SIZE)]);
    assert_near(rate("preset = 'aws-p4d'\npcie_rate = '99GB/s'", one), 12.5 * payload_share, 0.02);
    assert_near(rate("preset = 'aws-p4d'\npcie_rate = '99GB/s'", two), 12.5 * payload_share, 0.02);
    assert_near(rate("preset = 'dgx-a100'\npcie_rate = '10GB/s'", two), 2.0 * 10.0, 0.02);
    // Staged data crosses the one uplink that the two GPUs have.
    let staged = "preset = 'dgx-a100'\npcie_rate = '10GB/s'\ngpudirect = false";
    assert_near(rate(staged, two), 10.0, 0.02);
    // Only the receiver is beyond the link between the sockets, and it holds the sender back.
    let far = "preset = 'v100-pcie'\nsocket_rate = '2GB/s'";
    assert_near(rate(far, &[(4, 8, SIZE)]), 2.0, 0.02);
    let sandbox = Sandbox::new();
    let sent_after = simulate(&sandbox, far, &[(4, 8, SIZE)], &[]).only_run().number("fct_max_us");
    assert_near(sent_after, SIZE as f64 / 2e3, 0.1);
}

#[test]
fn a_message_cost_adds_to_each_transfer_while_latency_is_hidden() {
    let flows = [(0, 1, 1_000_000); 32];
    let link_time = 1e3 / 370.8;
    let costly = rate("preset = 'h20'\nmessage_cost = '11.6us'", &flows);
    // The flows of a matrix are channels of their own, and pay side by side.
    assert_near(costly, 32e3 / (11.6 + 32.0 * link_time + 0.6), 0.001);
    let stream = "fabric.hosts = 1\nworkload = { kind = 'stream', size = '1MB' }\n\
                  host = { preset = 'h20', message_cost = '11.6us', latency = '50us' }";
    let run = Sandbox::new().simulate(stream, &["workload.messages=1000"]).only_run();
    assert_near(run.number("makespan_us"), 1000.0 * (11.6 + link_time) + 50.0, 0.001);
    assert_near(rate("preset = 'h20'\nstream_rate = '70GB/s'", &flows[..2]), 140.0, 0.05);
}

#[test]
fn a_flow_stays_on_its_receivers_rail_and_fails_with_that_nic() {
    let sandbox = Sandbox::new();
    let busy_links = |sets: &[&str]| {
        let sandbox = Sandbox::new();
        let results = simulate(&sandbox, "preset = 'dgx-h100'", &[(1, 13, 1_000_000)], sets);
        let links = results.table(&results.only_run(), "links.csv");
        let busy = links.iter().filter(|link| link.number("bytes") >= 1e6);
        busy.map(|link| format!("{}-{}", link.text("from"), link.text("to"))).collect::<Vec<_>>()
    };
    assert_eq!(busy_links(&[]), ["host0.nic5-leaf5", "leaf5-host1.nic5"]);
    assert_eq!(busy_links(&["host.pxn=false"]), ["host0.nic1-leaf1", "leaf5-host1.nic5"]);

    sandbox.write("flows.cm", matrix(16, &[(1, 13, 9_000_000), (1, 12, 9_000_000)]));
    let config = "fabric.kind = 'rail'\nworkload.file = 'flows.cm'\nhost.preset = 'dgx-h100'\n\
                  fault = { link = 'host1.nic5-*', at = '20us', down = true }";
    sandbox.write("a.toml", config);
    sandbox.spraynet(&["run", "a.toml", "--out", "out"]).exits(1);
    let run = Results::at(sandbox.path("out")).only_run();
    assert_eq!([run.number("flows"), run.number("completed")], [2.0, 1.0]);
}
