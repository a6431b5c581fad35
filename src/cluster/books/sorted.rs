//! The nodes in each order that a policy has asked for.

use std::ops::ControlFlow;

use super::room::{Need, Room};
use super::stale::{Stale, cell};
use super::tree::{Entry, Tree};
use super::{Books, LiveNode, Scope};
use crate::cluster::{ClaimRequest, NodeOrder};
use crate::model::{Map, RackName};

/// The usable nodes in one order: all in one tree, or in a tree for each rack.
#[derive(Debug)]
pub(super) struct SortedNodes {
    order: NodeOrder,
    by_rack: bool,
    all: Tree,
    racks: Map<RackName, Tree>,
    /// Where each slot is filed.
    filed: Vec<Option<(u128, Option<RackName>)>>,
    pub(super) stale: Stale,
}

#[inline]
fn key(order: NodeOrder, node: &LiveNode) -> u128 {
    let then_id = |amount: u64| u128::from(amount) << 64 | u128::from(node.rank);
    match order {
        NodeOrder::MostFreeCores => !then_id(node.free.millicores()),
        NodeOrder::FewestFreeCores => then_id(node.free.millicores()),
        NodeOrder::MostFreeMemory => !then_id(node.free.memory().get()),
        NodeOrder::LeastFreeMemory => then_id(node.free.memory().get()),
        NodeOrder::Id => node.rank.into(),
        NodeOrder::Added => node.added.into(),
    }
}

impl SortedNodes {
    fn new(order: NodeOrder, by_rack: bool, slots: usize) -> Self {
        let mut stale = Stale::default();
        (0..slots as u32).for_each(|slot| stale.mark(slot));
        let (all, racks, filed) = Default::default();
        Self { order, by_rack, all, racks, filed, stale }
    }

    #[inline]
    pub(super) fn catch_up(&mut self, nodes: &[Option<LiveNode>]) {
        // All leave before any returns, since a new key may equal another node's old one.
        for &slot in self.stale.slots() {
            match cell(&mut self.filed, slot).take() {
                Some((key, None)) => self.all.remove(key),
                Some((key, Some(rack))) => {
                    let tree = self.racks.entry_ref(&rack).or_default();
                    tree.remove(key);
                    if tree.is_empty() {
                        self.racks.remove(&rack);
                    }
                }
                None => {}
            }
        }
        while let Some(slot) = self.stale.pop() {
            if let Some(node) = nodes[slot as usize].as_ref().filter(|node| !node.draining) {
                self.file(slot, node);
            }
        }
    }

    #[inline]
    fn file(&mut self, slot: u32, node: &LiveNode) {
        let (tree, rack) = match (self.by_rack, node.node.rack()) {
            (false, _) => (&mut self.all, None),
            (true, Some(rack)) => (self.racks.entry_ref(rack).or_default(), Some(rack.clone())),
            (true, None) => return,
        };
        let key = key(self.order, node);
        tree.insert(&Entry { key, room: Room::of(node), slot });
        self.filed[slot as usize] = Some((key, rack));
    }
}

impl Books {
    /// The first `limit` nodes of `scope`, in `order`, that pass `fits`. The index skips nodes
    /// that are plainly too full for `request`.
    pub(in crate::cluster) fn search(
        &mut self,
        scope: &Scope,
        order: NodeOrder,
        request: &ClaimRequest,
        limit: usize,
        fits: impl Fn(u32, &LiveNode) -> bool,
    ) -> impl Iterator<Item = u32> {
        let Self { nodes, sorted, found, .. } = self;
        let fitting = |slot: u32| nodes[slot as usize].as_ref().filter(|node| fits(slot, node));
        let need = Need::of(request);
        let mut gather = |tree: &mut Tree| {
            let enough = found.len().saturating_add(limit);
            let _ = tree.search(&need, &mut |entry| {
                found.extend(fitting(entry.slot).map(|_| (entry.key, entry.slot)));
                if found.len() < enough {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
        };
        match scope {
            Scope::Anywhere => gather(&mut index(sorted, nodes, order, false).all),
            Scope::Racks(racks) => {
                let trees = &mut index(sorted, nodes, order, true).racks;
                for rack in racks {
                    trees.get_mut(rack).into_iter().for_each(&mut gather);
                }
                found.sort_unstable();
            }
            Scope::Nodes(slots) => {
                found.extend(slots.iter().filter_map(|&at| Some((key(order, fitting(at)?), at))));
                found.sort_unstable();
            }
        }
        found.drain(..).take(limit).map(|(_, slot)| slot)
    }
}

/// An index that is up to date. It is built when it is first needed, and kept from then on.
#[inline]
fn index<'a>(
    sorted: &'a mut Vec<SortedNodes>,
    nodes: &[Option<LiveNode>],
    order: NodeOrder,
    by_rack: bool,
) -> &'a mut SortedNodes {
    let known = sorted.iter().position(|index| (index.order, index.by_rack) == (order, by_rack));
    let at = known.unwrap_or_else(|| {
        sorted.push(SortedNodes::new(order, by_rack, nodes.len()));
        sorted.len() - 1
    });
    sorted[at].catch_up(nodes);
    &mut sorted[at]
}
