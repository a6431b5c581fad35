//! Which nodes have reported, and what an operator has drained.
//!
//! A drain belongs to a node's id, not to its registration, so it outlasts a reboot.

use std::collections::BTreeMap;

use crate::cluster::ClaimView;
use crate::cluster::scheduler::Service;
use crate::model::{Error, Map, NodeId, Time};

/// How many drains of absent nodes are remembered. Where nodes leave for good, they would pile up.
const MAX_ABSENT: usize = 10_000;

/// What is out of service on one node, each with the time at which its executors must go.
#[derive(Clone, Debug, Default)]
pub(super) struct Drain {
    pub(super) node: Option<Time>,
    /// By the resource's name and the address.
    pub(super) devices: BTreeMap<(String, String), Time>,
}

impl Drain {
    /// When the executor that holds `claim` must go.
    pub(super) fn deadline(&self, claim: ClaimView<'_>) -> Option<Time> {
        let held = if self.devices.is_empty() { Vec::new() } else { claim.devices() };
        let addresses = held.iter().flat_map(|it| {
            it.addresses().iter().map(|address| (it.name().to_owned(), address.clone()))
        });
        addresses.filter_map(|device| self.devices.get(&device).copied()).chain(self.node).min()
    }

    pub(super) fn times(&self) -> impl Iterator<Item = Time> {
        self.devices.values().copied().chain(self.node)
    }
}

/// How the set of usable nodes has changed since the jobs were last judged against it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct NodesChanged {
    pub(super) grew: bool,
    pub(super) shrank: bool,
}

#[derive(Debug, Default)]
pub(super) struct Nodes {
    /// For each registered node, whether it has reported its executors since a restore.
    confirmed: Map<NodeId, bool>,
    unconfirmed: usize,
    /// Each drain has a serial number, renewed when it changes or its node leaves, so that the
    /// oldest can be forgotten first.
    drains: Map<NodeId, (Drain, u64)>,
    drained: u64,
    changed: NodesChanged,
}

impl Nodes {
    pub(super) fn len(&self) -> usize {
        self.confirmed.len()
    }

    pub(super) fn contains(&self, id: &NodeId) -> bool {
        self.confirmed.contains_key(id)
    }

    /// # Errors
    /// The node is not registered.
    pub(super) fn is_confirmed(&self, id: &NodeId) -> Result<bool, Error> {
        self.confirmed.get(id).copied().ok_or_else(|| Error::unknown("node", id))
    }

    pub(super) fn are_all_confirmed(&self) -> bool {
        self.unconfirmed == 0
    }

    pub(super) fn insert(&mut self, id: NodeId, confirmed: bool) {
        self.unconfirmed += usize::from(!confirmed);
        self.unconfirmed -= usize::from(self.confirmed.insert(id, confirmed) == Some(false));
        self.changed.grew = true;
    }

    pub(super) fn remove(&mut self, id: &NodeId) {
        self.unconfirmed -= usize::from(self.confirmed.remove(id) == Some(false));
        self.changed.shrank = true;
        self.change_drain(id, |_| ());
        if self.drains.len() > self.confirmed.len() + 2 * MAX_ABSENT {
            let oldest_kept = self.drained - 2 * MAX_ABSENT as u64;
            self.drains.retain(|id, (_, at)| *at > oldest_kept || self.confirmed.contains_key(id));
        }
    }

    pub(super) fn service(&self, id: &NodeId) -> Service {
        match (self.drain(id).and_then(|drain| drain.node), self.confirmed.get(id)) {
            (None, Some(true)) => Service::Open,
            (None, Some(false)) => Service::Paused,
            _ => Service::Closed,
        }
    }

    pub(super) fn drain(&self, id: &NodeId) -> Option<&Drain> {
        self.drains.get(id).map(|(drain, _)| drain)
    }

    /// Every drain, the oldest first.
    pub(super) fn drains(&self) -> impl Iterator<Item = (&NodeId, &Drain)> {
        let mut drains = Vec::from_iter(&self.drains);
        drains.sort_unstable_by_key(|(_, (_, at))| *at);
        drains.into_iter().map(|(id, (drain, _))| (id, drain))
    }

    pub(super) fn change_drain(&mut self, id: &NodeId, change: impl FnOnce(&mut Drain)) {
        let (mut drain, _) = self.drains.remove(id).unwrap_or_default();
        change(&mut drain);
        if drain.node.is_some() || !drain.devices.is_empty() {
            self.drained += 1;
            self.drains.insert(id.clone(), (drain, self.drained));
        }
    }

    /// Records a change after which the cluster may have more room or less.
    pub(super) fn note_change(&mut self) {
        self.changed = NodesChanged { grew: true, shrank: true };
    }

    pub(super) fn has_changed(&self) -> bool {
        self.changed != NodesChanged::default()
    }

    pub(super) fn take_changes(&mut self) -> NodesChanged {
        std::mem::take(&mut self.changed)
    }
}
