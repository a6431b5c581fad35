//! Orders to start a worker.

use std::sync::Arc;

use super::{Details, Grant, Secret};
use crate::model::launch::LaunchSpec;
use crate::model::{
    ContainerId, DeviceAddresses, HostName, Locality, NodeId, Profile, RackName, Resources, Share,
    WorkerId,
};

/// An order to start a worker in a container whose host is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub(crate) worker: WorkerId,
    pub(crate) container: ContainerId,
    pub(crate) profile: Arc<Profile>,
    pub(crate) host: HostName,
    pub(crate) locality: Locality,
    pub(crate) resources: Resources,
    pub(crate) details: Option<Arc<Details>>,
}

impl Launch {
    /// An order to start `worker` of `profile` in the container of `grant`.
    pub fn new(worker: WorkerId, profile: impl Into<Arc<Profile>>, grant: Grant) -> Self {
        let profile = profile.into();
        Self {
            worker,
            container: grant.container,
            host: grant.host,
            locality: Locality::Anywhere,
            resources: grant.resources.unwrap_or_else(|| profile.container_size()),
            details: grant.details,
            profile,
        }
    }

    /// Says how near to the preferred hosts the container is. Default: anywhere.
    #[must_use]
    pub fn with_locality(self, locality: Locality) -> Self {
        Self { locality, ..self }
    }

    /// Runs `spec` in place of the profile's.
    #[must_use]
    pub fn with_spec(self, spec: impl Into<Arc<LaunchSpec>>) -> Self {
        Self { profile: running(self.profile, spec.into()), ..self }
    }

    /// The worker.
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    /// The container.
    pub fn container(&self) -> &ContainerId {
        &self.container
    }

    /// The worker's profile.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// What to run.
    pub fn spec(&self) -> &LaunchSpec {
        self.profile.launch()
    }

    /// The host, as the manager spells it.
    pub fn host(&self) -> &HostName {
        &self.host
    }

    /// How near to the preferred hosts the container is.
    pub fn locality(&self) -> Locality {
        self.locality
    }

    /// The container's size, overhead included.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The node that the grant or offer named.
    pub fn node(&self) -> Option<&NodeId> {
        self.details.as_ref()?.node.as_ref()
    }

    /// The devices that the container may use, if the manager names them.
    pub fn devices(&self) -> &[DeviceAddresses] {
        self.details.as_ref().map_or(&[], |details| &details.devices)
    }

    /// What the grant carried for this launch.
    pub fn secret(&self) -> Option<&Secret> {
        self.details.as_ref()?.secret.as_ref()
    }
}

/// An order to create a worker wherever the manager finds room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Create {
    pub(crate) worker: WorkerId,
    pub(crate) profile: Arc<Profile>,
    pub(crate) hosts: Vec<HostName>,
    pub(crate) racks: Vec<RackName>,
    pub(crate) relax: Locality,
    pub(crate) avoid: Arc<[HostName]>,
    pub(crate) share: Option<(Arc<str>, Share)>,
}

impl Create {
    /// An order to create `worker` of `profile` anywhere.
    pub fn new(worker: WorkerId, profile: impl Into<Arc<Profile>>) -> Self {
        let (hosts, racks, avoid) = Default::default();
        Self {
            worker,
            profile: profile.into(),
            hosts,
            racks,
            relax: Locality::Anywhere,
            avoid,
            share: None,
        }
    }

    /// Prefers `hosts` and then `racks`, and goes no farther than `relax`.
    #[must_use]
    pub fn with_preference(
        self,
        hosts: impl IntoIterator<Item = HostName>,
        racks: impl IntoIterator<Item = RackName>,
        relax: Locality,
    ) -> Self {
        Self {
            hosts: hosts.into_iter().collect(),
            racks: racks.into_iter().collect(),
            relax,
            ..self
        }
    }

    /// Takes `share` of one device of the resource `name`, in place of the profile's whole ones.
    /// Only a session [with shares](super::Session::with_shares) can serve it.
    #[must_use]
    pub fn with_share(self, name: &str, share: Share) -> Self {
        Self { share: Some((name.into(), share)), ..self }
    }

    /// Forbids `hosts`.
    #[must_use]
    pub fn with_avoided(self, hosts: impl IntoIterator<Item = HostName>) -> Self {
        Self { avoid: hosts.into_iter().collect(), ..self }
    }

    /// Runs `spec` in place of the profile's.
    #[must_use]
    pub fn with_spec(self, spec: impl Into<Arc<LaunchSpec>>) -> Self {
        Self { profile: running(self.profile, spec.into()), ..self }
    }

    /// The worker.
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    /// The id by which events name the worker.
    pub fn container(&self) -> ContainerId {
        self.worker.into()
    }

    /// The worker's profile, which has its size and label.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// What to run.
    pub fn spec(&self) -> &LaunchSpec {
        self.profile.launch()
    }

    /// The preferred hosts, best first.
    pub fn hosts(&self) -> &[HostName] {
        &self.hosts
    }

    /// The racks of the preferred hosts, as far as they are known.
    pub fn racks(&self) -> &[RackName] {
        &self.racks
    }

    /// How far from the preferred hosts the worker may land.
    pub fn relax(&self) -> Locality {
        self.relax
    }

    /// Hosts on which the worker must not land.
    pub fn avoided(&self) -> &[HostName] {
        &self.avoid
    }

    /// The resource of which it takes a share of one device in place of its profile's whole ones,
    /// and that share. Only a session [with shares](super::Session::with_shares) gets such orders.
    pub fn share(&self) -> Option<(&str, Share)> {
        self.share.as_ref().map(|(name, share)| (&**name, *share))
    }
}

fn running(profile: Arc<Profile>, spec: Arc<LaunchSpec>) -> Arc<Profile> {
    Arc::new(Arc::unwrap_or_clone(profile).with_launch(spec))
}
