//! Settings of the bundled request builder.

use std::time::Duration;

/// Settings of a [`DefaultRequestBuilder`](super::DefaultRequestBuilder).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct RequestConfig {
    max_pending: Option<u32>,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    patience: Duration,
}

impl Default for RequestConfig {
    fn default() -> Self {
        Self { max_pending: None, patience: Duration::from_secs(3) }
    }
}

impl RequestConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caps the containers that are asked for at one time, and shares the cap equally between the
    /// profiles. If more profiles are short than the cap, they take turns that last from 10 s to
    /// 10 min. It spares a busy manager and slows a large ramp-up. A cap of 0 counts as 1. Default:
    /// no cap.
    #[must_use]
    pub fn with_max_pending(self, max_pending: u32) -> Self {
        Self { max_pending: Some(max_pending), ..self }
    }

    /// Sets how long a request for one particular host waits before it moves to another replica or
    /// is relaxed. Keep it above the time that the manager takes to serve a host that has room.
    /// With zero, no request ever insists on its host. Default: 3 s.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The cap on containers that are asked for at one time.
    pub(crate) fn max_pending(&self) -> Option<u32> {
        self.max_pending.map(|cap| cap.max(1))
    }

    /// How long a wish waits for its host.
    pub(crate) fn patience(&self) -> Duration {
        self.patience
    }
}
