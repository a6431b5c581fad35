//! From a scheduler to its snapshot, and back. A restore checks all that it reads.

use std::mem::take;
use std::sync::Arc;

use super::{TaskScheduler, Unpolled, queries, stored_queries};
use crate::model::launch::LaunchSpec;
use crate::model::{
    Bytes, Error, ErrorKind, Map, OrderedSet, Profile, ProfileId, Set, Time, check_name,
};
use crate::task::attempts::{Phase, SUPERSEDED, StopCause};
use crate::task::blame::Setback;
use crate::task::gangs::Fate;
use crate::task::ids::Stamp;
use crate::task::keys::{AttemptKey, GangKey, StageKey, TaskKey, WorkerRef};
use crate::task::needs::{Isolation, Site, Wish};
use crate::task::pools::{Pool, PoolKind};
use crate::task::stored::{
    Span, StoredAttempt, StoredNotice, StoredPhase, StoredProfile, StoredScaling, StoredSetback,
    StoredTask, StoredTies, StoredWork, StoredWorker,
};
use crate::task::tasks::{Tally, Tasks};
use crate::task::workers::DrainReason;
use crate::task::{
    DataLoss, Failure, Outcome, Progress, Task, TaskId, TaskNotice, TaskSnapshot, WorkerSpec,
};

/// The tasks that a snapshot has. A gang is among them whole or not at all.
#[derive(Default)]
pub(super) struct Extent {
    tasks: Vec<TaskKey>,
    gangs: OrderedSet<GangKey>,
    /// Those whose launch specs it has too.
    with_specs: Vec<TaskKey>,
    /// Those that are of stages, in the order in which they were submitted.
    by_stage: Map<StageKey, Vec<TaskKey>>,
}

impl Extent {
    pub(super) fn whole(TaskScheduler { tasks, gangs, graph, groups, .. }: &TaskScheduler) -> Self {
        let tasks = Vec::from_iter(tasks.iter().map(|(key, _)| key));
        let stages = groups.iter().flat_map(|(group, _)| graph.stages_of(group));
        let by_stage = stages.map(|stage| (stage, graph.stage(stage).tasks.clone())).collect();
        Self {
            with_specs: tasks.clone(),
            tasks,
            gangs: gangs.iter().map(|(key, _)| key).collect(),
            by_stage,
        }
    }

    /// Those of `changed` that are still there. A spec never changes, so only a new task needs its own.
    pub(super) fn of(
        TaskScheduler { tasks, gangs, graph, .. }: &TaskScheduler,
        changed: &[(TaskId, bool)],
    ) -> Self {
        let mut extent = Self::default();
        for (key, is_new) in
            changed.iter().filter_map(|&(id, is_new)| Some((tasks.find(id)?, is_new)))
        {
            match tasks[key].gang {
                Some(gang) if extent.gangs.insert(gang) => {
                    extent.tasks.extend(&gangs[gang].members)
                }
                Some(_) => {}
                None => extent.tasks.push(key),
            }
            extent.with_specs.extend(is_new.then_some(key));
            graph
                .stage_of(key)
                .into_iter()
                .for_each(|stage| extent.by_stage.entry(stage).or_default().push(key));
        }
        extent
    }
}

