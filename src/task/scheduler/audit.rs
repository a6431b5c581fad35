//! Checks the components of a scheduler against each other.

use super::TaskScheduler;
use crate::device::Share;
use crate::model::{Error, OrderedMap, agree};
use crate::task::attempts::Phase;
use crate::task::keys::{PoolKey, TaskKey, WorkerRef};
use crate::task::needs::Needs;
use crate::task::tasks::TaskEntry;
use crate::task::workers::{Duty, Scope};

pub(super) fn audit(scheduler: &TaskScheduler) -> Result<(), Error> {
    let TaskScheduler { tasks, attempts, gangs, ready, workers, pools, backoffs, .. } = scheduler;
    let in_line = |key| ready.position(key, &tasks[key]).is_some();
    let runs = |task| attempts.is_running(task);
    agree(
        "running tasks",
        attempts.running_tasks(),
        tasks
            .iter()
            .filter(|(key, _)| {
                attempts.live_of(*key).any(|it| attempts[it].phase != Phase::Launching)
            })
            .count() as u64,
    )?;
    for (key, task) in tasks.iter() {
        agree("the index of tasks", tasks.find(task.id), Some(key))?;
        let places = [in_line(key), runs(key), backoffs.get(&key).is_some()]
            .into_iter()
            .filter(|it| *it)
            .count();
        let is_blocked = scheduler.graph.is_blocked(key);
        let expected = if task.gang.is_some() || is_blocked { places.min(1) } else { 1 };
        agree("the places of a task", places, if task.is_ended { 0 } else { expected })?;
        agree("a blocked task's place in line", false, is_blocked && in_line(key))?;
        let is_kept = attempts.of(key).next().is_some() || scheduler.graph.stage_of(key).is_some();
        agree("a task that is over", false, task.is_ended && !is_kept)?;
    }
    for (key, group) in scheduler.groups.iter() {
        let is_its = |task: &TaskEntry| task.needs.group() == Some(key);
        agree(
            "a group's tasks",
            group.live.len(),
            tasks.iter().filter(|(_, it)| is_its(it) && !it.is_ended).count(),
        )?;
        let is_live = |&task: &TaskKey| tasks.is_live(task) && is_its(&tasks[task]);
        agree("a group's tasks", true, group.live.iter().all(is_live))?;
        let waits = |&(key, task): &(_, &TaskEntry)| {
            let leads = |gang| ready.gang(gang).is_some() && gangs[gang].members[0] == key;
            is_its(task) && (in_line(key) || task.gang.is_some_and(leads))
        };
        agree("a group's work in line", group.waiting, tasks.iter().filter(waits).count() as u64)?;
        agree(
            "a group's attempts",
            group.attempts as usize,
            attempts.iter().filter(|(_, it)| is_its(&tasks[it.task])).count(),
        )?;
    }
    for (key, gang) in gangs.iter() {
        agree(
            "a gang's running members",
            gang.running as usize,
            gang.members.iter().filter(|&&it| runs(it) || in_line(it)).count(),
        )?;
        let pauses = gangs.cause(key).is_some() || backoffs.get(&gang.members[0]).is_some();
        agree(
            "whether a gang is in line",
            ready.gang(key).is_some(),
            gang.running == 0 && !pauses,
        )?;
    }
    agree("worker ids", workers.len(), workers.iter().count())?;
    agree("seats", attempts.iter().count(), workers.iter().map(|(_, it)| it.attempts.len()).sum())?;
    agree(
        "cores",
        workers.millicores(),
        workers.iter().map(|(_, it)| u128::from(it.millicores)).sum(),
    )?;
    workers.iter().try_for_each(|(at, _)| audit_worker(scheduler, at))?;
    pools.keys().try_for_each(|pool| audit_pool(scheduler, pool))
}

