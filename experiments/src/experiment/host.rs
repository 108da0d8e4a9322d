//! From `[host]` to a server, and what that means for the fabric and the ranks.

use std::iter;
use std::sync::Arc;

use spraynet_files::config::Problem;
use spraynet_sim::server::{Server, parse_topo_xml};
use spraynet_sim::topology::Topology;

use super::inputs::{in_file, warnings_of};
use super::{Draft, Format};
use crate::config::FabricKind;

impl Draft<'_> {
    /// It comes before the fabric, which gets its NICs and their rate from it.
    pub(super) fn read_host(&mut self) -> Result<(), Problem> {
        let Some(mut spec) = self.config.host.take() else { return Ok(()) };
        let mut file = None;
        if let Some(path) = &mut spec.file {
            let input = self.shared.inputs.open(&self.tree, path, Format::NcclTopology)?;
            let read =
                parse_topo_xml(input.source.text()).map_err(|it| in_file(&input.source, it))?;
            self.warnings.extend(warnings_of(&input.source, read.warnings()));
            (*path, file) = (input.stored_path(), Some(read));
        }
        let fabric = &self.config.fabric;
        let on_rails = matches!(fabric.kind, Some(FabricKind::Rail));
        let lacks_rate = fabric.rate.is_none() && fabric.file.is_none();
        let make = || Server::new(&spec, file.as_ref(), on_rails).map(Arc::new);
        let server =
            self.shared.servers.get(format!("{spec:?} {on_rails}"), make).map_err(|error| {
                let problem = self.blame(error.key, &error.message);
                let is_told =
                    spec.preset.is_some() || file.as_ref().is_none_or(|it| it.has_nic_rates());
                if lacks_rate && !is_told { problem.note(NO_RATE) } else { problem }
            })?;

        if lacks_rate && file.is_some() && server.nic_rate().is_none() {
            return Err(self.blame("host.file", &NO_RATE));
        } else if lacks_rate {
            self.config.fabric.rate = server.nic_rate();
        }
        let (ranks, nics) = (server.ranks(), server.nics());
        if on_rails && nics < ranks && spec.nics.is_none() {
            let cause =
                format!("this host has fewer NICs than ranks, so its {ranks} ranks share {nics}");
            let cure = "set host.nics to say how many it has";
            self.warnings.push(self.tree.blame("host", Problem::new(cause).cure(cure)));
        }
        (self.config.host, self.server) = (Some(server.spec().clone()), Some(server));
        Ok(())
    }

    /// The end nodes of a topology file are NICs, and each host takes its own in a row.
    pub(super) fn group_nics(&self, topology: Arc<Topology>) -> Result<Arc<Topology>, Problem> {
        let nics = self.server.as_ref().map_or(topology.nics(), |server| server.nics());
        if nics == topology.nics() {
            return Ok(topology);
        } else if topology.gpus().is_some() {
            let cause = format!(
                "the fabric's servers have {} NICs, and these ranks use {nics}",
                topology.nics()
            );
            let cure = "remove [host], or give it as many ranks and NICs as the file has";
            return Err(self.tree.blame("host", Problem::new(cause).cure(cure)));
        }
        let ends = topology.hosts();
        Topology::clone(&topology).with_nics(nics).map(Arc::new).ok_or_else(|| {
            let cause = format!(
                "the file's {ends} hosts are taken as NICs, and make no whole servers of {nics}"
            );
            let cure = "change host.ranks or host.nics";
            self.tree.blame("fabric.file", Problem::new(cause).cure(cure))
        })
    }

    pub(super) fn ranks_per_host(&self) -> u32 {
        self.server.as_ref().map_or(1, |server| server.ranks())
    }

    /// The host of each rank of a job that has these `hosts`.
    pub(super) fn fill_hosts(&self, hosts: &[u32]) -> Result<Vec<u32>, Problem> {
        let (each, most) = (self.ranks_per_host() as usize, spraynet_traces::MAX_RANKS as usize);
        if hosts.len() * each > most {
            let cause = format!("{} hosts of {each} ranks are more than {most} ranks", hosts.len());
            return Err(self.blame("host.ranks", &cause));
        }
        Ok(hosts.iter().flat_map(|&host| iter::repeat_n(host, each)).collect())
    }
}

const NO_RATE: &str =
    "the file does not give the NICs' rate; under [fabric], add it as rate = \"400Gbps\"";
