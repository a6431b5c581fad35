//! What a placement policy sees, and how it answers.

use std::fmt;
use std::panic::RefUnwindSafe;

use super::books::{Books, Group, LiveNode, Scope, Vacancy};
use super::{ClaimId, ClaimRequest, NodeOrder, NodeView};
use crate::device::Device;
use crate::model::{HostName, Locality, Map, Resources};

/// Names a node for the length of one call to [`Placement::place`](super::Placement::place).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeKey(u32);

fn key(&(_, slot): &(u128, u32)) -> NodeKey {
    NodeKey(slot)
}

/// Keeps part of some nodes for others. The bounds are those that [`Placing`] promises.
pub(super) trait Fences: Sync + RefUnwindSafe {
    /// The room on a node that is not kept for other work, or `None` if none of it is kept.
    fn open(&self, slot: u32, live: &LiveNode) -> Option<Vacancy>;
}

/// What the scheduler asks beyond the request.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms<'a> {
    /// If set, a node's units merge into one claim, on at most this many nodes. Each unit after
    /// a node's first takes only cores.
    pub(super) merge: Option<u32>,
    pub(super) fences: Option<&'a dyn Fences>,
}

/// Decides how many units a node may be given.
struct Rules<'a> {
    request: &'a ClaimRequest,
    scope: Scope,
    terms: Terms<'a>,
    /// The claim on each slot that further units merge into.
    merged: Map<u32, ClaimId>,
    /// What is still open on the fenced nodes that have been picked.
    left_open: Map<u32, Vacancy>,
}

impl Rules<'_> {
    #[inline]
    fn room(&self, slot: u32, live: &LiveNode) -> u64 {
        if self.scope.admits(slot, live, self.request).is_err() {
            return 0;
        }
        let room = live.room(self.request).unwrap_or(0);
        match self.terms {
            Terms { merge: None, fences: None } => room,
            _ => self.on_terms(slot, live, room),
        }
    }

    #[inline(never)]
    fn on_terms(&self, slot: u32, live: &LiveNode, room: u64) -> u64 {
        let open = self.open(slot, live);
        let room = open.as_ref().map_or(room, |open| open.room(live, self.request));
        if self.terms.merge.is_none() {
            return room;
        }
        match self.merged.contains_key(&slot) || (room > 0 && self.openings() > 0) {
            true => {
                let free = open.as_ref().map_or(&live.free, Vacancy::free);
                free.millicores() / self.request.resources().millicores().max(1)
            }
            false => 0,
        }
    }

    #[inline]
    fn open(&self, slot: u32, live: &LiveNode) -> Option<Vacancy> {
        let fences = self.terms.fences?;
        self.left_open.get(&slot).cloned().or_else(|| fences.open(slot, live))
    }

    /// How many more nodes may be used.
    #[inline]
    fn openings(&self) -> usize {
        self.terms.merge.map_or(usize::MAX, |most| most as usize - self.merged.len())
    }
}

/// One request that is being placed.
///
/// Every query is indexed, reflects the picks so far, and yields only nodes that would take a
/// unit. Once no unit remains, no node would.
pub struct Placing<'a> {
    books: &'a mut Books,
    rules: Rules<'a>,
    remaining: u32,
    claims: &'a mut Vec<ClaimId>,
}

impl<'a> Placing<'a> {
    #[inline]
    pub(super) fn new(
        books: &'a mut Books,
        request: &'a ClaimRequest,
        units: u32,
        terms: Terms<'a>,
        claims: &'a mut Vec<ClaimId>,
    ) -> Self {
        let (merged, left_open) = Default::default();
        let rules = Rules { request, scope: Scope::Anywhere, terms, merged, left_open };
        Self { books, rules, remaining: units, claims }
    }

    #[inline]
    pub(super) fn set_level(&mut self, level: Locality) {
        self.rules.scope = self.books.scope(self.rules.request, level);
    }

