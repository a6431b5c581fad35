//! Workers come, hold data, drain and go.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{TaskScheduler, WorkerRef};
use crate::device::DevicePool;
use crate::model::{
    Error, Exit, ExitCause, HostId, HostName, RackName, Time, WorkerId, check_name,
};
use crate::task::fleet::{Duty, Scope, WorkerState};
use crate::task::shape::Room;
use crate::task::table::Phase;
use crate::task::{AttemptId, Failure, TaskNotice, WorkerSpec};

const REMEMBERED_WORKERS: usize = 4096;

impl TaskScheduler {
    /// Adds a worker that is ready for tasks. Adding one again changes nothing, and neither does
    /// adding one of the last 4,096 that were removed or released.
    ///
    /// # Errors
    /// The worker is malformed, or one with its id has another profile or size.
    pub fn add_worker(&mut self, now: Time, worker: WorkerSpec) -> Result<(), Error> {
        worker.check()?;
        if let Some(&at) = self.workers.get(&worker.id) {
            let known = self.worker(at);
            let same = (self.pools[at.pool].profile, known.slots) == (worker.profile, worker.slots)
                && known.room.devices.devices() == worker.devices;
            let rule = "was added before, with another profile or size";
            return if same { Ok(()) } else { Err(Error::conflict("worker", worker.id, rule)) };
        }
        if self.workers.len() >= Self::MAX_LIVE {
            let limit = format_args!("{} workers", Self::MAX_LIVE);
            return Err(Error::too_large("worker", worker.id, limit));
        }
        let WorkerSpec { id, profile, slots, millicores, host, devices, eager } = worker;
        let devices = DevicePool::new(devices)?;
        let host = host.map(|host| self.topology.add_host(&host)).transpose()?;
        let now = self.now.advance(now);
        if self.gone_set.contains(&id) {
            return Ok(());
        }
        let state = WorkerState {
            id,
            slots,
            millicores: millicores.unwrap_or(u64::from(slots) * 1000),
            host,
            rack: host.and_then(|host| self.topology.rack_of(host)),
            eager,
            room: Room { slots, devices },
            tasks: SmallVec::new(),
            holds: BTreeSet::new(),
            duty: Duty::Usable,
            used: false,
        };
        self.millicores += u128::from(state.millicores);
        let pool = self.pool_for(profile);
        let index = self.touch(pool).fleet.add(state);
        self.workers.insert(id, WorkerRef { pool, index });
        self.most_workers = self.most_workers.max(self.workers.len());
        if let Some((scaling, wait)) =
            self.pools[pool].scaling.as_mut().zip(self.config.misplaced_timeout())
        {
            scaling.newcomers.push((now + wait, id), |(_, id)| self.workers.contains_key(&id));
        }
        Ok(())
    }

    /// Says where a worker turned out to be. An unknown worker is ignored.
    ///
    /// # Errors
    /// The name is malformed.
    pub fn set_worker_host(
        &mut self,
        now: Time,
        worker: WorkerId,
        host: &HostName,
    ) -> Result<(), Error> {
        let host = self.topology.add_host(host)?;
        self.now.advance(now);
        if let Some(&at) = self.workers.get(&worker) {
            self.relocate(at, host);
        }
        Ok(())
    }

    /// Puts `host` in `rack`, or in none. Tasks whose wait for a host is over keep the racks that
    /// their hosts had then.
    ///
    /// # Errors
    /// A name is malformed.
    pub fn set_rack(
        &mut self,
        now: Time,
        host: &HostName,
        rack: Option<&RackName>,
    ) -> Result<(), Error> {
        rack.map_or(Ok(()), RackName::check)?;
        let host = self.topology.add_host(host)?;
        self.topology.set_rack(host, rack)?;
        self.now.advance(now);
        for pool in 0..self.pools.peak() as u32 {
            for index in self.pools[pool].fleet.usable(Scope::Host(host)).clone() {
                self.relocate(WorkerRef { pool, index }, host);
            }
        }
        Ok(())
    }

    fn relocate(&mut self, at: WorkerRef, host: HostId) {
        let (worker, place) = (self.worker(at), (Some(host), self.topology.rack_of(host)));
        if (worker.host, worker.rack) != place {
            self.touch(at.pool).fleet.edit(at.index, |worker| (worker.host, worker.rack) = place);
        }
    }

    /// Starts nothing more on a worker. It is released once it runs nothing and holds nothing.
    pub fn drain_worker(&mut self, now: Time, worker: WorkerId) {
        self.now.advance(now);
        let Some(&at) = self.workers.get(&worker) else {
            return;
        };
        self.retire(at);
        for task in self.worker(at).tasks.clone() {
            let attempt = self.table.entries.get(task).and_then(|entry| entry.attempt());
            if attempt.is_some_and(|attempt| attempt.phase == Phase::Unannounced) {
                self.settle(task, None);
            }
        }
    }

