//! A spec with every placeholder filled.

use std::fmt;

/// What to execute, as plain text. [`LaunchSpec::resolve`](super::LaunchSpec::resolve) makes one.
#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    pub(super) argv: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) stdout: Option<String>,
    pub(super) stderr: Option<String>,
}

impl Command {
    /// The program and its arguments. It is empty if the spec names no program.
    pub fn argv(&self) -> &[String] {
        &self.argv
    }

    /// The variables to set, in name order.
    pub fn env(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The file for standard output, if it is redirected.
    pub fn stdout(&self) -> Option<&str> {
        self.stdout.as_deref()
    }

    /// The file for standard error, if it is redirected.
    pub fn stderr(&self) -> Option<&str> {
        self.stderr.as_deref()
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("argv", &self.argv)
            .field("env", &self.env().map(|(name, _)| name).collect::<Vec<_>>())
            .field("stdout", &self.stdout)
            .field("stderr", &self.stderr)
            .finish()
    }
}
