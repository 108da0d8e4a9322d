//! One training step of a transformer under data, tensor, pipeline and expert parallelism.
//!
//! Ranks are numbered as in Megatron-LM: tensor-parallel ones are neighbours, then come the
//! data-parallel ones, and the pipeline's stages are furthest apart.

mod model;
mod stage;
#[cfg(test)]
mod tests;

pub use model::Model;
use stage::{Link, Stage};

use crate::collectives::{
    Algorithm, Calls, CollectiveError, Generation, Kind, Layout, Protocol, Request,
};
use crate::schedule::graph::GraphBuilder;
use crate::{MAX_RANKS, Schedule};

/// Activations, weights and gradients are all 16-bit numbers.
const BYTES_PER_NUMBER: f64 = 2.0;
/// Ranks times the layers of a stage times micro-batches. Each takes up to a kilobyte of memory.
const MAX_PASSES: u64 = 1 << 21;
const MAX_COUNT: u32 = 1 << 24;

/// Among how many ranks the work is split in each way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parallel {
    /// Copies of the model, each with its own samples.
    pub data: u32,
    /// Ranks that share the matrices of a layer.
    pub tensor: u32,
    /// Stages, each with some of the layers.
    pub pipeline: u32,
    /// Data-parallel ranks that share the experts of a layer.
    pub expert: u32,
}

/// All that decides a step.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    /// What is trained.
    pub model: Model,
    /// How it is split.
    pub parallel: Parallel,
    /// The tokens of a sample.
    pub sequence: u32,
    /// The samples of a micro-batch.
    pub micro_batch: u32,
    /// How many each copy of the model works through in a step.
    pub micro_batches: u32,
    /// What a GPU sustains, in 10^12 operations per second.
    pub tflops: f64,
    /// A layer's gradients leave while earlier layers are still computing theirs.
    pub overlap: bool,
    /// Each rank updates a share of the weights, as in ZeRO's first stage.
    pub sharded: bool,
    /// Of the all-reduces of gradients.
    pub algorithm: Option<Algorithm>,
    /// Of every collective.
    pub protocol: Option<Protocol>,
    /// Of every collective.
    pub channels: Option<u32>,
    /// Of the all-to-alls, as in [`Request`].
    pub skew: f64,
    /// Picks each layer's popular experts.
    pub seed: u64,
}

impl Generation {
    /// 40% of the dense 16-bit peak in the data sheets of V100, A100, H100 and B200.
    pub fn sustained_tflops(self) -> f64 {
        [50.0, 125.0, 396.0, 900.0][self as usize]
    }
}

impl Training {
    /// `layout` has at least the ranks that [`Parallel::ranks`] counts.
    pub fn schedule(&self, layout: &Layout) -> Result<Schedule, CollectiveError> {
        let ranks = self.check()?;
        let layout = Layout { ranks, ..layout.clone() };
        let (mut graph, mut calls) = (GraphBuilder::new(ranks), Calls::new(&layout));
        let mut before: Option<Link> = None;
        for number in 0..self.parallel.pipeline {
            let mut stage = Stage::new(self, number, &mut graph, &mut calls)?;
            let after = stage.link_to_next()?;
            stage.run(before.as_ref(), after.as_ref())?;
            before = after;
        }
        Ok(calls.build(graph))
    }

    /// Returns the number of ranks.
    fn check(&self) -> Result<u32, CollectiveError> {
        let Self { model: Model { layers, experts, .. }, tflops, .. } = *self;
        let Parallel { data, pipeline, expert, .. } = self.parallel;
        let ranks = self.parallel.ranks()?;
        CollectiveError::check_count("sequence", self.sequence, MAX_COUNT)?;
        CollectiveError::check_count("micro_batch", self.micro_batch, MAX_COUNT)?;
        CollectiveError::check_count("micro_batches", self.micro_batches, MAX_COUNT)?;
        let passes = u64::from(ranks) * u64::from(layers.div_ceil(pipeline));
        let passes = passes.saturating_mul(self.micro_batches.into());
        let (key, cause) = if !(tflops.is_finite() && tflops > 0.0) {
            ("tflops", format!("tflops is {tflops}; use a number above 0, such as 400"))
        } else if pipeline > layers {
            let cause = format!("{pipeline} stages cannot share {layers} layers; use fewer stages");
            ("parallel.pipeline", cause)
        } else if !data.is_multiple_of(expert) {
            let cause =
                format!("expert is {expert}, and must divide the {data} data-parallel ranks");
            ("parallel.expert", cause)
        } else if !experts.is_multiple_of(expert) {
            let cause =
                format!("expert is {expert}, and must divide model.experts, which is {experts}");
            ("parallel.expert", cause)
        } else if passes > MAX_PASSES {
            let cause = format!(
                "ranks x layers per stage x micro_batches is {passes}, and may be at most \
                 {MAX_PASSES}; use fewer layers or micro-batches"
            );
            ("micro_batches", cause)
        } else {
            return Ok(ranks);
        };
        Err(CollectiveError::new(key, cause))
    }

    fn tokens(&self) -> f64 {
        f64::from(self.sequence) * f64::from(self.micro_batch)
    }

    /// A collective of that many numbers.
    fn request(&self, kind: Kind, numbers: f64) -> Request {
        let request = Request::new(kind, (numbers * BYTES_PER_NUMBER).round() as u64);
        Request { protocol: self.protocol, channels: self.channels, ..request }
    }
}

impl Parallel {
    /// Checks the numbers.
    pub fn ranks(&self) -> Result<u32, CollectiveError> {
        let Self { data, tensor, pipeline, expert } = *self;
        let keys = ["parallel.data", "parallel.tensor", "parallel.pipeline", "parallel.expert"];
        for (key, count) in keys.into_iter().zip([data, tensor, pipeline, expert]) {
            CollectiveError::check_count(key, count, MAX_RANKS)?;
        }
        let ranks = u64::from(data) * u64::from(tensor) * u64::from(pipeline);
        let too_many = || {
            let cause =
                format!("data x tensor x pipeline is {ranks}; at most {MAX_RANKS} are possible");
            CollectiveError::new("parallel", cause)
        };
        u32::try_from(ranks).ok().filter(|&ranks| ranks <= MAX_RANKS).ok_or_else(too_many)
    }
}
