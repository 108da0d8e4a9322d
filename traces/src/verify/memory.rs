//! Buffers that hold, in place of numbers, which ranks' inputs have been added up.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::{Fault, Site};
use crate::Rank;

/// Ascending runs of ranks, none touching the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RankSet(Rc<[Range<Rank>]>);

impl RankSet {
    pub(super) fn one(rank: Rank) -> Self {
        Self(std::iter::once(rank..rank + 1).collect())
    }

    pub(super) fn all(ranks: u32) -> Self {
        Self(std::iter::once(0..ranks).collect())
    }

    /// Fails with a rank that is in both.
    fn join(&self, other: &Self) -> Result<Self, Rank> {
        let mut runs = [&*self.0, &*other.0].concat();
        runs.sort_by_key(|run| run.start);
        if let Some(pair) = runs.windows(2).find(|pair| pair[0].end > pair[1].start) {
            return Err(pair[1].start);
        }
        runs.dedup_by(|next, run| {
            let touches = run.end == next.start;
            run.end = if touches { next.end } else { run.end };
            touches
        });
        Ok(Self(runs.into()))
    }
}

/// A stretch that starts with the sum of these ranks' inputs at `origin`, and goes on likewise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Sum {
    pub(super) ranks: RankSet,
    pub(super) origin: u64,
}

impl Sum {
    pub(super) fn skip(&self, len: u64) -> Self {
        Self { ranks: self.ranks.clone(), origin: self.origin + len }
    }
}

impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |run: &Range<Rank>| match run.len() {
            1 => run.start.to_string(),
            _ => format!("{}-{}", run.start, run.end - 1),
        };
        let names = self.ranks.0.iter().map(name).collect::<Vec<_>>().join(", ");
        match self.ranks.0.iter().map(Range::len).sum() {
            1_usize => write!(f, "input {} of gpu {names}", self.origin),
            _ => write!(f, "the sum of input {} of gpus {names}", self.origin),
        }
    }
}

/// Nonsense does no harm until it reaches an output, so it carries the blame along.
pub(super) type Value = Result<Sum, Rc<Fault>>;

fn skip(value: &Value, len: u64) -> Value {
    value.as_ref().map(|sum| sum.skip(len)).map_err(Rc::clone)
}

/// What a step works on: stretches, each with its length.
pub(super) type Data = Vec<(u64, Value)>;

/// Adds two operands of equal length, in the step `at`.
pub(super) fn add(left: Data, right: Data, at: Site) -> Data {
    let (mut sum, mut right) = (Data::new(), right.into_iter().peekable());
    for (mut len, mut value) in left {
        while let Some((other_len, other)) = right.peek_mut().filter(|_| len > 0) {
            let shared = len.min(*other_len);
            sum.push((shared, add_values(&value, other, at)));
            (len, value) = (len - shared, skip(&value, shared));
            (*other_len, *other) = (*other_len - shared, skip(other, shared));
            right.next_if(|&(left_over, _)| left_over == 0);
        }
    }
    sum
}

fn add_values(left: &Value, right: &Value, at: Site) -> Value {
    let (left, right) = (left.clone()?, right.clone()?);
    let cause = match left.ranks.join(&right.ranks) {
        _ if left.origin != right.origin => "which belong to different places".to_owned(),
        Ok(ranks) => return Ok(Sum { ranks, origin: left.origin }),
        Err(rank) => format!("and so counts gpu {rank} twice"),
    };
    Err(Rc::new(at.fault(format!("adds {left} to {right}, {cause}"))))
}

/// A stretch of a buffer, and the steps that have touched it since it was last written.
#[derive(Clone, Default)]
pub(super) struct Cell {
    pub(super) value: Option<Value>,
    pub(super) writer: Option<Site>,
    /// The latest of each block.
    pub(super) readers: Vec<Site>,
}

/// One buffer. A cell reaches to the start of the next.
pub(super) struct Memory(BTreeMap<u64, Cell>);

impl Default for Memory {
    fn default() -> Self {
        Self([(0, Cell::default())].into())
    }
}

impl Memory {
    /// The cells that make up `range`, each with its place.
    pub(super) fn cells(
        &mut self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, &mut Cell)> {
        self.cut(range.start);
        self.cut(range.end);
        let mut cells = self.0.range_mut(range.clone()).peekable();
        std::iter::from_fn(move || {
            let (&start, cell) = cells.next()?;
            Some((start..cells.peek().map_or(range.end, |(next, _)| **next), cell))
        })
    }

    pub(super) fn write(&mut self, mut offset: u64, data: &Data, writer: Option<Site>) {
        for (len, value) in data.iter().filter(|(len, _)| *len > 0) {
            let covered: Vec<_> =
                self.cells(offset..offset + len).map(|(at, _)| at.start).collect();
            covered.iter().for_each(|start| _ = self.0.remove(start));
            self.0.insert(offset, Cell { value: Some(value.clone()), writer, readers: Vec::new() });
            offset += len;
        }
    }

    fn cut(&mut self, at: u64) {
        let (&start, cell) = self.0.range(..=at).next_back().expect("a cell starts at 0");
        if start < at {
            let value = cell.value.as_ref().map(|value| skip(value, at - start));
            self.0.insert(at, Cell { value, ..cell.clone() });
        }
    }
}
