//! Identities of profiles, workers and containers.

use std::fmt;
use std::hash::BuildHasher;
use std::str::FromStr;
use std::sync::Arc;

use super::{Error, check_name};
use crate::support::scatter;

/// Names a [`Profile`](super::Profile). The caller picks the number, so that it means the same
/// after a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ProfileId(u32);

impl ProfileId {
    /// Profile 0, which is used wherever no profile is named.
    pub const DEFAULT: Self = Self(0);

    /// The profile with this number.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl fmt::Display for ProfileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one worker for all time. It is written `incarnation-number`, as in `1-42`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId {
    incarnation: u32,
    number: u64,
}

impl WorkerId {
    /// The `number`th worker that was issued in one incarnation, or run, of the caller.
    pub const fn new(incarnation: u32, number: u64) -> Self {
        Self { incarnation, number }
    }

    /// Which run of the caller issued the id.
    pub const fn incarnation(self) -> u32 {
        self.incarnation
    }

    /// The id's place within its incarnation.
    pub const fn number(self) -> u64 {
        self.number
    }

    #[inline]
    pub(crate) fn hash_code(self) -> u64 {
        scatter(self.number ^ u64::from(self.incarnation) << 40)
    }

    fn parse(text: &str) -> Option<Self> {
        let (incarnation, number) = text.split_once('-')?;
        Some(Self::new(canonical(incarnation)?.try_into().ok()?, canonical(number)?))
    }
}

/// The number that prints as exactly `text`.
fn canonical(text: &str) -> Option<u64> {
    let plain = text == "0" || text.starts_with(|c| matches!(c, '1'..='9'));
    plain.then(|| text.parse().ok())?
}

impl FromStr for WorkerId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| Error::invalid("worker id", text, "must look like `1-42`"))
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{}", self.incarnation, self.number))
    }
}

impl fmt::Debug for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkerId({self})")
    }
}

/// Names a container. It is made from a number, text or a [`WorkerId`], and two ids are equal
/// exactly when they print the same.
///
/// In the ask view the manager picks the id. In the create and offer views it is the worker's id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId(Form);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    Number(u64),
    Worker(u32, u64),
    Text(Arc<str>),
}

impl ContainerId {
    /// The number, if the id is one.
    pub fn as_number(&self) -> Option<u64> {
        match self.0 {
            Form::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The worker id, if the id is one.
    pub fn as_worker(&self) -> Option<WorkerId> {
        match self.0 {
            Form::Worker(incarnation, number) => Some(WorkerId::new(incarnation, number)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn hash_code(&self) -> u64 {
        match &self.0 {
            Form::Number(number) => scatter(*number),
            Form::Worker(incarnation, number) => WorkerId::new(*incarnation, *number).hash_code(),
            Form::Text(text) => rustc_hash::FxBuildHasher.hash_one(text),
        }
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), Error> {
        match &self.0 {
            Form::Text(text) => check_name("container id", text),
            _ => Ok(()),
        }
    }
}

impl From<u64> for ContainerId {
    fn from(number: u64) -> Self {
        Self(Form::Number(number))
    }
}

impl From<WorkerId> for ContainerId {
    fn from(worker: WorkerId) -> Self {
        Self(Form::Worker(worker.incarnation, worker.number))
    }
}

impl From<&str> for ContainerId {
    fn from(text: &str) -> Self {
        canonical(text)
            .map(Self::from)
            .or_else(|| WorkerId::parse(text).map(Self::from))
            .unwrap_or_else(|| Self(Form::Text(text.into())))
    }
}

impl From<String> for ContainerId {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&Self> for ContainerId {
    fn from(id: &Self) -> Self {
        id.clone()
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Number(number) => number.fmt(f),
            Form::Worker(incarnation, number) => WorkerId::new(*incarnation, *number).fmt(f),
            Form::Text(text) => text.fmt(f),
        }
    }
}

impl fmt::Debug for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ContainerId({self})")
    }
}

super::stored::as_text!(WorkerId, |text| text.parse::<WorkerId>());
super::stored::as_text!(ContainerId, |text| Ok::<_, Error>(ContainerId::from(text)));
