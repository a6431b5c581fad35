//! Seats a gang's members on paper.

use std::cmp::Reverse;

use super::packing::{Packing, pack};
use super::space::{Search, Space};
use crate::model::{Map, Share, Topology};
use crate::task::gangs::Gang;
use crate::task::keys::{GangKey, PoolKey, TaskKey, WorkerKey};
use crate::task::needs::{Avoid, Needs, Room};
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

/// What a pool's workers could hold of a gang if they ran nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::task) enum Capacity {
    All,
    /// So many members were seated. With `proven`, no search could seat them all.
    Short {
        seated: usize,
        proven: bool,
    },
}

type Seats = Vec<(TaskKey, WorkerKey)>;

impl<'a, S: Fn(PoolKey) -> Space<'a>> Seating<'a, S> {
    /// A worker for each member, if all have room now. Start them in this order.
    pub(in crate::task) fn propose(&self) -> Option<Seats> {
        let mut parts = self.gang.parts.iter();
        if parts.any(|(&pool, part)| (self.space_of)(pool).fleet.free_slots() < part.slots) {
            return None;
        }
        // Members cannot each wait for a better place, so they take the best that is free.
        let trials = [
            (Trial::Near, Avoid::Hosts),
            (Trial::Free, Avoid::Hosts),
            (Trial::Free, Avoid::Workers),
            (Trial::Free, Avoid::Nothing),
        ];
        let mut all = Vec::new();
        for &pool in self.gang.parts.keys() {
            let greedy = trials
                .into_iter()
                .find_map(|(trial, avoid)| self.plan(pool, trial, avoid).greedily().ok());
            all.extend(
                greedy.or_else(|| self.plan(pool, Trial::Free, Avoid::Nothing).exactly().ok())?,
            );
        }
        Some(all)
    }

    pub(in crate::task) fn capacity(&self, pool: PoolKey) -> Capacity {
        let plan = self.plan(pool, Trial::Whole, Avoid::Nothing);
        let Err(seated) = plan.greedily() else { return Capacity::All };
        plan.exactly().map_or_else(|proven| Capacity::Short { seated, proven }, |_| Capacity::All)
    }

    fn plan(&self, pool: PoolKey, trial: Trial, avoid: Avoid) -> Plan<'a> {
        let Self { key: gang, tasks, topology, .. } = *self;
        let mut members =
            Vec::from_iter(self.gang.members.iter().copied().filter(|&it| tasks[it].pool == pool));
        let sizes = &self.gang.parts[&pool].sizes;
        members.sort_by_cached_key(|&member| {
            let needs = &tasks[member].needs;
            let parts =
                needs.devices().map(|wanted| u64::from(wanted.count()) * wanted.share().parts());
            let failures = if avoid == Avoid::Nothing { 0 } else { needs.failed_on().len() };
            (Reverse((parts, needs.slots())), sizes.get_index_of(&needs.size()), Reverse(failures))
        });
        Plan { members, space: (self.space_of)(pool), trial, avoid, gang, tasks, topology }
    }
}

/// One try at seating a gang's members of one pool.
struct Plan<'a> {
    /// Largest first.
    members: Vec<TaskKey>,
    space: Space<'a>,
    trial: Trial,
    avoid: Avoid,
    gang: GangKey,
    tasks: &'a Tasks,
    topology: &'a Topology,
}

