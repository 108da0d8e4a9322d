//! From an ns-3 flow file to a schedule.

use std::sync::Arc;

use spraynet_files::config::{Problem, Source};
use spraynet_sim::topology::Topology;
use spraynet_traces::traffic::{FlowFile, parse_flows};
use spraynet_traces::{Scale, Schedule};

use super::Draft;
use super::inputs::{Input, in_file, warnings_of};

pub(super) struct Ns3File {
    pub(super) flows: Arc<FlowFile>,
    source: Arc<Source>,
}

impl Draft<'_> {
    pub(super) fn ns3_file(&mut self, input: &Input) -> Result<Ns3File, Problem> {
        let source = input.source.clone();
        let flows = self.shared.flow_files.get(input.name.clone(), || {
            parse_flows(source.text()).map(Arc::new).map_err(|error| in_file(&source, error))
        })?;
        self.warnings.extend(warnings_of(&source, &flows.warnings));
        Ok(Ns3File { flows, source })
    }
}

impl Ns3File {
    /// A node id names a host of the fabric, and host `n` stands for rank `n` of the job's `ranks`.
    pub(super) fn schedule(
        &self,
        topology: &Topology,
        ranks: u32,
        scale: Scale,
    ) -> Result<Schedule, Problem> {
        let rank_of = |node| match topology.host_with_file_id(node) {
            Some(rank) if rank < ranks => Ok(rank),
            Some(_) => Err(format!(
                "a flow names node {node}, but `workload.hosts` has only {ranks} hosts"
            )),
            None => Err(format!(
                "node {node} is none of the fabric's {} hosts; use the topology that the file was made for",
                topology.hosts()
            )),
        };
        self.flows.schedule(rank_of, scale).map_err(|error| in_file(&self.source, error))
    }
}
