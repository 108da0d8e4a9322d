//! Every policy in five cases, on switches that trim and on switches that only drop.
//!
//! `cargo bench --bench comparison` prints the table of `docs/comparison.md`.

use spraynet_tests::{Results, Sandbox};
use spraynet_transport::Kind;

const SEEDS: &str = "sweep.seed = [1, 2, 3]";
const QUEUES: [&str; 2] = ["trimming", "droptail"];
const FAT_TREE: &str = "fabric = { kind = 'fat-tree', hosts = 128 }\nworkload.size = '2MB'";
const TWO_LEAVES: &str = "fabric = { hosts = 16, leaves = 2, spines = 8 }\n\
    workload = { kind = 'bisection', size = '8MB' }";

/// A name, a config, and what is set on top of it.
const CASES: [(&str, &str, &[&str]); 5] = [
    ("Permutation", FAT_TREE, &[]),
    ("Incast", FAT_TREE, &["workload={ kind = 'incast', senders = 32, size = '1MB' }"]),
    ("Oversubscribed", FAT_TREE, &["fabric.oversubscription=4"]),
    ("Degraded", TWO_LEAVES, &["fault={ link = 'leaf0-spine1', rate = '10Gbps' }"]),
    (
        "Failure",
        TWO_LEAVES,
        &["fault={ link = 'leaf0-spine1', at = '50us', down = true, reroute = '1ms' }"],
    ),
];

const ROCE: [&str; 2] = [
    "transport={ lb = 'ecmp', cc = 'dcqcn', recovery = 'go-back-n', quarantine = false }",
    "fabric.pfc=true",
];
const UCCL: [&str; 1] = ["transport={ lb = { name = 'p2c-rtt', penalize_loss = false }, \
    cc = 'cubic', per_path = true, paths = 64, recovery = 'duplicate-acks', min_rto = '500us', \
    quarantine = false }"];

fn main() {
    let names = CASES.map(|(name, ..)| name);
    println!("| | {} |\n|---{}|", names.join(" | "), "|--:".repeat(names.len()));
    row("**The defaults**", &[]);
    let policies = spraynet_policies::registry().describe();
    let of_kind = |kind| policies.iter().filter(move |it| it.kind == kind).map(|it| it.name);
    let pairs = (of_kind(Kind::Balancer).map(|lb| (lb, "ebb")))
        .chain(of_kind(Kind::Control).filter(|&cc| cc != "ebb").map(|cc| ("trail", cc)))
        .chain([("reps", "nscc"), ("bitmap", "nscc"), ("bitmap", "swift"), ("p2c-rtt", "cubic")]);
    for (lb, cc) in pairs {
        let set = format!("transport={{ lb = '{lb}', cc = '{cc}', quarantine = false }}");
        row(&format!("`{lb}` `{cc}`"), &[&set]);
    }
    for credit in of_kind(Kind::Credit) {
        let set = format!("transport={{ cc = 'none', credit = '{credit}', quarantine = false }}");
        row(&format!("`trail` `{credit}`"), &[&set]);
    }
    row("RoCE", &ROCE);
    row("UCCL", &UCCL);
}

fn row(name: &str, policy: &[&str]) {
    let cells = CASES.map(|(_, config, sets)| {
        let times = QUEUES.map(|queue| {
            slowest_flow(config, &[sets, policy, &[&format!("fabric.queue={queue}")]].concat())
        });
        times.join(" / ")
    });
    println!("| {name} | {} |", cells.join(" | "));
}

/// The mean over the seeds in microseconds, or a dash if the policy needs what the switches lack.
fn slowest_flow(config: &str, sets: &[&str]) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("case.toml", format!("{config}\n{SEEDS}"));
    let mut arguments = vec!["run", "case.toml", "--out", "out"];
    arguments.extend(sets.iter().flat_map(|set| ["--set", set]));
    let finished = sandbox.spraynet(&arguments);
    if finished.stderr.contains("which this fabric does not give") {
        return "–".to_owned();
    }
    finished.exits(0);
    let runs = Results::at(sandbox.path("out")).runs();
    let sum: f64 = runs.iter().map(|run| run.number("fct_max_us")).sum();
    format!("{:.0}", sum / runs.len() as f64)
}
