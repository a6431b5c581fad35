//! Forgets the hosts that no longer matter. Where every worker gets a new host, that is nearly all.
//!
//! Invariant: a host is forgotten only if no task or worker has its id, since that goes to a later
//! host. A queue's line for it may stay: it has only tasks that have left.

use super::TaskScheduler;

#[inline]
pub(super) fn are_many(scheduler: &TaskScheduler) -> bool {
    scheduler.topology.is_crowded(scheduler.tasks.len() + scheduler.workers.len())
}

#[cold]
pub(super) fn forget(scheduler: &mut TaskScheduler) {
    let TaskScheduler { topology, lost_hosts, tasks, workers, gangs, pools, .. } = scheduler;
    let of_tasks = tasks.iter().flat_map(|(_, task)| {
        let failed_on = task.needs.failed_on().iter().filter_map(|site| site.host);
        task.hosts.iter().copied().chain(failed_on)
    });
    let scalings = pools.keys().filter_map(|pool| pools[pool].scaling.as_ref());
    let in_use = of_tasks
        .chain(workers.iter().filter_map(|(_, worker)| worker.host))
        .chain(gangs.iter().filter_map(|(gang, _)| gangs.cause(gang)?.site.host))
        .chain(scalings.flat_map(|it| it.copy_hosts()).flatten().copied());
    // The caller may have described a host that has a rack, so that one must be known to be lost.
    let may_go = |host| topology.rack_of(host).is_none() || lost_hosts.contains(&host);
    let unused = topology.unused(0, may_go, in_use);
    unused.iter().for_each(|host| _ = lost_hosts.remove(host));
    topology.forget(&unused);
}
