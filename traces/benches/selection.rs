//! The time of one selection from a loaded folder, beside a plain scan of all its files.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use spraynet_traces::selection::{Call, Catalog, Entry, Pick, Range, Table, Tuning};

const COLLECTIVES: [&str; 4] = ["allreduce", "allgather", "reducescatter", "alltoall"];
const RANKS: [u32; 8] = [2, 4, 8, 16, 32, 64, 128, 256];
/// For each collective and number of ranks. Each serves one doubling of the size.
const FILES: u32 = 24;
const ROUNDS: usize = 500;

fn main() {
    let (mut entries, mut tunings, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for (collective, ranks) in COLLECTIVES.into_iter().flat_map(|it| RANKS.map(|n| (it, n))) {
        let mut ranges = Vec::new();
        for power in 0..FILES {
            let (min_bytes, max_bytes) = (1024 << power, (2048 << power) - 1);
            let name = format!("{collective}-{ranks}-{power:02}.xml");
            let text = format!(
                "<algo proto='LL' nchannels='1' nchunksperloop='8' ngpus='{ranks}' coll='{collective}' \
                 inplace='1' outofplace='1' minBytes='{min_bytes}' maxBytes='{max_bytes}'/>"
            );
            entries.push(Entry::parse(Path::new(&name), text.as_bytes()).unwrap());
            ranges.push(Range { min_bytes, max_bytes, choices: vec![Pick::File(name)] });
            // The second count is odd, so most files refuse it.
            calls.extend([256 << power, (256 << power) + 1].map(|count| Call {
                collective,
                ranks,
                count,
                element_bytes: 4,
                scales: false,
                in_place: true,
            }));
        }
        tunings.push(Tuning { collective: collective.to_owned(), ranks, hosts: None, ranges });
    }
    let (catalog, table) = (Catalog::new(entries), Table::new(String::new(), tunings));
    let scan = |call: &Call| {
        catalog.entries().iter().position(|entry| call.mismatch(&entry.header).is_none())
    };
    assert!(calls.iter().all(|call| scan(call) == catalog.select(call, Some(&table))));

    let time = |select: &dyn Fn(&Call) -> Option<usize>| {
        let began = Instant::now();
        for call in (0..ROUNDS).flat_map(|_| &calls) {
            black_box(select(black_box(call)));
        }
        began.elapsed().as_secs_f64() * 1e9 / (ROUNDS * calls.len()) as f64
    };
    let baseline = time(&scan);
    println!("{} files\nscan of all files  {baseline:6.0} ns", catalog.entries().len());
    for (name, table) in [("static rules", None), ("with a table", Some(&table))] {
        let nanos = time(&|call| catalog.select(call, table));
        println!("{name:18} {nanos:6.0} ns, {:.1} times as fast", baseline / nanos);
    }
}
