//! What is known of one worker.

use std::sync::Arc;

use crate::model::message::{Create, Details, Launch};
use crate::model::{
    ContainerId, DeviceAddresses, HostName, Locality, NodeId, ProfileId, Resources, WorkerId,
};

/// How far a worker has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum WorkerState {
    /// Create view: it has been asked for and has no host yet.
    Pending,
    /// It has a container, and has not started or is not ready.
    Starting,
    /// It is running.
    Running,
}

/// A worker as it was at one moment. An allocator makes one from its [`Launch`] or its [`Create`].
///
/// Its grant's secret is neither serialised nor compared.
#[derive(Clone, Debug, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Written", into = "Written"))]
pub struct Worker {
    pub(super) id: WorkerId,
    pub(super) container: ContainerId,
    pub(super) profile: ProfileId,
    pub(super) state: WorkerState,
    pub(super) host: Option<HostName>,
    pub(super) locality: Locality,
    pub(super) resources: Resources,
    pub(super) details: Option<Arc<Details>>,
    pub(super) command: Option<u64>,
}

impl Worker {
    /// The same worker in another state.
    #[must_use]
    pub fn with_state(self, state: WorkerState) -> Self {
        Self { state, ..self }
    }

    /// Says which [command](super::Command) it is for.
    #[must_use]
    pub fn with_command(self, command: u64) -> Self {
        Self { command: Some(command), ..self }
    }

    /// The id.
    pub fn id(&self) -> WorkerId {
        self.id
    }

    /// Its container.
    pub fn container(&self) -> &ContainerId {
        &self.container
    }

    /// Its profile.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// The id of the [command](super::Command) that it is for, if it is for one.
    pub fn command(&self) -> Option<u64> {
        self.command
    }

    /// How far it has come.
    pub fn state(&self) -> WorkerState {
        self.state
    }

    /// Its host, if the manager has named one.
    pub fn host(&self) -> Option<&HostName> {
        self.host.as_ref()
    }

    /// How near to the preferred hosts it was placed.
    pub fn locality(&self) -> Locality {
        self.locality
    }

    /// Its container's size, overhead included.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Its node, if the manager names nodes.
    pub fn node(&self) -> Option<&NodeId> {
        self.details.as_ref()?.node.as_ref()
    }

    /// The devices that it may use, if the manager names them.
    pub fn devices(&self) -> &[DeviceAddresses] {
        self.details.as_ref().map_or(&[], |details| &details.devices)
    }
}

impl PartialEq for Worker {
    fn eq(&self, other: &Self) -> bool {
        let Self { id, container, profile, state, host, locality, resources, details: _, command } =
            self;
        (id, container, profile, state)
            == (&other.id, &other.container, &other.profile, &other.state)
            && (host, locality, resources) == (&other.host, &other.locality, &other.resources)
            && (*command, self.node(), self.devices())
                == (other.command, other.node(), other.devices())
    }
}

impl From<&Launch> for Worker {
    /// The starting worker that `launch` orders.
    fn from(launch: &Launch) -> Self {
        Self {
            id: launch.worker,
            container: launch.container.clone(),
            profile: launch.profile.id(),
            state: WorkerState::Starting,
            host: Some(launch.host.clone()),
            locality: launch.locality,
            resources: launch.resources.clone(),
            details: launch.details.clone(),
            command: None,
        }
    }
}

impl From<&Create> for Worker {
    /// The pending worker that `create` orders.
    fn from(create: &Create) -> Self {
        Self {
            id: create.worker,
            container: create.container(),
            profile: create.profile.id(),
            state: WorkerState::Pending,
            host: None,
            locality: Locality::Anywhere,
            resources: create.profile.container_size(),
            details: None,
            command: None,
        }
    }
}

/// What the getters show, which leaves out the secret.
#[cfg(feature = "serde")]
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename = "Worker")]
struct Written {
    id: WorkerId,
    container: ContainerId,
    profile: ProfileId,
    state: WorkerState,
    host: Option<HostName>,
    node: Option<NodeId>,
    locality: Locality,
    resources: Resources,
    devices: Vec<DeviceAddresses>,
    command: Option<u64>,
}

#[cfg(feature = "serde")]
impl From<Worker> for Written {
    fn from(worker: Worker) -> Self {
        let (node, devices) = (worker.node().cloned(), worker.devices().to_vec());
        let Worker { id, container, profile, state, host, locality, resources, command, .. } =
            worker;
        Self { id, container, profile, state, host, node, locality, resources, devices, command }
    }
}

#[cfg(feature = "serde")]
impl From<Written> for Worker {
    fn from(written: Written) -> Self {
        let Written { id, container, profile, state, host, locality, resources, command, .. } =
            written;
        let details = Details::of(written.node, written.devices);
        Self { id, container, profile, state, host, locality, resources, details, command }
    }
}
