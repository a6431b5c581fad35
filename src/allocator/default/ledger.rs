//! One entry for each container, found by container, by worker, by host and by state.
//!
//! Invariant: an entry is on the list of its state. It is in the index of workers while it has a
//! worker, and on its host's list until it is given up or ends. Each state has one timeout, so its
//! list, in the order of joining, is also in the order of deadlines.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use hashbrown::HashTable;

use super::list::{LinkTable, List};
use super::profiles::ProfileKey;
use crate::model::message::{Details, StopReason};
use crate::model::{ContainerId, HostId, Locality, NodeId, Resources, Time, WorkerId, grown};
use crate::support::{Slab, keys};

const FEWEST_REMEMBERED: u32 = 1 << 13;
const MOST_RESERVED: u32 = 1 << 20;

keys! {
    /// A container's entry in the ledger.
    pub(super) struct ContainerKey;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Created, and without a host.
    Pending,
    /// Granted, and without a worker.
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

    #[inline]
    fn is_over(self) -> bool {
        matches!(self, Self::Releasing | Self::Ended)
    }
}

/// What has happened to a container. No count or index depends on any of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct History {
    pub(super) locality: Locality,
    /// When it began to run, in wrapping nanoseconds, since that may be before the clock's origin.
    pub(super) started: u64,
    /// How many lists of containers had been requested when it was entered.
    pub(super) lists_before: u32,
    /// The order to start it has gone out.
    pub(super) launched: bool,
    /// The manager has shown that it knows the container, or has once left it off a list.
    pub(super) accounted_for: bool,
    /// Its node drains, and the manager means to preempt it.
    pub(super) draining: bool,
    pub(super) preempting: bool,
    /// It is for a command.
    pub(super) has_command: bool,
    pub(super) is_one_task: bool,
    /// It is running a task that was on an earlier worker when that crashed.
    pub(super) suspect: bool,
    /// Its present state does not time out: the manager has said why it is slow to start, or it
    /// is a command that has sent no heartbeat.
    pub(super) untimed: bool,
    /// It was starting when the allocator was saved, so its launch may never have been sent.
    pub(super) launch_in_doubt: bool,
    pub(super) exit_reported: bool,
    pub(super) stop_reason: StopReason,
    pub(super) releases_sent: u8,
    /// Its release is in a batch that the manager has yet to apply.
    pub(super) release_in_batch: bool,
    /// A delete went out, which may have overtaken the order to start it.
    pub(super) deleted: bool,
}

impl History {
    /// Whether its worker has been told that it will be taken away.
    pub(super) fn has_notice(&self) -> bool {
        self.draining || self.preempting
    }
}

/// A size that is not its profile's, and what else the manager said of it.
type Extra = (Option<Resources>, Option<Arc<Details>>);

#[derive(Debug)]
pub(super) struct Entry {
    container: ContainerId,
    state: State,
    deadline: Time,
    /// Meaningful while the entry is pending, starting or running.
    worker: WorkerId,
    /// An id that was never granted has none.
    profile: Option<ProfileKey>,
    host: Option<HostId>,
    /// Boxed, since most containers have neither.
    extra: Option<Box<Extra>>,
    pub(super) history: History,
}

impl Entry {
    #[inline]
    pub(super) fn container(&self) -> &ContainerId {
        &self.container
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        self.state
    }

    /// When its state times out.
    pub(super) fn deadline(&self) -> Time {
        self.deadline
    }

    #[inline]
    pub(super) fn profile(&self) -> Option<ProfileKey> {
        self.profile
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

    /// Its size, if that is not its profile's.
    #[inline]
    pub(super) fn resources(&self) -> Option<&Resources> {
        self.extra.as_ref()?.0.as_ref()
    }

    #[inline]
    pub(super) fn details(&self) -> Option<&Arc<Details>> {
        self.extra.as_ref()?.1.as_ref()
    }

    pub(super) fn node(&self) -> Option<&NodeId> {
        self.details()?.node.as_ref()
    }

    #[inline]
    pub(super) fn describe(&mut self, resources: Option<Resources>, details: Option<Arc<Details>>) {
        self.extra =
            (resources.is_some() || details.is_some()).then(|| Box::new((resources, details)));
    }
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    entries: Slab<ContainerKey, Entry>,
    by_container: HashTable<ContainerKey>,
    by_worker: HashTable<ContainerKey>,
    by_state: [List<ContainerKey>; 6],
    /// By host id.
    by_host: Vec<List<ContainerKey>>,
    state_links: LinkTable<ContainerKey>,
    host_links: LinkTable<ContainerKey>,
    most_live: u32,
    lists_requested: u32,
}

impl Ledger {
    #[inline]
    pub(super) fn get(&self, key: ContainerKey) -> Option<&Entry> {
        self.entries.get(key)
    }

