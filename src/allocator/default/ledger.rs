//! One entry for each container, found by container, by worker, by host and by state.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use hashbrown::HashTable;

use crate::model::message::{Details, StopReason};
use crate::model::{ContainerId, HostId, Locality, NodeId, Resources, Time, WorkerId, grown};

/// An entry's place in the ledger.
pub(super) type Slot = u32;

const NONE: Slot = Slot::MAX;
/// In place of a link: the entry has been taken off its state's list.
const DETACHED: Slot = NONE - 1;
const FEWEST_REMEMBERED: u32 = 1 << 13;
const MOST_RESERVED: u32 = 1 << 20;
/// How many entries to [`Ledger::warm`] at a time.
pub(super) const WARM_RUN: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Created, and without a host.
    Pending,
    /// Granted, and not yet matched.
    Granted,
    Starting,
    Running,
    /// Given up, and its exit has not been reported.
    Releasing,
    /// Kept only so that late reports are recognised.
    Ended,
}

impl State {
    pub(super) const ALL: [Self; 6] =
        [Self::Pending, Self::Granted, Self::Starting, Self::Running, Self::Releasing, Self::Ended];
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) container: ContainerId,
    state: State,
    /// When the state times out.
    deadline: Time,
    /// Meaningful while the entry is pending, starting or running.
    worker: WorkerId,
    /// The index of its class. An id that was never granted has none.
    pub(super) class: Option<u16>,
    host: Option<HostId>,
    pub(super) locality: Locality,
    /// When it began to run, in wrapping nanoseconds, since that may be before the clock's origin.
    pub(super) started: u64,
    /// How many lists had been requested when it was entered.
    pub(super) lists_before: u32,
    pub(super) flags: Flags,
    pub(super) reason: StopReason,
    pub(super) releases_sent: u8,
    /// Its size if that is not its profile's, and what else the manager said of it.
    pub(super) extra: Option<Box<Extra>>,
    by_state: Links,
    by_host: Links,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flags {
    /// Whether the order to start it has gone out.
    pub(super) launched: bool,
    /// Whether the manager has shown that it knows the container, or once left it off a list.
    pub(super) accounted_for: bool,
    pub(super) draining: bool,
    /// Whether its release is waiting to reach the manager.
    pub(super) release_queued: bool,
    pub(super) exit_reported: bool,
    /// Whether its exit is that of its one task, and not the container's own.
    pub(super) task_to_blame: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Extra {
    pub(super) resources: Option<Resources>,
    pub(super) details: Option<Arc<Details>>,
}

impl Entry {
    #[inline]
    pub(super) fn state(&self) -> State {
        self.state
    }

    pub(super) fn deadline(&self) -> Time {
        self.deadline
    }

    #[inline]
    pub(super) fn worker(&self) -> Option<WorkerId> {
        matches!(self.state, State::Pending | State::Starting | State::Running)
            .then_some(self.worker)
    }

    #[inline]
    pub(super) fn host(&self) -> Option<HostId> {
        self.host
    }

    #[inline]
    pub(super) fn resources(&self) -> Option<&Resources> {
        self.extra.as_ref()?.resources.as_ref()
    }

    #[inline]
    pub(super) fn details(&self) -> Option<&Arc<Details>> {
        self.extra.as_ref()?.details.as_ref()
    }

    pub(super) fn node(&self) -> Option<&NodeId> {
        self.details()?.node.as_ref()
    }

    #[inline]
    pub(super) fn describe(&mut self, resources: Option<Resources>, details: Option<Arc<Details>>) {
        self.extra = (resources.is_some() || details.is_some())
            .then(|| Box::new(Extra { resources, details }));
    }
}

#[derive(Clone, Copy, Debug)]
struct Links {
    previous: Slot,
    next: Slot,
}

#[derive(Clone, Copy, Debug)]
struct List {
    first: Slot,
    last: Slot,
    len: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { first: NONE, last: NONE, len: 0 }
    }
}

impl List {
    #[inline]
    fn push(
        &mut self,
        entries: &mut [Entry],
        slot: Slot,
        links: impl Fn(&mut Entry) -> &mut Links,
    ) {
        *links(&mut entries[slot as usize]) = Links { previous: self.last, next: NONE };
        match entries.get_mut(self.last as usize) {
            Some(last) => links(last).next = slot,
            None => self.first = slot,
        }
        self.last = slot;
        self.len += 1;
    }

    #[inline]
    fn remove(
        &mut self,
        entries: &mut [Entry],
        slot: Slot,
        links: impl Fn(&mut Entry) -> &mut Links,
    ) {
        let Links { previous, next } = *links(&mut entries[slot as usize]);
        match entries.get_mut(previous as usize) {
            Some(entry) => links(entry).next = next,
            None => self.first = next,
        }
        match entries.get_mut(next as usize) {
            Some(entry) => links(entry).previous = previous,
            None => self.last = previous,
        }
        self.len -= 1;
    }
}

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

    /// Reads entries that are about to be used out of order. Independent reads overlap, where the
    /// same cache misses one by one would be most of the cost of a large batch.
    #[inline]
    pub(super) fn warm(&self, slots: impl Iterator<Item = Slot>) {
        let touch = |entry: &Entry| {
            entry.container.as_number().unwrap_or(0)
                ^ entry.state as u64
                ^ u64::from(entry.by_state.next)
        };
        std::hint::black_box(slots.fold(0, |seen, slot| seen ^ touch(&self[slot])));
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
