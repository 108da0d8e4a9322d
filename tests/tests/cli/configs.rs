//! What the keys of a config, `--set` and `[sweep]` do.

use serde_json::json;
use spraynet_tests::Sandbox;

use crate::{MATRIX, SMALL, TOPOLOGY, column};

#[test]
fn every_key_has_a_default_that_the_stored_config_spells_out() {
    let sandbox = Sandbox::new();
    let results = sandbox.simulate("", &[]);
    let config = results.json(&results.only_run(), "config.json");
    for (key, value) in [
        ("/seed", json!(1)),
        ("/fabric/kind", json!("leaf-spine")),
        ("/fabric/spines", json!(8)),
        ("/fabric/uplink_rate", json!("100Gbps")),
        ("/fabric/queue", json!("ecn")),
        ("/workload/size", json!("2MB")),
        ("/workload/hosts", json!("0-31")),
        ("/transport/paths", json!(256)),
    ] {
        assert_eq!(config.pointer(key), Some(&value), "{key}");
    }
    for key in ["/fabric/buffer", "/fabric/ecn/min", "/transport/lb/name", "/transport/min_rto"] {
        assert!(config.pointer(key).is_some_and(|value| value.is_string()), "{key} in {config}");
    }
}

#[test]
fn other_spellings_of_a_config_give_the_same_run() {
    let sandbox = Sandbox::new();
    let stored = |config: &str| {
        let results = sandbox.simulate(config, &[]);
        results.json(&results.only_run(), "config.json")
    };
    let clean = stored(&format!("{SMALL}[transport]\nlb = 'reps'"));
    for spelling in [
        format!("\u{feff}{SMALL}[transport]\nlb = 'REPS'").replace('\n', "\r\n"),
        format!("{SMALL}[transport]\nlb = {{name = 'reps'}}\ncredit = 'none'")
            .replace("leaf-spine\"", "Leaf-Spine\"\npfc = false\nrouting = 'hash'")
            .replace("[workload]", "[[workload]]"),
        json!({
            "fabric": {"hosts": 8, "leaves": 2},
            "workload": {"size": 200_000},
            "transport": {"lb": "reps"},
        })
        .to_string(),
    ] {
        assert_eq!(stored(&spelling), clean, "{spelling}");
    }
}

#[test]
fn swept_keys_become_columns_and_flags_change_them() {
    let sandbox = Sandbox::new();
    let config = format!("{SMALL}[sweep]\n'transport.lb' = ['ecmp', 'reps']");
    let runs = sandbox.simulate(&config, &["sweep.seed=[1,2]"]).runs();
    assert_eq!(column(&runs, "transport.lb"), ["ecmp", "ecmp", "reps", "reps"]);
    assert_eq!(column(&runs, "seed"), ["1", "2", "1", "2"]);

    let results = sandbox.simulate(&config, &["transport.lb=reps", "transport.lb.buffer=4"]);
    let run = results.only_run();
    assert_eq!(run.text("transport.lb"), "reps(buffer=4)");
    assert_eq!(results.json(&run, "config.json")["transport"]["lb"]["buffer"], 4);
}

#[test]
fn files_replace_the_kinds_of_an_example() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.topo", TOPOLOGY);
    sandbox.write("in/a.cm", MATRIX);
    let sets = ["fabric.file=in/a.topo", "workload.file=in/a.cm"];
    let (finished, results) = sandbox.run("permutation", &sets);
    assert_eq!(finished.exits(0).stderr, "");
    assert_eq!(column(&results.runs(), "completed"), ["3"; 5]);
}

#[test]
fn paths_start_from_the_config_or_for_a_flag_from_the_working_directory() {
    let sandbox = Sandbox::new();
    sandbox.write("study/a.toml", "[fabric]\nfile = 'a.topo'");
    sandbox.write("study/a.topo", TOPOLOGY);
    sandbox.write("a.cm", MATRIX);
    sandbox.run("study/a.toml", &["workload.file=a.cm"]).0.exits(0);
}

#[test]
fn a_matrix_sizes_a_fabric_that_has_no_size() {
    let sandbox = Sandbox::new();
    for (nodes, sets, hosts, warns) in [
        (8, &[][..], 8, false),
        (16, &["fabric.kind=fat-tree"], 16, false),
        (11, &[], 12, true),
        (8, &["fabric.hosts=32"], 32, true),
    ] {
        sandbox.write("a.cm", MATRIX.replace("Nodes 8", &format!("Nodes {nodes}")));
        let (finished, results) = sandbox.run_text("workload.file = 'a.cm'", sets);
        assert_eq!(finished.exits(0).stderr.contains("stay idle"), warns, "{}", finished.stderr);
        assert_eq!(results.json(&results.only_run(), "config.json")["fabric"]["hosts"], hosts);
    }
}

