//! Identities of jobs and executors.

use std::fmt;
use std::str::FromStr;

use crate::model::{Error, WorkerId};

/// A number that is issued once, in one incarnation of the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Serial {
    pub(super) incarnation: u32,
    pub(super) number: u32,
}

impl Serial {
    fn parse(text: &str) -> Option<Self> {
        let id: WorkerId = text.parse().ok()?;
        Some(Self { incarnation: id.incarnation(), number: id.number().try_into().ok()? })
    }
}

impl fmt::Display for Serial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.incarnation, self.number)
    }
}

/// Names one job for all time, as in `1-7`. A later job has a greater id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub(super) Serial);

/// Names one executor for all time. It is written after its job, as in `1-7/1-42`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExecutorId {
    pub(super) job: JobId,
    pub(super) serial: Serial,
}

impl ExecutorId {
    /// The job that it works for.
    pub fn job(self) -> JobId {
        self.job
    }
}

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let id = Serial::parse(text).map(Self);
        id.ok_or_else(|| Error::invalid("job id", text, "must look like `1-7`"))
    }
}

impl FromStr for ExecutorId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let id = text.split_once('/').and_then(|(job, serial)| {
            Some(Self { job: job.parse().ok()?, serial: Serial::parse(serial)? })
        });
        id.ok_or_else(|| Error::invalid("executor id", text, "must look like `1-7/1-42`"))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_string())
    }
}

impl fmt::Display for ExecutorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.job, self.serial))
    }
}

impl fmt::Debug for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JobId({self})")
    }
}

impl fmt::Debug for ExecutorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ExecutorId({self})")
    }
}

crate::model::stored::as_text!(JobId, |text| text.parse::<JobId>());
crate::model::stored::as_text!(ExecutorId, |text| text.parse::<ExecutorId>());
