//! Workers: registration, liveness, draining and loss.

use std::time::Duration;

use super::roster::Phase;
use super::timers::Timer;
use super::{ExecutorId, JobAction, JobMaster, JobUpdate};
use crate::cluster::Node;
use crate::model::{Error, Exit, ExitCause, NodeId, Set, Time};

#[derive(Clone, Copy, Debug)]
pub(super) struct Worker {
    /// If it is draining, when its executors must go.
    pub(super) grace_ends: Option<Time>,
    /// False from a restore until it reports its executors.
    pub(super) confirmed: bool,
}

impl JobMaster {
    /// Adds a worker. Registering the same one again counts as a heartbeat.
    ///
    /// # Errors
    /// The description is malformed, or a different worker has its id.
    pub fn register_worker(&mut self, now: Time, node: Node) -> Result<(), Error> {
        let id = node.id().clone();
        if self.workers.contains_key(&id) {
            self.cluster.inventory.add_node(node)?;
        } else {
            self.add_worker(node, Worker { grace_ends: None, confirmed: true })?;
        }
        self.heartbeat(now, &id)
    }

    /// Notes that a worker is alive. After a restore that counts only once it has
    /// [reported its executors](Self::report_executors).
    ///
    /// # Errors
    /// The worker is unknown. It must stop its executors and register again.
    pub fn heartbeat(&mut self, now: Time, worker: &NodeId) -> Result<(), Error> {
        let confirmed = self.worker(worker)?.confirmed;
        self.cluster.now.advance(now);
        if confirmed {
            self.expect_heartbeat(worker);
        }
        Ok(())
    }

    /// Takes a worker's word for which executors it runs now. Those that it lacks are lost, unless
    /// their launch may be on its way, and those that the master does not know are killed.
    ///
    /// # Errors
    /// The worker is unknown. It must stop its executors and register again.
    pub fn report_executors(
        &mut self,
        now: Time,
        worker: &NodeId,
        running: &[ExecutorId],
    ) -> Result<(), Error> {
        let state = self.worker(worker)?;
        self.cluster.now.advance(now);
        let mut unknown: Set<_> = running.iter().copied().collect();
        for id in self.executors_on(worker) {
            let listed = unknown.remove(&id);
            self.with_job(id.job, |cluster, job| {
                match job.executors.get(id.serial).map(|record| record.phase) {
                    _ if listed => cluster.start(job, id.serial),
                    Some(Phase::Launching) if state.confirmed => {}
                    Some(Phase::Launching) => cluster.kill(job, id.serial, ExitCause::Aborted),
                    _ => cluster.finish(job, id.serial, Exit::new(ExitCause::Vanished)),
                }
            });
        }
        for &executor in running.iter().filter(|&id| unknown.remove(id)) {
            self.cluster.actions.push_back(JobAction::Kill { worker: worker.clone(), executor });
        }
        if !state.confirmed {
            self.cluster.unconfirmed -= 1;
            self.set_worker(worker, Worker { confirmed: true, ..state })?;
        }
        self.heartbeat(now, worker)
    }

    /// Gives a worker no more executors. Those that it has are warned now, and are killed and
    /// replaced after `grace`. Draining it again can only bring that time forward.
    ///
    /// # Errors
    /// The worker is unknown.
    pub fn drain_worker(
        &mut self,
        now: Time,
        worker: &NodeId,
        grace: Duration,
    ) -> Result<(), Error> {
        let state = self.worker(worker)?;
        let grace_ends = self.cluster.now.advance(now) + grace;
        if state.grace_ends.is_some_and(|ends| ends <= grace_ends) {
            return Ok(());
        }
        for id in self.executors_on(worker) {
            self.with_job(id.job, |cluster, job| match cluster.is_launched(job, id.serial) {
                true => cluster.tell(job, JobUpdate::Draining(id, grace_ends)),
                false => cluster.kill(job, id.serial, ExitCause::Preempted),
            });
        }
        self.set_worker(worker, Worker { grace_ends: Some(grace_ends), ..state })
    }

