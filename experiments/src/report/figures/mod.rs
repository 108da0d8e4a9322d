//! The figures. Each draws the selected runs, or nothing if none of them has its data.

mod bandwidth;
mod completion;
mod crossovers;
mod panels;
mod paths;
mod published;
mod queues;
mod slowdowns;
mod timelines;
mod utilization;

pub(crate) use crossovers::crossovers;
use spraynet_files::results::FigureFile;

use super::cases::Selection;

pub(super) struct Figure {
    pub(super) file: FigureFile,
    pub(super) title: &'static str,
    /// How to read it.
    pub(super) caption: String,
    pub(super) svg: String,
}

pub(super) fn draw_all(selection: &Selection) -> Vec<Figure> {
    let of_fabric =
        [bandwidth::draw, slowdowns::draw, utilization::draw, queues::draw, completion::draw]
            .map(|draw| draw(selection));
    let both = selection.with_processes();
    let of_paths = [
        timelines::of_jobs(&selection.jobs),
        timelines::of_paths(&both),
        paths::draw(&both),
        published::draw(&both),
    ];
    of_fabric.into_iter().chain(of_paths).flatten().collect()
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}
