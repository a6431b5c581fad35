//! Which tasks read whose outputs, and so which can run and which must run again.
//!
//! Invariant: a task is *blocked* while an input of its is not present, and an output is *needed*
//! while a reader of it is pending. Only a needed output keeps its worker, but any serves for as long
//! as that worker is there. Both follow from counts: a stage counts its inputs and readers
//! by whole stages, so a shuffle costs the sum of two stages' sizes and not their product.

use std::collections::VecDeque;

use super::StageId;
use super::ids::Stamp;
use super::keys::{GroupKey, StageKey, TaskKey};
use crate::model::{Map, OrderedMap, WorkerId};
use crate::support::{Key, Slab};

/// What has become of a task's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Output {
    /// The task must run, for the first time or again.
    Pending,
    /// It is on this worker, or somewhere safe.
    Present(Option<WorkerId>),
    /// It is gone, and nobody needs it.
    Absent,
}

/// What the scheduler must do about a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Unblocked(TaskKey),
    Blocked(TaskKey),
    /// It had succeeded, and its output is needed and not there.
    Needed(TaskKey),
    /// It was to run again, and its readers have ended.
    Needless(TaskKey),
    /// This worker has come to have needed outputs, or no longer has any.
    Holder(WorkerId),
}

/// The single tasks that a task reads, and that read it.
#[derive(Debug, Default)]
struct Links {
    inputs: Vec<TaskKey>,
    readers: Vec<TaskKey>,
}

#[derive(Debug)]
struct Node {
    stage: StageKey,
    output: Output,
    has_succeeded: bool,
    /// Whether its output keeps a worker.
    is_held: bool,
    /// What the scheduler was last told.
    is_blocked: bool,
    missing_inputs: u32,
    pending_readers: u32,
    links: Option<Box<Links>>,
}

/// A stage, to read. Only [`Graph`] changes it.
#[derive(Debug)]
pub(super) struct StageEntry {
    pub(super) tasks: Vec<TaskKey>,
    pub(super) inputs: Vec<StageKey>,
    pub(super) id: StageId,
    pub(super) has_outputs: bool,
    readers: Vec<StageKey>,
    /// Once its group has ended or is doomed, nothing in it changes any more.
    is_frozen: bool,
    /// Its tasks whose outputs are not present, and those that are pending.
    missing: u32,
    pending: u32,
    /// The stages that it reads which have outputs missing, and those reading it which have tasks pending.
    missing_inputs: u32,
    pending_readers: u32,
}

#[derive(Debug, Default)]
pub(super) struct Graph {
    /// By task.
    nodes: Vec<Option<Node>>,
    stages: Slab<StageKey, StageEntry>,
    by_group: Map<GroupKey, OrderedMap<StageId, StageKey>>,
    /// The outputs on each worker, with when each was made.
    by_worker: Map<WorkerId, Map<TaskKey, Stamp>>,
    /// How many of those keep each worker.
    held: Map<WorkerId, u32>,
    /// Tasks whose counts have crossed zero.
    to_review: VecDeque<TaskKey>,
    last_loss: Option<Stamp>,
}

/// Counts up or down by one, and says whether the count has left or reached zero.
fn crosses_zero(count: &mut u32, is_up: bool) -> bool {
    *count = if is_up { *count + 1 } else { *count - 1 };
    *count == u32::from(is_up)
}

impl Graph {
    pub(super) fn find(&self, group: GroupKey, id: StageId) -> Option<StageKey> {
        self.by_group.get(&group)?.get(&id).copied()
    }

    /// A group's stages, oldest first.
    pub(super) fn stages_of(&self, group: GroupKey) -> impl Iterator<Item = StageKey> {
        self.by_group.get(&group).into_iter().flat_map(|stages| stages.values().copied())
    }

    pub(super) fn stage(&self, key: StageKey) -> &StageEntry {
        &self.stages[key]
    }

