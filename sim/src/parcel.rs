//! The packets that frames stand for.

use spraynet_transport::packet::{Body, Packet};

use crate::frame::Address;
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
    /// Reads something from each of its cache lines.
    #[inline]
    pub(crate) fn touch(&self) -> usize {
        let Packet { body, report, .. } = &self.packet;
        self.from.host as usize + usize::from(matches!(body, Body::Data(_))) + report.gaps.len()
    }
}

/// Parcels are reused, so sending allocates nothing.
pub(crate) struct Spares {
    #[allow(clippy::vec_box, reason = "each will travel in its box")]
    parcels: Vec<Box<Parcel>>,
    most: usize,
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
