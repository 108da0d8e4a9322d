//! Fat trees of three tiers, and the choice of their shape.

use std::cmp::Reverse;

use super::{Built, Params, count, divide, no_shape};
use crate::topology::clos::{Clos, ShapeError};

/// In a shape that is chosen unasked, one tier's switches have at most this many times the ports of
/// another's.
const MAX_IMBALANCE: u32 = 4;

#[derive(Clone, Copy)]
struct Shape {
    pods: u32,
    leaves_per_pod: u32,
    hosts_per_leaf: u32,
}

impl Shape {
    /// The ports of a leaf, a spine and a core without oversubscription, the fewest first.
    fn radixes(self) -> [u32; 3] {
        let mut radixes = [2 * self.hosts_per_leaf, 2 * self.leaves_per_pod, self.pods];
        radixes.sort_unstable();
        radixes
    }

    /// The shape with the smallest switches that has the given counts. For k^3/4 hosts that is the
    /// k-ary tree, since the product of the three radixes is four times the hosts.
    fn best(hosts: u32, pods: Option<u32>, leaves: Option<u32>) -> Option<Self> {
        let small = (1..=hosts.isqrt()).filter(|&divisor| hosts.is_multiple_of(divisor));
        let divisors: Vec<u32> = small.flat_map(|divisor| [divisor, hosts / divisor]).collect();
        let pairs = divisors.iter().flat_map(|&p| divisors.iter().map(move |&l| (p, l)));
        pairs
            .filter(|&(p, l)| l % p == 0 && leaves.is_none_or(|leaves| l == leaves))
            .filter(|&(p, l)| pods.map_or(p > 1 || (l == 1 && leaves.is_some()), |pods| p == pods))
            .map(|(p, l)| Self { pods: p, leaves_per_pod: l / p, hosts_per_leaf: hosts / l })
            .min_by_key(|shape| {
                let radixes = shape.radixes();
                (radixes[2], radixes[1], Reverse((shape.hosts_per_leaf, shape.leaves_per_pod)))
            })
    }

    fn is_balanced(self) -> bool {
        let [least, _, most] = self.radixes();
        most <= MAX_IMBALANCE * least
    }
}

/// Pods of leaves and spines under a tier of cores, wired as htsim wires them.
///
/// By default there are 128 hosts, and each switch has as many neighbours above as below.
/// Oversubscription thins out the cores.
pub fn fat_tree(params: &Params) -> Result<Built, ShapeError> {
    let (hosts, [edge, fabric]) = (params.host_count(128)?, params.tiers()?);
    let shape = choose_shape(hosts, count("pods", params.pods)?, count("leaves", params.leaves)?)?;
    let Shape { pods, leaves_per_pod, hosts_per_leaf } = shape;
    let hosts_per_leaf = hosts_per_leaf * params.nics();
    let spines_per_pod = match count("spines", params.spines)? {
        Some(spines) => divide(("spines", spines), ("pods", pods), "spines")?,
        None => hosts_per_leaf,
    };
    let given = count("cores", params.cores)?;
    let cores_per_spine = match params.upper_switches(
        "cores",
        given,
        hosts / pods * params.nics(),
        spines_per_pod,
    )? {
        Some(cores) => divide(("cores", cores), ("spines per pod", spines_per_pod), "cores")?,
        None => leaves_per_pod,
    };

    let tiers = vec![edge, fabric, fabric];
    let clos =
        Clos { pods, leaves_per_pod, hosts_per_leaf, spines_per_pod, cores_per_spine, tiers };
    let topology = clos.build()?;
    let params = Params {
        pods: Some(pods.into()),
        leaves: Some((pods * leaves_per_pod).into()),
        spines: Some((pods * spines_per_pod).into()),
        cores: Some((spines_per_pod * cores_per_spine).into()),
        ..params.filled(hosts)?
    };
    Ok(Built::new(topology, params))
}

fn choose_shape(hosts: u32, pods: Option<u32>, leaves: Option<u32>) -> Result<Shape, ShapeError> {
    for (key, groups) in [("leaves", leaves), ("pods", pods)] {
        divide(("hosts", hosts), (key, groups.unwrap_or(1)), key)?;
    }
    if let (Some(pods), Some(leaves)) = (pods, leaves) {
        divide(("leaves", leaves), ("pods", pods), "leaves")?;
    }
    let is_unasked = pods.is_none() && leaves.is_none();
    let shape = |hosts| Shape::best(hosts, pods, leaves).filter(|s| !is_unasked || s.is_balanced());
    shape(hosts).ok_or_else(|| {
        no_shape(hosts, "make no balanced fat tree", "pods and leaves", |n| shape(n).is_some())
    })
}
