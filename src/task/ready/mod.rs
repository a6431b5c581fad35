//! Who goes next: the tasks and gangs that could start if there were room.
//!
//! Invariant: a waiting task holds one ticket, and stands or is about to stand in a line for every
//! scope within its reach. It leaves by giving the ticket up, and each line drops it when it comes across it.

mod line;
mod locality;
mod parking;
mod position;
mod queue;
mod queues;
mod resting;
mod turns;

use std::collections::BTreeSet;
use std::ops::{Bound, Index, IndexMut};

use self::parking::Parking;
use line::Line;
use locality::LocalityWaits;
pub(super) use locality::{Reach, Widening};
use position::Tickets;
pub(super) use position::{Position, Rank};
pub(super) use queue::Queue;
pub(super) use queues::{QueueKey, Queues};
pub(super) use turns::{Claimant, Turn, Turns};

use super::gangs::Gang;
use super::keys::{GangKey, PoolKey, TaskKey};
use super::needs::Needs;
use super::outlook::Outlook;
use super::tasks::{TaskEntry, Tasks};
use super::workers::{Fleet, Scope, WorkerSet};
use crate::model::{HostId, Locality, Map, OrderedMap, Time, Topology, WorkerId};
use crate::support::Key;

/// A queue this few times longer than the room is matched whole, not host by host.
pub(super) const WHOLE_QUEUE: u64 = 4;

/// The work that waits for one pool.
#[derive(Debug, Default)]
pub(super) struct Waiting {
    queues: Queues,
    /// Tasks with preferred hosts whose locality clock has not started.
    unclocked: Line<Position<TaskKey>>,
    parking: Parking,
    gangs: BTreeSet<Position<GangKey>>,
    short_gangs: Option<ShortGangs>,
    /// How many members of those gangs there are of each size.
    members: OrderedMap<Needs, u64>,
    with_preference: u64,
    /// How many tasks have ever joined or left.
    turnover: u64,
}

/// The first gangs of a pool, all of which need more than its workers have and can wait for ever. A
/// new worker changes nothing for them until the least is met, so the steps pass them by. The reasons
/// in their outlooks may go stale, but a reason is given only with a deadline.
#[derive(Clone, Copy, Debug)]
pub(super) struct ShortGangs {
    pub(super) last: Position<GangKey>,
    pub(super) least_need: u64,
}

#[derive(Debug)]
pub(super) struct WaitingGang {
    pub(super) position: Position<GangKey>,
    pub(super) since: Time,
    pub(super) outlook: Outlook,
    /// Whether a later task has started during this wait.
    pub(super) overtaken: bool,
}

#[derive(Debug, Default)]
pub(super) struct Ready {
    tickets: Tickets,
    locality: LocalityWaits,
    pools: Vec<Waiting>,
    gangs: Map<GangKey, WaitingGang>,
}

impl Ready {
    pub(super) fn add_pool(&mut self) {
        self.pools.push(Waiting::default());
    }

    pub(super) fn push_task(&mut self, now: Time, key: TaskKey, task: &TaskEntry) {
        let position = self.tickets.give(key, task.priority, task.tally.starts > 0);
        let (waiting, prefers) = (&mut self.pools[task.pool.index()], task.has_preference());
        self.locality.begin(key, now, if prefers { Locality::Host } else { Locality::Anywhere });
        waiting.count(task, 1);
        match task.needs.parked().filter(|size| waiting.parking.admit(size, position)) {
            Some(size) => _ = waiting.queues.join(&size, position, &self.tickets),
            None => waiting.file(position, task, &self.tickets),
        }
    }

    /// Gives parked retries their own queues, as far as they may now be next.
    #[inline]
    pub(super) fn unpark(&mut self, pool: PoolKey, free_slots: u64, tasks: &Tasks) {
        let waiting = &mut self.pools[pool.index()];
        if waiting.parking.is_empty() {
            return;
        }
        for key in waiting.queues.watched_keys() {
            let (size, queue) = waiting.queues.get_mut(key);
            let first = size.is_parked().then(|| queue.first(Queue::ALL, &self.tickets));
            let Some((first, size)) = first.flatten().map(|first| (first, size.clone())) else {
                continue;
            };
            // More urgent tasks of their size that go anywhere will take their slots first.
            let mut ahead = Vec::new();
            if let Some(queue) = waiting.queues.find_mut(&size.unfailed()) {
                queue.copy_first(
                    Scope::Everywhere,
                    free_slots as usize,
                    Some(first.rank()),
                    &self.tickets,
                    &mut ahead,
                );
            }
            ahead.retain(|it| it.rank() < first.rank());
            while waiting.parking.has_room(&size, free_slots - ahead.len() as u64)
                && let Some(position) = waiting.queues.get_mut(key).1.pop(&self.tickets)
            {
                waiting.queues.leave(&size);
                waiting.parking.unpark(&size, position);
                waiting.file(position, &tasks[position.who()], &self.tickets);
            }
        }
    }

