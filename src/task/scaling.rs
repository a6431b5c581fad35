//! For one scaled pool: how many workers it wants, where, and which it can do without.
//!
//! Invariant: the target covers the work that runs and the work that waits, within the limits. No
//! worker is picked for release while it runs or holds something, unless the maximum was lowered.

use std::collections::VecDeque;
use std::time::Duration;

use smallvec::SmallVec;

use super::gangs::Part;
use super::groups::Groups;
use super::keys::{PoolKey, WorkerKey};
use super::needs::{Isolation, Needs};
use super::ready::Waiting;
use super::tasks::Hosts;
use super::workers::{Duty, Fleet, Scope, Workers};
use super::{Backlog, Scaler, ScalingConfig, UnplaceableReason};
use crate::device::Share;
use crate::model::{Error, Profile, Resources, Time, WorkerId, doubled, earliest};

/// Preferences are told again once one task in this many has changed, so that their cost follows
/// the changes. Those drawn from few tasks are told at once, and none lag by more than a second.
const STALENESS: u64 = 8;
const FEW_TASKS: u64 = 1024;
const LONGEST_LAG: Duration = Duration::from_secs(1);

/// How long idle workers are first kept for a gang that gets no more of them. It doubles each time.
const GANG_PATIENCE: Duration = Duration::from_secs(600);
/// For how long it then asks for none, so that the room goes to whoever else waits. That may be a
/// gang of another pool which gave up at the same moment, so the pools' rests end one after another.
const GANG_REST: Duration = Duration::from_secs(10);

/// What the caller of [`Scaling::decide`] has found out about the pool.
#[derive(Clone, Debug, Default)]
pub(super) struct Findings<'a> {
    pub(super) first_gang: Option<&'a Part>,
    /// Whether that gang lacks workers, in this pool or another.
    pub(super) gang_is_short: bool,
    /// A worker to replace, since a retry that has nowhere else to go failed on it.
    pub(super) exchanged: Option<WorkerKey>,
    /// There if limits may keep some tasks from any slot.
    pub(super) groups: Option<&'a Groups>,
    pub(super) copies: CopyDemand,
    /// When the last rest of any pool ends.
    pub(super) rests_end: Option<Time>,
}

/// The copies that found no room on another host than their originals'.
#[derive(Clone, Debug, Default)]
pub(super) struct CopyDemand {
    pub(super) sizes: Vec<Needs>,
    /// How many workers the pool had when the copies found no room. Counting from that number keeps
    /// a new worker that is also unsuitable from causing a request for yet another.
    pub(super) beyond_workers: u32,
    /// The hosts that each would like.
    pub(super) hosts: Vec<Hosts>,
}

#[derive(Debug)]
pub(super) struct Scaling {
    scaler: Scaler,
    /// The size of a new worker.
    slots: u32,
    resources: Resources,
    /// Whether a task has a worker to itself.
    exclusive: bool,
    /// When each new worker counts as misplaced if it has run nothing, earliest first.
    newcomers: VecDeque<(Time, WorkerId)>,
    /// When to release the workers that a gang has collected, and how many it had. Gaining more
    /// puts that off.
    stall: Option<(Time, u32)>,
    stalls: u32,
    resting_until: Option<Time>,
    told_target: Option<u32>,
    /// How many tasks the preferences were last drawn from, and the line's turnover then.
    told_tasks: u64,
    told_turnover: u64,
    preferences_due: Option<Time>,
    /// The hosts that copies would like, and whether the caller has yet to hear of a change.
    copy_hosts: Vec<Hosts>,
    has_new_copy_hosts: bool,
}

