//! A program on its hardware: which ranks run it, and what its steps cost there.

use std::sync::Arc;

use spraynet_transport::units::{Duration, Rate};

use super::{Peer, Program, Step};
use crate::schedule::Totals;
use crate::{Action, Rank};

#[derive(Debug)]
pub(crate) struct Kernel {
    pub(crate) program: Arc<dyn Program>,
    /// The job's rank for each of the program's.
    pub(crate) members: Arc<[Rank]>,
    /// Is added to the program's channels.
    pub(crate) first_channel: u32,
    pub(crate) framing: Framing,
    /// Without a GPU, steps take no time.
    pub(crate) costs: Option<Costs>,
}

/// A protocol sends whole lines, of which a part is payload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Framing {
    pub(crate) payload: u64,
    pub(crate) line: u64,
}

impl Framing {
    pub(crate) const NONE: Self = Self { payload: 1, line: 1 };

    pub(crate) fn bytes(self, len: u64) -> u64 {
        len.div_ceil(self.payload).saturating_mul(self.line)
    }
}

/// The time that a thread block spends. It does one step at a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Costs {
    pub(crate) ranks_per_host: u32,
    pub(crate) launch: Duration,
    /// Before a send within the host.
    pub(crate) local_hop: Duration,
    /// Before a send to another host.
    pub(crate) network_hop: Duration,
    /// Only a step that [opens](Step::opens) a connection pays for the hop.
    pub(crate) hops_once: bool,
    /// At which a block moves data within the host.
    pub(crate) local_rate: Rate,
    /// At which a block fills the buffer that the NIC sends from.
    pub(crate) network_rate: Rate,
}

impl Kernel {
    /// `None` if there are 2^64 bytes or more.
    pub(crate) fn totals(&self) -> Option<Totals> {
        let (mut flows, mut bytes) = (0_u128, 0_u128);
        self.program.clone().census(&mut |len, count| {
            flows += u128::from(count);
            bytes = bytes.saturating_add(u128::from(self.framing.bytes(len)) * u128::from(count));
        });
        let (flows, bytes) = (flows.try_into().ok()?, bytes.try_into().ok()?);
        Some(Totals { ranks: self.program.ranks(), flows, bytes, ..Totals::default() })
    }

    /// How long `step` keeps its block busy before its send starts, and after.
    pub(super) fn effort(&self, member: Rank, step: &Step) -> [Duration; 2] {
        let Some(costs) = self.costs.filter(|_| !step.is_fused) else { return [Duration::ZERO; 2] };
        let host = |member: Rank| self.members[member as usize] / costs.ranks_per_host;
        let hop = |time| if costs.hops_once && !step.opens { Duration::ZERO } else { time };
        match step.send {
            None => [costs.local_rate.time_for(step.len), Duration::ZERO],
            // The block writes straight into its peer's memory, so the copy is the transfer.
            Some(peer) if host(peer.rank) == host(member) => {
                [hop(costs.local_hop), costs.local_rate.time_for(step.len)]
            }
            Some(_) => {
                [hop(costs.network_hop) + costs.network_rate.time_for(step.len), Duration::ZERO]
            }
        }
    }

    /// How many sends to `peer` may be running. A block that writes into its peer's memory waits
    /// for its stores to land before it goes on.
    pub(super) fn send_window(&self, member: Rank, peer: Peer) -> usize {
        let [own, other] = [member, peer.rank].map(|member| self.members[member as usize]);
        match self.costs.map(|costs| costs.ranks_per_host) {
            Some(each) if own / each == other / each => 1,
            _ => self.program.window() as usize,
        }
    }

    pub(super) fn send(&self, to: Peer, len: u64, last: bool) -> Action {
        let (to, channel) = self.end(to);
        Action::Send { to, channel, bytes: self.framing.bytes(len), last }
    }

    pub(super) fn receive(&self, from: Peer, len: u64, last: bool) -> Action {
        let (from, channel) = self.end(from);
        Action::Receive { from, channel, bytes: self.framing.bytes(len), last }
    }

    fn end(&self, peer: Peer) -> (Rank, u32) {
        (self.members[peer.rank as usize], self.first_channel + peer.channel)
    }
}
