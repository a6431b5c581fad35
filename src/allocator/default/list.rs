//! A list that runs through the values of a slab, so that joining and leaving it allocate nothing.

use crate::support::{Key, Slab};

/// A value's neighbours in one list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Links<K> {
    previous: Option<K>,
    next: Option<K>,
}

impl<K: Key> Links<K> {
    pub(super) const NONE: Self = Self { previous: None, next: None };

    #[inline]
    pub(super) fn previous(self) -> Option<K> {
        self.previous
    }

    #[inline]
    pub(super) fn next(self) -> Option<K> {
        self.next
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
    pub(super) fn push<T>(
        &mut self,
        values: &mut Slab<K, T>,
        key: K,
        links: impl Fn(&mut T) -> &mut Links<K>,
    ) {
        *links(&mut values[key]) = Links { previous: self.last, next: None };
        match self.last.replace(key) {
            Some(last) => links(&mut values[last]).next = Some(key),
            None => self.first = Some(key),
        }
        self.len += 1;
    }

    #[inline]
    pub(super) fn remove<T>(
        &mut self,
        values: &mut Slab<K, T>,
        key: K,
        links: impl Fn(&mut T) -> &mut Links<K>,
    ) {
        let Links { previous, next } = *links(&mut values[key]);
        match previous {
            Some(previous) => links(&mut values[previous]).next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => links(&mut values[next]).previous = previous,
            None => self.last = previous,
        }
        self.len -= 1;
    }
}
