//! One profile's workers, indexed by where they are and whether they have room.

use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::shape::{Avoid, Place, Room, Shape};
use super::slab::Slab;
use crate::device::{DeviceClaim, DevicePool};
use crate::model::{HostId, Locality, Map, RackId, WorkerId};

/// A set of workers, and the tasks that would go to one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Scope {
    Host(HostId),
    Rack(RackId),
    /// Every worker, and the tasks that would go anywhere.
    Everywhere,
    /// The workers that do not wait for locality, and every task.
    Eager,
}

impl Scope {
    pub(super) fn level(self) -> Locality {
        match self {
            Self::Host(_) => Locality::Host,
            Self::Rack(_) => Locality::Rack,
            Self::Everywhere | Self::Eager => Locality::Anywhere,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Duty {
    Usable,
    Draining,
    /// Its release waits to be polled.
    Releasing,
}

#[derive(Debug)]
pub(super) struct WorkerState {
    pub(super) id: WorkerId,
    pub(super) slots: u32,
    pub(super) millicores: u64,
    pub(super) host: Option<HostId>,
    pub(super) rack: Option<RackId>,
    pub(super) eager: bool,
    pub(super) room: Room,
    pub(super) tasks: SmallVec<[u32; 8]>,
    pub(super) holds: BTreeSet<Arc<str>>,
    pub(super) duty: Duty,
    pub(super) used: bool,
}

impl WorkerState {
    pub(super) fn scopes(&self) -> impl Iterator<Item = Scope> + use<> {
        let eager = (self.eager || self.host.is_none()).then_some(Scope::Eager);
        [self.host.map(Scope::Host), self.rack.map(Scope::Rack), eager, Some(Scope::Everywhere)]
            .into_iter()
            .flatten()
    }

    pub(super) fn place(&self) -> Place {
        Place { worker: self.id, host: self.host }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.holds.is_empty()
    }

    /// Whether a task of `shape` would fit if nothing else ran here.
    pub(super) fn could_run(&self, shape: &Shape) -> bool {
        shape.slots <= self.slots
            && shape.devices.as_ref().is_none_or(|request| {
                let devices = self.room.devices.devices().iter();
                devices.filter(|device| request.accepts(device)).count() >= request.count() as usize
            })
    }

    /// Its room if nothing ran here.
    pub(super) fn whole_room(&self) -> Room {
        let devices = DevicePool::new(self.room.devices.devices().iter().cloned());
        Room { slots: self.slots, devices: devices.unwrap_or_default() }
    }
}

/// Keeps smaller tasks off the room that the gang or large task at the head of the line needs.
///
/// It covers every worker that could serve, since any one of them may be busy for ever.
#[derive(Clone, Debug)]
pub(super) struct Reservation {
    /// With no gang, the holder is the queue of the only shape.
    pub(super) gang: Option<u32>,
    pub(super) shapes: Vec<Shape>,
    pub(super) slots: u64,
    /// The queues of large tasks that came before the holder, which it does not hold up.
    pub(super) ahead: Vec<Shape>,
    /// Off from the holder's start until the next review.
    pub(super) in_force: bool,
}

/// What a search for room is for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Need<'a> {
    pub(super) shape: &'a Shape,
    pub(super) avoid: Avoid,
    pub(super) gang: Option<u32>,
}

#[derive(Debug, Default)]
struct Area {
    usable: BTreeSet<u32>,
    /// Those with a free slot.
    open: BTreeSet<u32>,
}

static NONE: BTreeSet<u32> = BTreeSet::new();

#[derive(Debug, Default)]
pub(super) struct Fleet {
    pub(super) workers: Slab<WorkerState>,
    areas: Map<Scope, Area>,
    pub(super) draining: BTreeSet<u32>,
    /// Usable workers that gained room since the last binding.
    pub(super) freed: BTreeSet<u32>,
    /// Workers that may have become idle since the last scaling.
    pub(super) emptied: BTreeSet<u32>,
    /// Usable workers that run something, and the free slots of all usable ones.
    pub(super) busy: u32,
    pub(super) free_slots: u64,
    /// Rises whenever the answer to "could any worker run this?" may have changed.
    pub(super) epoch: u64,
    pub(super) reservation: Option<Reservation>,
    /// Whether a task has a worker to itself.
    pub(super) exclusive: bool,
}

impl Fleet {
    pub(super) fn usable(&self, scope: Scope) -> &BTreeSet<u32> {
        self.areas.get(&scope).map_or(&NONE, |area| &area.usable)
    }

    pub(super) fn open(&self, scope: Scope) -> &BTreeSet<u32> {
        self.areas.get(&scope).map_or(&NONE, |area| &area.open)
    }

    /// The workers that have not been released.
    pub(super) fn len(&self) -> u32 {
        (self.usable(Scope::Everywhere).len() + self.draining.len()) as u32
    }

    /// Draining workers that will be gone when their tasks end.
    pub(super) fn departing(&self) -> impl Iterator<Item = u32> {
        self.draining.iter().copied().filter(|&index| self.workers[index].holds.is_empty())
    }

    pub(super) fn add(&mut self, worker: WorkerState) -> u32 {
        let index = self.workers.insert(worker);
        self.list(index);
        index
    }

    pub(super) fn remove(&mut self, index: u32) -> WorkerState {
        self.unlist(index);
        self.workers.remove(index)
    }

    /// Changes a worker's duty or place.
    pub(super) fn edit(&mut self, index: u32, edit: impl FnOnce(&mut WorkerState)) {
        self.unlist(index);
        edit(&mut self.workers[index]);
        self.list(index);
    }

    fn list(&mut self, index: u32) {
        let worker = &self.workers[index];
        match worker.duty {
            Duty::Usable => {
                for scope in worker.scopes() {
                    let area = self.areas.entry(scope).or_default();
                    area.usable.insert(index);
                    area.open.extend((worker.room.slots > 0).then_some(index));
                }
                self.freed.insert(index);
                self.busy += u32::from(!worker.tasks.is_empty());
                self.free_slots += u64::from(worker.room.slots);
            }
            Duty::Draining => self.draining.extend([index]),
            Duty::Releasing => return,
        }
        self.emptied.insert(index);
        self.epoch += 1;
    }

    fn unlist(&mut self, index: u32) {
        let worker = &self.workers[index];
        if worker.duty == Duty::Usable {
            for scope in worker.scopes() {
                let area = self.areas.entry(scope).or_default();
                area.usable.remove(&index);
                area.open.remove(&index);
                if area.usable.is_empty() {
                    self.areas.remove(&scope);
                }
            }
            self.busy -= u32::from(!worker.tasks.is_empty());
            self.free_slots -= u64::from(worker.room.slots);
        }
        for set in [&mut self.draining, &mut self.freed, &mut self.emptied] {
            set.remove(&index);
        }
        self.epoch += 1;
    }

    /// Seats `task` on a usable worker that has room, and returns its seat.
    pub(super) fn seat(&mut self, index: u32, task: u32, slots: u32) -> u32 {
        let worker = &mut self.workers[index];
        worker.room.slots -= slots;
        self.busy += u32::from(worker.tasks.is_empty());
        self.free_slots -= u64::from(slots);
        worker.tasks.push(task);
        worker.used = true;
        if worker.room.slots == 0 {
            for scope in worker.scopes() {
                self.areas.entry(scope).or_default().open.remove(&index);
            }
        }
        worker.tasks.len() as u32 - 1
    }

    /// Frees a seat, and returns the task that was moved into it, if any.
    pub(super) fn vacate(
        &mut self,
        index: u32,
        seat: u32,
        slots: u32,
        devices: Option<DeviceClaim>,
    ) -> Option<u32> {
        let worker = &mut self.workers[index];
        worker.tasks.swap_remove(seat as usize);
        devices.into_iter().for_each(|claim| worker.room.devices.release(claim));
        if worker.duty == Duty::Usable {
            if worker.room.slots == 0 {
                for scope in worker.scopes() {
                    self.areas.entry(scope).or_default().open.insert(index);
                }
            }
            self.freed.insert(index);
            self.busy -= u32::from(worker.tasks.is_empty());
            self.free_slots += u64::from(slots);
        }
        worker.room.slots += slots;
        self.emptied.extend(worker.tasks.is_empty().then_some(index));
        worker.tasks.get(seat as usize).copied()
    }

    pub(super) fn holds_dropped(&mut self, index: u32) {
        self.emptied.insert(index);
        self.epoch += u64::from(self.workers[index].duty == Duty::Draining);
    }

    /// Replaces the reservation. Room that the old one kept is offered again.
    pub(super) fn reserve(&mut self, new: Option<Reservation>) {
        let kept = |held: &Reservation| (held.gang.is_some(), held.slots);
        let same = |old: &Reservation| {
            new.as_ref().is_some_and(|new| {
                kept(new) == kept(old) && (&new.shapes, &new.ahead) == (&old.shapes, &old.ahead)
            })
        };
        if self.reservation.as_ref().is_some_and(|old| !same(old)) {
            let open = self.areas.get(&Scope::Everywhere).map(|area| &area.open);
            self.freed.extend(open.into_iter().flatten());
        }
        self.reservation = new;
    }

    /// Ends the reservation if the task that just started was its holder.
    pub(super) fn redeem(&mut self, shape: &Shape, gang: Option<u32>) {
        if let Some(held) = self.reservation.as_mut().filter(|held| held.is_for(shape, gang)) {
            held.in_force = false;
        }
    }

    /// How many tasks that have `need` may start on a usable worker now.
    pub(super) fn room(&self, index: u32, need: Need<'_>) -> u32 {
        let worker = &self.workers[index];
        self.room_within(worker, &worker.room, need)
    }

    /// The same, for a trial in which `room` is what the worker has left.
    pub(super) fn room_within(&self, worker: &WorkerState, room: &Room, need: Need<'_>) -> u32 {
        if need.shape.shuns(worker.place(), need.avoid) {
            return 0;
        }
        let held = self.reservation.as_ref();
        let kept = match held.filter(|held| held.holds_up(need)) {
            Some(held) => held.slots_kept(worker, need.shape, self.exclusive),
            None => 0,
        };
        room.times(need.shape, kept).min(if self.exclusive { 1 } else { u32::MAX })
    }
}

impl Reservation {
    fn holds_up(&self, need: Need<'_>) -> bool {
        let is_ahead = need.gang.is_none() && self.ahead.contains(need.shape);
        self.in_force && !is_ahead && !self.is_for(need.shape, need.gang)
    }

    fn is_for(&self, shape: &Shape, gang: Option<u32>) -> bool {
        self.gang == gang && (gang.is_some() || self.shapes.first() == Some(shape))
    }

    /// How many of a worker's slots a task of shape `other` must leave free.
    fn slots_kept(&self, worker: &WorkerState, other: &Shape, exclusive: bool) -> u32 {
        let kept = |shape: &Shape| {
            if exclusive || (shape.devices.is_some() && other.devices.is_some()) {
                worker.slots
            } else if worker.room.device_times(shape) == 0 {
                // Slots are of no use to the holder until a device comes free.
                0
            } else {
                self.slots.min(worker.slots.into()) as u32
            }
        };
        self.shapes.iter().filter(|shape| worker.could_run(shape)).map(kept).max().unwrap_or(0)
    }
}
