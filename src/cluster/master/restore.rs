//! Fills a new job master from a snapshot of any version.

use std::time::Duration;

use super::cluster::Cluster;
use super::job::Job;
use super::jobs::{self, Jobs};
use super::progress::{Ranks, Times};
use super::roster::{Phase, Record};
use super::stored::{
    Span, StoredAsk, StoredEnd, StoredExecutor, StoredHolding, StoredJob, StoredLane, StoredNode,
    StoredProgress, StoredSeat, StoredState, StoredVictim,
};
use super::{
    EndedJob, JobAction, JobEnd, JobId, JobMasterSnapshot, JobUpdate, demand, drivers, membership,
};
use crate::cluster::scheduler::{Ask, Evictions, KeptSeat, Lane, Tenancy, Waited, WarnedVictim};
use crate::model::{Error, Moment, Time, check_name};
use crate::share::QueueSpec;

pub(super) fn restore(
    cluster: &mut Cluster,
    jobs: &mut Jobs,
    snapshot: JobMasterSnapshot,
) -> Result<(), Error> {
    let (saved_in, now) = (snapshot.incarnation, cluster.now());
    if cluster.incarnation <= saved_in {
        let rule = format_args!("must be above {saved_in}, which saved the snapshot");
        return Err(Error::conflict("incarnation", cluster.incarnation, rule));
    }
    let tables = [
        (snapshot.progress.len(), snapshot.jobs.len()),
        (snapshot.ends.len(), snapshot.history.len()),
    ];
    if snapshot.version > 1 && tables.iter().any(|(rows, jobs)| rows != jobs) {
        return Err(Error::damaged("its tables of jobs differ in length"));
    }
    cluster.scheduler.inventory_mut().placement.restore(&snapshot.placement)?;
    for node in &snapshot.workers {
        restore_node(cluster, jobs, node).map_err(Error::damaged)?;
    }
    let (mut progress, mut asks) = (snapshot.progress.into_iter(), Vec::new());
    for stored in snapshot.jobs {
        let id = stored.id;
        asks.push((id, restore_job(cluster, jobs, stored, progress.next(), saved_in)?));
    }
    // After the executors, which may be on devices that are drained.
    for drain in snapshot.drains {
        drain.node.check().map_err(Error::damaged)?;
        cluster.nodes.change_drain(&drain.node, |it| {
            it.node = drain.grace_left.map(|left| now + left.0);
            it.devices = drain
                .devices
                .into_iter()
                .map(|(name, address, left)| ((name, address), now + left.0))
                .collect();
        });
        membership::update_service(cluster, jobs, &drain.node);
    }
    for victim in snapshot.victims {
        restore_victim(cluster, jobs, victim).map_err(Error::damaged)?;
    }
    for (id, asks) in asks {
        jobs.change(cluster, id, |cluster, job| {
            asks.into_iter().for_each(|ask| restore_seats(cluster, job, ask));
            match job.spec.is_driven {
                // Do not attach the driver yet. Only a message from it shows that it is still
                // there, and on which connection.
                true => cluster.tell(job, JobUpdate::Restored(cluster.describe(job))),
                false => drivers::attach(cluster, job),
            }
        });
    }
    let mut ends = snapshot.ends.into_iter();
    for (id, name, end) in snapshot.history {
        check_name("job name", &name)
            .and(check_issued(id, id.0.incarnation, saved_in))
            .map_err(Error::damaged)?;
        cluster.remember(ended_job((id, name, end), ends.next()));
    }
    for (job, end) in snapshot.untold {
        cluster.actions.push_back(JobAction::Tell(job, JobUpdate::Ended(end)));
    }
    for it in snapshot.run_times {
        cluster
            .run_times
            .set((it.user, it.size), it.runs.map(|run| Time::from(run.0).since(Time::ZERO)));
    }
    Ok(())
}

fn restore_node(
    cluster: &mut Cluster,
    jobs: &mut Jobs,
    StoredNode { node, grace_left }: &StoredNode,
) -> Result<(), Error> {
    let id = node.id();
    if cluster.nodes.contains(id) {
        return Err(Error::conflict("node", id, "is listed twice"));
    }
    let grace_ends = grace_left.as_ref().map(|left| cluster.now() + left.0);
    cluster.nodes.change_drain(id, |drain| drain.node = grace_ends);
    membership::add(cluster, jobs, node.clone(), false)?;
    cluster.actions.push_back(JobAction::Query(id.clone()));
    Ok(())
}

