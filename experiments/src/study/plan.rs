//! Checks every run, and notes what it depends on and how much memory it needs.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use spraynet_files::config::{Node, Problem};
use spraynet_files::results::{Manifest, Shard};

use super::Study;
use crate::backend::Backend;
use crate::config::Sizes;
use crate::experiment::Experiment;

/// Linkers put the notes right after the program headers.
const HEAD_OF_BINARY: u64 = 4096;
/// The type and the name of the ELF note that holds the linker's hash of the whole program.
const BUILD_ID: &[u8] = b"\x03\0\0\0GNU\0";

pub(crate) struct Plan {
    pub(crate) manifest: Manifest,
    /// Of the runs that the manifest's shard has.
    pub(crate) tasks: Vec<Task>,
    /// Each once.
    pub(crate) warnings: Vec<Problem>,
}

/// A run to do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Task {
    /// In the sweep.
    pub(crate) index: usize,
    /// Estimated, in bytes.
    pub(crate) memory: u64,
}

impl Study<'_> {
    /// A shard checks all runs too, so that every shard gives the input files the same names.
    pub(crate) fn plan(&self, shard: Option<Shard>) -> Result<Plan, Problem> {
        let binary = hash_of_binary()
            .map_err(|error| Problem::new(format!("cannot read this program's file: {error}")))?;
        let backend = self.backend.name().to_owned();
        let (mut files, mut hashes, mut memories) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut warnings = self.sweep.check(|config| {
            let experiment = self.backend.build(&self.builder, config)?;
            let mut used = Vec::new();
            for (name, file) in self.builder.take_used_files() {
                used.push(files.entry(name).or_insert_with(|| hash(file.text())).clone());
            }
            used.sort();
            hashes.push(hash((
                resolved(&experiment, config)?.to_string(),
                used,
                &backend,
                &binary,
            )));
            memories.push(match self.backend {
                Backend::Sim => experiment.scenario.memory_estimate(),
                Backend::Emu | Backend::Cluster(_) => 0,
            });
            Ok(experiment.warnings)
        })?;
        warnings.extend(self.twins());
        let manifest = Manifest {
            name: self.name.clone(),
            backend,
            binary,
            files,
            keys: self.sweep.swept(0).into_iter().map(|(key, _)| key).collect(),
            shard,
            runs: (0..hashes.len()).map(|index| self.run_name(index)).zip(hashes).collect(),
        };
        let tasks = manifest.own_runs().map(|index| Task { index, memory: memories[index] });
        Ok(Plan { tasks: tasks.collect(), manifest, warnings })
    }

    /// With real packets, a value that comes twice is a second measurement.
    fn twins(&self) -> Option<Problem> {
        let Backend::Sim = self.backend else { return None };
        let mut seen = HashMap::new();
        let [first, second] = (0..self.sweep.runs())
            .find_map(|index| Some([seen.insert(self.sweep.swept(index), index)?, index]))?
            .map(|index| self.run_name(index));
        let problem = Problem::new(format!("the runs {first} and {second} are the same"))
            .note("they count as two seeds, which makes confidence intervals too narrow");
        Some(problem.cure("give each value of a swept key once"))
    }
}

/// As `config.json` will have it.
pub(super) fn resolved(
    experiment: &Experiment,
    written: &Node,
) -> Result<serde_json::Value, Problem> {
    let mut config = experiment.config.to_json();
    Sizes::find(written)?.inspect(|sizes| sizes.restore(&mut config));
    Ok(config)
}

/// It may differ between builds, whose results are kept apart anyway.
fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Reading all of it would take as long as a small run.
fn hash_of_binary() -> io::Result<String> {
    let (mut file, mut bytes) = (File::open("/proc/self/exe")?, Vec::new());
    file.by_ref().take(HEAD_OF_BINARY).read_to_end(&mut bytes)?;
    if !bytes.windows(BUILD_ID.len()).any(|window| window == BUILD_ID) {
        file.read_to_end(&mut bytes)?;
    }
    Ok(hash((bytes, file.metadata()?.len())))
}
