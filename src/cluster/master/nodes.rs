//! Nodes: registration, liveness, draining and loss.

use std::time::Duration;

use super::roster::Phase;
use super::timers::Timer;
use super::{ExecutorId, JobAction, JobMaster, JobUpdate};
use crate::cluster::Node;
use crate::model::{Error, Exit, ExitCause, NodeId, Set, Time};

#[derive(Clone, Copy, Debug)]
pub(super) struct Standing {
    /// If it is draining, when its executors must go.
    pub(super) grace_ends: Option<Time>,
    /// False from a restore until it reports its executors.
    pub(super) confirmed: bool,
}

impl JobMaster {
    /// Adds a node. Registering the same one again counts as a heartbeat.
    ///
    /// # Errors
    /// The description is malformed, or a different node has its id.
    pub fn register_node(&mut self, now: Time, node: Node) -> Result<(), Error> {
        let id = node.id().clone();
        if self.nodes.contains_key(&id) {
            self.cluster.inventory.add_node(node)?;
        } else {
            self.add_node(node, Standing { grace_ends: None, confirmed: true })?;
        }
        self.heartbeat(now, &id)
    }

    /// Notes that a node is alive. After a restore that counts only once it has
    /// [reported its executors](Self::report_executors).
    ///
    /// # Errors
    /// The node is unknown. It must stop its executors and register again.
    pub fn heartbeat(&mut self, now: Time, node: impl Into<NodeId>) -> Result<(), Error> {
        let node = &node.into();
        let confirmed = self.node(node)?.confirmed;
        self.cluster.now.advance(now);
        if confirmed {
            self.expect_heartbeat(node);
        }
        Ok(())
    }

    /// Takes a node's word for which executors it runs now. Those that it lacks are lost, unless
    /// their launch may be on its way, and those that the master does not know are killed.
    ///
    /// # Errors
    /// The node is unknown. It must stop its executors and register again.
    pub fn report_executors(
        &mut self,
        now: Time,
        node: impl Into<NodeId>,
        running: &[ExecutorId],
    ) -> Result<(), Error> {
        let node = &node.into();
        let state = self.node(node)?;
        self.cluster.now.advance(now);
        let mut unknown: Set<_> = running.iter().copied().collect();
        for id in self.executors_on(node) {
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
            self.cluster.actions.push_back(JobAction::Kill { node: node.clone(), executor });
        }
        if !state.confirmed {
            self.cluster.unconfirmed -= 1;
            self.set_node(node, Standing { confirmed: true, ..state })?;
        }
        self.heartbeat(now, node)
    }

    /// Gives a node no more executors. Those that it has are warned now, and are killed and
    /// replaced after `grace`. Draining it again can only bring that time forward.
    ///
    /// # Errors
    /// The node is unknown.
    pub fn drain_node(
        &mut self,
        now: Time,
        node: impl Into<NodeId>,
        grace: Duration,
    ) -> Result<(), Error> {
        let node = &node.into();
        let state = self.node(node)?;
        let grace_ends = self.cluster.now.advance(now) + grace;
        if state.grace_ends.is_some_and(|ends| ends <= grace_ends) {
            return Ok(());
        }
        for id in self.executors_on(node) {
            self.with_job(id.job, |cluster, job| match cluster.is_launched(job, id.serial) {
                true => cluster.tell(job, JobUpdate::Draining { executor: id, until: grace_ends }),
                false => cluster.kill(job, id.serial, ExitCause::Preempted),
            });
        }
        self.set_node(node, Standing { grace_ends: Some(grace_ends), ..state })
    }

    /// Forgets a node that has disconnected. Its executors are lost, and are replaced elsewhere.
    /// An unknown node is ignored.
    pub fn remove_node(&mut self, now: Time, node: impl Into<NodeId>) {
        let node = &node.into();
        self.cluster.now.advance(now);
        let Some(state) = self.nodes.remove(node) else { return };
        // A node that was asked to leave has not failed.
        let cause =
            if state.grace_ends.is_some() { ExitCause::Preempted } else { ExitCause::NodeLost };
        for id in self.executors_on(node) {
            self.with_job(id.job, |cluster, job| cluster.finish(job, id.serial, Exit::new(cause)));
        }
        let cluster = &mut self.cluster;
        let millicores = cluster.inventory.node(node).map_or(0, |it| it.free().millicores());
        cluster.free_millicores -= u128::from(millicores);
        cluster.unconfirmed -= usize::from(!state.confirmed);
        cluster.inventory.remove_node(node);
        cluster.timers.set(Timer::Silence(node.clone()), None);
        cluster.timers.set(Timer::Grace(node.clone()), None);
        self.nodes_changed.shrank = true;
    }

    pub(super) fn add_node(&mut self, node: Node, state: Standing) -> Result<(), Error> {
        let (id, millicores) = (node.id().clone(), node.resources().millicores());
        self.cluster.inventory.add_node(node)?;
        self.cluster.free_millicores += u128::from(millicores);
        self.cluster.unconfirmed += usize::from(!state.confirmed);
        self.set_node(&id, state)
    }

    fn set_node(&mut self, id: &NodeId, state: Standing) -> Result<(), Error> {
        self.nodes.insert(id.clone(), state);
        self.cluster.timers.set(Timer::Grace(id.clone()), state.grace_ends);
        if state.confirmed && state.grace_ends.is_none() {
            self.nodes_changed.grew = true;
            self.cluster.inventory.resume_node(id)
        } else {
            self.nodes_changed.shrank = true;
            self.cluster.inventory.drain_node(id)
        }
    }

    pub(super) fn expect_heartbeat(&mut self, node: &NodeId) {
        let deadline = self.cluster.now + self.cluster.config.node_timeout;
        self.cluster.timers.set(Timer::Silence(node.clone()), Some(deadline));
    }

    pub(super) fn end_grace(&mut self, node: &NodeId) {
        for id in self.executors_on(node) {
            self.with_job(id.job, |cluster, job| {
                cluster.kill(job, id.serial, ExitCause::Preempted)
            });
        }
    }

    /// Has the next pass judge again those waiting jobs whose fit may have changed: more nodes
    /// can only help, and fewer can only hurt.
    pub(super) fn review_fit(&mut self) {
        let NodesChanged { grew, shrank } = std::mem::take(&mut self.nodes_changed);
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

    fn node(&self, id: &NodeId) -> Result<Standing, Error> {
        self.nodes.get(id).copied().ok_or_else(|| Error::unknown("node", id))
    }

    fn executors_on(&self, node: &NodeId) -> Vec<ExecutorId> {
        let claims = self.cluster.inventory.node(node).into_iter().flat_map(|it| it.claims());
        let mut ids: Vec<_> =
            claims.map(|claim| self.cluster.owners[claim.index as usize]).collect();
        ids.sort_unstable();
        ids
    }
}

/// How the set of usable nodes has changed since the last pass.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct NodesChanged {
    grew: bool,
    shrank: bool,
}

impl NodesChanged {
    pub(super) fn any(&self) -> bool {
        self.grew || self.shrank
    }
}
