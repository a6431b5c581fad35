//! What the manager's exceptions mean for a master.

use crate::error::Error;

pub(super) const NOT_REGISTERED: &str = "ApplicationMasterNotRegisteredException";

pub(super) fn needs_registration(error: &Error) -> bool {
    error.class() == Some(NOT_REGISTERED)
}

pub(super) fn expected_response_id(error: &Error) -> Option<i32> {
    let message = error.to_string();
    let (_, rest) = message.split_once("expect responseId to be ")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Whether the manager refused what a call held, and so applied none of it.
pub(super) fn is_rejection(error: &Error) -> bool {
    const REFUSALS: [&str; 4] = [
        "InvalidResourceRequestException",
        "InvalidLabelResourceRequestException",
        "InvalidContainerReleaseException",
        // The fair scheduler's, in its own spelling.
        "SchedulerInvalidResoureRequestException",
    ];
    // One that was wrapped in a plain `YarnException` is named in the message alone.
    let Error::Remote { class, message } = error else { return false };
    REFUSALS.iter().any(|name| class == name || message.contains(&format!("{name}: ")))
}

pub(super) fn ends_the_attempt(error: &Error) -> bool {
    match error {
        Error::Remote { class, message } => {
            matches!(class.as_str(), "ApplicationAttemptNotFoundException" | "InvalidToken")
                || message.contains("doesn't exist in cache")
        }
        _ => false,
    }
}
