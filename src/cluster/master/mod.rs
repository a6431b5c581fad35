//! The job master: nodes on one side, a queue of jobs on the other.

mod audit;
mod cluster;
mod config;
mod ids;
mod job;
mod messages;
mod nodes;
mod queue;
mod roster;
mod schedule;
mod snapshot;
mod spec;
mod timers;

pub use config::{JobMasterConfig, JobPolicies};
pub use ids::{ExecutorId, JobId};
pub use messages::{EndedJob, Executor, ExecutorState, JobAction, JobEnd, JobStatus, JobUpdate};
pub use snapshot::JobMasterSnapshot;
pub use spec::{ExecutorSpec, JobSpec};

use self::cluster::Cluster;
use self::config::Trackers;
use self::ids::Serial;
use self::job::Job;
use self::nodes::{NodesChanged, Standing};
use self::timers::Timer;
use super::Inventory;
use crate::failure::FailureTracker;
use crate::model::{Error, Exit, ExitCause, Map, NodeId, ProfileId, Time};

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
    nodes: Map<NodeId, Standing>,
    nodes_changed: NodesChanged,
    /// An ended job stays until its last executor is gone.
    jobs: Map<JobId, Job>,
    submitted: u32,
    trackers: Trackers,
}

impl Default for JobMaster {
    /// The default settings and policies, in incarnation 1.
    fn default() -> Self {
        Self::new(JobMasterConfig::new(), JobPolicies::new(), 1).expect("the defaults are sound")
    }
}

