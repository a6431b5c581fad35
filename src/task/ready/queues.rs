//! One pool's queues, indexed so that a step need not look at them all.
//!
//! Invariant: a queue that is not watched is calm. Its tasks have never failed and nothing is in their
//! way, so its outlook changes only with the workers. A calm queue whose tasks wish for a worker is
//! [resting](super::resting), and is left out of a binding until it is woken.

use std::collections::BTreeSet;

use indexmap::map::Entry;
use smallvec::SmallVec;

use super::position::{Position, Tickets};
use super::queue::Queue;
use super::resting::{Rest, Resting};
use crate::model::{OrderedMap, Time, WorkerId};
use crate::support::{Key, keys};
use crate::task::keys::{GroupKey, TaskKey};
use crate::task::needs::{Avoid, Needs, Wish};

keys! {
    /// A queue within its pool. It holds until the pool's next review.
    pub(in crate::task) struct QueueKey;
}

/// A copy of some keys, so that the queues can change while it is read.
pub(in crate::task) type QueueKeys = SmallVec<[QueueKey; 4]>;

#[derive(Debug, Default)]
pub(in crate::task) struct Queues {
    /// An empty queue stays until the next review, so that keys stay valid while tasks are being placed.
    all: OrderedMap<Needs, Queue>,
    /// Those that are not resting.
    by_group: BTreeSet<(Option<GroupKey>, QueueKey)>,
    watched: BTreeSet<QueueKey>,
    resting: Resting,
    /// The epoch of the workers at the last review.
    reviewed_at: Option<u64>,
    tasks: u64,
    /// How many of the tasks there are of each size that is not [small](Needs::is_small).
    large: OrderedMap<Needs, u64>,
}

impl Queues {
    /// Puts a task in the queue of `needs`, and returns that queue.
    pub(super) fn join(
        &mut self,
        needs: &Needs,
        position: Position<TaskKey>,
        tickets: &Tickets,
    ) -> &mut Queue {
        let index = self.all.get_index_of(needs).unwrap_or_else(|| {
            let key = QueueKey::new(self.all.len());
            self.by_group.insert((needs.group(), key));
            self.watched.insert(key);
            self.all.insert_full(needs.clone(), Queue::default()).0
        });
        self.wake(QueueKey::new(index));
        self.tasks += 1;
        if !needs.is_small() {
            *self.large.entry(needs.size()).or_default() += 1;
        }
        self.all[index].join(position, tickets);
        &mut self.all[index]
    }

