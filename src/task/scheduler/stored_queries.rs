//! The part of a snapshot that holds groups and stages.

use super::{TaskScheduler, queries};
use crate::model::{Error, Map, Resources, Time};
use crate::share::{Limit, QueueSpec};
use crate::task::graph::Output;
use crate::task::groups::GroupEntry;
use crate::task::keys::{GroupKey, StageKey, TaskKey};
use crate::task::stored::{Span, StoredGroup, StoredNode, StoredOutput, StoredQueue, StoredStage};
use crate::task::{Group, Progress};

pub(super) fn save_queues(scheduler: &TaskScheduler) -> Vec<StoredQueue> {
    let queue = |it: &QueueSpec| StoredQueue {
        name: it.name().into(),
        parent: it.parent().map(Into::into),
        min_millislots: it.guarantee().millicores(),
        max_millislots: it.limit().millicores(),
        weight: it.weight(),
    };
    scheduler.groups.queues().iter().map(queue).collect()
}

pub(super) fn load_queues(
    scheduler: &mut TaskScheduler,
    queues: Vec<StoredQueue>,
) -> Result<(), Error> {
    let queue = |it: StoredQueue| {
        let limit = it.max_millislots.map_or(Limit::new(), |most| match most {
            0 => Limit::new().with_cores(0),
            _ => Resources::new().with_millicores(most).into(),
        });
        let spec = QueueSpec::new(it.name)
            .with_guarantee(Resources::new().with_millicores(it.min_millislots));
        it.parent
            .into_iter()
            .fold(spec.with_limit(limit).with_weight(it.weight), QueueSpec::with_parent)
    };
    scheduler.groups.set_queues(queues.into_iter().map(queue).collect())
}

/// Of each stage it saves the tasks that are `listed`.
pub(super) fn save_groups(
    scheduler: &TaskScheduler,
    now: Time,
    listed: &Map<StageKey, Vec<TaskKey>>,
) -> Vec<StoredGroup> {
    let mut groups = Vec::from_iter(scheduler.groups.iter());
    groups.sort_unstable_by_key(|(_, group)| group.arrival);
    let stage = |key| save_stage(scheduler, key, listed.get(&key).map_or(&[], Vec::as_slice));
    let with_stages = |(key, group)| StoredGroup {
        stages: scheduler.graph.stages_of(key).map(stage).collect(),
        ..save_group(scheduler, key, group, now)
    };
    groups.into_iter().map(with_stages).collect()
}

fn save_group(
    scheduler: &TaskScheduler,
    key: GroupKey,
    group: &GroupEntry,
    now: Time,
) -> StoredGroup {
    let Group { id, queue, weight, min_slots, max_slots, fail_fast, linger } = group.spec.clone();
    let Progress { succeeded, failed, cancelled, .. } = group.ended;
    let release_at = scheduler.groups.release_at(key).unwrap_or(Time::MAX);
    StoredGroup {
        id,
        queue,
        weight,
        min_slots,
        max_slots,
        fail_fast,
        linger: if group.outcome.is_some() { Span::until(release_at, now) } else { Span(linger) },
        succeeded,
        failed,
        cancelled,
        closed: group.is_closed,
        fate: group.fate.clone(),
        outcome: group.outcome.clone(),
        keys: group.keys.iter().cloned().collect(),
        workers: group.workers.iter().copied().collect(),
        frozen: scheduler.graph.is_frozen(key),
        stages: Vec::new(),
    }
}

fn save_stage(
    TaskScheduler { graph, tasks, .. }: &TaskScheduler,
    key: StageKey,
    listed: &[TaskKey],
) -> StoredStage {
    let stage = graph.stage(key);
    let node = |&task| StoredNode {
        task: tasks[task].id,
        inputs: graph.inputs(task).iter().map(|&input| tasks[input].id).collect(),
        output: match graph.output(task) {
            Some(Output::Present(Some(worker))) => {
                StoredOutput::On(worker, graph.stamp(worker, task))
            }
            Some(Output::Present(None)) => StoredOutput::Safe,
            Some(Output::Absent) => StoredOutput::Absent,
            _ if graph.has_succeeded(task) => StoredOutput::PendingAgain,
            _ => StoredOutput::Pending,
        },
    };
    let mut inputs = Vec::from_iter(stage.inputs.iter().map(|&input| graph.stage(input).id));
    inputs.sort_unstable();
    StoredStage {
        id: stage.id,
        inputs,
        has_outputs: stage.has_outputs,
        tasks: listed.iter().map(node).collect(),
    }
}

