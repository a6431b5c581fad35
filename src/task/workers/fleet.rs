//! One profile's workers, indexed by where they are and whether they have room.
//!
//! Invariant: a usable worker is listed under each of its scopes, and as open there while it has a
//! free slot. The [epoch](Fleet::epoch) rises with every change of which workers there are.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem;
use std::ops::Index;

use smallvec::SmallVec;

use super::WorkerSet;
use super::room_by_size::RoomBySize;
use crate::device::{DeviceClaim, DevicePool};
use crate::model::{HostId, Locality, Map, RackId, WorkerId};
use crate::support::Slab;
use crate::task::keys::{AttemptKey, WorkerKey};
use crate::task::needs::{Isolation, Needs, Room, Site};

/// A set of workers, and the tasks that would go to one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::task) enum Scope {
    Host(HostId),
    Rack(RackId),
    /// Every worker, and the tasks that would go anywhere.
    Everywhere,
    /// The workers that do not wait for locality, and every task.
    Eager,
}

impl Scope {
    pub(in crate::task) fn level(self) -> Locality {
        match self {
            Self::Host(_) => Locality::Host,
            Self::Rack(_) => Locality::Rack,
            Self::Everywhere | Self::Eager => Locality::Anywhere,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::task) enum Duty {
    Usable,
    Draining,
    /// Its release waits to be polled.
    Releasing,
}

/// Why a worker gets no new tasks. It gets them again when no reason is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DrainReason {
    /// The scheduler has no more use for it. This one never ends.
    Retired,
    /// The caller said so.
    Requested,
    /// The manager means to take it away.
    Warned,
    Blacklisted,
}

/// What an attempt takes of its worker.
#[derive(Debug)]
pub(in crate::task) struct Seat {
    /// Its place among the worker's attempts.
    pub(in crate::task) position: u32,
    pub(in crate::task) slots: u32,
    pub(in crate::task) devices: Option<Box<DeviceClaim>>,
    pub(in crate::task) suspect: bool,
}

/// A worker, to read. Only its [`Fleet`] changes it.
#[derive(Debug)]
pub(in crate::task) struct Worker {
    pub(in crate::task) id: WorkerId,
    pub(in crate::task) slots: u32,
    pub(in crate::task) millicores: u64,
    pub(in crate::task) host: Option<HostId>,
    pub(in crate::task) rack: Option<RackId>,
    pub(in crate::task) eager: bool,
    pub(in crate::task) room: Room,
    /// The slots that its attempts hold beyond a lowered number.
    pub(in crate::task) overdraft: u32,
    /// Whether its slots have been changed since it was added.
    pub(in crate::task) is_resized: bool,
    pub(in crate::task) attempts: SmallVec<[AttemptKey; 8]>,
    pub(in crate::task) holds_data: bool,
    pub(in crate::task) duty: Duty,
    /// A bit for each [`DrainReason`].
    pub(in crate::task) drain_reasons: u8,
    /// How many of its attempts are of tasks under which a worker has died.
    pub(in crate::task) suspects: u32,
    pub(in crate::task) used: bool,
    /// Whether an attempt has succeeded on it.
    pub(in crate::task) proven: bool,
}

impl Worker {
    /// A usable worker that has run nothing, with one core a slot, on an unknown host.
    pub(in crate::task) fn new(id: WorkerId, slots: u32, devices: DevicePool) -> Self {
        Self {
            id,
            slots,
            millicores: u64::from(slots) * 1000,
            host: None,
            rack: None,
            eager: false,
            room: Room { slots, devices: devices.into() },
            overdraft: 0,
            is_resized: false,
            attempts: SmallVec::new(),
            holds_data: false,
            duty: Duty::Usable,
            drain_reasons: 0,
            suspects: 0,
            used: false,
            proven: false,
        }
    }

    pub(in crate::task) fn scopes(&self) -> impl Iterator<Item = Scope> + use<> {
        let eager = self.is_eager().then_some(Scope::Eager);
        [self.host.map(Scope::Host), self.rack.map(Scope::Rack), eager, Some(Scope::Everywhere)]
            .into_iter()
            .flatten()
    }

    /// Whether it takes any task at once.
    fn is_eager(&self) -> bool {
        self.eager || self.host.is_none()
    }

    pub(in crate::task) fn site(&self) -> Site {
        Site { worker: self.id, host: self.host }
    }

    pub(in crate::task) fn is_idle(&self) -> bool {
        self.attempts.is_empty() && !self.holds_data
    }

