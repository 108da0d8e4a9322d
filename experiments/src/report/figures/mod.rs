//! The figures. Each draws the selected runs, or nothing if none of them has its data.

mod bandwidth;
mod bars;
mod beside;
mod binned;
mod comparison;
mod completion;
mod crossovers;
mod curves;
mod fabric;
mod faults;
mod imbalance;
mod metric;
mod panels;
mod paths;
mod published;
mod queues;
mod rates;
mod sensitivity;
mod slowdowns;
mod timelines;
mod timings;
mod uplinks;
mod utilization;

pub(crate) use crossovers::crossovers;
use spraynet_files::results::{FigureFile, Summary};
pub(crate) use timings::{Stroke, Timing, timings};

use super::cases::Selection;
use super::collectives::is_one_of_sizes;
use super::knobs::Knob;

/// The columns that `Drawn::begin_row` fills.
const RUN: &str = "run policy scenario";

pub(super) struct Figure {
    pub(super) file: FigureFile,
    pub(super) title: &'static str,
    /// How to read it.
    pub(super) caption: String,
    pub(super) svg: String,
    /// The CSV file of what it shows. Empty unless the selection asks for it.
    pub(super) data: Vec<u8>,
}

/// What some figures need of a run. They pick their own runs, among the scenarios that have it.
pub(super) const SPECIAL: [fn(&Summary) -> bool; 3] =
    [Summary::is_open_loop, faults::any_in, |run| {
        run.jobs.iter().any(|job| is_one_of_sizes(run, job))
    }];

/// In the order of [`FigureFile`].
pub(super) fn draw_all(selection: &Selection) -> Vec<Figure> {
    let (knobs, both) = (Knob::all(selection), selection.with_processes());
    let [open_loops, faulty, of_sizes] = SPECIAL.map(|has| selection.having(has));
    let all = [
        beside::draw(selection),
        comparison::of_policies(selection, &knobs),
        comparison::of_packets(selection),
        sensitivity::of_goodput(selection, &knobs),
        sensitivity::of_others(selection, &knobs),
        bandwidth::draw(&of_sizes).or_else(|| sensitivity::of_sizes(selection, &knobs)),
        slowdowns::draw(&open_loops),
        uplinks::draw(&faulty),
        (!faults::any(selection)).then(|| uplinks::draw(selection)).flatten(),
        utilization::of_load(selection),
        utilization::of_queues(selection),
        queues::draw(selection),
        completion::draw(selection),
        imbalance::draw(selection),
        fabric::draw(selection),
        rates::draw(&both),
        timelines::of_jobs(selection),
        timelines::of_paths(&both),
        paths::draw(&both),
        published::draw(&both),
    ];
    let mut all: Vec<_> = all.into_iter().flatten().collect();
    all.sort_by_key(|figure| figure.file as usize);
    all
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}
