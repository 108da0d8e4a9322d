//! The rail-optimized fabric: the NICs at one position in their servers share a leaf.

use super::{Built, Params, count, divide, two_tiers};
use crate::topology::clos::ShapeError;

/// Half of a switch of 64 ports, as in NVIDIA's DGX SuperPOD.
const SERVERS_PER_GROUP: u32 = 32;

/// Groups of servers with a leaf for each rail, and every leaf wired to every spine.
///
/// By default there are 32 servers, the fewest groups of at most 32, and a spine for each NIC on a
/// leaf. Groups differ by one server at most.
pub fn rail(params: &Params) -> Result<Built, ShapeError> {
    params.refuse("rail", &["pods", "cores"])?;
    let (servers, [edge, fabric]) = (params.host_count(32)?, params.tiers()?);
    let rails = params.nics();
    let groups = match count("leaves", params.leaves)? {
        Some(leaves) => divide(("leaves", leaves), ("rails", rails), "leaves")?,
        None => servers.div_ceil(SERVERS_PER_GROUP),
    };
    if groups > servers {
        let most = servers * rails;
        let message =
            format!("{servers} hosts on {rails} rails leave some leaves empty; use at most {most}");
        return Err(ShapeError::new("leaves", message));
    }
    let (leaves, hosts_per_leaf) = (groups * rails, servers.div_ceil(groups));
    let clos = two_tiers(params, leaves, hosts_per_leaf, [edge, fabric])?;
    clos.check_limits()?;
    let group_of =
        |server: u32| (u64::from(server) * u64::from(groups) / u64::from(servers)) as u32;
    let topology = clos.wire(servers * rails, |nic| group_of(nic / rails) * rails + nic % rails);
    let (leaves, spines) = (Some(leaves.into()), Some(clos.spines_per_pod.into()));
    Ok(Built::new(topology, Params { leaves, spines, ..params.filled(servers)? }))
}