    pub(in crate::task) fn drains_for(&self, reason: DrainReason) -> bool {
        self.drain_reasons & 1 << reason as u8 != 0
    }

    /// Whether its end was announced, so that no task is to blame for it.
    pub(in crate::task) fn has_notice(&self) -> bool {
        self.drains_for(DrainReason::Requested) || self.drains_for(DrainReason::Warned)
    }

    /// Whether it stays only for the sake of its data.
    fn is_keeper(&self) -> bool {
        self.duty == Duty::Draining && self.holds_data && self.attempts.is_empty()
    }

    /// Whether a task with `needs` would fit if nothing else ran here.
    pub(in crate::task) fn could_run(&self, needs: &Needs) -> bool {
        needs.slots() <= self.slots
            && needs.devices().is_none_or(|request| {
                let devices = self.room.devices.devices().iter();
                devices.filter(|device| request.accepts(device)).count() >= request.count() as usize
            })
    }

    /// Its room if nothing ran here.
    pub(in crate::task) fn whole_room(&self) -> Room {
        let devices = DevicePool::new(self.room.devices.devices().iter().cloned());
        Room { slots: self.slots, devices: devices.unwrap_or_default().into() }
    }
}

#[derive(Debug, Default)]
struct Area {
    usable: WorkerSet,
    open: WorkerSet,
}

type ByRoom = BTreeSet<(Reverse<u32>, WorkerKey)>;

static NONE: WorkerSet = WorkerSet::new();

/// The area of each scope that has a usable worker.
#[derive(Debug, Default)]
struct Areas {
    /// Maps and not tables by id, since one of many pools has workers on few of the hosts.
    hosts: Map<HostId, Area>,
    racks: Map<RackId, Area>,
    everywhere: Area,
    eager: Area,
}

impl Areas {
    #[inline(always)]
    fn get(&self, scope: Scope) -> Option<&Area> {
        match scope {
            Scope::Host(host) => self.hosts.get(&host),
            Scope::Rack(rack) => self.racks.get(&rack),
            Scope::Everywhere => Some(&self.everywhere),
            Scope::Eager => Some(&self.eager),
        }
    }

    #[inline]
    fn entry(&mut self, scope: Scope) -> &mut Area {
        match scope {
            Scope::Host(host) => self.hosts.entry(host).or_default(),
            Scope::Rack(rack) => self.racks.entry(rack).or_default(),
            Scope::Everywhere => &mut self.everywhere,
            Scope::Eager => &mut self.eager,
        }
    }

    fn forget(&mut self, scope: Scope) {
        match scope {
            Scope::Host(host) => drop(self.hosts.remove(&host)),
            Scope::Rack(rack) => drop(self.racks.remove(&rack)),
            Scope::Everywhere | Scope::Eager => {}
        }
    }

    /// Lists a usable worker as open in each of its scopes, or as full.
    #[inline]
    fn set_open(&mut self, key: WorkerKey, worker: &Worker, is_open: bool) {
        let set =
            |area: &mut Area| if is_open { area.open.insert(key) } else { area.open.remove(key) };
        if let Some(area) = worker.host.and_then(|host| self.hosts.get_mut(&host)) {
            set(area);
        }
        if let Some(area) = worker.rack.and_then(|rack| self.racks.get_mut(&rack)) {
            set(area);
        }
        if worker.is_eager() {
            set(&mut self.eager);
        }
        set(&mut self.everywhere);
    }
}

#[derive(Debug, Default)]
pub(in crate::task) struct Fleet {
    workers: Slab<WorkerKey, Worker>,
    areas: Areas,
    draining: WorkerSet,
    /// If tasks are spread: the usable workers, the one with the most free slots first.
    by_room: Option<ByRoom>,
    room_by_size: RoomBySize,
    /// Usable workers that gained room since the last binding.
    freed: WorkerSet,
    /// Workers that may have become idle since the last scaling.
    emptied: WorkerSet,
    /// Usable workers that run something, and the free slots of all usable ones.
    busy: u32,
    free_slots: u64,
    /// All slots of the usable and the draining workers.
    slots: u64,
    /// Draining workers that run nothing and hold data.
    keepers: u32,
    epoch: u64,
}

impl Fleet {
    pub(super) fn new(spreads: bool) -> Self {
        Self { by_room: spreads.then(BTreeSet::new), ..Self::default() }
    }

    pub(super) fn add(&mut self, worker: Worker) -> WorkerKey {
        let key = self.workers.insert(worker);
        self.list(key);
        key
    }

    pub(super) fn remove(&mut self, key: WorkerKey) -> Worker {
        self.unlist(key);
        self.workers.remove(key)
    }

