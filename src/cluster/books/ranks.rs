//! Numbers that sort as the nodes' ids do, so that no index compares text.

use std::ops::Bound::{Excluded, Unbounded};

use super::Books;
use crate::model::NodeId;

/// The gap left after the last rank. It keeps ids that arrive in order from using up the range.
const STRIDE: u128 = 1 << 32;

impl Books {
    /// Ranks the new node `id` between its neighbours.
    ///
    /// Where they leave no gap, it spaces out the nearest `n` successors that span more than `n²`,
    /// which moves `O(log n)` nodes on average (Dietz and Sleator's list labelling).
    pub(super) fn rank(&mut self, id: &NodeId, slot: u32) {
        let rank_of = |slot: &u32| u128::from(self.live(*slot).rank);
        let before = self.by_id.range(..id).next_back();
        let floor = before.map_or(0, |(_, slot)| rank_of(slot));
        let mut moved = vec![slot];
        for (_, next) in self.by_id.range((Excluded(id), Unbounded)) {
            let (span, count) = (rank_of(next) - floor, moved.len() as u128);
            if span > count * count {
                return self.space_out(&moved, floor, span / (count + 1));
            }
            moved.push(*next);
        }
        if floor + STRIDE * moved.len() as u128 <= u64::MAX.into() {
            return self.space_out(&moved, floor, STRIDE);
        }
        let all: Vec<_> = self.by_id.values().copied().collect();
        self.space_out(&all, 0, STRIDE);
    }

    fn space_out(&mut self, slots: &[u32], floor: u128, gap: u128) {
        for (place, &slot) in (1..).zip(slots) {
            self.change(slot).rank = (floor + gap * place) as u64;
        }
    }
}