    /// Adds the units that the policy left unplaced to the merged claims. A further unit there
    /// needs only cores, but the policy's queries find only nodes with room for a whole unit.
    #[inline]
    pub(super) fn top_up(&mut self) {
        for at in (0..self.claims.len()).take(self.rules.merged.len()) {
            if let Some(claim) = self.books.claim(self.claims[at]) {
                self.pick(NodeKey(claim.slot), self.remaining);
            }
        }
    }

    pub(super) fn fill(&mut self, slot: u32) {
        self.pick(NodeKey(slot), self.remaining);
    }

    /// What each unit needs.
    #[inline]
    pub fn request(&self) -> &'a ClaimRequest {
        self.rules.request
    }

    /// How many units have no node yet.
    #[inline]
    pub fn remaining(&self) -> u32 {
        self.remaining
    }

    /// The first node in `order`.
    pub fn first(&mut self, order: NodeOrder) -> Option<NodeKey> {
        self.search(None, order, 1).first().map(key)
    }

    /// Replaces the contents of `nodes` with the first `limit` nodes in `order`.
    pub fn list(&mut self, order: NodeOrder, limit: usize, nodes: &mut Vec<NodeKey>) {
        nodes.clear();
        nodes.extend(self.search(None, order, limit).iter().map(key));
    }

    /// The node with the fewest free cores.
    pub fn tightest(&mut self) -> Option<NodeKey> {
        self.first(NodeOrder::FewestFreeCores)
    }

    /// The node with the most free cores.
    pub fn emptiest(&mut self) -> Option<NodeKey> {
        self.first(NodeOrder::MostFreeCores)
    }

    /// The first node in `order` on `host`, or else in its rack, or else anywhere.
    pub fn nearest(&mut self, host: &HostName, order: NodeOrder) -> Option<NodeKey> {
        let near = [Locality::Host, Locality::Rack].into_iter().find_map(|level| {
            let scope = self.books.around([host], level);
            self.search(Some(&scope), order, 1).first().map(key)
        });
        near.or_else(|| self.first(order))
    }

    fn search(&mut self, within: Option<&Scope>, order: NodeOrder, limit: usize) -> &[(u128, u32)] {
        let Self { books, rules, remaining, .. } = self;
        // With no opening left, only nodes that are in use have room, and `top_up` fills those.
        if *remaining == 0 || limit == 0 || rules.openings() == 0 {
            return &[];
        }
        let limit = rules.terms.merge.map_or(limit, |most| limit.min(most as usize));
        let fits = |slot, live: &LiveNode| rules.room(slot, live) > 0;
        books.search(within.unwrap_or(&rules.scope), order, rules.request, limit, fits)
    }

    /// The nodes that are not draining, in groups that have the same capacity, labels and device
    /// models and the same amounts free. A policy that scores nodes need only score each group.
    ///
    /// Unlike the other queries it includes nodes that would take no unit, so that a policy can
    /// see the whole cluster.
    pub fn groups(&mut self) -> impl Iterator<Item = NodeGroup<'_>> + Clone {
        self.books.regroup();
        let placing = &*self;
        self.books.groups().map(move |(index, group)| NodeGroup { placing, index, group })
    }

    /// The node that `key` names.
    pub fn node(&self, key: NodeKey) -> Option<NodeView<'_>> {
        self.books.get(key.0).map(|_| NodeView::new(self.books, key.0))
    }

    /// How many of the remaining units `node` would take.
    #[inline]
    pub fn room(&self, node: NodeKey) -> u32 {
        let NodeKey(slot) = node;
        let room = self.books.get(slot).map_or(0, |live| self.rules.room(slot, live));
        room.min(self.remaining.into()) as u32
    }

    /// Puts up to `units` units on `node`, and says how many it took.
    #[inline]
    pub fn pick(&mut self, node: NodeKey, units: u32) -> u32 {
        let units = units.min(self.room(node));
        self.take(node.0, units, 0);
        units
    }

    /// Puts one unit on `node`, and says whether it took it. A share goes on the fullest acceptable
    /// device that has at least `free_parts` free, or failing that on the fullest with room.
    pub fn pick_device(&mut self, node: NodeKey, free_parts: u64) -> bool {
        let units = self.room(node).min(1);
        self.take(node.0, units, free_parts);
        units == 1
    }

    #[inline]
    fn take(&mut self, slot: u32, units: u32, device_free: u64) {
        if units == 0 {
            return;
        }
        self.remaining -= units;
        match self.rules.terms {
            Terms { merge: None, fences: None } => {
                for _ in 0..units {
                    self.claims.push(self.books.take(slot, self.rules.request, device_free));
                }
            }
            _ => self.take_on_terms(slot, units, device_free),
        }
    }

    #[inline(never)]
    fn take_on_terms(&mut self, slot: u32, mut units: u32, device_free: u64) {
        let mut open = self.rules.open(slot, self.books.live(slot));
        let Rules { request, terms, merged, left_open, .. } = &mut self.rules;
        let mut claim = |books: &mut Books| match &mut open {
            Some(open) => books.take_within(slot, request, device_free, open),
            None => books.take(slot, request, device_free),
        };
        if terms.merge.is_none() {
            self.claims.extend((0..units).map(|_| claim(self.books)));
        } else {
            let merged = *merged.entry(slot).or_insert_with(|| {
                let first = claim(self.books);
                self.claims.push(first);
                units -= 1;
                first
            });
            let millicores = request.resources().millicores() * u64::from(units);
            self.books.grow(merged, millicores);
            open.iter_mut().for_each(|open| open.take_millicores(millicores));
        }
        left_open.extend(open.map(|open| (slot, open)));
    }
}

