//! The order in which the groups that wait get slots. It is kept from one binding to the next, so
//! that sharing out a slot costs the same however many wait.
//!
//! Invariant: a leaf that is neither changed nor set aside is listed, at its present rank, exactly
//! if it has work in line.

use crate::model::{OrderedMap, OrderedSet};
use crate::share::{Amounts, Ledger, QueueKey, QueueTree, Ranking, Turns};

/// A core of the tree stands for a slot.
pub(super) fn slots(count: u64) -> Amounts {
    Amounts::of_millicores(count.saturating_mul(1000))
}

#[derive(Debug)]
pub(super) struct Rota {
    turns: Turns,
    changed: OrderedSet<QueueKey>,
    /// The leaves that can start nothing in this binding.
    set_aside: Vec<QueueKey>,
}

impl Default for Rota {
    fn default() -> Self {
        let (changed, set_aside) = Default::default();
        Self { turns: Turns::new(Ranking::GuaranteesFirst), changed, set_aside }
    }
}

impl Rota {
    /// Notes that a leaf holds more or less, or has begun or ceased to have work in line.
    pub(super) fn note_change(&mut self, leaf: QueueKey) {
        self.changed.insert(leaf);
    }

    /// Forgets a leaf that holds nothing, before it leaves the tree.
    pub(super) fn forget(&mut self, tree: &QueueTree, leaf: QueueKey) {
        self.changed.swap_remove(&leaf);
        self.unlist(tree, leaf);
    }

    /// Brings the order up to date. `waits` says whether a leaf has work in line.
    pub(super) fn catch_up(&mut self, tree: &QueueTree, waits: impl Fn(QueueKey) -> bool) {
        while let Some(leaf) = self.changed.pop() {
            match waits(leaf) {
                true => self.turns.refresh(tree, leaf),
                false => self.unlist(tree, leaf),
            }
        }
    }

    /// Shares `free` slots out, in the order of each leaf's first. `wanted` is asked how many a leaf
    /// could use, and one that could use none is set aside.
    pub(super) fn share_out(
        &mut self,
        tree: &mut QueueTree,
        mut free: u64,
        mut wanted: impl FnMut(QueueKey) -> u64,
    ) -> Vec<(QueueKey, u64)> {
        // For each leaf, what it wants and what it has got.
        let mut shares = OrderedMap::<QueueKey, (u64, u64)>::default();
        while let Some(leaf) = self.turns.first().filter(|_| free > 0) {
            let (wanted, share) = shares.entry(leaf).or_insert_with(|| (wanted(leaf), 0));
            let allowed = tree.headroom(leaf, &slots(1), Some(Ledger::Both)).times.into();
            let turn = if self.turns.is_alone(tree, leaf) { free } else { 1 };
            let more = turn.min(*wanted - *share).min(allowed);
            (*share, free) = (*share + more, free - more);
            tree.add(leaf, &slots(more), Ledger::Settled);
            match more {
                0 => self.turns.remove(tree, leaf),
                _ if free > 0 => self.turns.refresh(tree, leaf),
                _ => {}
            }
        }
        for (&leaf, &(wanted, share)) in &shares {
            tree.subtract(leaf, &slots(share), Ledger::Settled);
            match wanted {
                0 => self.set_aside.push(leaf),
                _ => self.note_change(leaf),
            }
        }
        let shares = shares.into_iter().map(|(leaf, (_, share))| (leaf, share));
        shares.filter(|&(_, share)| share > 0).collect()
    }

    /// Takes back the leaves that were set aside.
    pub(super) fn ask_all_again(&mut self) {
        self.changed.extend(self.set_aside.drain(..));
    }

    fn unlist(&mut self, tree: &QueueTree, leaf: QueueKey) {
        self.turns.remove(tree, leaf);
        self.turns.refresh_above(tree, leaf);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::share::QueueSpec;

    #[test]
    fn only_the_leaves_that_are_next_are_asked() {
        let (mut tree, mut rota) = (QueueTree::default().configured(&[]).unwrap(), Rota::default());
        let leaves = [3, 0, 1, 9].map(|held| {
            let leaf = tree.add_member(QueueSpec::DEFAULT, QueueSpec::new(""), None).unwrap();
            tree.add(leaf, &slots(held), Ledger::Both);
            rota.note_change(leaf);
            leaf
        });
        rota.catch_up(&tree, |_| true);
        let mut asked = Vec::new();
        let shares = rota.share_out(&mut tree, 2, |leaf| {
            asked.push(leaf);
            if leaf == leaves[1] { 0 } else { 5 }
        });
        assert_eq!((asked, shares), (vec![leaves[1], leaves[2]], vec![(leaves[2], 2)]));
    }
}
