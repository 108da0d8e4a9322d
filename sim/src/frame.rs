//! A packet in the fabric. Plain switches read and move only the small frame, not its parcel.

use spraynet_transport::packet::{Body, Marks, Packet};
use spraynet_transport::policy::PeerId;

use crate::switch::CongaTag;
use crate::topology::{NodeId, Topology};
use crate::{JobId, Time};

/// A host, and where switches find it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Address {
    pub(crate) host: NodeId,
    pub(crate) leaf: u32,
    pub(crate) port: u16,
    /// Whose connection it is.
    pub(crate) job: JobId,
}

impl Address {
    pub(crate) fn of(host: NodeId, topology: &Topology) -> Self {
        let (leaf, port) = topology.attachment(host);
        Self { host, leaf, port, job: 0 }
    }
}

impl spraynet_transport::Address for Address {
    fn peer(&self) -> PeerId {
        PeerId(self.host.into())
    }

    #[inline]
    fn account(&self) -> u16 {
        self.job
    }
}

/// What hosts read, and switches only for telemetry and CONGA.
///
/// Parcels are reused, so sending allocates nothing.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Parcel {
    pub(crate) from: Address,
    pub(crate) packet: Packet,
    pub(crate) conga: CongaTag,
}

impl Parcel {
    /// Reads something from each of its cache lines.
    #[inline]
    pub(crate) fn touch(&self) -> usize {
        let Packet { body, report, .. } = &self.packet;
        self.from.host as usize + usize::from(matches!(body, Body::Data(_))) + report.fates.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Can be marked and trimmed.
    Data,
    /// Waits with the data, so that it meets the same delay.
    Probe,
    /// ACKs and trimmed headers.
    Control,
    /// Stops the link back, until a `Resume`. Neither goes further, and their parcels are blank.
    Pause,
    Resume,
}

impl Class {
    #[inline]
    pub(crate) fn is_pfc(self) -> bool {
        matches!(self, Self::Pause | Self::Resume)
    }
}

pub(crate) struct Frame {
    /// When it will have wholly arrived at the next node.
    pub(crate) at: Time,
    pub(crate) parcel: Box<Parcel>,
    /// Stands for the five-tuple.
    pub(crate) flow_hash: u32,
    pub(crate) leaf: u32,
    pub(crate) exit_port: u16,
    /// The next node's port that it arrives on.
    pub(crate) ingress: u16,
    pub(crate) bytes: u16,
    pub(crate) marks: Marks,
    pub(crate) class: Class,
}

impl Frame {
    /// One that ends at the next node.
    pub(crate) fn to_neighbour(class: Class, bytes: u16, parcel: Box<Parcel>) -> Self {
        let (at, flow_hash, leaf, exit_port, ingress) = Default::default();
        Self { at, parcel, flow_hash, leaf, exit_port, ingress, bytes, marks: Marks::NONE, class }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn two_frames_share_a_cache_line() {
        assert_eq!(size_of::<super::Frame>(), 32);
    }
}
