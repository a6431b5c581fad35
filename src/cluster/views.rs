//! Read-only views of a node and of a claim.

use std::fmt;

use super::books::{Books, Claim, LiveNode};
use super::{ClaimId, ClaimRequest, Node};
use crate::device::{DevicePool, Share};
use crate::model::{DeviceAddresses, HostName, NodeId, OrderedMap, Resources};

/// A node in an [`Inventory`](super::Inventory), as it stands.
#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    books: &'a Books,
    slot: u32,
    live: &'a LiveNode,
}

impl<'a> NodeView<'a> {
    pub(super) fn new(books: &'a Books, slot: u32) -> Self {
        Self { books, slot, live: books.live(slot) }
    }

    /// Its description.
    pub fn node(&self) -> &'a Node {
        &self.live.node
    }

    /// What it has free, devices aside.
    pub fn free(&self) -> &'a Resources {
        &self.live.free
    }

    /// Its devices, and what is free of each.
    pub fn pool(&self) -> &'a DevicePool {
        &self.live.pool
    }

    /// The addresses of the devices of which nothing is claimed, for each resource that has any.
    pub fn idle_devices(&self) -> Vec<DeviceAddresses> {
        let mut idle = OrderedMap::<&str, Vec<&str>>::default();
        for (device, free) in self.pool().devices().iter().zip(self.pool().free_parts()) {
            if free == Share::PARTS {
                idle.entry(device.name()).or_default().push(device.address());
            }
        }
        idle.into_iter().map(|(name, addresses)| DeviceAddresses::new(name, addresses)).collect()
    }

    /// Whether it takes no new claims.
    pub fn is_draining(&self) -> bool {
        self.live.draining
    }

    /// How many units of `request` it would take now.
    pub fn room_for(&self, request: &ClaimRequest) -> u64 {
        let scope = self.books.scope(request, request.relax);
        let admitted = scope.admits(self.slot, self.live, request);
        admitted.and_then(|()| self.live.room(request)).unwrap_or(0)
    }

    /// Its claims, newest first.
    pub fn claims(&self) -> impl Iterator<Item = ClaimId> + use<'a> {
        self.books.claims_on(self.slot).map(|(id, _)| id)
    }
}

impl fmt::Debug for NodeView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("NodeView");
        fields.field("id", self.node().id()).field("free", self.free()).finish_non_exhaustive()
    }
}

/// What one claim holds, and where.
#[derive(Clone, Copy)]
pub struct ClaimView<'a> {
    pub(super) live: &'a LiveNode,
    pub(super) claim: &'a Claim,
}

impl<'a> ClaimView<'a> {
    /// Its node's host, unless that goes by the node's id.
    #[inline]
    pub(super) fn named_host(&self) -> Option<&'a HostName> {
        self.live.names_host.then(|| self.live.node.host())
    }

    #[inline]
    pub(super) fn node_id(&self) -> &'a NodeId {
        &self.live.id
    }

    /// The node that it is on.
    #[inline]
    pub fn node(&self) -> &'a Node {
        &self.live.node
    }

    /// What it holds, devices aside.
    #[inline]
    pub fn resources(&self) -> &'a Resources {
        &self.claim.resources
    }

    /// The addresses of the devices that it holds, or holds a share of, for each resource.
    #[inline]
    pub fn devices(&self) -> Vec<DeviceAddresses> {
        match self.claim.devices() {
            [] => Vec::new(),
            held => held.iter().map(|held| self.live.pool.addresses(held)).collect(),
        }
    }

    /// The addresses with the share that it holds of each, as
    /// [`claim_exact`](super::Inventory::claim_exact) takes them.
    pub fn device_shares(&self) -> Vec<(DeviceAddresses, Share)> {
        self.claim.holdings(self.live)
    }
}

impl fmt::Debug for ClaimView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ClaimView");
        fields.field("node", self.node().id()).field("resources", self.resources());
        fields.field("devices", &self.device_shares()).finish()
    }
}
