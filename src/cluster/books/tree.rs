//! A sorted tree of nodes that skips whole ranges in which nothing has room.

use std::ops::ControlFlow;

use super::room::{Need, Room};

const FANOUT: usize = 16;

/// In a leaf, one node. Above, a lower bound on a child's keys and an upper bound on its room.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) key: u128,
    pub(super) room: Room,
    pub(super) slot: u32,
}

impl Entry {
    #[inline]
    fn cover(&mut self, other: &Self) {
        self.key = self.key.min(other.key);
        self.room.cover(&other.room);
    }
}

/// A B-tree, and each of its subtrees.
///
/// A removal leaves the bounds above it loose. A search that is misled by one tightens it, so the
/// work is done at most once, and only where it matters.
#[derive(Debug, Default)]
pub(super) struct Tree {
    entries: Vec<Entry>,
    /// One for each entry, or none in a leaf.
    children: Vec<Tree>,
}

impl Tree {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds an entry whose key is not in the tree.
    pub(super) fn insert(&mut self, entry: &Entry) {
        self.insert_below(entry);
        if self.entries.len() > FANOUT {
            let old_root = std::mem::take(self);
            self.entries.push(old_root.bounds());
            self.children.push(old_root);
            self.split_child(0);
        }
    }

    fn insert_below(&mut self, entry: &Entry) {
        let after = self.after(entry.key);
        if self.children.is_empty() {
            return self.entries.insert(after, *entry);
        }
        let at = after.saturating_sub(1);
        self.entries[at].cover(entry);
        self.children[at].insert_below(entry);
        if self.children[at].entries.len() > FANOUT {
            self.split_child(at);
        }
    }

    fn split_child(&mut self, at: usize) {
        let left = &mut self.children[at];
        let mut right = Self { entries: Vec::with_capacity(FANOUT + 1), children: Vec::new() };
        right.entries.extend(left.entries.drain(FANOUT / 2..));
        if !left.children.is_empty() {
            right.children = left.children.split_off(FANOUT / 2);
        }
        self.entries[at] = left.bounds();
        self.entries.insert(at + 1, right.bounds());
        self.children.insert(at + 1, right);
    }

    /// Removes the entry with `key`, which is in the tree. Subtrees go when they are empty.
    pub(super) fn remove(&mut self, key: u128) {
        let at = self.after(key) - 1;
        if let Some(child) = self.children.get_mut(at) {
            child.remove(key);
            if !child.is_empty() {
                return;
            }
            self.children.remove(at);
        }
        self.entries.remove(at);
    }

    /// Shows `visit` the entries that may meet `need`, in key order, until it breaks.
    pub(super) fn search(
        &mut self,
        need: &Need,
        visit: &mut impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        for (at, entry) in self.entries.iter_mut().enumerate() {
            if !entry.room.may_meet(need) {
                continue;
            }
            match self.children.get_mut(at) {
                None => visit(entry)?,
                Some(child) => {
                    child.search(need, visit)?;
                    *entry = child.bounds();
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// The position of the first entry whose key is above `key`.
    #[inline]
    fn after(&self, key: u128) -> usize {
        self.entries.partition_point(|entry| entry.key <= key)
    }

    fn bounds(&self) -> Entry {
        let mut bounds = self.entries[0];
        self.entries[1..].iter().for_each(|entry| bounds.room.cover(&entry.room));
        bounds
    }
}