    /// Counts a task out of the queue of `needs`.
    pub(super) fn leave(&mut self, needs: &Needs) {
        let (index, _, queue) = self.all.get_full_mut(needs).expect("a task in line has a queue");
        queue.leave();
        self.tasks -= 1;
        self.watched.extend((queue.len() == 0).then(|| QueueKey::new(index)));
        self.wake(QueueKey::new(index));
        if !needs.is_small()
            && let Entry::Occupied(mut count) = self.large.entry(needs.size())
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.swap_remove();
            }
        }
    }

    /// Drops the empty queues, and returns those whose outlook may be out of date. Each must be
    /// [reviewed](Self::note_reviewed). `is_served` says whether nothing is in the way of a size.
    #[inline]
    pub(in crate::task) fn begin_review(
        &mut self,
        epoch: u64,
        now: Time,
        is_served: impl Fn(&Needs) -> bool,
    ) -> QueueKeys {
        while let Some((_, key)) =
            self.next_deadline_of_resting().filter(|&(until, _)| until <= now)
        {
            self.wake(key);
        }
        if self.watched.is_empty() && self.reviewed_at == Some(epoch) {
            return QueueKeys::new();
        }
        let is_empty = |key: &QueueKey| self.get(*key).1.len() == 0;
        // The last goes first, so the queue that takes an empty one's key is never empty itself.
        for key in QueueKeys::from_iter(self.watched.iter().copied().rev().filter(is_empty)) {
            self.remove(key);
        }
        if self.reviewed_at.replace(epoch) == Some(epoch) {
            return self.watched_keys();
        }
        // One look at each size spares a look at the calm queue of each group.
        let has_many = self.all.len() > self.watched.len() + self.large.len() + 1;
        let small = self.has_small().then(|| Needs::new(1, None));
        match has_many
            && self.resting.is_empty()
            && small.iter().chain(self.large.keys()).all(is_served)
        {
            true => self.watched_keys(),
            false => self.keys().collect(),
        }
    }

    /// `has_room` says whether the worker that the queue's tasks wish for has a free slot.
    pub(super) fn note_reviewed(&mut self, key: QueueKey, has_room: bool, tickets: &Tickets) {
        self.wake(key);
        let (needs, queue) = self.get_mut(key);
        let (group, wish) = (needs.group(), needs.wish());
        let is_free = needs.may_be_calm() && queue.outlook.obstacle().is_none() && queue.len() > 0;
        let rest = wish
            .filter(|_| is_free)
            .and_then(|wish| rest_of(queue, (group, wish), has_room, tickets));
        if let Some(rest) = rest {
            self.by_group.remove(&(group, key));
            self.resting.insert(key, rest);
        }
        match is_free && (wish.is_none() || rest.is_some()) {
            true => self.watched.remove(&key),
            false => self.watched.insert(key),
        };
    }

    /// Has a queue that rests watched and bound again.
    #[inline]
    fn wake(&mut self, key: QueueKey) {
        if !self.resting.is_empty() && self.resting.remove(key) {
            self.watched.insert(key);
            self.by_group.insert((self.get(key).0.group(), key));
            // It has missed the news of the room that came free meanwhile.
            self.get_mut(key).1.try_everywhere();
        }
    }

    /// Wakes the queues that wait for one of `workers`.
    #[inline]
    pub(in crate::task) fn wake_for(&mut self, workers: impl Iterator<Item = WorkerId>) {
        if self.resting.is_empty() {
            return;
        }
        for worker in workers {
            while let Some(key) = self.resting.waiting_for(worker) {
                self.wake(key);
            }
        }
    }

    /// Wakes those of a group's queues that could be next for so many `slots` on any worker.
    #[inline]
    pub(in crate::task) fn wake_impatient(&mut self, group: Option<GroupKey>, slots: u64) {
        for _ in 0..slots {
            let first = (!self.resting.is_empty()).then(|| self.resting.first_impatient(group));
            let Some(key) = first.flatten() else { return };
            self.wake(key);
        }
    }

    /// Whether the tasks of a resting queue prefer a worker, and have yet to pass over a free slot.
    #[inline]
    pub(in crate::task) fn has_untimed_wishes(&self) -> bool {
        !self.resting.is_empty() && self.resting.without_deadline().is_some()
    }

    pub(in crate::task) fn wake_untimed_wishes(&mut self) {
        while let Some(key) = self.resting.without_deadline() {
            self.wake(key);
        }
    }

    /// When the patience of a resting queue next ends.
    #[inline]
    pub(in crate::task) fn poll_timeout(&self) -> Option<Time> {
        self.next_deadline_of_resting().map(|(until, _)| until)
    }

    #[inline]
    fn next_deadline_of_resting(&self) -> Option<(Time, QueueKey)> {
        if self.resting.is_empty() { None } else { self.resting.next_deadline() }
    }

    /// Whether each resting queue is filed as it stands now. `has_room` is asked of wished workers.
    pub(super) fn are_rests_current(
        &self,
        tickets: &Tickets,
        has_room: impl Fn(WorkerId) -> bool,
    ) -> bool {
        self.keys().all(|key| match (self.resting.get(key), self.get(key).1) {
            (None, _) => self.by_group.contains(&(self.get(key).0.group(), key)),
            (Some(Rest::Bound(worker, tasks)), queue) => tasks == queue.len() && !has_room(worker),
            (Some(Rest::Patient(worker, until)), queue) => {
                until == queue.outlook.avoid_until() && !has_room(worker)
            }
            (Some(Rest::Impatient(_, head)), queue) => {
                queue.all(tickets).first() == Some(&head.who())
            }
        })
    }

    fn remove(&mut self, key: QueueKey) {
        // The last queue is about to get another key.
        self.wake(QueueKey::new(self.all.len() - 1));
        self.by_group.remove(&(self.get(key).0.group(), key));
        self.watched.remove(&key);
        self.all.swap_remove_index(key.index());
        if let Some((moved, _)) = self.all.get_index(key.index()) {
            let old = QueueKey::new(self.all.len());
            self.by_group.remove(&(moved.group(), old));
            self.by_group.insert((moved.group(), key));
            if self.watched.remove(&old) {
                self.watched.insert(key);
            }
        }
    }

    pub(in crate::task) fn get(&self, key: QueueKey) -> (&Needs, &Queue) {
        self.all.get_index(key.index()).expect("a queue's key holds until the next review")
    }

    pub(super) fn get_mut(&mut self, key: QueueKey) -> (&Needs, &mut Queue) {
        self.all.get_index_mut(key.index()).expect("a queue's key holds until the next review")
    }

    pub(super) fn find(&self, needs: &Needs) -> Option<&Queue> {
        self.all.get(needs)
    }

    pub(super) fn find_mut(&mut self, needs: &Needs) -> Option<&mut Queue> {
        self.all.get_mut(needs)
    }

    pub(in crate::task) fn keys(&self) -> impl ExactSizeIterator<Item = QueueKey> + use<> {
        (0..self.all.len()).map(QueueKey::new)
    }

    /// A group's queues that are not resting.
    pub(in crate::task) fn keys_of(&self, group: Option<GroupKey>) -> QueueKeys {
        let later = self.by_group.range((group, QueueKey::new(0))..);
        later.take_while(|(own, _)| *own == group).map(|&(_, key)| key).collect()
    }

    /// The same with those that are.
    pub(in crate::task) fn all_keys_of(&self, group: Option<GroupKey>) -> QueueKeys {
        match self.resting.is_empty() {
            true => self.keys_of(group),
            false => self.keys().filter(|&key| self.get(key).0.group() == group).collect(),
        }
    }

    /// All queues that are not resting.
    #[inline]
    pub(in crate::task) fn awake_keys(&self) -> QueueKeys {
        let mut keys = QueueKeys::new();
        match self.resting.is_empty() {
            true => self.keys().for_each(|key| keys.push(key)),
            false => keys.extend(self.by_group.iter().map(|&(_, key)| key)),
        }
        keys
    }

    #[inline]
    pub(in crate::task) fn watched_keys(&self) -> QueueKeys {
        if self.watched.is_empty() {
            QueueKeys::new()
        } else {
            self.watched.iter().copied().collect()
        }
    }

    pub(in crate::task) fn iter(&self) -> impl Iterator<Item = (&Needs, &Queue)> {
        self.all.iter()
    }

    /// The queues that may not be calm.
    pub(in crate::task) fn watched(&self) -> impl Iterator<Item = (&Needs, &Queue)> {
        self.watched.iter().map(|&key| self.get(key))
    }

    /// The others.
    pub(in crate::task) fn calm(&self) -> impl Iterator<Item = (&Needs, &Queue)> {
        self.keys().filter(|key| !self.watched.contains(key)).map(|key| self.get(key))
    }

    /// How many tasks are in them all.
    pub(in crate::task) fn tasks(&self) -> u64 {
        self.tasks
    }

    /// Whether one of them is [small](Needs::is_small).
    #[inline]
    pub(in crate::task) fn has_small(&self) -> bool {
        self.tasks > self.large.values().sum()
    }

    /// How many of the others there are of each size.
    pub(in crate::task) fn large(&self) -> &OrderedMap<Needs, u64> {
        &self.large
    }

    /// How many tasks of calm queues require a worker.
    pub(in crate::task) fn calm_bound_tasks(&self) -> u64 {
        self.resting.bound_tasks()
    }
}

