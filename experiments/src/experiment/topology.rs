//! From `[fabric]` to a topology.

use std::sync::Arc;

use spraynet_files::config::Problem;
use spraynet_sim::topology::{
    Built, Params, ShapeError, Topology, dumbbell, fat_tree, leaf_spine, parse_topo, rail,
};

use super::Draft;
use super::inputs::{Format, in_file, warnings_of};
use crate::config::{Fabric, FabricKind};

/// How many idle hosts may be added to give a matrix's number of hosts an even shape.
const MOST_SPARE_HOSTS: u64 = 64;

/// A topology, and the parameters that build it again. A file has none.
pub(super) type Shape = (Arc<Topology>, Params);

impl Draft<'_> {
    /// A fabric that has no size of its own gets room for `wanted_hosts`, if that is known.
    pub(super) fn topology(&mut self, wanted_hosts: Option<u32>) -> Result<Arc<Topology>, Problem> {
        let fabric = &mut self.config.fabric;
        if let Some(path) = &fabric.file {
            let input = self.shared.inputs.open(&self.tree, path, Format::Topology)?;
            let (topology, _) = self.shared.topologies.get(input.name.clone(), || {
                let topology = parse_topo(input.source.text());
                let topology = topology.map_err(|error| in_file(&input.source, error))?;
                Ok::<_, Problem>((Arc::new(topology), Params::default()))
            })?;
            self.warnings.extend(warnings_of(&input.source, topology.warnings()));
            fabric.file = Some(input.stored_path());
            return self.group_nics(topology);
        }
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
