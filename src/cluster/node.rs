//! The description of a node.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::device::{Device, MAX_DEVICES};
use crate::model::{Error, HostName, NodeId, RackName, Resources, check_name};

const MAX_LABELS: usize = 256;

/// What a node has and where it is.
///
/// ```
/// use wharfinger::cluster::Node;
/// use wharfinger::device::Device;
/// use wharfinger::{Bytes, Resources};
///
/// let node = Node::new("n1", Resources::new().with_cores(32).with_memory(Bytes::gib(128)))
///     .with_rack("/rack1")
///     .with_label("ssd")
///     .with_devices(["0", "1"].map(|at| Device::new("gpu", at).with_model("T4")));
/// assert_eq!(node.host().as_str(), "n1");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Written", into = "Written"))]
pub struct Node {
    id: NodeId,
    host: HostName,
    rack: Option<RackName>,
    resources: Resources,
    pub(super) labels: BTreeSet<Arc<str>>,
    devices: Vec<Device>,
}

impl Node {
    /// A node that has `resources`.
    pub fn new(id: impl Into<NodeId>, resources: Resources) -> Self {
        let id = id.into();
        let host = id.as_str().into();
        Self { id, host, rack: None, resources, labels: BTreeSet::new(), devices: Vec::new() }
    }

    /// Names the machine, which may run several nodes. Default: the node's id.
    #[must_use]
    pub fn with_host(self, host: impl Into<HostName>) -> Self {
        Self { host: host.into(), ..self }
    }

    /// Names the rack. Default: unknown.
    #[must_use]
    pub fn with_rack(self, rack: impl Into<RackName>) -> Self {
        Self { rack: Some(rack.into()), ..self }
    }

    /// Replaces the resources.
    #[must_use]
    pub fn with_resources(self, resources: Resources) -> Self {
        Self { resources, ..self }.with_devices([])
    }

    /// Adds a label, which requests may require.
    #[must_use]
    pub fn with_label(mut self, label: &str) -> Self {
        self.labels.insert(label.into());
        self
    }

    /// Adds devices. They take the place of a named resource of the same name.
    #[must_use]
    pub fn with_devices(mut self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.devices.extend(devices.into_iter().take(MAX_DEVICES + 1));
        self.resources = without_devices(&self.resources, &self.devices);
        self
    }

    /// The id.
    pub fn id(&self) -> &NodeId {
        &self.id
    }

    /// The machine.
    pub fn host(&self) -> &HostName {
        &self.host
    }

    /// The rack, if it is known.
    pub fn rack(&self) -> Option<&RackName> {
        self.rack.as_ref()
    }

    /// The cores, memory and named resources, devices aside.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The labels, in name order.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = &str> {
        self.labels.iter().map(|label| &**label)
    }

    /// The devices.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Checks all but the devices, which their pool checks.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.id.check()?;
        self.host.check()?;
        self.rack.iter().try_for_each(RackName::check)?;
        self.resources.check()?;
        check_labels(&self.labels)
    }
}

pub(super) fn check_labels(labels: &BTreeSet<Arc<str>>) -> Result<(), Error> {
    if labels.len() > MAX_LABELS {
        return Err(Error::too_large("the number of labels", labels.len(), MAX_LABELS));
    }
    labels.iter().try_for_each(|label| check_name("node label", label))
}

/// `resources` less the named ones that `devices` provide.
#[inline]
pub(super) fn without_devices(resources: &Resources, devices: &[Device]) -> Resources {
    let provided = |name: &str| devices.iter().any(|device| device.name() == name);
    let names = resources.all_named().filter(|(name, _)| provided(name));
    names.fold(resources.clone(), |rest, (name, _)| rest.with_named(name, 0))
}

#[cfg(feature = "serde")]
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    id: NodeId,
    host: Option<HostName>,
    rack: Option<RackName>,
    resources: Resources,
    #[serde(default)]
    labels: BTreeSet<Arc<str>>,
    #[serde(default)]
    devices: Vec<Device>,
}

#[cfg(feature = "serde")]
impl From<Written> for Node {
    fn from(Written { id, host, rack, resources, labels, devices }: Written) -> Self {
        let node = Self::new(id, resources).with_devices(devices);
        Self { host: host.unwrap_or(node.host), rack, labels, ..node }
    }
}

#[cfg(feature = "serde")]
impl From<Node> for Written {
    fn from(Node { id, host, rack, resources, labels, devices }: Node) -> Self {
        Self { id, host: Some(host), rack, resources, labels, devices }
    }
}
