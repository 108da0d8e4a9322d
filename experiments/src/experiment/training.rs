//! From a `[workload]` of kind `training` to its schedule.

use spraynet_files::config::Problem;
use spraynet_traces::Schedule;
use spraynet_traces::collectives::Generation;
use spraynet_traces::training::{Model, Parallel, Training};

use super::Draft;
use crate::config::{self, Parameters};

const DEFAULT_SEQUENCE: u32 = 2048;
/// As in GShard and Mixtral.
const DEFAULT_TOP_K: u32 = 2;

impl Draft<'_> {
    /// `room` is how many ranks the job's hosts have.
    pub(super) fn training(&mut self, room: u32, seed: u64) -> Result<Schedule, Problem> {
        let parallel = self.parallel(room);
        let ranks = parallel.ranks().map_err(|error| self.refuse(&error))?;
        self.fit_ranks(ranks, room, "parallel")?;
        let (model, layout) = (self.model(parallel.expert)?, self.layout(ranks));
        self.check_algorithm(&layout)?;
        let gpu = layout.server.as_ref().map_or(Generation::Hopper, |server| server.gpu);
        let job = &mut self.job;
        let training = Training {
            model,
            parallel,
            sequence: *job.sequence.get_or_insert(DEFAULT_SEQUENCE),
            micro_batch: *job.micro_batch.get_or_insert(1),
            micro_batches: *job.micro_batches.get_or_insert(parallel.pipeline),
            tflops: *job.tflops.get_or_insert(gpu.sustained_tflops()),
            overlap: *job.overlap.get_or_insert(true),
            sharded: *job.sharded.get_or_insert(false),
            skew: *job.skew.get_or_insert(0.0),
            algorithm: job.algorithm,
            protocol: job.protocol,
            channels: job.channels,
            seed,
        };
        self.warn_of_idle_keys(&training);
        training.schedule(&layout).map_err(|error| self.refuse(&error))
    }

    /// Data parallelism takes the ranks that the others leave.
    fn parallel(&mut self, room: u32) -> Parallel {
        let keys = self.job.parallel.get_or_insert_default();
        let [tensor, pipeline, expert] =
            [&mut keys.tensor, &mut keys.pipeline, &mut keys.expert].map(|it| *it.get_or_insert(1));
        let copies = room / tensor.saturating_mul(pipeline).max(1);
        let copies = (copies - copies % expert.max(1)).max(expert);
        Parallel { data: *keys.data.get_or_insert(copies), tensor, pipeline, expert }
    }

    /// By default each expert-parallel rank has one expert.
    fn model(&mut self, expert_ranks: u32) -> Result<Model, Problem> {
        let keys = self.job.model.unwrap_or_default();
        let experts = keys.experts.unwrap_or(expert_ranks);
        let top_k = keys.top_k.unwrap_or(DEFAULT_TOP_K.min(experts));
        let parameters = keys.parameters.map(|count| count.0);
        let model = Model::complete(parameters, keys.layers, keys.hidden, experts, top_k)
            .map_err(|error| self.refuse(&error))?;
        self.job.model = Some(config::Model {
            parameters: Some(Parameters(model.parameters)),
            layers: Some(model.layers),
            hidden: Some(model.hidden),
            experts: Some(experts),
            top_k: Some(top_k),
        });
        Ok(model)
    }

    /// No errors, so that a sweep can vary the parallelism.
    fn warn_of_idle_keys(&mut self, training: &Training) {
        let Parallel { data, expert, .. } = training.parallel;
        let has_all_reduce = data > 1 && !training.sharded;
        for (key, is_idle, why) in [
            ("skew", training.skew > 0.0 && expert == 1, "`parallel.expert` is 1"),
            (
                "algorithm",
                training.algorithm.is_some() && !has_all_reduce,
                "no gradient is all-reduced",
            ),
        ] {
            let problem = Problem::new(format!("`{key}` has no effect: {why}"));
            self.warnings
                .extend(is_idle.then(|| self.tree.blame(&format!("workload.{key}"), problem)));
        }
    }
}
