//! The stored form of a scheduler.

use std::sync::Arc;

use super::gangs::Fate;
use super::{AttemptId, FailureKind, GroupId, Outcome, ScalingConfig, StageId, TaskId, TaskNotice};
use crate::device::{Device, DeviceRequest};
use crate::model::launch::LaunchSpec;
pub(super) use crate::model::stored::Span;
use crate::model::{DeviceAddresses, HostName, ProfileId, RackName, Resources, WorkerId};
use crate::support::{stored, versioned};

versioned! {
    /// What a [`TaskScheduler`](super::TaskScheduler) needs to carry on after a restart.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct TaskSnapshot, version 3 {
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
        pub(super) queues: Vec<StoredQueue> = since 3,
        /// In the order in which they were opened.
        pub(super) groups: Vec<StoredGroup> = since 3,
        /// One for each task that has any of it.
        pub(super) ties: Vec<StoredTies> = since 3,
        /// Workers whose slots were changed, and to what. Those in `workers` hold their attempts.
        pub(super) resized: Vec<(WorkerId, u32)> = since 3,
        pub(super) hold_expiries: Vec<(Arc<str>, Span)> = since 3,
        pub(super) removed_profiles: Vec<ProfileId> = since 3,
        /// Losses of data that have not been polled: the worker, the keys and the outputs.
        pub(super) losses: Vec<(WorkerId, Vec<String>, Vec<TaskId>)> = since 3,
        pub(super) last_loss: Option<(u32, u64)> = since 3,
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
        EndedInGroup(TaskId, Outcome, GroupId),
        GroupEnded(GroupId, Outcome),
        GroupReleased(GroupId, Vec<WorkerId>),
    }

    /// What version 2 did not know of a task. The attempts are those beside its oldest live one.
    pub(super) struct StoredTies {
        pub(super) task: TaskId,
        pub(super) group: Option<GroupId>,
        pub(super) preferred_worker: Option<WorkerId>,
        pub(super) required_worker: Option<WorkerId>,
        pub(super) ended: bool,
        pub(super) copies: Vec<StoredAttempt>,
        pub(super) superseded: Vec<StoredAttempt>,
    }

    pub(super) struct StoredQueue {
        pub(super) name: String,
        pub(super) parent: Option<String>,
        pub(super) min_millislots: u64,
        pub(super) max_millislots: Option<u64>,
        pub(super) weight: u32,
    }

    /// Once it has an outcome, `linger` is what is left of that time.
    pub(super) struct StoredGroup {
        pub(super) id: GroupId,
        pub(super) queue: Option<String>,
        pub(super) weight: u32,
        pub(super) min_slots: u32,
        pub(super) max_slots: Option<u32>,
        pub(super) fail_fast: bool,
        pub(super) linger: Span,
        pub(super) succeeded: u64,
        pub(super) failed: u64,
        pub(super) cancelled: u64,
        pub(super) closed: bool,
        pub(super) fate: Option<Outcome>,
        pub(super) outcome: Option<Outcome>,
        pub(super) keys: Vec<Arc<str>>,
        pub(super) workers: Vec<WorkerId>,
        pub(super) frozen: bool,
        pub(super) stages: Vec<StoredStage>,
    }

    pub(super) struct StoredStage {
        pub(super) id: StageId,
        pub(super) inputs: Vec<StageId>,
        pub(super) has_outputs: bool,
        pub(super) tasks: Vec<StoredNode>,
    }

    pub(super) struct StoredNode {
        pub(super) task: TaskId,
        pub(super) inputs: Vec<TaskId>,
        pub(super) output: StoredOutput,
    }

    pub(super) enum StoredOutput {
        Pending,
        PendingAgain,
        On(WorkerId, (u32, u64)),
        Safe,
        Absent,
    }
}

impl TaskSnapshot {
    /// Adds notices that were taken from the scheduler and have not been read, before its own.
    pub(crate) fn add_unread<'a>(&mut self, notices: impl Iterator<Item = &'a TaskNotice>) {
        let stored = notices.filter_map(|notice| match notice.clone() {
            TaskNotice::Ended { task, outcome, group: None } => {
                Some(StoredNotice::Ended(task, outcome))
            }
            TaskNotice::Ended { task, outcome, group: Some(group) } => {
                Some(StoredNotice::EndedInGroup(task, outcome, group))
            }
            TaskNotice::GroupEnded { group, outcome } => {
                Some(StoredNotice::GroupEnded(group, outcome))
            }
            TaskNotice::GroupReleased { group, workers } => {
                Some(StoredNotice::GroupReleased(group, workers))
            }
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
        self.work.iter().flat_map(StoredWork::tasks)
    }
}

impl StoredWork {
    pub(super) fn tasks(&self) -> &[StoredTask] {
        match self {
            Self::Task(task) => std::slice::from_ref(task),
            Self::Gang { members, .. } => members,
        }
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
