//! The tasks: what each needs, and what its failures have cost it.
//!
//! Invariant: a task is counted by its outcome when it ends. It stays here beyond that only while an
//! attempt of it is stopping, or while its stage may need it again.
//! Whether it waits or runs is known to [`Ready`](super::ready::Ready) and
//! [`Attempts`](super::attempts::Attempts).

use std::ops::Index;

use smallvec::SmallVec;

use super::keys::{GangKey, GroupKey, PoolKey, TaskKey};
use super::needs::{Isolation, Needs, Site};
use super::{Failure, FailureKind, Outcome, Progress, Task, TaskConfig, TaskError, TaskId};
use crate::model::{HostId, Map};
use crate::support::{IdMap, Slab};

pub(super) type Hosts = SmallVec<[HostId; 4]>;

/// A task, to read. Only [`Tasks`] changes it.
#[derive(Debug)]
pub(super) struct TaskEntry {
    pub(super) id: TaskId,
    pub(super) pool: PoolKey,
    pub(super) priority: i32,
    pub(super) needs: Needs,
    pub(super) hosts: Hosts,
    /// Whether earlier hosts are better than later ones.
    pub(super) weighted: bool,
    pub(super) gang: Option<GangKey>,
    pub(super) tally: Tally,
    pub(super) is_ended: bool,
}

/// What a task has been through. A gang's failures and losses are those of its first member.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) starts: u32,
    pub(super) failures: u32,
    pub(super) losses: u32,
}

impl TaskEntry {
    /// The preferred hosts on which it has not failed.
    pub(super) fn wanted_hosts(&self) -> impl Iterator<Item = HostId> {
        self.hosts.iter().copied().filter(|&host| !self.needs.has_failed_on(host))
    }

