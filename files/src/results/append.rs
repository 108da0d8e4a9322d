//! Joins the records of runs on one fabric, as if each began when the one before it ended.

use std::collections::BTreeMap;

use spraynet_transport::units::Duration;

use super::{Counters, Datapath, LinkSeries, Measurements, Record, Series, Summary};

const MOST_BINS: u64 = 1024;

impl Record {
    /// Adds `next` to this record, which may be the default one.
    ///
    /// The watched connections are those of `next` alone, with only their totals. The flows and
    /// the figures over all of them are left to a [`FlowTally`](super::FlowTally) that has seen
    /// every run.
    pub fn append(&mut self, mut next: Self) {
        let offset = self.summary.elapsed();
        for (link, earlier) in next.links.iter_mut().zip(&self.links) {
            link.bytes += earlier.bytes;
            link.drops += earlier.drops;
            link.marks += earlier.marks;
            link.trims += earlier.trims;
            link.paused += earlier.paused;
            link.peak_queue = link.peak_queue.max(earlier.peak_queue);
        }
        for connection in next.connections.iter_mut().filter(|_| offset > Duration::ZERO) {
            (connection.series, connection.published) = Default::default();
        }
        next.series = joined(&self.series, &next.series, offset, next.summary.elapsed());
        next.calls.iter_mut().for_each(|call| call.job += self.summary.jobs.len());
        next.calls.splice(..0, self.calls.drain(..));
        next.summary.follow(std::mem::take(&mut self.summary));
        next.slowdowns.clear();
        *self = next;
    }
}

impl Summary {
    fn follow(&mut self, mut earlier: Self) {
        self.elapsed_us += earlier.elapsed_us;
        self.pause_us += earlier.pause_us;
        self.counters.add(earlier.counters);
        self.measurements.add(&earlier.measurements);
        if let Some((datapath, earlier)) = self.datapath.as_mut().zip(earlier.datapath) {
            datapath.add(&earlier);
        }
        for link in earlier.host_links {
            match self.host_links.iter_mut().find(|it| (&it.from, &it.to) == (&link.from, &link.to))
            {
                Some(same) => same.bytes += link.bytes,
                None => self.host_links.push(link),
            }
        }
        for link in &mut self.host_links {
            link.utilization = link.rate.time_for(link.bytes).as_micros() / self.elapsed_us;
        }
        self.host_links.sort_by(|a, b| b.utilization.total_cmp(&a.utilization));
        self.jobs.splice(..0, earlier.jobs);
        self.warnings.retain(|warning| !earlier.warnings.contains(warning));
        earlier.warnings.append(&mut self.warnings);
        self.warnings = earlier.warnings;
    }
}

impl Counters {
    fn add(&mut self, other: Self) {
        self.data_packets += other.data_packets;
        self.retransmits += other.retransmits;
        self.drops += other.drops;
        self.trims += other.trims;
        self.spurious_retransmits += other.spurious_retransmits;
        self.timeouts += other.timeouts;
        self.control_packets += other.control_packets;
        self.marks += other.marks;
    }
}

impl Measurements {
    fn add(&mut self, other: &Self) {
        self.wall_time_s += other.wall_time_s;
        self.cpu_time_s = self.cpu_time_s.map(|own| own + other.cpu_time_s.unwrap_or(0.0));
        self.threads = self.threads.max(other.threads);
        self.peak_memory_bytes = self.peak_memory_bytes.max(other.peak_memory_bytes);
    }
}

impl Datapath {
    fn add(&mut self, other: &Self) {
        self.verified_bytes += other.verified_bytes;
        self.host_drops += other.host_drops;
        self.recordings.splice(..0, other.recordings.iter().cloned());
        let shares = self.fast_path_share.into_iter().chain(other.fast_path_share);
        self.fast_path_share = shares.reduce(f64::min);
    }
}

/// `first` lasts for `offset`, and `second` for `length`.
fn joined(first: &Series, second: &Series, offset: Duration, length: Duration) -> Series {
    let mut bin = first.bin.max(second.bin).picos().max(1);
    while (offset + length).picos() / bin >= MOST_BINS {
        bin *= 2;
    }
    let mut links = BTreeMap::new();
    for (series, start, end) in [(first, Duration::ZERO, offset), (second, offset, offset + length)]
    {
        for part in &series.links {
            let all = links
                .entry(part.link)
                .or_insert_with(|| LinkSeries { link: part.link, ..Default::default() });
            let edge = |index: usize| (start + series.bin * index as u64).min(end).picos();
            for (index, &bytes) in part.bytes.iter().enumerate() {
                let peak = part.peak_queue.get(index).copied().unwrap_or(0);
                all.pour(edge(index)..edge(index + 1), bin, bytes, peak);
            }
        }
    }
    Series { bin: Duration::from_picos(bin), links: links.into_values().collect() }
}

impl LinkSeries {
    /// Shares what happened `during` a time, which is no longer than `bin`, among the bins it meets.
    fn pour(&mut self, during: std::ops::Range<u64>, bin: u64, bytes: u64, peak: u64) {
        let (first, length) = (during.start / bin, during.end - during.start);
        let beyond = during.end.saturating_sub((first + 1) * bin);
        let later = (u128::from(bytes) * u128::from(beyond) / u128::from(length.max(1))) as u64;
        for (index, bytes) in [(first, bytes - later), (first + u64::from(beyond > 0), later)] {
            let index = index as usize;
            let bins = self.bytes.len().max(index + 1);
            self.bytes.resize(bins, 0);
            self.peak_queue.resize(bins, 0);
            self.bytes[index] += bytes;
            self.peak_queue[index] = self.peak_queue[index].max(peak);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_with_different_bins_join_and_keep_their_bytes() {
        let series = |micros, bytes: &[u64]| Series {
            bin: Duration::from_micros(micros),
            links: vec![LinkSeries { link: 3, bytes: bytes.into(), peak_queue: bytes.into() }],
        };
        let (offset, length) = (Duration::from_micros(3), Duration::from_micros(4));
        let both = joined(&series(1, &[1, 2, 4]), &series(2, &[100, 200]), offset, length);
        assert_eq!(both.bin, Duration::from_micros(2));
        assert_eq!(both.links[0].bytes, [3, 54, 150, 100]);
        assert_eq!(both.links[0].peak_queue, [2, 100, 200, 200]);
    }
}
