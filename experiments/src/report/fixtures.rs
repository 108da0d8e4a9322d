//! Records whose every figure can be worked out by hand.

use spraynet_files::results::*;
use spraynet_transport::units::{Duration, Rate};

use super::Digest;

const BINS: u64 = 100;

/// Four flows end at the quarters of the run, and so does the work of a quarter of the uplinks.
pub(super) struct Sketch<'a> {
    pub(super) lb: &'a str,
    pub(super) end_us: u64,
    /// In each of two tiers.
    pub(super) uplinks: u64,
    /// How many of the flows finish.
    pub(super) finished: u64,
}

impl<'a> Sketch<'a> {
    pub(super) fn of(lb: &'a str, end_us: u64) -> Self {
        Self { lb, end_us, uplinks: 8, finished: 4 }
    }
}

pub(super) fn record(sketch: &Sketch) -> Record {
    let elapsed = Duration::from_micros(sketch.end_us);
    let status = if sketch.finished == 4 { Status::Ok } else { Status::Failed };
    let (run, backend, lb, cc) = ("run".into(), "sim".into(), sketch.lb.into(), "nscc".into());
    let summary = Summary {
        run,
        backend,
        lb,
        cc,
        status,
        elapsed_us: elapsed.as_micros(),
        ..Summary::default()
    };
    let mut record = Record { summary, ..Record::default() };
    record.series.bin = elapsed / BINS;

    let mut tally = FlowTally::new(vec![Job::default()], 10);
    for quarters in 1..=4 {
        let fct = (quarters <= sketch.finished).then(|| elapsed * quarters / 4);
        let (start, ideal) = (Some(Duration::ZERO), Duration::from_micros(50));
        tally.add(Flow { start, fct, ideal, ..Flow::default() });
        let path = |path| PathUse { path, bytes: path.into(), ..PathUse::default() };
        let (src, dst, paths) = (Some(quarters as u32), Some(0), (0..=4).map(path).collect());
        record.connections.push(Connection { src, dst, paths, ..Connection::default() });
    }
    tally.finish(&mut record, "cap");

    for (tier, from, to) in [(1, "leaf", "spine"), (2, "spine", "core")] {
        for index in 0..sketch.uplinks {
            let ends = [format!("{from}{index}"), format!("{to}0")];
            add_link(&mut record, ends, Some(tier), index % 4 + 1, 40_000);
        }
    }
    add_link(&mut record, ["leaf0".into(), "host0".into()], None, 4, 90_000);
    record
}

fn add_link(
    record: &mut Record,
    [from, to]: [String; 2],
    uplink_tier: Option<u8>,
    quarters: u64,
    peak_queue: u64,
) {
    let (rate, busy_bins) = (Rate::from_gbps(100), BINS * quarters / 4);
    let per_bin = rate.bytes_in(record.series.bin);
    record.series.links.push(LinkSeries {
        link: record.links.len(),
        bytes: vec![per_bin; busy_bins as usize],
        peak_queue: vec![peak_queue; busy_bins as usize],
    });
    let (bytes, [drops, marks, trims]) = (per_bin * busy_bins, [0; 3]);
    record.links.push(Link {
        from,
        to,
        parallel: 1,
        rate,
        uplink_tier,
        bytes,
        drops,
        marks,
        trims,
        peak_queue,
        paused: Duration::ZERO,
    });
}

/// Four bins of 100 µs, in which path `n` carries 1 Gb/s with a round trip of `10 + n` µs.
/// Path 2 loses all that it is given in the third, and is then left alone.
pub(super) fn dying_path(paths: u32) -> Connection {
    let healthy = |path| {
        let rtt = Some(Duration::from_micros(10 + u64::from(path)));
        PathUse { path, bytes: 12_500, rtt, ..PathUse::default() }
    };
    let cell = |bin, path| match (bin, path) {
        (2, 2) => Some((bin, PathUse { rtt: None, retransmits: 9, ..healthy(path) })),
        (3, 2) => None,
        _ => Some((bin, healthy(path))),
    };
    let total = |path| match path {
        2 => PathUse { bytes: 37_500, retransmits: 9, ..healthy(path) },
        _ => PathUse { bytes: 50_000, ..healthy(path) },
    };
    Connection {
        paths: (0..paths).map(total).collect(),
        bin_us: 100,
        series: (0..4).flat_map(|bin| (0..paths).filter_map(move |path| cell(bin, path))).collect(),
        ..Connection::default()
    }
}

/// A process of a real job with one such connection.
pub(super) fn process(job: &str, rank: u32, started_unix_s: f64) -> Record {
    let process =
        Process { job: job.into(), rank: Some(rank), started_unix_s, ..Process::default() };
    let summary = Summary {
        run: "process".into(),
        elapsed_us: 400.0,
        process: Some(process),
        ..Summary::default()
    };
    Record { summary, connections: vec![dying_path(4)], ..Record::default() }
}

pub(super) fn digest(sketch: &Sketch) -> Digest {
    Digest::of(&record(sketch))
}

/// Every combination. A megabyte takes `ecmp` 800 µs and the others 200 µs.
pub(super) fn sweep(balancers: &[&str], sizes: u64, seeds: u64) -> Vec<Digest> {
    let mut runs = Vec::new();
    for &lb in balancers {
        for (size, seed) in (1..=sizes).flat_map(|size| (1..=seeds).map(move |seed| (size, seed))) {
            let mut run = digest(&Sketch::of(lb, size * if lb == "ecmp" { 800 } else { 200 }));
            let swept = &mut run.summary.swept;
            swept.push(("transport.lb".into(), lb.into()));
            swept.extend((sizes > 1).then(|| ("workload.size".into(), format!("{size}MB"))));
            swept.extend((seeds > 1).then(|| ("seed".into(), seed.to_string())));
            runs.push(run);
        }
    }
    runs
}
