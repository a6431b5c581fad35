//! A table by host or rack number that takes room only near the numbers in use.

use crate::model::grown;

const PAGE: usize = 32;

/// As quick as a `Vec`, without every profile paying for every host.
#[derive(Clone, Debug)]
pub(super) struct Paged<T>(Vec<Option<Box<[T; PAGE]>>>);

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + Default> Paged<T> {
    #[inline]
    pub(super) fn get(&self, key: u32) -> T {
        match self.0.get(key as usize / PAGE) {
            Some(Some(page)) => page[key as usize % PAGE],
            _ => T::default(),
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: u32) -> &mut T {
        let number = key as usize / PAGE;
        if !matches!(self.0.get(number), Some(Some(_))) {
            self.add_page(number);
        }
        &mut self.0[number].as_mut().expect("it was just added")[key as usize % PAGE]
    }

    #[cold]
    fn add_page(&mut self, number: usize) {
        *grown(&mut self.0, number) = Some(Box::new([T::default(); PAGE]));
    }
}
