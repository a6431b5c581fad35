//! What follows for executors when nodes register, report, drain and go.

use super::cluster::Cluster;
use super::jobs::Jobs;
use super::nodes::Drain;
use super::roster::Phase;
use super::timers::Timer;
use super::wire::Reply;
use super::{ExecutorId, JobAction, JobNotice, JobUpdate, drivers};
use crate::cluster::Node;
use crate::cluster::scheduler::Service;
use crate::model::{Error, Exit, ExitCause, NodeId, Set, Time};

pub(super) fn register(cluster: &mut Cluster, jobs: &mut Jobs, node: Node) -> Result<(), Error> {
    let id = node.id().clone();
    let Some(slot) = cluster.books().slot(&id) else {
        let host = node.host().clone();
        add(cluster, jobs, node, true)?;
        cluster.notices.push(JobNotice::NodeJoined { node: id, host });
        return Ok(());
    };
    let known = &cluster.books().live(slot).node;
    if known.host() != node.host() {
        return Err(Error::conflict("node id", id, "is that of a different node"));
    }
    if **known != node {
        for claim in cluster.books().displaced_by(slot, node.clone())? {
            // Ending one gang member can end the others, so this claim may be gone already.
            let Some(executor) = cluster.books().claim(claim).map(|_| cluster.owner(claim)) else {
                continue;
            };
            let exit = Exit::new(ExitCause::Aborted)
                .with_diagnostics("its node came back without room for it");
            cluster.send_kill(executor, claim);
            jobs.change(cluster, executor.job, |cluster, job| {
                cluster.finish(job, executor.serial, exit)
            });
        }
        resize(cluster, jobs, node)?;
    }
    // It may have restarted, and lost them.
    if cluster.nodes.is_confirmed(&id)? && !cluster.executors_on(&id).is_empty() {
        cluster.actions.push_back(JobAction::Query(id.clone()));
    }
    hear_from(cluster, &id)
}

/// Adds a node whose id is new.
pub(super) fn add(
    cluster: &mut Cluster,
    jobs: &mut Jobs,
    node: Node,
    is_confirmed: bool,
) -> Result<(), Error> {
    let id = node.id().clone();
    cluster.scheduler.add_node(node, Service::Closed)?;
    cluster.nodes.insert(id.clone(), is_confirmed);
    expect_heartbeat(cluster, &id);
    update_service(cluster, jobs, &id);
    Ok(())
}

pub(super) fn resize(cluster: &mut Cluster, jobs: &mut Jobs, node: Node) -> Result<(), Error> {
    let id = node.id().clone();
    cluster.scheduler.resize_node(node)?;
    cluster.nodes.note_change();
    update_service(cluster, jobs, &id);
    Ok(())
}

pub(super) fn hear_from(cluster: &mut Cluster, node: &NodeId) -> Result<(), Error> {
    match cluster.nodes.is_confirmed(node)? {
        true => expect_heartbeat(cluster, node),
        false => cluster.actions.push_back(JobAction::Query(node.clone())),
    }
    Ok(())
}

fn expect_heartbeat(cluster: &mut Cluster, node: &NodeId) {
    cluster
        .timers
        .set(Timer::Silence(node.clone()), Some(cluster.now() + cluster.config.node_timeout));
}

/// Shortens each node's heartbeat deadline to at most the present `node_timeout` from now.
pub(super) fn limit_silences(cluster: &mut Cluster) {
    let latest = cluster.now() + cluster.config.node_timeout;
    let later = cluster
        .timers
        .iter()
        .filter(|(timer, at)| matches!(timer, Timer::Silence(_)) && *at > latest);
    for timer in Vec::from_iter(later.map(|(timer, _)| timer.clone())) {
        cluster.timers.set(timer, Some(latest));
    }
}

pub(super) fn take_report(
    cluster: &mut Cluster,
    jobs: &mut Jobs,
    node: &NodeId,
    running: &[ExecutorId],
) -> Result<(), Error> {
    let was_confirmed = cluster.nodes.is_confirmed(node)?;
    let mut unknown: Set<_> = running.iter().copied().collect();
    for (id, claim) in cluster.executors_on(node) {
        let is_listed = unknown.remove(&id);
        jobs.change(cluster, id.job, |cluster, job| {
            match job.executors.get(id.serial).map(|it| it.phase) {
                // The first kill may have gone with the node's last connection.
                Some(Phase::Killing(_)) => cluster.send_kill(id, claim),
                _ if is_listed => _ = cluster.start(job, id.serial),
                Some(Phase::Launching) if was_confirmed => {
                    job.executors.get_mut(id.serial).into_iter().for_each(|it| it.was_missed = true)
                }
                Some(Phase::Launching) => cluster.kill(job, id.serial, ExitCause::Aborted),
                _ => cluster.kill(job, id.serial, ExitCause::Vanished),
            }
        });
    }
    for &executor in running.iter().filter(|&id| unknown.remove(id)) {
        cluster.actions.push_back(JobAction::Kill { node: node.clone(), executor });
    }
    if !was_confirmed {
        cluster.nodes.insert(node.clone(), true);
        update_service(cluster, jobs, node);
    }
    hear_from(cluster, node)
}

