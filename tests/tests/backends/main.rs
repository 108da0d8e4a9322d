//! The back ends that move real packets, as a user meets them. All traffic stays in namespaces.

mod cluster;
mod collectives;
mod emulation;
mod endings;
mod faults;
mod imports;
mod inside;
mod jobs;
mod slurm;
#[cfg(feature = "xdp")]
mod xdp;

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use spraynet_tests::{Finished, Results, Row, Sandbox};

/// Two flows across two spines, for about a tenth of a second.
const SMALL: &str = r#"
fabric = { hosts = 4, leaves = 2, spines = 2, rate = "100Mbps", queue = "droptail" }
workload = { kind = "bisection", size = "1500kB" }
transport = { lb = "p2c-rtt", cc = "cubic" }
"#;

/// Every kind of dependency, an empty flow, and two flows on one connection.
const MATRIX: &str = "\
Nodes 4
Connections 5
Triggers 2
0->2 id 1 start 0 size 300000 recv_done_trigger 1
1->3 id 2 trigger 1 size 0 send_done_trigger 2
3->0 id 3 trigger 2 size 1
2->1 id 4 msg 1 start 50000 size 2100000
2->1 id 4 msg 2 start 60000 size 5000
trigger id 1 oneshot
trigger id 2 oneshot
";

/// `None` skips the test.
fn sandbox() -> Option<Sandbox> {
    spraynet_tests::Namespace::new().map(|_| Sandbox::new())
}

/// `run` on `config`, with its results in `out`.
fn arguments<'a>(config: &'a str, backend: &'a str, sets: &[&'a str]) -> Vec<&'a str> {
    let mut arguments = vec!["run", config, "--backend", backend, "--out", "out", "--force"];
    arguments.extend(sets.iter().flat_map(|set| ["--set", set]));
    arguments
}

fn emulation(sandbox: &Sandbox, config: &str, sets: &[&str]) -> Command {
    sandbox.write("config.toml", config);
    sandbox.command(&arguments("config.toml", "emu", sets))
}

fn finish(mut command: Command) -> Finished {
    command.output().unwrap().into()
}

/// For runs that must succeed.
#[track_caller]
fn emulate(sandbox: &Sandbox, config: &str, sets: &[&str]) -> Results {
    finish(emulation(sandbox, config, sets)).exits(0);
    Results::at(sandbox.path("out"))
}

/// A column of `links.csv`, for the way from one node to another.
fn link(results: &Results, run: &Row, [from, to]: [&str; 2], column: &str) -> f64 {
    let links = results.table(run, "links.csv");
    let found = links.iter().find(|link| (link.text("from"), link.text("to")) == (from, to));
    found.expect("such a link").number(column)
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(30), "it never happened");
        sleep(Duration::from_millis(20));
    }
}
