//! What share of a sweep's time is not simulation, and how large a default result folder is.
//!
//! `cargo bench --bench sweep [-- HOSTS...]`
//!
//! A run's `wall_time_s` covers building its simulator, simulating, and counting its flows. All else
//! of the command is outside: start-up, checking, the tables of every run, the figures and the report.

use std::fs;
use std::path::Path;
use std::time::Instant;

use spraynet_tests::Sandbox;

const SEEDS: usize = 250;

fn main() {
    let mut sizes: Vec<u32> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![32, 128];
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    println!("2 MB permutations, 4 balancers by {SEEDS} seeds, {threads} threads");
    println!("hosts  wall s  ms simulated per run  ms outside per run  outside  folder MB");
    for hosts in sizes {
        let sandbox = Sandbox::new();
        let sweep = "sweep.transport.lb = ['ecmp', 'oblivious', 'reps', 'plb']";
        let seeds = Vec::from_iter(1..=SEEDS);
        sandbox.write("a.toml", format!("fabric.hosts = {hosts}\n{sweep}\nsweep.seed = {seeds:?}"));
        // The first call may build the binary.
        sandbox.line("--version").exits(0);
        let began = Instant::now();
        sandbox.line("run a.toml --out out").exits(0);
        let wall = began.elapsed().as_secs_f64();

        let results = sandbox.results("out");
        let runs = results.runs();
        let time = |run| results.json(run, "summary.json")["wall_time_s"].as_f64();
        let inside = runs.iter().map(time).sum::<Option<f64>>().expect("every run has a time");
        // A thread that waits is outside too.
        let outside = wall * threads as f64 - inside;
        let share = 100.0 * outside / (inside + outside);
        let [inside, outside] = [inside, outside].map(|time| 1e3 * time / runs.len() as f64);
        let size = megabytes(&results.folder);
        println!(
            "{hosts:>5} {wall:>7.2} {inside:>21.2} {outside:>19.2} {share:>7.1}% {size:>10.0}"
        );
    }
    let sandbox = Sandbox::new();
    let results = sandbox.simulate("fabric = { kind = 'fat-tree', hosts = 1024 }", &[]);
    println!("one run on a fat tree of 1,024 hosts: {:.1} MB", megabytes(&results.folder));
}

fn megabytes(path: &Path) -> f64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| megabytes(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0.0, |file| file.len() as f64 / 1e6),
    }
}
