//! A list of the keys of a slab, so that joining and leaving it allocate nothing.

use crate::model::grown;
use crate::support::Key;

/// A value's neighbours in one list.
#[derive(Clone, Copy, Debug)]
struct Links<K> {
    previous: Option<K>,
    next: Option<K>,
}

impl<K> Default for Links<K> {
    fn default() -> Self {
        Self { previous: None, next: None }
    }
}

/// The links of some lists that have no key in common. They are kept apart from the values, so that
/// a change touches none of its neighbours' far larger records.
#[derive(Debug)]
pub(super) struct LinkTable<K>(Vec<Links<K>>);

impl<K> Default for LinkTable<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Key> LinkTable<K> {
    #[inline]
    pub(super) fn previous(&self, key: K) -> Option<K> {
        self.0[key.index()].previous
    }

    #[inline]
    pub(super) fn next(&self, key: K) -> Option<K> {
        self.0[key.index()].next
    }

    pub(super) fn reserve(&mut self, more: usize) {
        self.0.reserve(more);
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct List<K> {
    first: Option<K>,
    last: Option<K>,
    len: u32,
}

impl<K> Default for List<K> {
    fn default() -> Self {
        Self { first: None, last: None, len: 0 }
    }
}

impl<K: Key> List<K> {
    #[inline]
    pub(super) fn first(&self) -> Option<K> {
        self.first
    }

    #[inline]
    pub(super) fn last(&self) -> Option<K> {
        self.last
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub(super) fn push(&mut self, links: &mut LinkTable<K>, key: K) {
        *grown(&mut links.0, key.index()) = Links { previous: self.last, next: None };
        match self.last.replace(key) {
            Some(last) => links.0[last.index()].next = Some(key),
            None => self.first = Some(key),
        }
        self.len += 1;
    }

    #[inline]
    pub(super) fn remove(&mut self, links: &mut LinkTable<K>, key: K) {
        let Links { previous, next } = links.0[key.index()];
        match previous {
            Some(previous) => links.0[previous.index()].next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => links.0[next.index()].previous = previous,
            None => self.last = previous,
        }
        self.len -= 1;
    }
}
