//! `spraynet run`: check every run, make the folder, run them, and report.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::thread;

use clap::{Args, ValueEnum};
use rayon::iter::{ParallelBridge, ParallelIterator};
use spraynet_files::config::{Assignment, Node, Problem, Severity};
use spraynet_files::results::{ResultFolder, Status, claim_new_folder, run_id};
use spraynet_transport::Registry;

use super::examples::Example;
use super::interrupt::Interrupt;
use super::progress::Progress;
use super::{Failure, console};
use crate::backend::{self, Backend, Cluster};
use crate::experiment::{Builder, Format, read_input};
use crate::report::{self, Digest};
use crate::sweep::Sweep;

#[derive(Args)]
pub(super) struct Options {
    /// A TOML or JSON file, or the name of a shipped example
    config: PathBuf,
    /// The result folder [default: results/NAME, or results/NAME-2 if that is taken, and so on]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Change a key of the config, as in --set transport.lb=reps
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// What carries the packets
    #[arg(long, value_enum, ignore_case = true, default_value_t = Kind::Sim)]
    backend: Kind,
    /// The most simulations at a time [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Replace the results that the folder already holds
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    formats: report::Formats,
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
    let (name, config) = load(&options.config)?;
    let sets = options.set.iter().map(|set| Assignment::parse("--set", set));
    let sweep = Sweep::new(config, &sets.collect::<Result<Vec<_>, _>>()?)?;
    let builder = backend.builder(registry);
    let mut warned = HashSet::new();
    for warning in sweep.check(|config| Ok(backend.build(&builder, config)?.warnings))? {
        console::complain(&warning, Severity::Warning);
        warned.insert(warning.cause().to_owned());
    }

    let exporter = options.formats.exporter()?;
    backend.prepare()?;
    let interrupt = Interrupt::listen().map_err(unfinished)?;
    let folder = open_folder(options.out.as_deref(), options.force, &name)?;
    let inputs = builder.input_files();
    let inputs: Vec<_> = inputs.iter().map(|(name, file)| (name.as_str(), file.text())).collect();
    folder.write_inputs(&inputs, None).map_err(unfinished)?;
    let runner =
        Runner { backend: &backend, sweep: &sweep, builder: &builder, folder: &folder, interrupt };
    let (digests, error) = runner.run_all(options.threads)?;

    let saved = report::save_report(&folder, &name, &digests).map_err(unfinished);
    let table = (!digests.is_empty()).then(|| report::table(&digests) + &what_ran(&digests));
    let printed = console::print(&table.unwrap_or_default());
    tell_problems(&digests, warned);
    error.map_or(Ok(()), Err)?;
    console::print(&format!("\nReport: {}\n", saved?.display())).and(printed)?;
    exporter.export(&folder).map_err(Failure::Unfinished)?;
    verdict(&digests, sweep.runs())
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

pub(super) fn open_folder(
    out: Option<&Path>,
    force: bool,
    name: &str,
) -> Result<ResultFolder, Problem> {
    let results = Path::new("results");
    let path = match out {
        Some(out) => out.to_owned(),
        None if force => results.join(name),
        None => claim_new_folder(results, name).map_err(|error| {
            Problem::new(format!("cannot make a folder in `{}`: {error}", results.display()))
                .cure("name another place with --out")
        })?,
    };
    ResultFolder::create(&path, force).map_err(Problem::new)
}

struct Runner<'a> {
    backend: &'a Backend,
    sweep: &'a Sweep,
    builder: &'a Builder<'a>,
    folder: &'a ResultFolder,
    interrupt: Interrupt,
}

