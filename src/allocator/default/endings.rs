//! Every way in which a container ends. All of them pass through [`DefaultAllocator::end_worker`].

use std::time::Duration;

use super::DefaultAllocator;
use super::ledger::{Slot, State};
use crate::allocator::Notice;
use crate::failure::ExitContext;
use crate::model::message::{Request, Stop, StopReason, View};
use crate::model::{ContainerId, Error, Exit, ExitCause};

/// How often a release is sent before its container is presumed gone.
const RELEASE_TRIES: u8 = 10;

impl DefaultAllocator {
    #[inline]
    pub(super) fn exited(&mut self, container: ContainerId, exit: Exit) -> Result<(), Error> {
        let slot = match self.ledger.find(&container) {
            Some(slot) => slot,
            None => {
                container.check()?;
                // The manager may have lowered rows for a grant that will never be reported.
                self.batches.rows_in_doubt |= self.view == View::Ask;
                self.ledger.insert(container, None, self.lists_requested)
            }
        };
        self.undecided = true;
        self.end_worker(slot, exit);
        self.close(slot);
        self.ledger[slot].flags.exit_reported = true;
        self.ledger.forget_ended(self.now);
        Ok(())
    }

    pub(super) fn task_exited(&mut self, container: ContainerId, exit: Exit) -> Result<(), Error> {
        let Some(slot) = self.ledger.find(&container) else { return self.exited(container, exit) };
        self.ledger[slot].flags.task_to_blame = !matches!(
            exit.cause(),
            ExitCause::Succeeded | ExitCause::NodeLost | ExitCause::NodeFault
        );
        // After a failed launch the container may still be held.
        if matches!(exit.cause(), ExitCause::LaunchFailed | ExitCause::BadLaunchSpec)
            && self.ledger[slot].worker().is_some()
        {
            self.give_up(slot, exit, StopReason::Failed);
            return Ok(());
        }
        self.exited(container, exit)
    }

    /// Ends an entry on this side, and tells the manager to end it too.
    pub(super) fn give_up(&mut self, slot: Slot, exit: Exit, reason: StopReason) {
        match self.ledger[slot].state() {
            State::Releasing | State::Ended => {}
            State::Granted => self.give_back(slot, reason),
            State::Pending | State::Starting | State::Running => {
                let reachable = exit.cause() != ExitCause::NodeLost;
                self.end_worker(slot, exit);
                self.release(slot, reason);
                if self.view == View::Ask && self.ledger[slot].flags.launched && reachable {
                    self.stops.push_back(self.stop_order(slot));
                }
            }
        }
    }

    /// Releases a container that never had a worker.
    pub(super) fn give_back(&mut self, slot: Slot, reason: StopReason) {
        self.metrics.returned += 1;
        self.notices.push_back(Notice::Returned(self.ledger[slot].container.clone(), reason));
        if reason == StopReason::AvoidedHost
            && let Some(host) = self.ledger[slot].host()
        {
            self.steer_away_from(host);
        }
        self.release(slot, reason);
    }

    /// Releases a container that the manager has and the ledger does not.
    pub(super) fn release_stranger(&mut self, container: ContainerId) {
        container.as_worker().inspect(|worker| self.reserve_worker(*worker));
        let slot = self.ledger.insert(container, None, self.lists_requested);
        self.give_back(slot, StopReason::Unrecognised);
    }

    /// The manager has shown a container that was presumed gone.
    pub(super) fn seen_again(&mut self, slot: Slot) {
        let entry = &self.ledger[slot];
        // A create or an accept can arrive after the delete that was meant to undo it.
        let may_be_live =
            !entry.flags.exit_reported || (self.view != View::Ask && entry.releases_sent > 0);
        if entry.state() == State::Ended && may_be_live {
            self.release(slot, entry.reason);
        }
    }

    /// If the entry has a worker, takes it off the books and has its exit judged.
    #[inline]
    pub(super) fn end_worker(&mut self, slot: Slot, exit: Exit) {
        let Some(worker) = self.worker(slot) else { return };
        let class = self.class_of(slot);
        let entry = &self.ledger[slot];
        let ran_for =
            (entry.state() == State::Running).then(|| self.now.nanos().wrapping_sub(entry.started));
        match entry.state() {
            State::Pending => {
                self.take_pending(slot);
                // A withdrawn worker leaves its ask standing. Any other end uses the ask up.
                if exit.cause() != ExitCause::Released {
                    self.consume_ask(class);
                }
            }
            _ => self.count_out(slot),
        }

        let excused = self.ledger[slot].flags.task_to_blame.then(|| Exit::new(ExitCause::Released));
        let mut context =
            ExitContext::new(excused.as_ref().unwrap_or(&exit)).with_profile(worker.profile());
        if let Some(host) = worker.host() {
            context = context.with_host(host);
        }
        if let Some(nanos) = ran_for {
            context = context.with_ran_for(Duration::from_nanos(nanos));
        }
        self.update_scale();
        let verdict = self.policies.tracker.record_exit(self.now, &context);
        self.classes[class].failing |= verdict.against_application() && context.ended_early();
        self.follow_backoff(class);

        self.metrics.ended += 1;
        self.metrics.failed += u64::from(verdict.against_application());
        self.metrics.preempted += u64::from(exit.cause() == ExitCause::Preempted);
        if !matches!(exit.cause(), ExitCause::Succeeded | ExitCause::Released) {
            self.classes[class].last_exit = Some(exit.clone());
        }
        self.notices.push_back(Notice::Ended(worker, exit, verdict));
    }

