//! Collectives and training steps from a config: sizes, placement, and what does not fit.

use std::fs;

use spraynet_tests::{Results, Row, Sandbox, read_csv};

use crate::{SMALL, column};

/// A quarter of the GPUs of the shipped steps, with a narrower model.
const SMALL_STEP: [&str; 5] = [
    "fabric.hosts=8",
    "fabric.spines=8",
    "workload.model={layers=1, hidden=1024}",
    "workload.sequence=128",
    "workload.channels=2",
];

fn jobs(results: &Results) -> Vec<Row> {
    read_csv(&results.folder.join("jobs.csv"))
}

#[test]
fn each_size_of_a_range_runs_as_if_alone_and_gets_a_row() {
    let sandbox = Sandbox::new();
    let sets = ["workload.kind=allgather", "workload.size=64KiB..256KiB"];
    let (finished, results) = sandbox.run_text(SMALL, &sets);
    let rows = jobs(&results);
    assert_eq!(column(&rows, "size_bytes"), ["65536", "131072", "262144"]);
    let alone = jobs(&sandbox.simulate(SMALL, &[sets[0], "workload.size=128KiB"]));
    for name in ["time_us", "algbw_GBps", "busbw_GBps", "data_packets", "protocol", "channels"] {
        assert_eq!(rows[1].text(name), alone[0].text(name), "{name}");
    }

    let printed = finished.exits(0).stdout.lines().find(|line| line.starts_with("131072")).unwrap();
    let cells: Vec<f64> = printed.split_whitespace().skip(4).flat_map(str::parse).collect();
    let stored = ["time_us", "algbw_GBps", "busbw_GBps"].map(|it| rows[1].number(it));
    // Each is rounded by itself, so the last digit may differ.
    assert!((0..3).all(|nth| (cells[nth] - stored[nth]).abs() < 0.006), "{printed}");
    let report = fs::read_to_string(results.folder.join("report.html")).unwrap();
    assert!(
        report.contains("Bus bandwidth against message size") && report.contains("<td>131072</td>")
    );

    let run = results.only_run();
    let sum = |rows: &[Row], name| rows.iter().map(|row| row.number(name)).sum::<f64>();
    for name in ["flows", "data_packets", "makespan_us"] {
        assert!((run.number(name) - sum(&rows, name)).abs() < 0.01, "{name}");
    }
    assert_eq!(sum(&results.table(&run, "flows.csv"), "bytes"), 7.0 * sum(&rows, "size_bytes"));
}

#[test]
fn stored_configs_and_folders_give_the_same_rows_again() {
    let training = "workload={kind=training, model={parameters=2M, layers=2}, sequence=64, \
                    parallel={pipeline=2, expert=2}, skew=1, placement=random}";
    for workload in ["workload={kind=alltoall, skew=1.5, size=[0, 9kB]}", training] {
        let sandbox = Sandbox::new();
        let first = sandbox.simulate(SMALL, &[workload]);
        let stored = first.file(&first.only_run(), "config.json");
        let (finished, second) = sandbox.run(stored.to_str().unwrap(), &[]);
        finished.exits(0);
        sandbox.spraynet(&["report", first.folder.to_str().unwrap(), "--out", "again"]).exits(0);
        let again = Results::at(sandbox.path("again"));
        for name in ["time_us", "exposed_us", "busbw_GBps"] {
            assert_eq!(column(&jobs(&first), name), column(&jobs(&second), name));
            assert_eq!(column(&jobs(&first), name), column(&jobs(&again), name));
        }
    }
}

#[test]
fn round_robin_placement_makes_every_hop_cross_the_spines() {
    let crossings = |placement| {
        let sandbox = Sandbox::new();
        let results = sandbox.simulate(SMALL, &["workload.kind=sendrecv", placement]);
        let leaf = |flow: &Row, end| flow.number(end) as u32 / 4;
        let flows = results.table(&results.only_run(), "flows.csv");
        flows.iter().filter(|flow| leaf(flow, "src_host") != leaf(flow, "dst_host")).count()
    };
    let placements = ["workload.placement=in-order", "workload.placement=round-robin"];
    assert_eq!(placements.map(crossings), [2, 8]);
}

#[test]
fn idle_hosts_draw_a_warning() {
    let training = "workload={kind=training, model.parameters=1M, sequence=8, parallel.tensor=3}";
    for (workload, warning) in [
        ("workload={kind=allreduce, ranks=5}", "3 hosts stay idle"),
        ("workload={kind=allreduce, ranks=1}", "7 hosts stay idle"),
        ("workload={kind=allreduce, hosts=0-4}", "3 of the fabric's 8 hosts idle: 5-7"),
        (training, "2 hosts stay idle"),
        ("workload={kind=stream, size=8}", "2 of its 8 hosts"),
    ] {
        Sandbox::new().run_text(SMALL, &[workload]).0.exits(0).says(&["warning", warning]);
    }
}

#[test]
fn what_cannot_run_is_refused_with_its_cure() {
    for (workload, parts) in [
        ("{kind=alltoall, ranks=9}", &["9 ranks", "room for 8", "`fabric.hosts` 9 hosts"][..]),
        ("{kind=training, hosts=0-3, parallel.tensor=8}", &["8 ranks", "`workload.hosts`"]),
        ("{kind=training, parallel.expert=3, model.experts=4}", &["must divide model.experts"]),
        ("{kind=training, model.parameters=7GB}", &["\"7B\""]),
        ("{kind=allgather, algorithm=tree}", &["allgather has no algorithm tree"]),
        ("{kind=allreduce, algorithm=tree, ring=[0]}", &["`ring` has no effect"]),
        ("{kind=allreduce, skew=1}", &["`skew` does not apply"]),
        ("{kind=allreduce, size=[1MB, 2TiB]}", &["at most 1TiB"]),
        ("{kind=allreduce, size=[1MB, big]}", &["`big`"]),
        ("{kind=stream, pair=[0, 1, 2]}", &["two ranks"]),
    ] {
        Sandbox::new().run_text(SMALL, &[&format!("workload={workload}")]).0.exits(2).says(parts);
    }
}

#[test]
fn spraying_shortens_a_step_across_racks_and_not_one_on_rails() {
    let speedup = |example| {
        let sandbox = Sandbox::new();
        let (finished, results) = sandbox.run(example, &SMALL_STEP);
        assert!(finished.exits(0).stdout.contains("exposed communication"));
        assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
        let jobs = jobs(&results);
        jobs[0].number("step_us") / jobs[1].number("step_us")
    };
    let [racks, rails] = ["training-racks", "training-rails"].map(speedup);
    assert!(racks > 1.15 && (rails - 1.0).abs() < 0.01, "{racks} {rails}");
}
