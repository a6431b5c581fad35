//! A master, tasks and scaling, wired together.

mod commands;
mod config;
mod detours;
mod launches;
mod output;
mod snapshot;
mod wiring;
mod workers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use commands::Commands;
pub use config::ApplicationConfig;
pub use output::{ApplicationNotice, ApplicationStatus, Work};
pub use snapshot::ApplicationSnapshot;
use workers::Placements;

use super::ApplicationMaster;
use crate::allocator::{Allocator, DefaultAllocator, Input};
use crate::model::launch::LaunchSpec;
use crate::model::message::{Action, Event, FinalReport, FinalStatus};
use crate::model::{
    Error, ErrorKind, Exit, HostName, Profile, ProfileId, RackName, Time, WorkerId, earliest,
};
use crate::support::Notices;
use crate::task::{AttemptId, Failure, Progress, ScalingConfig, Task, TaskId, TaskScheduler};

/// A whole application: it gets workers for its backlog, places and retries its tasks, gives idle
/// workers back, and finishes with the true result.
///
/// The host submits tasks, steps a [`Driver`](crate::transport::Driver), and passes each piece of
/// [`Work`] to its workers. With [commands](Self::submit_command) there is not even that to do.
///
/// ```
/// use wharfinger::app::{Application, ApplicationConfig, Work};
/// use wharfinger::message::{Create, FinalStatus};
/// use wharfinger::task::Task;
/// use wharfinger::transport::{Driver, Provisioned, Provisioner};
/// use wharfinger::{Time, WorkerId};
///
/// struct Pool;
///
/// impl Provisioner for Pool {
///     fn create(&mut self, _: &Create) -> Result<(), Box<dyn std::error::Error>> { Ok(()) }
///     fn stop(&mut self, _: WorkerId) {}
/// }
///
/// let mut now = Time::ZERO;
/// let mut app = Application::new(ApplicationConfig::new())?;
/// (0..100).try_for_each(|id| app.submit(now, Task::new(id)))?;
/// app.finish_when_done();
///
/// let mut driver = Driver::new(Provisioned::new(Pool));
/// while let Some(next) = driver.poll_timeout(&app) {
///     now = next;
///     driver.step(now, &mut app);
///     while let Some(work) = app.poll_work() {
///         if let Work::Start(start) = work {
///             app.succeeded(now, start.attempt());
///         }
///     }
/// }
/// assert_eq!(app.final_report().unwrap().status(), FinalStatus::Succeeded);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug)]
pub struct Application {
    master: ApplicationMaster,
    tasks: TaskScheduler,
    profiles: BTreeMap<ProfileId, Profile>,
    /// There if the tasks are commands.
    commands: Option<Commands>,
    placements: Placements,
    /// The hosts that the host itself excludes.
    excluded: Vec<HostName>,
    /// The highest of the one given and the manager's attempt number.
    incarnation: u32,
    fail_fast: bool,
    finish_when_done: bool,
    first_failure: Option<String>,
    /// The master is ending, and the tasks have been cancelled.
    wound_up: bool,
    actions: VecDeque<Action>,
    work: VecDeque<Work>,
    notices: Notices<ApplicationNotice>,
    now: Time,
    /// The scheduler has had news since its last step.
    undecided: bool,
}

impl Application {
    /// An application with the default allocator and no tasks yet.
    ///
    /// # Errors
    /// A setting or a profile is out of range.
    pub fn new(config: ApplicationConfig) -> Result<Self, Error> {
        let allocator =
            DefaultAllocator::with_policies(config.allocator.clone(), config.policies()?)?;
        Self::with_allocator(config, allocator)
    }

