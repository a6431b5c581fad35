//! Tasks enter, wait, widen their locality and end.

use smallvec::SmallVec;

use super::TaskScheduler;
use crate::model::{Error, HostId, Locality, Time};
use crate::task::fleet::Scope;
use crate::task::queue::Queue;
use crate::task::shape::Shape;
use crate::task::table::{Entry, Key, State, Wait};
use crate::task::{Outcome, Task, TaskId, TaskNotice};

impl TaskScheduler {
    /// Queues a task.
    ///
    /// # Errors
    /// The task is malformed, or another with its id has not ended.
    pub fn submit(&mut self, now: Time, task: Task) -> Result<(), Error> {
        self.check_task(&task)?;
        self.check_room_for_tasks(1)?;
        let hosts = self.intern_hosts(&task)?;
        self.now.advance(now);
        let index = self.admit(task, hosts);
        self.enqueue(index);
        Ok(())
    }

    /// Cancels a task, and the rest of its gang. One that runs is told to stop, and ends when the
    /// host confirms that.
    pub fn cancel(&mut self, now: Time, task: impl Into<TaskId>) {
        self.now.advance(now);
        if let Some(&index) = self.table.by_id.get(&task.into()) {
            self.cancel_entry(index);
        }
    }

    /// Cancels every task.
    pub fn cancel_all(&mut self, now: Time) {
        self.now.advance(now);
        for index in 0..self.table.entries.peak() as u32 {
            if self.table.entries.get(index).is_some() {
                self.cancel_entry(index);
            }
        }
    }

    fn cancel_entry(&mut self, index: u32) {
        let entry = &self.table.entries[index];
        if let Some(gang) = entry.gang {
            return self.end_gang(gang, Outcome::Cancelled);
        }
        if entry.wait().is_some() {
            self.dequeue(index);
        }
        if self.stop(index) {
            self.end(index, Outcome::Cancelled);
        }
    }

    pub(super) fn check_task(&self, task: &Task) -> Result<(), Error> {
        task.check()?;
        if self.table.by_id.contains_key(&task.id) {
            return Err(Error::conflict("task", task.id, "is already waiting or running"));
        }
        Ok(())
    }

    pub(super) fn check_room_for_tasks(&self, more: usize) -> Result<(), Error> {
        match self.table.by_id.len() + more {
            0..=Self::MAX_LIVE => Ok(()),
            count => Err(Error::too_large("the number of tasks", count, Self::MAX_LIVE)),
        }
    }

