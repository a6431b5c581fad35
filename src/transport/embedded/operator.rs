//! What happens to nodes and containers from outside any application.

use std::time::Duration;

use super::ApplicationId;
use super::engine::{Engine, Timer};
use super::record::ContainerStage as Stage;
use crate::cluster::Node;
use crate::model::message::{Event, NodeState, NodeUpdate, Preemption};
use crate::model::{ClusterLimits, ContainerId, Error, Exit, ExitCause, HostId};

impl Engine {
    pub(super) fn add_node(&mut self, node: Node) -> Result<(), Error> {
        let before = self.limits().cloned();
        let host = self.nodes.add(&mut self.scheduler, node)?;
        self.announce_limits(before);
        self.resume_node(host);
        Ok(())
    }

    pub(super) fn set_limits(&mut self, limits: ClusterLimits) {
        let before = self.limits().cloned();
        self.config.limits = Some(limits);
        self.announce_limits(before);
    }

    fn announce_limits(&mut self, before: Option<ClusterLimits>) {
        if let Some(limits) = self.limits().filter(|limits| before.as_ref() != Some(limits)) {
            self.tell_all(&Event::Limits(limits.clone()));
        }
    }

    pub(super) fn resume_node(&mut self, host: HostId) {
        self.set_node_state(host, NodeState::Usable, None);
        self.freed.insert(host);
    }

    pub(super) fn drain_node(&mut self, host: HostId, grace: Option<Duration>) {
        if self.nodes.update(host).state() != NodeState::Lost {
            self.set_node_state(host, NodeState::Draining, grace);
        }
    }

    /// Ends the containers of `host` at once: a node that is gone confirms nothing.
    pub(super) fn remove_node(&mut self, host: HostId, cause: ExitCause) {
        let claims = self
            .scheduler
            .inventory()
            .node(self.nodes.id(host))
            .into_iter()
            .flat_map(|it| it.claims());
        let mut serials = Vec::from_iter(claims.map(|claim| self.holders[&claim]));
        serials.sort_unstable_by_key(|serial| (self.containers[serial].application, *serial));
        for serial in serials {
            self.terminate(serial, Exit::new(cause));
            self.end(serial, Exit::new(cause));
        }
        self.set_node_state(host, NodeState::Lost, None);
    }

    fn set_node_state(&mut self, host: HostId, state: NodeState, grace: Option<Duration>) {
        self.nodes.set_state(&mut self.scheduler, host, state);
        if state != NodeState::Usable {
            self.rescind(host);
        }
        self.timers.set(Timer::Drained(host), grace.map(|grace| self.now + grace));
        let update = grace.into_iter().fold(self.nodes.update(host), NodeUpdate::with_grace);
        self.tell_all(&Event::Node(update));
        self.tell_all(&Event::ClusterSize(self.nodes.usable()));
    }

    /// Returns whether there was such a container to end.
    pub(super) fn end_container(
        &mut self,
        app: ApplicationId,
        id: &ContainerId,
        exit: Exit,
    ) -> bool {
        let live = self.find(app, id).filter(|(_, record)| record.exit.is_none());
        live.map(|(serial, _)| serial).inspect(|serial| self.terminate(*serial, exit)).is_some()
    }

    /// Returns whether there was such a container to preempt.
    pub(super) fn preempt(
        &mut self,
        app: ApplicationId,
        id: &ContainerId,
        grace: Duration,
    ) -> bool {
        let Some((serial, record)) = self.find(app, id).filter(|(_, it)| it.exit.is_none()) else {
            return false;
        };
        if !grace.is_zero() && record.stage != Stage::Allocated {
            self.tell(app, Event::Preemption(Preemption::new([id.clone()]).with_grace(grace)));
        }
        self.timers.set(Timer::Preempt(serial), Some(self.now + grace));
        true
    }
}
