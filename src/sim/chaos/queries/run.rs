//! One run: an engine that submits queries, runs their attempts, and suffers faults for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::saves::Saves;
use super::witness::Witness;
use crate::model::{Error, Exit, ExitCause, Profile, Time, WorkerId, earliest};
use crate::sim::chaos::ChaosFailure;
use crate::sim::chaos::journal::Journal;
use crate::sim::rng::Rng;
use crate::task::{
    AttemptEnd, AttemptId, Failure, Group, ScalingConfig, Speculation, Stage, Task, TaskAction,
    TaskConfig, TaskNotice, TaskScheduler, WorkerSpec,
};

/// More than all of a run's tasks take on one slow slot.
const PATIENCE: Time = Time::from_secs(100_000);
const MAX_STEPS: u64 = 200_000;

/// Plays a seed, and returns the number of steps.
pub(in crate::sim::chaos) fn play(seed: u64, keeps_trail: bool) -> Result<u64, ChaosFailure> {
    let journal = Journal::new(keeps_trail);
    let steps = Run::new(Rng(seed), journal.clone()).and_then(Run::play);
    if let Err(error) = &steps {
        journal.require(false, format_args!("the scheduler failed on sound input: {error}"));
    }
    match journal.close() {
        (Some(rule), last_steps) => Err(ChaosFailure { seed, rule, last_steps }),
        (None, _) => Ok(steps.unwrap_or_default()),
    }
}

struct Run {
    rng: Rng,
    journal: Journal,
    witness: Witness,
    scheduler: TaskScheduler,
    now: Time,
    incarnation: u32,
    /// How many workers there should be, and how many slots each has.
    target: u32,
    slots: u32,
    /// The last number that was given to a worker, a group or a task.
    issued: u64,
    /// The tasks of each stage of each group that takes more.
    open: BTreeMap<u64, Vec<Vec<u64>>>,
    /// When each attempt began, and when it would end.
    ends: BTreeMap<AttemptId, (Time, Time)>,
    stopping: BTreeSet<AttemptId>,
    /// The workers that have been warned, and when each goes.
    doomed: BTreeMap<WorkerId, Time>,
    saves: Saves,
}

impl Run {
    fn new(mut rng: Rng, journal: Journal) -> Result<Self, Error> {
        let config = TaskConfig::new().with_max_attempts(u32::MAX).with_max_losses(u32::MAX);
        let config = config
            .with_fair_groups(rng.chance(50))
            .with_spread(rng.chance(30))
            .with_data_loss_actions(rng.chance(50));
        let copies = Speculation::new()
            .with_quorum_percent(rng.choose([0, 50]))
            .with_threshold(Duration::from_secs(30));
        let config = if rng.chance(70) { config.with_speculation(copies) } else { config };
        let (target, slots, is_scaled) = (rng.between(1, 6), rng.between(1, 3), rng.chance(50));
        journal.note(format_args!(
            "{target} workers of {slots} slots, scaled: {is_scaled}, {config:?}"
        ));
        let mut scheduler = TaskScheduler::new(config, 0);
        if is_scaled {
            let scaling = ScalingConfig::new().with_max(target).with_idle_timeout(rng.delay(20));
            scheduler.set_scaling(Time::ZERO, &Profile::default().with_slots(slots), scaling)?;
        }
        let (witness, (now, incarnation, issued, open, ends, stopping, doomed)) =
            (Witness::new(journal.clone()), Default::default());
        Ok(Self {
            saves: Saves::new(&mut scheduler, now),
            rng,
            journal,
            witness,
            scheduler,
            now,
            incarnation,
            target,
            slots,
            issued,
            open,
            ends,
            stopping,
            doomed,
        })
    }

    fn play(mut self) -> Result<u64, Error> {
        let (mut inputs, mut next_input, mut steps) =
            (self.rng.between(10, 80), Some(Time::ZERO), 0);
        while (next_input.is_some() || !self.witness.is_over()) && !self.journal.is_broken() {
            self.report_ends();
            self.scheduler.step(self.now);
            // Some inputs overtake the actions that this step has decided.
            if self.rng.chance(50) {
                self.carry_out();
            }
            if next_input.is_some_and(|at| at <= self.now) {
                self.strike()?;
                inputs -= 1;
                next_input = (inputs > 0).then(|| self.now + self.rng.delay(6));
                if inputs == 0 {
                    std::mem::take(&mut self.open)
                        .into_keys()
                        .for_each(|it| self.scheduler.close_group(self.now, it));
                }
            }
            self.carry_out();
            self.keep_workers()?;
            self.scheduler.audit()?;
            self.saves.record(&mut self.scheduler, self.now);
            steps += 1;
            let ends = self.ends.values().map(|it| it.1).chain(self.doomed.values().copied());
            let next = earliest([self.scheduler.poll_timeout(), next_input, ends.min()]);
            let is_stuck = next.is_none_or(|at| at > PATIENCE) || steps > MAX_STEPS;
            self.journal.require(
                !is_stuck || self.witness.is_over(),
                format_args!("the work never ends: {}", self.scheduler.progress()),
            );
            self.now = next.unwrap_or_default().max(self.now);
            self.journal.advance(self.now);
        }
        Ok(steps)
    }