impl fmt::Debug for Placing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Placing");
        fields.field("request", self.request()).field("remaining", &self.remaining);
        fields.finish_non_exhaustive()
    }
}

/// The nodes that are in one state.
#[derive(Clone, Copy, Debug)]
pub struct NodeGroup<'a> {
    placing: &'a Placing<'a>,
    index: usize,
    group: &'a Group,
}

impl<'a> NodeGroup<'a> {
    /// A small number that no other group has at present, so a `Vec` serves as a cache.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// A number above zero that no other state ever has. It tells whether a cached value is current.
    #[inline]
    pub fn serial(&self) -> u64 {
        self.group.serial
    }

    /// How many nodes are in this state.
    #[inline]
    pub fn nodes(&self) -> usize {
        self.group.members.len()
    }

    /// How many nodes were added to the inventory before the earliest of these.
    #[inline]
    pub fn added(&self) -> u64 {
        self.group.earliest().0
    }

    /// What each node has free, devices aside.
    #[inline]
    pub fn free(&self) -> &'a Resources {
        &self.group.free
    }

    /// What each node has in all, devices aside.
    #[inline]
    pub fn capacity(&self) -> &'a Resources {
        self.example().node.resources()
    }

    /// The devices of one of the nodes, with the [parts](crate::device::Share::PARTS) that each
    /// has free. On the others, only the addresses and the order differ.
    #[inline]
    pub fn devices(&self) -> impl ExactSizeIterator<Item = (&'a Device, u64)> + use<'a> {
        let pool = &self.example().pool;
        pool.devices().iter().zip(pool.free_parts())
    }

    /// The earliest added of the nodes that would take a unit.
    pub fn first_fit(&self) -> Option<NodeKey> {
        let Placing { books, rules, remaining, .. } = self.placing;
        if *remaining == 0 || self.example().room(rules.request).is_err() {
            return None;
        }
        let mut nodes = self.group.members.iter().map(|&(_, slot)| slot);
        let fits = |&slot: &u32| rules.room(slot, books.live(slot)) > 0;
        let slot = match &rules.scope {
            Scope::Nodes(slots) if slots.len() < self.nodes() => {
                let here =
                    slots.iter().copied().filter(|&at| books.group_of(at) == Some(self.index));
                here.filter(fits).min_by_key(|&slot| books.live(slot).added)
            }
            _ => nodes.find(fits),
        };
        slot.map(NodeKey)
    }

    #[inline]
    fn example(&self) -> &'a LiveNode {
        self.placing.books.live(self.group.earliest().1)
    }
}
