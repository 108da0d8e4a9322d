//! Which NICs a message takes.

use super::{Server, Slot};
use crate::Flow;

/// What a graph file prescribes for the step of a ring from one server to the next.
#[derive(Clone, Copy, Debug)]
pub struct RingNics {
    /// The slots of its sender and its receiver.
    pub slots: (Slot, Slot),
    /// The NICs by which it leaves and enters.
    pub nics: (u32, u32),
}

impl Server {
    /// Gives `flow` its NICs, and the least time that the inside of its host needs for it.
    /// Channels beyond `rings` repeat them.
    pub(crate) fn route_flow(&self, flow: &mut Flow, channel: u32, rings: &[RingNics]) {
        let slots = (self.slot(flow.src), self.slot(flow.dst));
        let route = if flow.src_host == flow.dst_host {
            self.local(slots.0, slots.1)
        } else {
            let ring = rings.get(channel as usize % rings.len().max(1));
            let (exit, entry) = match ring.filter(|ring| ring.slots == slots) {
                Some(ring) => ring.nics,
                None => self.nics_between(flow.src, flow.dst, channel),
            };
            (flow.src_nic, flow.dst_nic) = (exit as u16, entry as u16);
            // A send ends with its last ACK, which does not wait for the receiver's inside.
            self.outward(slots.0, exit)
        };
        let route = self.route(route);
        flow.ideal = self.message_cost() + route.rate.time_for(flow.bytes) + route.latency;
    }

    /// The NICs by which a connection leaves one server and enters another. It enters by one of the
    /// receiver's own, and stays on that rail if another GPU can relay it.
    pub(super) fn nics_between(&self, from: u32, to: u32, channel: u32) -> (u32, u32) {
        // The channels that enter at one slot are in a row, or as many apart as there are slots.
        let turn = (channel / self.ranks() + channel % self.ranks()) as usize + from as usize;
        let own = |rank| {
            let nics = self.own_nics(self.slot(rank));
            nics[turn % nics.len()]
        };
        let entry = own(to);
        (if self.home(self.slot(from)).relays[entry as usize] { entry } else { own(from) }, entry)
    }
}
