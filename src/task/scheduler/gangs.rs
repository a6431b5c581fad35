//! Tasks that start together, and succeed or are retried together.

use std::cmp::Reverse;

use super::TaskScheduler;
use super::attempts::Fate;
use crate::model::{Error, Map, OrderedMap, ProfileId, Set, Time};
use crate::task::fleet::{Need, Scope};
use crate::task::queue::Outlook;
use crate::task::shape::{Avoid, Room, Shape};
use crate::task::table::Key;
use crate::task::{Outcome, Task};

#[derive(Debug)]
pub(super) struct Gang {
    pub(super) members: Vec<u32>,
    pub(super) parts: Vec<Part>,
    /// Its place in line, and since when it has had it.
    pub(super) waiting: Option<(Key, Time)>,
    /// How many members are on workers.
    pub(super) running: u32,
    /// What follows when they have all ended, unless that is success.
    pub(super) fate: Option<Fate>,
    pub(super) outlook: Outlook,
    /// The most members that the workers could have held during this wait.
    pub(super) most_seated: usize,
    /// Whether a later task has started during this wait.
    pub(super) overtaken: bool,
}

/// What a gang needs of one pool.
#[derive(Debug, Default)]
pub(super) struct Part {
    pub(super) pool: u32,
    pub(super) slots: u64,
    /// How many members have each bare shape.
    pub(super) shapes: OrderedMap<Shape, u64>,
}

/// Which room a trial seating may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trial {
    /// What is free now, with each member as near to its hosts as that allows.
    Near,
    /// What is free now.
    Free,
    /// What there would be if nothing ran, and departing workers had been replaced.
    Whole,
}

impl Gang {
    pub(super) fn part(&self, pool: u32) -> Option<&Part> {
        self.parts.iter().find(|part| part.pool == pool)
    }
}

impl TaskScheduler {
    /// The most members of one gang.
    pub const MAX_GANG: usize = 1 << 16;