    /// Reports that a worker is gone. Its holds are reported lost, and its attempts fail: counted
    /// if the worker itself failed or passed a limit, free if it was preempted or released, and
    /// otherwise as [lost](crate::task::FailureKind::Lost).
    pub fn remove_worker(&mut self, now: Time, worker: WorkerId, exit: &Exit) {
        self.now.advance(now);
        let Some(&at) = self.workers.get(&worker) else {
            return self.remember_gone(worker);
        };
        self.retire(at);
        self.lose_holds(worker);
        let failure = Failure::of_exit(worker, exit);
        while let Some(&task) = self.worker(at).tasks.last() {
            self.settle(task, Some(failure.clone()));
        }
        self.touch(at.pool);
        self.forget_worker(at);
    }

    /// Removes, as vanished, each worker that no longer `exists`. Use it after a restore.
    pub fn retain_workers(&mut self, now: Time, mut exists: impl FnMut(WorkerId) -> bool) {
        let gone: Vec<_> = self.workers().filter(|&worker| !exists(worker)).collect();
        let exit = Exit::new(ExitCause::Vanished);
        gone.into_iter().for_each(|worker| self.remove_worker(now, worker, &exit));
    }

    /// Every worker that has not been removed or released.
    pub fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.pools
            .iter()
            .flat_map(|(_, pool)| pool.fleet.workers.iter().map(|(_, worker)| worker.id))
    }

    /// The attempts that hold slots on `worker`.
    pub fn attempts_on(&self, worker: WorkerId) -> impl Iterator<Item = AttemptId> {
        let tasks = self.workers.get(&worker).into_iter().flat_map(|&at| &self.worker(at).tasks);
        tasks.filter_map(|&task| Some(self.table.entries[task].attempt()?.id))
    }

    /// Records that `worker` holds data named `key`, which keeps it from being released.
    /// Several workers may hold one key.
    ///
    /// # Errors
    /// The key is empty or too long, or the worker is gone, and so is the data.
    pub fn hold(&mut self, now: Time, worker: WorkerId, key: &str) -> Result<(), Error> {
        check_name("hold key", key)?;
        let &at = self.workers.get(&worker).ok_or_else(|| Error::unknown("worker", worker))?;
        self.now.advance(now);
        let key =
            self.holders.get_key_value(key).map_or_else(|| key.into(), |(key, _)| key.clone());
        self.holders.entry(Arc::clone(&key)).or_default().insert(worker);
        let pool = self.touch(at.pool);
        pool.scaling.iter_mut().for_each(|scaling| scaling.scaler.clear_idle(worker));
        pool.fleet.workers[at.index].holds.insert(key);
        if pool.fleet.workers[at.index].duty != Duty::Usable {
            pool.fleet.edit(at.index, |worker| worker.duty = Duty::Draining);
        }
        Ok(())
    }

    /// Records that the data named `key` is no longer needed, on any worker.
    pub fn release_hold(&mut self, now: Time, key: &str) {
        self.now.advance(now);
        for worker in self.holders.remove(key).unwrap_or_default() {
            let at = self.workers[&worker];
            let fleet = &mut self.touch(at.pool).fleet;
            fleet.workers[at.index].holds.remove(key);
            fleet.holds_dropped(at.index);
        }
    }

    pub(super) fn lose_holds(&mut self, worker: WorkerId) {
        let found = self.workers.get(&worker).copied();
        let Some(at) = found.filter(|&at| !self.worker(at).holds.is_empty()) else {
            return;
        };
        let fleet = &mut self.touch(at.pool).fleet;
        let holds = mem::take(&mut fleet.workers[at.index].holds);
        fleet.holds_dropped(at.index);
        for key in &holds {
            let holders = self.holders.entry(Arc::clone(key)).or_default();
            holders.remove(&worker);
            if holders.is_empty() {
                self.holders.remove(key);
            }
        }
        let keys = holds.iter().map(|key| key.to_string()).collect();
        self.notify(TaskNotice::HoldsLost { worker, keys });
    }

    /// Makes a usable worker a draining one.
    pub(super) fn retire(&mut self, at: WorkerRef) {
        let &WorkerState { id, duty: Duty::Usable, .. } = self.worker(at) else {
            return;
        };
        let pool = self.touch(at.pool);
        pool.fleet.edit(at.index, |worker| worker.duty = Duty::Draining);
        pool.scaling.iter_mut().for_each(|scaling| scaling.scaler.clear_idle(id));
    }

    pub(super) fn forget_worker(&mut self, at: WorkerRef) {
        let worker = self.pools[at.pool].fleet.remove(at.index);
        self.workers.remove(&worker.id);
        self.millicores -= u128::from(worker.millicores);
        self.remember_gone(worker.id);
    }

    fn remember_gone(&mut self, worker: WorkerId) {
        self.gone.extend(self.gone_set.insert(worker).then_some(worker));
        if self.gone.len() > REMEMBERED_WORKERS
            && let Some(oldest) = self.gone.pop_front()
        {
            self.gone_set.remove(&oldest);
        }
    }

    pub(super) fn worker(&self, at: WorkerRef) -> &WorkerState {
        &self.pools[at.pool].fleet.workers[at.index]
    }

    pub(super) fn host_name(&self, host: Option<HostId>) -> Option<HostName> {
        host.map(|host| self.topology.name(host).clone())
    }
}
