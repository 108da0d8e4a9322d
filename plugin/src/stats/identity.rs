//! Who a process is. NCCL tells a net plugin nothing of that, so it comes from the launcher.

use std::fmt;

/// The variable with the rank, and those that name the job. Innermost first: the others may
/// themselves be started by `srun`, whose variables they pass on.
const LAUNCHERS: [(&str, &[&str]); 5] = [
    ("RANK", &["MASTER_ADDR", "MASTER_PORT"]),
    ("OMPI_COMM_WORLD_RANK", &["PMIX_NAMESPACE"]),
    ("PMIX_RANK", &["PMIX_NAMESPACE"]),
    ("PMI_RANK", &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
    ("SLURM_PROCID", &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Identity {
    pub(crate) rank: Option<u32>,
    pub(super) pid: u32,
    pub(super) host: String,
}

impl Identity {
    pub(crate) const LEN: usize = 64;

    pub(crate) fn own() -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let rank = launch(|name| std::env::var(name).ok()).map(|(rank, _)| rank);
        Self { rank, pid: std::process::id(), host: host.trim().to_owned() }
    }

    /// Zeros stand for what is unknown. A long name is cut.
    pub(crate) fn to_bytes(&self) -> [u8; Self::LEN] {
        let rank = self.rank.map_or(0, |rank| rank.wrapping_add(1));
        let known = [&rank.to_be_bytes(), &self.pid.to_be_bytes(), self.host.as_bytes()].concat();
        std::array::from_fn(|index| known.get(index).copied().unwrap_or(0))
    }

    pub(crate) fn from_bytes(bytes: &[u8; Self::LEN]) -> Self {
        let number = |at: usize| u32::from_be_bytes(std::array::from_fn(|index| bytes[at + index]));
        let host = String::from_utf8_lossy(&bytes[8..]).replace(char::is_control, "");
        Self { rank: number(0).checked_sub(1), pid: number(4), host }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} pid {}", self.host, self.pid)
    }
}

/// The rank, and what the launcher calls the job.
pub(super) fn launch(variable: impl Fn(&str) -> Option<String>) -> Option<(u32, String)> {
    LAUNCHERS.iter().find_map(|(rank, job)| {
        let job: Vec<_> = job.iter().filter_map(|name| variable(name)).collect();
        Some((variable(rank)?.trim().parse().ok()?, job.join(":")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let read = |set: &[(&str, &str)]| {
            launch(|name| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned()))
        };
        let slurm = [("SLURM_PROCID", "1"), ("SLURM_JOB_ID", "70"), ("SLURM_STEP_ID", "2")];
        assert_eq!(read(&slurm), Some((1, "70:2".to_owned())));
        assert_eq!(read(&[&slurm[..], &[("RANK", "9")]].concat()), Some((9, String::new())));
        assert_eq!(read(&[("RANK", "first")]), None);
    }

    #[test]
    fn it_crosses_in_a_handle() {
        for rank in [None, Some(0), Some(70_000)] {
            let identity = Identity { rank, pid: 4711, host: "node1".to_owned() };
            assert_eq!(Identity::from_bytes(&identity.to_bytes()), identity);
        }
        let long = Identity { host: "n".repeat(64), ..Identity::default() };
        assert_eq!(Identity::from_bytes(&long.to_bytes()).host.len(), 56);
    }
}
