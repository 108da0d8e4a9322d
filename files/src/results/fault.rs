//! The faults of a run, as its figures mark them.

use serde::{Deserialize, Serialize};

/// Something that was set to happen to links.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Fault {
    /// Whether the links lose everything. Otherwise they are slow or lossy.
    pub down: bool,
    /// When it begins.
    pub at_us: f64,
    /// When it ends, if ever.
    pub until_us: Option<f64>,
    /// The period in which it comes and goes, if it does.
    pub flap_us: Option<f64>,
    /// How long routing takes to notice, if it ever does.
    pub reroute_us: Option<f64>,
    /// How many links it hits.
    pub link_count: usize,
    /// The first [`MOST_NAMED`](Self::MOST_NAMED) of them, as `leaf0-spine1`: the lower end first.
    pub links: Vec<String>,
}

impl Fault {
    /// Keeps `summary.json` small.
    pub const MOST_NAMED: usize = 256;
}
