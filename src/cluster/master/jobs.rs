//! The jobs that the master has. An ended job stays until its last executor is gone.

use super::cluster::Cluster;
use super::config::Trackers;
use super::job::Job;
use super::roster::{Phase, Record};
use super::{JobEnd, JobId, JobSpec, demand};
use crate::cluster::scheduler::{Evictions, Rules, Span, Tenancy};
use crate::failure::DefaultFailureTracker;
use crate::model::{Error, Map, Time};
use std::collections::BTreeSet;

#[derive(Debug)]
pub(super) struct Jobs {
    all: Map<JobId, Box<Job>>,
    driven: BTreeSet<JobId>,
    advanced: Vec<JobId>,
    fresh_tracker: DefaultFailureTracker,
    own_trackers: Option<Trackers>,
}

/// What the scheduler must know of a job.
///
/// # Errors
/// Its queue is unknown, or has children.
pub(super) fn tenancy(cluster: &Cluster, id: JobId, spec: &JobSpec) -> Result<Tenancy, Error> {
    let user = spec.user.as_ref().filter(|_| spec.is_batch);
    let expected = user.and_then(|user| cluster.run_times.expected(user, spec.size()));
    Ok(Tenancy {
        queue: cluster.scheduler.queue(spec.queue())?,
        priority: spec.priority,
        arrival: u64::from(id.0.incarnation) << 32 | u64::from(id.0.number),
        time_limit: spec.time_limit,
        expected: expected.map(|expected| expected.min(spec.time_limit.unwrap_or(expected))),
        protected_for: spec.protected_for,
        is_gang: spec.all_or_nothing,
    })
}

/// The positions of the topology levels that a job names.
pub(super) fn span(spec: &JobSpec, rules: &Rules) -> Result<Span, Error> {
    let level = |name: &Option<String>| name.as_ref().map(|name| rules.level(name)).transpose();
    Ok(Span { required: level(&spec.required_domain)?, preferred: level(&spec.preferred_domain)? })
}

