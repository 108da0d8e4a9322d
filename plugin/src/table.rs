//! The tuning table that the tuner and the scheduler follow.

use std::path::PathBuf;

use spraynet_traces::selection::Table;

pub(crate) const VARIABLE: &str = "SPRAYNET_TABLE";

/// The path in an environment variable, unless it is unset or empty.
pub(crate) fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A table that cannot be read is an error: a rank that went on without it would choose otherwise
/// than its peers, and hang them.
pub(crate) fn from_environment() -> Result<Option<Table>, String> {
    let table = path_in(VARIABLE).map(|path| Table::read(&path)).transpose();
    table.map_err(|cause| format!("{VARIABLE}: {cause}"))
}
