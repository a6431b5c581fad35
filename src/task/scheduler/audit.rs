//! A recount of the books from the one state of each task and worker.

use std::fmt::Debug;

use super::TaskScheduler;
use crate::device::Share;
use crate::model::{Error, ErrorKind, Map};
use crate::task::fleet::{Duty, Scope, WorkerState};
use crate::task::pool::Pool;
use crate::task::queue::Queue;

fn agree<T: PartialEq + Debug>(what: &str, kept: T, counted: T) -> Result<(), Error> {
    if kept == counted {
        return Ok(());
    }
    let message = format!("the task books disagree on {what}: kept {kept:?}, counted {counted:?}");
    Err(Error::new(ErrorKind::Conflict, message))
}

impl TaskScheduler {
    /// Recounts everything, for tests. It takes time in proportion to all tasks and workers.
    ///
    /// # Errors
    /// A count or an index is wrong, or a worker is overcommitted. That is a bug in this library.
    pub fn audit(&self) -> Result<(), Error> {
        let entries = || self.table.entries.iter().map(|(_, entry)| entry);
        let running = entries().filter(|entry| entry.attempt().is_some()).count();
        agree("running tasks", self.progress.running, running as u64)?;
        agree("waiting tasks", self.progress.waiting, (entries().count() - running) as u64)?;
        agree("task ids", self.table.by_id.len(), entries().count())?;
        let astray = entries().filter(|entry| {
            entry.gang.is_none() && entry.wait().is_none() && entry.attempt().is_none()
        });
        agree("tasks that neither wait nor run", 0, astray.count())?;

        let workers = || self.pools.iter().flat_map(|(_, pool)| pool.fleet.workers.iter());
        agree("worker ids", self.workers.len(), workers().count())?;
        agree("seats", running, workers().map(|(_, worker)| worker.tasks.len()).sum())?;
        agree("cores", self.millicores, workers().map(|(_, w)| u128::from(w.millicores)).sum())?;
        let holds: usize = self.holders.values().map(|holders| holders.len()).sum();
        agree("holds", holds, workers().map(|(_, worker)| worker.holds.len()).sum())?;

        for (_, gang) in self.gangs.iter() {
            let members =
                gang.members.iter().filter_map(|&task| self.table.entries[task].attempt());
            agree("a gang's running members", gang.running as usize, members.count())?;
            agree("whether a gang waits", gang.waiting.is_some(), gang.running == 0)?;
        }
        self.pools.iter().try_for_each(|(index, pool)| self.audit_pool(index, pool))
    }

    fn audit_pool(&self, index: u32, pool: &Pool) -> Result<(), Error> {
        let entries = self.table.entries.iter().map(|(_, entry)| entry);
        let mut waiting = Map::default();
        let mut wishing = 0;
        for entry in entries.filter(|entry| entry.pool == index) {
            *waiting.entry(&entry.shape).or_insert(0) += u64::from(entry.wait().is_some());
            let in_gang = entry.gang.is_some_and(|gang| self.gangs[gang].waiting.is_some());
            let waits = in_gang || entry.wait().is_some();
            wishing += u64::from(waits && entry.wanted_hosts().next().is_some());
        }
        agree("tasks with preferences", pool.wishes.tasks, wishing)?;
        for (shape, queue) in &pool.queues {
            agree("a queue's length", queue.waiting, waiting.remove(shape).unwrap_or(0))?;
            let lined = queue.keys(Queue::ALL).filter(|&key| self.table.live()(key));
            agree("a queue's line", queue.waiting, lined.count() as u64)?;
        }
        agree("tasks in no queue", 0, waiting.values().sum())?;

        let fleet = &pool.fleet;
        let (mut busy, mut free, mut usable) = (0, 0, 0);
        for (at, worker) in fleet.workers.iter() {
            self.audit_worker(at, worker)?;
            agree("draining", fleet.draining.contains(&at), worker.duty == Duty::Draining)?;
            let serves = worker.duty == Duty::Usable;
            for scope in worker.scopes() {
                agree("usable workers", fleet.usable(scope).contains(&at), serves)?;
                agree(
                    "open workers",
                    fleet.open(scope).contains(&at),
                    serves && worker.room.slots > 0,
                )?;
            }
            if serves {
                usable += 1;
                busy += u32::from(!worker.tasks.is_empty());
                free += u64::from(worker.room.slots);
            }
        }
        let kept = (fleet.usable(Scope::Everywhere).len(), fleet.busy, fleet.free_slots);
        agree("usable workers, busy workers and free slots", kept, (usable, busy, free))
    }

    fn audit_worker(&self, index: u32, worker: &WorkerState) -> Result<(), Error> {
        let mut slots = u64::from(worker.room.slots);
        let mut parts: Vec<_> = worker.room.devices.free_parts().collect();
        for (seat, &task) in (0..).zip(&worker.tasks) {
            let entry = &self.table.entries[task];
            let attempt = entry.attempt();
            agree("a seat", Some((index, seat)), attempt.map(|held| (held.worker, held.seat)))?;
            slots += u64::from(entry.shape.slots);
            if let Some(claim) = attempt.and_then(|attempt| attempt.devices.as_ref()) {
                claim.positions().for_each(|device| parts[device] += claim.share().parts());
            }
        }
        agree("a worker's slots", worker.slots.into(), slots)?;
        agree(
            "a released worker's work",
            false,
            worker.duty == Duty::Releasing && !worker.is_idle(),
        )?;
        parts.into_iter().try_for_each(|parts| agree("a device's parts", Share::PARTS, parts))
    }
}
