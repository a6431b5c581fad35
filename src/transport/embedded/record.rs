//! What the cluster knows of one container.

use super::ApplicationId;
use super::nodes::Lease;
use crate::cluster::scheduler::Lane;
use crate::model::message::Grant;
use crate::model::{
    ContainerId, DeviceAddresses, Exit, HostName, Locality, ProfileId, Resources, WorkerId,
};

/// A container's number in the whole cluster. Container ids are unique only within an application.
pub(super) type Serial = u64;

/// How far a container of an [`EmbeddedCluster`](super::EmbeddedCluster) has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ContainerStage {
    /// Create view: it waits for room, and holds nothing.
    Pending,
    /// Ask view: it holds resources, and the next heartbeat will tell the application.
    Allocated,
    /// Ask view: the application has been told, and no worker is in it.
    Granted,
    /// Its node is starting the worker.
    Starting,
    /// The worker runs.
    Running,
    /// Its node is stopping the worker. It holds its resources until that is done.
    Stopping,
    /// It has ended.
    Ended,
}

/// The truth about one container of an [`EmbeddedCluster`](super::EmbeddedCluster).
#[derive(Clone, Debug)]
pub struct ContainerRecord {
    pub(super) id: ContainerId,
    pub(super) application: ApplicationId,
    pub(super) attempt: u32,
    pub(super) profile: ProfileId,
    pub(super) stage: ContainerStage,
    pub(super) lease: Option<Lease>,
    /// Create view: where it waits while it is pending.
    pub(super) lane: Lane,
    pub(super) resources: Resources,
    /// Ask view: the relax limit of the rows that it served, and the level at which it did.
    pub(super) served: Option<(Locality, Locality)>,
    pub(super) worker: Option<WorkerId>,
    pub(super) launches: u32,
    /// While it is stopping, the exit that will be reported.
    pub(super) exit: Option<Exit>,
}

impl ContainerRecord {
    /// The id by which its application knows it.
    pub fn id(&self) -> &ContainerId {
        &self.id
    }

    /// The attempt that obtained it.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The profile that it was obtained for.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// How far it has come.
    pub fn stage(&self) -> ContainerStage {
        self.stage
    }

    /// Its host, once it has been placed.
    pub fn host(&self) -> Option<&HostName> {
        self.lease.as_ref().map(|lease| &lease.name)
    }

    /// Its size, as the application is told it.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Its devices.
    pub fn devices(&self) -> &[DeviceAddresses] {
        self.lease.as_ref().map_or(&[], |lease| &lease.devices)
    }

    /// The worker that was first ordered for it.
    pub fn worker(&self) -> Option<WorkerId> {
        self.worker
    }

    /// How many launches and accepts have named it, or 1 for a created worker that was placed.
    /// Only the first starts a worker.
    pub fn launches(&self) -> u32 {
        self.launches
    }

    /// How it ended, if it has.
    pub fn exit(&self) -> Option<&Exit> {
        self.exit.as_ref().filter(|_| self.stage == ContainerStage::Ended)
    }

    /// The container as a grant, once it has been placed.
    pub(super) fn grant(&self) -> Option<Grant> {
        let grant =
            Grant::new(&self.id, self.profile, self.host()?).with_resources(self.resources.clone());
        Some(match self.devices() {
            [] => grant,
            devices => grant.with_devices(devices.iter().cloned()),
        })
    }
}
