//! From one config and the `--set` flags to the config of each run.

mod axis;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use spraynet_files::config::{Assignment, Key, Node, Problem};

use crate::config::FormChange;
use axis::Axis;

const MOST_RUNS: usize = 100_000;

/// Every combination of the swept values. Without `[sweep]` there is one.
#[derive(Debug)]
pub(crate) struct Sweep {
    base: Node,
    axes: Vec<Axis>,
    runs: usize,
}

/// One combination.
#[derive(Debug)]
pub(crate) struct Point {
    /// A config without a sweep.
    pub(crate) config: Node,
    /// Each swept key as the user wrote it, and its value here.
    pub(crate) swept: Vec<(String, String)>,
}

impl Sweep {
    pub(crate) fn new(mut config: Node, sets: &[Assignment]) -> Result<Self, Problem> {
        let table = config.remove(|entry| entry.key == "sweep").pop();
        let mut sweep = Self { base: config, axes: Vec::new(), runs: 1 };
        if let Some(table) = table {
            sweep.axes = Axis::all_in(&table.node)?;
        }
        // The axes come first, so that a key is pinned wherever its flag stands.
        let (of_sweep, of_config): (Vec<_>, Vec<_>) =
            sets.iter().partition(|set| set.key.0[0] == "sweep");
        of_sweep.into_iter().try_for_each(|set| sweep.set_axes(set))?;
        of_config.into_iter().try_for_each(|set| sweep.set(set))?;
        sweep.count_runs()?;
        Ok(sweep)
    }

    pub(crate) fn runs(&self) -> usize {
        self.runs
    }

    /// The last key changes fastest, as in nested loops written in that order.
    pub(crate) fn point(&self, index: usize) -> Result<Point, Problem> {
        let mut stride = self.runs;
        let mut chosen: Vec<_> = (self.axes.iter())
            .map(|axis| {
                stride /= axis.values.len();
                axis.choose(index / stride % axis.values.len())
            })
            .collect();
        let swept =
            chosen.iter().map(|one| (one.key.to_string(), axis::label(&one.node))).collect();
        // Only the config's own keys make way for another form: no swept key is ever dropped.
        let mut config = self.base.clone();
        chosen.iter().filter_map(FormChange::by).for_each(|change| change.clear_way(&mut config));
        // A table is set before its keys.
        chosen.sort_by_key(|one| one.key.0.len());
        chosen.iter().try_for_each(|one| one.apply(&mut config))?;
        Ok(Point { config, swept })
    }

    /// Passes the config of every run to `check`, and gathers the warnings, each once.
    pub(crate) fn check(
        &self,
        mut check: impl FnMut(&Node) -> Result<Vec<Problem>, Problem>,
    ) -> Result<Vec<Problem>, Problem> {
        let (mut warnings, mut seen) = (Vec::new(), HashSet::new());
        for index in 0..self.runs {
            let point = self.point(index)?;
            let found = check(&point.config).map_err(|problem| {
                // What is wrong with both the first run and the last is hardly the sweep's doing.
                let last = self.point(self.runs - 1).and_then(|last| check(&last.config));
                let is_common = index == 0 && last.is_err_and(|it| it.cause() == problem.cause());
                if is_common { problem } else { point.mention(problem) }
            })?;
            warnings.extend(found.into_iter().filter(|new| seen.insert(new.cause().to_owned())));
        }
        Ok(warnings)
    }

    fn set_axes(&mut self, set: &Assignment) -> Result<(), Problem> {
        let key = Key(set.key.0[1..].to_vec());
        if key.0.is_empty() {
            self.axes = Axis::all_in(&set.node)?;
            return Ok(());
        }
        for axis in Axis::under(key, &set.place, &set.node)? {
            match self.axes.iter().position(|old| self.spell(&old.key) == self.spell(&axis.key)) {
                Some(index) => self.axes[index] = axis,
                None => self.axes.push(axis),
            }
        }
        Ok(())
    }

    fn set(&mut self, set: &Assignment) -> Result<(), Problem> {
        let key = self.spell(&set.key);
        let swept: Vec<_> = self.axes.iter().map(|axis| self.spell(&axis.key)).collect();
        let mut is_inside_an_axis = false;
        for (axis, swept) in self.axes.iter_mut().zip(swept) {
            if let Some(rest) = swept.0.strip_prefix(key.0.as_slice()) {
                if let Some(pinned) = set.node.get(rest) {
                    axis.place = set.place.clone();
                    axis.values = vec![pinned.clone()];
                }
            } else if let Some(rest) = key.0.strip_prefix(swept.0.as_slice()) {
                is_inside_an_axis = true;
                for value in &mut axis.values {
                    value.set(&Key(rest.to_vec()), &set.place, set.node.clone())?;
                }
            }
        }
        if is_inside_an_axis {
            return Ok(());
        }
        if let Some(change) = FormChange::by(set) {
            self.axes.retain(|axis| !change.outdates(&self.base, &axis.key, &axis.place));
            change.clear_way(&mut self.base);
        }
        set.apply(&mut self.base)
    }

    /// A key that cannot be spelt out yet is reported when it is set.
    fn spell(&self, key: &Key) -> Key {
        self.base.spell_out(key).unwrap_or_else(|_| key.clone())
    }

    fn count_runs(&mut self) -> Result<(), Problem> {
        for (index, axis) in self.axes.iter().enumerate() {
            let key = self.spell(&axis.key);
            if self.axes[..index].iter().any(|earlier| self.spell(&earlier.key) == key) {
                let problem = Problem::new(format!("`{}` is swept twice", axis.key));
                return Err(problem.at(&axis.place).cure("put all its values in one list"));
            }
            self.runs = self.runs.saturating_mul(axis.values.len());
            if self.runs > MOST_RUNS {
                let cause = format!("with `{}` the sweep has more than {MOST_RUNS} runs", axis.key);
                let cure = "sweep fewer values, or split it into several configs";
                return Err(Problem::new(cause).at(&axis.place).cure(cure));
            }
        }
        Ok(())
    }
}

impl Point {
    /// Says which run of a sweep has `problem`.
    fn mention(&self, problem: Problem) -> Problem {
        let values: Vec<_> = self.swept.iter().map(|(key, to)| format!("{key} = {to}")).collect();
        problem.note(format!("in the run with {}", values.join(", ")))
    }
}
