//! Seats a gang's members on paper.

use std::cmp::Reverse;

use super::space::{Search, Space};
use crate::model::{Map, Topology};
use crate::task::gangs::Gang;
use crate::task::keys::{GangKey, PoolKey, TaskKey, WorkerKey};
use crate::task::needs::{Avoid, Room};
use crate::task::tasks::Tasks;
use crate::task::workers::Scope;

/// Which room a trial may use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trial {
    /// What is free now, with each member as near to its hosts as that allows.
    Near,
    /// What is free now.
    Free,
    /// What there would be if nothing ran, and departing workers had been replaced.
    Whole,
}

pub(in crate::task) struct Seating<'a, S> {
    pub(in crate::task) key: GangKey,
    pub(in crate::task) gang: &'a Gang,
    pub(in crate::task) tasks: &'a Tasks,
    pub(in crate::task) topology: &'a Topology,
    pub(in crate::task) space_of: S,
}

impl<'a, S: Fn(PoolKey) -> Space<'a>> Seating<'a, S> {
    /// A worker for each member, if all have room now.
    pub(in crate::task) fn propose(&self) -> Option<Vec<(TaskKey, WorkerKey)>> {
        if self
            .gang
            .parts
            .iter()
            .any(|(&pool, part)| (self.space_of)(pool).fleet.free_slots() < part.slots)
        {
            return None;
        }
        // Members cannot each wait for a better place, so they take the best that is free.
        let trials = [
            (Trial::Near, Avoid::Hosts),
            (Trial::Free, Avoid::Hosts),
            (Trial::Free, Avoid::Workers),
            (Trial::Free, Avoid::Nothing),
        ];
        let mut seatings = trials.into_iter().map(|(trial, avoid)| self.seat(trial, avoid));
        seatings.find(|seats| seats.len() == self.gang.members.len())
    }

    /// How many members the workers could hold if they ran nothing else.
    pub(in crate::task) fn capacity(&self) -> usize {
        self.seat(Trial::Whole, Avoid::Nothing).len()
    }

    /// Seats members largest first, until one does not fit.
    fn seat(&self, trial: Trial, avoid: Avoid) -> Vec<(TaskKey, WorkerKey)> {
        let (tasks, mut members) = (self.tasks, self.gang.members.clone());
        members.sort_by_key(|&member| {
            let needs = &tasks[member].needs;
            let parts =
                needs.devices().map(|wanted| u64::from(wanted.count()) * wanted.share().parts());
            let failures = if avoid == Avoid::Nothing { 0 } else { needs.failed_on().len() };
            (tasks[member].pool, Reverse((parts, needs.slots(), failures)))
        });
        let mut left: Map<(PoolKey, WorkerKey), Room> = Map::default();
        let mut seats = Vec::with_capacity(members.len());
        for alike in members
            .chunk_by(|&a, &b| (tasks[a].pool, &tasks[a].needs) == (tasks[b].pool, &tasks[b].needs))
        {
            let (pool, needs, whole) =
                (tasks[alike[0]].pool, &tasks[alike[0]].needs, trial == Trial::Whole);
            let (space, search) =
                ((self.space_of)(pool), Search { needs, avoid, gang: Some(self.key) });
            let fleet = space.fleet;
            let mut take = |key: WorkerKey| {
                let worker = &fleet[key];
                let room = left.entry((pool, key)).or_insert_with(|| {
                    if whole { worker.whole_room() } else { worker.room.clone() }
                });
                let fits = 0 < if whole {
                    room.times(needs, 0)
                } else {
                    space.room_within(worker, room, search)
                };
                if fits {
                    room.claim_devices(needs);
                    room.slots = if space.exclusive { 0 } else { room.slots - needs.slots() };
                }
                fits
            };
            let present =
                if whole { fleet.usable(Scope::Everywhere) } else { fleet.open(Scope::Everywhere) };
            let replaced = (whole && space.scaled).then(|| fleet.departing());
            let mut anywhere =
                present.iter().copied().chain(replaced.into_iter().flatten()).peekable();

            let mut unseated = alike.to_vec();
            let by_host = |host| Some(Scope::Host(host));
            let by_rack = |host| self.topology.rack_of(host).map(Scope::Rack);
            for scope_of in
                [&by_host as &dyn Fn(_) -> _, &by_rack].into_iter().filter(|_| trial == Trial::Near)
            {
                unseated.retain(|&member| {
                    let scopes = tasks[member].wanted_hosts().filter_map(scope_of);
                    let found = scopes.flat_map(|scope| fleet.open(scope)).find(|&&key| take(key));
                    seats.extend(found.map(|&key| (member, key)));
                    found.is_none()
                });
            }
            for member in unseated {
                while anywhere.next_if(|&key| !take(key)).is_some() {}
                let Some(&key) = anywhere.peek() else { return seats };
                seats.push((member, key));
            }
        }
        seats
    }
}
