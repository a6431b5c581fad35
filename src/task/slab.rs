//! Values under small integer keys that are used again.

use std::ops::{Index, IndexMut};

#[derive(Debug)]
pub(super) struct Slab<T> {
    values: Vec<Option<T>>,
    vacant: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { values: Vec::new(), vacant: Vec::new() }
    }
}

impl<T> Slab<T> {
    pub(super) fn insert(&mut self, value: T) -> u32 {
        let key = self.vacant.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.values.len() as u32 - 1
        });
        self.values[key as usize] = Some(value);
        key
    }

    pub(super) fn remove(&mut self, key: u32) -> T {
        self.vacant.push(key);
        self.values[key as usize].take().expect("a key is removed once")
    }

    pub(super) fn get(&self, key: u32) -> Option<&T> {
        self.values.get(key as usize)?.as_ref()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.values).filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }

    /// The most values that it has held at once.
    pub(super) fn peak(&self) -> usize {
        self.values.len()
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    fn index(&self, key: u32) -> &T {
        self.get(key).expect("no key outlives its value")
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    fn index_mut(&mut self, key: u32) -> &mut T {
        self.values[key as usize].as_mut().expect("no key outlives its value")
    }
}
