//! The nodes that an index has yet to catch up with.

/// A set of slots that is cheap to add to.
#[derive(Debug, Default)]
pub(super) struct Stale {
    marked: Vec<bool>,
    slots: Vec<u32>,
}

impl Stale {
    #[inline]
    pub(super) fn mark(&mut self, slot: u32) {
        if !std::mem::replace(cell(&mut self.marked, slot), true) {
            self.slots.push(slot);
        }
    }

    #[inline]
    pub(super) fn slots(&self) -> &[u32] {
        &self.slots
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<u32> {
        self.slots.pop().inspect(|&slot| self.marked[slot as usize] = false)
    }
}

/// The item for `slot` in a table that grows as slots are first used.
#[inline]
pub(super) fn cell<T: Default>(table: &mut Vec<T>, slot: u32) -> &mut T {
    if table.len() <= slot as usize {
        table.resize_with(slot as usize + 1, T::default);
    }
    &mut table[slot as usize]
}
