//! The nodes of a cluster, and the claims on them.

use super::books::{Books, MAX_UNITS};
use super::placing::Terms;
use super::{
    ClaimId, ClaimRequest, ClaimView, Node, NodeView, Placement, Placing, Refusal, Spread,
};
use crate::device::Share;
use crate::model::{DeviceAddresses, Error, Locality, NodeId, Resources};

/// Keeps count of what each node has free, and finds room for requests.
///
/// It needs no clock and nothing else of this library. Claims use indexes, and do not scan the
/// nodes.
///
/// ```
/// use wharfinger::Resources;
/// use wharfinger::cluster::{Inventory, Node, ClaimRequest};
///
/// let mut inventory = Inventory::new();
/// inventory.add_node(Node::new("n1", Resources::new().with_cores(8)))?;
///
/// let six_cores = ClaimRequest::new(Resources::new().with_cores(6));
/// let claim = inventory.claim(&six_cores).unwrap();
/// assert_eq!(inventory.claim(&six_cores), None);
/// let why = inventory.explain(&six_cores, 1);
/// assert_eq!(why.to_string(), "busy: room for 0 of 1; nodes: 1 short of cores");
///
/// inventory.release(claim);
/// assert!(inventory.claim(&six_cores).is_some());
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug)]
pub struct Inventory {
    pub(super) books: Books,
    pub(super) placement: Box<dyn Placement + Send + Sync>,
    /// Spares a single claim an allocation.
    single: Vec<ClaimId>,
}

impl Default for Inventory {
    fn default() -> Self {
        Self::with_placement(Spread::new())
    }
}

impl Inventory {
    /// The most units that one call claims, and that a [`Refusal`] counts room for.
    pub const MAX_UNITS: u32 = MAX_UNITS;

    /// An empty inventory that places by [`Spread`].
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty inventory that places by `placement`.
    pub fn with_placement(placement: impl Placement + Send + Sync + 'static) -> Self {
        Self::placing_by(Box::new(placement))
    }

    pub(super) fn placing_by(placement: Box<dyn Placement + Send + Sync>) -> Self {
        Self { books: Books::default(), placement, single: Vec::new() }
    }

    /// Adds a node. Adding the same node again changes nothing.
    ///
    /// # Errors
    /// The description is malformed, or a different node has its id.
    pub fn add_node(&mut self, node: Node) -> Result<(), Error> {
        match self.node(node.id()) {
            None => self.books.add(node),
            Some(known) if *known.node() == node => Ok(()),
            Some(_) => Err(Error::conflict("node id", node.id(), "is that of a different node")),
        }
    }

    /// Replaces the description of the node with the same id, and keeps its claims.
    ///
    /// # Errors
    /// The node is unknown, the description is malformed, or its claims would no longer fit.
    pub fn resize_node(&mut self, node: Node) -> Result<(), Error> {
        self.books.replace(self.slot(node.id())?, node)
    }

    /// Makes a node keep its claims and take no new ones.
    ///
    /// # Errors
    /// The node is unknown.
    pub fn drain_node(&mut self, node: impl Into<NodeId>) -> Result<(), Error> {
        let node = &node.into();
        self.slot(node).map(|slot| self.books.set_draining(slot, true))
    }

    /// Makes a draining node take claims again.
    ///
    /// # Errors
    /// The node is unknown.
    pub fn resume_node(&mut self, node: impl Into<NodeId>) -> Result<(), Error> {
        let node = &node.into();
        self.slot(node).map(|slot| self.books.set_draining(slot, false))
    }

    /// Removes a node, if it is there, and returns the claims that ended with it, oldest first.
    pub fn remove_node(&mut self, node: impl Into<NodeId>) -> Vec<ClaimId> {
        let node = &node.into();
        self.books.slot(node).map(|slot| self.books.remove(slot)).unwrap_or_default()
    }

    /// Claims one unit. If no node takes it, [`explain`](Self::explain) says why.
    #[must_use = "the claim stays until it is released"]
    pub fn claim(&mut self, request: &ClaimRequest) -> Option<ClaimId> {
        let mut single = std::mem::take(&mut self.single);
        self.place(request, 1, Terms::default(), &mut single);
        self.single = single;
        self.single.pop()
    }

    /// Claims all of `units` units, or none. [`explain`](Self::explain) then says why.
    #[must_use = "the claims stay until they are released"]
    pub fn claim_all(&mut self, request: &ClaimRequest, units: u32) -> Option<Vec<ClaimId>> {
        let claims = if units <= MAX_UNITS { self.claim_up_to(request, units) } else { Vec::new() };
        if claims.len() == units as usize {
            return Some(claims);
        }
        self.release_all(claims);
        None
    }

