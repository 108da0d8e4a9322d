//! What a watched connection sent on each of its paths.

use spraynet_transport::units::Duration;
use spraynet_transport::{PathHistory, PathStats, ValueSeries};

/// One watched connection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Connection {
    /// Tells it from the others of its run, which may join the same ranks.
    pub number: u64,
    /// The name of the job whose ranks these are. Empty for a process of a real job.
    pub job: String,
    /// The sending rank, if known.
    pub src: Option<u32>,
    /// The receiving rank, if known.
    pub dst: Option<u32>,
    /// Where the receiver is, in words.
    pub peer: String,
    /// The totals of each path that was used, by path.
    pub paths: Vec<PathUse>,
    /// The width of a bin.
    pub bin_us: u64,
    /// By bin and then by path, without those in which nothing happened.
    pub series: Vec<(u16, PathUse)>,
    /// What the core and the policies published, in the same bins.
    pub published: Vec<ValueSeries>,
}

impl Connection {
    /// With the numbers filled in, and nothing that names it.
    pub fn measured(totals: &[PathStats], history: &PathHistory) -> Self {
        let used = (0..).zip(totals).filter(|(_, stats)| stats.bytes > 0);
        let cells = history.cells().iter();
        Self {
            paths: used.map(|(path, stats)| PathUse::of(path, stats)).collect(),
            bin_us: history.bin().as_micros() as u64,
            series: cells.map(|it| (it.bin, PathUse::of(it.path.into(), &it.stats))).collect(),
            published: history.values().to_vec(),
            ..Self::default()
        }
    }
}

/// What one path carried.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PathUse {
    /// The path's index among the connection's entropy values.
    pub path: u32,
    /// Payload sent, with resends.
    pub bytes: u64,
    /// The mean round-trip time, if any was measured.
    pub rtt: Option<Duration>,
    /// Packets that came back with an ECN mark.
    pub marks: u64,
    /// Packets that were lost or trimmed on it, and so sent again.
    pub retransmits: u64,
}

impl PathUse {
    fn of(path: u32, stats: &PathStats) -> Self {
        // As coarse as in the tables, so that a figure is the same when drawn from them.
        let rtt = stats.mean_rtt().map(|rtt| Duration::from_nanos((rtt.picos() + 500) / 1000));
        Self { path, bytes: stats.bytes, rtt, marks: stats.marks, retransmits: stats.retransmits }
    }
}
