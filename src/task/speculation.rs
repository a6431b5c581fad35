//! The settings of speculation.

use std::time::Duration;

/// When a slow attempt gets a copy on another host. The first to succeed wins.
///
/// An attempt is compared with its *peers*: the tasks of its stage, or else of its group, or else
/// all that have no group, in its profile. Commands and the members of gangs are never copied.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Speculation {
    pub(super) quorum_percent: u32,
    pub(super) slowness_percent: u32,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) min_run_time: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) threshold: Duration,
    pub(super) max_copies_percent: u32,
    pub(super) max_copies_per_task: u32,
}

impl Default for Speculation {
    fn default() -> Self {
        Self {
            quorum_percent: 50,
            slowness_percent: 125,
            min_run_time: Duration::from_secs(1),
            threshold: Duration::MAX,
            max_copies_percent: 10,
            max_copies_per_task: 2,
        }
    }
}

impl Speculation {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the share of the peers that must have succeeded before their times count. It is rounded
    /// down, and is at least one task. Default: 50. Lower acts sooner, on times that favour quick tasks.
    #[must_use]
    pub fn with_quorum_percent(self, quorum_percent: u32) -> Self {
        Self { quorum_percent, ..self }
    }

    /// Sets how long an attempt may take, as a percentage of its peers' median. Default: 125. Lower
    /// rescues stragglers sooner, and copies more tasks that are merely large.
    #[must_use]
    pub fn with_slowness_percent(self, slowness_percent: u32) -> Self {
        Self { slowness_percent, ..self }
    }

    /// Sets how long every attempt runs before it can count as slow. Default: 1 s.
    #[must_use]
    pub fn with_min_run_time(self, min_run_time: Duration) -> Self {
        Self { min_run_time, ..self }
    }

    /// Sets how long an attempt may take while too few of its peers have succeeded. Only this gets
    /// a lone task a copy. Default: any time.
    #[must_use]
    pub fn with_threshold(self, threshold: Duration) -> Self {
        Self { threshold, ..self }
    }

    /// Caps the copies that are running or waiting, as a percentage of the peak number of running
    /// tasks. The peak is reset whenever no task runs. Ten copies are always allowed. Default: 10.
    #[must_use]
    pub fn with_max_copies_percent(self, max_copies_percent: u32) -> Self {
        Self { max_copies_percent, ..self }
    }

    /// Sets how many copies of one task may run at once. Default: 2, since a copy can land on a
    /// slow host too.
    #[must_use]
    pub fn with_max_copies_per_task(self, max_copies_per_task: u32) -> Self {
        Self { max_copies_per_task, ..self }
    }
}
