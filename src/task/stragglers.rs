//! Which attempts are slow, and which have copies.
//!
//! Invariant: of a task's attempts only the newest is timed or wants a copy, and all but the oldest
//! are copies.

use std::collections::BTreeSet;
use std::time::Duration;

use smallvec::SmallVec;

use super::Speculation;
use super::keys::{AttemptKey, GroupKey, PoolKey, StageKey, TaskKey};
use crate::model::{Map, OrderedMap, Time, Timers};

/// So many copies are always allowed.
const FEW_COPIES: u64 = 10;
/// The most run times that a median is taken of.
const MAX_SAMPLES: usize = 1024;

/// What tells one set of peers from another.
pub(super) type Peers = (PoolKey, Option<GroupKey>, Option<StageKey>);

/// An even sample of some run times.
#[derive(Debug, Default)]
struct Samples {
    sorted: Vec<Duration>,
    seen: u64,
    /// How often the sample has been halved.
    halvings: u32,
}

impl Samples {
    fn add(&mut self, time: Duration) {
        self.seen += 1;
        if self.seen.trailing_zeros() >= self.halvings {
            self.sorted.insert(self.sorted.partition_point(|&it| it < time), time);
        }
        if self.sorted.len() == MAX_SAMPLES {
            self.sorted = self.sorted.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }

    fn median(&self) -> Option<Duration> {
        self.sorted.get(self.sorted.len() / 2).copied()
    }
}

#[derive(Debug, Default)]
struct Cohort {
    unfinished: u64,
    succeeded: u64,
    run_times: Samples,
    /// The run times that attempts' first progress reports pointed to.
    projections: Samples,
    /// Its attempts that are timed, by when each began or last reported.
    timed: BTreeSet<(Time, AttemptKey)>,
}

impl Cohort {
    /// The median run time, if enough peers have succeeded.
    fn median(&self, config: &Speculation) -> Option<Duration> {
        let quorum =
            (self.unfinished + self.succeeded) * u64::from(config.quorum_percent.min(100)) / 100;
        self.run_times.median().filter(|_| self.succeeded >= quorum)
    }

    /// How long a copy would probably take.
    fn typical(&self, config: &Speculation) -> Option<Duration> {
        self.median(config).or(self.projections.median())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Timed(Time),
    Wanting,
    /// It has a copy, or its task has as many as it may.
    LeftAlone,
}

#[derive(Clone, Copy, Debug)]
struct Watch {
    task: TaskKey,
    peers: Peers,
    began: Time,
    projected_end: Option<Time>,
    /// Whether its worker is about to go.
    is_doomed: bool,
    state: State,
}

#[derive(Debug)]
pub(super) struct Stragglers {
    config: Speculation,
    cohorts: Map<Peers, Cohort>,
    watches: Map<AttemptKey, Watch>,
    /// Each task's watched attempts, oldest first.
    rivals: Map<TaskKey, SmallVec<[AttemptKey; 3]>>,
    /// The most tasks that have run at once since none did.
    peak: u64,
    /// When each cohort's oldest timed attempt becomes slow.
    checks: Timers<Peers>,
    /// Each with how many workers its pool had when no other host had room for the copy.
    wanting: OrderedMap<AttemptKey, Option<u32>>,
    /// By when each began.
    copies: BTreeSet<(Time, AttemptKey)>,
}

fn scaled(time: Duration, percent: u32) -> Duration {
    time.checked_mul(percent).map_or(Duration::MAX, |product| product / 100)
}

impl Stragglers {
    pub(super) fn new(config: Speculation) -> Self {
        let (cohorts, watches, rivals, peak, checks, wanting, copies) = Default::default();
        Self { config, cohorts, watches, rivals, peak, checks, wanting, copies }
    }

    /// Counts a task that has yet to end.
    pub(super) fn add_task(&mut self, peers: Peers) {
        self.cohorts.entry(peers).or_default().unfinished += 1;
        self.schedule(peers);
    }

    /// Counts out a task, none of whose attempts is watched any more.
    pub(super) fn end_task(&mut self, peers: Peers) {
        if self.cohorts.get_mut(&peers).is_some_and(|it| {
            it.unfinished -= 1;
            it.unfinished == 0
        }) {
            self.cohorts.remove(&peers);
        }
        self.schedule(peers);
    }

    /// Watches a new attempt, which is a copy if its task has others.
    pub(super) fn begin(&mut self, now: Time, key: AttemptKey, task: TaskKey, peers: Peers) {
        let watch = Watch {
            task,
            peers,
            began: now,
            projected_end: None,
            is_doomed: false,
            state: State::LeftAlone,
        };
        self.watches.insert(key, watch);
        self.peak = if self.rivals.is_empty() { 0 } else { self.peak };
        let rivals = self.rivals.entry(task).or_default();
        let previous = rivals.last().copied();
        rivals.push(key);
        self.peak = self.peak.max(self.rivals.len() as u64);
        if let Some(previous) = previous {
            self.set_state(previous, State::LeftAlone);
            self.copies.insert((now, key));
        }
        self.time_newest(now, task);
    }

    /// Times the newest attempt of a task that may have another copy, unless that is being done.
    fn time_newest(&mut self, now: Time, task: TaskKey) {
        let rivals = self
            .rivals
            .get(&task)
            .filter(|it| it.len() <= self.config.max_copies_per_task as usize);
        let Some(&key) = rivals.and_then(|rivals| rivals.last()) else { return };
        if let Watch { state: State::LeftAlone, is_doomed, .. } = self.watches[&key] {
            self.set_state(key, if is_doomed { State::Wanting } else { State::Timed(now) });
        }
    }

