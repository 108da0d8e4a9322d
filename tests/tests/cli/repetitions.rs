//! `workload.repetitions`, and the keys of NICs and receivers that its times show.

use std::fs;

use spraynet_tests::{Sandbox, read_csv};

const GATHER: &str =
    "fabric = { hosts = 5, leaves = 1 }\nworkload = { kind = 'gather', size = '500kB' }";

#[test]
fn each_rank_times_its_own_calls_and_not_the_barriers() {
    let sandbox = Sandbox::new();
    let once = sandbox.simulate(GATHER, &[]).only_run();
    let results = sandbox.simulate(GATHER, &["workload.repetitions=3", "workload.size=[500kB, 0]"]);
    let [job, empty] = &read_csv(&results.folder.join("jobs.csv"))[..] else { panic!() };
    // Five ranks need three rounds for each of two barriers.
    assert_eq!(job.number("completed"), 3.0 * once.number("flows") + 2.0 * 3.0 * 5.0);
    assert_eq!(job.text("time_us"), job.text("t_avg_us"));
    assert!((job.number("t_max_us") / once.number("makespan_us") - 1.0).abs() < 0.15, "{job:?}");
    // An empty call takes one round trip, and a barrier three ways.
    assert!(empty.number("t_max_us") * 3.0 < 0.7 * empty.number("makespan_us"), "{empty:?}");

    let calls = results.table(&results.only_run(), "repetitions.csv");
    let large = calls.iter().filter(|call| call.text("size_bytes") == "500000");
    let mean = large.map(|call| call.number("time_us")).sum::<f64>() / 15.0;
    assert!(calls.len() == 30 && (mean - job.number("t_avg_us")).abs() < 0.01);

    sandbox.spraynet(&["report", results.folder.to_str().unwrap(), "--out", "again"]).exits(0);
    let copy = spraynet_tests::Results::at(sandbox.path("again"));
    let [original, copy] = [results, copy].map(|it| it.file(&it.only_run(), "repetitions.csv"));
    assert_eq!(fs::read(original).unwrap(), fs::read(copy).unwrap());
}

#[test]
fn a_name_that_a_table_could_blur_is_read_back_as_it_was() {
    for name in [" a ", "'=1", " =1"] {
        let sandbox = Sandbox::new();
        let job = format!("kind = 'gather', size = '1kB', repetitions = 2, name = \"{name}\"");
        sandbox.write("a.toml", format!("fabric.hosts = 4\nworkload = {{ {job} }}"));
        sandbox.line("run a.toml --out out").exits(0);
        sandbox.line("report out --out again").exits(0);
        sandbox.results("again").has_the_tables_of(&sandbox.results("out"));
    }
}

#[test]
fn keys_that_are_out_of_range_or_idle_are_refused() {
    let sandbox = Sandbox::new();
    let roce = "transport={lb=ecmp, recovery=go-back-n, receive_queue=1}";
    for (sets, cause) in [
        (&["workload.repetitions=0"][..], "use 1 to 209715"),
        (&["workload.repetitions=2", "workload.kind=incast"], "does not apply"),
        (&["host.connection_cache=8"], "cache_miss ="),
        (&["host.cache_miss=1us"], "no `connection_cache`"),
        (&["transport.rnr_delay=1ms"], "set receive_queue"),
        (&[roce, "transport.rnr_delay=1000s"], "out of range"),
    ] {
        sandbox.run_text(GATHER, sets).0.exits(2).says(&[cause]);
    }
    let sets = ["transport.receive_queue=1", "transport.rnr_delay=1ms"];
    sandbox.run_text(GATHER, &sets).0.exits(0).says(&["`receive_queue` has no effect"]);
}
