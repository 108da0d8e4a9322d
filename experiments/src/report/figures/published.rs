//! What the core and the policies published, over time: a column per run and a row per name.

use spraynet_files::results::FigureFile;
use spraynet_transport::{Published, ValueSeries};

use super::panels::{Clock, Panels, time_axis};
use super::{Figure, RUN, largest};
use crate::report::cases::{Selection, group};
use crate::report::draw::{Axis, Canvas, Pen, Plot, Rect, tint};

const TITLE: &str = "Published values over time";
const HEAD: f64 = 26.0;
const HEIGHT: f64 = 64.0;
const GAP: f64 = 8.0;
/// The share of white that each further connection's line gets.
const PALER: f64 = 0.33;

/// One name, on the scale that all runs share.
struct Strip<'a> {
    name: &'a str,
    /// Values are drawn in units of ten to this power, which keeps the axis short and finite.
    exponent: i32,
    axis: Axis,
}

impl<'a> Strip<'a> {
    fn of(namesakes: &[&'a ValueSeries]) -> Self {
        let values = || namesakes.iter().flat_map(|series| &series.points).map(|point| point.1);
        let (least, most) = (-largest(values().map(|value| -value)), largest(values()));
        let exponent = match most.max(-least) {
            0.0 | 0.01..10_000.0 => 0,
            size => ((size.log10() / 3.0).floor() as i32 * 3).max(-306),
        };
        let unit = 10f64.powi(exponent);
        let axis = Axis::around_zero(least / unit, most / unit, 3);
        Self { name: &namesakes[0].name, exponent, axis }
    }

    fn label(&self) -> String {
        match self.exponent {
            0 => self.name.to_owned(),
            exponent => format!("{} (× 1e{exponent})", self.name),
        }
    }

    /// A line through the ends of bins, broken where a bin has no reading.
    fn draw(&self, canvas: &Canvas, plot: &Plot, series: &ValueSeries, bin_us: f64, pen: Pen) {
        let unit = 10f64.powi(self.exponent);
        let at = |bin: u16, value: f64| plot.at(f64::from(bin) * bin_us, value / unit);
        for stretch in series.points.chunk_by(|earlier, later| earlier.0 + 1 == later.0) {
            let ends = stretch.iter().map(|&(bin, value)| at(bin + 1, value));
            let line: Vec<_> = [at(stretch[0].0, stretch[0].1)].into_iter().chain(ends).collect();
            canvas.line(&line, pen, 1.25);
        }
    }
}

pub(super) fn draw(selection: &Selection) -> Option<Figure> {
    let connections = selection.runs.iter().flat_map(|run| &run.digest.connections);
    let names = group(connections.flat_map(|it| &it.published), |&series| &series.name);
    // Enough for two policies that each use all their names.
    let strips: Vec<_> =
        names.iter().take(2 * Published::MAX_NAMES).map(|it| Strip::of(it)).collect();
    let last = strips.len().checked_sub(1)?;
    let (pitch, clock) = (HEAD + HEIGHT + GAP, Clock(selection));
    let panels = Panels::new(selection, 0.0, strips.len() as f64 * pitch - GAP);

    let svg = Canvas::svg(TITLE, panels.bottom(), |canvas| {
        for panel in panels.draw(canvas, "", HEAD) {
            for (index, strip) in strips.iter().enumerate() {
                let top = panel.body.top + index as f64 * pitch + HEAD;
                let rect = Rect { top, height: HEIGHT, ..panel.body };
                let (plot, time_unit) = clock.plot(panel.run, rect, strip.axis.clone());
                plot.y_grid(canvas, panel.starts_row);
                for (rank, connection) in panel.run.digest.connections.iter().enumerate().rev() {
                    let pen = Pen::solid(tint(panel.run.pen.colour, PALER * rank as f64));
                    for series in connection.published.iter().filter(|it| it.name == strip.name) {
                        strip.draw(canvas, &plot, series, connection.bin_us, pen);
                    }
                }
                if index == last {
                    time_axis(canvas, &plot, time_unit);
                } else {
                    plot.baseline(canvas);
                }
                panel.note(canvas, &strip.label(), top - 12.0);
            }
        }
    });
    let caption = format!(
        "What the transport and its policies say of themselves, read at the end of each time bin. \
         A line is one of the connections under Bytes per path, the first of them darkest, and \
         stops while that is idle. The run's own published.csv has all that were watched.{}",
        clock.remark()
    );
    let data = selection.table(&[RUN, "connection name time_us value"], |table| {
        for run in &selection.runs {
            let all = run
                .digest
                .connections
                .iter()
                .flat_map(|it| it.published.iter().map(move |one| (it, one)));
            for (connection, series) in all {
                for &(bin, value) in &series.points {
                    run.begin_row(table).text(&connection.ends).text(&series.name);
                    table
                        .counts([(f64::from(bin) * connection.bin_us) as u64])
                        .plain(value)
                        .end_row();
                }
            }
        }
    });
    Some(Figure { file: FigureFile::Published, title: TITLE, caption, svg, data })
}
