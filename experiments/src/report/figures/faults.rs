//! Marks for the times at which links fail, are routed around, and come back.

use spraynet_files::results::Summary;

use crate::report::balance::begun;
use crate::report::cases::Selection;
use crate::report::draw::{Align, Canvas, Font, INK, Pen, Plot, WHITE};
use crate::report::heat::spread;

const MOST_MARKS: usize = 12;

/// Those within the run, in order, each with its name.
fn events(run: &Summary) -> Vec<(f64, &'static str)> {
    let mut events = Vec::new();
    for fault in &run.faults {
        let name = match (fault.flap_us, fault.down) {
            (Some(_), _) => "flaps",
            (None, true) => "fails",
            (None, false) => "degrades",
        };
        events.push((fault.at_us, name));
        let delay = fault.reroute_us.filter(|&delay| delay > 0.0 && fault.flap_us.is_none());
        events.extend(delay.map(|delay| (fault.at_us + delay, "rerouted")));
        events.extend(fault.until_us.map(|until| (until, "repaired")));
    }
    events.retain(|event| event.0 < run.elapsed_us);
    events.sort_by(|a, b| a.0.total_cmp(&b.0));
    events.dedup();
    spread(events.len(), MOST_MARKS).map(|index| events[index]).collect()
}

pub(super) fn any(selection: &Selection) -> bool {
    selection.runs.iter().any(|run| any_in(&run.digest.summary))
}

pub(super) fn any_in(run: &Summary) -> bool {
    begun(&run.faults, run.elapsed_us).next().is_some()
}

/// For the end of a caption.
pub(super) fn remark(selection: &Selection) -> &'static str {
    match any(selection) {
        true => " Dashed lines mark where a fault begins, is routed around, or ends.",
        false => "",
    }
}

/// Lines across a plot over time, which show on dark and on pale.
pub(super) fn mark(canvas: &Canvas, plot: &Plot, run: &Summary) {
    for (time, _) in events(run) {
        let x = plot.at(time, 0.0).0;
        let line = [(x, plot.rect.top), (x, plot.rect.bottom())];
        canvas.line(&line, Pen::solid(WHITE), 1.0);
        canvas.line(&line, Pen::dashed(INK), 1.0);
    }
}

/// Their names above the plot, as far as there is room.
pub(super) fn label(canvas: &Canvas, plot: &Plot, run: &Summary) {
    let mut taken_up_to = f64::MIN;
    for (time, name) in events(run) {
        let half = Font::TICK.width(name) / 2.0;
        let x = plot.at(time, 0.0).0.max(plot.rect.left + half).min(plot.rect.right() - half);
        if x - half > taken_up_to {
            canvas.text(name, (x, plot.rect.top - 10.0), Align::Centre, Font::TICK);
            taken_up_to = x + half + 2.0;
        }
    }
}
