//! Loads GOAL and Chakra traces of 10^5 and of 10^6 operations, to show how the cost grows.
//!
//! `cargo bench --bench traces [-- GOAL|Chakra]`
//!
//! Each is a ring of 64 ranks that compute, send and receive in turn. `spraynet inspect` reads it,
//! pairs its messages and builds its schedule, as `run` does.

use std::fmt::Write;

use spraynet_tests::{Cost, Sandbox, chakra};

const RANKS: u64 = 64;
const REPEATS: usize = 2;

/// Writes a trace of this many rounds.
type Writer = fn(&Sandbox, u64);

fn main() {
    Cost::serve();
    println!("format  operations  CPU s  peak MB");
    let formats: [(&str, Writer); 2] = [("GOAL", write_goal), ("Chakra", write_chakra)];
    let chosen = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let is_chosen = |format: &str| chosen.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(format));
    for (format, write) in formats.into_iter().filter(|&(format, _)| is_chosen(format)) {
        let [small, large] = [100_000, 1_000_000].map(|operations: u64| {
            let sandbox = Sandbox::new();
            write(&sandbox, operations.div_ceil(3 * RANKS));
            let runs = (0..REPEATS).map(|_| Cost::of(&sandbox.command(&["inspect", "ring"])));
            let Cost { cpu_seconds, megabytes, .. } = runs.reduce(Cost::min).expect("it ran");
            let least = [cpu_seconds, megabytes];
            println!("{format:<7} {operations:>10} {:>6.3} {:>8.1}", least[0], least[1]);
            least
        });
        let [time, memory] = [0, 1].map(|figure| large[figure] / small[figure]);
        println!("{format:<7} {:>10} {time:>6.1} {memory:>8.1}", "ratio");
    }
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
