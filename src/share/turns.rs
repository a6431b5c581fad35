//! Whose turn it is, among the queues that have work waiting.
//!
//! A queue is listed under its parent exactly if it, or one below it, has work waiting.

use std::collections::BTreeSet;

use super::tree::{QueueKey, QueueTree, Rank};
use crate::model::Map;

/// What decides between siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ranking {
    /// Those under their guarantee go first, the emptiest of them first. The others follow by
    /// what they borrow.
    GuaranteesFirst,
    /// Only what they borrow counts. It is for work that no guarantee covers.
    Borrowing,
}

#[derive(Clone, Debug)]
pub(crate) struct Turns {
    ranking: Ranking,
    /// By parent. The queues at the top have none.
    siblings: Map<Option<QueueKey>, BTreeSet<(Rank, QueueKey)>>,
    listed: Map<QueueKey, Rank>,
}

impl Turns {
    pub(crate) fn new(ranking: Ranking) -> Self {
        Self { ranking, siblings: Map::default(), listed: Map::default() }
    }

    /// The leaf to serve next.
    pub(crate) fn first(&self) -> Option<QueueKey> {
        let best = |parent| self.siblings.get(&parent)?.first().map(|&(_, key)| key);
        std::iter::successors(best(None), |&key| best(Some(key))).last()
    }

    /// Lists a leaf, or moves it after what it holds has changed.
    pub(crate) fn refresh(&mut self, tree: &QueueTree, leaf: QueueKey) {
        for key in tree.path(leaf) {
            let rank = tree.rank(key, self.ranking);
            let siblings = self.siblings.entry(tree.parent(key)).or_default();
            if let Some(old) = self.listed.insert(key, rank) {
                siblings.remove(&(old, key));
            }
            siblings.insert((rank, key));
        }
    }

    /// Moves the listed queues above a leaf that is not listed, after what it holds has changed.
    pub(crate) fn refresh_above(&mut self, tree: &QueueTree, leaf: QueueKey) {
        if let Some(lowest) = tree.path(leaf).find(|key| self.listed.contains_key(key)) {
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
            let Some(rank) = self.listed.remove(&key) else { return };
            let siblings = self.siblings.entry(tree.parent(key)).or_default();
            siblings.remove(&(rank, key));
            if !siblings.is_empty() {
                return;
            }
        }
    }
}
