//! Waiting out a restart or a fail-over.

use std::thread;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Makes `call` until it gets an answer, or `patience` has run out. It must be safe to repeat.
pub(crate) fn persist<T>(patience: Duration, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    let (start, mut pause, mut failure) = (Instant::now(), FIRST_PAUSE, None);
    loop {
        let error = match call() {
            Err(error) if error.is_transient() => error,
            answered => return answered,
        };
        let left = patience.saturating_sub(start.elapsed());
        if left.is_zero() {
            return Err(weightier(failure, error));
        }
        if failure.is_none() {
            tracing::warn!(%error, "trying again, for up to {patience:?}");
        }
        failure = Some(weightier(failure, error));
        thread::sleep(pause.min(left));
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Which of two errors to report. That a call may have taken effect matters more than a later
/// refusal.
pub(super) fn weightier(earlier: Option<Error>, later: Error) -> Error {
    earlier.filter(|error| matches!(error, Error::NoReply { .. })).unwrap_or(later)
}
