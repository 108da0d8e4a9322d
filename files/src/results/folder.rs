//! The result folder. A file in it is either whole or absent, and nobody else's file is touched.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use serde_json::json;

use super::{FigureFile, Record, Summary, run_files, tables};

/// The version of the folder's layout and columns.
pub const FORMAT_VERSION: u32 = 1;

pub(super) const MARKER: &str = "spraynet.json";
pub(super) const RESULTS_FORMAT: &str = "spraynet-results";
pub(super) const RUNS: &str = "runs";
pub(super) const INPUTS: &str = "inputs";
pub(super) const RESULTS: &str = "results.csv";
const REPORT: &str = "report.html";

type SweepFile = (&'static str, fn(&[&Summary]) -> Vec<u8>);

const SWEEP_FILES: [SweepFile; 2] = [(RESULTS, tables::results), ("jobs.csv", tables::jobs)];

/// Why results cannot be stored.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    /// The folder holds earlier results.
    #[error("{0} already holds results; choose another --out, or replace them with --force")]
    HoldsResults(PathBuf),
    /// The folder holds something else, or is a file.
    #[error(
        "{0} exists and is not a result folder of spraynet; choose a new or empty folder with --out"
    )]
    Foreign(PathBuf),
    /// The system refused.
    #[error("cannot write {path}: {cause}")]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// Makes the folder `name` in `parent` or, if that is taken, `name-2` and so on.
///
/// Making the folder is the test for it, so processes started together get one each.
pub fn claim_new_folder(parent: &Path, name: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let (mut path, mut number) = (parent.join(name), 1);
    loop {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            made => return made.map(|()| path),
        }
        path = parent.join(format!("{name}-{number}"));
    }
}

/// A result folder that is being written. Threads may share it.
#[derive(Debug)]
pub struct ResultFolder {
    root: PathBuf,
}

