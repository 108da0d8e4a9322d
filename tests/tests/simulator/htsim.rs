//! Agreement with recorded runs of htsim. `--nocapture` prints the table of `docs/validation.md`.

use std::collections::BTreeSet;
use std::path::Path;

use spraynet_tests::{Row, Sandbox, read_csv, shared};

use crate::mean;

const BALANCERS: [&str; 4] = ["ecmp", "oblivious", "reps", "bitmap"];
/// What `-failed 8` does on `ft128`.
const DEGRADED: &str = "fault = [{ link = 'core*-spine0', direction = 'down', rate = '25Gbps' }, \
    { link = 'core*-spine1', direction = 'down', rate = '25Gbps' }]";

/// The columns of htsim's table that name a case: `topo`, `matrix` and `cc`.
type Case<'a> = [&'a str; 3];

fn case_of(row: &Row) -> Case<'_> {
    ["topo", "matrix", "cc"].map(|column| row.text(column))
}

#[test]
fn completion_times_agree_with_htsim() {
    let Some(folder) = shared("reference/htsim") else { return };
    let mut reference = read_csv(&folder.join("results.tsv"));
    reference.retain(|row| row.text("topo").starts_with("ft128"));
    let cases: BTreeSet<_> = reference.iter().map(case_of).collect();
    assert_eq!(cases.len(), 13);

    let mut misses = Vec::new();
    for case in cases {
        let runs = simulate(&folder, case);
        for lb in BALANCERS {
            let is_case = |row: &&Row| case_of(row) == case && row.text("lb") == lb;
            print!("| {} | {lb} |", case.join(" | ").replace("rccc", "eqds"));
            for (column, tolerance) in tolerances(case, lb) {
                let theirs = mean(reference.iter().filter(is_case).map(|row| row.number(column)));
                let ours = mean(
                    runs.iter()
                        .filter(|run| run.text("transport.lb") == lb)
                        .map(|run| run.number(column)),
                );
                let error = 100.0 * (ours / theirs - 1.0);
                print!(" {ours:.1} | {theirs:.1} | {error:+.1}% |");
                if error.is_nan() || error.abs() > tolerance {
                    misses.push(format!("{case:?} {lb} {column}: {error:+.1}%"));
                }
            }
            println!();
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

/// In percent. They are wider where htsim's own results vary widely with the seed.
fn tolerances([topo, matrix, cc]: Case, lb: &str) -> [(&'static str, f64); 2] {
    let (mean, worst) = match lb {
        _ if matrix.starts_with("one_") || cc == "rccc" => (2.0, 2.0),
        // The worst flow depends on how many others hash to its slow link.
        "ecmp" if topo.ends_with("+failed8") => (20.0, f64::INFINITY),
        "ecmp" => (20.0, 30.0),
        "oblivious" => (10.0, 30.0),
        _ => (10.0, 15.0),
    };
    [("fct_mean_us", mean), ("fct_max_us", worst)]
}

fn simulate(folder: &Path, [topo, matrix, cc]: Case) -> Vec<Row> {
    let control = if cc == "rccc" { "cc = 'none', credit = 'eqds'" } else { "cc = 'nscc'" };
    let (topo, faults) = topo.strip_suffix("+failed8").map_or((topo, ""), |topo| (topo, DEGRADED));
    let config = format!(
        "fabric.queue = 'trimming'\ntransport = {{ {control}, paths = 64 }}\n{faults}\n\
         sweep = {{ 'transport.lb' = {BALANCERS:?}, seed = [1, 2, 3] }}"
    );
    let cases = folder.join("cases");
    let sets = [
        format!("fabric.file={}/{topo}.topo", cases.display()),
        format!("workload.file={}/{matrix}.cm", cases.display()),
    ];
    Sandbox::new().simulate(&config, &[&sets[0], &sets[1]]).runs()
}
