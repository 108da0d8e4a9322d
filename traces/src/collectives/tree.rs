//! All-reduce on a double binary tree of hosts, with a chain of ranks inside each host.
//!
//! Half of the channels use each tree. Few hosts have children in both, so every host sends and
//! receives about twice the buffer. A channel has one block that reduces and one that broadcasts.

use std::sync::Arc;

use super::pieces::Span;
use super::rings::Hosts;
use crate::Rank;
use crate::schedule::blocks::{Buffer, Peer, Program, Step, Steps, Tally};

#[derive(Debug)]
pub(super) struct Trees {
    pub(super) size: u64,
    pub(super) hosts: Arc<Hosts>,
    pub(super) channels: u32,
    pub(super) chunk: u64,
}

/// The parent and children of `node` in NCCL's binary tree (`graph/trees.cc`).
///
/// Node 0 is the root. Any other stands as high as its number has trailing zeros, so odd ones are
/// leaves.
fn binary_tree(nodes: u32, node: u32) -> (Option<u32>, [Option<u32>; 2]) {
    let height = if node == 0 { nodes.next_power_of_two().ilog2() } else { node.trailing_zeros() };
    let right = (0..height).rev().map(|level| node + (1 << level)).find(|&child| child < nodes);
    if node == 0 {
        return (None, [None, right]);
    }
    let bit = 1 << height;
    let above = Some((node ^ bit) | bit << 1).filter(|&parent| parent < nodes);
    (above.or(Some(node ^ bit)), [(height > 0).then(|| node - bit / 2), right])
}

/// The second tree is the first one mirrored, or shifted by one if the nodes are odd in number.
fn double_tree(nodes: u32, node: u32, is_second: bool) -> (Option<u32>, [Option<u32>; 2]) {
    let renumber = |node: u32, shift: u32| match (is_second, nodes % 2) {
        (false, _) => node,
        (true, 0) => nodes - 1 - node,
        (true, _) => (node + shift) % nodes,
    };
    let (parent, children) = binary_tree(nodes, renumber(node, nodes - 1));
    let back = |node: Option<u32>| node.map(|node| renumber(node, 1));
    (back(parent), children.map(back))
}

impl Trees {
    fn region(&self, channel: u32) -> Span {
        Span::whole(self.size).part(self.channels, channel)
    }

    /// The parent of `rank` and its children, those on other hosts first.
    fn family(&self, rank: Rank, channel: u32) -> (Option<Peer>, Vec<Peer>) {
        let host = self.hosts.host_of(rank);
        let chain = self.hosts.chain(host, channel / 2);
        let link = chain.iter().position(|&member| member == rank).expect("it is on its host");
        let head = |host: u32| self.hosts.chain(host, channel / 2)[0];
        let (parent, children) = match link.checked_sub(1) {
            Some(previous) => (Some(chain[previous]), [None; 2]),
            None => {
                let (parent, children) = double_tree(self.hosts.len(), host, channel % 2 == 1);
                (parent.map(head), children.map(|child| child.map(head)))
            }
        };
        let peer = |rank| Peer { rank, channel };
        let children = children.into_iter().flatten().chain(chain.get(link + 1).copied());
        (parent.map(peer), children.map(peer).collect())
    }
}

impl Program for Trees {
    fn ranks(&self) -> u32 {
        self.hosts.ranks()
    }

    fn blocks(&self, _: Rank) -> u32 {
        2 * self.channels
    }

    fn steps(self: Arc<Self>, rank: Rank, block: u32) -> Steps {
        let (parent, children) = self.family(rank, block / 2);
        let (chunk, region) = (self.chunk, self.region(block / 2));
        // A chunk takes one step for each child, and they are one pass of the GPU.
        let per_chunk = children.len().max(1) as u64;
        let step = move |index: u64| {
            let (lap, nth) = (index / per_chunk, index % per_chunk);
            let Span { start, len } = region.chunk(chunk, lap);
            let (input, output) = (Buffer::Input.at(start), Buffer::Output.at(start));
            let child = children.get(nth as usize).copied();
            let (is_first, is_last) = (nth == 0, nth + 1 == per_chunk);
            if block.is_multiple_of(2) {
                let send = parent.filter(|_| is_last);
                return Step {
                    receive: child,
                    sources: [Some(if is_first { input } else { output }), None],
                    target: send.is_none().then_some(output),
                    send,
                    len,
                    is_fused: !is_last,
                    ..Step::default()
                };
            }
            let receive = parent.filter(|_| is_first);
            let reduced = (block - 1, ((lap + 1) * per_chunk) as u32);
            Step {
                receive,
                sources: [receive.is_none().then_some(output), None],
                target: receive.map(|_| output),
                send: child,
                len,
                after: parent.is_none().then_some(reduced),
                is_fused: !is_first,
                ..Step::default()
            }
        };
        Box::new((0..region.chunk_count(chunk) * per_chunk).map(step))
    }

    fn census(self: Arc<Self>, tally: Tally) {
        for channel in 0..self.channels {
            self.region(channel).count_chunks(self.chunk, 2 * u64::from(self.ranks() - 1), tally);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_most_one_host_has_children_in_both_trees() {
        for nodes in 2..70 {
            let has_children =
                |node, is_second| double_tree(nodes, node, is_second).1 != [None, None];
            let busy = (0..nodes).filter(|&n| has_children(n, false) && has_children(n, true));
            assert!(busy.count() <= (nodes % 2) as usize, "{nodes} hosts");
        }
    }
}
