//! One training step of a SimAI workload, on a given number of ranks.

use std::collections::BTreeMap;

use spraynet_transport::units::Duration;

use super::{Axis, Layer, Phase, Policy, Workload};
use crate::collectives::{Calls, Kind, Layout, Request};
use crate::listing::MAX_OPERATIONS;
use crate::schedule::graph::{GraphBuilder, Milestone, OpRef};
use crate::{Action, ParseError, Rank, Scale, Schedule};

/// What every rank does next: a computation, and then a collective.
struct Stride {
    compute: Duration,
    collective: (Kind, Axis, u64),
    /// The rank goes on meanwhile, and this update follows the collective.
    in_background: Option<Duration>,
}

/// The strides of a rank, with computations that follow each other joined.
struct Program<'a> {
    grid: &'a Grid,
    strides: Vec<Stride>,
    /// The computation since the last stride.
    pending: Duration,
}

/// How ranks are grouped: tensor-parallel ones next to each other, then experts, then stages.
struct Grid {
    ranks: u32,
    /// For each axis, the distance between the members of a group, and their number.
    axes: BTreeMap<Axis, (u32, u32)>,
}

impl Workload {
    /// The ranks of one copy of one pipeline stage. Any multiple of it can run the workload.
    pub fn fewest_ranks(&self) -> u32 {
        self.tensor_parallel.unwrap_or(1).saturating_mul(self.expert_parallel)
    }

    /// One step through the first `layers` layers, on the ranks of `layout`.
    pub fn schedule(
        &self,
        layout: &Layout,
        layers: u32,
        scale: Scale,
    ) -> Result<Schedule, ParseError> {
        let grid = self.grid(layout.ranks)?;
        let Program { strides, pending, .. } =
            self.program(&grid, &self.layers[..layers as usize])?;
        let (mut graph, mut calls) = (GraphBuilder::new(grid.ranks), Calls::new(layout));
        let refuse = |error| ParseError::in_file(format!("a collective cannot run: {error}"));
        let mut groups = BTreeMap::new();
        let mut latest: Vec<Option<OpRef>> = vec![None; grid.ranks as usize];
        for Stride { compute, collective: (kind, axis, size), in_background } in strides {
            compute_on_all(&mut graph, &mut latest, scale.time(compute));
            for members in grid.groups(axis) {
                let key = (axis, members[0]);
                let group = match groups.get(&key) {
                    Some(&group) => group,
                    None => *groups.entry(key).or_insert(calls.group(&members).map_err(refuse)?),
                };
                let request = Request::new(kind, scale.bytes(size));
                let ops = calls.add(&mut graph, group, &request).map_err(refuse)?;
                for (rank, op) in members.into_iter().zip(ops) {
                    let latest = &mut latest[rank as usize];
                    latest.inspect(|&before| graph.depend(op, before, Milestone::Finished));
                    match in_background {
                        Some(update) => {
                            compute_after(&mut graph, rank, &mut Some(op), scale.time(update))
                        }
                        None => *latest = Some(op),
                    }
                }
            }
        }
        compute_on_all(&mut graph, &mut latest, scale.time(pending));
        Ok(calls.build(graph))
    }

    fn grid(&self, ranks: u32) -> Result<Grid, ParseError> {
        let (fewest, experts) = (self.fewest_ranks(), self.expert_parallel);
        let tensor = self.tensor_parallel.unwrap_or(1);
        if ranks == 0 || !ranks.is_multiple_of(fewest) {
            return Err(ParseError::in_file(format!(
                "{ranks} ranks do not make whole groups of {tensor} tensor-parallel by {experts} expert-parallel ranks; set `workload.ranks` to a multiple of {fewest}"
            )));
        }
        // With too few ranks for the pipeline, one stage stands for all.
        let stages = Some(self.pipeline_stages).filter(|&it| (ranks / fewest).is_multiple_of(it));
        let stage = ranks / stages.unwrap_or(1);
        let (model, data) = match (self.tensor_parallel, self.policy) {
            (Some(_), _) | (None, Policy::Data | Policy::Micro) => (tensor, stage / tensor),
            (None, Policy::Model | Policy::Inference) => (stage, 1),
            (None, Policy::Hybrid | Policy::Customized) => (stage, stage),
        };
        let axes = [
            (Axis::Tensor, (1, model)),
            (Axis::Data, (tensor, data)),
            (Axis::Expert, (tensor, experts)),
            (Axis::ExpertData, (fewest, stage / fewest)),
        ];
        Ok(Grid { ranks, axes: axes.into() })
    }

