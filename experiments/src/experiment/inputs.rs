//! The files that configs name. Each is read once, however many runs use it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use spraynet_files::config::{Node, Problem, Source};
use spraynet_files::results::ResultFolder;
use spraynet_traces::ParseError;
use spraynet_transport::units::Bytes;

pub(super) use super::formats::Format;
use super::rank_files;

/// Room for a matrix of the most flows that one may have.
pub(super) const LARGEST_INPUT: Bytes = Bytes(1 << 30);

/// A file, or all files of a trace, and a name for a copy.
pub(crate) fn read_input(path: &Path) -> Result<(Arc<Source>, String), Problem> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    rank_files::read(path)?.map_or_else(|| Ok((Source::read(path, LARGEST_INPUT)?, name)), Ok)
}

/// Shows a reader's error in its file.
pub(crate) fn in_file(source: &Arc<Source>, error: ParseError) -> Problem {
    let place = error.line.map_or_else(|| source.whole(), |line| source.line(line));
    Problem::new(error).at(&place)
}

/// A reader's warnings, which name their lines but not their file.
pub(crate) fn warnings_of(source: &Source, warnings: &[String]) -> Vec<Problem> {
    warnings.iter().map(|warning| Problem::new(format!("{}, {warning}", source.name()))).collect()
}

#[derive(Clone)]
pub(super) struct Input {
    pub(super) source: Arc<Source>,
    /// The name of its copy in the result folder, which no other input has.
    pub(super) name: String,
    pub(super) format: Format,
}

impl Input {
    fn new(source: Arc<Source>, name: String) -> Self {
        Self { format: Format::of(&source), source, name }
    }

    /// How a stored config names it.
    pub(super) fn stored_path(&self) -> PathBuf {
        ResultFolder::input_from_run(&self.name)
    }
}

#[derive(Default)]
pub(super) struct Inputs(Mutex<HashMap<PathBuf, Input>>);

impl Inputs {
    /// Files by name and text, found under the paths that stored configs give them.
    pub(super) fn stored(files: &[(String, String)]) -> Self {
        let entry = |(name, text): &(String, String)| {
            let input = Input::new(Source::from_text(name, text), name.clone());
            (input.stored_path(), input)
        };
        Self(Mutex::new(files.iter().map(entry).collect()))
    }

    /// The file at `path`, which is the value of the key that takes `format`. It may be of any
    /// format that the key takes. One that is not recognized is left to the reader of `format`.
    pub(super) fn open(&self, tree: &Node, path: &Path, format: Format) -> Result<Input, Problem> {
        let key = format.key().expect("a config names no other config");
        let place = tree.place_of(key);
        let path = place.resolve(path);
        let identity = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
        let mut inputs = self.0.lock().expect("no reader panics");
        let input = match inputs.get(&path).or(inputs.get(&identity)) {
            Some(input) => input.clone(),
            None => {
                let (source, name) = read_input(&path).map_err(|problem| {
                    let start =
                        if place.is_argument() { "working directory" } else { "config's folder" };
                    problem.at(place).note(format!("a relative path starts from the {start}"))
                })?;
                let input = Input::new(source, free_name(name, &inputs));
                inputs.insert(identity, input.clone());
                input
            }
        };
        match input.format {
            Format::Config => Ok(Input { format, ..input }),
            found if found.key() == Some(key) => Ok(input),
            found => {
                let (name, noun) = (input.source.name(), found.noun());
                let problem = Problem::new(format!("`{name}` is {noun}, not {}", format.noun()));
                Err(problem.at(place).cure(match found.key() {
                    Some(its_key) => format!("give it as {its_key}"),
                    None => "`spraynet inspect` shows what it holds".to_owned(),
                }))
            }
        }
    }

    /// Each file's stored name and content.
    pub(super) fn all(&self) -> Vec<(String, Arc<Source>)> {
        let inputs = self.0.lock().expect("no reader panics");
        let mut all: Vec<_> =
            inputs.values().map(|input| (input.name.clone(), input.source.clone())).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }
}

/// The file's own name if it is free, so that running a stored config stores the same config.
fn free_name(own: String, inputs: &HashMap<PathBuf, Input>) -> String {
    // Some file systems ignore letter case.
    let is_taken = |name: &str| inputs.values().any(|input| input.name.eq_ignore_ascii_case(name));
    let (mut name, mut number) = (own.clone(), 1);
    while is_taken(&name) {
        number += 1;
        name = format!("{number}-{own}");
    }
    name
}

/// Values that are costly to make, shared by the runs of a sweep. A key spells out all that
/// its value depends on.
pub(super) struct Memo<V>(Mutex<HashMap<String, V>>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Memo<V> {
    pub(super) fn get<E>(&self, key: String, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let mut values = self.0.lock().expect("no maker panics");
        if let Some(value) = values.get(&key) {
            return Ok(value.clone());
        }
        let value = make()?;
        values.insert(key, value.clone());
        Ok(value)
    }
}
