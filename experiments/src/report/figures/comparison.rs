//! Policies by workload, and what each cost in packets.

use spraynet_files::results::FigureFile;

use super::bars::{self, Band, Bar, Chart, MOST_BARS};
use super::metric::{self, CONTROL, DROPS, Estimate, Metric, NEEDLESS, RESENDS, TRIMS};
use super::{Figure, largest};
use crate::report::cases::{Drawn, Selection, group};
use crate::report::heat::spread;
use crate::report::knobs::Knob;

const MOST_SCENARIOS: usize = 12;
const MOST_PACKET_SCENARIOS: usize = 4;
const UNFINISHED: &str = "did not finish";

/// The cases that one chart compares, each with its name there.
struct Group<'a> {
    title: String,
    cases: Vec<(String, &'a Drawn<'a>)>,
}

/// A group for each scenario. Scenarios that all have one case, and one measure, make one group.
fn groups<'a>(selection: &'a Selection, most: usize) -> (Vec<Group<'a>>, String) {
    let all = &selection.scenarios;
    let is_open = |cases: &Vec<Drawn>| cases[0].digest.summary.is_open_loop();
    let is_one =
        all.len() > 1 && all.iter().all(|it| it.len() == 1 && is_open(it) == is_open(&all[0]));
    let is_one_policy = all.iter().all(|it| it[0].policy == all[0][0].policy);
    let named = |case: &'a Drawn<'a>| match (is_one, is_one_policy) {
        (true, true) => (case.scenario.clone(), case),
        (true, false) => (case.name(), case),
        (false, _) => (case.policy.clone(), case),
    };
    let group = |title, cases: Vec<_>| Group {
        title,
        cases: spread(cases.len(), MOST_BARS).map(|index| named(cases[index])).collect(),
    };
    let groups: Vec<_> = match is_one {
        true => vec![group(String::new(), all.iter().flatten().collect())],
        false => spread(all.len(), most)
            .map(|index| group(all[index][0].scenario.clone(), all[index].iter().collect()))
            .collect(),
    };
    let shown: usize = groups.iter().map(|group| group.cases.len()).sum();
    let cases = selection.cases().count();
    let some = format!(" These are {shown} of the {cases} cases; the CSV file has all.");
    let remark = metric::remark(selection.cases()).to_owned();
    (groups, if shown < cases { remark + &some } else { remark })
}

impl Group<'_> {
    fn leading(&self) -> [Metric; 3] {
        Metric::leading(self.cases.iter().map(|&(_, case)| case))
    }

    fn band(&self, charts: Vec<Chart>) -> Band {
        let names = self.cases.iter().map(|(name, case)| (name.clone(), case.pen)).collect();
        Band { heading: self.title.clone(), names, charts }
    }

    /// With `is_ranked`, each bar says how it compares with the shortest.
    fn chart(&self, metric: Metric, is_ranked: bool) -> Chart {
        let estimates: Vec<_> = self.cases.iter().map(|(_, case)| metric.of(case)).collect();
        let means = || estimates.iter().flatten().map(|it| it.mean);
        let best =
            means().reduce(f64::min).filter(|&best| is_ranked && best > 0.0 && means().count() > 1);
        let bar = |estimate: &Option<Estimate>| match (estimate, best) {
            (None, _) => Bar::Missing(UNFINISHED),
            (Some(it), None) => Bar::Of(*it, String::new()),
            (Some(it), Some(best)) if it.mean == best => Bar::Of(*it, " (best)".to_owned()),
            (Some(it), Some(best)) => Bar::Of(*it, format!(" ({:.2}×)", it.mean / best)),
        };
        Chart {
            title: metric.name.to_owned(),
            quantity: "",
            unit: metric.unit(largest(means())),
            bars: estimates.iter().map(bar).collect(),
        }
    }
}

pub(super) fn of_policies(selection: &Selection, knobs: &[Knob]) -> Option<Figure> {
    selection.cases().nth(1)?;
    // Cases that differ in nothing but a number are better drawn as curves.
    if knobs.iter().any(|knob| knob.is_the_only_difference(selection)) {
        return None;
    }
    let (groups, remark) = groups(selection, MOST_SCENARIOS);
    let measured =
        |group: &Group| group.cases.iter().any(|it| group.leading()[0].of(it.1).is_some());
    groups.iter().find(|group| measured(group))?;
    let (title, bands) = match &groups[..] {
        [only] => {
            let charts = (0..).zip(only.leading()).map(|(index, it)| only.chart(it, index == 0));
            ("Comparison", vec![only.band(charts.collect())])
        }
        _ => ("Policies by workload", side_by_side(&groups)),
    };
    let caption = format!(
        "Shorter is better. The makespan runs from the first start to the last completion. Where \
         flows start by the clock, cases are ranked by slowdown: a flow's completion time over its \
         time alone in the fabric.{remark}"
    );
    let data = table(selection, |case| Metric::leading([case].into_iter()).to_vec());
    let svg = bars::draw(title, &bands);
    Some(Figure { file: FigureFile::Comparison, title, caption, svg, data })
}

/// A chart for each group. Those with the same names share rows.
fn side_by_side(groups: &[Group]) -> Vec<Band> {
    let names = |group: &&Group| group.cases.iter().map(|it| it.0.clone()).collect::<Vec<_>>();
    let columns = if groups.len() == 4 { 2 } else { 3 };
    let band = |row: &[&Group]| {
        let chart = |group: &&Group| {
            let [metric, ..] = group.leading();
            Chart { title: group.title.clone(), quantity: metric.name, ..group.chart(metric, true) }
        };
        Band { heading: String::new(), ..row[0].band(row.iter().map(chart).collect()) }
    };
    group(groups, names).iter().flat_map(|alike| alike.chunks(columns).map(band)).collect()
}

pub(super) fn of_packets(selection: &Selection) -> Option<Figure> {
    const TITLE: &str = "Drops, resends and control packets";
    const ALL: [Metric; 5] = [DROPS, TRIMS, RESENDS, NEEDLESS, CONTROL];
    let occurs = |metric: &Metric| {
        selection.cases().any(|case| metric.of(case).is_some_and(|it| it.mean > 0.0))
    };
    ALL.iter().find(|metric| occurs(metric))?;
    let is_rare = |metric: &Metric| [TRIMS.name, NEEDLESS.name].contains(&metric.name);
    let shown: Vec<_> = ALL.into_iter().filter(|it| !is_rare(it) || occurs(it)).collect();
    let (groups, remark) = groups(selection, MOST_PACKET_SCENARIOS);
    let band = |group: &Group| group.band(shown.iter().map(|&it| group.chart(it, false)).collect());
    let svg = bars::draw(TITLE, &groups.iter().map(band).collect::<Vec<_>>());
    let caption = format!(
        "Packets for each 100 first transmissions of data. Drops include lost control packets, \
         which are ACKs, NACKs and probes. A resend is needless if the packet had arrived.{remark}"
    );
    let data = table(selection, |_| ALL.to_vec());
    Some(Figure { file: FigureFile::Packets, title: TITLE, caption, svg, data })
}

fn table(selection: &Selection, metrics: impl Fn(&Drawn) -> Vec<Metric>) -> Vec<u8> {
    selection.table(&["policy scenario quantity", Estimate::COLUMNS], |table| {
        for case in selection.cases() {
            for metric in metrics(case) {
                table.text(&case.policy).text(&case.scenario).plain(metric.column);
                Estimate::end_row(metric.of(case), table);
            }
        }
    })
}
