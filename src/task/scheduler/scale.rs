//! After binding: which workers to give up, how many to want, and where.

use std::mem;
use std::time::Duration;

use super::{Pending, TaskScheduler, WorkerRef};
use crate::model::{Error, Profile, Time};
use crate::request::Preferences;
use crate::task::fleet::{Duty, Scope};
use crate::task::line::Line;
use crate::task::pool::{Pool, Scaling};
use crate::task::queue::Queue;
use crate::task::shape::{Avoid, Shape};
use crate::task::table::Key;
use crate::task::{Backlog, Scaler, ScalingConfig, ScalingUpdate, UnplaceableReason};

/// Preferences are told again once one task in this many has changed, so that their cost follows
/// the changes. Those drawn from few tasks are told at once, and none lag by more than a second.
const WISH_STALENESS: u64 = 8;
const FEW_WISHES: u64 = 1024;
const WISH_LAG: Duration = Duration::from_secs(1);

impl TaskScheduler {
    /// Has the backlog set the number of `profile`'s workers: [`poll_scaling`](Self::poll_scaling)
    /// says how many are wanted, and idle ones are released. Call it again to change the settings.
    /// Without it, the profile has just the workers that the host adds.
    ///
    /// # Errors
    /// The profile is malformed, or the minimum is above the maximum.
    pub fn set_scaling(
        &mut self,
        now: Time,
        profile: &Profile,
        config: ScalingConfig,
    ) -> Result<(), Error> {
        profile.check()?;
        let scaler = Scaler::new(config.clone())?;
        self.now.advance(now);
        let pool = self.pool_for(profile.id());
        let pool = self.touch(pool);
        let (slots, resources) = (profile.slots(), profile.resources().clone());
        pool.fleet.epoch += 1;
        if let Some(scaling) = &mut pool.scaling {
            (scaling.slots, scaling.resources) = (slots, resources);
            return scaling.scaler.set_config(config);
        }
        let newcomers = Line::default();
        pool.scaling = Some(Scaling { scaler, slots, resources, told_target: None, newcomers });
        pool.fleet.emptied.extend(pool.fleet.usable(Scope::Everywhere).clone());
        Ok(())
    }

    /// The next scaled profile whose target or preferences have changed. Carry out the
    /// [actions](Self::poll_action) first, since the target no longer counts released workers.
    pub fn poll_scaling(&mut self) -> Option<ScalingUpdate> {
        (0..self.pools.peak() as u32).find_map(|index| {
            let pool = &mut self.pools[index];
            let scaling = pool.scaling.as_mut()?;
            let (profile, target) = (pool.profile, scaling.scaler.target());
            let moved = scaling.told_target.replace(target) != Some(target);
            let due = pool.wishes.due.take_if(|due| *due <= self.now).is_some();
            (moved || due).then(|| ScalingUpdate {
                profile,
                target,
                preferences: due.then(|| self.preferences(index)),
            })
        })
    }

    /// The hosts of the first waiting tasks, as many as the missing workers could take.
    fn preferences(&mut self, index: u32) -> Preferences {
        let pool = &mut self.pools[index];
        (pool.wishes.told, pool.wishes.changes) = (pool.wish_window(), 0);
        let window = pool.wishes.told as usize;
        let mut keys = Vec::new();
        for line in pool.queues.values_mut().filter_map(|queue| queue.line(Queue::ALL)) {
            line.copy_first(window, self.table.live(), |_| true, &mut keys);
        }
        let members = pool.gangs.iter().flat_map(|&key| {
            let members = self.gangs[key.index].members.iter();
            members.map(move |&index| Key { index, ..key })
        });
        keys.extend(members.filter(|key| self.table.entries[key.index].pool == index).take(window));
        keys.sort_unstable();

        let tasks = keys.iter().take(window).map(|key| &self.table.entries[key.index]);
        let tasks = tasks.filter(|entry| entry.wanted_hosts().next().is_some());
        let replicas = tasks.map(|entry| entry.wanted_hosts().map(|host| self.topology.name(host)));
        Preferences::replicas(replicas).unplaced()
    }

    pub(super) fn scale(&mut self, index: u32) {
        self.settle_emptied(index);
        let (pool, now) = (&self.pools[index], self.now);
        let Some(backlog) = pool.scaling.as_ref().map(|scaling| self.backlog(index, scaling))
        else {
            return;
        };
        let mut unwanted = Vec::new();
        if let Some(scaling) = &mut self.pools[index].scaling {
            scaling.scaler.update(now, backlog);
            unwanted.extend(std::iter::from_fn(|| scaling.scaler.poll_release(now)));
        }
        let mut unwanted: Vec<_> =
            unwanted.iter().map(|worker| self.workers[worker].index).collect();
        // One reason a round, so that each sees the workers that the last one left.
        for reason in [Self::excess, Self::shunned_workers, Self::misplaced] {
            if unwanted.is_empty() {
                unwanted = reason(self, index);
            }
        }
        unwanted
            .into_iter()
            .for_each(|worker| self.retire(WorkerRef { pool: index, index: worker }));
        schedule_wishes(&mut self.pools[index], now);
    }

