//! How many tasks of some sizes a pool's workers have room for. Free slots do not tell that: they may
//! be scattered over the workers, or have no free device beside them.
//!
//! Invariant: each size's total is the sum of what was last counted for each worker, and a worker is
//! counted anew whenever its room changes.

use crate::model::grown;
use crate::support::Key;
use crate::task::keys::WorkerKey;
use crate::task::needs::{Needs, Room};

/// Each size that is counted makes every start and end dearer.
const MOST_SIZES: usize = 16;

#[derive(Debug)]
struct Count {
    size: Needs,
    by_worker: Vec<u32>,
    total: u64,
}

impl Count {
    fn set(&mut self, key: WorkerKey, room: Option<&Room>) {
        let times = room.map_or(0, |room| room.times(&self.size, 0));
        let before = std::mem::replace(grown(&mut self.by_worker, key.index()), times);
        self.total = self.total + u64::from(times) - u64::from(before);
    }
}

#[derive(Debug, Default)]
pub(super) struct RoomBySize(Vec<Count>);

impl RoomBySize {
    /// Takes up a worker's `room`, which is `None` if the worker takes no task.
    #[inline]
    pub(super) fn recount(&mut self, key: WorkerKey, room: Option<&Room>) {
        self.0.iter_mut().for_each(|count| count.set(key, room));
    }

    /// How many tasks with the size of `needs` fit, if that size is counted.
    #[inline]
    pub(super) fn get(&self, needs: &Needs) -> Option<u64> {
        self.0.iter().find(|count| count.size.has_size_of(needs)).map(|count| count.total)
    }

    /// Counts `sizes` from now on, unless they are too many. Earlier ones stay while there is place,
    /// since a size that comes back would otherwise cost a look at all the `open` workers each time.
    pub(super) fn count<'a>(
        &mut self,
        sizes: impl ExactSizeIterator<Item = &'a Needs> + Clone,
        open: impl Iterator<Item = (WorkerKey, &'a Room)> + Clone,
    ) {
        if sizes.len() > MOST_SIZES {
            return;
        }
        for size in sizes.clone() {
            if self.get(size).is_some() {
                continue;
            }
            if self.0.len() == MOST_SIZES {
                self.0.retain(|count| sizes.clone().any(|size| *size == count.size));
            }
            let mut count = Count { size: size.clone(), by_worker: Vec::new(), total: 0 };
            open.clone().for_each(|(key, room)| count.set(key, Some(room)));
            self.0.push(count);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Needs, u64)> {
        self.0.iter().map(|count| (&count.size, count.total))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::workers::fleet_of;

    #[test]
    fn a_size_that_no_longer_waits_gives_its_place_to_one_that_does() {
        let (fleet, mut counts) = (fleet_of(&[20, 7]), RoomBySize::default());
        let sizes = Vec::from_iter((2..=18).map(|slots| Needs::new(slots, None)));
        let open = Vec::from_iter(fleet.iter().map(|(key, worker)| (key, &worker.room)));
        for waiting in [&sizes[..], &sizes[..16], &sizes[15..]] {
            counts.count(waiting.iter(), open.iter().copied());
            let expected = match waiting.len() {
                17 => [None, None, None],
                16 => [Some(13), Some(1), None],
                _ => [None, Some(1), Some(1)],
            };
            assert_eq!([0, 15, 16].map(|at| counts.get(&sizes[at])), expected);
        }
    }
}
