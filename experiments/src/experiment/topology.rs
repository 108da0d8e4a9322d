//! From `[fabric]` to a topology.

use std::sync::Arc;

use spraynet_files::config::{Problem, Source};
use spraynet_sim::topology::{
    Built, Params, ShapeError, Topology, dumbbell, fat_tree, leaf_spine, parse_edge_list,
    parse_ns3, parse_topo, rail,
};

use super::Draft;
use super::inputs::{Format, Input, in_file, warnings_of};
use crate::config::{Fabric, FabricKind};

/// How many idle hosts may be added to give a matrix's number of hosts an even shape.
const MOST_SPARE_HOSTS: u64 = 64;

/// A topology, and the parameters that build it again. A file has none.
pub(super) type Shape = (Arc<Topology>, Params);

impl Draft<'_> {
    /// A fabric that has no size of its own gets room for `wanted_hosts`, if that is known.
    pub(super) fn topology(&mut self, wanted_hosts: Option<u32>) -> Result<Arc<Topology>, Problem> {
        if let Some((input, topology)) = self.topology_file()? {
            self.warnings.extend(warnings_of(&input.source, topology.warnings()));
            self.config.fabric.file = Some(input.stored_path());
            return self.group_nics(topology);
        }
        let fabric = &mut self.config.fabric;
        let nics = self.server.as_ref().map(|server| server.nics());
        let (kind, given) = (*fabric.kind.get_or_insert_default(), params(fabric, nics));
        let wanted_hosts = wanted_hosts.filter(|_| given.hosts.is_none());
        let built =
            self.shared.topologies.get(format!("{kind:?} {given:?} {wanted_hosts:?}"), || {
                let Built { topology, params } = build(kind, given, wanted_hosts)?;
                Ok((Arc::new(topology), params))
            });
        let (topology, resolved) = built
            .map_err(|error: ShapeError| self.blame(&format!("fabric.{}", error.key), &error))?;
        fill(&mut self.config.fabric, resolved);
        Ok(topology)
    }

    pub(super) fn topology_file(&self) -> Result<Option<(Input, Arc<Topology>)>, Problem> {
        let Some(path) = &self.config.fabric.file else { return Ok(None) };
        let input = self.shared.inputs.open(&self.tree, path, Format::Topology)?;
        let (topology, _) = self.shared.topologies.get(input.name.clone(), || {
            Ok::<_, Problem>((Arc::new(read_topology(&input.source)?), Params::default()))
        })?;
        Ok(Some((input, topology)))
    }
}

/// Reads a topology file of any format.
pub(crate) fn read_topology(source: &Arc<Source>) -> Result<Topology, Problem> {
    let parse = match Format::of(source) {
        Format::Topology => parse_topo,
        Format::Ns3Topology | Format::SimAiTopology => parse_ns3,
        Format::EdgeList => parse_edge_list,
        _ => {
            let forms = "htsim's has lines such as \"Tiers 2\", ns-3's starts with three counts, \
                         and an edge list has lines such as \"host0 leaf0 100Gbps 1us\"";
            // An edge list has no header, so this may be one with a mistake in every line.
            let note = format!("`{}` is no topology of a known format: {forms}", source.name());
            return parse_edge_list(source.text()).map_err(|it| in_file(source, it).note(note));
        }
    };
    parse(source.text()).map_err(|error| in_file(source, error))
}

fn build(kind: FabricKind, given: Params, wanted_hosts: Option<u32>) -> Result<Built, ShapeError> {
    let builder = match kind {
        FabricKind::LeafSpine => leaf_spine,
        FabricKind::FatTree => fat_tree,
        FabricKind::Rail => rail,
        FabricKind::Dumbbell => dumbbell,
    };
    let Some(wanted) = wanted_hosts.map(u64::from) else { return builder(&given) };
    let with_spare = |spare| builder(&Params { hosts: Some(wanted + spare), ..given });
    with_spare(0).or_else(|error| {
        (1..=MOST_SPARE_HOSTS).find_map(|spare| with_spare(spare).ok()).ok_or(error)
    })
}

/// The keys that the config and the builders both have.
macro_rules! shape_keys {
    ($($key:ident),*) => {
        fn params(fabric: &Fabric, nics: Option<u32>) -> Params {
            Params { nics, $($key: fabric.$key),* }
        }

        fn fill(fabric: &mut Fabric, params: Params) {
            $(fabric.$key = params.$key;)*
        }
    };
}

shape_keys!(
    hosts,
    pods,
    leaves,
    spines,
    cores,
    oversubscription,
    links,
    rate,
    uplink_rate,
    latency,
    switch_latency
);
