//! The cheap part of the comparison with real clusters. The benchmark `clusters` has all of it.

use spraynet_tests::clusters::{LOGS, compare, mean_error};
use spraynet_tests::shared;

const MIB: u64 = 1 << 20;

#[test]
fn ring_collectives_are_within_a_tenth_of_real_clusters() {
    let Some(folder) = shared(LOGS) else { return };
    for (log, kind, largest) in [
        ("a100_1node_old_layout_allgather", "allgather", 1024 * MIB),
        ("h100_10node_1gpu", "reducescatter", 32 * MIB),
        ("h100_10node_8gpu", "allgather", 64 * MIB),
    ] {
        let rows = compare(&folder, log, kind, 32 * MIB..=largest, &[]);
        assert!(mean_error(&rows) <= 0.1, "{log}: {rows:?}");
    }
}
