//! Follows a submitted application to its end.

use std::collections::VecDeque;
use std::time::Duration;

use super::ApplicationReport;
use crate::model::Time;
use crate::model::message::{FinalReport, TransportError};

const MAX_CHANGES: usize = 64;
const LEAST_INTERVAL: Duration = Duration::from_millis(1);

/// The settings of a [`Monitor`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct MonitorConfig {
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    interval: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    patience: Duration,
}

impl Default for MonitorConfig {
    fn default() -> Self {
        Self { interval: Duration::from_secs(1), patience: Duration::from_secs(15 * 60) }
    }
}

impl MonitorConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the time between requests for a report, of at least 1 ms. Default: 1 s. A shorter one
    /// sees the end sooner, and loads the manager more.
    #[must_use]
    pub fn with_interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Sets how long requests may go without a report before the monitor gives up. Default: 15 min.
    /// It should outlast a restart of the manager.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }
}

/// Says when to ask for a report, and turns the reports into changes and one final result.
///
/// ```
/// use wharfinger::app::{ApplicationReport, ApplicationState::*, Monitor};
/// use wharfinger::message::FinalStatus;
///
/// let mut manager = [Accepted, Accepted, Running, Finished].map(ApplicationReport::new).into_iter();
/// let mut monitor = Monitor::default();
/// while let Some(now) = monitor.poll_timeout() {
///     if monitor.poll_request(now) {
///         monitor.handle_report(now, manager.next().unwrap());
///     }
///     while let Some(report) = monitor.poll_change() {
///         println!("{now}: {report}");
///     }
/// }
/// // The master never said that it had succeeded.
/// assert_eq!(monitor.result().unwrap().unwrap().status(), FinalStatus::Failed);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    config: MonitorConfig,
    now: Time,
    next_request: Time,
    /// Set by the first request or error since the latest report.
    give_up_at: Option<Time>,
    last_error: Option<TransportError>,
    latest: Option<ApplicationReport>,
    changes: VecDeque<ApplicationReport>,
    result: Option<Result<FinalReport, TransportError>>,
}

impl Monitor {
    /// A monitor whose first request is due at once.
    pub fn new(config: MonitorConfig) -> Self {
        Self { config, ..Self::default() }
    }

    /// Takes a report. Those of an earlier attempt, and all after the result, are ignored.
    pub fn handle_report(&mut self, now: Time, report: ApplicationReport) {
        self.now.advance(now);
        if self.result.is_some() {
            return;
        }
        (self.give_up_at, self.last_error) = (None, None);
        self.result = report.result().map(Ok);
        let latest = self.latest.as_ref().map(|latest| (latest.attempt(), latest.state()));
        // A manager that has restarted may know how an application ended, and not in which attempt.
        if self.result.is_none() && latest.is_some_and(|(attempt, _)| report.attempt() < attempt) {
            return;
        }
        if latest != Some((report.attempt(), report.state())) {
            self.changes.truncate(MAX_CHANGES - 1);
            self.changes.push_front(report.clone());
        }
        self.latest = Some(report);
    }

    /// Takes a request's failure. A fatal one, such as "no such application", ends the monitor.
    pub fn handle_error(&mut self, now: Time, error: TransportError) {
        if error.is_fatal() {
            self.result.get_or_insert(Err(error));
        } else {
            self.last_error = Some(error);
            self.await_report(now);
        }
    }

    /// Whether to ask the manager for a report now.
    pub fn poll_request(&mut self, now: Time) -> bool {
        let now = self.now.advance(now);
        let due = now >= self.next_request;
        if due || self.give_up_at.is_some() {
            self.await_report(now);
        }
        if due {
            self.next_request = now + self.config.interval.max(LEAST_INTERVAL);
        }
        due && self.result.is_none()
    }

    fn await_report(&mut self, now: Time) {
        let now = self.now.advance(now);
        let patience = self.config.patience;
        if now >= *self.give_up_at.get_or_insert(now + patience.max(LEAST_INTERVAL)) {
            let cause = self.last_error.as_ref().map(|error| format!(": {error}"));
            let cause = cause.unwrap_or_default();
            let why = format!("no report for {patience:?}; the application may still run{cause}");
            self.result.get_or_insert(Err(TransportError::fatal(why)));
        }
    }

    /// The next report whose state or attempt was new. The latest 64 are kept.
    pub fn poll_change(&mut self) -> Option<ApplicationReport> {
        self.changes.pop_back()
    }

    /// When to call [`poll_request`](Self::poll_request) next. It is `None` once there is a result.
    pub fn poll_timeout(&self) -> Option<Time> {
        let next = self.next_request.min(self.give_up_at.unwrap_or(Time::MAX));
        self.result.is_none().then_some(next.max(self.now))
    }

    /// The latest report.
    pub fn report(&self) -> Option<&ApplicationReport> {
        self.latest.as_ref()
    }

    /// How the application ended, or why that could not be learnt. Once there, it never changes.
    pub fn result(&self) -> Option<Result<&FinalReport, &TransportError>> {
        self.result.as_ref().map(Result::as_ref)
    }
}
