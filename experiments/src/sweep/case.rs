//! `[[case]]`: a name for some changes to the config.

use std::collections::HashSet;

use spraynet_files::config::{Assignment, Entry, Key, Node, Place, Problem, Value};
use spraynet_files::results::CASE;

use crate::config::FormChange;

const MOST_CASES: usize = 10_000;

/// Steps of the keys that say how traffic is carried, and not what is sent over which links.
const MEANS: &str = "transport datapath queue buffer shared_buffer ecn pfc routing flow_cap \
                     algorithm protocol channels table ring graph output";

pub(super) struct Case {
    pub(super) name: String,
    pub(super) place: Place,
    /// They act as flags would.
    pub(super) sets: Vec<Assignment>,
}

impl Case {
    /// Takes the cases out of `config`. The `flags` change some, or choose among them.
    pub(super) fn take_all(config: &mut Node, flags: &[&Assignment]) -> Result<Vec<Self>, Problem> {
        let entry = config.remove(|entry| entry.key == CASE).pop();
        let entry = entry.filter(|entry| !matches!(entry.node.value, Value::Null));
        let tables = entry.as_ref().map_or(&[][..], |entry| entry.node.items());
        if let Some(extra) = tables.get(MOST_CASES) {
            let cause = format!("a config may have at most {MOST_CASES} cases");
            return Err(Problem::new(cause).at(&extra.place));
        }
        let mut cases = tables.iter().map(Self::read).collect::<Result<Vec<_>, _>>()?;
        let mut names = HashSet::new();
        if let Some(twin) = cases.iter().find(|case| !names.insert(&case.name)) {
            return Err(
                Problem::new(format!("two cases are named `{}`", twin.name)).at(&twin.place)
            );
        }
        let (choices, changes): (Vec<&Assignment>, Vec<_>) =
            flags.iter().partition(|flag| flag.key.0.len() == 1);
        for Assignment { key, place, node } in changes {
            let index = position(&cases, &key.0[1], place)?;
            if key.0.len() == 2 {
                let cure = format!("name one of its keys, as in {key}.transport.lb=reps");
                return Err(Problem::new("a whole case cannot be set").at(place).cure(cure));
            }
            let (key, place, node) = (Key(key.0[2..].to_vec()), place.clone(), node.clone());
            cases[index].sets.push(Assignment { key, place, node });
        }
        if let Some(choice) = choices.last() {
            let find = |name: &Node| position(&cases, &super::axis::label(name), &name.place);
            let chosen = choice.node.items().iter().map(find).collect::<Result<HashSet<_>, _>>()?;
            let kept = cases.into_iter().enumerate().filter(|(index, _)| chosen.contains(index));
            cases = kept.map(|(_, case)| case).collect();
        }
        Ok(cases)
    }

    fn read(table: &Node) -> Result<Self, Problem> {
        let name = table.child("name");
        let Some(text) = name.and_then(Node::text).filter(|text| !text.trim().is_empty()) else {
            return Err(Problem::new("a case must be a table with a `name` in quotes")
                .at(&name.unwrap_or(table).place)
                .cure("write [[case]], and under it name = \"...\" and the keys that it changes"));
        };
        let mut sets = Vec::new();
        for entry in table.entries().iter().filter(|entry| entry.key != "name") {
            gather(&Key::default(), entry, &mut sets)?;
        }
        // A change of form drops the keys that do not fit it, and the case's own must be refused.
        sets.sort_by_key(|set| FormChange::by(set).is_none());
        Ok(Self { name: text.to_owned(), place: table.place_of("name").clone(), sets })
    }

    pub(super) fn keeps_the_problem(&self) -> bool {
        let is_means = |step: &String| MEANS.split_whitespace().any(|means| means == step);
        self.sets.iter().all(|set| set.key.0.iter().any(is_means))
    }
}

/// Tables merge key by key. One with a `name` is a policy, a job or a fault, and stands as a whole.
fn gather(above: &Key, entry: &Entry, sets: &mut Vec<Assignment>) -> Result<(), Problem> {
    let key = Key([above.0.clone(), Key::from(entry.key.as_str()).0].concat());
    key.check().map_err(|problem| problem.at(&entry.place))?;
    let node = &entry.node;
    if node.entries().is_empty() || node.entry("name").is_some() {
        sets.push(Assignment { key, place: entry.place.clone(), node: node.clone() });
        return Ok(());
    }
    node.entries().iter().try_for_each(|inner| gather(&key, inner, sets))
}

fn position(cases: &[Case], name: &str, place: &Place) -> Result<usize, Problem> {
    cases.iter().position(|case| case.name == name).ok_or_else(|| {
        let names: Vec<_> = cases.iter().map(|case| case.name.as_str()).collect();
        Problem::unknown(CASE, name, &names).at(place)
    })
}
