//! Compares the ledger with the manager's list of containers, to find those that vanished or leaked.
//!
//! Invariant: a list counts only against containers that were entered before it was requested. One
//! that the manager has never shown must be missing twice, since its start may be on the way.

use std::time::Duration;

use super::books::Books;
use super::ledger::State;
use super::reports;
use crate::model::message::{ListId, Request, StopReason};
use crate::model::{ContainerId, Error, Exit, ExitCause, Set, Time, earliest};

/// How often a list is asked for again with nothing else to do. Some managers never answer.
const RETRIES: u32 = 2;
const SECOND_LOOK: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Reconciler {
    /// The oldest request that has no answer. A slow manager is believed as of the one it answers.
    awaited: Option<ListId>,
    next_at: Option<Time>,
}

impl Reconciler {
    pub(super) fn ask_at(&mut self, now: Time) {
        self.next_at = Some(now);
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.next_at
    }

    pub(super) fn poll_request(&mut self, books: &mut Books) -> Option<Request> {
        let now = books.now();
        let request = self.next_at.take_if(|at| *at <= now).map(|_| {
            books.count_list_request();
            let id = ListId(
                u64::from(books.ids.incarnation()) << 32
                    | u64::from(books.ledger().lists_requested()),
            );
            self.awaited.get_or_insert(id);
            Request::List(id)
        });
        // A create can arrive after its delete, so a worker that was deleted lately is looked for too.
        let ledger = books.ledger();
        let is_unanswered =
            |id: ListId| ledger.lists_requested().wrapping_sub(id.0 as u32) < RETRIES;
        let is_active = || {
            self.awaited.is_some_and(is_unanswered)
                || ledger.live() > 0
                || books.profiles.total_asked() > 0
                || ledger.first(State::Ended).is_some_and(|key| ledger[key].history.deleted)
        };
        if self.next_at.is_none() && is_active() {
            self.next_at = Some(now + books.config().reconcile_interval());
        }
        request
    }

    /// Takes in a list. Returns whether it has a container whose grant never reached us.
    pub(super) fn listed(
        &mut self,
        books: &mut Books,
        id: ListId,
        containers: &[ContainerId],
    ) -> Result<bool, Error> {
        containers.iter().try_for_each(ContainerId::check)?;
        let (request, requested) = (id.0 as u32, books.ledger().lists_requested());
        if request > requested || self.awaited.is_none_or(|oldest| id < oldest) {
            return Ok(false);
        }
        self.awaited = (request < requested).then_some(ListId(id.0 + 1));

        let ledger = books.ledger();
        let listed: Set<_> =
            containers.iter().filter_map(|container| ledger.find(container)).collect();
        // What is only kept on an offer for a gang is not known to the manager.
        let is_known =
            |key: &_| ledger[*key].history.launched || ledger[*key].history.accounted_for;
        let expected = ledger.workers().filter(is_known).chain(ledger.in_state(State::Releasing));
        let missing = expected
            .filter(|key| !listed.contains(key) && ledger[*key].history.lists_before < request);
        for key in Vec::from_iter(missing) {
            if books.ledger()[key].state() == State::Releasing {
                books.close(key, Duration::MAX);
            } else if std::mem::replace(&mut books.history_mut(key).accounted_for, true) {
                let exit =
                    Exit::new(ExitCause::Vanished).with_diagnostics("the manager does not list it");
                books.give_up(key, exit, StopReason::Failed);
            } else {
                books.history_mut(key).lists_before = requested;
                self.next_at = earliest([self.next_at, Some(books.now() + SECOND_LOOK)]);
            }
        }
        let mut any_unknown = false;
        for container in containers {
            match books.ledger().find(container) {
                Some(key) => reports::seen_again(books, key),
                None => {
                    any_unknown = true;
                    reports::release_unknown(books, container.clone());
                }
            }
        }
        Ok(any_unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::super::books::tests::{running, wanting};
    use super::*;

    #[test]
    fn a_worker_is_given_up_when_two_lists_that_should_have_it_do_not() {
        let ((mut books, profile), mut reconciler) = (wanting(1), Reconciler::default());
        let mut running_after_each_list = Vec::new();
        for round in 0..3 {
            reconciler.ask_at(Time::ZERO);
            let Some(Request::List(id)) = reconciler.poll_request(&mut books) else { panic!() };
            if round == 0 {
                running(&mut books, profile);
            }
            reconciler.listed(&mut books, id, &[]).unwrap();
            running_after_each_list.push(books.profiles[profile].running);
        }
        assert_eq!(running_after_each_list, [1, 1, 0]);
    }
}
