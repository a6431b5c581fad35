//! The nodes that each index has yet to catch up with.

use super::tree::positions;

/// Identifies an index to [`Stale`].
pub(super) type Reader = usize;

/// For each reader, the slots that have changed since it last took them.
#[derive(Debug, Default)]
pub(super) struct Stale {
    /// For each slot, a bit for each reader that is up to date with it.
    current: Vec<u32>,
    slots: Vec<Vec<u32>>,
}

impl Stale {
    /// A new reader, for which every slot is stale. There are at most two for each node order.
    pub(super) fn add_reader(&mut self) -> Reader {
        self.slots.push((0..self.current.len() as u32).rev().collect());
        self.slots.len() - 1
    }

    #[inline]
    pub(super) fn mark(&mut self, slot: u32) {
        if self.current[slot as usize] != 0 {
            self.outdate(slot);
        }
    }

    fn outdate(&mut self, slot: u32) {
        for reader in positions(std::mem::take(&mut self.current[slot as usize])) {
            self.slots[reader].push(slot);
        }
    }

    /// Makes room for `slot`, which may be new, and marks it.
    pub(super) fn admit(&mut self, slot: u32) {
        self.current.resize(self.current.len().max(slot as usize + 1), (1 << self.slots.len()) - 1);
        self.mark(slot);
    }

    /// How many slots have ever been in use.
    pub(super) fn slot_count(&self) -> usize {
        self.current.len()
    }

    #[inline]
    pub(super) fn slots(&self, reader: Reader) -> &[u32] {
        &self.slots[reader]
    }

    #[inline]
    pub(super) fn pop(&mut self, reader: Reader) -> Option<u32> {
        self.slots[reader].pop().inspect(|&slot| self.current[slot as usize] |= 1 << reader)
    }
}