    pub(in crate::task) fn set_duty(&mut self, key: WorkerKey, duty: Duty) {
        self.unlist(key);
        self.workers[key].duty = duty;
        self.list(key);
    }

    /// Adds or takes away a reason to drain a worker, and returns whether its duty changed.
    pub(in crate::task) fn set_drain(
        &mut self,
        key: WorkerKey,
        reason: DrainReason,
        applies: bool,
    ) -> bool {
        let worker = &mut self.workers[key];
        worker.drain_reasons =
            worker.drain_reasons & !(1 << reason as u8) | u8::from(applies) << reason as u8;
        let changes = (worker.drain_reasons == 0) != (worker.duty == Duty::Usable);
        if changes {
            self.set_duty(key, if applies { Duty::Draining } else { Duty::Usable });
        }
        changes
    }

    pub(in crate::task) fn relocate(&mut self, key: WorkerKey, host: HostId, rack: Option<RackId>) {
        self.unlist(key);
        (self.workers[key].host, self.workers[key].rack) = (Some(host), rack);
        self.list(key);
    }

    /// Attempts beyond the new number of slots go on.
    pub(in crate::task) fn resize(&mut self, key: WorkerKey, slots: u32) {
        self.unlist(key);
        let worker = &mut self.workers[key];
        let held = worker.slots - worker.room.slots + worker.overdraft;
        (worker.slots, worker.is_resized) = (slots, true);
        (worker.room.slots, worker.overdraft) =
            (slots.saturating_sub(held), held.saturating_sub(slots));
        self.list(key);
    }

    /// Adds a worker to `by_room`, or takes it out before its room changes.
    #[inline(always)]
    fn rank_by_room(&mut self, key: WorkerKey, is_in: bool) {
        fn rank(by_room: &mut ByRoom, worker: &Worker, key: WorkerKey, is_in: bool) {
            if worker.duty == Duty::Usable {
                let entry = (Reverse(worker.room.slots), key);
                if is_in {
                    by_room.insert(entry)
                } else {
                    by_room.remove(&entry)
                };
            }
        }
        if let Some(by_room) = &mut self.by_room {
            rank(by_room, &self.workers[key], key, is_in);
        }
    }

    /// If tasks are spread, the workers that have a free slot, the one with the most first.
    pub(in crate::task) fn roomiest(&self) -> Option<impl Iterator<Item = WorkerKey>> {
        Some(
            self.by_room
                .as_ref()?
                .iter()
                .take_while(|(Reverse(free), _)| *free > 0)
                .map(|&(_, key)| key),
        )
    }

    fn list(&mut self, key: WorkerKey) {
        self.rank_by_room(key, true);
        let worker = &self.workers[key];
        match worker.duty {
            Duty::Usable => {
                for scope in worker.scopes() {
                    let area = self.areas.entry(scope);
                    area.usable.insert(key);
                    area.open.extend((worker.room.slots > 0).then_some(key));
                }
                self.room_by_size.recount(key, Some(&worker.room));
                self.freed.insert(key);
                self.busy += u32::from(!worker.attempts.is_empty());
                self.free_slots += u64::from(worker.room.slots);
            }
            Duty::Draining => self.draining.insert(key),
            Duty::Releasing => return,
        }
        self.slots += u64::from(worker.slots);
        self.keepers += u32::from(worker.is_keeper());
        self.emptied.insert(key);
        self.epoch += 1;
    }

    fn unlist(&mut self, key: WorkerKey) {
        self.rank_by_room(key, false);
        let worker = &self.workers[key];
        if worker.duty == Duty::Usable {
            for scope in worker.scopes() {
                let area = self.areas.entry(scope);
                area.usable.remove(key);
                area.open.remove(key);
                if area.usable.is_empty() {
                    self.areas.forget(scope);
                }
            }
            self.busy -= u32::from(!worker.attempts.is_empty());
            self.free_slots -= u64::from(worker.room.slots);
            self.room_by_size.recount(key, None);
        }
        if worker.duty != Duty::Releasing {
            self.slots -= u64::from(worker.slots);
        }
        self.keepers -= u32::from(worker.is_keeper());
        for set in [&mut self.draining, &mut self.freed, &mut self.emptied] {
            set.remove(key);
        }
        self.epoch += 1;
    }

    /// A worker's devices, from which to claim those of a [`seat`](Self::seat).
    pub(in crate::task) fn devices_mut(&mut self, key: WorkerKey) -> &mut DevicePool {
        &mut self.workers[key].room.devices
    }

