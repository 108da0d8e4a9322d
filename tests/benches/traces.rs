//! Loads GOAL and Chakra traces of 10^5 and of 10^6 operations, to show how the cost grows.
//!
//! `cargo bench --bench traces [-- GOAL|Chakra]`
//!
//! Each is a ring of 64 ranks that compute, send and receive in turn. `spraynet inspect` reads it,
//! pairs its messages and builds its schedule, as `run` does.

use std::fmt::Write;
use std::process::{Command, Stdio};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use spraynet_tests::{Sandbox, binary, chakra};

const RANKS: u64 = 64;
const REPEATS: usize = 2;

/// Writes a trace of this many rounds.
type Writer = fn(&Sandbox, u64);

fn main() {
    if let [_, flag, program, path] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == "--measure"
    {
        return measure_child(program, path);
    }
    println!("format  operations  CPU s  peak MB");
    let formats: [(&str, Writer); 2] = [("GOAL", write_goal), ("Chakra", write_chakra)];
    let chosen = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let is_chosen = |format: &str| chosen.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(format));
    for (format, write) in formats.into_iter().filter(|&(format, _)| is_chosen(format)) {
        let [small, large] = [100_000, 1_000_000].map(|operations: u64| {
            let sandbox = Sandbox::new();
            write(&sandbox, operations.div_ceil(3 * RANKS));
            let runs = (0..REPEATS).map(|_| measure(&sandbox));
            let least = runs.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])]).expect("it ran");
            println!("{format:<7} {operations:>10} {:>6.3} {:>8.1}", least[0], least[1]);
            least
        });
        let [time, memory] = [0, 1].map(|figure| large[figure] / small[figure]);
        println!("{format:<7} {:>10} {time:>6.1} {memory:>8.1}", "ratio");
    }
}

/// Through a process of its own, since the peak memory of children is one figure for all of them.
fn measure(sandbox: &Sandbox) -> [f64; 2] {
    let mut command = Command::new(std::env::current_exe().expect("this program has a path"));
    command.arg("--measure").arg(binary()).arg(sandbox.path("ring"));
    let output = command.stderr(Stdio::inherit()).output().expect("this program starts");
    serde_json::from_slice(&output.stdout).expect("the trace was read")
}

fn measure_child(program: &str, path: &str) {
    let status = Command::new(program).args(["inspect", path]).stdout(Stdio::null()).status();
    assert!(status.expect("spraynet starts").success());
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("a valid request");
    let seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    println!("[{seconds}, {}]", usage.max_rss() as f64 * 1024.0 / 1e6);
}

fn neighbours(rank: u64) -> (u64, u64) {
    ((rank + RANKS - 1) % RANKS, (rank + 1) % RANKS)
}

fn write_goal(sandbox: &Sandbox, rounds: u64) {
    let mut text = format!("num_ranks {RANKS}\n");
    for rank in 0..RANKS {
        let (from, to) = neighbours(rank);
        text += &format!("rank {rank} {{\n");
        for n in 0..rounds {
            let operations = format!(
                "c{n}: calc 1000\ns{n}: send 4096b to {to} tag {n}\nr{n}: recv 4096b from {from} tag {n}"
            );
            let before = n.checked_sub(1).map(|last| format!("c{n} requires r{last}\n"));
            let relations = format!("s{n} requires c{n}\nr{n} requires c{n}\n");
            write!(text, "{operations}\n{relations}{}", before.unwrap_or_default())
                .expect("in memory");
        }
        text += "}\n";
    }
    sandbox.write("ring", text);
}

fn write_chakra(sandbox: &Sandbox, rounds: u64) {
    for rank in 0..RANKS {
        let (from, to) = neighbours(rank);
        let round = |n: u64| {
            let (id, size, tag) = (3 * n, ("comm_size", 4096), ("comm_tag", n));
            [
                chakra::node(id, chakra::COMPUTE, id.checked_sub(1), &[]),
                chakra::node(id + 1, chakra::SEND, Some(id), &[("comm_dst", to), size, tag]),
                chakra::node(id + 2, chakra::RECEIVE, Some(id), &[("comm_src", from), size, tag]),
            ]
        };
        sandbox.write(&format!("ring.{rank}.et"), chakra::file((0..rounds).flat_map(round)));
    }
}
