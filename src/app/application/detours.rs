//! Keeps a failed command off the host where it failed, for a while.
//!
//! A host that fails fast always has room, so a manager would grant it again and again, and one
//! command would spend all its attempts there long before the host could be blamed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::allocator::Notice;
use crate::model::{HostName, Map, Set, Time, WorkerId, earliest};
use crate::task::TaskId;

/// Enough hosts to tell that there is somewhere else to go.
const MAX_SEEN: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Detours {
    wait: Duration,
    cluster_size: usize,
    seen: Set<HostName>,
    /// Ask and offer views: the hosts that are excluded for now, and until when.
    excluded: BTreeMap<HostName, Time>,
    changed: bool,
    /// The tasks that wait for a retry, and the hosts on which they failed, both ways round.
    retries: Map<TaskId, Vec<HostName>>,
    shunned: Map<HostName, Set<TaskId>>,
    /// Create view: the workers that avoid a host, and until when they may wait for another.
    creates: BTreeMap<WorkerId, Time>,
    /// Hosts whose blacklisting was not passed on, because it was only a detour.
    hidden: BTreeSet<HostName>,
}

impl Detours {
    pub(super) fn new(wait: Duration) -> Self {
        Self { wait, ..Self::default() }
    }

    pub(super) fn set_cluster_size(&mut self, hosts: u32) {
        self.cluster_size = hosts as usize;
    }

    pub(super) fn see(&mut self, host: &HostName) {
        if self.cluster_size == 0 && self.seen.len() < MAX_SEEN && host.check().is_ok() {
            self.seen.insert(host.clone());
        }
    }

    /// Whether some host is left if so many more are avoided.
    pub(super) fn can_avoid(&self, hosts: usize) -> bool {
        let known = if self.cluster_size > 0 { self.cluster_size } else { self.seen.len() };
        !self.wait.is_zero() && known > self.excluded.len() + hosts
    }

    pub(super) fn add_retry(&mut self, task: TaskId, failed_on: Vec<HostName>) {
        self.remove_retry(task);
        for host in &failed_on {
            self.shunned.entry_ref(host).or_default().insert(task);
        }
        self.retries.insert(task, failed_on);
    }

    pub(super) fn remove_retry(&mut self, task: TaskId) {
        for host in self.retries.remove(&task).unwrap_or_default() {
            let unshunned = |tasks: &mut Set<TaskId>| tasks.remove(&task) && tasks.is_empty();
            if self.shunned.get_mut(&host).is_some_and(unshunned) {
                self.shunned.remove(&host);
            }
        }
    }

    /// Whether to give back a container on `host`. If so, the host is excluded.
    pub(super) fn refuses(&mut self, now: Time, host: &HostName, blacklisted: usize) -> bool {
        if !self.excluded.contains_key(host) {
            if !self.shunned.contains_key(host) || !self.can_avoid(blacklisted + 1) {
                return false;
            }
            self.excluded.insert(host.clone(), now + self.wait);
            self.changed = true;
        }
        true
    }

    /// Ends the exclusions that are not needed or were in vain, and says whether any has begun or
    /// ended since the last call.
    pub(super) fn review(&mut self, now: Time) -> bool {
        let before = self.excluded.len();
        self.excluded.retain(|host, until| {
            if *until <= now {
                self.shunned.remove(host);
            }
            self.shunned.contains_key(host)
        });
        std::mem::take(&mut self.changed) || self.excluded.len() < before
    }

    pub(super) fn excluded(&self) -> impl Iterator<Item = &HostName> {
        self.excluded.keys()
    }

    pub(super) fn steer(&mut self, now: Time, worker: WorkerId) {
        self.creates.insert(worker, now + self.wait);
    }

    /// `worker` has found a host, or has ended.
    pub(super) fn settle(&mut self, worker: WorkerId) {
        self.creates.remove(&worker);
    }

    /// The workers that found no other host in time.
    pub(super) fn take_stranded(&mut self, now: Time) -> Vec<WorkerId> {
        let stranded = self.creates.iter().filter(|(_, until)| **until <= now);
        let stranded = Vec::from_iter(stranded.map(|(&worker, _)| worker));
        stranded.iter().for_each(|&worker| self.settle(worker));
        stranded
    }

    /// Whether `notice` tells only of a detour, which is no verdict on its host.
    pub(super) fn hides(&mut self, notice: &Notice) -> bool {
        match notice {
            Notice::Blacklisted(host) if self.excluded.contains_key(host) => {
                self.hidden.insert(host.clone());
                true
            }
            Notice::Unblacklisted(host) => self.hidden.remove(host),
            _ => false,
        }
    }

    /// A host that has stayed on the blacklist after its detour, and so is there on its own account.
    pub(super) fn take_blacklisted(&mut self) -> Option<HostName> {
        let host = self.hidden.iter().find(|host| !self.excluded.contains_key(*host))?.clone();
        self.hidden.take(&host)
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        earliest([self.excluded.values().min().copied(), self.creates.values().min().copied()])
    }
}
