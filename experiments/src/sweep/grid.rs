//! Every combination of the swept values, over one config.

use spraynet_files::config::{Assignment, Key, Node, Problem};

use super::MOST_RUNS;
use super::axis::{self, Axis};
use crate::config::FormChange;

/// Without `[sweep]` it has one point.
#[derive(Debug)]
pub(super) struct Grid {
    base: Node,
    axes: Vec<Axis>,
    runs: usize,
}

impl Grid {
    pub(super) fn new(mut config: Node, sets: &[&Assignment]) -> Result<Self, Problem> {
        let table = config.remove(|entry| entry.key == "sweep").pop();
        let mut grid = Self { base: config, axes: Vec::new(), runs: 1 };
        if let Some(table) = table {
            grid.axes = Axis::all_in(&table.node)?;
        }
        // The axes come first, so that a key is pinned wherever its flag stands.
        let (of_sweep, of_config): (Vec<&Assignment>, Vec<_>) =
            sets.iter().partition(|set| set.key.0[0] == "sweep");
        of_sweep.into_iter().try_for_each(|set| grid.set_axes(set))?;
        of_config.into_iter().try_for_each(|set| grid.set(set))?;
        grid.count_runs()?;
        Ok(grid)
    }

    pub(super) fn runs(&self) -> usize {
        self.runs
    }

    /// The last key changes fastest, as in nested loops written in that order.
    fn chosen(&self, index: usize) -> impl Iterator<Item = Assignment> {
        let mut stride = self.runs;
        self.axes.iter().map(move |axis| {
            stride /= axis.values.len();
            axis.choose(index / stride % axis.values.len())
        })
    }

    pub(super) fn swept(&self, index: usize) -> Vec<(String, String)> {
        self.chosen(index).map(|one| (one.key.to_string(), axis::label(&one.node))).collect()
    }

    pub(super) fn config(&self, index: usize) -> Result<Node, Problem> {
        let mut chosen: Vec<_> = self.chosen(index).collect();
        // Only the config's own keys make way for another form: no swept key is ever dropped.
        let mut config = self.base.clone();
        chosen.iter().filter_map(FormChange::by).for_each(|change| change.clear_way(&mut config));
        // A table is set before its keys.
        chosen.sort_by_key(|one| one.key.0.len());
        chosen.iter().try_for_each(|one| one.apply(&mut config))?;
        Ok(config)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = String> {
        self.axes.iter().map(|axis| axis.key.to_string())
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
