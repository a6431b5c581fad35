//! A container that the manager has placed.

use std::fmt;
use std::sync::Arc;

use crate::model::{
    ContainerId, DeviceAddresses, HostName, NodeId, ProfileId, Resources, WorkerId,
};

/// Bytes that travel from a grant to its launch, such as a container token. They are never printed
/// or saved.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<[u8]>);

impl Secret {
    /// Wraps `bytes`.
    pub fn new(bytes: impl Into<Arc<[u8]>>) -> Self {
        Self(bytes.into())
    }

    /// The bytes.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What only some managers say of a container, kept apart so that the others do not pay for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Details {
    pub(crate) node: Option<NodeId>,
    pub(crate) devices: Vec<DeviceAddresses>,
    pub(crate) secret: Option<Secret>,
    pub(crate) worker: Option<WorkerId>,
}

impl Details {
    /// The details of a container on `node` with `devices`, unless it has neither.
    pub(crate) fn of(node: Option<NodeId>, devices: Vec<DeviceAddresses>) -> Option<Arc<Self>> {
        (node.is_some() || !devices.is_empty())
            .then(|| Arc::new(Self { node, devices, ..Self::default() }))
    }
}

/// A container on a host. It is matched by its profile, never by its size, since managers round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub(crate) container: ContainerId,
    pub(crate) profile: ProfileId,
    pub(crate) host: HostName,
    pub(crate) resources: Option<Resources>,
    pub(crate) details: Option<Arc<Details>>,
}

impl Grant {
    /// A container of `profile`'s size on `host`.
    ///
    /// An adopted container whose profile is not defined joins the first profile that fits in it.
    #[inline]
    pub fn new(
        container: impl Into<ContainerId>,
        profile: ProfileId,
        host: impl Into<HostName>,
    ) -> Self {
        Self {
            container: container.into(),
            profile,
            host: host.into(),
            resources: None,
            details: None,
        }
    }

    /// Sets the size that the manager reported.
    #[must_use]
    pub fn with_resources(self, resources: Resources) -> Self {
        Self { resources: Some(resources), ..self }
    }

    /// Names the node on the host.
    #[must_use]
    pub fn with_node(mut self, node: impl Into<NodeId>) -> Self {
        self.details_mut().node = Some(node.into());
        self
    }

    /// Names devices that the container may use.
    #[must_use]
    pub fn with_devices(mut self, devices: impl IntoIterator<Item = DeviceAddresses>) -> Self {
        self.details_mut().devices.extend(devices);
        self
    }

    /// Attaches what the launch will need.
    #[must_use]
    pub fn with_secret(mut self, secret: Secret) -> Self {
        self.details_mut().secret = Some(secret);
        self
    }

    /// For an adopted container, names the worker that it was launched as. Without this it keeps
    /// a container id that is a worker id, and otherwise gets a new one.
    #[must_use]
    pub fn with_worker(mut self, worker: WorkerId) -> Self {
        self.details_mut().worker = Some(worker);
        self
    }

    fn details_mut(&mut self) -> &mut Details {
        Arc::make_mut(self.details.get_or_insert_default())
    }

    /// The container.
    pub fn container(&self) -> &ContainerId {
        &self.container
    }

    /// The profile that was asked for.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// The host.
    pub fn host(&self) -> &HostName {
        &self.host
    }

    /// The size that the manager reported, if it did.
    pub fn resources(&self) -> Option<&Resources> {
        self.resources.as_ref()
    }

    /// The node on the host, if the manager names nodes.
    pub fn node(&self) -> Option<&NodeId> {
        self.details.as_ref()?.node.as_ref()
    }

    /// The devices that the container may use, if the manager names them.
    pub fn devices(&self) -> &[DeviceAddresses] {
        self.details.as_ref().map_or(&[], |details| &details.devices)
    }

    /// What the launch will need.
    pub fn secret(&self) -> Option<&Secret> {
        self.details.as_ref()?.secret.as_ref()
    }

    /// The worker that an adopted container was launched as, if it is known.
    pub fn worker(&self) -> Option<WorkerId> {
        self.details.as_ref().and_then(|details| details.worker).or(self.container.as_worker())
    }
}
