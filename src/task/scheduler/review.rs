//! Before each binding: what can run nowhere, and who may reserve room.

use std::ops::Bound;

use super::TaskScheduler;
use super::gangs::Trial;
use crate::model::{Locality, ProfileId, Time, earliest};
use crate::task::failure::bounded;
use crate::task::fleet::{Need, Reservation, Scope};
use crate::task::pool::Pool;
use crate::task::queue::Queue;
use crate::task::shape::{Avoid, Shape};
use crate::task::table::Key;
use crate::task::{Outcome, TaskError, UnplaceableReason};

impl TaskScheduler {
    /// Says why `profile` can get no new workers, or with `None` that it can again. Its tasks that
    /// no present worker could run then fail with that reason at the
    /// [unplaceable timeout](crate::task::TaskConfig::with_unplaceable_timeout).
    pub fn set_unservable(&mut self, now: Time, profile: ProfileId, reason: Option<&str>) {
        self.now.advance(now);
        let pool = self.pool_for(profile);
        let pool = self.touch(pool);
        pool.unservable = reason.map(bounded);
        pool.fleet.epoch += 1;
    }

    pub(super) fn review(&mut self, pool: u32) {
        self.pools[pool].queues.retain(|_, queue| queue.waiting > 0);
        for queue in 0..self.pools[pool].queues.len() {
            self.review_queue(pool, queue);
        }
        self.start_locality_waits(pool);
        self.next_gang(pool);
        let due = self.claimant(pool).filter(|&(from, _)| from <= self.now);
        self.pools[pool].fleet.reserve(due.map(|(_, reservation)| reservation));
    }

    fn review_queue(&mut self, pool_index: u32, index: usize) {
        let pool = &self.pools[pool_index];
        let Some((shape, queue)) = pool.queues.get_index(index) else {
            return;
        };
        let resigned = queue.shun_until.is_some_and(|until| until <= self.now);
        let outdated = resigned && queue.outlook.avoid != Avoid::Nothing;
        if outdated || queue.outlook.epoch != Some(pool.fleet.epoch) {
            let (avoid, reason) = match resigned {
                true => (Avoid::Nothing, assess(pool, &shape.bare()).1),
                false => assess(pool, shape),
            };
            let stuck = reason.map(|reason| self.with_deadline(pool, reason));
            let pool = &mut self.pools[pool_index];
            let queue = &mut pool.queues[index];
            if queue.outlook.avoid != avoid {
                queue.stir_all();
            }
            (queue.outlook.epoch, queue.outlook.avoid) = (Some(pool.fleet.epoch), avoid);
            queue.outlook.set(stuck);
        }
        self.expire_queue(pool_index, index);
    }

    /// The reason to report, and when to give up because of it.
    fn with_deadline(&self, pool: &Pool, reason: UnplaceableReason) -> (UnplaceableReason, Time) {
        let soon = self.now + self.config.unplaceable_timeout();
        let late = self.now + self.config.no_worker_timeout();
        match (&pool.unservable, reason) {
            (Some(reason), _) => (UnplaceableReason::Unservable(reason.clone()), soon),
            (None, UnplaceableReason::NoWorkers) => (UnplaceableReason::NoWorkers, late),
            (None, UnplaceableReason::GangTooLarge) if pool.scaling.is_some() => {
                (UnplaceableReason::GangTooLarge, late)
            }
            (None, reason) => (reason, soon),
        }
    }

    /// Fails the tasks of a queue whose deadline has passed. Those that came lately get more time.
    fn expire_queue(&mut self, pool: u32, index: usize) {
        let (now, grace) = (self.now, self.config.unplaceable_timeout());
        let grace = grace.min(self.config.no_worker_timeout());
        let queue = &mut self.pools[pool].queues[index];
        let Some((reason, deadline)) = queue.outlook.stuck.as_mut().filter(|stuck| stuck.1 <= now)
        else {
            return;
        };
        *deadline = now + grace;
        let reason = reason.clone();
        let mut keys: Vec<_> =
            queue.keys(Queue::ALL).filter(|&key| self.table.live()(key)).collect();
        keys.sort_unstable();
        for Key { index, .. } in keys {
            let entry = &self.table.entries[index];
            if entry.wait().is_some_and(|wait| wait.since + grace <= now) {
                let error = TaskError::Unplaceable { task: entry.id, reason: reason.clone() };
                self.dequeue(index);
                self.end(index, Outcome::Failed(error));
            }
        }
    }

