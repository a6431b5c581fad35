//! The one error of the library.

use std::fmt::{Debug, Display};

use super::clip;

/// An input that was refused. Its message names the value and the rule, and nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorKind, String)>);

/// The sort of rule that an input broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The value is malformed or out of range.
    Invalid,
    /// The value is past a documented limit.
    TooLarge,
    /// The value names something that was never declared.
    Unknown,
    /// The value contradicts an earlier one, or the present state.
    Conflict,
    /// Stored data is damaged, too new, or was saved with other policies.
    Stored,
    /// This implementation does not offer the operation.
    Unsupported,
}

impl Error {
    /// An error for a caller's own policy or allocator to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// The sort of rule that was broken.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Reads as: what `value` rule.
    #[cold]
    pub(crate) fn of(kind: ErrorKind, what: &str, value: impl Display, rule: impl Display) -> Self {
        let value = value.to_string();
        let shown = clip(&value, 80);
        let more = if shown.len() < value.len() { "..." } else { "" };
        Self::new(kind, format!("{what} `{shown}{more}` {rule}"))
    }

    pub(crate) fn invalid(what: &str, value: impl Display, rule: impl Display) -> Self {
        Self::of(ErrorKind::Invalid, what, value, rule)
    }

    pub(crate) fn too_large(what: &str, value: impl Display, limit: impl Display) -> Self {
        let rule = format_args!("is past the limit of {limit}");
        Self::of(ErrorKind::TooLarge, what, value, rule)
    }

    pub(crate) fn unknown(what: &str, value: impl Display) -> Self {
        Self::of(ErrorKind::Unknown, what, value, "is not known")
    }

    pub(crate) fn conflict(what: &str, value: impl Display, rule: impl Display) -> Self {
        Self::of(ErrorKind::Conflict, what, value, rule)
    }

    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::new(ErrorKind::Stored, format!("the stored data is damaged: {cause}"))
    }
}

/// For audits: checks that a count which is `kept` up to date equals the one just `counted`.
pub(crate) fn agree<T: PartialEq + Debug>(what: &str, kept: T, counted: T) -> Result<(), Error> {
    if kept == counted {
        return Ok(());
    }
    let message = format!("the books disagree on {what}: kept {kept:?}, counted {counted:?}");
    Err(Error::new(ErrorKind::Conflict, message))
}
