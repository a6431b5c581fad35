//! The scheduler. It passes values between the components of the task layer, and commits what they
//! propose. `docs/architecture.md` follows a task through it.

mod audit;
mod explain;
mod review;
mod snapshot;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use super::attempts::{Attempt, Attempts, Phase, StopCause};
use super::blame::{Ending, Setback, is_crash};
use super::commands::Commands;
use super::failure::bounded;
use super::gangs::{Fate, Gangs, Part};
use super::ids::Stamp;
use super::keys::{AttemptKey, GangKey, PoolKey, TaskKey, WorkerKey, WorkerRef};
use super::needs::{Avoid, Isolation, Needs};
use super::outlook::Outlook;
use super::placement::{HostMatcher, Search, Seating, Space};
use super::pools::{PoolKind, Pools};
use super::ready::{Claimant, Position, QueueKey, Ready, Turn, Turns, Widening};
use super::reservation::{Reservation, leading_gang};
use super::scaling::Scaling;
use super::tasks::{Hosts, Tally, Tasks};
use super::workers::{DrainReason, Duty, Scope, Worker, Workers};
use super::{
    Assignment, AttemptId, Failure, FailureKind, Order, Outcome, Progress, ScalingConfig,
    ScalingUpdate, Task, TaskAction, TaskConfig, TaskError, TaskId, TaskNotice, TaskSnapshot,
    TaskStatus, UnplaceableReason, WorkerSpec,
};
use crate::device::{DeviceClaim, DevicePool};
use crate::model::launch::LaunchSpec;
use crate::model::{
    Error, Exit, ExitCause, HostId, HostName, Map, OrderedMap, Profile, ProfileId, RackName, Set,
    Time, Timers, Topology, WorkerId, check_name, earliest,
};
use crate::request::Preferences;
use crate::support::Notices;

/// Puts tasks on worker slots, retries them, and says how many workers it wants.
///
/// Report any number of inputs, call [`step`](Self::step), and then drain
/// [`poll_action`](Self::poll_action), [`poll_scaling`](Self::poll_scaling) and
/// [`poll_notice`](Self::poll_notice). Step again after the next input, or at
/// [`poll_timeout`](Self::poll_timeout). Late, repeated and unknown reports are harmless.
///
/// ```
/// use wharfinger::task::{Task, TaskAction, TaskConfig, TaskScheduler, WorkerSpec};
/// use wharfinger::{Locality, Time, WorkerId};
///
/// let now = Time::ZERO;
/// let mut scheduler = TaskScheduler::new(TaskConfig::default(), 0);
/// scheduler.add_worker(now, WorkerSpec::new(WorkerId::new(0, 1)).with_host("a"))?;
/// scheduler.add_worker(now, WorkerSpec::new(WorkerId::new(0, 2)).with_host("b"))?;
/// scheduler.submit(now, Task::new(1).with_hosts(["a", "b"]))?;
/// scheduler.submit(now, Task::new(2).with_hosts(["a"]))?;
///
/// scheduler.step(now);
/// while let Some(TaskAction::Start(start)) = scheduler.poll_action() {
///     assert_eq!(start.locality(), Some(Locality::Host));
///     scheduler.succeeded(now, start.attempt());
/// }
/// assert_eq!(scheduler.progress().succeeded(), 2);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug)]
pub struct TaskScheduler {
    config: TaskConfig,
    now: Time,
    topology: Topology,
    tasks: Tasks,
    attempts: Attempts,
    gangs: Gangs,
    ready: Ready,
    workers: Workers,
    pools: Pools,
    commands: Commands,
    /// When each task that backs off joins the line again. A gang goes by its first member.
    backoffs: Timers<TaskKey>,
    matcher: HostMatcher,
    actions: VecDeque<Unpolled>,
    /// There if an application carries out all that concerns the allocator.
    orders: Option<VecDeque<Order>>,
    notices: Notices<TaskNotice>,
}

/// An action that has not been polled. It is checked then, since an input may overtake it.
#[derive(Clone, Copy, Debug)]
enum Unpolled {
    Start(AttemptKey, AttemptId),
    Stop(AttemptKey, AttemptId),
    Release(WorkerId),
}

impl TaskScheduler {
    /// The most tasks, and the most workers, that it holds at once.
    pub const MAX_LIVE: usize = 1 << 28;
    /// The most members of one gang.
    pub const MAX_GANG: usize = 1 << 16;

    /// A scheduler with no tasks and no workers. `incarnation` goes into its attempt ids, so give
    /// each life of the caller a higher one.
    pub fn new(config: TaskConfig, incarnation: u32) -> Self {
        Self {
            config,
            now: Time::ZERO,
            topology: Topology::new(),
            tasks: Tasks::default(),
            attempts: Attempts::new(incarnation),
            gangs: Gangs::default(),
            ready: Ready::default(),
            workers: Workers::default(),
            pools: Pools::default(),
            commands: Commands::default(),
            backoffs: Timers::default(),
            matcher: HostMatcher::default(),
            actions: VecDeque::new(),
            orders: None,
            notices: Notices::default(),
        }
    }

    /// A scheduler for an application, which takes its releases and commands as [orders](Self::poll_order).
    pub(crate) fn with_orders(config: TaskConfig, incarnation: u32) -> Self {
        Self { orders: Some(VecDeque::new()), ..Self::new(config, incarnation) }
    }

    /// Carries on from a snapshot. Attempts that ran still do, under the same ids, and unconfirmed
    /// stops are sent again. Then say which workers are left with
    /// [`retain_workers`](Self::retain_workers).
    ///
    /// # Errors
    /// The snapshot is damaged, or `incarnation` is not above the one that saved it.
    pub fn restore(
        snapshot: TaskSnapshot,
        config: TaskConfig,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        Self::new(config, incarnation).filled(snapshot, now)
    }

    /// Restores a snapshot into a new scheduler.
    pub(crate) fn filled(mut self, snapshot: TaskSnapshot, now: Time) -> Result<Self, Error> {
        let incarnation = self.attempts.incarnation();
        if incarnation <= snapshot.incarnation {
            let rule =
                format_args!("must be above {}, which saved the snapshot", snapshot.incarnation);
            return Err(Error::conflict("incarnation", incarnation, rule));
        }
        self.now.advance(now);
        snapshot::load(&mut self, snapshot).map_err(Error::damaged)?;
        Ok(self)
    }

    /// Everything but the settings and the clocks: after a restore each wait starts afresh.
    /// Actions that were not polled are kept, as are unread notices of ended tasks and lost holds.
    pub fn save(&self, _now: Time) -> TaskSnapshot {
        snapshot::save(self)
    }

    /// Recounts everything, for tests. It takes time in proportion to all tasks and workers.
    ///
    /// # Errors
    /// A count or an index is wrong, or a worker is overcommitted. That is a bug in this library.
    pub fn audit(&self) -> Result<(), Error> {
        audit::audit(self)
    }

    /// The settings.
    pub fn config(&self) -> &TaskConfig {
        &self.config
    }

    /// For an application that learns which attempt it is only when it registers.
    pub(crate) fn raise_incarnation(&mut self, at_least: u32) {
        self.attempts.raise_incarnation(at_least);
    }

    // Tasks come and go.

    /// Queues a task.
    ///
    /// # Errors
    /// The task is malformed, or another with its id has not ended.
    pub fn submit(&mut self, now: Time, task: Task) -> Result<(), Error> {
        self.submit_one(now, task, None)
    }

    /// Queues a task, which with a `spec` is a command.
    pub(crate) fn submit_one(
        &mut self,
        now: Time,
        task: Task,
        spec: Option<Arc<LaunchSpec>>,
    ) -> Result<(), Error> {
        self.check_room_for_tasks(1)?;
        let hosts = self.check_task(&task)?;
        self.now.advance(now);
        let key = self.admit(task, spec, hosts, Tally::default());
        self.enqueue(key);
        Ok(())
    }

