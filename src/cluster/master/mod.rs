//! The job master: nodes on one side, a queue of jobs on the other.

mod audit;
mod cluster;
mod config;
mod demand;
mod drivers;
mod ids;
mod job;
mod jobs;
mod membership;
mod messages;
mod nodes;
mod notice;
mod orders;
mod progress;
mod restore;
mod roster;
mod run_times;
mod snapshot;
mod spec;
mod status;
mod stored;
mod timers;
pub(crate) mod wire;

use std::time::Duration;

pub use config::{JobMasterConfig, JobPolicies};
pub use ids::{ExecutorId, JobId};
pub use messages::{EndedJob, Executor, ExecutorState, JobAction, JobEnd, JobUpdate};
pub use notice::JobNotice;
pub use snapshot::JobMasterSnapshot;
pub use spec::{ExecutorSpec, JobSpec};
pub use status::{JobMasterMetrics, JobStatus};
pub use wire::{DriverMessage, DriverReply, NodeMessage};

use self::cluster::Cluster;
use self::ids::Serial;
use self::jobs::Jobs;
use self::timers::Timer;
use super::scheduler::{Decision, Scheduler, Tenancy};
use super::{Inventory, Node};
use crate::device::Device;
use crate::failure::FailureTracker;
use crate::model::{Error, Exit, ExitCause, NodeId, ProfileId, Time, earliest};

/// Gives jobs executors on the nodes that register with it.
///
/// Report what happens, then call [`poll_action`](Self::poll_action) until it has nothing more,
/// and again at [`poll_timeout`](Self::poll_timeout). Repeated and late reports are harmless.
///
/// ```
/// use wharfinger::cluster::{ExecutorSpec, JobAction, JobMaster, JobSpec, Node};
/// use wharfinger::{Resources, Time};
///
/// let (now, cores) = (Time::ZERO, |n| Resources::new().with_cores(n));
/// let mut master = JobMaster::default();
/// master.register_node(now, Node::new("w1", cores(8)))?;
/// master.register_node(now, Node::new("w2", cores(8)))?;
/// let job = master.submit(now, JobSpec::new("etl", ExecutorSpec::new(cores(4))).with_max_cores(12))?;
///
/// while let Some(action) = master.poll_action(now) {
///     if let JobAction::Launch(executor) = action {
///         master.executor_started(now, executor.id());
///     }
/// }
/// assert_eq!(master.executors(job).len(), 3);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug)]
pub struct JobMaster {
    cluster: Cluster,
    jobs: Jobs,
    submitted: u32,
    /// Whether the placement is the caller's, and not the one that the settings name.
    has_own_placement: bool,
}

impl Default for JobMaster {
    /// The default settings and policies, in incarnation 1.
    fn default() -> Self {
        Self::new(JobMasterConfig::new(), JobPolicies::new(), 1).expect("the defaults are sound")
    }
}

