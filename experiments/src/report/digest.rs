//! What the report keeps of a run once its rows are on disk.

use std::borrow::Borrow;
use std::cmp::Reverse;

use spraynet_files::results::{self, Distribution, LinkSeries, Record, SizeClass, Summary};
use spraynet_transport::ValueSeries;

use super::balance::{self, Imbalance, MOST_POINTS, Switch};
use super::heat::{Heat, spread};
use super::layers::Layers;
use super::timeline::{Span, Timeline, ends_of};

const CONNECTIONS: usize = 3;
const PATHS: usize = 256;
pub(super) const MOST_RATES: usize = 32;
/// Eight large packets. With one or two to a point, a steady rate would look like a saw.
const BYTES_PER_POINT: f64 = 32_768.0;
/// Of a connection that sent too little for that.
const FEWEST_POINTS: f64 = 8.0;

/// What the report needs of one run: a few hundred kilobytes at most, whatever the run's size.
#[derive(Clone, Debug, Default)]
pub(crate) struct Digest {
    /// The run's identity, outcome and figures.
    pub(crate) summary: Summary,
    /// Whether all else is missing, to be read from its folder if the run is drawn.
    pub(super) is_brief: bool,
    pub(super) distribution: Distribution,
    pub(super) slowdowns: Vec<SizeClass>,
    /// The width of the bins of `heat` and `queues`.
    pub(super) bin_us: f64,
    pub(super) heat: Heat,
    pub(super) queues: Queues,
    pub(super) switch: Option<Switch>,
    pub(super) imbalance: Imbalance,
    pub(super) layers: Option<Layers>,
    pub(super) rates: Vec<Rate>,
    pub(super) connections: Vec<Connection>,
    /// Of the connections with most resends, and then most bytes.
    pub(super) timelines: Vec<Timeline>,
    /// For a process of a real job, each bin of each watched connection.
    pub(super) activity: Vec<Span>,
}

/// Peak queues in bytes, per bin.
#[derive(Clone, Debug, Default)]
pub(super) struct Queues {
    /// At whichever watched link had most.
    pub(super) deepest: Vec<f64>,
    /// Empty if no uplink was watched.
    pub(super) uplink_mean: Vec<f64>,
    /// The name and depth of the deepest queue of the run.
    pub(super) peak: Option<(String, u64)>,
}

#[derive(Clone, Debug)]
pub(super) struct Connection {
    pub(super) ends: String,
    /// How many paths carried data.
    pub(super) paths: usize,
    /// Percent of the bytes per path, largest first, at up to `PATHS` even ranks.
    pub(super) shares: Vec<f64>,
    pub(super) published: Vec<ValueSeries>,
    /// The width of the bins of `published`.
    pub(super) bin_us: f64,
}

/// What a connection sent over time.
#[derive(Clone, Debug)]
pub(super) struct Rate {
    pub(super) name: String,
    pub(super) bin_us: f64,
    pub(super) bits_per_second: Vec<f64>,
}

impl Digest {
    /// Of a run that is stored in the folder that the report is written to.
    pub(crate) fn brief(summary: Summary) -> Self {
        Self { summary, is_brief: true, ..Self::default() }
    }

    pub(crate) fn of(record: &Record) -> Self {
        let (bin, elapsed) = (record.series.bin, record.summary.elapsed());
        let bins = record.series.bins().min(elapsed.picos().div_ceil(bin.picos().max(1)) as usize);
        let mut troubled: Vec<_> = record.connections.iter().collect();
        troubled.sort_by_cached_key(|connection| {
            let add = |(resends, bytes), it: &results::PathUse| {
                (resends + u128::from(it.retransmits), bytes + u128::from(it.bytes))
            };
            Reverse(connection.paths.iter().fold((0, 0), add))
        });
        let end_us = record.summary.elapsed_us;
        let timelines = troubled.iter().filter_map(|it| Timeline::of_connection(it, end_us));
        let mut activity = Vec::new();
        for connection in record.connections.iter().filter(|_| record.summary.process.is_some()) {
            let bins = connection.series.chunk_by(|a, b| a.0 == b.0);
            activity.extend(bins.map(|cells| Span::of(connection, cells, end_us)));
        }
        let (switch, imbalance) = balance::of(record, bins);
        let watched =
            spread(record.connections.len(), MOST_RATES).map(|it| &record.connections[it]);
        Self {
            is_brief: false,
            switch,
            imbalance,
            layers: Layers::of(record),
            rates: watched.filter_map(|it| Rate::of(it, &record.summary)).collect(),
            distribution: record.distribution.clone(),
            slowdowns: record.slowdowns.clone(),
            bin_us: bin.as_micros(),
            heat: Heat::of(record, bins),
            queues: Queues::of(record, bins),
            connections: troubled
                .iter()
                .filter_map(|it| Connection::of(it))
                .take(CONNECTIONS)
                .collect(),
            timelines: timelines.take(CONNECTIONS).collect(),
            activity,
            ..Self::brief(record.summary.clone())
        }
    }

    pub(super) fn elapsed_us(&self) -> f64 {
        self.summary.elapsed_us
    }
}

impl Borrow<Summary> for Digest {
    fn borrow(&self) -> &Summary {
        &self.summary
    }
}

