//! Starts and stops the copies of slow attempts, once the ordinary work has had its turn.

use super::{TaskScheduler, space};
use crate::model::HostId;
use crate::task::attempts::StopCause;
use crate::task::keys::{PoolKey, TaskKey, WorkerKey};
use crate::task::needs::{Avoid, Needs, Site};
use crate::task::placement::Search;
use crate::task::scaling::CopyDemand;
use crate::task::tasks::Hosts;
use crate::task::workers::Scope;

/// How many other hosts are named for a copy that needs a new worker, and has no data to be near.
const HOSTS_FOR_A_COPY: usize = 8;

/// Gives copies the room that is left in a pool, or takes theirs back if tasks need it. Returns what
/// the copies that found no room ask of the scaling.
pub(super) fn bind(scheduler: &mut TaskScheduler, pool: PoolKey) -> CopyDemand {
    let mut demand = CopyDemand::default();
    let Some(stragglers) = &scheduler.stragglers else { return demand };
    let wanting = Vec::from_iter(stragglers.wanting(pool));
    let has_copies = stragglers.copies(pool).next().is_some();
    if (has_copies || !wanting.is_empty()) && startable(scheduler, pool).next().is_some() {
        // A task that passes over a free slot for now may need it later, so no copy may take it.
        let starved =
            startable(scheduler, pool).filter(|(needs, _)| !scheduler.has_room_for(pool, needs));
        let count = starved.map(|(_, count)| count).sum();
        give_way(scheduler, pool, count);
        return demand;
    }
    for original in wanting {
        let task = scheduler.attempts[original].task;
        let needs = &scheduler.tasks[task].needs;
        scheduler.groups.count_loose();
        if scheduler.graph.is_blocked(task)
            || scheduler.groups.headroom(needs.group()) < needs.slots().into()
        {
            scheduler.pools.hold_back(pool);
        } else if let Some(worker) = room_for_copy(scheduler, task) {
            scheduler.start(task, worker);
            scheduler.pools.touch(pool);
        } else if let Some(stragglers) = &mut scheduler.stragglers {
            demand.beyond_workers = demand
                .beyond_workers
                .max(stragglers.stranded_with(original, scheduler.workers[pool].len()));
            demand.sizes.push(needs.size());
            demand.hosts.push(hosts_for_copy(scheduler, task));
        }
    }
    demand
}

/// Each kind of waiting task that could take any slot of a pool, and how many of it the limits allow.
fn startable(scheduler: &TaskScheduler, pool: PoolKey) -> impl Iterator<Item = (&Needs, u64)> {
    let queues = scheduler.ready[pool].queues().iter();
    let placeable = queues.filter(|(needs, queue)| {
        queue.outlook.obstacle().is_none() && needs.required_worker().is_none()
    });
    let counts = placeable
        .map(|(needs, queue)| (needs, queue.len().min(scheduler.groups.headroom(needs.group()))));
    counts.filter(|&(_, count)| count > 0)
}

/// Stops a copy for each of the `starved` tasks, unless room is coming for them anyway.
fn give_way(scheduler: &mut TaskScheduler, pool: PoolKey, starved: u64) {
    let may_grow = scheduler.pools[pool].supply().may_grow(&scheduler.workers[pool]);
    let count = if may_grow { 0 } else { starved.saturating_sub(scheduler.attempts.superseded()) };
    let copies = scheduler.stragglers.iter().flat_map(|it| it.copies(pool));
    for copy in Vec::from_iter(copies.take(count as usize)) {
        scheduler.stop_attempt(copy, StopCause::Superseded);
    }
}

/// Where a task's attempts run.
fn sites(scheduler: &TaskScheduler, task: TaskKey) -> Vec<Site> {
    let site = |key| scheduler.workers[scheduler.attempts[key].worker].site();
    scheduler.attempts.live_of(task).map(site).collect()
}

/// The hosts on which a new worker would suit a task's copy: those with its data, or else a few
/// that differ from task to task.
fn hosts_for_copy(scheduler: &TaskScheduler, task: TaskKey) -> Hosts {
    let taken = Hosts::from_iter(sites(scheduler, task).into_iter().filter_map(|site| site.host));
    let is_other = |host: &HostId| !taken.contains(host);
    let near = Hosts::from_iter(scheduler.tasks[task].wanted_hosts().filter(is_other));
    if !near.is_empty() {
        return near;
    }
    let all = || scheduler.topology.hosts().map(|(host, _)| host);
    let (later, earlier) = (all().skip_while(is_other), all().take_while(is_other));
    later.chain(earlier).filter(is_other).take(HOSTS_FOR_A_COPY).collect()
}

/// A worker on a host where the task does not run yet: near its data if one there has room.
fn room_for_copy(scheduler: &TaskScheduler, task: TaskKey) -> Option<WorkerKey> {
    let (taken, task) = (sites(scheduler, task), &scheduler.tasks[task]);
    let space = space(&scheduler.workers, &scheduler.pools, &scheduler.config, task.pool);
    let is_elsewhere = |key: &WorkerKey| {
        let site = space.fleet[*key].site();
        taken
            .iter()
            .all(|it| site.worker != it.worker && (site.host.is_none() || site.host != it.host))
    };
    let needs = task.needs.without_wish();
    let scopes =
        task.wanted_hosts().map(|host: HostId| Scope::Host(host)).chain([Scope::Everywhere]);
    let workers = scopes.flat_map(|scope| space.fleet.open(scope).iter()).filter(is_elsewhere);
    space.first_fit(workers, Search::single(&needs, Avoid::Hosts)).map(|(worker, _)| worker)
}
