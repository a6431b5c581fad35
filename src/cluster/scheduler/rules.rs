//! The settings that the scheduler follows.

use std::time::Duration;

use crate::model::{Error, check_name};
use crate::share::QueueSpec;

const MAX_LEVELS: usize = 8;

/// When running work is evicted to make room for waiting work. By default it never is.
///
/// Nothing is evicted unless the waiting work then fits, and the room that comes free is kept for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct PreemptionConfig {
    pub(super) reclaim: bool,
    pub(super) by_priority: bool,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) grace: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) min_run_time: Duration,
}

impl Default for PreemptionConfig {
    fn default() -> Self {
        let (grace, min_run_time) = (Duration::from_secs(30), Duration::ZERO);
        Self { reclaim: false, by_priority: false, grace, min_run_time }
    }
}

impl PreemptionConfig {
    /// No preemption.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets a queue take its guarantee back from queues that borrow. Default: off.
    #[must_use]
    pub fn with_reclaim(self, reclaim: bool) -> Self {
        Self { reclaim, ..self }
    }

    /// Lets work displace work of a lower priority in its own queue. Default: off.
    #[must_use]
    pub fn with_by_priority(self, by_priority: bool) -> Self {
        Self { by_priority, ..self }
    }

    /// Sets the time from a victim's warning to its kill. Default: 30 s. A longer time lets it
    /// save more, and keeps the taker waiting.
    #[must_use]
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Sets how long all work runs before it can be a victim, unless its job sets a time of its own.
    /// Default: 0.
    #[must_use]
    pub fn with_min_run_time(self, min_run_time: Duration) -> Self {
        Self { min_run_time, ..self }
    }

    pub(super) fn is_on(&self) -> bool {
        self.reclaim || self.by_priority
    }
}

/// All that decides who is served, apart from the work itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rules {
    pub(crate) queues: Vec<QueueSpec>,
    pub(crate) preemption: PreemptionConfig,
    pub(crate) reserve_after: Duration,
    pub(crate) starving_after: Duration,
    /// The levels, widest first.
    pub(crate) topology: Vec<String>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            queues: Vec::new(),
            preemption: PreemptionConfig::default(),
            reserve_after: Duration::from_secs(5 * 60),
            starving_after: Duration::from_secs(48 * 3600),
            topology: vec!["rack".into(), "host".into()],
        }
    }
}

impl Rules {
    /// Checks all but the queues, which their tree checks.
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.starving_after.is_zero() {
            return Err(Error::invalid("starving_after", "0s", "must be above zero"));
        }
        if self.preemption.grace == Duration::MAX {
            return Err(Error::invalid("the grace of preemption", "never", "must end"));
        }
        if self.topology.len() > MAX_LEVELS {
            return Err(Error::too_large(
                "the number of topology levels",
                self.topology.len(),
                MAX_LEVELS,
            ));
        }
        for (index, level) in self.topology.iter().enumerate() {
            check_name("topology level", level)?;
            if self.topology[..index].contains(level) {
                return Err(Error::conflict("topology level", level, "is listed twice"));
            }
        }
        Ok(())
    }

    /// The position of a topology level.
    pub(crate) fn level(&self, name: &str) -> Result<usize, Error> {
        let found = self.topology.iter().position(|level| level == name);
        found.ok_or_else(|| Error::unknown("topology level", name))
    }
}
