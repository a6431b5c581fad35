//! Attempts start, stop and end, and each end is charged to its task.

use std::mem;

use super::{Pending, TaskScheduler, WorkerRef};
use crate::device::DeviceClaim;
use crate::model::{Error, HostId, Locality, Time, check_name};
use crate::task::fleet::WorkerState;
use crate::task::table::{Attempt, Entry, Phase, State};
use crate::task::{Assignment, AttemptId, Failure, FailureKind, Outcome, TaskError, TaskNotice};

/// What follows the end of an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Retry,
    End(Outcome),
}

impl TaskScheduler {
    /// Reports that an attempt succeeded.
    pub fn succeeded(&mut self, now: Time, attempt: AttemptId) {
        self.report(now, attempt, None);
    }

    /// Reports that an attempt succeeded and left data named `key` on its worker, which then has a
    /// [`hold`](Self::hold). A late or repeated report holds nothing, and nor does one of an
    /// attempt that was told to stop.
    ///
    /// # Errors
    /// The key is empty or too long.
    pub fn succeeded_holding(
        &mut self,
        now: Time,
        attempt: AttemptId,
        key: &str,
    ) -> Result<(), Error> {
        check_name("hold key", key)?;
        let entry = self.table.by_id.get(&attempt.task()).map(|&task| &self.table.entries[task]);
        let counts = |it: &Attempt| it.id == attempt && matches!(it.phase, Phase::Started);
        let entry = entry.filter(|entry| entry.attempt().is_some_and(counts));
        if let Some(worker) = entry.and_then(|entry| self.worker_of(entry)) {
            self.hold(now, worker.id, key)?;
        }
        self.succeeded(now, attempt);
        Ok(())
    }

    /// Reports that an attempt failed.
    pub fn failed(&mut self, now: Time, attempt: AttemptId, failure: Failure) {
        self.report(now, attempt, Some(failure));
    }

    /// Confirms that an attempt has stopped, as any other report of its end does too. If it was not
    /// told to stop, this is a [free](Failure::free) failure.
    pub fn stopped(&mut self, now: Time, attempt: AttemptId) {
        self.report(now, attempt, Some(Failure::free("stopped by the host")));
    }

    fn report(&mut self, now: Time, attempt: AttemptId, failure: Option<Failure>) {
        self.now.advance(now);
        let found = self.table.by_id.get(&attempt.task()).copied();
        if let Some(task) = found.filter(|&task| self.table.is_current(task, attempt)) {
            self.settle(task, failure);
        }
    }

    /// Starts a parked task on a worker that has room for it.
    pub(super) fn start(&mut self, task: u32, worker: u32) {
        self.attempts_issued += 1;
        let entry = &self.table.entries[task];
        let id = AttemptId {
            task: entry.id,
            incarnation: self.incarnation,
            serial: self.attempts_issued,
        };
        let at = WorkerRef { pool: entry.pool, index: worker };
        let fleet = &mut self.pools[at.pool].fleet;
        fleet.redeem(&entry.shape, entry.gang);
        let devices = fleet.workers[worker].room.claim_devices(&entry.shape);
        self.occupy(task, worker, id, devices);
        self.actions.push_back(Pending::Start(task, id));
        if !self.config.reuse() {
            self.retire(at);
        }
    }

    pub(super) fn occupy(
        &mut self,
        task: u32,
        worker: u32,
        id: AttemptId,
        devices: Option<DeviceClaim>,
    ) {
        let entry = &mut self.table.entries[task];
        let pool = &mut self.pools[entry.pool];
        let seat = pool.fleet.seat(worker, task, entry.shape.slots);
        if let Some(scaling) = pool.scaling.as_mut().filter(|_| seat == 0) {
            scaling.scaler.clear_idle(pool.fleet.workers[worker].id);
        }
        let devices = devices.map(Box::new);
        entry.state =
            State::Running(Attempt { id, worker, seat, devices, phase: Phase::Unannounced });
        self.progress.waiting -= 1;
        self.progress.running += 1;
    }

    /// Hands a task's attempt to the host.
    pub(super) fn announce(&mut self, task: u32) -> Option<Assignment> {
        let entry = &mut self.table.entries[task];
        entry.attempt_mut()?.phase = Phase::Started;
        entry.starts = entry.starts.saturating_add(1);

        let entry = &self.table.entries[task];
        let (attempt, worker) = (entry.attempt()?, self.worker_of(entry)?);
        Some(Assignment {
            attempt: attempt.id,
            number: entry.starts,
            worker: worker.id,
            host: self.host_name(worker.host),
            locality: (!entry.hosts.is_empty()).then(|| self.locality(worker.host, &entry.hosts)),
            devices: attempt.devices.as_ref().map(|claim| worker.room.devices.addresses(claim)),
        })
    }

    fn locality(&self, host: Option<HostId>, preferred: &[HostId]) -> Locality {
        let rack_of = |host| self.topology.rack_of(host);
        let shares = |rack| preferred.iter().any(|&other| rack_of(other) == Some(rack));
        match host {
            Some(host) if preferred.contains(&host) => Locality::Host,
            Some(host) if rack_of(host).is_some_and(shares) => Locality::Rack,
            _ => Locality::Anywhere,
        }
    }

