//! Which workers hold which data.
//!
//! Invariant: the two indexes have the same pairs, and neither has an empty entry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Map, WorkerId};
use crate::task::ids::Stamp;

#[derive(Debug, Default)]
pub(super) struct Holds {
    by_key: Map<Arc<str>, BTreeSet<WorkerId>>,
    /// With when each was last reported.
    by_worker: Map<WorkerId, BTreeMap<Arc<str>, Stamp>>,
}

impl Holds {
    pub(super) fn insert(&mut self, worker: WorkerId, key: &str, stamp: Stamp) {
        let key = self.by_key.get_key_value(key).map_or_else(|| key.into(), |(key, _)| key.clone());
        self.by_key.entry(Arc::clone(&key)).or_default().insert(worker);
        self.by_worker.entry(worker).or_default().insert(key, stamp);
    }

    /// Returns whether the worker now holds nothing.
    pub(super) fn remove(&mut self, worker: WorkerId, key: &str) -> bool {
        if self
            .by_key
            .get_mut(key)
            .is_some_and(|workers| workers.remove(&worker) && workers.is_empty())
        {
            self.by_key.remove(key);
        }
        let emptied = self
            .by_worker
            .get_mut(&worker)
            .is_some_and(|keys| keys.remove(key).is_some() && keys.is_empty());
        if emptied {
            self.by_worker.remove(&worker);
        }
        emptied
    }

    pub(super) fn holders(&self, key: &str) -> impl Iterator<Item = WorkerId> {
        self.by_key.get(key).into_iter().flatten().copied()
    }

    /// A worker's keys, in order.
    pub(super) fn of(&self, worker: WorkerId) -> impl Iterator<Item = (&Arc<str>, &Stamp)> {
        self.by_worker.get(&worker).into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_kept_of_released_holds() {
        let (mut holds, worker) = (Holds::default(), WorkerId::new(0, 1));
        ["a", "b", "a"].into_iter().for_each(|key| holds.insert(worker, key, (0, 0)));
        assert_eq!([holds.remove(worker, "a"), holds.remove(worker, "b")], [false, true]);
        assert!(holds.by_key.is_empty() && holds.by_worker.is_empty());
    }
}
