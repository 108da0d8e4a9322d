//! Which algorithm serves a call: by MSCCL's static rules, and by a table of what was fastest.

mod catalog;
mod coverage;
mod curves;
mod pick;
mod rules;
mod table;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use catalog::{Catalog, Entry, Skipped};
pub use coverage::{Coverage, Stretch};
pub use curves::Curves;
pub use pick::{Method, Pick, Setting};
pub use rules::{Call, Mismatch};
pub use table::{Range, Table, Tuning};

use crate::ParseError;

/// Far above the largest algorithm that MSCCL's limits allow on one host.
const LARGEST_FILE: u64 = 256 << 20;

fn read_bytes(path: &Path) -> Result<Vec<u8>, ParseError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= LARGEST_FILE => Ok(bytes),
        Ok(_) => Err(ParseError::in_file("it is larger than the limit of 256MiB")),
        Err(error) => Err(ParseError::in_file(format!("it cannot be read: {error}"))),
    }
}

/// `error` with its file and line before it.
fn located(path: &Path, error: &ParseError) -> String {
    let line = error.line.map(|line| format!(", line {line}")).unwrap_or_default();
    format!("{}{line}: {error}", path.display())
}
