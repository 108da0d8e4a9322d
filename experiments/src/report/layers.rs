//! The fabric as tiers of nodes, with neighbours bundled until a drawing can show it.

use std::collections::{BTreeMap, HashMap, HashSet};

use spraynet_files::results::{Link, Record};

use super::balance::begun;

const MOST_HOST_GROUPS: usize = 64;
const MOST_SWITCH_GROUPS: usize = 32;
/// Between two tiers. More lines would merge into a plane.
const MOST_LINES: usize = 260;

/// A tier, counted from the hosts, and a place in it.
pub(super) type Place = (usize, usize);

#[derive(Clone, Debug, Default)]
pub(super) struct Layers {
    pub(super) tiers: Vec<Tier>,
    /// By the groups at their lower and upper end.
    pub(super) bundles: BTreeMap<[Place; 2], Bundle>,
}

#[derive(Clone, Debug)]
pub(super) struct Tier {
    pub(super) nodes: usize,
    /// The first node of each group of neighbours.
    pub(super) groups: Vec<String>,
}

/// The links between two groups.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bundle {
    pub(super) links: usize,
    /// The mean over them, each in its busier direction.
    pub(super) utilization: f64,
    pub(super) is_faulty: bool,
}

impl Layers {
    /// `None` if no link carried anything that is known.
    pub(super) fn of(record: &Record) -> Option<Self> {
        record.links.iter().find(|link| link.bytes > 0)?;
        // Each link has two rows, the upward one first.
        let pairs = record.links.chunks_exact(2).map(|ways| (&ways[0], &ways[1]));
        let pairs: Vec<_> =
            pairs.filter(|(up, down)| up.from == down.to && up.to == down.from).collect();
        let (names, ends) = places(&pairs);
        let sizes = group_sizes(&names, &ends);

        let run = &record.summary;
        let faulty: HashSet<_> =
            begun(&run.faults, run.elapsed_us).flat_map(|it| &it.links).collect();
        let mut bundles = BTreeMap::<_, Bundle>::new();
        for ((up, down), ends) in pairs.iter().zip(ends) {
            let bundle =
                bundles.entry(ends.map(|(tier, node)| (tier, node / sizes[tier]))).or_default();
            let busier = up.utilization(up.bytes.max(down.bytes), run.elapsed()).min(1.0);
            bundle.links += 1;
            bundle.utilization += (busier - bundle.utilization) / bundle.links as f64;
            bundle.is_faulty |= !faulty.is_empty() && faulty.contains(&up.name());
        }
        let tier = |(names, &size): (&Vec<&str>, &usize)| Tier {
            nodes: names.len(),
            groups: names.iter().step_by(size).map(|&name| name.to_owned()).collect(),
        };
        let tiers = names.iter().zip(&sizes).map(tier).collect();
        (!bundles.is_empty()).then_some(Self { tiers, bundles })
    }
}

/// The nodes of each tier as they first appear, and where the ends of each link are among them.
fn places<'a>(pairs: &[(&'a Link, &Link)]) -> (Vec<Vec<&'a str>>, Vec<[Place; 2]>) {
    let (mut names, mut known) = (Vec::<Vec<&str>>::new(), HashMap::new());
    let mut place = |name: &'a str, tier: usize| {
        *known.entry(name).or_insert_with(|| {
            names.resize_with(names.len().max(tier + 1), Vec::new);
            names[tier].push(name);
            (tier, names[tier].len() - 1)
        })
    };
    let ends = pairs.iter().map(|(up, down)| {
        let lower = usize::from(up.uplink_tier.unwrap_or(0));
        // Between two switches of one tier, both ways count as up.
        [place(&up.from, lower), place(&up.to, lower + usize::from(down.uplink_tier.is_none()))]
    });
    let ends = ends.collect();
    (names, ends)
}

/// How many nodes of each tier make a group.
fn group_sizes(names: &[Vec<&str>], ends: &[[Place; 2]]) -> Vec<usize> {
    let sizes = |switch_groups: usize| -> Vec<_> {
        let most = |tier| if tier == 0 { MOST_HOST_GROUPS } else { switch_groups };
        names.iter().enumerate().map(|(tier, it)| it.len().div_ceil(most(tier)).max(1)).collect()
    };
    let fine = sizes(MOST_SWITCH_GROUPS);
    let between_switches = ends.iter().filter(|ends| ends[0].0 > 0);
    let mut lines: Vec<_> =
        between_switches.map(|ends| ends.map(|(tier, node)| (tier, node / fine[tier]))).collect();
    lines.sort_unstable();
    lines.dedup();
    let is_dense = lines.chunk_by(|a, b| a[0].0 == b[0].0).any(|tier| tier.len() > MOST_LINES);
    if is_dense { sizes(MOST_LINES.isqrt()) } else { fine }
}
