//! `spraynet run`: check every run, take the folder, do the runs that it lacks, and report.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use spraynet_files::config::{Node, Problem, Severity};
use spraynet_files::results::Shard;
use spraynet_transport::Registry;
use spraynet_transport::units::Bytes;

use super::destination::Destination;
use super::examples::Example;
use super::interrupt::Interrupt;
use super::tally::Tally;
use super::{Failure, console};
use crate::backend::{self, Backend, Cluster};
use crate::experiment::{Format, read_input};
use crate::report;
use crate::study::{Budget, Plan, Runner, Study};

/// What `run` and `submit` have in common.
#[derive(Args)]
pub(super) struct Subject {
    /// A TOML or JSON file, or the name of a shipped example
    config: PathBuf,
    /// Change a key of the config, as in --set transport.lb=reps
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    pub(super) destination: Destination,
    #[command(flatten)]
    pub(super) formats: report::Formats,
}

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    subject: Subject,
    /// What carries the packets
    #[arg(long, value_enum, ignore_case = true, default_value_t = Kind::Sim)]
    backend: Kind,
    /// The most threads, for all runs together [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The most memory for simulations at a time, such as 16GB [default: what is free]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// Do only every Nth run, from run I on. I counts from 0, and `report` merges the shards
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    /// The packet-level simulator
    Sim,
    /// Real packets through network namespaces on this machine
    Emu,
    /// Real hosts, each started by mpirun, srun or torchrun
    Cluster,
}

pub(super) fn run(options: &Options, registry: &Registry) -> Result<(), Failure> {
    let backend = match options.backend {
        Kind::Sim => Backend::Sim,
        Kind::Emu => Backend::Emu,
        Kind::Cluster => {
            let team = Cluster::launch()?.join().map_err(Failure::Unfinished)?;
            if team.rank > 0 {
                let interrupt = Interrupt::listen().map_err(unfinished)?;
                let served = backend::serve(team, registry, &|| interrupt.is_requested());
                return served.map_err(Failure::Unfinished);
            }
            Backend::Cluster(Cluster::lead(team, registry).map_err(unfinished)?.into())
        }
    };
    let exporter = options.subject.formats.exporter()?;
    let (study, plan) = options.subject.plan(backend, options.shard, registry)?;
    let budget = Budget::new(options.threads, options.memory);
    if let Some((task, why)) = plan.tasks.iter().find_map(|&it| Some((it, budget.refusal(it)?))) {
        let cure = "make it smaller, or raise --memory, whose default is what is free now";
        let name = study.run_name(task.index);
        return Err(Problem::new(format!("runs/{name} {why}")).cure(cure).into());
    }

    study.backend.prepare()?;
    budget.start_pool()?;
    let interrupt = Interrupt::listen().map_err(unfinished)?;
    let (folder, done, tasks) = options.subject.destination.resume(&study, &plan)?;
    let tally = Tally::new(done, tasks.len(), interrupt);
    Runner { study: &study, folder: &folder, listener: &tally }.run_all(&tasks, budget);
    let concluded = tally.finish().conclude(&folder, &plan.manifest, &plan.warnings);
    let exported = exporter.export(&folder).map_err(Failure::Unfinished);
    concluded.and(exported)
}

impl Subject {
    /// Checks every run, and warns of what is odd in them.
    pub(super) fn plan<'a>(
        &self,
        backend: Backend,
        shard: Option<Shard>,
        registry: &'a Registry,
    ) -> Result<(Study<'a>, Plan), Problem> {
        let study = Study::new(load(&self.config)?, &self.set, backend, registry)?;
        let plan = study.plan(shard)?;
        plan.warnings.iter().for_each(|warning| console::complain(warning, Severity::Warning));
        Ok((study, plan))
    }
}

pub(super) fn unfinished(error: impl std::fmt::Display) -> Failure {
    Failure::Unfinished(Problem::new(error))
}

/// The experiment's name and its config.
pub(super) fn load(path: &Path) -> Result<(String, Node), Problem> {
    let is_bare_word = path.components().count() == 1 && path.extension().is_none();
    if is_bare_word && !path.is_file() {
        let example = Example::find("config file or example", &path.to_string_lossy())?;
        return Ok((example.name.to_owned(), example.parse()?));
    }
    let (source, _) = read_input(path)?;
    let format = Format::of(&source);
    if format == Format::Config {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        return Ok((name.into_owned(), Node::parse(&source)?));
    }
    let name = source.name();
    let cure = match format.key() {
        Some(key) => format!("give it to a config: spraynet run permutation --set {key}={name}"),
        None => "`spraynet inspect` shows what it holds".to_owned(),
    };
    Err(Problem::new(format!("`{name}` is {}, not a config", format.noun())).cure(cure))
}
