//! Which sizes a folder's files leave out, and which they claim twice.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::{Catalog, Entry};

/// All sizes of one kind of call.
#[derive(Debug)]
pub struct Coverage<'a> {
    /// As files spell it.
    pub collective: &'static str,
    /// Of the communicator.
    pub ranks: u32,
    /// Whether input and output overlap.
    pub in_place: bool,
    /// From 1 byte to `u64::MAX`.
    pub stretches: Vec<Stretch<'a>>,
}

/// Sizes that the same files claim: none in a gap, and several in an overlap.
#[derive(Debug)]
pub struct Stretch<'a> {
    /// In bytes.
    pub sizes: RangeInclusive<u64>,
    /// In the order that breaks ties.
    pub files: Vec<&'a Entry>,
}

impl Catalog {
    /// Both placements of each collective and number of ranks that has a file.
    pub fn coverage(&self) -> Vec<Coverage<'_>> {
        let key = |entry: &Entry| (entry.header.collective, entry.header.ranks);
        let keys: BTreeSet<_> = self.entries().iter().map(key).collect();
        let cover = |(collective, ranks), in_place| {
            let serves = |entry: &&Entry| {
                key(entry) == (collective, ranks) && entry.header.serves_placement(in_place)
            };
            let files: Vec<_> = self.entries().iter().filter(serves).collect();
            Coverage { collective, ranks, in_place, stretches: stretches(&files) }
        };
        keys.into_iter().flat_map(|key| [cover(key, true), cover(key, false)]).collect()
    }
}

fn stretches<'a>(files: &[&'a Entry]) -> Vec<Stretch<'a>> {
    let ranges = files.iter().map(|file| &file.header.sizes).filter(|sizes| !sizes.is_empty());
    let edges = ranges.flat_map(|sizes| [Some(*sizes.start().max(&1)), sizes.end().checked_add(1)]);
    let starts: BTreeSet<u64> = edges.flatten().chain([1]).collect();
    let ends = starts.iter().skip(1).map(|next| next - 1).chain([u64::MAX]);
    let stretch = |(&start, end)| Stretch {
        sizes: start..=end,
        files: files.iter().copied().filter(|it| it.header.sizes.contains(&start)).collect(),
    };
    starts.iter().zip(ends).map(stretch).collect()
}
