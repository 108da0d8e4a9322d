//! Contenders take short turns, so that a change in the machine's speed hits them alike.

use std::fmt;

use crate::ROUNDS;

/// A figure, and what ran to give it.
pub(crate) type Sample = (f64, String);

/// A figure from each round.
pub(crate) struct Series([f64; ROUNDS]);

impl Series {
    pub(crate) fn median(&self) -> f64 {
        self.sorted()[ROUNDS / 2]
    }

    /// The ratio within each round.
    pub(crate) fn over(&self, baseline: &Self) -> Self {
        Self(std::array::from_fn(|round| self.0[round] / baseline.0[round]))
    }

    fn sorted(&self) -> [f64; ROUNDS] {
        let mut values = self.0;
        values.sort_by(f64::total_cmp);
        values
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, .., most] = self.sorted();
        write!(f, "{:7.2} {least:7.2} {most:7.2}", self.median())
    }
}

/// Runs the cases forwards and backwards by turns, and prints them.
pub(crate) fn in_turns<const N: usize>(
    title: &str,
    cases: [&dyn Fn() -> Sample; N],
) -> [Series; N] {
    let mut series = [(); N].map(|()| Series([0.0; ROUNDS]));
    let mut names = [const { String::new() }; N];
    for round in 0..ROUNDS {
        for case in (0..N).map(|turn| if round % 2 == 0 { turn } else { N - 1 - turn }) {
            (series[case].0[round], names[case]) = cases[case]();
        }
    }
    println!("{title:<34} {:>7} {:>7} {:>7}", "median", "least", "most");
    series.iter().zip(names).for_each(|(series, name)| println!("{:<34} {series}  {name}", ""));
    series
}