fn audit_pool(
    TaskScheduler { tasks, ready, workers, pools, .. }: &TaskScheduler,
    pool: PoolKey,
) -> Result<(), Error> {
    let in_line = tasks.iter().filter(|&(key, task)| {
        task.pool == pool
            && (ready.position(key, task).is_some()
                || task.gang.is_some_and(|gang| ready.gang(gang).is_some()))
    });
    agree("waiting tasks", ready[pool].len(), in_line.clone().count() as u64)?;
    let with_preference = in_line.filter(|(_, task)| task.has_preference()).count();
    agree("tasks with preferences", ready[pool].with_preference(), with_preference as u64)?;
    for (needs, queue) in ready[pool].queues().iter() {
        let belongs = |own: &Needs| own == needs || own.parked().as_ref() == Some(needs);
        let lined = ready.tasks_in(queue).into_iter().filter(|&key| belongs(&tasks[key].needs));
        agree("a queue's length", queue.len(), lined.count() as u64)?;
    }
    for (needs, queue) in ready[pool].queues().calm() {
        agree("a calm queue", true, needs.may_be_calm() && queue.outlook.obstacle().is_none())?;
    }

    let mut large = OrderedMap::<Needs, u64>::default();
    for (needs, queue) in
        ready[pool].queues().iter().filter(|(it, queue)| !it.is_small() && queue.len() > 0)
    {
        *large.entry(needs.size()).or_default() += queue.len();
    }
    agree("the large tasks", ready[pool].queues().large(), &large)?;

    let fleet = &workers[pool];
    let is_open = |at: WorkerRef| at.pool == pool && fleet.open(Scope::Everywhere).contains(at.key);
    let has_room = |worker| !pools[pool].is_dirty() && workers.find(worker).is_some_and(is_open);
    agree("the resting queues", true, ready.are_rests_current(pool, has_room))?;
    let usable = || fleet.iter().map(|(_, worker)| worker).filter(|it| it.duty == Duty::Usable);
    agree("usable workers", fleet.usable(Scope::Everywhere).len(), usable().count())?;
    for (size, room) in fleet.counted_room() {
        agree(
            "the room for a size",
            room,
            usable().map(|it| u64::from(it.room.times(size, 0))).sum(),
        )?;
    }
    agree(
        "busy workers",
        fleet.busy() as usize,
        usable().filter(|it| !it.attempts.is_empty()).count(),
    )?;
    let keepers = fleet
        .draining()
        .iter()
        .filter(|&key| fleet[key].holds_data && fleet[key].attempts.is_empty());
    agree("workers that only hold data", fleet.keepers() as usize, keepers.count())?;
    agree("free slots", fleet.free_slots(), usable().map(|it| u64::from(it.room.slots)).sum())
}

fn audit_worker(
    TaskScheduler { attempts, workers, graph, .. }: &TaskScheduler,
    at: WorkerRef,
) -> Result<(), Error> {
    let (fleet, worker) = (&workers[at.pool], &workers[at]);
    agree("draining workers", fleet.draining().contains(at.key), worker.duty == Duty::Draining)?;
    agree(
        "a worker's holds",
        worker.holds_data,
        workers.holds_of(worker.id).next().is_some() || graph.has_needed_outputs(worker.id),
    )?;
    agree("a released worker's work", false, worker.duty == Duty::Releasing && !worker.is_idle())?;
    for scope in worker.scopes() {
        let serves = worker.duty == Duty::Usable;
        agree("usable workers", fleet.usable(scope).contains(at.key), serves)?;
        agree("open workers", fleet.open(scope).contains(at.key), serves && worker.room.slots > 0)?;
    }
    let (mut slots, mut parts) =
        (u64::from(worker.room.slots), Vec::from_iter(worker.room.devices.free_parts()));
    for (position, attempt) in (0..).zip(worker.attempts.iter().map(|&key| &attempts[key])) {
        agree("a seat", (attempt.worker, attempt.seat.position), (at, position))?;
        slots += u64::from(attempt.seat.slots);
        if let Some(claim) = &attempt.seat.devices {
            claim.positions().for_each(|device| parts[device] += claim.share().parts());
        }
    }
    agree("a worker's slots", u64::from(worker.slots) + u64::from(worker.overdraft), slots)?;
    parts.into_iter().try_for_each(|parts| agree("a device's parts", Share::PARTS, parts))
}
