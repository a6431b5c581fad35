//! Hosts and racks, interned to integers.

use std::fmt;

use hashbrown::HashTable;

use super::{Error, HostName, OrderedSet, RackName};
use crate::support::Slab;

/// So many of the hosts that were added last are never forgotten.
const RECENT_HOSTS: usize = 1024;

/// How near to its data something is, or may be. Nearer levels sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Locality {
    /// On a preferred host.
    Host,
    /// In the rack of a preferred host.
    Rack,
    /// Anywhere.
    Anywhere,
}

impl Locality {
    pub(crate) const ALL: [Self; 3] = [Self::Host, Self::Rack, Self::Anywhere];
}

impl fmt::Display for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Host => "host",
            Self::Rack => "rack",
            Self::Anywhere => "anywhere",
        })
    }
}

macro_rules! dense_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The id as an index. Ids count up from 0, so a `Vec` serves as a map.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

dense_id!(
    /// A host's number in one [`Topology`].
    HostId
);
dense_id!(
    /// A rack's number in one [`Topology`].
    RackId
);

/// The hosts that have been named so far, and the racks of those whose rack is known.
///
/// Nothing is looked up: the topology is only what it was told. One of the caller's own keeps every
/// host. An allocator's forgets those that are long gone and uses their ids again, if its policies
/// [allow that](crate::request::RequestBuilder::hosts_in_use).
///
/// ```
/// use wharfinger::Topology;
///
/// let mut topology = Topology::new();
/// let a = topology.add_host(&"a".into())?;
/// let b = topology.add_host(&"b".into())?;
/// topology.set_rack(a, Some(&"/rack1".into()))?;
/// assert_eq!(topology.host_id(&"A.".into()), Some(a));
/// assert!(topology.rack_of(a).is_some() && topology.rack_of(b).is_none());
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Topology {
    hosts: Slab<u32, HostName>,
    /// By host id. Apart from the names, it is small enough to stay in the cache.
    host_racks: Vec<Option<RackId>>,
    by_name: HashTable<HostId>,
    /// The oldest first.
    by_age: Vec<HostId>,
    /// How many hosts the last [`forget`](Self::forget) left.
    kept: usize,
    racks: OrderedSet<RackName>,
    moves: u64,
}

impl Topology {
    /// The most hosts, and the most racks, that one topology holds.
    pub const MAX_HOSTS: usize = 1 << 24;

    /// A topology with no hosts.
    pub fn new() -> Self {
        Self::default()
    }

    /// The id of `host`, which is added if it is new.
    ///
    /// # Errors
    /// The name is empty, too long or `*`, or the topology is full.
    #[inline(always)]
    pub fn add_host(&mut self, host: &HostName) -> Result<HostId, Error> {
        self.host_id(host).map_or_else(|| self.insert(host), Ok)
    }

    #[inline(never)]
    fn insert(&mut self, host: &HostName) -> Result<HostId, Error> {
        host.check()?;
        next_index("host", host, self.hosts.len())?;
        let id = HostId(self.hosts.insert(host.clone()));
        self.host_racks.resize(self.host_racks.len().max(id.index() + 1), None);
        self.by_age.push(id);
        self.by_name.insert_unique(host.hash_code(), id, |id| self.hosts[id.0].hash_code());
        Ok(id)
    }

    /// Puts `host` in `rack`, or in none.
    ///
    /// # Errors
    /// The host is not of this topology, or the rack's name is empty, too long or `*`.
    pub fn set_rack(&mut self, host: HostId, rack: Option<&RackName>) -> Result<(), Error> {
        if self.host_name(host).is_none() {
            return Err(Error::unknown("host number", host.0));
        }
        let rack = rack.map(|rack| self.add_rack(rack)).transpose()?;
        self.moves +=
            u64::from(std::mem::replace(&mut self.host_racks[host.index()], rack) != rack);
        Ok(())
    }

    fn add_rack(&mut self, rack: &RackName) -> Result<RackId, Error> {
        if let Some(index) = self.racks.get_index_of(rack) {
            return Ok(RackId(index as u32));
        }
        rack.check()?;
        let id = RackId(next_index("rack", rack, self.racks.len())?);
        self.racks.insert(rack.clone());
        Ok(id)
    }

