//! Settings of the scheduler and the scaler.

use std::time::Duration;

use super::Speculation;
use crate::model::{Error, doubled};

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// Settings of a [`TaskScheduler`](super::TaskScheduler).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct TaskConfig {
    max_attempts: u32,
    max_losses: u32,
    reuse: bool,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    host_wait: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    rack_wait: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::optional_duration"))]
    misplaced_timeout: Option<Duration>,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    shun_wait: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    reserve_after: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    unplaceable_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    no_worker_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    stop_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    retry_backoff: Duration,
    pub(super) retries: bool,
    pub(super) spread: bool,
    pub(super) fair_groups: bool,
    pub(super) data_loss_actions: bool,
    pub(super) speculation: Option<Speculation>,
}

impl Default for TaskConfig {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            max_losses: 8,
            reuse: true,
            host_wait: Duration::from_secs(3),
            rack_wait: Duration::from_secs(3),
            misplaced_timeout: None,
            shun_wait: Duration::from_secs(30),
            reserve_after: Duration::from_secs(5),
            unplaceable_timeout: Duration::from_secs(120),
            no_worker_timeout: Duration::MAX,
            stop_timeout: Duration::from_secs(30),
            retry_backoff: Duration::from_secs(1),
            retries: true,
            spread: false,
            fair_groups: false,
            data_loss_actions: false,
            speculation: None,
        }
    }
}

impl TaskConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many counted failures end a task. Zero acts as one. Default: 3.
    ///
    /// A worker that crashes or passes its memory limit while it runs only this task costs an
    /// attempt too. A worker that is merely [lost](Self::with_max_losses) does not.
    #[must_use]
    pub fn with_max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// Sets whether tasks are retried. Turn it off for an engine that retries them itself: the first
    /// failure or loss then ends a task. Stages still make lost outputs again. Default: on.
    #[must_use]
    pub fn with_retries(self, retries: bool) -> Self {
        Self { retries, ..self }
    }

    /// Puts each task that is not bound to its hosts on the worker with the most free slots. That
    /// evens the load, and keeps workers from falling idle. Default: off, so workers fill one by one.
    #[must_use]
    pub fn with_spread(self, spread: bool) -> Self {
        Self { spread, ..self }
    }

    /// Makes the [groups](super::Group) of a queue share its slots by their weights. Default: off,
    /// so tasks with no group are served first, and then the groups in the order in which they were
    /// opened.
    #[must_use]
    pub fn with_fair_groups(self, fair_groups: bool) -> Self {
        Self { fair_groups, ..self }
    }

    /// Reports each loss of data as a [`TaskAction::DataLost`](super::TaskAction::DataLost), which
    /// is never dropped and outlasts a restore. Default: off, so it is only a notice.
    #[must_use]
    pub fn with_data_loss_actions(self, data_loss_actions: bool) -> Self {
        Self { data_loss_actions, ..self }
    }

    /// Gives slow attempts copies. Default: off.
    #[must_use]
    pub fn with_speculation(self, speculation: Speculation) -> Self {
        Self { speculation: Some(speculation), ..self }
    }

    /// Sets how often a task may lose its worker, its input or its output before it fails. Losses cost no
    /// attempt, so this is all that stops a task that kills its node. Default: 8.
    ///
    /// A worker is lost if its node goes, or if it vanishes or stops responding. A crash is a loss
    /// only if the worker was running several tasks; otherwise it costs an
    /// [attempt](Self::with_max_attempts).
    #[must_use]
    pub fn with_max_losses(self, max_losses: u32) -> Self {
        Self { max_losses, ..self }
    }

    /// Sets whether a worker runs many tasks. Without reuse a task has a whole worker to itself,
    /// which is released afterwards. Default: on.
    #[must_use]
    pub fn with_reuse(self, reuse: bool) -> Self {
        Self { reuse, ..self }
    }

    /// Sets how long a task passes over free slots in the hope of one on a preferred host. Longer
    /// gives more locality and more idle slots. Default: 3 s.
    #[must_use]
    pub fn with_host_wait(self, host_wait: Duration) -> Self {
        Self { host_wait, ..self }
    }

    /// Sets how much longer it then holds out for those hosts' racks. Default: 3 s.
    #[must_use]
    pub fn with_rack_wait(self, rack_wait: Duration) -> Self {
        Self { rack_wait, ..self }
    }

    /// In a scaled profile, gives back a new worker that no waiting task has taken after this long,
    /// so that another is asked for. With long locality waits this trades extra grants for
    /// locality. An application refuses zero. Default: none, and the worker stays until the waits end.
    #[must_use]
    pub fn with_misplaced_timeout(self, misplaced_timeout: Duration) -> Self {
        Self { misplaced_timeout: Some(misplaced_timeout), ..self }
    }

    /// Sets how long a retry waits for a slot elsewhere, when the only free slots are where it
    /// failed. A shorter wait retries sooner, and may spend attempts on a bad host. Default: 30 s.
    #[must_use]
    pub fn with_shun_wait(self, shun_wait: Duration) -> Self {
        Self { shun_wait, ..self }
    }

    /// Sets how long smaller tasks may overtake the gang or large task that is first in line,
    /// before slots are kept free for it. A shorter time starts it sooner, and leaves more slots
    /// idle. Default: 5 s.
    #[must_use]
    pub fn with_reserve_after(self, reserve_after: Duration) -> Self {
        Self { reserve_after, ..self }
    }

    /// Sets how long tasks wait when none of the workers could run them, or their profile cannot be
    /// served, before they fail. Default: 2 min.
    #[must_use]
    pub fn with_unplaceable_timeout(self, unplaceable_timeout: Duration) -> Self {
        Self { unplaceable_timeout, ..self }
    }

    /// Fails tasks whose profile has had no worker at all for this long. It also fails a gang that
    /// lacks workers and has gained none for this long. Default: never, so they wait as long as it
    /// takes.
    #[must_use]
    pub fn with_no_worker_timeout(self, no_worker_timeout: Duration) -> Self {
        Self { no_worker_timeout, ..self }
    }

    /// Sets the back-off for a task that keeps failing or being lost. The first retry is immediate.
    /// The second starts at least this long after the previous attempt started, and the time
    /// doubles for each later one, up to a minute. Zero always retries at once. Default: 1 s.
    #[must_use]
    pub fn with_retry_backoff(self, retry_backoff: Duration) -> Self {
        Self { retry_backoff, ..self }
    }

    /// Sets how long a stop may go unconfirmed. After that the attempt counts as ended and its
    /// worker is drained, since the slot may still be in use. Default: 30 s.
    #[must_use]
    pub fn with_stop_timeout(self, stop_timeout: Duration) -> Self {
        Self { stop_timeout, ..self }
    }

    /// How many counted failures end a task.
    pub(crate) fn max_attempts(&self) -> u32 {
        self.max_attempts
    }

    /// How many losses end a task.
    pub(crate) fn max_losses(&self) -> u32 {
        self.max_losses
    }

    /// Whether a worker runs many tasks.
    pub(crate) fn reuse(&self) -> bool {
        self.reuse
    }

    /// How long a task waits for a preferred host.
    pub(crate) fn host_wait(&self) -> Duration {
        self.host_wait
    }

    /// How much longer a task waits for a preferred rack.
    pub(crate) fn rack_wait(&self) -> Duration {
        self.rack_wait
    }

    /// How long a new worker is kept while the waiting tasks pass it over.
    pub(crate) fn misplaced_timeout(&self) -> Option<Duration> {
        self.misplaced_timeout
    }

    /// How long a retry passes over free slots where it failed.
    pub(crate) fn shun_wait(&self) -> Duration {
        self.shun_wait
    }

    /// How long a gang or large task waits before it reserves slots.
    pub(crate) fn reserve_after(&self) -> Duration {
        self.reserve_after
    }

    /// How long tasks that can run nowhere wait.
    pub(crate) fn unplaceable_timeout(&self) -> Duration {
        self.unplaceable_timeout
    }

    /// How long tasks wait for workers that do not come.
    pub(crate) fn no_worker_timeout(&self) -> Duration {
        self.no_worker_timeout
    }

    /// How long a stop may go unconfirmed.
    pub(crate) fn stop_timeout(&self) -> Duration {
        self.stop_timeout
    }

    /// The least time between the starts of a task that has had this many failures and losses.
    pub(crate) fn backoff_after(&self, setbacks: u32) -> Duration {
        let longest = LONGEST_BACKOFF.max(self.retry_backoff);
        setbacks.checked_sub(2).map_or(Duration::ZERO, |n| doubled(self.retry_backoff, n, longest))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.misplaced_timeout {
            Some(Duration::ZERO) => {
                Err(Error::invalid("setting", "misplaced_timeout", "must be above zero"))
            }
            _ => Ok(()),
        }
    }
}