    fn number(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    fn keep_workers(&mut self) -> Result<(), Error> {
        let due = self.doomed.iter().filter(|(_, at)| **at <= self.now).map(|(&worker, _)| worker);
        for worker in Vec::from_iter(due) {
            self.lose(worker, ExitCause::Preempted);
        }
        self.carry_out();
        while let Some(update) = self.scheduler.poll_scaling() {
            self.target = update.target();
        }
        for _ in self.witness.workers().len()..self.target as usize {
            let (id, host) = (WorkerId::new(0, self.number()), self.rng.between(0, 3));
            self.journal.note(format_args!("worker {id} comes, on h{host}"));
            self.witness.add_worker(id, host, self.slots);
            self.scheduler.add_worker(
                self.now,
                WorkerSpec::new(id).with_slots(self.slots).with_host(format!("h{host}")),
            )?;
        }
        Ok(())
    }

    fn lose(&mut self, worker: WorkerId, cause: ExitCause) {
        self.journal.note(format_args!("worker {worker} is lost: {cause:?}"));
        self.doomed.remove(&worker);
        self.witness.lose(worker);
        self.scheduler.remove_worker(self.now, worker, &Exit::new(cause));
    }

    /// Gives the scheduler one random input.
    fn strike(&mut self) -> Result<(), Error> {
        let worker = self.rng.pick(&self.witness.workers()).copied();
        let group = self.rng.pick(&Vec::from_iter(self.open.keys().copied())).copied();
        let attempt = self.rng.pick(&Vec::from_iter(self.ends.keys().copied())).copied();
        match (self.rng.between(0, 99), group, worker, attempt) {
            (0..6, ..) | (_, None, ..) => self.open_group()?,
            (6..36, Some(group), ..) => self.add_stage(group)?,
            (36..40, Some(group), ..) => {
                self.open.remove(&group);
                self.scheduler.close_group(self.now, group);
            }
            (40..42, Some(group), ..) => {
                self.give_up(group);
                self.scheduler.cancel_group(self.now, group);
            }
            (42..56, _, Some(worker), _) => {
                let cause =
                    self.rng.choose([ExitCause::NodeLost, ExitCause::Preempted, ExitCause::Failed]);
                self.lose(worker, cause);
            }
            (56..62, _, Some(worker), _) => {
                let deadline = *self.doomed.entry(worker).or_insert(self.now + self.rng.delay(20));
                self.journal.note(format_args!("worker {worker} goes at {deadline}"));
                self.scheduler.warn_worker(self.now, worker, deadline);
            }
            (62..72, .., Some(attempt)) => {
                self.report(attempt, AttemptEnd::Failed(Failure::counted("a flaky read")))
            }
            (72..77, .., Some(attempt)) => self.report(attempt, AttemptEnd::Declined),
            (77, .., Some(attempt)) => {
                self.report(attempt, AttemptEnd::Failed(Failure::fatal("a bad plan")))
            }
            (78..90, ..) => {
                for (&attempt, &(began, end)) in &self.ends {
                    let fraction = self.now.since(began).div_duration_f64(end.since(began));
                    self.scheduler.report_progress(self.now, attempt, fraction);
                }
            }
            _ => {
                self.journal.note(format_args!("it is saved and restored"));
                self.read_notices();
                let snapshot = self.saves.merged(&mut self.scheduler, self.now, &self.journal)?;
                let config = self.scheduler.config().clone();
                self.incarnation += 1;
                self.scheduler =
                    TaskScheduler::restore(snapshot, config, self.now, self.incarnation)?;
                self.saves = Saves::new(&mut self.scheduler, self.now);
            }
        }
        Ok(())
    }

    fn give_up(&mut self, group: u64) {
        self.journal.note(format_args!("group {group} is given up"));
        self.open.remove(&group);
        self.witness.give_up(group);
    }

    fn open_group(&mut self) -> Result<(), Error> {
        let (id, max_slots) = (self.number(), self.rng.choose([1, 2, 5, 1000, 1000]));
        let group = Group::new(id).with_max_slots(max_slots).with_min_slots(self.rng.between(0, 1));
        let group = group.with_weight(self.rng.between(0, 3)).with_linger(self.rng.delay(30));
        self.journal.note(format_args!("{group:?}"));
        self.open.insert(id, Vec::new());
        self.witness.open_group(id, max_slots);
        self.scheduler.open_group(self.now, group)
    }

    fn add_stage(&mut self, group: u64) -> Result<(), Error> {
        let stages = self.open.remove(&group).unwrap_or_default();
        let shuffled = Vec::from_iter(
            (0..stages.len())
                .filter(|&at| self.rng.chance(if at + 1 == stages.len() { 70 } else { 20 })),
        );
        let (is_on_workers, is_narrow) = (self.rng.chance(85), self.rng.chance(40));
        let stage = Stage::new(group, stages.len() as u64)
            .with_inputs(shuffled.iter().map(|&at| at as u64));
        let (mut earlier, mut tasks) = (stages.concat(), Vec::new());
        for _ in 0..self.rng.between(0, 6) {
            let (id, single) =
                (self.number(), self.rng.pick(&earlier).copied().filter(|_| is_narrow));
            let inputs =
                Vec::from_iter(shuffled.iter().flat_map(|&at| stages[at].clone()).chain(single));
            self.journal.note(format_args!(
                "task {id} of group {group} reads {inputs:?}, on workers: {is_on_workers}"
            ));
            self.witness.add_task(id, group, inputs, is_on_workers);
            let host = self.rng.chance(20).then(|| format!("h{}", self.rng.between(0, 3)));
            tasks.push(Task::new(id).with_inputs(single).with_hosts(host));
            earlier.push(id);
        }
        let ids = tasks.iter().map(|task| task.id().get()).collect();
        self.open.insert(group, stages.into_iter().chain([ids]).collect());
        self.scheduler.submit_stage(self.now, stage.with_outputs_on_workers(is_on_workers), tasks)
    }

    fn report_ends(&mut self) {
        while let Some((&attempt, _)) = self.ends.iter().find(|(_, (_, end))| *end <= self.now) {
            // A reader that lacks an input fails, or else keeps its slot and tries to fetch it again.
            let lacks_input = self.witness.runs(attempt) && self.witness.lacks_input(attempt);
            match (self.stopping.contains(&attempt), lacks_input) {
                (true, _) if self.rng.chance(70) => self.report(attempt, AttemptEnd::Stopped),
                (true, _) | (_, false) => self.report(attempt, AttemptEnd::Succeeded),
                _ if attempt.task().get().is_multiple_of(2) => {
                    self.report(attempt, AttemptEnd::Failed(Failure::counted("a fetch failed")))
                }
                _ => {
                    _ = self
                        .ends
                        .entry(attempt)
                        .and_modify(|it| it.1 = self.now + Duration::from_secs(10))
                }
            }
        }
    }

    fn report(&mut self, attempt: AttemptId, end: AttemptEnd) {
        // The witness must know of each stop that has been decided.
        self.carry_out();
        self.journal.note(format_args!("{attempt}: {end:?}"));
        self.ends.remove(&attempt);
        self.stopping.remove(&attempt);
        let counts = self.witness.end(attempt, end == AttemptEnd::Succeeded);
        if counts && end == AttemptEnd::Failed(Failure::fatal("a bad plan")) {
            self.give_up(self.witness.group_of(attempt));
        }
        let has_counted = self.scheduler.report(self.now, attempt, end);
        self.journal.require(
            has_counted == counts,
            format_args!("the report of {attempt} should count: {counts}"),
        );
        self.carry_out();
    }

    fn carry_out(&mut self) {
        while let Some(action) = self.scheduler.poll_action() {
            self.journal.note(format_args!("{action:?}"));
            match action {
                TaskAction::Start(start) => {
                    self.witness.start(start.attempt(), start.worker());
                    let slowdown =
                        if start.host().is_some_and(|it| it.as_str() == "h0") { 10 } else { 1 };
                    let length = (Duration::from_secs(1) + self.rng.delay(8)) * slowdown;
                    self.ends.insert(start.attempt(), (self.now, self.now + length));
                }
                TaskAction::Stop { attempt, .. } => {
                    self.witness.stop(attempt);
                    self.stopping.insert(attempt);
                    let soon = self.now + self.rng.delay(3);
                    self.ends.entry(attempt).and_modify(|it| it.1 = it.1.min(soon));
                }
                TaskAction::Release { worker } => {
                    self.read_notices();
                    self.witness.release(worker);
                }
                TaskAction::DataLost(_) => {}
            }
        }
        self.read_notices();
    }

    fn read_notices(&mut self) {
        while let Some(notice) = self.scheduler.poll_notice() {
            self.journal.note(format_args!("told: {notice}"));
            match notice {
                TaskNotice::Ended { task, outcome, .. } => {
                    self.witness.task_ended(task.get(), &outcome)
                }
                TaskNotice::GroupEnded { group, outcome } => {
                    self.witness.group_ended(group.get(), &outcome)
                }
                _ => {}
            }
        }
    }
}