pub(super) fn save(scheduler: &TaskScheduler, now: Time, extent: &Extent) -> TaskSnapshot {
    let TaskScheduler { tasks, gangs, ready, topology, workers, pools, .. } = scheduler;
    let saved = || extent.tasks.iter().map(|&key| (key, &tasks[key]));
    let singles = saved().filter(|(_, task)| task.gang.is_none()).map(|(key, task)| {
        let ticket = ready.position(key, task).map(|position| position.ticket());
        (ticket, task.id, StoredWork::Task(Box::new(save_task(scheduler, key))))
    });
    let setbacks =
        extent.gangs.iter().filter_map(|&key| gangs.cause(key)).map(|cause| StoredSetback {
            attempt: cause.attempt,
            worker: cause.site.worker,
            host: scheduler.host_name(cause.site.host),
            kind: cause.failure.kind().into(),
            message: cause.failure.message().into(),
        });
    let setbacks = setbacks.collect();
    let gangs = extent.gangs.iter().map(|&key| {
        let gang = &gangs[key];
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
    let commands = extent
        .with_specs
        .iter()
        .filter_map(|&key| Some((tasks[key].id, scheduler.commands.spec(key)?.clone())));
    let stragglers =
        saved().filter(|&(key, task)| task.gang.is_some() && ready.position(key, task).is_some());
    let suspects =
        saved().map(|(_, task)| task).filter(|task| task.needs.isolation() != Isolation::None);
    let drained = workers.iter().filter(|(_, worker)| worker.drains_for(DrainReason::Requested));
    let holds = workers.iter().flat_map(|(_, worker)| workers.holds_of(worker.id));
    let Progress { succeeded, failed, cancelled, .. } = scheduler.progress();
    let mut snapshot = TaskSnapshot {
        version: TaskSnapshot::VERSION,
        incarnation: scheduler.attempts.incarnation(),
        succeeded,
        failed,
        cancelled,
        racks,
        profiles: pools
            .keys()
            .map(|pool| &pools[pool])
            .filter(|pool| !pool.has_commands())
            .map(save_profile)
            .collect(),
        workers: workers.iter().map(|(at, _)| save_worker(scheduler, at)).collect(),
        work: work.into_iter().map(|(.., work)| work).collect(),
        unread: Vec::new(),
        commands: commands.collect(),
        stragglers: stragglers.map(|(_, task)| task.id).collect(),
        suspects: suspects
            .map(|task| (task.id, task.needs.isolation() == Isolation::Alone))
            .collect(),
        setbacks,
        drained: drained.map(|(_, worker)| worker.id).collect(),
        hold_stamps: holds.map(|(_, stamp)| *stamp).collect(),
        queues: stored_queries::save_queues(scheduler),
        groups: stored_queries::save_groups(scheduler, now, &extent.by_stage),
        ties: saved().filter_map(|(key, _)| save_ties(scheduler, key)).collect(),
        resized: workers
            .iter()
            .filter(|(_, it)| it.is_resized)
            .map(|(_, it)| (it.id, it.slots))
            .collect(),
        hold_expiries: scheduler
            .hold_expiries
            .iter()
            .map(|(key, at)| (key.clone(), Span::until(at, now)))
            .collect(),
        removed_profiles: pools
            .keys()
            .map(|pool| &pools[pool])
            .filter(|it| it.is_removed)
            .map(Pool::profile)
            .collect(),
        losses: scheduler
            .losses
            .iter()
            .cloned()
            .map(|it| (it.worker, it.keys, it.outputs))
            .collect(),
        last_loss: scheduler.graph.last_loss(),
    };
    snapshot.ties.sort_unstable_by_key(|ties| ties.task);
    snapshot.commands.sort_unstable_by_key(|(task, _)| *task);
    snapshot.stragglers.sort_unstable();
    snapshot.suspects.sort_unstable();
    snapshot.setbacks.sort_unstable_by_key(|setback: &StoredSetback| setback.attempt);
    snapshot.add_unread(scheduler.notices.iter());
    snapshot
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
        slots: worker.slots + worker.overdraft,
        millicores: worker.millicores,
        host: scheduler.host_name(worker.host),
        devices: worker.room.devices.devices().to_vec(),
        eager: worker.eager,
        draining: worker.drains_for(DrainReason::Retired),
        used: worker.used,
        holds: scheduler.workers.holds_of(worker.id).map(|(key, _)| key.clone()).collect(),
    }
}

fn save_attempt(scheduler: &TaskScheduler, key: AttemptKey) -> StoredAttempt {
    let attempt = &scheduler.attempts[key];
    let worker = &scheduler.workers[attempt.worker];
    StoredAttempt {
        id: attempt.id,
        worker: worker.id,
        devices: attempt.seat.devices.as_ref().map(|claim| worker.room.devices.addresses(claim)),
        phase: match attempt.phase {
            Phase::Unannounced => StoredPhase::Unannounced,
            Phase::Launching | Phase::Started => StoredPhase::Started,
            Phase::Stopping(_) => StoredPhase::Stopping,
        },
    }
}

fn save_ties(scheduler: &TaskScheduler, key: TaskKey) -> Option<StoredTies> {
    let (task, attempts) = (&scheduler.tasks[key], &scheduler.attempts);
    let mut others =
        Vec::from_iter(attempts.of(key).filter(|&it| Some(it) != attempts.live_of(key).last()));
    others.reverse();
    if others.is_empty() && task.needs.group().is_none() && task.needs.wish().is_none() {
        return None;
    }
    let wish = |is_required| {
        task.needs.wish().filter(|it| it.is_required == is_required).map(|it| it.worker)
    };
    let save = |is_superseded| {
        let keys = others.iter().filter(|&&it| (attempts[it].phase == SUPERSEDED) == is_superseded);
        keys.map(|&it| save_attempt(scheduler, it)).collect()
    };
    Some(StoredTies {
        task: task.id,
        group: task.needs.group().map(|group| scheduler.groups[group].spec.id),
        preferred_worker: wish(false),
        required_worker: wish(true),
        ended: task.is_ended,
        copies: save(false),
        superseded: save(true),
    })
}

fn save_task(scheduler: &TaskScheduler, key: TaskKey) -> StoredTask {
    let attempt = scheduler.attempts.live_of(key).last().map(|key| save_attempt(scheduler, key));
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

/// What a snapshot has on its tasks beside the tasks themselves. Each entry is taken as it is used.
struct Annex {
    specs: Map<TaskId, Arc<LaunchSpec>>,
    stragglers: Set<TaskId>,
    suspects: Map<TaskId, bool>,
    setbacks: Map<TaskId, StoredSetback>,
    ties: Map<TaskId, StoredTies>,
}

/// Fills a new scheduler.
pub(super) fn load(scheduler: &mut TaskScheduler, mut snapshot: TaskSnapshot) -> Result<(), Error> {
    // Without an application nobody would run the commands, so they are tasks like any other.
    if scheduler.orders.is_none() {
        snapshot.commands.clear();
    }
    // Attempts are watched once their stages are known.
    let stragglers_after = scheduler.stragglers.take();
    let mut annex = Annex {
        ties: take(&mut snapshot.ties).into_iter().map(|it| (it.task, it)).collect(),
        specs: take(&mut snapshot.commands).into_iter().collect(),
        stragglers: take(&mut snapshot.stragglers).into_iter().collect(),
        suspects: take(&mut snapshot.suspects).into_iter().collect(),
        setbacks: take(&mut snapshot.setbacks)
            .into_iter()
            .map(|it| (it.attempt.task(), it))
            .collect(),
    };
    let containers = snapshot.placed().filter(|(task, _)| annex.specs.contains_key(task));
    let containers = Set::from_iter(containers.map(|(_, worker)| worker));
    let TaskSnapshot { succeeded, failed, cancelled, .. } = snapshot;
    let most = succeeded.max(failed).max(cancelled);
    if most > 1 << 60 {
        return Err(Error::too_large("the count of ended tasks", most, "60 bits"));
    }
    scheduler.tasks =
        Tasks::after(Progress { succeeded, failed, cancelled, ..Progress::default() });
    for notice in snapshot.unread {
        scheduler.notices.push(match notice {
            StoredNotice::Ended(task, outcome) => TaskNotice::Ended { task, outcome, group: None },
            StoredNotice::EndedInGroup(task, outcome, group) => {
                TaskNotice::Ended { task, outcome, group: Some(group) }
            }
            StoredNotice::GroupEnded(group, outcome) => TaskNotice::GroupEnded { group, outcome },
            StoredNotice::GroupReleased(group, workers) => {
                TaskNotice::GroupReleased { group, workers }
            }
            StoredNotice::HoldsLost(worker, keys) => TaskNotice::HoldsLost { worker, keys },
        });
    }
    snapshot
        .racks
        .iter()
        .try_for_each(|(host, rack)| scheduler.set_rack(scheduler.now, host, Some(rack)))?;
    snapshot.profiles.into_iter().try_for_each(|profile| load_profile(scheduler, profile))?;
    let mut stamps = snapshot.hold_stamps.into_iter();
    for worker in &snapshot.workers {
        let kind =
            if containers.contains(&worker.id) { PoolKind::Commands } else { PoolKind::Workers };
        load_worker(scheduler, worker, kind, &mut stamps)?;
    }
    stored_queries::load_queues(scheduler, snapshot.queues)?;
    snapshot.groups.iter().try_for_each(|group| stored_queries::open_group(scheduler, group))?;
    snapshot.work.into_iter().try_for_each(|work| load_work(scheduler, work, &mut annex))?;
    snapshot
        .groups
        .into_iter()
        .try_for_each(|group| stored_queries::load_group(scheduler, group))?;
    scheduler.graph.set_last_loss(snapshot.last_loss);
    for key in Vec::from_iter(scheduler.tasks.iter().map(|(key, _)| key)) {
        scheduler.forget_if_over(key);
    }
    scheduler.watch_all(stragglers_after);
    for (worker, slots) in snapshot.resized {
        scheduler.set_worker_slots(scheduler.now, worker, slots)?;
    }
    for (key, left) in snapshot.hold_expiries {
        scheduler.release_hold_after(scheduler.now, &key, left.0);
    }
    for profile in snapshot.removed_profiles {
        let pool = scheduler.pool_for(profile, PoolKind::Workers);
        scheduler.pools[pool].is_removed = true;
    }
    scheduler.losses = snapshot
        .losses
        .into_iter()
        .map(|(worker, keys, outputs)| DataLoss { worker, keys, outputs })
        .collect();
    let Annex { specs, stragglers, suspects, setbacks, ties } = annex;
    if let Some(task) = specs
        .keys()
        .chain(&stragglers)
        .chain(suspects.keys())
        .chain(setbacks.keys())
        .chain(ties.keys())
        .min()
    {
        return Err(Error::conflict(
            "task",
            task,
            "is named, and is not there or not of that kind",
        ));
    }
    // Attempts are seated on usable workers, so the drains come last.
    for stored in &snapshot.workers {
        if let Some(at) = scheduler.workers.find(stored.id)
            && (stored.draining
                || containers.contains(&stored.id)
                || (stored.used && !scheduler.config.reuse()))
        {
            scheduler.retire(at);
        }
    }
    snapshot.drained.into_iter().for_each(|worker| scheduler.drain_worker(scheduler.now, worker));
    queries::follow_up(scheduler);
    Ok(())
}

fn load_profile(scheduler: &mut TaskScheduler, stored: StoredProfile) -> Result<(), Error> {
    if let Some(scaling) = stored.scaling {
        load_scaling(scheduler, stored.id, scaling)?;
    }
    scheduler.set_unservable(scheduler.now, stored.id, stored.unservable.as_deref());
    Ok(())
}

fn load_scaling(
    scheduler: &mut TaskScheduler,
    id: ProfileId,
    stored: StoredScaling,
) -> Result<(), Error> {
    let StoredScaling { config, slots, resources, target } = stored;
    let profile = Profile::new(resources).with_id(id).with_slots(slots);
    scheduler.set_scaling(scheduler.now, &profile.with_overhead(Bytes::ZERO), config)?;
    // Commands do not ramp up again, or those that are pending would lose their places.
    for (kind, target) in [(PoolKind::Workers, target), (PoolKind::Commands, Some(u32::MAX))] {
        let scaling =
            scheduler.pools.find(id, kind).and_then(|pool| scheduler.pools[pool].scaling.as_mut());
        if let Some((scaling, target)) = scaling.zip(target) {
            scaling.scaler_mut().resume(target);
        }
    }
    Ok(())
}

fn load_worker(
    scheduler: &mut TaskScheduler,
    stored: &StoredWorker,
    kind: PoolKind,
    stamps: &mut impl Iterator<Item = Stamp>,
) -> Result<(), Error> {
    let StoredWorker { id, profile, slots, millicores, host, devices, eager, .. } = stored.clone();
    if scheduler.workers.find(id).is_some() {
        return Err(Error::conflict("worker", id, "is listed twice"));
    }
    let spec =
        WorkerSpec { id, profile, slots, millicores: Some(millicores), host, devices, eager };
    scheduler.add_to_pool(scheduler.now, spec, kind)?;
    let at = scheduler.workers.find(id).ok_or_else(|| Error::unknown("worker", id))?;
    if stored.used {
        scheduler.workers[at.pool].mark_used(at.key);
        scheduler.workers[at.pool].mark_proven(at.key);
    }
    for key in &stored.holds {
        check_name("hold key", key)?;
        // Version 1 has no stamps, and its holds count as older than every attempt.
        scheduler.workers.hold(at, key, stamps.next().unwrap_or_default());
    }
    Ok(())
}

fn load_work(
    scheduler: &mut TaskScheduler,
    work: StoredWork,
    annex: &mut Annex,
) -> Result<(), Error> {
    match work {
        StoredWork::Task(task) => load_single(scheduler, *task, annex)?,
        StoredWork::Gang { members, fate } => load_gang(scheduler, members, fate, annex)?,
    }
    Ok(())
}

fn load_single(
    scheduler: &mut TaskScheduler,
    stored: StoredTask,
    annex: &mut Annex,
) -> Result<(), Error> {
    let id = stored.id;
    let more = annex
        .ties
        .get_mut(&id)
        .map(|it| (it.ended, take(&mut it.superseded), take(&mut it.copies)));
    let ((is_ended, superseded, copies), (key, attempt)) =
        (more.unwrap_or_default(), load_task(scheduler, stored, annex)?);
    let live = Vec::from_iter(attempt.into_iter().chain(copies));
    let is_cancelled = live.iter().any(|attempt| attempt.phase == StoredPhase::Stopping);
    if (is_ended && !live.is_empty())
        || (scheduler.is_command(key) && (is_ended || !superseded.is_empty() || live.len() > 1))
    {
        return Err(Error::conflict("task", id, "has attempts that it cannot have"));
    }
    for attempt in superseded {
        load_attempt(scheduler, key, StoredAttempt { phase: StoredPhase::Started, ..attempt })?;
        scheduler.stop(key, StopCause::Superseded);
    }
    if is_ended {
        scheduler.tasks.end(key, None);
        // The group's counts are set afterwards.
        scheduler.tasks[key]
            .needs
            .group()
            .into_iter()
            .for_each(|it| scheduler.groups.end_task(it, key, &Outcome::Succeeded));
    } else if live.is_empty() {
        scheduler.enqueue(key);
    }
    live.into_iter().try_for_each(|attempt| load_attempt(scheduler, key, attempt))?;
    if is_cancelled {
        scheduler.give_up(key, Outcome::Cancelled);
    }
    Ok(())
}

fn load_gang(
    scheduler: &mut TaskScheduler,
    members: Vec<StoredTask>,
    fate: Option<Fate>,
    annex: &mut Annex,
) -> Result<(), Error> {
    let damaged = |rule| Err(Error::new(ErrorKind::Stored, format!("a gang {rule}")));
    let setback = members.iter().find_map(|member| annex.setbacks.remove(&member.id));
    let members: Vec<_> = members
        .into_iter()
        .map(|member| load_task(scheduler, member, annex))
        .collect::<Result<_, _>>()?;
    let Some(commands) = members.first().map(|(key, _)| scheduler.is_command(*key)) else {
        return damaged("is empty");
    };
    if members.iter().any(|(key, _)| scheduler.is_command(*key) != commands) {
        return damaged("has both commands and tasks");
    }
    let gang =
        scheduler.gangs.form(members.iter().map(|(key, _)| *key).collect(), &mut scheduler.tasks);
    let mut stragglers = Vec::new();
    for (key, attempt) in members {
        match attempt {
            Some(attempt) => load_attempt(scheduler, key, attempt)?,
            None if fate.is_none() && annex.stragglers.remove(&scheduler.tasks[key].id) => {
                stragglers.push(key)
            }
            None => {}
        }
    }
    for &key in &stragglers {
        scheduler.enqueue(key);
    }
    let runs = scheduler.gangs[gang].running > 0;
    match (fate, setback) {
        (Some(Fate::Retry), Some(StoredSetback { attempt, worker, host, kind, message })) => {
            let site = Site {
                worker,
                host: host.map(|host| scheduler.topology.add_host(&host)).transpose()?,
            };
            let failure = Failure::new(kind.into(), &message);
            scheduler.gangs.set_fate(gang, Fate::Retry);
            scheduler.blame_gang(gang, Setback { attempt, site, began: scheduler.now, failure });
            scheduler.touch_gang(gang);
        }
        (_, Some(_)) => return damaged("has failed and is not being stopped"),
        (Some(_), None) if !runs => return damaged("is over and has not ended"),
        (Some(fate), None) => scheduler.gangs.set_fate(gang, fate),
        (None, None) if !runs => scheduler.enqueue_gang(gang),
        (None, None) => {}
    }
    Ok(())
}

fn load_task(
    scheduler: &mut TaskScheduler,
    stored: StoredTask,
    annex: &mut Annex,
) -> Result<(TaskKey, Option<StoredAttempt>), Error> {
    let StoredTask { id, profile, priority, slots, weighted, starts, failures, losses, .. } =
        stored;
    let devices = stored.devices.filter(|request| request.count() > 0);
    let ties = annex.ties.remove(&id);
    let wish = ties.as_ref().and_then(|it| {
        let worker = it.required_worker.or(it.preferred_worker)?;
        Some(Arc::new(Wish { worker, is_required: it.required_worker.is_some() }))
    });
    let (hosts, group) = (stored.hosts.into(), ties.and_then(|it| it.group));
    let task =
        Task { id, profile, priority, slots, hosts, weighted, devices, group, wish, inputs: None };
    let hosts = scheduler.check_task(&task)?;
    let spec = annex.specs.remove(&id);
    spec.iter().try_for_each(|spec| spec.check())?;
    if spec.is_some() && scheduler.pools.find(profile, PoolKind::Commands).is_none() {
        return Err(Error::unknown("profile", profile));
    }
    let key = scheduler.admit(&task, spec, hosts, Tally { starts, failures, losses });
    if let Some(alone) = annex.suspects.remove(&id) {
        scheduler.tasks.isolate(key, if alone { Isolation::Alone } else { Isolation::Apart });
    }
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
    if entry.needs.slots_of(scheduler.workers[at].slots) > scheduler.workers[at].room.slots {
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
        StoredPhase::Unannounced if !scheduler.is_command(task) => {
            scheduler.actions.push_back(Unpolled::Start(key, id))
        }
        _ => scheduler.attempts.set_phase(key, Phase::Started),
    }
    if stored.phase == StoredPhase::Stopping {
        scheduler.stop(task, cause);
    }
    Ok(())
}
