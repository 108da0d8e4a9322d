//! A packet in the fabric. Plain switches read and move only the small frame, not its parcel.

use spraynet_transport::packet::Marks;
use spraynet_transport::policy::PeerId;

use crate::parcel::Parcel;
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Class {
    /// Can be marked and trimmed.
    #[default]
    Data,
    /// Waits with the data, so that it meets the same delay.
    Probe,
    /// ACKs and trimmed headers.
    Control,
    /// Stops the link back, until a `Resume`. Neither goes further, or has a parcel.
    Pause,
    Resume,
}

impl Class {
    #[inline]
    pub(crate) fn is_pfc(self) -> bool {
        matches!(self, Self::Pause | Self::Resume)
    }
}

/// The functions that pass it on are all inlined, so it stays in registers: a copy through the
/// stack, after a write to one field, would wait for every store before it.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Frame {
    /// When it will have wholly arrived at the next node.
    pub(crate) at: Time,
    pub(crate) parcel: Option<Box<Parcel>>,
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
    pub(crate) fn to_neighbour(class: Class, bytes: u16) -> Self {
        Self { bytes, class, ..Self::default() }
    }

    /// Moves it out, and leaves it without its parcel.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Self {
        Self { parcel: self.parcel.take(), ..*self }
    }
}
