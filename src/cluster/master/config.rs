//! The job master's settings and policies.

use std::fmt;
use std::time::Duration;

use super::JobSpec;
use crate::cluster::scheduler::Rules;
use crate::cluster::{Placement, PlacementKind, PreemptionConfig};
use crate::failure::{DefaultFailureTracker, FailureConfig, FailureTracker};
use crate::model::Error;
use crate::share::QueueSpec;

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
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) driver_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    starving_after: Duration,
    pub(super) placement: PlacementKind,
    topology: Vec<String>,
    preemption: PreemptionConfig,
    queues: Vec<QueueSpec>,
}

impl Default for JobMasterConfig {
    fn default() -> Self {
        let Rules { queues, preemption, reserve_after, starving_after, topology } =
            Rules::default();
        Self {
            node_timeout: MINUTE,
            launch_timeout: 5 * MINUTE,
            kill_timeout: MINUTE,
            reserve_after,
            history: 200,
            failures: FailureConfig::default(),
            driver_timeout: 2 * MINUTE,
            starving_after,
            placement: PlacementKind::default(),
            topology,
            preemption,
            queues,
        }
    }
}

impl JobMasterConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long a node may be silent. Default: 1 minute. A shorter time replaces a dead node's
    /// executors sooner, and more often mistakes a pause for a death.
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

    /// Sets how long later jobs may overtake a waiting one. After that it reserves the nodes
    /// that it needs, and later jobs use those only if they end in time. Default: 5 minutes. A
    /// longer time keeps the cluster fuller, and large jobs waiting.
    #[must_use]
    pub fn with_reserve_after(self, reserve_after: Duration) -> Self {
        Self { reserve_after, ..self }
    }

    /// Sets how long a job waits before it goes ahead of all others of its priority, whatever its
    /// queue's order and share. Default: 48 hours. A shorter time lowers the longest wait, and
    /// raises the mean.
    #[must_use]
    pub fn with_starving_after(self, starving_after: Duration) -> Self {
        Self { starving_after, ..self }
    }

    /// Sets how long a job's driver process that has been heard from may be silent before its job
    /// ends. Another may attach in that time. Default: 2 minutes.
    #[must_use]
    pub fn with_driver_timeout(self, driver_timeout: Duration) -> Self {
        Self { driver_timeout, ..self }
    }

    /// Sets the queues. Default: only [`QueueSpec::DEFAULT`], with no guarantee and no limit.
    #[must_use]
    pub fn with_queues(self, queues: impl IntoIterator<Item = QueueSpec>) -> Self {
        Self { queues: queues.into_iter().collect(), ..self }
    }

    /// Sets when jobs are evicted. Default: never.
    #[must_use]
    pub fn with_preemption(self, preemption: PreemptionConfig) -> Self {
        Self { preemption, ..self }
    }

    /// Sets the levels of the topology, widest first, and at most 8. Default: `rack`, `host`.
    ///
    /// A node is in the domain that its label `level=name` gives, as in `zone=west`. Without such a
    /// label, `rack` and `host` are the node's own.
    #[must_use]
    pub fn with_topology(self, levels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { topology: levels.into_iter().map(Into::into).collect(), ..self }
    }

    /// Names where executors go, unless the policies have a placement of their own. Default: spread.
    #[must_use]
    pub fn with_placement(self, placement: PlacementKind) -> Self {
        Self { placement, ..self }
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

    pub(super) fn rules(&self) -> Rules {
        let Self { queues, preemption, reserve_after, starving_after, topology, .. } = self.clone();
        Rules { queues, preemption, reserve_after, starving_after, topology }
    }

    /// Checks all but the rules, and returns the tracker that each job starts with.
    pub(super) fn check(&self) -> Result<DefaultFailureTracker, Error> {
        let timeouts = [
            ("node timeout", self.node_timeout),
            ("launch timeout", self.launch_timeout),
            ("driver timeout", self.driver_timeout),
        ];
        match timeouts.into_iter().find(|(_, timeout)| timeout.is_zero()) {
            Some((what, _)) => Err(Error::invalid(what, "0s", "must be above zero")),
            None => DefaultFailureTracker::new(self.failures.clone()),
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
#[derive(Debug, Default)]
pub struct JobPolicies {
    pub(super) placement: Option<Box<dyn Placement + Send + Sync>>,
    pub(super) trackers: Option<Trackers>,
}

impl JobPolicies {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets where executors go. Default: what the master's settings name.
    #[must_use]
    pub fn with_placement(self, placement: impl Placement + Send + Sync + 'static) -> Self {
        Self { placement: Some(Box::new(placement)), ..self }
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
}
