//! The job master's stored form.

use std::time::Duration;

use super::job::Job;
use super::nodes::Standing;
use super::roster::{Phase, Record, Start};
use super::{
    EndedJob, ExecutorId, JobAction, JobEnd, JobId, JobMaster, JobMasterConfig, JobPolicies,
    JobSpec, JobUpdate,
};
use crate::cluster::Node;
use crate::device::Share;
use crate::failure::ExitContext;
use crate::model::{
    DeviceAddresses, Error, ExitCause, NodeId, PolicyState, ProfileId, Resources, Time, check_name,
};
use crate::support::{stored, versioned};

versioned! {
    /// All that a [`JobMaster`] needs to carry on after a restart, in a versioned form.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct JobMasterSnapshot, version 1 {
        incarnation: u32,
        placement: PolicyState,
        /// In the order in which they registered.
        workers: Vec<StoredNode>,
        jobs: Vec<StoredJob>,
        history: Vec<(JobId, String, JobEnd)>,
        /// The jobs that had yet to be told of their end.
        untold: Vec<(JobId, JobEnd)>,
    }
}

stored! {
    /// A length of time, since the clock may have another origin after the restart.
    struct Span(#[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))] Duration);

    struct StoredNode {
        node: Node,
        grace_left: Option<Span>,
    }

    struct StoredJob {
        id: JobId,
        spec: JobSpec,
        gathering: bool,
        reserves_in: Option<Span>,
        end: Option<JobEnd>,
        failures: PolicyState,
        executors: Vec<StoredExecutor>,
    }

    struct StoredExecutor {
        id: ExecutorId,
        profile: ProfileId,
        worker: NodeId,
        resources: Resources,
        devices: Vec<(DeviceAddresses, Share)>,
        state: StoredState,
        deadline_in: Span,
    }

    enum StoredState {
        Launching,
        RunningFor(Span),
        Killing(ExitCause),
    }
}

impl Span {
    fn until(deadline: Time, now: Time) -> Self {
        Self(if deadline == Time::MAX { Duration::MAX } else { deadline.since(now) })
    }
}

impl JobMaster {
    /// The state to keep across a restart. Executors whose launch has not been polled are left out.
    pub fn save(&self, now: Time) -> JobMasterSnapshot {
        let cluster = &self.cluster;
        let now = { cluster.now }.advance(now);
        let untold = cluster.actions.iter().filter_map(|action| match action {
            JobAction::Tell(job, JobUpdate::Ended(end)) => Some((*job, *end)),
            _ => None,
        });
        let books = &cluster.inventory.books;
        let mut nodes: Vec<_> = books.slots().map(|slot| books.live(slot)).collect();
        nodes.sort_unstable_by_key(|live| live.added);
        let stored = nodes.into_iter().map(|live| StoredNode {
            node: live.node.clone(),
            grace_left: self.nodes[live.node.id()].grace_ends.map(|at| Span::until(at, now)),
        });
        let mut jobs: Vec<_> = self.jobs.values().map(|it| self.save_job(now, it)).collect();
        jobs.sort_unstable_by_key(|job| job.id);
        JobMasterSnapshot {
            version: JobMasterSnapshot::VERSION,
            incarnation: cluster.incarnation,
            placement: cluster.inventory.placement.save(),
            workers: stored.collect(),
            jobs,
            history: self.history().map(|it| (it.id, it.name.clone(), it.end)).collect(),
            untold: untold.collect(),
        }
    }

    fn save_job(&self, now: Time, job: &Job) -> StoredJob {
        let mut records: Vec<_> = job.executors.iter().collect();
        records.retain(|&(serial, _)| self.cluster.is_launched(job, serial));
        let none_launched = records.is_empty() && !job.executors.is_empty();
        let executors = records.into_iter().map(|(serial, record)| {
            let claim = self.cluster.claim(record.claim);
            StoredExecutor {
                id: job.executor_id(serial),
                profile: job.profile(record.kind.into()),
                worker: claim.node().id().clone(),
                resources: claim.resources().clone(),
                devices: claim.device_shares(),
                state: match record.phase {
                    Phase::Launching => StoredState::Launching,
                    Phase::Running => StoredState::RunningFor(Span(record.start.age(now))),
                    Phase::Killing(cause) => StoredState::Killing(cause),
                },
                deadline_in: Span::until(record.deadline, now),
            }
        });
        StoredJob {
            id: job.id,
            spec: job.spec.clone(),
            gathering: job.gathering || (job.spec.all_or_nothing && none_launched),
            reserves_in: job.reserve_at.map(|at| Span::until(at, now)),
            end: job.end,
            failures: job.tracker.save(now),
            executors: executors.collect(),
        }
    }

    /// Carries on from `snapshot`, on a clock of any origin.
    ///
    /// Each node is [queried](JobAction::Query), and gets no executors until it has reported its
    /// own. One that does not within the node timeout is lost. Each job is told what it has, and
    /// unconfirmed kills are sent again.
    ///
    /// # Errors
    /// The snapshot is damaged or was saved with other policies, `incarnation` is not above the one
    /// that saved it, or a setting is out of range.
    pub fn restore(
        snapshot: JobMasterSnapshot,
        config: JobMasterConfig,
        policies: JobPolicies,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        let JobMasterSnapshot { incarnation: saved_in, .. } = snapshot;
        if incarnation <= saved_in {
            let rule = format_args!("must be above {saved_in}, which saved the snapshot");
            return Err(Error::conflict("incarnation", incarnation, rule));
        }
        let mut master = Self::new(config, policies, incarnation)?;
        let now = master.cluster.now.advance(now);
        master.cluster.inventory.placement.restore(&snapshot.placement)?;
        for node in snapshot.workers {
            master.restore_node(node).map_err(Error::damaged)?;
        }
        for stored in snapshot.jobs {
            let spec = stored.spec.clone().checked().map_err(Error::damaged)?;
            let mut tracker = (master.trackers.0)(&spec);
            tracker.restore(now, &stored.failures)?;
            let job = Job::new(stored.id, spec, tracker);

            master.restore_job(job, stored, saved_in).map_err(Error::damaged)?;
        }
        for (id, name, end) in snapshot.history {
            check_name("job name", &name).map_err(Error::damaged)?;
            check_issued(id, id.0.incarnation, saved_in).map_err(Error::damaged)?;
            master.cluster.remember(EndedJob { id, name, end });
        }
        for (job, end) in snapshot.untold {
            master.cluster.actions.push_back(JobAction::Tell(job, JobUpdate::Ended(end)));
        }
        master.audit().map_err(Error::damaged)?;
        Ok(master)
    }

    fn restore_node(&mut self, StoredNode { node, grace_left }: StoredNode) -> Result<(), Error> {
        let id = node.id().clone();
        if self.nodes.contains_key(&id) {
            return Err(Error::conflict("node", id, "is listed twice"));
        }
        let grace_ends = grace_left.map(|left| self.cluster.now + left.0);
        self.add_node(node, Standing { grace_ends, confirmed: false })?;
        self.expect_heartbeat(&id);
        self.cluster.actions.push_back(JobAction::Query(id));
        Ok(())
    }

    fn restore_job(&mut self, mut job: Job, stored: StoredJob, saved_in: u32) -> Result<(), Error> {
        let id = job.id;
        check_issued(id, id.0.incarnation, saved_in)?;
        if self.jobs.contains_key(&id) {
            return Err(Error::conflict("job", id, "is listed twice"));
        }
        if stored.gathering && !(job.gathering && stored.executors.is_empty()) {
            return Err(Error::conflict("job", id, "cannot be waiting to start all at once"));
        }
        job.gathering = stored.gathering;
        job.reserve_at = stored.reserves_in.map(|left| self.cluster.now + left.0);
        job.end = stored.end;
        if !stored.executors.is_sorted_by(|earlier, later| earlier.id < later.id) {
            return Err(Error::conflict(
                "job",
                id,
                "has executors that are repeated or out of order",
            ));
        }
        for executor in stored.executors {
            check_issued(executor.id, executor.id.serial.incarnation, saved_in)?;
            self.restore_executor(&mut job, executor)?;
        }
        let mut records: Vec<_> = job.executors.iter().collect();
        records.sort_by_key(|(_, record)| record.deadline);
        records.iter().for_each(|(serial, record)| job.await_deadline(*serial, record));
        self.cluster.queue.wake(job.place());
        self.jobs.insert(id, job);
        self.with_job(id, |cluster, job| {
            cluster.tell(job, JobUpdate::Restored(cluster.describe(job)))
        });
        Ok(())
    }

    fn restore_executor(&mut self, job: &mut Job, stored: StoredExecutor) -> Result<(), Error> {
        let (cluster, id) = (&mut self.cluster, stored.id);
        if id.job != job.id {
            return Err(Error::conflict("executor", id, "is listed under another job"));
        }
        let kind =
            job.kind_of(stored.profile).ok_or_else(|| Error::unknown("profile", stored.profile))?;
        // No wait is longer than today's setting, which keeps each state's deadlines in order.
        let left = |longest: Duration| stored.deadline_in.0.min(longest);
        let mut start = Start::default();
        let (phase, left) = match stored.state {
            StoredState::Launching => (Phase::Launching, left(cluster.config.launch_timeout)),
            StoredState::Killing(cause) => {
                (Phase::Killing(cause), left(cluster.config.kill_timeout))
            }
            StoredState::RunningFor(Span(age)) => {
                let proven = stored.deadline_in.0 == Duration::MAX;
                let left = if proven { Duration::MAX } else { left(ExitContext::PROVING_TIME) };
                start = Start::before(cluster.now, age);
                (Phase::Running, left)
            }
        };
        if phase.counts() && job.millicores.checked_add(stored.resources.millicores()).is_none() {
            return Err(Error::too_large("the cores of job", job.id, "64 bits"));
        }
        let claim =
            cluster.inventory.claim_exact(&stored.worker, &stored.resources, &stored.devices)?;
        if !phase.counts() {
            cluster.send_kill(id, claim);
        }
        cluster.enter(
            job,
            id.serial,
            Record { claim, kind: kind as u8, phase, start, deadline: cluster.now + left },
        );
        Ok(())
    }
}

/// An id from a later incarnation could be issued again.
fn check_issued(id: impl std::fmt::Display, incarnation: u32, saved_in: u32) -> Result<(), Error> {
    match incarnation <= saved_in {
        true => Ok(()),
        false => Err(Error::conflict("id", id, "is newer than the snapshot")),
    }
}