    /// An application with the host's own allocator, or a default one with the host's policies.
    ///
    /// # Errors
    /// A setting or a profile is out of range, or two profiles have one id.
    pub fn with_allocator(
        mut config: ApplicationConfig,
        allocator: impl Allocator + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let master = ApplicationMaster::new(config.master.clone(), allocator)?;
        let tasks = TaskScheduler::new(config.task_config(), config.allocator.incarnation());
        let mut app = Self::of(&config, master, tasks);
        if config.workers.is_empty() {
            config.workers.push(Default::default());
        }
        for workers in config.workers {
            let id = workers.profile.id();
            if app.profiles.contains_key(&id) {
                return Err(Error::conflict("profile", id, "is given twice; set an id on each"));
            }
            app.define(Time::ZERO, workers.profile, workers.scaling)?;
        }
        // The host's clock has not been seen yet, so the master's waits must not have begun.
        app.master.restart_waits();
        Ok(app)
    }

    fn of(config: &ApplicationConfig, master: ApplicationMaster, tasks: TaskScheduler) -> Self {
        Self {
            commands: config.commands.then(|| Commands::new(tasks.config().shun_wait())),
            master,
            tasks,
            profiles: BTreeMap::new(),
            placements: Placements::default(),
            excluded: Vec::new(),
            incarnation: config.allocator.incarnation(),
            fail_fast: config.fail_fast,
            finish_when_done: false,
            first_failure: None,
            wound_up: false,
            actions: VecDeque::new(),
            work: VecDeque::new(),
            notices: Notices::default(),
            now: Time::ZERO,
            undecided: true,
        }
    }

    /// Adds a kind of worker, or changes the scaling or the launch spec of a known one.
    ///
    /// # Errors
    /// A value is out of range, or a known profile would change in another way.
    pub fn define(
        &mut self,
        now: Time,
        mut profile: Profile,
        mut scaling: ScalingConfig,
    ) -> Result<(), Error> {
        scaling.check()?;
        if self.commands.is_some() {
            (profile, scaling) = (profile.with_slots(1), scaling.with_min(0).with_initial(0));
        }
        self.input(now, Input::Define(Box::new(profile.clone())))?;
        self.tasks.set_scaling(self.now, &profile, scaling)?;
        self.profiles.insert(profile.id(), profile);
        Ok(())
    }

    /// Queues a task for the workers.
    ///
    /// # Errors
    /// The task is malformed, its id is in use or its profile is not defined; or the application
    /// runs commands, or is finishing.
    pub fn submit(&mut self, now: Time, task: Task) -> Result<(), Error> {
        self.check_task(&task, false)?;
        let now = self.advance(now);
        self.tasks.submit(now, task)
    }

    /// Queues tasks that start together or not at all, and are retried together.
    ///
    /// # Errors
    /// As for [`submit`](Self::submit). None is queued then.
    pub fn submit_gang(
        &mut self,
        now: Time,
        gang: impl IntoIterator<Item = Task>,
    ) -> Result<(), Error> {
        let gang = Vec::from_iter(gang);
        gang.iter().try_for_each(|task| self.check_task(task, false))?;
        let now = self.advance(now);
        self.tasks.submit_gang(now, gang)
    }

    /// Queues a task that is the process of its own container. The container runs `spec`, and its
    /// exit is the attempt's result. It needs [`with_commands`](ApplicationConfig::with_commands).
    ///
    /// # Errors
    /// The task or the spec is malformed, the id is in use or the profile is not defined; or the
    /// application does not run commands, or is finishing.
    pub fn submit_command(
        &mut self,
        now: Time,
        task: Task,
        spec: impl Into<Arc<LaunchSpec>>,
    ) -> Result<(), Error> {
        self.submit_commands(now, vec![(task, spec.into())], |tasks, now, one| {
            one.into_iter().try_for_each(|task| tasks.submit(now, task))
        })
    }

    /// Queues commands that are launched together or not at all, and are retried together.
    ///
    /// # Errors
    /// As for [`submit_command`](Self::submit_command). None is queued then.
    pub fn submit_command_gang(
        &mut self,
        now: Time,
        gang: impl IntoIterator<Item = (Task, impl Into<Arc<LaunchSpec>>)>,
    ) -> Result<(), Error> {
        let gang = gang.into_iter().map(|(task, spec)| (task, spec.into())).collect();
        self.submit_commands(now, gang, |tasks, now, gang| tasks.submit_gang(now, gang))
    }

