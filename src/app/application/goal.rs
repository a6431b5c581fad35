//! When an application is over, and with what result.
//!
//! Invariant: the first task outside any group that fails for good is the one that the result names.

use crate::model::message::FinalStatus;
use crate::task::{Progress, TaskError};

#[derive(Clone, Debug, Default)]
pub(super) struct Goal {
    fail_fast: bool,
    /// Whether the caller has said that no more tasks will come. Until then, an application with no
    /// tasks is idle and not done.
    is_complete: bool,
    first_failure: Option<String>,
}

impl Goal {
    pub(super) fn new(fail_fast: bool, is_complete: bool, first_failure: Option<String>) -> Self {
        Self { fail_fast, is_complete, first_failure }
    }

    pub(super) fn complete(&mut self) {
        self.is_complete = true;
    }

    pub(super) fn note_failure(&mut self, error: &TaskError) {
        self.first_failure.get_or_insert_with(|| error.to_string());
    }

    /// Whether all tasks have been submitted, and the first failure.
    pub(super) fn save(&self) -> (bool, Option<String>) {
        (self.is_complete, self.first_failure.clone())
    }

    /// The status and the message to finish with, or `None` if it is too early to finish.
    pub(super) fn result(&self, progress: Progress) -> Option<(FinalStatus, String)> {
        let (done, total) = (self.is_complete && progress.is_done(), progress.total());
        match &self.first_failure {
            Some(first) if done || self.fail_fast => Some((
                FinalStatus::Failed,
                format!("{} of {total} tasks failed; {first}", progress.failed()),
            )),
            // A failure in a group ends only that group, but the work was not all done.
            None if done && progress.failed() > 0 => Some((
                FinalStatus::Failed,
                format!("{} of {total} tasks failed", progress.failed()),
            )),
            None if done => {
                let rest =
                    if progress.cancelled() > 0 { ", and the rest were cancelled" } else { "" };
                Some((
                    FinalStatus::Succeeded,
                    format!("{} of {total} tasks succeeded{rest}", progress.succeeded()),
                ))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failing_fast_ends_an_application_that_may_get_more_tasks() {
        let status = |goal: Goal| goal.result(Progress::default()).map(|(status, _)| status);
        assert_eq!(status(Goal::new(false, false, Some("no".into()))), None);
        assert_eq!(status(Goal::new(true, false, Some("no".into()))), Some(FinalStatus::Failed));
        assert_eq!(status(Goal::new(true, true, None)), Some(FinalStatus::Succeeded));
    }
}