impl Runner<'_> {
    /// The runs that were stored, in the sweep's order, and the first failure to store one.
    fn run_all(
        &self,
        threads: Option<NonZeroUsize>,
    ) -> Result<(Vec<Digest>, Option<Failure>), Failure> {
        let runs = self.sweep.runs();
        let threads = threads.or(thread::available_parallelism().ok()).map_or(1, usize::from);
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.min(self.backend.most_at_once()))
            .build();
        let progress = Progress::new(runs);
        // However early the interrupt, there is one run to report.
        let wanted = (0..runs).take_while(|&index| index == 0 || !self.interrupt.is_requested());
        let mut ended: Vec<_> = pool.map_err(unfinished)?.install(|| {
            wanted.par_bridge().map(|index| (index, self.run_one(index, &progress))).collect()
        });
        ended.sort_by_key(|&(index, _)| index);
        let (mut digests, mut first_failure) = (Vec::new(), None);
        for (_, result) in ended {
            match result {
                Ok(digest) => digests.push(digest),
                Err(problem) => _ = first_failure.get_or_insert(Failure::Unfinished(problem)),
            }
        }
        Ok((digests, first_failure))
    }

    fn run_one(&self, index: usize, progress: &Progress) -> Result<Digest, Problem> {
        let point = self.sweep.point(index)?;
        let mut progress = progress.start_run();
        let threads = (rayon::current_num_threads() / (self.sweep.runs() - index)).max(1);
        let mut record = self.backend.run_on(threads, self.builder, &point.config, |share| {
            progress.reach(share);
            match self.interrupt.is_requested() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })?;
        record.summary.run = run_id(index, self.sweep.runs(), &point.swept);
        record.summary.swept = point.swept;
        record.summary.cases_compete = self.sweep.cases_compete();
        let digest = report::save_run(self.folder, &record).map_err(Problem::new);
        if !self.interrupt.is_requested() {
            progress.finish();
        }
        digest
    }
}

/// A line that says what carried real packets.
fn what_ran(digests: &[Digest]) -> String {
    let datapaths = || digests.iter().filter_map(|digest| digest.summary.datapath.as_ref());
    let modes: BTreeSet<_> = datapaths().flat_map(|it| &it.modes).map(String::as_str).collect();
    if modes.is_empty() {
        return String::new();
    }
    let share = datapaths().filter_map(|it| it.fast_path_share).reduce(f64::min);
    let share = share.map(|share| format!(", {:.1}% or more on the fast path", 100.0 * share));
    let bytes: u64 = datapaths().map(|it| it.verified_bytes).sum();
    let (modes, share) = (Vec::from_iter(modes).join(" and "), share.unwrap_or_default());
    format!("\nReal packets: {modes}{share}. {bytes} bytes were verified.\n")
}

/// Tells why runs failed, and the warnings that are not among those `warned` of already.
fn tell_problems(digests: &[Digest], mut warned: HashSet<String>) {
    const MOST_RUNS: usize = 5;
    const MOST_LINES: usize = 10;
    let summaries = || digests.iter().map(|digest| &digest.summary);
    let warnings = summaries().flat_map(|summary| &summary.warnings);
    for warning in warnings.filter(|&warning| warned.insert(warning.clone())).take(MOST_LINES) {
        console::complain(&Problem::new(warning), Severity::Warning);
    }
    for summary in summaries().filter(|summary| summary.status == Status::Failed).take(MOST_RUNS) {
        let (flows, run) = (summary.figures.flows, &summary.run);
        let stuck = flows - summary.figures.completed;
        let cause = match stuck {
            0 => format!("runs/{run} failed"),
            _ => format!("runs/{run}: {stuck} of {flows} flows did not finish"),
        };
        let mut problem =
            summary.problems.iter().take(MOST_LINES).fold(Problem::new(cause), Problem::note);
        if summary.problems.len() > MOST_LINES {
            problem = problem.note("and more, in the run's summary.json and flows.csv");
        }
        console::complain(&problem, Severity::Error);
    }
}

fn verdict(digests: &[Digest], runs: usize) -> Result<(), Failure> {
    let with = |status| digests.iter().filter(|digest| digest.summary.status == status).count();
    let counts = [
        (with(Status::Failed), "failed"),
        (with(Status::Partial), "interrupted and stored as `partial`"),
        (runs - digests.len(), "not started"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
    if counts.is_empty() {
        return Ok(());
    }
    Err(unfinished(format!("{} of {runs} runs finished: {}", with(Status::Ok), counts.join(", "))))
}
