//! Priority flow control (IEEE 802.1Qbb), with all traffic in one lossless class.
//!
//! Each input port is charged for the frames that came in through it and still wait. When it is
//! full it pauses its neighbour, and what is already on the way goes into its headroom.

use spraynet_transport::units::Rate;

use super::memory::Memory;
use crate::Fabric;
use crate::fault::Timeline;
use crate::frame::{Class, Frame};
use crate::topology::{NodeId, Port};

/// The least Ethernet frame.
const SIGNAL_BYTES: u16 = 64;
/// A pause ends once there is room for this many frames, so that not every frame causes one.
const RESUME_FRAMES: u64 = 2;

/// All that can come in through `port` of `switch` once it is full, if frames come `inwards` and
/// the pause goes `outwards` at these rates.
pub(crate) fn headroom(
    fabric: &Fabric,
    switch: NodeId,
    port: &Port,
    inwards: Rate,
    outwards: Rate,
) -> u64 {
    let (topology, frame) = (fabric.topology(), fabric.largest_frame());
    let latencies = topology.links()[port.link as usize].latency * 2
        + topology.switch_latency(switch)
        + topology.switch_latency(port.peer);
    // The pause waits for a frame that has just begun.
    let reaction = latencies + outwards.time_for(frame + u64::from(SIGNAL_BYTES));
    // The frame that did not fit, and one each that the start and the end of that time cut through.
    inwards.bytes_in(reaction).saturating_add(3 * frame)
}

#[derive(Default)]
struct Ingress {
    headroom: u64,
    in_buffer: u64,
    in_headroom: u64,
    is_full: bool,
    /// What the last signal said.
    has_paused: bool,
}

pub(super) struct Pfc {
    ports: Vec<Ingress>,
    resume_margin: u64,
}

impl Pfc {
    pub(super) fn new(fabric: &Fabric, node: NodeId, timeline: impl Fn(&Port) -> Timeline) -> Self {
        let topology = fabric.topology();
        let rates =
            |port: &Port| timeline(port).rate_range(topology.links()[port.link as usize].rate);
        let ingress = |port: &Port| {
            let far_end = &topology.ports(port.peer)[usize::from(port.peer_port)];
            let ((_, fastest_in), (slowest_out, _)) = (rates(far_end), rates(port));
            let headroom = headroom(fabric, node, port, fastest_in, slowest_out);
            Ingress { headroom, ..Ingress::default() }
        };
        Self {
            ports: topology.ports(node).iter().map(ingress).collect(),
            resume_margin: RESUME_FRAMES * fabric.largest_frame(),
        }
    }

    /// Charges `frame` to its input port. Returns whether there was room.
    pub(super) fn admit(&mut self, frame: &Frame, memory: &mut Memory) -> bool {
        let (port, bytes) = (&mut self.ports[usize::from(frame.ingress)], u64::from(frame.bytes));
        port.is_full = port.is_full || port.in_buffer + bytes > memory.limit(port.in_buffer);
        if !port.is_full {
            port.in_buffer += bytes;
            memory.used += bytes;
        } else if port.in_headroom + bytes <= port.headroom {
            port.in_headroom += bytes;
        } else {
            return false;
        }
        true
    }

    /// Frees the headroom first, since all of it must be there for the next pause.
    pub(super) fn release(&mut self, ingress: u16, bytes: u16, memory: &mut Memory) {
        let port = &mut self.ports[usize::from(ingress)];
        let from_headroom = port.in_headroom.min(bytes.into());
        let from_buffer = u64::from(bytes) - from_headroom;
        port.in_headroom -= from_headroom;
        port.in_buffer -= from_buffer;
        memory.used -= from_buffer;
        if port.is_full && port.in_headroom == 0 {
            port.is_full = port.in_buffer > 0
                && port.in_buffer + self.resume_margin > memory.limit(port.in_buffer);
        }
    }

    pub(super) fn has_news(&self, port: u16) -> bool {
        let port = &self.ports[usize::from(port)];
        port.is_full != port.has_paused
    }

    /// The signal that the neighbour on this port has yet to get.
    pub(super) fn take_news(&mut self, index: u16) -> Option<Frame> {
        self.has_news(index).then(|| {
            let port = &mut self.ports[usize::from(index)];
            port.has_paused = port.is_full;
            let class = if port.is_full { Class::Pause } else { Class::Resume };
            Frame { class, bytes: SIGNAL_BYTES, ..Frame::BLANK }
        })
    }
}
