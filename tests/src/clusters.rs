//! Real clusters' logs of nccl-tests, each with the config that predicts it.

use std::ops::RangeInclusive;
use std::path::Path;

use spraynet_traces::logs::parse_log;

use crate::{Sandbox, read_csv};

/// Where the logs are, under `SPRAYNET_SHARED`.
pub const LOGS: &str = "samples/nccl-tests";

const H100: &str = "preset = 'dgx-h100'";
const ONE_H100: &str = "preset = 'dgx-h100'\nranks = 1";
const A100: &str = "preset = 'dgx-a100'";
/// Argonne's description of Polaris. Its runs set GPUDirect to reach through a socket.
const POLARIS: &str = "gpus = 4\nsm = 80\nnvlinks = 12\nnvswitch = false\nsockets = 4\nnics = 2\n\
    pcie_rate = '24GB/s'\nsocket_rate = '16GB/s'\ngpudirect_reach = 'socket'\n[fabric]\nrate = '200Gbps'";
/// The four EFA devices of 100 Gb/s beside each GPU count as one NIC.
const P5: &str = "preset = 'dgx-h100'\nsocket_rate = '16GB/s'";

/// Each log without its ending, and the keys of its `[host]`. Hosts and sizes come from the log.
pub const CLUSTERS: [(&str, &str); 8] = [
    ("h100_10node_1gpu", ONE_H100),
    ("h100_10node_8gpu", H100),
    ("a100_1node_old_layout_allgather", A100),
    ("a100_1node_old_layout_alltoall", A100),
    ("h100_1node_8gpu", H100),
    ("h100_2node_1gpu_pair", ONE_H100),
    ("h100_p5_2node_mpirun_tagged_info", P5),
    ("a100_polaris_8node_ofi_allreduce", POLARIS),
];

/// One size of one collective.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// As the log has it.
    pub bytes: u64,
    /// Out of place.
    pub measured_us: f64,
    /// By the simulator.
    pub predicted_us: f64,
    /// The algorithm and protocol that it chose.
    pub choice: String,
}

impl Comparison {
    /// Negative if the prediction is too quick.
    pub fn error(&self) -> f64 {
        self.predicted_us / self.measured_us - 1.0
    }
}

/// The mean of the errors, without their signs.
pub fn mean_error(rows: &[Comparison]) -> f64 {
    rows.iter().map(|row| row.error().abs()).sum::<f64>() / rows.len() as f64
}

/// Simulates the rows of one collective of one of [`CLUSTERS`], whose logs are in `folder`. Sizes
/// that nccl-tests rounded down count as what they were. Empty if the log has no such rows.
pub fn compare(
    folder: &Path,
    log: &str,
    kind: &str,
    sizes: RangeInclusive<u64>,
    sets: &[&str],
) -> Vec<Comparison> {
    let (_, host) = CLUSTERS.iter().find(|(name, _)| *name == log).expect("a known log");
    let text = std::fs::read_to_string(folder.join(format!("{log}.log"))).expect("a readable log");
    let runs = parse_log(&text).expect("a sound log").runs;
    let Some(run) = runs.iter().find(|run| run.name.as_deref() == Some(kind)) else {
        return Vec::new();
    };
    let rows = run.rows.iter().filter(|row| sizes.contains(&row.bytes.next_power_of_two()));
    let hosts = format!("fabric.hosts={}", run.hosts().expect("the log lists its GPUs"));
    let config = format!("workload.kind = '{kind}'\noutput.flows = 0\n[host]\n{host}");
    let compare = |row: &spraynet_traces::logs::Row| {
        let (sandbox, size) = (Sandbox::new(), format!("workload.size={}", row.bytes));
        let sets = [&["fabric.kind=rail", &hosts, &size], sets].concat();
        let job = read_csv(&sandbox.simulate(&config, &sets).folder.join("jobs.csv")).remove(0);
        Comparison {
            bytes: row.bytes,
            measured_us: row.time_us,
            predicted_us: job.number("time_us"),
            choice: format!("{} {}", job.text("algorithm"), job.text("protocol")),
        }
    };
    rows.map(compare).collect()
}
