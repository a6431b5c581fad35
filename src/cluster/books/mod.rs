//! The nodes, their claims, and the indexes over them.
//!
//! A node lives in a numbered slot. Every change goes through [`Books::change`], which marks the
//! slot stale in each index. An index catches up before it is read, so many changes to one node
//! cost it one update, and an index that nobody reads costs nothing.

mod census;
mod claims;
mod groups;
mod live;
mod ranks;
mod room;
mod scope;
mod sorted;
mod stale;
mod tree;
mod vacancy;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

pub(super) use claims::Claim;
pub use claims::ClaimId;
pub(super) use groups::Group;
pub(super) use live::LiveNode;
pub(super) use scope::Scope;
pub(super) use vacancy::Vacancy;

use super::Node;
use crate::model::{Error, HostName, Map, NodeId, RackName, Topology};
use crate::support::Slab;

pub(super) const MAX_UNITS: u32 = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Books {
    nodes: Slab<u32, LiveNode>,
    slots: Map<NodeId, u32>,
    by_id: BTreeMap<NodeId, u32>,
    by_host: Map<HostName, BTreeSet<u32>>,
    by_rack: Map<RackName, BTreeSet<u32>>,
    added: u64,
    draining: u32,
    claims: claims::Claims,
    sorted: Vec<sorted::SortedNodes>,
    groups: groups::Groups,
    censuses: census::Censuses,
    stale: stale::Stale,
    /// The last search's results.
    found: Vec<(u128, u32)>,
}

impl Books {
    #[inline]
    pub(super) fn slot(&self, id: &NodeId) -> Option<u32> {
        self.slots.get(id).copied()
    }

    /// The slots in use, in the order of their nodes' ids.
    pub(super) fn slots(&self) -> impl ExactSizeIterator<Item = u32> {
        self.by_id.values().copied()
    }

    #[inline]
    pub(super) fn get(&self, slot: u32) -> Option<&LiveNode> {
        self.nodes.get(slot)
    }

    /// The node in a slot that is known to be in use.
    #[inline]
    pub(super) fn live(&self, slot: u32) -> &LiveNode {
        &self.nodes[slot]
    }

    #[inline]
    fn change(&mut self, slot: u32) -> &mut LiveNode {
        self.stale.mark(slot);
        &mut self.nodes[slot]
    }

    /// Updates the sorted indexes now, so that a large claim leaves no work for the next one.
    #[inline]
    pub(super) fn settle(&mut self) {
        self.sorted.iter_mut().for_each(|index| index.catch_up(&self.nodes, &mut self.stale));
    }

    /// How many nodes take claims.
    pub(super) fn usable(&self) -> u32 {
        self.slots.len() as u32 - self.draining
    }

    /// How many hosts take claims. It errs upwards where nodes that share hosts are draining.
    pub(super) fn usable_hosts(&self) -> u32 {
        self.usable().min(self.by_host.len() as u32)
    }

    pub(super) fn is_usable(&self, host: &HostName) -> bool {
        self.on_hosts([host]).any(|slot| !self.live(slot).draining)
    }

    /// Adds a node whose id is new.
    pub(super) fn add(&mut self, node: Node) -> Result<(), Error> {
        let live = LiveNode { added: self.added, ..LiveNode::new(node)? };
        let id = live.node.id().clone();
        if self.slots.len() >= Topology::MAX_HOSTS {
            return Err(Error::too_large(
                "node",
                id,
                format_args!("{} nodes", Topology::MAX_HOSTS),
            ));
        }
        let slot = self.nodes.insert(live);
        self.added += 1;
        self.stale.admit(slot);
        self.locate(slot);
        self.slots.insert(id.clone(), slot);
        self.by_id.insert(id.clone(), slot);
        self.rank(&id, slot);
        Ok(())
    }

    /// Gives the node in `slot` a new description, if its claims still fit.
    pub(super) fn replace(&mut self, slot: u32, node: Node) -> Result<(), Error> {
        let &LiveNode { draining, added, rank, last_claim, .. } = self.live(slot);
        let mut new = LiveNode { draining, added, rank, last_claim, ..LiveNode::new(node)? };
        self.move_claims(slot, &mut new)?;
        new.keep_out_of_service(self.live(slot));
        self.dislocate(slot);
        *self.change(slot) = new;
        self.locate(slot);
        Ok(())
    }

    pub(super) fn set_draining(&mut self, slot: u32, draining: bool) {
        let was = std::mem::replace(&mut self.change(slot).draining, draining);
        self.draining = self.draining + u32::from(draining) - u32::from(was);
    }

    pub(super) fn set_in_service(&mut self, slot: u32, device: usize, in_service: bool) {
        self.change(slot).pool.set_in_service(device, in_service);
    }

    /// Removes a node, and returns the claims that went with it, oldest first.
    pub(super) fn remove(&mut self, slot: u32) -> Vec<ClaimId> {
        let mut lost: Vec<_> = self.claims_on(slot).map(|(id, _)| id).collect();
        lost.reverse();
        for &claim in &lost {
            self.release(claim);
        }
        self.set_draining(slot, false);
        self.dislocate(slot);
        let id = self.change(slot).node.id().clone();
        self.slots.remove(&id);
        self.by_id.remove(&id);
        self.nodes.remove(slot);
        lost
    }

    fn locate(&mut self, slot: u32) {
        let node = &self.nodes[slot].node;
        self.by_host.entry_ref(node.host()).or_default().insert(slot);
        if let Some(rack) = node.rack() {
            self.by_rack.entry_ref(rack).or_default().insert(slot);
        }
    }

    fn dislocate(&mut self, slot: u32) {
        let node = &self.nodes[slot].node;
        unlist(&mut self.by_host, node.host(), slot);
        if let Some(rack) = node.rack() {
            unlist(&mut self.by_rack, rack, slot);
        }
    }
}

fn unlist<K: Hash + Eq>(lists: &mut Map<K, BTreeSet<u32>>, key: &K, slot: u32) {
    if lists.get_mut(key).is_some_and(|slots| slots.remove(&slot) && slots.is_empty()) {
        lists.remove(key);
    }
}
