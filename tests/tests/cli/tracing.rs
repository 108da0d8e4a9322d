//! `[output.trace]` in the simulator.

use std::collections::BTreeSet;
use std::fs;

use spraynet_tests::perfetto::{self, Event};
use spraynet_tests::{Results, Sandbox};

const LOSSY: &str = r#"
fabric = { hosts = 4, leaves = 2, spines = 2, path_loss = 0.02 }
workload = { kind = "bisection", size = "1MB", name = "x" }
transport = { lb = "oblivious", cc = "swift", paths = 8 }
"#;

fn events(results: &Results) -> Vec<Event> {
    perfetto::read(&results.file(&results.only_run(), "trace.pftrace"))
}

fn connections(events: &[Event]) -> BTreeSet<&str> {
    events.iter().filter_map(|event| event.track.split('/').next()).collect()
}

#[test]
fn a_trace_has_every_packet_and_changes_no_result() {
    let sandbox = Sandbox::new();
    let [plain, traced] =
        ["output.trace=false", "output.trace=true"].map(|it| sandbox.simulate(LOSSY, &[it]));
    let (run, events) = (traced.only_run(), events(&traced));
    assert!(!plain.file(&run, "trace.pftrace").exists());
    for table in ["flows.csv", "links.csv", "paths.csv", "published.csv"] {
        let [ours, theirs] = [&traced, &plain].map(|it| fs::read(it.file(&run, table)).unwrap());
        assert!(ours == theirs, "{table}");
    }

    assert_eq!(Vec::from_iter(connections(&events)), ["x 0->2", "x 1->3"]);
    let on = |part: &'static str| events.iter().filter(move |event| event.track.contains(part));
    let lost = |event: &&Event| event.name.starts_with("lost");
    assert!(run.number("retransmits") > 5.0);
    assert_eq!(on("/losses").filter(lost).count() as f64, run.number("retransmits"));
    assert_eq!(on("/paths/").filter(lost).count() as f64, run.number("retransmits"));
    // The fate of a packet whose ACK was lost just before the end is never settled.
    let unsettled =
        run.number("data_packets") + run.number("retransmits") - on("/paths/").count() as f64;
    assert!((0.0..30.0).contains(&unsettled), "{unsettled}");
    assert_eq!(BTreeSet::from_iter(on("0->2/paths/").map(|event| &event.track)).len(), 8);
    // Four links of 1 µs, there and back.
    assert!(on("/paths/").all(|packet| packet.value > 8e3));
    assert!(on("/rtt_sample_us").all(|sample| (8.0..100.0).contains(&sample.value)));
    for value in ["/window_bytes", "/rtt_sample_us", "/in_flight_bytes", "/delay_us"] {
        assert!(on(value).count() > 5, "{value}");
    }

    sandbox
        .spraynet(&["report", traced.file(&run, "../..").to_str().unwrap(), "--out", "all"])
        .exits(0);
    assert_eq!(self::events(&Results::at(sandbox.path("all"))), events);
    let again = sandbox.run(traced.file(&run, "config.json").to_str().unwrap(), &[]).1;
    assert_eq!(self::events(&again), events);
}

#[test]
fn filters_narrow_it_and_caps_are_reported() {
    let sandbox = Sandbox::new();
    let set = "output.trace={ dst = 3, from = '20us', until = '40us' }";
    let narrow = events(&sandbox.simulate(LOSSY, &[set]));
    assert_eq!(Vec::from_iter(connections(&narrow)), ["x 1->3"]);
    let mut samples = narrow.iter().filter(|event| event.name.is_empty());
    assert!(samples.all(|event| (20_000..=40_000).contains(&event.nanos)));

    let (finished, capped) =
        sandbox.run_text(LOSSY, &["output.trace={ connections = 1, events = 100 }"]);
    finished.exits(0).says(&[
        "only the first 1 of",
        "x 0->2 reached its cap",
        "output.trace.events",
    ]);
    let capped = events(&capped);
    assert!((100..125).contains(&capped.len()), "{}", capped.len());
    assert!(capped.iter().any(|event| event.name.contains("cap")));
}

#[test]
fn a_trace_of_nothing_or_of_too_much_is_refused() {
    let sandbox = Sandbox::new();
    for (set, cause) in [
        ("output.trace.src=2", "no connection"),
        ("output.trace.src=first", "expected ranks"),
        ("output.trace.job=y", "unknown job"),
        ("output.trace.events=0", "1 or more"),
        ("output.trace.events=9000000", "more than 4000000"),
        ("output.trace={ from = '2us', until = '1us' }", "not after"),
        ("output.trace=yes", "expected a table"),
    ] {
        sandbox.run_text(LOSSY, &[set]).0.exits(2).says(&[cause]);
    }
}
