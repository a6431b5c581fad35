//! The simulation's own account of the tasks: what has happened to each, and what that may cost it.
//!
//! A failure is entered when it is caused, at the most that the documented rules charge for it.
//! What the application then says must stay within that.

use std::time::Duration;

use super::journal::Journal;
use super::plan::{Job, Plan};
use crate::model::message::View;
use crate::model::{Share, Time};
use crate::task::{FailureKind, Outcome, TaskError, TaskId};

/// What a failed attempt costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cost {
    Nothing,
    Loss,
    Attempt,
}

/// A gang, or a task by itself.
#[derive(Debug, Default)]
struct Gang {
    members: Vec<usize>,
    /// The cheapest failure of its present try, which is the root cause.
    cause: Option<Cost>,
    /// How many of its tries may have cost an attempt, and how many a loss.
    attempts: u32,
    losses: u32,
    /// How often this life of the application has said that it paid, and whether it did last time.
    charges: u32,
    just_charged: bool,
    last_start: Time,
    was_stopped: bool,
    cancelled: bool,
}

#[derive(Debug)]
struct Entry {
    job: Job,
    gang: usize,
    has_run: bool,
    ended: bool,
}

#[derive(Debug)]
pub(super) struct Account {
    journal: Journal,
    tasks: Vec<Entry>,
    gangs: Vec<Gang>,
    open: u32,
    work: Duration,
    /// Whether this life of the application has a true reason to fail, and whether to cancel everything.
    has_failed: bool,
    gave_up: bool,
}

impl Account {
    pub(super) fn new(journal: Journal) -> Self {
        Self {
            journal,
            tasks: Vec::new(),
            gangs: Vec::new(),
            open: 0,
            work: Duration::ZERO,
            has_failed: false,
            gave_up: false,
        }
    }

    /// Enters a gang whose tasks have the next numbers.
    pub(super) fn submit(&mut self, jobs: Vec<Job>) {
        let members = Vec::from_iter(self.tasks.len()..self.tasks.len() + jobs.len());
        self.open += jobs.len() as u32;
        self.work += jobs.iter().map(|job| job.duration).sum::<Duration>();
        let gang = self.gangs.len();
        self.tasks.extend(jobs.into_iter().map(|job| Entry {
            job,
            gang,
            has_run: false,
            ended: false,
        }));
        self.gangs.push(Gang { members, ..Gang::default() });
    }

    /// The application has restarted. Back-offs end, and without a snapshot so does what it knew.
    pub(super) fn restart(&mut self, with_snapshot: bool) {
        self.has_failed &= with_snapshot;
        for gang in &mut self.gangs {
            // The notice of a failure may have been lost with the old life, or may yet come.
            (gang.just_charged, gang.cause) = (false, gang.cause.map(|_| Cost::Attempt));
            gang.charges *= u32::from(with_snapshot);
        }
    }

    pub(super) fn cancel(&mut self, task: TaskId) {
        self.gang_mut(task).cancelled = true;
    }

    pub(super) fn give_up(&mut self) {
        (self.has_failed, self.gave_up) = (true, true);
    }

    pub(super) fn started(&mut self, now: Time, task: TaskId) {
        let journal = self.journal.clone();
        journal.require(
            !self.tasks[task.get() as usize].ended,
            format_args!("task {task} started after its end"),
        );
        let gang = self.gang_mut(task);
        let is_hasty = gang.members.len() == 1
            && gang.just_charged
            && gang.charges >= 2
            && now < gang.last_start + Duration::from_secs(1);
        journal.require(
            !is_hasty,
            format_args!("task {task} is retried at once after {} failures", gang.charges),
        );
        (gang.last_start, gang.just_charged) = (now, false);
    }

    pub(super) fn has_run(&mut self, task: TaskId) {
        self.tasks[task.get() as usize].has_run = true;
    }

    /// Records a failure of one of the task's attempts, and the most that it may cost.
    pub(super) fn strike(&mut self, task: TaskId, cost: Cost) {
        let gang = self.gang_mut(task);
        gang.cause = Some(gang.cause.map_or(cost, |cause| cause.min(cost)));
        gang.attempts += u32::from(cost == Cost::Attempt);
        gang.losses += u32::from(cost != Cost::Nothing);
    }

    /// Records that an attempt was stopped on purpose or never ran. That justifies a free failure,
    /// but no other kind.
    pub(super) fn allow_free_failure(&mut self, task: TaskId) {
        self.gang_mut(task).was_stopped = true;
    }

