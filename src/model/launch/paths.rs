//! Variables that are lists of paths.

use std::fmt;

use super::{Bindings, Value};

/// The value of a variable such as `CLASSPATH`: the engine's entries and its user's, joined by
/// colons. An entry that turns out empty is left out, since it would mean the working directory.
///
/// In configuration: `{"entries": ["engine.jar"], "user_entries": ["job.jar"], "user_first": true}`.
///
/// ```
/// use wharfinger::launch::{LaunchSpec, PathList};
///
/// let paths = PathList::new(["engine.jar"]).with_user_entries(["job.jar"]).with_user_first(true);
/// let spec = LaunchSpec::new("java").with_path_list("CLASSPATH", paths);
/// assert_eq!(spec.env().next(), Some(("CLASSPATH", "job.jar:engine.jar".into())));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct PathList {
    entries: Vec<Value>,
    user_entries: Vec<Value>,
    user_first: bool,
}

impl PathList {
    /// A list of the engine's own `entries`.
    pub fn new(entries: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self { entries: entries.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds entries of the engine's user.
    #[must_use]
    pub fn with_user_entries(
        mut self,
        entries: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        self.user_entries.extend(entries.into_iter().map(Into::into));
        self
    }

    /// Puts the user's entries first, where they can override the engine's, or break it.
    /// Default: last.
    #[must_use]
    pub fn with_user_first(self, user_first: bool) -> Self {
        Self { user_first, ..self }
    }

    pub(super) fn joined(&self) -> Value {
        let mut lists = [&self.entries, &self.user_entries];
        lists.rotate_left(self.user_first.into());
        let entries = lists.into_iter().flatten().filter(|entry| !entry.is_empty()).cloned();
        entries.reduce(|joined, entry| joined.then(":").then(entry)).unwrap_or_default()
    }

    pub(super) fn fill(&self, bindings: &Bindings) -> Self {
        let fill = |entries: &[Value]| entries.iter().map(|entry| entry.fill(bindings)).collect();
        Self { entries: fill(&self.entries), user_entries: fill(&self.user_entries), ..*self }
    }
}

impl fmt::Debug for PathList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PathList").field("user_first", &self.user_first).finish_non_exhaustive()
    }
}