    /// Queues tasks that start all at once or not at all. If one fails, the others are stopped and
    /// all are tried again. The gang has one allowance of attempts and its members' highest priority.
    ///
    /// # Errors
    /// A task is malformed or its id is in use, or the gang is empty or needs more workers than a
    /// profile's maximum.
    pub fn submit_gang(
        &mut self,
        now: Time,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<(), Error> {
        let tasks: Vec<_> = tasks.into_iter().take(Self::MAX_GANG + 1).collect();
        self.check_gang(&tasks)?;
        self.check_gang_size(&tasks)?;
        let hosts: Vec<_> =
            tasks.iter().map(|task| self.intern_hosts(task)).collect::<Result<_, _>>()?;
        self.now.advance(now);
        let members =
            tasks.into_iter().zip(hosts).map(|(task, hosts)| self.admit(task, hosts)).collect();
        let gang = self.form_gang(members);
        self.enqueue_gang(gang);
        Ok(())
    }

    fn check_gang(&self, tasks: &[Task]) -> Result<(), Error> {
        let Some(first) = tasks.first() else {
            return Err(Error::invalid("gang size", 0, "must be at least 1"));
        };
        if tasks.len() > Self::MAX_GANG {
            let limit = format_args!("{} members", Self::MAX_GANG);
            return Err(Error::too_large("the gang of task", first.id, limit));
        }
        self.check_room_for_tasks(tasks.len())?;
        let mut seen = Set::default();
        tasks.iter().try_for_each(|task| match seen.insert(task.id) {
            true => self.check_task(task),
            false => Err(Error::conflict("task", task.id, "is in the gang twice")),
        })
    }

    /// Refuses a gang that a profile's maximum of workers could not hold, however it was packed.
    fn check_gang_size(&self, tasks: &[Task]) -> Result<(), Error> {
        let mut profiles: OrderedMap<ProfileId, Part> = OrderedMap::default();
        for task in tasks {
            profiles
                .entry(task.profile)
                .or_default()
                .add(Shape::new(task.slots, task.devices.clone()));
        }
        for (profile, part) in profiles {
            let pool = self.pool_of.get(&profile).map(|&pool| &self.pools[pool]);
            let Some(scaling) = pool.and_then(|pool| pool.scaling.as_ref()) else {
                continue;
            };
            let needed = match self.config.reuse() {
                true => {
                    let alone = part.shapes.iter().map(|(shape, count)| {
                        count.div_ceil(scaling.tasks_per_worker(shape, false).max(1))
                    });
                    alone.fold(part.slots.div_ceil(scaling.slots.into()), u64::max)
                }
                false => part.shapes.values().sum(),
            };
            let max = scaling.scaler.config().max();
            if needed > max.into() {
                let limit = format_args!("{max} workers of profile {profile}: it needs {needed}");
                return Err(Error::too_large("the gang of task", tasks[0].id, limit));
            }
        }
        Ok(())
    }

    /// Makes a gang of parked tasks.
    pub(super) fn form_gang(&mut self, members: Vec<u32>) -> u32 {
        let mut parts: OrderedMap<u32, Part> = OrderedMap::default();
        for entry in members.iter().map(|&member| &self.table.entries[member]) {
            let part = parts.entry(entry.pool).or_default();
            part.pool = entry.pool;
            part.add(entry.shape.bare());
        }
        let gang = self.gangs.insert(Gang {
            members,
            parts: parts.into_values().collect(),
            waiting: None,
            running: 0,
            fate: None,
            outlook: Outlook::default(),
            most_seated: 0,
            overtaken: false,
        });
        for &member in &self.gangs[gang].members {
            self.table.entries[member].gang = Some(gang);
        }
        gang
    }

    pub(super) fn enqueue_gang(&mut self, index: u32) {
        let members =
            || self.gangs[index].members.iter().map(|&member| &self.table.entries[member]);
        let priority = members().map(|entry| entry.priority).max().unwrap_or(0);
        let retry = members().any(|entry| entry.starts > 0);
        let key = self.table.issue(index, priority, retry);
        let gang = &mut self.gangs[index];
        (gang.waiting, gang.outlook, gang.most_seated) =
            (Some((key, self.now)), Outlook::default(), 0);
        gang.overtaken = false;
        for part in &gang.parts {
            let pool = &mut self.pools[part.pool];
            pool.gangs.insert(key);
            for (shape, count) in &part.shapes {
                *pool.gang_members.entry(shape.clone()).or_default() += count;
            }
        }
        for entry in gang.members.iter().map(|&member| &self.table.entries[member]) {
            self.pools[entry.pool].wishes.joined(entry.wanted_hosts().next().is_some());
        }
        self.touch_gang(index);
    }

    fn dequeue_gang(&mut self, index: u32) {
        let gang = &mut self.gangs[index];
        let Some((key, _)) = gang.waiting.take() else {
            return;
        };
        for part in &gang.parts {
            let pool = &mut self.pools[part.pool];
            pool.gangs.remove(&key);
            part.shapes.iter().for_each(|(shape, count)| pool.gang_members[shape] -= count);
            pool.gang_members.retain(|_, count| *count > 0);
        }
        for entry in gang.members.iter().map(|&member| &self.table.entries[member]) {
            self.pools[entry.pool].wishes.left(entry.wanted_hosts().next().is_some());
        }
        self.touch_gang(index);
    }

    pub(super) fn touch_gang(&mut self, gang: u32) {
        for part in 0..self.gangs[gang].parts.len() {
            self.touch(self.gangs[gang].parts[part].pool);
        }
    }

    /// Starts a waiting gang, if every member has room now.
    pub(super) fn try_gang(&mut self, index: u32) -> bool {
        let gang = &self.gangs[index];
        if gang.parts.iter().any(|part| self.pools[part.pool].fleet.free_slots < part.slots) {
            return false;
        }
        // Members cannot each wait for a better place, so they take the best that is free.
        let trials = [
            (Trial::Near, Avoid::Hosts),
            (Trial::Free, Avoid::Hosts),
            (Trial::Free, Avoid::Workers),
            (Trial::Free, Avoid::Nothing),
        ];
        let mut seatings =
            trials.into_iter().map(|(trial, avoid)| self.seat_gang(index, trial, avoid));
        let Some(seats) = seatings.find(|seats| seats.len() == gang.members.len()) else {
            return false;
        };
        self.dequeue_gang(index);
        self.gangs[index].running = seats.len() as u32;
        seats.into_iter().for_each(|(member, worker)| self.start(member, worker));
        true
    }

    /// Seats members on paper, largest first, until one does not fit. Returns (member, worker) pairs.
    pub(super) fn seat_gang(&self, gang: u32, trial: Trial, avoid: Avoid) -> Vec<(u32, u32)> {
        let mut members = self.gangs[gang].members.clone();
        members.sort_by_key(|&member| {
            let entry = &self.table.entries[member];
            let devices = entry.shape.devices.as_ref();
            let parts = devices.map(|wanted| u64::from(wanted.count()) * wanted.share().parts());
            let shuns = if avoid == Avoid::Nothing { 0 } else { entry.shape.shunned().len() };
            (entry.pool, Reverse((parts, entry.shape.slots, shuns)))
        });
        let alike = |&a: &u32, &b: &u32| {
            let (a, b) = (&self.table.entries[a], &self.table.entries[b]);
            a.pool == b.pool && a.shape == b.shape
        };
        let mut left: Map<(u32, u32), Room> = Map::default();
        let mut seats = Vec::with_capacity(members.len());
        for run in members.chunk_by(alike) {
            let first = &self.table.entries[run[0]];
            let (pool, need) =
                (&self.pools[first.pool], Need { shape: &first.shape, avoid, gang: Some(gang) });
            let fleet = &pool.fleet;
            let mut take = |index: u32| {
                let worker = &fleet.workers[index];
                let room = left.entry((first.pool, index)).or_insert_with(|| match trial {
                    Trial::Whole => worker.whole_room(),
                    _ => worker.room.clone(),
                });
                let fits = match trial {
                    Trial::Whole => room.times(need.shape, 0),
                    _ => fleet.room_within(worker, room, need),
                } > 0;
                if fits {
                    room.claim_devices(need.shape);
                    room.slots = if fleet.exclusive { 0 } else { room.slots - need.shape.slots };
                }
                fits
            };
            let whole = trial == Trial::Whole;
            let present =
                if whole { fleet.usable(Scope::Everywhere) } else { fleet.open(Scope::Everywhere) };
            let replaced = (whole && pool.scaling.is_some()).then(|| fleet.departing());
            let mut anywhere =
                present.iter().copied().chain(replaced.into_iter().flatten()).peekable();

            let mut unseated = run.to_vec();
            if trial == Trial::Near {
                let by_host = |host| Some(Scope::Host(host));
                let by_rack = |host| self.topology.rack_of(host).map(Scope::Rack);
                for scope_of in [&by_host as &dyn Fn(_) -> _, &by_rack] {
                    unseated.retain(|&member| {
                        let scopes = self.table.entries[member].wanted_hosts().filter_map(scope_of);
                        let found =
                            scopes.flat_map(|scope| fleet.open(scope)).find(|&&index| take(index));
                        seats.extend(found.map(|&index| (member, index)));
                        found.is_none()
                    });
                }
            }
            for member in unseated {
                while anywhere.next_if(|&index| !take(index)).is_some() {}
                let Some(&index) = anywhere.peek() else {
                    return seats;
                };
                seats.push((member, index));
            }
        }
        seats
    }

    /// Takes the end of one member's attempt.
    pub(super) fn settle_member(&mut self, index: u32, fate: Fate) {
        if self.gangs[index].fate.is_none() && fate != Fate::End(Outcome::Succeeded) {
            self.seal_gang(index, fate);
        }
        self.conclude_gang(index);
    }

    /// Ends a gang as soon as its members have stopped, unless it is ending already.
    pub(super) fn end_gang(&mut self, index: u32, outcome: Outcome) {
        if !matches!(self.gangs[index].fate, Some(Fate::End(_))) {
            self.dequeue_gang(index);
            self.seal_gang(index, Fate::End(outcome));
            self.conclude_gang(index);
        }
    }

    fn seal_gang(&mut self, index: u32, fate: Fate) {
        self.gangs[index].fate = Some(fate);
        for member in 0..self.gangs[index].members.len() {
            self.stop(self.gangs[index].members[member]);
        }
    }

    fn conclude_gang(&mut self, index: u32) {
        if self.gangs[index].running > 0 {
            return;
        }
        match self.gangs[index].fate.take().unwrap_or(Fate::End(Outcome::Succeeded)) {
            Fate::Retry => self.enqueue_gang(index),
            Fate::End(outcome) => {
                let members = self.gangs.remove(index).members;
                members.into_iter().for_each(|member| self.end(member, outcome.clone()));
            }
        }
    }
}

impl Part {
    fn add(&mut self, shape: Shape) {
        self.slots += u64::from(shape.slots);
        *self.shapes.entry(shape).or_default() += 1;
    }
}
