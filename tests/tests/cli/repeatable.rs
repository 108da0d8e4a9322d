//! The same config gives the same bytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use spraynet_tests::{Finished, Results, Sandbox, binary_of_other_profile};

use crate::{MATRIX, SMALL, TOPOLOGY};

/// Every source of chance: hashes, entropies, marks, loss and the choice of faulty links.
const CHANCY: &str = r#"
[[fault]]
link = "leaf*-spine*"
fraction = 0.3
loss = 0.05
at = "3us"

[sweep]
"transport.lb" = ["ecmp", "p2c-rtt", "reps"]
"fabric.queue" = ["ecn", "trimming"]
"fabric.path_loss" = [0.013]
"#;

/// All tables and stored configs under `root`.
pub(crate) fn contents(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|end| end == "csv")
                || path.ends_with("config.json")
            {
                let name = path.strip_prefix(root).unwrap().to_owned();
                files.insert(name, fs::read_to_string(path).unwrap());
            }
        }
    }
    assert!(files.len() >= 4, "{:?}", files.keys());
    files
}

#[test]
fn neither_threads_nor_the_folder_change_a_byte_and_the_seed_does() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", format!("{SMALL}{CHANCY}"));
    let run = |out: &str, threads: &str, seed: &str| {
        let arguments = ["run", "a.toml", "--out", out, "--threads", threads, "--set", seed];
        sandbox.spraynet(&arguments).exits(0);
        contents(&sandbox.path(out))
    };
    let first = run("one", "1", "seed=1");
    assert_eq!(run("again", "1", "seed=1"), first);
    assert_eq!(run("else/where", "4", "seed=1"), first);
    let table = Path::new("results.csv");
    assert_ne!(run("other", "1", "seed=2")[table], first[table]);
}

#[test]
fn debug_and_release_builds_give_the_same_bytes() {
    let Some(other) = binary_of_other_profile() else { return };
    let sandbox = Sandbox::new();
    let controls = "'transport.cc' = ['cubic', 'dctcp', 'nscc']";
    sandbox.write("a.toml", format!("{SMALL}{CHANCY}{controls}"));
    for config in ["a.toml", "permutation", "incast"] {
        let (finished, ours) = sandbox.run(config, &[]);
        finished.exits(0);
        let mut command = Command::new(&other);
        command.args(["run", config, "--out", "other", "--force"]).current_dir(sandbox.path(""));
        Finished::from(command.output().unwrap()).exits(0);
        assert!(contents(&sandbox.path("other")) == contents(&ours.folder), "{config} differs");
    }
}

/// Moves the folder away from its inputs, and runs each stored config from a third place.
fn stored_configs_repeat(config: &str, files: &[(&str, &str)]) {
    let (home, away) = (Sandbox::new(), Sandbox::new());
    for (name, text) in files {
        home.write(name, text);
    }
    let moved = Results::at(away.path("moved"));
    fs::rename(home.simulate(config, &[]).folder, &moved.folder).unwrap();
    drop(home);
    for run in moved.runs() {
        let third = Sandbox::new();
        let (finished, again) = third.run(moved.file(&run, "config.json").to_str().unwrap(), &[]);
        finished.exits(0);
        assert_eq!(contents(&again.file(&again.only_run(), "")), contents(&moved.file(&run, "")));
    }
}

#[test]
fn a_stored_config_repeats_its_run() {
    stored_configs_repeat(&format!("{SMALL}{CHANCY}"), &[]);
    let kinds = "[sweep]\n'fabric.kind' = ['fat-tree', 'dumbbell']\n\
                 'workload.kind' = ['incast', 'allreduce']";
    stored_configs_repeat(&format!("fabric.hosts = 16\nworkload.size = '99kB'\n{kinds}"), &[]);
}

#[test]
fn a_stored_config_finds_its_files_even_those_of_one_name() {
    let other = MATRIX.replace("start 0", "start 7");
    let files = [("a.topo", TOPOLOGY), ("one/a.cm", MATRIX), ("two/a.cm", &other)];
    let config = "fabric.file = 'a.topo'\n[sweep]\n'workload.file' = ['one/a.cm', 'two/a.cm']";
    stored_configs_repeat(config, &files);
}
