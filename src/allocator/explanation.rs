//! Why a profile's workers are not all running.

use std::fmt;

use super::Counts;
use crate::model::{Exit, ProfileId, Time};

/// What a profile waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Wait {
    /// Nothing: the target is met.
    Nothing,
    /// Every missing worker has its container, and is starting.
    Starting,
    /// The manager has yet to find room.
    Busy,
    /// Starts keep failing, so nothing more is asked for until this time.
    BackingOff(Time),
    /// The asks accept only the preferred hosts, until this time or, with `None`, for good.
    Locality(Option<Time>),
    /// Every host that would do is blacklisted.
    Blacklisted,
    /// A cap on cores or on pending asks holds it back.
    Capped,
    /// The manager cannot be reached, or the application is not registered.
    Manager,
    /// The cluster can never give such a container.
    Impossible,
    /// The allocator has shut down.
    Stopped,
}

/// One profile's state, as a value and, through `Display`, as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Explanation {
    profile: ProfileId,
    counts: Counts,
    wait: Wait,
    detail: String,
    last_exit: Option<Exit>,
}

impl Explanation {
    /// An explanation with no details.
    pub fn new(profile: ProfileId, counts: Counts, wait: Wait) -> Self {
        Self { profile, counts, wait, detail: String::new(), last_exit: None }
    }

    /// Adds the reason in words, such as the manager's.
    #[must_use]
    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    /// Adds the last end that the application did not ask for.
    #[must_use]
    pub fn with_last_exit(self, last_exit: Option<Exit>) -> Self {
        Self { last_exit, ..self }
    }

    /// The profile.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// How many of its workers are in each state.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// What it waits for.
    pub fn wait(&self) -> Wait {
        self.wait
    }

    /// The reason in words, which may be empty.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// The last end that was neither a success nor asked for.
    pub fn last_exit(&self) -> Option<&Exit> {
        self.last_exit.as_ref()
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("the target is met"),
            Self::Starting => f.write_str("the rest are starting"),
            Self::Busy => f.write_str("waiting for the cluster to have room"),
            Self::BackingOff(until) => write!(f, "backing off until {until}"),
            Self::Locality(None) => f.write_str("waiting for the preferred hosts"),
            Self::Locality(Some(until)) => {
                write!(f, "waiting for the preferred hosts until {until}")
            }
            Self::Blacklisted => f.write_str("every host that would do is blacklisted"),
            Self::Capped => f.write_str("held back by a cap"),
            Self::Manager => f.write_str("waiting for the resource manager"),
            Self::Impossible => f.write_str("it can never be served"),
            Self::Stopped => f.write_str("the allocator has shut down"),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counts { target, pending, starting, running, .. } = self.counts;
        write!(
            f,
            "profile {}: {running} of {target} running, {starting} starting, ",
            self.profile
        )?;
        write!(f, "{pending} pending; {}", self.wait)?;
        if !self.detail.is_empty() {
            write!(f, " ({})", self.detail)?;
        }
        match &self.last_exit {
            Some(exit) if self.wait != Wait::Nothing => {
                write!(f, "; the last worker to end {exit}")
            }
            _ => Ok(()),
        }
    }
}
