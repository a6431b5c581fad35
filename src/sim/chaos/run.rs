//! One run, on virtual time. It plays the caller, and passes what happens to those that keep count.

use std::time::Duration;

use super::account::{Account, Cost};
use super::agenda::{Agenda, Item};
use super::checks::{self, IdleWatch};
use super::crew::Crew;
use super::journal::Journal;
use super::plan::Plan;
use super::programs::FAILURE_PERCENT;
use super::report::{ChaosFailure, ChaosReport};
use super::saves::Saves;
use super::storm::{KINDS, Storm};
use super::subject::Subject;
use super::world::{World, neighbours_stay};
use crate::allocator::{Allocator, Notice, Worker, WorkerState};
use crate::app::{ApplicationNotice, Phase, Work};
use crate::model::{Error, Exit, ExitCause, Set, Time, WorkerId};
use crate::sim::rng::Rng;
use crate::sim::{Fault, FaultCounts};
use crate::task::{Assignment, AttemptId, Failure, FailureKind, TaskNotice};

/// How long the waits, back-offs and blacklistings after the faults may add to the work itself.
const TIME_TO_SETTLE: Duration = Duration::from_secs(3600);
/// The checks that pass over every task run less often than the others.
const CHANGES_PER_AUDIT: u64 = 8;
/// How many workers may be ordered for each task, each fault and each minute.
const ORDERS_PER_CAUSE: u64 = 10;

/// Where in a step the application master is killed and restored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CrashBefore {
    Deciding,
    Sending,
    Polling,
}

pub(super) struct Run<'a> {
    plan: Plan,
    rng: Rng,
    now: Time,
    journal: Journal,
    agenda: Agenda,
    world: World<'a>,
    account: Account,
    crew: Crew,
    idle: IdleWatch,
    saves: Saves,
    /// The workers that will report themselves ready.
    awaited: Set<WorkerId>,
    crash: Option<CrashBefore>,
    finishing: bool,
    faults: FaultCounts,
    steps: u64,
    /// How many steps have had work or news of a worker or a task.
    changes: u64,
}

impl<'a> Run<'a> {
    pub(super) fn play(
        subject: &'a Subject,
        seed: u64,
        keep_trail: bool,
    ) -> Result<ChaosReport, ChaosFailure> {
        let journal = Journal::new(keep_trail);
        let played = Self::new(subject, seed, journal.clone()).and_then(Self::run_to_the_end);
        let (broken, last_steps) = journal.close();
        let rule = match (broken, played) {
            (None, Ok(Some(report))) => return Ok(report),
            (Some(rule), _) => rule,
            (None, Ok(None)) => "the application stopped without a final report".to_owned(),
            (None, Err(error)) => format!("a sound input was refused: {error}"),
        };
        Err(ChaosFailure { seed, rule, last_steps })
    }

    fn new(subject: &'a Subject, seed: u64, journal: Journal) -> Result<Self, Error> {
        let mut rng = Rng(seed);
        let plan = Plan::draw(&mut rng);
        journal.note(format_args!("{plan:?}"));
        let mut agenda = Agenda::default();
        agenda.arrange(Time::from_secs(if plan.has_neighbour { 5 } else { 0 }), Item::Wave);
        let faults = if plan.has_faults { rng.between(4, 30) } else { 0 };
        for (item, count) in [(Item::Wave, plan.waves(&mut rng)), (Item::Fault, faults)] {
            (0..count).for_each(|_| {
                agenda.arrange(Time::ZERO + rng.delay(plan.storm_secs()), item.clone())
            });
        }
        agenda.arrange(plan.calm(), Item::Calm);
        Ok(Self {
            world: World::new(subject, &plan, &mut rng, journal.clone())?,
            account: Account::new(journal.clone()),
            crew: Crew::new(journal.clone()),
            now: Time::ZERO,
            idle: IdleWatch::default(),
            saves: Saves::new(seed.is_multiple_of(2)),
            awaited: Set::default(),
            crash: None,
            finishing: false,
            faults: FaultCounts::default(),
            steps: 0,
            changes: 0,
            plan,
            rng,
            journal,
            agenda,
        })
    }

