//! Emulated runs that go well, and those that are refused.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use spraynet_tests::{Results, Row, Sandbox, binary};

use crate::{MATRIX, SMALL, arguments, emulate, emulation, finish, link, sandbox};

fn columns(rows: &[Row], names: &[&str]) -> BTreeSet<Vec<String>> {
    rows.iter().map(|row| names.iter().map(|name| row.text(name).to_owned()).collect()).collect()
}

#[test]
fn the_example_gives_the_simulators_tables() {
    let Some(sandbox) = sandbox() else { return };
    let example = sandbox.spraynet(&["example", "real-packets"]).stdout;
    let sets = ["workload.size=2500kB", "transport.lb=p2c-rtt"];
    let (real, simulated) = (emulate(&sandbox, &example, &sets), sandbox.simulate(&example, &sets));
    let (run, model) = (real.only_run(), simulated.only_run());
    assert_eq!((run.text("backend"), run.text("status")), ("emu", "ok"));
    assert_eq!(run.text("data_packets"), model.text("data_packets"));

    let files = |results: &Results, run| -> BTreeSet<_> {
        fs::read_dir(results.file(run, "")).unwrap().map(|it| it.unwrap().file_name()).collect()
    };
    assert!(files(&real, &run).is_superset(&files(&simulated, &model)));
    for (table, same) in [
        ("flows.csv", &["src", "dst", "bytes", "ideal_us"][..]),
        ("links.csv", &["from", "to", "rate_Gbps"]),
        ("paths.csv", &["src", "dst"]),
    ] {
        let expected = columns(&simulated.table(&model, table), same);
        assert_eq!(columns(&real.table(&run, table), same), expected, "{table}");
    }
    let [ours, theirs] = [real.json(&run, "config.json"), simulated.json(&model, "config.json")];
    for key in ["lb", "cc", "mtu", "paths", "burst", "ack_every"] {
        assert_eq!(ours["transport"][key], theirs["transport"][key], "{key}");
    }
    let datapath = &real.json(&run, "summary.json")["datapath"];
    assert_eq!(
        (&datapath["modes"][0], &datapath["verified_bytes"]),
        (&"udp".into(), &10_000_000.into())
    );

    let spines = ["spine0", "spine1", "spine2", "spine3"];
    let carried = spines.map(|spine| link(&real, &run, [spine, "leaf1"], "bytes"));
    assert!(carried.iter().all(|&bytes| bytes > 1e6), "{carried:?}");
    assert!((10e6..12e6).contains(&carried.iter().sum()), "{carried:?}");
    // No load on the machine can make a shaped link faster.
    assert!(real.table(&run, "flows.csv").iter().all(|flow| flow.number("slowdown") > 0.95));
}

#[test]
fn the_seed_decides_where_ecmp_puts_a_flow() {
    let Some(sandbox) = sandbox() else { return };
    let sets =
        ["transport.lb=ecmp", "fabric.spines=8", "workload.size=100kB", "sweep.seed=[1,2,3]"];
    let spines_by_seed = || {
        let results = emulate(&sandbox, SMALL, &sets);
        let used = |run: &Row| {
            let mut links = results.table(run, "links.csv");
            links.retain(|link| link.text("to") == "leaf1" && link.number("bytes") > 90e3);
            columns(&links, &["from"])
        };
        results.runs().iter().map(used).collect::<Vec<_>>()
    };
    let first = spines_by_seed();
    assert!(first.iter().all(|spines| (1..=2).contains(&spines.len())), "{first:?}");
    assert!(first[0] != first[1] || first[0] != first[2], "{first:?}");
    assert_eq!(spines_by_seed(), first);
}

#[test]
fn each_size_of_a_collective_gets_its_row() {
    let Some(sandbox) = sandbox() else { return };
    let results = emulate(&sandbox, SMALL, &["workload={kind=alltoall, size=40kB..80kB}"]);
    let jobs = spraynet_tests::read_csv(&results.folder.join("jobs.csv"));
    assert_eq!(
        jobs.iter().map(|job| job.text("size_bytes")).collect::<Vec<_>>(),
        ["40000", "80000"]
    );
    assert!(jobs.iter().all(|job| job.number("busbw_GBps") > 0.0), "{jobs:?}");
}

#[test]
fn the_ranks_of_a_host_run_at_their_nics() {
    let Some(sandbox) = sandbox() else { return };
    let fabric = "fabric={kind=rail, hosts=2, rate=100Mbps, queue=droptail}";
    let sets = [fabric, "host.ranks=2", "workload={kind=bisection, size=40kB}"];
    let results = emulate(&sandbox, SMALL, &sets);
    let links = results.table(&results.only_run(), "links.csv");
    let flows_from = |nic| {
        let link = links.iter().find(|link| link.text("from") == nic).unwrap();
        (link.number("bytes") / 40e3) as u32
    };
    assert!(flows_from("host0.nic0") >= 1 && flows_from("host0.nic1") >= 1, "{links:?}");
    assert_eq!(flows_from("host1.nic0"), 0);

    sandbox.write("shared.toml", "fabric.hosts = 2\nhost.ranks = 2");
    sandbox.spraynet(&["run", "shared.toml", "--backend", "emu"]).exits(2).says(&["share a NIC"]);
}