    /// The id of `host`, if it has been added.
    #[inline(always)]
    pub fn host_id(&self, host: &HostName) -> Option<HostId> {
        self.by_name.find(host.hash_code(), |id| self.hosts[id.0] == *host).copied()
    }

    /// The name of `host`, unless the id is of another topology.
    #[inline]
    pub fn host_name(&self, host: HostId) -> Option<&HostName> {
        self.hosts.get(host.0)
    }

    /// The rack of `host`, if it is known.
    #[inline]
    pub fn rack_of(&self, host: HostId) -> Option<RackId> {
        *self.host_racks.get(host.index())?
    }

    /// The name of `rack`, unless the id is of another topology.
    #[inline]
    pub fn rack_name(&self, rack: RackId) -> Option<&RackName> {
        self.racks.get_index(rack.index())
    }

    /// Every host, in the order of its id.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = (HostId, &HostName)> {
        self.hosts.iter().map(|(index, name)| (HostId(index), name))
    }

    /// The name of a host that this topology issued.
    #[inline]
    pub(crate) fn name(&self, host: HostId) -> &HostName {
        &self.hosts[host.0]
    }

    /// How near `host` is to the nearest of `preferred`.
    pub(crate) fn locality(&self, host: Option<HostId>, preferred: &[HostId]) -> Locality {
        let shares = |rack| preferred.iter().any(|&other| self.rack_of(other) == Some(rack));
        match host {
            Some(host) if preferred.contains(&host) => Locality::Host,
            Some(host) if self.rack_of(host).is_some_and(shares) => Locality::Rack,
            _ => Locality::Anywhere,
        }
    }

    /// How often a host has changed its rack.
    pub(crate) fn moves(&self) -> u64 {
        self.moves
    }

    pub(crate) fn respell(&mut self, host: HostId, name: &HostName) {
        self.hosts[host.0] = name.clone();
    }

    /// The hosts in the order in which they were added: those that may be forgotten, and the latest,
    /// which may not. The latest would make up two clusters of `cluster_size`.
    pub(crate) fn old_and_recent(&self, cluster_size: u32) -> (&[HostId], &[HostId]) {
        let recent = RECENT_HOSTS.max(2 * cluster_size as usize);
        self.by_age.split_at(self.by_age.len().saturating_sub(recent))
    }

    /// Whether enough hosts are new to pay for a look at all of them, and at the hosts of so many
    /// tasks or containers.
    #[inline]
    pub(crate) fn is_crowded(&self, users: usize) -> bool {
        self.by_age.len() - self.kept >= RECENT_HOSTS.max(self.kept).max(users / 8)
    }

    /// The old hosts that `may_go` and are not `in_use`.
    pub(crate) fn unused(
        &self,
        cluster_size: u32,
        may_go: impl Fn(HostId) -> bool,
        in_use: impl Iterator<Item = HostId>,
    ) -> Vec<HostId> {
        let mut unused = Vec::from_iter(
            self.old_and_recent(cluster_size).0.iter().copied().filter(|&host| may_go(host)),
        );
        if !unused.is_empty() {
            let mut is_used = vec![false; self.host_racks.len()];
            in_use.for_each(|host| {
                is_used.get_mut(host.index()).into_iter().for_each(|it| *it = true)
            });
            unused.retain(|host| !is_used[host.index()]);
        }
        unused
    }

    /// Drops `hosts`. Their ids go to hosts that are added later.
    pub(crate) fn forget(&mut self, hosts: &[HostId]) {
        for &host in hosts {
            let hash = self.hosts.remove(host.0).hash_code();
            if let Ok(found) = self.by_name.find_entry(hash, |&other| other == host) {
                found.remove();
            }
            self.host_racks[host.index()] = None;
        }
        if !hosts.is_empty() {
            self.by_age.retain(|host| self.hosts.get(host.0).is_some());
        }
        self.kept = self.by_age.len();
    }
}

fn next_index(what: &str, name: impl fmt::Display, len: usize) -> Result<u32, Error> {
    if len >= Topology::MAX_HOSTS {
        return Err(Error::too_large(what, name, format_args!("{} names", Topology::MAX_HOSTS)));
    }
    Ok(len as u32)
}
