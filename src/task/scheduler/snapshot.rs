//! From a scheduler to its snapshot, and back. A restore checks all that it reads.

use super::{TaskScheduler, Unpolled};
use crate::model::{Bytes, Error, ErrorKind, Profile};
use crate::task::attempts::{Phase, StopCause};
use crate::task::keys::{TaskKey, WorkerRef};
use crate::task::needs::Site;
use crate::task::pools::Pool;
use crate::task::stored::{
    StoredAttempt, StoredNotice, StoredPhase, StoredProfile, StoredScaling, StoredTask, StoredWork,
    StoredWorker,
};
use crate::task::tasks::{Tally, Tasks};
use crate::task::workers::Duty;
use crate::task::{Progress, Task, TaskNotice, TaskSnapshot, WorkerSpec};

pub(super) fn save(scheduler: &TaskScheduler) -> TaskSnapshot {
    let TaskScheduler { tasks, gangs, ready, topology, workers, pools, .. } = scheduler;
    let singles = tasks.iter().filter(|(_, task)| task.gang.is_none()).map(|(key, task)| {
        let ticket = ready.position(key, task).map(|position| position.ticket());
        (ticket, task.id, StoredWork::Task(Box::new(save_task(scheduler, key))))
    });
    let gangs = gangs.iter().map(|(key, gang)| {
        let members = gang.members.iter().map(|&member| save_task(scheduler, member)).collect();
        let ticket = ready.gang(key).map(|waiting| waiting.position.ticket());
        (ticket, tasks[gang.members[0]].id, StoredWork::Gang { members, fate: gang.fate.clone() })
    });
    let mut work = Vec::from_iter(singles.chain(gangs));
    work.sort_unstable_by_key(|&(ticket, id, _)| (ticket, id));

    let racks = topology.hosts().filter_map(|(id, name)| {
        Some((name.clone(), topology.rack_name(topology.rack_of(id)?)?.clone()))
    });
    let mut racks = Vec::from_iter(racks);
    racks.sort_unstable();
    let unread = scheduler.notices.iter().filter_map(|notice| match notice.clone() {
        TaskNotice::Ended { task, outcome } => Some(StoredNotice::Ended(task, outcome)),
        TaskNotice::HoldsLost { worker, keys } => Some(StoredNotice::HoldsLost(worker, keys)),
        _ => None,
    });
    let Progress { succeeded, failed, cancelled, .. } = scheduler.progress();
    TaskSnapshot {
        version: TaskSnapshot::VERSION,
        incarnation: scheduler.attempts.incarnation(),
        succeeded,
        failed,
        cancelled,
        racks,
        profiles: pools.keys().map(|pool| save_profile(&pools[pool])).collect(),
        workers: workers.iter().map(|(at, _)| save_worker(scheduler, at)).collect(),
        work: work.into_iter().map(|(.., work)| work).collect(),
        unread: unread.collect(),
    }
}

fn save_profile(pool: &Pool) -> StoredProfile {
    let scaling = pool.scaling.as_ref().map(|scaling| StoredScaling {
        config: scaling.scaler().config().clone(),
        slots: scaling.worker_size().0,
        resources: scaling.worker_size().1.clone(),
        target: scaling.scaler().settled_target(),
    });
    StoredProfile { id: pool.profile(), scaling, unservable: pool.unservable.clone() }
}

fn save_worker(scheduler: &TaskScheduler, at: WorkerRef) -> StoredWorker {
    let worker = &scheduler.workers[at];
    StoredWorker {
        id: worker.id,
        profile: scheduler.pools[at.pool].profile(),
        slots: worker.slots,
        millicores: worker.millicores,
        host: scheduler.host_name(worker.host),
        devices: worker.room.devices.devices().to_vec(),
        eager: worker.eager,
        draining: worker.duty != Duty::Usable,
        used: worker.used,
        holds: scheduler.workers.holds_of(worker.id),
    }
}

