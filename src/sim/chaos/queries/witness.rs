//! Knows which outputs exist, from the reports and losses alone, and checks each message against that.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::WorkerId;
use crate::sim::chaos::journal::Journal;
use crate::task::{AttemptId, Outcome};

#[derive(Debug, Default)]
struct Account {
    group: u64,
    inputs: Vec<u64>,
    readers: Vec<u64>,
    is_on_worker: bool,
    /// The worker that made its output, while that exists.
    output: Option<WorkerId>,
    has_succeeded: bool,
    has_ended: bool,
}

#[derive(Debug)]
struct Query {
    max_slots: u32,
    is_given_up: bool,
    has_ended: bool,
}

#[derive(Clone, Copy, Debug)]
struct Seat {
    worker: WorkerId,
    is_told_to_stop: bool,
}

#[derive(Debug)]
pub(super) struct Witness {
    journal: Journal,
    tasks: BTreeMap<u64, Account>,
    groups: BTreeMap<u64, Query>,
    /// Each with its host and its slots.
    workers: BTreeMap<WorkerId, (u32, u32)>,
    attempts: BTreeMap<AttemptId, Seat>,
}

impl Witness {
    pub(super) fn new(journal: Journal) -> Self {
        let (tasks, groups, workers, attempts) = Default::default();
        Self { journal, tasks, groups, workers, attempts }
    }

    pub(super) fn open_group(&mut self, group: u64, max_slots: u32) {
        self.groups.insert(group, Query { max_slots, is_given_up: false, has_ended: false });
    }

    /// Notes that a group was cancelled, or that a task of it failed for good.
    pub(super) fn give_up(&mut self, group: u64) {
        self.groups.entry(group).and_modify(|it| it.is_given_up = true);
    }

    pub(super) fn add_task(&mut self, task: u64, group: u64, inputs: Vec<u64>, is_on_worker: bool) {
        for &input in &inputs {
            self.tasks.entry(input).or_default().readers.push(task);
        }
        self.tasks.insert(task, Account { group, inputs, is_on_worker, ..Account::default() });
    }

    pub(super) fn add_worker(&mut self, worker: WorkerId, host: u32, slots: u32) {
        self.workers.insert(worker, (host, slots));
    }

    pub(super) fn workers(&self) -> Vec<WorkerId> {
        self.workers.keys().copied().collect()
    }

    pub(super) fn group_of(&self, attempt: AttemptId) -> u64 {
        self.tasks[&attempt.task().get()].group
    }

    pub(super) fn runs(&self, attempt: AttemptId) -> bool {
        self.attempts.contains_key(&attempt)
    }

    pub(super) fn lacks_input(&self, attempt: AttemptId) -> bool {
        self.tasks[&attempt.task().get()].inputs.iter().any(|it| self.tasks[it].output.is_none())
    }

    pub(super) fn is_over(&self) -> bool {
        self.attempts.is_empty() && self.groups.values().all(|it| it.has_ended)
    }

    pub(super) fn start(&mut self, attempt: AttemptId, worker: WorkerId) {
        let (journal, task) = (&self.journal, &self.tasks[&attempt.task().get()]);
        journal.require(
            !self.lacks_input(attempt),
            format_args!("{attempt} starts before its inputs exist"),
        );
        journal
            .require(task.output.is_none(), format_args!("{attempt} makes an output that exists"));
        let Some(&(host, slots)) = self.workers.get(&worker) else {
            return journal
                .require(false, format_args!("{attempt} starts on a worker that is gone"));
        };
        let beside = self.attempts.values().filter(|it| it.worker == worker).count();
        journal.require(beside < slots as usize, format_args!("{attempt} overfills {worker}"));
        let (query, fellows) = (
            &self.groups[&task.group],
            self.attempts.keys().filter(|&&it| self.group_of(it) == task.group),
        );
        journal.require(
            fellows.count() < query.max_slots as usize,
            format_args!("{attempt} takes its group past its limit"),
        );
        journal.require(
            !query.is_given_up,
            format_args!("{attempt} starts in a group that was given up"),
        );
        let rivals = self
            .attempts
            .iter()
            .filter(|(id, it)| id.task() == attempt.task() && !it.is_told_to_stop);
        let hosts = BTreeSet::from_iter(rivals.map(|(_, it)| self.workers[&it.worker].0));
        journal.require(
            !hosts.contains(&host) && hosts.len() < 3,
            format_args!("{attempt} is a copy too many on its host"),
        );
        self.attempts.insert(attempt, Seat { worker, is_told_to_stop: false });
    }

