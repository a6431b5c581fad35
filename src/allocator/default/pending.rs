//! Workers that have been created and have no host yet.
//!
//! Invariant: there is one record for each pending entry of the ledger. A profile whose records
//! have changed is dirty until the create view has looked at it.

use std::collections::BTreeMap;

use super::ledger::ContainerKey;
use super::profiles::ProfileKey;
use crate::model::message::Create;
use crate::model::{HostId, OrderedSet, WorkerId};
use crate::support::Key;

#[derive(Clone, Debug)]
pub(super) struct PendingWorker {
    pub(super) key: ContainerKey,
    /// `None` for a worker that an earlier incarnation created.
    pub(super) order: Option<Order>,
    /// The manager's word on why it has not started.
    pub(super) waiting: Option<String>,
}

/// A create, and what it was drawn from.
#[derive(Clone, Debug)]
pub(super) struct Order {
    pub(super) create: Create,
    pub(super) first_choice: Option<HostId>,
    /// How many hosts the table had ever named. It tells whether there are new ones.
    pub(super) hosts_named: u64,
}

#[derive(Debug, Default)]
pub(super) struct PendingWorkers {
    by_profile: Vec<BTreeMap<WorkerId, PendingWorker>>,
    dirty: OrderedSet<ProfileKey>,
}

impl PendingWorkers {
    pub(super) fn insert(
        &mut self,
        profile: ProfileKey,
        worker: WorkerId,
        key: ContainerKey,
        order: Option<Order>,
    ) {
        self.change(profile).insert(worker, PendingWorker { key, order, waiting: None });
    }

    pub(super) fn remove(&mut self, profile: ProfileKey, worker: WorkerId) -> Option<Order> {
        self.change(profile).remove(&worker)?.order
    }

    pub(super) fn set_waiting(&mut self, profile: ProfileKey, worker: WorkerId, why: String) {
        if let Some(pending) = self.change(profile).get_mut(&worker) {
            pending.waiting = Some(why);
        }
    }

    pub(super) fn take_dirty(&mut self) -> OrderedSet<ProfileKey> {
        std::mem::take(&mut self.dirty)
    }

    /// A profile's pending workers, oldest first.
    pub(super) fn of(&self, profile: ProfileKey) -> &BTreeMap<WorkerId, PendingWorker> {
        static NONE: BTreeMap<WorkerId, PendingWorker> = BTreeMap::new();
        self.by_profile.get(profile.index()).unwrap_or(&NONE)
    }

    /// The manager's latest word on why a profile's workers have not started.
    pub(super) fn reason(&self, profile: ProfileKey) -> Option<&str> {
        self.of(profile).values().rev().find_map(|worker| worker.waiting.as_deref())
    }

    fn change(&mut self, profile: ProfileKey) -> &mut BTreeMap<WorkerId, PendingWorker> {
        self.dirty.insert(profile);
        crate::model::grown(&mut self.by_profile, profile.index())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_goes_with_its_worker() {
        let (mut pending, profile, worker) =
            (PendingWorkers::default(), ProfileKey::new(2), WorkerId::new(1, 1));
        pending.insert(profile, worker, ContainerKey::new(0), None);
        pending.take_dirty();
        pending.set_waiting(profile, worker, "no quota".into());
        assert_eq!((pending.take_dirty().len(), pending.reason(profile)), (1, Some("no quota")));
        pending.remove(profile, worker);
        assert_eq!((pending.reason(profile), pending.of(profile).len()), (None, 0));
    }
}
