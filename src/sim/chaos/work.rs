//! Plays the host and its workers: submits tasks, runs attempts and keeps its own record of them.

use super::plan::CALM;
use super::run::{Item, Run};
use crate::allocator::Notice;
use crate::app::{ApplicationNotice, Work};
use crate::model::launch::LaunchSpec;
use crate::model::message::Launch;
use crate::model::{Error, Exit, Map, Set, WorkerId};
use crate::sim::rng::Rng;
use crate::sim::{Fault, FaultCounts, LaunchFate};
use crate::task::{Assignment, AttemptId, Failure, Outcome, Task, TaskId, TaskNotice};
use crate::transport::{ContainerStage, lock};

const FAILURE_PERCENT: u32 = 2;
const LONGEST_TASK_SECS: u32 = 8;

#[derive(Debug, Default)]
pub(super) struct Backlog {
    gangs: Vec<Vec<Task>>,
    /// By task number: whether it has ended.
    ended: Vec<bool>,
    pub(super) open: u32,
    running: Map<AttemptId, WorkerId>,
    /// The tasks of which an attempt was reported as a success.
    done: Set<TaskId>,
    /// The workers that the application has said will be taken away.
    draining: Set<WorkerId>,
    /// The workers that will report themselves ready.
    pub(super) awaited: Set<WorkerId>,
    /// Whether this life of the master has a true reason to fail.
    pub(super) has_failed: bool,
    pub(super) finishing: bool,
}

impl Backlog {
    pub(super) fn submitted(&self) -> u32 {
        self.ended.len() as u32
    }
}

/// Runs the tasks that are their container's process.
#[derive(Debug)]
pub(super) struct Commands {
    rng: Rng,
    pub(super) calm: bool,
    pub(super) faults: FaultCounts,
    /// The commands that were started and would succeed.
    started: Set<String>,
}

impl Commands {
    pub(super) fn new(rng: Rng) -> Self {
        Self { rng, calm: false, faults: FaultCounts::default(), started: Set::default() }
    }

    pub(super) fn fate(&mut self, launch: &Launch) -> LaunchFate {
        let Some(program) = launch.spec().argv().first() else { return LaunchFate::Runs };
        let fails = !self.calm && self.rng.chance(FAILURE_PERCENT);
        match fails {
            true => self.faults.count(Fault::TaskFailed),
            false => _ = self.started.insert(program.to_string()),
        }
        LaunchFate::Exits(self.rng.delay(LONGEST_TASK_SECS), Exit::from_code(fails.into()))
    }
}

