//! Finding a cycle of paused links, each of which waits for the next.

use rustc_hash::FxHashMap;

use super::Switch;
use crate::topology::{NodeId, Topology};

/// The port of a switch.
type Way = (NodeId, usize);

/// Describes the deadlock in a fabric that has come to rest, if it has one.
pub(crate) fn deadlock(switches: &[Switch], topology: &Topology) -> Option<String> {
    let ports = |node: NodeId| &switches[(node - topology.hosts()) as usize].ports;
    // A link is paused for the frames that came over it, and these wait for another paused link.
    let awaited = |(node, index): Way| {
        let port = &topology.ports(node)[index];
        let position = ports(port.peer).iter().position(|output| {
            output.wire.is_paused() && output.waiting().any(|it| it.ingress == port.peer_port)
        });
        Some((port.peer, position?))
    };
    let all = (topology.hosts()..topology.nodes())
        .flat_map(|node| (0..ports(node).len()).map(move |index| (node, index)));
    let paused = all.filter(|&(node, index)| ports(node)[index].wire.is_paused());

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