    /// Forgets a worker that has disconnected. Its executors are lost, and are replaced elsewhere.
    /// An unknown worker is ignored.
    pub fn remove_worker(&mut self, now: Time, worker: &NodeId) {
        self.cluster.now.advance(now);
        let Some(state) = self.workers.remove(worker) else { return };
        // A worker that was asked to leave has not failed.
        let cause =
            if state.grace_ends.is_some() { ExitCause::Preempted } else { ExitCause::NodeLost };
        for id in self.executors_on(worker) {
            self.with_job(id.job, |cluster, job| cluster.finish(job, id.serial, Exit::new(cause)));
        }
        let cluster = &mut self.cluster;
        let millicores = cluster.inventory.node(worker).map_or(0, |it| it.free().millicores());
        cluster.free_millicores -= u128::from(millicores);
        cluster.unconfirmed -= usize::from(!state.confirmed);
        cluster.inventory.remove_node(worker);
        cluster.timers.set(Timer::Silence(worker.clone()), None);
        cluster.timers.set(Timer::Grace(worker.clone()), None);
        self.workers_changed.shrank = true;
    }

    pub(super) fn add_worker(&mut self, node: Node, state: Worker) -> Result<(), Error> {
        let (id, millicores) = (node.id().clone(), node.resources().millicores());
        self.cluster.inventory.add_node(node)?;
        self.cluster.free_millicores += u128::from(millicores);
        self.cluster.unconfirmed += usize::from(!state.confirmed);
        self.set_worker(&id, state)
    }

    fn set_worker(&mut self, id: &NodeId, state: Worker) -> Result<(), Error> {
        self.workers.insert(id.clone(), state);
        self.cluster.timers.set(Timer::Grace(id.clone()), state.grace_ends);
        if state.confirmed && state.grace_ends.is_none() {
            self.workers_changed.grew = true;
            self.cluster.inventory.resume_node(id)
        } else {
            self.workers_changed.shrank = true;
            self.cluster.inventory.drain_node(id)
        }
    }

    pub(super) fn expect_heartbeat(&mut self, worker: &NodeId) {
        let deadline = self.cluster.now + self.cluster.config.worker_timeout;
        self.cluster.timers.set(Timer::Silence(worker.clone()), Some(deadline));
    }

    pub(super) fn end_grace(&mut self, worker: &NodeId) {
        for id in self.executors_on(worker) {
            self.with_job(id.job, |cluster, job| {
                cluster.kill(job, id.serial, ExitCause::Preempted)
            });
        }
    }

    /// Has the next pass judge again those waiting jobs whose fit may have changed: more workers
    /// can only help, and fewer can only hurt.
    pub(super) fn review_fit(&mut self) {
        let WorkersChanged { grew, shrank } = std::mem::take(&mut self.workers_changed);
        let queue = &mut self.cluster.queue;
        queue.rescan = true;
        for place in &queue.waiting {
            for kind in self.jobs.get_mut(&place.1).into_iter().flat_map(|job| &mut job.kinds) {
                kind.judged &= if kind.misfit.is_some() { !grew } else { !shrank };
                if !kind.judged {
                    queue.due.insert(*place);
                }
            }
        }
    }

    fn worker(&self, id: &NodeId) -> Result<Worker, Error> {
        self.workers.get(id).copied().ok_or_else(|| Error::unknown("worker", id))
    }

    fn executors_on(&self, worker: &NodeId) -> Vec<ExecutorId> {
        let claims = self.cluster.inventory.node(worker).into_iter().flat_map(|it| it.claims());
        let mut ids: Vec<_> =
            claims.map(|claim| self.cluster.owners[claim.index as usize]).collect();
        ids.sort_unstable();
        ids
    }
}

/// How the set of usable workers has changed since the last pass.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct WorkersChanged {
    grew: bool,
    shrank: bool,
}

impl WorkersChanged {
    pub(super) fn any(&self) -> bool {
        self.grew || self.shrank
    }
}
