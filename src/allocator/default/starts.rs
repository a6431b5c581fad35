//! A worker's way from its container to running.

use std::sync::Arc;
use std::time::Duration;

use super::DefaultAllocator;
use super::ledger::{Slot, State};
use super::warm::WARM_RUN;
use crate::allocator::{Notice, Worker, WorkerState};
use crate::model::message::{Details, Grant, Launch, LaunchResult, Request, StopReason, View};
use crate::model::{ContainerId, Error, Locality, Time, WorkerId};

impl DefaultAllocator {
    #[inline]
    pub(super) fn issue_worker(&mut self) -> WorkerId {
        self.last_worker += 1;
        WorkerId::new(self.incarnation, self.last_worker)
    }

    /// A new worker id that is no known container's id either.
    pub(super) fn issue_container(&mut self, class: usize) -> (WorkerId, Slot) {
        let mut worker = self.issue_worker();
        while self.ledger.find(&worker.into()).is_some() {
            worker = self.issue_worker();
        }
        (worker, self.ledger.insert(worker.into(), Some(class), self.lists_requested))
    }

    /// Makes sure that an id from elsewhere is never issued here.
    pub(super) fn reserve_worker(&mut self, worker: WorkerId) {
        // An id near the end of the range is not one of ours, and must not use the range up.
        if worker.incarnation() >= self.incarnation && worker.number() < u64::MAX / 2 {
            self.last_worker = self.last_worker.max(worker.number());
        }
    }

    /// Makes a granted container a starting worker.
    #[inline]
    pub(super) fn begin_worker(&mut self, slot: Slot, worker: WorkerId, level: Locality) {
        self.ledger.assign(slot, worker, State::Starting, self.now + self.config.launch_timeout());
        self.ledger[slot].locality = level;
        self.metrics.placed[level as usize] += 1;
        self.consume_ask(self.class_of(slot));
        self.count_in(slot);
    }

    /// Adds a starting worker to everything that is derived from the ledger.
    #[inline]
    pub(super) fn count_in(&mut self, slot: Slot) {
        let host = self.ledger[slot].host();
        self.demand.add_worker(self.class_of(slot), host);
        self.offers.millicores += u128::from(self.size_of(slot).millicores());
        if let Some(host) = host {
            self.change_held(host, 1);
        }
    }

    /// Takes a starting or running worker out of everything that is derived from the ledger.
    #[inline]
    pub(super) fn count_out(&mut self, slot: Slot) {
        let (class, host) = (self.class_of(slot), self.ledger[slot].host());
        let running = self.ledger[slot].state() == State::Running;
        self.demand.remove_worker(class, host, running);
        self.classes[class].running -= u32::from(running);
        self.offers.millicores -= u128::from(self.size_of(slot).millicores());
        if let Some(host) = host {
            self.change_held(host, -1);
        }
    }

    /// Counts a starting worker as running.
    #[inline]
    pub(super) fn count_running(&mut self, slot: Slot) {
        let class = self.class_of(slot);
        self.demand.start_worker(class, self.ledger[slot].host());
        self.classes[class].running += 1;
    }

    #[inline]
    pub(super) fn next_launch(&mut self) -> Option<Launch> {
        while let Some(slot) = self.launches.pop_front() {
            if self.launches.len().is_multiple_of(WARM_RUN) {
                self.warm(self.launches.iter().copied().take(WARM_RUN));
            }
            // The entry may have ended since, and its slot may be another's by now.
            let entry = &self.ledger[slot];
            if entry.state() == State::Starting && !entry.flags.launched {
                return self.launch(slot);
            }
        }
        None
    }

    /// The next queued request, less the workers that have ended while it waited.
    pub(super) fn next_request(&mut self) -> Option<Request> {
        let is_live = |worker| self.ledger.find_worker(worker).is_some();
        loop {
            match self.requests.pop_front()? {
                Request::Create(create) if !is_live(create.worker) => {}
                Request::Accept { offer, mut launches } => {
                    launches.retain(|launch| is_live(launch.worker));
                    return Some(match launches.is_empty() {
                        true => Request::decline(offer, Duration::ZERO),
                        false => Request::accept(offer, launches),
                    });
                }
                request => return Some(request),
            }
        }
    }

    /// The order to start a starting worker, which from now on counts as sent.
    #[inline]
    pub(super) fn launch(&mut self, slot: Slot) -> Option<Launch> {
        let entry = &self.ledger[slot];
        let launch = Launch {
            worker: entry.worker()?,
            container: entry.container.clone(),
            profile: self.demand.at(self.class_of(slot)).shared_profile().clone(),
            host: self.demand.topology().name(entry.host()?).clone(),
            locality: entry.locality,
            resources: self.size_of(slot).clone(),
            details: entry.details().cloned(),
        };
        let entry = &mut self.ledger[slot];
        entry.flags.launched = true;
        if let Some(details) = entry.extra.as_mut().and_then(|extra| extra.details.as_mut())
            && details.secret.is_some()
        {
            *details = Arc::new(Details { secret: None, ..(**details).clone() });
        }
        Some(launch)
    }