/// What a queue of tasks with a `wish` would rest for, unless it has something to do.
fn rest_of(
    queue: &mut Queue,
    (group, wish): (Option<GroupKey>, Wish),
    has_room: bool,
    tickets: &Tickets,
) -> Option<Rest> {
    match queue.outlook.avoid() {
        Avoid::Nothing if !wish.is_required => {
            Some(Rest::Impatient(group, queue.first(Queue::ALL, tickets)?))
        }
        _ if has_room => None,
        _ if wish.is_required => Some(Rest::Bound(wish.worker, queue.len())),
        _ => Some(Rest::Patient(wish.worker, queue.outlook.avoid_until())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_passes_calm_queues_by_until_the_workers_no_longer_serve_a_size() {
        let (mut queues, mut tickets) = (Queues::default(), Tickets::default());
        let of = |group, slots| Needs::new(slots, None).with_ties(Some(Key::new(group)), None);
        for (task, needs) in [of(0, 1), of(1, 1), of(2, 2), of(3, 2)].iter().enumerate() {
            queues.join(needs, tickets.give(Key::new(task), 0, false), &tickets);
        }
        let review = |queues: &mut Queues, epoch, is_served| {
            let keys = queues.begin_review(epoch, Time::ZERO, |_| is_served);
            keys.iter().for_each(|&key| queues.note_reviewed(key, false, &tickets));
            Vec::from_iter(keys.iter().map(|&key| queues.get(key).0.clone()))
        };
        assert_eq!(review(&mut queues, 1, true).len(), 4);
        queues.leave(&of(0, 1));
        assert_eq!((review(&mut queues, 1, false), review(&mut queues, 2, true)), (vec![], vec![]));
        assert_eq!(review(&mut queues, 3, false), [of(3, 2), of(1, 1), of(2, 2)]);
        assert_eq!(queues.keys_of(Some(Key::new(3)))[..], [QueueKey::new(0)]);
    }
}
