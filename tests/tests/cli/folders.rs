//! Results are never silently overwritten.

use std::fs;

use spraynet_tests::{Results, Sandbox};

use crate::{MATRIX, SMALL};

#[test]
fn a_default_folder_is_resumed_only_if_it_has_nothing_to_lose() {
    let sandbox = Sandbox::new();
    sandbox.write("small.toml", SMALL);
    for (flags, folder, remark) in [
        ("", "small", ""),
        ("--set seed=2", "small-2", "the config has changed since results/small"),
        ("", "small", "has every run already"),
        ("--set sweep.seed=[2,3]", "small-2", "1 of 2 runs are done"),
    ] {
        let finished = sandbox.line(&format!("run small.toml {flags}"));
        assert!(finished.exits(0).says(&[remark]).stdout.contains(&format!("results/{folder}/")));
    }
    assert_eq!(fs::read_dir(sandbox.path("results")).unwrap().count(), 2);
}

#[test]
fn force_removes_our_results_and_only_for_a_good_config() {
    let sandbox = Sandbox::new();
    sandbox.write("small.toml", SMALL);
    sandbox.write("a.cm", MATRIX);
    let run =
        |more: &[&str]| sandbox.spraynet(&[&["run", "small.toml", "--out", "out"], more].concat());
    run(&["--set", "sweep.seed=[1,2]", "--set", "workload.file=a.cm"]).exits(0);
    let notes = sandbox.write("out/notes.txt", "mine");
    let results = Results::at(sandbox.path("out"));

    run(&["--force", "--set", "fabric.rate=0"]).exits(2);
    assert_eq!(results.runs().len(), 2);

    run(&["--force"]).exits(0);
    assert_eq!(results.runs().len(), 1);
    assert_eq!(fs::read_dir(sandbox.path("out/runs")).unwrap().count(), 1);
    assert!(notes.exists() && !sandbox.path("out/inputs").exists());
}

#[test]
fn a_folder_of_other_files_is_not_taken_even_by_force() {
    let sandbox = Sandbox::new();
    let theirs = sandbox.write("out/results.csv", "theirs");
    sandbox.spraynet(&["run", "incast", "--out", "out", "--force"]).exits(2);
    assert_eq!(fs::read_to_string(theirs).unwrap(), "theirs");
}
