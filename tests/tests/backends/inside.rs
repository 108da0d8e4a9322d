//! An emulated run: its traces and recordings, and its report beside the simulator's.

use spraynet_tests::perfetto::{self, Event};
use spraynet_tests::read_csv;

use crate::{SMALL, emulate, emulation, finish, sandbox};

#[test]
fn a_replay_gives_the_trace_that_the_run_gave() {
    let Some(sandbox) = sandbox() else { return };
    let record = "datapath.record={ dir = 'recordings', ranks = [0, 2] }";
    let results =
        emulate(&sandbox, SMALL, &[record, "output.trace.src=0", "fabric.path_loss=0.02"]);
    let run = results.only_run();
    let files = ["recordings/rank0-1.rec", "recordings/rank2-1.rec"];
    let listed = &results.json(&run, "summary.json")["datapath"]["recordings"];
    assert!(listed[1].as_str().unwrap().ends_with(files[1]) && listed[2].is_null(), "{listed}");

    let replayed = sandbox.spraynet(&["replay", files[0], files[1], "--trace", "replay.pftrace"]);
    assert_eq!(replayed.exits(0).stdout.matches("The same ").count(), 2, "{}", replayed.stdout);
    let values = |events: Vec<Event>, name: &str| -> Vec<f64> {
        events.iter().filter(|event| event.track.ends_with(name)).map(|it| it.value).collect()
    };
    let live = values(perfetto::read(&results.file(&run, "trace.pftrace")), "0->2/rtt_sample_us");
    let offline = values(perfetto::read(&sandbox.path("replay.pftrace")), "/rtt_sample_us");
    // The recording also has the message that names the connection, before the start.
    assert!(live.len() > 20 && offline.ends_with(&live), "{live:?} {offline:?}");
    sandbox.spraynet(&["replay", files[0], "--trace", "replay.pftrace"]).exits(2).says(&["exists"]);

    let other = sandbox.spraynet(&["replay", files[0], "--set", "transport.lb=round-robin"]);
    for part in ["transport.lb was \"p2c-rtt\"", "is the first that differs", "Now the core sent"] {
        assert!(other.exits(1).stdout.contains(part), "{}", other.stdout);
    }
    sandbox.spraynet(&["replay", "config.toml"]).exits(2).says(&["not a recording"]);
}

#[test]
fn a_recording_that_is_capped_or_impossible_is_reported() {
    let Some(sandbox) = sandbox() else { return };
    let run = |sets: &[&str]| finish(emulation(&sandbox, SMALL, sets));
    let record = "datapath.record.dir=recordings";
    run(&[record, "datapath.record.limit=10kB"]).exits(0).says(&["rank0-1.rec", "cap of 10kB"]);
    run(&[record, "datapath.record.ranks=[4]"]).exits(2).says(&["no rank 4"]);
    run(&[record, "datapath.io=tcp"]).exits(2).says(&["cannot be recorded"]);
    run(&["output.trace=true", "datapath.io=tcp"]).exits(2).says(&["cannot be traced"]);
    sandbox.run_text(SMALL, &[record]).0.exits(0).says(&["the simulator records nothing"]);
}

#[test]
fn with_emulated_delay_no_round_trip_beats_the_simulators_least() {
    let Some(sandbox) = sandbox() else { return };
    let sets = [
        "fabric.emulate_delay=true",
        "fabric.latency=1ms",
        "workload.size=40KiB",
        "output.trace=true",
    ];
    let [real, simulated] =
        [emulate(&sandbox, SMALL, &sets), sandbox.simulate(SMALL, &sets)].map(|results| {
            let events = perfetto::read(&results.file(&results.only_run(), "trace.pftrace"));
            let samples = events.iter().filter(|event| event.track.ends_with("/rtt_sample_us"));
            samples.map(|event| event.value).reduce(f64::min).unwrap()
        });
    // Eight latencies, and a packet's time on four links. Load can only add to it.
    assert!((9300.0..9400.0).contains(&simulated) && real > 0.99 * simulated, "{real} {simulated}");
}

#[test]
fn a_report_gives_the_error_of_each_case_and_only_for_one_config() {
    let Some(sandbox) = sandbox() else { return };
    let example = sandbox.spraynet(&["example", "beside"]).stdout;
    let few = ["seed=1", "transport.lb=trail", "transport.cc=cubic"];
    let real = emulate(&sandbox, &example, &[&few[..], &["case=[permutation, failure]"]].concat());
    let simulated = sandbox.simulate(&example, &[few[0], few[1]]);
    let folder = |results: &spraynet_tests::Results| {
        results.file(&results.runs()[0], "../..").display().to_string()
    };
    let report = sandbox.spraynet(&["report", &folder(&simulated), "out", "--out", "both"]);
    assert!(report.exits(0).stdout.contains("over 2 cases"), "{}", report.stdout);

    let errors = read_csv(&sandbox.path("both/beside.csv"));
    for run in real.runs() {
        let (case, models) = (run.text("case"), simulated.runs());
        let model =
            models.iter().find(|it| (it.text("case"), it.text("transport.cc")) == (case, "cubic"));
        let error = errors
            .iter()
            .find(|it| (it.text("scenario"), it.text("quantity")) == (case, "fct_max_us"));
        let expected =
            100.0 * (model.unwrap().number("fct_max_us") / run.number("fct_max_us") - 1.0);
        assert!((error.unwrap().number("error_percent") - expected).abs() < 0.01, "{errors:?}");
    }
    let page = std::fs::read_to_string(sandbox.path("both/report.html")).unwrap();
    assert!(page.contains("mean error for the slowest flow") && page.contains("beside.svg"));

    let other = sandbox.simulate(&example, &[&few[..], &["fabric.spines=2"]].concat());
    let report = sandbox.spraynet(&["report", &folder(&other), "out", "--out", "unlike"]);
    assert!(
        report.exits(0).stdout.contains("2 real runs. The first differs in fabric"),
        "{}",
        report.stdout
    );
    assert!(!sandbox.path("unlike/beside.csv").exists());
}
