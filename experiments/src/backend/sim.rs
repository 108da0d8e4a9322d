//! The simulator as a back end.

use spraynet_files::config::Problem;
use spraynet_files::results::Record;
use spraynet_sim::Simulation;

use super::Observer;
use super::record::Recorder;
use crate::experiment::Experiment;

pub(super) fn run(experiment: &Experiment, mut observe: impl Observer) -> Result<Record, Problem> {
    let mut recorder = Recorder::new(experiment);
    let all_bytes = experiment.scenario.bytes().max(1);
    let simulation = Simulation::new(experiment.scenario.clone()).map_err(Problem::new)?;
    let outcome = simulation.run(|progress| {
        recorder.count(progress.finished);
        observe((progress.delivered_bytes as f64 / all_bytes as f64).min(1.0))
    });
    Ok(recorder.finish("sim", experiment, &outcome))
}
