//! An ordered set of workers.
//!
//! Invariant: its words are in order, and none is empty but the first of an empty set.

use crate::support::Key;
use crate::task::keys::WorkerKey;

/// A sparse bit set. The few workers of one host need no allocation, and all of a large pool take a
/// bit each, so either is changed without a walk through a tree.
#[derive(Clone, Debug, Default)]
pub(in crate::task) struct WorkerSet {
    first: Word,
    later: Vec<Word>,
    len: u32,
}

/// Some of the keys from 32 times `number` on.
#[derive(Clone, Copy, Debug, Default)]
struct Word {
    number: u32,
    bits: u32,
}

impl Word {
    #[inline]
    fn of(key: WorkerKey) -> Self {
        Self { number: (key.index() / 32) as u32, bits: 1 << (key.index() % 32) }
    }

    fn take(&mut self, position: u32) -> WorkerKey {
        self.bits &= !(1 << position);
        WorkerKey::new((32 * self.number + position) as usize)
    }
}

impl WorkerSet {
    pub(super) const fn new() -> Self {
        Self { first: Word { number: 0, bits: 0 }, later: Vec::new(), len: 0 }
    }

    #[inline]
    pub(super) fn insert(&mut self, key: WorkerKey) {
        let new = Word::of(key);
        if self.is_empty() {
            self.first.number = new.number;
        }
        let word = if self.first.number == new.number {
            &mut self.first
        } else {
            self.make_word(new.number)
        };
        let is_new = word.bits & new.bits == 0;
        word.bits |= new.bits;
        self.len += u32::from(is_new);
    }

    /// The word of a `number` that is not the first's, which is added if there is none.
    fn make_word(&mut self, number: u32) -> &mut Word {
        let empty = Word { number, bits: 0 };
        if number < self.first.number {
            self.later.insert(0, std::mem::replace(&mut self.first, empty));
            return &mut self.first;
        }
        let at = self.find_later(number).unwrap_or_else(|at| {
            self.later.insert(at, empty);
            at
        });
        &mut self.later[at]
    }

    #[inline]
    pub(super) fn remove(&mut self, key: WorkerKey) {
        let old = Word::of(key);
        if self.first.number != old.number {
            return self.remove_later(old);
        }
        self.len -= u32::from(self.first.bits & old.bits != 0);
        self.first.bits &= !old.bits;
        if self.first.bits == 0 && !self.later.is_empty() {
            self.first = self.later.remove(0);
        }
    }

    fn remove_later(&mut self, old: Word) {
        let Ok(at) = self.find_later(old.number) else { return };
        self.len -= u32::from(self.later[at].bits & old.bits != 0);
        self.later[at].bits &= !old.bits;
        if self.later[at].bits == 0 {
            self.later.remove(at);
        }
    }

    pub(in crate::task) fn contains(&self, key: WorkerKey) -> bool {
        let Word { number, bits } = Word::of(key);
        match self.first.number == number {
            true => self.first.bits & bits != 0,
            false => self.find_later(number).is_ok_and(|at| self.later[at].bits & bits != 0),
        }
    }

    pub(in crate::task) fn len(&self) -> usize {
        self.len as usize
    }

    pub(in crate::task) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(in crate::task) fn iter(&self) -> Keys<'_> {
        Keys { word: self.first, later: self.later.iter() }
    }

    /// The keys from the last to the first.
    pub(in crate::task) fn iter_back(&self) -> impl Iterator<Item = WorkerKey> {
        self.later.iter().rev().chain([&self.first]).copied().flat_map(|mut word| {
            std::iter::from_fn(move || {
                word.bits.checked_ilog2().map(|position| word.take(position))
            })
        })
    }

    /// The keys from `first` on.
    #[inline]
    pub(in crate::task) fn iter_from(&self, first: WorkerKey) -> Keys<'_> {
        let (from, mut keys) = (Word::of(first), self.iter());
        if keys.word.number < from.number {
            keys.later =
                self.later[self.later.partition_point(|word| word.number < from.number)..].iter();
            keys.word = keys.later.next().copied().unwrap_or_default();
        }
        if keys.word.number == from.number {
            keys.word.bits &= !(from.bits - 1);
        }
        keys
    }

    fn find_later(&self, number: u32) -> Result<usize, usize> {
        self.later.binary_search_by_key(&number, |word| word.number)
    }
}

impl Extend<WorkerKey> for WorkerSet {
    fn extend<I: IntoIterator<Item = WorkerKey>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| self.insert(key));
    }
}

/// The keys of a set, in order.
#[derive(Clone)]
pub(in crate::task) struct Keys<'a> {
    word: Word,
    later: std::slice::Iter<'a, Word>,
}

impl Iterator for Keys<'_> {
    type Item = WorkerKey;

    #[inline]
    fn next(&mut self) -> Option<WorkerKey> {
        if self.word.bits == 0 {
            self.word = *self.later.next()?;
        }
        Some(self.word.take(self.word.bits.trailing_zeros()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_tree() {
        let (mut set, mut tree, mut random) =
            (WorkerSet::new(), BTreeSet::new(), fastrand::Rng::with_seed(1));
        for round in 0..2000 {
            let [key, other] = [(); 2].map(|()| WorkerKey::new(random.usize(..200)));
            // It fills and empties by turns.
            if random.u8(..10) < [9, 0][round / 500 % 2] {
                set.insert(key);
                tree.insert(key);
            } else {
                set.remove(key);
                tree.remove(&key);
            }
            assert_eq!((set.len(), set.contains(other)), (tree.len(), tree.contains(&other)));
            assert!(set.iter_back().eq(tree.iter().rev().copied()));
            assert!(set.iter_from(other).eq(tree.range(other..).copied()));
        }
    }
}
