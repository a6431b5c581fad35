//! A master, tasks and scaling, wired together.

mod changes;
mod config;
mod describe;
mod goal;
mod output;
mod placements;
mod snapshot;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

pub use changes::ApplicationChanges;
use changes::Saved;
pub use config::ApplicationConfig;
use describe::describe;
use goal::Goal;
pub use output::{ApplicationNotice, ApplicationStatus, Work};
use placements::Placements;
pub use snapshot::ApplicationSnapshot;

use super::ApplicationMaster;
use crate::allocator::{Allocator, AllocatorSnapshot, DefaultAllocator, Input, Notice, Worker};
use crate::failure::Verdict;
use crate::model::launch::LaunchSpec;
use crate::model::message::{Action, Event, FinalReport, FinalStatus, NodeState};
use crate::model::{
    Error, ErrorKind, Exit, HostName, Profile, ProfileId, RackName, Time, WorkerId, earliest,
};
use crate::share::QueueSpec;
use crate::support::Notices;
use crate::task::{
    AttemptEnd, AttemptId, DrainReason, Failure, FailureKind, Group, GroupId, Order, Outcome,
    Progress, ScalingConfig, Stage, Task, TaskAction, TaskId, TaskNotice, TaskScheduler,
};

/// A whole application: it gets workers for its backlog, places and retries its tasks, gives idle
/// workers back, and finishes with the true result.
///
/// The caller submits tasks, steps a [`Driver`](crate::transport::Driver), and passes each piece of
/// [`Work`] to its workers. With [commands](Self::submit_command) there is not even that to do.
///
/// To learn each task's result, [read the notices](Self::poll_notice) after each step.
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
    /// Whether no worker is kept warm, since the work is commands.
    for_commands: bool,
    placements: Placements,
    /// Hosts that the caller excluded with `set_excluded`.
    excluded: Vec<HostName>,
    /// The highest of the one given and the manager's attempt number.
    incarnation: u32,
    goal: Goal,
    /// The master is ending, and the tasks have been cancelled.
    wound_up: bool,
    /// The notices of both layers, once each has been passed to the other.
    notices: Notices<ApplicationNotice>,
    now: Time,
    /// The scheduler has had news since its last step.
    undecided: bool,
    /// There from the first checkpoint on.
    saved: Option<Box<Saved>>,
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

    /// An application with the caller's own allocator, or a default one with the caller's policies.
    ///
    /// # Errors
    /// A setting or a profile is out of range, or two profiles have one id.
    pub fn with_allocator(
        config: ApplicationConfig,
        allocator: impl Allocator + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let master = ApplicationMaster::new(config.master.clone(), allocator)?;
        let tasks =
            TaskScheduler::with_orders(config.task_config()?, config.allocator.incarnation());
        let mut app = Self::of(&config, master, tasks);
        for workers in config.checked_workers()? {
            app.define(Time::ZERO, workers.profile, workers.scaling)?;
        }
        // The caller's clock may have any origin, so the master's start-up waits must begin at its
        // first step and not here.
        app.master.restart_waits();
        Ok(app)
    }

    /// An application that registers again and goes on from `snapshot`, with the default allocator.
    /// Its profiles and their scaling are the snapshot's, and its running attempts go on running.
    /// `incarnation` must be higher than that of every earlier run:
    /// [`next_incarnation`](ApplicationSnapshot::next_incarnation) will do if each run saves before
    /// it sends.
    ///
    /// # Errors
    /// A setting is out of range, or the snapshot is damaged or was saved with other policies.
    pub fn restore(
        snapshot: ApplicationSnapshot,
        config: ApplicationConfig,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        let (settings, policies) = (config.allocator.clone(), config.policies()?);
        Self::restore_with(snapshot, config, now, incarnation, |saved| {
            DefaultAllocator::restore(saved, settings, policies, now, incarnation)
        })
    }

    /// As [`restore`](Self::restore), with the allocator that `restore_allocator` makes of its part.
    ///
    /// # Errors
    /// A setting is out of range, or the snapshot is damaged or was saved with other policies.
    pub fn restore_with<A: Allocator + Send + Sync + 'static>(
        snapshot: ApplicationSnapshot,
        config: ApplicationConfig,
        now: Time,
        incarnation: u32,
        restore_allocator: impl FnOnce(AllocatorSnapshot) -> Result<A, Error>,
    ) -> Result<Self, Error> {
        snapshot::restore(snapshot, &config, now, incarnation, restore_allocator)
    }

    /// The state to [`restore`](Self::restore) after a restart. It has the work that was not yet
    /// polled, and the unread notices of ended tasks, ended workers and lost holds. It says which
    /// container runs which command, so a caller that must not run one twice saves it in
    /// [`Driver::step_with`](crate::transport::Driver::step_with).
    ///
    /// # Errors
    /// The allocator cannot be saved.
    pub fn save(&self, now: Time) -> Result<ApplicationSnapshot, Error> {
        Ok(snapshot::save(self, self.master.save(now)?, self.tasks.save(now)))
    }

    /// A [`save`](Self::save) from which [`save_changes`](Self::save_changes) counts. Take a new one
    /// when the changes have grown to a few times its size, and discard what was saved before.
    ///
    /// # Errors
    /// The allocator cannot be saved.
    pub fn checkpoint(&mut self, now: Time) -> Result<ApplicationSnapshot, Error> {
        let now = now.max(self.now);
        let snapshot = self.save(now)?;
        self.tasks.track_changes();
        self.saved = Some(Box::new(Saved::new(now, snapshot.clone())));
        Ok(snapshot)
    }

    /// What has changed since the checkpoint or the last call, if anything has. Store each, and give
    /// them all to [`ApplicationSnapshot::with_changes`]. If one cannot be stored, take a checkpoint.
    ///
    /// It takes time in proportion to the workers, hosts and holds, and to the tasks that have
    /// changed. The failure tracker is saved only after a failure, so a
    /// restore may find a blacklisting or a back-off with more time left than it had.
    ///
    /// # Errors
    /// There has been no checkpoint, or the allocator cannot be saved.
    pub fn save_changes(&mut self, now: Time) -> Result<Option<ApplicationChanges>, Error> {
        let no_checkpoint =
            || Error::new(ErrorKind::Conflict, "changes can be saved only after a checkpoint");
        let since = self.saved.as_ref().ok_or_else(no_checkpoint)?.latest_at();
        let now = now.max(self.now).max(since);
        let master = self.master.save_around(self.master.save_recent(now, since)?);
        let (tasks, void) = self.tasks.save_changed(now);
        let recent = snapshot::save(self, master, tasks);
        Ok(self.saved.as_mut().and_then(|saved| saved.advance(now, recent, void)))
    }

    fn of(config: &ApplicationConfig, master: ApplicationMaster, tasks: TaskScheduler) -> Self {
        Self {
            for_commands: config.commands,
            master,
            tasks,
            profiles: BTreeMap::new(),
            placements: Placements::default(),
            excluded: Vec::new(),
            incarnation: config.allocator.incarnation(),
            goal: Goal::new(config.fail_fast, false, None),
            wound_up: false,
            notices: Notices::default(),
            now: Time::ZERO,
            undecided: true,
            saved: None,
        }
    }

    /// Adds a kind of worker, or changes the scaling or the launch spec of a known one.
    ///
    /// # Errors
    /// A value is out of range, or a known profile would change in another way.
    pub fn define(
        &mut self,
        now: Time,
        profile: Profile,
        mut scaling: ScalingConfig,
    ) -> Result<(), Error> {
        scaling.check()?;
        if self.for_commands {
            scaling = scaling.with_min(0).with_initial(0);
        }
        self.input(now, Input::Define(Box::new(profile.clone())))?;
        self.tasks.set_scaling(self.now, &profile, scaling)?;
        self.profiles.insert(profile.id(), profile);
        Ok(())
    }

    /// Gives up a kind of worker. See [`TaskScheduler::remove_profile`]. It can be
    /// [defined](Self::define) again, with the same size.
    ///
    /// # Errors
    /// The profile is unknown, or still has tasks.
    pub fn remove_profile(&mut self, now: Time, profile: ProfileId) -> Result<(), Error> {
        let now = self.advance(now);
        self.tasks.remove_profile(now, profile)
    }

    /// Queues a task for the workers.
    ///
    /// # Errors
    /// The task is malformed, its id is in use or its profile is not defined; or the application
    /// is finishing.
    #[inline]
    pub fn submit(&mut self, now: Time, task: Task) -> Result<(), Error> {
        self.check_task(&task)?;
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
        gang.iter().try_for_each(|task| self.check_task(task))?;
        let now = self.advance(now);
        self.tasks.submit_gang(now, gang)
    }

    /// Queues a task that is the process of its own container. The container runs `spec`, and its
    /// exit is the attempt's result.
    /// Slots, reuse and locality waits do not apply. A share of a device needs a manager that
    /// [has shares](crate::message::Session::with_shares), and under any other the task fails.
    ///
    /// # Errors
    /// The task or the spec is malformed, the id is in use or the profile is not defined; or the
    /// application is finishing.
    pub fn submit_command(
        &mut self,
        now: Time,
        task: Task,
        spec: impl Into<Arc<LaunchSpec>>,
    ) -> Result<(), Error> {
        let (task, spec) = self.check_command(task, spec.into())?;
        let now = self.advance(now);
        self.tasks.submit_one(now, task, spec)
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
        let gang = gang.into_iter().map(|(task, spec)| self.check_command(task, spec.into()));
        let gang = gang.take(TaskScheduler::MAX_GANG + 1).collect::<Result<Vec<_>, _>>()?;
        let now = self.advance(now);
        self.tasks.submit_together(now, gang.into_iter())
    }

    /// Sets the queues that groups go in. See [`TaskScheduler::set_queues`].
    ///
    /// # Errors
    /// The queues are unsound, or a group's queue would go.
    pub fn set_queues(
        &mut self,
        now: Time,
        queues: impl IntoIterator<Item = QueueSpec>,
    ) -> Result<(), Error> {
        let now = self.advance(now);
        self.tasks.set_queues(now, queues)
    }

    /// Opens a group, whose failure does not end the application. See [`TaskScheduler::open_group`].
    ///
    /// # Errors
    /// The group is malformed, its queue is unknown, or its id has not been released.
    pub fn open_group(&mut self, now: Time, group: Group) -> Result<(), Error> {
        let now = self.advance(now);
        self.tasks.open_group(now, group)
    }

    /// Queues the tasks of a stage for the workers. See [`TaskScheduler::submit_stage`].
    ///
    /// # Errors
    /// As for [`submit`](Self::submit), or an input has not been submitted. None is queued then.
    pub fn submit_stage(
        &mut self,
        now: Time,
        stage: Stage,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<(), Error> {
        let tasks = Vec::from_iter(tasks.into_iter().take(TaskScheduler::MAX_LIVE + 1));
        tasks.iter().try_for_each(|task| self.check_task(task))?;
        let now = self.advance(now);
        self.tasks.submit_stage(now, stage, tasks)
    }

    /// Says that a group gets no more tasks. See [`TaskScheduler::close_group`].
    pub fn close_group(&mut self, now: Time, group: impl Into<GroupId>) {
        let now = self.advance(now);
        self.tasks.close_group(now, group);
    }

    /// Cancels all of a group. See [`TaskScheduler::cancel_group`].
    pub fn cancel_group(&mut self, now: Time, group: impl Into<GroupId>) {
        let now = self.advance(now);
        self.tasks.cancel_group(now, group);
        self.exchange();
    }

    /// Forgets a group that has ended, and returns the workers that may have its data. See [`TaskScheduler::release_group`].
    ///
    /// # Errors
    /// The group is unknown, or has not ended.
    pub fn release_group(
        &mut self,
        now: Time,
        group: impl Into<GroupId>,
    ) -> Result<Vec<WorkerId>, Error> {
        let now = self.advance(now);
        self.tasks.release_group(now, group)
    }

    /// Cancels a task, and its gang. One that has ended or is not known is left alone.
    pub fn cancel(&mut self, now: Time, task: impl Into<TaskId>) {
        let now = self.advance(now);
        self.tasks.cancel(now, task);
        self.exchange();
    }

    /// Reports that an attempt succeeded. Like every report, it is safe to repeat or to send late.
    pub fn succeeded(&mut self, now: Time, attempt: AttemptId) {
        let now = self.advance(now);
        self.tasks.succeeded(now, attempt);
    }

    /// Reports that an attempt succeeded and left data named `key` on its worker, which then has a
    /// [`hold`](Self::hold). A late or repeated report holds nothing, and nor does one of an
    /// attempt that was told to stop.
    ///
    /// # Errors
    /// The key is empty or too long.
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

    /// Reports how an attempt ended, and says whether that counted. See [`TaskScheduler::report`].
    pub fn report(&mut self, now: Time, attempt: AttemptId, end: AttemptEnd) -> bool {
        let now = self.advance(now);
        self.tasks.report(now, attempt, end)
    }

    /// Says how much of its work an attempt has done. See [`TaskScheduler::report_progress`].
    pub fn report_progress(&mut self, now: Time, attempt: AttemptId, fraction: f64) {
        let now = self.advance(now);
        self.tasks.report_progress(now, attempt, fraction);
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

    /// Releases `key` after `wait`. See [`TaskScheduler::release_hold_after`].
    pub fn release_hold_after(&mut self, now: Time, key: &str, wait: Duration) {
        let now = self.advance(now);
        self.tasks.release_hold_after(now, key, wait);
    }

    /// Changes how many slots a worker has. See [`TaskScheduler::set_worker_slots`].
    ///
    /// # Errors
    /// `slots` is zero.
    pub fn set_worker_slots(
        &mut self,
        now: Time,
        worker: WorkerId,
        slots: u32,
    ) -> Result<(), Error> {
        let now = self.advance(now);
        self.tasks.set_worker_slots(now, worker, slots)
    }

    /// Drains a worker that will go at `deadline`. See [`TaskScheduler::warn_worker`].
    pub fn warn_worker(&mut self, now: Time, worker: WorkerId, deadline: Time) {
        let now = self.advance(now);
        self.tasks.warn_worker(now, worker, deadline);
    }

    /// Reports that a worker is ready or has sent a heartbeat, if the allocator expects that.
    pub fn worker_alive(&mut self, now: Time, worker: WorkerId) {
        let result = self.input(now, Input::WorkerAlive(worker));
        self.expect(result);
    }

    /// Reports a worker that the caller has found dead. Its tasks are retried and it is replaced.
    ///
    /// `exit` decides what the tasks pay. A crash, such as `Exit::from_code(1)`, costs an attempt
    /// if the worker was running one task. A cause such as `NodeLost` or `Unresponsive` costs none.
    /// The [`task`](crate::task) module has the table.
    pub fn worker_lost(&mut self, now: Time, worker: WorkerId, exit: Exit) {
        let result = self.input(now, Input::WorkerLost(worker, exit));
        self.expect(result);
    }

    /// Gives a worker no more tasks, and releases it once it runs and holds nothing.
    /// Whatever fails or is lost there from now on costs its task nothing, unless it is fatal.
    pub fn drain_worker(&mut self, now: Time, worker: WorkerId) {
        let now = self.advance(now);
        self.tasks.drain_worker(now, worker);
    }

    /// Undoes [`drain_worker`](Self::drain_worker), unless the worker has been released.
    pub fn resume_worker(&mut self, now: Time, worker: WorkerId) {
        let now = self.advance(now);
        self.tasks.resume_worker(now, worker);
    }

    /// Puts a host in a rack, or in none. Racks that the manager reports are taken up unasked. A host
    /// that has a rack is remembered until the manager reports it lost, or it is put in none.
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
        self.tasks.set_rack(self.now, &host, rack.as_ref())
    }

    /// Replaces the hosts that the caller excludes. Workers there are drained.
    ///
    /// # Errors
    /// A name is malformed, or the failure tracker keeps no blacklist.
    pub fn set_excluded(&mut self, now: Time, hosts: Vec<HostName>) -> Result<(), Error> {
        self.input(now, Input::SetExcluded(hosts.clone()))?;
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
        self.exchange();
    }

    /// Makes the application finish as soon as every task has ended: as failed if any task failed,
    /// and as succeeded otherwise. Call it once the last tasks are submitted.
    pub fn finish_when_done(&mut self) {
        self.goal.complete();
        self.undecided = true;
    }

    /// Cancels every task and finishes now with `status`. Only the first finish counts.
    pub fn finish(&mut self, now: Time, status: FinalStatus, diagnostics: impl Into<String>) {
        let now = self.advance(now);
        self.master.finish(now, status, diagnostics);
        self.exchange();
    }

    /// Takes in news from the transport. A [`Driver`](crate::transport::Driver) calls this.
    ///
    /// # Errors
    /// The event is malformed. Nothing has changed then.
    pub fn handle_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        let (mut place, mut rack, mut presence) = (None, None, None);
        let registered = matches!(event, Event::Registered(_));
        match &event {
            Event::Granted(grant) => {
                place = grant.container().as_worker().map(|id| (id, grant.host().clone()));
                presence = Some((grant.host().clone(), false));
            }
            Event::Node(node) => {
                rack = node.rack().map(|rack| (node.host().clone(), rack.clone()));
                presence = Some((node.host().clone(), node.state() == NodeState::Lost));
            }
            Event::Offered(offer) => {
                rack = offer.rack().map(|rack| (offer.host().clone(), rack.clone()))
            }
            _ => {}
        }
        self.input(now, Input::Event(event))?;
        if let Some(session) = self.master.session().filter(|_| registered) {
            self.incarnation = self.incarnation.max(session.attempt());
            self.tasks.raise_incarnation(self.incarnation);
        }
        place.into_iter().for_each(|(worker, host)| self.learn_host(worker, &host));
        rack.map_or(Ok(()), |(host, rack)| self.tasks.set_rack(self.now, &host, Some(&rack)))?;
        presence.into_iter().for_each(|(host, is_lost)| self.tasks.set_host_lost(&host, is_lost));
        Ok(())
    }

    /// Decides, and returns the next thing for the transport. A `Driver` calls this.
    pub fn poll_action(&mut self, now: Time) -> Option<Action> {
        if now > self.now {
            self.advance(now);
        }
        loop {
            // The scheduler goes first, so that the master never asks by a stale target.
            while mem::take(&mut self.undecided) {
                self.step_tasks();
            }
            let action = self.master.poll_action(self.now);
            self.exchange();
            if action.is_some() || !self.undecided {
                return action;
            }
        }
    }

    /// The next thing for a worker to do. Poll it until it is empty after each step.
    #[inline]
    pub fn poll_work(&mut self) -> Option<Work> {
        match self.tasks.poll_action()? {
            TaskAction::Start(start) => Some(Work::Start(start)),
            TaskAction::Stop { attempt, worker } => Some(Work::Stop { attempt, worker }),
            TaskAction::DataLost(loss) => Some(Work::DataLost(loss)),
            // This scheduler's releases come as orders.
            TaskAction::Release { .. } => None,
        }
    }

    /// The next notice. Each task's result comes only as a notice, and so by default does lost
    /// data. A caller that reads them all after each step misses none. Of those that are unread
    /// when time moves on, the latest 4,096 are kept.
    #[inline]
    pub fn poll_notice(&mut self) -> Option<ApplicationNotice> {
        self.notices.pop_or(ApplicationNotice::Missed)
    }

    /// When to step again if nothing else happens. It is `None` once the application is over.
    pub fn poll_timeout(&self) -> Option<Time> {
        if self.undecided {
            return Some(self.now);
        }
        let tasks = self.tasks.poll_timeout().filter(|_| !self.wound_up);
        earliest([self.master.poll_timeout(), tasks])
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
            profiles: self
                .profiles
                .keys()
                .filter(|&&id| !self.tasks.is_removed(id))
                .map(|&id| self.master.explain(id))
                .collect(),
        }
    }

    /// The master, for its readiness, workers, metrics and whether to delete the staging area.
    pub fn master(&self) -> &ApplicationMaster {
        &self.master
    }

    /// The scheduler, for the status of each task and group, where outputs are, and the default parallelism.
    pub fn tasks(&self) -> &TaskScheduler {
        &self.tasks
    }

    fn check_task(&self, task: &Task) -> Result<(), Error> {
        match self.profiles.contains_key(&task.profile()) {
            _ if self.wound_up => {
                Err(Error::of(ErrorKind::Conflict, "task", task.id(), "comes after the finish"))
            }
            false => Err(Error::unknown("profile", task.profile())),
            true => Ok(()),
        }
    }

    fn check_command(
        &self,
        task: Task,
        spec: Arc<LaunchSpec>,
    ) -> Result<(Task, Option<Arc<LaunchSpec>>), Error> {
        self.check_task(&task)?;
        spec.check()?;
        Ok((task.with_slots(1), Some(spec)))
    }

    fn input(&mut self, now: Time, input: Input) -> Result<(), Error> {
        let now = self.advance(now);
        let result = self.master.handle(now, input);
        self.exchange();
        result
    }

    fn step_tasks(&mut self) {
        self.tasks.step(self.now);
        self.exchange();
        while let Some(update) = self.tasks.poll_scaling() {
            let (profile, target) = (update.profile(), update.target());
            self.tell(if update.of_commands {
                Input::SetCommandLimit(profile, target)
            } else {
                Input::SetTarget(profile, target)
            });
            if let Some(preferences) = update.into_preferences() {
                self.tell(Input::SetPreferences(profile, Box::new(preferences)));
            }
        }
        if !self.wound_up {
            let progress = self.tasks.progress();
            self.master.set_progress(
                progress.total() - progress.waiting() - progress.running(),
                progress.total().max(1),
            );
            if let Some((status, diagnostics)) = self.goal.result(progress) {
                self.master.finish(self.now, status, diagnostics);
            }
        }
        self.exchange();
    }

    /// Passes each layer's news to the other, until neither has any.
    #[inline]
    fn exchange(&mut self) {
        self.hear_master();
        if self.tasks.has_news() {
            self.hear_tasks();
        }
    }

    fn hear_tasks(&mut self) {
        loop {
            if let Some(notice) = self.tasks.poll_notice() {
                self.hear_task(notice);
            } else if let Some(order) = self.tasks.poll_order() {
                self.tell(match order {
                    Order::Run(commands) => Input::Run(commands),
                    Order::Withdraw(task) => Input::Withdraw(task.get()),
                    Order::StopWorker(worker) | Order::Release(worker) => Input::StopWorker(worker),
                    Order::SetSuspect(worker, suspect) => Input::SetSuspect(worker, suspect),
                });
            } else {
                return;
            }
        }
    }

    /// Gives the master an input that has been checked already.
    fn tell(&mut self, input: Input) {
        let result = self.master.handle(self.now, input);
        self.hear_master();
        self.expect(result);
    }

    /// Only a caller's own allocator or policy can make one layer refuse another's values.
    fn expect(&mut self, result: Result<(), Error>) {
        if let (Err(error), false) = (result, self.wound_up) {
            self.notices.push(ApplicationNotice::Allocator(Notice::PolicyFault(error.to_string())));
        }
    }

    fn hear_task(&mut self, notice: TaskNotice) {
        match &notice {
            TaskNotice::AttemptSucceeded { host: Some(host), .. } => {
                self.tell(Input::TaskSucceeded(host.clone()))
            }
            TaskNotice::AttemptFailed { host: Some(host), failure, .. }
                if failure.kind() == FailureKind::Counted =>
            {
                self.tell(Input::TaskFailed(host.clone()));
                self.note_failure();
            }
            // No producer could run again, and nothing is left that would read its data.
            TaskNotice::HoldsLost { .. } if self.wound_up => return,
            TaskNotice::Ended { outcome: Outcome::Failed(error), group: None, .. } => {
                self.goal.note_failure(error)
            }
            _ => {}
        }
        self.notices.push(ApplicationNotice::Task(notice));
    }

    #[inline]
    fn hear_master(&mut self) {
        if self.master.has_notices() || (self.master.verdict().is_some() && !self.wound_up) {
            self.take_masters_news();
        }
    }

    fn take_masters_news(&mut self) {
        // The tasks are cancelled before their workers end, so that none is taken to have failed.
        if self.master.verdict().is_some() && !mem::replace(&mut self.wound_up, true) {
            self.tasks.cancel_all(self.now);
            self.undecided = true;
        }
        while let Some(notice) = self.master.poll_notice() {
            self.undecided = true;
            if matches!(&notice, Notice::Ended(.., verdict) if *verdict != Verdict::BLAMELESS) {
                self.note_failure();
            }
            match &notice {
                Notice::Launching(worker) => {
                    self.command_launching(worker);
                    continue;
                }
                Notice::Started(worker) => self.worker_started(worker),
                Notice::Ended(worker, exit, _) => {
                    self.tasks.remove_worker(self.now, worker.id(), exit);
                    self.placements.remove(worker.id());
                }
                Notice::Refused(command, why) => {
                    self.tasks.refuse_command(self.now, TaskId::new(*command), why)
                }
                Notice::Draining(worker, by) => {
                    self.set_warned(*worker, Some(by.unwrap_or(self.now)))
                }
                Notice::Resumed(worker) => self.set_warned(*worker, None),
                Notice::Blacklisted(host) => self.set_blacklisted(host, true),
                Notice::Unblacklisted(host) => self.set_blacklisted(host, false),
                Notice::Impossible(profile, why) => {
                    self.tasks.set_unservable(self.now, *profile, Some(why))
                }
                Notice::Possible(profile) => self.tasks.set_unservable(self.now, *profile, None),
                _ => {}
            }
            self.notices.push(ApplicationNotice::Allocator(notice));
        }
    }

    fn command_launching(&mut self, worker: &Worker) {
        let container = describe(worker, self.profiles.get(&worker.profile()));
        match worker
            .command()
            .and_then(|id| self.tasks.launch_command(self.now, TaskId::new(id), container))
        {
            Some(start) => {
                self.place(worker.id(), worker.host());
                self.notices.push(ApplicationNotice::CommandLaunched(start));
            }
            None => self.tasks.order(Order::StopWorker(worker.id())),
        }
    }

    fn worker_started(&mut self, worker: &Worker) {
        if self.placements.contains(worker.id()) {
            self.tasks.set_command_started(worker.id(), true);
            worker.host().into_iter().for_each(|host| self.learn_host(worker.id(), host));
        } else if worker.command().is_some()
            || (self.for_commands && !self.tasks.wants_workers(worker.profile()))
        {
            self.tasks.order(Order::StopWorker(worker.id()));
        } else {
            let added = self
                .tasks
                .add_worker(self.now, describe(worker, self.profiles.get(&worker.profile())));
            self.expect(added);
            self.place(worker.id(), worker.host());
        }
    }

    /// In the create view a worker may be in use before its host is known.
    fn learn_host(&mut self, worker: WorkerId, host: &HostName) {
        if self.placements.lacks_host(worker) {
            let placed = self.tasks.set_worker_host(self.now, worker, host);
            self.expect(placed);
            self.place(worker, Some(host));
        }
    }

    /// Notes where a worker of the scheduler is, and drains it if it must get no work.
    fn place(&mut self, worker: WorkerId, host: Option<&HostName>) {
        self.placements.insert(worker, host);
        if self.placements.is_warned(worker) {
            self.tasks.set_drain(self.now, worker, DrainReason::Warned, true);
        }
        if host.is_some_and(|host| self.placements.is_blacklisted(host)) {
            self.tasks.set_drain(self.now, worker, DrainReason::Blacklisted, true);
        }
    }

    /// With a `deadline` the worker will be taken away then, and with none it stays after all.
    fn set_warned(&mut self, worker: WorkerId, deadline: Option<Time>) {
        let warned = deadline.is_some();
        self.placements.set_warned(worker, warned);
        self.tasks.set_drain(self.now, worker, DrainReason::Warned, warned);
        self.tasks.set_doom(worker, deadline);
    }

    fn note_failure(&mut self) {
        self.saved.iter_mut().for_each(|saved| saved.note_failure());
    }

    fn set_blacklisted(&mut self, host: &HostName, listed: bool) {
        self.note_failure();
        for worker in self.placements.set_blacklisted(host, listed) {
            self.tasks.set_drain(self.now, worker, DrainReason::Blacklisted, listed);
        }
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
