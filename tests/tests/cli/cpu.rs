//! `[cpu]` against arithmetic, and `calibrate` on results whose costs are known.

use serde_json::{Value, json};
use spraynet_tests::Sandbox;

/// The link would take a third of a microsecond for each of the 2,000 packets.
const PAIR: &str = r#"
fabric = { hosts = 4, leaves = 1, spines = 1 }
workload = { kind = "incast", senders = 1, size = "8000KiB" }
transport = { cc = "none" }
"#;

fn makespan(sandbox: &Sandbox, config: &str, sets: &[&str]) -> f64 {
    let run = sandbox.simulate(config, sets).only_run();
    assert_eq!(run.number("retransmits"), 0.0, "{sets:?}");
    run.number("makespan_us")
}

#[test]
fn the_busier_core_sets_the_rate() {
    let sandbox = Sandbox::new();
    let costs = "cpu={ send.packet = '3us', receive.packet = '2us', buffer = '200kB' }";
    for (set, micros_per_packet) in [
        ("seed=1", 3.0),
        ("cpu.receive.packet=5us", 5.0),
        // Two senders share the receiver's core.
        ("workload.senders=2", 4.0),
        // Each core sends and receives.
        ("workload={ kind = 'permutation', size = '8000KiB' }", 5.0),
    ] {
        let ratio = makespan(&sandbox, PAIR, &[costs, set]) / (2000.0 * micros_per_packet);
        assert!((1.0..1.03).contains(&ratio), "{set}: {ratio}");
    }
}

#[test]
fn one_short_message_pays_its_share_and_the_latency_both_ways() {
    let sandbox = Sandbox::new();
    let time = |set| makespan(&sandbox, PAIR, &["workload.size=1KiB", set]);
    let costs = "cpu={ receive = { packet = '4us', message = '2us' }, latency = '10us' }";
    assert!((time(costs) - time("seed=1") - (1.0 + 2.0 + 2.0 * 10.0)).abs() < 0.01);

    let jittery = "[sweep]\nseed = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]";
    let runs =
        sandbox.simulate(&format!("{PAIR}{jittery}"), &["workload.size=1KiB", "cpu.jitter=10us"]);
    let waits: Vec<_> = runs.runs().iter().map(|run| run.number("makespan_us") - 4.2).collect();
    assert!((12.0..28.0).contains(&(waits.iter().sum::<f64>() / 16.0)), "{waits:?}");
    assert!(waits[0] != waits[1]);
}

#[test]
fn costs_out_of_range_are_refused() {
    let sandbox = Sandbox::new();
    for (set, cause) in [
        ("cpu.latency=1s", "at most 100ms"),
        ("cpu.send=1us", "expected a table"),
        ("cpu.buffer=100", "holds no packet"),
        ("cpu.batch=1GB", "out of range"),
    ] {
        sandbox.run_text(PAIR, &[set]).0.exits(2).says(&[cause]);
    }
}

fn result(test: &str, rows: &[Value]) -> Value {
    let end = json!({
        "io": "udp", "mode": "udp", "interface": "eth0", "address": "10.0.0.1", "engines": 1,
        "transport": { "mtu": 4096 }, "batch_bytes": 60000, "buffer_bytes": 2_000_000,
    });
    json!({ "test": test, "connections": 1, "client": end, "server": end, "results": rows })
}

/// A thousand messages, each of which takes the client and the server so many microseconds.
fn row(size: u64, [client, server]: [f64; 2]) -> Value {
    json!({
        "size_bytes": size, "messages": 1000, "seconds": client / 1e3, "p50_us": 30.0, "p99_us": 30.0,
        "client": { "busy_share": 1.0 }, "server": { "busy_share": server / client },
    })
}

#[test]
fn calibrate_gives_a_table_that_reproduces_the_stream() {
    let sandbox = Sandbox::new();
    let stream = result("stream", &[row(4096, [8.0, 3.0]), row(409_600, [305.0, 201.0])]);
    sandbox.write("stream.json", stream.to_string());
    sandbox.write("trip.json", result("pingpong", &[row(0, [1.0, 1.0])]).to_string());
    let finished =
        sandbox.spraynet(&["calibrate", "stream.json", "trip.json", "--fabric-rtt", "4us"]);
    assert_eq!(finished.exits(0).stderr, "");
    for line in [
        r#"send = { packet = "3us", message = "5us" }"#,
        r#"receive = { packet = "2us", message = "1us" }"#,
        r#"latency = "12us""#,
    ] {
        assert!(finished.stdout.contains(line), "{}", finished.stdout);
    }
    let ratio = makespan(&sandbox, &format!("{PAIR}{}", finished.stdout), &[]) / 6005.0;
    assert!((1.0..1.03).contains(&ratio), "{ratio}");
    let other = sandbox.run_text(&finished.stdout, &["transport.mtu=1024", "workload.size=1kB"]).0;
    other.exits(0).says(&["packets of 4096 bytes, and the run's have 1024"]);
    sandbox.line("calibrate trip.json --fabric-rtt 31us").exits(2).says(&["took 30.0us"]);
    sandbox.spraynet(&["calibrate", "stream.json"]).exits(0).says(&["pingpong"]);

    for (pointer, value, cause) in [
        ("/test", json!("bimq"), "cannot tell sending from receiving"),
        ("/client/transport", Value::Null, "no kernel TCP"),
        ("/client/transport/mtu", json!(1408), "different transports"),
        ("/client/engines", json!(2), "one core"),
        ("/results/0/server/busy_share", Value::Null, "busy_share"),
        ("", json!({ "seed": 1 }), "no result of perf"),
    ] {
        let mut bad = stream.clone();
        *bad.pointer_mut(pointer).unwrap() = value;
        sandbox.write("bad.json", bad.to_string());
        sandbox.spraynet(&["calibrate", "trip.json", "bad.json"]).exits(2).says(&[cause]);
    }
}
