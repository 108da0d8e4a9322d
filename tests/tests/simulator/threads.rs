//! The number of threads changes no result.

use spraynet_sim::{Scenario, Simulation};

use crate::engine::run;
use crate::graphs::random_incast_of;

/// Regions then cut through switches' hosts, and links join switches of one tier.
#[test]
fn threads_change_nothing_on_any_graph() {
    for seed in 0..12 {
        let alone = random_incast_of(200, seed);
        let shared = Scenario { threads: 2 + seed as usize % 2, ..alone.clone() };
        assert_eq!(Simulation::new(shared.clone()).unwrap().threads(), shared.threads);
        assert!(run(alone) == run(shared), "seed {seed}");
    }
}

#[test]
fn a_small_run_keeps_to_one_thread() {
    let small = Scenario { threads: 16, ..random_incast_of(100, 1) };
    assert_eq!(Simulation::new(small).unwrap().threads(), 1);
}