    /// Adds a stage with no tasks yet, which reads earlier ones.
    pub(super) fn add_stage(
        &mut self,
        group: GroupKey,
        id: StageId,
        mut inputs: Vec<StageKey>,
        has_outputs: bool,
    ) -> StageKey {
        inputs.sort_unstable();
        inputs.dedup();
        let key = self.stages.next_key();
        inputs.iter().for_each(|&input| self.stages[input].readers.push(key));
        let missing_inputs =
            inputs.iter().filter(|&&input| self.stages[input].missing > 0).count() as u32;
        self.by_group.entry(group).or_default().insert(id, key);
        let (tasks, readers, is_frozen, missing, pending, pending_readers) = Default::default();
        self.stages.insert(StageEntry {
            tasks,
            inputs,
            id,
            has_outputs,
            readers,
            is_frozen,
            missing,
            pending,
            missing_inputs,
            pending_readers,
        })
    }

    /// Adds a pending task, which reads earlier ones, to the newest stage of its group.
    /// `is_blocked` is what the scheduler takes it for.
    pub(super) fn add_task(
        &mut self,
        stage: StageKey,
        task: TaskKey,
        inputs: Vec<TaskKey>,
        is_blocked: bool,
    ) {
        let mut missing_inputs = 0;
        for &input in &inputs {
            let node = self.node_mut(input);
            node.links.get_or_insert_default().readers.push(task);
            missing_inputs += u32::from(!matches!(node.output, Output::Present(_)));
        }
        let links = (!inputs.is_empty()).then(|| Box::new(Links { inputs, readers: Vec::new() }));
        if self.nodes.len() <= task.index() {
            self.nodes.resize_with(task.index() + 1, || None);
        }
        let output = Output::Absent;
        self.nodes[task.index()] = Some(Node {
            stage,
            output,
            has_succeeded: false,
            is_held: false,
            is_blocked,
            missing_inputs,
            pending_readers: 0,
            links,
        });
        self.stages[stage].tasks.push(task);
        self.stages[stage].missing += 1;
        self.set_output(task, Output::Pending);
    }

    #[inline]
    pub(super) fn stage_of(&self, task: TaskKey) -> Option<StageKey> {
        self.node(task).map(|node| node.stage)
    }

    #[inline]
    pub(super) fn is_blocked(&self, task: TaskKey) -> bool {
        self.node(task).is_some_and(|node| node.is_blocked)
    }

    #[inline]
    pub(super) fn has_succeeded(&self, task: TaskKey) -> bool {
        self.node(task).is_some_and(|node| node.has_succeeded)
    }

    pub(super) fn output(&self, task: TaskKey) -> Option<Output> {
        self.node(task).map(|node| node.output)
    }

    /// When a task's output on `worker` was made.
    pub(super) fn stamp(&self, worker: WorkerId, task: TaskKey) -> Stamp {
        self.by_worker
            .get(&worker)
            .and_then(|outputs| outputs.get(&task))
            .copied()
            .unwrap_or_default()
    }

    /// The single tasks that a task reads.
    pub(super) fn inputs(&self, task: TaskKey) -> &[TaskKey] {
        self.node(task).and_then(|node| node.links.as_ref()).map_or(&[], |links| &links.inputs)
    }

    pub(super) fn has_needed_outputs(&self, worker: WorkerId) -> bool {
        self.held.contains_key(&worker)
    }

    /// The tasks whose outputs are on `worker`, in no order.
    pub(super) fn outputs_on(&self, worker: WorkerId) -> impl Iterator<Item = TaskKey> {
        self.by_worker.get(&worker).into_iter().flat_map(|outputs| outputs.keys().copied())
    }

    /// Whether any output was lost after the attempt with this stamp began.
    pub(super) fn has_lost_since(&self, began: Stamp) -> bool {
        self.last_loss >= Some(began)
    }

    pub(super) fn set_last_loss(&mut self, stamp: Option<Stamp>) {
        self.last_loss = stamp;
    }

    pub(super) fn last_loss(&self) -> Option<Stamp> {
        self.last_loss
    }

