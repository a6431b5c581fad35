//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Why a runner could not start or go on, or why there is nothing to wait for.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The library refused a setting, a task or a snapshot.
    #[error(transparent)]
    Refused(#[from] wharfinger::Error),
    /// The state file or the timeline cannot be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it. Damage has the kind `InvalidData`, and a file that another runner
        /// has open the kind `WouldBlock`.
        cause: Arc<io::Error>,
    },
    /// A thread or a signal handler could not be set up.
    #[error("cannot start the runner: {0}")]
    Start(Arc<io::Error>),
    /// The task or the group, which this names, is neither there nor remembered.
    #[error("{0} is not known")]
    Unknown(String),
    /// The runner was dropped, or has panicked.
    #[error("the runner has gone")]
    Gone,
}

impl Error {
    pub(crate) fn of_file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause: cause.into() }
    }
}
