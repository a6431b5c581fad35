//! Works out what a task waits for.

use super::{TaskScheduler, reserving};
use crate::model::Time;
use crate::task::TaskStatus;
use crate::task::attempts::{Attempt, Phase};
use crate::task::keys::TaskKey;

pub(super) fn status(scheduler: &TaskScheduler, key: TaskKey) -> Option<TaskStatus> {
    let TaskScheduler { now, tasks, attempts, gangs, ready, workers, pools, backoffs, .. } =
        scheduler;
    if tasks[key].is_ended {
        return None;
    }
    if let Some(key) = attempts.live_of(key).last() {
        let Attempt { id: attempt, worker, phase, .. } = attempts[key];
        return Some(match (attempts.stop_deadline(key), phase) {
            (Some(until), _) => TaskStatus::Stopping { attempt, until },
            (None, Phase::Launching) => {
                TaskStatus::Starting { attempt, worker: workers[worker].id }
            }
            (None, _) => TaskStatus::Running { attempt, worker: workers[worker].id },
        });
    }
    let task = &tasks[key];
    if scheduler.graph.is_blocked(key) {
        return Some(TaskStatus::WaitingForInputs);
    }
    if let Some(until) = backoffs.get(&task.gang.map_or(key, |gang| gangs[gang].members[0])) {
        return Some(TaskStatus::BackingOff { until });
    }
    let outlook = match task
        .gang
        .filter(|_| ready.position(key, task).is_none())
        .map(|gang| ready.gang(gang))
    {
        Some(None) => return Some(TaskStatus::WaitingForGang),
        Some(Some(gang)) => &gang.outlook,
        None => &ready.queue_of(key, task)?.outlook,
    };
    match outlook.obstacle().cloned() {
        Some((reason, until)) if until < Time::MAX => {
            return Some(TaskStatus::Unplaceable { reason, until });
        }
        _ if !pools[task.pool].has_commands()
            && reserving::allowance(scheduler, task.pool, &task.needs) == 0 =>
        {
            return Some(TaskStatus::AtLimit);
        }
        _ if task.gang.is_some() => return Some(TaskStatus::Assembling),
        None if !pools[task.pool].has_commands() => {}
        _ => return Some(TaskStatus::WaitingForWorker),
    }
    let (_, reach) = ready.wait_of(key);
    // A larger task of its group may be first for the slots that the limit allows.
    let queues = ready[task.pool].queues();
    let fellows = queues.keys_of(task.needs.group());
    let is_at_limit = |&queue| reserving::allowance(scheduler, task.pool, queues.get(queue).0) == 0;
    Some(match (reach.until, outlook.avoid_until().filter(|until| until > now)) {
        _ if workers[task.pool].free_slots() == 0 => TaskStatus::Busy,
        (Some(until), _) => TaskStatus::WaitingForLocality { level: reach.level, until },
        (_, Some(until)) if task.needs.wish().is_some() => {
            TaskStatus::WaitingForPreferredWorker { until }
        }
        (_, Some(until)) => TaskStatus::AvoidingFailures { until },
        _ if fellows.iter().any(is_at_limit) => TaskStatus::AtLimit,
        _ => TaskStatus::Busy,
    })
}