    /// Something from each cache line that moving an entry to another state will touch.
    #[inline]
    pub(super) fn sample(&self, key: ContainerKey) -> u64 {
        self.get(key).map_or(0, |entry| {
            entry.container.as_number().unwrap_or(0)
                ^ entry.state as u64
                ^ entry.history.started
                ^ u64::from(entry.host.is_some())
                ^ u64::from(self.after(key).is_some())
        })
    }

    #[inline(always)]
    pub(super) fn find(&self, container: &ContainerId) -> Option<ContainerKey> {
        self.by_container
            .find(container.hash_code(), |&key| self[key].container == *container)
            .copied()
    }

    /// As [`Self::find`], for a container that is most often the one longest in `state`.
    #[inline]
    pub(super) fn find_likely_first(
        &self,
        container: &ContainerId,
        state: State,
    ) -> Option<ContainerKey> {
        let first = self.first(state).filter(|&key| self[key].container == *container);
        first.or_else(|| self.find(container))
    }

    #[inline]
    pub(super) fn find_worker(&self, worker: WorkerId) -> Option<ContainerKey> {
        self.by_worker.find(worker.hash_code(), |&key| self[key].worker == worker).copied()
    }

    /// Enters a container that is not in the ledger, as granted.
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        container: ContainerId,
        profile: Option<ProfileKey>,
    ) -> ContainerKey {
        let hash = container.hash_code();
        let key = self.entries.insert(Entry {
            container,
            state: State::Granted,
            deadline: Time::MAX,
            worker: WorkerId::new(0, 0),
            profile,
            host: None,
            extra: None,
            history: History {
                locality: Locality::Anywhere,
                started: 0,
                lists_before: self.lists_requested,
                launched: false,
                accounted_for: false,
                draining: false,
                preempting: false,
                has_command: false,
                is_one_task: false,
                suspect: false,
                untimed: false,
                launch_in_doubt: false,
                exit_reported: false,
                stop_reason: StopReason::Unrecognised,
                releases_sent: 0,
                release_in_batch: false,
                deleted: false,
            },
        });
        self.by_container.insert_unique(hash, key, |&key| self.entries[key].container.hash_code());
        self.by_state[State::Granted as usize].push(&mut self.state_links, key);
        self.most_live = self.most_live.max(self.live());
        key
    }

    /// Gives a live entry without a host its host.
    #[inline]
    pub(super) fn place(&mut self, key: ContainerKey, host: HostId) {
        self[key].host = Some(host);
        grown(&mut self.by_host, host.index()).push(&mut self.host_links, key);
    }

    /// Gives a granted entry its worker, and moves it to `state`.
    #[inline(always)]
    pub(super) fn assign(
        &mut self,
        key: ContainerKey,
        worker: WorkerId,
        state: State,
        deadline: Time,
    ) {
        self[key].worker = worker;
        self.by_worker
            .insert_unique(worker.hash_code(), key, |&key| self.entries[key].worker.hash_code());
        self.advance(key, state, deadline);
    }

    /// Moves an entry to the end of the list of `state`, which may be its present one.
    #[inline(always)]
    pub(super) fn advance(&mut self, key: ContainerKey, state: State, deadline: Time) {
        let before = self[key].state;
        if state.is_over() && !before.is_over() {
            self.leave_indexes(key);
        }
        self.by_state[before as usize].remove(&mut self.state_links, key);
        self.by_state[state as usize].push(&mut self.state_links, key);
        let entry = &mut self[key];
        (entry.state, entry.deadline) = (state, deadline);
    }

    fn leave_indexes(&mut self, key: ContainerKey) {
        if let Some(worker) = self[key].worker()
            && let Ok(found) = self.by_worker.find_entry(worker.hash_code(), |&other| other == key)
        {
            found.remove();
        }
        if let Some(host) = self[key].host {
            self.by_host[host.index()].remove(&mut self.host_links, key);
        }
    }

    /// Forgets ended entries that are due, and the oldest ones if there are too many.
    #[inline]
    pub(super) fn forget_ended(&mut self, now: Time) {
        while let Some(key) = self.first(State::Ended)
            && (self[key].deadline <= now
                || self.count(State::Ended) > self.most_live.max(FEWEST_REMEMBERED))
        {
            self.by_state[State::Ended as usize].remove(&mut self.state_links, key);
            let hash = self.entries.remove(key).container.hash_code();
            if let Ok(found) = self.by_container.find_entry(hash, |&other| other == key) {
                found.remove();
            }
        }
    }

    /// Makes room for containers that are on their way, since growing visits every entry.
    pub(super) fn reserve(&mut self, count: u32) {
        let count = count.min(MOST_RESERVED) as usize;
        self.entries.reserve(count);
        self.state_links.reserve(count);
        self.host_links.reserve(count);
        self.by_container.reserve(count, |&key| self.entries[key].container.hash_code());
        self.by_worker.reserve(count, |&key| self.entries[key].worker.hash_code());
    }