impl Plan<'_> {
    /// Puts each member on the first worker that has room, or says how many fitted.
    fn greedily(&self) -> Result<Seats, usize> {
        let (tasks, fleet) = (self.tasks, self.space.fleet);
        let (mut left, mut seats) =
            (Map::<WorkerKey, Room>::default(), Vec::with_capacity(self.members.len()));
        for alike in self.members.chunk_by(|&a, &b| tasks[a].needs == tasks[b].needs) {
            let needs = &tasks[alike[0]].needs;
            let mut take =
                |key| self.take(key, left.entry(key).or_insert_with(|| self.room(key)), needs);
            let mut unseated = alike.to_vec();
            let by_host = |host| Some(Scope::Host(host));
            let by_rack = |host| self.topology.rack_of(host).map(Scope::Rack);
            for scope_of in [&by_host as &dyn Fn(_) -> _, &by_rack]
                .into_iter()
                .filter(|_| self.trial == Trial::Near)
            {
                unseated.retain(|&member| {
                    let scopes = tasks[member].wanted_hosts().filter_map(scope_of);
                    let found =
                        scopes.flat_map(|scope| fleet.open(scope).iter()).find(|&key| take(key));
                    seats.extend(found.map(|key| (member, key)));
                    found.is_none()
                });
            }
            let mut anywhere = self.workers().peekable();
            for member in unseated {
                while anywhere.next_if(|&key| !take(key)).is_some() {}
                seats.push((member, *anywhere.peek().ok_or(seats.len())?));
            }
        }
        Ok(seats)
    }

    /// Searches where [`greedily`](Self::greedily) has failed. An error says whether it is a proof.
    fn exactly(&self) -> Result<Seats, bool> {
        let size = |member: TaskKey| self.tasks[member].needs.size();
        let mut groups = Vec::from_iter(self.members.chunk_by(|&a, &b| size(a) == size(b)));
        if groups.len() < 2 {
            return Err(true);
        }
        let needs = Vec::from_iter(groups.iter().map(|group| size(group[0])));
        let sizes = Vec::from_iter(needs.iter().zip(groups.iter().map(|group| group.len() as u32)));
        let workers = Vec::from_iter(self.workers());
        let rooms = Vec::from_iter(workers.iter().map(|&key| self.room(key)));
        let fillings =
            match pack(&sizes, &rooms, |at, room, needs| self.take(workers[at], room, needs)) {
                Packing::Found(fillings) => fillings,
                Packing::Unknown => return Err(false),
                // Within a worker the search does not try every device for every share or model.
                Packing::Impossible => {
                    let requests = || needs.iter().filter_map(Needs::devices);
                    let plain =
                        requests().all(|it| it.share() == Share::WHOLE && it.models().len() == 0);
                    return Err(plain || requests().count() < 2);
                }
            };
        let mut seats = Vec::with_capacity(self.members.len());
        for ((worker, mut room), counts) in workers.into_iter().zip(rooms).zip(fillings) {
            for ((group, needs), count) in groups.iter_mut().zip(&needs).zip(counts) {
                let (here, later) = group.split_at(group.len().min(count as usize));
                // With fewer tasks than the search put here, they may be given other devices.
                if !here.iter().all(|_| self.take(worker, &mut room, needs)) {
                    return Err(false);
                }
                seats.extend(here.iter().map(|&member| (member, worker)));
                *group = later;
            }
        }
        Ok(seats)
    }

    fn workers(&self) -> impl Iterator<Item = WorkerKey> {
        let (fleet, whole) = (self.space.fleet, self.trial == Trial::Whole);
        let present =
            if whole { fleet.usable(Scope::Everywhere) } else { fleet.open(Scope::Everywhere) };
        let replaced = (whole && self.space.scaled).then(|| fleet.departing());
        present.iter().chain(replaced.into_iter().flatten())
    }

    fn room(&self, key: WorkerKey) -> Room {
        let worker = &self.space.fleet[key];
        if self.trial == Trial::Whole { worker.whole_room() } else { worker.room.clone() }
    }

    /// Takes what a member needs from the `room` that a worker has left, if it fits.
    fn take(&self, key: WorkerKey, room: &mut Room, needs: &Needs) -> bool {
        let search = Search { needs, avoid: self.avoid, gang: Some(self.gang) };
        let times = match self.trial {
            Trial::Whole => room.times(needs, 0),
            _ => self.space.room_within(&self.space.fleet[key], room, search),
        };
        if times > 0 {
            room.claim_devices(needs);
            room.slots = if self.space.exclusive { 0 } else { room.slots - needs.slots() };
        }
        times > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::Key;
    use crate::task::Task;
    use crate::task::gangs::Gangs;
    use crate::task::tasks::tests::enter;
    use crate::task::workers::fleet_of;

    fn capacity(members: &[u32], workers: &[u32]) -> Capacity {
        let (mut tasks, mut gangs, fleet) = (Tasks::default(), Gangs::default(), fleet_of(workers));
        let members = (0..)
            .zip(members)
            .map(|(id, &slots)| enter(&mut tasks, Task::new(id).with_slots(slots), &[]));
        let key = gangs.form(members.collect(), &mut tasks);
        let space_of =
            |_| Space { fleet: &fleet, reservation: None, exclusive: false, scaled: false };
        let seating =
            Seating { key, gang: &gangs[key], tasks: &tasks, topology: &Topology::new(), space_of };
        let capacity = seating.capacity(PoolKey::new(0));
        assert_eq!(seating.propose().is_some(), capacity == Capacity::All);
        capacity
    }

    #[test]
    fn a_greedy_miss_is_not_the_last_word() {
        assert_eq!(capacity(&[3, 2, 2], &[4, 3]), Capacity::All);
        assert_eq!(capacity(&[3, 3, 2], &[4, 4]), Capacity::Short { seated: 2, proven: true });
    }
}