/// Returns the job's asks, whose seats can be restored only after the victims.
fn restore_job(
    cluster: &mut Cluster,
    jobs: &mut Jobs,
    stored: StoredJob,
    progress: Option<StoredProgress>,
    saved_in: u32,
) -> Result<Vec<StoredAsk>, Error> {
    let (id, now) = (stored.id, cluster.now());
    check_issued(id, id.0.incarnation, saved_in).map_err(Error::damaged)?;
    let spec = stored
        .spec
        .clone()
        .join(progress.as_ref().map(|it| it.terms.clone()))
        .checked()
        .map_err(Error::damaged)?;
    let expected = progress
        .as_ref()
        .and_then(|it| Some(Time::from(it.expected.as_ref()?.0).since(Time::ZERO)));
    let terms = Tenancy { expected, ..jobs::tenancy(cluster, id, &spec)? };
    let evictions = progress
        .as_ref()
        .map(|it| Evictions { count: it.evictions, was_reclaimed: it.was_reclaimed });
    let mut job = jobs.make(cluster, id, spec, terms, evictions.unwrap_or_default())?;
    job.tracker.restore(now, &stored.failures)?;
    // Version 1 has only the time until the job may reserve.
    let waited = stored
        .reserves_in
        .as_ref()
        .map(|left| cluster.scheduler.rules().reserve_after.saturating_sub(left.0));
    let asks = progress.as_ref().map(|it| it.asks.clone()).unwrap_or_default();
    if jobs.get(id).is_some() {
        return Err(Error::damaged(Error::conflict("job", id, "is listed twice")));
    }
    fill_job(cluster, &mut job, stored, progress, saved_in).map_err(Error::damaged)?;

    let by_lane = crate::model::Map::<_, _>::from_iter(
        asks.iter().filter_map(|ask| Some((lane(&job, &ask.lane)?, ask))),
    );
    let waited = |lane| match by_lane.get(&lane) {
        Some(ask) => Some(Waited { in_all: ask.waited.0, unserved: ask.unserved.0 }),
        None => waited.map(|waited| Waited { in_all: waited, unserved: waited }),
    };
    for queued in job.orders.all().filter(|it| it.executor.is_none() && job.end.is_none()) {
        cluster.scheduler.ask(
            job.tenant,
            queued.lane,
            Ask::one(queued.request.clone()),
            waited(queued.lane).unwrap_or_default(),
        );
    }
    demand::update(cluster, &mut job, waited);
    cluster.rearm(&mut job);
    jobs.insert(cluster, job);
    drop(by_lane);
    Ok(asks)
}

fn fill_job(
    cluster: &mut Cluster,
    job: &mut Job,
    stored: StoredJob,
    progress: Option<StoredProgress>,
    saved_in: u32,
) -> Result<(), Error> {
    let (id, now) = (job.id, cluster.now());
    if stored.gathering && !job.gathering {
        return Err(Error::conflict("job", id, "cannot be waiting to start all at once"));
    }
    if !stored.executors.is_sorted_by(|earlier, later| earlier.id < later.id) {
        return Err(Error::conflict("job", id, "has executors that are repeated or out of order"));
    }
    (job.gathering, job.end) = (stored.gathering, stored.end);
    let holdings = match progress {
        Some(progress) if progress.holdings.len() == stored.executors.len() => {
            restore_progress(cluster, job, progress)?
        }
        Some(_) => {
            return Err(Error::conflict(
                "job",
                id,
                "has tables of executors that differ in length",
            ));
        }
        None => stored.executors.iter().map(|executor| first_holding(job, executor)).collect(),
    };
    for (executor, holding) in stored.executors.into_iter().zip(holdings) {
        check_issued(executor.id, executor.id.serial.incarnation, saved_in)?;
        restore_executor(cluster, job, executor, holding)?;
    }
    if job.held == 0 {
        job.times.stop(now)
    } else {
        job.times.start(now)
    }
    jobs::limit_deadlines(cluster, job);
    Ok(())
}

/// What an executor of a version 1 snapshot is taken to have had.
fn first_holding(job: &mut Job, executor: &StoredExecutor) -> StoredHolding {
    let counts = !matches!(executor.state, StoredState::Killing(_));
    let rank = if counts && job.spec.has_ranks() { job.ranks.take(0) } else { 0 };
    let placed = if let StoredState::RunningFor(age) = &executor.state {
        age.clone()
    } else {
        Span(Duration::ZERO)
    };
    StoredHolding { placed, rank, anchor: None, worker: None }
}

fn restore_progress(
    cluster: &Cluster,
    job: &mut Job,
    stored: StoredProgress,
) -> Result<Vec<StoredHolding>, Error> {
    let ago = |age: Span| Moment::before(cluster.now(), age.0);
    job.times = Times {
        submitted: ago(stored.submitted),
        first_started: stored.first_started.map(ago),
        running_since: stored.running_since.map(ago),
        ran_before: stored.ran_before.0,
    };
    job.kinds
        .iter_mut()
        .zip(stored.succeeded)
        .for_each(|(kind, succeeded)| kind.succeeded = succeeded);
    job.failures = stored.failures;
    job.ranks =
        Ranks { issued: stored.ranks_issued, vacant: stored.ranks_vacant.into_iter().collect() };
    (job.driver.attempt, job.driver.has_spoken) = (stored.driver_attempt, true);
    if stored.driver_is_watched {
        drivers::expect(cluster, job);
    }
    stored.ended_workers.into_iter().for_each(|(worker, exit)| job.orders.end(worker, exit));
    for order in stored.orders {
        order.check()?;
        if !job.spec.is_driven || job.orders.get(order.worker).is_some() {
            return Err(Error::conflict(
                "worker",
                order.worker,
                "is listed twice, or in a job that is not driven",
            ));
        }
        job.orders.add(order);
    }
    Ok(stored.holdings)
}

