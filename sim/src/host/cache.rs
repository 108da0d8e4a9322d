//! A NIC's cache of connection state: `host.connection_cache`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use spraynet_transport::packet::ConnectionId;

use crate::Time;
use crate::server::Server;

/// Holds the connections that were used last, and fetches any other from the host's memory.
///
/// It fetches one at a time, and meanwhile the NIC sends nothing.
pub(crate) struct ConnectionCache {
    room: usize,
    miss: Time,
    /// When the fetches that have been asked for end.
    free_at: Time,
    uses: u64,
    last_use: FxHashMap<ConnectionId, u64>,
    by_last_use: BTreeMap<u64, ConnectionId>,
}

impl ConnectionCache {
    pub(crate) fn of(server: &Server) -> Option<Box<Self>> {
        let (room, miss) = server.spec().connection_cache.zip(server.spec().cache_miss)?;
        Some(Box::new(Self::new(room as usize, miss.picos())))
    }

    fn new(room: usize, miss: Time) -> Self {
        let (last_use, by_last_use) = Default::default();
        Self { room, miss, free_at: 0, uses: 0, last_use, by_last_use }
    }

    /// Takes note of a packet that arrives or is to leave, and says when one can leave.
    #[cold]
    pub(super) fn look_up(&mut self, now: Time, connection: ConnectionId) -> Time {
        self.uses += 1;
        self.free_at = self.free_at.max(now);
        self.by_last_use.insert(self.uses, connection);
        match self.last_use.insert(connection, self.uses) {
            Some(earlier) => _ = self.by_last_use.remove(&earlier),
            None => self.free_at = self.free_at.saturating_add(self.miss),
        }
        if self.last_use.len() > self.room
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.last_use.remove(&oldest);
        }
        self.free_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misses_queue_up_and_push_out_the_connection_that_was_idle_longest() {
        let mut cache = ConnectionCache::new(2, 10);
        let uses = [(0, 1), (0, 2), (100, 1), (200, 3), (300, 1), (400, 2), (405, 1)];
        let ready = uses.map(|(now, id)| cache.look_up(now, ConnectionId(id)));
        assert_eq!(ready, [10, 20, 100, 210, 300, 410, 410]);
    }
}
