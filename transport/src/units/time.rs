//! Picosecond time.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

/// A length of time in picoseconds, up to 213 days. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(u64);

impl Duration {
    /// No time.
    pub const ZERO: Self = Self(0);
    /// The longest duration.
    pub const MAX: Self = Self(u64::MAX);

    /// From picoseconds.
    #[inline]
    pub const fn from_picos(picos: u64) -> Self {
        Self(picos)
    }

    /// From nanoseconds.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos.saturating_mul(1_000))
    }

    /// From microseconds.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros.saturating_mul(1_000_000))
    }

    /// From milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000_000))
    }

    /// From seconds.
    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000_000_000))
    }

    /// In picoseconds.
    #[inline]
    pub const fn picos(self) -> u64 {
        self.0
    }

    /// In nanoseconds, as the wire has them.
    #[inline]
    pub(crate) fn saturating_nanos(self) -> u32 {
        (self.0 / 1000).try_into().unwrap_or(u32::MAX)
    }

    /// In microseconds.
    pub fn as_micros(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// In seconds.
    #[inline]
    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e12
    }

    /// This duration times `factor`.
    #[inline]
    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }
}

impl Add for Duration {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Duration {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Duration {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Duration {
    type Output = Self;
    #[inline]
    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<u64> for Duration {
    type Output = Self;
    #[inline]
    fn div(self, divisor: u64) -> Self {
        Self(self.0 / divisor)
    }
}

/// A point in time, in picoseconds that wrap every 213 days.
///
/// Instants have no total order. Use [`since`](Self::since) for one known to be past, however long
/// ago, and [`is_before`](Self::is_before) only for two within 106 days of each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instant(u64);

impl Instant {
    /// From a clock's reading.
    #[inline]
    pub const fn from_picos(picos: u64) -> Self {
        Self(picos)
    }

    /// The clock's reading.
    #[inline]
    pub const fn picos(self) -> u64 {
        self.0
    }

    /// The time from `earlier`, which must not be in the future.
    #[inline]
    pub const fn since(self, earlier: Self) -> Duration {
        Duration(self.0.wrapping_sub(earlier.0))
    }

    /// The time to `later`, or zero if it has passed.
    #[inline]
    pub const fn until(self, later: Self) -> Duration {
        if self.is_before(later) { later.since(self) } else { Duration::ZERO }
    }

    /// Whether this comes strictly before `other`.
    #[inline]
    pub const fn is_before(self, other: Self) -> bool {
        (self.0.wrapping_sub(other.0) as i64) < 0
    }

    /// The earlier of the two.
    #[inline]
    pub const fn earliest(self, other: Self) -> Self {
        if other.is_before(self) { other } else { self }
    }
}

impl Add<Duration> for Instant {
    type Output = Self;
    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.wrapping_add(duration.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instants_compare_across_the_wrap() {
        let before = Instant::from_picos(u64::MAX - 5);
        let after = before + Duration::from_picos(10);
        assert!(before.is_before(after) && !after.is_before(before));
        assert_eq!(after.since(before), Duration::from_picos(10));
        assert_eq!(after.until(before), Duration::ZERO);
        assert_eq!(after.earliest(before), before);
    }
}
