//! A packet in the fabric. Plain switches read and move only the small frame, not its parcel.

use spraynet_transport::packet::Marks;
use spraynet_transport::policy::PeerId;

use crate::parcel::Parcel;
use crate::topology::{NodeId, Topology};
use crate::{JobId, NEVER, Time};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Can be marked and trimmed.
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

/// It is passed by reference and moved whole, and only then changed: a copy that follows a write to
/// one field would wait for every store before it.
#[repr(C, align(32))]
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
    /// Never arrives, and has no parcel. What is left where a frame was is like it in both.
    pub(crate) const BLANK: Self = Self {
        at: NEVER,
        parcel: None,
        flow_hash: 0,
        leaf: 0,
        exit_port: 0,
        ingress: 0,
        bytes: 0,
        marks: Marks::NONE,
        class: Class::Data,
    };

    /// Frames reach a node in this order.
    pub(crate) fn order(&self) -> (Time, u16) {
        (self.at, self.ingress)
    }

    #[inline(always)]
    pub(crate) fn take(&mut self) -> Self {
        Self { at: std::mem::replace(&mut self.at, NEVER), parcel: self.parcel.take(), ..*self }
    }

    /// Moves `other` into this blank, which is not read.
    #[inline(always)]
    pub(crate) fn fill_from(&mut self, other: &mut Self) {
        debug_assert!(self.parcel.is_none());
        std::mem::forget(std::mem::replace(self, other.take()));
    }

    /// Moves it to the end of `frames`, and gives it there.
    #[inline(always)]
    pub(crate) fn move_to<'a>(&mut self, frames: &'a mut Vec<Self>) -> &'a mut Self {
        // Pushed itself, it would be kept on the stack in case the push unwinds.
        let index = frames.len();
        frames.push(Self::BLANK);
        frames[index].fill_from(self);
        &mut frames[index]
    }
}
