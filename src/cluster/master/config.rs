//! The job master's settings and policies.

use std::fmt;
use std::time::Duration;

use super::JobSpec;
use crate::cluster::{Placement, Spread};
use crate::failure::{DefaultFailureTracker, FailureConfig, FailureTracker};
use crate::model::Error;

const MINUTE: Duration = Duration::from_secs(60);

/// The settings of a [`JobMaster`](super::JobMaster). `Duration::MAX`, written `never`, turns a
/// timeout off.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct JobMasterConfig {
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) node_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) launch_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) kill_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) reserve_after: Duration,
    pub(super) history: u32,
    pub(super) failures: FailureConfig,
}

impl Default for JobMasterConfig {
    fn default() -> Self {
        Self {
            node_timeout: MINUTE,
            launch_timeout: 5 * MINUTE,
            kill_timeout: MINUTE,
            reserve_after: 5 * MINUTE,
            history: 200,
            failures: FailureConfig::default(),
        }
    }
}

impl JobMasterConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long a node may be silent. Default: 1 minute. A shorter time replaces a dead
    /// node's executors sooner, and takes more pauses for deaths.
    #[must_use]
    pub fn with_node_timeout(self, node_timeout: Duration) -> Self {
        Self { node_timeout, ..self }
    }

    /// Sets how long an executor may take to start before it is killed as a failed launch.
    /// Default: 5 minutes.
    #[must_use]
    pub fn with_launch_timeout(self, launch_timeout: Duration) -> Self {
        Self { launch_timeout, ..self }
    }

    /// Sets how long an unconfirmed kill holds its capacity. Default: 1 minute. A shorter time
    /// risks giving away what a slow process still uses.
    #[must_use]
    pub fn with_kill_timeout(self, kill_timeout: Duration) -> Self {
        Self { kill_timeout, ..self }
    }

    /// Sets how long later jobs may overtake a waiting one. After that they are kept off the
    /// nodes that it could use. Default: 5 minutes. Zero is strict order, and a longer time
    /// keeps the cluster fuller.
    #[must_use]
    pub fn with_reserve_after(self, reserve_after: Duration) -> Self {
        Self { reserve_after, ..self }
    }

    /// Sets how many ended jobs are remembered. Default: 200.
    #[must_use]
    pub fn with_history(self, history: u32) -> Self {
        Self { history, ..self }
    }

    /// Sets the budget, back-off and blacklist that each job gets, unless the policies make
    /// trackers of their own.
    #[must_use]
    pub fn with_failures(self, failures: FailureConfig) -> Self {
        Self { failures, ..self }
    }

    fn check(&self) -> Result<(), Error> {
        let timeouts =
            [("node timeout", self.node_timeout), ("launch timeout", self.launch_timeout)];
        match timeouts.into_iter().find(|(_, timeout)| timeout.is_zero()) {
            Some((what, _)) => Err(Error::invalid(what, "0s", "must be above zero")),
            None => Ok(()),
        }
    }
}

pub(super) type Tracker = Box<dyn FailureTracker + Send + Sync>;

/// Makes each job's failure tracker.
pub(super) struct Trackers(pub(super) Box<dyn Fn(&JobSpec) -> Tracker + Send + Sync>);

impl fmt::Debug for Trackers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trackers").finish_non_exhaustive()
    }
}

/// The replaceable parts of a [`JobMaster`](super::JobMaster).
#[derive(Debug)]
pub struct JobPolicies {
    placement: Box<dyn Placement + Send + Sync>,
    trackers: Option<Trackers>,
}

impl Default for JobPolicies {
    fn default() -> Self {
        Self { placement: Box::new(Spread::new()), trackers: None }
    }
}

impl JobPolicies {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets where executors go. Default: [`Spread`].
    #[must_use]
    pub fn with_placement(self, placement: impl Placement + Send + Sync + 'static) -> Self {
        Self { placement: Box::new(placement), ..self }
    }

    /// Sets what makes each job's failure tracker. Default: a [`DefaultFailureTracker`] with the
    /// master's settings.
    #[must_use]
    pub fn with_failure_trackers(
        self,
        make: impl Fn(&JobSpec) -> Box<dyn FailureTracker + Send + Sync> + Send + Sync + 'static,
    ) -> Self {
        Self { trackers: Some(Trackers(Box::new(make))), ..self }
    }

    /// Checks `config`, and fills in what was left to it.
    pub(super) fn resolve(
        self,
        config: &JobMasterConfig,
    ) -> Result<(Box<dyn Placement + Send + Sync>, Trackers), Error> {
        config.check()?;
        let fresh = DefaultFailureTracker::new(config.failures.clone())?;
        let default = || Trackers(Box::new(move |_| Box::new(fresh.clone())));
        Ok((self.placement, self.trackers.unwrap_or_else(default)))
    }
}