    /// Queues tasks that start all at once or not at all. If one fails, the others are stopped and
    /// all are tried again. The gang has one allowance of attempts and its members' highest priority.
    ///
    /// # Errors
    /// A task is malformed or its id is in use, or the gang is empty or needs more workers than a
    /// profile's maximum.
    pub fn submit_gang(
        &mut self,
        now: Time,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<(), Error> {
        self.submit_together(now, tasks.into_iter().map(|task| (task, None)))
    }

    /// Queues a gang. Either all its members have specs, and are commands, or none has.
    pub(crate) fn submit_together(
        &mut self,
        now: Time,
        tasks: impl Iterator<Item = (Task, Option<Arc<LaunchSpec>>)>,
    ) -> Result<(), Error> {
        let (tasks, specs): (Vec<_>, Vec<_>) = tasks.take(Self::MAX_GANG + 1).unzip();
        let hosts = self.check_gang(&tasks, specs.iter().any(Option::is_some))?;
        self.now.advance(now);
        let members = tasks.into_iter().zip(specs).zip(hosts);
        let members = members
            .map(|((task, spec), hosts)| self.admit(task, spec, hosts, Tally::default()))
            .collect();
        let gang = self.gangs.form(members, &mut self.tasks);
        self.enqueue_gang(gang);
        Ok(())
    }

    /// Cancels a task, and the rest of its gang. One that runs is told to stop, and ends when the
    /// caller confirms that.
    pub fn cancel(&mut self, now: Time, task: impl Into<TaskId>) {
        self.now.advance(now);
        if let Some(key) = self.tasks.find(task.into()) {
            self.cancel_task(key);
        }
    }

    /// Cancels every task.
    pub fn cancel_all(&mut self, now: Time) {
        self.now.advance(now);
        for key in Vec::from_iter(self.tasks.iter().map(|(key, _)| key)) {
            if self.tasks.contains(key) {
                self.cancel_task(key);
            }
        }
    }

    fn check_room_for_tasks(&self, more: usize) -> Result<(), Error> {
        match self.tasks.len() + more {
            0..=Self::MAX_LIVE => Ok(()),
            count => Err(Error::too_large("the number of tasks", count, Self::MAX_LIVE)),
        }
    }

    /// Returns the task's hosts.
    fn check_task(&mut self, task: &Task) -> Result<Hosts, Error> {
        task.check()?;
        if self.tasks.find(task.id).is_some() {
            return Err(Error::conflict("task", task.id, "is already waiting or running"));
        }
        let mut hosts = Hosts::new();
        for name in &task.hosts {
            let host = self.topology.add_host(name)?;
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        Ok(hosts)
    }

    /// Returns the members' hosts.
    fn check_gang(&mut self, tasks: &[Task], commands: bool) -> Result<Vec<Hosts>, Error> {
        let first =
            tasks.first().ok_or_else(|| Error::invalid("gang size", 0, "must be at least 1"))?.id;
        if tasks.len() > Self::MAX_GANG {
            return Err(Error::too_large(
                "the gang of task",
                first,
                format_args!("{} members", Self::MAX_GANG),
            ));
        }
        self.check_room_for_tasks(tasks.len())?;
        let (mut seen, mut hosts, mut parts) =
            (Set::default(), Vec::new(), OrderedMap::<_, Part>::default());
        for task in tasks {
            if !seen.insert(task.id) {
                return Err(Error::conflict("task", task.id, "is in the gang twice"));
            }
            hosts.push(self.check_task(task)?);
            parts
                .entry(task.profile)
                .or_default()
                .add(Needs::new(task.slots, task.devices.clone()));
        }
        for (profile, part) in parts {
            let Some(scaling) = self
                .pools
                .find(profile, PoolKind::Workers)
                .and_then(|pool| self.pools[pool].scaling.as_ref())
            else {
                continue;
            };
            let needed = if commands {
                part.sizes.values().sum()
            } else {
                scaling.fewest_workers_for(&part)
            };
            let max = scaling.scaler().config().max();
            if needed > max.into() {
                let limit = format_args!("{max} workers of profile {profile}: it needs {needed}");
                return Err(Error::too_large("the gang of task", first, limit));
            }
        }
        Ok(hosts)
    }

    fn admit(
        &mut self,
        task: Task,
        spec: Option<Arc<LaunchSpec>>,
        hosts: Hosts,
        tally: Tally,
    ) -> TaskKey {
        let kind = if spec.is_some() { PoolKind::Commands } else { PoolKind::Workers };
        let pool = self.pool_for(task.profile, kind);
        let key = self.tasks.insert(task, pool, hosts, tally);
        spec.into_iter().for_each(|spec| self.commands.insert(key, spec));
        key
    }

    /// A pool of `profile`, which is made on first use.
    fn pool_for(&mut self, profile: ProfileId, kind: PoolKind) -> PoolKey {
        self.pools.find(profile, kind).unwrap_or_else(|| {
            self.workers.add_pool();
            self.ready.add_pool();
            self.pools.add(profile, kind)
        })
    }

    /// Puts a task in line. A command goes to the allocator too.
    fn enqueue(&mut self, key: TaskKey) {
        self.join_line(key);
        self.dispatch(&[key]);
    }

    fn join_line(&mut self, key: TaskKey) {
        let task = &self.tasks[key];
        self.pools.touch(task.pool);
        self.ready.push_task(self.now, key, task);
        task.gang.into_iter().for_each(|gang| self.gangs.change_running(gang, 1));
    }

    fn leave_line(&mut self, key: TaskKey) {
        let task = &self.tasks[key];
        self.pools.touch(task.pool);
        self.ready.remove_task(key, task);
        task.gang.into_iter().for_each(|gang| self.gangs.change_running(gang, -1));
    }

    fn enqueue_gang(&mut self, key: GangKey) {
        self.ready.push_gang(self.now, key, &self.gangs[key], &self.tasks);
        self.touch_gang(key);
        self.dispatch(&self.gangs[key].members.clone());
    }

    fn dequeue_gang(&mut self, key: GangKey) {
        self.ready.remove_gang(key, &self.gangs[key], &self.tasks);
        self.touch_gang(key);
    }

    /// Hands commands to the allocator, unless one of them could never run.
    #[inline]
    fn dispatch(&mut self, keys: &[TaskKey]) {
        let describe = |&key: &TaskKey| {
            let (task, pool) = (&self.tasks[key], &self.pools[self.tasks[key].pool]);
            pool.supply().container.filter(|size| task.needs.fits_container(size))?;
            self.commands.describe(
                key,
                task,
                pool.profile(),
                &self.topology,
                self.config.shun_wait(),
            )
        };
        if self.is_command(keys[0])
            && let Some(commands) = keys.iter().map(describe).collect()
        {
            self.order(Order::Run(commands));
        }
    }

    fn withdraw(&mut self, key: TaskKey) {
        if self.is_command(key) {
            self.order(Order::Withdraw(self.tasks[key].id));
        }
    }

    pub(crate) fn order(&mut self, order: Order) {
        if let Some(orders) = &mut self.orders {
            orders.push_back(order);
        }
    }

    #[inline]
    fn is_command(&self, key: TaskKey) -> bool {
        self.pools[self.tasks[key].pool].has_commands()
    }

    fn touch_gang(&mut self, key: GangKey) {
        for &pool in self.gangs[key].parts.keys() {
            self.pools.touch(pool);
        }
    }

    fn cancel_task(&mut self, key: TaskKey) {
        self.give_up(key, Outcome::Cancelled);
    }

    /// Ends a task and its gang. One that runs ends as cancelled, once it has stopped.
    fn give_up(&mut self, key: TaskKey, outcome: Outcome) {
        if let Some(gang) = self.tasks[key].gang {
            return self.end_gang(gang, outcome);
        }
        self.stop(key, StopCause::Cancelled);
        if self.attempts.of(key).next().is_none() {
            self.end(key, outcome);
        }
    }

    /// Ends a task that is in no line and on no worker.
    fn end(&mut self, key: TaskKey, outcome: Outcome) {
        self.commands.remove(key);
        let task = self.tasks.end(key, &outcome);
        self.notify(TaskNotice::Ended { task, outcome });
    }

    /// Ends a gang as soon as its members have stopped, unless it is ending already.
    fn end_gang(&mut self, key: GangKey, outcome: Outcome) {
        if self.ready.gang(key).is_some() {
            self.dequeue_gang(key);
            self.gangs[key].members.clone().into_iter().for_each(|member| self.withdraw(member));
        }
        self.judge_gang(key);
        if !matches!(self.gangs[key].fate, Some(Fate::End(_))) {
            self.stop_gang(key, Fate::End(outcome));
        }
        self.conclude_gang(key);
    }

    fn stop_gang(&mut self, key: GangKey, fate: Fate) {
        self.gangs.set_fate(key, fate);
        for member in self.gangs[key].members.clone() {
            self.stop(member, StopCause::Gang);
        }
    }

    /// Charges a failed gang for its root cause, and returns when it may start again.
    fn judge_gang(&mut self, key: GangKey) -> Option<Time> {
        let cause = self.gangs.take_cause(key)?;
        let charged = self.charge(self.gangs[key].members[0], cause);
        charged.map_err(|error| self.gangs.set_fate(key, Fate::End(Outcome::Failed(error)))).ok()
    }

    /// Carries out a gang's fate if no member runs. A failure waits for the step, by which news
    /// of its cause may have come.
    fn conclude_gang(&mut self, key: GangKey) {
        if self.gangs.cause(key).is_some() {
            return;
        }
        match self.gangs.take_fate(key) {
            Some(Fate::Retry) if self.backoffs.get(&self.gangs[key].members[0]).is_some() => {}
            Some(Fate::Retry) => self.enqueue_gang(key),
            Some(Fate::End(outcome)) => {
                self.gangs
                    .disband(key)
                    .into_iter()
                    .for_each(|member| self.end(member, outcome.clone()));
            }
            None => {}
        }
    }

    // Attempts start and end.

    /// Reports that an attempt succeeded.
    pub fn succeeded(&mut self, now: Time, attempt: AttemptId) {
        self.report(now, attempt, Ending::Succeeded);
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
        check_name("hold key", key)?;
        let found = self.find_attempt(attempt).map(|key| &self.attempts[key]);
        if let Some(running) = found.filter(|running| !matches!(running.phase, Phase::Stopping(_)))
        {
            self.hold(now, self.workers[running.worker].id, key)?;
        }
        self.succeeded(now, attempt);
        Ok(())
    }

    /// Reports that an attempt failed.
    pub fn failed(&mut self, now: Time, attempt: AttemptId, failure: Failure) {
        self.report(now, attempt, Ending::Failed(failure));
    }

    /// Confirms that an attempt has stopped, as any other report of its end does too. If it was not
    /// told to stop, this is a [free](Failure::free) failure.
    pub fn stopped(&mut self, now: Time, attempt: AttemptId) {
        self.report(now, attempt, Ending::Stopped(Failure::free("stopped by the host")));
    }

    fn find_attempt(&self, id: AttemptId) -> Option<AttemptKey> {
        self.attempts.of(self.tasks.find(id.task())?).find(|&key| self.attempts[key].id == id)
    }

    fn report(&mut self, now: Time, attempt: AttemptId, ending: Ending) {
        self.now.advance(now);
        let Some(key) = self.find_attempt(attempt) else { return };
        // An earlier life of the caller may have polled the start after it had saved.
        if self.attempts[key].phase == Phase::Unannounced {
            self.announce(key);
        }
        let Attempt { task, worker, .. } = self.attempts[key];
        if self.is_command(task) {
            self.order(Order::StopWorker(self.workers[worker].id));
        }
        self.settle(key, ending);
    }

    /// The allocator has given a waiting command its container. Returns the attempt, unless no
    /// such command can use it.
    pub(crate) fn launch_command(
        &mut self,
        now: Time,
        task: TaskId,
        container: WorkerSpec,
    ) -> Option<Assignment> {
        let (now, key) = (self.now.advance(now), self.tasks.find(task)?);
        let pool = self
            .pools
            .find(container.profile, PoolKind::Commands)
            .filter(|&it| it == self.tasks[key].pool)?;
        // The members of a gang get their containers one by one, so from here on each waits alone.
        if let Some(gang) = self.tasks[key].gang.filter(|&gang| self.ready.gang(gang).is_some()) {
            self.dequeue_gang(gang);
            self.gangs[gang].members.clone().into_iter().for_each(|member| self.join_line(member));
        }
        self.ready.position(key, &self.tasks[key])?;
        let id = container.id;
        let added = self.add_to_pool(now, container.with_slots(1), PoolKind::Commands);
        let at = self.workers.find(id).filter(|at| added.is_ok() && at.pool == pool);
        let Some(at) = at.filter(|&at| {
            self.workers[at].duty == Duty::Usable
                && self.workers[at].could_run(&self.tasks[key].needs)
        }) else {
            at.into_iter().for_each(|at| self.retire(at));
            let error = TaskError::Unplaceable { task, reason: UnplaceableReason::TooLarge };
            self.give_up(key, Outcome::Failed(error));
            return None;
        };
        self.leave_line(key);
        let attempt = self.begin(key, at.key);
        self.retire(at);
        let assignment = self.announce(attempt);
        self.attempts.set_phase(attempt, Phase::Launching);
        Some(assignment)
    }

    /// Says whether the process of the command on `worker` has started.
    pub(crate) fn set_command_started(&mut self, worker: WorkerId, started: bool) {
        let attempt =
            self.workers.find(worker).and_then(|at| self.workers[at].attempts.first().copied());
        if let Some(key) = attempt
            .filter(|&key| matches!(self.attempts[key].phase, Phase::Launching | Phase::Started))
        {
            self.attempts.set_phase(key, if started { Phase::Started } else { Phase::Launching });
        }
    }

    /// Fails a command that the allocator cannot run.
    pub(crate) fn refuse_command(&mut self, now: Time, task: TaskId, why: &str) {
        self.now.advance(now);
        if let Some(key) = self.tasks.find(task).filter(|&key| self.is_command(key)) {
            self.give_up(key, Outcome::Failed(TaskError::Fatal { task, message: bounded(why) }));
        }
    }

    /// Starts a task that is in no line on a worker that has room for it.
    fn start(&mut self, task: TaskKey, worker: WorkerKey) {
        let key = self.begin(task, worker);
        self.actions.push_back(Unpolled::Start(key, self.attempts[key].id));
        if !self.config.reuse() {
            self.retire(self.attempts[key].worker);
        }
    }

    fn begin(&mut self, task: TaskKey, worker: WorkerKey) -> AttemptKey {
        let entry = &self.tasks[task];
        let (id, at) =
            (self.attempts.issue_id(entry.id), WorkerRef { pool: entry.pool, key: worker });
        if let Some(reservation) = &mut self.pools[at.pool].reservation {
            reservation.redeem(&entry.needs, entry.gang);
        }
        let devices = entry
            .needs
            .devices()
            .and_then(|it| self.workers[at.pool].devices_mut(worker).claim(it));
        self.occupy(id, task, at, devices)
    }

    fn occupy(
        &mut self,
        id: AttemptId,
        task: TaskKey,
        at: WorkerRef,
        devices: Option<DeviceClaim>,
    ) -> AttemptKey {
        if self.workers[at].attempts.is_empty() {
            self.clear_idle(at);
        }
        let (entry, fleet) = (&self.tasks[task], &mut self.workers[at.pool]);
        if let Some(gang) = entry.gang {
            self.gangs.change_running(gang, 1);
        }
        let key = self
            .attempts
            .begin(self.now, id, task, at, |key| fleet.seat(at.key, key, &entry.needs, devices));
        if self.attempts[key].seat.suspect {
            self.order(Order::SetSuspect(self.workers[at].id, true));
        }
        key
    }

    /// Hands an attempt to the caller.
    fn announce(&mut self, key: AttemptKey) -> Assignment {
        self.attempts.set_phase(key, Phase::Started);
        let attempt = &self.attempts[key];
        self.tasks.count_start(attempt.task);
        let (task, worker) = (&self.tasks[attempt.task], &self.workers[attempt.worker]);
        Assignment {
            attempt: attempt.id,
            number: task.tally.starts,
            worker: worker.id,
            host: self.host_name(worker.host),
            locality: (!task.hosts.is_empty())
                .then(|| self.topology.locality(worker.host, &task.hosts)),
            devices: attempt
                .seat
                .devices
                .as_ref()
                .map(|claim| worker.room.devices.addresses(claim)),
        }
    }

    /// Takes a task out of line, withdraws the attempts that the caller has not heard of, and
    /// stops the rest.
    fn stop(&mut self, task: TaskKey, cause: StopCause) {
        self.backoffs.set(task, None);
        if self.ready.position(task, &self.tasks[task]).is_some() {
            self.leave_line(task);
            self.withdraw(task);
        }
        for key in Vec::from_iter(self.attempts.of(task)) {
            let Attempt { id, worker, phase, .. } = self.attempts[key];
            match phase {
                Phase::Unannounced => self.vacate(key),
                Phase::Launching | Phase::Started => {
                    self.attempts.begin_stop(key, cause, self.now + self.config.stop_timeout());
                    match self.is_command(task) {
                        true => self.order(Order::StopWorker(self.workers[worker].id)),
                        false => self.actions.push_back(Unpolled::Stop(key, id)),
                    }
                }
                Phase::Stopping(_) => {}
            }
        }
    }

    /// Ends an attempt, and frees what it holds.
    fn vacate(&mut self, key: AttemptKey) {
        let Attempt { task, worker, seat, .. } = self.attempts.end(key);
        if let Some(gang) = self.tasks[task].gang {
            self.gangs.change_running(gang, -1);
        }
        self.pools.touch(worker.pool);
        let (position, suspect) = (seat.position, seat.suspect);
        if let Some(moved) = self.workers[worker.pool].vacate(worker.key, seat) {
            self.attempts.reseat(moved, position);
        }
        if suspect {
            self.order(Order::SetSuspect(self.workers[worker].id, false));
        }
    }

    /// Ends an attempt, and sees to what follows.
    fn settle(&mut self, key: AttemptKey, ending: Ending) {
        let Attempt { id: attempt, task, worker, phase, began, .. } = self.attempts[key];
        let (site, gang) = (self.workers[worker].site(), self.tasks[task].gang);
        let ending = if self.workers[worker].has_notice() { ending.after_notice() } else { ending };
        self.vacate(key);
        let failure = match (phase, ending) {
            (Phase::Stopping(StopCause::Cancelled), _) => {
                return self.end(task, Outcome::Cancelled);
            }
            (Phase::Unannounced, _) | (_, Ending::Withdrawn) => None,
            (Phase::Stopping(_), Ending::Succeeded | Ending::Stopped(_)) => None,
            (_, Ending::Failed(failure) | Ending::Stopped(failure)) => Some(failure),
            (_, Ending::Succeeded) => {
                self.workers[worker.pool].mark_proven(worker.key);
                let host = self.host_name(site.host);
                self.notify(TaskNotice::AttemptSucceeded { attempt, worker: site.worker, host });
                return match gang {
                    Some(gang) => self.conclude_gang(gang),
                    None => self.end(task, Outcome::Succeeded),
                };
            }
        };
        if let Some(FailureKind::CausedBy(other)) = failure.as_ref().map(Failure::kind) {
            self.lose_holds(other, attempt.stamp());
        }
        let setback = failure.map(|failure| Setback { attempt, site, began, failure });
        match (gang, setback) {
            (None, None) => self.enqueue(task),
            (None, Some(setback)) => match self.charge(task, setback) {
                Ok(until) if until > self.now => self.backoffs.set(task, Some(until)),
                Ok(_) => self.enqueue(task),
                Err(error) => self.end(task, Outcome::Failed(error)),
            },
            (Some(gang), setback) => {
                match setback {
                    Some(setback) => self.blame_gang(gang, setback),
                    None => self.gangs.note_stopped(gang, site.worker, attempt),
                }
                if self.gangs[gang].fate.is_none() {
                    self.stop_gang(gang, Fate::Retry);
                }
                self.conclude_gang(gang);
            }
        }
    }

    fn blame_gang(&mut self, key: GangKey, setback: Setback) {
        let runs_member = |worker| {
            let attempts =
                self.workers.find(worker).into_iter().flat_map(|at| &self.workers[at].attempts);
            attempts
                .into_iter()
                .any(|&attempt| self.tasks[self.attempts[attempt].task].gang == Some(key))
        };
        if !matches!(self.gangs[key].fate, Some(Fate::End(_))) {
            self.gangs.blame(key, setback, runs_member);
        }
    }

    /// Counts a failed attempt against `payer`, and returns when it may start again.
    fn charge(&mut self, payer: TaskKey, setback: Setback) -> Result<Time, TaskError> {
        let Setback { attempt, site, began, failure } = setback;
        let host = self.host_name(site.host);
        self.notify(TaskNotice::AttemptFailed {
            attempt,
            worker: site.worker,
            host,
            failure: failure.clone(),
        });
        match (failure.kind(), self.tasks.find(attempt.task())) {
            (FailureKind::Free, _) => return Ok(self.now),
            (FailureKind::Counted, Some(task)) => self.tasks.avoid(task, site),
            _ => {}
        }
        self.tasks.charge(payer, attempt.task(), &failure, &self.config).map_or(Ok(()), Err)?;
        let Tally { failures, losses, .. } = self.tasks[payer].tally;
        Ok(began + self.config.backoff_after(failures.saturating_add(losses)))
    }

    // Workers come, hold data, drain and go.

    /// Adds a worker that is ready for tasks. Adding one again changes nothing, and neither does
    /// adding one of the last 4,096 that were removed or released.
    ///
    /// # Errors
    /// The worker is malformed, or one with its id has another profile or size.
    pub fn add_worker(&mut self, now: Time, worker: WorkerSpec) -> Result<(), Error> {
        self.add_to_pool(now, worker, PoolKind::Workers)
    }

    fn add_to_pool(&mut self, now: Time, worker: WorkerSpec, kind: PoolKind) -> Result<(), Error> {
        worker.check()?;
        let WorkerSpec { id, profile, slots, millicores, host, devices, eager } = worker;
        if let Some(at) = self.workers.find(id) {
            let known = (
                self.pools[at.pool].profile(),
                self.workers[at].slots,
                self.workers[at].room.devices.devices(),
            );
            let rule = "was added before, with another profile or size";
            return if known == (profile, slots, &devices) {
                Ok(())
            } else {
                Err(Error::conflict("worker", id, rule))
            };
        }
        if self.workers.len() >= Self::MAX_LIVE {
            return Err(Error::too_large("worker", id, format_args!("{} workers", Self::MAX_LIVE)));
        }
        let plain = Worker::new(id, slots, DevicePool::new(devices)?);
        let host = host.map(|host| self.topology.add_host(&host)).transpose()?;
        let now = self.now.advance(now);
        if self.workers.is_gone(id) {
            return Ok(());
        }
        let (pool, rack) =
            (self.pool_for(profile, kind), host.and_then(|host| self.topology.rack_of(host)));
        self.workers.add(
            pool,
            Worker {
                millicores: millicores.unwrap_or(plain.millicores),
                host,
                rack,
                eager,
                ..plain
            },
        );
        if let Some((scaling, wait)) =
            self.pools.touch(pool).scaling.as_mut().zip(self.config.misplaced_timeout())
        {
            scaling.add_newcomer(id, now + wait);
        }
        Ok(())
    }

    /// Says where a worker turned out to be. An unknown worker is ignored.
    ///
    /// # Errors
    /// The name is malformed.
    pub fn set_worker_host(
        &mut self,
        now: Time,
        worker: WorkerId,
        host: &HostName,
    ) -> Result<(), Error> {
        let host = self.topology.add_host(host)?;
        self.now.advance(now);
        if let Some(at) = self.workers.find(worker) {
            self.relocate(at, host);
        }
        Ok(())
    }

    /// Puts `host` in `rack`, or in none. Tasks whose wait for a host is over keep the racks that
    /// their hosts had then.
    ///
    /// # Errors
    /// A name is malformed.
    pub fn set_rack(
        &mut self,
        now: Time,
        host: &HostName,
        rack: Option<&RackName>,
    ) -> Result<(), Error> {
        rack.map_or(Ok(()), RackName::check)?;
        let host = self.topology.add_host(host)?;
        self.topology.set_rack(host, rack)?;
        self.now.advance(now);
        for pool in self.pools.keys() {
            for key in self.workers[pool].usable(Scope::Host(host)).clone() {
                self.relocate(WorkerRef { pool, key }, host);
            }
        }
        Ok(())
    }

    /// Starts nothing more on a worker. It is released once it runs nothing and holds nothing.
    /// Whatever fails or is lost there from now on costs its task nothing, unless it is fatal.
    pub fn drain_worker(&mut self, now: Time, worker: WorkerId) {
        self.set_drain(now, worker, DrainReason::Requested, true);
    }

    /// Undoes [`drain_worker`](Self::drain_worker), unless the worker has been released.
    pub fn resume_worker(&mut self, now: Time, worker: WorkerId) {
        self.set_drain(now, worker, DrainReason::Requested, false);
    }

    /// Adds or takes away one reason to drain a worker.
    pub(crate) fn set_drain(
        &mut self,
        now: Time,
        worker: WorkerId,
        reason: DrainReason,
        applies: bool,
    ) {
        self.now.advance(now);
        let Some(at) = self.workers.find(worker) else { return };
        self.change_duty(at, reason, applies);
        for key in self.workers[at].attempts.clone().into_iter().filter(|_| applies) {
            if self.attempts.get(key).is_some_and(|attempt| attempt.phase == Phase::Unannounced) {
                self.settle(key, Ending::Withdrawn);
            }
        }
    }

    /// Reports that a worker is gone. Its holds are reported lost, and its attempts fail: free if
    /// it was drained, preempted or released, counted if it crashed or passed a limit under one
    /// task, and otherwise as [lost](crate::task::FailureKind::Lost). Tasks under which it crashed
    /// are retried apart.
    pub fn remove_worker(&mut self, now: Time, worker: WorkerId, exit: &Exit) {
        self.now.advance(now);
        let at = self.workers.find(worker);
        if let Some(at) = at {
            self.retire(at);
            self.lose_holds(worker, (u32::MAX, u64::MAX));
            self.pools.touch(at.pool);
            let ending = self.weigh_exit(at, exit);
            for (gang, attempt) in self.gangs.failed_on(worker) {
                let noticed = self.workers[at].has_notice();
                if let Ending::Failed(failure) =
                    if noticed { ending.clone().after_notice() } else { ending.clone() }
                {
                    let began = self.gangs.cause(gang).map_or(self.now, |cause| cause.began);
                    self.blame_gang(
                        gang,
                        Setback { attempt, site: self.workers[at].site(), began, failure },
                    );
                }
            }
            while let Some(&key) = self.workers[at].attempts.last() {
                self.settle(key, ending.clone());
            }
        }
        self.workers.forget(worker);
    }

    /// What a worker's exit means for its attempts. After a crash their tasks are suspects.
    fn weigh_exit(&mut self, at: WorkerRef, exit: &Exit) -> Ending {
        let worker = &self.workers[at];
        let begun = worker
            .attempts
            .iter()
            .map(|&key| &self.attempts[key])
            .filter(|it| it.phase != Phase::Unannounced);
        if self.pools[at.pool].has_commands() {
            let started = begun.clone().all(|attempt| attempt.phase != Phase::Launching);
            return Ending::of_command(
                worker.id,
                self.host_name(worker.host).as_ref(),
                exit,
                started,
            );
        }
        let tasks = Vec::from_iter(begun.map(|attempt| attempt.task));
        let payer = |&task: &TaskKey| self.tasks[task].gang.ok_or(task);
        let shared = tasks.iter().any(|task| payer(task) != payer(&tasks[0]));
        for task in tasks.into_iter().filter(|_| is_crash(exit) && !worker.has_notice()) {
            match self.tasks[task].needs.isolation() {
                _ if self.tasks[task].gang.is_some() => {}
                Isolation::None => self.tasks.isolate(task, Isolation::Apart),
                Isolation::Apart if shared => self.tasks.isolate(task, Isolation::Alone),
                _ => {}
            }
        }
        Ending::of_worker(worker.id, exit, shared)
    }

    /// Removes, as vanished, each worker that no longer `exists`. Use it after a restore.
    pub fn retain_workers(&mut self, now: Time, mut exists: impl FnMut(WorkerId) -> bool) {
        for worker in Vec::from_iter(self.workers().filter(|&worker| !exists(worker))) {
            self.remove_worker(now, worker, &Exit::new(ExitCause::Vanished));
        }
    }

    /// Records that `worker` holds data named `key`, which keeps it from being released.
    /// Several workers may hold one key.
    ///
    /// # Errors
    /// The key is empty or too long, or the worker is gone, and so is the data.
    pub fn hold(&mut self, now: Time, worker: WorkerId, key: &str) -> Result<(), Error> {
        check_name("hold key", key)?;
        let at = self.workers.find(worker).ok_or_else(|| Error::unknown("worker", worker))?;
        self.now.advance(now);
        self.workers.hold(at, key, self.attempts.stamp());
        self.pools.touch(at.pool);
        self.clear_idle(at);
        Ok(())
    }

    /// Records that the data named `key` is no longer needed, on any worker.
    pub fn release_hold(&mut self, now: Time, key: &str) {
        self.now.advance(now);
        for at in self.workers.holders(key) {
            self.workers.drop_hold(at, key);
            self.pools.touch(at.pool);
        }
    }

    /// Has the backlog set the number of `profile`'s workers: [`poll_scaling`](Self::poll_scaling)
    /// says how many are wanted, and idle ones are released. Call it again to change the settings.
    /// Without it, the profile has just the workers that the caller adds.
    ///
    /// # Errors
    /// The profile is malformed, or the minimum is above the maximum.
    pub fn set_scaling(
        &mut self,
        now: Time,
        profile: &Profile,
        config: ScalingConfig,
    ) -> Result<(), Error> {
        profile.check()?;
        config.check()?;
        self.now.advance(now);
        let pool = self.pool_for(profile.id(), PoolKind::Workers);
        self.scale_pool(pool, profile, config.clone(), !self.config.reuse())?;
        if self.orders.is_some() {
            // No container is kept warm for commands, and each fills its own.
            let (pool, config) = (
                self.pool_for(profile.id(), PoolKind::Commands),
                config.with_min(0).with_initial(0),
            );
            self.scale_pool(pool, profile, config, true)?;
        }
        Ok(())
    }

    fn scale_pool(
        &mut self,
        pool: PoolKey,
        profile: &Profile,
        config: ScalingConfig,
        exclusive: bool,
    ) -> Result<(), Error> {
        self.workers[pool].new_epoch();
        match &mut self.pools.touch(pool).scaling {
            Some(scaling) => scaling.reconfigure(profile, config)?,
            unscaled => {
                *unscaled = Some(Scaling::new(profile, config, exclusive)?);
                self.workers[pool].recheck_idle();
            }
        }
        Ok(())
    }

    /// Says why `profile` can get no new workers, or with `None` that it can again. Its tasks that
    /// no present worker could run then fail with that reason at the
    /// [unplaceable timeout](crate::task::TaskConfig::with_unplaceable_timeout).
    pub fn set_unservable(&mut self, now: Time, profile: ProfileId, reason: Option<&str>) {
        self.now.advance(now);
        let workers = self.pool_for(profile, PoolKind::Workers);
        for pool in [workers].into_iter().chain(self.pools.find(profile, PoolKind::Commands)) {
            self.pools.touch(pool).unservable = reason.map(bounded);
            self.workers[pool].new_epoch();
        }
    }

    fn relocate(&mut self, at: WorkerRef, host: HostId) {
        let rack = self.topology.rack_of(host);
        if (self.workers[at].host, self.workers[at].rack) != (Some(host), rack) {
            self.workers[at.pool].relocate(at.key, host, rack);
            self.pools.touch(at.pool);
        }
    }

    /// Drains a worker for good.
    fn retire(&mut self, at: WorkerRef) {
        self.change_duty(at, DrainReason::Retired, true);
    }

    fn change_duty(&mut self, at: WorkerRef, reason: DrainReason, applies: bool) {
        if self.workers[at.pool].set_drain(at.key, reason, applies) {
            self.pools.touch(at.pool);
            self.clear_idle(at);
        }
    }

    fn clear_idle(&mut self, at: WorkerRef) {
        if let Some(scaling) = &mut self.pools[at.pool].scaling {
            scaling.scaler_mut().clear_idle(self.workers[at].id);
        }
    }

    /// Reports as lost what `worker` has held since before a moment. Later data may be sound.
    fn lose_holds(&mut self, worker: WorkerId, before: Stamp) {
        let older = self.workers.holds_of(worker).filter(|(_, stamp)| **stamp < before);
        let keys = Vec::from_iter(older.map(|(key, _)| key.to_string()));
        let Some(at) = self.workers.find(worker).filter(|_| !keys.is_empty()) else { return };
        keys.iter().for_each(|key| self.workers.drop_hold(at, key));
        self.pools.touch(at.pool);
        self.notify(TaskNotice::HoldsLost { worker, keys });
    }

    // The step: review, bind, scale.

    /// Decides what follows from the inputs so far and from the time.
    pub fn step(&mut self, now: Time) {
        let now = self.now.advance(now);
        if self.poll_timeout().is_none_or(|at| at > now) {
            return self.ready.drop_lapsed_deadlines();
        }
        while let Some(key) = self.attempts.pop_overdue(now) {
            let worker = &self.workers[self.attempts[key].worker];
            let (id, silence) =
                (worker.id, Failure::free("it fell silent after its worker was given notice"));
            self.settle(
                key,
                if worker.has_notice() { Ending::Failed(silence) } else { Ending::Withdrawn },
            );
            // The attempt may still be running there, so its slot is not to be trusted.
            self.set_drain(now, id, DrainReason::Retired, true);
        }
        for gang in self.gangs.to_judge() {
            let until = self.judge_gang(gang).filter(|&until| until > now);
            self.backoffs.set(self.gangs[gang].members[0], until);
            self.conclude_gang(gang);
        }
        while let Some(task) = self.backoffs.pop_due(now) {
            match self.tasks[task].gang {
                Some(gang) => self.enqueue_gang(gang),
                None => self.enqueue(task),
            }
        }
        while let Some(widening) = self.ready.pop_impatient(now) {
            self.pools.touch(self.tasks[widening.position.who()].pool);
            self.widen(widening);
        }
        self.pools.touch_due(now);
        // Each start or drain may change what else can happen, so go round until nothing does.
        while !self.pools.is_settled() {
            let round = self.pools.take_dirty();
            round.iter().for_each(|&pool| self.review(pool));
            self.bind(&round);
            for pool in round {
                if !self.pools[pool].is_dirty() {
                    self.scale(pool);
                    self.set_wake(pool);
                }
            }
        }
        self.ready.drop_lapsed_deadlines();
    }

    /// Before each binding: what can run nowhere, whose locality clock starts, and who reserves.
    fn review(&mut self, pool: PoolKey) {
        self.ready[pool].drop_empty_queues();
        for queue in self.ready[pool].queue_keys() {
            self.review_queue(pool, queue);
        }
        while self.workers[pool].free_slots() > 0
            && let Some(widening) = self.ready.pop_unclocked(pool, self.now)
        {
            self.widen(widening);
        }
        self.next_gang(pool);
        let new = self.claim(pool).filter(|&(from, _)| from <= self.now).map(|(_, new)| new);
        let old = std::mem::replace(&mut self.pools[pool].reservation, new);
        if old.is_some_and(|old| {
            self.pools[pool].reservation.as_ref().is_none_or(|new| !new.keeps_the_same(&old))
        }) {
            self.workers[pool].offer_again();
        }
    }

    fn review_queue(&mut self, pool: PoolKey, queue: QueueKey) {
        let (now, lines) = (self.now, self.ready.lines(pool, queue));
        if lines.queue.outlook.review_queue(
            now,
            lines.needs,
            &self.workers[pool],
            self.pools[pool].supply(),
            &self.config,
        ) {
            lines.queue.try_everywhere();
        }
        // Tasks that came lately get time of their own.
        let grace = self.config.unplaceable_timeout().min(self.config.no_worker_timeout());
        let Some(reason) = lines.queue.outlook.take_due(now, now + grace) else { return };
        for key in lines.all() {
            // The end of one member takes the rest of its gang along.
            if self.tasks.contains(key)
                && self.ready.position(key, &self.tasks[key]).is_some()
                && self.ready.wait_of(key).0 + grace <= now
            {
                let error =
                    TaskError::Unplaceable { task: self.tasks[key].id, reason: reason.clone() };
                self.give_up(key, Outcome::Failed(error));
            }
        }
    }

    fn widen(&mut self, widening: Widening) {
        let task = &self.tasks[widening.position.who()];
        let fleet = &self.workers[task.pool];
        let more_may_come = self.pools[task.pool].scaling.as_ref().is_some_and(|scaling| {
            fleet.len() < scaling.scaler().config().max()
                || !self.config.reuse()
                || self.config.misplaced_timeout().is_some()
        });
        let has_hope = |scope| more_may_come || !fleet.usable(scope).is_empty();
        let reach = widening.reach(task, &self.topology, &self.config, has_hope);
        self.ready.widen(widening, reach, task, &self.topology);
    }

    /// The first gang in a pool's line that its workers could hold. Those before it are given
    /// deadlines, or failed at them.
    fn next_gang(&mut self, pool: PoolKey) -> Option<Position<GangKey>> {
        let mut after = Bound::Unbounded;
        loop {
            let &position = self.ready[pool].gangs().range((after, Bound::Unbounded)).next()?;
            let key = position.who();
            let Some((reason, deadline)) = self.review_gang(key)?.obstacle().cloned() else {
                return Some(position);
            };
            if deadline <= self.now {
                let task = self.tasks[self.gangs[key].members[0]].id;
                self.end_gang(key, Outcome::Failed(TaskError::Unplaceable { task, reason }));
            }
            after = Bound::Excluded(position);
        }
    }

    fn review_gang(&mut self, key: GangKey) -> Option<&Outlook> {
        let pools = || self.gangs[key].parts.keys().copied();
        let epoch = pools().map(|pool| self.workers[pool].epoch()).sum();
        if !self.ready.gang(key)?.outlook.is_as_of(epoch) {
            let (seated, obstacle) = review::gang_obstacle(self, key);
            let outlook = &mut self.ready.gang_mut(key)?.outlook;
            let before = outlook.deadline();
            outlook.review_gang(epoch, seated, obstacle);
            if outlook.deadline() != before {
                self.touch_gang(key);
            }
        }
        Some(&self.ready.gang(key)?.outlook)
    }

    /// The reservation that a pool's first gang or first task would make, and from when.
    fn claim(&mut self, pool: PoolKey) -> Option<(Time, Reservation)> {
        let collects = (!self.pools[pool].has_commands()).then(|| self.collects(pool))?;
        let (since, reservation) =
            Reservation::claim(&mut self.ready, &self.gangs, pool, collects)?;
        Some((since + self.config.reserve_after(), reservation))
    }

    fn collects(&self, pool: PoolKey) -> bool {
        !self.config.reuse() && self.pools[pool].scaling.is_some()
    }

    /// Starts all that can start in `pools`.
    fn bind(&mut self, pools: &[PoolKey]) {
        let (mut turns, mut freed) = (Turns::default(), Map::default());
        for &pool in pools {
            let workers = self.workers[pool].take_freed();
            if self.workers[pool].free_slots() > 0 {
                turns.add(self.next_gang(pool).map(|gang| Turn::new(gang, pool, Claimant::Gangs)));
                self.ready.add_turns(pool, &self.workers[pool], &workers, &mut turns);
            }
            freed.insert(pool, workers);
        }
        while let Some(turn) = turns.pop() {
            match turn.claimant {
                Claimant::Tasks(queue, Scope::Host(_)) => self.serve_hosts(turn, queue, &mut turns),
                Claimant::Tasks(queue, scope) => {
                    turns.add(self.serve_line(turn, queue, scope, &freed[&turn.pool]))
                }
                Claimant::Gangs => turns.add(self.serve_gangs(turn)),
            }
        }
    }

    /// Takes every host line of one queue and rank, and matches their tasks as a whole.
    fn serve_hosts(&mut self, first: Turn, queue: QueueKey, turns: &mut Turns) {
        let (pool, (batch, hosts)) = (first.pool, turns.take_host_lines(first));
        let space = space(&self.workers, &self.pools, &self.config, pool);
        for (task, worker) in self.matcher.propose(
            self.ready.lines(pool, queue),
            first.rank,
            &hosts,
            space,
            &self.tasks,
        ) {
            self.start_waiting(task, worker);
        }
        // What is left of this rank has no room, so only later ranks get another turn.
        let mut lines = self.ready.lines(pool, queue);
        let open = batch
            .into_iter()
            .zip(hosts)
            .filter(|(_, host)| !self.workers[pool].open(*host).is_empty());
        turns.add(open.filter_map(|(turn, host)| {
            Some(turn.at_rank(lines.first(host)?.rank())).filter(|next| next.rank > turn.rank)
        }));
    }

    /// Starts the first task of one line, and returns the line's next turn.
    fn serve_line(
        &mut self,
        turn: Turn,
        queue: QueueKey,
        scope: Scope,
        freed: &BTreeSet<WorkerKey>,
    ) -> Option<Turn> {
        let mut lines = self.ready.lines(turn.pool, queue);
        let first = lines.first(scope)?;
        if !turn.is_for(first) {
            return Some(turn.led_by(first));
        }
        let space = space(&self.workers, &self.pools, &self.config, turn.pool);
        let (open, search) =
            (space.fleet.open(scope), Search::single(lines.needs, lines.queue.outlook.avoid()));
        let found = match scope == Scope::Everywhere && lines.queue.is_exhausted() {
            true => space.first_fit(
                freed.range(turn.from_worker..).filter(|key| open.contains(key)),
                search,
            ),
            false => space.first_fit(open.range(turn.from_worker..), search),
        };
        if found.is_none() && scope == Scope::Everywhere {
            lines.queue.exhaust();
        }
        let (worker, _) = found?;
        self.start_waiting(first.who(), worker);
        Some(turn.from(worker))
    }

    fn start_waiting(&mut self, task: TaskKey, worker: WorkerKey) {
        let entry = &self.tasks[task];
        if let Some(gang) = leading_gang(&self.ready, entry.pool, self.collects(entry.pool))
            .map(|gang| gang.position)
            && self.ready.position(task, entry).is_some_and(|own| gang.is_ahead_of(own))
            && let Some(gang) = self.ready.gang_mut(gang.who())
        {
            gang.overtaken = true;
        }
        self.leave_line(task);
        self.start(task, worker);
    }

    /// Starts a pool's first gang. It overtakes none that only waits for room, in any of its pools.
    fn serve_gangs(&mut self, turn: Turn) -> Option<Turn> {
        let first = self.next_gang(turn.pool)?;
        if !turn.is_for(first) {
            return Some(turn.led_by(first));
        }
        let pools = Vec::from_iter(self.gangs[first.who()].parts.keys().copied());
        let leads_all = pools.into_iter().all(|pool| self.next_gang(pool) == Some(first));
        let seats = leads_all.then(|| self.seating(first.who()).propose())??;
        self.dequeue_gang(first.who());
        seats.into_iter().for_each(|(member, worker)| self.start(member, worker));
        Some(turn)
    }

    fn seating<'a>(&'a self, key: GangKey) -> Seating<'a, impl Fn(PoolKey) -> Space<'a>> {
        let space_of = |pool| space(&self.workers, &self.pools, &self.config, pool);
        Seating {
            key,
            gang: &self.gangs[key],
            tasks: &self.tasks,
            topology: &self.topology,
            space_of,
        }
    }

    /// After binding: which workers to give up, how many to want, and where.
    fn scale(&mut self, pool: PoolKey) {
        for key in self.workers[pool].take_emptied() {
            let worker = &self.workers[pool][key];
            match (worker.duty, &mut self.pools[pool].scaling) {
                _ if !worker.is_idle() => {}
                (Duty::Usable, Some(scaling)) => scaling.scaler_mut().set_idle(self.now, worker.id),
                (Duty::Draining, _) => {
                    match &mut self.orders {
                        Some(orders) => orders.push_back(Order::Release(worker.id)),
                        None => self.actions.push_back(Unpolled::Release(worker.id)),
                    }
                    self.workers[pool].set_duty(key, Duty::Releasing);
                    self.pools.touch(pool);
                }
                _ => {}
            }
        }
        let findings = review::findings(
            &self.pools[pool],
            pool,
            &self.ready,
            &self.gangs,
            &self.workers[pool],
        );
        let Some(scaling) = &mut self.pools[pool].scaling else { return };
        for key in scaling.decide(self.now, pool, &self.workers, &self.ready[pool], findings) {
            self.retire(WorkerRef { pool, key });
        }
        // The allocator knows where commands would like to run.
        if !self.pools[pool].has_commands()
            && let Some(scaling) = &mut self.pools[pool].scaling
        {
            scaling.schedule_preferences(self.now, &self.workers[pool], &self.ready[pool]);
        }
    }

    /// Finds a settled pool's next deadline.
    fn set_wake(&mut self, pool: PoolKey) {
        let (now, reserves_at) = (self.now, self.claim(pool).map(|(from, _)| from));
        let mut wake = reserves_at.filter(|&from| from > now);
        let space = space(&self.workers, &self.pools, &self.config, pool);
        for (needs, queue) in self.ready[pool].queues_mut() {
            // A retry's patience runs only while it passes over a free slot.
            if !needs.failed_on().is_empty()
                && queue.outlook.avoids_without_limit()
                && space
                    .first_fit(
                        space.fleet.open(Scope::Everywhere),
                        Search::single(needs, Avoid::Nothing),
                    )
                    .is_some()
            {
                queue.outlook.limit_avoidance(now + self.config.shun_wait());
            }
            wake = earliest([wake, queue.outlook.deadline(), queue.outlook.avoid_until()]);
        }
        let gangs = self.ready.gangs_of(pool).map_while(|gang| gang.outlook.deadline()).min();
        let scaling =
            self.pools[pool].scaling.as_ref().and_then(|scaling| scaling.poll_timeout(now));
        self.pools.set_wake(pool, earliest([wake, gangs, scaling]), now);
    }

    // What the caller polls and asks.

    /// The next thing that the caller must do.
    pub fn poll_action(&mut self) -> Option<TaskAction> {
        loop {
            let is_live = |key, id| self.attempts.get(key).is_some_and(|attempt| attempt.id == id);
            match self.actions.pop_front()? {
                Unpolled::Start(key, id) if is_live(key, id) => {
                    return Some(TaskAction::Start(self.announce(key)));
                }
                Unpolled::Stop(key, attempt) if is_live(key, attempt) => {
                    return Some(TaskAction::Stop {
                        attempt,
                        worker: self.workers[self.attempts[key].worker].id,
                    });
                }
                Unpolled::Release(worker) if self.confirm_release(worker) => {
                    return Some(TaskAction::Release { worker });
                }
                _ => {}
            }
        }
    }

    /// The next thing for the allocator.
    pub(crate) fn poll_order(&mut self) -> Option<Order> {
        loop {
            match self.orders.as_mut()?.pop_front()? {
                Order::Release(worker) if !self.confirm_release(worker) => {}
                order => return Some(order),
            }
        }
    }

    /// Forgets a worker, unless it has been given data or work since its release was decided.
    fn confirm_release(&mut self, worker: WorkerId) -> bool {
        let stands =
            self.workers.find(worker).is_some_and(|at| self.workers[at].duty == Duty::Releasing);
        if stands {
            self.workers.forget(worker);
        }
        stands
    }

    /// The next scaled profile whose target or preferences have changed. Carry out the
    /// [actions](Self::poll_action) first, since the target no longer counts released workers.
    pub fn poll_scaling(&mut self) -> Option<ScalingUpdate> {
        self.pools.keys().find_map(|pool| {
            let (target, count) = self.pools[pool].scaling.as_mut()?.poll(
                self.now,
                &self.workers[pool],
                &self.ready[pool],
            )?;
            let preferences = count.map(|count| {
                let first = self.ready.first_tasks(
                    pool,
                    count,
                    |gang| &self.gangs[gang].members,
                    &self.tasks,
                );
                let hosts = first.into_iter().map(|task| {
                    self.tasks[task].wanted_hosts().map(|host| self.topology.name(host))
                });
                Preferences::replicas(hosts).unplaced()
            });
            let (profile, of_commands) =
                (self.pools[pool].profile(), self.pools[pool].has_commands());
            Some(ScalingUpdate { profile, target, preferences, of_commands })
        })
    }

    /// The next notice. A caller that drains them after each step misses none. Otherwise the oldest
    /// are dropped, beyond a bound that follows the most tasks held at once.
    pub fn poll_notice(&mut self) -> Option<TaskNotice> {
        self.notices.pop()
    }

    /// How many notices were dropped unread.
    pub fn dropped_notices(&self) -> u64 {
        self.notices.missed()
    }

    /// When to [`step`](Self::step) next. It is the time of the last input if that awaits a step.
    pub fn poll_timeout(&self) -> Option<Time> {
        if !self.pools.is_settled() {
            return Some(self.now);
        }
        earliest([
            self.ready.poll_timeout(),
            self.pools.poll_timeout(),
            self.attempts.poll_timeout(),
            self.backoffs.next(),
        ])
    }

    /// What a task is doing or waiting for as of the last step, unless it has ended or is unknown.
    pub fn explain(&self, task: impl Into<TaskId>) -> Option<TaskStatus> {
        explain::status(self, self.tasks.find(task.into())?)
    }

    /// The hosts on which a task has failed, and that its retries keep away from.
    pub fn shunned_hosts(&self, task: impl Into<TaskId>) -> Vec<HostName> {
        let sites = self
            .tasks
            .find(task.into())
            .into_iter()
            .flat_map(|key| self.tasks[key].needs.failed_on());
        sites.filter_map(|site| self.host_name(site.host)).collect()
    }

    /// How many tasks wait, run and have ended.
    pub fn progress(&self) -> Progress {
        self.tasks.progress(self.attempts.running_tasks())
    }

    /// How many pieces to split work into: the whole cores of all workers, and at least 2.
    pub fn default_parallelism(&self) -> u64 {
        u64::try_from(self.workers.millicores() / 1000).unwrap_or(u64::MAX).max(2)
    }

    /// Every worker that has not been removed or released.
    pub fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.workers.iter().map(|(_, worker)| worker.id)
    }