    /// Cancels a task, and its gang. One that has ended or is not known is left alone.
    pub fn cancel(&mut self, now: Time, task: impl Into<TaskId>) {
        let now = self.advance(now);
        self.tasks.cancel(now, task);
    }

    /// Reports that an attempt succeeded. Like every report, it is safe to repeat or to send late.
    pub fn succeeded(&mut self, now: Time, attempt: AttemptId) {
        let now = self.advance(now);
        self.tasks.succeeded(now, attempt);
    }

    /// Reports that an attempt succeeded and left data named `key` on its worker, which then has a
    /// [`hold`](Self::hold). A late or repeated report holds nothing.
    ///
    /// # Errors
    /// The key is malformed.
    pub fn succeeded_holding(
        &mut self,
        now: Time,
        attempt: AttemptId,
        key: &str,
    ) -> Result<(), Error> {
        let now = self.advance(now);
        self.tasks.succeeded_holding(now, attempt, key)
    }

    /// Reports that an attempt failed.
    pub fn failed(&mut self, now: Time, attempt: AttemptId, failure: Failure) {
        let now = self.advance(now);
        self.tasks.failed(now, attempt, failure);
    }

    /// Reports that an attempt has obeyed a [`Work::Stop`].
    pub fn stopped(&mut self, now: Time, attempt: AttemptId) {
        let now = self.advance(now);
        self.tasks.stopped(now, attempt);
    }

    /// Says that `worker` holds data, so that it is not released until `key` is.
    ///
    /// # Errors
    /// The key is malformed, or the worker is gone.
    pub fn hold(&mut self, now: Time, worker: WorkerId, key: &str) -> Result<(), Error> {
        let now = self.advance(now);
        self.tasks.hold(now, worker, key)
    }

    /// Says that the data of `key` is no longer needed, on any worker.
    pub fn release_hold(&mut self, now: Time, key: &str) {
        let now = self.advance(now);
        self.tasks.release_hold(now, key);
    }

    /// Reports that a worker is ready or has sent a heartbeat, if the allocator expects that.
    pub fn worker_alive(&mut self, now: Time, worker: WorkerId) {
        self.advance(now);
        self.tell(Input::WorkerAlive(worker));
    }

    /// Reports a worker that the host has found dead. Its tasks are retried and it is replaced.
    pub fn worker_lost(&mut self, now: Time, worker: WorkerId, exit: Exit) {
        self.advance(now);
        self.tell(Input::WorkerLost(worker, exit));
    }

    /// Gives a worker no more tasks, and releases it once it runs and holds nothing.
    pub fn drain_worker(&mut self, now: Time, worker: WorkerId) {
        let now = self.advance(now);
        self.tasks.drain_worker(now, worker);
    }

    /// Puts a host in a rack, or in none. Racks that the manager reports are taken up unasked.
    ///
    /// # Errors
    /// A name is malformed.
    pub fn set_rack(
        &mut self,
        now: Time,
        host: HostName,
        rack: Option<RackName>,
    ) -> Result<(), Error> {
        self.input(now, Input::SetRack(host.clone(), rack.clone()))?;
        self.learn_rack(&host, rack.as_ref())
    }

    /// Replaces the hosts that the application keeps off. Its workers there are drained.
    ///
    /// # Errors
    /// A name is malformed, or the failure tracker keeps no blacklist.
    pub fn set_excluded(&mut self, now: Time, hosts: Vec<HostName>) -> Result<(), Error> {
        self.input(now, Input::SetExcluded(self.with_detours(&hosts)))?;
        self.excluded = hosts;
        Ok(())
    }

    /// See [`ApplicationMaster::driver_alive`].
    pub fn driver_alive(&mut self, now: Time) {
        let now = self.advance(now);
        self.master.driver_alive(now);
    }

