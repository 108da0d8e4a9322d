//! From datagrams to the core, and their payload to its place.

use spraynet_transport::packet::{Body, Marks};
use spraynet_transport::units::Instant;
use spraynet_transport::{Arrival, Placement, wire};

use super::{Core, instant, now};
use crate::io::{Datagram, PacketIo};

impl Core {
    /// Handles one batch, and returns whether more may be waiting.
    pub(super) fn receive(&mut self, io: &mut dyn PacketIo, began: u64) -> bool {
        let mut time = None;
        io.receive(began, &mut |datagram| {
            let now = *time.get_or_insert_with(now);
            self.handle(now, datagram);
        })
    }

    #[inline]
    fn handle(&mut self, now: Instant, datagram: Datagram) {
        let Datagram { bytes, from, arrived, congested } = datagram;
        self.turn.worked = true;
        self.statistics.received_packets += 1;
        self.statistics.received_bytes += u64::from(self.overhead) + bytes.len() as u64;
        self.statistics.marked += u64::from(congested);
        let marks = if congested { Marks::CONGESTED } else { Marks::NONE };
        let arrival = Arrival { at: instant(arrived).earliest(now), marks };
        let mut rest = wire::decode(bytes, &mut self.packet);
        if let (Ok(following @ [_, ..]), Body::Ack(_)) = (rest, &self.packet.body) {
            self.endpoint.handle_packet(now, from, &self.packet, arrival);
            rest = wire::decode(following, &mut self.packet);
        }
        let Ok(payload) = rest else {
            self.statistics.malformed += 1;
            return;
        };
        self.turn.bytes += payload.len();
        match self.endpoint.handle_packet(now, from, &self.packet, arrival) {
            Some(Placement::Posted { token, offset }) => {
                let buffer = self.receives[token as usize].buffer();
                buffer[offset as usize..][..payload.len()].copy_from_slice(payload);
            }
            Some(Placement::Staged { message, offset }) => {
                // This packet may have opened an incoming connection. An outgoing one must have the
                // payload before it hears of that, as it then posts the receives that were waiting.
                let connection = self.packet.connection;
                if !self.links.contains_key(&connection) {
                    self.take_events();
                }
                if let Some(link) = self.links.get_mut(&connection) {
                    link.staging.keep(message, offset, payload);
                }
            }
            None => {}
        }
    }
}
