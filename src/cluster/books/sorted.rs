//! The nodes in each order that a policy has asked for.

use std::ops::ControlFlow;

use super::room::Need;
use super::stale::{Reader, Stale};
use super::tree::{Entry, Spot, Tree};
use super::{Books, LiveNode, Scope};
use crate::cluster::{ClaimRequest, NodeOrder};
use crate::model::{Map, RackName};
use crate::support::Slab;

/// The usable nodes in one order.
#[derive(Debug)]
pub(super) struct SortedNodes {
    order: NodeOrder,
    reader: Reader,
    spots: Vec<Spot>,
    trees: Trees,
}

/// The trees, and which of them each slot is in.
#[derive(Debug)]
enum Trees {
    One(Tree, Vec<bool>),
    ByRack(Map<RackName, Tree>, Vec<Option<RackName>>),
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

impl Trees {
    #[inline]
    fn remove(&mut self, slot: u32, spots: &mut [Spot]) {
        match self {
            Self::One(tree, filed) => {
                if std::mem::take(&mut filed[slot as usize]) {
                    tree.remove(slot, spots);
                }
            }
            Self::ByRack(trees, filed) => {
                if let Some(rack) = filed[slot as usize].take() {
                    leave_rack(trees, &rack, slot, spots);
                }
            }
        }
    }

    /// Notes that `node` is about to be filed, and returns the tree that it belongs in.
    #[inline]
    fn admit(&mut self, slot: u32, node: &LiveNode) -> Option<&mut Tree> {
        match self {
            Self::One(tree, filed) => {
                filed[slot as usize] = true;
                Some(tree)
            }
            Self::ByRack(trees, filed) => {
                let rack = filed[slot as usize].insert(node.node.rack()?.clone());
                Some(tree_of(trees, rack))
            }
        }
    }
}

#[inline(never)]
fn tree_of<'a>(trees: &'a mut Map<RackName, Tree>, rack: &RackName) -> &'a mut Tree {
    trees.entry_ref(rack).or_default()
}

#[inline(never)]
fn leave_rack(trees: &mut Map<RackName, Tree>, rack: &RackName, slot: u32, spots: &mut [Spot]) {
    let tree = tree_of(trees, rack);
    tree.remove(slot, spots);
    if tree.is_empty() {
        trees.remove(rack);
    }
}

impl SortedNodes {
    #[inline]
    pub(super) fn catch_up(&mut self, nodes: &Slab<u32, LiveNode>, stale: &mut Stale) {
        if !stale.slots(self.reader).is_empty() {
            self.refile(nodes, stale);
        }
    }

    fn refile(&mut self, nodes: &Slab<u32, LiveNode>, stale: &mut Stale) {
        if self.spots.len() < stale.slot_count() {
            self.make_room(stale.slot_count());
        }
        // All leave before any returns, since a new key may equal another node's old one.
        for &slot in stale.slots(self.reader) {
            self.trees.remove(slot, &mut self.spots);
        }
        while let Some(slot) = stale.pop(self.reader) {
            if let Some(node) = nodes.get(slot).filter(|node| !node.draining)
                && let Some(tree) = self.trees.admit(slot, node)
            {
                let entry =
                    Entry { key: key(self.order, node), room: node.summary(), target: slot };
                tree.insert(entry, &mut self.spots);
            }
        }
    }

    #[cold]
    fn make_room(&mut self, slots: usize) {
        self.spots.resize(slots, Spot::default());
        match &mut self.trees {
            Trees::One(_, filed) => filed.resize(slots, false),
            Trees::ByRack(_, filed) => filed.resize(slots, None),
        }
    }
}

impl Books {
    /// The first `limit` nodes of `scope`, in `order`, that pass `fits`, each after its key.
    /// The index skips nodes that are plainly too full for `request`.
    #[inline]
    pub(in crate::cluster) fn search(
        &mut self,
        scope: &Scope,
        order: NodeOrder,
        request: &ClaimRequest,
        limit: usize,
        fits: impl Fn(u32, &LiveNode) -> bool,
    ) -> &[(u128, u32)] {
        let index = match scope {
            Scope::Nodes(_) => None,
            _ => Some(self.index(order, matches!(scope, Scope::Racks(_)))),
        };
        let Self { nodes, sorted, found, .. } = self;
        found.clear();
        let fitting = |slot: u32| nodes.get(slot).filter(|node| fits(slot, node));
        let mut gather = |tree: &mut Tree, spots: &mut [Spot]| {
            let enough = found.len().saturating_add(limit);
            tree.search(&Need::of(request), spots, &mut |entry| {
                if fitting(entry.target).is_some() {
                    found.push((entry.key, entry.target));
                }
                if found.len() < enough {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
        };
        match (scope, index.map(|at| &mut sorted[at])) {
            (_, Some(SortedNodes { trees: Trees::One(tree, _), spots, .. })) => {
                gather(tree, spots);
                return found;
            }
            (
                Scope::Racks(racks),
                Some(SortedNodes { trees: Trees::ByRack(trees, _), spots, .. }),
            ) => {
                for rack in racks {
                    trees.get_mut(rack).into_iter().for_each(|tree| gather(tree, spots));
                }
            }
            (Scope::Nodes(slots), _) => {
                found.extend(slots.iter().filter_map(|&at| Some((key(order, fitting(at)?), at))));
            }
            _ => {}
        }
        found.sort_unstable();
        found.truncate(limit);
        found
    }

    /// An order that is indexed already, for a search in which any order will do.
    pub(in crate::cluster) fn any_order(&self) -> NodeOrder {
        self.sorted.first().map_or(NodeOrder::default(), |index| index.order)
    }

    /// The position of an index that is up to date. It is built when first needed, and then kept.
    #[inline]
    fn index(&mut self, order: NodeOrder, by_rack: bool) -> usize {
        let is_wanted = |it: &SortedNodes| {
            it.order == order && matches!(it.trees, Trees::ByRack(..)) == by_rack
        };
        let known = self.sorted.iter().position(is_wanted);
        let at = known.unwrap_or_else(|| self.add_index(order, by_rack));
        self.sorted[at].catch_up(&self.nodes, &mut self.stale);
        at
    }

    #[cold]
    fn add_index(&mut self, order: NodeOrder, by_rack: bool) -> usize {
        let trees = match by_rack {
            true => Trees::ByRack(Map::default(), Vec::new()),
            false => Trees::One(Tree::default(), Vec::new()),
        };
        self.sorted.push(SortedNodes {
            order,
            reader: self.stale.add_reader(),
            spots: Vec::new(),
            trees,
        });
        self.sorted.len() - 1
    }
}
