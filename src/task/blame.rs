//! What the end of a worker or of a gang means for the tasks that it concerns.

use std::cmp::Ordering;

use super::needs::Site;
use super::{AttemptId, Failure, FailureKind};
use crate::model::{Exit, ExitCause, HostName, Time, WorkerId};

/// How an attempt ended.
#[derive(Clone, Debug)]
pub(super) enum Ending {
    Succeeded,
    Failed(Failure),
    /// It was ended on purpose, which says nothing of why a gang failed.
    Stopped(Failure),
    /// It never began.
    Withdrawn,
}

impl Ending {
    /// For the attempts on a worker that has ended. With several tasks it was `shared`, and a crash
    /// cannot be laid on any one of them.
    pub(super) fn of_worker(worker: WorkerId, exit: &Exit, shared: bool) -> Self {
        let kind = match exit.cause() {
            ExitCause::Preempted | ExitCause::Released => FailureKind::Free,
            _ if is_crash(exit) && !shared => FailureKind::Counted,
            _ => FailureKind::Lost,
        };
        let failure = Failure::new(kind, &format!("worker {worker} {exit}"));
        match exit.cause() {
            ExitCause::Released => Self::Stopped(failure),
            _ => Self::Failed(failure),
        }
    }

    /// For a command whose container has ended, after its process had `started` or before.
    pub(super) fn of_command(
        worker: WorkerId,
        host: Option<&HostName>,
        exit: &Exit,
        started: bool,
    ) -> Self {
        use ExitCause::{Aborted, NodeLost, Succeeded, Vanished};
        let on = host.map(|host| format!(" on {host}")).unwrap_or_default();
        match exit.cause() {
            Succeeded => Self::Succeeded,
            cause if cause.is_the_programs() => {
                Self::Failed(Failure::counted(format!("its command{on} {exit}")))
            }
            Aborted | NodeLost | Vanished if !started => {
                Self::Failed(Failure::free(format!("its container{on} {exit}")))
            }
            _ => Self::of_worker(worker, exit, false),
        }
    }

    /// The same end, on a worker that had been given notice.
    pub(super) fn after_notice(self) -> Self {
        match self {
            Self::Failed(failure)
                if matches!(failure.kind(), FailureKind::Counted | FailureKind::Lost) =>
            {
                Self::Failed(Failure::free(failure.message()))
            }
            other => other,
        }
    }
}

/// Whether a task may have brought the worker down.
pub(super) fn is_crash(exit: &Exit) -> bool {
    matches!(exit.cause(), ExitCause::Failed | ExitCause::LimitExceeded | ExitCause::BadLaunchSpec)
}

/// A failed attempt that has yet to be charged.
#[derive(Clone, Debug)]
pub(super) struct Setback {
    pub(super) attempt: AttemptId,
    pub(super) site: Site,
    pub(super) began: Time,
    pub(super) failure: Failure,
}

impl Setback {
    /// Which of two failures in a gang is nearer to the root cause. The members depend on each
    /// other, so when the cluster takes one, the errors of the rest follow from that.
    pub(super) fn cmp_as_cause(
        &self,
        other: &Self,
        is_member: impl Fn(WorkerId) -> bool,
    ) -> Ordering {
        let weight = |setback: &Self| match setback.failure.kind() {
            FailureKind::CausedBy(worker) if is_member(worker) => 0,
            FailureKind::Counted => 1,
            FailureKind::Fatal => 2,
            FailureKind::Lost | FailureKind::CausedBy(_) => 3,
            FailureKind::Free => 4,
        };
        weight(self).cmp(&weight(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(ending: Ending) -> Option<FailureKind> {
        if let Ending::Failed(failure) = ending { Some(failure.kind()) } else { None }
    }

    #[test]
    fn a_crash_counts_only_against_a_task_that_was_alone_and_had_no_notice() {
        let crash = |shared| Ending::of_worker(WorkerId::new(0, 1), &Exit::from_code(137), shared);
        assert_eq!(kind(crash(false)), Some(FailureKind::Counted));
        assert_eq!(kind(crash(true)), Some(FailureKind::Lost));
        assert_eq!(kind(crash(false).after_notice()), Some(FailureKind::Free));
    }

    #[test]
    fn a_command_loses_nothing_with_a_container_in_which_it_never_ran() {
        let lost = |started| {
            Ending::of_command(WorkerId::new(0, 1), None, &Exit::new(ExitCause::NodeLost), started)
        };
        assert_eq!(
            [kind(lost(false)), kind(lost(true))],
            [Some(FailureKind::Free), Some(FailureKind::Lost)]
        );
    }
}
