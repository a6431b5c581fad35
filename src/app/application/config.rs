//! An application's settings.

use crate::allocator::{AllocatorConfig, Policies};
use crate::app::MasterConfig;
use crate::failure::{DefaultFailureTracker, FailureConfig};
use crate::model::{Error, Profile, Set};
use crate::request::{DefaultRequestBuilder, RequestConfig};
use crate::task::{ScalingConfig, TaskConfig};

/// The settings of an [`Application`](super::Application) and of the layers in it.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct ApplicationConfig {
    pub(in crate::app) workers: Vec<Workers>,
    pub(in crate::app) commands: bool,
    pub(in crate::app) fail_fast: bool,
    pub(in crate::app) master: MasterConfig,
    pub(in crate::app) allocator: AllocatorConfig,
    requests: RequestConfig,
    failures: FailureConfig,
    tasks: TaskConfig,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub(in crate::app) struct Workers {
    pub(in crate::app) profile: Profile,
    pub(in crate::app) scaling: ScalingConfig,
}

impl ApplicationConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kind of worker, and says how their number follows the backlog. If none is added, the
    /// default profile is used with the default scaling.
    ///
    /// A worker runs one task at a time, whatever its cores, unless the profile sets its
    /// [slots](Profile::with_slots). Its container is larger than the profile's memory by the
    /// [overhead](Profile::overhead).
    #[must_use]
    pub fn with_workers(mut self, profile: Profile, scaling: ScalingConfig) -> Self {
        self.workers.push(Workers { profile, scaling });
        self
    }

    /// Says that the work is [commands](super::Application::submit_command), so that no worker is
    /// kept warm: minimums do not apply, and a container that is left over from before a restart
    /// and has no task is stopped. Any application can run both commands and worker tasks. Default:
    /// off.
    #[must_use]
    pub fn with_commands(self, commands: bool) -> Self {
        Self { commands, ..self }
    }

    /// Fails the application as soon as one task has failed for good. Default: off, and the other
    /// tasks run to their ends first.
    #[must_use]
    pub fn with_fail_fast(self, fail_fast: bool) -> Self {
        Self { fail_fast, ..self }
    }

    /// Sets the registration, heartbeats and other settings of the master.
    #[must_use]
    pub fn with_master(self, master: MasterConfig) -> Self {
        Self { master, ..self }
    }

    /// Sets the settings of the default allocator. A caller's own allocator ignores them.
    #[must_use]
    pub fn with_allocator(self, allocator: AllocatorConfig) -> Self {
        Self { allocator, ..self }
    }

    /// Sets the cap on pending asks and the patience of the default allocator. A caller's own
    /// allocator ignores them.
    #[must_use]
    pub fn with_requests(self, requests: RequestConfig) -> Self {
        Self { requests, ..self }
    }

    /// Sets the budget, back-off and blacklist of the default allocator. A caller's own allocator
    /// ignores them.
    #[must_use]
    pub fn with_failures(self, failures: FailureConfig) -> Self {
        Self { failures, ..self }
    }

    /// Sets the attempts, locality waits and other settings of the tasks.
    #[must_use]
    pub fn with_tasks(self, tasks: TaskConfig) -> Self {
        Self { tasks, ..self }
    }

    /// Each profile with its scaling, or the default ones if none is listed.
    pub(in crate::app) fn checked_workers(&self) -> Result<Vec<Workers>, Error> {
        let mut seen = Set::default();
        if let Some(again) = self.workers.iter().find(|it| !seen.insert(it.profile.id())) {
            return Err(Error::conflict(
                "profile",
                again.profile.id(),
                "is given twice; set an id on each",
            ));
        }
        Ok(if self.workers.is_empty() { vec![Workers::default()] } else { self.workers.clone() })
    }

    pub(in crate::app) fn policies(&self) -> Result<Policies, Error> {
        let tracker = DefaultFailureTracker::new(self.failures.clone())?;
        let builder = DefaultRequestBuilder::new(self.requests.clone());
        Ok(Policies::default().with_request_builder(builder).with_failure_tracker(tracker))
    }

    pub(in crate::app) fn task_config(&self) -> Result<TaskConfig, Error> {
        self.tasks.check().map(|()| self.tasks.clone())
    }
}