    /// Takes a task that is in line out of it.
    pub(super) fn remove_task(&mut self, key: TaskKey, task: &TaskEntry) {
        self.tickets.revoke(key);
        let waiting = &mut self[task.pool];
        let parked = task.needs.parked().filter(|size| waiting.parking.remove(size, key));
        waiting.queues.leave(parked.as_ref().unwrap_or(&task.needs));
        waiting.count(task, -1);
    }

    /// The queue of a task that is in line by itself.
    pub(super) fn queue_of(&self, key: TaskKey, task: &TaskEntry) -> Option<&Queue> {
        let parked = task.needs.parked().filter(|_| self[task.pool].parking.is_parked(key));
        self[task.pool].queues.find(parked.as_ref().unwrap_or(&task.needs))
    }

    /// Puts a gang in line, at its members' highest priority.
    pub(super) fn push_gang(&mut self, now: Time, key: GangKey, gang: &Gang, tasks: &Tasks) {
        let members = || gang.members.iter().map(|&member| &tasks[member]);
        let priority = members().map(|task| task.priority).max().unwrap_or(0);
        let position =
            self.tickets.issue(key, priority, members().any(|task| task.tally.starts > 0));
        self.gangs.insert(
            key,
            WaitingGang { position, since: now, outlook: Outlook::default(), overtaken: false },
        );
        for (&pool, part) in &gang.parts {
            self[pool].gangs.insert(position);
            self[pool].short_gangs.take_if(|short| position < short.last);
            for (size, count) in &part.sizes {
                *self[pool].members.entry(size.clone()).or_default() += count;
            }
        }
        members().for_each(|task| self[task.pool].count(task, 1));
    }

    /// Takes a gang out of line, if it is in line.
    pub(super) fn remove_gang(&mut self, key: GangKey, gang: &Gang, tasks: &Tasks) {
        let Some(WaitingGang { position, .. }) = self.gangs.remove(&key) else { return };
        for (&pool, part) in &gang.parts {
            self[pool].gangs.remove(&position);
            part.sizes.iter().for_each(|(size, count)| self[pool].members[size] -= count);
            self[pool].members.retain(|_, count| *count > 0);
        }
        gang.members.iter().for_each(|&member| self[tasks[member].pool].count(&tasks[member], -1));
    }

    /// A task of the pool whose locality clock starts `now`.
    pub(super) fn pop_unclocked(&mut self, pool: PoolKey, now: Time) -> Option<Widening> {
        let position = self.pools[pool.index()].unclocked.pop_if(self.tickets.live(), |_| true)?;
        Some(Widening { position, level: Locality::Host, since: now })
    }

    /// A task whose locality wait has ended.
    pub(super) fn pop_impatient(&mut self, now: Time) -> Option<Widening> {
        self.locality.pop_due(now, &self.tickets)
    }

    /// Gives a task its new reach, and puts it in the lines that have come within that.
    pub(super) fn widen(&mut self, from: Widening, reach: Reach, task: &TaskEntry) {
        self.locality.set(from.position, reach, &self.tickets);
        if reach.level == Locality::Host {
            return;
        }
        let queue = self.pools[task.pool.index()].queues.find_mut(&task.needs);
        let queue = queue.expect("a task in line has a queue");
        if from.level <= Locality::Rack {
            queue.file_later(Locality::Rack, from.position, &self.tickets);
        }
        if reach.level == Locality::Anywhere {
            queue.file(Scope::Everywhere, from.position, &self.tickets);
        }
    }

