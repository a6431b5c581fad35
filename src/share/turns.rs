//! Whose turn it is, among the queues that have work waiting.
//!
//! A queue is listed under its parent exactly if it, or one below it, has work waiting.

use super::tree::{QueueKey, QueueTree, Rank};
use crate::model::Map;
use crate::support::Slab;

/// What decides between siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ranking {
    /// Those under their guarantee go first, the emptiest of them first. The others follow by
    /// what they borrow.
    GuaranteesFirst,
    /// Only what they borrow counts. It is for work that no guarantee covers.
    Borrowing,
}

/// A queue that is listed. Each set of siblings is a binary heap, since serving the first moves it
/// a long way, and a heap does that with few comparisons and no allocation.
#[derive(Clone, Debug)]
struct Listed {
    queue: QueueKey,
    rank: Rank,
    parent: Option<u32>,
    /// Its place in its siblings' heap.
    position: usize,
    children: Vec<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Turns {
    ranking: Ranking,
    listed: Slab<u32, Listed>,
    by_queue: Map<QueueKey, u32>,
    /// The heap of those that have no parent.
    top: Vec<u32>,
}

impl Turns {
    pub(crate) fn new(ranking: Ranking) -> Self {
        Self { ranking, listed: Slab::default(), by_queue: Map::default(), top: Vec::new() }
    }

    /// The leaf to serve next.
    #[inline]
    pub(crate) fn first(&self) -> Option<QueueKey> {
        let mut first = &self.listed[*self.top.first()?];
        while let Some(&child) = first.children.first() {
            first = &self.listed[child];
        }
        Some(first.queue)
    }

    /// Lists a leaf, or moves it after what it holds has changed.
    pub(crate) fn refresh(&mut self, tree: &QueueTree, leaf: QueueKey) {
        let mut next = Some(self.list(tree, leaf));
        while let Some(index) = next {
            let listed = &mut self.listed[index];
            (listed.rank, next) = (tree.rank(listed.queue, self.ranking), listed.parent);
            self.sift(index);
        }
    }

    /// Moves the listed queues above a leaf that is not listed, after what it holds has changed.
    pub(crate) fn refresh_above(&mut self, tree: &QueueTree, leaf: QueueKey) {
        if let Some(lowest) = tree.path(leaf).find(|key| self.by_queue.contains_key(key)) {
            self.refresh(tree, lowest);
        }
    }

    /// Whether a leaf that is listed is the only one.
    pub(crate) fn is_alone(&self, tree: &QueueTree, leaf: QueueKey) -> bool {
        self.listed.len() == tree.path(leaf).count()
    }

    /// Takes off a leaf that has nothing more to be served.
    pub(crate) fn remove(&mut self, tree: &QueueTree, leaf: QueueKey) {
        for key in tree.path(leaf) {
            let Some(index) = self.by_queue.remove(&key) else { return };
            let Listed { parent, position, .. } = self.listed.remove(index);
            self.heap(parent).swap_remove(position);
            if let Some(&moved) = self.heap(parent).get(position) {
                self.listed[moved].position = position;
                self.sift(moved);
            }
            if !self.heap(parent).is_empty() {
                return;
            }
        }
    }

    /// Finds a queue, or adds it and those above it at the ends of their heaps, with no rank yet.
    fn list(&mut self, tree: &QueueTree, queue: QueueKey) -> u32 {
        if let Some(&index) = self.by_queue.get(&queue) {
            return index;
        }
        let parent = tree.parent(queue).map(|parent| self.list(tree, parent));
        let position = self.heap(parent).len();
        let index = self.listed.insert(Listed {
            queue,
            rank: Rank::UNKNOWN,
            parent,
            position,
            children: Vec::new(),
        });
        self.heap(parent).push(index);
        self.by_queue.insert(queue, index);
        index
    }

    /// Moves a queue to where its rank belongs in its heap.
    fn sift(&mut self, index: u32) {
        let Listed { parent, mut position, .. } = self.listed[index];
        let mut heap = std::mem::take(self.heap(parent));
        // The gap goes to the bottom and the queue rises from there, since one that was just served
        // seldom rises far. That takes half the comparisons of sinking it.
        while let Some(&left) = heap.get(2 * position + 1) {
            let is_right =
                heap.get(2 * position + 2).is_some_and(|&right| self.goes_before(right, left));
            let child = 2 * position + 1 + usize::from(is_right);
            self.put(&mut heap, position, child);
            position = child;
        }
        while position > 0 && self.goes_before(index, heap[(position - 1) / 2]) {
            self.put(&mut heap, position, (position - 1) / 2);
            position = (position - 1) / 2;
        }
        (heap[position], self.listed[index].position) = (index, position);
        *self.heap(parent) = heap;
    }

    #[inline]
    fn put(&mut self, heap: &mut [u32], to: usize, from: usize) {
        heap[to] = heap[from];
        self.listed[heap[to]].position = to;
    }

    #[inline(always)]
    fn goes_before(&self, a: u32, b: u32) -> bool {
        let (a, b) = (&self.listed[a], &self.listed[b]);
        a.rank.cmp(&b.rank).then(a.queue.cmp(&b.queue)).is_lt()
    }

    #[inline]
    fn heap(&mut self, parent: Option<u32>) -> &mut Vec<u32> {
        parent.map_or(&mut self.top, |parent| &mut self.listed[parent].children)
    }
}
