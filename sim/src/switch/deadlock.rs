//! Finding a cycle of paused links, each of which waits for the next.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Switch;
use crate::Time;
use crate::topology::{NodeId, Topology};

/// The port of a switch.
type Way = (NodeId, usize);

/// Whether some links have been paused from before `since` for frames that all wait for such links.
/// None of those frames can leave, so these pauses never end.
pub(crate) fn is_locked(switches: &[&Switch], topology: &Topology, since: Time) -> bool {
    let ports = |node: NodeId| &switches[(node - topology.hosts()) as usize].ports;
    let mut locked: FxHashSet<Way> =
        ways(topology).filter(|&(node, it)| ports(node)[it].wire.is_paused_since(since)).collect();
    let awaited = |&(node, index): &Way| {
        let port = &topology.ports(node)[index];
        let holders = ports(port.peer)
            .iter()
            .enumerate()
            .filter(|(_, output)| output.waiting().any(|frame| frame.ingress == port.peer_port));
        ((node, index), holders.map(|(index, _)| (port.peer, index)).collect())
    };
    let waits: Vec<(Way, Vec<Way>)> = locked.iter().map(awaited).collect();
    loop {
        let before = locked.len();
        for (way, awaited) in &waits {
            if awaited.is_empty() || !awaited.iter().all(|it| locked.contains(it)) {
                locked.remove(way);
            }
        }
        if locked.len() == before {
            return before > 0;
        }
    }
}

fn ways(topology: &Topology) -> impl Iterator<Item = Way> {
    (topology.hosts()..topology.nodes())
        .flat_map(|node| (0..topology.ports(node).len()).map(move |index| (node, index)))
}

/// Describes the deadlock in a fabric that is locked or has come to rest, if it has one.
pub(crate) fn deadlock(switches: &[&Switch], topology: &Topology) -> Option<String> {
    let ports = |node: NodeId| &switches[(node - topology.hosts()) as usize].ports;
    // A link is paused for the frames that came over it, and these wait for another paused link.
    let awaited = |(node, index): Way| {
        let port = &topology.ports(node)[index];
        let position = ports(port.peer).iter().position(|output| {
            output.wire.is_paused() && output.waiting().any(|it| it.ingress == port.peer_port)
        });
        Some((port.peer, position?))
    };
    let paused = ways(topology).filter(|&(node, index)| ports(node)[index].wire.is_paused());

    // Each way belongs to the walk that first met it. A walk that meets itself has gone round.
    let mut walks = FxHashMap::default();
    for start in paused {
        let mut steps = std::iter::successors(Some(start), |&way| awaited(way));
        let again =
            steps.find(|&way| walks.contains_key(&way) || walks.insert(way, start).is_some());
        let Some(first) = again.filter(|way| walks[way] == start) else { continue };
        let rest = std::iter::successors(awaited(first), |&way| awaited(way));
        let cycle = [first].into_iter().chain(rest.take_while(|&way| way != first)).chain([first]);
        let names: Vec<_> = cycle.map(|(node, _)| topology.node_name(node)).collect();
        return Some(format!(
            "PFC deadlock: each link of the cycle {} is paused until the next one sends; use routes \
             that form no cycle, a smaller window, or pfc = false",
            names.join(" -> ")
        ));
    }
    None
}
