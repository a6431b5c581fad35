//! A sorted tree of nodes that skips whole ranges in which nothing has room.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use super::room::{Need, Room};
use crate::support::Slab;

/// A leaf's candidates must fit in the bits of a `u32`.
const LEAF_SIZE: usize = 32;
const BRANCH_SIZE: usize = 64;
const SORT_AFTER: u32 = 4;

/// In a leaf, one node. In a branch, a lower bound on a page's keys and an upper bound on its room.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) key: u128,
    pub(super) room: Room,
    /// The node's slot, or the page's number.
    pub(super) target: u32,
}

/// Where a node's entry is. The tree keeps a table of these, by slot, up to date.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spot {
    page: u32,
    position: u32,
}

/// A B-tree, shaped for nodes that move far more often than they are searched for.
///
/// - Branches are sorted and leaves are not, so a node leaves with no search and no shifting.
/// - That leaves the bounds above it loose. A search that is misled by one tightens it.
/// - A leaf at which searches keep ending is sorted, since its nodes are being taken one by one.
/// - Pages are not merged, and go when they are empty.
#[derive(Debug)]
pub(super) struct Tree {
    pages: Slab<u32, Vec<Entry>>,
    root: u32,
    /// The levels of branches.
    height: u32,
    /// The leaf at which the latest searches ended, and how many did with nothing added to it. From
    /// [`SORT_AFTER`] on it is sorted, the least key last.
    busy_leaf: (u32, u32),
}

impl Default for Tree {
    fn default() -> Self {
        let mut pages = Slab::default();
        Self { root: pages.insert(Vec::new()), pages, height: 0, busy_leaf: (0, 0) }
    }
}

impl Tree {
    pub(super) fn is_empty(&self) -> bool {
        self.pages[self.root].is_empty()
    }

    /// Adds an entry whose key is not in the tree.
    #[inline]
    pub(super) fn insert(&mut self, entry: Entry, spots: &mut [Spot]) {
        let mut page = self.root;
        for _ in 0..self.height {
            let branch = &mut self.pages[page];
            let at = child_for(branch, entry.key);
            let bounds = &mut branch[at];
            bounds.key = bounds.key.min(entry.key);
            bounds.room.cover(&entry.room);
            page = bounds.target;
        }
        if self.busy_leaf.0 == page {
            self.busy_leaf.1 = 0;
        }
        let leaf = &mut self.pages[page];
        spots[entry.target as usize] = Spot { page, position: leaf.len() as u32 };
        leaf.push(entry);
        if leaf.len() == LEAF_SIZE {
            self.split(entry.key, spots);
        }
    }

    /// Splits the full pages on the way to `key`.
    #[cold]
    fn split(&mut self, key: u128, spots: &mut [Spot]) {
        if let Some(halves) = self.split_below(self.root, self.height, key, spots) {
            self.root = self.pages.insert(halves.into());
            self.height += 1;
        }
    }

    fn split_below(
        &mut self,
        page: u32,
        height: u32,
        key: u128,
        spots: &mut [Spot],
    ) -> Option<[Entry; 2]> {
        if height > 0 {
            let at = child_for(&self.pages[page], key);
            let child = self.pages[page][at].target;
            let halves = self.split_below(child, height - 1, key, spots)?;
            self.pages[page].splice(at..=at, halves);
        }
        let entries = &mut self.pages[page];
        let size = if height == 0 { LEAF_SIZE } else { BRANCH_SIZE };
        if entries.len() < size {
            return None;
        }
        entries.sort_unstable_by_key(|entry| entry.key);
        let mut upper = Vec::with_capacity(size);
        upper.extend(entries.drain(size / 2..));
        Some([page, self.pages.insert(upper)].map(|page| {
            let entries = &self.pages[page];
            if height == 0 {
                note_spots(entries, page, spots);
            }
            Entry { key: entries[0].key, room: most_room(entries), target: page }
        }))
    }

