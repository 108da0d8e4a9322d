//! A rerun does only what is missing, and never passes off old results as new.

use std::fs;
use std::io::Write;
use std::process::Command;

use spraynet_tests::{Finished, Results, Sandbox, binary, read_csv};

use crate::{MATRIX, SMALL, column, start_until};

/// What each run cost, which is another number whenever it is run.
fn wall_times(results: &Results) -> Vec<f64> {
    let time = |run| results.json(run, "summary.json")["wall_time_s"].as_f64().unwrap();
    results.runs().iter().map(time).collect()
}

fn with_seeds(seeds: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", format!("{SMALL}[sweep]\nseed = [{seeds}]"));
    sandbox
}

#[test]
fn a_sweep_that_was_killed_halfway_ends_as_if_it_had_not_been() {
    let sandbox = with_seeds("1, 2, 3");
    let command = "run a.toml --set sweep.workload.size=[10kB,20kB,4MB] --threads 2";
    let mut child = start_until(&sandbox, command, "results/a/runs/4-seed2-size20kB/summary.json");
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    let first = sandbox.path("results/a/runs/0-seed1-size10kB/summary.json");
    let before = fs::read(&first).unwrap();

    sandbox.line(command).exits(0).says(&["Resuming results/a: "]);
    assert_eq!(fs::read(&first).unwrap(), before);
    sandbox.line(&format!("{command} --out plain")).exits(0);
    sandbox.results("results/a").has_the_tables_of(&sandbox.results("plain"));
}

#[test]
fn missing_and_damaged_runs_are_done_again_and_other_files_stay() {
    let sandbox = with_seeds("1, 2, 3");
    sandbox.line("run a.toml --out out").exits(0);
    let (out, before) = (sandbox.results("out"), wall_times(&sandbox.results("out")));
    fs::remove_dir_all(sandbox.path("out/runs/0-seed1")).unwrap();
    sandbox.write("out/runs/2-seed3/links.csv", "");
    let notes = sandbox.write("out/runs/2-seed3/notes.txt", "mine");
    sandbox.line("run a.toml --out out").exits(0).says(&["links.csv", "damaged", "1 of 3 runs"]);
    let is_kept: Vec<_> = wall_times(&out).iter().zip(before).map(|(a, b)| *a == b).collect();
    assert_eq!(is_kept, [false, true, false]);
    assert!(notes.exists() && !out.table(&out.runs()[2], "links.csv").is_empty());
}

#[test]
fn a_changed_sweep_keeps_the_runs_that_it_still_has_and_sets_the_others_aside() {
    let sandbox = with_seeds("1, 2, 3");
    sandbox.line("run a.toml --out out").exits(0);
    let (out, before) = (sandbox.results("out"), wall_times(&sandbox.results("out")));
    let finished = sandbox.line("run a.toml --set sweep.seed=[3,4,2] --out out");
    finished.exits(0).says(&["the config has changed", "1 run", "out/replaced", "2 of 3 runs"]);
    let after = wall_times(&out);
    assert_eq!([after[0], after[2]], [before[2], before[1]]);
    assert_eq!(out.json(&out.runs()[0], "summary.json")["run"], "0-seed3");
    sandbox.line("run a.toml --set sweep.seed=[3,4,2] --out plain").exits(0);
    out.has_the_tables_of(&sandbox.results("plain"));
    sandbox.line("report out/replaced --out old").exits(0);
    assert_eq!(wall_times(&sandbox.results("old")), [before[0]]);

    // Neither a comment nor a default that is spelt out is a change.
    sandbox.write(
        "a.toml",
        format!("# Mine\n{SMALL}[output]\nconnections = 4\n[sweep]\nseed = [3, 4, 2]"),
    );
    sandbox.line("run a.toml --out out").exits(0).says(&["has every run already"]);
}

#[test]
fn a_changed_input_file_or_binary_is_noticed() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "fabric.hosts = 8\nsweep.workload.file = ['a.cm', 'b.cm']");
    sandbox.write("a.cm", MATRIX);
    sandbox.write("b.cm", MATRIX);
    sandbox.line("run a.toml --out out").exits(0);
    sandbox.write("b.cm", MATRIX.replace("300000", "600000"));
    sandbox.line("run a.toml --out out").exits(0).says(&["input file `b.cm`", "1 of 2 runs"]);
    let runs = sandbox.results("out").runs();
    assert!(runs[1].number("makespan_us") > runs[0].number("makespan_us"));
    assert_eq!(fs::read_to_string(sandbox.path("out/replaced/inputs/b.cm")).unwrap(), MATRIX);

    // Another process copies it, since a file that any thread has open for writing cannot be run.
    let mut copy = Command::new("sh");
    copy.args(["-c", "cp \"$0\" other && echo >> other"]).arg(binary());
    assert!(copy.current_dir(sandbox.path("")).status().unwrap().success());
    let mut other = Command::new(sandbox.path("other"));
    other.args(["run", "a.toml", "--out", "out"]).current_dir(sandbox.path(""));
    let finished = Finished::from(other.output().unwrap());
    finished.exits(0).says(&["the binary has changed", "2 runs", "out/replaced-2"]);
}

#[test]
fn a_folder_in_use_is_left_alone() {
    let sandbox = with_seeds("1, 2");
    let endless = "run a.toml --set workload.size=1TB --out out --threads 1";
    let mut child = start_until(&sandbox, endless, "out/spraynet.json");
    let others = [endless, "run a.toml --out out --force"].map(|line| sandbox.line(line));
    child.kill().and_then(|()| child.wait()).unwrap();
    others.iter().for_each(|other| _ = other.exits(2).says(&["in use"]));
    sandbox.line("run a.toml --out out").exits(0);
}

#[test]
fn a_sweep_may_come_through_a_pipe() {
    let sandbox = Sandbox::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    write!(writer, "{SMALL}[sweep]\nseed = [1, 2]").unwrap();
    drop(writer);
    let mut command = sandbox.command(&["run", "/dev/stdin", "--out", "out"]);
    Finished::from(command.stdin(reader).output().unwrap()).exits(0);
}

#[test]
fn seeds_are_summed_up_with_students_t() {
    let sandbox = with_seeds("1, 2, 3");
    let finished = sandbox.line("run a.toml --set sweep.transport.lb=[ecmp,reps] --out out");
    let runs = sandbox.results("out").runs();
    let times: Vec<_> = runs.iter().step_by(2).map(|run| run.number("makespan_us")).collect();
    let mean = times.iter().sum::<f64>() / 3.0;
    let deviation = (times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / 2.0).sqrt();
    let half_width = 4.30265 * deviation / 3_f64.sqrt();
    for file in ["out/seeds.csv", "out/job_seeds.csv"] {
        let rows = read_csv(&sandbox.path(file));
        assert_eq!(column(&rows, "transport.lb"), ["ecmp", "reps"]);
        assert!((rows[0].number("makespan_us") - mean).abs() < 0.002);
        assert!((rows[0].number("makespan_us_ci95") - half_width).abs() < 0.01 && half_width > 0.1);
    }
    assert!(finished.exits(0).stdout.contains(&format!(" {half_width:.1} ")), "{finished:?}");
}

#[test]
fn a_seed_that_comes_twice_is_warned_of() {
    let finished = with_seeds("1, 2, 1").line("run a.toml --set workload.size=1kB");
    finished.exits(0).says(&["0-seed1 and 2-seed1 are the same", "too narrow"]);
}
