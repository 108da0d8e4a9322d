//! Switch ports and watched connections over time, in bounded memory: when the bins run out, pairs of them merge.
//!
//! They are read between rounds, so this costs nothing per packet.

use std::collections::BTreeMap;

use spraynet_traces::Rank;
use spraynet_transport::PathHistory;
use spraynet_transport::units::Duration;

use crate::host::Host;
use crate::outcome::link_index;
use crate::switch::Switch;
use crate::topology::NodeId;
use crate::{JobId, Scenario, Time, Watched};

const FIRST_BIN: Duration = Duration::from_micros(1);
const MAX_BINS: usize = 128;
/// A larger fabric has every n-th switch sampled.
const MAX_PORTS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Sample {
    /// Since the start of the run.
    bytes: u64,
    peak_queue: u64,
}

/// Links over time, in equal bins from the start of the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The width of a bin.
    pub bin: Duration,
    /// The links that were sampled, as indices into [`Outcome::links`](crate::Outcome::links).
    pub links: Vec<usize>,
    /// By bin, then by position in `links`.
    bins: Vec<Vec<Sample>>,
}

impl Series {
    /// With no bins yet.
    pub fn new(bin: Duration, links: Vec<usize>) -> Self {
        Self { bin, links, bins: Vec::new() }
    }

    /// When the bin that is added next ends.
    pub fn next_end(&self) -> Duration {
        Duration::from_picos(self.span().saturating_add(self.bin.picos()))
    }

    /// Adds a bin from each link's bytes since the start, and its peak queue within the bin.
    pub fn push(&mut self, links: impl Iterator<Item = (u64, u64)>) {
        self.bins.push(links.map(|(bytes, peak_queue)| Sample { bytes, peak_queue }).collect());
        if self.bins.len() == MAX_BINS {
            self.merge_pairs();
        }
    }

    /// Drops the bins that begin after `end`.
    pub fn end_at(&mut self, end: Duration) {
        self.bins.truncate((end.picos() / self.bin.picos()) as usize + 1);
    }

    /// The bytes that `links[position]` sent in each bin.
    pub fn bytes(&self, position: usize) -> Vec<u64> {
        let totals = self.bins.iter().map(|bin| bin[position].bytes);
        totals.scan(0, |before, total| Some(total - std::mem::replace(before, total))).collect()
    }

    /// The most bytes of data that waited for `links[position]` in each bin.
    pub fn peak_queue(&self, position: usize) -> Vec<u64> {
        self.bins.iter().map(|bin| bin[position].peak_queue).collect()
    }

    fn span(&self) -> Time {
        (self.bin * self.bins.len() as u64).picos()
    }

    fn merge_pairs(&mut self) {
        self.bin = self.bin * 2;
        let mut bins = std::mem::take(&mut self.bins).into_iter();
        while let (Some(earlier), Some(mut later)) = (bins.next(), bins.next()) {
            for (earlier, later) in earlier.iter().zip(&mut later) {
                later.peak_queue = later.peak_queue.max(earlier.peak_queue);
            }
            self.bins.push(later);
        }
    }
}

/// By job, sender and number there.
type Histories = BTreeMap<(JobId, Rank, usize), (Rank, PathHistory)>;

pub(crate) struct Sampler {
    series: Series,
    histories: Histories,
    /// The hosts that may watch a connection.
    watchers: Vec<NodeId>,
    /// The series before it began to coarsen over a stall. If the run never recovers, seconds of
    /// waiting for a timeout would squeeze all that happened into one bin.
    before_stall: Option<(Series, Histories)>,
    stride: usize,
}

impl Sampler {
    pub(crate) fn new(scenario: &Scenario, watchers: Vec<NodeId>) -> Self {
        let topology = scenario.fabric.topology();
        let ports = 2 * topology.links().len() - topology.hosts() as usize;
        // Odd, so that it does not always meet the same switch of each pod.
        let stride = ports.div_ceil(MAX_PORTS) | 1;
        let switches = (topology.hosts()..topology.nodes()).step_by(stride);
        let links = switches.flat_map(|node| topology.ports(node)).map(link_index).collect();
        Self {
            series: Series::new(FIRST_BIN, links),
            histories: Histories::new(),
            watchers,
            before_stall: None,
            stride,
        }
    }

    /// When the current bin ends.
    pub(crate) fn next_time(&self) -> Time {
        self.series.next_end().picos()
    }

    /// Closes the bins that end by `now`. Nothing may have been run past the first of those ends.
    pub(crate) fn catch_up(
        &mut self,
        now: Time,
        progress_at: Time,
        hosts: &mut [Host],
        switches: &mut [Switch],
    ) {
        while self.next_time() <= now {
            self.sample(self.next_time(), hosts, switches);
            if self.series.bins.len() == MAX_BINS {
                if self.before_stall.as_ref().is_none_or(|(copy, _)| progress_at >= copy.span()) {
                    let is_stalled = progress_at < self.series.span() / 2;
                    self.before_stall =
                        is_stalled.then(|| (self.series.clone(), self.histories.clone()));
                }
                self.series.merge_pairs();
            }
        }
    }

    fn sample(&mut self, now: Time, hosts: &mut [Host], switches: &mut [Switch]) {
        // Not `now`, which at the end of a run depends on where its last round ended.
        let [first_bin, last_read, read] =
            [FIRST_BIN.picos(), self.series.span(), self.next_time()]
                .map(|picos| std::time::Duration::from_nanos(picos / 1000));
        for &host in &self.watchers {
            hosts[host as usize].read_paths(|key, dst, totals: &[_], published: &_| {
                let new = || (dst, PathHistory::new(first_bin, last_read));
                self.histories.entry(key).or_insert_with(new).1.record(read, totals, published);
            });
        }
        let mut bin = Vec::with_capacity(self.series.links.len());
        for switch in switches.iter_mut().step_by(self.stride) {
            bin.extend(switch.ports.iter_mut().map(|port| Sample {
                bytes: port.wire.bytes_by(now),
                peak_queue: port.take_recent_peak(),
            }));
        }
        self.series.bins.push(bin);
    }

    /// The series up to `ended_at`, of a run that has got to `now`.
    pub(crate) fn finish(
        mut self,
        now: Time,
        ended_at: Time,
        hosts: &mut [Host],
        switches: &mut [Switch],
    ) -> (Series, Vec<Watched>) {
        self.sample(now, hosts, switches);
        let before_stall = self.before_stall.filter(|(copy, _)| ended_at < copy.span());
        let (mut series, mut earlier) = before_stall.unwrap_or((self.series, Histories::new()));
        series.end_at(Duration::from_picos(ended_at));
        let watched = self.histories.into_iter().map(|(key, (dst, whole))| Watched {
            job: key.0,
            src: key.1,
            dst,
            totals: whole.totals().to_vec(),
            history: earlier.remove(&key).map_or(whole, |(_, history)| history),
        });
        (series, watched.collect())
    }
}
