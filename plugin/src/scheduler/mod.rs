//! MSCCL's scheduler: which file serves a call, and the executor's handle for it.

pub(crate) mod abi;
mod loader;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_int;
use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;

use spraynet_traces::selection::{Call, Catalog, Table};

use crate::failure::Code;
use crate::table;
use loader::Executor;

const FOLDER_VARIABLE: &str = "MSCCL_ALGO_DIR";
/// Beside the library.
const DEFAULT_FOLDER: &str = "msccl-algorithms";

/// An `ncclResult_t` other than success, and its cause.
type Refusal = (c_int, String);

fn misuse(cause: impl Display) -> Refusal {
    (Code::Misuse as c_int, cause.to_string())
}

/// The executor passes no logger.
fn warn(message: impl Display) {
    // In one write, since ranks share the stream. There is nowhere to report a failure to.
    let _ =
        std::io::stderr().write_all(format!("spraynet MSCCL scheduler: {message}\n").as_bytes());
}

/// Shared by the communicators of a process.
struct Scheduler {
    catalog: Catalog,
    table: Option<Table>,
    /// Calls of `init` that no `teardown` has answered.
    users: usize,
    /// By entry and rank.
    handles: BTreeMap<(usize, c_int), (c_int, Executor)>,
}

impl Scheduler {
    fn from_environment() -> Result<Self, Refusal> {
        let table = table::from_environment().map_err(misuse)?;
        let folder = folder()?;
        // The application may change its working directory before a file is loaded.
        let read = std::path::absolute(&folder).and_then(|folder| Catalog::read(&folder));
        let (all, skipped) = read.map_err(|error| {
            misuse(format!("cannot read {}: {error}; check {FOLDER_VARIABLE}", folder.display()))
        })?;
        skipped.into_iter().for_each(warn);
        let mut entries = all.entries().to_vec();
        entries.retain(|entry| {
            let path = entry.path.display();
            let tell = |it: &&str| warn(format!("skipping {path}: the executor cannot read {it}"));
            entry.unloadable.inspect(tell).is_none()
        });
        if entries.is_empty() {
            warn(format!("{} has no algorithm, so all calls are plain NCCL", folder.display()));
        }
        Ok(Self { catalog: Catalog::new(entries), table, users: 0, handles: BTreeMap::new() })
    }

    /// A file that fails to load fails the call: the executor reads only this rank's part of it, so
    /// the other ranks may be running it already.
    fn handle(&mut self, call: &Call, rank: c_int) -> Result<Option<c_int>, Refusal> {
        let Some(index) = self.catalog.select(call, self.table.as_ref()) else { return Ok(None) };
        let (handle, _) = match self.handles.entry((index, rank)) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(slot) => {
                let executor = Executor::find()?;
                slot.insert((executor.load(&self.catalog.entries()[index].path, rank)?, executor))
            }
        };
        Ok(Some(*handle))
    }

    /// All of them, even if one fails.
    fn unload(&mut self) -> Result<(), Refusal> {
        let handles = std::mem::take(&mut self.handles).into_values();
        let results: Vec<_> = handles.map(|(handle, executor)| executor.unload(handle)).collect();
        results.into_iter().collect()
    }
}

fn folder() -> Result<PathBuf, Refusal> {
    table::path_in(FOLDER_VARIABLE).map(Ok).unwrap_or_else(|| {
        let default = loader::own_path().with_file_name(DEFAULT_FOLDER);
        match default.is_dir() {
            true => Ok(default),
            false => Err(misuse(format!(
                "there is no folder of algorithms; set {FOLDER_VARIABLE}, or install them in {}",
                default.display()
            ))),
        }
    })
}
