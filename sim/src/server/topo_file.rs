//! What a topology file says of a server, and how that meets the keys.

use spraynet_transport::units::Rate;

use super::board::{Board, Kind};
use super::resolve::missing;
use super::{Spec, Speed};
use crate::SetupError;

/// A server as far as NCCL's topology XML describes it.
#[derive(Debug, Default)]
pub struct TopoFile {
    pub(super) board: Board,
    pub(super) sm: Option<u32>,
    pub(super) socket_rate: Option<Speed>,
    /// Whether it lists all NVLinks, even if there are none.
    pub(super) has_nvlinks: bool,
    pub(super) has_gpudirect: bool,
    /// By NCCL's number. Empty unless it gives the rates of all NICs.
    pub(super) nic_rates: Vec<(u32, Rate)>,
    pub(super) warnings: Vec<String>,
}

impl TopoFile {
    /// The number of NUMA nodes.
    pub fn sockets(&self) -> u32 {
        self.board.all(Kind::Socket).len() as u32
    }

    /// The number of PCIe switches.
    pub fn switches(&self) -> u32 {
        self.board.all(Kind::Switch).len() as u32
    }

    /// What the user should know about it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The keys that it settles.
    pub fn facts(&self) -> Spec {
        let count = |count: usize| (count > 0).then_some(count as u32);
        Spec {
            gpus: count(self.board.gpus.len()),
            nics: count(self.board.nics.len()),
            sm: self.sm,
            socket_rate: self.socket_rate,
            gpudirect: self.has_nic_rates().then_some(self.has_gpudirect),
            ..Spec::default()
        }
    }

    /// The keys that a config must add to it, each with an example.
    pub fn missing(&self) -> Vec<&'static str> {
        missing(&self.facts(), Some(self), false)
    }

    /// Whether it gives the rate of every NIC.
    pub fn has_nic_rates(&self) -> bool {
        !self.nic_rates.is_empty()
    }

    /// The rate of the fastest of these NICs.
    pub(super) fn nic_rate(&self, devs: &[u32]) -> Option<Rate> {
        self.nic_rates.iter().filter(|(dev, _)| devs.contains(dev)).map(|&(_, rate)| rate).max()
    }

    /// Whether a link lacks its rate, in the file or of the devices that must be added to it.
    pub(super) fn lacks_pcie_rates(&self, spec: &Spec) -> bool {
        let Board { parts, gpus, nics, .. } = &self.board;
        parts.iter().any(|part| part.parent.is_some() && part.rate.is_none())
            || (gpus.is_empty() && spec.gpus != Some(0))
            || nics.is_empty()
    }

    /// Keys override its figures, but cannot rewire it.
    pub(super) fn complete(&self, given: Spec) -> Result<Spec, SetupError> {
        let facts = self.facts();
        let differs =
            |key: Option<u32>, fact: Option<u32>| key.zip(fact).is_some_and(|(a, b)| a != b);
        let clashes = [
            ("host.sockets", given.sockets.is_some(), "remove this key"),
            ("host.switches", given.switches.is_some(), "remove this key"),
            ("host.gpus", differs(given.gpus, facts.gpus), "to use fewer GPUs, set `ranks`"),
            ("host.nics", differs(given.nics, facts.nics), "remove this key"),
            (
                "host.nics_beside",
                given.nics_beside.is_some() && facts.nics.is_some(),
                "remove this key",
            ),
        ];
        match clashes.into_iter().find(|&(_, is_clash, _)| is_clash) {
            Some((key, _, cure)) => {
                Err(SetupError::new(key, format!("the file settles this; {cure}")))
            }
            None => Ok(given.or(facts)),
        }
    }

    /// The keys of a preset that may fill what it leaves out.
    pub(super) fn gaps_in(&self, preset: Spec) -> Spec {
        Spec {
            sockets: None,
            switches: None,
            pcie_rate: None,
            nics_beside: preset.nics_beside.filter(|_| self.board.nics.is_empty()),
            nvlinks: preset.nvlinks.filter(|_| !self.has_nvlinks),
            ..preset
        }
    }
}
