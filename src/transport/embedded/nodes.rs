//! The scheduler's nodes, seen by host: each node of an embedded cluster is one host.

use crate::cluster::scheduler::{Scheduler, Service};
use crate::cluster::{ClaimId, ClaimRequest, Inventory, Node, NodeView};
use crate::device::{DeviceRequest, Share};
use crate::model::message::{NodeState, NodeUpdate, Offer};
use crate::model::{
    ClusterLimits, DeviceAddresses, Error, HostId, HostName, Map, NodeId, OfferId, RackName,
    Resources, Set, Topology,
};

/// What one container of a profile takes, after the manager's rounding.
#[derive(Clone, PartialEq)]
pub(super) struct Footprint {
    pub(super) request: ClaimRequest,
    /// The size that the application is told.
    pub(super) reported: Resources,
}

impl Footprint {
    pub(super) fn new(
        size: Resources,
        label: Option<&str>,
        limits: Option<&ClusterLimits>,
    ) -> Self {
        let size = limits.map_or(size.clone(), |limits| limits.round(&size));
        let (taken, reported) = match limits.is_none_or(ClusterLimits::counts_cores) {
            true => (size.clone(), size),
            false => (size.clone().with_cores(0), size.with_cores(1)),
        };
        let request = match label {
            None => ClaimRequest::new(taken),
            Some("") => ClaimRequest::new(taken).with_unlabelled_only(),
            Some(label) => ClaimRequest::new(taken).with_label(label),
        };
        Self { request, reported }
    }

    pub(super) fn with_share(self, (name, share): (&str, Share)) -> Self {
        Self { request: self.request.with_devices(DeviceRequest::shared(name, share)), ..self }
    }

    pub(super) fn avoiding<'a>(
        &self,
        hosts: impl IntoIterator<Item = &'a HostName>,
    ) -> ClaimRequest {
        self.request.clone().with_avoided(hosts)
    }
}

/// A container's hold on a host.
#[derive(Clone, Debug)]
pub(super) struct Lease {
    pub(super) claim: ClaimId,
    pub(super) host: HostId,
    pub(super) name: HostName,
    pub(super) devices: Vec<DeviceAddresses>,
}

struct Entry {
    id: NodeId,
    state: NodeState,
}

/// A lost node stays in the inventory, drained, so that it can come back.
#[derive(Default)]
pub(super) struct Nodes {
    topology: Topology,
    entries: Vec<Entry>,
    racks: Map<RackName, Vec<HostId>>,
    labels: Set<String>,
    device_names: Set<String>,
    usable: u32,
    limits: Option<ClusterLimits>,
}

impl Nodes {
    /// Adds a node that counts as lost until its state is set.
    pub(super) fn add(&mut self, scheduler: &mut Scheduler, node: Node) -> Result<HostId, Error> {
        if self.find(node.host()).is_some() || scheduler.inventory().node(node.id()).is_some() {
            return Err(Error::conflict("node", node.id(), "has the host or the id of another"));
        }
        scheduler.add_node(node.clone(), Service::Closed)?;
        let host = self.topology.add_host(node.host()).inspect_err(|_| {
            scheduler.remove_node(node.id());
        })?;
        self.entries.push(Entry { id: node.id().clone(), state: NodeState::Lost });
        self.topology.set_rack(host, node.rack())?;
        if let Some(rack) = node.rack() {
            self.racks.entry(rack.clone()).or_default().push(host);
        }
        self.labels.extend(node.labels().map(str::to_owned));
        self.device_names.extend(node.devices().iter().map(|device| device.name().to_owned()));
        let size = self.view(scheduler.inventory(), host).map(idle).unwrap_or_default();
        let before = self.limits.as_ref().map(ClusterLimits::maximum).cloned().unwrap_or_default();
        self.limits = Some(ClusterLimits::new(most_of_each(before, &size)));
        Ok(host)
    }

    pub(super) fn set_state(&mut self, scheduler: &mut Scheduler, host: HostId, state: NodeState) {
        let entry = &mut self.entries[host.index()];
        self.usable += u32::from(state == NodeState::Usable);
        self.usable -= u32::from(entry.state == NodeState::Usable);
        entry.state = state;
        scheduler.set_service(
            &entry.id,
            if state == NodeState::Usable { Service::Open } else { Service::Closed },
        );
    }

    pub(super) fn limits(&self) -> Option<&ClusterLimits> {
        self.limits.as_ref()
    }

    pub(super) fn usable(&self) -> u32 {
        self.usable
    }

    pub(super) fn knows_label(&self, label: &str) -> bool {
        label.is_empty() || self.labels.contains(label)
    }