    pub(super) fn stop(&mut self, attempt: AttemptId) {
        self.attempts.entry(attempt).and_modify(|it| it.is_told_to_stop = true);
    }

    /// Notes a report of an attempt's end, and says whether it must count.
    pub(super) fn end(&mut self, attempt: AttemptId, has_succeeded: bool) -> bool {
        let Some(Seat { worker, is_told_to_stop: false }) = self.attempts.remove(&attempt) else {
            return false;
        };
        if has_succeeded {
            let task = self.tasks.entry(attempt.task().get()).or_default();
            (task.output, task.has_succeeded) = (Some(worker), true);
        }
        true
    }

    /// Notes that a worker was released, which must cost nothing.
    pub(super) fn release(&mut self, worker: WorkerId) {
        let is_needed = |it: &Account| {
            let is_read =
                it.readers.is_empty() || it.readers.iter().any(|it| !self.tasks[it].has_succeeded);
            it.is_on_worker
                && it.output == Some(worker)
                && is_read
                && !self.groups[&it.group].has_ended
        };
        let is_in_use = self.tasks.values().any(is_needed)
            || self.attempts.values().any(|it| it.worker == worker);
        self.journal.require(!is_in_use, format_args!("{worker} is released with work or data"));
        self.lose(worker);
    }

    pub(super) fn lose(&mut self, worker: WorkerId) {
        self.workers.remove(&worker);
        self.attempts.retain(|_, it| it.worker != worker);
        let lost =
            self.tasks.values_mut().filter(|it| it.is_on_worker && it.output == Some(worker));
        lost.for_each(|it| it.output = None);
    }

    pub(super) fn task_ended(&mut self, id: u64, outcome: &Outcome) {
        let task = self.tasks.entry(id).or_default();
        let is_again = std::mem::replace(&mut task.has_ended, true);
        self.journal.require(!is_again, format_args!("task {id} has two results"));
        let is_true = if *outcome == Outcome::Succeeded {
            task.has_succeeded
        } else {
            self.groups[&task.group].is_given_up
        };
        self.journal.require(is_true, format_args!("task {id} has no cause to end as {outcome:?}"));
    }

    pub(super) fn group_ended(&mut self, id: u64, outcome: &Outcome) {
        let mut tasks = self.tasks.values().filter(|it| it.group == id);
        let is_true = match outcome {
            Outcome::Succeeded => tasks.all(|it| it.has_succeeded && it.has_ended),
            _ => self.groups[&id].is_given_up && tasks.all(|it| it.has_ended),
        };
        self.journal.require(
            is_true && !self.groups[&id].has_ended,
            format_args!("group {id} has no cause to end as {outcome:?}"),
        );
        self.groups.entry(id).and_modify(|it| it.has_ended = true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKERS: [WorkerId; 2] = [WorkerId::new(0, 1), WorkerId::new(0, 2)];

    /// The rule that `story` breaks, where task 2 reads task 1, which has succeeded on the first worker.
    fn broken_by(story: impl FnOnce(&mut Witness, &dyn Fn(u64) -> AttemptId)) -> String {
        let (journal, attempt) =
            (Journal::new(false), |task| format!("{task}@0-{task}").parse().unwrap());
        let mut witness = Witness::new(journal.clone());
        witness.open_group(0, 9);
        witness.add_task(1, 0, Vec::new(), true);
        witness.add_task(2, 0, vec![1], true);
        (0..).zip(WORKERS).for_each(|(host, worker)| witness.add_worker(worker, host, 1));
        witness.start(attempt(1), WORKERS[0]);
        witness.end(attempt(1), true);
        story(&mut witness, &attempt);
        journal.close().0.unwrap_or_default()
    }

    #[test]
    fn it_catches_each_kind_of_fault() {
        assert_eq!(broken_by(|it, attempt| it.start(attempt(2), WORKERS[1])), "");
        let early = broken_by(|it, attempt| {
            it.lose(WORKERS[0]);
            it.start(attempt(2), WORKERS[1]);
        });
        assert!(early.contains("before its inputs"));
        assert!(
            broken_by(|it, attempt| it.start(attempt(1), WORKERS[1]))
                .contains("output that exists")
        );
        assert!(broken_by(|it, _| it.release(WORKERS[0])).contains("with work or data"));
        assert!(
            broken_by(|it, _| (0..2).for_each(|_| it.task_ended(1, &Outcome::Succeeded)))
                .contains("two results")
        );
        assert!(broken_by(|it, _| it.group_ended(0, &Outcome::Succeeded)).contains("no cause"));
    }
}