    /// Seats an attempt on a usable worker that has room.
    pub(in crate::task) fn seat(
        &mut self,
        key: WorkerKey,
        attempt: AttemptKey,
        needs: &Needs,
        devices: Option<DeviceClaim>,
    ) -> Seat {
        self.rank_by_room(key, false);
        let worker = &mut self.workers[key];
        let (slots, suspect) = (needs.slots_of(worker.slots), needs.isolation() != Isolation::None);
        worker.suspects += u32::from(suspect);
        worker.room.slots -= slots;
        self.busy += u32::from(worker.attempts.is_empty());
        self.free_slots -= u64::from(slots);
        worker.attempts.push(attempt);
        worker.used = true;
        if worker.room.slots == 0 {
            self.areas.set_open(key, worker, false);
        }
        let position = worker.attempts.len() as u32 - 1;
        self.room_by_size.recount(key, (worker.duty == Duty::Usable).then_some(&worker.room));
        self.rank_by_room(key, true);
        Seat { position, slots, devices: devices.map(Box::new), suspect }
    }

    /// Frees a seat, and returns the attempt that was moved to its position, if any.
    pub(in crate::task) fn vacate(&mut self, key: WorkerKey, seat: Seat) -> Option<AttemptKey> {
        self.rank_by_room(key, false);
        let worker = &mut self.workers[key];
        let gained = seat.slots.saturating_sub(worker.overdraft);
        worker.overdraft -= seat.slots - gained;
        worker.attempts.swap_remove(seat.position as usize);
        if let Some(claim) = seat.devices {
            worker.room.devices.release(*claim);
        }
        if worker.duty == Duty::Usable {
            if worker.room.slots == 0 && gained > 0 {
                self.areas.set_open(key, worker, true);
            }
            self.freed.insert(key);
            self.busy -= u32::from(worker.attempts.is_empty());
            self.free_slots += u64::from(gained);
        }
        worker.room.slots += gained;
        self.room_by_size.recount(key, (worker.duty == Duty::Usable).then_some(&worker.room));
        worker.suspects -= u32::from(seat.suspect);
        self.keepers += u32::from(worker.is_keeper());
        self.emptied.extend(worker.attempts.is_empty().then_some(key));
        let moved = worker.attempts.get(seat.position as usize).copied();
        self.rank_by_room(key, true);
        moved
    }

    pub(in crate::task) fn mark_used(&mut self, key: WorkerKey) {
        self.workers[key].used = true;
    }

    pub(in crate::task) fn mark_proven(&mut self, key: WorkerKey) {
        self.workers[key].proven = true;
    }

    /// A worker that comes to hold data is not released after all.
    pub(super) fn gain_data(&mut self, key: WorkerKey) {
        if self[key].duty == Duty::Usable {
            return self.workers[key].holds_data = true;
        }
        self.unlist(key);
        (self.workers[key].holds_data, self.workers[key].duty) = (true, Duty::Draining);
        self.list(key);
    }

    pub(super) fn lose_data(&mut self, key: WorkerKey) {
        self.keepers -= u32::from(self[key].is_keeper());
        self.workers[key].holds_data = false;
        self.emptied.insert(key);
        self.epoch += u64::from(self[key].duty == Duty::Draining);
    }

    /// Has the next binding look at every worker that has room.
    pub(in crate::task) fn offer_again(&mut self) {
        self.freed.extend(self.areas.everywhere.open.iter());
    }

    /// Has the next scaling look at every usable worker.
    pub(in crate::task) fn recheck_idle(&mut self) {
        self.emptied.extend(self.areas.everywhere.usable.iter());
    }

    /// Makes every judgement of what the workers could run out of date.
    pub(in crate::task) fn new_epoch(&mut self) {
        self.epoch += 1;
    }

    pub(in crate::task) fn take_freed(&mut self) -> WorkerSet {
        mem::take(&mut self.freed)
    }

    pub(in crate::task) fn take_emptied(&mut self) -> WorkerSet {
        mem::take(&mut self.emptied)
    }

    #[inline(always)]
    pub(in crate::task) fn usable(&self, scope: Scope) -> &WorkerSet {
        self.areas.get(scope).map_or(&NONE, |area| &area.usable)
    }

    /// The usable workers that have a free slot.
    #[inline(always)]
    pub(in crate::task) fn open(&self, scope: Scope) -> &WorkerSet {
        self.areas.get(scope).map_or(&NONE, |area| &area.open)
    }

    pub(in crate::task) fn draining(&self) -> &WorkerSet {
        &self.draining
    }