#[test]
fn start_times_are_microseconds_with_a_warning_unless_the_unit_is_given() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cm", "Nodes 2\nConnections 1\n0->1 start 5000 size 1000");
    for (sets, start, warns) in [(&[][..], 5000.0, true), (&["workload.start_unit=ns"], 5.0, false)]
    {
        let (finished, results) = sandbox.run_text("workload.file = 'a.cm'", sets);
        assert_eq!(finished.exits(0).stderr.contains("start_unit"), warns);
        assert_eq!(results.table(&results.only_run(), "flows.csv")[0].number("start_us"), start);
    }
}

#[test]
fn ranks_go_on_the_hosts_listed() {
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(SMALL, &["workload.kind=incast", "workload.hosts=7,2-3"]);
    let flows = results.table(&results.only_run(), "flows.csv");
    let ends = |flow: &spraynet_tests::Row| {
        ["src", "src_host", "dst", "dst_host"].map(|column| flow.number(column) as u32)
    };
    let mut ends: Vec<_> = flows.iter().map(ends).collect();
    ends.sort_unstable();
    assert_eq!(ends, [[1, 2, 0, 7], [2, 3, 0, 7]]);
}

#[test]
fn an_allreduce_follows_its_ring_and_has_a_bandwidth() {
    let sandbox = Sandbox::new();
    let sets = ["workload.kind=allreduce", "workload.hosts=0-2", "workload.ring=[2,1,0]"];
    let results = sandbox.simulate(SMALL, &sets);
    let flows = results.table(&results.only_run(), "flows.csv");
    assert_eq!(flows.len(), 12);
    assert!(flows.iter().all(|flow| (flow.number("dst") + 1.0) % 3.0 == flow.number("src")));
    let job = &spraynet_tests::read_csv(&results.folder.join("jobs.csv"))[0];
    assert!((job.number("busbw_GBps") / job.number("algbw_GBps") - 4.0 / 3.0).abs() < 0.01);
}

#[test]
fn a_capped_table_says_so_and_the_figures_cover_everything() {
    let sandbox = Sandbox::new();
    let (finished, results) = sandbox.run_text(SMALL, &["output.flows=3", "output.connections=1"]);
    finished.exits(0).says(&["3 of 8 flows", "output.flows"]);
    let run = results.only_run();
    assert_eq!((results.table(&run, "flows.csv").len(), run.text("completed")), (3, "8"));
    let paths = results.table(&run, "paths.csv");
    assert!(!paths.is_empty() && paths.iter().all(|path| path.text("src") == paths[0].text("src")));
}

#[test]
fn a_rounded_mtu_is_warned_of_once() {
    let (finished, _) = Sandbox::new().run_text(SMALL, &["transport.mtu=1500", "sweep.seed=[1,2]"]);
    assert_eq!(finished.exits(0).stderr.matches("rounded down to 1408").count(), 1);
}

#[test]
fn one_marking_threshold_leaves_the_other_at_its_default() {
    let sandbox = Sandbox::new();
    let ecn = |sets: &[&str]| {
        let results = sandbox.simulate(SMALL, sets);
        results.json(&results.only_run(), "config.json")["fabric"]["ecn"].take()
    };
    assert_eq!(ecn(&["fabric.ecn.min=1kB"]), json!({"min": "1kB", "max": ecn(&[])["max"]}));
    let (finished, _) = sandbox.run_text(SMALL, &["fabric.ecn.min=1kB", "fabric.queue=droptail"]);
    finished.exits(0).says(&["no effect"]);
}

#[test]
fn the_first_config_of_the_manual_runs() {
    let page = std::fs::read_to_string(spraynet_tests::workspace().join("docs/config.md")).unwrap();
    let config = page.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    assert_eq!(Sandbox::new().simulate(config, &[]).runs().len(), 6);
}

#[test]
fn transport_keys_that_do_nothing_draw_a_warning() {
    let warns = |sets: &[&str], part: &str| {
        Sandbox::new().run_text(crate::SMALL, sets).0.exits(0).stderr.contains(part)
    };
    assert!(warns(&["transport.per_path=true"], "set transport.paths to"));
    assert!(!warns(&["transport.per_path=true", "transport.paths=8"], "warning"));
    let sweep = ["transport.duplicate_acks=32", "sweep.transport.recovery=[time,duplicate-acks]"];
    assert!(warns(&sweep, "`duplicate_acks` has no effect"));
}
