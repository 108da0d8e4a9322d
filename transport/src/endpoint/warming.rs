//! For a back end that drives more endpoints than fit in cache.

use super::Endpoint;

/// With more connections than this, most have nothing to do in any one turn.
const FEW_SLOTS: usize = 4;

impl<A> Endpoint<A> {
    /// Reads what the next packets will need, so that the cache misses overlap. The result means
    /// nothing: pass it to [`black_box`](std::hint::black_box).
    #[doc(hidden)]
    #[inline]
    pub fn touch(&self) -> u64 {
        let mut sum = self.ids.values().next().map_or(0, |&index| index.into())
            ^ u64::from(self.data_queue.front().copied().unwrap_or(0))
            ^ (self.control_queue.len() ^ self.listening.replies.len()) as u64
            ^ self.commons.events.len() as u64
            ^ self.commons.counters.data_packets
            ^ self.commons.counters.rejected;
        if self.slots.len() <= FEW_SLOTS {
            for slot in &self.slots {
                sum ^= u64::from(slot.in_data_queue);
                sum ^= slot.entry.as_ref().map_or(0, |entry| entry.connection.touch());
            }
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use crate::connection::Connection;
    use crate::endpoint::Commons;
    use crate::receiver::Receiver;
    use crate::sender::Sender;

    #[test]
    fn hot_structs_keep_their_cache_lines() {
        let sizes = [
            size_of::<Commons>(),
            size_of::<Connection>(),
            size_of::<Sender>(),
            size_of::<Receiver>(),
        ];
        assert_eq!(sizes.map(|bytes| bytes.div_ceil(64)), [4, 3, 13, 5], "{sizes:?}");
    }
}