    /// The draining workers, apart from those that stay only for their data. They will be replaced
    /// when their tasks end.
    pub(in crate::task) fn departing(&self) -> impl Iterator<Item = WorkerKey> {
        self.draining.iter().filter(|&key| !self[key].is_keeper())
    }

    pub(in crate::task) fn iter(&self) -> impl Iterator<Item = (WorkerKey, &Worker)> {
        self.workers.iter()
    }

    /// The workers that count toward the minimum and the maximum: all but released ones and keepers.
    pub(in crate::task) fn len(&self) -> u32 {
        (self.usable(Scope::Everywhere).len() + self.draining.len()) as u32 - self.keepers
    }

    /// How many draining workers only hold data.
    pub(in crate::task) fn keepers(&self) -> u32 {
        self.keepers
    }

    pub(in crate::task) fn busy(&self) -> u32 {
        self.busy
    }

    pub(in crate::task) fn slots(&self) -> u64 {
        self.slots
    }

    pub(in crate::task) fn free_slots(&self) -> u64 {
        self.free_slots
    }

    /// Has the room for `sizes` counted, unless they are too many.
    pub(in crate::task) fn count_room<'a>(
        &'a mut self,
        sizes: impl ExactSizeIterator<Item = &'a Needs> + Clone,
    ) {
        let open = self.areas.everywhere.open.iter().map(|key| (key, &self.workers[key].room));
        self.room_by_size.count(sizes, open);
    }

    /// How many tasks with the size of `needs` fit, if that is [counted](Self::count_room). A reservation may leave less.
    #[inline]
    pub(in crate::task) fn room_for(&self, needs: &Needs) -> Option<u64> {
        self.room_by_size.get(needs)
    }

    /// The same for each size that is counted.
    pub(in crate::task) fn counted_room(&self) -> impl Iterator<Item = (&Needs, u64)> {
        self.room_by_size.iter()
    }

    /// An answer to "could any worker run this?" holds for as long as this stays the same.
    pub(in crate::task) fn epoch(&self) -> u64 {
        self.epoch
    }
}

impl Index<WorkerKey> for Fleet {
    type Output = Worker;

    fn index(&self, key: WorkerKey) -> &Worker {
        &self.workers[key]
    }
}

#[cfg(test)]
pub(in crate::task) mod tests {
    use super::*;
    use crate::support::Key;

    /// Worker `n` has the `n`th number of slots, and is on host `n`.
    pub(in crate::task) fn fleet_of(slots: &[u32]) -> Fleet {
        let mut fleet = Fleet::default();
        for (number, &slots) in (0..).zip(slots) {
            let worker = Worker::new(WorkerId::new(0, number.into()), slots, DevicePool::default());
            fleet.add(Worker { host: Some(HostId(number)), ..worker });
        }
        fleet
    }

    #[test]
    fn a_worker_is_open_while_it_has_a_free_slot() {
        let (mut fleet, key, here) = (fleet_of(&[2]), WorkerKey::new(0), Scope::Host(HostId(0)));
        let epoch = fleet.epoch();
        let [first, _] = [0, 1]
            .map(|attempt| fleet.seat(key, AttemptKey::new(attempt), &Needs::new(1, None), None));
        assert!(fleet.open(here).is_empty() && fleet.usable(here).contains(key));
        assert_eq!(fleet.vacate(key, first), Some(AttemptKey::new(1)));
        assert_eq!((fleet.open(here).len(), fleet.free_slots(), fleet.epoch()), (1, 1, epoch));
    }

    #[test]
    fn a_worker_is_usable_again_when_its_last_reason_to_drain_ends() {
        let (mut fleet, key) = (fleet_of(&[2]), WorkerKey::new(0));
        fleet.gain_data(key);
        let reasons = [DrainReason::Warned, DrainReason::Blacklisted];
        assert_eq!(reasons.map(|reason| fleet.set_drain(key, reason, true)), [true, false]);
        assert_eq!((fleet.len(), fleet.keepers()), (0, 1));
        assert_eq!(reasons.map(|reason| fleet.set_drain(key, reason, false)), [false, true]);
        assert_eq!((fleet.len(), fleet.keepers(), fleet.free_slots()), (1, 0, 2));
    }

    #[test]
    fn a_draining_worker_offers_nothing_and_still_counts() {
        let mut fleet = fleet_of(&[2]);
        fleet.set_duty(WorkerKey::new(0), Duty::Draining);
        assert_eq!((fleet.free_slots(), fleet.take_freed().len(), fleet.len()), (0, 0, 1));
    }
}