/// Changes what is drained on a node, and tells the jobs whose executors get a new deadline or lose
/// one.
pub(super) fn change_drain(
    cluster: &mut Cluster,
    jobs: &mut Jobs,
    node: &NodeId,
    change: impl FnOnce(&mut Drain),
) -> Result<(), Error> {
    let before = match cluster.nodes.drain(node) {
        Some(drain) => drain.clone(),
        None => cluster.nodes.is_confirmed(node).map(|_| Drain::default())?,
    };
    cluster.nodes.change_drain(node, change);
    cluster.nodes.note_change();
    update_service(cluster, jobs, node);
    let after = cluster.nodes.drain(node).cloned().unwrap_or_default();
    for (id, _) in cluster.executors_on(node) {
        jobs.change(cluster, id.job, |cluster, job| {
            let Some(record) = job.executors.get(id.serial).filter(|it| it.phase.counts()) else {
                return;
            };
            match [&before, &after].map(|drain| drain.deadline(cluster.claim(record.claim))) {
                [before, after] if before == after => {}
                [_, None] if record.is_warned => {}
                [_, None] => cluster.tell(job, JobUpdate::Spared(id)),
                [_, Some(_)] if !cluster.is_launched(job, id.serial) => {
                    cluster.kill(job, id.serial, ExitCause::Preempted)
                }
                [_, Some(until)] => {
                    cluster.tell(job, JobUpdate::draining(id, until, cluster.now()))
                }
            }
        });
    }
    Ok(())
}

/// Kills the executors on a node whose grace is over.
pub(super) fn end_grace(cluster: &mut Cluster, jobs: &mut Jobs, node: &NodeId) {
    let (drain, now) = (cluster.nodes.drain(node).cloned().unwrap_or_default(), cluster.now());
    let mut executors = cluster.executors_on(node);
    executors
        .retain(|&(_, claim)| drain.deadline(cluster.claim(claim)).is_some_and(|at| at <= now));
    for (id, _) in executors {
        jobs.change(cluster, id.job, |cluster, job| {
            cluster.kill(job, id.serial, ExitCause::Preempted)
        });
    }
    cluster.timers.set(Timer::Grace(node.clone()), drain.times().filter(|&at| at > now).min());
}

pub(super) fn remove(cluster: &mut Cluster, jobs: &mut Jobs, node: &NodeId) {
    let Some(known) = cluster.scheduler.inventory().node(node).map(|it| it.node().clone()) else {
        return;
    };
    cluster.notices.push(JobNotice::NodeLost { node: node.clone() });
    // A node that was asked to leave has not failed.
    let is_draining = cluster.nodes.service(node) == Service::Closed;
    let cause = if is_draining { ExitCause::Preempted } else { ExitCause::NodeLost };
    for (id, _) in cluster.executors_on(node) {
        jobs.change(cluster, id.job, |cluster, job| {
            cluster.finish(job, id.serial, Exit::new(cause))
        });
    }
    cluster.nodes.remove(node);
    cluster.scheduler.remove_node(node);
    cluster.timers.set(Timer::Silence(node.clone()), None);
    cluster.timers.set(Timer::Grace(node.clone()), None);
    tell_drivers(cluster, jobs, &known);
}

/// Brings the scheduler, the timers and the drivers up to date with the state of a node and its
/// devices.
pub(super) fn update_service(cluster: &mut Cluster, jobs: &Jobs, id: &NodeId) {
    let Some(view) = cluster.scheduler.inventory().node(id) else { return };
    let drain = cluster.nodes.drain(id);
    let changes = view.pool().devices().iter().enumerate().filter_map(|(at, device)| {
        let is_drained = drain.is_some_and(|it| {
            it.devices.contains_key(&(device.name().into(), device.address().into()))
        });
        (view.pool().is_in_service(at) == is_drained).then_some((at, !is_drained))
    });
    let (changes, first_end) = (Vec::from_iter(changes), drain.and_then(|it| it.times().min()));
    let node = jobs.driven().next().map(|_| view.node().clone());
    changes
        .into_iter()
        .for_each(|(at, in_service)| cluster.scheduler.set_device_service(id, at, in_service));
    cluster.scheduler.set_service(id, cluster.nodes.service(id));
    cluster.timers.set(Timer::Grace(id.clone()), first_end.filter(|&at| at < Time::MAX));
    node.iter().for_each(|node| tell_drivers(cluster, jobs, node));
}

fn tell_drivers(cluster: &mut Cluster, jobs: &Jobs, node: &Node) {
    for job in jobs.driven().filter(|job| job.driver.attempt > 0) {
        cluster.reply(
            job,
            Reply::Node(
                Box::new(drivers::node_news(cluster, node)),
                cluster.books().usable_hosts(),
            ),
        );
    }
}
