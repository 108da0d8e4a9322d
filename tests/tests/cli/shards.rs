//! Shards, and merging them.

use std::fs;

use spraynet_tests::{Sandbox, read_csv};

use crate::{MATRIX, SMALL, column};

const STUDY: &str = r#"
fabric.hosts = 8
workload = { name = "=1+1", size = "50kB" }
sweep.seed = [1, 2]
[[case]]
name = "<script>"
sweep.transport.lb = ["ecmp", "reps"]
[[case]]
name = " a'; b, \"c\" "
workload.file = "a.cm"
[[case]]
name = "=1+1"
workload.kind = "allreduce"
workload.size = ["8kB", "64kB"]
"#;

fn sharded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", STUDY);
    sandbox.write("a.cm", MATRIX);
    for index in 0..3 {
        sandbox.line(&format!("run a.toml --shard {index}/3 --out s{index}")).exits(0);
    }
    sandbox
}

#[test]
fn three_shards_merged_equal_the_whole_and_names_stay_text() {
    let sandbox = sharded();
    sandbox.line("run a.toml --out whole").exits(0);
    sandbox.line("report s2 s0 s1 ./s1 --out merged").exits(0);
    sandbox.results("merged").has_the_tables_of(&sandbox.results("whole"));
    assert_eq!(sandbox.results("s2").runs().len(), 2);
    let rows = read_csv(&sandbox.path("merged/job_seeds.csv"));
    assert_eq!(column(&rows[1..4], "case"), ["<script>", " a'; b, \"c\" ", "'=1+1"]);
    assert_eq!(rows[0].text("job"), "'=1+1");

    sandbox.line("report s0 s1 s2 whole --out both").exits(0);
    assert_eq!(column(&sandbox.results("both").runs()[7..9], "source"), ["whole", "a"]);
}

#[test]
fn missing_shards_are_named_and_mismatched_ones_refused() {
    let sandbox = sharded();
    sandbox.line("run a.toml --shard 1/3 --set sweep.seed=[1,3] --out config").exits(0);
    sandbox.line("run a.toml --shard 9/10").exits(0);
    sandbox.line("run a.toml --shard 0/3 --out twin").exits(0);
    sandbox.write("a.cm", MATRIX.replace("300000", "1"));
    sandbox.line("run a.toml --shard 1/3 --out file").exits(0);
    sandbox.write("a.cm", MATRIX);
    for (other, cause) in [
        ("config", "the config differs"),
        ("file", "`a.cm` differs"),
        ("results/a-shard-9-of-10", "they are 0/3 and 9/10"),
        ("twin", "both shard 0/3"),
    ] {
        sandbox.line(&format!("report s0 {other} s2 --out bad")).exits(2).says(&[cause]);
    }
    assert!(!sandbox.path("bad").exists());
    sandbox.line("run a.toml --shard 1/3 --out s0").exits(2).says(&["holds shard 0/3"]);
    for shard in ["3/3", "1", "0/0", "a/b"] {
        sandbox.line(&format!("run a.toml --shard {shard}")).exits(2).says(&["from 0 to N-1"]);
    }

    fs::remove_file(sandbox.path("s2/runs/2-case-script-seed2-ecmp/summary.json")).unwrap();
    let finished = sandbox.line("report s0 s2 --out most");
    finished.exits(1).says(&["lacks 4 of 8 runs", "missing shard 1/3", "unfinished shard 2/3"]);
    assert!(fs::read_to_string(sandbox.path("most/report.html")).unwrap().contains("lacks 4 runs"));
    sandbox.line("report most").exits(0).says(&["`most` lacks 4 runs", "2-case-script-seed2-ecmp"]);

    // The rest may join that merge later.
    sandbox.line("run a.toml --shard 2/3 --out s2").exits(0);
    sandbox.line("report most s1 s2 --out all").exits(0);
    sandbox.line("run a.toml --out most").exits(0).says(&["4 of 8 runs are done"]);
    sandbox.results("all").has_the_tables_of(&sandbox.results("most"));
}

#[test]
fn a_merge_names_the_runs_that_failed_in_its_shards() {
    let sandbox = Sandbox::new();
    let cut = "[[fault]]\nlink = 'leaf0-host0'\ndown = true\n[sweep]\nfault.down = [false, true]";
    sandbox.write("a.toml", format!("{SMALL}{cut}"));
    sandbox.line("run a.toml --shard 0/2 --out s0").exits(0);
    sandbox.line("run a.toml --shard 1/2 --out s1").exits(1);
    sandbox.line("report s0 s1 --out all").exits(1).says(&["1 run of the shards", ": 1-"]);
    assert_eq!(column(&sandbox.results("all").runs(), "status"), ["ok", "failed"]);
}
