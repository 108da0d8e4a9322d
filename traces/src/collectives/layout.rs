//! What a collective needs to know of the hardware.

use spraynet_transport::units::Rate;

/// Where a job's ranks are.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Rank `r` is GPU `r % server.ranks` of the job's host `r / server.ranks`.
    pub ranks: u32,
    /// Without it, each rank is a bare host with no GPU to charge for.
    pub server: Option<Server>,
}

/// One of a job's hosts. They are all alike.
#[derive(Clone, Debug)]
pub struct Server {
    /// On each host, at least 1.
    pub ranks: u32,
    /// Decides which of NCCL's constants apply.
    pub gpu: Generation,
    /// All NVLinks of one GPU together, one way.
    pub nvlink: Option<Rate>,
    /// From one GPU to another without NVLink.
    pub pcie: Rate,
    /// For each rank of a host, its nearest NIC or bundle of NICs.
    pub nic_of_rank: Vec<u32>,
    /// Of one such NIC or bundle.
    pub nic_rate: Rate,
    /// The NICs reach GPU memory directly.
    pub gpudirect: bool,
    /// For each channel of an NCCL graph, the host's ranks in order. Empty for our own rings.
    pub rings: Vec<Vec<u32>>,
}

/// The generations of GPUs that NCCL's tuning tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// V100, T4 and older.
    Volta,
    /// A100.
    Ampere,
    /// H100, H20.
    Hopper,
    /// B200.
    Blackwell,
}

impl Generation {
    /// From a compute capability such as 90.
    pub fn of_sm(sm: u32) -> Self {
        match sm {
            ..80 => Self::Volta,
            80..90 => Self::Ampere,
            90..100 => Self::Hopper,
            100.. => Self::Blackwell,
        }
    }
}

impl Layout {
    /// One rank on each host, and no GPU.
    pub fn bare(ranks: u32) -> Self {
        Self { ranks, server: None }
    }

    pub(crate) fn ranks_per_host(&self) -> u32 {
        self.server.as_ref().map_or(1, |server| server.ranks)
    }
}
