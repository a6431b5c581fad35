//! The latest ids of some kind, so that a late or repeated report is known for what it is.

use std::collections::VecDeque;
use std::hash::Hash;

use super::Set;

/// How many ids are always kept.
const KEPT: usize = 4096;

#[derive(Debug)]
pub(crate) struct Recent<T> {
    oldest_first: VecDeque<T>,
    all: Set<T>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { oldest_first: VecDeque::new(), all: Set::default() }
    }
}

impl<T: Clone + Eq + Hash> Recent<T> {
    /// Adds `id`, and returns whether it is new. The latest 4,096 stay, or `at_least` if that is more.
    pub(crate) fn insert(&mut self, id: T, at_least: usize) -> bool {
        let new = self.all.insert(id.clone());
        self.oldest_first.extend(new.then_some(id));
        while self.oldest_first.len() > KEPT.max(at_least)
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.all.remove(&oldest);
        }
        new
    }

    pub(crate) fn contains(&self, id: &T) -> bool {
        self.all.contains(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_are_kept() {
        let mut recent = Recent::default();
        assert!((0..=KEPT).all(|id| recent.insert(id, 0)));
        assert!(!recent.contains(&0) && !recent.insert(1, 0));
        assert!(recent.insert(0, KEPT + 1) && recent.contains(&1));
    }
}
