//! A priority queue whose items may lapse without its being told.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// Items, least first. A task stands in several lines and leaves by one, so the others drop it
/// when they come across it: each method takes the test of whether an item is still `live`.
#[derive(Clone, Debug)]
pub(super) struct Line<T> {
    /// Sorted. Nearly every item arrives in order and costs no comparison beyond the first.
    run: VecDeque<T>,
    /// A copy of the run's last item, which spares each push a cache miss.
    last: Option<T>,
    strays: BinaryHeap<Reverse<T>>,
    /// The length at the last sweep. Sweeping at twice that bounds memory at a constant cost an item.
    swept: usize,
}

impl<T: Ord> Default for Line<T> {
    fn default() -> Self {
        Self { run: VecDeque::new(), last: None, strays: BinaryHeap::new(), swept: 0 }
    }
}

impl<T: Ord + Copy> Line<T> {
    const UNSWEPT: usize = 64;

    #[inline]
    pub(super) fn push(&mut self, item: T, live: impl Fn(T) -> bool) {
        if self.len() >= 2 * self.swept + Self::UNSWEPT {
            self.sweep(live);
        }
        self.insert(item);
    }

    #[cold]
    fn sweep(&mut self, live: impl Fn(T) -> bool) {
        self.run.retain(|&item| live(item));
        self.strays.retain(|&Reverse(item)| live(item));
        (self.last, self.swept) = (self.run.back().copied(), self.len());
    }

    /// Adds an item without sweeping.
    #[inline(always)]
    fn insert(&mut self, item: T) {
        if self.last <= Some(item) || self.run.is_empty() {
            self.last = Some(item);
            self.run.push_back(item);
        } else {
            self.insert_early(item);
        }
    }

    fn insert_early(&mut self, item: T) {
        match self.run.front().is_some_and(|&first| item <= first) {
            true => self.run.push_front(item),
            false => self.strays.push(Reverse(item)),
        }
    }

    /// The least item, live or not.
    pub(super) fn peek(&self) -> Option<T> {
        match (self.run.front(), self.strays.peek()) {
            (Some(&first), Some(&Reverse(stray))) => Some(first.min(stray)),
            (first, stray) => first.or(stray.map(|stray| &stray.0)).copied(),
        }
    }

    /// The least live item.
    #[inline]
    pub(super) fn first(&mut self, live: impl Fn(T) -> bool) -> Option<T> {
        while self.run.front().is_some_and(|&item| !live(item)) {
            self.run.pop_front();
        }
        if self.strays.is_empty() {
            self.run.front().copied()
        } else {
            self.first_with_strays(live)
        }
    }

    #[inline(never)]
    fn first_with_strays(&mut self, live: impl Fn(T) -> bool) -> Option<T> {
        while self.strays.peek().is_some_and(|&Reverse(item)| !live(item)) {
            self.strays.pop();
        }
        self.peek()
    }

    /// Takes the least live item, if it is `wanted`.
    #[inline]
    pub(super) fn pop_if(
        &mut self,
        live: impl Fn(T) -> bool,
        wanted: impl FnOnce(T) -> bool,
    ) -> Option<T> {
        let item = self.first(live).filter(|&item| wanted(item))?;
        self.remove_least(item);
        Some(item)
    }

    /// Appends the first `count` live items to `out` while they are `wanted`, and leaves them in line.
    pub(super) fn copy_first(
        &mut self,
        count: usize,
        live: impl Fn(T) -> bool,
        wanted: impl Fn(T) -> bool,
        out: &mut Vec<T>,
    ) {
        if self.strays.is_empty() && count >= self.run.len() && self.last.is_some_and(&wanted) {
            self.sweep(live);
            return out.extend(&self.run);
        }
        let start = out.len();
        out.extend(std::iter::from_fn(|| self.pop_if(&live, &wanted)).take(count));
        // Last first, so that each goes to the front of the run.
        out[start..].iter().rev().for_each(|&item| self.insert(item));
    }

    /// Every item, live or not, in no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = T> {
        self.run.iter().copied().chain(self.strays.iter().map(|stray| stray.0))
    }

    #[inline]
    fn remove_least(&mut self, least: T) {
        if self.strays.is_empty() || self.run.front() == Some(&least) {
            self.run.pop_front();
        } else {
            self.strays.pop();
        }
    }

    /// How many items it has, live or not.
    pub(super) fn len(&self) -> usize {
        self.run.len() + self.strays.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_out_least_first_and_lapsed_ones_never() {
        let (mut line, live) = (Line::default(), |item: u32| item != 4);
        [3, 6, 1, 4, 5].into_iter().for_each(|item| line.push(item, live));
        let mut first = Vec::new();
        line.copy_first(3, live, |_| true, &mut first);
        assert_eq!(first, [1, 3, 5]);
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| line.pop_if(live, |_| true))),
            [1, 3, 5, 6]
        );
    }

    #[test]
    fn lapsed_items_do_not_pile_up() {
        let mut line = Line::default();
        (0..10_000).for_each(|item| line.push(item, |_| false));
        assert!(line.len() <= Line::<u32>::UNSWEPT);
    }
}
