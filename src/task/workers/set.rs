//! An ordered set of workers.
//!
//! Invariant: its words are in order, and none is empty.

use smallvec::SmallVec;

use crate::support::Key;
use crate::task::keys::WorkerKey;

/// A sparse bit set. The few workers of one host need no allocation, and all of a large pool take a
/// bit each, so either is changed without a walk through a tree.
#[derive(Clone, Debug, Default)]
pub(in crate::task) struct WorkerSet {
    /// A word has the keys from 32 times its number on.
    words: SmallVec<[(u32, u32); 2]>,
    len: u32,
}

fn split(key: WorkerKey) -> (u32, u32) {
    ((key.index() / 32) as u32, 1 << (key.index() % 32))
}

impl WorkerSet {
    pub(super) const fn new() -> Self {
        Self { words: SmallVec::new_const(), len: 0 }
    }

    #[inline]
    pub(super) fn insert(&mut self, key: WorkerKey) {
        let (number, bit) = split(key);
        match self.find(number) {
            Ok(at) if self.words[at].1 & bit != 0 => return,
            Ok(at) => self.words[at].1 |= bit,
            Err(at) => self.words.insert(at, (number, bit)),
        }
        self.len += 1;
    }

    #[inline]
    pub(super) fn remove(&mut self, key: WorkerKey) {
        let (number, bit) = split(key);
        let Some(at) = self.find(number).ok().filter(|&at| self.words[at].1 & bit != 0) else {
            return;
        };
        self.words[at].1 &= !bit;
        self.len -= 1;
        if self.words[at].1 == 0 {
            self.words.remove(at);
        }
    }

    pub(in crate::task) fn contains(&self, key: WorkerKey) -> bool {
        let (number, bit) = split(key);
        self.find(number).is_ok_and(|at| self.words[at].1 & bit != 0)
    }

    pub(in crate::task) fn len(&self) -> usize {
        self.len as usize
    }

    pub(in crate::task) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(in crate::task) fn iter(&self) -> impl DoubleEndedIterator<Item = WorkerKey> + Clone {
        self.words.iter().flat_map(|&word| Bits(word))
    }

    /// The keys from `first` on.
    pub(in crate::task) fn iter_from(&self, first: WorkerKey) -> impl Iterator<Item = WorkerKey> {
        let (number, bit) = split(first);
        let later = self.words[self.words.partition_point(|word| word.0 < number)..].iter();
        later.flat_map(move |&(own, bits)| {
            Bits((own, if own == number { bits & !(bit - 1) } else { bits }))
        })
    }

    #[inline]
    fn find(&self, number: u32) -> Result<usize, usize> {
        self.words.binary_search_by_key(&number, |word| word.0)
    }
}

impl Extend<WorkerKey> for WorkerSet {
    fn extend<I: IntoIterator<Item = WorkerKey>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| self.insert(key));
    }
}

/// The keys in one word.
#[derive(Clone)]
struct Bits((u32, u32));

impl Bits {
    fn take(&mut self, position: u32) -> WorkerKey {
        let (number, bits) = &mut self.0;
        *bits &= !(1 << position);
        WorkerKey::new((32 * *number + position) as usize)
    }
}

impl Iterator for Bits {
    type Item = WorkerKey;

    #[inline]
    fn next(&mut self) -> Option<WorkerKey> {
        (self.0.1 != 0).then(|| self.take(self.0.1.trailing_zeros()))
    }
}

impl DoubleEndedIterator for Bits {
    fn next_back(&mut self) -> Option<WorkerKey> {
        self.0.1.checked_ilog2().map(|position| self.take(position))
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
            assert!(set.iter().rev().eq(tree.iter().rev().copied()));
            assert!(set.iter_from(other).eq(tree.range(other..).copied()));
        }
    }
}