    /// Records what has become of the output of a task that has succeeded, now or before.
    pub(super) fn succeed(&mut self, task: TaskKey, output: Output, stamp: Stamp) {
        if let Output::Present(Some(worker)) = output {
            self.by_worker.entry(worker).or_default().insert(task, stamp);
            self.set_held(worker, task, true);
        }
        self.node_mut(task).has_succeeded = true;
        self.set_output(task, output);
    }

    /// Loses the outputs that `worker` has had since `before`, and returns the tasks of those
    /// that were needed.
    pub(super) fn lose(&mut self, worker: WorkerId, before: Stamp, now: Stamp) -> Vec<TaskKey> {
        let older =
            self.by_worker.get(&worker).into_iter().flatten().filter(|(_, stamp)| **stamp < before);
        let mut lost = Vec::from_iter(older.map(|(&task, _)| task));
        lost.sort_unstable();
        lost.retain(|&task| {
            let was_needed = self.node_mut(task).is_held;
            self.unlist(worker, task);
            self.set_output(task, Output::Absent);
            was_needed
        });
        self.last_loss = (!lost.is_empty()).then_some(now).or(self.last_loss);
        lost
    }

    /// Stops a group's tasks from being blocked, unblocked or needed again.
    pub(super) fn freeze(&mut self, group: GroupKey) {
        Vec::from_iter(self.stages_of(group))
            .into_iter()
            .for_each(|stage| self.stages[stage].is_frozen = true);
    }

    pub(super) fn is_frozen(&self, group: GroupKey) -> bool {
        self.stages_of(group).next().is_some_and(|stage| self.stages[stage].is_frozen)
    }

    /// Forgets a group, and returns its tasks.
    pub(super) fn remove(&mut self, group: GroupKey) -> Vec<TaskKey> {
        let stages = self.by_group.remove(&group).unwrap_or_default().into_values();
        let tasks = Vec::from_iter(stages.flat_map(|stage| self.stages.remove(stage).tasks));
        for &task in &tasks {
            if let Some(Output::Present(Some(worker))) = self.output(task) {
                self.unlist(worker, task);
            }
            self.nodes[task.index()] = None;
        }
        tasks
    }

    /// The next thing that follows from the changes so far.
    #[inline]
    pub(super) fn poll(&mut self) -> Option<Change> {
        while let Some(task) = self.to_review.pop_front() {
            if let Some(change) = self.review(task) {
                return Some(change);
            }
        }
        None
    }

    fn review(&mut self, task: TaskKey) -> Option<Change> {
        let node = self.node(task)?;
        let stage = &self.stages[node.stage];
        // An output that no task reads is a result, which the caller reads.
        let is_result =
            stage.readers.is_empty() && node.links.as_ref().is_none_or(|it| it.readers.is_empty());
        let is_needed = is_result || stage.pending_readers > 0 || node.pending_readers > 0;
        let is_blocked = stage.missing_inputs > 0 || node.missing_inputs > 0;
        match node.output {
            Output::Present(Some(worker)) => {
                self.set_held(worker, task, is_needed).then_some(Change::Holder(worker))
            }
            _ if stage.is_frozen => None,
            Output::Absent if is_needed => {
                self.node_mut(task).is_blocked = true;
                self.set_output(task, Output::Pending);
                Some(Change::Needed(task))
            }
            Output::Pending if node.has_succeeded && !is_needed => {
                self.set_output(task, Output::Absent);
                Some(Change::Needless(task))
            }
            Output::Pending if node.is_blocked != is_blocked => {
                self.node_mut(task).is_blocked = is_blocked;
                Some(if is_blocked { Change::Blocked(task) } else { Change::Unblocked(task) })
            }
            _ => None,
        }
    }

    /// Records whether a task's output keeps `worker`. Returns whether the worker has gained its
    /// first such output or lost its last.
    fn set_held(&mut self, worker: WorkerId, task: TaskKey, is_held: bool) -> bool {
        let is_change = std::mem::replace(&mut self.node_mut(task).is_held, is_held) != is_held;
        let crosses = is_change && crosses_zero(self.held.entry(worker).or_default(), is_held);
        if crosses && !is_held {
            self.held.remove(&worker);
        }
        crosses
    }

