//! Brings what the next steps will read into the cache.
//!
//! In a large cluster each task, worker and host that is met is far from the last in its table. The
//! steps would wait for those reads one by one, whereas reads that are made together overlap.

use std::hint::black_box;

use super::{TaskScheduler, Unpolled};
use crate::task::keys::{AttemptKey, PoolKey, TaskKey, WorkerKey};
use crate::task::workers::{Scope, Worker};

/// How many starts to read ahead for at a time.
pub(super) const BATCH: usize = 32;

/// For the end of an attempt, and for the start of the task that will likely take its slot.
#[inline]
pub(super) fn for_end(scheduler: &TaskScheduler, key: AttemptKey) {
    let TaskScheduler { tasks, attempts, workers, ready, topology, .. } = scheduler;
    let (attempt, read_task) =
        (&attempts[key], |task| (tasks.sample(task), attempts.of(task).next()));
    let (pool, worker) = (attempt.worker.pool, &workers[attempt.worker]);
    black_box((read_task(attempt.task), tasks.find(attempt.id.task()), sample(worker)));
    black_box(worker.attempts.last().map(|&neighbour| attempts[neighbour].seat.position));
    if let Some(host) = worker.host {
        black_box((topology.name(host).hash_code(), workers[pool].open(Scope::Host(host)).len()));
        black_box(ready.likely_next(pool, host).map(read_task));
    }
}

pub(super) fn for_starts(scheduler: &TaskScheduler, pool: PoolKey, pairs: &[(TaskKey, WorkerKey)]) {
    let fleet = &scheduler.workers[pool];
    pairs.iter().for_each(|&(_, worker)| _ = black_box(sample(&fleet[worker])));
    for host in pairs.iter().filter_map(|&(_, worker)| fleet[worker].host) {
        black_box(fleet.open(Scope::Host(host)).len());
    }
    if let Some(scaling) = &scheduler.pools[pool].scaling {
        let idle = pairs.iter().map(|&(_, worker)| &fleet[worker]).filter(|it| it.is_idle());
        idle.for_each(|worker| _ = black_box(scaling.scaler().is_idle(worker.id)));
    }
}

/// For the next actions to be polled.
pub(super) fn for_actions(scheduler: &TaskScheduler) {
    let workers = scheduler.actions.iter().take(BATCH).filter_map(|action| match action {
        Unpolled::Start(key, _) => Some(&scheduler.workers[scheduler.attempts.get(*key)?.worker]),
        _ => None,
    });
    workers.clone().for_each(|worker| _ = black_box(sample(worker)));
    for host in workers.filter_map(|worker| worker.host) {
        black_box(scheduler.topology.name(host).hash_code());
    }
}

/// Something from each of a worker's cache lines.
#[inline]
fn sample(worker: &Worker) -> u64 {
    worker.id.number()
        ^ worker.attempts.len() as u64
        ^ u64::from(worker.room.slots)
        ^ u64::from(worker.used)
}
