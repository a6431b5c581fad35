//! Plays the workers: what each one runs and holds, by its own books.
//!
//! Invariant: an attempt is here from its start until it is reported or its worker's end is known.

use std::collections::BTreeMap;

use super::account::{Account, Cost};
use super::journal::Journal;
use super::record::End;
use crate::model::{ContainerId, ExitCause, Profile, Set, Share, WorkerId};
use crate::task::{Assignment, AttemptId, TaskId};

#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub(super) start: Assignment,
    /// Orders it among the holds.
    serial: u64,
    pub(super) told_to_stop: bool,
    /// For a command: whether the application has said that its process runs.
    pub(super) has_started: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Missed {
    Never,
    /// By a reader that was on its way out, whose word the application need not take.
    Doubtfully,
    Surely,
}

#[derive(Debug)]
pub(super) struct Crew {
    journal: Journal,
    attempts: BTreeMap<AttemptId, Attempt>,
    /// Each key with its worker, when it was reported, and whether a reader has since missed it.
    holds: BTreeMap<String, (WorkerId, u64, Missed)>,
    serial: u64,
    drained: Set<WorkerId>,
    warned: Set<WorkerId>,
    /// The containers of workers that the scheduler may have retired for reasons of its own.
    unreliable: Set<ContainerId>,
    /// Tasks under which a worker has crashed.
    suspects: Set<TaskId>,
    /// How many crashes and failed launches may count against the budget.
    crashes: u32,
}

impl Crew {
    pub(super) fn new(journal: Journal) -> Self {
        let (attempts, holds, drained, warned, unreliable, suspects) = Default::default();
        Self {
            journal,
            attempts,
            holds,
            serial: 0,
            drained,
            warned,
            unreliable,
            suspects,
            crashes: 0,
        }
    }

    /// The application has restarted without a snapshot.
    pub(super) fn forget(&mut self) {
        *self = Self { crashes: self.crashes, ..Self::new(self.journal.clone()) };
    }

    /// Takes on an attempt, which must fit beside those that its worker runs.
    pub(super) fn start(&mut self, start: Assignment, account: &Account, profile: &Profile) {
        let (task, worker) = (start.task(), start.worker());
        self.serial += 1;
        let has_started = !account.job(task).is_command;
        let attempt = Attempt { start, serial: self.serial, told_to_stop: false, has_started };
        let is_new = self.attempts.insert(attempt.start.attempt(), attempt).is_none();
        self.journal
            .require(is_new, format_args!("an attempt at task {task} was handed out twice"));
        self.journal.require(
            !self.drained.contains(&worker),
            format_args!("task {task} started on draining worker {worker}"),
        );
        let (slots, parts) = self.load(worker, account);
        let fits = !has_started || (slots <= profile.slots() && parts <= Share::PARTS);
        self.journal.require(fits, format_args!("task {task} overcommits worker {worker}"));
    }

    /// The slots of a worker that are in use, and the parts of its one device.
    pub(super) fn load(&self, worker: WorkerId, account: &Account) -> (u32, u64) {
        let tasks = self.on(worker).map(|attempt| &account.job(attempt.start.task()).task);
        tasks.fold((0, 0), |(slots, parts), task| {
            (slots + task.slots(), parts + task.devices().map_or(0, |gpu| gpu.share().parts()))
        })
    }

    pub(super) fn process_started(&mut self, worker: WorkerId) {
        self.attempts
            .values_mut()
            .filter(|it| it.start.worker() == worker)
            .for_each(|it| it.has_started = true);
    }

    pub(super) fn told_to_stop(&mut self, attempt: AttemptId) {
        if let Some(attempt) = self.attempts.get_mut(&attempt) {
            attempt.told_to_stop = true;
        }
    }

    /// A gang has been judged, so what it still had on dead workers has been given up.
    pub(super) fn abandon(&mut self, gang: usize, account: &Account) {
        self.attempts
            .retain(|attempt, it| !it.told_to_stop || account.gang_of(attempt.task()) != gang);
    }

    pub(super) fn end(&mut self, attempt: AttemptId) -> Option<Attempt> {
        self.attempts.remove(&attempt)
    }