fn save_task(scheduler: &TaskScheduler, key: TaskKey) -> StoredTask {
    let attempt = scheduler.attempts.of(key).next().map(|key| {
        let attempt = &scheduler.attempts[key];
        let worker = &scheduler.workers[attempt.worker];
        StoredAttempt {
            id: attempt.id,
            worker: worker.id,
            devices: attempt
                .seat
                .devices
                .as_ref()
                .map(|claim| worker.room.devices.addresses(claim)),
            phase: match attempt.phase {
                Phase::Unannounced => StoredPhase::Unannounced,
                Phase::Started => StoredPhase::Started,
                Phase::Stopping(_) => StoredPhase::Stopping,
            },
        }
    });
    let task = &scheduler.tasks[key];
    StoredTask {
        id: task.id,
        profile: scheduler.pools[task.pool].profile(),
        priority: task.priority,
        slots: task.needs.slots(),
        hosts: task.hosts.iter().map(|&host| scheduler.topology.name(host).clone()).collect(),
        weighted: task.weighted,
        devices: task.needs.devices().cloned(),
        starts: task.tally.starts,
        failures: task.tally.failures,
        losses: task.tally.losses,
        failed_on: task
            .needs
            .failed_on()
            .iter()
            .map(|site| (site.worker, scheduler.host_name(site.host)))
            .collect(),
        attempt,
    }
}

/// Fills a new scheduler.
pub(super) fn load(scheduler: &mut TaskScheduler, snapshot: TaskSnapshot) -> Result<(), Error> {
    let TaskSnapshot { succeeded, failed, cancelled, .. } = snapshot;
    let most = succeeded.max(failed).max(cancelled);
    if most > 1 << 60 {
        return Err(Error::too_large("the count of ended tasks", most, "60 bits"));
    }
    scheduler.tasks =
        Tasks::after(Progress { succeeded, failed, cancelled, ..Progress::default() });
    for notice in snapshot.unread {
        scheduler.notices.push(match notice {
            StoredNotice::Ended(task, outcome) => TaskNotice::Ended { task, outcome },
            StoredNotice::HoldsLost(worker, keys) => TaskNotice::HoldsLost { worker, keys },
        });
    }
    snapshot
        .racks
        .iter()
        .try_for_each(|(host, rack)| scheduler.set_rack(scheduler.now, host, Some(rack)))?;
    snapshot.profiles.into_iter().try_for_each(|profile| load_profile(scheduler, profile))?;
    snapshot.workers.iter().try_for_each(|worker| load_worker(scheduler, worker))?;
    snapshot.work.into_iter().try_for_each(|work| load_work(scheduler, work))?;
    // Attempts are seated on usable workers, so the drains come last.
    for stored in &snapshot.workers {
        if let Some(at) = scheduler.workers.find(stored.id)
            && (stored.draining || (scheduler.workers[at].used && !scheduler.config.reuse()))
        {
            scheduler.retire(at);
        }
    }
    Ok(())
}

fn load_profile(scheduler: &mut TaskScheduler, stored: StoredProfile) -> Result<(), Error> {
    scheduler.set_unservable(scheduler.now, stored.id, stored.unservable.as_deref());
    let Some(StoredScaling { config, slots, resources, target }) = stored.scaling else {
        return Ok(());
    };
    let profile = Profile::new(resources).with_id(stored.id).with_slots(slots);
    scheduler.set_scaling(scheduler.now, &profile.with_overhead(Bytes::ZERO), config)?;
    let pool = scheduler.pool_for(stored.id);
    if let Some((scaling, target)) = scheduler.pools[pool].scaling.as_mut().zip(target) {
        scaling.scaler_mut().resume(target);
    }
    Ok(())
}

fn load_worker(scheduler: &mut TaskScheduler, stored: &StoredWorker) -> Result<(), Error> {
    let StoredWorker { id, profile, slots, millicores, host, devices, eager, .. } = stored.clone();
    if scheduler.workers.find(id).is_some() {
        return Err(Error::conflict("worker", id, "is listed twice"));
    }
    let now = scheduler.now;
    scheduler.add_worker(
        now,
        WorkerSpec { id, profile, slots, millicores: Some(millicores), host, devices, eager },
    )?;
    if let Some(at) = scheduler.workers.find(id).filter(|_| stored.used) {
        scheduler.workers[at.pool].mark_used(at.key);
    }
    stored.holds.iter().try_for_each(|key| scheduler.hold(now, id, key))
}