    /// A worker's profile, and the task whose container it is if it is a command's.
    pub(crate) fn role_of(&self, worker: WorkerId) -> Option<(ProfileId, Option<TaskId>)> {
        let pool = &self.pools[self.workers.find(worker)?.pool];
        let command = self.attempts_on(worker).next().filter(|_| pool.has_commands());
        Some((pool.profile(), command.map(AttemptId::task)))
    }

    /// The profiles that are scaled, in order.
    pub(crate) fn scaled_profiles(&self) -> BTreeSet<ProfileId> {
        self.pools
            .keys()
            .map(|pool| &self.pools[pool])
            .filter(|pool| pool.scaling.is_some())
            .map(|pool| pool.profile())
            .collect()
    }

    /// Whether a profile has a use for workers, as against containers for its commands.
    pub(crate) fn wants_workers(&self, profile: ProfileId) -> bool {
        let scaling = self
            .pools
            .find(profile, PoolKind::Workers)
            .and_then(|pool| self.pools[pool].scaling.as_ref());
        scaling.is_some_and(|scaling| scaling.scaler().target() > 0)
    }

    /// The attempts that hold slots on `worker`.
    pub fn attempts_on(&self, worker: WorkerId) -> impl Iterator<Item = AttemptId> {
        let keys = self.workers.find(worker).into_iter().flat_map(|at| &self.workers[at].attempts);
        keys.map(|&key| self.attempts[key].id)
    }

    fn notify(&mut self, notice: TaskNotice) {
        self.notices.push(notice);
        // One step can give each task a few notices, and each worker one.
        self.notices.trim(4 * self.tasks.most() + self.workers.most());
    }

    fn host_name(&self, host: Option<HostId>) -> Option<HostName> {
        host.map(|host| self.topology.name(host).clone())
    }
}

fn space<'a>(
    workers: &'a Workers,
    pools: &'a Pools,
    config: &TaskConfig,
    pool: PoolKey,
) -> Space<'a> {
    let (reservation, scaled) = (pools[pool].reservation.as_ref(), pools[pool].scaling.is_some());
    Space { fleet: &workers[pool], reservation, exclusive: !config.reuse(), scaled }
}