    fn run_to_the_end(mut self) -> Result<Option<ChaosReport>, Error> {
        let mut steps_at_this_moment = 0;
        while self.world.app.final_report().is_none() && !self.journal.is_broken() {
            let Some(now) = self.world.advance(self.agenda.poll_timeout()) else { break };
            steps_at_this_moment = if now > self.now { 0 } else { steps_at_this_moment + 1 };
            self.now = now;
            self.journal.advance(now);
            self.journal.require(steps_at_this_moment < 1000, format_args!("it spins"));
            self.step()?;
        }
        let Some(outcome) = self.world.app.final_report().cloned() else { return Ok(None) };
        checks::check_the_end(&self.world, &self.account, &outcome, &self.journal);
        self.faults += &self.world.faults();
        let (view, nodes, tasks) = (self.plan.view, self.plan.hosts(), self.account.submitted());
        Ok(Some(ChaosReport {
            view,
            nodes,
            tasks,
            steps: self.steps,
            faults: self.faults,
            outcome,
        }))
    }

    fn step(&mut self) -> Result<(), Error> {
        let item = self.agenda.pop_due(self.now);
        let mut changed = item.is_some();
        item.into_iter().try_for_each(|item| self.carry_out(item))?;
        self.crash_at(CrashBefore::Deciding)?;
        self.world.step(self.now, self.crash == Some(CrashBefore::Sending))?;
        if self.crash_at(CrashBefore::Sending)? || self.crash_at(CrashBefore::Polling)? {
            self.world.step(self.now, false)?;
        }
        changed |= self.serve_the_application();
        self.steps += 1;
        self.changes += u64::from(changed);
        self.audit(changed)
    }

    fn carry_out(&mut self, item: Item) -> Result<(), Error> {
        let now = self.now;
        self.journal.note(format_args!("{item:?}"));
        match item {
            Item::Wave | Item::Fault if self.finishing => {}
            Item::Wave => {
                for gang in self.plan.wave(
                    &mut self.rng,
                    self.account.submitted().into(),
                    self.world.hosts(),
                ) {
                    self.journal.note(format_args!("submit: {gang:?}"));
                    self.world.submit(now, &Vec::from_iter(&gang))?;
                    self.account.submit(gang);
                }
            }
            Item::Fault => self.inject_fault()?,
            Item::Kill(host) if now < self.plan.calm() => {
                self.world.cluster.kill_node(now, host)?
            }
            Item::Kill(_) => {}
            Item::Restore(host) => self.world.cluster.resume_node(now, host)?,
            Item::Mend(host) => self.world.cluster.mend_node(host),
            Item::Calm => self.storm().end()?,
            Item::AttemptEnds(attempt) => self.end_attempt(attempt),
            Item::WorkerReports(worker) => {
                self.awaited.remove(&worker);
                if self.world.is_truly_running(worker) {
                    self.world.app.worker_alive(now, worker);
                }
            }
            Item::ReleaseHold(key) => {
                self.crew.release_hold(&key);
                self.world.app.release_hold(now, &key);
            }
        }
        Ok(())
    }

    fn storm(&mut self) -> Storm<'_, 'a> {
        let Self { now, plan, rng, world, agenda, account, crew, .. } = self;
        Storm { now: *now, plan, rng, world, agenda, account, crew }
    }

    fn inject_fault(&mut self) -> Result<(), Error> {
        let fault = self.rng.choose(KINDS);
        self.journal.note(format_args!("fault: {fault}"));
        self.world.record().disturb();
        match fault {
            Fault::MasterRestored => {
                self.crash = Some(self.rng.choose([
                    CrashBefore::Deciding,
                    CrashBefore::Sending,
                    CrashBefore::Polling,
                ]))
            }
            Fault::MasterRestarted => self.restart(false)?,
            _ if self.storm().inject(fault)? => self.faults.count(fault),
            _ => {}
        }
        if matches!(fault, Fault::TargetChanged | Fault::MasterRestarted) {
            // A lower maximum retires workers, and the manager may be starting some for the old one.
            self.crew.distrust(
                self.world.cluster.containers(self.world.id()).iter().map(|it| it.id().clone()),
            );
        }
        self.upset_peers();
        Ok(())
    }