    pub(super) fn intern_hosts(&mut self, task: &Task) -> Result<SmallVec<[HostId; 4]>, Error> {
        let mut hosts = SmallVec::new();
        for name in &task.hosts {
            let host = self.topology.add_host(name)?;
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        Ok(hosts)
    }

    /// Enters a checked task, parked.
    pub(super) fn admit(&mut self, task: Task, hosts: SmallVec<[HostId; 4]>) -> u32 {
        let pool = self.pool_for(task.profile);
        self.progress.waiting += 1;
        self.table.insert(Entry {
            id: task.id,
            pool,
            priority: task.priority,
            shape: Shape::new(task.slots, task.devices),
            hosts,
            weighted: task.weighted,
            gang: None,
            starts: 0,
            failures: 0,
            losses: 0,
            state: State::Parked,
        })
    }

    /// Puts a parked task in line.
    pub(super) fn enqueue(&mut self, index: u32) {
        let entry = &self.table.entries[index];
        let prefers = entry.wanted_hosts().next().is_some();
        let level = if prefers { Locality::Host } else { Locality::Anywhere };
        self.touch(entry.pool);
        let key = self.table.begin_wait(index, Wait { since: self.now, level, until: None });

        let (entry, live) = (&self.table.entries[index], self.table.live());
        let pool = &mut self.pools[entry.pool];
        let queue = pool.queues.entry(entry.shape.clone()).or_default();
        queue.waiting += 1;
        queue.file(Queue::ALL, key, live);
        entry.wanted_hosts().for_each(|host| queue.file(Scope::Host(host), key, live));
        match prefers {
            true => pool.unclocked.push(key, live),
            false => queue.file(Scope::Everywhere, key, live),
        }
        pool.wishes.joined(prefers);
    }

    /// Takes a waiting task out of line, and parks it.
    pub(super) fn dequeue(&mut self, index: u32) {
        self.table.end_wait(index);
        self.touch(self.table.entries[index].pool);
        let entry = &self.table.entries[index];
        let pool = &mut self.pools[entry.pool];
        pool.queues[&entry.shape].waiting -= 1;
        pool.wishes.left(entry.wanted_hosts().next().is_some());
    }

    /// Ends a parked task.
    pub(super) fn end(&mut self, index: u32, outcome: Outcome) {
        self.progress.waiting -= 1;
        let count = match outcome {
            Outcome::Succeeded => &mut self.progress.succeeded,
            Outcome::Failed(_) => &mut self.progress.failed,
            Outcome::Cancelled => &mut self.progress.cancelled,
        };
        *count = count.saturating_add(1);
        let task = self.table.remove(index);
        self.notify(TaskNotice::Ended { task, outcome });
    }

    /// Starts the locality waits of a pool's new tasks, if there is a free slot to pass over.
    /// Time spent behind a full cluster is thus not held against a task's locality.
    pub(super) fn start_locality_waits(&mut self, pool: u32) {
        if self.pools[pool].fleet.free_slots == 0 {
            return;
        }
        while let Some(key) = self.pools[pool].unclocked.pop_if(self.table.live(), |_| true) {
            self.widen(key, Locality::Host, self.now);
        }
    }

    pub(super) fn expire_locality_waits(&mut self) {
        let now = self.now;
        for (waits, next) in [Locality::Rack, Locality::Anywhere].into_iter().enumerate() {
            while let Some((until, key)) = self.locality_waits[waits]
                .pop_if(self.table.live_until(), |(until, _)| until <= now)
            {
                self.touch(self.table.entries[key.index].pool);
                self.widen(key, next, until);
            }
        }
    }

    /// Lets a waiting task go as far as `from` as of `since`, and past each level at which there
    /// is nothing to wait for.
    fn widen(&mut self, key: Key, from: Locality, since: Time) {
        let (entry, live) = (&self.table.entries[key.index], self.table.live());
        let pool = &mut self.pools[entry.pool];
        let more_may_come = pool.scaling.as_ref().is_some_and(|scaling| {
            pool.fleet.len() < scaling.scaler.config().max()
                || pool.fleet.exclusive
                || self.config.misplaced_timeout().is_some()
        });
        let has_hope = |scope| more_may_come || !pool.fleet.usable(scope).is_empty();
        let hosts = || entry.wanted_hosts().map(Scope::Host);
        let racks =
            || entry.wanted_hosts().filter_map(|host| self.topology.rack_of(host)).map(Scope::Rack);
        let (host_end, rack_end) =
            (since + self.config.host_wait(), since + self.config.rack_wait());

        let (level, until) = if from == Locality::Host && host_end > since && hosts().any(has_hope)
        {
            (Locality::Host, Some(host_end))
        } else if from <= Locality::Rack && rack_end > since && racks().any(has_hope) {
            (Locality::Rack, Some(rack_end))
        } else {
            (Locality::Anywhere, None)
        };
        if level > Locality::Host {
            let queue = &mut pool.queues[&entry.shape];
            for (position, rack) in racks().enumerate().filter(|_| from <= Locality::Rack) {
                if !racks().take(position).any(|earlier| earlier == rack) {
                    queue.file(rack, key, live);
                }
            }
            if level == Locality::Anywhere {
                queue.file(Scope::Everywhere, key, live);
            }
        }
        if let State::Waiting(wait) = &mut self.table.entries[key.index].state {
            (wait.level, wait.until) = (level, until);
        }
        if let Some(until) = until {
            let waits = &mut self.locality_waits[usize::from(level == Locality::Rack)];
            waits.push((until, key), self.table.live_until());
        }
    }
}
