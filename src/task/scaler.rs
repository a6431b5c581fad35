//! From a backlog to a number of workers.

use super::ScalingConfig;
use crate::model::{Error, Time, Timers, WorkerId, earliest};

/// The work that there is for one profile, and the workers that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backlog {
    waiting: u64,
    running: u64,
    gang: u64,
    slots: u32,
    workers: Option<u32>,
}

impl Backlog {
    /// So many waiting and running tasks.
    pub fn new(waiting: u64, running: u64) -> Self {
        Self { waiting, running, gang: 0, slots: 1, workers: None }
    }

    /// Sets how many tasks one worker runs at a time. Zero acts as one. Default: 1.
    #[must_use]
    pub fn with_slots(self, slots: u32) -> Self {
        Self { slots: slots.max(1), ..self }
    }

    /// Sets how many workers there are, not counting those that were released. Default: those
    /// that are [idle](Scaler::set_idle), and as many as the running tasks would fill.
    #[must_use]
    pub fn with_workers(self, workers: u32) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Says that this many of the waiting tasks must start together. The target covers them without
    /// a ramp-up, and no worker idles out meanwhile. Default: 0.
    #[must_use]
    pub fn with_gang(self, gang: u64) -> Self {
        Self { gang, ..self }
    }

    /// The workers that the running tasks and `more` others would fill.
    fn workers_with(&self, more: u64) -> u32 {
        let tasks = self.running.saturating_add(more);
        tasks.div_ceil(self.slots.into()).try_into().unwrap_or(u32::MAX)
    }
}

/// Sets one profile's target from its backlog, and picks the idle workers to release.
///
/// The target falls at once and rises in doubling steps. A [`TaskScheduler`](super::TaskScheduler)
/// has its own; this is for a caller that keeps its own queue. `app::WorkerPool` joins it to a cluster.
///
/// ```
/// use wharfinger::Time;
/// use wharfinger::task::{Backlog, Scaler, ScalingConfig};
///
/// let mut scaler = Scaler::new(ScalingConfig::default().with_max(10))?;
/// let backlog = Backlog::new(400, 0).with_slots(4);
/// let targets = [0, 1, 2, 3].map(|secs| scaler.update(Time::from_secs(secs), backlog));
/// assert_eq!(targets, [1, 3, 7, 10]);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scaler {
    config: ScalingConfig,
    now: Time,
    backlog: Backlog,
    target: u32,
    /// Whether the initial target still holds.
    warming: bool,
    rise: u32,
    next_rise: Option<Time>,
    /// When each idle worker may be released.
    idle: Timers<WorkerId>,
}

impl Scaler {
    /// A scaler at its initial target.
    ///
    /// # Errors
    /// The minimum is above the maximum.
    pub fn new(config: ScalingConfig) -> Result<Self, Error> {
        config.check()?;
        Ok(Self {
            now: Time::ZERO,
            backlog: Backlog::new(0, 0),
            target: config.initial().clamp(config.min(), config.max()),
            warming: true,
            rise: 1,
            next_rise: None,
            idle: Timers::default(),
            config,
        })
    }

    /// The settings.
    pub fn config(&self) -> &ScalingConfig {
        &self.config
    }

    /// Changes the settings. Workers that are already idle keep their deadlines.
    ///
    /// # Errors
    /// The minimum is above the maximum.
    pub fn set_config(&mut self, config: ScalingConfig) -> Result<(), Error> {
        config.check()?;
        self.config = config;
        self.target = self.within_limits(self.target);
        Ok(())
    }

    /// Takes the present backlog, and returns the target. Call it when the backlog changes, and at
    /// [`poll_timeout`](Self::poll_timeout).
    pub fn update(&mut self, now: Time, backlog: Backlog) -> u32 {
        let now = self.now.advance(now);
        self.backlog = backlog;
        let idled_out = self.idle.next().is_some_and(|until| until <= now);
        self.warming &= backlog.workers_with(backlog.waiting) == 0 && !idled_out;
        if self.warming {
            return self.target;
        }
        let needed = self.needed();
        let gang = if backlog.gang > 0 { backlog.workers_with(backlog.gang) } else { 0 };
        let base = self.target.max(backlog.workers.unwrap_or(0)).max(gang);
        let due = self.next_rise.map_or(base == 0, |at| at <= now);
        self.target = needed.min(match due {
            _ if self.config.ramp_up().is_zero() => needed,
            true => base.saturating_add(self.rise),
            false => base,
        });
        if self.target == needed {
            (self.rise, self.next_rise) = (1, None);
        } else if due || self.next_rise.is_none() {
            self.rise = self.rise.saturating_mul(if due { 2 } else { 1 });
            self.next_rise = Some(now + self.config.ramp_up());
        }
        self.target
    }

    /// How many workers there should be.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// Says that `worker` runs nothing and holds no data. A repeat does not restart its clock.
    pub fn set_idle(&mut self, now: Time, worker: WorkerId) {
        let until = self.now.advance(now) + self.config.idle_timeout();
        self.idle.start(worker, until);
    }

    /// Says that `worker` must not be released: it has work or data, or is gone already.
    pub fn clear_idle(&mut self, worker: WorkerId) {
        self.idle.set(worker, None);
    }

    /// The next worker that has been idle for long enough and that the last backlog does not need.
    pub fn poll_release(&mut self, now: Time) -> Option<WorkerId> {
        let now = self.now.advance(now);
        let worker = (self.spare() > 0).then(|| self.idle.pop_due(now))??;
        self.backlog.workers.iter_mut().for_each(|workers| *workers -= 1);
        Some(worker)
    }

    /// When to call [`update`](Self::update) and [`poll_release`](Self::poll_release) again.
    pub fn poll_timeout(&self) -> Option<Time> {
        earliest([self.next_rise, self.idle.next().filter(|_| self.warming || self.spare() > 0)])
    }

    /// The target, unless it is still the initial one.
    pub(super) fn settled_target(&self) -> Option<u32> {
        (!self.warming).then_some(self.target)
    }

    pub(super) fn is_idle(&self, worker: WorkerId) -> bool {
        self.idle.get(&worker).is_some()
    }

    /// Carries on from a [`settled_target`](Self::settled_target).
    pub(super) fn resume(&mut self, target: u32) {
        (self.target, self.warming) = (self.within_limits(target), false);
    }

    /// How many workers there are beyond the need.
    pub(super) fn spare(&self) -> u32 {
        let known = || self.backlog.workers_with(0).saturating_add(self.idle.len() as u32);
        match self.backlog.gang {
            0 => self
                .backlog
                .workers
                .unwrap_or_else(known)
                .saturating_sub(self.needed().max(self.target)),
            _ => 0,
        }
    }

    fn needed(&self) -> u32 {
        self.within_limits(self.backlog.workers_with(self.backlog.waiting))
    }

    fn within_limits(&self, workers: u32) -> u32 {
        workers.clamp(self.config.min(), self.config.max())
    }
}
