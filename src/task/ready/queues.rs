//! One pool's queues, indexed so that a step need not look at them all.
//!
//! Invariant: a queue that is not watched is calm. Its tasks are [plain](Needs::is_plain), and
//! nothing is in their way, so only a change of the workers can change its outlook.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::position::{Position, Tickets};
use super::queue::Queue;
use crate::model::OrderedMap;
use crate::support::{Key, keys};
use crate::task::keys::{GroupKey, TaskKey};
use crate::task::needs::Needs;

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
    by_group: BTreeSet<(Option<GroupKey>, QueueKey)>,
    watched: BTreeSet<QueueKey>,
    /// The epoch of the workers at the last review.
    reviewed_at: Option<u64>,
    tasks: u64,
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
        self.tasks += 1;
        self.all[index].join(position, tickets);
        &mut self.all[index]
    }

    /// Counts a task out of the queue of `needs`.
    pub(super) fn leave(&mut self, needs: &Needs) {
        let (index, _, queue) = self.all.get_full_mut(needs).expect("a task in line has a queue");
        queue.leave();
        self.tasks -= 1;
        self.watched.extend((queue.len() == 0).then(|| QueueKey::new(index)));
    }

    /// Drops the empty queues, and returns those whose outlook may be out of date. Each must be
    /// [reviewed](Self::note_reviewed).
    pub(in crate::task) fn begin_review(&mut self, epoch: u64) -> QueueKeys {
        let is_empty = |key: &QueueKey| self.get(*key).1.len() == 0;
        // The last goes first, so the queue that takes an empty one's key is never empty itself.
        for key in QueueKeys::from_iter(self.watched.iter().copied().rev().filter(is_empty)) {
            self.remove(key);
        }
        match self.reviewed_at.replace(epoch) == Some(epoch) {
            true => self.watched_keys(),
            false => self.keys().collect(),
        }
    }

    pub(in crate::task) fn note_reviewed(&mut self, key: QueueKey) {
        let (needs, queue) = self.get(key);
        match needs.is_plain() && queue.outlook.obstacle().is_none() && queue.len() > 0 {
            true => self.watched.remove(&key),
            false => self.watched.insert(key),
        };
    }

    fn remove(&mut self, key: QueueKey) {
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

    pub(in crate::task) fn keys_of(&self, group: Option<GroupKey>) -> QueueKeys {
        let later = self.by_group.range((group, QueueKey::new(0))..);
        later.take_while(|(own, _)| *own == group).map(|&(_, key)| key).collect()
    }

    pub(in crate::task) fn watched_keys(&self) -> QueueKeys {
        self.watched.iter().copied().collect()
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_passes_calm_queues_by_until_the_workers_change() {
        let (mut queues, mut tickets) = (Queues::default(), Tickets::default());
        let of = |group, slots| Needs::new(slots, None).with_ties(Some(Key::new(group)), None);
        for (task, needs) in [of(0, 1), of(1, 1), of(2, 2)].iter().enumerate() {
            queues.join(needs, tickets.give(Key::new(task), 0, false), &tickets);
        }
        let review = |queues: &mut Queues, epoch| {
            let keys = queues.begin_review(epoch);
            keys.iter().for_each(|&key| queues.note_reviewed(key));
            Vec::from_iter(keys.iter().map(|&key| queues.get(key).0.clone()))
        };
        assert_eq!(review(&mut queues, 1).len(), 3);
        queues.leave(&of(0, 1));
        assert_eq!(review(&mut queues, 1), [of(2, 2)]);
        assert_eq!(review(&mut queues, 2), [of(2, 2), of(1, 1)]);
        assert_eq!(queues.keys_of(Some(Key::new(2)))[..], [QueueKey::new(0)]);
    }
}
