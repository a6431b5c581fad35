//! How a container ended.

use std::fmt;
use std::sync::Arc;

use super::clip;

const MAX_DIAGNOSTICS: usize = 4096;

/// Why a container ended, in terms that fit every manager. Transports classify; a
/// [`FailureTracker`](crate::failure::FailureTracker) decides whose fault it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum ExitCause {
    /// The process ended with success.
    Succeeded,
    /// The process failed or was killed by a signal, or the code is not a known one.
    ///
    /// If the worker was running a single task, this costs that task an attempt.
    Failed,
    /// The container passed its limit of memory, disk or logs.
    LimitExceeded,
    /// The node could not start the container, or did not in time.
    LaunchFailed,
    /// No node could start this launch spec: a bad image, say.
    BadLaunchSpec,
    /// The worker's heartbeats stopped.
    Unresponsive,
    /// The manager took the container for other work, or to empty its node.
    Preempted,
    /// The application gave the container up.
    Released,
    /// The manager or an operator ended the container, or its grant lapsed.
    Aborted,
    /// The container is gone and nobody knows why.
    Vanished,
    /// The container's node was lost.
    NodeLost,
    /// The node is up but faulty: its disks failed, say.
    NodeFault,
}

impl ExitCause {
    /// Whether it is the doing of what the container ran, as far as one exit can show.
    pub(crate) fn is_the_programs(self) -> bool {
        use ExitCause::{BadLaunchSpec, Failed, LaunchFailed, LimitExceeded, Succeeded};
        matches!(self, Succeeded | Failed | LimitExceeded | LaunchFailed | BadLaunchSpec)
    }
}

impl fmt::Display for ExitCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::LimitExceeded => "exceeded a limit",
            Self::LaunchFailed => "failed to launch",
            Self::BadLaunchSpec => "has a launch spec that cannot run",
            Self::Unresponsive => "stopped responding",
            Self::Preempted => "was preempted",
            Self::Released => "was released",
            Self::Aborted => "was aborted",
            Self::Vanished => "vanished",
            Self::NodeLost => "lost its node",
            Self::NodeFault => "hit a node fault",
        })
    }
}

/// A container's end: a cause, and the manager's own code and words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Exit {
    cause: ExitCause,
    code: Option<i32>,
    diagnostics: Option<Arc<str>>,
}

impl Exit {
    /// An exit with no code.
    pub fn new(cause: ExitCause) -> Self {
        Self { cause, code: None, diagnostics: None }
    }

    /// The exit of a process, which succeeded if `code` is 0 and failed otherwise.
    pub fn from_code(code: i32) -> Self {
        Self::new(if code == 0 { ExitCause::Succeeded } else { ExitCause::Failed }).with_code(code)
    }

    /// Keeps the raw code.
    #[must_use]
    pub fn with_code(self, code: i32) -> Self {
        Self { code: Some(code), ..self }
    }

    /// Keeps the first 4 KiB of the manager's explanation.
    #[must_use]
    pub fn with_diagnostics(self, diagnostics: impl AsRef<str>) -> Self {
        let kept = clip(diagnostics.as_ref().trim(), MAX_DIAGNOSTICS);
        Self { diagnostics: (!kept.is_empty()).then(|| kept.into()), ..self }
    }

    /// Why the container ended.
    pub fn cause(&self) -> ExitCause {
        self.cause
    }

    /// The raw code, if there was one.
    pub fn code(&self) -> Option<i32> {
        self.code
    }

    /// The manager's explanation, which may be empty.
    pub fn diagnostics(&self) -> &str {
        self.diagnostics.as_deref().unwrap_or_default()
    }

    /// The same code and words under another cause.
    pub(crate) fn with_cause(self, cause: ExitCause) -> Self {
        Self { cause, ..self }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        self.code.iter().try_for_each(|code| write!(f, " (code {code})"))?;
        self.diagnostics.iter().try_for_each(|text| write!(f, ": {text}"))
    }
}
