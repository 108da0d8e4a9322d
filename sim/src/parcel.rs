//! The packets that frames stand for.

use std::mem::offset_of;

use spraynet_transport::packet::Packet;
use spraynet_transport::prefetch;

use crate::frame::{Address, Class};
use crate::switch::CongaTag;

/// Parcels drift towards the regions that receive more than they send, which free the excess.
const MOST_SPARES: usize = 1 << 14;

/// What hosts read, and switches only for telemetry and CONGA.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Parcel {
    pub(crate) from: Address,
    pub(crate) packet: Packet,
    pub(crate) conga: CongaTag,
}

impl Parcel {
    /// Only an ACK has a report.
    #[inline(always)]
    pub(crate) fn prefetch(&self, class: Class) {
        let without_report = offset_of!(Self, packet) + offset_of!(Packet, report);
        prefetch::bytes_at(self, without_report);
        let rest = if class == Class::Control { without_report } else { 0 };
        prefetch::bytes_at(
            std::ptr::from_ref(self).wrapping_byte_add(rest),
            size_of::<Self>() - without_report,
        );
    }
}

/// Parcels are reused, so sending allocates nothing.
pub(crate) struct Spares {
    #[allow(clippy::vec_box, reason = "each will travel in its box")]
    parcels: Vec<Box<Parcel>>,
    most: usize,
}

impl Drop for Spares {
    /// The allocator takes them back several times as fast in the order of their addresses.
    fn drop(&mut self) {
        self.parcels.sort_unstable_by_key(|parcel| std::ptr::from_ref::<Parcel>(parcel));
    }
}

impl Spares {
    pub(crate) fn new(has_neighbours: bool) -> Self {
        Self { parcels: Vec::new(), most: if has_neighbours { MOST_SPARES } else { usize::MAX } }
    }

    /// One that still holds what its last user wrote.
    #[inline]
    pub(crate) fn take(&mut self) -> Box<Parcel> {
        self.parcels.pop().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn put(&mut self, parcel: Box<Parcel>) {
        if self.parcels.len() < self.most {
            self.parcels.push(parcel);
        }
    }
}
