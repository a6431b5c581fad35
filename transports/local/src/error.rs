//! Why a local cluster or a supervisor could not start.

use std::io;
use std::path::{Path, PathBuf};

/// Why a local cluster or a supervisor could not start, or devices could not be leased.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LocalError {
    /// A file or directory could not be used.
    #[error("cannot use {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The device ledger is damaged or from a newer release. It has been left as it was.
    #[error("cannot read the device ledger {}: {cause}; delete it once no process holds a device", path.display())]
    #[non_exhaustive]
    DamagedLedger {
        /// The ledger.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Other processes hold too many of the devices. A later try may succeed.
    #[error(transparent)]
    DevicesBusy(wharfinger::Error),
    /// A setting is malformed, or can never be met.
    #[error(transparent)]
    Invalid(#[from] wharfinger::Error),
}

/// Names the path in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, LocalError>;
}

impl<T, E: Into<io::Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, LocalError> {
        self.map_err(|cause| LocalError::Io { path: path.to_owned(), cause: cause.into() })
    }
}
