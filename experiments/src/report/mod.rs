//! From records to the result folder, the terminal table and `report.html`.
//!
//! Call [`save_run`] as each run ends, from any thread, and keep its [`Digest`]. Then pass all
//! digests, in the sweep's order, to [`save_report`] and [`table`].

mod cases;
mod collectives;
mod comparison;
mod contest;
mod digest;
mod draw;
mod figures;
#[cfg(test)]
mod fixtures;
mod heat;
mod html;
mod jobs;
mod processes;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

use std::path::PathBuf;

pub(crate) use cases::SOURCE;
pub(crate) use digest::Digest;
pub(crate) use figures::crossovers;
use spraynet_files::results::{FigureFile, FolderError, Record, ResultFolder};
pub(crate) use text::{counted, fit, three_digits};

use cases::Selection;
use comparison::Comparison;
use figures::Figure;

/// Writes one run's folder, with its pictures.
pub(crate) fn save_run(folder: &ResultFolder, record: &Record) -> Result<Digest, FolderError> {
    let digest = Digest::of(record);
    let figures = figures::draw_all(&Selection::of(std::slice::from_ref(&digest)));
    folder.write_run(record, &files(&figures))?;
    Ok(digest)
}

/// Writes `results.csv`, `jobs.csv` and the report, and says where the report is.
///
/// `title` is the experiment's name, and may be any text.
pub(crate) fn save_report(
    folder: &ResultFolder,
    title: &str,
    runs: &[Digest],
) -> Result<PathBuf, FolderError> {
    folder.write_tables(&runs.iter().map(|run| &run.summary).collect::<Vec<_>>())?;
    let selection = Selection::of(runs);
    let figures = figures::draw_all(&selection);
    folder.write_report(&html::page(title, runs, &selection, &figures), &files(&figures))
}

/// The results of runs and of real jobs for a terminal, ending in a newline. Problems and warnings are not in it.
pub(crate) fn table(runs: &[Digest]) -> String {
    let (comparison, jobs) = (Comparison::of(runs), processes::jobs(runs));
    let of_runs = (jobs.is_empty() || !comparison.rows.is_empty()).then_some(comparison);
    let of_jobs = (!jobs.is_empty()).then(|| processes::table(&jobs));
    let of_collectives = collectives::sections(runs).into_iter().map(|(.., table)| table);
    of_runs
        .into_iter()
        .chain(self::jobs::table(runs))
        .chain(of_collectives)
        .chain(of_jobs)
        .map(terminal::render)
        .collect::<Vec<_>>()
        .join("\n")
}

fn files(figures: &[Figure]) -> Vec<(FigureFile, &str)> {
    figures.iter().map(|figure| (figure.file, figure.svg.as_str())).collect()
}
