//! What the scheduler tells the caller.

use std::fmt;

use super::{AttemptId, Failure, GroupId, TaskError, TaskId};
use crate::model::{Command, DeviceAddresses, HostName, Locality, ProfileId, WorkerId};
use crate::request::Preferences;

/// Something that the caller must carry out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskAction {
    /// Run an attempt, and report how it ends.
    Start(Assignment),
    /// Stop an attempt, and confirm it with [`stopped`](super::TaskScheduler::stopped).
    #[non_exhaustive]
    Stop {
        /// The attempt.
        attempt: AttemptId,
        /// Where it runs.
        worker: WorkerId,
    },
    /// End a worker. It runs nothing and holds nothing, and the scheduler has forgotten it.
    #[non_exhaustive]
    Release {
        /// The worker.
        worker: WorkerId,
    },
    /// Stop reading some data. It comes only if it is [asked for](super::TaskConfig::with_data_loss_actions).
    DataLost(DataLoss),
}

/// Data on a worker that has been lost, because the worker has ended or because a task [could not
/// read from it](Failure::caused_by).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataLoss {
    pub(super) worker: WorkerId,
    pub(super) keys: Vec<String>,
    pub(super) outputs: Vec<TaskId>,
}

impl DataLoss {
    /// The worker.
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    /// The keys that it held, in order. Making their data again is the caller's work.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// The tasks of stages whose outputs it had. They run again unless their group has ended.
    pub fn outputs(&self) -> &[TaskId] {
        &self.outputs
    }
}

/// What a scheduler that is part of an application wants of the allocator.
#[derive(Debug)]
pub(crate) enum Order {
    Run(Vec<Command>),
    Withdraw(TaskId),
    StopWorker(WorkerId),
    Release(WorkerId),
    /// Whether a worker is running a task that was on an earlier worker when that crashed.
    SetSuspect(WorkerId, bool),
}

/// One attempt, and the place that it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Assignment {
    pub(super) attempt: AttemptId,
    pub(super) number: u32,
    pub(super) worker: WorkerId,
    pub(super) host: Option<HostName>,
    pub(super) locality: Option<Locality>,
    pub(super) devices: Option<DeviceAddresses>,
    pub(super) is_copy: bool,
}

impl Assignment {
    /// The id by which to report its end.
    pub fn attempt(&self) -> AttemptId {
        self.attempt
    }

    /// The task.
    pub fn task(&self) -> TaskId {
        self.attempt.task()
    }

    /// Which start of the task this is, from 1. Retries that cost nothing count too.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The worker.
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    /// The worker's host, if it is known.
    pub fn host(&self) -> Option<&HostName> {
        self.host.as_ref()
    }

    /// How near the worker is to the task's preferred hosts, if it has any.
    pub fn locality(&self) -> Option<Locality> {
        self.locality
    }

    /// Whether it is a [speculative](super::Speculation) copy, so that another attempt still runs.
    pub fn is_copy(&self) -> bool {
        self.is_copy
    }

    /// The devices that it may use, if the task asked for any.
    pub fn devices(&self) -> Option<&DeviceAddresses> {
        self.devices.as_ref()
    }
}

/// How a task ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Outcome {
    /// An attempt succeeded, as did those of the rest of its gang.
    Succeeded,
    /// It will not be tried again.
    Failed(TaskError),
    /// The caller cancelled it, or a member of its gang.
    Cancelled,
}

/// Something that happened to a task, a group or a worker's data.
///
/// The scheduler works whether or not notices are read, and drops the oldest when thousands pile
/// up. But a task's result comes only as [`Ended`](Self::Ended), and lost data only as
/// [`HoldsLost`](Self::HoldsLost) unless it is [made an
/// action](super::TaskConfig::with_data_loss_actions). If you need either, read all notices after
/// each step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum TaskNotice {
    /// A task ended. This comes exactly once for each task, even if its output must be made again
    /// later.
    #[non_exhaustive]
    Ended {
        /// The task.
        task: TaskId,
        /// How it ended.
        outcome: Outcome,
        /// Its group.
        group: Option<GroupId>,
    },
    /// An attempt succeeded, which is evidence that its host is healthy.
    #[non_exhaustive]
    AttemptSucceeded {
        /// The attempt.
        attempt: AttemptId,
        /// Where it ran.
        worker: WorkerId,
        /// That worker's host, if it is known.
        host: Option<HostName>,
    },
    /// An attempt failed. Only a [counted](super::FailureKind::Counted) failure counts against its
    /// host. For a gang this comes once all its members have stopped, and names the root cause.
    #[non_exhaustive]
    AttemptFailed {
        /// The attempt.
        attempt: AttemptId,
        /// Where it ran.
        worker: WorkerId,
        /// That worker's host, if it is known.
        host: Option<HostName>,
        /// What went wrong.
        failure: Failure,
    },
    /// A worker's data is gone, so its producers may have to run again. An application that is
    /// finishing does not pass this on.
    #[non_exhaustive]
    HoldsLost {
        /// The worker.
        worker: WorkerId,
        /// The keys that it held, in order.
        keys: Vec<String>,
    },
    /// A group was closed, cancelled or failed, and its last task has ended.
    #[non_exhaustive]
    GroupEnded {
        /// The group.
        group: GroupId,
        /// Its first failure, or else whether it or one of its tasks was cancelled.
        outcome: Outcome,
    },
    /// A group's time to [linger](super::Group::with_linger) is over, and it is released.
    #[non_exhaustive]
    GroupReleased {
        /// The group.
        group: GroupId,
        /// The workers that may have its data to clean.
        workers: Vec<WorkerId>,
    },
}

impl fmt::Display for TaskNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended { task, outcome, .. } => match outcome {
                Outcome::Succeeded => write!(f, "task {task} succeeded"),
                Outcome::Failed(error) => error.fmt(f),
                Outcome::Cancelled => write!(f, "task {task} was cancelled"),
            },
            Self::AttemptSucceeded { attempt, worker, .. } => {
                write!(f, "an attempt at task {} succeeded on worker {worker}", attempt.task())
            }
            Self::AttemptFailed { attempt, failure, .. } => {
                write!(f, "an attempt at task {} failed: {failure}", attempt.task())
            }
            Self::GroupEnded { group, outcome } => match outcome {
                Outcome::Succeeded => write!(f, "group {group} succeeded"),
                Outcome::Failed(error) => write!(f, "group {group} failed: {error}"),
                Outcome::Cancelled => write!(f, "group {group} was cancelled"),
            },
            Self::GroupReleased { group, .. } => write!(f, "group {group} was released"),
            Self::HoldsLost { worker, keys } => {
                let plural = if keys.len() == 1 { "" } else { "s" };
                write!(f, "worker {worker} lost the data of {} key{plural}", keys.len())
            }
        }
    }
}

/// The workers that one scaled profile wants now.
#[derive(Clone, Debug)]
pub struct ScalingUpdate {
    pub(super) profile: ProfileId,
    pub(super) target: u32,
    pub(super) preferences: Option<Preferences>,
    /// Whether the target is that of the profile's commands.
    pub(crate) of_commands: bool,
}

impl ScalingUpdate {
    /// The profile.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// How many workers it should have in all, those that are draining included.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// Where the missing workers should be, or `None` if that has not changed.
    pub fn preferences(&self) -> Option<&Preferences> {
        self.preferences.as_ref()
    }

    /// The [`preferences`](Self::preferences), by value.
    pub fn into_preferences(self) -> Option<Preferences> {
        self.preferences
    }
}
