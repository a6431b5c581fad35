//! What a manager says about a submitted application.

use std::fmt;

use crate::model::message::{FinalReport, FinalStatus};

/// Where an application is in its life, as its manager sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ApplicationState {
    /// The manager has it, and has not queued it yet.
    Submitted,
    /// It waits for its master to start. It may return here between attempts.
    Accepted,
    /// Its master has registered.
    Running,
    /// Its master ended it. That alone does not mean that it succeeded.
    Finished,
    /// The manager gave it up.
    Failed,
    /// Somebody killed it.
    Killed,
}

impl fmt::Display for ApplicationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Submitted => "submitted",
            Self::Accepted => "accepted",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Killed => "killed",
        })
    }
}

/// One answer of the manager to "how is this application doing?".
#[derive(Clone, Debug, PartialEq)]
pub struct ApplicationReport {
    state: ApplicationState,
    attempt: u32,
    progress: f32,
    final_status: Option<FinalStatus>,
    diagnostics: String,
    tracking_url: String,
}

impl ApplicationReport {
    /// A report of the first attempt in `state`.
    pub fn new(state: ApplicationState) -> Self {
        let (diagnostics, tracking_url) = Default::default();
        Self { state, attempt: 1, progress: 0.0, final_status: None, diagnostics, tracking_url }
    }

    /// Says which attempt this is, from 1.
    #[must_use]
    pub fn with_attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    /// Sets the progress, which is brought within 0 to 1.
    #[must_use]
    pub fn with_progress(self, progress: f32) -> Self {
        Self { progress: if progress.is_nan() { 0.0 } else { progress.clamp(0.0, 1.0) }, ..self }
    }

    /// Sets the status that the master gave when it finished.
    #[must_use]
    pub fn with_final_status(self, status: FinalStatus) -> Self {
        Self { final_status: Some(status), ..self }
    }

    /// Sets the manager's or the master's explanation.
    #[must_use]
    pub fn with_diagnostics(self, diagnostics: impl AsRef<str>) -> Self {
        Self { diagnostics: diagnostics.as_ref().trim().to_owned(), ..self }
    }

    /// Sets the application's page.
    #[must_use]
    pub fn with_tracking_url(self, url: impl Into<String>) -> Self {
        Self { tracking_url: url.into(), ..self }
    }

    /// The state.
    pub fn state(&self) -> ApplicationState {
        self.state
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The progress, within 0 to 1.
    pub fn progress(&self) -> f32 {
        self.progress
    }

    /// The explanation, which may be empty.
    pub fn diagnostics(&self) -> &str {
        &self.diagnostics
    }

    /// The application's page, which may be empty.
    pub fn tracking_url(&self) -> &str {
        &self.tracking_url
    }

    /// How the application ended, if it has. It succeeded only if its manager and its master both
    /// say so.
    pub fn result(&self) -> Option<FinalReport> {
        use ApplicationState::*;
        let status = match (self.state, self.final_status) {
            (Submitted | Accepted | Running, _) => return None,
            (Finished, Some(status)) => status,
            (Finished, None) if self.diagnostics.is_empty() => {
                let why = "the master finished without giving a status";
                return Some(FinalReport::new(FinalStatus::Failed, why));
            }
            (Finished | Failed, _) => FinalStatus::Failed,
            (Killed, _) => FinalStatus::Killed,
        };
        Some(FinalReport::new(status, &self.diagnostics))
    }
}

impl fmt::Display for ApplicationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(result) = self.result() {
            return write!(f, "{result}");
        }
        write!(f, "{} (attempt {}, {:.0}%)", self.state, self.attempt, self.progress * 100.0)?;
        if self.diagnostics.is_empty() { Ok(()) } else { write!(f, ": {}", self.diagnostics) }
    }
}
