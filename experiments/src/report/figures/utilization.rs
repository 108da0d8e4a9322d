//! A heat map per run: a row per link, time across.

use spraynet_files::results::{FigureFile, Status, Summary};

use super::Figure;
use super::panels::{Clock, Panel, Panels, RIGHT, time_axis};
use crate::report::Digest;
use crate::report::cases::Selection;
use crate::report::draw::{Align, Axis, Canvas, Font, HEAT_LEVELS, INK, Pen, Plot, Rect, WHITE};
use crate::report::heat::{Band, FULL, Heat, UNUSED_PERCENT};
use crate::report::text::{Unit, count, counted};

/// Room for the count of uplinks and the end mark's label.
const HEAD: f64 = 46.0;
const BAND_GAP: f64 = 10.0;
const MAP_HEIGHT: f64 = 256.0;
/// A band is at least as high as its upright label is long.
const LOWEST_BAND: f64 = 112.0;
/// Rows this high are parted by lines.
const PARTED_ROW: f64 = 7.0;
const STRIP_HEIGHT: f64 = 16.0;
const STRIP_LABEL: f64 = 14.0;
/// Finer bins are averaged, so that runs of different length are shown about equally sharp.
const NARROWEST_CELL: f64 = 1.8;

pub(super) fn draw(selection: &Selection) -> Option<Figure> {
    let heats = || selection.runs.iter().map(|run| &run.digest.heat);
    let shows_uplinks = heats().any(|heat| heat.uplinks_used.is_some());
    let with_other = heats().any(|heat| heat.other_stands_out);
    let bands = super::largest(
        heats().map(|heat| heat.bands.iter().map(|band| band_height(heat, band) + BAND_GAP).sum()),
    );
    let height = bands + if with_other { STRIP_LABEL + STRIP_HEIGHT + BAND_GAP } else { 0.0 };
    if height == 0.0 {
        return None;
    }
    let (title, y_title, rows) = match shows_uplinks {
        true => (
            "Utilization of each uplink over time",
            "Uplinks, busiest first",
            "one uplink, grouped by tier and",
        ),
        false => (
            "Utilization of links over time",
            "Links, busiest first",
            "one link (no uplink carried traffic),",
        ),
    };
    let (panels, clock) =
        (Panels::new(selection, 0.0, HEAD + height - BAND_GAP + 3.0), Clock(selection));
    let svg = Canvas::svg(title, panels.bottom() + 42.0, |canvas| {
        let mut labelled = Vec::new();
        for panel in panels.draw(canvas, y_title, HEAD) {
            let labels: Vec<_> =
                panel.run.digest.heat.bands.iter().map(|band| &band.label).collect();
            draw_panel(canvas, &panel, &clock, panel.starts_row || labels != labelled, with_other);
            labelled = labels;
        }
        colour_bar(canvas, panels.bottom() + 4.0);
    });

    let mut caption = format!(
        "Each row is {rows} sorted by load. Dark is a saturated link and pale an \
         idle one; the line marks the end of the run."
    );
    if with_other {
        caption += " The strip at the bottom is the busiest recorded link that is not an uplink.";
    } else if shows_uplinks {
        caption += " Long dark rows above pale ones mean that some uplinks were full while \
                    others had room. An even block means that the load was spread.";
    }
    if shows_uplinks {
        caption +=
            &format!(" An uplink counts as used from {UNUSED_PERCENT}% of the busiest one's load.");
    }
    if heats().flat_map(|heat| &heat.bands).any(|band| band.is_sample) {
        caption += " Not every link has a row: these stand for the ones in link_bytes.csv.";
    }
    caption += clock.remark();
    Some(Figure { file: FigureFile::Utilization, title, caption, svg })
}

/// A whole number of pixels per row, which keeps the rows even on a screen.
fn band_height(heat: &Heat, band: &Band) -> f64 {
    let all: usize = heat.bands.iter().map(|band| band.rows.len()).sum();
    let rows = band.rows.len() as f64;
    let map_height = if all < 8 { LOWEST_BAND } else { MAP_HEIGHT };
    (rows * (map_height / all as f64).floor()).max(LOWEST_BAND)
}

