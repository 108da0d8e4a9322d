//! The example `real-packets` on the emulated fabric, beside the simulator and arithmetic.
//!
//! `cargo bench --bench emulation [--features xdp] [-- spray|collide|dead]`

use spraynet_tests::{Results, Row, Sandbox};

const FLOWS: u32 = 4;
const SPINES: u32 = 4;
const FLOW_BYTES: f64 = 15e6;
/// A flow's payload at 100 Mb/s, with no headers.
const LINE_RATE_MS: f64 = FLOW_BYTES * 8.0 / 100e6 * 1e3;
const SPRAY: [&str; 2] = ["transport.lb=p2c-rtt", "sweep.seed=[1,2,3]"];
const DIES_AT_MS: f64 = 300.0;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let parts: [(&str, fn()); 3] = [("spray", spray), ("collide", collide), ("dead", dead)];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
            println!();
        }
    }
}

/// What `read` makes of each run.
fn run<T>(backend: &str, sets: &[&str], read: impl Fn(&Results, &Row) -> T) -> Vec<T> {
    let sandbox = Sandbox::new();
    let mut arguments = vec!["run", "real-packets", "--out", "out", "--backend", backend];
    arguments.extend(sets.iter().flat_map(|set| ["--set", set]));
    sandbox.spraynet(&arguments).exits(0);
    let results = Results::at(sandbox.path("out"));
    results.runs().iter().map(|run| read(&results, run)).collect()
}

fn slowest_ms(_: &Results, run: &Row) -> f64 {
    run.number("fct_max_us") / 1e3
}

/// The mean over the seeds of the slowest flow when spraying, and the worst.
fn sprayed(backend: &str, sets: &[&str]) -> (f64, f64) {
    let times = run(backend, &[&SPRAY, sets].concat(), slowest_ms);
    (mean(times.iter().copied()), times.into_iter().fold(0.0, f64::max))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

fn spray() {
    println!("p2c-rtt, 3 seeds   slowest flow   of line rate (worst seed)   simulated   error");
    let mut cases = vec![("udp", ["datapath.io=udp", "transport.mtu=4096"])];
    cases.extend(
        cfg!(feature = "xdp").then_some(("xdp", ["datapath.io=xdp", "transport.mtu=3328"])),
    );
    for (name, sets) in cases {
        let ((real, worst), (simulated, _)) = (sprayed("emu", &sets), sprayed("sim", &sets));
        let [share, least] = [real, worst].map(|time| 100.0 * LINE_RATE_MS / time);
        let error = 100.0 * (simulated / real - 1.0);
        println!(
            "{name:<18} {real:>9.0} ms {share:>16.1}% ({least:.1}%) {simulated:>11.0} ms {error:>+6.1}%"
        );
    }
}

/// With one path each, the slowest flow takes as many turns as share its spine.
fn collide() {
    println!("one path each   seed   flows on the fullest spine   predicted   slowest flow");
    for (name, io) in [("ecmp", "datapath.io=udp"), ("kernel TCP", "datapath.io=tcp")] {
        let sets = ["transport.lb=ecmp", "sweep.seed=[1,2,3,4,5,6]", io];
        let runs = run("emu", &sets, |results, run| {
            let links = results.table(run, "links.csv");
            let downlinks = links.iter().filter(|link| link.text("to") == "leaf1");
            let most = downlinks.map(|link| link.number("bytes")).fold(0.0, f64::max);
            ((most / FLOW_BYTES).round(), slowest_ms(results, run))
        });
        for (seed, (sharing, time)) in (1..).zip(&runs) {
            let predicted = sharing * LINE_RATE_MS;
            println!("{name:<15} {seed:>4} {sharing:>28} {predicted:>8.0} ms {time:>11.0} ms");
        }
        let share = mean(runs.iter().map(|(_, time)| 100.0 * LINE_RATE_MS / time));
        println!("{name}: {share:.0}% of line rate on average");
    }
    let fullest = |placement: u32| {
        let on = |spine| {
            (0..FLOWS).filter(|&flow| placement / SPINES.pow(flow) % SPINES == spine).count()
        };
        (0..SPINES).map(on).max().unwrap_or(1) as f64
    };
    let expected = mean((0..SPINES.pow(FLOWS)).map(|placement| 100.0 / fullest(placement)));
    println!("all ways to hash {FLOWS} flows onto {SPINES} spines: {expected:.0}% on average");
}

/// From its death on, three spines do the work of four.
fn dead() {
    println!("a spine dies silently                 healthy   with its share added   slowest flow");
    for (lb, cc) in [("trail", "ebb"), ("p2c-rtt", "cubic")] {
        let pair = [format!("transport.lb={lb}"), format!("transport.cc={cc}")];
        for backend in ["emu", "sim"] {
            let (healthy, _) = sprayed(backend, &[&pair[0], &pair[1]]);
            for at in [0.0, DIES_AT_MS] {
                let fault = format!("fault={{ switch = 'spine1', at = '{at}ms', down = true }}");
                let (time, _) = sprayed(backend, &[&pair[0], &pair[1], &fault]);
                let share = at + (healthy - at) * f64::from(SPINES) / f64::from(SPINES - 1);
                let case = format!("{lb} and {cc}, {backend}, at {at} ms");
                println!("{case:<34} {healthy:>7.0} ms {share:>19.0} ms {time:>11.0} ms");
            }
        }
    }
}
