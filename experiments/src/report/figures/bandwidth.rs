//! Bus bandwidth against size, for runs with several sizes.

use spraynet_files::results::{FigureFile, Job};

use super::curves::{Point, draw_curve};
use super::metric::{self, Estimate};
use super::panels::{LEFT, Legend, RIGHT, X_AXIS_HEIGHT};
use super::{Figure, largest};
use crate::report::cases::{Drawn, Selection, group};
use crate::report::collectives::is_one_of_sizes;
use crate::report::draw::{Axis, Canvas, Plot, Rect};

pub(super) const TITLE: &str = "Bus bandwidth against message size";
const HEIGHT: f64 = 240.0;

pub(super) fn draw(selection: &Selection) -> Option<Figure> {
    let curves = selection.runs.iter().map(|run| (run, points(run)));
    let curves: Vec<_> = curves.filter(|(_, points)| !points.is_empty()).collect();
    let all = || curves.iter().flat_map(|(_, points)| points.iter().copied());
    let smallest = all().map(|(size, _)| size).reduce(f64::min)?;
    let x = Axis::sizes(smallest, largest(all().map(|(size, _)| size)));
    let y = Axis::rounded(
        largest(all().filter_map(|(_, it)| Some(it?.ends()[1].min(1.5 * it?.mean)))),
        6,
    );

    let legend = Legend::marked(curves.iter().map(|(run, _)| (run.name(), run.pen)));
    let top = legend.bottom() + 14.0;
    let plot = Plot { rect: Rect { left: LEFT, top, width: RIGHT - LEFT, height: HEIGHT }, x, y };
    let svg = Canvas::svg(TITLE, top + HEIGHT + X_AXIS_HEIGHT, |canvas| {
        legend.draw(canvas);
        plot.axes(canvas, "Message size (log scale)", "Bus bandwidth (GB/s)");
        curves.iter().for_each(|(run, points)| draw_curve(canvas, &plot, run.pen, points));
    });
    let caption = format!(
        "Each size ran on an idle fabric. Latency bounds the small sizes, and the narrowest link \
         the large ones. The other figures show the sizes one after another.{}",
        metric::remark(selection.runs.iter())
    );
    let data =
        selection.table(&["policy scenario size_bytes quantity", Estimate::COLUMNS], |table| {
            for case in selection.cases() {
                for (size, estimate) in points(case) {
                    table.text(&case.policy).text(&case.scenario).counts([size as u64]);
                    Estimate::end_row(estimate, table.plain("busbw_GBps"));
                }
            }
        });
    Some(Figure { file: FigureFile::Bandwidth, title: TITLE, caption, svg, data })
}

/// Sizes in rising order, each with its GB/s.
fn points(case: &Drawn) -> Vec<Point> {
    let runs = case.seeds.iter().map(|seed| &seed.summary);
    let jobs = runs.flat_map(|run| run.jobs.iter().filter(|job| is_one_of_sizes(run, job)));
    let point = |seeds: Vec<&Job>| {
        let estimate = Estimate::of(seeds.iter().map(|job| Some(job.bandwidths()?.1)))?;
        Some((seeds[0].size_bytes.filter(|&size| size > 0)? as f64, Some(estimate)))
    };
    let mut points: Vec<_> =
        group(jobs, |job| job.size_bytes).into_iter().filter_map(point).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points
}
