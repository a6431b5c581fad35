//! Identities of tasks and their attempts.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use super::keys::AttemptKey;
use crate::model::Error;

/// Declares ids whose numbers the caller picks.
macro_rules! numbered {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub struct $name(u64);

        impl $name {
            /// The id with this number.
            pub const fn new(number: u64) -> Self {
                Self(number)
            }

            /// The number.
            pub const fn get(self) -> u64 {
                self.0
            }
        }

        impl From<u64> for $name {
            fn from(number: u64) -> Self {
                Self(number)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

numbered! {
    /// Names a task. The caller picks the number, and may use it again once the task has ended and
    /// its last attempt has stopped or, in a stage, once its group is released.
    TaskId;
    /// Names a [`Group`](super::Group). The caller picks the number, and may use it again once the
    /// group is released.
    GroupId;
    /// Names a [`Stage`](super::Stage) within its group. The caller picks the number.
    StageId;
}

/// Names one attempt for all time, so that a late report cannot be taken for a newer attempt's.
///
/// It is written `task@incarnation-serial`, as in `7@1-42`, and parses back.
#[derive(Clone, Copy)]
pub struct AttemptId {
    pub(super) task: TaskId,
    pub(super) incarnation: u32,
    pub(super) serial: u64,
    /// Where the scheduler put the attempt, which spares it a search. It is no part of the identity,
    /// and an id that has been text lacks it.
    pub(super) hint: Option<AttemptKey>,
}

/// An attempt's incarnation and serial number. Unlike a time, it orders attempts across restarts.
pub(super) type Stamp = (u32, u64);

impl AttemptId {
    /// The task that this is an attempt at.
    pub const fn task(self) -> TaskId {
        self.task
    }

    pub(super) fn stamp(self) -> Stamp {
        (self.incarnation, self.serial)
    }

    fn identity(&self) -> (TaskId, Stamp) {
        (self.task, self.stamp())
    }

    fn parse(text: &str) -> Option<Self> {
        let (task, rest) = text.split_once('@')?;
        let (incarnation, serial) = rest.split_once('-')?;
        Some(Self {
            task: TaskId(task.parse().ok()?),
            incarnation: incarnation.parse().ok()?,
            serial: serial.parse().ok()?,
            hint: None,
        })
    }
}

impl PartialEq for AttemptId {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for AttemptId {}

impl Ord for AttemptId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for AttemptId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for AttemptId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl FromStr for AttemptId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
            .ok_or_else(|| Error::invalid("attempt id", text, "must look like `7@1-42`"))
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}@{}-{}", self.task, self.incarnation, self.serial))
    }
}

impl fmt::Debug for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AttemptId({self})")
    }
}

crate::model::stored::as_text!(AttemptId, |text| text.parse::<AttemptId>());
