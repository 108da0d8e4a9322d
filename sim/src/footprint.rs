//! How much memory a run will take, known before it starts.
//!
//! Each constant is the size of some structures, with the slack of the vectors that hold them.

use crate::sampler::MAX_PORTS;
use crate::{Job, Scenario};

const PER_RUN: u64 = 3_000_000;
/// Two ports, the link in the topology, and its rows in the results.
const PER_LINK: u64 = 1_100;
/// The series of its two ports, if they are among those that are sampled.
const PER_SAMPLED_LINK: u64 = 4_200;
const MOST_SAMPLED_LINKS: u64 = MAX_PORTS as u64 / 2;
const PER_RANK: u64 = 1_500;
/// Both ends.
const PER_CONNECTION: u64 = 3_000;
/// With `per_path`, the control of one path of one connection.
const PER_PATH: u64 = 400;
/// Its parcel, its sender's record, and room in the queues and mailboxes on its way.
const PER_PACKET_IN_FLIGHT: u64 = 420;

/// A generated job is judged by this many of its ranks.
const SAMPLES: u32 = 4;
/// Of one rank, that stay open after their last message.
const MOST_LINGERING: u64 = 256;
/// Of a rank with random traffic, whatever its load: those that send at once, and those that are open.
const OPEN_LOOP_CONNECTIONS: [u64; 2] = [4, 32];
/// Through three tiers.
const LINKS_PER_ROUND_TRIP: u64 = 12;

impl Scenario {
    /// The bytes that simulating it and recording its results will take at the peak, roughly.
    /// Queues that a control lets grow far beyond the bandwidth-delay product are not foreseen.
    pub fn memory_estimate(&self) -> u64 {
        let links = self.fabric.topology().links().len() as u64;
        let fabric = links * PER_LINK + links.min(MOST_SAMPLED_LINKS) * PER_SAMPLED_LINK;
        let jobs = self.jobs.iter().map(|job| self.memory_of(job));
        jobs.fold(PER_RUN + fabric, u64::saturating_add)
    }

    fn memory_of(&self, job: &Job) -> u64 {
        let (schedule, network) = (&job.schedule, self.fabric.network());
        let payload = u64::from(job.profile.settings().payload());
        let busy = (0..schedule.ranks()).filter(|&rank| !schedule.is_idle(rank)).count() as u64;
        // Traffic without an end has no totals.
        let [flows, bytes] =
            [schedule.flows(), schedule.bytes()].map(|it| if it == 0 { u64::MAX } else { it });
        let packets_per_flow = (bytes / flows).div_ceil(payload).max(1);
        let [mut at_once, open] = self.connections_per_rank(job).map(|it| it * busy);
        if schedule.is_listed() {
            at_once =
                at_once.max((0..schedule.ranks()).map(|it| schedule.sends_at_start(it)).sum());
        }
        let [at_once, open] = [at_once, open.max(at_once)].map(|count| count.min(flows));
        let window = (network.rate.bytes_in(network.base_rtt) * 3 / 2).div_ceil(payload);
        let in_windows = at_once.saturating_mul(window.min(packets_per_flow));
        let in_flight = in_windows.min(self.room_for(busy).div_ceil(payload));
        let settings = job.profile.settings();
        let per_connection =
            PER_CONNECTION + u64::from(settings.per_path) * u64::from(settings.paths) * PER_PATH;
        in_flight
            .saturating_mul(PER_PACKET_IN_FLIGHT)
            .saturating_add(open.saturating_mul(per_connection))
            .saturating_add(u64::from(schedule.ranks()) * PER_RANK)
    }

    /// The bytes that this many ranks can have under way: each a few usual windows, for queues, and
    /// all of them together what the links hold that are longer than usual.
    fn room_for(&self, ranks: u64) -> u64 {
        let (links, network) = (self.fabric.topology().links(), self.fabric.network());
        let mut latencies: Vec<_> = links.iter().map(|link| link.latency).collect();
        let usual = *latencies.select_nth_unstable(links.len() / 2).1;
        let packet = network.rate.time_for(self.fabric.largest_frame());
        let round_trip = ((usual + packet) * LINKS_PER_ROUND_TRIP).min(network.base_rtt);
        let longer = links.iter().map(|link| link.rate.bytes_in((link.latency - usual) * 2));
        longer
            .fold(network.rate.bytes_in(round_trip * 3).saturating_mul(ranks), u64::saturating_add)
    }

    /// How many send at once, and how many are open.
    fn connections_per_rank(&self, job: &Job) -> [u64; 2] {
        let (schedule, network) = (&job.schedule, self.fabric.network());
        if schedule.is_open_loop() {
            return OPEN_LOOP_CONNECTIONS;
        }
        let linger = job.profile.settings().min_rto.unwrap_or_default();
        let per_flow = network.rate.time_for(schedule.bytes() / schedule.flows().max(1));
        let sample = |index: u32| {
            let rank = (2 * index + 1) * schedule.ranks() / (2 * SAMPLES);
            let at_once = schedule.sends_at_start(rank).max(1);
            let interval = per_flow.max(network.base_rtt / at_once).picos().max(1);
            let most = (at_once + linger.picos() / interval).min(MOST_LINGERING);
            [at_once, at_once.max(schedule.first_connections(rank, most as usize).len() as u64)]
        };
        let sums = (0..SAMPLES).map(sample).fold([0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        sums.map(|sum| sum.div_ceil(SAMPLES.into()))
    }
}
