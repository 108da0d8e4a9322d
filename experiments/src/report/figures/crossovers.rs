//! The candidates of a tuning against size, and where one takes over from another.

use spraynet_traces::selection::{Curves, Pick, Range};

use super::panels::{LEFT, Legend, RIGHT, X_AXIS_HEIGHT};
use crate::report::draw::{Align, Axis, Canvas, Font, GREY, Pen, Plot, Rect, tint};

const HEIGHT: f64 = 320.0;
/// Above the plot, in the colour of the fastest.
const BAND: f64 = 10.0;

/// The SVG. Candidates that no range chooses are grey.
pub(crate) fn crossovers(shape: &str, curves: &Curves, ranges: &[Range]) -> String {
    let mut chosen = Vec::<&Pick>::new();
    for pick in ranges.iter().flat_map(|range| &range.choices) {
        chosen.extend((!chosen.contains(&pick)).then_some(pick));
    }
    let pen = |pick: &Pick| chosen.iter().position(|it| *it == pick).map(Pen::nth);
    let names = chosen.iter().enumerate().map(|(index, it)| (it.to_string(), Pen::nth(index), 2.0));
    let legend = Legend::new(names);
    let mut sizes = curves.sizes();
    sizes.extend(ranges.iter().map(|range| range.min_bytes));
    sizes.sort_unstable();
    let rankings: Vec<_> = sizes.iter().map(|&size| (size as f64, curves.ranking(size))).collect();
    let x = Axis::sizes(sizes[0] as f64, sizes[sizes.len() - 1] as f64);
    let top = legend.bottom() + 2.0 * BAND + 4.0;
    let rect = Rect { left: LEFT, top, width: RIGHT - LEFT, height: HEIGHT };
    let plot = Plot { rect, x, y: Axis::rounded(100.0, 5) };
    let line = |pick: &Pick| -> Vec<_> {
        let point = |(size, ranking): &(f64, Vec<(&Pick, f64)>)| {
            let (_, time) = ranking.iter().find(|(it, _)| *it == pick)?;
            Some(plot.at(*size, 100.0 * ranking[0].1 / time.max(f64::MIN_POSITIVE)))
        };
        rankings.iter().filter_map(point).collect()
    };
    Canvas::svg(&format!("Crossovers: {shape}"), top + HEIGHT + X_AXIS_HEIGHT, |canvas| {
        legend.draw(canvas);
        let middle = (14.0, top + HEIGHT / 2.0);
        canvas.text("Speed (% of the fastest)", middle, Align::Upright, Font::LABEL);
        plot.y_grid(canvas, true);
        plot.x_axis(canvas, &format!("Size (log scale), {shape}"));
        for (pick, _) in curves.all().filter(|(pick, _)| pen(pick).is_none()) {
            canvas.line(&line(pick), Pen::solid(tint(GREY, 0.75)), 1.0);
        }
        for stretch in ranges.chunk_by(|a, b| a.choices[0] == b.choices[0]) {
            let ends = [stretch[0].min_bytes, stretch[stretch.len() - 1].max_bytes];
            let [left, right] = ends.map(|size| plot.at(size as f64, 0.0).0);
            let band = Rect { left, top: top - 1.5 * BAND, width: right - left, height: BAND };
            canvas.fill(band, pen(&stretch[0].choices[0]).map_or(GREY, |pen| pen.colour));
            canvas.line(&[(left, band.top), (left, rect.bottom())], Pen::dashed(GREY), 1.0);
        }
        for (index, pick) in chosen.iter().enumerate() {
            canvas.line(&line(pick), Pen::nth(index), 2.0);
        }
    })
}
