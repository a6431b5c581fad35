//! What one claim needs, and where it may go.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::node::check_labels;
use crate::device::DeviceRequest;
use crate::model::{Error, HostName, Locality, OrderedSet, RackName, Resources};

/// One unit of work: its size, and the nodes that it may run on. Build it once and claim it often.
///
/// ```
/// use wharfinger::cluster::ClaimRequest;
/// use wharfinger::device::{DeviceRequest, Share};
/// use wharfinger::{Bytes, Locality, Resources};
///
/// let request = ClaimRequest::new(Resources::new().with_cores(2).with_memory(Bytes::gib(8)))
///     .with_devices(DeviceRequest::shared("gpu", Share::new(1, 4)?))
///     .with_hosts(["n1", "n7"], Locality::Rack);
/// assert_eq!(request.to_string(), "2 cores, 8 GiB, 1/4 gpu");
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Written", into = "Written"))]
pub struct ClaimRequest {
    resources: Resources,
    devices: Option<DeviceRequest>,
    /// The named resources again, for nodes on which they are devices.
    pub(super) named: Vec<DeviceRequest>,
    pub(super) labels: BTreeSet<Arc<str>>,
    pub(super) unlabelled_only: bool,
    pub(super) hosts: OrderedSet<HostName>,
    /// The racks to try after `hosts`, if not those hosts' own. It is never stored.
    pub(super) near_racks: Option<Box<[RackName]>>,
    pub(super) relax: Locality,
    pub(super) rack: Option<RackName>,
    pub(super) avoided: OrderedSet<HostName>,
}

impl ClaimRequest {
    /// A unit of `resources`, on any node. Where a node has devices by the name of a named
    /// resource, the unit takes that many whole devices.
    pub fn new(resources: Resources) -> Self {
        Self {
            named: named_as_devices(&resources),
            resources,
            devices: None,
            labels: BTreeSet::new(),
            unlabelled_only: false,
            hosts: OrderedSet::default(),
            near_racks: None,
            relax: Locality::Anywhere,
            rack: None,
            avoided: OrderedSet::default(),
        }
    }

    /// Asks for devices, in place of a named resource of the same name. Default: none.
    #[must_use]
    pub fn with_devices(self, devices: DeviceRequest) -> Self {
        let resources = self.resources.with_named(devices.name(), 0);
        let devices = (devices.count() > 0).then_some(devices);
        Self { named: named_as_devices(&resources), resources, devices, ..self }
    }

    /// Adds a label that the node must have.
    #[must_use]
    pub fn with_label(mut self, label: &str) -> Self {
        self.labels.insert(label.into());
        self
    }

    /// Keeps off nodes that have any label. Default: labels keep nothing out.
    #[must_use]
    pub fn with_unlabelled_only(self) -> Self {
        Self { unlabelled_only: true, ..self }
    }

    /// Tries `hosts` first, then their racks, then anywhere, but goes no further than `relax`.
    /// An empty list has no effect.
    #[must_use]
    pub fn with_hosts(
        self,
        hosts: impl IntoIterator<Item = impl Into<HostName>>,
        relax: Locality,
    ) -> Self {
        let hosts: OrderedSet<_> = hosts.into_iter().map(Into::into).collect();
        Self { relax: if hosts.is_empty() { Locality::Anywhere } else { relax }, hosts, ..self }
    }

    /// Tries `hosts`, then `racks`, then anywhere, as far as `relax`. With neither, it has no effect.
    pub(crate) fn near(self, hosts: &[HostName], racks: &[RackName], relax: Locality) -> Self {
        if hosts.is_empty() && racks.is_empty() {
            return self;
        }
        let mut racks = racks.to_vec();
        racks.sort_unstable();
        racks.dedup();
        Self {
            hosts: hosts.iter().cloned().collect(),
            near_racks: Some(racks.into()),
            relax,
            ..self
        }
    }

    /// Keeps within one rack. Default: any rack.
    #[must_use]
    pub fn with_rack(self, rack: impl Into<RackName>) -> Self {
        Self { rack: Some(rack.into()), ..self }
    }

