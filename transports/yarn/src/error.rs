use std::io;
use std::path::{Path, PathBuf};

use wharfinger::app::SubmissionError;
use wharfinger::message::TransportError;

/// The result of this crate's fallible calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. No error holds a token.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Hadoop's configuration, or a container's environment, is missing or wrong.
    #[error("{0}")]
    Config(String),

    /// A value cannot be expressed to YARN. The message names it and the rule.
    #[error("{0}")]
    Invalid(String),

    /// The cluster needs something that this crate does not implement, or was built without.
    #[error("{0} is not supported by wharfinger-yarn")]
    Unsupported(String),

    /// There is no valid Kerberos ticket, a server is not who it must be, or it offers less
    /// protection than the configuration asks for.
    #[error("{0}")]
    Security(String),

    /// A daemon could not be reached, so the call had no effect.
    #[error("cannot reach {address}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// The daemon's `host:port`.
        address: String,
        /// Why not.
        cause: io::Error,
    },

    /// A call was sent and no usable reply came in time. It may have taken effect.
    #[error("no reply from {address}: {cause}")]
    #[non_exhaustive]
    NoReply {
        /// The daemon's `host:port`.
        address: String,
        /// Why not.
        cause: io::Error,
    },

    /// A daemon answered with a Java exception.
    #[error("{class}: {message}")]
    #[non_exhaustive]
    Remote {
        /// The exception's simple name, such as `ApplicationNotFoundException`.
        class: String,
        /// Its message, without the stack trace.
        message: String,
    },

    /// Bytes that should be in one of Hadoop's formats are not.
    #[error("malformed {0}")]
    Malformed(String),

    /// A local file could not be read or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or directory.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },

    /// A [`Staging`](crate::Staging) failed, or the system refused a thread.
    #[error(transparent)]
    Io(io::Error),

    /// An application did not get as far as it was waited for.
    #[error("{0}")]
    Application(String),

    /// A submission did not pass its check.
    #[error(transparent)]
    Submission(#[from] SubmissionError),

    /// The core refused a value.
    #[error(transparent)]
    Core(#[from] wharfinger::Error),
}

impl Error {
    /// Keeps what a person needs of a Java exception.
    pub(crate) fn remote(class: &str, text: &str) -> Self {
        let message = text.split("\n\tat ").next().unwrap_or(text);
        Self::Remote {
            class: class.rsplit(['.', '$']).next().unwrap_or(class).to_owned(),
            message: message.trim().to_owned(),
        }
    }

    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }

    /// A staging of this crate's passes its errors through the trait's `io::Error`.
    pub(crate) fn from_staging(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }

    pub(crate) fn for_core(&self) -> TransportError {
        let classify =
            if self.is_transient() { TransportError::transient } else { TransportError::fatal };
        classify(self.to_string())
    }

    /// The simple name of the daemon's exception, if this is one.
    pub(crate) fn class(&self) -> Option<&str> {
        match self {
            Self::Remote { class, .. } => Some(class),
            _ => None,
        }
    }

    /// Whether the same call may succeed later, or at another of the manager's addresses.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::NoReply { .. })
            || matches!(self.class(), Some("StandbyException" | "RetriableException"))
    }
}
