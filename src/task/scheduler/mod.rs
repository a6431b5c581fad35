//! The scheduler's state, its step and its outputs.

mod attempts;
mod audit;
mod bind;
mod explain;
mod gangs;
mod matching;
mod review;
mod scale;
mod snapshot;
mod tasks;
mod workers;

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use self::gangs::Gang;
use super::fleet::Duty;
use super::line::Line;
use super::pool::Pool;
use super::slab::Slab;
use super::table::{Key, Table};
use super::{AttemptId, Progress, TaskAction, TaskConfig, TaskNotice};
use crate::locality::ReplicaMatching;
use crate::model::{Map, ProfileId, Set, Time, Topology, WorkerId, earliest};

/// Puts tasks on worker slots, retries them, and says how many workers it wants.
///
/// Report any number of inputs, call [`step`](Self::step), and then drain
/// [`poll_action`](Self::poll_action), [`poll_scaling`](Self::poll_scaling) and
/// [`poll_notice`](Self::poll_notice). Step again after the next input, or at
/// [`poll_timeout`](Self::poll_timeout). Late, repeated and unknown reports are harmless.
///
/// ```
/// use wharfinger::task::{Task, TaskAction, TaskConfig, TaskScheduler, WorkerSpec};
/// use wharfinger::{Locality, Time, WorkerId};
///
/// let now = Time::ZERO;
/// let mut scheduler = TaskScheduler::new(TaskConfig::default(), 0);
/// scheduler.add_worker(now, WorkerSpec::new(WorkerId::new(0, 1)).with_host("a"))?;
/// scheduler.add_worker(now, WorkerSpec::new(WorkerId::new(0, 2)).with_host("b"))?;
/// scheduler.submit(now, Task::new(1).with_hosts(["a", "b"]))?;
/// scheduler.submit(now, Task::new(2).with_hosts(["a"]))?;
///
/// scheduler.step(now);
/// while let Some(TaskAction::Start(start)) = scheduler.poll_action() {
///     assert_eq!(start.locality(), Some(Locality::Host));
///     scheduler.succeeded(now, start.attempt());
/// }
/// assert_eq!(scheduler.progress().succeeded(), 2);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug)]
pub struct TaskScheduler {
    config: TaskConfig,
    incarnation: u32,
    now: Time,
    attempts_issued: u64,
    topology: Topology,
    table: Table,
    /// Kept for its memory.
    matching: ReplicaMatching,
    gangs: Slab<Gang>,
    pools: Slab<Pool>,
    pool_of: Map<ProfileId, u32>,
    changed: Vec<u32>,
    workers: Map<WorkerId, WorkerRef>,
    /// The last workers to go, oldest first, so that a late report cannot bring one back.
    gone: VecDeque<WorkerId>,
    gone_set: Set<WorkerId>,
    most_workers: usize,
    millicores: u128,
    holders: Map<Arc<str>, BTreeSet<WorkerId>>,
    /// When locality waits end: for a host, and for a rack.
    locality_waits: [Line<(Time, Key)>; 2],
    stop_deadlines: Line<(Time, u32, AttemptId)>,
    progress: Progress,
    actions: VecDeque<Pending>,
    notices: VecDeque<TaskNotice>,
    dropped_notices: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct WorkerRef {
    pool: u32,
    index: u32,
}

/// An action that has not been polled. It is checked then, since an input may overtake it.
#[derive(Clone, Copy, Debug)]
enum Pending {
    Start(u32, AttemptId),
    Stop(u32, AttemptId),
    Release(WorkerId),
}

impl TaskScheduler {
    /// The most tasks, and the most workers, that it holds at once.
    pub const MAX_LIVE: usize = 1 << 28;

    /// A scheduler with no tasks and no workers. `incarnation` goes into its attempt ids, so give
    /// each life of the host a higher one.
    pub fn new(config: TaskConfig, incarnation: u32) -> Self {
        Self {
            config,
            incarnation,
            now: Time::ZERO,
            attempts_issued: 0,
            topology: Topology::new(),
            table: Table::default(),
            matching: ReplicaMatching::new(),
            gangs: Slab::default(),
            pools: Slab::default(),
            pool_of: Map::default(),
            changed: Vec::new(),
            workers: Map::default(),
            gone: VecDeque::new(),
            gone_set: Set::default(),
            most_workers: 0,
            millicores: 0,
            holders: Map::default(),
            locality_waits: Default::default(),
            stop_deadlines: Line::default(),
            progress: Progress::default(),
            actions: VecDeque::new(),
            notices: VecDeque::new(),
            dropped_notices: 0,
        }
    }

