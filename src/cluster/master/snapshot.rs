//! The job master's stored form, and how it is written.

use super::cluster::Cluster;
use super::job::Job;
use super::jobs::Jobs;
use super::roster::Phase;
use super::stored::{
    Span, StoredAsk, StoredDrain, StoredEnd, StoredExecutor, StoredHolding, StoredJob, StoredLane,
    StoredNode, StoredProgress, StoredRunTimes, StoredSeat, StoredSpec, StoredState, StoredVictim,
};
use super::{EndedJob, JobAction, JobEnd, JobId, JobUpdate};
use crate::cluster::scheduler::{KeptSeat, Lane};
use crate::model::{ExitCause, Moment, PolicyState, Time};
use crate::support::versioned;

versioned! {
    /// All that a [`JobMaster`](super::JobMaster) needs to carry on after a restart, in a versioned form.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct JobMasterSnapshot, version 2 {
        pub(super) incarnation: u32,
        pub(super) placement: PolicyState,
        /// In the order in which they registered.
        pub(super) workers: Vec<StoredNode>,
        pub(super) jobs: Vec<StoredJob>,
        pub(super) history: Vec<(JobId, String, JobEnd)>,
        /// The jobs that had yet to be told of their end.
        pub(super) untold: Vec<(JobId, JobEnd)>,
        /// One for each of `jobs`.
        pub(super) progress: Vec<StoredProgress> = since 2,
        /// One for each of `history`.
        pub(super) ends: Vec<StoredEnd> = since 2,
        pub(super) victims: Vec<StoredVictim> = since 2,
        pub(super) drains: Vec<StoredDrain> = since 2,
        pub(super) run_times: Vec<StoredRunTimes> = since 2,
    }
}

impl JobMasterSnapshot {
    /// The lowest incarnation that a master may be restored in. Save again before that master's
    /// first action is delivered, so that no two lives have the same.
    pub fn next_incarnation(&self) -> u32 {
        self.incarnation.saturating_add(1)
    }
}

pub(super) fn save(cluster: &Cluster, jobs: &Jobs, now: Time) -> JobMasterSnapshot {
    let untold = cluster.actions.iter().filter_map(|action| match action {
        JobAction::Tell(job, JobUpdate::Ended(end)) => Some((*job, *end)),
        _ => None,
    });
    let until = |at| Span::until(at, now);
    let mut nodes: Vec<_> =
        cluster.books().slots().map(|slot| cluster.books().live(slot)).collect();
    nodes.sort_unstable_by_key(|live| live.added);
    let workers = nodes.into_iter().map(|live| StoredNode {
        node: (*live.node).clone(),
        grace_left: cluster.nodes.drain(live.node.id()).and_then(|drain| drain.node).map(until),
    });
    let drains = cluster.nodes.drains().map(|(node, drain)| StoredDrain {
        node: node.clone(),
        grace_left: drain.node.map(until),
        devices: drain
            .devices
            .iter()
            .map(|((name, address), &at)| (name.clone(), address.clone(), until(at)))
            .collect(),
    });
    let victims =
        cluster.scheduler.warned_victims().filter(|it| !it.claims.is_empty()).map(|victim| {
            StoredVictim {
                executors: victim.claims.iter().map(|&claim| cluster.owner(claim)).collect(),
                grace_left: until(victim.until),
                frees_quota_for: victim.frees_quota_for.and_then(|(tenant, lane)| {
                    let job = jobs.get(cluster.job_of(tenant))?;
                    lanes(job).find(|(it, _)| *it == lane).map(|(_, stored)| (job.id, stored))
                }),
            }
        });
    let run_times = cluster.run_times.all().map(|((user, size), runs)| StoredRunTimes {
        user: user.clone(),
        size: *size,
        runs: runs.map(Span),
    });
    let mut all = Vec::from_iter(jobs.iter());
    all.sort_unstable_by_key(|job| job.id);
    let (stored, progress) = all.into_iter().map(|job| save_job(cluster, job, now)).unzip();
    JobMasterSnapshot {
        version: JobMasterSnapshot::VERSION,
        incarnation: cluster.incarnation,
        placement: cluster.scheduler.inventory().placement.save(),
        workers: workers.collect(),
        jobs: stored,
        history: cluster.history.iter().map(|it| (it.id, it.name.clone(), it.end)).collect(),
        untold: untold.collect(),
        progress,
        ends: cluster.history.iter().map(save_end).collect(),
        victims: victims.collect(),
        drains: drains.collect(),
        run_times: run_times.collect(),
    }
}

