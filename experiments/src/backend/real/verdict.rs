//! From what the workers and the links did to a record, with warnings where it may mislead.

use spraynet_datapath::{Io, Statistics};
use spraynet_files::results::{Datapath, Record};
use spraynet_sim::{Ending, JobTotals, LinkTotals, Outcome, Series};
use spraynet_transport::units::Duration;

use super::Performance;
use super::messages::{Inside, Load};
use super::worker::OPENED_AHEAD;
use crate::experiment::Experiment;

/// A host that runs or waits for a core for this much of a run holds it up...
const BUSY: f64 = 0.5;
/// ...unless that is no more than its bookkeeping takes...
const BOOKKEEPING: std::time::Duration = std::time::Duration::from_millis(5);
/// ...or some link was about as full as it gets.
const FULL: f64 = 0.8;
/// Below this, the packets that went through the kernel's stack may show in the times.
const LEAST_FAST_SHARE: f64 = 0.95;

/// `fabric` is what a back end measured of all links. Without it, those of the hosts are listed.
pub(in crate::backend) fn record(
    backend: &str,
    mut experiment: Experiment,
    performance: Performance,
    fabric: Option<(Vec<LinkTotals>, Series)>,
) -> Record {
    let Performance { recorder, mut ideal, ending, mut problems, ended_at, .. } = performance;
    let Performance { transports, modes, conclusions, loads, .. } = performance;
    let (mut all, mut unfinished, mut watched) = (Statistics::default(), Vec::new(), Vec::new());
    let (mut verified_bytes, mut late_connections) = (0, 0);
    let mut jobs = vec![JobTotals::default(); transports.len()];
    let hosts = experiment.scenario.fabric.topology().hosts() as usize;
    let mut host_links = vec![LinkTotals::default(); 2 * hosts];
    let call_times = conclusions.iter().flat_map(|one| one.call_times.clone()).collect();
    let mut inside = Inside::default();
    for mut one in conclusions {
        inside.traces.append(&mut one.inside.traces);
        inside.recordings.append(&mut one.inside.recordings);
        inside.warnings.append(&mut one.inside.warnings);
        let (job, statistics) = (one.progress.job, since_start(one.statistics));
        let totals = &mut jobs[usize::from(job)];
        totals.counters += statistics.transport;
        if ending == Ending::Done && !experiment.scenario.jobs[usize::from(job)].is_background {
            totals.ended_at = totals.ended_at.max(Some(one.progress.worked_at));
        }
        all += statistics;
        unfinished.append(&mut one.unfinished);
        watched.append(&mut one.watched);
        let waits = one.waits.into_iter().filter(|_| ending == Ending::Stuck);
        problems.extend(waits.map(|wait| (Some(job), wait)));
        verified_bytes += one.progress.verified_bytes;
        late_connections += one.late_connections;
        let link = 2 * one.nic as usize;
        host_links[link].bytes += statistics.sent_bytes;
        host_links[link + 1].bytes += statistics.received_bytes;
    }
    unfinished.iter_mut().for_each(|flow| ideal.fill_in(flow));

    let is_measured = fabric.is_some();
    let marks = fabric.as_ref().map(|(links, _)| links.iter().map(|link| link.marks).sum());
    let (links, mut series) =
        fabric.unwrap_or((host_links, Series::new(Duration::from_millis(1), Vec::new())));
    series.end_at(ended_at);
    let host_drops = all.dropped + all.unsent;
    let outcome = Outcome {
        ending,
        problems,
        ended_at,
        unfinished,
        jobs,
        drops: links.iter().map(|link| link.drops).sum::<u64>() + host_drops,
        trims: 0,
        marks: marks.unwrap_or(all.marked),
        links,
        inside: Vec::new(),
        series,
        watched,
        traces: inside.traces,
        call_times,
    };
    let io = experiment.config.datapath.io;
    for (job, transport) in transports.into_iter().enumerate() {
        transport.into_iter().for_each(|it| *experiment.config.transport_mut(job) = it);
    }
    let mut record = recorder.finish(backend, &experiment, &outcome);

    let warnings = [
        (io == Io::Tcp).then(|| {
            "the kernel's TCP uses no policy, and its packets, resends and paths are not counted".into()
        }),
        (all.fast_path_share() < LEAST_FAST_SHARE).then(|| {
            let percent = 100.0 * all.fast_path_share();
            format!("only {percent:.0}% of the packets came by AF_XDP; `spraynet doctor` says why")
        }),
        (late_connections > 0).then(|| {
            format!(
                "a rank opens {OPENED_AHEAD} connections before the start; the times of flows on \
                 the other {late_connections} include a handshake"
            )
        }),
        // A cluster's other links are not measured, and may have been full.
        (is_measured && is_starved(&record, &loads)).then(|| {
            "the CPU was the bottleneck, not the fabric: a host was busy most of the time and no link \
             was full; lower `fabric.rate`, or use fewer hosts or more cores"
                .into()
        }),
    ];
    let summary = &mut record.summary;
    summary.warnings.extend(warnings.into_iter().flatten().chain(inside.warnings));
    if io == Io::Tcp {
        let names = || (io.to_string(), io.to_string(), String::new());
        (summary.lb, summary.cc, summary.credit) = names();
        summary.jobs.iter_mut().for_each(|job| (job.lb, job.cc, job.credit) = names());
    }
    summary.datapath = Some(Datapath {
        modes: modes.into_iter().collect(),
        fast_path_share: (io == Io::Xdp).then(|| all.fast_path_share()),
        verified_bytes,
        host_drops,
        recordings: inside.recordings,
    });
    let cost = &mut summary.measurements;
    cost.cpu_time_s = Some(loads.iter().map(|load| load.cpu_time.as_secs_f64()).sum());
    cost.peak_memory_bytes = loads.iter().map(|load| load.peak_memory_bytes).max();
    record
}

/// Takes what the handshakes counted out of the figures that a record shows.
fn since_start([before, mut now]: [Statistics; 2]) -> Statistics {
    macro_rules! subtract {
        ($($($field:ident).+),*) => { $(now.$($field).+ -= before.$($field).+.min(now.$($field).+);)* };
    }
    subtract!(sent_bytes, received_bytes, received_packets, slow_path);
    subtract!(transport.data_packets, transport.retransmits, transport.acks, transport.probes);
    now
}

fn is_starved(record: &Record, loads: &[Load]) -> bool {
    let time = record.summary.elapsed();
    let is_busy =
        |load: &Load| load.busy.saturating_sub(BOOKKEEPING).as_secs_f64() > BUSY * time.as_secs();
    loads.iter().any(is_busy)
        && record.links.iter().all(|link| link.utilization(link.bytes, time) < FULL)
}