fn restore_executor(
    cluster: &mut Cluster,
    job: &mut Job,
    stored: StoredExecutor,
    holding: StoredHolding,
) -> Result<(), Error> {
    let (id, now) = (stored.id, cluster.now());
    if id.job != job.id {
        return Err(Error::conflict("executor", id, "is listed under another job"));
    }
    let queued =
        holding.worker.and_then(|worker| job.orders.get(worker)).filter(|it| it.executor.is_none());
    let kind = match queued.map(|it| it.lane) {
        Some(lane) => {
            job.orders.place(lane, id.serial);
            0
        }
        None => job
            .kind_of(stored.profile)
            .ok_or_else(|| Error::unknown("profile", stored.profile))? as u8,
    };
    let (phase, start) = match stored.state {
        StoredState::Launching => (Phase::Launching, Moment::default()),
        StoredState::Killing(cause) => (Phase::Killing(cause), Moment::default()),
        StoredState::RunningFor(Span(age)) => (Phase::Running, Moment::before(now, age)),
    };
    if phase.counts() && job.millicores.checked_add(stored.resources.millicores()).is_none() {
        return Err(Error::too_large("the cores of job", job.id, "64 bits"));
    }
    let claim = cluster.scheduler.adopt(
        job.tenant,
        |inventory| inventory.claim_exact(&stored.worker, &stored.resources, &stored.devices),
        (Moment::before(now, holding.placed.0), holding.anchor.as_deref()),
    )?;
    if !phase.counts() {
        cluster.send_kill(id, claim);
        cluster.scheduler.expect_release(claim);
    }
    let (rank, deadline) = (holding.rank, now + stored.deadline_in.0);
    cluster.enter(
        job,
        id.serial,
        Record { claim, kind, rank, phase, is_warned: false, was_missed: false, start, deadline },
    );
    Ok(())
}

fn restore_victim(
    cluster: &mut Cluster,
    jobs: &mut Jobs,
    stored: StoredVictim,
) -> Result<(), Error> {
    let frees_quota_for = stored.frees_quota_for.and_then(|(job, stored)| {
        let job = jobs.get(job)?;
        Some((job.tenant, lane(job, &stored)?))
    });
    let mut claims = Vec::new();
    for &id in &stored.executors {
        let job = jobs.get_mut(id.job).filter(|_| id.job == stored.executors[0].job);
        let record = job
            .and_then(|job| job.executors.get_mut(id.serial))
            .filter(|it| it.phase.counts() && !it.is_warned);
        let record = record.ok_or_else(|| Error::unknown("victim", id))?;
        record.is_warned = true;
        claims.push(record.claim);
    }
    cluster.scheduler.restore_victim(WarnedVictim {
        claims,
        until: cluster.now() + stored.grace_left.0,
        frees_quota_for,
    });
    Ok(())
}

fn restore_seats(cluster: &mut Cluster, job: &Job, ask: StoredAsk) {
    let seat = |StoredSeat { node, part, units, anchor }| KeptSeat {
        node,
        part: part.into(),
        units,
        anchor,
    };
    if let Some(lane) = lane(job, &ask.lane) {
        let seats = Vec::from_iter(ask.seats.into_iter().map(seat));
        cluster.scheduler.restore_seats(
            job.tenant,
            lane,
            &seats,
            cluster.now() + ask.seats_ready_in.0,
        );
    }
}

fn lane(job: &Job, stored: &StoredLane) -> Option<Lane> {
    match *stored {
        StoredLane::Kind(kind) => Some(kind.into()),
        StoredLane::Worker(worker) => job.orders.get(worker).map(|it| it.lane),
    }
}

/// Version 1 has no `times`.
fn ended_job((id, name, end): (JobId, String, JobEnd), times: Option<StoredEnd>) -> EndedJob {
    let (queue, (submitted_at, started_at, ended_at, waited, ran, evictions)) =
        (QueueSpec::DEFAULT.into(), Default::default());
    let job = EndedJob {
        id,
        name,
        end,
        queue,
        submitted_at,
        started_at,
        ended_at,
        waited,
        ran,
        evictions,
    };
    let Some(times) = times else { return job };
    EndedJob {
        queue: times.queue,
        submitted_at: times.submitted_at.0.into(),
        started_at: times.started_at.map(|at| at.0.into()),
        ended_at: times.ended_at.0.into(),
        waited: times.waited.0,
        ran: times.ran.0,
        evictions: times.evictions,
        ..job
    }
}

/// An id from a later incarnation could be issued again.
fn check_issued(id: impl std::fmt::Display, incarnation: u32, saved_in: u32) -> Result<(), Error> {
    match incarnation <= saved_in {
        true => Ok(()),
        false => Err(Error::conflict("id", id, "is newer than the snapshot")),
    }
}