    /// The first gang in a pool's line that its workers could hold. Those before it are given
    /// deadlines, or failed at them.
    pub(super) fn next_gang(&mut self, pool: u32) -> Option<Key> {
        let mut after = Bound::Unbounded;
        loop {
            let &key = self.pools[pool].gangs.range((after, Bound::Unbounded)).next()?;
            self.review_gang(key.index);
            let gang = &self.gangs[key.index];
            let Some((reason, deadline)) = gang.outlook.stuck.clone() else {
                return Some(key);
            };
            if deadline <= self.now {
                let task = self.table.entries[gang.members[0]].id;
                self.end_gang(key.index, Outcome::Failed(TaskError::Unplaceable { task, reason }));
            }
            after = Bound::Excluded(key);
        }
    }

    fn review_gang(&mut self, index: u32) {
        let gang = &self.gangs[index];
        let pools = || gang.parts.iter().map(|part| &self.pools[part.pool]);
        let epoch = Some(pools().map(|pool| pool.fleet.epoch).sum());
        if gang.outlook.epoch == epoch {
            return;
        }
        let seated = self.seat_gang(index, Trial::Whole, Avoid::Nothing).len();
        let stuck = (seated < gang.members.len()).then(|| {
            let reason = |pool: &Pool| match pool.fleet.len() {
                0 => UnplaceableReason::NoWorkers,
                _ => UnplaceableReason::GangTooLarge,
            };
            pools().map(|pool| self.with_deadline(pool, reason(pool))).min_by_key(|stuck| stuck.1)
        });
        let gang = &mut self.gangs[index];
        let before = gang.outlook.deadline();
        if seated > gang.most_seated {
            // Workers are still coming, so the wait for them starts afresh.
            (gang.most_seated, gang.outlook.stuck) = (seated, None);
        }
        gang.outlook.epoch = epoch;
        gang.outlook.set(stuck.flatten());
        if gang.outlook.deadline() != before {
            self.touch_gang(index);
        }
    }

    /// The reservation that a pool's first gang or first task would make, and from when.
    fn claimant(&mut self, index: u32) -> Option<(Time, Reservation)> {
        let pool = &mut self.pools[index];
        if pool.queues.len() + pool.gangs.len() < 2 {
            return None;
        }
        let live = self.table.live();
        let servable = pool.queues.iter_mut().filter(|(_, queue)| queue.outlook.stuck.is_none());
        let heads = servable
            .filter_map(|(shape, queue)| Some((queue.first(Queue::ALL, live)?, shape.clone())));
        let heads: Vec<_> = heads.collect();
        let (since, reservation) =
            self.gang_claim(index, &heads).or_else(|| self.task_claim(&heads))?;
        Some((since + self.config.reserve_after(), reservation))
    }

    /// A gang claims when it is first in line, or when later tasks pass it while earlier ones
    /// are held up by something else.
    fn gang_claim(&self, pool: u32, heads: &[(Key, Shape)]) -> Option<(Time, Reservation)> {
        let key = self.leading_gang(pool)?;
        let gang = &self.gangs[key.index];
        let ahead = || heads.iter().filter(|(head, _)| *head < key);
        if !ahead()
            .all(|(head, shape)| gang.overtaken && (shape.is_large() || head.rank == key.rank))
        {
            return None;
        }
        let part = gang.part(pool)?;
        let reservation = Reservation {
            gang: Some(key.index),
            shapes: part.shapes.keys().cloned().collect(),
            slots: part.slots,
            ahead: ahead()
                .map(|(_, shape)| shape)
                .filter(|shape| shape.is_large())
                .cloned()
                .collect(),
            in_force: true,
        };
        Some((gang.waiting?.1, reservation))
    }