impl JobMaster {
    /// A master with no nodes and no jobs. Give each life of the master a higher `incarnation`,
    /// and no id is ever issued twice.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn new(
        config: JobMasterConfig,
        policies: JobPolicies,
        incarnation: u32,
    ) -> Result<Self, Error> {
        let (placement, trackers) = policies.resolve(&config)?;
        let cluster = Cluster {
            config,
            incarnation,
            now: Time::ZERO,
            inventory: Inventory::placing_by(placement),
            free_millicores: 0,
            unconfirmed: 0,
            owners: Vec::new(),
            queue: Default::default(),
            timers: Default::default(),
            history: Default::default(),
            actions: Default::default(),
            announcing: Default::default(),
            next_launch: None,
        };
        let (nodes, nodes_changed, jobs) = Default::default();
        Ok(Self { cluster, nodes, nodes_changed, jobs, submitted: 0, trackers })
    }

    /// Queues a job.
    ///
    /// # Errors
    /// The spec is malformed, or contradicts itself.
    pub fn submit(&mut self, now: Time, spec: JobSpec) -> Result<JobId, Error> {
        let spec = spec.checked()?;
        self.submitted = self.submitted.checked_add(1).ok_or_else(|| {
            Error::too_large("job", &spec.name, format_args!("{} jobs an incarnation", u32::MAX))
        })?;
        self.cluster.now.advance(now);
        let id = JobId(Serial { incarnation: self.cluster.incarnation, number: self.submitted });
        let tracker = (self.trackers.0)(&spec);
        let job = Job::new(id, spec, tracker);
        self.cluster.queue.wake(job.place());
        self.jobs.insert(id, job);
        Ok(id)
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
        let live = self.jobs.get_mut(&job).filter(|job| job.end.is_none());
        let job = live.ok_or_else(|| Error::unknown("job", job))?;
        let kind = job.kind_of(profile).ok_or_else(|| Error::unknown("profile", profile))?;
        job.spec.executors[kind].limit = Some(limit);
        job.kinds.iter_mut().for_each(|kind| kind.judged = false);
        self.cluster.now.advance(now);
        self.cluster.queue.wake(job.place());
        Ok(())
    }

    /// Ends a job: its demand is cancelled and its executors are killed.
    pub fn remove_job(&mut self, now: Time, job: JobId) {
        self.cluster.now.advance(now);
        self.with_job(job, |cluster, job| cluster.end(job, JobEnd::Removed));
    }

    /// Ends a job whose driver has disconnected or died.
    pub fn driver_lost(&mut self, now: Time, job: JobId) {
        self.cluster.now.advance(now);
        self.with_job(job, |cluster, job| cluster.end(job, JobEnd::DriverLost));
    }

    /// Notes that an executor has started.
    pub fn executor_started(&mut self, now: Time, executor: ExecutorId) {
        self.cluster.now.advance(now);
        self.with_job(executor.job, |cluster, job| cluster.start(job, executor.serial));
    }

    /// Notes that an executor has ended, could not be started, or is confirmed killed.
    pub fn executor_exited(&mut self, now: Time, executor: ExecutorId, exit: Exit) {
        self.cluster.now.advance(now);
        self.with_job(executor.job, |cluster, job| cluster.finish(job, executor.serial, exit));
    }

    /// Kills an executor, at no cost to the failure budget. It is replaced unless the job's
    /// [limit](Self::set_executor_limit) has been lowered.
    pub fn kill_executor(&mut self, now: Time, executor: ExecutorId) {
        self.cluster.now.advance(now);
        let serial = executor.serial;
        self.with_job(executor.job, |cluster, job| cluster.kill(job, serial, ExitCause::Released));
    }

    /// The next message to deliver. When none is left, it acts on timeouts and serves the queue.
    #[inline]
    pub fn poll_action(&mut self, now: Time) -> Option<JobAction> {
        self.cluster.now.advance(now);
        if let Some(executor) = self.cluster.next_launch.take() {
            return Some(JobAction::Launch(executor));
        }
        self.next_message().or_else(|| {
            self.step();
            self.next_message()
        })
    }

    /// When [`poll_action`](Self::poll_action) will next have something to do.
    pub fn poll_timeout(&self) -> Option<Time> {
        let Cluster { actions, announcing, next_launch, queue, timers, now, .. } = &self.cluster;
        let is_drained = actions.is_empty() && announcing.is_empty() && next_launch.is_none();
        match is_drained && queue.is_settled() && !self.nodes_changed.any() {
            true => timers.next().filter(|time| *time < Time::MAX).map(|time| time.max(*now)),
            false => Some(*now),
        }
    }

    /// Whether a job waits, and why. It is `None` for a job that is unknown or has left the history.
    pub fn explain(&mut self, job: JobId) -> Option<JobStatus> {
        match self.jobs.get(&job) {
            Some(job) => Some(self.cluster.explain(job)),
            None => self.history().find(|it| it.id == job).map(|it| JobStatus::Ended(it.end)),
        }
    }

    /// The jobs that have not ended, in the order in which they are served.
    pub fn jobs(&self) -> Vec<(JobId, &JobSpec)> {
        let mut live: Vec<_> = self.jobs.values().filter(|job| job.end.is_none()).collect();
        live.sort_unstable_by_key(|job| job.place());
        live.into_iter().map(|job| (job.id, &job.spec)).collect()
    }

    /// A job's executors, oldest first.
    pub fn executors(&self, job: JobId) -> Vec<(Executor, ExecutorState)> {
        self.jobs.get(&job).map(|job| self.cluster.describe(job)).unwrap_or_default()
    }

    /// A job's failure count and blacklist.
    pub fn failure_tracker(&self, job: JobId) -> Option<&dyn FailureTracker> {
        Some(&*self.jobs.get(&job)?.tracker)
    }

    /// The jobs that ended most recently, oldest first.
    pub fn history(&self) -> impl ExactSizeIterator<Item = &EndedJob> {
        self.cluster.history.iter()
    }

    /// The nodes, and what each has free.
    pub fn inventory(&self) -> &Inventory {
        &self.cluster.inventory
    }

    fn step(&mut self) {
        let now = self.cluster.now;
        while let Some(timer) = self.cluster.timers.pop_due(now) {
            match timer {
                Timer::Silence(node) => {
                    self.remove_node(now, &node);
                    self.cluster.actions.push_back(JobAction::Disconnect(node));
                }
                Timer::Grace(node) => self.end_grace(&node),
                Timer::Job(job) => self.with_job(job, Cluster::expire),
            }
        }
        if self.nodes_changed.any() {
            self.review_fit();
        }
        self.schedule();
    }

    /// Changes a job, if it is known, and draws what follows from the change.
    fn with_job(&mut self, id: JobId, change: impl FnOnce(&mut Cluster, &mut Job)) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        change(&mut self.cluster, job);
        if job.tracker.is_budget_spent() {
            self.cluster.end(job, JobEnd::Failed);
        }
        self.cluster.rearm(job);
        if job.end.is_some() && job.executors.is_empty() {
            self.jobs.remove(&id);
        }
    }

    #[inline]
    fn next_message(&mut self) -> Option<JobAction> {
        if !self.cluster.actions.is_empty() {
            return self.cluster.actions.pop_front();
        }
        loop {
            let job = self.jobs.get_mut(self.cluster.announcing.front()?);
            match job.and_then(|job| self.cluster.announce(job)) {
                None => self.cluster.announcing.pop_front(),
                added => return added,
            };
        }
    }
}
