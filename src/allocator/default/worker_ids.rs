//! Issues worker ids.
//!
//! Invariant: no id is issued twice, and none that was [reserved](WorkerIds::reserve).

use crate::model::WorkerId;

#[derive(Debug)]
pub(super) struct WorkerIds {
    incarnation: u32,
    last: u64,
}

impl WorkerIds {
    pub(super) fn new(incarnation: u32) -> Self {
        Self { incarnation, last: 0 }
    }

    #[inline]
    pub(super) fn incarnation(&self) -> u32 {
        self.incarnation
    }

    pub(super) fn raise_incarnation(&mut self, at_least: u32) {
        self.incarnation = self.incarnation.max(at_least);
    }

    #[inline]
    pub(super) fn issue(&mut self) -> WorkerId {
        self.last += 1;
        WorkerId::new(self.incarnation, self.last)
    }

    /// Makes sure that an id from elsewhere is never issued here.
    pub(super) fn reserve(&mut self, worker: WorkerId) {
        // An id near the end of the range is not one of ours, and must not use the range up.
        if worker.incarnation() >= self.incarnation && worker.number() < u64::MAX / 2 {
            self.last = self.last.max(worker.number());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_that_could_collide_are_skipped() {
        let mut ids = WorkerIds::new(2);
        for (incarnation, number) in [(1, 50), (2, 7), (2, u64::MAX)] {
            ids.reserve(WorkerId::new(incarnation, number));
        }
        assert_eq!(ids.issue(), WorkerId::new(2, 8));
    }
}