    fn unlist(&mut self, worker: WorkerId, task: TaskKey) {
        self.set_held(worker, task, false);
        if self
            .by_worker
            .get_mut(&worker)
            .is_some_and(|it| it.remove(&task).is_some() && it.is_empty())
        {
            self.by_worker.remove(&worker);
        }
    }

    fn set_output(&mut self, task: TaskKey, new: Output) {
        let node = self.node_mut(task);
        let (old, stage, links) =
            (std::mem::replace(&mut node.output, new), node.stage, node.links.take());
        let [was_missing, is_missing] = [old, new].map(|it| !matches!(it, Output::Present(_)));
        let [was_pending, is_pending] = [old, new].map(|it| it == Output::Pending);
        self.to_review.push_back(task);
        if was_missing != is_missing {
            for &reader in links.iter().flat_map(|links| &links.readers) {
                let crosses = crosses_zero(&mut self.node_mut(reader).missing_inputs, is_missing);
                self.to_review.extend(crosses.then_some(reader));
            }
            if crosses_zero(&mut self.stages[stage].missing, is_missing) {
                self.count_stages(
                    self.stages[stage].readers.clone(),
                    |it| &mut it.missing_inputs,
                    is_missing,
                );
            }
        }
        if was_pending != is_pending {
            for &input in links.iter().flat_map(|links| &links.inputs) {
                let crosses = crosses_zero(&mut self.node_mut(input).pending_readers, is_pending);
                self.to_review.extend(crosses.then_some(input));
            }
            if crosses_zero(&mut self.stages[stage].pending, is_pending) {
                self.count_stages(
                    self.stages[stage].inputs.clone(),
                    |it| &mut it.pending_readers,
                    is_pending,
                );
            }
        }
        self.node_mut(task).links = links;
    }

    fn count_stages(
        &mut self,
        stages: Vec<StageKey>,
        count: fn(&mut StageEntry) -> &mut u32,
        is_up: bool,
    ) {
        for key in stages {
            if crosses_zero(count(&mut self.stages[key]), is_up) {
                self.to_review.extend(&self.stages[key].tasks);
            }
        }
    }

    #[inline]
    fn node(&self, task: TaskKey) -> Option<&Node> {
        self.nodes.get(task.index())?.as_ref()
    }

    fn node_mut(&mut self, task: TaskKey) -> &mut Node {
        self.nodes[task.index()].as_mut().expect("only tasks of stages are linked")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_goes_as_far_back_as_outputs_are_missing() {
        let (mut graph, group, worker) =
            (Graph::default(), GroupKey::new(0), |n| WorkerId::new(0, n));
        let [first, second, third] = [0, 1, 2].map(TaskKey::new);
        let mut inputs = Vec::new();
        for task in [first, second, third] {
            let stage = graph.add_stage(group, StageId::new(task.index() as u64), inputs, true);
            graph.add_task(stage, task, Vec::new(), true);
            inputs = vec![stage];
        }
        let changes = |graph: &mut Graph| Vec::from_iter(std::iter::from_fn(|| graph.poll()));
        assert_eq!(changes(&mut graph), [Change::Unblocked(first)]);
        graph.succeed(first, Output::Present(Some(worker(1))), (0, 1));
        assert_eq!(changes(&mut graph), [Change::Unblocked(second)]);
        graph.succeed(second, Output::Present(Some(worker(2))), (0, 2));
        assert_eq!(changes(&mut graph), [Change::Unblocked(third), Change::Holder(worker(1))]);

        assert_eq!(graph.lose(worker(1), (1, 0), (0, 3)), []);
        assert_eq!(changes(&mut graph), []);
        assert_eq!(graph.lose(worker(2), (1, 0), (0, 3)), [second]);
        let expected = [
            Change::Needed(second),
            Change::Blocked(third),
            Change::Needed(first),
            Change::Unblocked(first),
        ];
        assert_eq!(changes(&mut graph), expected);
    }
}
