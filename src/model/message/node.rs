//! News of a node.

use std::time::Duration;

use crate::model::{HostName, NodeId, RackName};

/// Whether a node takes work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeState {
    /// It takes new containers.
    Usable,
    /// It keeps its containers for now, and takes no new ones.
    Draining,
    /// It is gone or unhealthy, and its containers with it.
    Lost,
}

/// A node's state, and its rack if the manager knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeUpdate {
    host: HostName,
    state: NodeState,
    node: Option<NodeId>,
    rack: Option<RackName>,
    grace: Option<Duration>,
}

impl NodeUpdate {
    /// Says that all of `host` is in `state`.
    pub fn new(host: impl Into<HostName>, state: NodeState) -> Self {
        Self { host: host.into(), state, node: None, rack: None, grace: None }
    }

    /// Narrows the update to one node of the host.
    #[must_use]
    pub fn with_node(self, node: impl Into<NodeId>) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    /// Names the host's rack.
    #[must_use]
    pub fn with_rack(self, rack: impl Into<RackName>) -> Self {
        Self { rack: Some(rack.into()), ..self }
    }

    /// Says how long a draining node keeps its containers.
    #[must_use]
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// The host.
    pub fn host(&self) -> &HostName {
        &self.host
    }

    /// The state.
    pub fn state(&self) -> NodeState {
        self.state
    }

    /// The node, if the update is not for the whole host.
    pub fn node(&self) -> Option<&NodeId> {
        self.node.as_ref()
    }

    /// The rack, if the manager knows it.
    pub fn rack(&self) -> Option<&RackName> {
        self.rack.as_ref()
    }

    /// How long a draining node keeps its containers, if the manager said.
    pub fn grace(&self) -> Option<Duration> {
        self.grace
    }
}