impl ResultFolder {
    /// Makes the folder, or takes an empty one. With `force` it also takes one with earlier
    /// results, and removes those: only files with the names that spraynet writes.
    pub fn create(root: &Path, force: bool) -> Result<Self, FolderError> {
        if root.is_file() {
            return Err(FolderError::Foreign(root.to_owned()));
        }
        fs::create_dir_all(root).map_err(at(root))?;
        if fs::read_dir(root).map_err(at(root))?.next().is_some() {
            match (read_marker(root), force) {
                (Some(marker), true) => remove_results(root, &marker)?,
                (Some(_), false) => return Err(FolderError::HoldsResults(root.to_owned())),
                (None, _) => return Err(FolderError::Foreign(root.to_owned())),
            }
        }
        write_marker(root, RESULTS_FORMAT, &[])?;
        Ok(Self { root: root.to_owned() })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Stores copies of the files that the runs read, each a name and a text, so that the folder can
    /// be moved and its configs still run.
    pub fn write_inputs(&self, inputs: &[(&str, &str)]) -> Result<(), FolderError> {
        write_marker(
            &self.root,
            RESULTS_FORMAT,
            &inputs.iter().map(|&(name, _)| name).collect::<Vec<_>>(),
        )?;
        let folder = self.root.join(INPUTS);
        inputs.iter().try_for_each(|(name, text)| {
            fs::create_dir_all(&folder).map_err(at(&folder))?;
            write(&folder, name, text.as_bytes())
        })
    }

    /// How a run's `config.json` names one of the inputs.
    pub fn input_from_run(name: &str) -> PathBuf {
        ["..", "..", INPUTS, name].iter().collect()
    }

    /// Writes one run's folder: its pictures, config, tables and summary.
    pub fn write_run(
        &self,
        record: &Record,
        figures: &[(FigureFile, &str)],
    ) -> Result<(), FolderError> {
        let folder = self.root.join(RUNS).join(&record.summary.run);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        write_figures(&folder, figures)?;
        run_files::write_all(&folder, record)
    }

    /// Writes `results.csv` and `jobs.csv`, with the runs in this order.
    pub fn write_tables(&self, runs: &[&Summary]) -> Result<(), FolderError> {
        SWEEP_FILES.iter().try_for_each(|(name, contents)| write(&self.root, name, &contents(runs)))
    }

    /// Writes `report.html` and its pictures, and says where the report is.
    pub fn write_report(
        &self,
        html: &str,
        figures: &[(FigureFile, &str)],
    ) -> Result<PathBuf, FolderError> {
        write_figures(&self.root, figures)?;
        write(&self.root, REPORT, html.as_bytes())?;
        Ok(self.root.join(REPORT))
    }
}

pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> FolderError {
    move |cause| FolderError::Io { path: path.to_owned(), cause }
}

pub(super) fn pretty(value: &impl Serialize) -> Vec<u8> {
    let mut text = serde_json::to_vec_pretty(value).expect("all keys are text");
    text.push(b'\n');
    text
}

fn draft_name(name: &str) -> String {
    format!(".{name}.tmp")
}

pub(super) fn write(folder: &Path, name: &str, contents: &[u8]) -> Result<(), FolderError> {
    let (draft, path) = (folder.join(draft_name(name)), folder.join(name));
    let written = fs::write(&draft, contents).and_then(|()| fs::rename(&draft, &path));
    if written.is_err() {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
    }
    written.map_err(at(&path))
}

fn write_figures(folder: &Path, figures: &[(FigureFile, &str)]) -> Result<(), FolderError> {
    figures.iter().try_for_each(|(file, svg)| write(folder, file.name(), svg.as_bytes()))
}

pub(super) fn write_marker(root: &Path, format: &str, inputs: &[&str]) -> Result<(), FolderError> {
    let marker = json!({
        "format": format,
        "version": FORMAT_VERSION,
        "spraynet": env!("CARGO_PKG_VERSION"),
        "inputs": inputs,
    });
    write(root, MARKER, &pretty(&marker))
}

/// `None` if the folder is not one of ours.
fn read_marker(root: &Path) -> Option<serde_json::Value> {
    let marker: serde_json::Value =
        serde_json::from_slice(&fs::read(root.join(MARKER)).ok()?).ok()?;
    (marker["format"] == RESULTS_FORMAT).then_some(marker)
}

fn remove_inputs(root: &Path, marker: &serde_json::Value) -> Result<(), FolderError> {
    let folder = root.join(INPUTS);
    if folder.is_symlink() {
        return Err(FolderError::Foreign(folder));
    }
    let listed = marker["inputs"].as_array().into_iter().flatten();
    // A folder from elsewhere may list anything, so only the last part of a name counts.
    for name in listed.filter_map(|name| Path::new(name.as_str()?).file_name()) {
        let path = folder.join(name);
        tolerate(io::ErrorKind::NotFound, fs::remove_file(&path)).map_err(at(&path))?;
    }
    // It stays if it has other files.
    let _ = fs::remove_dir(&folder);
    Ok(())
}

fn remove_results(root: &Path, marker: &serde_json::Value) -> Result<(), FolderError> {
    remove_inputs(root, marker)?;
    remove_files(root, &SWEEP_FILES.map(|(name, _)| name))?;
    remove_files(root, &[REPORT])?;
    let runs = root.join(RUNS);
    if runs.is_symlink() {
        return Err(FolderError::Foreign(runs));
    }
    if !runs.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(&runs).map_err(at(&runs))? {
        let run = entry.map_err(at(&runs))?.path();
        if run.is_dir() && !run.is_symlink() {
            remove_files(&run, &run_files::names())?;
            tolerate(io::ErrorKind::DirectoryNotEmpty, fs::remove_dir(&run)).map_err(at(&run))?;
        }
    }
    Ok(())
}

/// Removes the named files and the pictures, with any drafts that a killed process left.
fn remove_files(folder: &Path, names: &[&str]) -> Result<(), FolderError> {
    for name in names.iter().copied().chain(FigureFile::ALL.iter().map(|it| it.name())) {
        for path in [folder.join(name), folder.join(draft_name(name))] {
            tolerate(io::ErrorKind::NotFound, fs::remove_file(&path)).map_err(at(&path))?;
        }
    }
    Ok(())
}

fn tolerate(kind: io::ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}