impl Jobs {
    pub(super) fn new(
        fresh_tracker: DefaultFailureTracker,
        own_trackers: Option<Trackers>,
    ) -> Self {
        Self {
            all: Map::default(),
            driven: BTreeSet::new(),
            advanced: Vec::new(),
            fresh_tracker,
            own_trackers,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn get(&self, id: JobId) -> Option<&Job> {
        self.all.get(&id).map(|job| &**job)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.all.get_mut(&id).map(|job| &mut **job)
    }

    pub(super) fn live_mut(&mut self, id: JobId) -> Result<&mut Job, Error> {
        self.get_mut(id).filter(|job| job.end.is_none()).ok_or_else(|| Error::unknown("job", id))
    }

    /// In no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Job> {
        self.all.values().map(|job| &**job)
    }

    /// The jobs whose drivers order their executors, oldest first.
    pub(super) fn driven(&self) -> impl Iterator<Item = &Job> {
        self.driven.iter().map(|id| &*self.all[id])
    }

    /// Builds a job and registers it with the scheduler, without adding it to this table.
    pub(super) fn make(
        &self,
        cluster: &mut Cluster,
        id: JobId,
        spec: JobSpec,
        terms: Tenancy,
        evictions: Evictions,
    ) -> Result<Job, Error> {
        let span = span(&spec, cluster.scheduler.rules())?;
        let tracker = match &self.own_trackers {
            Some(Trackers(make)) => make(&spec),
            None => Box::new(self.fresh_tracker.clone()),
        };
        Ok(Job::new(
            id,
            spec,
            (cluster.scheduler.admit(terms, evictions), span),
            tracker,
            cluster.now(),
        ))
    }

    pub(super) fn insert(&mut self, cluster: &mut Cluster, job: Job) {
        cluster.admit(&job);
        self.driven.extend(job.spec.is_driven.then_some(job.id));
        self.all.insert(job.id, Box::new(job));
    }

    /// Changes a job, if it is known, and draws what follows from the change.
    pub(super) fn change<T>(
        &mut self,
        cluster: &mut Cluster,
        id: JobId,
        change: impl FnOnce(&mut Cluster, &mut Job) -> T,
    ) -> Option<T> {
        let job = self.all.get_mut(&id)?;
        let result = change(cluster, job);
        if job.has_succeeded() {
            cluster.end(job, JobEnd::Succeeded);
        } else if !job.spec.is_batch && job.tracker.is_budget_spent() {
            cluster.end(job, JobEnd::Failed);
        }
        cluster.rearm(job);
        if job.end.is_some() && job.executors.is_empty() {
            cluster.scheduler.retire(job.tenant);
            self.all.remove(&id);
            self.driven.remove(&id);
        }
        Some(result)
    }

    /// Has a job gain or start executors, which cannot end it. That happens many times in a row, so
    /// what follows is drawn once for them all, in [`catch_up`](Self::catch_up). `advance` says
    /// whether anything changed.
    #[inline]
    pub(super) fn advance(&mut self, id: JobId, advance: impl FnOnce(&mut Job) -> bool) {
        if let Some(job) = self.all.get_mut(&id)
            && advance(job)
            && !std::mem::replace(&mut job.has_advanced, true)
        {
            self.advanced.push(id);
        }
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.advanced.is_empty()
    }

    pub(super) fn catch_up(&mut self, cluster: &mut Cluster) {
        while let Some(id) = self.advanced.pop() {
            self.change(cluster, id, |cluster, job| {
                job.has_advanced = false;
                job.rescale(cluster.now(), cluster.books());
                cluster.due.extend(job.follow_blacklist(cluster.now()).then_some(id));
            });
        }
    }

    /// Brings the asks of the jobs that are due up to date.
    pub(super) fn update_asks(&mut self, cluster: &mut Cluster) {
        if cluster.nodes.has_changed() {
            self.review_fit(cluster);
        }
        while let Some(id) = cluster.due.pop_first() {
            self.change(cluster, id, |cluster, job| demand::update(cluster, job, |_| None));
        }
    }

    /// Has those waiting jobs judged again whose fit may have changed: more nodes can only help,
    /// and fewer can only hurt.
    fn review_fit(&mut self, cluster: &mut Cluster) {
        let changed = cluster.nodes.take_changes();
        for &id in &cluster.waiting {
            for kind in self.all.get_mut(&id).into_iter().flat_map(|job| &mut job.kinds) {
                kind.judged &= if kind.misfit.is_some() { !changed.grew } else { !changed.shrank };
                if !kind.judged {
                    cluster.due.insert(id);
                }
            }
        }
    }

    /// Follows the new settings of `cluster`, which have every job's topology levels.
    pub(super) fn reconfigure(
        &mut self,
        cluster: &mut Cluster,
        fresh_tracker: DefaultFailureTracker,
    ) {
        self.fresh_tracker = fresh_tracker;
        cluster.nodes.note_change();
        let mut ids = Vec::from_iter(self.all.keys().copied());
        ids.sort_unstable();
        for id in ids {
            self.change(cluster, id, |cluster, job| {
                job.span = span(&job.spec, cluster.scheduler.rules()).unwrap_or_default();
                limit_deadlines(cluster, job);
                demand::update(cluster, job, |_| None);
            });
        }
    }
}

/// Makes no wait of a job longer than today's setting, which keeps each state's deadlines in order.
pub(super) fn limit_deadlines(cluster: &Cluster, job: &mut Job) {
    let (now, config) = (cluster.now(), &cluster.config);
    job.driver.deadline = job.driver.deadline.map(|at| at.min(now + config.driver_timeout));
    job.limit_deadlines(|record: &Record| match record.phase {
        Phase::Launching => now + config.launch_timeout,
        Phase::Killing(_) => now + config.kill_timeout,
        Phase::Running if record.deadline == Time::MAX => Time::MAX,
        Phase::Running => now + crate::failure::ExitContext::PROVING_TIME,
    });
}
