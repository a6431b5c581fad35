//! One profile's running workers, what each is used for, and how many there should be.
//!
//! Invariant: the scaler has a worker as idle exactly if it runs nothing, holds nothing and stays.

use std::collections::BTreeMap;

use crate::model::{Error, Time, Timers, WorkerId, earliest};
use crate::task::{Backlog, Scaler, ScalingConfig};

#[derive(Clone, Copy, Debug, Default)]
struct Use {
    tasks: u32,
    is_draining: bool,
}

#[derive(Debug)]
pub(super) struct Roster {
    scaler: Scaler,
    slots: u32,
    waiting: u64,
    workers: BTreeMap<WorkerId, Use>,
    /// Until when each worker's data is needed.
    holds: Timers<WorkerId>,
    /// The tasks on the workers that stay.
    taken: u64,
    draining: u32,
    /// Draining workers that run and hold nothing.
    emptied: Vec<WorkerId>,
}

impl Roster {
    pub(super) fn new(config: ScalingConfig, slots: u32) -> Result<Self, Error> {
        let (waiting, workers, holds, taken, draining, emptied) = Default::default();
        Ok(Self {
            scaler: Scaler::new(config)?,
            slots,
            waiting,
            workers,
            holds,
            taken,
            draining,
            emptied,
        })
    }

    pub(super) fn set_config(&mut self, config: ScalingConfig) -> Result<(), Error> {
        self.scaler.set_config(config)
    }

    pub(super) fn set_waiting(&mut self, waiting: u64) {
        self.waiting = waiting;
    }

    pub(super) fn contains(&self, worker: WorkerId) -> bool {
        self.workers.contains_key(&worker)
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = WorkerId> {
        self.workers.iter().filter(|(_, it)| !it.is_draining).map(|(&worker, _)| worker)
    }

    pub(super) fn add(&mut self, now: Time, worker: WorkerId) {
        self.workers.entry(worker).or_default();
        self.change(now, worker, |_| ());
    }

    pub(super) fn remove(&mut self, now: Time, worker: WorkerId) {
        self.change(now, worker, |it| *it = Use::default());
        self.workers.remove(&worker);
        self.holds.set(worker, None);
        self.scaler.clear_idle(worker);
    }

    pub(super) fn set_tasks(&mut self, now: Time, worker: WorkerId, tasks: u32) {
        self.change(now, worker, |it| it.tasks = tasks);
    }

    pub(super) fn set_draining(&mut self, now: Time, worker: WorkerId, is_draining: bool) {
        self.change(now, worker, |it| it.is_draining = is_draining);
    }

    pub(super) fn hold(&mut self, now: Time, worker: WorkerId, until: Time) {
        self.holds.set(worker, Some(until).filter(|&until| until > now));
        self.change(now, worker, |_| ());
    }

    /// The workers to stop, which it forgets, and the target after that.
    pub(super) fn decide(&mut self, now: Time) -> (Vec<WorkerId>, u32) {
        while let Some(worker) = self.holds.pop_due(now) {
            self.change(now, worker, |_| ());
        }
        let mut unwanted = std::mem::take(&mut self.emptied);
        unwanted.retain(|&worker| self.is_empty(worker) && self.workers[&worker].is_draining);
        unwanted.iter().for_each(|&worker| self.remove(now, worker));
        self.scaler.update(now, self.backlog());
        while let Some(worker) = self.scaler.poll_release(now) {
            self.remove(now, worker);
            unwanted.push(worker);
        }
        // A draining worker counts until it ends, so its replacement comes on top of the target.
        (unwanted, self.scaler.update(now, self.backlog()).saturating_add(self.draining))
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        earliest([self.scaler.poll_timeout(), self.holds.next().filter(|&at| at < Time::MAX)])
    }

    fn backlog(&self) -> Backlog {
        let usable = self.workers.len() as u32 - self.draining;
        Backlog::new(self.waiting, self.taken).with_slots(self.slots).with_workers(usable)
    }

    fn is_empty(&self, worker: WorkerId) -> bool {
        self.workers.get(&worker).is_some_and(|it| it.tasks == 0)
            && self.holds.get(&worker).is_none()
    }

    fn change(&mut self, now: Time, worker: WorkerId, change: impl FnOnce(&mut Use)) {
        let Some(used) = self.workers.get_mut(&worker) else { return };
        let before = *used;
        change(used);
        let (after, taken) =
            (*used, |it: Use| if it.is_draining { 0 } else { u64::from(it.tasks) });
        self.taken = self.taken - taken(before) + taken(after);
        self.draining =
            self.draining - u32::from(before.is_draining) + u32::from(after.is_draining);
        match (self.is_empty(worker), after.is_draining) {
            (true, false) => self.scaler.set_idle(now, worker),
            (is_empty, _) => {
                self.scaler.clear_idle(worker);
                self.emptied.extend(is_empty.then_some(worker));
            }
        }
    }
}