fn draw_panel(
    canvas: &mut Canvas,
    panel: &Panel,
    clock: &Clock,
    with_labels: bool,
    with_other: bool,
) {
    let (digest, body) = (panel.run.digest, panel.body);
    let rect = Rect { top: body.top + HEAD, height: body.height - HEAD, ..body };
    let (plot, unit) = clock.plot(panel.run, rect, Axis::linear(1.0, 1));
    if let Some((used, all)) = digest.heat.uplinks_used {
        panel.note(
            canvas,
            &format!("{} of {} used", count(used as u64), counted(all, "uplink")),
            body.top + 6.0,
        );
    }
    let mut top = rect.top;
    for band in &digest.heat.bands {
        let height = band_height(&digest.heat, band);
        draw_rows(canvas, &plot, digest, &band.rows, Rect { top, height, ..rect });
        if with_labels {
            for (text, away, font) in
                [(&band.label.0, 25.0, Font::TICK), (&band.label.1, 10.0, Font::NOTE)]
            {
                let at = (rect.left - away, top + height / 2.0);
                canvas.text(&font.fit(text, height + BAND_GAP), at, Align::Upright, font);
            }
        }
        top += height + BAND_GAP;
    }
    if let Some((name, row)) = digest.heat.other.as_ref().filter(|_| with_other) {
        panel.note(canvas, name, top + 3.0);
        let strip = Rect { top: top + STRIP_LABEL, height: STRIP_HEIGHT, ..rect };
        draw_rows(canvas, &plot, digest, std::slice::from_ref(row), strip);
    }
    time_axis(canvas, &plot, unit);
    mark_end(canvas, &plot, &digest.summary, unit);
}

/// Fills `rect`, which is as wide as the plot, up to a line where the run ends.
fn draw_rows(canvas: &mut Canvas, plot: &Plot, digest: &Digest, rows: &[Vec<u8>], rect: Rect) {
    let bins = rows[0].len() as f64;
    let covered = digest.elapsed_us().min(bins * digest.bin_us);
    let width = plot.at(covered, 0.0).0 - rect.left;
    if width > 0.0 {
        let merged = (NARROWEST_CELL * bins / width).ceil();
        let rows: Vec<_> = rows.iter().map(|row| levels(row, merged as usize)).collect();
        canvas.heat_map(Rect { width, ..rect }, &rows, covered / digest.bin_us / merged);
    }
    let row_height = rect.height / rows.len() as f64;
    if row_height >= PARTED_ROW {
        for y in (1..rows.len()).map(|row| rect.top + row as f64 * row_height) {
            canvas.line(&[(rect.left, y), (rect.left + width, y)], Pen::solid(WHITE), 0.75);
        }
    }
    canvas.frame(rect);
    let end = plot.at(digest.elapsed_us(), 0.0).0;
    canvas.line(&[(end, rect.top), (end, rect.bottom())], Pen::solid(INK), 1.0);
}

/// A pointer to the end of the run, with its time.
fn mark_end(canvas: &Canvas, plot: &Plot, run: &Summary, unit: Unit) {
    let (end, rect) = (run.elapsed_us, plot.rect);
    let outcome = match run.status {
        Status::Ok => "done at",
        Status::Partial => "stopped at",
        Status::Failed => "stuck after",
    };
    let label = format!("{outcome} {}", unit.show(end));
    let (x, half) = (plot.at(end, 0.0).0, Font::LABEL.width(&label) / 2.0);
    canvas.polygon(&[(x - 4.0, rect.top - 7.0), (x + 4.0, rect.top - 7.0), (x, rect.top)], INK);
    let (x, align) = match x {
        x if x - half < rect.left => (rect.left, Align::Left),
        x if x + half > rect.right() => (rect.right(), Align::Right),
        x => (x, Align::Centre),
    };
    canvas.text(&label, (x, rect.top - 17.0), align, Font::LABEL);
}

/// The mean of each `merged` cells, as the nearest heat level.
fn levels(row: &[u8], merged: usize) -> Vec<u8> {
    let level = |cells: &[u8]| {
        let sum: usize = cells.iter().copied().map(usize::from).sum();
        let full = usize::from(FULL) * cells.len();
        ((sum * (HEAT_LEVELS - 1) + full / 2) / full) as u8
    };
    row.chunks(merged).map(level).collect()
}

fn colour_bar(canvas: &mut Canvas, top: f64) {
    let rect = Rect { left: RIGHT - 252.0, top, width: 252.0, height: 12.0 };
    // Values are rounded to a level, so the first and the last level span half as much.
    let halves = 2 * (HEAT_LEVELS as u8 - 1);
    canvas.heat_map(rect, &[(0..halves).map(|half| half.div_ceil(2)).collect()], halves.into());
    Plot { rect, x: Axis::linear(100.0, 5), y: Axis::linear(1.0, 1) }.x_axis(canvas, "");
    canvas.text("Utilization (%)", (rect.left - 12.0, top + 6.0), Align::Right, Font::LABEL);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_cells_are_averaged() {
        assert_eq!(levels(&[FULL, FULL, FULL, 0, 0, 0, FULL / 4], 2), [20, 10, 0, 5]);
    }
}
