//! What is known of each host.

use crate::model::{HostId, HostName, NodeId, OrderedMap, OrderedSet, Time, grown};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Host {
    /// Starting and running workers.
    pub(super) held: u32,
    pub(super) named_by_manager: bool,
    pub(super) lost: bool,
    pub(super) blacklisted: bool,
    /// How many of its nodes are draining.
    pub(super) drains: u32,
    /// Whether the manager must be told to avoid it while it drains.
    pub(super) shut_out: bool,
}

#[derive(Debug, Default)]
pub(super) struct Hosts {
    /// By host id.
    hosts: Vec<Host>,
    pub(super) cluster_size: u32,
    /// Hosts that the manager has named and has not lost.
    pub(super) present: u32,
    pub(super) blacklisted: OrderedSet<HostId>,
    /// Until when each node, or with `None` each whole host, is draining.
    pub(super) drains: OrderedMap<(HostId, Option<NodeId>), Time>,
    /// The hosts that the manager should avoid: blacklisted, draining or at the cap.
    pub(super) avoided: OrderedSet<HostId>,
    /// `avoided` by name, built when a create needs it.
    pub(super) avoided_names: Option<std::sync::Arc<[HostName]>>,
}

impl Hosts {
    #[inline]
    pub(super) fn get(&self, host: HostId) -> Host {
        self.hosts.get(host.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, host: HostId) -> &mut Host {
        grown(&mut self.hosts, host.index())
    }

    #[inline]
    pub(super) fn held_on(&self, host: HostId) -> u32 {
        self.get(host).held
    }

    /// Whether a new container on this node must not be used.
    #[inline]
    pub(super) fn refuses(&self, host: HostId, node: Option<&NodeId>) -> bool {
        let state = self.get(host);
        let drains = |node: Option<&NodeId>| self.drains.contains_key(&(host, node.cloned()));
        state.blacklisted || (state.drains > 0 && (node.is_none() || drains(None) || drains(node)))
    }

    /// How many blacklisted names are known not to be among the cluster's usable hosts.
    pub(super) fn strangers(&self) -> u32 {
        let all_named = self.cluster_size > 0 && self.present >= self.cluster_size;
        let strange = |host: Host| host.lost || (all_named && !host.named_by_manager);
        self.blacklisted.iter().filter(|host| strange(self.get(**host))).count() as u32
    }

    pub(super) fn all_blacklisted(&self) -> bool {
        self.cluster_size > 0
            && self.blacklisted.len() as u32 - self.strangers() >= self.cluster_size
    }

    pub(super) fn next_drain_end(&self) -> Option<Time> {
        self.drains.values().min().copied()
    }
}
