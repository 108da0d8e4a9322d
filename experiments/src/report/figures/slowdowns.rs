//! Slowdown against flow size: a plot for each statistic, with all runs in each.

use spraynet_files::results::{FigureFile, SizeClass};

use super::panels::{LEFT, Legend, RIGHT, X_AXIS_HEIGHT};
use super::{Figure, largest};
use crate::report::cases::Selection;
use crate::report::draw::{Align, Axis, Canvas, Font, Pen, Plot, Rect};
use crate::report::text::Unit;

const TITLE: &str = "Slowdown against flow size";
const NAMES: [&str; 4] = ["Mean", "Median", "95th percentile", "99th percentile"];
const HEIGHT: f64 = 200.0;
const GAP: f64 = 36.0;
const MOST_CURVES: usize = 16;
/// Half the length of the stroke that marks a point.
const MARK: f64 = 2.0;

struct Curve<'a> {
    name: String,
    pen: Pen,
    classes: &'a [SizeClass],
}

/// Only for jobs whose flows start by the clock.
pub(super) fn draw(selection: &Selection) -> Option<Figure> {
    let curves = curves(selection);
    let classes = || curves.iter().flat_map(|curve| curve.classes);
    let smallest = classes().map(size).reduce(f64::min)?;
    let unit = Unit::for_bytes(smallest * 1e3);
    let x = Axis::log(smallest / 1.5, largest(classes().map(size)) * 1.5).in_unit(unit);
    let slowdowns = || classes().flat_map(|class| class.slowdown).filter(|&it| it > 0.0);
    let y = Axis::log(slowdowns().fold(1.0, f64::min) / 1.05, largest(slowdowns()).max(1.2) * 1.1);

    let legend = Legend::new(curves.iter().map(|curve| (curve.name.clone(), curve.pen, 2.0)));
    let (top, pitch) = (legend.bottom() + 34.0, (RIGHT - LEFT + GAP) / NAMES.len() as f64);
    let svg = Canvas::svg(TITLE, top + HEIGHT + X_AXIS_HEIGHT, |canvas| {
        legend.draw(canvas);
        canvas.text(
            "Slowdown (log scale)",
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
            plot.x_axis(canvas, &format!("Flow size ({}, log scale)", unit.name));
            for Curve { pen, classes, .. } in &curves {
                let point = |class: &SizeClass| plot.at(size(class), class.slowdown[index]);
                let points: Vec<_> = classes.iter().map(point).collect();
                canvas.line(&points, *pen, 1.75);
                for (x, y) in points {
                    canvas.line(
                        &[(x - MARK, y), (x + MARK, y)],
                        Pen::solid(pen.colour),
                        2.0 * MARK,
                    );
                }
            }
        }
    });
    let caption = "A flow's slowdown is its completion time over its time alone in the fabric, so \
                   1 is the best. Each point stands for the flows between two powers of two in \
                   size; slowdowns.csv says how many, and a percentile of few is rough.";
    Some(Figure { file: FigureFile::Slowdowns, title: TITLE, caption: caption.to_owned(), svg })
}

fn curves<'a>(selection: &Selection<'a>) -> Vec<Curve<'a>> {
    let mut curves: Vec<Curve> = Vec::new();
    for run in &selection.runs {
        let jobs = &run.digest.summary.jobs;
        let is_closed = |name| jobs.iter().any(|job| job.name == name && !job.open_loop);
        let of_jobs = run.digest.slowdowns.chunk_by(|a, b| a.job == b.job);
        for classes in of_jobs.filter(|classes| !is_closed(classes[0].job.as_str())) {
            let name = match jobs.iter().filter(|job| !job.background).count() {
                1 => run.name(),
                _ => format!("{}: {}", classes[0].job, run.name()),
            };
            let pen = run.pen.apart_from(curves.iter().map(|curve| curve.pen));
            curves.push(Curve { name, pen, classes });
        }
    }
    curves.truncate(MOST_CURVES);
    curves
}

/// The middle of a class, on a logarithmic axis.
fn size(class: &SizeClass) -> f64 {
    class.bytes.map(|bytes| (bytes.max(1) as f64).sqrt()).iter().product()
}