    /// Has the members of a gang notice that one of them is gone, before the application does.
    fn upset_peers(&mut self) {
        let members = || {
            self.crew
                .attempts()
                .map(|it| &it.start)
                .filter(|it| !self.account.job(it.task()).is_command)
        };
        let gone = members().filter(|start| !self.world.is_truly_running(start.worker()));
        let broken = Set::from_iter(gone.map(|start| self.account.gang_of(start.task())));
        let peers = members().filter(|start| broken.contains(&self.account.gang_of(start.task())));
        for attempt in Vec::from_iter(peers.map(Assignment::attempt)) {
            self.fail(attempt, Failure::counted("a peer went away"), Cost::Attempt);
        }
    }

    /// Whether the application has not begun to finish.
    fn is_working(&self) -> bool {
        matches!(self.world.app.master().phase(), Phase::Registering | Phase::Running)
    }

    fn crash_at(&mut self, point: CrashBefore) -> Result<bool, Error> {
        let crashes = self.crash.take_if(|crash| *crash == point).is_some() && self.is_working();
        crashes.then(|| self.restart(true)).transpose().map(|done| done.is_some())
    }

    fn restart(&mut self, with_snapshot: bool) -> Result<(), Error> {
        let snapshot = match with_snapshot {
            true => self.saves.restorable(&mut self.world.app, self.now)?,
            false => None,
        };
        self.saves.start_over();
        let restored = snapshot.is_some();
        self.faults.count(if restored { Fault::MasterRestored } else { Fault::MasterRestarted });
        // The ends of tasks and of holds go unread, and must come again from the snapshot.
        while let Some(notice) = self.world.app.poll_notice() {
            match notice {
                ApplicationNotice::Task(
                    TaskNotice::Ended { .. } | TaskNotice::HoldsLost { .. },
                ) if restored => {}
                notice => self.hear(notice),
            }
        }
        self.journal.note(format_args!("restart"));
        self.world.restart(&self.plan, &mut self.rng, snapshot)?;
        self.account.restart(restored);
        self.idle = IdleWatch::default();
        if !restored {
            self.crew.forget();
            self.account.open_gangs().try_for_each(|gang| self.world.submit(self.now, &gang))?;
        }
        Ok(())
    }

    /// Reads the notices and carries out the work of one step, and returns whether there were any.
    fn serve_the_application(&mut self) -> bool {
        self.saves.record(&mut self.world.app, self.now);
        let mut any = false;
        while let Some(notice) = self.world.app.poll_notice() {
            any = true;
            self.hear(notice);
        }
        while let Some(work) = self.world.app.poll_work() {
            any = true;
            self.journal.note(format_args!("work: {work:?}"));
            match work {
                Work::Start(start) => self.start_attempt(start),
                // A worker that is dead confirms nothing.
                Work::Stop { attempt, worker } if !self.world.is_truly_running(worker) => {
                    self.crew.told_to_stop(attempt)
                }
                Work::Stop { attempt, .. } => {
                    self.crew.end(attempt);
                    self.world.app.stopped(self.now, attempt);
                }
                Work::DataLost(_) => {
                    self.journal.require(false, format_args!("it sent work that was not asked for"))
                }
            }
        }
        any
    }

