//! A snapshot as rows with keys, so that a save can hold just the rows that have changed.
//!
//! A stored time is what remained of it at the save, so it differs from save to save although
//! nothing has happened. A row is therefore *aged* before it is compared or merged.

use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

use super::{Map, OrderedMap, Set};

/// How a row's changes are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tracking {
    /// Every save lists it, and it is compared with the last. One that is not listed has gone.
    Listed,
    /// The same, but one that is no longer listed stays until its time is over.
    Lapsing,
    /// A save lists it only if it has changed. There may be millions of these.
    Marked,
}

pub(crate) trait Row: Clone + Debug + PartialEq {
    type Key: Clone + Debug + Eq + Hash;

    fn key(&self) -> Self::Key;

    fn tracking(&self) -> Tracking;

    /// Makes it what it would have been if it had been saved `elapsed` later.
    fn age(&mut self, elapsed: Duration);

    /// Whether a new value goes after all other rows, and not in the place of the old one.
    fn goes_last(&self) -> bool {
        false
    }
}

/// The keys to delete, and then the rows to put.
pub(crate) type Delta<R> = (Vec<<R as Row>::Key>, Vec<R>);

/// The rows that are compared, each as it was last saved and with the time of that save.
#[derive(Debug)]
pub(crate) struct Baseline<R: Row>(OrderedMap<R::Key, (R, Duration)>);

impl<R: Row> Baseline<R> {
    /// The rows of a whole snapshot, from which times count.
    pub(crate) fn new(rows: Vec<R>) -> Self {
        let compared = rows.into_iter().filter(|row| row.tracking() != Tracking::Marked);
        Self(compared.map(|row| (row.key(), (row, Duration::ZERO))).collect())
    }

    /// Of the `rows` that a save lists `at` some time, those that have changed.
    pub(crate) fn advance(&mut self, at: Duration, (mut deleted, mut rows): Delta<R>) -> Delta<R> {
        let listed = Set::from_iter(rows.iter().map(Row::key));
        self.0.retain(|key, (row, _)| {
            let has_gone = !listed.contains(key);
            deleted.extend((has_gone && row.tracking() == Tracking::Listed).then(|| key.clone()));
            !has_gone
        });
        rows.retain(|row| {
            let is_same = |(old, since): &(R, Duration)| aged(old.clone(), at - *since) == *row;
            let is_news = !self.0.get(&row.key()).is_some_and(is_same);
            if is_news && row.tracking() != Tracking::Marked {
                self.0.insert(row.key(), (row.clone(), at));
            }
            is_news
        });
        (deleted, rows)
    }
}

/// The rows of a snapshot after some deltas, as of the time of the last.
pub(crate) fn merge<R: Row>(
    base: Vec<R>,
    deltas: impl IntoIterator<Item = (Duration, Delta<R>)>,
) -> Vec<R> {
    let (mut rows, mut count, mut end) =
        (Map::<_, (u64, R, Duration)>::default(), 0, Duration::ZERO);
    for (at, (deleted, put)) in [(end, (Vec::new(), base))].into_iter().chain(deltas) {
        deleted.iter().for_each(|key| drop(rows.remove(key)));
        for row in put {
            count += 1;
            let old = rows.get(&row.key()).filter(|_| !row.goes_last());
            rows.insert(row.key(), (old.map_or(count, |(place, ..)| *place), row, at));
        }
        end = end.max(at);
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_unstable_by_key(|(place, ..)| *place);
    rows.into_iter().map(|(_, row, at)| aged(row, end - at)).collect()
}

fn aged<R: Row>(mut row: R, elapsed: Duration) -> R {
    row.age(elapsed);
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name, and the seconds that are left to it.
    #[derive(Clone, Debug, PartialEq)]
    struct Lease(char, u64);

    impl Row for Lease {
        type Key = char;

        fn key(&self) -> char {
            self.0
        }

        fn tracking(&self) -> Tracking {
            Tracking::Listed
        }

        fn age(&mut self, elapsed: Duration) {
            self.1 -= elapsed.as_secs();
        }
    }

    #[test]
    fn a_row_that_has_only_aged_is_left_out_and_comes_back_aged() {
        let (base, at) =
            (vec![Lease('a', 9), Lease('b', 9), Lease('c', 9)], Duration::from_secs(4));
        let later = vec![Lease('a', 60), Lease('b', 5)];
        let delta = Baseline::new(base.clone()).advance(at, (Vec::new(), later.clone()));
        assert_eq!(delta, (vec!['c'], vec![Lease('a', 60)]));
        assert_eq!(merge(base, [(at, delta)]), later);
    }
}
