//! Values under small typed keys.
//!
//! A key is used again once its value has been removed, so whoever keeps a key beyond that must
//! check that the value is still the one that it meant.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// Names a value in a [`Slab`]. Keys count up from 0, so a `Vec` serves as a map.
pub(crate) trait Key: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares key types. An `Option` of one takes no more room than the key.
macro_rules! keys {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(std::num::NonZeroU32);

        impl $crate::support::Key for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            #[inline]
            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

pub(crate) use keys;

impl Key for u32 {
    #[inline]
    fn new(index: usize) -> Self {
        index as Self
    }

    #[inline]
    fn index(self) -> usize {
        self as usize
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Slab<K, T>(slab::Slab<T>, PhantomData<K>);

impl<K, T> Default for Slab<K, T> {
    fn default() -> Self {
        Self(slab::Slab::new(), PhantomData)
    }
}

impl<K: Key, T> Slab<K, T> {
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> K {
        K::new(self.0.insert(value))
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: K) -> T {
        self.0.remove(key.index())
    }

    #[inline]
    pub(crate) fn get(&self, key: K) -> Option<&T> {
        self.0.get(key.index())
    }

    /// The key that the next value will get.
    #[inline]
    pub(crate) fn next_key(&self) -> K {
        K::new(self.0.vacant_key())
    }

    /// Every value, in the order of the keys.
    #[inline]
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (K, &T)> + Clone {
        self.0.iter().map(|(index, value)| (K::new(index), value))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.0.reserve(more);
    }
}

impl<K: Key, T> Index<K> for Slab<K, T> {
    type Output = T;

    #[inline]
    fn index(&self, key: K) -> &T {
        &self.0[key.index()]
    }
}

impl<K: Key, T> IndexMut<K> for Slab<K, T> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.0[key.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    keys! { struct Name; }

    #[test]
    fn the_key_of_a_removed_value_is_used_again() {
        let mut slab = Slab::<Name, _>::default();
        let (a, b) = (slab.insert("a"), slab.insert("b"));
        assert_eq!((slab.remove(a), slab.get(a)), ("a", None));
        assert_eq!(slab.insert("c"), a);
        assert_eq!(Vec::from_iter(slab.iter()), [(a, &"c"), (b, &"b")]);
        assert_eq!((a.index(), size_of::<Option<Name>>()), (0, 4));
    }
}
