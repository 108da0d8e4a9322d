//! The operations of one stage of the pipeline. All its ranks do the same, each with its own peers.

use spraynet_transport::Rng;
use spraynet_transport::units::Duration;

use super::{Parallel, Training};
use crate::collectives::{Calls, CollectiveError, GroupId, Kind, Request, Span};
use crate::schedule::graph::{GraphBuilder, Milestone, OpRef};
use crate::{Action, Rank};

type Result<T> = std::result::Result<T, CollectiveError>;

/// An operation on each rank of a stage.
type Ops = Vec<OpRef>;

/// Communicators that cover a stage's ranks between them. Empty if each would have one rank.
type Groups = Vec<GroupId>;

/// The transfers between a stage and the next, by micro-batch: the senders' side, the receivers'.
pub(super) struct Link {
    activations: Vec<[Ops; 2]>,
    gradients: Vec<[Ops; 2]>,
}

/// Weights that some data-parallel ranks hold alike.
struct Bucket {
    groups: Groups,
    /// On each rank, for each layer.
    weights: f64,
}

pub(super) struct Stage<'a> {
    step: &'a Training,
    graph: &'a mut GraphBuilder,
    calls: &'a mut Calls,
    number: u32,
    ranks: std::ops::Range<Rank>,
    layers: Span,
    tensor: Groups,
    expert: Groups,
    /// What each rank's computation has reached.
    latest: Ops,
}

impl<'a> Stage<'a> {
    pub(super) fn new(
        step: &'a Training,
        number: u32,
        graph: &'a mut GraphBuilder,
        calls: &'a mut Calls,
    ) -> Result<Self> {
        let Parallel { data, tensor, pipeline, expert } = step.parallel;
        let ranks = number * data * tensor..(number + 1) * data * tensor;
        let layers = Span::whole(step.model.layers.into()).part(pipeline, number);
        let (latest, groups) = (Ops::new(), Groups::new);
        let mut stage = Self {
            step,
            graph,
            calls,
            number,
            ranks,
            layers,
            tensor: groups(),
            expert: groups(),
            latest,
        };
        stage.tensor = stage.groups(tensor, 1)?;
        stage.expert = stage.groups(expert, tensor)?;
        Ok(stage)
    }

    /// Groups of `size` ranks that lie `stride` apart.
    fn groups(&mut self, size: u32, stride: u32) -> Result<Groups> {
        let start = self.ranks.start;
        let firsts = self
            .ranks
            .clone()
            .filter(|rank| size > 1 && ((rank - start) / stride).is_multiple_of(size));
        let members = |first| Vec::from_iter((0..size).map(|index| first + index * stride));
        firsts.map(|first| self.calls.group(&members(first))).collect()
    }

    /// `None` for the last stage.
    pub(super) fn link_to_next(&mut self) -> Result<Option<Link>> {
        let (step, stride) = (self.step, self.ranks.len() as u32);
        if self.number + 1 == step.parallel.pipeline {
            return Ok(None);
        }
        // Each tensor-parallel rank passes on its share.
        let request =
            step.request(Kind::Send, self.activations() / f64::from(step.parallel.tensor));
        let mut transfers = |[from, to]: [u32; 2]| {
            let mut sides = vec![[Ops::new(), Ops::new()]; step.micro_batches as usize];
            for rank in self.ranks.clone() {
                let group = self.calls.group(&[rank + from, rank + to])?;
                for [sends, receives] in &mut sides {
                    let ops = self.calls.add(self.graph, group, &request)?;
                    sends.push(ops[0]);
                    receives.push(ops[1]);
                }
            }
            Ok(sides)
        };
        Ok(Some(Link { activations: transfers([0, stride])?, gradients: transfers([stride, 0])? }))
    }

    /// A few micro-batches forward to fill the pipeline, and then one forward and one backward in turn.
    pub(super) fn run(&mut self, before: Option<&Link>, after: Option<&Link>) -> Result<()> {
        let buckets = self.buckets()?;
        let gathers = self.gather_weights(&buckets)?;
        let batches = self.step.micro_batches as usize;
        let ahead = batches.min((self.step.parallel.pipeline - 1 - self.number) as usize);
        let mut reductions = Vec::new();
        for turn in 0..batches + ahead {
            if turn < batches {
                let mut awaited = Vec::from_iter(before.map(|link| &link.activations[turn][1]));
                for (layer, gathers) in self.layers.range().zip(&gathers) {
                    awaited.extend(gathers.iter().filter(|_| turn == 0));
                    self.forward(layer, &std::mem::take(&mut awaited))?;
                }
                after.into_iter().for_each(|link| self.release(&link.activations[turn][0]));
            }
            let Some(batch) = turn.checked_sub(ahead) else { continue };
            let mut awaited = Vec::from_iter(after.map(|link| &link.gradients[batch][1]));
            for layer in self.layers.range().rev() {
                self.backward(layer, &std::mem::take(&mut awaited))?;
                if batch + 1 == batches {
                    reductions.extend(self.reduce_gradients(&buckets)?);
                }
                if self.step.overlap {
                    reductions.drain(..).for_each(|ops| self.release(&ops));
                }
            }
            before.into_iter().for_each(|link| self.release(&link.gradients[batch][0]));
        }
        reductions.iter().for_each(|ops| self.release(ops));
        Ok(())
    }

