//! Lists that run through the ledger's entries.

use super::{Entry, NONE, Slot};

#[derive(Clone, Copy, Debug)]
pub(super) struct Links {
    pub(super) previous: Slot,
    pub(super) next: Slot,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct List {
    pub(super) first: Slot,
    last: Slot,
    pub(super) len: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { first: NONE, last: NONE, len: 0 }
    }
}

impl List {
    #[inline]
    pub(super) fn push(
        &mut self,
        entries: &mut [Entry],
        slot: Slot,
        links: impl Fn(&mut Entry) -> &mut Links,
    ) {
        *links(&mut entries[slot as usize]) = Links { previous: self.last, next: NONE };
        match entries.get_mut(self.last as usize) {
            Some(last) => links(last).next = slot,
            None => self.first = slot,
        }
        self.last = slot;
        self.len += 1;
    }

    #[inline]
    pub(super) fn remove(
        &mut self,
        entries: &mut [Entry],
        slot: Slot,
        links: impl Fn(&mut Entry) -> &mut Links,
    ) {
        let Links { previous, next } = *links(&mut entries[slot as usize]);
        match entries.get_mut(previous as usize) {
            Some(entry) => links(entry).next = next,
            None => self.first = next,
        }
        match entries.get_mut(next as usize) {
            Some(entry) => links(entry).previous = previous,
            None => self.last = previous,
        }
        self.len -= 1;
    }
}