fn load_work(scheduler: &mut TaskScheduler, work: StoredWork) -> Result<(), Error> {
    match work {
        StoredWork::Task(task) => match load_task(scheduler, *task)? {
            (key, Some(attempt)) => load_attempt(scheduler, key, attempt)?,
            (key, None) => scheduler.enqueue(key),
        },
        StoredWork::Gang { members, fate } => {
            let runs = members.iter().any(|member| member.attempt.is_some());
            if members.is_empty() || (!runs && fate.is_some()) {
                return Err(Error::new(
                    ErrorKind::Stored,
                    "a gang is empty, or is over and has not ended",
                ));
            }
            let members: Vec<_> = members
                .into_iter()
                .map(|member| load_task(scheduler, member))
                .collect::<Result<_, _>>()?;
            let gang = scheduler
                .gangs
                .form(members.iter().map(|(key, _)| *key).collect(), &mut scheduler.tasks);
            for (key, attempt) in members {
                attempt.map_or(Ok(()), |attempt| load_attempt(scheduler, key, attempt))?;
            }
            match fate {
                Some(fate) => scheduler.gangs.set_fate(gang, fate),
                None if !runs => scheduler.enqueue_gang(gang),
                None => {}
            }
        }
    }
    Ok(())
}

fn load_task(
    scheduler: &mut TaskScheduler,
    stored: StoredTask,
) -> Result<(TaskKey, Option<StoredAttempt>), Error> {
    let StoredTask { id, profile, priority, slots, weighted, starts, failures, losses, .. } =
        stored;
    let devices = stored.devices.filter(|request| request.count() > 0);
    let task = Task { id, profile, priority, slots, hosts: stored.hosts.into(), weighted, devices };
    let hosts = scheduler.check_task(&task)?;
    let key = scheduler.admit(task, hosts, Tally { starts, failures, losses });
    for (worker, host) in stored.failed_on {
        let host = host.map(|host| scheduler.topology.add_host(&host)).transpose()?;
        scheduler.tasks.avoid(key, Site { worker, host });
    }
    Ok((key, stored.attempt))
}

fn load_attempt(
    scheduler: &mut TaskScheduler,
    task: TaskKey,
    stored: StoredAttempt,
) -> Result<(), Error> {
    let (entry, id) = (&scheduler.tasks[task], stored.id);
    let wrong = |rule| Error::conflict("attempt", id, rule);
    if id.task() != entry.id || id.incarnation >= scheduler.attempts.incarnation() {
        return Err(wrong("is of another task, or of a later incarnation"));
    }
    let at = scheduler.workers.find(stored.worker).filter(|at| at.pool == entry.pool);
    let at = at.ok_or_else(|| wrong("is on no worker of its profile"))?;
    if entry.needs.slots() > scheduler.workers[at].room.slots {
        return Err(wrong("overcommits its worker"));
    }
    let devices = match (entry.needs.devices(), &stored.devices) {
        (None, None) => None,
        (Some(wanted), Some(held)) if held.addresses().len() == wanted.count() as usize => Some(
            scheduler.workers[at.pool].devices_mut(at.key).claim_addresses(held, wanted.share())?,
        ),
        _ => return Err(wrong("does not hold the devices that its task needs")),
    };
    let cause = if entry.gang.is_some() { StopCause::Gang } else { StopCause::Cancelled };
    let key = scheduler.occupy(id, task, at, devices);
    match stored.phase {
        StoredPhase::Unannounced => scheduler.actions.push_back(Unpolled::Start(key, id)),
        StoredPhase::Started | StoredPhase::Stopping => scheduler.attempts.announce(key),
    }
    if stored.phase == StoredPhase::Stopping {
        scheduler.stop(task, cause);
    }
    Ok(())
}