#[test]
fn any_topology_carries_an_allreduce() {
    let Some(sandbox) = sandbox() else { return };
    for (fabric, top) in [
        ("kind = 'fat-tree', hosts = 16", "core"),
        ("kind = 'dumbbell', hosts = 4, links = 3", "leaf1"),
    ] {
        let config = format!(
            "fabric = {{ {fabric}, rate = '100Mbps', queue = 'droptail' }}
             workload = {{ kind = 'allreduce', size = '400kB' }}
             transport = {{ lb = 'oblivious', cc = 'cubic' }}
             datapath.engines = 2"
        );
        let results = emulate(&sandbox, &config, &[]);
        let mut links = results.table(&results.only_run(), "links.csv");
        links.retain(|link| link.text("to").starts_with(top) && link.number("uplink_tier") > 0.0);
        assert!(
            links.len() >= 3 && links.iter().all(|link| link.number("bytes") > 0.0),
            "{links:?}"
        );
    }
}

#[test]
fn flows_keep_to_their_triggers_and_start_times_over_udp_and_tcp() {
    let Some(sandbox) = sandbox() else { return };
    sandbox.write("a.cm", MATRIX);
    let sets = ["workload.file=a.cm", "workload.trigger_delay=20ms", "sweep.datapath.io=[udp,tcp]"];
    let results = emulate(&sandbox, SMALL, &sets);
    for run in results.runs() {
        let flows = results.table(&run, "flows.csv");
        let flow = |bytes| flows.iter().find(|flow| flow.number("bytes") == bytes).unwrap();
        let end = |bytes| flow(bytes).number("start_us") + flow(bytes).number("fct_us");
        // The first flow takes 24 ms on its links.
        assert!(flow(0.0).number("start_us") > 40e3);
        assert!(flow(1.0).number("start_us") > end(0.0) + 19.9e3);
        assert!(flow(5000.0).number("start_us") >= 60e3);
        assert!(flow(2.1e6).number("slowdown") > 0.9, "it ended before it had arrived");
        let datapath = &results.json(&run, "summary.json")["datapath"];
        assert_eq!(datapath["modes"][0], run.text("datapath.io"));
        assert_eq!(datapath["verified_bytes"], 2_405_001);
    }
}

#[test]
fn an_ordinary_user_gets_rates_hashing_and_loss_but_no_marks() {
    const NOBODY: u32 = 65_534;
    let Some(sandbox) = sandbox() else { return };
    fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    fs::copy(binary(), sandbox.path("spraynet")).unwrap();
    sandbox.write("config.toml", SMALL);
    let run = |set| {
        // Through a shell, which waits out another thread's brief hold on the new file.
        let mut command = Command::new("sh");
        command.args(["-c", "for _ in $(seq 100); do ./spraynet -V && break; sleep 0.1; done; exec ./spraynet \"$@\"", "-"]);
        command.args(arguments("config.toml", "emu", &[set])).uid(NOBODY).gid(NOBODY);
        command.env("PATH", "/usr/bin:/bin").current_dir(sandbox.path(""));
        finish(command)
    };
    run("fabric.queue=ecn").exits(2).says(&["root", "queue = \"droptail\""]);
    run("datapath.io=xdp").exits(2).says(&["AF_XDP", "udp"]);
    run("fabric.path_loss=0.05").exits(0);
    let results = Results::at(sandbox.path("out"));
    assert!(link(&results, &results.only_run(), ["leaf1", "host2"], "drops") > 0.0);
    assert_eq!(fs::metadata(sandbox.path("out/results.csv")).unwrap().uid(), NOBODY);
}

#[test]
fn what_cannot_be_emulated_is_refused_before_the_run() {
    let sandbox = Sandbox::new();
    for (set, words) in [
        ("fabric.queue=trimming", "only the simulator can trim"),
        ("fabric.hosts=258", "emulation takes 256"),
        ("fabric.rate=10kbps", "1Mbps or more"),
        ("datapath.engines=0", "expected 1 to 64"),
        ("datapath.io=rdma", "udp, xdp, tcp"),
    ] {
        finish(emulation(
            &sandbox,
            SMALL,
            &[set, "fabric.buffer=5kB", "transport.peer_timeout=1000s"],
        ))
        .exits(2)
        .says(&[words]);
    }
    assert!(!sandbox.path("out").exists());
}

#[test]
fn latency_that_is_not_reproduced_and_a_starved_host_are_warnings() {
    let Some(sandbox) = sandbox() else { return };
    let far = ["fabric.latency=1ms", "workload.size=10kB"];
    finish(emulation(&sandbox, SMALL, &far)).exits(0).says(&["warning", "lack up to 8ms"]);
    let fast = ["fabric.rate=400Gbps", "workload.size=50MB", "transport.mtu=1024"];
    finish(emulation(&sandbox, SMALL, &fast))
        .exits(0)
        .says(&["cannot be reproduced", "the CPU was the bottleneck"]);
}
