//! Notices that nobody has to read.
//!
//! The oldest are dropped only when the owner calls [`Notices::trim`], so a reader who empties the
//! queue between two trims misses none, however many there are.

use std::collections::VecDeque;

/// How many unread notices outlast a trim.
const KEPT: usize = 4096;

#[derive(Debug)]
pub(crate) struct Notices<T> {
    queue: VecDeque<T>,
    missed: u64,
}

impl<T> Default for Notices<T> {
    fn default() -> Self {
        Self { queue: VecDeque::new(), missed: 0 }
    }
}

impl<T> Notices<T> {
    #[inline]
    pub(crate) fn push(&mut self, notice: T) {
        self.queue.push_back(notice);
    }

    /// Drops all but the latest 4,096 and `extra` more.
    #[inline]
    pub(crate) fn trim(&mut self, extra: usize) {
        if self.queue.len() > KEPT + extra {
            self.keep_latest(KEPT + extra);
        }
    }

    #[cold]
    fn keep_latest(&mut self, count: usize) {
        self.missed += self.queue.drain(..self.queue.len() - count).len() as u64;
        self.queue.shrink_to(2 * count);
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        self.queue.pop_front()
    }

    /// As [`pop`](Self::pop), but first the notice that `missed` makes of the count of dropped ones.
    #[inline]
    pub(crate) fn pop_or(&mut self, missed: impl FnOnce(u64) -> T) -> Option<T> {
        match std::mem::take(&mut self.missed) {
            0 => self.pop(),
            count => Some(missed(count)),
        }
    }

    /// How many were dropped that [`pop_or`](Self::pop_or) has not told of.
    pub(crate) fn missed(&self) -> u64 {
        self.missed
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.queue.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trim_drops_the_oldest_and_the_reader_is_told_once() {
        let mut notices = Notices::default();
        (0..5000).for_each(|number| notices.push(number));
        assert_eq!(notices.iter().count(), 5000);
        notices.trim(4);
        let mut read = || notices.pop_or(|missed| -(missed as i64));
        assert_eq!([read(), read(), read()], [Some(-900), Some(900), Some(901)]);
    }
}
