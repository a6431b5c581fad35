//! What follows for groups and stages when tasks end and data is lost.

use super::TaskScheduler;
use crate::model::{Error, Map, WorkerId};
use crate::support::IdMap;
use crate::task::attempts::{Phase, StopCause};
use crate::task::graph::{Change, Output};
use crate::task::keys::{AttemptKey, GroupKey, PoolKey, TaskKey};
use crate::task::tasks::Tally;
use crate::task::{Failure, FailureKind, Outcome, Stage, Task, TaskId, TaskNotice};

/// Checks a whole stage, and then enters it.
pub(super) fn submit_stage(
    scheduler: &mut TaskScheduler,
    stage: Stage,
    mut tasks: Vec<Task>,
) -> Result<(), Error> {
    let group = scheduler.groups.find_open(stage.group)?;
    let broken = |rule| Error::conflict("stage", stage.id, rule);
    if scheduler.graph.find(group, stage.id).is_some() {
        return Err(broken("is in its group already"));
    }
    let input = |&id| match scheduler.graph.find(group, id) {
        None if id == stage.id => Err(broken("reads itself, which is a cycle")),
        None => Err(Error::conflict(
            "stage",
            id,
            "must be submitted before a stage that reads it, so that no cycle forms",
        )),
        Some(key) => Ok(key),
    };
    let mut inputs: Vec<_> = stage.inputs.iter().map(input).collect::<Result<_, _>>()?;
    // A stage with no tasks reads nothing, so its inputs are still results.
    inputs.retain(|_| !tasks.is_empty());
    scheduler.check_room_for_tasks(tasks.len())?;
    let (mut earlier, mut hosts) = (IdMap::default(), Vec::with_capacity(tasks.len()));

    for task in &mut tasks {
        if task.group().is_some_and(|own| own != stage.group) {
            return Err(Error::conflict("task", task.id, "is of another group than its stage"));
        }
        task.group = Some(stage.group);
        hosts.push(scheduler.check_task(task)?);
        let is_known = |id| {
            scheduler.tasks.find(id).is_some_and(|key| {
                scheduler.graph.stage_of(key).is_some()
                    && scheduler.tasks[key].needs.group() == Some(group)
            })
        };
        if let Some(input) =
            task.inputs().iter().find(|&&id| earlier.get(id.get()).is_none() && !is_known(id))
        {
            let rule = format_args!(
                "reads task {input}, which must come before it in a stage of its group, so that no cycle forms"
            );
            return Err(Error::conflict("task", task.id, rule));
        }
        if earlier.insert(task.id.get(), ()).is_some() {
            return Err(Error::conflict("task", task.id, "is in the stage twice"));
        }
    }
    let key = scheduler.graph.add_stage(group, stage.id, inputs, stage.has_outputs);
    for (task, hosts) in tasks.into_iter().zip(hosts) {
        let inputs = task.inputs().iter().filter_map(|&id| scheduler.tasks.find(id)).collect();
        let task = scheduler.admit(&task, None, hosts, Tally::default());
        scheduler.graph.add_task(key, task, inputs, true);
        scheduler.expect_end(task);
    }
    Ok(())
}

/// Records the output of a task that has succeeded on `worker`, if it is of a stage.
#[inline]
pub(super) fn keep_output(scheduler: &mut TaskScheduler, task: TaskKey, worker: WorkerId) {
    let Some((stage, group)) =
        scheduler.graph.stage_of(task).zip(scheduler.tasks[task].needs.group())
    else {
        return;
    };
    let holder = scheduler.graph.stage(stage).has_outputs.then_some(worker);
    scheduler.graph.succeed(task, Output::Present(holder), scheduler.attempts.stamp());
    if let Some(worker) = holder {
        scheduler.groups.note_data(group, worker, None);
        count_outputs(scheduler, worker);
    }
}

/// Has a worker kept for its outputs, or no longer.
pub(super) fn count_outputs(scheduler: &mut TaskScheduler, worker: WorkerId) {
    if let Some(at) = scheduler.workers.find(worker)
        && scheduler.workers.set_has_outputs(at, scheduler.graph.has_needed_outputs(worker))
    {
        scheduler.pools.touch(at.pool);
        scheduler.clear_idle(at);
    }
}

/// Charges each task whose output was lost, so that one which can never be read ends its group.
pub(super) fn charge_losses(scheduler: &mut TaskScheduler, worker: WorkerId, lost: &[TaskKey]) {
    let failure =
        Failure::new(FailureKind::Lost, &format!("its output on worker {worker} was lost"));
    for &task in lost {
        let (id, group) = (scheduler.tasks[task].id, scheduler.tasks[task].needs.group());
        if group.is_some_and(|group| !scheduler.graph.is_frozen(group))
            && let Some(error) = scheduler.tasks.charge(task, id, &failure, &scheduler.config)
        {
            scheduler.revive(task);
            scheduler.end(task, Outcome::Failed(error));
        }
    }
}

/// Draws all that follows from the ends and losses so far.
#[inline]
pub(super) fn follow_up(scheduler: &mut TaskScheduler) {
    if scheduler.groups.are_in_use() {
        follow_up_groups(scheduler);
    }
}