    /// The application says that an attempt failed.
    pub(super) fn check_failure(&mut self, task: TaskId, kind: FailureKind, words: &str) {
        let journal = self.journal.clone();
        let said = match kind {
            FailureKind::Free => Cost::Nothing,
            FailureKind::Lost | FailureKind::CausedBy(_) => Cost::Loss,
            FailureKind::Counted | FailureKind::Fatal => Cost::Attempt,
        };
        let gang = self.gang_mut(task);
        let what = if gang.members.len() > 1 { "the gang of task" } else { "task" };
        match gang.cause.or(gang.was_stopped.then_some(Cost::Nothing)) {
            Some(due) => journal.require(
                said <= due,
                format_args!("{what} {task} pays {said:?} and owes {due:?}: {words}"),
            ),
            None => journal.require(
                false,
                format_args!("{what} {task} failed, and nothing had happened to it: {words}"),
            ),
        }
        (gang.cause, gang.was_stopped, gang.just_charged) = (None, false, said > Cost::Nothing);
        gang.charges += u32::from(gang.just_charged);
    }

    /// The application says that a task has ended. `has_run` is there for a command.
    pub(super) fn check_end(
        &mut self,
        plan: &Plan,
        task: TaskId,
        outcome: &Outcome,
        has_run: bool,
    ) {
        let entry = &mut self.tasks[task.get() as usize];
        let again = std::mem::replace(&mut entry.ended, true);
        self.journal.require(!again, format_args!("task {task} ended twice"));
        self.open -= u32::from(!again);
        let (has_run, gang) = (has_run || entry.has_run, &self.gangs[entry.gang]);
        let is_refused =
            gang.members.iter().any(|&member| must_be_refused(plan, &self.tasks[member].job));
        let has_cause = match outcome {
            Outcome::Succeeded => has_run && !is_refused,
            Outcome::Cancelled => gang.cancelled || self.gave_up,
            Outcome::Failed(TaskError::AttemptsSpent { .. }) => gang.attempts >= plan.max_attempts,
            Outcome::Failed(TaskError::LostTooOften { .. }) => gang.losses >= plan.max_losses,
            Outcome::Failed(TaskError::Fatal { .. }) => is_refused,
            Outcome::Failed(TaskError::Unplaceable { .. } | TaskError::NotRetried { .. }) => false,
        };
        self.has_failed |= matches!(outcome, Outcome::Failed(_));
        match outcome {
            Outcome::Failed(error) => self.journal.require(has_cause, format_args!("{error}")),
            _ if is_refused => self.journal.require(
                has_cause,
                format_args!("the share of task {task} was neither honoured nor refused"),
            ),
            _ => self
                .journal
                .require(has_cause, format_args!("task {task} is {outcome:?} without cause")),
        }
    }

    fn gang_mut(&mut self, task: TaskId) -> &mut Gang {
        &mut self.gangs[self.tasks[task.get() as usize].gang]
    }

    pub(super) fn job(&self, task: TaskId) -> &Job {
        &self.tasks[task.get() as usize].job
    }

    pub(super) fn is_alone(&self, task: TaskId) -> bool {
        self.gangs[self.gang_of(task)].members.len() == 1
    }

    /// The same number for all members of one gang.
    pub(super) fn gang_of(&self, task: TaskId) -> usize {
        self.tasks[task.get() as usize].gang
    }

    /// The tasks that have not ended, gang by gang.
    pub(super) fn open_gangs(&self) -> impl Iterator<Item = Vec<&Job>> {
        let open = |gang: &Gang| {
            Vec::from_iter(
                gang.members
                    .iter()
                    .map(|&it| &self.tasks[it])
                    .filter(|it| !it.ended)
                    .map(|it| &it.job),
            )
        };
        self.gangs.iter().map(open).filter(|jobs| !jobs.is_empty())
    }

    pub(super) fn open(&self) -> u32 {
        self.open
    }

    pub(super) fn submitted(&self) -> u32 {
        self.tasks.len() as u32
    }

    /// How long all tasks take, one after the other.
    pub(super) fn work(&self) -> Duration {
        self.work
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }
}

fn must_be_refused(plan: &Plan, job: &Job) -> bool {
    job.is_command
        && plan.view != View::Create
        && job.task.devices().is_some_and(|gpu| gpu.share() != Share::WHOLE)
}
