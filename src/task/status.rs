//! How far the work has come, and why a task waits.

use std::fmt;

use super::{AttemptId, Outcome, UnplaceableReason};
use crate::model::{Locality, Time, WorkerId};

/// What a task is doing or waiting for. It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum TaskStatus {
    /// An attempt runs.
    #[non_exhaustive]
    Running {
        /// The attempt.
        attempt: AttemptId,
        /// Where it runs.
        worker: WorkerId,
    },
    /// An attempt was told to stop, and the caller has not confirmed it.
    #[non_exhaustive]
    Stopping {
        /// The attempt.
        attempt: AttemptId,
        /// When it will count as ended anyway.
        until: Time,
    },
    /// The workers that could run it are full.
    Busy,
    /// It passes over free slots in the hope of a nearer one.
    #[non_exhaustive]
    WaitingForLocality {
        /// The farthest that it would go now.
        level: Locality,
        /// When it will go farther.
        until: Time,
    },
    /// It passes over free slots where it failed, in the hope of one elsewhere.
    #[non_exhaustive]
    AvoidingFailures {
        /// When it will take one of them after all.
        until: Time,
    },
    /// Its gang waits until there is room for every member at once.
    Assembling,
    /// Its own attempt is over, and others of its gang still run.
    WaitingForGang,
    /// It needs a worker that does not exist yet.
    #[non_exhaustive]
    Unplaceable {
        /// What is in its way.
        reason: UnplaceableReason,
        /// When it will fail, unless such a worker comes.
        until: Time,
    },
    /// It waits for the cluster to give it a worker or a container, as long as that takes.
    WaitingForWorker,
    /// It is a command that has its container, and whose process has not started.
    #[non_exhaustive]
    Starting {
        /// The attempt.
        attempt: AttemptId,
        /// Where it will run.
        worker: WorkerId,
    },
    /// It has failed or been lost more than once, and pauses before its next attempt.
    #[non_exhaustive]
    BackingOff {
        /// When it joins the line again.
        until: Time,
    },
    /// An output that it reads has not been made, or was lost and is being made again.
    WaitingForInputs,
    /// Its group or its queue holds as many slots as its limit allows.
    AtLimit,
    /// It passes over free slots in the hope of one on the worker that it prefers.
    #[non_exhaustive]
    WaitingForPreferredWorker {
        /// When it will take any.
        until: Time,
    },
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running { worker, .. } => write!(f, "running on worker {worker}"),
            Self::Stopping { until, .. } => write!(f, "stopping, until {until} at the latest"),
            Self::Busy => f.write_str("waiting: the workers that could run it are busy"),
            Self::WaitingForLocality { level, until } => {
                write!(f, "waiting for a slot on a preferred {level}, until {until}")
            }
            Self::AvoidingFailures { until } => {
                write!(f, "waiting for a slot away from where it failed, until {until}")
            }
            Self::WaitingForWorker => f.write_str("waiting for the cluster to have room"),
            Self::Starting { worker, .. } => write!(f, "starting as worker {worker}"),
            Self::BackingOff { until } => write!(f, "backing off until {until}"),
            Self::WaitingForInputs => f.write_str("waiting for its inputs"),
            Self::AtLimit => f.write_str("waiting: its group or queue is at its limit of slots"),
            Self::WaitingForPreferredWorker { until } => {
                write!(f, "waiting for a slot on its preferred worker, until {until}")
            }
            Self::Assembling => f.write_str("waiting for room for its whole gang"),
            Self::WaitingForGang => f.write_str("waiting for the rest of its gang to end"),
            Self::Unplaceable { reason, until } => {
                write!(f, "waiting for a new worker, and fails at {until}: {reason}")
            }
        }
    }
}

/// Counts of all the tasks that were ever submitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Progress {
    pub(super) waiting: u64,
    pub(super) running: u64,
    pub(super) succeeded: u64,
    pub(super) failed: u64,
    pub(super) cancelled: u64,
}

impl Progress {
    /// Tasks that have not ended and do not run. A command waits until its process has started.
    pub fn waiting(&self) -> u64 {
        self.waiting
    }

    /// Tasks that have been handed to a worker, and commands whose process runs.
    pub fn running(&self) -> u64 {
        self.running
    }

    /// Tasks that succeeded. One whose output must be made again leaves this count until it has been.
    pub fn succeeded(&self) -> u64 {
        self.succeeded
    }

    /// Tasks that failed for good.
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// Tasks that were cancelled.
    pub fn cancelled(&self) -> u64 {
        self.cancelled
    }

    /// All tasks.
    pub fn total(&self) -> u64 {
        self.waiting.saturating_add(self.running).saturating_add(self.ended())
    }

    /// Whether every task has ended.
    pub fn is_done(&self) -> bool {
        self.waiting == 0 && self.running == 0
    }

    /// The share of the tasks that have ended, from 0 to 1. With no tasks it is 1, as none is left.
    pub fn fraction(&self) -> f64 {
        if self.is_done() { 1.0 } else { self.ended() as f64 / self.total() as f64 }
    }

    pub(super) fn count(&mut self, outcome: &Outcome) {
        let count = match outcome {
            Outcome::Succeeded => &mut self.succeeded,
            Outcome::Failed(_) => &mut self.failed,
            Outcome::Cancelled => &mut self.cancelled,
        };
        *count = count.saturating_add(1);
    }

    fn ended(&self) -> u64 {
        self.succeeded.saturating_add(self.failed).saturating_add(self.cancelled)
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { waiting, running, succeeded, failed, cancelled } = self;
        write!(f, "{succeeded} succeeded, {failed} failed, {cancelled} cancelled, ")?;
        write!(f, "{running} running, {waiting} waiting")
    }
}
