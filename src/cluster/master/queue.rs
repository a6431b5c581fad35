//! The order of jobs, which of them need a look, and what is kept for those that waited too long.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use super::JobId;
use crate::cluster::placing::Reservation;

/// A job's place: by priority, then by arrival.
pub(super) type Position = (Reverse<i32>, JobId);

#[derive(Debug, Default)]
pub(super) struct JobQueue {
    /// The jobs that want more executors.
    pub(super) waiting: BTreeSet<Position>,
    /// The jobs whose own situation changed.
    pub(super) due: BTreeSet<Position>,
    /// Whether capacity came free, so that any waiting job might be served.
    pub(super) rescan: bool,
    reservations: Vec<Reservation>,
    /// The job that made each reservation, in queue order.
    holders: Vec<Position>,
    /// The first job that has reserved every node.
    barrier: Option<Position>,
}

impl JobQueue {
    pub(super) fn is_settled(&self) -> bool {
        !self.rescan && self.due.is_empty()
    }

    /// Has the next pass look at a job.
    pub(super) fn wake(&mut self, place: Position) {
        self.due.insert(place);
        // Its reservation may end, which matters to the jobs behind it.
        self.rescan |= self.holders.binary_search(&place).is_ok();
    }

    /// Says whether all waiting jobs need a look. If so, they make their reservations anew.
    pub(super) fn begin_rescan(&mut self) -> bool {
        if self.rescan {
            self.reservations.clear();
            self.holders.clear();
            self.barrier = None;
        }
        std::mem::take(&mut self.rescan)
    }

    pub(super) fn waiting_after(&self, place: Option<Position>) -> Option<Position> {
        self.waiting.range((place.map_or(Unbounded, Excluded), Unbounded)).next().copied()
    }

    pub(super) fn reserve(&mut self, place: Position, reservation: Reservation, every_node: bool) {
        let at = self.holders.partition_point(|&holder| holder < place);
        self.holders.insert(at, place);
        self.reservations.insert(at, reservation);
        if every_node && !self.is_shut_out(place) {
            self.barrier = Some(place);
        }
    }

    /// The reservations that bind the job at `place`.
    pub(super) fn reserved_before(&self, place: Position) -> &[Reservation] {
        &self.reservations[..self.holders.partition_point(|&holder| holder < place)]
    }

    /// The first job ahead of `place` that has a reservation.
    pub(super) fn holder_before(&self, place: Position) -> Option<JobId> {
        self.holders.first().filter(|&&holder| holder < place).map(|&(_, job)| job)
    }

    /// Whether a job ahead of `place` has reserved every node.
    pub(super) fn is_shut_out(&self, place: Position) -> bool {
        self.barrier.is_some_and(|barrier| barrier < place)
    }
}