impl Run<'_> {
    pub(super) fn submit_wave(&mut self) -> Result<(), Error> {
        if self.backlog.finishing {
            return Ok(());
        }
        for gang in self.plan.wave(&mut self.rng, self.backlog.submitted(), &self.hosts) {
            self.backlog.ended.extend(gang.iter().map(|_| false));
            self.backlog.open += gang.len() as u32;
            self.submit(gang.clone())?;
            self.backlog.gangs.push(gang);
        }
        Ok(())
    }

    /// Gives a master that remembers nothing the tasks that have not ended.
    pub(super) fn submit_again(&mut self) -> Result<(), Error> {
        self.backlog.running.clear();
        self.backlog.draining.clear();
        self.backlog.has_failed = false;
        for mut gang in self.backlog.gangs.clone() {
            gang.retain(|task| !self.backlog.ended[task.id().get() as usize]);
            self.submit(gang)?;
        }
        Ok(())
    }

    fn submit(&mut self, mut gang: Vec<Task>) -> Result<(), Error> {
        let command = |task: &Task| LaunchSpec::new(task.id().to_string());
        match (gang.len(), self.plan.commands) {
            (0, _) => Ok(()),
            (1, false) => self.app.submit(self.now, gang.remove(0)),
            (1, true) => self.app.submit_command(self.now, gang[0].clone(), command(&gang[0])),
            (_, false) => self.app.submit_gang(self.now, gang),
            (_, true) => self.app.submit_command_gang(
                self.now,
                gang.iter().map(|task| (task.clone(), command(task))),
            ),
        }
    }

    pub(super) fn cancel_a_task(&mut self) -> bool {
        let open: Vec<_> =
            (0..self.backlog.ended.len()).filter(|task| !self.backlog.ended[*task]).collect();
        self.rng.pick(&open).inspect(|task| self.app.cancel(self.now, **task as u64)).is_some()
    }

    /// Reads the notices and carries out the work of one step.
    pub(super) fn serve_the_application(&mut self) {
        let mut draining = Vec::new();
        while let Some(notice) = self.app.poll_notice() {
            match notice {
                ApplicationNotice::Allocator(Notice::Ended(worker, ..)) => {
                    self.backlog.running.retain(|_, on| *on != worker.id());
                }
                ApplicationNotice::Allocator(Notice::Draining(worker, _)) => draining.push(worker),
                ApplicationNotice::Allocator(Notice::BudgetSpent(_)) => {
                    (self.backlog.has_failed, self.backlog.finishing) = (true, true);
                }
                ApplicationNotice::Allocator(Notice::PolicyFault(what)) => {
                    self.require(false, format_args!("{what}"))
                }
                ApplicationNotice::Task(TaskNotice::Ended { task, outcome }) => {
                    self.task_ended(task, &outcome)
                }
                _ => {}
            }
        }
        while let Some(work) = self.app.poll_work() {
            self.note(format_args!("work: {work:?}"));
            match work {
                Work::Start(start) => self.start_attempt(&start),
                Work::Stop { attempt, .. } => {
                    self.backlog.running.remove(&attempt);
                    self.app.stopped(self.now, attempt);
                }
            }
        }
        // The work of this step may have been decided before the warning came.
        self.backlog.draining.extend(draining);
    }

    fn start_attempt(&mut self, start: &Assignment) {
        let (task, worker) = (start.task(), start.worker());
        // A worker may start a task and end within one step.
        let Some(profile) = lock(&self.record).live.get(&worker).map(|(_, profile)| *profile)
        else {
            return;
        };
        let slots = self.plan.profiles[profile.get() as usize].slots() as usize;
        let running = &self.backlog.running;
        let room = running.values().filter(|on| **on == worker).count() < slots;
        self.require(room, format_args!("task {task} overcommits worker {worker}"));
        self.require(
            !self.backlog.draining.contains(&worker),
            format_args!("task {task} started on draining worker {worker}"),
        );
        self.backlog.running.insert(start.attempt(), worker);
        let duration = self.rng.delay(LONGEST_TASK_SECS);
        self.arrange(duration, Item::AttemptEnds(start.attempt()));
    }

    /// An attempt reports only if its worker is truly running, whatever the books say.
    pub(super) fn end_attempt(&mut self, attempt: AttemptId) {
        let Some(&worker) = self.backlog.running.get(&attempt) else {
            // One that was stopped, or that an earlier life started, reports all the same.
            return self.app.failed(
                self.now,
                attempt,
                Failure::fatal("a stale report was believed"),
            );
        };
        if !self.is_truly_running(worker) {
            return;
        }
        self.backlog.running.remove(&attempt);
        if self.now < CALM && self.rng.chance(FAILURE_PERCENT) {
            self.faults.count(Fault::TaskFailed);
            return self.app.failed(self.now, attempt, Failure::counted("an injected failure"));
        }
        if self.rng.chance(5)
            && self.app.hold(self.now, worker, &attempt.task().to_string()).is_ok()
        {
            let kept = self.rng.delay(30);
            self.arrange(kept, Item::ReleaseHold(attempt.task().to_string()));
        }
        self.backlog.done.insert(attempt.task());
        self.app.succeeded(self.now, attempt);
    }

    pub(super) fn report_ready(&mut self, worker: WorkerId) {
        self.backlog.awaited.remove(&worker);
        if self.is_truly_running(worker) {
            self.app.worker_alive(self.now, worker);
        }
    }

    fn is_truly_running(&self, worker: WorkerId) -> bool {
        let container =
            lock(&self.record).live.get(&worker).map(|(container, _)| container.clone());
        let truth = container.and_then(|container| self.cluster.container(self.id, container));
        truth.is_some_and(|truth| truth.stage() == ContainerStage::Running)
    }

    fn task_ended(&mut self, task: TaskId, outcome: &Outcome) {
        self.note(format_args!("task {task}: {outcome:?}"));
        let again = std::mem::replace(&mut self.backlog.ended[task.get() as usize], true);
        self.require(!again, format_args!("task {task} ended twice"));
        self.backlog.open -= u32::from(!again);
        match outcome {
            Outcome::Succeeded => {
                let ran = self.backlog.done.contains(&task)
                    || lock(&self.commands).started.contains(&task.to_string());
                self.require(ran, format_args!("task {task} succeeded without having run"));
            }
            Outcome::Failed(error) => {
                self.backlog.has_failed = true;
                self.check_task_failure(error);
            }
            Outcome::Cancelled => {}
        }
    }
}