    /// Enters what a worker's end may cost each of its tasks, by the table in `docs/tasks.md`.
    pub(super) fn worker_ended(
        &mut self,
        worker: WorkerId,
        End { cause, had_notice }: End,
        account: &mut Account,
        finishing: bool,
    ) {
        use ExitCause::{
            Aborted, BadLaunchSpec, Failed, LaunchFailed, LimitExceeded, NodeLost, Preempted,
            Released, Succeeded, Vanished,
        };
        let attempts = Vec::from_iter(self.on(worker).cloned());
        let gangs = Set::from_iter(
            attempts
                .iter()
                .filter(|it| !it.told_to_stop)
                .map(|it| account.gang_of(it.start.task())),
        );
        let is_crash = matches!(cause, Failed | LimitExceeded | BadLaunchSpec);
        let is_excused = |it: &Attempt| {
            account.job(it.start.task()).is_command
                || (is_crash && self.suspects.contains(&it.start.task()))
        };
        self.crashes += u32::from(
            (is_crash || cause == LaunchFailed) && !had_notice && !attempts.iter().any(is_excused),
        );
        let holds_data = self.holds.values().any(|&(on, ..)| on == worker);
        self.journal.require(
            !holds_data || cause != Released || finishing,
            format_args!("worker {worker} was released with its data"),
        );

        for Attempt { start, has_started, told_to_stop, .. } in attempts {
            self.attempts.remove(&start.attempt());
            let (task, is_command) = (start.task(), account.job(start.task()).is_command);
            let is_free = had_notice || self.drained.contains(&worker);
            let cost = match cause {
                Succeeded if is_command => continue,
                Released
                    if told_to_stop || finishing || (is_command && !account.is_alone(task)) =>
                {
                    account.allow_free_failure(task);
                    continue;
                }
                _ if is_free => Cost::Nothing,
                Preempted | Released => Cost::Nothing,
                Aborted | NodeLost | Vanished if !has_started => {
                    account.allow_free_failure(task);
                    continue;
                }
                _ if is_crash && gangs.len() <= 1 => Cost::Attempt,
                LaunchFailed if is_command => Cost::Attempt,
                _ => Cost::Loss,
            };
            self.suspects.extend((is_crash && !is_free && account.is_alone(task)).then_some(task));
            account.strike(task, cost);
        }
    }

    pub(super) fn hold(&mut self, worker: WorkerId, key: String) {
        self.serial += 1;
        self.holds.insert(key, (worker, self.serial, Missed::Never));
    }

    pub(super) fn release_hold(&mut self, key: &str) {
        self.holds.remove(key);
    }

    /// An attempt has failed to read from `source`, which says nothing of data that is newer.
    pub(super) fn missed_data(&mut self, reader: &Attempt, source: WorkerId) {
        let on = reader.start.worker();
        let is_leaving =
            reader.told_to_stop || self.drained.contains(&on) || self.warned.contains(&on);
        let how = if is_leaving { Missed::Doubtfully } else { Missed::Surely };
        for (worker, serial, missed) in self.holds.values_mut() {
            if *worker == source && *serial < reader.serial {
                *missed = how.max(*missed);
            }
        }
    }

    /// The application says that data is gone.
    pub(super) fn check_lost(&mut self, keys: &[String], worker: WorkerId, has_ended: bool) {
        for key in keys {
            let is_sound = self.holds.get(key).is_some_and(|&(on, _, missed)| {
                on == worker && missed == Missed::Never && !has_ended
            });
            self.journal.require(
                !is_sound,
                format_args!("data {key} is said to be lost, and no later attempt missed it"),
            );
            if self.holds.get(key).is_some_and(|&(on, ..)| on == worker) {
                self.holds.remove(key);
            }
        }
    }

    /// A key whose worker has ended or that a reader has missed, and whose loss has not been told.
    pub(super) fn untold_loss(&self, is_live: impl Fn(WorkerId) -> bool) -> Option<&String> {
        self.holds
            .iter()
            .find(|(_, (worker, _, missed))| *missed == Missed::Surely || !is_live(*worker))
            .map(|(key, _)| key)
    }

    pub(super) fn drain(&mut self, worker: WorkerId) {
        self.drained.insert(worker);
    }

    pub(super) fn warn(&mut self, worker: WorkerId) {
        self.warned.insert(worker);
    }

    pub(super) fn distrust(&mut self, containers: impl IntoIterator<Item = ContainerId>) {
        self.unreliable.extend(containers);
    }

    pub(super) fn is_drained(&self, worker: WorkerId) -> bool {
        self.drained.contains(&worker)
    }

    pub(super) fn takes_work(&self, worker: WorkerId, container: &ContainerId) -> bool {
        !self.drained.contains(&worker)
            && !self.unreliable.contains(container)
            && !self.on(worker).any(|it| self.is_suspect(it.start.task()))
    }

    pub(super) fn is_suspect(&self, task: TaskId) -> bool {
        self.suspects.contains(&task)
    }

    pub(super) fn holders(&self) -> Vec<WorkerId> {
        self.holds.values().map(|&(worker, ..)| worker).collect()
    }

    pub(super) fn get(&self, attempt: AttemptId) -> Option<&Attempt> {
        self.attempts.get(&attempt)
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.values()
    }

    fn on(&self, worker: WorkerId) -> impl Iterator<Item = &Attempt> {
        self.attempts().filter(move |attempt| attempt.start.worker() == worker)
    }

    pub(super) fn crashes(&self) -> u32 {
        self.crashes
    }
}
