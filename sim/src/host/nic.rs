//! A NIC: it drives one endpoint of the transport over one link.

use spraynet_transport::packet::{Body, Marks};
use spraynet_transport::units::Instant;
use spraynet_transport::{Endpoint, Rng};

use super::{ConnectionCache, Journal};
use crate::engine::Post;
use crate::frame::{Address, Class, Frame};
use crate::parcel::Parcel;
use crate::wire::Wire;
use crate::{NEVER, Time};

pub(crate) struct Nic {
    pub(crate) wire: Wire,
    address: Address,
    pub(super) endpoint: Endpoint<Address>,
    pub(crate) cache: Option<Box<ConnectionCache>>,
}

impl Nic {
    pub(crate) fn new(address: Address, wire: Wire, endpoint: Endpoint<Address>) -> Self {
        Self { wire, address, endpoint, cache: None }
    }

    #[inline]
    pub(super) fn next_time(&self, now: Time) -> Time {
        let deadline = self.endpoint.deadline().map(|at| Instant::from_picos(now).until(at));
        let timer = deadline.map_or(NEVER, |wait| now.saturating_add(wait.picos()));
        let link = if self.endpoint.may_transmit() { self.wire.free_at.max(now) } else { NEVER };
        timer.min(link)
    }

    /// Counts a frame that has arrived, and gives its parcel. A pause or its end has none, and is obeyed.
    #[inline(always)]
    pub(super) fn unload(
        &mut self,
        frame: &mut Frame,
        post: &mut Post,
        journal: &mut Journal,
    ) -> Option<Box<Parcel>> {
        let Some(parcel) = frame.parcel.take() else {
            self.wire.obey(frame);
            return None;
        };
        journal.delivered_packets += 1;
        post.fates.on_arrival(parcel.from.job, frame.marks);
        Some(parcel)
    }

    /// Sends a packet, if it has one and its link is free. `note` sees it first.
    #[inline(always)]
    pub(super) fn transmit(
        &mut self,
        now: Time,
        post: &mut Post,
        journal: &mut Journal,
        note: impl FnOnce(&Parcel),
    ) {
        if self.wire.free_at > now || !self.endpoint.may_transmit() {
            return;
        }
        let mut parcel = post.spares.take();
        let Some(transmit) =
            self.endpoint.poll_transmit(Instant::from_picos(now), &mut parcel.packet)
        else {
            return post.spares.put(parcel);
        };
        journal.sent_packets += 1;
        parcel.from = Address { job: transmit.to.job, ..self.address };
        note(&parcel);
        let packet = &parcel.packet;
        let now = self.cache.as_mut().map_or(now, |cache| cache.look_up(now, packet.connection));
        let ports = u64::from(self.address.host) << 16 | u64::from(packet.path.0);
        let mut frame = Frame {
            at: now,
            flow_hash: Rng::new(packet.connection.0 ^ ports).next_u64() as u32,
            leaf: transmit.to.leaf,
            exit_port: transmit.to.port,
            ingress: 0,
            bytes: transmit.wire_bytes as u16,
            marks: Marks::NONE,
            class: match packet.body {
                Body::Data(_) => Class::Data,
                Body::Probe(_) => Class::Probe,
                _ => Class::Control,
            },
            parcel: Some(parcel),
        };
        self.wire.send(now, &mut frame, post);
    }
}
