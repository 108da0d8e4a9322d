//! Which steps are sure to come before which, whatever the timing: vector clocks over all blocks.

use super::Site;

/// The most numbers that all clocks together may hold.
const BUDGET: u64 = 1 << 26;

pub(super) struct Order {
    /// The number of each rank's first block, and then of all blocks.
    first_block: Vec<usize>,
    /// By block and step: how many steps of each block are known to have finished with it.
    clocks: Vec<Vec<Box<[u32]>>>,
}

impl Order {
    /// From the number of blocks of each rank. `None` if the program is too large.
    pub(super) fn new(blocks: impl Iterator<Item = u32>, steps: u64) -> Option<Self> {
        let mut first_block = vec![0];
        blocks.for_each(|count| {
            first_block.push(first_block[first_block.len() - 1] + count as usize)
        });
        let blocks = first_block[first_block.len() - 1];
        (steps.saturating_mul(blocks as u64) <= BUDGET)
            .then(|| Self { first_block, clocks: vec![Vec::new(); blocks] })
    }

    /// Notes the next step of a block, and the steps of other blocks that it has waited for.
    pub(super) fn record(&mut self, at: Site, awaited: impl Iterator<Item = Site>) {
        let block = self.block(at);
        let latest = self.clocks[block].last();
        let mut clock = latest.map_or_else(|| vec![0; self.clocks.len()], |clock| clock.to_vec());
        for earlier in awaited {
            clock.iter_mut().zip(self.clock(earlier)).for_each(|(own, &it)| *own = it.max(*own));
        }
        clock[block] = at.step + 1;
        self.clocks[block].push(clock.into());
    }

    pub(super) fn is_before(&self, earlier: Site, later: Site) -> bool {
        self.clock(later)[self.block(earlier)] > earlier.step
    }

    fn clock(&self, at: Site) -> &[u32] {
        &self.clocks[self.block(at)][at.step as usize]
    }

    fn block(&self, at: Site) -> usize {
        self.first_block[at.rank as usize] + at.block as usize
    }
}
