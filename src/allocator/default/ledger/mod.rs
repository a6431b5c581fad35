//! One entry for each container, found by container, by worker, by host and by state.

mod entry;
mod list;

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;

pub(super) use self::entry::State;
use self::entry::{Entry, Flags};
use self::list::{Links, List};
use crate::model::message::StopReason;
use crate::model::{ContainerId, HostId, Locality, Time, WorkerId, grown};

/// An entry's place in the ledger.
pub(super) type Slot = u32;

const NONE: Slot = Slot::MAX;
/// In place of a link: the entry has been taken off its state's list.
const DETACHED: Slot = NONE - 1;
const FEWEST_REMEMBERED: u32 = 1 << 13;
const MOST_RESERVED: u32 = 1 << 20;

/// Each state has one timeout, so its list, in the order of entry, is also in the order of deadlines.
#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    entries: Vec<Entry>,
    vacant: Vec<Slot>,
    by_container: HashTable<Slot>,
    by_worker: HashTable<Slot>,
    by_state: [List; 6],
    /// By host id: the entries that are granted, starting or running there.
    by_host: Vec<List>,
    most_live: u32,
}

impl Ledger {
    #[inline]
    pub(super) fn find(&self, container: &ContainerId) -> Option<Slot> {
        self.by_container
            .find(container.hash_code(), |&slot| self[slot].container == *container)
            .copied()
    }

    /// As [`Self::find`], for a container that is most often the one longest in `state`.
    #[inline]
    pub(super) fn find_likely_first(&self, container: &ContainerId, state: State) -> Option<Slot> {
        let first = self.first(state).filter(|&slot| self[slot].container == *container);
        first.or_else(|| self.find(container))
    }

    #[inline]
    pub(super) fn find_worker(&self, worker: WorkerId) -> Option<Slot> {
        self.by_worker.find(worker.hash_code(), |&slot| self[slot].worker == worker).copied()
    }

    /// Enters a container that is not in the ledger, as granted.
    #[inline]
    pub(super) fn insert(
        &mut self,
        container: ContainerId,
        class: Option<usize>,
        lists_before: u32,
    ) -> Slot {
        let code = container.hash_code();
        let unlinked = Links { previous: NONE, next: NONE };
        let entry = Entry {
            container,
            state: State::Granted,
            deadline: Time::MAX,
            worker: WorkerId::new(0, 0),
            class: class.map(|class| class as u16),
            host: None,
            locality: Locality::Anywhere,
            started: 0,
            lists_before,
            flags: Flags::default(),
            reason: StopReason::Unrecognised,
            releases_sent: 0,
            extra: None,
            by_state: unlinked,
            by_host: unlinked,
        };
        let slot = self.vacant.pop().unwrap_or(self.entries.len() as Slot);
        match self.entries.get_mut(slot as usize) {
            Some(vacant) => *vacant = entry,
            None => self.entries.push(entry),
        }
        self.by_container
            .insert_unique(code, slot, |&slot| self.entries[slot as usize].container.hash_code());
        self.by_state[State::Granted as usize]
            .push(&mut self.entries, slot, |entry| &mut entry.by_state);
        self.most_live = self.most_live.max(self.live());
        slot
    }

    /// Gives a live entry without a host its host.
    #[inline]
    pub(super) fn place(&mut self, slot: Slot, host: HostId) {
        self[slot].host = Some(host);
        grown(&mut self.by_host, host.index())
            .push(&mut self.entries, slot, |entry| &mut entry.by_host);
    }

    /// Gives a granted entry its worker, and moves it to `state`.
    #[inline]
    pub(super) fn assign(&mut self, slot: Slot, worker: WorkerId, state: State, deadline: Time) {
        self[slot].worker = worker;
        self.by_worker.insert_unique(worker.hash_code(), slot, |&slot| {
            self.entries[slot as usize].worker.hash_code()
        });
        self.advance(slot, state, deadline);
    }

    /// Makes room for containers that are on their way, since growing visits every entry.
    pub(super) fn reserve(&mut self, count: u32) {
        let count = count.min(MOST_RESERVED) as usize;
        self.entries.reserve(count.saturating_sub(self.vacant.len()));
        self.by_container.reserve(count, |&slot| self.entries[slot as usize].container.hash_code());
        self.by_worker.reserve(count, |&slot| self.entries[slot as usize].worker.hash_code());
    }

