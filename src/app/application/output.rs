//! What an application tells the caller.

use std::fmt;

use crate::allocator::{Explanation, Notice};
use crate::app::Phase;
use crate::model::WorkerId;
use crate::task::{Assignment, AttemptId, DataLoss, Progress, TaskNotice};

/// Something that the caller must have one of its workers do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Run an attempt, and report that it [`succeeded`](super::Application::succeeded) or
    /// [`failed`](super::Application::failed).
    Start(Assignment),
    /// Stop an attempt, and report that it has [`stopped`](super::Application::stopped).
    #[non_exhaustive]
    Stop {
        /// The attempt.
        attempt: AttemptId,
        /// Where it runs.
        worker: WorkerId,
    },
    /// Stop reading some data. It comes only if it is
    /// [asked for](crate::task::TaskConfig::with_data_loss_actions).
    DataLost(DataLoss),
}

/// Something that happened. It prints as a line for a log.
///
/// The application works whether or not notices are read, and drops the oldest when thousands pile
/// up. But each task's result comes only as a [`TaskNotice::Ended`], and lost data by default only
/// as a [`TaskNotice::HoldsLost`]. If you need either, read all notices after each step.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum ApplicationNotice {
    /// News of a worker, a host or a profile.
    Allocator(Notice),
    /// News of a task.
    Task(TaskNotice),
    /// A command was bound to a container, and its launch is on the way.
    CommandLaunched(Assignment),
    /// This many notices were dropped because nobody read them.
    Missed(u64),
}

impl fmt::Display for ApplicationNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allocator(notice) => notice.fmt(f),
            Self::Task(notice) => notice.fmt(f),
            Self::CommandLaunched(start) => {
                write!(f, "task {} is launched as worker {}", start.task(), start.worker())?;
                start.host().iter().try_for_each(|host| write!(f, " on {host}"))
            }
            Self::Missed(count) => Notice::Missed(*count).fmt(f),
        }
    }
}

/// What an application is doing and waiting for. It prints as one line, and one more for each
/// profile.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ApplicationStatus {
    pub(super) phase: Phase,
    pub(super) progress: Progress,
    pub(super) profiles: Vec<Explanation>,
}

impl ApplicationStatus {
    /// Where the application is in its life.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The counts of its tasks.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// What each profile waits for, in the order of their ids.
    pub fn profiles(&self) -> &[Explanation] {
        &self.profiles
    }
}

impl fmt::Display for ApplicationStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; tasks: {}", self.phase, self.progress)?;
        self.profiles.iter().try_for_each(|profile| write!(f, "\n{profile}"))
    }
}