/// How the number of one profile's workers follows its backlog.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct ScalingConfig {
    min: u32,
    max: u32,
    initial: u32,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    ramp_up: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    idle_timeout: Duration,
}

impl Default for ScalingConfig {
    fn default() -> Self {
        Self {
            min: 0,
            max: u32::MAX,
            initial: 0,
            ramp_up: Duration::from_secs(1),
            idle_timeout: Duration::from_secs(60),
        }
    }
}

impl ScalingConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Exactly `workers`, whatever the backlog.
    pub fn fixed(workers: u32) -> Self {
        Self::default().with_min(workers).with_max(workers)
    }

    /// Sets how many workers are kept warm with nothing to do. Default: 0.
    #[must_use]
    pub fn with_min(self, min: u32) -> Self {
        Self { min, ..self }
    }

    /// Sets the most workers, not counting draining ones that only hold data. The same limit
    /// applies, separately, to the commands that run at once. Default: no limit.
    #[must_use]
    pub fn with_max(self, max: u32) -> Self {
        Self { max, ..self }
    }

    /// Sets the target that holds until the first work or the first idle timeout. Default: the
    /// minimum.
    #[must_use]
    pub fn with_initial(self, initial: u32) -> Self {
        Self { initial, ..self }
    }

    /// Sets the time between rises of the target, which go 1, 3, 7, 15, so that a short burst does
    /// not ask for a whole cluster. Zero asks for the whole backlog at once. Default: 1 s.
    #[must_use]
    pub fn with_ramp_up(self, ramp_up: Duration) -> Self {
        Self { ramp_up, ..self }
    }

    /// Sets how long a worker that is not needed stays. Longer saves restarts. Default: 60 s.
    #[must_use]
    pub fn with_idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// The fewest workers.
    pub fn min(&self) -> u32 {
        self.min
    }

    /// The most workers.
    pub fn max(&self) -> u32 {
        self.max
    }

    /// The first target, if it is above the minimum.
    pub(crate) fn initial(&self) -> u32 {
        self.initial
    }

    /// The time between rises of the target.
    pub(crate) fn ramp_up(&self) -> Duration {
        self.ramp_up
    }

    /// How long a worker that is not needed stays.
    pub(crate) fn idle_timeout(&self) -> Duration {
        self.idle_timeout
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.min > self.max {
            let rule = format_args!("is above the maximum of {}", self.max);
            return Err(Error::invalid("the minimum of workers", self.min, rule));
        }
        Ok(())
    }
}