    /// Learns the run time of an attempt that has succeeded.
    pub(super) fn succeed(&mut self, now: Time, key: AttemptKey) {
        if let Some(watch) = self.watches.get(&key)
            && let Some(cohort) = self.cohorts.get_mut(&watch.peers)
        {
            cohort.succeeded += 1;
            cohort.run_times.add(now.since(watch.began));
        }
    }

    /// Stops watching an attempt that has ended or is being stopped.
    pub(super) fn end(&mut self, now: Time, key: AttemptKey) {
        self.set_state(key, State::LeftAlone);
        let Some(Watch { task, began, .. }) = self.watches.remove(&key) else { return };
        self.copies.remove(&(began, key));
        let mut rivals = self.rivals.remove(&task).unwrap_or_default();
        rivals.retain(|rival| *rival != key);
        if let Some(&oldest) = rivals.first() {
            self.copies.remove(&(self.watches[&oldest].began, oldest));
            self.rivals.insert(task, rivals);
            self.time_newest(now, task);
        }
    }

    /// Takes a report of the `fraction` that is done. From then on the attempt is slow if a copy
    /// would save more time than it takes.
    pub(super) fn report(&mut self, now: Time, key: AttemptKey, fraction: f64) {
        let Some(watch) = self.watches.get_mut(&key).filter(|it| now > it.began) else { return };
        let (ran, cohort) = (now.since(watch.began), self.cohorts.entry(watch.peers).or_default());
        let in_all =
            Duration::try_from_secs_f64(ran.as_secs_f64() / fraction).unwrap_or(Duration::MAX);
        if watch.projected_end.replace(watch.began + in_all).is_none() {
            cohort.projections.add(in_all);
        }
        let bar = cohort.typical(&self.config).map(|it| it.saturating_mul(2));
        let is_slow = ran >= self.config.min_run_time
            && bar.is_some_and(|bar| in_all.saturating_sub(ran) > bar);
        match watch.state {
            State::LeftAlone => {}
            State::Wanting if is_slow || watch.is_doomed => {}
            _ => self.set_state(key, if is_slow { State::Wanting } else { State::Timed(now) }),
        }
    }

    /// Notes that an attempt's worker goes at `deadline`, or with `None` that it stays after all.
    pub(super) fn set_doom(&mut self, now: Time, key: AttemptKey, deadline: Option<Time>) {
        let Some(watch) = self.watches.get_mut(&key) else { return };
        let typical = self.cohorts.get(&watch.peers).and_then(|it| it.run_times.median());
        let end =
            watch.projected_end.or(typical.map(|it| watch.began + it)).filter(|&end| end > now);
        let was_doomed = std::mem::replace(
            &mut watch.is_doomed,
            deadline.is_some_and(|at| end.is_none_or(|end| end > at)),
        );
        match (watch.state, watch.is_doomed) {
            (State::Timed(_), true) => self.set_state(key, State::Wanting),
            (State::Wanting, false) if was_doomed => self.set_state(key, State::Timed(now)),
            _ => {}
        }
    }

    /// Finds the attempts of one set of peers that have become slow by `now`, and returns their pool.
    pub(super) fn pop_due(&mut self, now: Time) -> Option<PoolKey> {
        let peers = self.checks.pop_due(now)?;
        while let Some((_, key)) = self.next_slow(peers).filter(|&(at, _)| at <= now) {
            self.set_state(key, State::Wanting);
        }
        self.schedule(peers);
        Some(peers.0)
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.checks.next()
    }

    /// A pool's attempts that want a copy, as far as the cap allows.
    pub(super) fn wanting(&self, pool: PoolKey) -> impl Iterator<Item = AttemptKey> {
        let cap = FEW_COPIES.max(self.peak * u64::from(self.config.max_copies_percent) / 100);
        let here =
            self.wanting.keys().copied().filter(move |key| self.watches[key].peers.0 == pool);
        here.take(cap.saturating_sub(self.copies.len() as u64) as usize)
    }

    /// How many workers the pool had when an attempt's copy first found no room. It has `workers` now.
    pub(super) fn stranded_with(&mut self, key: AttemptKey, workers: u32) -> u32 {
        self.wanting.get_mut(&key).map_or(workers, |stranded| *stranded.get_or_insert(workers))
    }

    /// A pool's running copies, newest first.
    pub(super) fn copies(&self, pool: PoolKey) -> impl Iterator<Item = AttemptKey> {
        self.copies
            .iter()
            .rev()
            .map(|&(_, key)| key)
            .filter(move |key| self.watches[key].peers.0 == pool)
    }

    fn set_state(&mut self, key: AttemptKey, state: State) {
        let Some(watch) = self.watches.get_mut(&key) else { return };
        let (before, peers) = (std::mem::replace(&mut watch.state, state), watch.peers);
        let timed = &mut self.cohorts.entry(peers).or_default().timed;
        match before {
            State::Timed(since) => _ = timed.remove(&(since, key)),
            State::Wanting => _ = self.wanting.swap_remove(&key),
            State::LeftAlone => {}
        }
        match state {
            State::Timed(since) => _ = timed.insert((since, key)),
            State::Wanting => _ = self.wanting.insert(key, None),
            State::LeftAlone => {}
        }
        self.schedule(peers);
    }

    /// The timed attempt of `peers` that is slow next, and from when.
    fn next_slow(&self, peers: Peers) -> Option<(Time, AttemptKey)> {
        let (cohort, config) = (self.cohorts.get(&peers)?, &self.config);
        let bar = cohort
            .median(config)
            .map_or(config.threshold, |it| scaled(it, config.slowness_percent));
        let &(since, key) = cohort.timed.first()?;
        Some((since + bar.max(config.min_run_time) + Duration::from_millis(1), key))
    }

    fn schedule(&mut self, peers: Peers) {
        self.checks.set(peers, self.next_slow(peers).map(|(at, _)| at));
    }
}