    pub(super) fn worker_of(&self, entry: &Entry) -> Option<&WorkerState> {
        Some(self.worker(WorkerRef { pool: entry.pool, index: entry.attempt()?.worker }))
    }

    /// Stops a task's attempt, if it has one. Returns whether the task is now off every worker.
    pub(super) fn stop(&mut self, task: u32) -> bool {
        let until = self.now + self.config.stop_timeout();
        let Some(attempt) = self.table.entries[task].attempt_mut() else {
            return true;
        };
        match attempt.phase {
            Phase::Unannounced => return self.vacate(task).is_some(),
            Phase::Started => {
                attempt.phase = Phase::StoppingUntil(until);
                let id = attempt.id;
                self.actions.push_back(Pending::Stop(task, id));
                let live = |(_, task, id)| self.table.is_current(task, id);
                self.stop_deadlines.push((until, task, id), live);
            }
            Phase::StoppingUntil(_) => {}
        }
        false
    }

    pub(super) fn expire_stops(&mut self) {
        while let Some((_, task, _)) = self.stop_deadlines.pop_if(
            |(_, task, id)| self.table.is_current(task, id),
            |(until, ..)| until <= self.now,
        ) {
            let worker = self.worker_of(&self.table.entries[task]).map(|worker| worker.id);
            self.settle(task, None);
            // The attempt may still be running there, so its slot is not to be trusted.
            worker.into_iter().for_each(|worker| self.drain_worker(self.now, worker));
        }
    }

    /// Frees what a task's attempt holds, and parks the task.
    fn vacate(&mut self, task: u32) -> Option<(AttemptId, Phase, WorkerRef)> {
        let entry = &mut self.table.entries[task];
        let State::Running(attempt) = mem::replace(&mut entry.state, State::Parked) else {
            return None;
        };
        let (at, slots) =
            (WorkerRef { pool: entry.pool, index: attempt.worker }, entry.shape.slots);
        if let Some(gang) = entry.gang {
            self.gangs[gang].running -= 1;
        }
        let devices = attempt.devices.map(|claim| *claim);
        let moved = self.touch(at.pool).fleet.vacate(at.index, attempt.seat, slots, devices);
        if let Some(moved) = moved.and_then(|moved| self.table.entries[moved].attempt_mut()) {
            moved.seat = attempt.seat;
        }
        self.progress.running -= 1;
        self.progress.waiting += 1;
        Some((attempt.id, attempt.phase, at))
    }

    /// Ends a task's attempt, which succeeded unless there is a `failure`.
    pub(super) fn settle(&mut self, task: u32, failure: Option<Failure>) {
        let Some((attempt, phase, at)) = self.vacate(task) else {
            return;
        };
        let fate = match phase {
            Phase::Unannounced => Fate::Retry,
            Phase::Started => self.judge(task, attempt, at, failure),
            Phase::StoppingUntil(_) => Fate::End(Outcome::Cancelled),
        };
        match (self.table.entries[task].gang, fate) {
            (Some(gang), fate) => self.settle_member(gang, fate),
            (None, Fate::Retry) => self.enqueue(task),
            (None, Fate::End(outcome)) => self.end(task, outcome),
        }
    }

    fn judge(
        &mut self,
        task: u32,
        attempt: AttemptId,
        at: WorkerRef,
        failure: Option<Failure>,
    ) -> Fate {
        let place = self.worker(at).place();
        let (worker, host) = (place.worker, self.host_name(place.host));
        let Some(failure) = failure else {
            self.notify(TaskNotice::AttemptSucceeded { attempt, worker, host });
            return Fate::End(Outcome::Succeeded);
        };
        self.notify(TaskNotice::AttemptFailed { attempt, worker, host, failure: failure.clone() });
        match failure.kind() {
            FailureKind::Counted => self.table.entries[task].shape.shun(place),
            FailureKind::CausedBy(other) => self.lose_holds(other),
            _ => {}
        }
        self.charge(task, &failure).map_or(Fate::Retry, |error| Fate::End(Outcome::Failed(error)))
    }

    /// Counts a failure, and returns the error if it was one too many.
    fn charge(&mut self, index: u32, failure: &Failure) -> Option<TaskError> {
        let entry = &self.table.entries[index];
        let (task, message) = (entry.id, || failure.message().into());
        let payer = entry.gang.map_or(index, |gang| self.gangs[gang].members[0]);
        let payer = &mut self.table.entries[payer];
        match failure.kind() {
            FailureKind::Free => None,
            FailureKind::Fatal => Some(TaskError::Fatal { task, message: message() }),
            FailureKind::Counted => {
                payer.failures = payer.failures.saturating_add(1);
                let attempts = payer.failures;
                (attempts >= self.config.max_attempts()).then(|| TaskError::AttemptsSpent {
                    task,
                    attempts,
                    message: message(),
                })
            }
            FailureKind::Lost | FailureKind::CausedBy(_) => {
                payer.losses = payer.losses.saturating_add(1);
                let losses = payer.losses;
                (losses >= self.config.max_losses()).then(|| TaskError::LostTooOften {
                    task,
                    losses,
                    message: message(),
                })
            }
        }
    }
}