/// Opens a group, so that its tasks can be loaded.
pub(super) fn open_group(scheduler: &mut TaskScheduler, stored: &StoredGroup) -> Result<(), Error> {
    let StoredGroup { id, weight, min_slots, max_slots, fail_fast, .. } = *stored;
    scheduler
        .groups
        .open(Group {
            id,
            queue: stored.queue.clone(),
            weight,
            min_slots,
            max_slots,
            fail_fast,
            linger: stored.linger.0,
        })
        .map(drop)
}

/// Takes up the rest of a group, once its tasks are loaded.
pub(super) fn load_group(scheduler: &mut TaskScheduler, stored: StoredGroup) -> Result<(), Error> {
    let (key, StoredGroup { id, succeeded, failed, cancelled, .. }) =
        (scheduler.groups.find_open(stored.id)?, &stored);
    let is_running = !scheduler.groups[key].live.is_empty();
    if succeeded.max(failed).max(cancelled) > &(1 << 60) || (stored.outcome.is_some() && is_running)
    {
        return Err(Error::conflict("group", id, "has counts that cannot be"));
    }
    let ended = Progress {
        succeeded: *succeeded,
        failed: *failed,
        cancelled: *cancelled,
        ..Progress::default()
    };
    let is_frozen = stored.frozen || stored.outcome.is_some();
    scheduler.groups.resume(
        key,
        ended,
        stored.outcome.map(|it| (it, scheduler.now + stored.linger.0)),
    );
    stored.fate.into_iter().for_each(|fate| scheduler.groups.set_fate(key, fate));
    for &worker in &stored.workers {
        scheduler.groups.note_data(key, worker, None);
    }
    if let Some(&worker) = stored.workers.first() {
        stored.keys.iter().for_each(|hold| scheduler.groups.note_data(key, worker, Some(hold)));
    }
    stored.stages.into_iter().try_for_each(|stage| load_stage(scheduler, key, stage, is_frozen))?;
    if is_frozen {
        scheduler.graph.freeze(key);
    }
    if stored.closed {
        scheduler.groups.close(key);
    }
    Ok(())
}

fn load_stage(
    scheduler: &mut TaskScheduler,
    group: GroupKey,
    stored: StoredStage,
    is_frozen: bool,
) -> Result<(), Error> {
    let inputs =
        stored.inputs.iter().map(|&id| scheduler.graph.find(group, id)).collect::<Option<_>>();
    let inputs = inputs.filter(|_| scheduler.graph.find(group, stored.id).is_none());
    let inputs =
        inputs.ok_or_else(|| Error::conflict("stage", stored.id, "is repeated or out of order"))?;
    let stage = scheduler.graph.add_stage(group, stored.id, inputs, stored.has_outputs);
    for StoredNode { task: id, inputs, output } in stored.tasks {
        let wrong = || Error::conflict("task", id, "does not agree with its stage");
        let find = |id, is_linked| {
            let key = scheduler
                .tasks
                .find(id)
                .filter(|&key| scheduler.graph.stage_of(key).is_some() == is_linked)?;
            let task = &scheduler.tasks[key];
            (task.needs.group() == Some(group) && task.gang.is_none() && !scheduler.is_command(key))
                .then_some(key)
        };
        let inputs = inputs.into_iter().map(|input| find(input, true)).collect::<Option<_>>();
        let (task, inputs) = find(id, false).zip(inputs).ok_or_else(wrong)?;
        let (output, stamp) = match output {
            StoredOutput::Pending => (None, Default::default()),
            StoredOutput::PendingAgain => (Some(Output::Pending), Default::default()),
            StoredOutput::Absent => (Some(Output::Absent), Default::default()),
            StoredOutput::Safe => (Some(Output::Present(None)), Default::default()),
            StoredOutput::On(worker, stamp) => (
                Some(Output::Present(Some(
                    scheduler.workers.find(worker).map(|_| worker).ok_or_else(wrong)?,
                ))),
                stamp,
            ),
        };
        let (is_pending, is_ended) =
            (output.is_none_or(|it| it == Output::Pending), scheduler.tasks[task].is_ended);
        if is_pending == is_ended && !(is_frozen && is_ended) {
            return Err(wrong());
        }
        scheduler.graph.add_task(stage, task, inputs, false);
        output.into_iter().for_each(|output| scheduler.graph.succeed(task, output, stamp));
        if let Some(Output::Present(Some(worker))) = output {
            scheduler.groups.note_data(group, worker, None);
            queries::count_outputs(scheduler, worker);
        }
    }
    Ok(())
}
