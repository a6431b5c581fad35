//! Deadlines that can be moved and cancelled, so that none wakes the caller for nothing.
//!
//! Each key has at most one deadline. Those of one moment are due in the order of their keys.

use std::collections::BTreeSet;
use std::hash::Hash;

use super::Map;

#[derive(Clone, Debug)]
pub(crate) struct Timers<K, Time> {
    by_time: BTreeSet<(Time, K)>,
    by_key: Map<K, Time>,
}

impl<K, Time> Default for Timers<K, Time> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: Map::default() }
    }
}

impl<K: Clone + Ord + Hash, Time: Copy + Ord> Timers<K, Time> {
    pub(crate) fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Moves the deadline of `key`, or cancels it with `None`.
    #[inline]
    pub(crate) fn set(&mut self, key: K, deadline: Option<Time>) {
        if self.get(&key) != deadline {
            self.change(key, deadline);
        }
    }

    fn change(&mut self, key: K, deadline: Option<Time>) {
        let old = match deadline {
            Some(deadline) => self.by_key.insert(key.clone(), deadline),
            None => self.by_key.remove(&key),
        };

        if let Some(old) = old {
            self.by_time.remove(&(old, key.clone()));
        }
        if let Some(deadline) = deadline {
            self.by_time.insert((deadline, key));
        }
    }

    /// Gives `key` a deadline unless it has one.
    pub(crate) fn start(&mut self, key: K, deadline: Time) {
        if self.get(&key).is_none() {
            self.set(key, Some(deadline));
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: &K) -> Option<Time> {
        self.by_key.get(key).copied()
    }

    /// The first deadline.
    #[inline]
    pub(crate) fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    /// Takes the first key, if its deadline is not after `now`.
    #[inline]
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<K> {
        self.next().filter(|deadline| *deadline <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }

    /// Every key with its deadline, earliest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, Time)> {
        self.by_time.iter().map(|(deadline, key)| (key, *deadline))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moved_or_cancelled_deadline_leaves_nothing_behind() {
        let mut timers = Timers::default();
        timers.set("a", Some(1));
        timers.set("b", Some(2));
        timers.set("a", Some(3));
        timers.set("b", None);
        assert_eq!((timers.next(), timers.pop_due(2)), (Some(3), None));
        assert_eq!((timers.pop_due(3), timers.next(), timers.get(&"a")), (Some("a"), None, None));
    }

    #[test]
    fn starting_a_timer_again_does_not_put_it_off() {
        let mut timers = Timers::default();
        timers.start("a", 1);
        timers.start("a", 5);
        assert_eq!(Vec::from_iter(timers.iter()), [(&"a", 1)]);
    }
}