    /// One queue, to read its lines. That drops the tasks which have left them, and changes nothing else.
    #[inline(always)]
    pub(super) fn lines(&mut self, pool: PoolKey, key: QueueKey) -> Lines<'_> {
        let (needs, queue) = self.pools[pool.index()].queues.get_mut(key);
        Lines { needs, queue, tickets: &self.tickets, pool, key }
    }

    /// Notes that a queue's outlook is up to date. `has_room` says whether the worker that its tasks
    /// wish for has a free slot.
    pub(super) fn note_reviewed(&mut self, pool: PoolKey, key: QueueKey, has_room: bool) {
        self.pools[pool.index()].queues.note_reviewed(key, has_room, &self.tickets);
    }

    /// The first `count` waiting tasks of a pool, members of gangs included.
    pub(super) fn first_tasks<'a>(
        &mut self,
        pool: PoolKey,
        count: usize,
        members: impl Fn(GangKey) -> &'a [TaskKey],
        tasks: &Tasks,
    ) -> Vec<TaskKey> {
        let (waiting, mut first) = (&mut self.pools[pool.index()], Vec::new());
        for key in waiting.queues.keys() {
            let (_, queue) = waiting.queues.get_mut(key);
            queue.copy_first(Queue::ALL, count, None, &self.tickets, &mut first);
        }
        let members = waiting
            .gangs
            .iter()
            .flat_map(|&gang| members(gang.who()).iter().map(move |&task| gang.for_member(task)));
        first.extend(members.filter(|member| tasks[member.who()].pool == pool).take(count));
        first.sort_unstable();
        first.into_iter().take(count).map(Position::who).collect()
    }

    /// Every task of a queue, in order.
    pub(super) fn tasks_in(&self, queue: &Queue) -> Vec<TaskKey> {
        queue.all(&self.tickets)
    }

    /// For the audit.
    pub(super) fn are_rests_current(
        &self,
        pool: PoolKey,
        has_room: impl Fn(WorkerId) -> bool,
    ) -> bool {
        self[pool].queues.are_rests_current(&self.tickets, has_room)
    }

    /// A guess at the task that would start next on `host`.
    #[inline]
    pub(super) fn likely_next(&self, pool: PoolKey, host: HostId) -> Option<TaskKey> {
        Some(self[pool].queues.iter().next()?.1.peek(host, &self.tickets)?.who())
    }

    /// Where a task stands, if it is in line by itself.
    pub(super) fn position(&self, key: TaskKey, task: &TaskEntry) -> Option<Position<TaskKey>> {
        self.tickets.position(key, task.priority)
    }

    /// Since when a task that is in line has been, and how far it would go.
    pub(super) fn wait_of(&self, key: TaskKey) -> (Time, Reach) {
        self.locality.get(key)
    }

    pub(super) fn gang(&self, key: GangKey) -> Option<&WaitingGang> {
        self.gangs.get(&key)
    }

    pub(super) fn gang_mut(&mut self, key: GangKey) -> Option<&mut WaitingGang> {
        self.gangs.get_mut(&key)
    }

    /// A pool's waiting gangs, in order.
    pub(super) fn gangs_of(&self, pool: PoolKey) -> impl Iterator<Item = &WaitingGang> {
        self[pool].gangs.iter().map(|position| &self.gangs[&position.who()])
    }

    /// The same, without the first ones that are known to be [short](ShortGangs).
    #[inline]
    pub(super) fn other_gangs_of(&self, pool: PoolKey) -> impl Iterator<Item = &WaitingGang> {
        let Waiting { gangs, short_gangs, .. } = &self[pool];
        let others = match short_gangs {
            _ if gangs.is_empty() => Default::default(),
            Some(short) => gangs.range((Bound::Excluded(short.last), Bound::Unbounded)),
            None => gangs.range(..),
        };
        others.map(|position| &self.gangs[&position.who()])
    }

    pub(super) fn drop_lapsed_deadlines(&mut self) {
        self.locality.drop_lapsed(&self.tickets);
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.locality.poll_timeout()
    }
}

impl Waiting {
    /// Puts a task in the queue of its needs, and in the lines that are within its first reach.
    fn file(&mut self, position: Position<TaskKey>, task: &TaskEntry, tickets: &Tickets) {
        let queue = self.queues.join(&task.needs, position, tickets);
        if task.has_preference() {
            queue.file_later(Locality::Host, position, tickets);
            self.unclocked.push(position, tickets.live());
        } else {
            queue.file(Scope::Everywhere, position, tickets);
        }
    }

    pub(super) fn short_gangs_mut(&mut self) -> &mut Option<ShortGangs> {
        &mut self.short_gangs
    }

    fn count(&mut self, task: &TaskEntry, by: i64) {
        self.with_preference =
            self.with_preference.wrapping_add_signed(by * i64::from(task.has_preference()));
        self.turnover += 1;
    }

    pub(super) fn queues(&self) -> &Queues {
        &self.queues
    }

    pub(super) fn queues_mut(&mut self) -> &mut Queues {
        &mut self.queues
    }

    pub(super) fn gangs(&self) -> &BTreeSet<Position<GangKey>> {
        &self.gangs
    }

    pub(super) fn members(&self) -> &OrderedMap<Needs, u64> {
        &self.members
    }

    /// How many tasks wait, members of gangs included.
    pub(super) fn len(&self) -> u64 {
        self.queues.tasks() + self.members.values().sum::<u64>()
    }

    /// How many of them prefer some host.
    pub(super) fn with_preference(&self) -> u64 {
        self.with_preference
    }

    pub(super) fn turnover(&self) -> u64 {
        self.turnover
    }
}

/// The lines of one queue.
pub(super) struct Lines<'a> {
    pub(super) needs: &'a Needs,
    pub(super) queue: &'a mut Queue,
    tickets: &'a Tickets,
    pool: PoolKey,
    key: QueueKey,
}

