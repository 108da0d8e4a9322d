//! Results against a swept number: any number, the loss rate, failed links, or a collective's size.

use spraynet_files::results::FigureFile;

use super::curves::{self, Block, Chart, Row};
use super::metric::{self, BUS_BANDWIDTH, Estimate, GOODPUT, Metric, P99_FCT, RESENDS};
use super::panels::Legend;
use super::{Figure, largest};
use crate::report::cases::{Selection, group};
use crate::report::draw::Pen;
use crate::report::heat::spread;
use crate::report::knobs::{Knob, Setting, faulty_links};

const MOST_KNOBS: usize = 4;
const MOST_ROWS: usize = 3;
const MOST_CURVES: usize = 12;

/// What a knob turns.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Loss,
    Faults,
    CollectiveSize,
    Other,
}

impl Kind {
    fn of(knob: &Knob) -> Self {
        let parts: Vec<_> = knob.key.split('.').collect();
        let any = |metric: Metric| knob.settings.iter().any(|it| metric.of(it.case).is_some());
        // The makespan of an open loop, and so its goodput, is set by the clock.
        let has_goodput = || {
            any(GOODPUT) && knob.settings.iter().all(|it| !it.case.digest.summary.is_open_loop())
        };
        match parts[..] {
            _ if knob.counts_links && has_goodput() => Self::Faults,
            _ if knob.counts_links => Self::Other,
            ["fabric", "path_loss"] | ["fault", .., "loss"] if has_goodput() => Self::Loss,
            ["fault", .., "fraction"] if has_goodput() => Self::Faults,
            ["workload", .., "size"] if any(BUS_BANDWIDTH) => Self::CollectiveSize,
            _ => Self::Other,
        }
    }

    fn metrics(self, knob: &Knob) -> Vec<Metric> {
        let [first, second, _] = Metric::leading(knob.settings.iter().map(|it| it.case));
        match self {
            Self::Loss | Self::Faults => vec![GOODPUT, P99_FCT, RESENDS],
            Self::CollectiveSize => vec![BUS_BANDWIDTH],
            Self::Other => vec![first, second, RESENDS],
        }
    }

    fn x_title(self, knob: &Knob) -> String {
        let mut faults = knob.settings.iter().flat_map(|it| &it.case.digest.summary.faults);
        match self {
            Self::Loss => "Loss rate (%)".to_owned(),
            Self::Faults if faults.all(|fault| fault.down) => "Failed links".to_owned(),
            Self::Faults => "Faulty links".to_owned(),
            Self::CollectiveSize => "Size".to_owned(),
            Self::Other => knob.key.clone(),
        }
    }

    /// Where a case lies, and the label of that place.
    fn x(self, setting: &Setting) -> (f64, String) {
        let bare = |value: f64| (value, value.to_string());
        match self {
            Self::Loss => bare((setting.value * 1e12).round() / 1e10),
            Self::Faults => bare(faulty_links(&setting.case.digest.summary) as f64),
            Self::CollectiveSize | Self::Other => (setting.value, setting.text.clone()),
        }
    }
}

pub(super) fn of_goodput(selection: &Selection, knobs: &[Knob]) -> Option<Figure> {
    let about = "Goodput is the payload over the makespan, for each host that sends: it is set by \
                 the slowest flow.";
    let named = (FigureFile::Goodput, "Goodput under loss and failure");
    draw(selection, knobs, &[Kind::Loss, Kind::Faults], named, about)
}

pub(super) fn of_sizes(selection: &Selection, knobs: &[Knob]) -> Option<Figure> {
    let about = "Latency bounds the small sizes, and the narrowest link the large ones.";
    let named = (FigureFile::Bandwidth, super::bandwidth::TITLE);
    draw(selection, knobs, &[Kind::CollectiveSize], named, about)
}

pub(super) fn of_others(selection: &Selection, knobs: &[Knob]) -> Option<Figure> {
    let about = "Each row of plots varies one key, and along a curve all else is the same.";
    let named = (FigureFile::Sensitivity, "Sensitivity to the swept numbers");
    draw(selection, knobs, &[Kind::Other], named, about)
}

