//! `algo ring`.

use std::fs;

use spraynet_tests::{Finished, Sandbox, read_csv, shared};

const V100: &str = "fabric = { hosts = 2, leaves = 1 }\n\
    host = { preset = 'v100-pcie', gpudirect = false, far_read_rate = '1.8GB/s', nics_beside = [0] }\n\
    workload = { kind = 'allreduce', size = '64MiB' }";

fn ring(sandbox: &Sandbox, line: &str) -> Finished {
    sandbox.spraynet(&["algo", "ring"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
}

/// The names of the elements and of their attributes, in order.
fn names(xml: &str) -> Vec<&str> {
    let words =
        xml.split_whitespace().filter(|word| !["</graphs>", "latencyinter=\"0\""].contains(word));
    words.filter_map(|word| word.split('=').next()).collect()
}

/// With the NIC beside GPU 0, the order of the numbers is a slow one.
#[test]
fn the_graph_that_it_writes_runs_as_fast_as_it_says() {
    let sandbox = Sandbox::new();
    sandbox.write("host.toml", V100);
    let found = ring(&sandbox, "host.toml --set workload.ring=[0,1,2,3,4,5,6,7] --out a/graph.xml");
    let line = |name| {
        let line = found.exits(0).stdout.lines().find(|line| line.starts_with(name));
        line.unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(line("the search's").contains("4 5 6 7 0 1 2 3 6.00 5.9"), "{}", found.stdout);
    assert!(line("the config's").ends_with("1.80 1.79 nic0 > far reads (1.8GB/s)"));

    let (finished, results) = sandbox.run("host.toml", &["workload.graph=a/graph.xml"]);
    assert!(!finished.exits(0).stderr.contains("warning"));
    assert!(read_csv(&results.folder.join("jobs.csv"))[0].number("busbw_GBps") > 5.85);
    ring(&sandbox, "host.toml --out a/graph.xml").exits(2).says(&["--force"]);

    let Some(sample) = shared("samples/puzzles/v100_ring_fast.xml") else { return };
    let [ours, nccls] =
        [sandbox.path("a/graph.xml"), sample].map(|it| fs::read_to_string(it).unwrap());
    assert_eq!(names(&ours), names(&nccls));
}

#[test]
fn it_needs_gpus_to_order() {
    let sandbox = Sandbox::new();
    ring(&sandbox, "allreduce").exits(2).says(&["host.preset="]);
    ring(&sandbox, "tune --set host.ranks=1").exits(2).says(&["two or more"]);
    ring(&sandbox, "tune --set workload.ranks=1").exits(2).says(&["host.ranks"]);
    assert!(!sandbox.path("results").exists());
}
