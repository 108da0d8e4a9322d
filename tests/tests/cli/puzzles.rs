//! The figures on the pages of the puzzles.

use spraynet_tests::{Results, Row, Sandbox, read_csv, shared};

fn run(sandbox: &Sandbox, example: &str, sets: &[&str]) -> (Results, Vec<Row>) {
    let (finished, results) = sandbox.run(example, sets);
    assert!(!finished.exits(0).stderr.contains("warning"), "{}", finished.stderr);
    let jobs = read_csv(&results.folder.join("jobs.csv"));
    (results, jobs)
}

fn figures(jobs: &[Row], case: &str, column: &str) -> Vec<f64> {
    jobs.iter().filter(|job| job.text("case") == case).map(|job| job.number(column)).collect()
}

#[track_caller]
fn assert_near(found: &[f64], stated: &[f64], share: f64) {
    let is_near = |(found, stated): (&f64, &f64)| (found / stated - 1.0).abs() <= share;
    assert!(found.len() == stated.len() && found.iter().zip(stated).all(is_near), "{found:?}");
}

#[test]
fn only_far_reads_tell_the_two_rings_apart() {
    let (_, jobs) = run(&Sandbox::new(), "puzzle-ring", &[]);
    for (case, stated) in [
        ("nothing-fitted", &[5.9, 5.9][..]),
        ("fitted", &[1.8, 5.9]),
        ("near-buffer", &[5.9, 5.9]),
        ("gpudirect", &[9.6]),
    ] {
        assert_near(&figures(&jobs, case, "busbw_GBps"), stated, 0.01);
    }
    let sets = ["case=fitted", "host.gpudirect=true", "host.gpudirect_read=true"];
    let (_, jobs) = run(&Sandbox::new(), "puzzle-ring", &sets);
    assert_near(&figures(&jobs, "fitted", "busbw_GBps")[..1], &[1.8], 0.01);
}

#[test]
fn the_reporters_cut_off_graphs_run_with_a_warning() {
    let Some(folder) = shared("samples/puzzles") else { return };
    for (order, stated) in [("slow", 1.8), ("fast", 5.9)] {
        let graph = format!("workload.graph={}/v100_ring_{order}.xml", folder.display());
        let sandbox = Sandbox::new();
        let (finished, results) = sandbox.run("puzzle-ring", &["case=fitted", "sweep={}", &graph]);
        finished.exits(0).says(&["warning", "cut off"]);
        let jobs = read_csv(&results.folder.join("jobs.csv"));
        assert_near(&figures(&jobs, "fitted", "busbw_GBps"), &[stated], 0.01);
    }
}

#[test]
fn a_cost_per_message_and_a_cap_agree_at_one_size_only() {
    let (_, jobs) = run(&Sandbox::new(), "puzzle-nvlink", &[]);
    let rates = |case| figures(&jobs, case, "busbw_GBps");
    assert_near(&rates("nothing-fitted"), &[370.0; 7], 0.005);
    assert_near(
        &rates("cost-per-message"),
        &[20.4, 70.0, 185.0, 292.0, 334.0, 347.0, 365.0],
        0.005,
    );
    assert_near(&rates("cap-per-stream"), &[70.0; 7], 0.005);
    let sets = ["workload.size=1MB", "workload.window=1"];
    let (_, jobs) = run(&Sandbox::new(), "puzzle-nvlink", &sets);
    assert_near(&figures(&jobs, "cost-per-message", "busbw_GBps"), &[67.2], 0.005);
}

/// Losses fall where the seed puts them, so those figures are held loosely.
#[test]
fn each_cause_of_a_slow_all_to_all_has_its_signature() {
    let sandbox = Sandbox::new();
    let (results, jobs) = run(&sandbox, "puzzle-alltoall", &[]);
    let ranks = |case| ["t_min_us", "t_avg_us", "t_max_us"].map(|it| figures(&jobs, case, it)[0]);
    let calls = |case| {
        let run = results.runs().into_iter().find(|run| run.text("case") == case).unwrap();
        let calls = results.table(&run, "repetitions.csv");
        calls.iter().map(|call| call.number("time_us")).collect::<Vec<_>>()
    };
    assert_near(&ranks("healthy"), &[26.0, 27.0, 28.0], 0.03);

    let stalls: Vec<_> = calls("loss").into_iter().filter(|&time| time > 50.0).collect();
    assert!((10..130).contains(&stalls.len()) && stalls.iter().all(|&time| time > 0.99e6));
    assert!(ranks("loss")[0] < 30.0 && ranks("loss")[2] > 50_000.0);
    assert!(figures(&jobs, "loss-our-transport", "drops")[0] >= 3.0);
    assert!(calls("loss-our-transport").iter().all(|&time| time < 60.0));

    let steps = calls("not-ready");
    assert!(steps.iter().all(|time| (time + 60.0) % 1000.0 < 120.0));
    assert!([0.0, 1.0, 2.0].iter().all(|&ms| steps.iter().any(|it| (it / 1e3).round() == ms)));
    assert_near(&ranks("not-ready"), &[678.0, 782.0, 929.0], 0.2);

    assert_near(&ranks("cache"), &[829.0, 852.0, 883.0], 0.02);
    let sets = ["case=cache", "workload.repetitions=5", "sweep.host.ranks=[20, 24]"];
    let (results, _) = run(&sandbox, "puzzle-alltoall", &sets);
    let median = |run: &Row| {
        results.json(run, "summary.json")["jobs"][0]["call_times"]["median_us"].as_f64().unwrap()
    };
    assert_near(&results.runs().iter().map(median).collect::<Vec<_>>(), &[18.0, 393.0], 0.05);
}
