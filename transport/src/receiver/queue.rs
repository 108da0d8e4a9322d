//! What a go-back-N receiver refuses: packets out of order, and with `transport.receive_queue`
//! those that come before their receive and find no room, as InfiniBand's RNR NAK does.

use std::sync::Arc;

use super::{Receiver, Setting};
use crate::endpoint::Commons;
use crate::packet::{Data, Marks};

/// One end's handle on the queue that all connections of an endpoint share.
///
/// Each packet in the queue holds a clone, so a connection frees its places however it ends.
#[derive(Clone, Default)]
pub(crate) struct Place(Arc<()>);

/// Those of one connection's staged packets.
#[derive(Default)]
pub(super) struct Places(Vec<Place>);

impl Receiver {
    /// The marks of a new packet that is not taken.
    pub(super) fn refusal(
        &mut self,
        setting: Setting,
        data: &Data,
        commons: &mut Commons,
    ) -> Option<Marks> {
        if data.sequence > self.scoreboard.cumulative() {
            return Some(Marks::DISCARDED);
        }
        let room = setting.profile.settings().receive_queue?;
        if (data.message.wrapping_sub(self.inbox.posted()) as i32) < 0 {
            return None;
        }
        self.leave_queue();
        let queue = commons.receive_queue.get_or_insert_default();
        if Arc::strong_count(&queue.0) > room as usize {
            return Some(Marks::DISCARDED.with(Marks::NOT_READY));
        }
        self.places.get_or_insert_default().0.push(queue.clone());
        None
    }

    /// Frees the places of packets that are no longer staged.
    pub(super) fn leave_queue(&mut self) {
        if let Some(places) = &mut self.places {
            places.0.truncate(self.inbox.staged() as usize);
        }
    }
}
