//! The settings of the bundled tracker.

use std::fmt;
use std::time::Duration;

use super::MAX_HOSTS;
use crate::model::{Error, HostName};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The settings of a [`DefaultFailureTracker`](super::DefaultFailureTracker).
///
/// In configuration: `{"max_failures": 10, "window": "30min", "backoff": false, "cap": "25%"}`.
///
/// ```
/// use std::time::Duration;
/// use wharfinger::failure::FailureConfig;
///
/// // A service that never gives up, and avoids a failing host for ten minutes at a time.
/// let ten_minutes = Duration::from_secs(600);
/// let config = FailureConfig::new().without_budget().with_expiry(ten_minutes, ten_minutes);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct FailureConfig {
    pub(super) budget: bool,
    pub(super) max_failures: Option<u32>,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) window: Duration,
    pub(super) backoff: bool,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) first_backoff: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) max_backoff: Duration,
    pub(super) blacklist: bool,
    pub(super) host_failures: u32,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) host_window: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) first_expiry: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) max_expiry: Duration,
    pub(super) cap: Cap,
    pub(super) static_hosts: Vec<HostName>,
}

impl Default for FailureConfig {
    fn default() -> Self {
        Self {
            budget: true,
            max_failures: None,
            window: HOUR,
            backoff: true,
            first_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(60),
            blacklist: true,
            host_failures: 2,
            host_window: DAY,
            first_expiry: HOUR,
            max_expiry: DAY,
            cap: Cap::Share(1, 3),
            static_hosts: Vec::new(),
        }
    }
}

impl FailureConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives up once there have been `max_failures` failures within the window. Default: the larger
    /// of 3 and twice the highest target so far.
    #[must_use]
    pub fn with_budget(self, max_failures: u32) -> Self {
        Self { budget: true, max_failures: Some(max_failures), ..self }
    }

    /// Never gives up, as suits a service. Failures are still counted.
    #[must_use]
    pub fn without_budget(self) -> Self {
        Self { budget: false, ..self }
    }

    /// Sets how long a failure counts against the budget. Default: an hour. With `Duration::MAX` it
    /// counts for ever, so any run that lasts long enough will spend the budget.
    #[must_use]
    pub fn with_window(self, window: Duration) -> Self {
        Self { window, ..self }
    }

    /// Sets the pause after a profile's third failed start in a row, and the most that it doubles
    /// to. Default: 1 s and 1 min. Longer pauses spare the manager, and delay recovery.
    #[must_use]
    pub fn with_backoff(self, first: Duration, max: Duration) -> Self {
        Self { backoff: true, first_backoff: first, max_backoff: max, ..self }
    }

    /// Replaces failed starts at once, however many there are.
    #[must_use]
    pub fn without_backoff(self) -> Self {
        Self { backoff: false, ..self }
    }

    /// Blacklists a host once it has had `host_failures` failures within the host window.
    /// Default: 2. With 1, any crash of the application's own making costs a host.
    #[must_use]
    pub fn with_blacklist(self, host_failures: u32) -> Self {
        Self { blacklist: true, host_failures, ..self }
    }

    /// Blacklists no host for its failures. The static list and the hosts that the caller excludes
    /// still apply.
    #[must_use]
    pub fn without_blacklist(self) -> Self {
        Self { blacklist: false, ..self }
    }

    /// Sets how long a failure counts against its host, and how long after leaving the blacklist a
    /// host is a repeat offender. Default: a day. A shorter one misses hosts that flap slowly.
    #[must_use]
    pub fn with_host_window(self, host_window: Duration) -> Self {
        Self { host_window, ..self }
    }

    /// Sets a host's first stay on the blacklist, and the most that it doubles to for a repeat
    /// offender. Default: an hour and a day. Longer stays leave more repaired hosts idle.
    #[must_use]
    pub fn with_expiry(self, first: Duration, max: Duration) -> Self {
        Self { first_expiry: first, max_expiry: max, ..self }
    }

    /// Lets failures blacklist at most `part` in every `whole` hosts, but at least one host, and
    /// never the last usable one. Default: 1 in 3.
    #[must_use]
    pub fn with_cap(self, part: u32, whole: u32) -> Self {
        Self { cap: Cap::Share(part, whole), ..self }
    }

    /// Lets failures blacklist every host, the last usable one included.
    #[must_use]
    pub fn without_cap(self) -> Self {
        Self { cap: Cap::Off, ..self }
    }

    /// Sets the hosts that are always blacklisted. Default: none.
    #[must_use]
    pub fn with_static_hosts(self, hosts: impl IntoIterator<Item = impl Into<HostName>>) -> Self {
        Self { static_hosts: hosts.into_iter().map(Into::into).collect(), ..self }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let counts =
            [("max_failures", self.max_failures), ("host_failures", Some(self.host_failures))];
        if let Some((name, _)) = counts.iter().find(|(_, count)| *count == Some(0)) {
            return Err(Error::invalid(name, 0, "must be at least 1"));
        }
        let spans = [
            ("window", self.window),
            ("host_window", self.host_window),
            ("first_backoff", self.first_backoff),
            ("first_expiry", self.first_expiry),
        ];
        if let Some((name, _)) = spans.iter().find(|(_, span)| span.is_zero()) {
            return Err(Error::invalid(name, "0s", "must be longer than zero"));
        }
        let ranges = [
            ("backoff", self.first_backoff, self.max_backoff),
            ("expiry", self.first_expiry, self.max_expiry),
        ];
        if let Some((name, first, max)) = ranges.iter().find(|(_, first, max)| first > max) {
            let rule = format_args!("must not be longer than max_{name}, which is {max:?}");
            return Err(Error::invalid(&format!("first_{name}"), format_args!("{first:?}"), rule));
        }
        if matches!(self.cap, Cap::Share(part, whole) if part == 0 || part > whole) {
            return Err(Error::invalid("cap", self.cap, "must be above 0 and at most 1"));
        }
        // Such a name is most likely a list that was not split, and would exclude nothing.
        let is_list =
            |host: &&HostName| host.as_str().contains(|c: char| c == ',' || c.is_whitespace());
        if let Some(host) = self.static_hosts.iter().find(is_list) {
            return Err(Error::invalid(
                "static_hosts",
                host,
                "must be one name, with no space or comma",
            ));
        }
        check_hosts(&self.static_hosts)
    }
}

pub(super) fn check_hosts(hosts: &[HostName]) -> Result<(), Error> {
    if hosts.len() > MAX_HOSTS {
        return Err(Error::too_large("the number of excluded hosts", hosts.len(), MAX_HOSTS));
    }
    hosts.iter().try_for_each(HostName::check)
}

/// The share of the cluster that failures may blacklist. A fraction, since 33% of six is not two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cap {
    Off,
    Share(u32, u32),
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Share(part, whole) => write!(f, "{part}/{whole}"),
        }
    }
}

crate::model::stored::as_text!(Cap, |text| {
    let share = || {
        let percent = text.strip_suffix('%').map(|percent| (percent, "100"));
        let (part, whole) = percent.or_else(|| text.split_once('/'))?;
        Some(Cap::Share(part.trim().parse().ok()?, whole.trim().parse().ok()?))
    };
    let cap = if text == "off" { Some(Cap::Off) } else { share() };
    cap.ok_or_else(|| Error::invalid("cap", text, "must read like `1/3`, `25%` or `off`"))
});
