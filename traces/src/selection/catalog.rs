//! A folder of MSCCL algorithms.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustc_hash::FxHashMap;

use super::{Call, Pick, Table, located, read_bytes};
use crate::ParseError;
use crate::msccl::{Header, parse_header};

/// The files of one folder, sorted bytewise by name.
#[derive(Debug, Default)]
pub struct Catalog {
    entries: Vec<Entry>,
    /// For each collective and number of ranks, its entries in order.
    groups: FxHashMap<(&'static str, u32), Vec<usize>>,
}

/// One algorithm.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Of the file.
    pub name: String,
    /// The folder and the name.
    pub path: PathBuf,
    /// What selects it.
    pub header: Header,
    /// What it has that we read, and the executor does not.
    pub unloadable: Option<&'static str>,
}

/// A file that is no usable algorithm.
#[derive(Debug, thiserror::Error)]
#[error("skipping {}", located(path, cause))]
pub struct Skipped {
    path: PathBuf,
    cause: ParseError,
}

impl Catalog {
    /// Reads every file and link in `folder`, whatever its suffix, and nothing below it.
    pub fn read(folder: &Path) -> io::Result<(Self, Vec<Skipped>)> {
        let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
        let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
        // A link that leads nowhere stays, to be reported.
        paths.retain(|path| path.metadata().ok().is_none_or(|it| it.is_file()));
        paths.sort();
        let (mut entries, mut skipped) = (Vec::new(), Vec::new());
        for path in paths {
            match read_bytes(&path).and_then(|bytes| Entry::parse(&path, &bytes)) {
                Ok(entry) => entries.push(entry),
                Err(cause) => skipped.push(Skipped { path, cause }),
            }
        }
        Ok((Self::new(entries), skipped))
    }

    /// Earlier entries win ties.
    pub fn new(entries: Vec<Entry>) -> Self {
        let mut groups = FxHashMap::<_, Vec<_>>::default();
        for (index, Entry { header, .. }) in entries.iter().enumerate() {
            groups.entry((header.collective, header.ranks)).or_default().push(index);
        }
        Self { entries, groups }
    }

    /// In the order that breaks ties.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The index of the entry that serves `call`, or `None` for plain NCCL.
    pub fn select(&self, call: &Call, table: Option<&Table>) -> Option<usize> {
        let group = self.groups.get(&(call.collective, call.ranks))?.iter().copied();
        let mut serving = group.filter(|&it| call.mismatch(&self.entries[it].header).is_none());
        for pick in table.map_or(&[][..], |table| table.picks_for(call)) {
            match pick {
                Pick::File(name) => {
                    if let Some(found) = serving.clone().find(|&it| self.entries[it].name == *name)
                    {
                        return Some(found);
                    }
                }
                Pick::BuiltIn(setting) if setting.is_in_nccl() => return None,
                Pick::BuiltIn(_) => {}
            }
        }
        serving.next()
    }
}

impl Entry {
    /// From the content of the file at `path`.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, ParseError> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let header = parse_header(&text)?;
        if header.is_old_dialect {
            let cause = "it is of the old dialect, which MSCCL's executors reject";
            return Err(ParseError::in_file(format!(
                "{cause}; give <algo> outofplace, minBytes and maxBytes"
            )));
        }
        let faults = [
            (encoding_rs::Encoding::for_bom(bytes).is_some(), "a byte order mark"),
            (text.contains("<?xml"), "an <?xml declaration"),
            (text.contains("\t<"), "tabs for indentation"),
        ];
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            path: path.to_owned(),
            header,
            unloadable: faults.into_iter().find_map(|(has, what)| has.then_some(what)),
        })
    }
}
