//! Collectives on real packets.

use spraynet_tests::read_csv;

use crate::{emulate, sandbox};

const TABLE: &str = r#"{ "version": 1, "tunings": [{ "collective": "allreduce", "ranks": 4, "ranges": [
    { "min_bytes": 1, "max_bytes": 9999, "choices": ["halving-doubling/LL/1"] },
    { "min_bytes": 10000, "max_bytes": 99999, "choices": ["tree/Simple/2"] }
] }] }"#;

#[test]
fn auto_follows_the_table_and_each_repetition_is_timed() {
    let Some(sandbox) = sandbox() else { return };
    sandbox.write("table.json", TABLE);
    let config = "fabric = { hosts = 4, leaves = 2, spines = 2, rate = '100Mbps', queue = 'droptail' }\n\
        transport.cc = 'cubic'\n[workload]\nkind = 'allreduce'\nsize = [4096, 32768]\n\
        algorithm = 'auto'\ntable = 'table.json'\nrepetitions = 3";
    let results = emulate(&sandbox, config, &[]);
    let jobs = read_csv(&results.folder.join("jobs.csv"));
    let ran = jobs.iter().map(|job| [job.text("algorithm"), job.text("protocol")]);
    assert_eq!(ran.collect::<Vec<_>>(), [["halving-doubling", "LL"], ["tree", "Simple"]]);
    assert!(jobs.iter().all(|job| job.text("completed") == job.text("flows")));
    // No rank is done before half of the buffer has crossed its link.
    assert!(jobs[1].number("t_min_us") > 16_384.0 * 8.0 / 100.0, "{:?}", jobs[1]);
    assert_eq!(results.table(&results.only_run(), "repetitions.csv").len(), 2 * 4 * 3);
}