    fn forward(&mut self, layer: u64, awaited: &[&Ops]) -> Result<()> {
        let [attention, experts] = self.step.model.operations(self.step.sequence);
        self.compute(attention, awaited);
        self.join_tensor_ranks()?;
        self.visit_experts(layer, experts, &[])
    }

    /// It takes twice the operations: for the inputs' gradients and for the weights'.
    fn backward(&mut self, layer: u64, awaited: &[&Ops]) -> Result<()> {
        let [attention, experts] = self.step.model.operations(self.step.sequence);
        self.visit_experts(layer, 2.0 * experts, awaited)?;
        self.compute(2.0 * attention, &[]);
        self.join_tensor_ranks()
    }

    fn visit_experts(&mut self, layer: u64, operations: f64, awaited: &[&Ops]) -> Result<()> {
        let Training { model, parallel, skew, seed, .. } = *self.step;
        let routed = self.activations() * f64::from(model.top_k) / f64::from(parallel.tensor);
        let seed = Rng::new(seed).derive(layer).next_u64();
        let there = Request { skew, seed, ..self.step.request(Kind::AllToAll, routed) };
        let back = Request { is_reversed: true, ..there };
        let dispatch = self.call(&self.expert.clone(), &there)?;
        self.then(dispatch, awaited);
        self.compute(operations, awaited);
        let combine = self.call(&self.expert.clone(), &back)?;
        self.then(combine, &[]);
        self.join_tensor_ranks()
    }

    fn join_tensor_ranks(&mut self) -> Result<()> {
        let request = self.step.request(Kind::AllReduce, self.activations());
        let ops = self.call(&self.tensor.clone(), &request)?;
        self.then(ops, &[]);
        Ok(())
    }

    /// Experts that are spread over ranks have fewer copies than the rest.
    fn buckets(&mut self) -> Result<Vec<Bucket>> {
        let Parallel { data, tensor, expert, .. } = self.step.parallel;
        let attention = self.step.model.attention_weights() / f64::from(tensor);
        let experts = 2.0 * attention * f64::from(self.step.model.experts / expert);
        let groups = self.groups(data, tensor)?;
        Ok(match expert {
            1 => vec![Bucket { groups, weights: attention + experts }],
            _ => vec![
                Bucket { groups, weights: attention },
                Bucket { groups: self.groups(data / expert, tensor * expert)?, weights: experts },
            ],
        })
    }

    /// By layer, what brings the weights that other ranks have updated.
    fn gather_weights(&mut self, buckets: &[Bucket]) -> Result<Vec<Vec<Ops>>> {
        let (step, count) = (self.step, self.layers.len);
        let mut layer = |_| {
            let gather = |bucket: &Bucket| {
                self.call(&bucket.groups, &step.request(Kind::AllGather, bucket.weights))
            };
            buckets.iter().filter(|_| step.sharded).map(gather).collect::<Result<Vec<_>>>()
        };
        let mut gathers = (0..count).map(&mut layer).collect::<Result<Vec<_>>>()?;
        if !step.overlap {
            gathers[0] = gathers.iter_mut().flat_map(std::mem::take).collect();
        }
        Ok(gathers)
    }

    fn reduce_gradients(&mut self, buckets: &[Bucket]) -> Result<Vec<Ops>> {
        let step = self.step;
        let request = |weights| match step.sharded {
            true => step.request(Kind::ReduceScatter, weights),
            false => {
                Request { algorithm: step.algorithm, ..step.request(Kind::AllReduce, weights) }
            }
        };
        buckets.iter().map(|bucket| self.call(&bucket.groups, &request(bucket.weights))).collect()
    }

    fn activations(&self) -> f64 {
        self.step.tokens() * f64::from(self.step.model.hidden)
    }

    /// In the order of the ranks.
    fn call(&mut self, groups: &[GroupId], request: &Request) -> Result<Ops> {
        let mut ops = Ops::new();
        for &group in groups {
            ops.extend(self.calls.add(self.graph, group, request)?);
        }
        ops.sort_unstable_by_key(|op| op.rank());
        Ok(ops)
    }

    fn compute(&mut self, operations_per_token: f64, awaited: &[&Ops]) {
        let operations = operations_per_token * self.step.tokens();
        // One operation at 1 TFLOPS takes a picosecond.
        let picos = operations / f64::from(self.step.parallel.tensor) / self.step.tflops;
        let action = Action::Compute(Duration::from_picos(picos.round() as u64));
        let ops = self.ranks.clone().map(|rank| self.graph.op(rank, action)).collect();
        self.then(ops, awaited);
    }

    /// Lets `ops` start once the computation has come this far. It goes on beside them.
    fn release(&mut self, ops: &Ops) {
        for (&op, &latest) in ops.iter().zip(&self.latest) {
            self.graph.depend(op, latest, Milestone::Finished);
        }
    }

    /// Makes `ops`, if there are any, the next thing that the computation does.
    fn then(&mut self, ops: Ops, awaited: &[&Ops]) {
        self.release(&ops);
        for (&op, &origin) in awaited.iter().flat_map(|origins| ops.iter().zip(*origins)) {
            self.graph.depend(op, origin, Milestone::Finished);
        }
        if !ops.is_empty() {
            self.latest = ops;
        }
    }
}
