//! The swept keys whose values are numbers, and the curves that cases make along each.

use spraynet_files::results::{CASE, Summary};
use spraynet_transport::units::{Bytes, Duration, Rate};

use super::cases::{Drawn, Role, SOURCE, Selection, group, policies, policy_label, settings};

/// A key with at least two values, which all are numbers or stand for one.
pub(super) struct Knob<'a> {
    pub(super) key: String,
    /// Whether the key's values are names or tables, and stand for how many links have a fault.
    pub(super) counts_links: bool,
    pub(super) settings: Vec<Setting<'a>>,
}

/// A case that has a value of the key.
pub(super) struct Setting<'a> {
    pub(super) case: &'a Drawn<'a>,
    /// As the config has it, such as `4MB`.
    pub(super) text: String,
    /// In bytes, microseconds or bits per second, if the text has a unit.
    pub(super) value: f64,
    /// As those of the case, but without this key.
    pub(super) policy: String,
    pub(super) scenario: String,
}

impl<'a> Knob<'a> {
    pub(super) fn all(selection: &'a Selection) -> Vec<Self> {
        let cases: Vec<_> =
            selection.cases().map(|case| (case, keys(&case.digest.summary))).collect();
        let names = cases.iter().flat_map(|(_, swept)| swept).map(|(key, _)| key);
        let names = names.filter(|key| !["seed", SOURCE].contains(&key.as_str()));
        let knob = |key: &str| {
            let numbers = (key != CASE).then(|| Self::of(key, &cases, false)).flatten();
            let may_pick_links = key == CASE || key.split('.').next() == Some("fault");
            let links = || may_pick_links.then(|| Self::of(key, &cases, true)).flatten();
            numbers.or_else(|| links().filter(Self::changes_only_the_count))
        };
        group(names, |&key| key).iter().filter_map(|same| knob(same[0])).collect()
    }

    /// Whether the cases of each curve have the same policies, traffic and kind of fault, and no two
    /// the same number of links.
    fn changes_only_the_count(&self) -> bool {
        let rest = |it: &Setting<'a>| {
            let run = &it.case.digest.summary;
            let jobs = Vec::from_iter(run.jobs.iter().map(|job| (&job.name, job.size_bytes)));
            (policies(run), run.figures.flows, jobs)
        };
        let is_a_curve = |curve: &Vec<&Setting<'a>>| {
            let faults = curve.iter().flat_map(|it| &it.case.digest.summary.faults);
            curve.iter().all(|&it| rest(it) == rest(curve[0]))
                && group(faults, |fault| fault.down).len() < 2
                && group(curve, |it| it.value.to_bits()).len() == curve.len()
        };
        let curves = group(&self.settings, |it| (&it.policy, &it.scenario));
        curves.iter().any(|curve| curve.len() > 1) && curves.iter().all(is_a_curve)
    }

    fn of(
        key: &str,
        cases: &[(&'a Drawn<'a>, Vec<(String, String)>)],
        counts_links: bool,
    ) -> Option<Self> {
        let mut all = Vec::new();
        for (case, swept) in cases {
            let text = swept.iter().find(|(own, _)| own == key).map_or("", |(_, text)| text);
            if ["", "default"].contains(&text) {
                continue;
            }
            let run = &case.digest.summary;
            let value = if counts_links { faulty_links(run) as f64 } else { quantity(text)? };
            let rest = Summary {
                swept: swept.iter().filter(|(own, _)| own != key).cloned().collect(),
                cases_compete: run.cases_compete,
                backend: run.backend.clone(),
                lb: run.lb.clone(),
                cc: run.cc.clone(),
                credit: run.credit.clone(),
                ..Summary::default()
            };
            let (policy, scenario) = (policy_label(&rest), settings(&rest, Role::Scenario));
            all.push(Setting { case, text: text.to_owned(), value, policy, scenario });
        }
        all.iter().any(|it| it.value != all[0].value).then(|| Self {
            key: key.to_owned(),
            counts_links,
            settings: all,
        })
    }

    /// Whether every case lies on one plot of this key, with three values or more.
    pub(super) fn is_the_only_difference(&self, selection: &Selection) -> bool {
        !self.counts_links
            && self.settings.len() == selection.cases().count()
            && self.settings.iter().all(|it| it.scenario == self.settings[0].scenario)
            && group(&self.settings, |it| it.value.to_bits()).len() > 2
    }
}

/// A table with both `rate` and `loss` is two faults of the same links.
pub(super) fn faulty_links(run: &Summary) -> usize {
    run.faults.chunk_by(|a, b| a.links == b.links).map(|same| same[0].link_count).sum()
}

/// The swept keys, where a policy such as `reps(buffer=4)` counts as its name and its parameters.
fn keys(run: &Summary) -> Vec<(String, String)> {
    let taken_apart = |key: &str, value: &str| {
        let (name, parameters) = value.strip_suffix(')')?.split_once('(')?;
        let parameter =
            |it: &str| it.split_once('=').map(|(own, to)| (format!("{key}.{own}"), to.to_owned()));
        let name = Some((key.to_owned(), name.to_owned()));
        [name].into_iter().chain(parameters.split(' ').map(parameter)).collect::<Option<Vec<_>>>()
    };
    let each = |(key, value): &(String, String)| {
        taken_apart(key, value).unwrap_or_else(|| vec![(key.clone(), value.clone())])
    };
    run.swept.iter().flat_map(each).collect()
}

/// A number, a size, a time or a rate, as configs have them.
pub(super) fn quantity(text: &str) -> Option<f64> {
    let bare = text.parse::<f64>().ok().filter(|number| number.is_finite());
    bare.or_else(|| text.parse::<Bytes>().ok().map(|size| size.0 as f64))
        .or_else(|| text.parse::<Duration>().ok().map(Duration::as_micros))
        .or_else(|| text.parse::<Rate>().ok().map(|rate| rate.bps() as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::fixtures::sweep;

    #[test]
    fn numbers_with_units_and_parameters_of_policies_are_knobs() {
        let runs = sweep(&["ecmp", "reps(buffer=4)", "reps(buffer=16)"], 2, 2);
        let selection = Selection::of(&runs);
        let [size, buffer] = &Knob::all(&selection)[..] else { panic!("expected two knobs") };
        assert_eq!([&*size.key, &*buffer.key], ["workload.size", "transport.lb.buffer"]);
        assert_eq!((size.settings.len(), size.settings[5].value), (6, 2e6));
        let Setting { value, policy, scenario, .. } = &buffer.settings[1];
        assert_eq!((*value, &**policy, &**scenario), (16.0, "reps", "size 1MB"));
    }
}
