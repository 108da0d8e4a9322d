//! The datapaths beside the kernel's TCP and bare AF_XDP, on one veth pair. `docs/perf.md` gives the
//! method. It needs root and two cores:
//!
//!     cargo bench -p spraynet-tests --features xdp --bench datapath [-- [PART]... [FLAGS OF PERF]]

mod baselines;
mod engines;
mod paths;
mod rounds;

use std::process::ExitCode;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use rounds::{Series, in_turns};
use spraynet_datapath::Io;
use spraynet_tests::Pair;

const ROUNDS: usize = 19;
const STREAM_TIME: Duration = Duration::from_millis(300);
const PINGPONG_TIME: Duration = Duration::from_millis(100);
const WARMUP: Duration = Duration::from_millis(50);
const SMALL_MESSAGE: usize = 64;
const MTU: u32 = 1500;
const SENDER: usize = 0;
const RECEIVER: usize = 1;

/// The veth pair, and a core for each side.
struct Bench {
    pair: Pair,
    cores: [usize; 2],
    /// Passed on to `spraynet perf`.
    flags: Vec<String>,
}

impl Bench {
    /// Runs `work` in the namespace of `side`, on its core. Threads and processes inherit both.
    fn on<T: Send>(&self, side: usize, work: impl FnOnce() -> T + Send) -> T {
        self.pair.sides[side].enter(|| {
            let mut core = CpuSet::new();
            core.set(self.cores[side]).unwrap();
            sched_setaffinity(Pid::from_raw(0), &core).unwrap();
            work()
        })
    }

    /// Runs both sides at once.
    fn on_both<S: Send, R: Send>(
        &self,
        sender: impl FnOnce() -> S + Send,
        receiver: impl FnOnce() -> R + Send,
    ) -> (S, R) {
        std::thread::scope(|scope| {
            let receiver = scope.spawn(|| self.on(RECEIVER, receiver));
            (self.on(SENDER, sender), receiver.join().unwrap())
        })
    }
}

/// Measures, prints, and returns whether its targets are met.
type Part = fn(&Bench) -> bool;

const PARTS: [(&str, Part); 5] = [
    ("udp", udp_stream),
    ("paths", path_changes),
    ("xdp", xdp_stream),
    ("trip", round_trip),
    ("idle", idle),
];

fn main() -> ExitCode {
    let mut chosen: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let flags = chosen.split_off(chosen.iter().take_while(|it| !it.starts_with('-')).count());
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|it| !names.contains(&it.as_str())) {
        eprintln!("There is no part `{unknown}`. The parts are {}.", names.join(", "));
        return ExitCode::from(2);
    }
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cores: Vec<_> = (0..CpuSet::count()).filter(|&it| allowed.is_set(it).unwrap()).collect();
    let (Some(pair), &[first, second, ..]) = (Pair::new(1, MTU), cores.as_slice()) else {
        eprintln!("This benchmark needs root and two cores.");
        return ExitCode::from(2);
    };
    let bench = Bench { pair, cores: [first, second], flags };
    spraynet_tests::binary();

    let mut are_met = true;
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            are_met &= part(&bench);
            println!();
        }
    }
    if are_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn udp_stream(bench: &Bench) -> bool {
    let [small, udp, large] = in_turns(
        "Stream, Gb/s",
        [&|| baselines::tcp_stream(bench, 128 << 10), &|| engines::stream(bench, Io::Udp), &|| {
            baselines::tcp_stream(bench, 1 << 20)
        }],
    );
    let [slower, faster] =
        if small.median() < large.median() { [&small, &large] } else { [&large, &small] };
    ratio("UDP stream / the slower TCP", udp.over(slower), Any);
    ratio("UDP stream / the faster TCP", udp.over(faster), AtLeast(0.8))
}

fn path_changes(bench: &Bench) -> bool {
    let runs = paths::runs(bench);
    println!(
        "On the wire, {} MB of the UDP stream came from {} source ports, and changed port {} times.",
        runs.bytes / 1_000_000,
        runs.ports,
        runs.count - 1,
    );
    let mean = runs.bytes as f64 / runs.count as f64 / 1024.0;
    figure("KiB in a row on one path, mean", mean, AtMost(64.0))
        & figure("KiB in a row on one path, p99", runs.p99 as f64 / 1024.0, AtMost(64.0))
        & figure("KiB in a row on one path, most", runs.longest as f64 / 1024.0, Any)
}

fn xdp_stream(bench: &Bench) -> bool {
    let [bare, xdp] = in_turns(
        "Stream, Gb/s",
        [&|| baselines::bare_xdp_stream(bench), &|| engines::stream(bench, Io::Xdp)],
    );
    ratio("AF_XDP stream / bare AF_XDP", xdp.over(&bare), AtLeast(0.7))
}

fn round_trip(bench: &Bench) -> bool {
    let [udp, tcp, xdp] = in_turns(
        "Round trip, µs",
        [&|| engines::round_trip(bench, Io::Udp), &|| baselines::tcp_round_trip(bench), &|| {
            engines::round_trip(bench, Io::Xdp)
        }],
    );
    ratio("UDP round trip / TCP's", udp.over(&tcp), Any);
    ratio("AF_XDP round trip / TCP's", xdp.over(&tcp), Below(1.0))
}

fn idle(bench: &Bench) -> bool {
    let percent = |io| 100.0 * engines::idle_cores(bench, io);
    figure("two idle UDP ends, % of a core", percent(Io::Udp), Below(1.0))
        & figure("two idle AF_XDP ends, % of a core", percent(Io::Xdp), Below(1.0))
}

use Target::*;

enum Target {
    AtLeast(f64),
    AtMost(f64),
    Below(f64),
    Any,
}

impl Target {
    /// Ends a line with the verdict, and returns whether `value` meets the target.
    fn judge(self, value: f64) -> bool {
        let (words, limit, is_met) = match self {
            AtLeast(limit) => ("at least", limit, value >= limit),
            AtMost(limit) => ("at most", limit, value <= limit),
            Below(limit) => ("below", limit, value < limit),
            Any => {
                println!();
                return true;
            }
        };
        println!("  {words} {limit}: {}", if is_met { "met" } else { "MISSED" });
        is_met
    }
}

fn figure(name: &str, value: f64, target: Target) -> bool {
    print!("{name:<34} {value:7.2}");
    target.judge(value)
}

fn ratio(name: &str, ratios: Series, target: Target) -> bool {
    print!("{name:<34} {ratios}");
    target.judge(ratios.median())
}