    /// Releases the draining workers that have become idle, and starts the clocks of the others.
    fn settle_emptied(&mut self, index: u32) {
        for worker in mem::take(&mut self.pools[index].fleet.emptied) {
            let pool = &mut self.pools[index];
            let state = &pool.fleet.workers[worker];
            match (state.duty, &mut pool.scaling) {
                _ if !state.is_idle() => {}
                (Duty::Usable, Some(scaling)) => scaling.scaler.set_idle(self.now, state.id),
                (Duty::Draining, _) => {
                    self.actions.push_back(Pending::Release(state.id));
                    self.touch(index).fleet.edit(worker, |state| state.duty = Duty::Releasing);
                }
                _ => {}
            }
        }
    }

    /// A pool's work in whole workers. What waits did not fit beside what runs, so the two add up.
    fn backlog(&self, index: u32, scaling: &Scaling) -> Backlog {
        const ONE: u128 = 1 << 32;
        let pool = &self.pools[index];
        let per_worker = |shape: &Shape| scaling.tasks_per_worker(shape, pool.fleet.exclusive);
        let load =
            |shape, count: u64| u128::from(count) * ONE / u128::from(per_worker(shape).max(1));

        let mut waiting: u128 =
            pool.gang_members.iter().map(|(shape, &count)| load(shape, count)).sum();
        let mut occupied = pool.fleet.busy + pool.fleet.draining.len() as u32;
        for (shape, queue) in &pool.queues {
            match queue.outlook.reason() {
                Some(UnplaceableReason::TooLarge) if per_worker(shape) == 0 => continue,
                // Even the idle workers are of no use to it.
                Some(UnplaceableReason::FailedEverywhere) => occupied = pool.fleet.len(),
                _ => {}
            }
            waiting += load(shape, queue.waiting);
        }
        let first_gang = pool.gangs.first().and_then(|key| self.gangs[key.index].part(index));
        let shapes = first_gang.into_iter().flat_map(|part| &part.shapes);
        let gang: u64 = shapes.map(|(shape, &count)| load(shape, count).div_ceil(ONE) as u64).sum();
        let waiting = gang.max(waiting.div_ceil(ONE) as u64);
        Backlog::new(waiting, occupied.into()).with_gang(gang).with_workers(pool.fleet.len())
    }

    /// The workers above the maximum, least busy first, or the spare ones that would never be reused.
    fn excess(&mut self, index: u32) -> Vec<u32> {
        let Pool { fleet, scaling: Some(scaling), .. } = &self.pools[index] else {
            return Vec::new();
        };
        let usable = fleet.usable(Scope::Everywhere);
        let over = usable.len().saturating_sub(scaling.scaler.config().max() as usize);
        if over == 0 {
            let spare = if fleet.exclusive { scaling.scaler.spare() as usize } else { 0 };
            let idle = usable.iter().rev().filter(|&&worker| fleet.workers[worker].is_idle());
            return idle.take(spare).copied().collect();
        }
        let mut workers: Vec<_> = usable.iter().rev().copied().collect();
        workers.sort_by_key(|&worker| {
            let worker = &fleet.workers[worker];
            (!worker.holds.is_empty(), worker.tasks.len())
        });
        workers.truncate(over);
        workers
    }

    /// For each waiting retry, a worker where it failed that is best exchanged for a new one.
    fn shunned_workers(&mut self, index: u32) -> Vec<u32> {
        let pool = &self.pools[index];
        let shunning =
            pool.queues.iter().filter(|(_, queue)| queue.outlook.avoid != Avoid::Nothing);
        let victim = |(shape, queue): (&Shape, &Queue)| {
            let desperate = queue.outlook.reason() == Some(&UnplaceableReason::FailedEverywhere);
            let workers =
                shape.shunned().iter().filter_map(|place| self.workers.get(&place.worker));
            let workers = workers.map(|&at| (self.worker(at), at)).filter(|&(worker, at)| {
                at.pool == index && worker.duty == Duty::Usable && worker.holds.is_empty()
            });
            let (worker, at) = workers.min_by_key(|(worker, _)| worker.tasks.len())?;
            (desperate || worker.is_idle()).then_some(at.index)
        };
        shunning.filter(|_| pool.unservable.is_none()).filter_map(victim).collect()
    }

    /// The new workers that the waiting tasks have passed over for too long.
    fn misplaced(&mut self, index: u32) -> Vec<u32> {
        let Pool { fleet, queues, gangs, scaling: Some(scaling), .. } = &mut self.pools[index]
        else {
            return Vec::new();
        };
        let unused = |id| {
            let at = self.workers.get(&id).filter(|at| at.pool == index)?;
            let worker = &fleet.workers[at.index];
            (!worker.used && worker.duty == Duty::Usable && worker.is_idle()).then_some(at.index)
        };
        let due = std::iter::from_fn(|| {
            scaling.newcomers.pop_if(|(_, id)| unused(id).is_some(), |(until, _)| until <= self.now)
        });
        let passed_over = !queues.is_empty() && gangs.is_empty();
        due.filter_map(|(_, id)| unused(id)).filter(|_| passed_over).collect()
    }
}

fn schedule_wishes(pool: &mut Pool, now: Time) {
    let window = pool.wish_window();
    let wishes = &mut pool.wishes;
    let changes = wishes.changes + window.abs_diff(wishes.told);
    if window + wishes.told == 0 || changes == 0 {
        (wishes.changes, wishes.due) = (0, None);
    } else if wishes.told <= FEW_WISHES || changes * WISH_STALENESS >= wishes.told {
        wishes.due = Some(now);
    } else {
        wishes.due.get_or_insert(now + WISH_LAG);
    }
}