    #[inline]
    pub(super) fn launched(&mut self, container: &ContainerId, result: LaunchResult) {
        let slot = self.ledger.find_likely_first(container, State::Starting);
        match (slot, &result) {
            (Some(slot), LaunchResult::Accepted) if self.awaits_start(slot) => {
                self.accept_start(slot)
            }
            _ => self.launch_went_wrong(slot, container, result),
        }
    }

    #[inline]
    fn awaits_start(&self, slot: Slot) -> bool {
        let entry = &self.ledger[slot];
        entry.flags.launched && matches!(entry.state(), State::Pending | State::Starting)
    }

    #[inline]
    fn accept_start(&mut self, slot: Slot) {
        self.ledger[slot].flags.accounted_for = true;
        self.start_without_host(slot);
        if !self.config.await_ready() {
            self.mark_running(slot, false);
        }
        // One start of many changes no plan, and most often brings no deadline nearer.
        self.undecided |= self.view != View::Ask
            || self.ledger.count(State::Starting) == 0
            || self.config.heartbeat_timeout().is_some()
            || self.classes[self.class_of(slot)].failing;
    }

    #[cold]
    fn launch_went_wrong(
        &mut self,
        slot: Option<Slot>,
        container: &ContainerId,
        result: LaunchResult,
    ) {
        self.undecided = true;
        let Some(slot) = slot else {
            if result == LaunchResult::Accepted && container.as_worker().is_some() {
                self.release_stranger(container.clone());
            }
            return;
        };
        match (self.ledger[slot].state(), result) {
            (State::Pending | State::Starting, LaunchResult::Refused(exit)) => {
                self.give_up(slot, exit, StopReason::Failed);
            }
            (State::Pending, LaunchResult::Unknown) => self.retry_create(slot),
            (State::Ended, LaunchResult::Accepted) => self.seen_again(slot),
            _ => {}
        }
    }

    pub(super) fn worker_is_alive(&mut self, worker: WorkerId) {
        let Some(slot) =
            self.ledger.find_worker(worker).filter(|&slot| self.ledger[slot].flags.launched)
        else {
            return;
        };
        if self.ledger[slot].state() == State::Running {
            self.ledger.advance(slot, State::Running, self.heartbeat_deadline());
        } else {
            self.start_without_host(slot);
            self.mark_running(slot, true);
        }
    }

    /// `proven` says that more is known than that the launch was acknowledged.
    #[inline]
    fn mark_running(&mut self, slot: Slot, proven: bool) {
        self.ledger.advance(slot, State::Running, self.heartbeat_deadline());
        self.ledger[slot].started = self.now.nanos();
        self.count_running(slot);
        let Some(worker) = self.worker(slot) else { return };
        let class = self.class_of(slot);
        if self.classes[class].failing {
            self.put_on_trial(class, worker.id(), proven);
        }
        self.classes[class].complaint = None;
        self.notices.push_back(Notice::Started(worker));
    }

    #[inline]
    pub(super) fn heartbeat_deadline(&self) -> Time {
        self.config.heartbeat_timeout().map_or(Time::MAX, |timeout| self.now + timeout)
    }

    /// Takes over a running container. It is kept even beyond the target or on an avoided host.
    pub(super) fn adopt(&mut self, mut grant: Grant) -> Result<(), Error> {
        let host = self.check_grant(&grant)?;
        let entered = self.ledger.find(&grant.container);
        if let Some(slot) = entered.filter(|&slot| self.ledger[slot].state() != State::Granted) {
            let container = grant.container.clone();
            if self.ledger[slot].worker().is_some() {
                // If its grant came first, the launch that is queued would be its second.
                self.ledger[slot].flags.launched = true;
                self.bound(slot, host, grant);
            }
            self.launched(&container, LaunchResult::Accepted);
            return Ok(());
        }
        if self.demand.find(grant.profile).is_none() {
            let held = |size| (0..self.classes.len()).find(|&class| self.holds(class, size));
            grant.profile = grant
                .resources()
                .and_then(held)
                .map_or(grant.profile, |class| self.classes[class].id);
        }
        let known = grant.worker().filter(|worker| self.ledger.find_worker(*worker).is_none());
        let slot = entered.unwrap_or_else(|| self.enter(grant, host));
        self.ledger[slot].flags.launched = true;
        if self.shut_down || self.ledger[slot].class.is_none() {
            self.give_back(
                slot,
                if self.shut_down { StopReason::ShuttingDown } else { StopReason::Unrecognised },
            );
            return Ok(());
        }
        let worker = known.unwrap_or_else(|| self.issue_worker());
        self.reserve_worker(worker);
        self.ledger.assign(slot, worker, State::Starting, self.now + self.config.launch_timeout());
        self.count_in(slot);
        if !self.config.await_ready() {
            self.mark_running(slot, false);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn worker(&self, slot: Slot) -> Option<Worker> {
        let entry = &self.ledger[slot];
        Some(Worker {
            id: entry.worker()?,
            container: entry.container.clone(),
            profile: self.classes[self.class_of(slot)].id,
            state: match entry.state() {
                State::Pending => WorkerState::Pending,
                State::Running => WorkerState::Running,
                _ => WorkerState::Starting,
            },
            host: entry.host().map(|host| self.demand.topology().name(host).clone()),
            locality: entry.locality,
            resources: self.size_of(slot).clone(),
            details: entry.details().cloned(),
        })
    }
}
