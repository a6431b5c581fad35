//! Which retries wait in a queue of their own, and which are parked.
//!
//! Retries that failed in different places have different needs, and a step looks at each queue. So
//! only the first few of each size get their own. The rest share one, from which nothing starts.
//!
//! Invariant: no parked retry has a better rank than all of its size that are not.

use super::position::{Position, Rank};
use crate::model::{OrderedMap, Set};
use crate::task::keys::TaskKey;
use crate::task::needs::Needs;

/// How many retries of a size have their own queues, beyond one for each free slot.
const FRONT: u64 = 16;

#[derive(Clone, Copy, Debug)]
struct Front {
    count: u64,
    worst: Rank,
}

#[derive(Debug, Default)]
pub(super) struct Parking {
    /// The retries that are not parked, by the [needs](Needs::parked) of the queue that they would be parked in.
    fronts: OrderedMap<Needs, Front>,
    parked: Set<TaskKey>,
}

impl Parking {
    /// Counts a new retry in, and says whether it is parked.
    pub(super) fn admit(&mut self, size: &Needs, position: Position<TaskKey>) -> bool {
        let is_parked = self
            .fronts
            .get(size)
            .is_some_and(|it| it.count >= FRONT && position.rank() >= it.worst);
        if is_parked {
            _ = self.parked.insert(position.who())
        } else {
            self.unpark(size, position)
        }
        is_parked
    }

    pub(super) fn unpark(&mut self, size: &Needs, position: Position<TaskKey>) {
        self.parked.remove(&position.who());
        let front =
            self.fronts.entry(size.clone()).or_insert(Front { count: 0, worst: position.rank() });
        *front = Front { count: front.count + 1, worst: front.worst.max(position.rank()) };
    }

    /// Counts a retry out, and says whether it was parked.
    pub(super) fn remove(&mut self, size: &Needs, task: TaskKey) -> bool {
        let was_parked = self.parked.remove(&task);
        if !was_parked {
            self.fronts[size].count -= 1;
            if self.fronts[size].count == 0 {
                self.fronts.swap_remove(size);
            }
        }
        was_parked
    }

    pub(super) fn is_parked(&self, task: TaskKey) -> bool {
        self.parked.contains(&task)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.parked.is_empty()
    }

    /// Whether another retry of `size` should have its own queue.
    pub(super) fn has_room(&self, size: &Needs, free_slots: u64) -> bool {
        self.fronts.get(size).is_none_or(|front| front.count < FRONT + free_slots)
    }
}
