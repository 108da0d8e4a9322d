//! How much memory a run will take, known before it starts.

use crate::Scenario;

const PER_RUN: u64 = 2_000_000;
/// Both directions: queues, packets in flight, and series over time.
const PER_LINK: u64 = 12_000;
/// Both ends.
const PER_CONNECTION: u64 = 4_000;

impl Scenario {
    /// The bytes that simulating it and recording its results will take at the peak, roughly.
    pub fn memory_estimate(&self) -> u64 {
        let links = self.fabric.topology().links().len() as u64;
        let connections = self.jobs.iter().map(|job| {
            let pairs = u64::from(job.schedule.ranks()).pow(2);
            job.schedule.flows().min(pairs)
        });
        let connections = connections.fold(0, u64::saturating_add);
        connections.saturating_mul(PER_CONNECTION).saturating_add(PER_RUN + links * PER_LINK)
    }
}
