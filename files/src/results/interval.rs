//! The mean of repeated measurements, and how far to trust it.

use std::f64::consts::FRAC_PI_2;

const CONFIDENCE: f64 = 0.95;

/// A mean with its 95% confidence interval, by Student's t.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The interval's middle.
    pub mean: f64,
    /// From there to either end. `None` for a single value.
    pub half_width: Option<f64>,
}

impl Interval {
    /// `None` if there are no values.
    pub fn of(values: &[f64]) -> Option<Self> {
        let (freedom, count) = (values.len().checked_sub(1)?, values.len() as f64);
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let half_width = || critical_t(freedom) * (squares / freedom as f64 / count).sqrt();
        Some(Self { mean, half_width: (freedom > 0).then(half_width) })
    }
}

/// By bisection of the angle whose tangent is t over the root of the degrees of freedom.
fn critical_t(freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..48 {
        let middle = f64::midpoint(low, high);
        *if chance_within(middle, freedom) < CONFIDENCE { &mut low } else { &mut high } = middle;
    }
    low.tan() * (freedom as f64).sqrt()
}

/// The chance that |T| is at most t. For whole degrees of freedom it is a finite series.
fn chance_within(angle: f64, freedom: usize) -> f64 {
    let ((sine, cosine), is_odd) = (angle.sin_cos(), freedom % 2 == 1);
    let (mut term, mut sum) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sine * sum) / FRAC_PI_2 } else { sine * sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_are_those_of_the_tables() {
        let table = [(1, 12.706), (2, 4.303), (3, 3.182), (4, 2.776), (9, 2.262), (1000, 1.962)];
        for (freedom, t) in table {
            assert!((critical_t(freedom) - t).abs() < 5e-4, "{freedom}: {}", critical_t(freedom));
        }
    }

    #[test]
    fn an_interval_takes_two_values() {
        assert_eq!(Interval::of(&[]), None);
        assert_eq!(Interval::of(&[3.0]), Some(Interval { mean: 3.0, half_width: None }));
        let Interval { mean, half_width } = Interval::of(&[1.0, 2.0, 3.0]).unwrap();
        assert!(mean == 2.0 && (half_width.unwrap() - 2.484).abs() < 5e-4);
    }
}
