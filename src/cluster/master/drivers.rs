//! Handles the messages of a job's driver process, which is not a `transport::Driver`.

use super::JobUpdate;
use super::cluster::Cluster;
use super::job::Job;
use super::roster::Record;
use super::wire::{Attachment, DriverMessage, DriverRequest, NodeNews, Reply, WorkerOrder};
use crate::cluster::Node;
use crate::cluster::scheduler::{Ask, Waited};
use crate::model::{Error, Exit, ExitCause, Time, WorkerId};

/// Carries out a message for a job that has not ended.
pub(super) fn handle(
    cluster: &mut Cluster,
    job: &mut Job,
    DriverMessage { attempt, request }: DriverMessage,
) -> Result<(), Error> {
    if !job.spec.is_driven {
        return Err(Error::invalid("job", job.id, "has kinds of executor, so it takes no orders"));
    }
    if attempt == 0 && request == DriverRequest::Attach {
        // A repeated attach gets the same number, since the driver has sent nothing under it yet.
        job.driver.attempt = job.driver.attempt.saturating_add(job.driver.has_spoken.into()).max(1);
        job.driver.has_spoken = false;
    } else if attempt < job.driver.attempt.max(1) {
        return Err(Error::conflict("job", job.id, "has a newer driver"));
    } else {
        // The driver's number can be above the master's, if the master was restored from a snapshot
        // taken before the driver attached.
        (job.driver.attempt, job.driver.has_spoken) = (attempt, true);
    }
    expect(cluster, job);
    match request {
        DriverRequest::Attach => attach(cluster, job),
        DriverRequest::Heartbeat(Some(batch)) => cluster.reply(job, Reply::Heard(batch)),
        DriverRequest::Heartbeat(None) => {}
        DriverRequest::Create(order) => create(cluster, job, *order),
        DriverRequest::Delete(worker) => delete(cluster, job, worker),
        DriverRequest::List(id) => cluster
            .reply(job, Reply::Listed(id, job.orders.all().map(|it| it.order.worker).collect())),
        DriverRequest::Finish(end) => cluster.end(job, end),
    }
    Ok(())
}

/// Restarts the timeout after which a job's silent driver counts as lost.
pub(super) fn expect(cluster: &Cluster, job: &mut Job) {
    job.driver.deadline = Some(cluster.now() + cluster.config.driver_timeout);
}

/// Tells a job's driver all that the job has.
pub(super) fn attach(cluster: &mut Cluster, job: &mut Job) {
    let mut executors = cluster.describe(job);
    executors.retain(|(executor, _)| cluster.is_announced(job, executor.id().serial));
    if !job.spec.is_driven {
        cluster.tell(job, JobUpdate::Restored(executors));
        return repeat_warnings(cluster, job);
    }
    let unheard = job
        .orders
        .all()
        .filter(|it| it.executor.is_none_or(|serial| !cluster.is_announced(job, serial)));
    let queued = Vec::from_iter(unheard.map(|it| (it.order.worker, it.order.profile)));
    queued.iter().for_each(|&(worker, _)| job.orders.explain_later(worker));
    cluster.to_explain.insert(job.id);
    let staying = job.executors.iter().filter(|(_, record)| {
        record.phase.counts() && !record.is_warned && drain_deadline(cluster, record).is_none()
    });
    let attachment = Attachment {
        attempt: job.driver.attempt,
        is_for_new_driver: !job.driver.has_spoken,
        timeout_millis: Time::from(cluster.config.driver_timeout).as_millis(),
        nodes: cluster
            .scheduler
            .inventory()
            .nodes()
            .map(|it| node_news(cluster, it.node()))
            .collect(),
        usable_hosts: cluster.books().usable_hosts(),
        executors,
        staying: staying
            .filter_map(|(serial, _)| Some(job.orders.of_executor(serial)?.order.worker))
            .collect(),
        queued,
        ended: job.orders.exits(),
    };
    cluster.reply(job, Reply::Attached(Box::new(attachment)));
    repeat_warnings(cluster, job);
}

fn repeat_warnings(cluster: &mut Cluster, job: &mut Job) {
    let is_its = |claim: &_| cluster.owner(*claim).job == job.id;
    let victims = Vec::from_iter(
        cluster.scheduler.warned_victims().filter(|it| it.claims.first().is_some_and(is_its)),
    );
    victims.into_iter().for_each(|victim| cluster.warn(job, &victim.claims, victim.until));
    for (serial, record) in job.executors.iter().filter(|(_, record)| record.phase.counts()) {
        if let Some(until) = drain_deadline(cluster, &record) {
            cluster.tell(job, JobUpdate::draining(job.executor_id(serial), until, cluster.now()));
        }
    }
}

fn drain_deadline(cluster: &Cluster, record: &Record) -> Option<Time> {
    let claim = cluster.claim(record.claim);
    cluster.nodes.drain(claim.node().id())?.deadline(claim)
}

pub(super) fn node_news(cluster: &Cluster, node: &Node) -> NodeNews {
    let until = cluster.nodes.drain(node.id()).and_then(|drain| drain.node);
    let grace = until.filter(|&at| at < Time::MAX).map(|at| at.since(cluster.now()));
    NodeNews {
        id: node.id().clone(),
        host: node.host().clone(),
        rack: node.rack().cloned(),
        is_draining: until.is_some(),
        grace_millis: grace.map(|grace| Time::from(grace).as_millis()),
        is_lost: !cluster.nodes.contains(node.id()),
    }
}

fn create(cluster: &mut Cluster, job: &mut Job, order: WorkerOrder) {
    let worker = order.worker;
    if job.orders.get(worker).is_some() {
        return;
    }
    if let Err(error) = order.check() {
        job.orders
            .end(worker, Exit::new(ExitCause::BadLaunchSpec).with_diagnostics(error.to_string()));
    }
    if let Some(exit) = job.orders.exit(worker) {
        return cluster.reply(job, Reply::Ended(worker, exit.clone()));
    }
    let ordered = job.orders.add(order);
    cluster.scheduler.ask(
        job.tenant,
        ordered.lane,
        Ask::one(ordered.request.clone()),
        Waited::default(),
    );
    cluster.to_explain.insert(job.id);
}

fn delete(cluster: &mut Cluster, job: &mut Job, worker: WorkerId) {
    let executor = job.orders.get(worker).and_then(|it| it.executor);
    executor.into_iter().for_each(|serial| cluster.kill(job, serial, ExitCause::Released));
    match job.orders.get(worker).map(|it| (it.lane, it.executor)) {
        Some((_, Some(_))) => return,
        Some((lane, None)) => cluster.scheduler.withdraw(job.tenant, lane),
        None => {}
    }
    job.orders.end(worker, Exit::new(ExitCause::Released));
    if let Some(exit) = job.orders.exit(worker) {
        cluster.reply(job, Reply::Ended(worker, exit.clone()));
    }
}
