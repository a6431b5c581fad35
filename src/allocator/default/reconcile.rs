//! Compares the ledger with the manager's list of containers.

use std::time::Duration;

use super::DefaultAllocator;
use super::ledger::State;
use crate::model::message::{ListId, Request, StopReason, View};
use crate::model::{ContainerId, Error, Exit, ExitCause, Set, earliest};

/// How soon to ask again about a worker whose start may still have been on its way.
const SECOND_LOOK: Duration = Duration::from_secs(10);

impl DefaultAllocator {
    pub(super) fn request_list_if_due(&mut self) {
        if self.paused {
            return;
        }
        if self.next_list.take_if(|at| *at <= self.now).is_some() {
            self.lists_requested = self.lists_requested.wrapping_add(1);
            let id = ListId(u64::from(self.incarnation) << 32 | u64::from(self.lists_requested));
            // A slow manager may answer an earlier request, and is believed as of that one.
            self.awaited_list.get_or_insert(id);
            self.requests.push_back(Request::List(id));
        }
        if self.next_list.is_none() && (self.ledger.live() > 0 || self.metrics.counts.pending > 0) {
            self.next_list = Some(self.now + self.config.reconcile_interval());
        }
    }

    pub(super) fn listed(&mut self, id: ListId, containers: &[ContainerId]) -> Result<(), Error> {
        containers.iter().try_for_each(ContainerId::check)?;
        let request = id.0 as u32;
        if request > self.lists_requested || self.awaited_list.is_none_or(|oldest| id < oldest) {
            return Ok(());
        }
        self.awaited_list = (request < self.lists_requested).then_some(ListId(id.0 + 1));

        let listed: Set<_> =
            containers.iter().filter_map(|container| self.ledger.find(container)).collect();
        let expected = self.ledger.workers().chain(self.ledger.in_state(State::Releasing));
        let missing = expected
            .filter(|slot| !listed.contains(slot) && self.ledger[*slot].lists_before < request);
        for slot in missing.collect::<Vec<_>>() {
            let entry = &mut self.ledger[slot];
            if entry.state() == State::Releasing {
                self.close(slot);
            } else if std::mem::replace(&mut entry.flags.accounted_for, true) {
                let exit =
                    Exit::new(ExitCause::Vanished).with_diagnostics("the manager does not list it");
                self.give_up(slot, exit, StopReason::Failed);
            } else {
                entry.lists_before = self.lists_requested;
                self.next_list = earliest([self.next_list, Some(self.now + SECOND_LOOK)]);
            }
        }
        for container in containers {
            match self.ledger.find(container) {
                Some(slot) => self.seen_again(slot),
                None => {
                    // Its grant never came, but it lowered the manager's rows.
                    self.batches.rows_in_doubt |= self.view == View::Ask;
                    self.release_stranger(container.clone());
                }
            }
        }
        Ok(())
    }
}
