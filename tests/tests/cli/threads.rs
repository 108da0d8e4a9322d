//! One run on several threads.

use std::fmt::Write;

use spraynet_tests::{Results, Sandbox};

use crate::repeatable::contents;

const HOSTS: u32 = 512;

const FAULTS: &str = r#"
[[fault]]
link = "leaf*-spine*"
fraction = 0.05
at = "4us"
until = "30us"
down = true
reroute = "5us"

[[fault]]
link = "spine*-core*"
fraction = 0.1
loss = 0.02
"#;

const JOBS: &str = r#"
[[workload]]
name = "chained"
file = "chain.cm"

[[workload]]
name = "reduce"
kind = "allreduce"
algorithm = "tree"
size = "16kB"
transport = { lb = "oblivious", cc = "hpcc" }

[[workload]]
name = "crowd"
kind = "incast"
senders = 60
size = "60kB"
transport = { cc = "dcqcn" }

[[workload]]
name = "noise"
kind = "poisson"
cdf = "sizes.txt"
load = 0.02
background = true
"#;

/// Each host sends to one far away, and when that is done, another host starts a second flow.
fn chain() -> String {
    let mut text = format!("Nodes {HOSTS}\nConnections {}\nTriggers {HOSTS}\n", 2 * HOSTS);
    for host in 0..HOSTS {
        let ([far, next, last], id) = ([201, 77, 333].map(|step| (host + step) % HOSTS), host + 1);
        writeln!(text, "{host}->{far} id {id} start 0 size 30000 send_done_trigger {id}").unwrap();
        writeln!(text, "{next}->{last} id {} trigger {id} size 9000", id + HOSTS).unwrap();
        writeln!(text, "trigger id {id} oneshot").unwrap();
    }
    text
}

#[test]
fn one_two_three_and_eight_threads_write_the_same_tables() {
    let sandbox = Sandbox::new();
    sandbox.write("chain.cm", chain());
    sandbox.write("sizes.txt", "1000 0\n20000 100\n");
    let switches = [
        ("pfc = true\nrouting = 'adaptive'\nbuffer = '60kB'", "pause_us"),
        ("queue = 'trimming'", "trims"),
    ];
    for (keys, effect) in switches {
        let fabric = format!("[fabric]\nkind = 'fat-tree'\nhosts = {HOSTS}\npods = 8\n{keys}\n");
        sandbox.write("a.toml", fabric + FAULTS + JOBS);
        let tables = [1, 2, 3, 8].map(|threads| {
            let (out, count) = (format!("{effect}{threads}"), threads.to_string());
            sandbox.spraynet(&["run", "a.toml", "--out", &out, "--threads", &count]).exits(0);
            let results = Results::at(sandbox.path(out));
            let summary = results.json(&results.only_run(), "summary.json");
            assert_eq!(summary["threads"], threads);
            assert!(["drops", effect].iter().all(|key| summary[key].as_f64() > Some(0.0)));
            contents(&results.folder)
        });
        assert!(tables.iter().all(|other| *other == tables[0]), "{keys}");
    }
}