    fn program<'a>(&self, grid: &'a Grid, layers: &[Layer]) -> Result<Program<'a>, ParseError> {
        let mut program = Program { grid, strides: Vec::new(), pending: Duration::ZERO };
        for layer in layers {
            program.run(layer.forward, layer, false)?;
            if self.policy == Policy::Micro {
                program.run(layer.input_gradient, layer, false)?;
                program.run(layer.weight_gradient, layer, false)?;
            }
        }
        if matches!(self.policy, Policy::Micro | Policy::Inference) {
            return Ok(program);
        }
        let [kept, recomputing] = &self.checkpoints;
        let mut recomputed = 0;
        for (index, layer) in (0..layers.len() as u32).zip(layers).rev() {
            if recomputing.contains(&index) {
                let first = kept.range(..=index).next_back().copied().unwrap_or(0);
                for layer in &layers[first as usize..index as usize] {
                    program.run(layer.forward, layer, false)?;
                }
                recomputed += (index - first) as usize;
                if recomputed > MAX_OPERATIONS {
                    return Err(too_large(grid));
                }
            }
            program.run(layer.input_gradient, layer, false)?;
            program.run(layer.weight_gradient, layer, true)?;
        }
        Ok(program)
    }
}

impl Program<'_> {
    fn run(&mut self, phase: Phase, layer: &Layer, in_background: bool) -> Result<(), ParseError> {
        self.pending += phase.compute;
        let Some(collective) = phase.collective.filter(|it| self.grid.axes[&it.1].1 > 1) else {
            return Ok(());
        };
        let update = if in_background { Duration::ZERO } else { layer.update };
        let compute = std::mem::replace(&mut self.pending, update);
        let in_background = in_background.then_some(layer.update);
        self.strides.push(Stride { compute, collective, in_background });
        match 2 * self.strides.len() * self.grid.ranks as usize > MAX_OPERATIONS {
            true => Err(too_large(self.grid)),
            false => Ok(()),
        }
    }
}

fn too_large(grid: &Grid) -> ParseError {
    ParseError::in_file(format!(
        "on {} ranks this workload is past the limit of {MAX_OPERATIONS} operations; run a part of it with `workload.ranks` or `workload.layers`",
        grid.ranks
    ))
}

impl Grid {
    fn groups(&self, axis: Axis) -> impl Iterator<Item = Vec<Rank>> {
        let (distance, size) = self.axes[&axis];
        let firsts = (0..self.ranks).filter(move |rank| (rank / distance).is_multiple_of(size));
        firsts.map(move |first| (0..size).map(|member| first + member * distance).collect())
    }
}

fn compute_on_all(graph: &mut GraphBuilder, latest: &mut [Option<OpRef>], time: Duration) {
    (0..).zip(latest).for_each(|(rank, latest)| compute_after(graph, rank, latest, time));
}

/// Appends a computation to the chain that ends in `latest`.
fn compute_after(graph: &mut GraphBuilder, rank: Rank, latest: &mut Option<OpRef>, time: Duration) {
    if time > Duration::ZERO {
        let op = graph.op(rank, Action::Compute(time));
        latest.replace(op).inspect(|&before| graph.depend(op, before, Milestone::Finished));
    }
}
