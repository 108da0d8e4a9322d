//! Time and bus bandwidth against size, side by side, for measured and predicted benchmarks.

use super::largest;
use super::panels::{LEFT, Legend, RIGHT, X_AXIS_HEIGHT};
use crate::report::draw::{Align, Axis, Canvas, Font, GREY, Pen, Plot, Rect};

const HEIGHT: f64 = 260.0;
const GAP: f64 = 84.0;
const DOT: f64 = 5.0;

/// Of a line's point in one panel.
type Height = fn(&Timing, (f64, f64)) -> f64;

/// One line in both panels.
pub(crate) struct Timing {
    pub(crate) name: String,
    pub(crate) stroke: Stroke,
    /// Bus bandwidth over algorithm bandwidth.
    pub(crate) bus_factor: f64,
    /// Bytes and µs, both above zero.
    pub(crate) points: Vec<(f64, f64)>,
}

/// With the number of its colour.
#[derive(Clone, Copy)]
pub(crate) enum Stroke {
    Measured(usize),
    Beside(usize),
    Fitted,
}

impl Stroke {
    fn pen(self) -> Pen {
        match self {
            Self::Measured(nth) => Pen::nth(nth),
            Self::Beside(nth) => Pen::dashed(Pen::nth(nth).colour),
            Self::Fitted => Pen::dashed(GREY),
        }
    }
}

/// An SVG document, unless no line has a point.
pub(crate) fn timings(title: &str, lines: &[Timing]) -> Option<String> {
    let lines: Vec<_> = lines.iter().filter(|line| !line.points.is_empty()).collect();
    let time = |_: &Timing, (_, micros): (f64, f64)| micros;
    let rate = |line: &Timing, (bytes, micros): (f64, f64)| line.bus_factor * bytes / micros / 1e3;
    let all = || lines.iter().flat_map(|&line| line.points.iter().map(move |&at| (line, at)));
    let smallest = all().map(|(_, at)| at.0).reduce(f64::min)?;
    let quickest = all().map(|(_, at)| at.1).reduce(f64::min)?.max(1e-3);
    let x = Axis::sizes(smallest, largest(all().map(|(_, at)| at.0)));
    let slowest = largest(all().map(|(_, at)| at.1)).max(quickest);
    let fastest = largest(all().map(|(line, at)| rate(line, at)).filter(|it| it.is_finite()));
    let panels: [(_, _, Height); 2] = [
        ("Time (µs, log scale)", Axis::log(quickest / 1.3, slowest * 1.3), time),
        ("busbw (GB/s)", Axis::rounded(fastest, 5), rate),
    ];

    let legend = Legend::new(lines.iter().map(|line| (line.name.clone(), line.stroke.pen(), 2.0)));
    let (top, left) = (legend.bottom() + 14.0, LEFT + 16.0);
    let (width, bottom) = ((RIGHT - left - GAP) / 2.0, top + HEIGHT + X_AXIS_HEIGHT);
    Some(Canvas::svg(title, bottom + 24.0, |canvas| {
        legend.draw(canvas);
        canvas.text(
            &Font::NOTE.fit(title, RIGHT - LEFT),
            (LEFT, bottom + 8.0),
            Align::Left,
            Font::NOTE,
        );
        for (left, (name, y, value)) in [left, left + width + GAP].into_iter().zip(panels) {
            let plot = Plot { rect: Rect { left, top, width, height: HEIGHT }, x: x.clone(), y };
            canvas.text(name, (left - 66.0, top + HEIGHT / 2.0), Align::Upright, Font::LABEL);
            plot.y_grid(canvas, true);
            plot.x_axis(canvas, "Size (log scale)");
            for line in &lines {
                let points = line.points.iter().map(|&at| plot.at(at.0, value(line, at)));
                let (points, pen): (Vec<_>, _) = (points.collect(), line.stroke.pen());
                canvas.line(&points, pen, 2.0);
                let has_dots = matches!(line.stroke, Stroke::Measured(_)) || points.len() == 1;
                for &(x, y) in points.iter().filter(|_| has_dots) {
                    let (left, top) = (x - DOT / 2.0, y - DOT / 2.0);
                    canvas.fill(Rect { left, top, width: DOT, height: DOT }, pen.colour);
                }
            }
        }
    }))
}
