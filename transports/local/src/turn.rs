//! Workers start one at a time, and a start that meets a shortage is tried again.

use std::fmt::Display;
use std::io;

use parking_lot::Mutex;
use rustix::io::Errno;
use wharfinger::{Exit, ExitCause};

/// Shows that no other thread is starting a process for this crate.
///
/// macOS makes a pipe or socket first and marks it close-on-exec afterwards, so a process that
/// starts in between would keep it open. And starts that each held a few of the last descriptors
/// would fail one another.
pub(crate) struct Turn(());

impl Turn {
    pub(crate) fn with<T>(act: impl FnOnce(&Self) -> T) -> T {
        static TURNS: Mutex<()> = Mutex::new(());
        let _held = TURNS.lock();
        act(&Self(()))
    }
}

/// Why a step of a start did not succeed.
pub(crate) enum Setback {
    /// A later try may.
    Passing(String),
    Lasting(Exit),
}

impl Setback {
    /// `what` failed with `error`. Unless that is a shortage, the start ends with `cause`.
    pub(crate) fn new(cause: ExitCause, what: impl Display, error: &io::Error) -> Self {
        let why = format!("{what}: {error}");
        match is_shortage(error) {
            true => Self::Passing(why),
            false => Self::Lasting(Exit::new(cause).with_diagnostics(why)),
        }
    }
}

/// Whether the system is out of descriptors or processes for now.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN))
}
