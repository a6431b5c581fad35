//! The scheduler. It passes values between the components of the task layer, and commits what they
//! propose. `docs/architecture.md` follows a task through it.

mod audit;
mod copies;
mod explain;
mod past_hosts;
mod prefetch;
mod queries;
mod reserving;
mod review;
mod sharing;
mod snapshot;
mod stored_queries;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::attempts::{Attempt, Attempts, Phase, SUPERSEDED, StopCause};
use super::blame::{Ending, Setback, is_crash};
use super::commands::Commands;
use super::failure::bounded;
use super::gangs::{Fate, Gangs, Part};
use super::graph::Graph;
use super::groups::Groups;
use super::ids::Stamp;
use super::keys::{AttemptKey, GangKey, GroupKey, PoolKey, TaskKey, WorkerKey, WorkerRef};
use super::needs::{Avoid, Isolation, Needs, Site};
use super::outlook::Outlook;
use super::placement::{HostMatcher, Search, Seating, Space};
use super::pools::{PoolKind, Pools};
use super::ready::{Claimant, Lines, Position, QueueKey, Ready, ShortGangs, Turn, Turns, Widening};
use super::reservation::leading_gang;
use super::rows;
use super::scaling::{CopyDemand, Findings, Scaling};
use super::stragglers::{Peers, Stragglers};
use super::tasks::{Hosts, Tally, Tasks};
use super::workers::{DrainReason, Duty, Scope, Worker, WorkerSet, Workers};
use super::{
    Assignment, AttemptEnd, AttemptId, DataLoss, Failure, FailureKind, Group, GroupId, Order,
    Outcome, Progress, ScalingConfig, ScalingUpdate, Stage, Task, TaskAction, TaskConfig,
    TaskError, TaskId, TaskNotice, TaskSnapshot, TaskStatus, UnplaceableReason, WorkerSpec,
};
use crate::device::{DeviceClaim, DevicePool};
use crate::model::launch::LaunchSpec;
use crate::model::{
    Error, Exit, ExitCause, HostId, HostName, OrderedMap, Profile, ProfileId, RackName, Set, Time,
    Timers, Topology, WorkerId, check_name, earliest,
};
use crate::request::Preferences;
use crate::share::QueueSpec;
use crate::support::{Key, Notices};

/// How long a task pauses when the same worker declines it again.
const DECLINE_PAUSE: Duration = Duration::from_secs(1);