    /// Takes the oldest grant off its list, so that its neighbours need not be visited when it
    /// moves on. The caller must [`advance`](Self::advance) it before the decision ends.
    #[inline]
    pub(super) fn detach_grant(&mut self) -> Option<Slot> {
        let slot = self.first(State::Granted)?;
        self.by_state[State::Granted as usize]
            .remove(&mut self.entries, slot, |entry| &mut entry.by_state);
        self[slot].by_state.previous = DETACHED;
        Some(slot)
    }

    /// Moves an entry to the end of the list of `state`, which may be its present one.
    #[inline]
    pub(super) fn advance(&mut self, slot: Slot, state: State, deadline: Time) {
        let before = self[slot].state;
        if is_over(state) && !is_over(before) {
            self.retire(slot);
        }
        if self[slot].by_state.previous != DETACHED {
            self.by_state[before as usize]
                .remove(&mut self.entries, slot, |entry| &mut entry.by_state);
        }
        self.by_state[state as usize].push(&mut self.entries, slot, |entry| &mut entry.by_state);
        (self[slot].state, self[slot].deadline) = (state, deadline);
    }

    fn retire(&mut self, slot: Slot) {
        if let Some(worker) = self[slot].worker()
            && let Ok(found) = self.by_worker.find_entry(worker.hash_code(), |&other| other == slot)
        {
            found.remove();
        }
        if let Some(host) = self[slot].host {
            self.by_host[host.index()].remove(&mut self.entries, slot, |entry| &mut entry.by_host);
        }
    }

    /// Forgets ended entries that are due, and the oldest ones if there are too many.
    #[inline]
    pub(super) fn forget_ended(&mut self, now: Time) {
        while let Some(slot) = self.first(State::Ended)
            && (self[slot].deadline <= now
                || self.count(State::Ended) > self.most_live.max(FEWEST_REMEMBERED))
        {
            self.by_state[State::Ended as usize]
                .remove(&mut self.entries, slot, |entry| &mut entry.by_state);
            if let Ok(found) = self
                .by_container
                .find_entry(self[slot].container.hash_code(), |&other| other == slot)
            {
                found.remove();
            }
            self.vacant.push(slot);
        }
    }

    #[inline]
    pub(super) fn count(&self, state: State) -> u32 {
        self.by_state[state as usize].len
    }

    /// How many entries have not ended.
    #[inline]
    pub(super) fn live(&self) -> u32 {
        self.by_container.len() as u32 - self.count(State::Ended)
    }

    #[inline]
    pub(super) fn first(&self, state: State) -> Option<Slot> {
        Some(self.by_state[state as usize].first).filter(|slot| *slot != NONE)
    }

    #[inline]
    pub(super) fn next_deadline(&self) -> Time {
        let timed = [State::Pending, State::Starting, State::Running, State::Releasing];
        let firsts = timed.iter().filter_map(|state| self.first(*state));
        firsts.fold(Time::MAX, |first, slot| first.min(self[slot].deadline))
    }

    pub(super) fn in_state(&self, state: State) -> impl Iterator<Item = Slot> {
        self.walk(self.by_state[state as usize].first, |entry| entry.by_state.next)
    }

    pub(super) fn workers(&self) -> impl Iterator<Item = Slot> {
        [State::Pending, State::Starting, State::Running]
            .into_iter()
            .flat_map(|state| self.in_state(state))
    }

    pub(super) fn on_host(&self, host: HostId) -> impl Iterator<Item = Slot> {
        self.walk(self.by_host.get(host.index()).map_or(NONE, |list| list.first), |entry| {
            entry.by_host.next
        })
    }

    fn walk(&self, first: Slot, next: impl Fn(&Entry) -> Slot) -> impl Iterator<Item = Slot> {
        let real = |slot: Slot| (slot != NONE).then_some(slot);
        std::iter::successors(real(first), move |&slot| real(next(&self[slot])))
    }
}

#[inline]
fn is_over(state: State) -> bool {
    matches!(state, State::Releasing | State::Ended)
}

impl Index<Slot> for Ledger {
    type Output = Entry;

    #[inline]
    fn index(&self, slot: Slot) -> &Entry {
        &self.entries[slot as usize]
    }
}

impl IndexMut<Slot> for Ledger {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Entry {
        &mut self.entries[slot as usize]
    }
}