    /// Removes the node in `slot`, which is in the tree.
    #[inline]
    pub(super) fn remove(&mut self, slot: u32, spots: &mut [Spot]) {
        let spot = spots[slot as usize];
        let leaf = &mut self.pages[spot.page];
        let removed = leaf.swap_remove(spot.position as usize);
        if let Some(moved) = leaf.get(spot.position as usize) {
            spots[moved.target as usize] = spot;
            if self.is_sorted(spot.page) {
                self.busy_leaf.1 = 0;
            }
        } else if leaf.is_empty() {
            self.busy_leaf.1 = 0;
            if self.prune(self.root, self.height, removed.key) {
                self.height = 0;
            }
        }
    }

    /// Drops the empty pages below `page` on the way to `key`, and says whether it is empty itself.
    #[cold]
    fn prune(&mut self, page: u32, height: u32, key: u128) -> bool {
        if height > 0 {
            let at = child_for(&self.pages[page], key);
            let child = self.pages[page][at].target;
            if self.prune(child, height - 1, key) {
                self.pages[page].remove(at);
                self.pages.remove(child);
            }
        }
        self.pages[page].is_empty()
    }

    /// Shows `visit` the entries that may meet `need`, in key order, until it breaks.
    #[inline]
    pub(super) fn search(
        &mut self,
        need: &Need,
        spots: &mut [Spot],
        visit: &mut impl FnMut(&Entry) -> ControlFlow<()>,
    ) {
        let ControlFlow::Break(page) = self.search_below(self.root, self.height, need, visit)
        else {
            return;
        };
        let searches =
            if self.busy_leaf.0 == page { self.busy_leaf.1.saturating_add(1) } else { 1 };
        self.busy_leaf = (page, searches);
        if searches == SORT_AFTER {
            self.sort_leaf(page, spots);
        }
    }

    fn sort_leaf(&mut self, page: u32, spots: &mut [Spot]) {
        self.pages[page].sort_unstable_by_key(|entry| Reverse(entry.key));
        note_spots(&self.pages[page], page, spots);
    }

    #[inline]
    fn is_sorted(&self, leaf: u32) -> bool {
        self.busy_leaf.0 == leaf && self.busy_leaf.1 >= SORT_AFTER
    }

    /// Breaks with the leaf at which `visit` did.
    fn search_below(
        &mut self,
        page: u32,
        height: u32,
        need: &Need,
        visit: &mut impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> ControlFlow<u32> {
        if height == 0 {
            let leaf = &self.pages[page];
            let flow = match self.is_sorted(page) {
                true => leaf.iter().rev().filter(|it| it.room.may_meet(need)).try_for_each(visit),
                false => search_leaf(leaf, need, visit),
            };
            return flow.map_break(|()| page);
        }
        let mut at = 0;
        while let Some(skipped) =
            self.pages[page][at..].iter().position(|it| it.room.may_meet(need))
        {
            at += skipped;
            let child = self.pages[page][at].target;
            self.search_below(child, height - 1, need, visit)?;
            self.pages[page][at].room = most_room(&self.pages[child]);
            at += 1;
        }
        ControlFlow::Continue(())
    }
}

fn note_spots(leaf: &[Entry], page: u32, spots: &mut [Spot]) {
    for (position, entry) in (0..).zip(leaf) {
        spots[entry.target as usize] = Spot { page, position };
    }
}

#[inline]
fn search_leaf(
    leaf: &[Entry],
    need: &Need,
    visit: &mut impl FnMut(&Entry) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut candidates =
        leaf.iter().rev().fold(0, |bits, it| bits << 1 | u32::from(it.room.may_meet(need)));
    while let Some(first) = positions(candidates).min_by_key(|&at| leaf[at].key) {
        visit(&leaf[first])?;
        candidates &= !(1 << first);
    }
    ControlFlow::Continue(())
}

/// The positions of the bits that are set.
#[inline]
pub(super) fn positions(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(position)
    })
}

/// The position in `branch` of the page that `key` belongs in.
#[inline]
fn child_for(branch: &[Entry], key: u128) -> usize {
    branch[1..].partition_point(|entry| entry.key <= key)
}

#[inline]
fn most_room(entries: &[Entry]) -> Room {
    let mut most = Room::default();
    entries.iter().for_each(|entry| most.cover(&entry.room));
    most
}
