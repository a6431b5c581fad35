//! Why attempts and tasks fail.

use std::fmt;
use std::sync::Arc;

use super::TaskId;
use crate::model::{WorkerId, clip};

const MAX_MESSAGE: usize = 4096;

pub(super) fn bounded(message: &str) -> Arc<str> {
    clip(message, MAX_MESSAGE).into()
}

#[cfg(feature = "serde")]
fn read_bounded<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Arc<str>, D::Error> {
    <String as serde::Deserialize>::deserialize(from).map(|message| bounded(&message))
}

/// What a failed attempt costs its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum FailureKind {
    /// No retry could help, so the task fails.
    Fatal,
    /// It costs an attempt, and the retry goes elsewhere.
    Counted,
    /// It costs nothing, as with preemption.
    Free,
    /// The worker was lost. That costs no attempt, but losses have [their own
    /// limit](super::TaskConfig::with_max_losses). A worker that crashes while it runs only this
    /// task is not a loss: that is [`Counted`](Self::Counted).
    Lost,
    /// This other worker did not deliver its data. It counts as a loss.
    CausedBy(WorkerId),
}

/// The report of a failed attempt. The first 4 KiB of its message are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Failure {
    kind: FailureKind,
    #[cfg_attr(feature = "serde", serde(deserialize_with = "read_bounded"))]
    message: Arc<str>,
}

impl Failure {
    /// A failure that no retry could cure, such as a bad query.
    pub fn fatal(message: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Fatal, message.as_ref())
    }

    /// An ordinary failure, which costs one attempt.
    pub fn counted(message: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Counted, message.as_ref())
    }

    /// A failure that costs no attempt. The task is retried however often this happens, so the
    /// caller must set its own limit.
    pub fn free(message: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Free, message.as_ref())
    }

    /// A failure to read from `worker`, whose holds are then reported lost.
    pub fn caused_by(worker: WorkerId, message: impl AsRef<str>) -> Self {
        Self::new(FailureKind::CausedBy(worker), message.as_ref())
    }

    /// What it costs.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(super) fn new(kind: FailureKind, message: &str) -> Self {
        Self { kind, message: bounded(message) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.message)
    }
}

/// Why no worker could run a task, even if all were idle.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum UnplaceableReason {
    /// The profile has no worker.
    NoWorkers,
    /// No worker has the slots or the devices.
    TooLarge,
    /// The task has failed on every worker that is large enough. Only old snapshots have this reason:
    /// such a task is retried where it failed.
    FailedEverywhere,
    /// The workers cannot hold the whole gang at once.
    GangTooLarge,
    /// The caller said that the profile cannot be served, for this reason.
    Unservable(Arc<str>),
    /// The one worker that it must run on is not there, or takes no tasks.
    WorkerGone(WorkerId),
}

impl fmt::Display for UnplaceableReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoWorkers => f.write_str("its profile has no worker"),
            Self::TooLarge => f.write_str("no worker has the slots or devices that it needs"),
            Self::FailedEverywhere => f.write_str("it has failed on every worker that fits it"),
            Self::GangTooLarge => f.write_str("the workers cannot hold its whole gang at once"),
            Self::Unservable(reason) => write!(f, "its profile cannot be served: {reason}"),
            Self::WorkerGone(worker) => {
                write!(f, "worker {worker}, which it requires, takes no tasks")
            }
        }
    }
}

/// Why a task failed for good. Every member of a gang gets the same error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum TaskError {
    /// An attempt's failure was fatal.
    #[error("task {task} failed fatally: {message}")]
    #[non_exhaustive]
    Fatal {
        /// The task whose attempt failed.
        task: TaskId,
        /// What went wrong.
        message: Arc<str>,
    },
    /// The attempts are spent.
    #[error("task {task} failed on attempt {attempts} of {attempts}: {message}")]
    #[non_exhaustive]
    AttemptsSpent {
        /// The task whose attempt failed last.
        task: TaskId,
        /// How many attempts failed.
        attempts: u32,
        /// What went wrong the last time.
        message: Arc<str>,
    },
    /// It lost its worker or its input too often.
    #[error("task {task} reached the limit of {losses} on lost workers or inputs: {message}")]
    #[non_exhaustive]
    LostTooOften {
        /// The task that was lost last.
        task: TaskId,
        /// How often that happened.
        losses: u32,
        /// What went wrong the last time.
        message: Arc<str>,
    },
    /// It had nowhere to run until its deadline.
    #[error("task {task} can run nowhere: {reason}")]
    #[non_exhaustive]
    Unplaceable {
        /// The task, or the first of its gang.
        task: TaskId,
        /// What was in its way.
        reason: UnplaceableReason,
    },
    /// An attempt failed or was lost, and [retries](super::TaskConfig::with_retries) are off.
    #[error("task {task} failed, and is not retried: {message}")]
    #[non_exhaustive]
    NotRetried {
        /// The task whose attempt failed.
        task: TaskId,
        /// Whether that was the task's own doing, and not the loss of a worker or of an input.
        counted: bool,
        /// What went wrong.
        message: Arc<str>,
    },
}

/// How an attempt ended, for [`report`](super::TaskScheduler::report).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttemptEnd {
    /// It succeeded.
    Succeeded,
    /// It failed.
    Failed(Failure),
    /// It has stopped. If it was not told to, that is a [free](Failure::free) failure.
    Stopped,
    /// Its worker did not take it. That costs nothing, and the task looks for another worker. If the
    /// same one declines it again, the task pauses for a second.
    Declined,
}