    fn task_claim(&self, heads: &[(Key, Shape)]) -> Option<(Time, Reservation)> {
        let (key, shape) = heads.iter().min_by_key(|(key, _)| key)?;
        let wait = self.table.entries[key.index].wait()?;
        (shape.is_large() && wait.level == Locality::Anywhere).then(|| {
            let (shapes, slots) = (vec![shape.clone()], shape.slots.into());
            (
                wait.since,
                Reservation { gang: None, shapes, slots, ahead: Vec::new(), in_force: true },
            )
        })
    }

    /// The gang for which a pool's room may be kept.
    pub(super) fn leading_gang(&self, pool: u32) -> Option<Key> {
        let pool = &self.pools[pool];
        // Where each task uses up a worker, a gang only ever gets enough by keeping the new ones.
        let collects = pool.fleet.exclusive && pool.scaling.is_some();
        let servable = |key: &Key| self.gangs[key.index].outlook.stuck.is_none();
        pool.gangs.iter().copied().find(|key| collects || servable(key))
    }

    /// Finds a settled pool's next deadline.
    pub(super) fn set_wake(&mut self, index: u32) {
        let reserve = self.claimant(index).map(|(from, _)| from).filter(|&from| from > self.now);
        let pool = &mut self.pools[index];
        let mut wake = earliest([reserve, pool.wishes.due.filter(|&due| due > self.now)]);
        for (shape, queue) in &mut pool.queues {
            let shuns = !shape.shunned().is_empty() && queue.outlook.avoid != Avoid::Nothing;
            if shuns && queue.shun_until.is_none() && queue.outlook.stuck.is_none() {
                let need = Need { shape, avoid: Avoid::Nothing, gang: None };
                let mut open = pool.fleet.open(Scope::Everywhere).iter();
                let passes_over = open.any(|&worker| pool.fleet.room(worker, need) > 0);
                queue.shun_until = passes_over.then(|| self.now + self.config.shun_wait());
            }
            wake = earliest([wake, queue.outlook.deadline(), queue.shun_until.filter(|_| shuns)]);
        }
        let gangs = pool.gangs.iter().map_while(|key| self.gangs[key.index].outlook.deadline());
        let scaling = pool.scaling.iter().flat_map(|scaling| {
            [scaling.scaler.poll_timeout(), scaling.newcomers.peek().map(|(until, _)| until)]
        });
        pool.wake = earliest(scaling.chain([wake, gangs.min()]));
        if pool.wake.is_some_and(|wake| wake <= self.now) {
            // Only a wait of zero gets here.
            self.touch(index);
        }
    }
}

/// How far tasks of `shape` can keep from where they failed, and what keeps them from running at all.
fn assess(pool: &Pool, shape: &Shape) -> (Avoid, Option<UnplaceableReason>) {
    let fleet = &pool.fleet;
    let usable = fleet.usable(Scope::Everywhere);
    let serves = |avoid| {
        let mut workers = usable.iter().map(|&index| &fleet.workers[index]);
        workers.any(|worker| worker.could_run(shape) && !shape.shuns(worker.place(), avoid))
    };
    if serves(Avoid::Hosts) {
        return (Avoid::Hosts, None);
    }
    let has_failed = !shape.shunned().is_empty();
    let scaled = pool.scaling.is_some() && pool.unservable.is_none();
    let replaced =
        || scaled && fleet.departing().any(|index| fleet.workers[index].could_run(shape));
    // Tasks that never failed keep their default, which spares a pass over their lines.
    let avoid = if has_failed { Avoid::Workers } else { Avoid::Hosts };
    if (has_failed && serves(Avoid::Workers)) || replaced() {
        return (avoid, None);
    }
    match has_failed && serves(Avoid::Nothing) {
        true if scaled => (avoid, Some(UnplaceableReason::FailedEverywhere)),
        // No other worker can be had, so a retry in place is the only chance.
        true => (Avoid::Nothing, None),
        false if usable.is_empty() => (avoid, Some(UnplaceableReason::NoWorkers)),
        false => (avoid, Some(UnplaceableReason::TooLarge)),
    }
}
