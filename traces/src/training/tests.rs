use std::collections::BTreeMap;

use spraynet_transport::units::Duration;

use super::*;
use crate::collectives::tests::h100;
use crate::schedule::testing::Run;
use crate::{Action, Rank};

const LAYERS: u64 = 4;
const HIDDEN: u64 = 16;
const TOKENS: u64 = 2 * 8;
const ACTIVATION_BYTES: u64 = 2 * TOKENS * HIDDEN;
const LAYER_BYTES: u64 = 2 * 12 * HIDDEN * HIDDEN;

fn step(data: u32, tensor: u32, pipeline: u32) -> Training {
    Training {
        model: Model::complete(None, Some(LAYERS as u32), Some(HIDDEN as u32), 1, 1).unwrap(),
        parallel: Parallel { data, tensor, pipeline, expert: 1 },
        sequence: 8,
        micro_batch: 2,
        micro_batches: 3,
        tflops: 1.0,
        overlap: true,
        sharded: false,
        algorithm: None,
        protocol: None,
        channels: None,
        skew: 0.0,
        seed: 1,
    }
}

fn with_experts(step: Training, expert: u32) -> Training {
    let model = Model::complete(None, Some(LAYERS as u32), Some(HIDDEN as u32), 4, 2).unwrap();
    Training { model, parallel: Parallel { expert, ..step.parallel }, ..step }
}

fn schedule(step: &Training) -> Schedule {
    step.schedule(&Layout::bare(MAX_RANKS)).unwrap()
}

/// The bytes that `rank` sends to each other.
fn sent_by(rank: Rank, step: &Training) -> Vec<(Rank, u64)> {
    let mut bytes = BTreeMap::new();
    for it in Run::to_the_end(&schedule(step), 1).transfers.iter().filter(|it| it.from == rank) {
        *bytes.entry(it.to).or_default() += it.bytes;
    }
    bytes.into_iter().collect()
}

#[test]
fn each_parallelism_sends_what_its_formula_says() {
    let gradients = LAYERS * LAYER_BYTES;
    assert_eq!(sent_by(0, &step(4, 1, 1)), [(1, gradients * 2 * 3 / 4)]);
    assert_eq!(
        sent_by(0, &Training { sharded: true, ..step(4, 1, 1) }),
        [(1, gradients * 2 * 3 / 4)]
    );
    assert_eq!(sent_by(0, &step(1, 2, 1)), [(1, 3 * LAYERS * 4 * ACTIVATION_BYTES)]);
    assert_eq!(sent_by(1, &step(1, 1, 4)), [(0, 3 * ACTIVATION_BYTES), (2, 3 * ACTIVATION_BYTES)]);
    assert_eq!(
        sent_by(0, &step(2, 2, 2)),
        [(1, 3 * 2 * 4 * ACTIVATION_BYTES), (2, gradients / 4), (4, 3 * ACTIVATION_BYTES / 2)]
    );
    // Half of the two copies of each token cross over, four times. Two of the four experts are here.
    let (tokens, attention) = (3 * LAYERS * 4 * ACTIVATION_BYTES, gradients / 3);
    assert_eq!(
        sent_by(0, &with_experts(step(4, 1, 1), 2)),
        [(1, tokens + attention * 2 * 3 / 4), (2, 2 * 2 * attention)]
    );
}

#[test]
fn a_popular_expert_returns_as_much_as_it_gets() {
    let step = Training { skew: 2.0, ..with_experts(step(2, 1, 1), 2) };
    let transfers = Run::to_the_end(&schedule(&step), 1).transfers;
    assert!(transfers.iter().any(|it| it.bytes > ACTIVATION_BYTES * 3 / 2));
    assert_eq!(sent_by(0, &step)[0].1, sent_by(1, &step)[0].1);
}

#[test]
fn computation_takes_six_operations_per_weight_and_a_pipeline_has_its_bubble() {
    let batch = 3 * TOKENS * LAYERS * (2 * 12 * HIDDEN * HIDDEN + 4 * 8 * HIDDEN);
    let time = |step| schedule(&step).compute_time().unwrap();
    assert_eq!(time(step(2, 1, 1)), Duration::from_picos(3 * batch));
    assert_eq!(time(step(1, 2, 1)), Duration::from_picos(3 * batch / 2));
    assert_eq!(time(step(1, 1, 4)), Duration::from_picos((3 + 4 - 1) * batch / 4));
}

#[test]
fn gradients_leave_during_the_backward_pass_unless_told_not_to() {
    let computations_before_sending = |overlap| {
        let mut runner = schedule(&Training { overlap, ..step(2, 1, 1) }).runner(0);
        let mut count = 0;
        while let Some((op, Action::Compute(_))) = runner.poll() {
            runner.finish(op);
            count += 1;
        }
        count
    };
    let all = 3 * LAYERS * 4;
    assert_eq!([true, false].map(computations_before_sending), [all - 2 * (LAYERS - 1), all]);
}

#[test]
fn every_mix_of_parallelism_runs_to_its_end() {
    for seed in 0..32 {
        let has = |bit: u32| seed >> bit & 1 == 1;
        let plain = step(4, 1 + u32::from(has(0)), if has(1) { 3 } else { 1 });
        let mixed = if has(2) { with_experts(plain, 2) } else { plain };
        let step = Training { sharded: has(3), overlap: has(4), micro_batches: 2, ..mixed };
        let schedule = step.schedule(&h100(24, 4)).unwrap();
        Run::to_the_end(&schedule, seed);
        assert!(schedule.compute_time().is_some());
    }
}

#[test]
fn a_model_is_completed_from_any_part_of_its_shape() {
    let shape = |parameters, layers, hidden| {
        let model = Model::complete(parameters, layers, hidden, 1, 1).unwrap();
        (model.parameters, model.layers, model.hidden)
    };
    let gpt3 = 175_000_000_000;
    assert_eq!(shape(Some(gpt3), None, None), (gpt3, 96, 12288));
    assert_eq!(shape(Some(gpt3), Some(96), None), (gpt3, 96, 12288));
    assert_eq!(shape(Some(gpt3), None, Some(12288)), (gpt3, 97, 12288));
    assert_eq!(shape(None, Some(96), Some(12288)), (173_946_175_488, 96, 12288));
}

#[test]
fn nonsense_is_refused() {
    let plain = step(4, 1, 1);
    for (step, key) in [
        (step(0, 1, 1), "parallel.data"),
        (step(1 << 20, 1 << 20, 1), "parallel"),
        (step(1, 1, 5), "parallel.pipeline"),
        (with_experts(plain, 3), "parallel.expert"),
        (
            Training { parallel: Parallel { expert: 2, ..plain.parallel }, ..plain },
            "parallel.expert",
        ),
        (Training { tflops: 0.0, ..plain }, "tflops"),
        (Training { micro_batches: 1 << 20, ..plain }, "micro_batches"),
    ] {
        assert_eq!(step.schedule(&Layout::bare(4)).unwrap_err().key, key);
    }
    assert_eq!(Model::complete(Some(0), None, None, 1, 1).unwrap_err().key, "model");
    assert_eq!(Model::complete(None, None, None, 2, 3).unwrap_err().key, "model.top_k");
}
