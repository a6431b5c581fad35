//! How much room a pool's workers have for some work.

use crate::task::gangs::Part;
use crate::task::keys::{GangKey, WorkerKey};
use crate::task::needs::{Avoid, Isolation, Needs, Room};
use crate::task::reservation::Reservation;
use crate::task::workers::{Fleet, Worker};

/// The work that room is looked for.
#[derive(Clone, Copy, Debug)]
pub(in crate::task) struct Search<'a> {
    pub(in crate::task) needs: &'a Needs,
    pub(in crate::task) avoid: Avoid,
    pub(in crate::task) gang: Option<GangKey>,
}

impl<'a> Search<'a> {
    pub(in crate::task) fn single(needs: &'a Needs, avoid: Avoid) -> Self {
        Self { needs, avoid, gang: None }
    }
}

/// A pool's workers, less what is reserved.
#[derive(Clone, Copy, Debug)]
pub(in crate::task) struct Space<'a> {
    pub(in crate::task) fleet: &'a Fleet,
    pub(in crate::task) reservation: Option<&'a Reservation>,
    /// Whether a task has a worker to itself.
    pub(in crate::task) exclusive: bool,
    /// Whether workers that depart are replaced.
    pub(in crate::task) scaled: bool,
}

impl Space<'_> {
    /// How many such tasks may start on a usable worker now.
    #[inline]
    pub(in crate::task) fn room(self, key: WorkerKey, search: Search<'_>) -> u32 {
        self.room_within(&self.fleet[key], &self.fleet[key].room, search)
    }

    /// The same, for a trial in which `room` is what the worker has left.
    #[inline]
    pub(super) fn room_within(
        self,
        worker: &Worker,
        room: &Room,
        Search { needs, avoid, gang }: Search<'_>,
    ) -> u32 {
        if needs.avoids(worker.site(), avoid) {
            return 0;
        }
        let kept =
            self.reservation.map_or(0, |held| held.slots_kept(worker, needs, gang, self.exclusive));
        let most = match needs.isolation() {
            Isolation::None if !self.exclusive => u32::MAX,
            Isolation::None => 1,
            Isolation::Apart => u32::from(worker.suspects == 0),
            Isolation::Alone => u32::from(worker.attempts.is_empty() && kept == 0),
        };
        room.times(needs, kept).min(most)
    }

    /// The most that the workers could hold if they ran nothing else: in slots, or in workers where
    /// each task has its own.
    pub(in crate::task) fn supply(self) -> u64 {
        if self.exclusive {
            (self.fleet.len() + self.fleet.keepers()).into()
        } else {
            self.fleet.slots()
        }
    }

    /// How much of that `part` of a gang needs.
    pub(in crate::task) fn need(self, part: &Part) -> u64 {
        if self.exclusive { part.sizes.values().sum() } else { part.slots }
    }

    /// The first of `workers` that has room, and for how many.
    #[inline]
    pub(in crate::task) fn first_fit(
        self,
        workers: impl IntoIterator<Item = WorkerKey>,
        search: Search<'_>,
    ) -> Option<(WorkerKey, u32)> {
        workers.into_iter().map(|key| (key, self.room(key, search))).find(|&(_, room)| room > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::Key;
    use crate::task::workers::fleet_of;

    #[test]
    fn a_suspect_shares_no_worker_with_another() {
        let (mut fleet, key) = (fleet_of(&[4]), WorkerKey::new(0));
        let all = [Isolation::None, Isolation::Apart, Isolation::Alone].map(|isolation| {
            let mut needs = Needs::new(1, None);
            needs.set_isolation(isolation);
            needs
        });
        let rooms = |fleet: &Fleet| {
            let space = Space { fleet, reservation: None, exclusive: false, scaled: false };
            all.each_ref().map(|needs| space.room(key, Search::single(needs, Avoid::Nothing)))
        };
        assert_eq!(rooms(&fleet), [4, 1, 1]);
        fleet.seat(key, Key::new(0), &all[1], None);
        assert_eq!(rooms(&fleet), [3, 0, 0]);
    }
}