/// Each lane that a job may have an ask in, and its stored name.
fn lanes(job: &Job) -> impl Iterator<Item = (Lane, StoredLane)> {
    let kinds = (0..job.kinds.len()).map(|kind| (kind as Lane, StoredLane::Kind(kind as u8)));
    kinds.chain(job.orders.all().map(|it| (it.lane, StoredLane::Worker(it.order.worker))))
}

fn save_job(cluster: &Cluster, job: &Job, now: Time) -> (StoredJob, StoredProgress) {
    let (scheduler, age) = (&cluster.scheduler, |at: Moment| Span(at.age(now)));
    let (records, unlaunched): (Vec<_>, Vec<_>) =
        job.executors.iter().partition(|&(serial, _)| cluster.is_launched(job, serial));
    // A gang of which only a part has been launched is stopped, and starts again as a whole.
    let is_cut_short = unlaunched.first().is_some_and(|(serial, _)| serial.number <= job.gathered);
    let gathering = job.gathering || is_cut_short;
    let mut ranks = if gathering { Default::default() } else { job.ranks.clone() };
    ranks.vacant.extend(
        unlaunched
            .iter()
            .filter(|_| job.spec.has_ranks() && !gathering)
            .map(|(_, it)| (it.kind, it.rank)),
    );
    let executors = records.into_iter().map(|(serial, mut record)| {
        if is_cut_short && record.phase.counts() {
            record.phase = Phase::Killing(ExitCause::Released);
            record.deadline = now + cluster.config.kill_timeout;
        }
        let (claim, (placed, anchor)) =
            (cluster.claim(record.claim), scheduler.holding(record.claim));
        let order = job.orders.of_executor(serial).map(|it| &it.order);
        let executor = StoredExecutor {
            id: job.executor_id(serial),
            profile: order.map_or_else(|| job.profile(record.kind.into()), |order| order.profile),
            worker: claim.node().id().clone(),
            resources: claim.resources().clone(),
            devices: claim.device_shares(),
            state: match record.phase {
                Phase::Launching => StoredState::Launching,
                Phase::Running => StoredState::RunningFor(age(record.start)),
                Phase::Killing(cause) => StoredState::Killing(cause),
            },
            deadline_in: Span::until(record.deadline, now),
        };
        (
            executor,
            StoredHolding {
                placed: age(placed),
                rank: record.rank,
                anchor: anchor.map(Into::into),
                worker: order.map(|it| it.worker),
            },
        )
    });
    let (executors, holdings) = executors.unzip();
    let asks = lanes(job).filter_map(|(lane, stored)| {
        let waited = scheduler.waited(job.tenant, lane, now)?;
        let (seats, ready_at) = scheduler.kept_seats(job.tenant, lane).unwrap_or_default();
        let seat = |KeptSeat { node, part, units, anchor }| StoredSeat {
            node,
            part: part as u8,
            units,
            anchor,
        };
        let seats = seats.into_iter().map(seat).collect();
        Some(StoredAsk {
            lane: stored,
            waited: Span(waited.in_all),
            unserved: Span(waited.unserved),
            seats,
            seats_ready_in: Span::until(ready_at, now),
        })
    });
    let ((spec, terms), evictions) =
        (StoredSpec::split(job.spec.clone()), scheduler.evictions(job.tenant));
    let progress = StoredProgress {
        terms,
        expected: scheduler.terms(job.tenant).expected.map(Span),
        submitted: age(job.times.submitted),
        first_started: job.times.first_started.map(age),
        running_since: job.times.running_since.map(age),
        ran_before: Span(job.times.ran_before),
        succeeded: job
            .kinds
            .iter()
            .map(|kind| if gathering { 0 } else { kind.succeeded })
            .collect(),
        failures: job.failures,
        evictions: evictions.count,
        was_reclaimed: evictions.was_reclaimed,
        ranks_issued: ranks.issued,
        ranks_vacant: ranks.vacant.into_iter().collect(),
        driver_is_watched: job.driver.deadline.is_some(),
        driver_attempt: job.driver.attempt,
        holdings,
        asks: asks.collect(),
        orders: job.orders.all().map(|it| it.order.clone()).collect(),
        ended_workers: job.orders.exits(),
    };
    let failures = job.tracker.save(now);
    (
        StoredJob {
            id: job.id,
            spec,
            gathering,
            reserves_in: None,
            end: job.end,
            failures,
            executors,
        },
        progress,
    )
}

fn save_end(job: &EndedJob) -> StoredEnd {
    let since_origin = |at: Time| Span(at.since(Time::ZERO));
    StoredEnd {
        queue: job.queue.clone(),
        submitted_at: since_origin(job.submitted_at),
        started_at: job.started_at.map(since_origin),
        ended_at: since_origin(job.ended_at),
        waited: Span(job.waited),
        ran: Span(job.ran),
        evictions: job.evictions,
    }
}
