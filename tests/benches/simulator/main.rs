//! The simulator's speed and memory: beside htsim, on several threads, at scale and in awkward cases.
//!
//! `cargo bench --bench simulator [-- --htsim HTSIM_UEC] [--cases FOLDER] [NAME...]`
//!
//! Each figure is of a whole `spraynet run`. With names, only the cases that begin with one are run.

mod htsim;

use std::path::PathBuf;

use spraynet_tests::{Cost, Results, Sandbox, workspace};

const BASE: &str = "[fabric]\nkind = 'fat-tree'\nqueue = 'trimming'\n[workload]\nkind = 'permutation'\n\
    [transport]\nlb = 'reps'\ncc = 'nscc'\npaths = 64";
const ONE_FLOW: &str = "workload.kind=incast workload.senders=1 fabric.hosts=8192";

/// Each with what it changes in `BASE`.
const ON_ONE_CORE: [(&str, &[&str]); 10] = [
    ("scale-8192", &["fabric.hosts=8192 workload.size=1MB"]),
    ("scale-65536", &["fabric.hosts=65536 workload.size=1MB"]),
    ("length-2MB", &["fabric.hosts=432 workload.size=2MB"]),
    ("length-20MB", &["fabric.hosts=432 workload.size=20MB"]),
    ("length-200MB", &["fabric.hosts=432 workload.size=200MB"]),
    ("one-flow", &[ONE_FLOW, "workload.size=2MB"]),
    (
        "idle",
        &[
            "fabric.hosts=1024 workload.kind=poisson workload.load=0.000001 workload.duration=10s workload.cdf=sizes.txt",
        ],
    ),
    ("short-links", &["fabric.hosts=1024 workload.size=2MB fabric.latency=10ns"]),
    (
        "deep-pfc",
        &[
            "fabric.hosts=1024 fabric.pfc=true fabric.queue=ecn fabric.buffer=4MB transport.cc=none",
            "workload.kind=incast workload.senders=1000 workload.size=2MB",
        ],
    ),
    ("alltoall", &["fabric.hosts=2000 workload.kind=alltoall workload.size=8MB"]),
];

struct Measured {
    cost: Cost,
    packets: f64,
    flows: f64,
    /// What `spraynet` expected to need.
    estimate: f64,
}

fn main() {
    Cost::serve();
    let (mut htsim, mut folder, mut names) = (None::<PathBuf>, None::<PathBuf>, Vec::new());
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    while let Some(word) = words.next() {
        // Cargo starts a benchmark in its crate's folder.
        let mut path = || Some(workspace().join(words.next().expect("a path follows the flag")));
        match word.as_str() {
            "--htsim" => htsim = path(),
            "--cases" => folder = path(),
            _ => names.push(word),
        }
    }
    let is_chosen = |name: &str| names.is_empty() || names.iter().any(|it| name.starts_with(it));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let sandbox = Sandbox::new();
    sandbox.write("base.toml", BASE);
    sandbox.write("sizes.txt", "1000 0\n200000 100\n");

    println!("case                  packets   wall s    CPU s  packets/CPU s  peak MB  estimate");
    for case in htsim::CASES.iter().filter(|case| is_chosen(case.name)) {
        let (ours, theirs) = case.run(htsim.as_deref(), folder.as_deref());
        let ratios = theirs.map(|Cost { cpu_seconds, megabytes, .. }| {
            let (speed, memory) = (cpu_seconds / ours.cost.cpu_seconds, ours.cost.megabytes / megabytes);
            format!("htsim: {cpu_seconds:.2} s, {megabytes:.0} MB; {speed:.1} x its speed, {memory:.2} x its memory")
        });
        ours.print(case.name, &ratios.unwrap_or_default());
    }
    if is_chosen("threads") {
        let mut counts: Vec<_> =
            (0..=cores.ilog2()).map(|power| 1 << power).chain([cores]).collect();
        counts.dedup();
        let mut alone = None;
        for threads in counts {
            let run =
                measure(&sandbox, "base.toml", &["fabric.hosts=8192 workload.size=2MB"], threads);
            let speedup = *alone.get_or_insert(run.cost.seconds) / run.cost.seconds;
            run.print(&format!("threads-{threads}"), &format!("{speedup:.2} x one thread"));
        }
    }
    for (name, sets) in ON_ONE_CORE.into_iter().filter(|(name, _)| is_chosen(name)) {
        measure(&sandbox, "base.toml", sets, 1).print(name, "");
    }
    for case in ["oblivious", "rtt", "ecn", "defaults"] {
        let name = format!("uccl-{case}");
        if is_chosen(&name) {
            let run = measure(&sandbox, "uccl-study", &[&format!("case={case}")], cores);
            run.print(&name, &format!("on {cores} threads"));
        }
    }
}

/// Each of `sets` has assignments with spaces between them.
fn measure(sandbox: &Sandbox, config: &str, sets: &[&str], threads: usize) -> Measured {
    let out = tempfile::tempdir().expect("there is room for results");
    let mut command = sandbox.command(&["run", config, "--threads", &threads.to_string(), "--out"]);
    command.arg(out.path());
    command.args(sets.iter().flat_map(|line| line.split(' ')).flat_map(|set| ["--set", set]));
    let cost = Cost::of(&command);
    let results = Results::at(out.path().to_owned());
    let run = results.only_run();
    let stored = results.file(&run, "config.json");
    let facts = sandbox.spraynet(&["inspect", "--json", stored.to_str().expect("a plain path")]);
    let facts: serde_json::Value =
        serde_json::from_str(&facts.exits(0).stdout).expect("it is JSON");
    let estimate = facts["memory_bytes"].as_f64().expect("a config has an estimate") / 1e6;
    Measured { cost, packets: run.number("data_packets"), flows: run.number("completed"), estimate }
}

impl Measured {
    fn print(&self, name: &str, remark: &str) {
        let Self { cost: Cost { cpu_seconds, seconds, megabytes }, packets, estimate, .. } = self;
        let rate = packets / cpu_seconds;
        println!(
            "{name:<16} {packets:>12} {seconds:>8.3} {cpu_seconds:>8.3} {rate:>14.0} {megabytes:>8.0} \
             {estimate:>9.0}  {remark}"
        );
    }
}
