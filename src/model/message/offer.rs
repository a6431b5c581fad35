//! Resources that a manager holds out.

use crate::model::{DeviceAddresses, HostName, NodeId, OfferId, RackName, Resources};

/// Free resources on one host, for one accept or decline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub(crate) id: OfferId,
    pub(crate) host: HostName,
    pub(crate) resources: Resources,
    /// Boxed, since every event is as large as the largest.
    pub(crate) extras: Box<OfferExtras>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct OfferExtras {
    node: Option<NodeId>,
    rack: Option<RackName>,
    labels: Vec<String>,
    pub(crate) devices: Vec<DeviceAddresses>,
}

impl Offer {
    /// An offer of `resources` on `host`.
    pub fn new(id: impl Into<OfferId>, host: impl Into<HostName>, resources: Resources) -> Self {
        Self { id: id.into(), host: host.into(), resources, extras: Box::default() }
    }

    /// Names the node on the host.
    #[must_use]
    pub fn with_node(mut self, node: impl Into<NodeId>) -> Self {
        self.extras.node = Some(node.into());
        self
    }

    /// Names the host's rack.
    #[must_use]
    pub fn with_rack(mut self, rack: impl Into<RackName>) -> Self {
        self.extras.rack = Some(rack.into());
        self
    }

    /// Adds labels that the node has.
    #[must_use]
    pub fn with_labels(mut self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.extras.labels.extend(labels.into_iter().map(Into::into));
        self
    }

    /// Gives the addresses of devices that the resources count. Each launch is told its own.
    #[must_use]
    pub fn with_devices(mut self, devices: impl IntoIterator<Item = DeviceAddresses>) -> Self {
        self.extras.devices.extend(devices);
        self
    }

    /// The id.
    pub fn id(&self) -> &OfferId {
        &self.id
    }

    /// The host.
    pub fn host(&self) -> &HostName {
        &self.host
    }

    /// What is free.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The node on the host, if the manager names nodes.
    pub fn node(&self) -> Option<&NodeId> {
        self.extras.node.as_ref()
    }

    /// The host's rack, if the manager names it.
    pub fn rack(&self) -> Option<&RackName> {
        self.extras.rack.as_ref()
    }

    /// The node's labels.
    pub fn labels(&self) -> &[String] {
        &self.extras.labels
    }

    /// The addresses of the offered devices, if the manager names them.
    pub fn devices(&self) -> &[DeviceAddresses] {
        &self.extras.devices
    }
}
