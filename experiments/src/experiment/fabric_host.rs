//! From the servers of a SimAI topology to `[host]`.

use spraynet_files::config::Problem;
use spraynet_sim::server::{Spec, Speed, UNLIMITED};
use spraynet_sim::topology::Topology;

use super::Draft;

/// The compute capability of each model of GPU.
const MODELS: [(&[&str], u32); 4] = [
    (&["V100"], 70),
    (&["A100", "A800"], 80),
    (&["H100", "H200", "H800", "H20"], 90),
    (&["B100", "B200", "GB200"], 100),
];

impl Draft<'_> {
    /// Gives `[host]` the keys that it lacks, unless it names a server of its own.
    pub(super) fn take_host_from_fabric(&mut self) -> Result<(), Problem> {
        let Some((_, topology)) = self.topology_file()? else { return Ok(()) };
        let Some(of_file) = spec(&topology) else { return Ok(()) };
        let given = self.config.host.take().unwrap_or_default();
        let is_whole = given.preset.is_some() || given.file.is_some();
        self.config.host = Some(if is_whole { given } else { given.or(of_file) });
        Ok(())
    }
}

/// Each GPU has a PCIe switch with its NICs, which limits nothing, since SimAI has no PCIe.
fn spec(topology: &Topology) -> Option<Spec> {
    let gpus = topology.gpus()?;
    let nvlink = gpus.nvlink.filter(|_| gpus.count > 1);
    let is_model = |name: &&str| name.eq_ignore_ascii_case(&gpus.model);
    Some(Spec {
        gpus: Some(gpus.count),
        switches: Some(gpus.count),
        nics: Some(topology.nics()),
        sm: MODELS.iter().find(|(names, _)| names.iter().any(is_model)).map(|&(_, sm)| sm),
        nvlinks: Some(nvlink.is_some().into()),
        nvlink_rate: nvlink.map(|(rate, _)| Speed(rate)),
        latency: nvlink.map(|(_, latency)| latency),
        // Without NVLinks it does limit, and the user is asked.
        pcie_rate: (nvlink.is_some() || gpus.count == 1).then_some(UNLIMITED),
        ..Spec::default()
    })
}
