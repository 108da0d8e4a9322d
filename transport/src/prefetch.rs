//! Asks the processor for memory that will soon be needed, without waiting for it.

use std::collections::VecDeque;

const LINE: usize = 64;

/// The cache lines that hold `bytes` from where `value` begins.
#[inline(always)]
pub fn bytes_at<T: ?Sized>(value: *const T, bytes: usize) {
    // The address is only a hint, so any slice will do to count it from.
    let origin: &[u8] = &[];
    let start = value.addr().wrapping_sub(origin.as_ptr().addr());
    let ask = |offset| prefetch_index::prefetch_index(origin, start.wrapping_add(offset));
    (0..bytes.div_ceil(LINE)).for_each(|line| ask(line * LINE));
    if bytes > 1 {
        ask(bytes - 1);
    }
}

/// All of `value`, but not what it points to.
#[inline(always)]
pub fn whole<T: ?Sized>(value: &T) {
    bytes_at(value, size_of_val(value));
}

/// Where the first element is, or will be.
#[inline(always)]
pub(crate) fn front<T>(queue: &VecDeque<T>) {
    bytes_at(queue.as_slices().0, 1);
}