    pub(super) fn release(&mut self, slot: Slot, reason: StopReason) {
        if let Some(class) = self.ledger[slot].class {
            self.classes[usize::from(class)].releasing += 1;
        }
        let entry = &mut self.ledger[slot];
        (entry.reason, entry.releases_sent) = (reason, 0);
        self.send_release(slot);
    }

    pub(super) fn send_release(&mut self, slot: Slot) {
        self.await_exit(slot);
        let entry = &mut self.ledger[slot];
        entry.releases_sent = entry.releases_sent.saturating_add(1);
        if self.view != View::Ask {
            self.requests.push_back(Request::Delete(self.stop_order(slot)));
        } else if !std::mem::replace(&mut entry.flags.release_queued, true) {
            self.batches.releases.push(entry.container.clone());
        }
    }

    fn await_exit(&mut self, slot: Slot) {
        let pause =
            (self.config.release_timeout() / RELEASE_TRIES.into()).max(Duration::from_nanos(1));
        self.ledger.advance(slot, State::Releasing, self.now + pause);
    }

    fn stop_order(&self, slot: Slot) -> Stop {
        let entry = &self.ledger[slot];
        Stop {
            container: entry.container.clone(),
            reason: entry.reason,
            host: entry.host().map(|host| self.demand.topology().name(host).clone()),
            node: entry.node().cloned(),
        }
    }

    /// Stops waiting for anything of an entry whose worker, if it had one, has been ended.
    #[inline]
    pub(super) fn close(&mut self, slot: Slot) {
        let entry = &mut self.ledger[slot];
        match (entry.state(), entry.class) {
            (State::Ended, _) => return,
            (State::Releasing, Some(class)) => self.classes[usize::from(class)].releasing -= 1,
            _ => {}
        }
        (entry.extra, entry.flags.release_queued) = (None, false);
        self.ledger.advance(slot, State::Ended, self.now + self.config.remember_ended());
    }

    pub(super) fn expire_containers(&mut self) {
        let timed_out = |cause, what: &str, after: Duration| {
            Exit::new(cause).with_diagnostics(format!("it {what} {after:?}"))
        };
        while let Some(slot) = self.first_due(State::Pending) {
            let exit = timed_out(
                ExitCause::Aborted,
                "was not placed within",
                self.config.create_timeout(),
            );
            self.give_up(slot, exit, StopReason::Failed);
        }
        while let Some(slot) = self.first_due(State::Starting) {
            let exit = timed_out(
                ExitCause::LaunchFailed,
                "did not start within",
                self.config.launch_timeout(),
            );
            self.give_up(slot, exit, StopReason::Failed);
        }
        while let Some(slot) = self.first_due(State::Running) {
            let silence = self.config.heartbeat_timeout().unwrap_or_default();
            self.give_up(
                slot,
                timed_out(ExitCause::Unresponsive, "was silent for", silence),
                StopReason::Failed,
            );
        }
        while let Some(slot) = self.first_due(State::Releasing) {
            let entry = &self.ledger[slot];
            if self.paused || entry.flags.release_queued || self.batches.last_error().is_some() {
                self.await_exit(slot);
            } else if entry.releases_sent < RELEASE_TRIES {
                self.send_release(slot);
            } else {
                self.close(slot);
            }
        }
        self.ledger.forget_ended(self.now);
    }

    #[inline]
    fn first_due(&self, state: State) -> Option<Slot> {
        self.ledger.first(state).filter(|&slot| self.ledger[slot].deadline() <= self.now)
    }

    pub(super) fn check_budget(&mut self) {
        if self.shut_down || !self.policies.tracker.is_budget_spent() {
            return;
        }
        let failures = self.policies.tracker.failures(self.now);
        let last = self.classes.iter().filter_map(|class| class.last_exit.as_ref());
        let causes: String = last.take(3).map(|exit| format!("; a worker {exit}")).collect();
        self.notices.push_back(Notice::BudgetSpent(format!(
            "{failures} container failures spent the budget{causes}"
        )));
        self.shut_down();
    }

    pub(super) fn shut_down(&mut self) {
        self.shut_down = true;
        for state in [State::Pending, State::Granted, State::Starting, State::Running] {
            while let Some(slot) = self.ledger.first(state) {
                self.give_up(slot, Exit::new(ExitCause::Released), StopReason::ShuttingDown);
            }
        }
        (0..self.classes.len()).for_each(|class| self.update_limit(class));
    }

    /// The manager has confirmed the end of the session, which ends every container.
    pub(super) fn finished(&mut self) {
        self.shut_down();
        while let Some(slot) = self.ledger.first(State::Releasing) {
            self.close(slot);
        }
        self.requests.clear();
        self.stops.clear();
        self.paused = true;
    }
}
