//! A host that steps after every input, audits the books and remembers what it was told.

use std::collections::BTreeMap;
use std::time::Duration;

use wharfinger::request::Preferences;
use wharfinger::task::{
    Assignment, AttemptId, DataLoss, Failure, Group, Outcome, ScalingConfig, Stage, Task,
    TaskAction, TaskConfig, TaskError, TaskNotice, TaskScheduler, UnplaceableReason, WorkerSpec,
};
use wharfinger::{Exit, ExitCause, Profile, Time, WorkerId};

pub(crate) fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub(crate) fn id(number: u64) -> WorkerId {
    WorkerId::new(0, number)
}

/// A one-slot worker on a host of its own: `h1` for worker 1.
pub(crate) fn worker(number: u64) -> WorkerSpec {
    WorkerSpec::new(id(number)).with_host(format!("h{number}"))
}

pub(crate) fn tasks(ids: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Task> {
    ids.into_iter().map(Task::new)
}

/// Scaling that asks for the whole backlog at once.
pub(crate) fn at_once() -> ScalingConfig {
    ScalingConfig::default().with_ramp_up(Duration::ZERO)
}

pub(crate) struct Scenario {
    pub(crate) scheduler: TaskScheduler,
    pub(crate) now: Time,
    /// The attempt of each task that has started and has not been reported on.
    pub(crate) running: BTreeMap<u64, Assignment>,
    /// The same for speculative copies, oldest first.
    pub(crate) copies: Vec<Assignment>,
    pub(crate) losses: Vec<DataLoss>,
    pub(crate) stops: Vec<u64>,
    pub(crate) released: Vec<u64>,
    pub(crate) ended: BTreeMap<u64, Outcome>,
    pub(crate) notices: Vec<TaskNotice>,
    pub(crate) target: Option<u32>,
    pub(crate) preferences: Vec<Preferences>,
}

impl Scenario {
    pub(crate) fn new() -> Self {
        Self::with(TaskConfig::default())
    }

    pub(crate) fn with(config: TaskConfig) -> Self {
        Self {
            scheduler: TaskScheduler::new(config, 1),
            now: Time::ZERO,
            running: BTreeMap::new(),
            copies: Vec::new(),
            losses: Vec::new(),
            stops: Vec::new(),
            released: Vec::new(),
            ended: BTreeMap::new(),
            notices: Vec::new(),
            target: None,
            preferences: Vec::new(),
        }
    }

    /// Gives the scheduler some inputs, and steps once.
    pub(crate) fn act(&mut self, inputs: impl FnOnce(&mut TaskScheduler, Time)) -> &mut Self {
        inputs(&mut self.scheduler, self.now);
        self.scheduler.step(self.now);
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                TaskAction::Start(copy) if copy.is_copy() => self.copies.push(copy),
                TaskAction::DataLost(loss) => self.losses.push(loss),
                TaskAction::Start(start) => {
                    assert_eq!(self.running.insert(start.task().get(), start), None);
                }
                TaskAction::Stop { attempt, .. } => self.stops.push(attempt.task().get()),
                TaskAction::Release { worker, .. } => self.released.push(worker.number()),
                other => panic!("unexpected {other:?}"),
            }
        }
        while let Some(update) = self.scheduler.poll_scaling() {
            self.target = Some(update.target());
            self.preferences.extend(update.into_preferences());
        }
        while let Some(notice) = self.scheduler.poll_notice() {
            match notice {
                TaskNotice::Ended { task, outcome, .. } => {
                    assert_eq!(self.ended.insert(task.get(), outcome), None, "{task} ended twice");
                }
                other => self.notices.push(other),
            }
        }
        self.scheduler.audit().unwrap();
        assert!(self.scheduler.poll_timeout().is_none_or(|at| at > self.now), "it would spin");
        self
    }

    pub(crate) fn scale(&mut self, slots: u32, config: ScalingConfig) -> &mut Self {
        let profile = Profile::default().with_slots(slots);
        self.act(|scheduler, now| scheduler.set_scaling(now, &profile, config).unwrap())
    }

    pub(crate) fn add(&mut self, workers: impl IntoIterator<Item = WorkerSpec>) -> &mut Self {
        self.act(|s, now| workers.into_iter().for_each(|worker| s.add_worker(now, worker).unwrap()))
    }

    pub(crate) fn submit(&mut self, tasks: impl IntoIterator<Item = Task>) -> &mut Self {
        self.act(|s, now| tasks.into_iter().for_each(|task| s.submit(now, task).unwrap()))
    }

    pub(crate) fn gang(&mut self, tasks: impl IntoIterator<Item = Task>) -> &mut Self {
        self.act(|scheduler, now| scheduler.submit_gang(now, tasks).unwrap())
    }

    pub(crate) fn open(&mut self, group: Group) -> &mut Self {
        self.act(|scheduler, now| scheduler.open_group(now, group).unwrap())
    }

    pub(crate) fn submit_to(
        &mut self,
        group: u64,
        ids: impl IntoIterator<Item = u64>,
    ) -> &mut Self {
        self.submit(tasks(ids).map(|task| task.with_group(group)))
    }

    pub(crate) fn stage(&mut self, stage: Stage, ids: impl IntoIterator<Item = u64>) -> &mut Self {
        self.act(|scheduler, now| scheduler.submit_stage(now, stage, tasks(ids)).unwrap())
    }

    pub(crate) fn close(&mut self, group: u64) -> &mut Self {
        self.act(|scheduler, now| scheduler.close_group(now, group))
    }

    /// The tasks that have a copy running, with the worker of each copy.
    pub(crate) fn copied(&self) -> Vec<(u64, u64)> {
        self.copies.iter().map(|copy| (copy.task().get(), copy.worker().number())).collect()
    }

    pub(crate) fn racks(&mut self, racks: &[(&str, &str)]) -> &mut Self {
        self.act(|scheduler, now| {
            for &(host, rack) in racks {
                scheduler.set_rack(now, &host.into(), Some(&rack.into())).unwrap();
            }
        })
    }

    pub(crate) fn take(&mut self, task: u64) -> AttemptId {
        self.running.remove(&task).unwrap_or_else(|| panic!("task {task} does not run")).attempt()
    }

    pub(crate) fn succeeds(&mut self, task: u64) -> &mut Self {
        let attempt = self.take(task);
        self.act(|scheduler, now| scheduler.succeeded(now, attempt))
    }

    pub(crate) fn fails(&mut self, task: u64) -> &mut Self {
        self.fails_with(task, Failure::counted("boom"))
    }

    pub(crate) fn fails_with(&mut self, task: u64, failure: Failure) -> &mut Self {
        let attempt = self.take(task);
        self.act(|scheduler, now| scheduler.failed(now, attempt, failure))
    }

    pub(crate) fn stopped(&mut self, task: u64) -> &mut Self {
        let attempt = self.take(task);
        self.act(|scheduler, now| scheduler.stopped(now, attempt))
    }

    pub(crate) fn cancel(&mut self, task: u64) -> &mut Self {
        self.act(|scheduler, now| scheduler.cancel(now, task))
    }

    pub(crate) fn loses(&mut self, worker: u64, cause: ExitCause) -> &mut Self {
        self.running.retain(|_, start| start.worker() != id(worker));
        self.act(|scheduler, now| scheduler.remove_worker(now, id(worker), &Exit::new(cause)))
    }

    pub(crate) fn drain(&mut self, worker: u64) -> &mut Self {
        self.act(|scheduler, now| scheduler.drain_worker(now, id(worker)))
    }

    pub(crate) fn hold(&mut self, worker: u64, key: &str) -> &mut Self {
        self.act(|scheduler, now| scheduler.hold(now, id(worker), key).unwrap())
    }

    /// Lets time pass, stepping only when the scheduler asks for it.
    pub(crate) fn wait(&mut self, seconds: u64) -> &mut Self {
        let end = self.now + secs(seconds);
        while let Some(wake) = self.scheduler.poll_timeout().filter(|&wake| wake <= end) {
            self.now = wake;
            self.act(|_, _| ());
        }
        self.now = end;
        self
    }

    pub(crate) fn started(&self) -> Vec<u64> {
        self.running.keys().copied().collect()
    }

    pub(crate) fn worker_of(&self, task: u64) -> Option<u64> {
        self.running.get(&task).map(|start| start.worker().number())
    }

    pub(crate) fn error(&self, task: u64) -> &TaskError {
        match self.ended.get(&task) {
            Some(Outcome::Failed(error)) => error,
            other => panic!("task {task} has not failed: {other:?}"),
        }
    }

    pub(crate) fn reason(&self, task: u64) -> &UnplaceableReason {
        match self.error(task) {
            TaskError::Unplaceable { reason, .. } => reason,
            other => panic!("task {task} was placed: {other}"),
        }
    }

    pub(crate) fn why(&self, task: u64) -> String {
        self.scheduler.explain(task).map_or("ended".into(), |status| status.to_string())
    }
}
