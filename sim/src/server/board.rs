//! What is plugged into what: a tree of PCIe links under each socket, and NVLinks beside them.

use super::{Reach, Speed};

/// An index into [`Board::parts`].
pub(super) type PartId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Socket,
    Switch,
    Gpu,
    Nic,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub(super) kind: Kind,
    /// Only a socket has none.
    pub(super) parent: Option<PartId>,
    /// Of the link to the parent, if a file gives it.
    pub(super) rate: Option<Speed>,
}

/// The NVLinks from one GPU to another, or else to the NVSwitch and back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Nvlinks {
    pub(super) gpu: usize,
    pub(super) peer: Option<usize>,
    pub(super) count: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Board {
    pub(super) parts: Vec<Part>,
    pub(super) gpus: Vec<PartId>,
    /// Each with NCCL's number for it. The ports of one card have the same part.
    pub(super) nics: Vec<(PartId, u32)>,
    pub(super) nvlinks: Vec<Nvlinks>,
}

impl Board {
    pub(super) fn bare(sockets: u32, switches: u32) -> Self {
        let mut board = Self::default();
        for _ in 0..sockets {
            board.add(Kind::Socket, None, None);
        }
        for switch in 0..switches {
            board.add(Kind::Switch, Some((switch * sockets / switches) as usize), None);
        }
        board
    }

    pub(super) fn add(
        &mut self,
        kind: Kind,
        parent: Option<PartId>,
        rate: Option<Speed>,
    ) -> PartId {
        self.parts.push(Part { kind, parent, rate });
        self.parts.len() - 1
    }

    pub(super) fn all(&self, kind: Kind) -> Vec<PartId> {
        (0..self.parts.len()).filter(|&part| self.parts[part].kind == kind).collect()
    }

    /// The parents of `count` devices that are spread evenly over the lowest switches, or else
    /// over the sockets.
    pub(super) fn spread(&self, count: u32) -> Vec<PartId> {
        let switches = self.all(Kind::Switch);
        let is_lowest = |&own: &PartId| switches.iter().all(|&s| self.parts[s].parent != Some(own));
        let lowest: Vec<_> = switches.iter().copied().filter(is_lowest).collect();
        let parents = if lowest.is_empty() { self.all(Kind::Socket) } else { lowest };
        (0..count as usize).map(|nth| parents[nth * parents.len() / count as usize]).collect()
    }

    /// Replaces the NVLinks with `count` per GPU.
    pub(super) fn link_gpus(&mut self, count: u32, has_switch: bool) {
        let (gpus, count) = (self.gpus.len(), f64::from(count));
        self.nvlinks.clear();
        for gpu in (0..gpus).filter(|_| count > 0.0) {
            if has_switch {
                self.nvlinks.push(Nvlinks { gpu, peer: None, count });
            } else {
                let (peers, count) = ((0..gpus).filter(|&p| p != gpu), count / (gpus - 1) as f64);
                self.nvlinks.extend(peers.map(|peer| Nvlinks { gpu, peer: Some(peer), count }));
            }
        }
    }

    /// How many NVLinks lead from `gpu` to `peer`, if any do.
    pub(super) fn nvlinks_to(&self, gpu: usize, peer: Option<usize>) -> Option<f64> {
        let links = self.nvlinks.iter().filter(|links| (links.gpu, links.peer) == (gpu, peer));
        links.map(|links| links.count).reduce(|a, b| a + b)
    }

    /// `part` and all above it.
    fn lineage(&self, part: PartId) -> impl Iterator<Item = PartId> {
        std::iter::successors(Some(part), |&part| self.parts[part].parent)
    }

    pub(super) fn socket_of(&self, part: PartId) -> PartId {
        self.lineage(part).last().unwrap_or(part)
    }

    /// The parts on the way over PCIe, with both ends.
    pub(super) fn path(&self, from: PartId, to: PartId) -> Vec<PartId> {
        let down: Vec<_> = self.lineage(to).collect();
        let mut path: Vec<_> = self.lineage(from).take_while(|part| !down.contains(part)).collect();
        let turn = self.lineage(from).find_map(|part| down.iter().position(|&own| own == part));
        path.extend(down[..turn.map_or(down.len(), |turn| turn + 1)].iter().rev());
        path
    }

    pub(super) fn reach(&self, from: PartId, to: PartId) -> Reach {
        let path = self.path(from, to);
        match path.iter().filter(|&&part| self.parts[part].kind == Kind::Socket).count() {
            0 => Reach::Switch,
            1 => Reach::Socket,
            _ => Reach::Host,
        }
    }

    /// For each of `homes`, its share of the NICs that are nearest to it.
    pub(super) fn share_nics(&self, homes: &[PartId]) -> Vec<Vec<usize>> {
        let nearest = |&home: &PartId| {
            // As in NCCL, the length of a path counts only among switches.
            let distance = |&(nic, _): &(PartId, u32)| match self.reach(home, nic) {
                Reach::Switch => (Reach::Switch, self.path(home, nic).len()),
                reach => (reach, 0),
            };
            let least = self.nics.iter().map(distance).min();
            (0..self.nics.len()).filter(|&nic| Some(distance(&self.nics[nic])) == least).collect()
        };
        let lists: Vec<Vec<usize>> = homes.iter().map(nearest).collect();
        let share = |(home, list): (usize, &Vec<usize>)| {
            let alike = |lists: &[Vec<usize>]| lists.iter().filter(|&other| other == list).count();
            let (nth, sharers) = (alike(&lists[..home]), alike(&lists));
            let start = nth * list.len() / sharers;
            list[start..((nth + 1) * list.len() / sharers).max(start + 1)].to_vec()
        };
        lists.iter().enumerate().map(share).collect()
    }

    /// Such as `gpu3`.
    pub(super) fn name(&self, part: PartId) -> String {
        let kind = self.parts[part].kind;
        let (name, all) = match kind {
            Kind::Socket => ("socket", self.all(kind)),
            Kind::Switch => ("pcie", self.all(kind)),
            Kind::Gpu => ("gpu", self.gpus.clone()),
            Kind::Nic => ("nic", self.nics.iter().map(|&(part, _)| part).collect()),
        };
        format!("{name}{}", all.iter().position(|&own| own == part).unwrap_or_default())
    }
}
