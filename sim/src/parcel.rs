//! The packets that frames stand for.

use std::ops::{Index, IndexMut};

use spraynet_transport::packet::{Body, Packet};

use crate::frame::Address;
use crate::switch::CongaTag;

/// The store grows by this many parcels, and never moves them.
const SHELF: usize = 256;

/// What hosts read, and switches only for telemetry and CONGA.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Parcel {
    pub(crate) from: Address,
    pub(crate) packet: Packet,
}

impl Parcel {
    /// Reads something from each of its cache lines.
    #[inline]
    pub(crate) fn touch(&self) -> usize {
        let Packet { body, report, .. } = &self.packet;
        self.from.host as usize + usize::from(matches!(body, Body::Data(_))) + report.gaps.len()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ParcelId(usize);

/// Parcels are reused, so sending allocates nothing.
#[derive(Default)]
pub(crate) struct Parcels {
    shelves: Vec<Box<[Parcel; SHELF]>>,
    spare: Vec<ParcelId>,
    /// By parcel. Empty without CONGA.
    conga_tags: Vec<CongaTag>,
}

impl Parcels {
    /// One that still holds what its last user wrote.
    #[inline]
    pub(crate) fn take(&mut self) -> ParcelId {
        self.spare.pop().unwrap_or_else(|| self.grow())
    }

    #[inline]
    pub(crate) fn recycle(&mut self, id: ParcelId) {
        self.spare.push(id);
    }

    pub(crate) fn conga_tag(&mut self, id: ParcelId) -> &mut CongaTag {
        self.conga_tags.resize(self.shelves.len() * SHELF, CongaTag::default());
        &mut self.conga_tags[id.0]
    }

    #[cold]
    fn grow(&mut self) -> ParcelId {
        let first = self.shelves.len() * SHELF;
        self.shelves.push(Box::new(std::array::from_fn(|_| Parcel::default())));
        self.spare.extend((first + 1..first + SHELF).rev().map(ParcelId));
        ParcelId(first)
    }
}

impl Index<ParcelId> for Parcels {
    type Output = Parcel;

    #[inline]
    fn index(&self, id: ParcelId) -> &Parcel {
        &self.shelves[id.0 / SHELF][id.0 % SHELF]
    }
}

impl IndexMut<ParcelId> for Parcels {
    #[inline]
    fn index_mut(&mut self, id: ParcelId) -> &mut Parcel {
        &mut self.shelves[id.0 / SHELF][id.0 % SHELF]
    }
}