fn follow_up_groups(scheduler: &mut TaskScheduler) {
    loop {
        if let Some((group, fate)) = scheduler.doomed.pop() {
            abort(scheduler, group, fate);
        } else if let Some(change) = scheduler.graph.poll() {
            carry_out(scheduler, change);
        } else if let Some((key, outcome)) = scheduler.groups.pop_ended(scheduler.now) {
            scheduler.graph.freeze(key);
            scheduler
                .notify(TaskNotice::GroupEnded { group: scheduler.groups[key].spec.id, outcome });
        } else {
            return;
        }
    }
}

/// Cancels all that is left of a group, which then ends with `fate`.
fn abort(scheduler: &mut TaskScheduler, group: GroupKey, fate: Outcome) {
    if scheduler.groups[group].outcome.is_some() {
        return;
    }
    scheduler.groups.set_fate(group, fate);
    scheduler.groups.close(group);
    scheduler.graph.freeze(group);
    let mut live = scheduler.groups[group].live.clone();
    live.sort_unstable();
    live.into_iter().for_each(|task| scheduler.cancel_task(task));
    scheduler.doomed.retain(|(doomed, _)| *doomed != group);
}

fn carry_out(scheduler: &mut TaskScheduler, change: Change) {
    match change {
        Change::Unblocked(task) => {
            let attempts = Vec::from_iter(scheduler.attempts.live_of(task));
            attempts.iter().for_each(|key| _ = scheduler.stalled.remove(key));
            let is_waiting = scheduler.backoffs.get(&task).is_some()
                || scheduler.ready.position(task, &scheduler.tasks[task]).is_some();
            if attempts.is_empty() && !is_waiting {
                scheduler.enqueue(task);
            }
        }
        Change::Blocked(task) => {
            if scheduler.ready.position(task, &scheduler.tasks[task]).is_some() {
                scheduler.leave_line(task);
            }
            for key in Vec::from_iter(scheduler.attempts.live_of(task)) {
                match scheduler.attempts[key].phase {
                    Phase::Unannounced => scheduler.vacate(key),
                    // It may have read what was lost already.
                    _ => _ = scheduler.stalled.insert(key),
                }
            }
        }
        Change::Needed(task) => scheduler.revive(task),
        Change::Needless(task) => {
            scheduler.stop(task, StopCause::Superseded);
            scheduler.end(task, Outcome::Succeeded);
        }
        Change::Holder(worker) => count_outputs(scheduler, worker),
    }
}

/// Stops running readers whose input is missing, if they hold all of their group's slots and its
/// other tasks have no room. Otherwise the tasks that must make that input again could never start.
pub(super) fn give_way(scheduler: &mut TaskScheduler, pool: PoolKey) {
    let mut by_group = Map::<_, Vec<AttemptKey>>::default();
    for &key in &scheduler.stalled {
        by_group
            .entry(scheduler.tasks[scheduler.attempts[key].task].needs.group())
            .or_default()
            .push(key);
    }
    by_group.retain(|group, stalled| {
        group.is_some_and(|it| scheduler.groups[it].attempts as usize == stalled.len())
    });
    if by_group.is_empty() {
        return;
    }
    let mut to_stop = Vec::new();
    for (needs, queue) in scheduler.ready[pool].queues().iter() {
        let Some(stalled) =
            by_group.get_mut(&needs.group()).filter(|_| queue.outlook.obstacle().is_none())
        else {
            continue;
        };
        let is_at_limit = super::reserving::allowance(scheduler, pool, needs) == 0;
        if is_at_limit || !scheduler.has_room_for(pool, needs) {
            stalled.retain(|&key| is_at_limit || scheduler.attempts[key].worker.pool == pool);
            stalled.sort_unstable_by_key(|&key| scheduler.attempts[key].id.stamp());
            let count = queue.len().saturating_mul(needs.slots().into()).min(stalled.len() as u64);
            to_stop.extend(stalled.drain(stalled.len() - count as usize..));
        }
    }
    to_stop.into_iter().for_each(|key| scheduler.stop_attempt(key, StopCause::Superseded));
}

/// Forgets a group that has ended, and returns the workers that have had its data and are still there.
pub(super) fn release(scheduler: &mut TaskScheduler, key: GroupKey) -> Vec<WorkerId> {
    let is_its = |task: TaskKey| scheduler.tasks[task].needs.group() == Some(key);
    let stopping = scheduler
        .attempts
        .iter()
        .take_while(|_| scheduler.groups[key].attempts > 0)
        .filter(|(_, it)| is_its(it.task));
    let stopping = Vec::from_iter(stopping.map(|(_, it)| (it.task, it.seat.slots)));
    let group = scheduler.groups.remove(key);
    for (task, slots) in stopping {
        scheduler.groups.count_slots(None, slots, true);
        scheduler.tasks.leave_group(task);
    }
    scheduler.graph.remove(key).into_iter().for_each(|task| scheduler.forget_if_over(task));
    group.keys.iter().for_each(|hold| scheduler.release_hold(scheduler.now, hold));
    group.workers.iter().for_each(|&worker| count_outputs(scheduler, worker));
    group.workers.into_iter().filter(|&worker| scheduler.workers.find(worker).is_some()).collect()
}

/// The worker that has a task's output.
pub(super) fn output_of(scheduler: &TaskScheduler, task: TaskId) -> Option<WorkerId> {
    match scheduler.graph.output(scheduler.tasks.find(task)?)? {
        Output::Present(worker) => worker,
        Output::Pending | Output::Absent => None,
    }
}
