//! A pool for each profile's workers and one for its commands, and which of them the next step must look at.
//!
//! Invariant: a pool that is not dirty has nothing to decide before its wake-up.

use std::mem;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::keys::PoolKey;
use super::outlook::Supply;
use super::reservation::Reservation;
use super::scaling::Scaling;
use crate::model::{Map, ProfileId, Time, Timers};
use crate::support::Key;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum PoolKind {
    #[default]
    Workers,
    /// Its workers are the containers of running commands, and never take a task.
    Commands,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    profile: ProfileId,
    kind: PoolKind,
    dirty: bool,
    /// Whether its scaling may have news that has not been polled.
    has_news: bool,
    pub(super) scaling: Option<Scaling>,
    pub(super) reservation: Option<Reservation>,
    /// Why the caller said that the profile can get no new workers.
    pub(super) unservable: Option<Arc<str>>,
    pub(super) is_removed: bool,
}

impl Pool {
    pub(super) fn profile(&self) -> ProfileId {
        self.profile
    }

    pub(super) fn has_commands(&self) -> bool {
        self.kind == PoolKind::Commands
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.dirty
    }

    pub(super) fn supply(&self) -> Supply<'_> {
        let scaling = self.scaling.as_ref();
        Supply {
            scaling: scaling.map(|scaling| scaling.scaler().config()),
            unservable: self.unservable.as_ref(),
            container: scaling
                .filter(|_| self.has_commands())
                .map(|scaling| scaling.worker_size().1),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Pools {
    pools: Vec<Pool>,
    by_profile: Map<(ProfileId, PoolKind), PoolKey>,
    dirty: SmallVec<[PoolKey; 4]>,
    wake_ups: Timers<PoolKey>,
    /// Those that have news.
    to_poll: Vec<PoolKey>,
    /// Those with work that a limit keeps from their room.
    held_back: Vec<PoolKey>,
    rests_end: Option<Time>,
}

impl Pools {
    #[inline]
    pub(super) fn find(&self, profile: ProfileId, kind: PoolKind) -> Option<PoolKey> {
        self.by_profile.get(&(profile, kind)).copied()
    }

    pub(super) fn add(&mut self, profile: ProfileId, kind: PoolKind) -> PoolKey {
        let key = PoolKey::new(self.pools.len());
        self.pools.push(Pool { profile, kind, ..Pool::default() });
        self.by_profile.insert((profile, kind), key);
        key
    }

    /// Has the next step look at a pool.
    #[inline]
    pub(super) fn touch(&mut self, key: PoolKey) -> &mut Pool {
        let pool = &mut self.pools[key.index()];
        if !mem::replace(&mut pool.dirty, true) {
            self.dirty.push(key);
        }
        if !mem::replace(&mut pool.has_news, true) {
            self.to_poll.push(key);
        }
        pool
    }

    /// Has a pool looked at again when a slot comes free in any.
    pub(super) fn hold_back(&mut self, key: PoolKey) {
        if !self.held_back.contains(&key) {
            self.held_back.push(key);
        }
    }

    #[inline]
    pub(super) fn touch_held_back(&mut self) {
        while let Some(key) = self.held_back.pop() {
            self.touch(key);
        }
    }

    pub(super) fn touch_due(&mut self, now: Time) {
        while let Some(key) = self.wake_ups.pop_due(now) {
            self.touch(key);
        }
    }

    /// The first pool whose scaling may have news. One that awaits a step stays on the list.
    pub(super) fn find_news<T>(
        &mut self,
        mut poll: impl FnMut(PoolKey, &mut Pool) -> Option<T>,
    ) -> Option<(PoolKey, T)> {
        self.to_poll.sort_unstable_by(|a, b| b.cmp(a));
        for at in (0..self.to_poll.len()).rev() {
            let key = self.to_poll[at];
            let pool = &mut self.pools[key.index()];
            let news = poll(key, pool);
            if !pool.dirty {
                pool.has_news = false;
                self.to_poll.remove(at);
            }
            if let Some(news) = news {
                return Some((key, news));
            }
        }
        None
    }

    /// Sets when a pool that has settled must be looked at again. With a wait of zero that is now.
    pub(super) fn set_wake(&mut self, key: PoolKey, wake: Option<Time>, now: Time) {
        self.wake_ups.set(key, wake);
        if wake.is_some_and(|wake| wake <= now) {
            self.touch(key);
        }
    }

    /// When the last of the [rests](Scaling::resting_until) that were noted ends.
    pub(super) fn rests_end(&self) -> Option<Time> {
        self.rests_end
    }

    pub(super) fn note_rest(&mut self, key: PoolKey) {
        let until = self[key].scaling.as_ref().and_then(Scaling::resting_until);
        self.rests_end = self.rests_end.max(until);
    }

    pub(super) fn is_settled(&self) -> bool {
        self.dirty.is_empty()
    }

    pub(super) fn take_dirty(&mut self) -> SmallVec<[PoolKey; 4]> {
        self.dirty.iter().for_each(|key| self.pools[key.index()].dirty = false);
        mem::take(&mut self.dirty)
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.wake_ups.next()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = PoolKey> + use<> {
        (0..self.pools.len()).map(PoolKey::new)
    }
}

impl Index<PoolKey> for Pools {
    type Output = Pool;

    fn index(&self, key: PoolKey) -> &Pool {
        &self.pools[key.index()]
    }
}

impl IndexMut<PoolKey> for Pools {
    fn index_mut(&mut self, key: PoolKey) -> &mut Pool {
        &mut self.pools[key.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_is_looked_at_once_however_often_it_is_touched() {
        let mut pools = Pools::default();
        let [a, b] = [1, 2].map(|profile| pools.add(ProfileId::new(profile), PoolKind::Workers));
        pools.set_wake(a, Some(Time::from_secs(5)), Time::ZERO);
        for now in [4, 5, 6] {
            pools.touch(b);
            pools.touch_due(Time::from_secs(now));
        }
        assert_eq!((pools.take_dirty().to_vec(), pools.is_settled()), (vec![b, a], true));
    }
}
