//! The workers of every profile: their capacity, their devices and the data that they hold.
//!
//! Invariant: each worker is in one [`Fleet`], and is found by its id until it is forgotten. One of
//! the latest to be forgotten cannot be added again, so that a late report does not bring it back.

mod fleet;
mod holds;
mod room_by_size;
mod set;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub(super) use self::set::WorkerSet;
pub(crate) use fleet::DrainReason;
pub(super) use fleet::{Duty, Fleet, Scope, Seat, Worker};
use holds::Holds;

use super::ids::Stamp;
use super::keys::{PoolKey, WorkerRef};
use crate::model::{Map, Set, WorkerId};
use crate::support::{Key, Recent};

#[derive(Debug, Default)]
pub(super) struct Workers {
    /// By pool.
    fleets: Vec<Fleet>,
    by_id: Map<WorkerId, WorkerRef>,
    gone: Recent<WorkerId>,
    holds: Holds,
    /// The workers that have outputs of stages.
    with_outputs: Set<WorkerId>,
    most: usize,
    millicores: u128,
}

impl Workers {
    pub(super) fn add_pool(&mut self, spreads: bool) {
        self.fleets.push(Fleet::new(spreads));
    }

    /// Adds a worker whose id is not in use.
    pub(super) fn add(&mut self, pool: PoolKey, worker: Worker) {
        self.millicores += u128::from(worker.millicores);
        let (id, key) = (worker.id, self[pool].add(worker));
        self.by_id.insert(id, WorkerRef { pool, key });
        self.most = self.most.max(self.by_id.len());
    }

    /// Drops a worker that runs and holds nothing, or notes that an unknown one is gone.
    pub(super) fn forget(&mut self, id: WorkerId) {
        if let Some(at) = self.by_id.remove(&id) {
            self.millicores -= u128::from(self[at.pool].remove(at.key).millicores);
        }
        self.gone.insert(id, 0);
    }

    pub(super) fn hold(&mut self, at: WorkerRef, key: &str, stamp: Stamp) {
        self.holds.insert(self[at].id, key, stamp);
        self[at.pool].gain_data(at.key);
    }

    pub(super) fn drop_hold(&mut self, at: WorkerRef, key: &str) {
        if self.holds.remove(self[at].id, key) && !self.with_outputs.contains(&self[at].id) {
            self[at.pool].lose_data(at.key);
        }
    }

    /// Says whether that is a change.
    pub(super) fn set_has_outputs(&mut self, at: WorkerRef, has_outputs: bool) -> bool {
        let id = self[at].id;
        let changes =
            if has_outputs { self.with_outputs.insert(id) } else { self.with_outputs.remove(&id) };
        if changes && has_outputs {
            self[at.pool].gain_data(at.key);
        } else if changes && self.holds.of(id).next().is_none() {
            self[at.pool].lose_data(at.key);
        }
        changes
    }

    pub(super) fn holders(&self, key: &str) -> Vec<WorkerRef> {
        self.holds.holders(key).filter_map(|worker| self.find(worker)).collect()
    }

    /// The keys of a worker's data, in order, and when each was reported.
    pub(super) fn holds_of(&self, worker: WorkerId) -> impl Iterator<Item = (&Arc<str>, &Stamp)> {
        self.holds.of(worker)
    }

    pub(super) fn find(&self, id: WorkerId) -> Option<WorkerRef> {
        self.by_id.get(&id).copied()
    }

    pub(super) fn is_gone(&self, id: WorkerId) -> bool {
        self.gone.contains(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (WorkerRef, &Worker)> {
        self.fleets.iter().enumerate().flat_map(|(pool, fleet)| {
            fleet
                .iter()
                .map(move |(key, worker)| (WorkerRef { pool: PoolKey::new(pool), key }, worker))
        })
    }

    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    /// The most workers that there have been at once.
    pub(super) fn most(&self) -> usize {
        self.most
    }

    pub(super) fn millicores(&self) -> u128 {
        self.millicores
    }
}

impl Index<PoolKey> for Workers {
    type Output = Fleet;

    fn index(&self, pool: PoolKey) -> &Fleet {
        &self.fleets[pool.index()]
    }
}

impl IndexMut<PoolKey> for Workers {
    fn index_mut(&mut self, pool: PoolKey) -> &mut Fleet {
        &mut self.fleets[pool.index()]
    }
}

impl Index<WorkerRef> for Workers {
    type Output = Worker;

    fn index(&self, at: WorkerRef) -> &Worker {
        &self[at.pool][at.key]
    }
}

#[cfg(test)]
pub(super) use fleet::tests::fleet_of;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::DevicePool;

    #[test]
    fn a_forgotten_worker_is_known_to_be_gone() {
        let (mut workers, id) = (Workers::default(), WorkerId::new(0, 1));
        workers.add_pool(false);
        workers.add(PoolKey::new(0), Worker::new(id, 2, DevicePool::default()));
        assert_eq!((workers.is_gone(id), workers.millicores()), (false, 2000));
        workers.forget(id);
        assert_eq!((workers.is_gone(id), workers.find(id), workers.millicores()), (true, None, 0));
    }
}