    /// Whether nodes have the resource `name` as a mere amount, of which there are no shares.
    pub(super) fn has_only_an_amount_of(&self, name: &str) -> bool {
        !self.device_names.contains(name)
            && self.limits().is_some_and(|limits| limits.maximum().named(name) > 0)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = HostId> {
        self.topology.hosts().map(|(host, _)| host)
    }

    pub(super) fn find(&self, host: &HostName) -> Option<HostId> {
        self.topology.host_id(host)
    }

    pub(super) fn id(&self, host: HostId) -> &NodeId {
        &self.entries[host.index()].id
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn name(&self, host: HostId) -> &HostName {
        self.topology.name(host)
    }

    pub(super) fn rack(&self, host: HostId) -> Option<&RackName> {
        self.topology.rack_name(self.topology.rack_of(host)?)
    }

    /// The hosts of `racks` that have room for `footprint`, emptiest first.
    pub(super) fn roomy_in<'a>(
        &self,
        inventory: &Inventory,
        racks: impl IntoIterator<Item = &'a RackName>,
        footprint: &Footprint,
    ) -> Vec<HostId> {
        let hosts = racks.into_iter().filter_map(|rack| self.racks.get(rack)).flatten();
        let mut rooms: Vec<_> =
            hosts.map(|host| (self.room(inventory, *host, footprint), *host)).collect();
        rooms.retain(|(room, _)| *room > 0);
        rooms.sort_by_key(|(room, _)| std::cmp::Reverse(*room));
        rooms.into_iter().map(|(_, host)| host).collect()
    }

    pub(super) fn room(&self, inventory: &Inventory, host: HostId, footprint: &Footprint) -> u64 {
        self.view(inventory, host).map_or(0, |node| node.room_for(&footprint.request))
    }

    pub(super) fn update(&self, host: HostId) -> NodeUpdate {
        let update = NodeUpdate::new(self.name(host), self.entries[host.index()].state);
        self.rack(host).into_iter().fold(update, NodeUpdate::with_rack)
    }

    /// What new containers can have.
    pub(super) fn free(&self, inventory: &Inventory, host: HostId) -> Resources {
        self.view(inventory, host).filter(|node| !node.is_draining()).map(idle).unwrap_or_default()
    }

    /// An offer of `resources`, which names the idle devices that no `earlier` offer does.
    pub(super) fn offer(
        &self,
        inventory: &Inventory,
        id: OfferId,
        host: HostId,
        resources: Resources,
        earlier: &[Offer],
    ) -> Offer {
        let most = resources.clone();
        let offer = self
            .rack(host)
            .into_iter()
            .fold(Offer::new(id, self.name(host), resources), Offer::with_rack);
        let Some(node) = self.view(inventory, host) else { return offer };
        let unoffered = |kind: DeviceAddresses| {
            let offered =
                || earlier.iter().flat_map(Offer::devices).filter(|it| it.name() == kind.name());
            let left = kind
                .addresses()
                .iter()
                .filter(|address| !offered().any(|it| it.addresses().contains(address)))
                .take(most.named(kind.name()).try_into().unwrap_or(usize::MAX));
            Some(DeviceAddresses::new(kind.name(), left))
                .filter(|left| !left.addresses().is_empty())
        };
        offer
            .with_labels(node.node().labels())
            .with_devices(node.idle_devices().into_iter().filter_map(unoffered))
    }

    pub(super) fn lease(&self, inventory: &Inventory, claim: ClaimId) -> Option<Lease> {
        let held = inventory.claimed(claim)?;
        let name = held.node().host().clone();
        Some(Lease { claim, host: self.find(&name)?, name, devices: held.devices() })
    }

    fn view<'a>(&self, inventory: &'a Inventory, host: HostId) -> Option<NodeView<'a>> {
        inventory.node(self.id(host))
    }
}

/// What is unclaimed, with each idle device counted as a named resource.
fn idle(node: NodeView<'_>) -> Resources {
    let count = |free: Resources, kind: &DeviceAddresses| {
        free.with_named(kind.name(), kind.addresses().len() as u64)
    };
    node.idle_devices().iter().fold(node.free().clone(), count)
}

fn most_of_each(a: Resources, b: &Resources) -> Resources {
    let (millicores, memory) = (a.millicores().max(b.millicores()), a.memory().max(b.memory()));
    b.all_named().fold(a.with_millicores(millicores).with_memory(memory), |most, (name, count)| {
        let count = count.max(most.named(name));
        most.with_named(name, count)
    })
}
