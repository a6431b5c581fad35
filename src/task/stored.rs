//! The stored form of a scheduler.

use std::sync::Arc;

use super::gangs::Fate;
use super::{AttemptId, FailureKind, Outcome, ScalingConfig, TaskId, TaskNotice};
use crate::device::{Device, DeviceRequest};
use crate::model::launch::LaunchSpec;
use crate::model::{DeviceAddresses, HostName, ProfileId, RackName, Resources, WorkerId};
use crate::support::{stored, versioned};

versioned! {
    /// What a [`TaskScheduler`](super::TaskScheduler) needs to carry on after a restart.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct TaskSnapshot, version 2 {
        pub(super) incarnation: u32,
        pub(super) succeeded: u64,
        pub(super) failed: u64,
        pub(super) cancelled: u64,
        pub(super) racks: Vec<(HostName, RackName)>,
        pub(super) profiles: Vec<StoredProfile>,
        pub(super) workers: Vec<StoredWorker>,
        /// Those that wait are in the order of their line.
        pub(super) work: Vec<StoredWork>,
        pub(super) unread: Vec<StoredNotice>,
        /// What the tasks that are commands run.
        pub(crate) commands: Vec<(TaskId, Arc<LaunchSpec>)> = since 2,
        /// Commands that wait for a container while others of their gang have had theirs.
        pub(super) stragglers: Vec<TaskId> = since 2,
        /// Tasks under which a worker has died, and whether each must run alone.
        pub(super) suspects: Vec<(TaskId, bool)> = since 2,
        /// For each failed gang that has not been judged, the likeliest cause so far.
        pub(super) setbacks: Vec<StoredSetback> = since 2,
        /// Workers that the caller drains. Those that are `draining` do so for good.
        pub(super) drained: Vec<WorkerId> = since 2,
        /// When each hold was reported, in the order of the workers and their holds.
        pub(super) hold_stamps: Vec<(u32, u64)> = since 2,
    }
}

stored! {
    pub(super) struct StoredProfile {
        pub(super) id: ProfileId,
        pub(super) scaling: Option<StoredScaling>,
        pub(super) unservable: Option<Arc<str>>,
    }

    pub(super) struct StoredScaling {
        pub(super) config: ScalingConfig,
        pub(super) slots: u32,
        pub(super) resources: Resources,
        pub(super) target: Option<u32>,
    }

    pub(super) struct StoredWorker {
        pub(super) id: WorkerId,
        pub(super) profile: ProfileId,
        pub(super) slots: u32,
        pub(super) millicores: u64,
        pub(super) host: Option<HostName>,
        pub(super) devices: Vec<Device>,
        pub(super) eager: bool,
        pub(super) draining: bool,
        pub(super) used: bool,
        pub(super) holds: Vec<Arc<str>>,
    }

    pub(super) enum StoredWork {
        Task(Box<StoredTask>),
        Gang { members: Vec<StoredTask>, fate: Option<Fate> },
    }

    pub(super) struct StoredTask {
        pub(super) id: TaskId,
        pub(super) profile: ProfileId,
        pub(super) priority: i32,
        pub(super) slots: u32,
        pub(super) hosts: Vec<HostName>,
        pub(super) weighted: bool,
        pub(super) devices: Option<Arc<DeviceRequest>>,
        pub(super) starts: u32,
        pub(super) failures: u32,
        pub(super) losses: u32,
        pub(super) failed_on: Vec<(WorkerId, Option<HostName>)>,
        pub(super) attempt: Option<StoredAttempt>,
    }

    pub(super) struct StoredAttempt {
        pub(super) id: AttemptId,
        pub(super) worker: WorkerId,
        pub(super) devices: Option<DeviceAddresses>,
        pub(super) phase: StoredPhase,
    }

    pub(super) enum StoredPhase {
        Unannounced,
        Started,
        Stopping,
    }

    pub(super) struct StoredSetback {
        pub(super) attempt: AttemptId,
        pub(super) worker: WorkerId,
        pub(super) host: Option<HostName>,
        pub(super) kind: StoredFailureKind,
        pub(super) message: String,
    }

    pub(super) enum StoredFailureKind {
        Fatal,
        Counted,
        Free,
        Lost,
        CausedBy(WorkerId),
    }

    pub(super) enum StoredNotice {
        Ended(TaskId, Outcome),
        HoldsLost(WorkerId, Vec<String>),
    }
}

impl TaskSnapshot {
    /// Adds notices that were taken from the scheduler and have not been read, before its own.
    pub(crate) fn add_unread<'a>(&mut self, notices: impl Iterator<Item = &'a TaskNotice>) {
        let stored = notices.filter_map(|notice| match notice.clone() {
            TaskNotice::Ended { task, outcome } => Some(StoredNotice::Ended(task, outcome)),
            TaskNotice::HoldsLost { worker, keys } => Some(StoredNotice::HoldsLost(worker, keys)),
            _ => None,
        });
        self.unread.splice(..0, stored);
    }

    /// Each task that is on a worker, with that worker.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (TaskId, WorkerId)> {
        self.tasks().filter_map(|task| Some((task.id, task.attempt.as_ref()?.worker)))
    }

    pub(crate) fn task_count(&self) -> usize {
        self.tasks().count()
    }

    fn tasks(&self) -> impl Iterator<Item = &StoredTask> {
        self.work.iter().flat_map(|work| match work {
            StoredWork::Task(task) => std::slice::from_ref(&**task),
            StoredWork::Gang { members, .. } => members,
        })
    }
}

impl From<FailureKind> for StoredFailureKind {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Fatal => Self::Fatal,
            FailureKind::Counted => Self::Counted,
            FailureKind::Free => Self::Free,
            FailureKind::Lost => Self::Lost,
            FailureKind::CausedBy(worker) => Self::CausedBy(worker),
        }
    }
}

impl From<StoredFailureKind> for FailureKind {
    fn from(kind: StoredFailureKind) -> Self {
        match kind {
            StoredFailureKind::Fatal => Self::Fatal,
            StoredFailureKind::Counted => Self::Counted,
            StoredFailureKind::Free => Self::Free,
            StoredFailureKind::Lost => Self::Lost,
            StoredFailureKind::CausedBy(worker) => Self::CausedBy(worker),
        }
    }
}
