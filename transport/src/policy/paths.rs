//! The paths of a connection, and which of them may be used.

use crate::Rng;

/// An entropy value, in `0..Context::path_count()`. Switches hash it, so two may share a route.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathId(pub u16);

impl PathId {
    /// For indexing a table of paths.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug)]
pub(crate) struct Paths {
    count: u16,
    unusable: u16,
    /// Why each path is unusable. Empty until one is.
    reasons: Vec<u8>,
}

impl Paths {
    pub(crate) const QUARANTINED: u8 = 1;
    pub(crate) const FULL: u8 = 2;

    pub(crate) fn new(count: u16) -> Self {
        Self { count, unusable: 0, reasons: Vec::new() }
    }

    pub(crate) fn count(&self) -> u16 {
        self.count
    }

    pub(crate) fn usable(&self) -> u16 {
        self.count - self.unusable
    }

    #[inline]
    pub(crate) fn any_usable(&self) -> bool {
        self.unusable < self.count
    }

    #[inline]
    pub(crate) fn is_usable(&self, path: PathId) -> bool {
        path.0 < self.count && (self.unusable == 0 || self.reasons[path.index()] == 0)
    }

    pub(crate) fn set(&mut self, path: PathId, reason: u8, applies: bool) {
        if path.0 >= self.count || (!applies && self.unusable == 0) {
            return;
        }
        self.reasons.resize(self.count.into(), 0);
        let reasons = &mut self.reasons[path.index()];
        self.unusable -= u16::from(*reasons != 0);
        *reasons = if applies { *reasons | reason } else { *reasons & !reason };
        self.unusable += u16::from(*reasons != 0);
    }

    /// Uniform over the usable paths, or over all if none is usable.
    #[inline]
    pub(crate) fn random(&self, rng: &mut Rng) -> PathId {
        let path = PathId(rng.below(self.count.into()) as u16);
        if self.is_usable(path) {
            return path;
        }
        let rank = rng.below((self.count - self.unusable).into()) as usize;
        (0..self.count).map(PathId).filter(|&path| self.is_usable(path)).nth(rank).unwrap_or(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_evenly_from_the_usable_paths_only() {
        let mut paths = Paths::new(4);
        paths.set(PathId(1), Paths::FULL, true);
        paths.set(PathId(2), Paths::FULL, true);
        paths.set(PathId(2), Paths::QUARANTINED, true);
        paths.set(PathId(2), Paths::FULL, false);
        let (mut rng, mut draws) = (Rng::new(1), [0; 4]);
        (0..10_000).for_each(|_| draws[paths.random(&mut rng).index()] += 1);
        assert_eq!((draws[1], draws[2]), (0, 0));
        assert!((4800..5200).contains(&draws[0]), "{draws:?}");
    }
}
