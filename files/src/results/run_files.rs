//! The files of one run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::{pretty, write};
use super::{FolderError, Record, repetitions, table, tables};

pub(super) const CONFIG: &str = "config.json";
pub(super) const SUMMARY: &str = "summary.json";
pub(super) const FLOWS: &str = "flows.csv";
pub(super) const DISTRIBUTION: &str = "distribution.csv";
pub(super) const SLOWDOWNS: &str = "slowdowns.csv";
pub(super) const LINKS: &str = "links.csv";
pub(super) const LINK_BYTES: &str = "link_bytes.csv";
pub(super) const LINK_QUEUES: &str = "link_queues.csv";
pub(super) const PATHS: &str = "paths.csv";
pub(super) const PATH_SERIES: &str = "path_series.csv";
pub(super) const PUBLISHED: &str = "published.csv";
pub(super) const REPETITIONS: &str = "repetitions.csv";
pub(super) const TRACE: &str = "trace.pftrace";

type Table = (&'static str, fn(&Record) -> Vec<u8>);

/// Those of connections come first: a process of a real job has no others.
const TABLES: [Table; 9] = [
    (PATHS, tables::paths),
    (PATH_SERIES, tables::path_series),
    (PUBLISHED, tables::published),
    (FLOWS, tables::flows),
    (DISTRIBUTION, tables::distribution),
    (SLOWDOWNS, tables::slowdowns),
    (LINKS, tables::links),
    (LINK_BYTES, |record| tables::series(record, |link| &link.bytes)),
    (LINK_QUEUES, |record| tables::series(record, |link| &link.peak_queue)),
];
const CONNECTION_TABLES: usize = 3;

/// The part of `summary.json` that a reader of the tables needs.
#[derive(Deserialize, Serialize)]
pub(super) struct Contents {
    /// A table may have too few rows to show it.
    pub(super) link_bin_us: f64,
    /// How many links the series have a column for.
    pub(super) recorded_links: usize,
    /// By table. A table that was cut off between two rows is found by this.
    pub(super) rows: BTreeMap<String, usize>,
}

pub(super) fn names() -> Vec<&'static str> {
    TABLES.iter().map(|&(name, _)| name).chain([REPETITIONS, TRACE, CONFIG, SUMMARY]).collect()
}

/// `summary.json` comes last, so a run that has one has all its tables.
pub(super) fn write_all(folder: &Path, record: &Record) -> Result<(), FolderError> {
    write(folder, CONFIG, &pretty(&record.config))?;
    if !record.trace.is_empty() {
        write(folder, TRACE, &record.trace)?;
    }
    let mut contents = Contents {
        link_bin_us: record.series.bin.as_micros(),
        recorded_links: record.series.links.len(),
        rows: BTreeMap::new(),
    };
    let count = if record.summary.process.is_some() { CONNECTION_TABLES } else { TABLES.len() };
    let calls = (!record.calls.is_empty()).then_some::<Table>((REPETITIONS, repetitions::table));
    for &(name, table) in TABLES[..count].iter().chain(&calls) {
        let text = table(record);
        contents.rows.insert(name.to_owned(), table::rows(&text));
        write(folder, name, &text)?;
    }
    let mut summary = serde_json::json!(record.summary);
    summary["tables"] = serde_json::json!(contents);
    write(folder, SUMMARY, &pretty(&summary))
}
