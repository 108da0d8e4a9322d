//! Sweeps when processes die, or memory or the disk runs short.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use spraynet_tests::{Finished, Sandbox, binary};

use crate::{SMALL, column, start_until};

/// Waits until `parent` has that many children, which have all had 50 ms of CPU time.
fn busy_children(parent: u32, count: usize, known: &[Pid]) -> Vec<Pid> {
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let is_busy = fields[1] == parent.to_string() && fields[11].parse::<u32>().ok()? >= 5;
        (is_busy && !known.contains(&pid)).then_some(pid)
    };
    for _ in 0..3000 {
        let children: Vec<_> = fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect();
        if children.len() == count {
            return children;
        }
        sleep(Duration::from_millis(20));
    }
    _ = kill(Pid::from_raw(parent as i32), Signal::SIGKILL);
    panic!("no {count} workers");
}

#[test]
fn a_killed_run_is_named_and_the_others_finish() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.toml", format!("{SMALL}[sweep]\n'workload.size' = ['1kB', '1TB', '2TB', '2kB']"));
    let command = "run a.toml --threads 2 --out out";
    let parent = start_until(&sandbox, command, "out/runs/0-size1kB/summary.json");
    let shared = busy_children(parent.id(), 1, &[]);
    // Until both endless runs have surely begun, however busy the machine.
    sleep(Duration::from_millis(300));
    kill(shared[0], Signal::SIGKILL).unwrap();
    let own = busy_children(parent.id(), 2, &shared);
    kill(own[0], Signal::SIGKILL).and(kill(own[1], Signal::SIGABRT)).unwrap();

    let finished = Finished::from(parent.wait_with_output().unwrap());
    finished.exits(1).says(&["2 of 4 runs finished", "failed: 1-size1TB, 2-size2TB"]);
    finished.says(&["SIGKILL", "SIGABRT"]);
    let results = sandbox.results("out");
    assert_eq!(column(&results.runs(), "status"), ["ok", "failed", "failed", "ok"]);
    assert_eq!(results.json(&results.runs()[1], "config.json")["workload"]["size"], "1TB");
    sandbox.line("report out").exits(0);
}

#[test]
fn a_run_that_cannot_fit_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "sweep.fabric.hosts = [8, 4096]");
    sandbox.line("run a.toml --memory 30MB").exits(2).says(&["1-hosts4096 needs", "--memory"]);
    let mut in_a_job = sandbox.command(&["run", "a.toml"]);
    Finished::from(in_a_job.env("SLURM_MEM_PER_NODE", "30").output().unwrap()).exits(2);
    assert!(!sandbox.path("results").exists());
}

#[test]
fn a_full_disk_gives_an_error_and_no_half_written_file() {
    if !Command::new("unshare").args(["--mount", "true"]).status().is_ok_and(|it| it.success()) {
        return spraynet_tests::skip("needs root, to make a mount namespace");
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", format!("{SMALL}[sweep]\nseed = [1, 2, 3, 4]"));
    sandbox.line("run a.toml --out plain").exits(0);
    // The disk fills at the marker, among the runs, and at the report.
    let script =
        "mkdir -p disk; mount -t tmpfs -o size=$1 none disk; head -c 4096 /dev/zero >disk/x
                  \"$0\" run a.toml --out disk/out; status=$?; cp -r disk/out $1; exit $status";
    let all_runs = Command::new("sh")
        .args(["-c", "cat plain/runs/*/*.csv | wc -c"])
        .current_dir(sandbox.path(""))
        .output();
    let all_runs: u64 =
        String::from_utf8(all_runs.unwrap().stdout).unwrap().trim().parse().unwrap();
    for size in [4096, all_runs / 2, all_runs + 200_000].map(|bytes| bytes.to_string()) {
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", script]).arg(binary()).arg(&size);
        let finished = Finished::from(command.current_dir(sandbox.path("")).output().unwrap());
        finished.exits(1).says(&["No space left"]);

        let mut paths = vec![sandbox.path(&size)];
        while let Some(path) = paths.pop() {
            paths.extend(fs::read_dir(&path).into_iter().flatten().map(|it| it.unwrap().path()));
            let whole = sandbox.path("plain").join(path.strip_prefix(sandbox.path(&size)).unwrap());
            assert!(whole.exists(), "{path:?} is left over");
            if path.extension().is_some_and(|it| it == "csv") {
                let [part, whole] = [&path, &whole].map(|it| fs::read_to_string(it).unwrap());
                let is_of_a_run = path.ancestors().any(|it| it.ends_with("runs"));
                assert!(part == whole || (!is_of_a_run && part.ends_with('\n')), "{path:?}");
            }
        }
        sandbox.line(&format!("run a.toml --out {size}")).exits(0);
        sandbox.results(&size).has_the_tables_of(&sandbox.results("plain"));
    }
}