impl JobMaster {
    /// A master with no nodes and no jobs. Give each run of the master a higher `incarnation`, and
    /// no id is ever issued twice.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn new(
        config: JobMasterConfig,
        policies: JobPolicies,
        incarnation: u32,
    ) -> Result<Self, Error> {
        let jobs = Jobs::new(config.check()?, policies.trackers);
        let has_own_placement = policies.placement.is_some();
        let placement = policies.placement.unwrap_or_else(|| config.placement.policy());
        let scheduler = Scheduler::new(config.rules(), placement)?;
        Ok(Self {
            cluster: Cluster::new(config, incarnation, scheduler),
            jobs,
            submitted: 0,
            has_own_placement,
        })
    }

    /// Carries on from `snapshot`, on a clock of any origin.
    ///
    /// Each node is [queried](JobAction::Query), and gets no executors until it has reported its
    /// own. One that does not within the node timeout is lost. Each job is told what it has, and
    /// unconfirmed kills are sent again.
    ///
    /// # Errors
    /// The snapshot is damaged or was saved with other policies, `incarnation` is below
    /// [the next](JobMasterSnapshot::next_incarnation), a setting is out of range, or the settings
    /// lack a job's queue or topology level.
    pub fn restore(
        snapshot: JobMasterSnapshot,
        config: JobMasterConfig,
        policies: JobPolicies,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        let mut master = Self::new(config, policies, incarnation)?;
        master.cluster.scheduler.advance(now);
        restore::restore(&mut master.cluster, &mut master.jobs, snapshot)?;
        master.audit().map_err(Error::damaged)?;
        Ok(master)
    }

    /// The state to keep across a restart. Executors whose launch has not been polled are left out.
    pub fn save(&self, now: Time) -> JobMasterSnapshot {
        snapshot::save(&self.cluster, &self.jobs, self.cluster.now().advance(now))
    }

    /// Changes the settings while jobs run.
    ///
    /// A queue that is above a new limit keeps what it has. A shorter timeout also cuts the waits
    /// under way. Jobs that are there already keep their failure settings.
    ///
    /// # Errors
    /// A setting is out of range, or a job's queue or topology level would go. Nothing has changed then.
    pub fn reconfigure(&mut self, now: Time, config: JobMasterConfig) -> Result<(), Error> {
        let (tracker, rules) = (config.check()?, config.rules());
        self.jobs.iter().try_for_each(|job| jobs::span(&job.spec, &rules).map(drop))?;
        let cluster = &mut self.cluster;
        cluster.scheduler.advance(now);
        cluster.scheduler.reconfigure(rules)?;
        if config.placement != cluster.config.placement && !self.has_own_placement {
            cluster.scheduler.inventory_mut().placement = config.placement.policy();
        }
        cluster.config = config;
        cluster.trim_history();
        membership::limit_silences(cluster);
        self.jobs.reconfigure(cluster, tracker);
        Ok(())
    }

    /// Adds a node. Registering it again counts as a heartbeat, and has it
    /// [asked](JobAction::Query) for any executors that it should have.
    ///
    /// A node may come back with other resources or devices. The executors that it then has no
    /// room for are lost, at no cost to their jobs.
    ///
    /// # Errors
    /// The description is malformed, or a node on another host has its id.
    pub fn register_node(&mut self, now: Time, node: Node) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        self.trim_notices();
        membership::register(&mut self.cluster, &mut self.jobs, node)
    }

    /// Replaces the description of the node with the same id, and keeps its executors.
    ///
    /// # Errors
    /// The node is unknown, the description is malformed, or its executors would no longer fit.
    pub fn resize_node(&mut self, now: Time, node: Node) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        membership::resize(&mut self.cluster, &mut self.jobs, node)
    }

    /// Notes that a node is alive. After a restore that counts only once it has
    /// [reported its executors](Self::report_executors), and until then it is asked again.
    ///
    /// # Errors
    /// The node is unknown. It must stop its executors and register again.
    pub fn heartbeat(&mut self, now: Time, node: impl Into<NodeId>) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        membership::hear_from(&mut self.cluster, &node.into())
    }

    /// Takes a node's word for which executors it runs. Those that the master does not know are killed.
    ///
    /// So are those that the node lacks. The report may be older than they are, so what they hold
    /// stays theirs until the node confirms the kill. One whose launch may be on its way is left
    /// alone, and the node is asked again once it reports that start.
    ///
    /// # Errors
    /// The node is unknown. It must stop its executors and register again.
    pub fn report_executors(
        &mut self,
        now: Time,
        node: impl Into<NodeId>,
        running: &[ExecutorId],
    ) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        membership::take_report(&mut self.cluster, &mut self.jobs, &node.into(), running)
    }

    /// Gives a node no more executors. Those that it has are warned now, and are killed and
    /// replaced after `grace`. Draining it again can only bring that time forward.
    ///
    /// It stays drained through a reboot, until it is [resumed](Self::resume_node) or
    /// [removed](Self::remove_node).
    ///
    /// # Errors
    /// The node is unknown.
    pub fn drain_node(
        &mut self,
        now: Time,
        node: impl Into<NodeId>,
        grace: Duration,
    ) -> Result<(), Error> {
        let until = self.cluster.scheduler.advance(now) + grace;
        membership::change_drain(&mut self.cluster, &mut self.jobs, &node.into(), |drain| {
            drain.node = Some(drain.node.map_or(until, |earlier| earlier.min(until)));
        })
    }

    /// Ends a node's drain, whether or not the node is there. Its executors that are left stay.
    ///
    /// # Errors
    /// The node is neither known nor drained.
    pub fn resume_node(&mut self, now: Time, node: impl Into<NodeId>) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        membership::change_drain(&mut self.cluster, &mut self.jobs, &node.into(), |drain| {
            drain.node = None
        })
    }

    /// Takes one unhealthy device out of service, as [`drain_node`](Self::drain_node) does a node.
    /// With a `grace` of `Duration::MAX`, the executors that use it keep it.
    ///
    /// # Errors
    /// The node is unknown, or has no device of this name and address.
    pub fn drain_device(
        &mut self,
        now: Time,
        node: impl Into<NodeId>,
        device: &Device,
        grace: Duration,
    ) -> Result<(), Error> {
        let (node, until) = (&node.into(), self.cluster.scheduler.advance(now) + grace);
        let view = self.inventory().node(node).ok_or_else(|| Error::unknown("node", node))?;
        view.pool().position(device.name(), device.address())?;
        membership::change_drain(&mut self.cluster, &mut self.jobs, node, |drain| {
            let earlier = drain
                .devices
                .entry((device.name().into(), device.address().into()))
                .or_insert(until);
            *earlier = until.min(*earlier);
        })
    }

    /// Puts a device back in service.
    ///
    /// # Errors
    /// The node is neither known nor drained.
    pub fn resume_device(
        &mut self,
        now: Time,
        node: impl Into<NodeId>,
        device: &Device,
    ) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        membership::change_drain(&mut self.cluster, &mut self.jobs, &node.into(), |drain| {
            drain.devices.remove(&(device.name().into(), device.address().into()));
        })
    }

    /// Notes that a node has disconnected, without waiting for its timeout. Its executors are lost,
    /// and are replaced elsewhere. What was drained on it still is when it comes back. An unknown
    /// node is ignored.
    pub fn node_lost(&mut self, now: Time, node: impl Into<NodeId>) {
        self.cluster.scheduler.advance(now);
        membership::remove(&mut self.cluster, &mut self.jobs, &node.into());
    }

    /// As [`node_lost`](Self::node_lost), but forgets the node's drains too. Use it for a node that
    /// is given up, or whose id goes to another machine.
    pub fn remove_node(&mut self, now: Time, node: impl Into<NodeId>) {
        let node = &node.into();
        self.node_lost(now, node);
        self.cluster.nodes.change_drain(node, |drain| *drain = Default::default());
    }

    /// Passes a node's message to the method that it is for.
    ///
    /// # Errors
    /// As for that method. The node must then stop its executors and register again.
    pub fn handle_node(&mut self, now: Time, message: NodeMessage) -> Result<(), Error> {
        match message {
            NodeMessage::Register(node) => self.register_node(now, node)?,
            NodeMessage::Heartbeat(node) => self.heartbeat(now, node)?,
            NodeMessage::Running(node, running) => self.report_executors(now, node, &running)?,
            NodeMessage::Started(executor) => self.executor_started(now, executor),
            NodeMessage::Exited(executor, exit) => self.executor_exited(now, executor, exit),
        }
        Ok(())
    }

    /// Queues a job.
    ///
    /// # Errors
    /// The spec is malformed, contradicts itself, or names an unknown queue or topology level.
    pub fn submit(&mut self, now: Time, spec: JobSpec) -> Result<JobId, Error> {
        let spec = spec.checked()?;
        let number = self.submitted.checked_add(1).ok_or_else(|| {
            Error::too_large("job", &spec.name, format_args!("{} jobs an incarnation", u32::MAX))
        })?;
        self.cluster.scheduler.advance(now);
        let id = JobId(Serial { incarnation: self.cluster.incarnation, number });
        let terms = jobs::tenancy(&self.cluster, id, &spec)?;
        let job = self.jobs.make(&mut self.cluster, id, spec, terms, Default::default())?;
        self.trim_notices();
        let (name, queue) = (job.spec.name.clone(), job.spec.queue().into());
        self.cluster.notices.push(JobNotice::Submitted { job: id, name, queue });
        self.jobs.insert(&mut self.cluster, job);
        self.submitted = number;
        Ok(id)
    }

    /// Moves a job, with its executors, to another queue.
    ///
    /// # Errors
    /// The job has ended, it or the queue is unknown, or the queue would pass its limit.
    pub fn set_queue(&mut self, now: Time, job: JobId, queue: &str) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        let (job, scheduler) = (self.jobs.live_mut(job)?, &mut self.cluster.scheduler);
        let terms =
            Tenancy { queue: scheduler.queue(queue)?, ..scheduler.terms(job.tenant).clone() };
        if job.spec.queue() != queue {
            scheduler.set_terms(job.tenant, terms)?;
            job.spec.queue = Some(queue.into());
        }
        Ok(())
    }

    /// Changes a job's priority.
    ///
    /// # Errors
    /// The job is unknown or has ended.
    pub fn set_priority(&mut self, now: Time, job: JobId, priority: i32) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        let (job, scheduler) = (self.jobs.live_mut(job)?, &mut self.cluster.scheduler);
        if job.spec.priority != priority {
            scheduler.set_terms(
                job.tenant,
                Tenancy { priority, ..scheduler.terms(job.tenant).clone() },
            )?;
            job.spec.priority = priority;
        }
        Ok(())
    }

    /// Changes how many executors of `profile` a job may have. Lowering it kills none.
    ///
    /// # Errors
    /// The job has ended, or it or the profile is unknown.
    pub fn set_executor_limit(
        &mut self,
        now: Time,
        job: JobId,
        profile: ProfileId,
        limit: u32,
    ) -> Result<(), Error> {
        let job = self.jobs.live_mut(job)?;
        let kind = job.kind_of(profile).ok_or_else(|| Error::unknown("profile", profile))?;
        job.spec.executors[kind].limit = Some(limit);
        job.kinds.iter_mut().for_each(|kind| kind.judged = false);
        self.cluster.scheduler.advance(now);
        self.cluster.due.insert(job.id);
        Ok(())
    }

    /// Ends a job: its demand is cancelled and its executors are killed.
    pub fn remove_job(&mut self, now: Time, job: JobId) {
        self.cluster.scheduler.advance(now);
        self.jobs.change(&mut self.cluster, job, |cluster, job| cluster.end(job, JobEnd::Removed));
    }

    /// Notes that a job's driver process is alive. From then on the job ends if it is silent for
    /// the [driver timeout](JobMasterConfig::with_driver_timeout).
    ///
    /// # Errors
    /// The job is unknown or has ended.
    pub fn driver_heartbeat(&mut self, now: Time, job: JobId) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        self.jobs.live_mut(job)?;
        self.jobs.change(&mut self.cluster, job, |cluster, job| drivers::expect(cluster, job));
        Ok(())
    }

    /// Notes that a driver, the same or a new one, has connected to a job. It counts as a
    /// heartbeat, and the driver is [told all that the job has](JobUpdate::Restored).
    ///
    /// # Errors
    /// The job is unknown or has ended.
    pub fn attach_driver(&mut self, now: Time, job: JobId) -> Result<(), Error> {
        self.driver_heartbeat(now, job)?;
        self.jobs.change(&mut self.cluster, job, drivers::attach);
        Ok(())
    }

    /// Carries out what the `transport::JobTransport` of a [driven](JobSpec::driven) job has sent.
    /// If the job has ended, its driver is told so again.
    ///
    /// # Errors
    /// The job is unknown or not driven, or a newer driver has attached. Close that connection.
    pub fn handle_driver(
        &mut self,
        now: Time,
        job: JobId,
        message: DriverMessage,
    ) -> Result<(), Error> {
        self.cluster.scheduler.advance(now);
        if let Some(end) = self.end_of(job) {
            self.cluster.actions.push_back(JobAction::Tell(job, JobUpdate::Ended(end)));
            return Ok(());
        }
        let handled = self
            .jobs
            .change(&mut self.cluster, job, |cluster, job| drivers::handle(cluster, job, message));
        handled.unwrap_or_else(|| Err(Error::unknown("job", job)))
    }

    /// Ends a job at once, whose driver has disconnected or died and will not be back.
    pub fn driver_lost(&mut self, now: Time, job: JobId) {
        self.cluster.scheduler.advance(now);
        self.jobs
            .change(&mut self.cluster, job, |cluster, job| cluster.end(job, JobEnd::DriverLost));
    }

    /// Notes that an executor has started.
    pub fn executor_started(&mut self, now: Time, executor: ExecutorId) {
        self.cluster.scheduler.advance(now);
        self.jobs.advance(executor.job, |job| self.cluster.start(job, executor.serial));
    }

    /// Notes that an executor has ended, could not be started, or is confirmed killed.
    pub fn executor_exited(&mut self, now: Time, executor: ExecutorId, exit: Exit) {
        self.cluster.scheduler.advance(now);
        self.jobs.change(&mut self.cluster, executor.job, |cluster, job| {
            cluster.finish(job, executor.serial, exit)
        });
    }

    /// Kills an executor, at no cost to the failure budget. It is replaced unless the job's
    /// [limit](Self::set_executor_limit) has been lowered.
    pub fn kill_executor(&mut self, now: Time, executor: ExecutorId) {
        self.cluster.scheduler.advance(now);
        let serial = executor.serial;
        self.jobs.change(&mut self.cluster, executor.job, |cluster, job| {
            cluster.kill(job, serial, ExitCause::Released)
        });
    }

    /// The next message to deliver. When none is left, it acts on timeouts and serves the queue.
    #[inline]
    pub fn poll_action(&mut self, now: Time) -> Option<JobAction> {
        self.cluster.scheduler.advance(now);
        if let Some(executor) = self.cluster.next_launch.take() {
            return Some(JobAction::Launch(executor));
        }
        self.next_message().or_else(|| {
            self.step();
            self.next_message()
        })
    }

    /// The next thing that the caller may want to know. Notices are not saved.
    ///
    /// The latest 4,096 unread ones are kept, and two more for each job and one for each node. A
    /// caller that reads them all after each other call misses none.
    pub fn poll_notice(&mut self) -> Option<JobNotice> {
        self.cluster.notices.pop_or(JobNotice::Missed)
    }

    /// When [`poll_action`](Self::poll_action) will next have something to do.
    pub fn poll_timeout(&self) -> Option<Time> {
        let Cluster {
            actions,
            announcing,
            next_launch,
            due,
            to_explain,
            nodes,
            timers,
            scheduler,
            ..
        } = &self.cluster;
        let is_drained = actions.is_empty()
            && announcing.is_empty()
            && next_launch.is_none()
            && self.jobs.is_caught_up();
        match is_drained && due.is_empty() && to_explain.is_empty() && !nodes.has_changed() {
            true => earliest([timers.next(), scheduler.poll_timeout()])
                .map(|time| time.max(scheduler.now())),
            false => Some(scheduler.now()),
        }
    }

    /// Whether a job waits, and why. It is `None` for a job that is unknown or has left the history.
    pub fn explain(&mut self, job: JobId) -> Option<JobStatus> {
        match self.jobs.get(job) {
            Some(job) => Some(demand::explain(&mut self.cluster, job)),
            None => self.end_of(job).map(JobStatus::Ended),
        }
    }

    /// What it would take for a job of `spec` to start now: the executors that would be evicted,
    /// which are none if it has room. It is `None` if no eviction would do. Nothing is changed.
    ///
    /// It answers as if both kinds of preemption were on, and takes no account of the jobs that
    /// wait. Of a job that is no gang, it goes by as many executors of its first kind as can be had.
    ///
    /// # Errors
    /// As for [`submit`](Self::submit).
    pub fn victims_for(
        &mut self,
        now: Time,
        spec: &JobSpec,
    ) -> Result<Option<Vec<ExecutorId>>, Error> {
        self.cluster.scheduler.advance(now);
        let (cluster, spec) = (&mut self.cluster, spec.clone().checked()?);
        let id = JobId(Serial { incarnation: cluster.incarnation, number: 0 });
        let terms = jobs::tenancy(cluster, id, &spec)?;
        let job = self.jobs.make(cluster, id, spec, terms.clone(), Default::default())?;
        let ask = (0..job.kinds.len()).find_map(|kind| demand::ask(&job, kind));
        cluster.scheduler.retire(job.tenant);
        let claims =
            ask.map_or(Some(Vec::new()), |ask| cluster.scheduler.victims_for(&terms, &ask));
        let mut victims = claims
            .map(|claims| Vec::from_iter(claims.into_iter().map(|claim| cluster.owner(claim))));
        victims.iter_mut().for_each(|victims| victims.sort_unstable());
        Ok(victims)
    }

    /// How each queue stands, and how many jobs run and wait.
    pub fn metrics(&self) -> JobMasterMetrics {
        let live = || self.jobs.iter().filter(|job| job.end.is_none());
        let running = live().filter(|job| job.held > 0).count();
        let (queues, evictions) = (self.cluster.scheduler.metrics(), self.cluster.evictions);
        JobMasterMetrics { queues, running, waiting: live().count() - running, evictions }
    }

    /// The jobs that have not ended, by priority and then by arrival.
    pub fn jobs(&self) -> Vec<(JobId, &JobSpec)> {
        let mut live: Vec<_> = self.jobs.iter().filter(|job| job.end.is_none()).collect();
        live.sort_unstable_by_key(|job| (std::cmp::Reverse(job.spec.priority), job.id));
        live.into_iter().map(|job| (job.id, &job.spec)).collect()
    }

    /// A job's executors, oldest first.
    pub fn executors(&self, job: JobId) -> Vec<(Executor, ExecutorState)> {
        self.jobs.get(job).map(|job| self.cluster.describe(job)).unwrap_or_default()
    }

    /// A job's failure count and blacklist.
    pub fn failure_tracker(&self, job: JobId) -> Option<&dyn FailureTracker> {
        Some(&*self.jobs.get(job)?.tracker)
    }

    /// The jobs that ended most recently, oldest first.
    pub fn history(&self) -> impl ExactSizeIterator<Item = &EndedJob> {
        self.cluster.history.iter()
    }

    /// The nodes, and what each has free.
    pub fn inventory(&self) -> &Inventory {
        self.cluster.scheduler.inventory()
    }

    /// Recounts everything from the executors. It is meant for tests.
    ///
    /// # Errors
    /// The books disagree, which is a bug in this library.
    pub fn audit(&self) -> Result<(), Error> {
        audit::audit(&self.cluster, self.jobs.iter())
    }

    fn end_of(&self, job: JobId) -> Option<JobEnd> {
        match self.jobs.get(job) {
            Some(job) => job.end,
            None => self.history().find(|it| it.id == job).map(|it| it.end),
        }
    }

    /// Every notice follows from a submission, a registration or a step, so trimming at those bounds
    /// the queue. The extra room lets a large batch of jobs be submitted and started between reads.
    fn trim_notices(&mut self) {
        self.cluster.notices.trim(2 * self.jobs.len() + self.cluster.nodes.len());
    }

    /// Acts on timeouts, and then on the scheduler's decisions until it has no more.
    fn step(&mut self) {
        self.trim_notices();
        let Self { cluster, jobs, .. } = self;
        jobs.catch_up(cluster);
        while let Some(timer) = cluster.timers.pop_due(cluster.now()) {
            match timer {
                Timer::Silence(node) => {
                    membership::remove(cluster, jobs, &node);
                    cluster.actions.push_back(JobAction::Disconnect(node));
                }
                Timer::Grace(node) => membership::end_grace(cluster, jobs, &node),
                Timer::Job(job) => drop(jobs.change(cluster, job, Cluster::expire)),
            }
        }
        // Work that is being killed may be gone as soon as it is told, and its room is then there
        // for the jobs that are first in line.
        if cluster.actions.iter().any(|action| matches!(action, JobAction::Kill { .. })) {
            return;
        }
        jobs.update_asks(cluster);
        while let Some(decision) = cluster.scheduler.poll() {
            let id = cluster.job_of(decision.tenant());
            match decision {
                Decision::Placed { lane, claims, wants_more, .. } => jobs.advance(id, |job| {
                    cluster.launch(job, lane, &claims, wants_more);
                    true
                }),
                Decision::Warned { claims, until, .. } => {
                    _ = jobs.change(cluster, id, |it, job| it.warn(job, &claims, until))
                }
                Decision::Spared { claims, .. } => {
                    _ = jobs.change(cluster, id, |it, job| it.spare(job, &claims))
                }
                Decision::Evicted { claims, .. } => {
                    _ = jobs.change(cluster, id, |it, job| it.evict(job, &claims))
                }
                Decision::Turn { .. } => {}
            }
            jobs.update_asks(cluster);
        }
        jobs.catch_up(cluster);
        while let Some(job) = cluster.to_explain.pop_first() {
            jobs.change(cluster, job, demand::explain_orders);
        }
    }

    #[inline]
    fn next_message(&mut self) -> Option<JobAction> {
        if !self.cluster.actions.is_empty() {
            return self.cluster.actions.pop_front();
        }
        loop {
            let job = self.jobs.get_mut(*self.cluster.announcing.front()?);
            match job.and_then(|job| self.cluster.announce(job)) {
                None => self.cluster.announcing.pop_front(),
                added => return added,
            };
        }
    }
}
