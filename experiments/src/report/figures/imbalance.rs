//! How unevenly uplinks are loaded: over the whole run, and from moment to moment.

use spraynet_files::results::FigureFile;

use super::panels::{LEFT, Legend, RIGHT, X_AXIS_HEIGHT, distribution};
use super::{Figure, RUN, largest};
use crate::report::balance::WINDOWS;
use crate::report::cases::Selection;
use crate::report::draw::{Axis, Canvas, GREY, Pen, Plot, Rect};

const TITLE: &str = "Uplink imbalance";
const HEIGHT: f64 = 220.0;
const GAP: f64 = 76.0;

pub(super) fn draw(selection: &Selection) -> Option<Figure> {
    let runs = selection.runs.iter().map(|run| (run, &run.digest.imbalance));
    let runs: Vec<_> = runs.filter(|(_, it)| it.loads.len() > 1).collect();
    let busiest = runs.iter().map(|(_, it)| it.loads[0]).reduce(f64::max)?;
    let widest = runs.iter().filter_map(|(_, it)| it.spreads.last().copied()).reduce(f64::max);
    let legend = Legend::marked(runs.iter().map(|(run, _)| (run.name(), run.pen)));
    let pitch = (RIGHT - LEFT + GAP) / if widest.is_some() { 2.0 } else { 1.0 };
    let rect = Rect { left: LEFT, top: legend.bottom() + 14.0, width: pitch - GAP, height: HEIGHT };

    let svg = Canvas::svg(TITLE, rect.bottom() + X_AXIS_HEIGHT, |canvas| {
        legend.draw(canvas);
        let plot =
            Plot { rect, x: Axis::linear(100.0, 5), y: Axis::rounded(largest([busiest, 1.2]), 6) };
        plot.axes(canvas, "Uplinks, busiest first (%)", "Load (× mean of its tier)");
        canvas.line(&[plot.at(0.0, 1.0), plot.at(100.0, 1.0)], Pen::dashed(GREY), 1.0);
        for (index, (run, it)) in runs.iter().enumerate() {
            let line = plot.steps(&it.loads, 100.0 / it.loads.len() as f64, 100.0);
            distribution(canvas, &line, run.pen, (index, runs.len()));
        }
        let Some(widest) = widest else { return };
        let rect = Rect { left: LEFT + pitch, ..rect };
        let plot = Plot { rect, x: Axis::linear(104.0 * widest, 7), y: Axis::linear(100.0, 5) };
        plot.axes(canvas, "Busiest less idlest uplink of a switch (% of mean)", "Samples (%)");
        for (index, (run, it)) in runs.iter().enumerate() {
            let rise = |(rank, spread): (usize, &f64)| {
                [rank, rank + 1].map(|up_to| plot.at(100.0 * spread, share(up_to, &it.spreads)))
            };
            let line: Vec<_> = it.spreads.iter().enumerate().flat_map(rise).collect();
            distribution(canvas, &line, run.pen, (index, runs.len()));
        }
    });
    let mut caption =
        "The load of each uplink over the whole run: a level line at 1 is a perfect spread."
            .to_owned();
    if widest.is_some() {
        caption += &format!(
            " On the right, the cumulative distribution of imbalance within a switch, with a sample \
             for each switch in each of up to {WINDOWS} time windows in which it is busy: further \
             left is more even."
        );
    }
    let data = selection.table(&[RUN, "quantity rank_percent value"], |table| {
        for (run, it) in &runs {
            for (quantity, values) in
                [("load_over_mean", &it.loads), ("range_over_mean", &it.spreads)]
            {
                for (rank, &value) in (1..).zip(values) {
                    run.begin_row(table).plain(quantity).decimal(Some(share(rank, values)), 2);
                    table.decimal(Some(value), 4).end_row();
                }
            }
        }
    });
    Some(Figure { file: FigureFile::Imbalance, title: TITLE, caption, svg, data })
}

fn share(rank: usize, among: &[f64]) -> f64 {
    100.0 * rank as f64 / among.len() as f64
}