/// Later than every attempt.
const END_OF_ATTEMPTS: Stamp = (u32::MAX, u64::MAX);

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
    /// Hosts that have left the cluster, so that their racks need not be kept for ever.
    lost_hosts: Set<HostId>,
    tasks: Tasks,
    attempts: Attempts,
    gangs: Gangs,
    ready: Ready,
    workers: Workers,
    pools: Pools,
    commands: Commands,
    groups: Groups,
    /// Groups whose remaining tasks are to be cancelled, and what they then end with.
    doomed: Vec<(GroupKey, Outcome)>,
    graph: Graph,
    /// The attempts that run although an input of their task is missing.
    stalled: BTreeSet<AttemptKey>,
    /// There if speculation is on.
    stragglers: Option<Stragglers>,
    hold_expiries: Timers<Arc<str>>,
    losses: VecDeque<DataLoss>,
    /// When each task that backs off joins the line again. A gang goes by its first member.
    backoffs: Timers<TaskKey>,
    matcher: HostMatcher,
    /// Empty between bindings, and kept for its memory.
    turns: Turns,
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
    /// each run of the caller a higher one.
    pub fn new(config: TaskConfig, incarnation: u32) -> Self {
        Self {
            groups: Groups::new(config.fair_groups),
            doomed: Vec::new(),
            graph: Graph::default(),
            stalled: BTreeSet::new(),
            stragglers: config.speculation.clone().map(Stragglers::new),
            hold_expiries: Timers::default(),
            losses: VecDeque::new(),
            config,
            now: Time::ZERO,
            topology: Topology::new(),
            lost_hosts: Set::default(),
            tasks: Tasks::default(),
            attempts: Attempts::new(incarnation),
            gangs: Gangs::default(),
            ready: Ready::default(),
            workers: Workers::default(),
            pools: Pools::default(),
            commands: Commands::default(),
            backoffs: Timers::default(),
            matcher: HostMatcher::default(),
            turns: Turns::default(),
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

    /// Everything but the settings and the clocks: after a restore each wait starts afresh, and so
    /// does what speculation has learnt. Holds and groups keep the time that is left to them.
    /// Actions that were not polled are kept, as are unread notices of ended tasks and lost holds.
    pub fn save(&self, now: Time) -> TaskSnapshot {
        snapshot::save(self, now.max(self.now), &snapshot::Extent::whole(self))
    }

    /// Has [`save_changed`](Self::save_changed) count from now.
    pub(crate) fn track_changes(&mut self) {
        self.tasks.take_changed();
    }

    /// A snapshot that lacks the tasks which have not changed, and the rows that no longer hold.
    pub(crate) fn save_changed(&mut self, now: Time) -> (TaskSnapshot, Vec<rows::Key>) {
        let changed = self.tasks.take_changed();
        // A task that outlasts its stage, since an attempt is still stopping, has one row less.
        let is_left_over = |key| self.tasks[key].is_ended && self.graph.stage_of(key).is_none();
        let void = changed
            .iter()
            .filter(|&&(id, is_new)| is_new || self.tasks.find(id).is_none_or(is_left_over));
        let void = void.flat_map(|&(id, _)| rows::Key::all_of(id)).collect();
        (snapshot::save(self, now.max(self.now), &snapshot::Extent::of(self, &changed)), void)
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
    /// The task is malformed or has [inputs](Task::with_inputs), its id is in use, or its group is not open.
    #[inline]
    pub fn submit(&mut self, now: Time, task: Task) -> Result<(), Error> {
        self.submit_one(now, task, None)
    }

    /// Queues a task, which with a `spec` is a command.
    #[inline]
    pub(crate) fn submit_one(
        &mut self,
        now: Time,
        task: Task,
        spec: Option<Arc<LaunchSpec>>,
    ) -> Result<(), Error> {
        self.check_room_for_tasks(1)?;
        check_unstaged(&task, spec.is_none())?;
        let hosts = self.check_task(&task)?;
        self.now.advance(now);
        let key = self.admit(&task, spec, hosts, Tally::default());
        self.expect_end(key);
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
            .map(|((task, spec), hosts)| self.admit(&task, spec, hosts, Tally::default()))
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
            queries::follow_up(self);
        }
    }

    /// Cancels every task, and every group.
    pub fn cancel_all(&mut self, now: Time) {
        self.now.advance(now);
        for key in Vec::from_iter(self.tasks.iter().map(|(key, _)| key)) {
            self.cancel_task(key);
        }
        self.doomed.extend(self.groups.iter().map(|(key, _)| (key, Outcome::Cancelled)));
        queries::follow_up(self);
    }

    // Groups and stages.

    /// Sets the queues that groups go in. A queue's cores count as slots. A command takes no slot
    /// from another, so queues and the shares of groups do not hold commands back.
    ///
    /// # Errors
    /// The queues are unsound or count more than cores, or a group's queue would go.
    pub fn set_queues(
        &mut self,
        now: Time,
        queues: impl IntoIterator<Item = QueueSpec>,
    ) -> Result<(), Error> {
        self.groups.set_queues(queues.into_iter().collect())?;
        self.now.advance(now);
        self.pools.keys().for_each(|pool| _ = self.pools.touch(pool));
        Ok(())
    }

    /// Opens a group, which tasks and stages can then name.
    ///
    /// # Errors
    /// The group is malformed, its queue is unknown, or its id has not been released.
    pub fn open_group(&mut self, now: Time, group: Group) -> Result<(), Error> {
        self.groups.open(group)?;
        self.now.advance(now);
        Ok(())
    }

    /// Queues the tasks of a stage, which all belong to its group. Each starts when its inputs are there.
    ///
    /// # Errors
    /// The group is not open, a task is malformed, an id is in use, or an input has not been
    /// submitted. Nothing is queued then.
    pub fn submit_stage(
        &mut self,
        now: Time,
        stage: Stage,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<(), Error> {
        queries::submit_stage(self, stage, tasks.into_iter().take(Self::MAX_LIVE + 1).collect())?;
        self.now.advance(now);
        queries::follow_up(self);
        Ok(())
    }

    /// Says that a group gets no more tasks, so that it ends with its last. An unknown one is ignored.
    pub fn close_group(&mut self, now: Time, group: impl Into<GroupId>) {
        self.now.advance(now);
        self.groups.find(group.into()).into_iter().for_each(|key| self.groups.close(key));
        queries::follow_up(self);
    }

    /// Closes a group and cancels its tasks. One that has ended or is unknown is left alone.
    pub fn cancel_group(&mut self, now: Time, group: impl Into<GroupId>) {
        self.now.advance(now);
        self.doomed.extend(self.groups.find(group.into()).map(|key| (key, Outcome::Cancelled)));
        queries::follow_up(self);
    }

    /// Forgets a group that has ended, and releases its outputs and the keys that its tasks
    /// [held](Self::succeeded_holding). Returns the workers that may have its data to clean.
    ///
    /// # Errors
    /// The group is unknown, or has not ended.
    pub fn release_group(
        &mut self,
        now: Time,
        group: impl Into<GroupId>,
    ) -> Result<Vec<WorkerId>, Error> {
        let id = group.into();
        let key = self.groups.find(id).ok_or_else(|| Error::unknown("group", id))?;
        self.groups[key]
            .outcome
            .as_ref()
            .ok_or_else(|| Error::conflict("group", id, "has not ended"))?;
        self.now.advance(now);
        Ok(queries::release(self, key))
    }

    /// The counts of a group's tasks, until it is released.
    pub fn group_progress(&self, group: impl Into<GroupId>) -> Option<Progress> {
        let key = self.groups.find(group.into())?;
        let is_first = |&(attempt, it): &(_, &Attempt)| {
            self.tasks[it.task].needs.group() == Some(key)
                && it.phase != Phase::Launching
                && self.attempts.live_of(it.task).next() == Some(attempt)
        };
        let (group, running) =
            (&self.groups[key], self.attempts.iter().filter(is_first).count() as u64);
        Some(Progress { waiting: group.live.len() as u64 - running, running, ..group.ended })
    }

    /// How a group ended, from then until it is released.
    pub fn group_outcome(&self, group: impl Into<GroupId>) -> Option<&Outcome> {
        self.groups[self.groups.find(group.into())?].outcome.as_ref()
    }

    /// The worker that has the output of a task of a stage, which is where its readers fetch it.
    pub fn output_of(&self, task: impl Into<TaskId>) -> Option<WorkerId> {
        queries::output_of(self, task.into())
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
        if self.is_removed(task.profile) {
            return Err(Error::unknown("profile", task.profile));
        }
        self.check_limit(task, task.slots.into())?;
        let mut hosts = Hosts::new();
        for name in task.hosts.iter().filter(|_| task.wish.is_none()) {
            let host = self.topology.add_host(name)?;
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        Ok(hosts)
    }

    /// Checks that a task's group is open, and that its limits allow so many slots at once.
    #[inline]
    fn check_limit(&self, task: &Task, slots: u64) -> Result<(), Error> {
        let group = task.group.map(|id| self.groups.find_open(id)).transpose()?;
        match self.groups.are_in_use().then(|| self.groups.limit(group)) {
            Some(limit) if slots > limit => Err(Error::too_large(
                "task",
                task.id,
                format_args!("{limit} slots of its group or queue"),
            )),
            _ => Ok(()),
        }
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
            if task.group != tasks[0].group {
                return Err(Error::conflict("task", task.id, "is of another group than its gang"));
            }
            check_unstaged(task, false)?;
            hosts.push(self.check_task(task)?);
            parts
                .entry(task.profile)
                .or_default()
                .add(Needs::new(task.slots, task.devices.clone()));
        }
        self.check_limit(&tasks[0], parts.values().map(|part| part.slots).sum())?;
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
        task: &Task,
        spec: Option<Arc<LaunchSpec>>,
        hosts: Hosts,
        tally: Tally,
    ) -> TaskKey {
        let kind = if spec.is_some() { PoolKind::Commands } else { PoolKind::Workers };
        let pool = self.pool_for(task.profile, kind);
        let group = task.group.and_then(|id| self.groups.find(id));
        let key = self.tasks.insert(task, (pool, group), hosts, tally);
        group.into_iter().for_each(|group| self.groups.add_task(group, key));
        spec.into_iter().for_each(|spec| self.commands.insert(key, spec));
        key
    }

    /// A pool of `profile`, which is made on first use.
    fn pool_for(&mut self, profile: ProfileId, kind: PoolKind) -> PoolKey {
        self.pools.find(profile, kind).unwrap_or_else(|| {
            self.workers.add_pool(self.config.spread);
            self.ready.add_pool();
            self.pools.add(profile, kind)
        })
    }

    /// What a task is compared with, if it may get copies.
    #[inline]
    fn peers(&self, key: TaskKey) -> Option<Peers> {
        let task = self.stragglers.as_ref().map(|_| &self.tasks[key])?;
        let may_be_copied =
            task.gang.is_none() && task.needs.required_worker().is_none() && !self.is_command(key);
        may_be_copied.then(|| (task.pool, task.needs.group(), self.graph.stage_of(key)))
    }

    /// Counts a task among its peers, until it ends.
    #[inline]
    fn expect_end(&mut self, key: TaskKey) {
        if let Some((peers, stragglers)) = self.peers(key).zip(self.stragglers.as_mut()) {
            stragglers.add_task(peers);
        }
    }

    /// Has speculation watch a new attempt.
    #[inline]
    fn watch(&mut self, key: AttemptKey) {
        let task = self.attempts[key].task;
        if let Some((peers, stragglers)) = self.peers(task).zip(self.stragglers.as_mut()) {
            stragglers.begin(self.now, key, task, peers);
        }
    }

    /// Starts speculation over the tasks and attempts that a restore has loaded.
    fn watch_all(&mut self, stragglers: Option<Stragglers>) {
        self.stragglers = stragglers;
        for task in
            Vec::from_iter(self.tasks.iter().filter(|(_, it)| !it.is_ended).map(|(key, _)| key))
        {
            self.expect_end(task);
            let running = self
                .attempts
                .of(task)
                .filter(|&key| !matches!(self.attempts[key].phase, Phase::Stopping(_)));
            Vec::from_iter(running).into_iter().rev().for_each(|key| self.watch(key));
        }
    }

    /// Puts a task in line, unless it lacks an input. A command goes to the allocator too.
    fn enqueue(&mut self, key: TaskKey) {
        if !self.graph.is_blocked(key) {
            self.join_line(key);
            if self.is_command(key) {
                self.dispatch(&[key]);
            }
        }
    }

    fn join_line(&mut self, key: TaskKey) {
        self.tasks.mark(key);
        let task = &self.tasks[key];
        self.pools.touch(task.pool);
        self.ready.push_task(self.now, key, task);
        self.groups.count_waiting(task.needs.group(), 1);
        task.gang.into_iter().for_each(|gang| self.gangs.change_running(gang, 1));
    }

    fn leave_line(&mut self, key: TaskKey) {
        let task = &self.tasks[key];
        self.pools.touch(task.pool);
        self.ready.remove_task(key, task);
        self.groups.count_waiting(task.needs.group(), -1);
        task.gang.into_iter().for_each(|gang| self.gangs.change_running(gang, -1));
    }

    fn enqueue_gang(&mut self, key: GangKey) {
        self.tasks.mark(self.gangs[key].members[0]);
        self.ready.push_gang(self.now, key, &self.gangs[key], &self.tasks);
        self.groups.count_waiting(self.group_of(key), 1);
        self.touch_gang(key);
        if self.is_command(self.gangs[key].members[0]) {
            self.dispatch(&self.gangs[key].members.clone());
        }
    }

    fn dequeue_gang(&mut self, key: GangKey) {
        self.ready.remove_gang(key, &self.gangs[key], &self.tasks);
        self.groups.count_waiting(self.group_of(key), -1);
        self.touch_gang(key);
    }

    fn group_of(&self, gang: GangKey) -> Option<GroupKey> {
        self.tasks[self.gangs[gang].members[0]].needs.group()
    }

    /// Hands commands to the allocator, unless one of them could never run.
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
        if let Some(commands) = keys.iter().map(describe).collect() {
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
        if self.tasks.is_live(key) {
            self.give_up(key, Outcome::Cancelled);
        }
    }

    /// Ends a task and its gang. One that runs ends as cancelled, once it has stopped.
    fn give_up(&mut self, key: TaskKey, outcome: Outcome) {
        if let Some(gang) = self.tasks[key].gang {
            return self.end_gang(gang, outcome);
        }
        self.stop(key, StopCause::Cancelled);
        if !self.attempts.is_running(key) {
            self.end(key, outcome);
        }
    }

    /// Ends a task that is in no line, and none of whose attempts counts.
    fn end(&mut self, key: TaskKey, outcome: Outcome) {
        if let Some((peers, stragglers)) = self.peers(key).zip(self.stragglers.as_mut()) {
            stragglers.end_task(peers);
        }
        self.commands.remove(key);
        let (task, group, is_repeat) =
            (self.tasks[key].id, self.tasks[key].needs.group(), self.graph.has_succeeded(key));
        // To cancel the remaking of an output does not undo the task's success.
        let counted =
            if is_repeat && outcome == Outcome::Cancelled { &Outcome::Succeeded } else { &outcome };
        self.tasks.end(key, Some(counted));
        if let Some(group) = group {
            self.groups.end_task(group, key, counted);
            let is_fatal = self.graph.stage_of(key).is_some()
                || (self.groups[group].spec.fail_fast && outcome != Outcome::Cancelled);
            if outcome != Outcome::Succeeded {
                self.groups.set_fate(group, outcome.clone());
                self.doomed.extend(is_fatal.then(|| (group, outcome.clone())));
            }
        }
        self.forget_if_over(key);
        if !is_repeat {
            self.notify(TaskNotice::Ended {
                task,
                outcome,
                group: group.map(|it| self.groups[it].spec.id),
            });
        }
    }

    /// Undoes the end of a task whose output must be made again.
    fn revive(&mut self, key: TaskKey) {
        self.tasks.revive(key);
        self.tasks[key]
            .needs
            .group()
            .into_iter()
            .for_each(|group| self.groups.revive_task(group, key));
        self.expect_end(key);
    }

    /// Drops a task that has ended, unless an attempt or a stage still refers to it.
    #[inline]
    fn forget_if_over(&mut self, key: TaskKey) {
        if self.tasks[key].is_ended
            && self.attempts.of(key).next().is_none()
            && self.graph.stage_of(key).is_none()
        {
            self.tasks.forget(key);
        }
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
        self.tasks.mark(self.gangs[key].members[0]);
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
        self.tasks.mark(self.gangs[key].members[0]);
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
        self.report(now, attempt, AttemptEnd::Succeeded);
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
            let (worker, group) =
                (self.workers[running.worker].id, self.tasks[running.task].needs.group());
            self.hold(now, worker, key)?;
            group.into_iter().for_each(|group| self.groups.note_data(group, worker, Some(key)));
        }
        self.succeeded(now, attempt);
        Ok(())
    }

    /// Reports that an attempt failed.
    pub fn failed(&mut self, now: Time, attempt: AttemptId, failure: Failure) {
        self.report(now, attempt, AttemptEnd::Failed(failure));
    }

    /// Confirms that an attempt has stopped, as any other report of its end does too. If it was not
    /// told to stop, this is a [free](Failure::free) failure.
    pub fn stopped(&mut self, now: Time, attempt: AttemptId) {
        self.report(now, attempt, AttemptEnd::Stopped);
    }

    fn find_attempt(&self, id: AttemptId) -> Option<AttemptKey> {
        let by_task = || {
            self.attempts.of(self.tasks.find(id.task())?).find(|&key| self.attempts[key].id == id)
        };
        self.attempts.by_hint(id).or_else(by_task)
    }

    /// Reports how an attempt ended, and says whether that counted. It does not if the report is
    /// late or repeated, or if the attempt was told to stop: the caller must then discard its result.
    pub fn report(&mut self, now: Time, attempt: AttemptId, end: AttemptEnd) -> bool {
        self.now.advance(now);
        let Some(key) = self.find_attempt(attempt) else { return false };
        prefetch::for_end(self, key);
        // An earlier life of the caller may have polled the start after it had saved.
        if self.attempts[key].phase == Phase::Unannounced {
            self.announce(key);
        }
        let Attempt { task, worker, phase, .. } = self.attempts[key];
        if self.is_command(task) {
            self.order(Order::StopWorker(self.workers[worker].id));
        }
        match end {
            AttemptEnd::Succeeded => self.settle(key, Ending::Succeeded),
            AttemptEnd::Stopped => {
                self.settle(key, Ending::Stopped(Failure::free("stopped by the caller")))
            }
            AttemptEnd::Declined => self.decline(key),
            AttemptEnd::Failed(failure) => {
                let is_heard = !self.workers[worker].has_notice()
                    && !matches!(phase, SUPERSEDED | Phase::Stopping(StopCause::Cancelled));
                if let (FailureKind::CausedBy(other), true) = (failure.kind(), is_heard) {
                    self.lose_data(other, attempt.stamp());
                }
                self.settle(key, Ending::Failed(failure));
            }
        }
        queries::follow_up(self);
        !matches!(phase, Phase::Stopping(_))
    }

    /// Says what `fraction` of its work an attempt has done, from 0 to 1. Only
    /// [speculation](super::Speculation) uses it, to find a straggler early and to leave alone an
    /// attempt that will soon end. A late report, or a fraction out of range, is ignored.
    pub fn report_progress(&mut self, now: Time, attempt: AttemptId, fraction: f64) {
        let now = self.now.advance(now);
        let key = self.find_attempt(attempt).filter(|_| fraction > 0.0 && fraction <= 1.0);
        if let Some((key, stragglers)) = key.zip(self.stragglers.as_mut()) {
            self.pools.touch(self.attempts[key].worker.pool);
            stragglers.report(now, key, fraction);
        }
    }

    /// Takes back an attempt that its worker did not take.
    fn decline(&mut self, key: AttemptKey) {
        let Attempt { task, worker, phase, .. } = self.attempts[key];
        if matches!(phase, Phase::Stopping(_)) || self.tasks[task].gang.is_some() {
            return self.settle(key, Ending::Withdrawn);
        }
        let site = Site { worker: self.workers[worker].id, host: None };
        let is_again = self.tasks[task].needs.failed_on().contains(&site);
        self.vacate(key);
        if !is_again {
            self.tasks.avoid(task, site);
        }
        match self.attempts.is_running(task) {
            true => {}
            false if is_again => self.backoffs.set(task, Some(self.now + DECLINE_PAUSE)),
            false => self.enqueue(task),
        }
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
            queries::follow_up(self);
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
        if let Some(key) =
            self.tasks.find(task).filter(|&key| self.is_command(key) && self.tasks.is_live(key))
        {
            self.give_up(key, Outcome::Failed(TaskError::Fatal { task, message: bounded(why) }));
            queries::follow_up(self);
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
        self.tasks.mark(task);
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
        self.groups.count_slots(entry.needs.group(), self.attempts[key].seat.slots, true);
        self.watch(key);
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
            is_copy: self.attempts.live_of(attempt.task).nth(1).is_some(),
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
            self.stop_attempt(key, cause);
        }
    }

    fn stop_attempt(&mut self, key: AttemptKey, cause: StopCause) {
        let Attempt { id, task, worker, phase, .. } = self.attempts[key];
        match phase {
            Phase::Unannounced => return self.vacate(key),
            Phase::Stopping(_) if cause != StopCause::Superseded => return,
            Phase::Stopping(_) => {}
            _ if self.is_command(task) => self.order(Order::StopWorker(self.workers[worker].id)),
            _ => self.actions.push_back(Unpolled::Stop(key, id)),
        }
        self.tasks.mark(task);
        self.attempts.begin_stop(key, cause, self.now + self.config.stop_timeout());
        self.unwatch(key);
    }

    #[inline]
    fn unwatch(&mut self, key: AttemptKey) {
        if !self.stalled.is_empty() {
            self.stalled.remove(&key);
        }
        if let Some(stragglers) = &mut self.stragglers {
            stragglers.end(self.now, key);
            self.pools.touch(self.attempts[key].worker.pool);
        }
    }

    /// Ends an attempt, and frees what it holds.
    fn vacate(&mut self, key: AttemptKey) {
        self.unwatch(key);
        let Attempt { task, worker, seat, .. } = self.attempts.end(key);
        self.tasks.mark(task);
        self.groups.count_slots(self.tasks[task].needs.group(), seat.slots, false);
        self.pools.touch_held_back();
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
        if let (Some(stragglers), Ending::Succeeded) = (&mut self.stragglers, &ending) {
            stragglers.succeed(self.now, key);
        }
        self.vacate(key);
        let failure = match (phase, ending) {
            (SUPERSEDED, _) => return self.forget_if_over(task),
            (Phase::Stopping(StopCause::Cancelled), _) if self.attempts.is_running(task) => return,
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
                    None => self.succeed(task, site.worker),
                };
            }
        };
        let setback = failure.map(|failure| Setback { attempt, site, began, failure });
        match (gang, setback) {
            (None, setback) => self.retry(task, setback),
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

    /// Ends a task that is in no gang with the first attempt that succeeds.
    fn succeed(&mut self, task: TaskKey, worker: WorkerId) {
        if self.attempts.is_running(task) {
            self.stop(task, StopCause::Superseded);
        }
        let is_staged = self.graph.stage_of(task).is_some();
        self.end(task, Outcome::Succeeded);
        if is_staged {
            queries::keep_output(self, task, worker);
        }
    }

    /// Charges a task that is in no gang for an attempt, and has it run again unless another still runs.
    fn retry(&mut self, task: TaskKey, setback: Option<Setback>) {
        let has_another = self.attempts.is_running(task);
        match setback.map(|setback| self.charge(task, setback)) {
            Some(Err(error)) if !has_another || matches!(error, TaskError::Fatal { .. }) => {
                self.stop(task, StopCause::Superseded);
                self.end(task, Outcome::Failed(error));
            }
            _ if has_another => {}
            Some(Ok(until)) if until > self.now => self.backoffs.set(task, Some(until)),
            _ => self.enqueue(task),
        }
    }

    /// Whether a reader failed for want of an input, which is its producer's affair.
    fn lacked_input(&self, task: TaskKey, attempt: AttemptId, kind: FailureKind) -> bool {
        let is_made_again =
            || self.graph.stage_of(task).is_some() && self.graph.has_lost_since(attempt.stamp());
        kind != FailureKind::Fatal
            && (self.graph.is_blocked(task)
                || (matches!(kind, FailureKind::CausedBy(_)) && is_made_again()))
    }

    fn blame_gang(&mut self, key: GangKey, setback: Setback) {
        self.tasks.mark(self.gangs[key].members[0]);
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
        let lacked_input = self.lacked_input(payer, attempt, failure.kind());
        let failure = if lacked_input { Failure::free(failure.message()) } else { failure };
        let host = self.host_name(site.host);
        self.notify(TaskNotice::AttemptFailed {
            attempt,
            worker: site.worker,
            host,
            failure: failure.clone(),
        });
        match (failure.kind(), self.tasks.find(attempt.task())) {
            (kind, _) if !self.config.retries && !lacked_input && kind != FailureKind::Fatal => {
                let (task, counted) = (attempt.task(), kind == FailureKind::Counted);
                return Err(TaskError::NotRetried {
                    task,
                    counted,
                    message: failure.message().into(),
                });
            }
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
                if self.workers[at].is_resized { slots } else { self.workers[at].slots },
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
        if self.pools[pool].is_removed {
            self.set_drain(now, id, DrainReason::Retired, true);
        }
        Ok(())
    }

    /// Changes how many slots a worker has. Attempts beyond a lower number go on. An unknown worker is ignored.
    ///
    /// # Errors
    /// `slots` is zero. [Drain](Self::drain_worker) a worker to give it nothing.
    pub fn set_worker_slots(
        &mut self,
        now: Time,
        worker: WorkerId,
        slots: u32,
    ) -> Result<(), Error> {
        WorkerSpec::new(worker).with_slots(slots).check()?;
        self.now.advance(now);
        if let Some(at) = self.workers.find(worker) {
            self.workers[at.pool].resize(at.key, slots);
            self.pools.touch(at.pool);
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

    /// Puts `host` in `rack`, or in none. Tasks whose wait for a host is over may keep the racks
    /// that their hosts had then. A host that no task or worker names is forgotten in time, but not
    /// while it has a rack.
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
        self.lost_hosts.remove(&host);
        self.now.advance(now);
        for pool in self.pools.keys() {
            for key in self.workers[pool].usable(Scope::Host(host)).clone().iter() {
                self.relocate(WorkerRef { pool, key }, host);
            }
        }
        Ok(())
    }

    /// Says whether a host has left the cluster. An unknown one is ignored.
    pub(crate) fn set_host_lost(&mut self, host: &HostName, is_lost: bool) {
        if let Some(host) = self.topology.host_id(host) {
            if is_lost {
                self.lost_hosts.insert(host)
            } else {
                self.lost_hosts.remove(&host)
            };
        }
    }

    /// Counts every known host as lost, for a restore that then names those that are not.
    pub(crate) fn assume_hosts_lost(&mut self) {
        self.lost_hosts.extend(self.topology.hosts().map(|(host, _)| host));
    }

    /// Starts nothing more on a worker. It is released once it runs nothing and holds nothing.
    /// Whatever fails or is lost there from now on costs its task nothing, unless it is fatal.
    pub fn drain_worker(&mut self, now: Time, worker: WorkerId) {
        self.set_drain(now, worker, DrainReason::Requested, true);
    }

    /// Drains a worker that will be taken away at `deadline`. With [speculation](super::Speculation),
    /// each of its attempts that is not expected to end by then gets a copy.
    pub fn warn_worker(&mut self, now: Time, worker: WorkerId, deadline: Time) {
        self.drain_worker(now, worker);
        self.set_doom(worker, Some(deadline));
    }

    /// Undoes [`drain_worker`](Self::drain_worker) and [`warn_worker`](Self::warn_worker), unless
    /// the worker has been released.
    pub fn resume_worker(&mut self, now: Time, worker: WorkerId) {
        self.set_drain(now, worker, DrainReason::Requested, false);
        self.set_doom(worker, None);
    }

    /// Says when a worker that drains will go, or with `None` that it stays.
    pub(crate) fn set_doom(&mut self, worker: WorkerId, deadline: Option<Time>) {
        if let Some((at, stragglers)) = self.workers.find(worker).zip(self.stragglers.as_mut()) {
            self.workers[at]
                .attempts
                .iter()
                .for_each(|&key| stragglers.set_doom(self.now, key, deadline));
            self.pools.touch(at.pool);
        }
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

    /// Reports that a worker is gone. Its holds are reported lost, and its attempts fail. That
    /// costs a task nothing if the worker was drained, preempted or released. It costs an attempt
    /// if the worker crashed or passed a limit while it ran only that task. Otherwise it is a
    /// [loss](crate::task::FailureKind::Lost), which costs no attempt. Tasks that were on the
    /// worker when it crashed are retried on separate workers.
    pub fn remove_worker(&mut self, now: Time, worker: WorkerId, exit: &Exit) {
        self.now.advance(now);
        let at = self.workers.find(worker);
        if let Some(at) = at {
            self.retire(at);
            self.lose_data(worker, END_OF_ATTEMPTS);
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
        queries::follow_up(self);
    }

    /// What a worker's exit means for its attempts. After a crash their tasks are suspects.
    fn weigh_exit(&mut self, at: WorkerRef, exit: &Exit) -> Ending {
        let worker = &self.workers[at];
        let begun = worker
            .attempts
            .iter()
            .map(|&key| &self.attempts[key])
            .filter(|it| !matches!(it.phase, Phase::Unannounced | SUPERSEDED));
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
                // Its attempt elsewhere has lived through the same work, and keeps the seat that it has.
                _ if self.attempts.of(task).any(|key| self.attempts[key].worker != at) => {}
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
        self.hold_expiries.set(key.into(), None);
        for at in self.workers.holders(key) {
            self.workers.drop_hold(at, key);
            self.pools.touch(at.pool);
        }
    }

    /// [Releases](Self::release_hold) `key` after `wait`, for data that a client may never come for.
    /// Calling it again moves that time. A key that no worker holds is ignored.
    pub fn release_hold_after(&mut self, now: Time, key: &str, wait: Duration) {
        let now = self.now.advance(now);
        self.hold_expiries
            .set(key.into(), (!self.workers.holders(key).is_empty()).then(|| now + wait));
    }

    /// Gives up a profile: it takes no more tasks, wants no workers, and those that it has are
    /// released once they hold nothing. [`set_scaling`](Self::set_scaling) brings it back.
    ///
    /// # Errors
    /// The profile is unknown, or has a task that has not ended or that a stage may need again.
    pub fn remove_profile(&mut self, now: Time, profile: ProfileId) -> Result<(), Error> {
        let pool = self
            .pools
            .find(profile, PoolKind::Workers)
            .ok_or_else(|| Error::unknown("profile", profile))?;
        if self.tasks.iter().any(|(_, task)| self.pools[task.pool].profile() == profile) {
            return Err(Error::conflict("profile", profile, "still has tasks"));
        }
        self.now.advance(now);
        if let Some(scaling) = &mut self.pools.touch(pool).scaling {
            scaling.scaler_mut().set_config(ScalingConfig::fixed(0))?;
        }
        self.pools[pool].is_removed = true;
        for key in Vec::from_iter(self.workers[pool].iter().map(|(key, _)| key)) {
            self.retire(WorkerRef { pool, key });
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn is_removed(&self, profile: ProfileId) -> bool {
        self.pools.find(profile, PoolKind::Workers).is_some_and(|pool| self.pools[pool].is_removed)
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
        self.pools[pool].is_removed = false;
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

    #[inline]
    fn clear_idle(&mut self, at: WorkerRef) {
        if let Some(scaling) = &mut self.pools[at.pool].scaling {
            scaling.scaler_mut().clear_idle(self.workers[at].id);
        }
    }

    /// Loses what `worker` has held since before a moment. Later data may be sound.
    fn lose_data(&mut self, worker: WorkerId, before: Stamp) {
        let Some(at) = self.workers.find(worker) else { return };
        let older = self.workers.holds_of(worker).filter(|(_, stamp)| **stamp < before);
        let keys = Vec::from_iter(older.map(|(key, _)| key.to_string()));
        self.graph.outputs_on(worker).for_each(|task| self.tasks.mark(task));
        let lost = self.graph.lose(worker, before, self.attempts.stamp());
        if self.config.data_loss_actions && !(keys.is_empty() && lost.is_empty()) {
            let outputs = lost.iter().map(|&task| self.tasks[task].id).collect();
            self.losses.push_back(DataLoss { worker, keys: keys.clone(), outputs });
        }
        if !keys.is_empty() {
            keys.iter().for_each(|key| self.workers.drop_hold(at, key));
            self.pools.touch(at.pool);
            self.notify(TaskNotice::HoldsLost { worker, keys });
        }
        if !self.workers[at].has_notice() {
            queries::charge_losses(self, worker, &lost);
        }
        queries::count_outputs(self, worker);
        queries::follow_up(self);
    }

    // The step: review, bind, scale.

    /// Decides what follows from the inputs so far and from the time.
    pub fn step(&mut self, now: Time) {
        let now = self.now.advance(now);
        if past_hosts::are_many(self) {
            past_hosts::forget(self);
        }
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
        while let Some(key) = self.hold_expiries.pop_due(now) {
            self.release_hold(now, &key);
        }
        while let Some(key) = self.groups.pop_due(now) {
            let (group, workers) = (self.groups[key].spec.id, queries::release(self, key));
            self.notify(TaskNotice::GroupReleased { group, workers });
        }
        while let Some(pool) = self.stragglers.as_mut().and_then(|it| it.pop_due(now)) {
            self.pools.touch(pool);
        }
        queries::follow_up(self);
        self.pools.touch_due(now);
        // Each start or drain may change what else can happen, so go round until nothing does.
        while !self.pools.is_settled() {
            let round = self.pools.take_dirty();
            round.iter().for_each(|&pool| self.review(pool));
            self.bind(&round);
            queries::follow_up(self);
            for pool in round {
                if self.pools[pool].is_dirty() {
                    continue;
                }
                self.groups.count_loose();
                if !self.stalled.is_empty() {
                    queries::give_way(self, pool);
                }
                let copies = copies::bind(self, pool);
                if !self.pools[pool].is_dirty() {
                    self.scale(pool, copies);
                    self.set_wake(pool);
                }
            }
        }
        self.ready.drop_lapsed_deadlines();
    }

    /// Before each binding: what can run nowhere, whose locality clock starts, and who reserves.
    fn review(&mut self, pool: PoolKey) {
        self.ready.unpark(pool, self.workers[pool].free_slots(), &self.tasks);
        let (fleet, supplier) = (&self.workers[pool], &self.pools[pool]);
        let is_served = |size: &Needs| supplier.supply().serves(size, fleet);
        for queue in self.ready[pool].queues_mut().begin_review(fleet.epoch(), self.now, is_served)
        {
            self.review_queue(pool, queue);
            let wished = wished_worker(&self.workers, pool, self.ready[pool].queues().get(queue).0);
            let has_room =
                wished.is_some_and(|key| self.workers[pool].open(Scope::Everywhere).contains(key));
            self.ready.note_reviewed(pool, queue, has_room);
        }
        while self.workers[pool].free_slots() > 0
            && let Some(widening) = self.ready.pop_unclocked(pool, self.now)
        {
            self.widen(widening);
        }
        self.next_gang(pool);
        let new =
            reserving::claim(self, pool).filter(|&(from, _)| from <= self.now).map(|(_, new)| new);
        let old = std::mem::replace(&mut self.pools[pool].reservation, new);
        if old.is_some_and(|old| {
            self.pools[pool].reservation.as_ref().is_none_or(|new| !new.keeps_the_same(&old))
        }) {
            self.workers[pool].offer_again();
        }
    }

    fn review_queue(&mut self, pool: PoolKey, queue: QueueKey) {
        let (now, lines) = (self.now, self.ready.lines(pool, queue));
        let wished = wished_worker(&self.workers, pool, lines.needs);
        if lines.queue.outlook.review_queue(
            now,
            lines.needs,
            (&self.workers[pool], wished),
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
            if self.tasks.is_live(key)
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
        self.ready.widen(widening, reach, task);
    }

    /// The first gang in a pool's line that its workers could hold. Those before it are given
    /// deadlines, or failed at them.
    #[inline(always)]
    fn next_gang(&mut self, pool: PoolKey) -> Option<Position<GangKey>> {
        if self.ready[pool].gangs().is_empty() { None } else { self.review_gangs(pool) }
    }

    #[inline(never)]
    fn review_gangs(&mut self, pool: PoolKey) -> Option<Position<GangKey>> {
        let mut after = self.check_short_gangs(pool).map_or(Bound::Unbounded, Bound::Excluded);
        let mut all_are_short = true;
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
            all_are_short =
                all_are_short && deadline == Time::MAX && self.note_short_gang(pool, position);
            after = Bound::Excluded(position);
        }
    }

    /// The last of a pool's first gangs that are known to be short, if that still holds.
    fn check_short_gangs(&mut self, pool: PoolKey) -> Option<Position<GangKey>> {
        let space = space(&self.workers, &self.pools, &self.config, pool);
        let have = space.supply();
        let is_patient = self.pools[pool].supply().is_patient(space.fleet, &self.config);
        let short = self.ready[pool].short_gangs_mut();
        short.take_if(|it| !is_patient || have >= it.least_need);
        short.map(|it| it.last)
    }

    /// Adds the next gang to a pool's short ones, and says whether it is one.
    fn note_short_gang(&mut self, pool: PoolKey, last: Position<GangKey>) -> bool {
        let (space, parts) =
            (space(&self.workers, &self.pools, &self.config, pool), &self.gangs[last.who()].parts);
        let need = space.need(&parts[&pool]);
        // A gang of several pools must be looked at when any of them changes.
        let is_short =
            parts.len() == 1 && space.supply() < need && !self.pools[pool].has_commands();
        let short = self.ready[pool].short_gangs_mut();
        if is_short {
            *short = Some(ShortGangs {
                last,
                least_need: short.map_or(need, |it| it.least_need.min(need)),
            });
        }
        is_short
    }

    fn review_gang(&mut self, key: GangKey) -> Option<&Outlook> {
        let pools = || self.gangs[key].parts.keys().copied();
        let epoch = pools().map(|pool| self.workers[pool].epoch()).sum();
        if !self.ready.gang(key)?.outlook.is_as_of(epoch) {
            let (progress, obstacle) = review::gang_obstacle(self, key);
            let outlook = &mut self.ready.gang_mut(key)?.outlook;
            let before = outlook.deadline();
            outlook.review_gang(epoch, progress, obstacle);
            if outlook.deadline() != before {
                self.touch_gang(key);
            }
        }
        Some(&self.ready.gang(key)?.outlook)
    }

    fn collects(&self, pool: PoolKey) -> bool {
        !self.config.reuse() && self.pools[pool].scaling.is_some()
    }

    /// Starts all that can start in `pools`.
    fn bind(&mut self, pools: &[PoolKey]) {
        let (mut turns, mut freed) = (std::mem::take(&mut self.turns), SmallVec::<[_; 2]>::new());
        for &pool in pools {
            let workers = self.workers[pool].take_freed();
            if self.workers[pool].free_slots() == 0 {
                continue;
            }
            let ids = workers.iter().map(|key| self.workers[pool][key].id);
            self.ready[pool].queues_mut().wake_for(ids);
            let gang = self.next_gang(pool).map(|gang| Turn::new(gang, pool, Claimant::Gangs));
            if self.groups.are_in_use() {
                sharing::bind(self, pool, gang, &workers);
                continue;
            }
            turns.add(gang);
            self.ready[pool].queues_mut().wake_impatient(None, self.workers[pool].free_slots());
            for queue in self.ready[pool].queues().awake_keys() {
                let room = (&self.workers[pool], &workers);
                self.ready.lines(pool, queue).add_turns(room, &self.tasks, &mut turns);
            }
            freed.push((pool, workers));
        }
        freed.sort_unstable_by_key(|(pool, _)| *pool);
        let mut with_room = freed.len();
        while with_room > 0
            && let Some(turn) = turns.pop()
        {
            if self.workers[turn.pool].free_slots() > 0 {
                let (_, freed) = &freed[freed.partition_point(|(pool, _)| *pool < turn.pool)];
                self.serve(turn, usize::MAX, &mut turns, freed);
                with_room -= usize::from(self.workers[turn.pool].free_slots() == 0);
            }
        }
        turns.clear();
        self.turns = turns;
    }

    /// Starts a gang or up to `most` tasks in one turn, and adds the turns that follow from it.
    fn serve(&mut self, turn: Turn, most: usize, turns: &mut Turns, freed: &WorkerSet) {
        match turn.claimant {
            Claimant::Tasks(queue, host @ Scope::Host(_)) => {
                match turns.has_host_line_like(&turn) {
                    true => self.serve_hosts(turn, queue, most, turns),
                    false => turns.add(self.serve_host(turn, queue, host, most)),
                }
            }
            Claimant::Wider(queue) => {
                let (room, hosts) =
                    ((&self.workers[turn.pool], freed), (&self.tasks, &self.topology));
                self.ready.lines(turn.pool, queue).add_wider_turns(turn, room, hosts, turns);
            }
            Claimant::Tasks(queue, scope) => turns.add(self.serve_line(turn, queue, scope, freed)),
            Claimant::Newcomers(queue) => {
                let space = space(&self.workers, &self.pools, &self.config, turn.pool);
                let lines = self.ready.lines(turn.pool, queue);
                let pairs = self.matcher.propose_all(lines, turn.rank, space, &self.tasks);
                self.start_all(turn.pool, &pairs[..most.min(pairs.len())]);
                let (mut lines, fleet) =
                    (self.ready.lines(turn.pool, queue), &self.workers[turn.pool]);
                lines.add_line_turns((fleet, freed), &self.tasks, turns);
            }
            Claimant::Gangs => turns.add(self.serve_gangs(turn)),
        }
    }

    /// Whether some worker of a pool has room for a task with `needs`.
    fn has_room_for(&self, pool: PoolKey, needs: &Needs) -> bool {
        let space = space(&self.workers, &self.pools, &self.config, pool);
        space
            .first_fit(
                space.fleet.open(Scope::Everywhere).iter(),
                Search::single(needs, Avoid::Nothing),
            )
            .is_some()
    }

    /// Starts up to `most` tasks of one rank from a host's line, and returns the line's next turn.
    /// With only one host, as when one task has ended, there is nothing to match.
    fn serve_host(
        &mut self,
        turn: Turn,
        queue: QueueKey,
        host: Scope,
        most: usize,
    ) -> Option<Turn> {
        let (mut from_worker, mut started) = (WorkerKey::new(0), 0);
        while self.workers[turn.pool].free_slots() > 0 {
            let space = space(&self.workers, &self.pools, &self.config, turn.pool);
            let mut lines = self.ready.lines(turn.pool, queue);
            let search = Search::single(lines.needs, lines.queue.outlook.avoid());
            (from_worker, _) =
                space.first_fit(space.fleet.open(host).iter_from(from_worker), search)?;
            let first = lines.first(host)?;
            if first.rank() != turn.rank || started == most {
                return Some(turn.at_rank(first.rank()));
            }
            self.start_waiting(first.who(), from_worker);
            started += 1;
        }
        None
    }

    /// Takes every host line of one queue and rank, and matches their tasks as a whole.
    fn serve_hosts(&mut self, first: Turn, queue: QueueKey, most: usize, turns: &mut Turns) {
        let (pool, (batch, hosts)) = (first.pool, turns.take_host_lines(first));
        let space = space(&self.workers, &self.pools, &self.config, pool);
        let pairs = self.matcher.propose(
            self.ready.lines(pool, queue),
            first.rank,
            &hosts,
            space,
            &self.tasks,
        );
        self.start_all(pool, &pairs[..most.min(pairs.len())]);
        if pairs.len() > most {
            return turns.add(batch);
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
        freed: &WorkerSet,
    ) -> Option<Turn> {
        if self.workers[turn.pool].open(scope).is_empty() {
            return None;
        }
        let mut lines = self.ready.lines(turn.pool, queue);
        let first = lines.first(scope)?;
        if !turn.is_for(first) {
            return Some(turn.led_by(first));
        }
        let space = space(&self.workers, &self.pools, &self.config, turn.pool);
        let (open, search) =
            (space.fleet.open(scope), Search::single(lines.needs, lines.queue.outlook.avoid()));
        if let Some(found) = chosen_worker(
            space,
            wished_worker(&self.workers, turn.pool, lines.needs),
            scope,
            search,
        ) {
            self.start_waiting(first.who(), found?);
            return Some(turn);
        }
        let found = match scope == Scope::Everywhere && lines.queue.is_exhausted() {
            true => space.first_fit(
                freed.iter_from(turn.from_worker).filter(|&key| open.contains(key)),
                search,
            ),
            false => space.first_fit(open.iter_from(turn.from_worker), search),
        };
        if found.is_none() && scope == Scope::Everywhere {
            lines.queue.exhaust();
        }
        let (worker, _) = found?;
        self.start_waiting(first.who(), worker);
        Some(turn.from(worker))
    }

    fn start_all(&mut self, pool: PoolKey, pairs: &[(TaskKey, WorkerKey)]) {
        for batch in pairs.chunks(prefetch::BATCH) {
            prefetch::for_starts(self, pool, batch);
            batch.iter().for_each(|&(task, worker)| self.start_waiting(task, worker));
        }
    }

    fn start_waiting(&mut self, task: TaskKey, worker: WorkerKey) {
        let entry = &self.tasks[task];
        if !self.ready[entry.pool].gangs().is_empty()
            && let Some(gang) = leading_gang(&self.ready, entry.pool, self.collects(entry.pool))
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
    fn scale(&mut self, pool: PoolKey, copies: CopyDemand) {
        for key in self.workers[pool].take_emptied().iter() {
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
        let is_limited = self.groups.have_limits() && !self.pools[pool].has_commands();
        let (groups, rests_end) = (is_limited.then_some(&self.groups), self.pools.rests_end());
        let findings = Findings { groups, copies, rests_end, ..findings };
        let Some(scaling) = &mut self.pools[pool].scaling else { return };
        for key in scaling.decide(self.now, pool, &self.workers, &self.ready[pool], findings) {
            self.retire(WorkerRef { pool, key });
        }
        self.pools.note_rest(pool);
        // The allocator knows where commands would like to run.
        if !self.pools[pool].has_commands()
            && let Some(scaling) = &mut self.pools[pool].scaling
        {
            scaling.schedule_preferences(self.now, &self.workers[pool], &self.ready[pool]);
        }
    }

    /// Finds a settled pool's next deadline.
    fn set_wake(&mut self, pool: PoolKey) {
        let (now, reserves_at) = (self.now, reserving::claim(self, pool).map(|(from, _)| from));
        if self.ready[pool].queues().has_untimed_wishes()
            && self.has_room_for(pool, &Needs::new(1, None))
        {
            self.ready[pool].queues_mut().wake_untimed_wishes();
        }
        let mut wake = earliest([
            reserves_at.filter(|&from| from > now),
            self.ready[pool].queues().poll_timeout(),
        ]);
        let space = space(&self.workers, &self.pools, &self.config, pool);
        for key in self.ready[pool].queues().watched_keys() {
            let Lines { needs, queue, .. } = self.ready.lines(pool, key);
            // A task's wait for a preferred worker, or for a place where it has not failed, starts
            // only when it turns down a free slot.
            if (!needs.failed_on().is_empty() || needs.wish().is_some())
                && queue.outlook.avoids_without_limit()
                && space
                    .first_fit(
                        space.fleet.open(Scope::Everywhere).iter(),
                        Search::single(needs, Avoid::Nothing),
                    )
                    .is_some()
            {
                let patience = if needs.wish().is_some() {
                    self.config.host_wait()
                } else {
                    self.config.shun_wait()
                };
                queue.outlook.limit_avoidance(now + patience);
            }
            wake = earliest([wake, queue.outlook.deadline(), queue.outlook.avoid_until()]);
        }
        let gangs = self.ready.other_gangs_of(pool).map_while(|gang| gang.outlook.deadline()).min();
        let scaling =
            self.pools[pool].scaling.as_ref().and_then(|scaling| scaling.poll_timeout(now));
        self.pools.set_wake(pool, earliest([wake, gangs, scaling]), now);
    }

    // What the caller polls and asks.

    /// The next thing that the caller must do.
    pub fn poll_action(&mut self) -> Option<TaskAction> {
        if let Some(loss) = self.losses.pop_front() {
            return Some(TaskAction::DataLost(loss));
        }
        loop {
            if self.actions.len() % prefetch::BATCH == prefetch::BATCH - 1 {
                prefetch::for_actions(self);
            }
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
            self.lose_data(worker, END_OF_ATTEMPTS);
            self.workers.forget(worker);
        }
        stands
    }

    /// The next scaled profile whose target or preferences have changed. Carry out the
    /// [actions](Self::poll_action) first, since the target no longer counts released workers.
    pub fn poll_scaling(&mut self) -> Option<ScalingUpdate> {
        let (pool, (target, count)) = self.pools.find_news(|key, pool| {
            pool.scaling.as_mut()?.poll(self.now, &self.workers[key], &self.ready[key])
        })?;
        let preferences = count.map(|count| {
            let first =
                self.ready.first_tasks(pool, count, |gang| &self.gangs[gang].members, &self.tasks);
            let copies = self.pools[pool].scaling.iter().flat_map(|it| it.copy_hosts());
            let wishes = first
                .into_iter()
                .map(|task| self.tasks[task].wanted_hosts().collect::<Hosts>())
                .chain(copies.cloned());
            let hosts = wishes.map(|hosts| hosts.into_iter().map(|host| self.topology.name(host)));
            Preferences::replicas(hosts).unplaced()
        });
        let (profile, of_commands) = (self.pools[pool].profile(), self.pools[pool].has_commands());
        Some(ScalingUpdate { profile, target, preferences, of_commands })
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

    /// Whether it has a notice or an order to be polled.
    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        !self.notices.is_empty() || self.orders.as_ref().is_some_and(|orders| !orders.is_empty())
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
            self.hold_expiries.next(),
            self.groups.poll_timeout(),
            self.stragglers.as_ref().and_then(Stragglers::poll_timeout),
        ])
        .map(|at| at.max(self.now))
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

    #[inline]
    fn notify(&mut self, notice: TaskNotice) {
        self.notices.push(notice);
        // One step can give each task a few notices, and each worker one.
        self.notices.trim(4 * self.tasks.most() + self.workers.most());
    }

    #[inline]
    fn host_name(&self, host: Option<HostId>) -> Option<HostName> {
        host.map(|host| self.topology.name(host).clone())
    }
}

/// Refuses what only a task of a stage may have, and a wish for a worker unless it is allowed.
#[inline]
fn check_unstaged(task: &Task, is_wish_allowed: bool) -> Result<(), Error> {
    if task.inputs.is_some() {
        Err(Error::invalid("task", task.id, "has inputs, so it must be submitted in a stage"))
    } else if task.wish.is_some() && !is_wish_allowed {
        Err(Error::invalid(
            "task",
            task.id,
            "is a command or in a gang, so it cannot name a worker",
        ))
    } else {
        Ok(())
    }
}

/// The worker that tasks with `needs` want, if it is in `pool`.
#[inline]
fn wished_worker(workers: &Workers, pool: PoolKey, needs: &Needs) -> Option<WorkerKey> {
    workers.find(needs.wish()?.worker).filter(|at| at.pool == pool).map(|at| at.key)
}

/// The worker that a task's preferred worker or the `spread` setting picks. `Some(None)` means that
/// the task must wait, and `None` that neither rule applies.
#[inline]
fn chosen_worker(
    space: Space<'_>,
    wished: Option<WorkerKey>,
    scope: Scope,
    search: Search<'_>,
) -> Option<Option<WorkerKey>> {
    let open = space.fleet.open(scope);
    let wished = wished.filter(|key| open.contains(*key) && space.room(*key, search) > 0);
    if search
        .needs
        .wish()
        .is_some_and(|wish| wished.is_some() || wish.is_required || search.avoid != Avoid::Nothing)
    {
        return Some(wished);
    }
    let roomiest = space.fleet.roomiest()?.filter(|&key| open.contains(key));
    Some(space.first_fit(roomiest, search).map(|(worker, _)| worker))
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