    /// See [`ApplicationMaster::driver_lost`].
    pub fn driver_lost(&mut self, now: Time, why: &str) {
        let now = self.advance(now);
        self.master.driver_lost(now, why);
        self.hear_master();
    }

    /// Makes the application finish as soon as every task has ended: as failed if any task failed,
    /// and as succeeded otherwise. Call it once the last tasks are submitted.
    pub fn finish_when_done(&mut self) {
        (self.finish_when_done, self.undecided) = (true, true);
    }

    /// Cancels every task and finishes now with `status`. Only the first finish counts.
    pub fn finish(&mut self, now: Time, status: FinalStatus, diagnostics: impl Into<String>) {
        let now = self.advance(now);
        self.master.finish(now, status, diagnostics);
        self.hear_master();
    }

    /// Takes in news from the transport. A [`Driver`](crate::transport::Driver) calls this.
    ///
    /// # Errors
    /// The event is malformed. Nothing has changed then.
    pub fn handle_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        self.advance(now);
        self.take_news(event)
    }

    /// Decides, and returns the next thing for the transport. A driver calls this.
    pub fn poll_action(&mut self, now: Time) -> Option<Action> {
        if self.actions.is_empty() {
            self.advance(now);
            self.decide();
        }
        self.actions.pop_front()
    }

    /// The next thing for a worker to do. Poll it until it is empty after each step.
    pub fn poll_work(&mut self) -> Option<Work> {
        self.work.pop_front()
    }

    /// The next piece of news. A host that reads them all after each step misses none. Of those
    /// that are unread when time moves on, the latest 4,096 are kept.
    pub fn poll_notice(&mut self) -> Option<ApplicationNotice> {
        self.notices.pop_or(ApplicationNotice::Missed)
    }

    /// When to step again if nothing else happens. It is `None` once the application is over.
    pub fn poll_timeout(&self) -> Option<Time> {
        if self.undecided || !self.actions.is_empty() {
            return Some(self.now);
        }
        let detours = self.commands.as_ref().and_then(|commands| commands.detours.poll_timeout());
        let master = self.master.poll_timeout()?;
        let own = earliest([self.tasks.poll_timeout(), detours]).filter(|_| !self.wound_up);
        earliest([Some(master), own])
    }

    /// How the application ended, once there is nothing left to do.
    pub fn final_report(&self) -> Option<&FinalReport> {
        self.master.final_report()
    }

    /// The counts of the tasks.
    pub fn progress(&self) -> Progress {
        self.tasks.progress()
    }

    /// What the application is doing and waiting for. [`TaskScheduler::explain`] does one task.
    pub fn explain(&self) -> ApplicationStatus {
        ApplicationStatus {
            phase: self.master.phase(),
            progress: self.progress(),
            profiles: self.profiles.keys().map(|&id| self.master.explain(id)).collect(),
        }
    }

    /// The master, for its readiness, workers, metrics and word on the staging area.
    pub fn master(&self) -> &ApplicationMaster {
        &self.master
    }

    /// The scheduler, for each task's status and the default parallelism.
    pub fn tasks(&self) -> &TaskScheduler {
        &self.tasks
    }

    fn check_task(&self, task: &Task, is_command: bool) -> Result<(), Error> {
        let rule = match (is_command, self.commands.is_some()) {
            _ if self.wound_up => "comes after the finish",
            _ if !self.profiles.contains_key(&task.profile()) => {
                return Err(Error::unknown("profile", task.profile()));
            }
            (true, false) => "is a command, which needs `ApplicationConfig::with_commands`",
            (false, true) => "has no command, and this application runs only commands",
            _ => return Ok(()),
        };
        Err(Error::of(ErrorKind::Conflict, "task", task.id(), rule))
    }

    fn input(&mut self, now: Time, input: Input) -> Result<(), Error> {
        self.advance(now);
        self.forward(input)
    }

    /// Begins each call that takes the time.
    fn advance(&mut self, now: Time) -> Time {
        if now > self.now {
            self.notices.trim(0);
        }
        self.undecided = true;
        self.now.advance(now)
    }
}
