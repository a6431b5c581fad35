//! Workers that have been created and have no host yet.
//!
//! Invariant: there is one record for each pending entry of the ledger. A profile whose records
//! have changed is dirty until the create view has looked at it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ledger::ContainerKey;
use super::profiles::ProfileKey;
use crate::model::message::Create;
use crate::model::{HostId, HostName, OrderedSet, Time, WorkerId, grown};
use crate::support::Key;

#[derive(Clone, Debug)]
pub(super) struct PendingWorker {
    pub(super) key: ContainerKey,
    /// `None` for a worker that an earlier incarnation created.
    pub(super) order: Option<Order>,
    /// The manager's word on why it has not started.
    pub(super) waiting: Option<String>,
    /// Whether the manager has said so, or it has been through a reconciliation. Otherwise it may
    /// be starting already.
    pub(super) is_stuck: bool,
    /// When to replace a worker of an earlier incarnation, whose create may avoid hosts that are
    /// fine by now.
    pub(super) stale_at: Option<Time>,
    pub(super) is_for_command: bool,
}

/// A create, and what it was drawn from.
#[derive(Clone, Debug)]
pub(super) struct Order {
    pub(super) create: Create,
    /// Those of the hosts that it avoids that were not merely at the cap.
    pub(super) barred: Arc<[HostName]>,
    pub(super) first_choice: Option<HostId>,
    /// How many hosts the table had ever named. It tells whether there are new ones.
    pub(super) hosts_named: u64,
}

#[derive(Debug, Default)]
pub(super) struct PendingWorkers {
    by_profile: Vec<BTreeMap<WorkerId, PendingWorker>>,
    /// By profile: how many are for commands.
    commands: Vec<u32>,
    dirty: OrderedSet<ProfileKey>,
}

impl PendingWorkers {
    pub(super) fn insert(&mut self, profile: ProfileKey, worker: WorkerId, pending: PendingWorker) {
        *grown(&mut self.commands, profile.index()) += u32::from(pending.is_for_command);
        self.change(profile).insert(worker, pending);
    }

    pub(super) fn remove(&mut self, profile: ProfileKey, worker: WorkerId) -> Option<Order> {
        let pending = self.change(profile).remove(&worker)?;
        self.commands[profile.index()] -= u32::from(pending.is_for_command);
        pending.order
    }

    pub(super) fn commands(&self, profile: ProfileKey) -> u32 {
        self.commands.get(profile.index()).copied().unwrap_or(0)
    }

    /// Notes that a worker of an earlier incarnation may land on any host, and so can stay.
    pub(super) fn trust(&mut self, profile: ProfileKey, worker: WorkerId) {
        self.change(profile).entry(worker).and_modify(|pending| pending.stale_at = None);
    }

    pub(super) fn set_waiting(&mut self, profile: ProfileKey, worker: WorkerId, why: String) {
        if let Some(pending) = self.change(profile).get_mut(&worker) {
            (pending.waiting, pending.is_stuck) = (Some(why), true);
        }
    }

    /// Treats a profile's pending workers as stuck. The manager's report of that may have been
    /// lost, and a pending worker has no timeout to fall back on.
    pub(super) fn assume_stuck(&mut self, profile: ProfileKey) {
        self.change(profile).values_mut().for_each(|pending| pending.is_stuck = true);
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
        grown(&mut self.by_profile, profile.index())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_goes_with_its_worker() {
        let (mut pending, profile, worker) =
            (PendingWorkers::default(), ProfileKey::new(2), WorkerId::new(1, 1));
        pending.insert(
            profile,
            worker,
            PendingWorker {
                key: ContainerKey::new(0),
                order: None,
                waiting: None,
                is_stuck: false,
                stale_at: None,
                is_for_command: false,
            },
        );
        pending.take_dirty();
        pending.set_waiting(profile, worker, "no quota".into());
        assert_eq!((pending.take_dirty().len(), pending.reason(profile)), (1, Some("no quota")));
        pending.remove(profile, worker);
        assert_eq!((pending.reason(profile), pending.of(profile).len()), (None, 0));
    }
}
