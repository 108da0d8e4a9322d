//! Bus bandwidth against size, for runs with several sizes.

use spraynet_files::results::FigureFile;

use super::panels::{LEFT, Legend, RIGHT, X_AXIS_HEIGHT};
use super::{Figure, largest};
use crate::report::cases::{Drawn, Selection};
use crate::report::collectives::is_one_of_sizes;
use crate::report::draw::{Align, Axis, Canvas, Font, Plot, Rect};

const TITLE: &str = "Bus bandwidth against size";
const HEIGHT: f64 = 240.0;
const DOT: f64 = 5.0;

pub(super) fn draw(selection: &Selection) -> Option<Figure> {
    let curves = selection.runs.iter().map(|run| (run, points(run)));
    let curves: Vec<_> = curves.filter(|(_, points)| !points.is_empty()).collect();
    let all = || curves.iter().flat_map(|(_, points)| points.iter().copied());
    let smallest = all().map(|(size, _)| size).reduce(f64::min)?;
    let x = Axis::sizes(smallest, largest(all().map(|(size, _)| size)));
    let y = Axis::rounded(largest(all().map(|(_, bandwidth)| bandwidth)), 5);

    let legend = Legend::new(curves.iter().map(|(run, _)| (run.name(), run.pen, 2.0)));
    let top = legend.bottom() + 14.0;
    let plot = Plot { rect: Rect { left: LEFT, top, width: RIGHT - LEFT, height: HEIGHT }, x, y };
    let svg = Canvas::svg(TITLE, top + HEIGHT + X_AXIS_HEIGHT, |canvas| {
        legend.draw(canvas);
        canvas.text("busbw (GB/s)", (14.0, top + HEIGHT / 2.0), Align::Upright, Font::LABEL);
        plot.x_grid(canvas);
        plot.y_grid(canvas, true);
        plot.x_axis(canvas, "Size (log scale)");
        for (run, points) in &curves {
            let line: Vec<_> = points.iter().map(|&(size, rate)| plot.at(size, rate)).collect();
            canvas.line(&line, run.pen, 2.0);
            for (x, y) in line {
                let dot = Rect { left: x - DOT / 2.0, top: y - DOT / 2.0, width: DOT, height: DOT };
                canvas.fill(dot, run.pen.colour);
            }
        }
    });
    let caption = "Each size ran on an idle fabric. Latency bounds the small sizes, and the \
                   narrowest link the large ones. The other figures show the sizes one after another.";
    Some(Figure { file: FigureFile::Bandwidth, title: TITLE, caption: caption.to_owned(), svg })
}

/// Sizes in rising order, each with its GB/s.
fn points(run: &Drawn) -> Vec<(f64, f64)> {
    let summary = &run.digest.summary;
    let jobs = summary.jobs.iter().filter(|job| is_one_of_sizes(summary, job));
    let points = jobs.filter_map(|job| Some((job.size_bytes? as f64, job.bandwidths()?.1)));
    let mut points: Vec<_> = points.filter(|&(size, _)| size > 0.0).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points
}
