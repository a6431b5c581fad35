//! The beginning and the end of an application's session with its manager.

use std::fmt;
use std::time::Duration;

/// How a manager hands out containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum View {
    /// It is told counts, and grants containers to launch in (YARN).
    #[default]
    Ask,
    /// It is told to create each worker (Kubernetes, a cloud API). The manager places the worker,
    /// so no `LocalityMatcher` is called.
    Create,
    /// It offers resources, to be accepted or declined (Mesos, workers that pull).
    Offer,
}

/// Where an application can be reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Registration {
    host: String,
    port: u16,
    tracking_url: String,
    #[cfg_attr(feature = "serde", serde(skip))]
    application_id: Option<String>,
}

impl Registration {
    /// An application that listens at `host` and `port`. The default one listens nowhere.
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port, ..Self::default() }
    }

    /// Sets the page that the manager links to.
    #[must_use]
    pub fn with_tracking_url(self, url: impl Into<String>) -> Self {
        Self { tracking_url: url.into(), ..self }
    }

    /// Names the application as the manager did in an earlier [session](Session::application_id).
    /// A master does this by itself, also after a restore.
    #[must_use]
    pub fn with_application_id(self, id: impl Into<String>) -> Self {
        Self { application_id: Some(id.into()), ..self }
    }

    /// The manager's id for the application, if it has given one.
    pub fn application_id(&self) -> Option<&str> {
        self.application_id.as_deref()
    }

    /// The host, which may be empty.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port, or 0.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The page that the manager links to, which may be empty.
    pub fn tracking_url(&self) -> &str {
        &self.tracking_url
    }
}

/// The terms of a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    view: View,
    shares: bool,
    combined_offers: bool,
    /// Boxed, since every event is as large as the largest.
    application_id: Option<Box<str>>,
    expiry: Option<Duration>,
    attempt: u32,
    max_attempts: Option<u32>,
    counts_every_attempt: bool,
}

impl Session {
    /// The first attempt's session with a manager of this `view`.
    pub fn new(view: View) -> Self {
        Self {
            view,
            shares: false,
            combined_offers: false,
            application_id: None,
            expiry: None,
            attempt: 1,
            max_attempts: None,
            counts_every_attempt: true,
        }
    }

    /// Gives the manager's id for the application. Every later registration carries it.
    #[must_use]
    pub fn with_application_id(self, id: impl Into<String>) -> Self {
        Self { application_id: Some(id.into().into()), ..self }
    }

    /// Create view: says whether the manager gives a [share](super::Create::share) of a device.
    /// Default: it does not, and a command that wants one is refused.
    #[must_use]
    pub fn with_shares(self, shares: bool) -> Self {
        Self { shares, ..self }
    }

    /// Offer view: says whether one [accept](super::Request::Accept) may take several offers of a
    /// node, which are then added up. Default: it may not.
    #[must_use]
    pub fn with_combined_offers(self, combined_offers: bool) -> Self {
        Self { combined_offers, ..self }
    }

    /// Says after how much silence the manager gives the application up.
    #[must_use]
    pub fn with_expiry(self, expiry: Duration) -> Self {
        Self { expiry: Some(expiry), ..self }
    }

    /// Says which attempt this is, from 1. Worker ids get an incarnation that is at least this.
    #[must_use]
    pub fn with_attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    /// Says how many attempts the manager will make.
    #[must_use]
    pub fn with_max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts: Some(max_attempts), ..self }
    }

    /// Says whether every attempt counts towards the limit. Default: it does. YARN does not count
    /// one that was preempted or lost its node, so there another may follow any attempt.
    #[must_use]
    pub fn with_counts_every_attempt(self, counts_every_attempt: bool) -> Self {
        Self { counts_every_attempt, ..self }
    }

    /// How the manager hands out containers.
    pub fn view(&self) -> View {
        self.view
    }

    /// The manager's id for the application, if it has one.
    pub fn application_id(&self) -> Option<&str> {
        self.application_id.as_deref()
    }

    /// Whether the manager gives shares of devices.
    pub fn has_shares(&self) -> bool {
        self.shares
    }

    /// Whether one accept may take several offers of a node.
    pub fn combines_offers(&self) -> bool {
        self.combined_offers
    }

    /// After how much silence the manager gives the application up, if it does.
    pub fn expiry(&self) -> Option<Duration> {
        self.expiry
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How many attempts the manager will make, if it is known.
    pub fn max_attempts(&self) -> Option<u32> {
        self.max_attempts
    }

    /// Whether every attempt counts towards the limit.
    pub fn counts_every_attempt(&self) -> bool {
        self.counts_every_attempt
    }
}

/// How an application ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum FinalStatus {
    /// It did its work.
    Succeeded,
    /// It could not.
    Failed,
    /// It was told to stop.
    Killed,
}

impl fmt::Display for FinalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Killed => "killed",
        })
    }
}

/// An application's last word.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct FinalReport {
    status: FinalStatus,
    diagnostics: String,
}

impl FinalReport {
    /// A report of `status`, and why.
    pub fn new(status: FinalStatus, diagnostics: impl Into<String>) -> Self {
        Self { status, diagnostics: diagnostics.into() }
    }

    /// How the application ended.
    pub fn status(&self) -> FinalStatus {
        self.status
    }

    /// Why.
    pub fn diagnostics(&self) -> &str {
        &self.diagnostics
    }
}

impl fmt::Display for FinalReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.diagnostics.as_str() {
            "" => write!(f, "{}", self.status),
            why => write!(f, "{}: {why}", self.status),
        }
    }
}

/// A call to the manager that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TransportError {
    message: String,
    fatal: bool,
}

impl TransportError {
    /// A failure that a later try may not meet.
    pub fn transient(message: impl Into<String>) -> Self {
        Self { message: message.into(), fatal: false }
    }

    /// A failure that no retry will mend.
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { message: message.into(), fatal: true }
    }

    /// Whether no retry will mend it.
    pub fn is_fatal(&self) -> bool {
        self.fatal
    }
}