fn draw(
    selection: &Selection,
    knobs: &[Knob],
    kinds: &[Kind],
    (file, title): (FigureFile, &'static str),
    about: &str,
) -> Option<Figure> {
    let knobs = knobs.iter().map(|knob| (knob, Kind::of(knob)));
    let knobs: Vec<_> = knobs.filter(|(_, kind)| kinds.contains(kind)).collect();
    let settings = || {
        knobs.iter().flat_map(|&(knob, kind)| knob.settings.iter().map(move |it| (knob, kind, it)))
    };
    let lacking = knobs.iter().map(|(knob, kind)| {
        let first = kind.metrics(knob)[0];
        knob.settings.iter().filter(|it| first.of(it.case).is_none()).count()
    });
    let (lacking, all) = (lacking.sum::<usize>(), settings().count());
    if lacking == all {
        return None;
    }
    let (blocks, shown): (Vec<_>, Vec<_>) =
        knobs.iter().take(MOST_KNOBS).map(|&(knob, kind)| block(knob, kind)).unzip();
    let mut caption = about.to_owned() + metric::remark(settings().map(|(.., it)| it.case));
    if lacking > 0 {
        caption += " A case has no times where one of its runs did not finish.";
    }
    if shown.iter().sum::<usize>() < all {
        caption += " These are some of the curves; the CSV file has all.";
    }
    let data =
        selection.table(&["key value x policy scenario quantity", Estimate::COLUMNS], |table| {
            for &(knob, kind) in &knobs {
                let metrics = kind.metrics(knob);
                for (it, metric) in
                    knob.settings.iter().flat_map(|it| metrics.iter().map(move |of| (it, of)))
                {
                    table.text(&knob.key).text(&it.text).plain(kind.x(it).0);
                    table.text(&it.policy).text(&it.scenario).plain(metric.column);
                    Estimate::end_row(metric.of(it.case), table);
                }
            }
        });
    Some(Figure { file, title, caption, svg: curves::draw(title, &blocks), data })
}

/// A curve for each policy and a row for each scenario or, if there is one policy, a curve for
/// each scenario. Also says how many of the knob's settings it shows.
fn block<'a>(knob: &'a Knob, kind: Kind) -> (Block, usize) {
    let is_one_policy = knob.settings.iter().all(|it| it.policy == knob.settings[0].policy);
    let place = |it: &'a Setting| match is_one_policy && !it.scenario.is_empty() {
        true => ("", it.scenario.as_str()),
        false => (it.scenario.as_str(), it.policy.as_str()),
    };
    let curves = group(&knob.settings, |it| place(it).1);
    let mut pens: Vec<(&str, Pen)> = Vec::new();
    for first in spread(curves.len(), MOST_CURVES).map(|index| curves[index][0]) {
        pens.push((place(first).1, first.case.pen.apart_from(pens.iter().map(|it| it.1))));
    }
    let drawn = knob.settings.iter().filter(|it| pens.iter().any(|(name, _)| *name == place(it).1));
    let scenarios = group(drawn, |it| place(it).0);
    let scenarios: Vec<_> = spread(scenarios.len(), MOST_ROWS).map(|it| &scenarios[it]).collect();
    let row = |settings: &&Vec<&'a Setting>| {
        let mut settings: Vec<_> = settings.iter().map(|&it| (kind.x(it), it)).collect();
        settings.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        let mut ticks: Vec<_> = settings.iter().map(|(x, _)| x.clone()).collect();
        ticks.dedup_by_key(|tick| tick.0);
        let chart = |metric: Metric| {
            let curve = |&(name, pen): &(&str, Pen)| {
                let own = settings.iter().filter(|(_, it)| place(it).1 == name);
                (pen, own.map(|(x, it)| (x.0, metric.of(it.case))).collect::<Vec<_>>())
            };
            let curves: Vec<_> = pens.iter().map(curve).collect();
            let means = curves.iter().flat_map(|it| &it.1).filter_map(|point| Some(point.1?.mean));
            let may_be_log = ![GOODPUT.name, BUS_BANDWIDTH.name].contains(&metric.name);
            Chart { quantity: metric.name, unit: metric.unit(largest(means)), may_be_log, curves }
        };
        Row {
            heading: place(settings[0].1).0.to_owned(),
            x_title: kind.x_title(knob),
            charts: kind.metrics(knob).into_iter().map(chart).collect(),
            ticks,
        }
    };
    let legend = Legend::marked(pens.iter().map(|&(name, pen)| (name.to_owned(), pen)));
    ((legend, scenarios.iter().map(row).collect()), scenarios.iter().map(|it| it.len()).sum())
}
