//! The queues of tasks that wish for one worker, while they have nothing to decide.
//!
//! Each wished worker has a queue of its own, so there may be as many as there are workers.
//! Invariant: a resting queue has not changed since it was filed here, and is filed under each event
//! that would give it something to do.

use std::collections::BTreeSet;

use super::position::Position;
use super::queues::QueueKey;
use crate::model::{Map, Time, WorkerId};
use crate::support::Key;
use crate::task::groups::Sharer;
use crate::task::keys::TaskKey;

/// What a queue waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rest {
    /// Its tasks require the worker. There are so many.
    Bound(WorkerId, u64),
    /// They prefer the worker until this time, which is set once they have passed over a free slot.
    Patient(WorkerId, Option<Time>),
    /// They take any slot, when its first task is next in its group.
    Impatient(Sharer, Position<TaskKey>),
}

#[derive(Debug, Default)]
pub(super) struct Resting {
    rests: Map<QueueKey, Rest>,
    by_worker: BTreeSet<(WorkerId, QueueKey)>,
    /// Those with no deadline yet come first.
    by_deadline: BTreeSet<(Option<Time>, QueueKey)>,
    /// `None` is never a position. It is there to find the start of a group's range.
    by_head: BTreeSet<(Sharer, Option<Position<TaskKey>>, QueueKey)>,
    bound_tasks: u64,
}

impl Resting {
    pub(super) fn insert(&mut self, key: QueueKey, rest: Rest) {
        self.rests.insert(key, rest);
        match rest {
            Rest::Bound(worker, tasks) => {
                self.by_worker.insert((worker, key));
                self.bound_tasks += tasks;
            }
            Rest::Patient(worker, until) => {
                self.by_worker.insert((worker, key));
                self.by_deadline.insert((until, key));
            }
            Rest::Impatient(sharer, head) => _ = self.by_head.insert((sharer, Some(head), key)),
        }
    }

    /// Says whether the queue was resting.
    pub(super) fn remove(&mut self, key: QueueKey) -> bool {
        let Some(rest) = self.rests.remove(&key) else { return false };
        match rest {
            Rest::Bound(worker, tasks) => {
                self.by_worker.remove(&(worker, key));
                self.bound_tasks -= tasks;
            }
            Rest::Patient(worker, until) => {
                self.by_worker.remove(&(worker, key));
                self.by_deadline.remove(&(until, key));
            }
            Rest::Impatient(sharer, head) => _ = self.by_head.remove(&(sharer, Some(head), key)),
        }
        true
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.rests.is_empty()
    }

    pub(super) fn get(&self, key: QueueKey) -> Option<Rest> {
        self.rests.get(&key).copied()
    }

    /// A queue that waits for `worker`.
    pub(super) fn waiting_for(&self, worker: WorkerId) -> Option<QueueKey> {
        let &(own, key) = self.by_worker.range((worker, QueueKey::new(0))..).next()?;
        (own == worker).then_some(key)
    }

    /// A patient queue that has no deadline yet.
    pub(super) fn without_deadline(&self) -> Option<QueueKey> {
        self.by_deadline.first().filter(|(until, _)| until.is_none()).map(|&(_, key)| key)
    }

    /// The queue whose patience ends first, and when.
    pub(super) fn next_deadline(&self) -> Option<(Time, QueueKey)> {
        let &(until, key) =
            self.by_deadline.range((Some(Time::ZERO), QueueKey::new(0))..).next()?;
        Some((until?, key))
    }

    /// The impatient queue of a group whose first task is ahead of the others'.
    pub(super) fn first_impatient(&self, sharer: Sharer) -> Option<QueueKey> {
        let &(own, _, key) = self.by_head.range((sharer, None, QueueKey::new(0))..).next()?;
        (own == sharer).then_some(key)
    }

    /// How many of their tasks require a worker.
    pub(super) fn bound_tasks(&self) -> u64 {
        self.bound_tasks
    }
}