    fn hear(&mut self, notice: ApplicationNotice) {
        self.journal.note(format_args!("told: {notice}"));
        match notice {
            ApplicationNotice::CommandLaunched(start) => self.take_on(start),
            ApplicationNotice::Allocator(Notice::Started(worker)) => {
                self.crew.process_started(worker.id())
            }
            ApplicationNotice::Allocator(Notice::Ended(worker, ..)) => {
                let finishing = self.finishing || !self.is_working();
                if let Some(end) = self.world.record().end_of(worker.id()) {
                    self.crew.worker_ended(worker.id(), end, &mut self.account, finishing);
                }
            }
            ApplicationNotice::Allocator(Notice::BudgetSpent(how)) => {
                self.journal.require(
                    self.crew.crashes() >= 3,
                    format_args!("only {} failures count, and {how}", self.crew.crashes()),
                );
                self.account.give_up();
                self.finishing = true;
            }
            ApplicationNotice::Allocator(Notice::Draining(worker, _)) => self.crew.warn(worker),
            ApplicationNotice::Allocator(Notice::PolicyFault(what)) => {
                self.journal.require(false, format_args!("{what}"))
            }
            ApplicationNotice::Task(TaskNotice::AttemptFailed { attempt, failure, .. }) => {
                self.account.check_failure(attempt.task(), failure.kind(), failure.message());
                self.crew.abandon(self.account.gang_of(attempt.task()), &self.account);
            }
            ApplicationNotice::Task(TaskNotice::HoldsLost { worker, keys }) => {
                let has_ended = !self.world.record().live().contains_key(&worker);
                self.crew.check_lost(&keys, worker, has_ended);
            }
            ApplicationNotice::Task(TaskNotice::Ended { task, outcome, .. }) => {
                self.account.check_end(&self.plan, task, &outcome, self.world.has_run(task.get()));
            }
            _ => {}
        }
    }

    fn take_on(&mut self, start: Assignment) {
        let profile = self.account.job(start.task()).task.profile();
        self.account.started(self.now, start.task());
        self.crew.start(start, &self.account, &self.plan.profiles[profile.get() as usize]);
    }

    fn start_attempt(&mut self, start: Assignment) {
        let (task, worker, record) = (start.task(), start.worker(), self.world.record());
        self.journal.require(
            record.live().contains_key(&worker),
            format_args!("task {task} is handed to worker {worker}, which is known to be gone"),
        );
        self.journal.require(
            !record.has_notice(worker),
            format_args!("task {task} started on draining worker {worker}"),
        );
        drop(record);
        let job = self.account.job(task);
        // Some attempts end at once, so that a retry without a back-off would show.
        let duration =
            if self.plan.has_faults && self.rng.chance(10) { Duration::ZERO } else { job.duration };
        self.agenda.arrange(self.now + duration, Item::AttemptEnds(start.attempt()));
        self.take_on(start);
    }

    /// An attempt reports only if its worker is truly running, whatever the books say.
    fn end_attempt(&mut self, attempt: AttemptId) {
        let (now, task) = (self.now, attempt.task());
        let Some(worker) = self.crew.get(attempt).map(|running| running.start.worker()) else {
            // One that was stopped, or that an earlier life started, reports all the same.
            return self.world.app.failed(
                now,
                attempt,
                Failure::fatal("a stale report was believed"),
            );
        };
        let Some(truth) = self.world.truth(worker).filter(|_| self.world.is_truly_running(worker))
        else {
            return;
        };
        let is_stormy = self.plan.has_faults && now < self.plan.calm();
        let source = self
            .rng
            .pick(&self.crew.holders())
            .copied()
            .filter(|_| is_stormy && self.rng.chance(FAILURE_PERCENT));
        if self.account.job(task).is_poison {
            self.faults.count(Fault::WorkerKilledByTask);
            self.world.cluster.end_container(
                now,
                self.world.id(),
                truth.id(),
                Exit::new(ExitCause::LimitExceeded),
            );
        } else if let Some((source, reader)) = source.zip(self.crew.get(attempt).cloned()) {
            self.faults.count(Fault::DataLost);
            self.crew.missed_data(&reader, source);
            // In a gang, the failed read may be only a symptom of another member's failure, which
            // can cost an attempt.
            let cost = if self.account.is_alone(task) { Cost::Loss } else { Cost::Attempt };
            self.fail(attempt, Failure::caused_by(source, "no such block"), cost);
        } else if is_stormy && self.rng.chance(FAILURE_PERCENT) {
            self.faults.count(Fault::TaskFailed);
            self.fail(attempt, Failure::counted("an injected failure"), Cost::Attempt);
        } else {
            self.succeed(attempt, worker);
        }
    }