    /// Counts a request for the manager's list, which later entries need not be on.
    pub(super) fn count_list_request(&mut self) {
        self.lists_requested = self.lists_requested.wrapping_add(1);
    }

    pub(super) fn lists_requested(&self) -> u32 {
        self.lists_requested
    }

    #[inline]
    pub(super) fn count(&self, state: State) -> u32 {
        self.by_state[state as usize].len()
    }

    /// How many entries have not ended.
    #[inline]
    pub(super) fn live(&self) -> u32 {
        self.entries.len() as u32 - self.count(State::Ended)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The host of every entry, ended ones included.
    pub(super) fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.entries.iter().filter_map(|(_, entry)| entry.host)
    }

    #[inline]
    pub(super) fn first(&self, state: State) -> Option<ContainerKey> {
        self.by_state[state as usize].first()
    }

    #[inline]
    pub(super) fn first_due(&self, state: State, now: Time) -> Option<ContainerKey> {
        self.first(state).filter(|&key| self[key].deadline <= now)
    }

    #[inline]
    pub(super) fn next_deadline(&self) -> Time {
        let timed = [State::Pending, State::Starting, State::Running, State::Releasing];
        let firsts = timed.iter().filter_map(|state| self.first(*state));
        firsts.fold(Time::MAX, |first, key| first.min(self[key].deadline))
    }

    /// The entry after `key` in the list of its state.
    #[inline]
    pub(super) fn after(&self, key: ContainerKey) -> Option<ContainerKey> {
        self.state_links.next(key)
    }

    pub(super) fn in_state(&self, state: State) -> impl Iterator<Item = ContainerKey> {
        std::iter::successors(self.first(state), |&key| self.after(key))
    }

    /// The ended entries whose deadline is not before `deadline`, oldest first.
    pub(super) fn ended_from(&self, deadline: Time) -> impl Iterator<Item = ContainerKey> {
        let last = self.by_state[State::Ended as usize].last();
        let newest_first = std::iter::successors(last, |&key| self.state_links.previous(key));
        let first = newest_first.take_while(|&key| self[key].deadline >= deadline).last();
        std::iter::successors(first, |&key| self.after(key))
    }

    pub(super) fn workers(&self) -> impl Iterator<Item = ContainerKey> {
        [State::Pending, State::Starting, State::Running]
            .into_iter()
            .flat_map(|state| self.in_state(state))
    }

    pub(super) fn on_host(&self, host: HostId) -> impl Iterator<Item = ContainerKey> {
        let first = self.by_host.get(host.index()).and_then(List::first);
        std::iter::successors(first, |&key| self.host_links.next(key))
    }
}

impl Index<ContainerKey> for Ledger {
    type Output = Entry;

    #[inline]
    fn index(&self, key: ContainerKey) -> &Entry {
        &self.entries[key]
    }
}

impl IndexMut<ContainerKey> for Ledger {
    #[inline]
    fn index_mut(&mut self, key: ContainerKey) -> &mut Entry {
        &mut self.entries[key]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: HostId = HostId(3);

    fn starting(ledger: &mut Ledger, number: u64) -> ContainerKey {
        let key = ledger.insert(number.into(), None);
        ledger.place(key, HOST);
        ledger.assign(key, WorkerId::new(1, number), State::Starting, Time::from_secs(number));
        key
    }

    #[test]
    fn a_container_that_is_given_up_is_found_by_its_id_alone() {
        let mut ledger = Ledger::default();
        let [a, b, c] = [1, 2, 3].map(|number| starting(&mut ledger, number));
        ledger.advance(b, State::Releasing, Time::MAX);
        assert_eq!(
            (ledger.find(&2.into()), ledger.find_worker(WorkerId::new(1, 2))),
            (Some(b), None)
        );
        assert_eq!(Vec::from_iter(ledger.on_host(HOST)), [a, c]);
        assert_eq!(Vec::from_iter(ledger.workers()), [a, c]);
    }

    #[test]
    fn a_renewed_deadline_goes_to_the_back() {
        let mut ledger = Ledger::default();
        let [a, b] = [1, 2].map(|number| starting(&mut ledger, number));
        ledger.advance(a, State::Starting, Time::from_secs(9));
        assert_eq!(ledger.next_deadline(), Time::from_secs(2));
        assert_eq!(ledger.first_due(State::Starting, Time::from_secs(2)), Some(b));
    }

    #[test]
    fn an_ended_container_is_remembered_until_its_deadline() {
        let mut ledger = Ledger::default();
        let key = starting(&mut ledger, 1);
        ledger.advance(key, State::Ended, Time::from_secs(5));
        ledger.forget_ended(Time::from_secs(4));
        assert_eq!((ledger.find(&1.into()), ledger.live()), (Some(key), 0));
        ledger.forget_ended(Time::from_secs(5));
        assert_eq!(ledger.find(&1.into()), None);
    }
}
