//! What a result folder is meant to hold, so that a sweep can be resumed and its shards merged.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::summary::{as_object, from_object};

const MOST_SHARDS: usize = 100_000;

/// A sweep and all that its results depend on. It is part of `spraynet.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Manifest {
    /// The config's.
    pub name: String,
    /// As in a summary.
    pub backend: String,
    /// A hash that tells builds apart.
    pub binary: String,
    /// A hash of each input file, by the name of its copy.
    pub files: BTreeMap<String, String>,
    /// The swept keys.
    pub keys: Vec<String>,
    /// Set if the folder is for only some of `runs`.
    pub shard: Option<Shard>,
    /// Each run's name, and a hash of its config, its files, the back end and the binary.
    #[serde(serialize_with = "as_object", deserialize_with = "from_object")]
    pub runs: Vec<(String, String)>,
}

impl Manifest {
    /// The indices of the runs that the folder is for.
    pub fn own_runs(&self) -> impl Iterator<Item = usize> + use<> {
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        (index..self.runs.len()).step_by(count)
    }

    /// What sets two sweeps apart, such as "the binary", whichever shards they are.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let is_changed = |(name, hash): &(&String, &String)| {
            other.files.get(*name).is_some_and(|other| other != *hash)
        };
        if self.binary != other.binary {
            Some("the binary".to_owned())
        } else if self.backend != other.backend {
            Some("the back end".to_owned())
        } else if let Some((name, _)) = self.files.iter().find(is_changed) {
            Some(format!("the input file `{name}`"))
        } else {
            (self.runs != other.runs || self.keys != other.keys).then(|| "the config".to_owned())
        }
    }

    /// Whether this has all the runs of `earlier`, under whatever names.
    pub fn extends(&self, earlier: &Self) -> bool {
        let hashes: HashSet<_> = self.own_runs().map(|index| &self.runs[index].1).collect();
        self.shard == earlier.shard
            && earlier.own_runs().all(|index| hashes.contains(&earlier.runs[index].1))
    }
}

/// Every `count`th run of a sweep, from `index` on. It is written `1/4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    /// Less than `count`.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse().ok();
        match text.split_once('/').and_then(|(index, count)| number(index).zip(number(count))) {
            Some((_, count)) if count > MOST_SHARDS => {
                Err(format!("a sweep has at most {MOST_SHARDS} shards"))
            }
            Some((index, count)) if index < count => Ok(Self { index, count }),
            _ => Err("expected I/N with I from 0 to N-1, such as 0/3, 1/3 or 2/3".to_owned()),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