impl Queues {
    fn of(record: &Record, bins: usize) -> Self {
        let is_uplink = |series: &&LinkSeries| record.links[series.link].uplink_tier.is_some();
        let all: Vec<_> = record.series.links.iter().collect();
        let uplinks: Vec<_> = record.series.links.iter().filter(is_uplink).collect();
        let per_bin = |links: &[&LinkSeries], fold: &dyn Fn(f64, f64) -> f64| {
            let mut folded = vec![0.0; if links.is_empty() { 0 } else { bins }];
            for series in links {
                for (folded, &bytes) in folded.iter_mut().zip(&series.peak_queue) {
                    *folded = fold(*folded, bytes as f64);
                }
            }
            folded
        };
        let deepest_link = record.links.iter().min_by_key(|link| Reverse(link.peak_queue));
        Self {
            deepest: per_bin(&all, &f64::max),
            uplink_mean: per_bin(&uplinks, &|mean, bytes| mean + bytes / uplinks.len() as f64),
            peak: deepest_link.filter(|l| l.peak_queue > 0).map(|l| (l.name(), l.peak_queue)),
        }
    }
}

impl Rate {
    /// It ends with an empty bin, unless the run ends first.
    fn of(connection: &results::Connection, run: &Summary) -> Option<Self> {
        let (last, _) = connection.series.last().filter(|_| connection.bin_us > 0)?;
        let bytes: f64 = connection.series.iter().map(|(_, path)| path.bytes as f64).sum();
        let bins = f64::from(last - connection.series[0].0) + 1.0;
        let smooth = (bins * BYTES_PER_POINT / bytes.max(1.0)).min((bins / FEWEST_POINTS).floor());
        let fitting = run.elapsed_us / connection.bin_us as f64 / MOST_POINTS as f64;
        let merged = fitting.max(smooth).ceil().max(1.0);
        let bin_us = merged * connection.bin_us as f64;
        let place = |bin: u16| (f64::from(bin) / merged) as usize;
        let left = |index: usize| run.elapsed_us - index as f64 * bin_us;
        let mut rates = vec![0.0; place(*last) + 1 + usize::from(left(place(*last) + 1) > 0.0)];
        for (bin, path) in &connection.series {
            // A sliver of a last bin would turn one packet into a spike.
            let covered = left(place(*bin)).clamp(bin_us / 2.0, bin_us);
            *rates.get_mut(place(*bin))? += path.bytes as f64 * 8e6 / covered;
        }
        let job = if run.jobs.iter().all(|job| job.name == connection.job) {
            ""
        } else {
            &connection.job
        };
        let name = [job, &ends_of(connection)].join(if job.is_empty() { "" } else { ": " });
        Some(Self { name, bin_us, bits_per_second: rates })
    }
}

impl Connection {
    fn of(connection: &results::Connection) -> Option<Self> {
        let mut bytes: Vec<_> =
            connection.paths.iter().map(|path| path.bytes).filter(|&b| b > 0).collect();
        bytes.sort_unstable_by_key(|&bytes| Reverse(bytes));
        let total: f64 = bytes.iter().map(|&bytes| bytes as f64).sum();
        let share = |rank: usize| 100.0 * bytes[rank] as f64 / total;
        (total > 0.0).then(|| Self {
            ends: ends_of(connection),
            paths: bytes.len(),
            shares: spread(bytes.len(), PATHS).map(share).collect(),
            published: connection.published.clone(),
            bin_us: connection.bin_us as f64,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::fixtures::{Sketch, digest, process};

    #[test]
    fn queues_and_paths_are_reduced_correctly() {
        let Digest { queues, connections, .. } = digest(&Sketch::of("ecmp", 800));
        assert_eq!((queues.deepest[0], queues.deepest[99]), (90_000.0, 90_000.0));
        assert_eq!((queues.uplink_mean[0], queues.uplink_mean[99]), (40_000.0, 10_000.0));
        assert_eq!(queues.peak, Some(("leaf0-host0".to_owned(), 90_000)));
        assert_eq!(connections.len(), CONNECTIONS);
        assert_eq!(connections[0].shares, [40.0, 30.0, 20.0, 10.0]);
    }

    #[test]
    fn a_steady_rate_is_drawn_steady_when_bins_hold_few_packets() {
        let mut record = process("", 0, 0.0);
        let sent =
            |bin: u16| (bin, results::PathUse { bytes: 4096 << (bin % 2), ..Default::default() });
        record.connections[0].series = (0..60).map(sent).collect();
        record.summary.elapsed_us = 6000.0;
        let rates = &Digest::of(&record).rates[0].bits_per_second;
        assert!(
            rates.len() == 10 && rates.iter().all(|rate| (rate / 491.52e6 - 1.0).abs() < 1e-9),
            "{rates:?}"
        );
    }

    #[test]
    fn a_connection_s_rate_is_that_of_its_paths_together() {
        let [rate] = &Digest::of(&process("", 0, 0.0)).rates[..] else { panic!("expected one") };
        assert_eq!((rate.bin_us, &rate.bits_per_second[..]), (100.0, &[4e9, 4e9, 4e9, 3e9][..]));
    }
}
