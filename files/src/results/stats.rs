//! The folder in which one process of a real job keeps its record.

use std::path::{Path, PathBuf};

use super::folder::{at, write_marker};
use super::{FolderError, Process, Record, claim_new_folder, run_files, safe_name};

pub(super) const STATS_FORMAT: &str = "spraynet-stats";

/// A folder that no other process writes to.
#[derive(Debug)]
pub struct StatsFolder(PathBuf);

impl StatsFolder {
    /// Makes one in `parent`, such as `rank3-node1-pid4711`.
    pub fn create(parent: &Path, process: &Process) -> Result<Self, FolderError> {
        let rank = process.rank.map_or(String::new(), |rank| format!("rank{rank}"));
        let name = format!("{}-pid{}", safe_name(&format!("{rank} {}", process.host)), process.pid);
        // The process may change its working directory.
        let parent = std::path::absolute(parent).map_err(at(parent))?;
        let path = claim_new_folder(&parent, name.trim_start_matches('-')).map_err(at(&parent))?;
        write_marker(&path, STATS_FORMAT, &[], None)?;
        Ok(Self(path))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Replaces the record, one whole file at a time.
    pub fn write(&self, record: &Record) -> Result<(), FolderError> {
        run_files::write_all(&self.0, record)
    }
}
