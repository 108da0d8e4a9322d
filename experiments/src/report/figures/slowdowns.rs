//! Slowdown against flow size: a plot for each statistic, with all runs in each.

use spraynet_files::results::{FigureFile, SizeClass};

use super::curves::{Point, draw_curve};
use super::metric::{self, Estimate};
use super::panels::{LEFT, Legend, RIGHT, X_AXIS_HEIGHT};
use super::{Figure, largest};
use crate::report::cases::{Drawn, Selection, group};
use crate::report::draw::{Align, Axis, Canvas, Font, Pen, Plot, Rect};

const TITLE: &str = "Slowdown against flow size";
const NAMES: [&str; 4] = ["Mean", "Median", "95th percentile", "99th percentile"];
const HEIGHT: f64 = 200.0;
const GAP: f64 = 36.0;
const MOST_CURVES: usize = 16;

struct Curve<'a> {
    name: String,
    pen: Pen,
    case: &'a Drawn<'a>,
    /// By size, and then by seed. A seed may have no flow of some size.
    classes: Vec<Vec<&'a SizeClass>>,
}

impl Curve<'_> {
    /// Of one of [`SizeClass::STATISTICS`].
    fn points(&self, statistic: usize) -> Vec<Point> {
        let point = |seeds: &Vec<&SizeClass>| {
            (size(seeds), Estimate::of(seeds.iter().map(|class| Some(class.slowdown[statistic]))))
        };
        self.classes.iter().map(point).collect()
    }
}

/// Only for jobs whose flows start by the clock.
pub(super) fn draw(selection: &Selection) -> Option<Figure> {
    let curves = curves(selection);
    let sizes = || curves.iter().flat_map(|curve| &curve.classes).map(|seeds| size(seeds));
    let x = Axis::decimal_sizes(sizes().reduce(f64::min)?, largest(sizes()));
    let points: Vec<_> =
        curves.iter().map(|curve| [0, 1, 2, 3].map(|it| curve.points(it))).collect();
    let means = points.iter().flatten().flatten().filter_map(|point| Some(point.1?.mean));
    let slowdowns = || means.clone().filter(|&it| it > 0.0);
    let y = Axis::log(slowdowns().fold(1.0, f64::min) / 1.05, largest(slowdowns()).max(1.2) * 1.2);

    let legend = Legend::marked(curves.iter().map(|curve| (curve.name.clone(), curve.pen)));
    let (top, pitch) = (legend.bottom() + 34.0, (RIGHT - LEFT + GAP) / NAMES.len() as f64);
    let svg = Canvas::svg(TITLE, top + HEIGHT + X_AXIS_HEIGHT, |canvas| {
        legend.draw(canvas);
        canvas.text(
            "Slowdown (× ideal, log scale)",
            (14.0, top + HEIGHT / 2.0),
            Align::Upright,
            Font::LABEL,
        );
        for (index, name) in NAMES.into_iter().enumerate() {
            let left = LEFT + pitch * index as f64;
            let rect = Rect { left, top, width: pitch - GAP, height: HEIGHT };
            let plot = Plot { rect, x: x.clone(), y: y.clone() };
            canvas.text(name, (left, top - 12.0), Align::Left, Font::LABEL);
            plot.x_grid(canvas);
            plot.y_grid(canvas, index == 0);
            plot.x_axis(canvas, "Flow size (log scale)");
            for (curve, points) in curves.iter().zip(&points) {
                draw_curve(canvas, &plot, curve.pen, &points[index]);
            }
        }
    });
    let caption = format!(
        "A flow's slowdown is its completion time over its time alone in the fabric, so 1 is the \
         best. Each point stands for the flows between two powers of two in size; slowdowns.csv \
         says how many, and a percentile of few is rough.{}",
        metric::remark(selection.runs.iter())
    );
    let data = selection.table(
        &["policy scenario job size_bytes flows statistic", Estimate::COLUMNS],
        |table| {
            for (Curve { case, classes, .. }, points) in curves.iter().zip(&points) {
                for (statistic, points) in SizeClass::STATISTICS.into_iter().zip(points) {
                    for (seeds, &(size, estimate)) in classes.iter().zip(points) {
                        let flows =
                            seeds.iter().fold(0, |sum, class| class.flows.saturating_add(sum));
                        table.text(&case.policy).text(&case.scenario).text(&seeds[0].job);
                        Estimate::end_row(
                            estimate,
                            table.counts([size.round() as u64, flows]).plain(statistic),
                        );
                    }
                }
            }
        },
    );
    Some(Figure { file: FigureFile::Slowdowns, title: TITLE, caption, svg, data })
}

fn curves<'a>(selection: &'a Selection) -> Vec<Curve<'a>> {
    let mut curves: Vec<Curve> = Vec::new();
    for case in &selection.runs {
        let jobs = &case.digest.summary.jobs;
        let is_closed = |name| jobs.iter().any(|job| job.name == name && !job.open_loop);
        let all = case.seeds.iter().flat_map(|seed| &seed.slowdowns);
        for of_job in group(all.filter(|class| !is_closed(class.job.as_str())), |it| &it.job) {
            let name = match jobs.iter().filter(|job| !job.background).count() {
                1 => case.name(),
                _ => format!("{}: {}", of_job[0].job, case.name()),
            };
            let pen = case.pen.apart_from(curves.iter().map(|curve| curve.pen));
            let mut classes = group(of_job, |class| class.bytes[0].checked_ilog2());
            classes.sort_by_key(|seeds| seeds[0].bytes);
            curves.push(Curve { name, pen, case, classes });
        }
    }
    curves.truncate(MOST_CURVES);
    curves
}

/// The middle of a class, on a logarithmic axis.
fn size(seeds: &[&SizeClass]) -> f64 {
    let sizes = || seeds.iter().flat_map(|class| class.bytes).map(|bytes| bytes.max(1) as f64);
    (sizes().fold(f64::MAX, f64::min) * largest(sizes())).sqrt()
}
