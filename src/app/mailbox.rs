//! Notices that nobody has to read.

use std::collections::VecDeque;

const KEPT: usize = 4096;

/// A queue that is cut down only when its owner says so, so that a reader who empties it after
/// each burst misses nothing.
#[derive(Debug)]
pub(super) struct Mailbox<T> {
    queue: VecDeque<T>,
    missed: u64,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self { queue: VecDeque::new(), missed: 0 }
    }
}

impl<T> Mailbox<T> {
    pub(super) fn push(&mut self, notice: T) {
        self.queue.push_back(notice);
    }

    pub(super) fn trim(&mut self) {
        if self.queue.len() > KEPT {
            self.missed += self.queue.drain(..self.queue.len() - KEPT).len() as u64;
        }
    }

    /// The next notice. `missed` makes the one that counts those that were dropped.
    pub(super) fn pop(&mut self, missed: impl FnOnce(u64) -> T) -> Option<T> {
        match std::mem::take(&mut self.missed) {
            0 => self.queue.pop_front(),
            count => Some(missed(count)),
        }
    }
}