    fn succeed(&mut self, attempt: AttemptId, worker: WorkerId) {
        let key = attempt.to_string();
        if self.rng.chance(10) && self.world.app.hold(self.now, worker, &key).is_ok() {
            self.crew.hold(worker, key.clone());
            self.agenda.arrange(
                self.now + self.plan.task_duration(&mut self.rng) * 4,
                Item::ReleaseHold(key),
            );
        }
        self.crew.end(attempt);
        self.account.has_run(attempt.task());
        self.world.app.succeeded(self.now, attempt);
    }

    /// Reports a failure and records its `cost`. A counted failure is free if the worker had been
    /// warned or drained.
    fn fail(&mut self, attempt: AttemptId, failure: Failure, cost: Cost) {
        let worker = self.crew.get(attempt).map(|running| running.start.worker());
        let Some(worker) = worker.filter(|&worker| self.world.is_truly_running(worker)) else {
            return;
        };
        let is_free = (self.world.record().has_notice(worker) || self.crew.is_drained(worker))
            && failure.kind() == FailureKind::Counted;
        self.crew.end(attempt);
        self.account.strike(attempt.task(), if is_free { Cost::Nothing } else { cost });
        self.world.app.failed(self.now, attempt, failure);
    }

    fn audit(&mut self, changed: bool) -> Result<(), Error> {
        let is_settling =
            self.now > self.plan.calm() && self.account.open() == 0 && !self.finishing;
        let work =
            (self.account.work() + neighbours_stay(&self.plan)) * (self.plan.max_attempts + 4);
        let overdue = self.now
            > self.plan.calm() + work + TIME_TO_SETTLE * if self.plan.pace > 1 { 48 } else { 1 };
        let awaits =
            self.plan.await_ready && self.world.app.master().metrics().counts().starting() > 0;
        if !(changed
            || is_settling
            || overdue
            || awaits
            || self.idle.is_watching()
            || self.steps.is_multiple_of(16))
        {
            return Ok(());
        }
        let (world, journal, workers) =
            (&self.world, &self.journal, self.world.app.master().workers());
        checks::check_the_books(world, &workers, journal);
        // A report of this step has yet to be decided on.
        let is_decided = world.app.poll_timeout().is_none_or(|at| at > self.now);
        if is_decided
            && !self.finishing
            && (self.changes.is_multiple_of(CHANGES_PER_AUDIT)
                || self.plan.pace > 1
                || self.idle.is_watching())
        {
            world.app.tasks().audit()?;
            checks::check_progress(world, &self.account, &self.crew, journal);
            self.idle.check(&self.plan, world, &workers, &self.account, &self.crew, journal);
        }
        let causes = u64::from(self.account.submitted())
            + self.faults.total()
            + 10
            + self.now.since(Time::ZERO).as_secs() / 60;
        let orders = world.record().orders();
        journal.require(
            orders <= ORDERS_PER_CAUSE * causes,
            format_args!("{orders} workers were ordered for {} tasks", self.account.submitted()),
        );
        self.await_reports(&workers);
        if overdue || is_settling {
            self.finish_if_settled(&workers, overdue);
        }
        Ok(())
    }

    fn await_reports(&mut self, workers: &[Worker]) {
        for worker in workers
            .iter()
            .filter(|it| it.state() == WorkerState::Starting && it.command().is_none())
        {
            if self.plan.await_ready && self.awaited.insert(worker.id()) {
                self.world.record().expect(worker);
                self.agenda
                    .arrange(self.now + Duration::from_secs(2), Item::WorkerReports(worker.id()));
            }
        }
    }

    /// A finish ends every container, so a leak can only be seen before it.
    fn finish_if_settled(&mut self, workers: &[Worker], overdue: bool) {
        let unsettled = match self.account.open() {
            _ if self.finishing => Some("the finish never ends".into()),
            0 => checks::unsettled(&self.world, workers),
            open => Some(format!("{open} tasks never end")),
        };
        match unsettled {
            Some(what) => {
                self.journal.require(!overdue, format_args!("{what}: {}", self.world.app.explain()))
            }
            None => {
                self.finishing = true;
                self.world.app.finish_when_done();
            }
        }
    }
}