    /// The settings.
    pub fn config(&self) -> &TaskConfig {
        &self.config
    }

    /// Decides what follows from the inputs so far and from the time.
    pub fn step(&mut self, now: Time) {
        let now = self.now.advance(now);
        self.expire_stops();
        self.expire_locality_waits();
        for pool in 0..self.pools.peak() as u32 {
            if self.pools[pool].wake.is_some_and(|wake| wake <= now) {
                self.touch(pool);
            }
        }
        // Each start or drain may change what else can happen, so go round until nothing does.
        while !self.changed.is_empty() {
            let round = mem::take(&mut self.changed);
            round.iter().for_each(|&pool| self.pools[pool].changed = false);
            round.iter().for_each(|&pool| self.review(pool));
            self.bind(&round);
            for pool in round {
                if !self.pools[pool].changed {
                    self.scale(pool);
                    self.set_wake(pool);
                }
            }
        }
        for waits in &mut self.locality_waits {
            waits.first(self.table.live_until());
        }
    }

    /// The next thing that the host must do.
    pub fn poll_action(&mut self) -> Option<TaskAction> {
        loop {
            match self.actions.pop_front()? {
                Pending::Start(task, attempt) if self.table.is_current(task, attempt) => {
                    return self.announce(task).map(TaskAction::Start);
                }
                Pending::Stop(task, attempt) if self.table.is_current(task, attempt) => {
                    let worker = self.worker_of(&self.table.entries[task])?.id;
                    return Some(TaskAction::Stop { attempt, worker });
                }
                Pending::Release(worker) => {
                    let found = self.workers.get(&worker).copied();
                    if let Some(at) = found.filter(|&at| self.worker(at).duty == Duty::Releasing) {
                        self.forget_worker(at);
                        return Some(TaskAction::Release { worker });
                    }
                }
                Pending::Start(..) | Pending::Stop(..) => {}
            }
        }
    }

    /// The next notice. A host that drains them after each step misses none. Otherwise the oldest
    /// are dropped, beyond a bound that follows the most tasks held at once.
    pub fn poll_notice(&mut self) -> Option<TaskNotice> {
        self.notices.pop_front()
    }

    /// How many notices were dropped unread.
    pub fn dropped_notices(&self) -> u64 {
        self.dropped_notices
    }

    /// When to [`step`](Self::step) next. It is the time of the last input if that awaits a step.
    pub fn poll_timeout(&self) -> Option<Time> {
        if !self.changed.is_empty() {
            return Some(self.now);
        }
        let waits = self.locality_waits.iter().map(|waits| waits.peek().map(|(until, _)| until));
        let wakes = self.pools.iter().map(|(_, pool)| pool.wake);
        let stop = self.stop_deadlines.peek().map(|(until, ..)| until);
        earliest(waits.chain(wakes).chain([stop])).filter(|&at| at < Time::MAX)
    }

    /// The pool of `profile`, which is made on first use.
    fn pool_for(&mut self, profile: ProfileId) -> u32 {
        *self.pool_of.entry(profile).or_insert_with(|| {
            let mut pool = Pool { profile, ..Pool::default() };
            pool.fleet.exclusive = !self.config.reuse();
            self.pools.insert(pool)
        })
    }

    /// For an application that learns which attempt it is only when it registers.
    pub(crate) fn raise_incarnation(&mut self, at_least: u32) {
        self.incarnation = self.incarnation.max(at_least);
    }

    /// A pool that the next step will look at.
    fn touch(&mut self, index: u32) -> &mut Pool {
        let pool = &mut self.pools[index];
        if !mem::replace(&mut pool.changed, true) {
            self.changed.push(index);
        }
        pool
    }

    fn notify(&mut self, notice: TaskNotice) {
        if self.notices.len() >= 4096 + 4 * self.table.entries.peak() + self.most_workers {
            self.notices.pop_front();
            self.dropped_notices += 1;
        }
        self.notices.push_back(notice);
    }
}
