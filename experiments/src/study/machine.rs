//! How many cores and how much memory a sweep may take.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use spraynet_files::config::Problem;
use spraynet_transport::units::Bytes;

use super::Task;

/// Version 1 of cgroups shows "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Budget {
    pub(crate) threads: usize,
    /// In bytes.
    pub(crate) memory: u64,
}

impl Budget {
    /// What the user gave, or else what is free.
    pub(crate) fn new(threads: Option<NonZeroUsize>, memory: Option<Bytes>) -> Self {
        let variable = |name: &str| std::env::var(name).ok()?.parse().ok().filter(|&it| it > 0);
        Self {
            threads: threads.map_or_else(|| cores(variable), usize::from),
            memory: memory.map_or_else(|| free_memory(Path::new("/"), variable), |it| it.0),
        }
    }

    /// Starts the one pool of this process, unless an earlier sweep has. Runs, their rounds and the
    /// report share it.
    pub(crate) fn start_pool(self) -> Result<(), Problem> {
        static STARTED: OnceLock<Result<(), Problem>> = OnceLock::new();
        let start = || {
            // The report can then reuse the memory of a run, which the allocator keeps by thread.
            let pool =
                rayon::ThreadPoolBuilder::new().num_threads(self.threads).use_current_thread();
            let pool = pool.build_global();
            pool.map_err(|error| {
                Problem::new(format!("cannot start {} threads: {error}", self.threads))
                    .cure("ask for fewer with --threads")
            })
        };
        STARTED.get_or_init(start).clone()
    }

    /// Why a run cannot start, if it would not fit even alone.
    pub(crate) fn refusal(self, task: Task) -> Option<String> {
        (task.memory > self.memory).then(|| {
            let [need, room] = [task.memory, self.memory].map(indicatif::DecimalBytes);
            format!("needs about {need} of memory, and the budget is {room}")
        })
    }
}

/// Slurm confines a job to its cores only if the site has set that up.
fn cores(variable: impl Fn(&str) -> Option<u64>) -> usize {
    let granted = variable("SLURM_CPUS_PER_TASK").or_else(|| variable("SLURM_CPUS_ON_NODE"));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    granted.map_or(cores, |granted| cores.min(granted as usize))
}

/// The least that the machine, this process's cgroups, its Slurm job and `ulimit -v` leave.
fn free_memory(root: &Path, variable: impl Fn(&str) -> Option<u64>) -> u64 {
    let of_machine = field(&root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib << 10);
    let by_cores = || variable("SLURM_MEM_PER_CPU")?.checked_mul(variable("SLURM_CPUS_ON_NODE")?);
    let of_job = variable("SLURM_MEM_PER_NODE").or_else(by_cores);
    let of_job = of_job.map(|mib| mib.saturating_mul(1 << 20));
    let of_process = getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft);
    let limits = [of_machine, of_job, of_process, free_in_cgroups(root)];
    limits.into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// Cached files count towards a cgroup's limit too, but make way.
fn free_in_cgroups(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let free_in = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, limit, used) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max", "anon"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
            _ => return None,
        };
        let free = |group: &Path| {
            let folder = root.join(mount).join(group);
            let limit = fs::read_to_string(folder.join(limit)).ok()?.trim().parse().ok();
            let limit: u64 = limit.filter(|&limit| limit < NO_LIMIT)?;
            Some(limit.saturating_sub(field(&folder.join("memory.stat"), used).unwrap_or(0)))
        };
        Path::new(group).ancestors().filter_map(free).min()
    };
    groups.lines().filter_map(free_in).min()
}

/// The number after `name`, in a file with a line for each.
fn field(path: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.split_whitespace().skip_while(|&word| word != name).nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let free = || free_memory(root.path(), |_| None);
        write("proc/meminfo", "MemTotal: 99000 kB\nMemAvailable:  8000 kB\n");
        write("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
        write("sys/fs/cgroup/job/step/memory.max", "max\n");
        write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "9223372036854771712\n");
        assert_eq!(free(), 8000 << 10);
        let job = |name: &str| (name != "SLURM_MEM_PER_NODE").then_some(2);
        assert_eq!(free_memory(root.path(), job), 4 << 20);

        write("sys/fs/cgroup/job/memory.max", "5000\n");
        write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n");
        assert_eq!(free(), 4000);
        write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "900\n");
        write("sys/fs/cgroup/memory/old/memory.stat", "rss 1\ntotal_rss 200\n");
        assert_eq!(free(), 700);
    }
}