    /// Adds hosts to keep off, such as those of a blacklist.
    #[must_use]
    pub fn with_avoided(mut self, hosts: impl IntoIterator<Item = impl Into<HostName>>) -> Self {
        self.avoided.extend(hosts.into_iter().map(Into::into));
        self
    }

    /// The cores, memory and named resources of one unit.
    #[inline]
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The devices that [`with_devices`](Self::with_devices) asked for.
    #[inline]
    pub fn devices(&self) -> Option<&DeviceRequest> {
        self.devices.as_ref()
    }

    /// Whether it asks of a node only cores and memory.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        !self.has_named() && self.labels.is_empty() && !self.unlabelled_only
    }

    /// Whether it takes devices or named resources.
    #[inline]
    pub(super) fn has_named(&self) -> bool {
        !self.named.is_empty() || self.devices.is_some()
    }

    /// Whether the two fit on just the same nodes. Hosts that are merely preferred make no difference.
    pub(super) fn fits_like(&self, other: &Self) -> bool {
        self.needs() == other.needs()
            && self.avoided == other.avoided
            && (self.relax == Locality::Anywhere
                || (self.hosts == other.hosts && self.near_racks == other.near_racks))
    }

    /// Hashes alike all requests that [fit alike](Self::fits_like).
    pub(super) fn hash_fit(&self, state: &mut impl Hasher) {
        let required = self.hosts.iter().filter(|_| self.relax != Locality::Anywhere);
        // The sets are equal in any order.
        let hosts = required.chain(&self.avoided).map(|host| FxBuildHasher.hash_one(host));
        (self.needs(), hosts.fold(0, u64::wrapping_add)).hash(state);
    }

    fn needs(&self) -> impl Hash + Eq {
        (&self.resources, &self.devices, &self.labels, self.unlabelled_only, self.relax, &self.rack)
    }

    /// For callers that keep the request. The inventory does not, and finds no node for a bad one.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.resources.check()?;
        self.devices.iter().try_for_each(DeviceRequest::check)?;
        self.hosts.iter().chain(&self.avoided).try_for_each(HostName::check)?;
        self.rack.iter().chain(self.near_racks.iter().flatten()).try_for_each(RackName::check)?;
        check_labels(&self.labels)
    }
}

fn named_as_devices(resources: &Resources) -> Vec<DeviceRequest> {
    let whole =
        |(name, count): (_, u64)| DeviceRequest::whole(name, count.try_into().unwrap_or(u32::MAX));
    resources.all_named().map(whole).collect()
}

impl From<Resources> for ClaimRequest {
    fn from(resources: Resources) -> Self {
        Self::new(resources)
    }
}

impl fmt::Display for ClaimRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resources)?;
        self.devices.iter().try_for_each(|devices| write!(f, ", {devices}"))
    }
}

#[cfg(feature = "serde")]
#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    resources: Resources,
    devices: Option<DeviceRequest>,
    labels: BTreeSet<Arc<str>>,
    unlabelled_only: bool,
    hosts: Vec<HostName>,
    relax: Option<Locality>,
    rack: Option<RackName>,
    avoided: Vec<HostName>,
}

#[cfg(feature = "serde")]
impl From<Written> for ClaimRequest {
    fn from(written: Written) -> Self {
        let Written { labels, unlabelled_only, rack, .. } = written;
        let request = Self { labels, unlabelled_only, rack, ..Self::new(written.resources) }
            .with_hosts(written.hosts, written.relax.unwrap_or(Locality::Anywhere))
            .with_avoided(written.avoided);
        written.devices.into_iter().fold(request, Self::with_devices)
    }
}

#[cfg(feature = "serde")]
impl From<ClaimRequest> for Written {
    fn from(request: ClaimRequest) -> Self {
        Self {
            resources: request.resources,
            devices: request.devices,
            labels: request.labels,
            unlabelled_only: request.unlabelled_only,
            hosts: request.hosts.into_iter().collect(),
            relax: Some(request.relax),
            rack: request.rack,
            avoided: request.avoided.into_iter().collect(),
        }
    }
}
