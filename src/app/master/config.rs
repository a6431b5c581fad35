//! The master's settings.

use std::time::Duration;

use crate::model::Error;
use crate::model::message::Registration;
#[cfg(feature = "serde")]
use crate::model::units::{duration, optional_duration};

/// The settings of an [`ApplicationMaster`](super::ApplicationMaster).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct MasterConfig {
    pub(super) registration: Registration,
    #[cfg_attr(feature = "serde", serde(with = "duration"))]
    pub(super) heartbeat: Duration,
    #[cfg_attr(feature = "serde", serde(with = "duration"))]
    pub(super) quick_heartbeat: Duration,
    #[cfg_attr(feature = "serde", serde(with = "duration"))]
    pub(super) manager_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "duration"))]
    pub(super) release_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "duration"))]
    pub(super) driver_wait: Duration,
    #[cfg_attr(feature = "serde", serde(with = "optional_duration"))]
    pub(super) driver_timeout: Option<Duration>,
    pub(super) ready_percent: u32,
    #[cfg_attr(feature = "serde", serde(with = "duration"))]
    pub(super) ready_timeout: Duration,
    pub(super) max_attempts: Option<u32>,
    pub(super) keep_staging: bool,
}

impl Default for MasterConfig {
    fn default() -> Self {
        Self {
            registration: Registration::default(),
            heartbeat: Duration::from_secs(3),
            quick_heartbeat: Duration::from_millis(200),
            manager_timeout: Duration::from_secs(300),
            release_timeout: Duration::from_secs(5),
            driver_wait: Duration::ZERO,
            driver_timeout: None,
            ready_percent: 80,
            ready_timeout: Duration::from_secs(30),
            max_attempts: None,
            keep_staging: false,
        }
    }
}

impl MasterConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the host, port and tracking URL that the manager shows. Default: none.
    #[must_use]
    pub fn with_registration(self, registration: Registration) -> Self {
        Self { registration, ..self }
    }

    /// Sets the time between heartbeats while nothing is awaited. Default: 3 s. Some managers
    /// report exits only in answer to one. It is never more than half the manager's expiry.
    #[must_use]
    pub fn with_heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat, ..self }
    }

    /// Sets the time from a new ask or release to the next heartbeat, and from a failed call to
    /// its first retry. It doubles each time. Default: 200 ms. Less gets containers sooner, and
    /// loads the manager more.
    #[must_use]
    pub fn with_quick_heartbeat(self, quick_heartbeat: Duration) -> Self {
        Self { quick_heartbeat, ..self }
    }

    /// Sets how long calls may fail or go unanswered before the attempt fails. Default: 5 min.
    /// It should outlast a restart of the manager.
    #[must_use]
    pub fn with_manager_timeout(self, manager_timeout: Duration) -> Self {
        Self { manager_timeout, ..self }
    }

    /// Sets how long a finish waits for its containers to end before it goes out. Default: 5 s. The
    /// manager then kills those that are left.
    #[must_use]
    pub fn with_release_timeout(self, release_timeout: Duration) -> Self {
        Self { release_timeout, ..self }
    }

    /// Holds back all asks for up to this long, until
    /// [`driver_alive`](super::ApplicationMaster::driver_alive) says that the preferences are in.
    /// That call comes from the application's driver process, not from a `transport::Driver`.
    /// Default: no wait. Waiting starts later and places better.
    #[must_use]
    pub fn with_driver_wait(self, driver_wait: Duration) -> Self {
        Self { driver_wait, ..self }
    }

    /// Fails the application when [`driver_alive`](super::ApplicationMaster::driver_alive) has not
    /// been called for this long, for a master whose driver process runs elsewhere. Default: never.
    #[must_use]
    pub fn with_driver_timeout(self, driver_timeout: Duration) -> Self {
        Self { driver_timeout: Some(driver_timeout), ..self }
    }

    /// Sets the share of the target that must run for the master to be ready. Default: 80.
    /// More spreads the first work better, and starts it later.
    #[must_use]
    pub fn with_ready_percent(self, ready_percent: u32) -> Self {
        Self { ready_percent, ..self }
    }

    /// Sets how long after its first chance to ask the master is ready anyway. Default: 30 s.
    #[must_use]
    pub fn with_ready_timeout(self, ready_timeout: Duration) -> Self {
        Self { ready_timeout, ..self }
    }

    /// Says how many attempts were submitted. The lower of this and the manager's own limit
    /// counts. Default: not known, and with neither no attempt is taken for the last.
    #[must_use]
    pub fn with_max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts: Some(max_attempts), ..self }
    }

    /// Keeps the staging area whatever happens, for debugging. Default: off.
    #[must_use]
    pub fn with_keep_staging(self, keep_staging: bool) -> Self {
        Self { keep_staging, ..self }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let waits = [
            ("heartbeat", Some(self.heartbeat)),
            ("quick_heartbeat", Some(self.quick_heartbeat)),
            ("manager_timeout", Some(self.manager_timeout)),
            ("driver_timeout", self.driver_timeout),
        ];
        if let Some((name, _)) = waits.iter().find(|(_, wait)| *wait == Some(Duration::ZERO)) {
            return Err(Error::invalid(name, "0s", "must be longer than zero"));
        }
        if self.ready_percent > 100 {
            return Err(Error::invalid("ready_percent", self.ready_percent, "must be at most 100"));
        }
        if self.max_attempts == Some(0) {
            return Err(Error::invalid("max_attempts", 0, "must be at least 1"));
        }
        Ok(())
    }
}