impl Scaling {
    pub(super) fn new(
        profile: &Profile,
        config: ScalingConfig,
        exclusive: bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            scaler: Scaler::new(config)?,
            slots: profile.slots(),
            resources: profile.resources().clone(),
            exclusive,
            newcomers: VecDeque::new(),
            stall: None,
            stalls: 0,
            resting_until: None,
            told_target: None,
            told_tasks: 0,
            told_turnover: 0,
            preferences_due: None,
            copy_hosts: Vec::new(),
            has_new_copy_hosts: false,
        })
    }

    pub(super) fn reconfigure(
        &mut self,
        profile: &Profile,
        config: ScalingConfig,
    ) -> Result<(), Error> {
        (self.slots, self.resources) = (profile.slots(), profile.resources().clone());
        self.scaler.set_config(config)
    }

    pub(super) fn scaler(&self) -> &Scaler {
        &self.scaler
    }

    pub(super) fn scaler_mut(&mut self) -> &mut Scaler {
        &mut self.scaler
    }

    /// Until when it asks for no workers for its gang.
    pub(super) fn resting_until(&self) -> Option<Time> {
        self.resting_until
    }

    /// The slots and resources of a new worker.
    pub(super) fn worker_size(&self) -> (u32, &Resources) {
        (self.slots, &self.resources)
    }

    /// For each copy that needs a new worker, the hosts that it would like.
    pub(super) fn copy_hosts(&self) -> &[Hosts] {
        &self.copy_hosts
    }

    pub(super) fn add_newcomer(&mut self, worker: WorkerId, misplaced_at: Time) {
        self.newcomers.push_back((misplaced_at, worker));
    }

    /// The fewest workers that could hold a gang's part, however it was packed.
    pub(super) fn fewest_workers_for(&self, part: &Part) -> u64 {
        let alone = part
            .sizes
            .iter()
            .map(|(size, count)| count.div_ceil(self.tasks_per_worker(size).max(1)));
        match self.exclusive {
            true => part.sizes.values().sum(),
            false => alone.fold(part.slots.div_ceil(self.slots.into()), u64::max),
        }
    }

    /// How many tasks with `needs` one new worker would run at a time, going by the profile.
    fn tasks_per_worker(&self, needs: &Needs) -> u64 {
        let by_devices = needs.devices().and_then(|request| {
            let devices = self.resources.named(request.name());
            let shares = devices.saturating_mul(Share::PARTS / request.share().parts());
            (devices > 0).then(|| shares / u64::from(request.count()))
        });
        let most =
            if self.exclusive || needs.isolation() != Isolation::None { 1 } else { u64::MAX };
        u64::from(self.slots / needs.slots()).min(by_devices.unwrap_or(u64::MAX)).min(most)
    }

    /// Sets the target from the work, and returns the workers to drain.
    pub(super) fn decide(
        &mut self,
        now: Time,
        pool: PoolKey,
        workers: &Workers,
        waiting: &Waiting,
        Findings { first_gang, gang_is_short, exchanged, groups, copies, rests_end }: Findings<'_>,
    ) -> Vec<WorkerKey> {
        let fleet = &workers[pool];
        self.resting_until.take_if(|until| *until <= now || !gang_is_short);
        self.scaler.update(now, self.backlog(fleet, waiting, first_gang, groups, &copies));
        if self.copy_hosts != copies.hosts {
            (self.copy_hosts, self.has_new_copy_hosts) = (copies.hosts, true);
        }
        let key_of = |id| workers.find(id).filter(|at| at.pool == pool).map(|at| at.key);
        let mut unwanted = Vec::new();
        while let Some(worker) = self.scaler.poll_release(now) {
            unwanted.extend(key_of(worker));
        }
        // One reason at a time, so that each sees the workers that the one before it left.
        if unwanted.is_empty() {
            unwanted = self.excess(fleet);
        }
        if unwanted.is_empty() {
            unwanted.extend(exchanged);
        }
        self.stalls *= u32::from(first_gang.is_some());
        if unwanted.is_empty() {
            unwanted = self.hoarded(now, fleet, gang_is_short, rests_end);
        }
        if unwanted.is_empty() {
            unwanted = self.misplaced(now, fleet, waiting, key_of);
        }
        unwanted
    }

    /// The work in whole workers. What waits did not fit beside what runs, so the two add up.
    fn backlog(
        &self,
        fleet: &Fleet,
        waiting: &Waiting,
        first_gang: Option<&Part>,
        groups: Option<&Groups>,
        copies: &CopyDemand,
    ) -> Backlog {
        const ONE: u128 = 1 << 32;
        let load = |needs: &Needs, count: u64| {
            u128::from(count) * ONE / u128::from(self.tasks_per_worker(needs).max(1))
        };
        let mut queued: u128 =
            waiting.members().iter().map(|(size, &count)| load(size, count)).sum();
        let mut occupied = fleet.busy() + fleet.draining().len() as u32 - fleet.keepers();
        if self.resting_until.is_some() {
            return Backlog::new(0, occupied.into()).with_workers(fleet.len());
        }
        // The calm tasks of one size are all alike, so without limits only their number matters.
        let (queues, mut small) = (waiting.queues(), waiting.queues().tasks());
        let mut large = SmallVec::<[u64; 4]>::new();
        for &count in queues.large().values() {
            small -= count;
            large.push(count);
        }
        if groups.is_none() {
            small -= queues.calm_bound_tasks();
        }
        let limited = groups.into_iter().flat_map(|_| queues.calm());
        for (needs, queue) in queues.watched().chain(limited) {
            match needs.is_small() {
                true => small -= queue.len(),
                false => queues
                    .large()
                    .get_index_of(&needs.size())
                    .into_iter()
                    .for_each(|at| large[at] -= queue.len()),
            }
            match queue.outlook.reason() {
                _ if needs.required_worker().is_some() => continue,
                Some(UnplaceableReason::TooLarge) if self.tasks_per_worker(needs) == 0 => continue,
                // Even the idle workers are of no use to it.
                _ if queue.outlook.wants_new_worker() => occupied = fleet.len(),
                _ => {}
            }
            let allowed =
                groups.map_or(u64::MAX, |it| it.headroom(needs.group()) / u64::from(needs.slots()));
            queued += load(needs, queue.len().min(allowed));
        }
        queued += load(&Needs::new(1, None), small);
        queued +=
            queues.large().keys().zip(large).map(|(size, count)| load(size, count)).sum::<u128>();
        queued += copies.sizes.iter().map(|size| load(size, 1)).sum::<u128>();
        occupied = occupied.max(copies.beyond_workers.min(fleet.len()));
        let sizes = first_gang.into_iter().flat_map(|part| &part.sizes);
        let gang: u64 = sizes.map(|(size, &count)| load(size, count).div_ceil(ONE) as u64).sum();
        Backlog::new(gang.max(queued.div_ceil(ONE) as u64), occupied.into())
            .with_gang(gang)
            .with_workers(fleet.len())
    }

    /// The workers above the maximum, least busy first, or the spare ones that would never be reused.
    fn excess(&self, fleet: &Fleet) -> Vec<WorkerKey> {
        let usable = fleet.usable(Scope::Everywhere);
        let over = usable.len().saturating_sub(self.scaler.config().max() as usize);
        if over == 0 {
            let idle = usable.iter_back().filter(|&key| fleet[key].is_idle());
            return if self.exclusive {
                idle.take(self.scaler.spare() as usize).collect()
            } else {
                Vec::new()
            };
        }
        let mut keys = Vec::from_iter(usable.iter_back());
        keys.sort_by_key(|&key| (fleet[key].holds_data, fleet[key].attempts.len()));
        keys.truncate(over);
        keys
    }

    /// The idle workers of a gang that has got no more for too long. Two applications that each
    /// hold half of what they need would otherwise wait for each other for ever.
    fn hoarded(
        &mut self,
        now: Time,
        fleet: &Fleet,
        gang_is_short: bool,
        rests_end: Option<Time>,
    ) -> Vec<WorkerKey> {
        let usable = fleet.usable(Scope::Everywhere);
        let above_min = usable.len().saturating_sub(self.scaler.config().min() as usize);
        let idle = || usable.iter().filter(|&key| fleet[key].is_idle()).take(above_min).collect();
        if self.resting_until.is_some() {
            return idle();
        } else if !gang_is_short || above_min == 0 || fleet.busy() > 0 {
            self.stall = None;
            return Vec::new();
        }
        let patience = doubled(GANG_PATIENCE, self.stalls, Duration::MAX);
        let stall = self
            .stall
            .filter(|&(_, workers)| fleet.len() <= workers)
            .unwrap_or((now + patience, fleet.len()));
        self.stall = Some(stall).filter(|&(until, _)| until > now);
        if self.stall.is_some() {
            return Vec::new();
        }
        self.stalls += 1;
        self.resting_until = Some(rests_end.map_or(now, |end| end.max(now)) + GANG_REST);
        idle()
    }

    /// The new workers that the waiting tasks have passed over for too long.
    fn misplaced(
        &mut self,
        now: Time,
        fleet: &Fleet,
        waiting: &Waiting,
        key_of: impl Fn(WorkerId) -> Option<WorkerKey>,
    ) -> Vec<WorkerKey> {
        let is_unused = |&key: &WorkerKey| {
            !fleet[key].used && fleet[key].duty == Duty::Usable && fleet[key].is_idle()
        };
        let passed_over = waiting.queues().keys().len() > 0 && waiting.gangs().is_empty();
        let mut misplaced = Vec::new();
        while let Some(&(at, worker)) = self.newcomers.front() {
            match key_of(worker).filter(is_unused) {
                Some(_) if at > now => break,
                unused => misplaced.extend(unused.filter(|_| passed_over)),
            }
            self.newcomers.pop_front();
        }
        misplaced
    }

    /// How many tasks the workers that are wanted and missing could take, if any task cares where.
    fn tasks_to_tell(&self, fleet: &Fleet, waiting: &Waiting) -> u64 {
        if waiting.with_preference() == 0 {
            return 0;
        }
        let missing = self.scaler.target().saturating_sub(fleet.len());
        waiting
            .len()
            .min(u64::from(missing) * u64::from(if self.exclusive { 1 } else { self.slots }))
    }

    /// Decides when the caller should next hear the preferences.
    pub(super) fn schedule_preferences(&mut self, now: Time, fleet: &Fleet, waiting: &Waiting) {
        let tasks = self.tasks_to_tell(fleet, waiting);
        let changes = waiting.turnover() - self.told_turnover + tasks.abs_diff(self.told_tasks);
        if tasks + self.told_tasks == 0 || changes == 0 {
            (self.told_turnover, self.preferences_due) = (waiting.turnover(), None);
        } else if self.told_tasks <= FEW_TASKS || changes * STALENESS >= self.told_tasks {
            self.preferences_due = Some(now);
        } else {
            self.preferences_due.get_or_insert(now + LONGEST_LAG);
        }
    }

    /// The target if there is news, and how many waiting tasks to draw new preferences from if they are due.
    pub(super) fn poll(
        &mut self,
        now: Time,
        fleet: &Fleet,
        waiting: &Waiting,
    ) -> Option<(u32, Option<usize>)> {
        let target = self.scaler.target().saturating_add(fleet.keepers());
        let moved = self.told_target.replace(target) != Some(target);
        if std::mem::take(&mut self.has_new_copy_hosts) {
            self.preferences_due = Some(now);
        }
        let tasks = self.preferences_due.take_if(|due| *due <= now).map(|_| {
            (self.told_tasks, self.told_turnover) =
                (self.tasks_to_tell(fleet, waiting), waiting.turnover());
            self.told_tasks as usize
        });
        (moved || tasks.is_some()).then_some((target, tasks))
    }

    pub(super) fn poll_timeout(&self, now: Time) -> Option<Time> {
        let misplaced = self.newcomers.front().map(|(at, _)| *at);
        earliest([
            self.scaler.poll_timeout(),
            misplaced,
            self.stall.map(|(until, _)| until),
            self.resting_until,
            self.preferences_due.filter(|&due| due > now),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::Key;
    use crate::task::Task;
    use crate::task::ready::tests::lined_up;

    #[test]
    fn the_target_counts_what_each_task_takes_of_a_worker() {
        let config = ScalingConfig::new().with_ramp_up(Duration::ZERO);
        let mut scaling = Scaling::new(&Profile::default().with_slots(4), config, false).unwrap();
        let (ready, _) = lined_up(
            (0..6).map(|id| (Task::new(id).with_slots(if id < 2 { 3 } else { 1 }), &[][..])),
        );
        let (mut workers, pool) = (Workers::default(), PoolKey::new(0));
        workers.add_pool(false);
        scaling.decide(Time::ZERO, pool, &workers, &ready[pool], Findings::default());
        let mut poll = || scaling.poll(Time::ZERO, &workers[pool], &ready[pool]);
        assert_eq!([poll(), poll()], [Some((3, None)), None]);
    }
}
