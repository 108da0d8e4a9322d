use spraynet_files::results::{Figures, Likeness};

use super::*;
use crate::report::terminal::render;

/// A run for each seed, whose slowest flow takes so many microseconds.
fn case(backend: &str, lb: &str, times: &[f64]) -> Vec<Summary> {
    let run = |(seed, &time): (u64, &f64)| Summary {
        backend: backend.to_owned(),
        lb: lb.to_owned(),
        swept: [(SOURCE, backend), ("transport.lb", lb), ("seed", &seed.to_string())]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into(),
        figures: Figures { fct_max_us: Some(time), ..Figures::default() },
        likeness: Likeness { seed, ..Likeness::default() },
        ..Summary::default()
    };
    (1..).zip(times).map(run).collect()
}

fn text(cases: &[Vec<Summary>]) -> String {
    let text = render(Beside::of(&cases.concat()).unwrap().table());
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn errors_are_of_the_shared_seeds_and_only_clear_gaps_are_ranked() {
    let text = text(&[
        case("sim", "a", &[110.0, 220.0, 330.0, 9999.0]),
        case("sim", "=b", &[105.0, 215.0, 325.0]),
        case("sim", "c", &[400.0, 100.0, 400.0]),
        case("emu", "a", &[100.0, 200.0, 300.0]),
        case("emu", "=b", &[110.0, 211.0, 309.0]),
        case("emu", "c", &[500.0, 100.0, 600.0]),
    ]);
    for part in [
        // The differences 10, 20 and 30 have an interval of 24.8.
        "a 3 220.0 200.0 +10.0 12.4",
        "c 3 300.0 400.0 -25.0",
        "is 12.5% over 3 cases. The largest is -25.0% (c).",
        "Of 3 pairs of policies, 1 differ beyond noise in the real runs. The simulator ranks 0 of",
        "=b against a is +5.0% real and -2.3% simulated",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn what_is_not_comparable_gets_no_error() {
    let simulated = || case("sim", "a", &[100.0, 100.0]);
    assert!(Beside::of(&simulated()).is_none());
    let changed = |change: fn(&mut Summary)| {
        let mut real = case("emu", "a", &[100.0, 100.0]);
        change(&mut real[0]);
        text(&[simulated(), real])
    };
    let other = changed(|run| run.likeness.tables[2] = 1);
    assert!(
        other.contains("a 1 100.0") && other.contains("1 real run. The first differs in workload")
    );
    let failed = changed(|run| run.status = Status::Failed);
    assert!(failed.contains("did not finish") && !failed.contains("100.0"), "{failed}");
}

#[test]
fn names_stay_text_in_the_csv_file() {
    let runs = [case("sim", "=1+1", &[90.0]), case("emu", "=1+1", &[100.0])].concat();
    let csv = String::from_utf8(Beside::of(&runs).unwrap().csv()).unwrap();
    assert!(csv.contains("\n,'=1+1,sim,emu,emu,,,fct_max_us,1,90.000,100.000,-10.000,\n"), "{csv}");
}
