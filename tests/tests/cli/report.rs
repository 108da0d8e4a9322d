//! Paths over time, and `spraynet report`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use spraynet_tests::{Results, Sandbox};

use crate::{MATRIX, SMALL, column};

const SWEEP: &str = "[sweep]\n'transport.lb' = ['ecmp', 'reps']\nseed = [1, 2]\n";

fn files_under(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut paths) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                let text = fs::read_to_string(&path).unwrap();
                files.insert(path.strip_prefix(root).unwrap().to_owned(), text);
            }
        }
    }
    files
}

fn run_into(sandbox: &Sandbox, out: &str, config: &str) {
    sandbox.write("demo.toml", config);
    sandbox.spraynet(&["run", "demo.toml", "--out", out]).exits(0);
}

#[test]
fn the_series_adds_up_to_the_totals_and_shows_when_paths_die() {
    let config = format!("{SMALL}[[fault]]\nlink = 'leaf0-spine1'\nat = '200us'\ndown = true\n");
    let sandbox = Sandbox::new();
    let results = sandbox
        .simulate(&config, &["workload.size=8MB", "transport.lb=oblivious", "transport.paths=16"]);
    let run = results.only_run();
    let [totals, series] = ["paths.csv", "path_series.csv"].map(|name| results.table(&run, name));
    for total in &totals {
        let key = |row: &spraynet_tests::Row| ["connection", "path"].map(|it| row.number(it));
        for quantity in ["bytes", "marks", "retransmits"] {
            let own = series.iter().filter(|row| key(row) == key(total));
            assert_eq!(own.map(|row| row.number(quantity)).sum::<f64>(), total.number(quantity));
        }
    }
    let lossy = series.iter().filter(|row| row.number("retransmits") > 0.0);
    let first = lossy.map(|row| row.number("time_us") + row.number("bin_us")).reduce(f64::min);
    assert!((200.0..400.0).contains(&first.unwrap()), "{first:?}");
    let figure = fs::read_to_string(results.file(&run, "path_series.svg")).unwrap();
    assert!(figure.contains("Resends on"));
}

#[test]
fn the_window_of_a_fixed_control_is_published_as_it_was_set() {
    let sandbox = Sandbox::new();
    let results = sandbox.simulate(SMALL, &["transport.cc={ name = 'fixed', window = '40kB' }"]);
    let run = results.only_run();
    let rows = results.table(&run, "published.csv");
    let windows: Vec<_> = rows.iter().filter(|row| row.text("name") == "window_bytes").collect();
    assert!(windows.len() > 20 && windows.iter().all(|row| row.number("value") == 40_000.0));
    let figure = fs::read_to_string(results.file(&run, "published.svg")).unwrap();
    assert!(["window_bytes", "in_flight_bytes", "rtt_us"].iter().all(|it| figure.contains(it)));
}

#[test]
fn a_folder_that_is_drawn_again_is_the_same_even_after_windows_saved_it() {
    let sandbox = Sandbox::new();
    run_into(&sandbox, "demo", &format!("{SMALL}[output]\nflows = 3\n{SWEEP}"));
    let before = files_under(&sandbox.path("demo"));
    for (path, text) in &before {
        let resaved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        fs::write(sandbox.path("demo").join(path), resaved).unwrap();
    }
    sandbox.spraynet(&["report", "demo", "./demo/"]).exits(0);
    let after = files_under(&sandbox.path("results/report"));
    assert!(before.keys().eq(after.keys()));
    before.iter().for_each(|(path, text)| assert!(*text == after[path], "{path:?} differs"));
}

#[test]
fn folders_of_different_sweeps_are_merged() {
    let sandbox = Sandbox::new();
    run_into(&sandbox, "a/out", &format!("{SMALL}{SWEEP}"));
    run_into(&sandbox, "b/out", &format!("{SMALL}[transport]\nlb = 'oblivious'"));
    run_into(&sandbox, "=<b>", SMALL);
    sandbox.spraynet(&["report", "a/out", "b/out", "=<b>", "--out", "all"]).exits(0);
    let runs = Results::at(sandbox.path("all")).runs();
    assert_eq!(column(&runs[3..], "source"), ["out", "out (2)", "'=<b>"]);
    assert_eq!(column(&runs[3..5], "transport.lb"), ["reps", "oblivious"]);
    assert_eq!(column(&runs[3..], "seed"), ["2", "", ""]);
    assert_eq!(column(&runs[4..], "run"), ["1-out-2-run", "2-b-run"]);
    let page = fs::read_to_string(sandbox.path("all/report.html")).unwrap();
    assert!(page.contains("=&lt;b&gt; (sim)") && !page.contains("=<b>"));
}

#[test]
fn merged_configs_still_run_their_own_inputs() {
    let sandbox = Sandbox::new();
    let config = SMALL.split("[workload]").next().unwrap().to_owned() + "[workload]\nfile = 'x.cm'";
    for (out, size) in [("a", "100000"), ("b", "150000")] {
        sandbox.write("x.cm", MATRIX.replace("100000", size));
        run_into(&sandbox, out, &config);
    }
    sandbox.spraynet(&["report", "a", "b", "--out", "all"]).exits(0);
    sandbox.spraynet(&["run", "all/runs/1-b-run/config.json", "--out", "again"]).exits(0);
    let flows = |out: &str| fs::read(sandbox.path(out).join("runs/run/flows.csv")).unwrap();
    assert!(flows("again") == flows("b") && flows("again") != flows("a"));
}

#[test]
fn nothing_is_overwritten_and_bad_input_writes_nothing() {
    let sandbox = Sandbox::new();
    run_into(&sandbox, "a", &format!("{SMALL}{SWEEP}"));
    let before = files_under(&sandbox.path("a"));
    sandbox.spraynet(&["report", "a", "--out", "./a", "--force"]).exits(2).says(&["being read"]);
    assert!(before == files_under(&sandbox.path("a")));
    sandbox.spraynet(&["report", "a", "--out", "b"]).exits(0);
    sandbox.spraynet(&["report", "a", "--out", "b"]).exits(2).says(&["--force"]);

    fs::remove_dir_all(sandbox.path("a/runs/0-ecmp-seed1")).unwrap();
    let again = sandbox.spraynet(&["report", "a", "--out", "b", "--force"]);
    again.exits(0).says(&["results.csv:2", "left out"]);

    let path = "runs/3-reps-seed2/path_series.csv";
    let half: String = before[Path::new(path)].split_inclusive('\n').take(9).collect();
    sandbox.write(&format!("a/{path}"), half);
    for (folder, cause) in
        [("a", "has 8 rows"), ("a/runs", "no spraynet.json"), ("x", "cannot read")]
    {
        sandbox.spraynet(&["report", folder]).exits(2).says(&[cause]);
    }
    assert!(!sandbox.path("results").exists());
}