    #[inline]
    pub(super) fn has_preference(&self) -> bool {
        match self.needs.failed_on() {
            [] => !self.hosts.is_empty(),
            _ => self.wanted_hosts().next().is_some(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Tasks {
    entries: Slab<TaskKey, TaskEntry>,
    by_id: IdMap<TaskKey>,
    most: usize,
    /// The entries that have ended.
    kept: u64,
    /// Only its counts of ended tasks are used.
    ended: Progress,
    /// There while changes are being saved: the tasks that have changed since the last save. A new
    /// one has its place in the order of arrival.
    changed: Option<Map<TaskId, Option<u64>>>,
    arrivals: u64,
}

impl Tasks {
    /// No tasks, after as many have ended as `ended` says.
    pub(super) fn after(ended: Progress) -> Self {
        Self { ended, ..Self::default() }
    }

    /// Enters a task whose id is not in use.
    pub(super) fn insert(
        &mut self,
        task: &Task,
        (pool, group): (PoolKey, Option<GroupKey>),
        hosts: Hosts,
        tally: Tally,
    ) -> TaskKey {
        let Task { id, priority, weighted, .. } = *task;
        let needs = Needs::new(task.slots, task.devices.clone())
            .with_ties(group, task.wish.as_deref().copied());
        let key = self.entries.insert(TaskEntry {
            id,
            pool,
            priority,
            needs,
            hosts,
            weighted,
            gang: None,
            tally,
            is_ended: false,
        });
        self.by_id.insert(id.get(), key);
        self.most = self.most.max(self.entries.len());
        self.arrivals += 1;
        self.changed.iter_mut().for_each(|changed| _ = changed.insert(id, Some(self.arrivals)));
        key
    }

    /// With no `outcome` it has been counted already, as in a snapshot.
    pub(super) fn end(&mut self, key: TaskKey, outcome: Option<&Outcome>) {
        outcome.into_iter().for_each(|outcome| self.ended.count(outcome));
        self.change(key).is_ended = true;
        self.kept += 1;
    }

    /// Undoes the end of a task that had succeeded.
    pub(super) fn revive(&mut self, key: TaskKey) {
        self.ended.succeeded = self.ended.succeeded.saturating_sub(1);
        self.change(key).is_ended = false;
        self.kept -= 1;
    }

    /// Drops a task that has ended.
    pub(super) fn forget(&mut self, key: TaskKey) {
        self.mark(key);
        self.by_id.remove(self.entries.remove(key).id.get());
        self.kept -= 1;
    }

    /// Takes a task that has ended out of a group that is released.
    pub(super) fn leave_group(&mut self, key: TaskKey) {
        self.change(key).needs.leave_group();
    }

    pub(super) fn join_gang(&mut self, key: TaskKey, gang: GangKey) {
        self.entries[key].gang = Some(gang);
    }

    pub(super) fn count_start(&mut self, key: TaskKey) {
        let tally = &mut self.change(key).tally;
        tally.starts = tally.starts.saturating_add(1);
    }

    /// Keeps the retries of a task that is not in line away from `site`.
    pub(super) fn avoid(&mut self, key: TaskKey, site: Site) {
        self.change(key).needs.add_failure(site);
    }

    pub(super) fn isolate(&mut self, key: TaskKey, isolation: Isolation) {
        self.change(key).needs.set_isolation(isolation);
    }

    /// Counts the failure of `task` against `payer`, and returns the error if it was one too many.
    pub(super) fn charge(
        &mut self,
        payer: TaskKey,
        task: TaskId,
        failure: &Failure,
        config: &TaskConfig,
    ) -> Option<TaskError> {
        let (tally, message) = (&mut self.change(payer).tally, || failure.message().into());
        match failure.kind() {
            FailureKind::Free => None,
            FailureKind::Fatal => Some(TaskError::Fatal { task, message: message() }),
            FailureKind::Counted => {
                tally.failures = tally.failures.saturating_add(1);
                let attempts = tally.failures;
                (attempts >= config.max_attempts()).then(|| TaskError::AttemptsSpent {
                    task,
                    attempts,
                    message: message(),
                })
            }
            FailureKind::Lost | FailureKind::CausedBy(_) => {
                tally.losses = tally.losses.saturating_add(1);
                let losses = tally.losses;
                (losses >= config.max_losses()).then(|| TaskError::LostTooOften {
                    task,
                    losses,
                    message: message(),
                })
            }
        }
    }

    /// Notes that what a snapshot has on a task has changed, here or in another component.
    #[inline]
    pub(super) fn mark(&mut self, key: TaskKey) {
        if let Some(changed) = &mut self.changed {
            note_change(changed, self.entries[key].id);
        }
    }

    #[inline]
    fn change(&mut self, key: TaskKey) -> &mut TaskEntry {
        self.mark(key);
        &mut self.entries[key]
    }

    /// The tasks that were marked since the last call, and whether each is new. New ones come last,
    /// in the order of their arrival. Nothing is marked before the first call.
    pub(super) fn take_changed(&mut self) -> Vec<(TaskId, bool)> {
        let mut changed =
            Vec::from_iter(self.changed.replace(Map::default()).into_iter().flatten());
        changed.sort_unstable_by_key(|&(id, arrival)| (arrival, id));
        changed.into_iter().map(|(id, arrival)| (id, arrival.is_some())).collect()
    }

    pub(super) fn find(&self, id: TaskId) -> Option<TaskKey> {
        self.by_id.get(id.get())
    }

    /// Whether a task is here and has not ended.
    pub(super) fn is_live(&self, key: TaskKey) -> bool {
        self.entries.get(key).is_some_and(|task| !task.is_ended)
    }

    /// Something from each cache line of a task's entry, if there is one.
    #[inline]
    pub(super) fn sample(&self, key: TaskKey) -> Option<u64> {
        self.entries.get(key).map(|task| {
            u64::from(task.needs.slots()) ^ task.hosts.len() as u64 ^ u64::from(task.is_ended)
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (TaskKey, &TaskEntry)> + Clone {
        self.entries.iter()
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The most tasks that there have been at once.
    pub(super) fn most(&self) -> usize {
        self.most
    }

    pub(super) fn progress(&self, running: u64) -> Progress {
        Progress { waiting: self.len() as u64 - self.kept - running, running, ..self.ended }
    }
}

/// Out of line, so that marking costs only a test while no changes are saved.
#[inline(never)]
fn note_change(changed: &mut Map<TaskId, Option<u64>>, id: TaskId) {
    changed.entry(id).or_default();
}

impl Index<TaskKey> for Tasks {
    type Output = TaskEntry;

    fn index(&self, key: TaskKey) -> &TaskEntry {
        &self.entries[key]
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::support::Key;

    /// Enters a task in the first pool, preferring the hosts with these numbers.
    pub(in crate::task) fn enter(tasks: &mut Tasks, task: Task, hosts: &[u32]) -> TaskKey {
        tasks.insert(
            &task,
            (PoolKey::new(0), None),
            hosts.iter().map(|&host| HostId(host)).collect(),
            Tally::default(),
        )
    }

    #[test]
    fn failures_and_losses_have_separate_limits() {
        let (mut tasks, config) =
            (Tasks::default(), TaskConfig::new().with_max_attempts(2).with_max_losses(2));
        let key = enter(&mut tasks, Task::new(7), &[]);
        let mut charge = |kind| tasks.charge(key, 7.into(), &Failure::new(kind, "no"), &config);
        assert_eq!(
            [FailureKind::Counted, FailureKind::Lost, FailureKind::Free].map(&mut charge),
            [None, None, None]
        );
        assert!(matches!(
            charge(FailureKind::Counted),
            Some(TaskError::AttemptsSpent { attempts: 2, .. })
        ));
    }

    #[test]
    fn an_ended_task_leaves_its_id_free_and_is_counted() {
        let mut tasks = Tasks::default();
        let key = enter(&mut tasks, Task::new(7), &[]);
        tasks.end(key, Some(&Outcome::Cancelled));
        tasks.forget(key);
        assert_eq!(
            (tasks.find(7.into()), tasks.progress(0).cancelled(), tasks.progress(0).total()),
            (None, 1, 1)
        );
    }
}