    /// Claims as many of `units` units as find a node.
    #[must_use = "the claims stay until they are released"]
    pub fn claim_up_to(&mut self, request: &ClaimRequest, units: u32) -> Vec<ClaimId> {
        let mut claims = Vec::new();
        self.place(request, units, Terms::default(), &mut claims);
        claims
    }

    /// Claims as many of `units` units as `node` has room for. An unknown node has none.
    /// The request's constraints hold, and the placement policy is not asked.
    #[must_use = "the claims stay until they are released"]
    pub fn claim_on(
        &mut self,
        node: impl Into<NodeId>,
        request: &ClaimRequest,
        units: u32,
    ) -> Vec<ClaimId> {
        let node = &node.into();
        let mut claims = Vec::new();
        if let Some(slot) = self.books.slot(node) {
            self.place_on(slot, request, units, Terms::default(), &mut claims);
        }
        claims
    }

    /// Records a claim whose node and device addresses are already decided, even on a draining
    /// node. Named resources that are devices on that node count only through `devices`.
    ///
    /// # Errors
    /// The node or an address is unknown, or has no room.
    pub fn claim_exact(
        &mut self,
        node: impl Into<NodeId>,
        resources: &Resources,
        devices: &[(DeviceAddresses, Share)],
    ) -> Result<ClaimId, Error> {
        let node = &node.into();
        resources.check()?;
        self.books.take_exact(self.slot(node)?, resources, devices)
    }

    /// Gives a claim back, and says whether it was still held. A second release does nothing.
    pub fn release(&mut self, claim: ClaimId) -> bool {
        self.books.release(claim)
    }

    /// Why `units` units of `request` are refused, and whether they could ever fit.
    ///
    /// It looks at each distinct node state, which costs far more than a claim does.
    pub fn explain(&mut self, request: &ClaimRequest, units: u32) -> Refusal {
        self.books.census(request, units, None)
    }

    /// What `claim` holds, unless it has ended.
    #[inline]
    pub fn claimed(&self, claim: ClaimId) -> Option<ClaimView<'_>> {
        let claim = self.books.claim(claim)?;
        Some(ClaimView { live: self.books.live(claim.slot), claim })
    }

    /// The node with this id.
    pub fn node(&self, id: impl Into<NodeId>) -> Option<NodeView<'_>> {
        let id = &id.into();
        self.books.slot(id).map(|slot| NodeView::new(&self.books, slot))
    }

    /// Every node, in the order of its id.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeView<'_>> {
        self.books.slots().map(|slot| NodeView::new(&self.books, slot))
    }

    /// Recounts every node from its claims. It is meant for tests.
    ///
    /// # Errors
    /// The books disagree, which is a bug in this library.
    pub fn audit(&self) -> Result<(), Error> {
        self.books.audit()
    }

    /// Fills `claims`, which is empty, and says how many units they hold.
    pub(super) fn place(
        &mut self,
        request: &ClaimRequest,
        units: u32,
        terms: Terms<'_>,
        claims: &mut Vec<ClaimId>,
    ) -> u32 {
        let units = units.min(MAX_UNITS);
        let mut placing = Placing::new(&mut self.books, request, units, terms, claims);
        let nearest = if request.hosts.is_empty() && request.near_racks.is_none() {
            Locality::Anywhere
        } else {
            Locality::Host
        };
        for level in Locality::ALL {
            if (nearest..=request.relax).contains(&level) && placing.remaining() > 0 {
                placing.set_level(level);
                self.placement.place(&mut placing);
                placing.top_up();
            }
        }
        let placed = units - placing.remaining();
        self.books.settle();
        placed
    }

    /// As [`place`](Self::place), on one node and without the policy.
    pub(super) fn place_on(
        &mut self,
        slot: u32,
        request: &ClaimRequest,
        units: u32,
        terms: Terms<'_>,
        claims: &mut Vec<ClaimId>,
    ) -> u32 {
        let units = units.min(MAX_UNITS);
        let mut placing = Placing::new(&mut self.books, request, units, terms, claims);
        placing.set_level(request.relax);
        placing.fill(slot);
        units - placing.remaining()
    }

    pub(super) fn release_all(&mut self, claims: impl IntoIterator<Item = ClaimId>) {
        for claim in claims {
            self.books.release(claim);
        }
    }

    fn slot(&self, node: &NodeId) -> Result<u32, Error> {
        self.books.slot(node).ok_or_else(|| Error::unknown("node", node))
    }
}
