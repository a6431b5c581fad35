//! How the tracker's parts write and read the rows of a [`PolicyState`].
//!
//! A key is a kind, or a kind, a space and a host. Times are nanoseconds that remain.

use std::time::Duration;

use crate::model::{Error, HostName, PolicyState, Time};

pub(super) fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// What remains of `deadline`.
pub(super) fn left(now: Time, deadline: Time) -> u64 {
    nanos(deadline.since(now))
}

/// The deadline of which `left` remains.
pub(super) fn deadline(now: Time, left: u64) -> Time {
    now + Duration::from_nanos(left)
}

pub(super) fn push_host(
    state: &mut PolicyState,
    kind: &str,
    host: &HostName,
    values: impl IntoIterator<Item = u64>,
) {
    state.push(format!("{kind} {host}"), values);
}

/// One stored row.
pub(super) struct Row<'a> {
    key: &'a str,
    pub(super) values: &'a [u64],
}

impl<'a> Row<'a> {
    pub(super) fn new((key, values): (&'a str, &'a [u64])) -> Self {
        Self { key, values }
    }

    pub(super) fn kind(&self) -> &'a str {
        self.key.split_once(' ').map_or(self.key, |(kind, _)| kind)
    }

    pub(super) fn host(&self) -> Result<HostName, Error> {
        let host = HostName::from(self.key.split_once(' ').map_or("", |(_, host)| host));
        host.check().map_err(Error::damaged)?;
        Ok(host)
    }

    pub(super) fn exactly<const N: usize>(&self) -> Result<[u64; N], Error> {
        self.values.try_into().map_err(|_| self.damaged())
    }

    pub(super) fn narrow<T: TryFrom<u64>>(&self, value: u64) -> Result<T, Error> {
        value.try_into().map_err(|_| self.damaged())
    }

    pub(super) fn damaged(&self) -> Error {
        Error::damaged(Error::invalid("failure tracker row", self.key, "is malformed"))
    }
}