impl Lines<'_> {
    /// Gives the queue its turns in a binding, before which the workers in `freed` gained room. If
    /// it is mostly new and much of it could start, that is one turn for all of it.
    pub(super) fn add_turns(
        &mut self,
        (fleet, freed): (&Fleet, &WorkerSet),
        tasks: &Tasks,
        turns: &mut Turns,
    ) {
        if self.queue.is_mostly_new() && self.queue.len() <= WHOLE_QUEUE * fleet.free_slots() {
            let head = self.first(Queue::ALL);
            turns.add(head.map(|it| Turn::new(it, self.pool, Claimant::Newcomers(self.key))));
        } else {
            self.add_line_turns((fleet, freed), tasks, turns);
        }
    }

    /// Gives a turn to each host line in which a task might start now, and one to the wider lines.
    pub(super) fn add_line_turns(
        &mut self,
        (fleet, freed): (&Fleet, &WorkerSet),
        tasks: &Tasks,
        turns: &mut Turns,
    ) {
        let Some(head) = self.first(Queue::ALL).filter(|_| !self.needs.is_parked()) else { return };
        self.queue.file_by_host(self.tickets, tasks);
        self.queue.take_dirty_hosts((fleet, freed), self.tickets, |host, first| {
            turns.add([Turn::new(first, self.pool, Claimant::Tasks(self.key, host))
                .alongside(head.ticket())]);
        });
        if !freed.is_empty() || self.queue.has_wider_news() {
            turns.add([Turn::new(head, self.pool, Claimant::Wider(self.key))]);
        }
    }

    /// In the turn of the [wider](Claimant::Wider) lines, gives one to each in which a task might
    /// start now. None is read before its turn.
    pub(super) fn add_wider_turns(
        &mut self,
        wider: Turn,
        room: (&Fleet, &WorkerSet),
        (tasks, topology): (&Tasks, &Topology),
        turns: &mut Turns,
    ) {
        self.queue.file_by_rack(self.tickets, tasks, topology);
        self.queue.take_dirty_wider(room, |scope| turns.add([wider.narrowed(self.key, scope)]));
    }

    /// Every task, in order.
    pub(super) fn all(&self) -> Vec<TaskKey> {
        self.queue.all(self.tickets)
    }

    /// The first task that would go to `scope`.
    #[inline(always)]
    pub(super) fn first(&mut self, scope: Scope) -> Option<Position<TaskKey>> {
        self.queue.first(scope, self.tickets)
    }

    /// Appends to `out` the first `count` tasks that would go to `scope`, down to the rank `last`.
    pub(super) fn copy_first(
        &mut self,
        scope: Scope,
        count: usize,
        last: Rank,
        out: &mut Vec<Position<TaskKey>>,
    ) {
        self.queue.copy_first(scope, count, Some(last), self.tickets, out);
    }
}

impl Index<PoolKey> for Ready {
    type Output = Waiting;

    fn index(&self, pool: PoolKey) -> &Waiting {
        &self.pools[pool.index()]
    }
}

impl IndexMut<PoolKey> for Ready {
    fn index_mut(&mut self, pool: PoolKey) -> &mut Waiting {
        &mut self.pools[pool.index()]
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::task::Task;
    use crate::task::tasks::tests::enter;
    use crate::task::workers::fleet_of;

    /// One pool with these tasks in line, each preferring the hosts with the given numbers.
    pub(in crate::task) fn lined_up(
        all: impl IntoIterator<Item = (Task, &'static [u32])>,
    ) -> (Ready, Tasks) {
        let (mut ready, mut tasks) = (Ready::default(), Tasks::default());
        ready.add_pool();
        for (task, hosts) in all {
            let key = enter(&mut tasks, task, hosts);
            ready.push_task(Time::ZERO, key, &tasks[key]);
        }
        (ready, tasks)
    }

    #[test]
    fn a_near_task_goes_before_an_earlier_one_but_not_before_a_higher_priority() {
        let urgent = Task::new(3).with_slots(2).with_priority(1);
        let (mut ready, tasks) =
            lined_up([(Task::new(1), &[][..]), (Task::new(2), &[0]), (urgent, &[])]);
        let mut turns = Turns::default();
        for queue in [0, 1].map(QueueKey::new) {
            let room = (&fleet_of(&[2]), &WorkerSet::default());
            ready.lines(PoolKey::new(0), queue).add_line_turns(room, &tasks, &mut turns);
        }
        let served = Vec::from_iter(std::iter::from_fn(|| turns.pop()).map(|turn| turn.claimant));
        let [small, large] = [0, 1].map(QueueKey::new);
        let near = Claimant::Tasks(small, Scope::Host(crate::HostId(0)));
        assert_eq!(served, [Claimant::Wider(large), near, Claimant::Wider(small)]);
    }
}
