//! One job's executors, in the order of their ids.

use std::time::Duration;

use super::ExecutorState;
use super::ids::Serial;
use crate::cluster::ClaimId;
use crate::model::{ExitCause, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Launching,
    Running,
    Killing(ExitCause),
}

impl Phase {
    pub(super) fn state(self) -> ExecutorState {
        match self {
            Self::Launching => ExecutorState::Launching,
            Self::Running => ExecutorState::Running,
            Self::Killing(_) => ExecutorState::Killing,
        }
    }

    /// Whether an executor in this phase counts towards its job.
    pub(super) fn counts(self) -> bool {
        !matches!(self, Self::Killing(_))
    }
}

/// When an executor started, in milliseconds. After a restore that may be before the clock's origin.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Start(i64);

impl Start {
    pub(super) fn before(now: Time, age: Duration) -> Self {
        Self(now.as_millis() as i64 - Time::from(age).as_millis() as i64)
    }

    pub(super) fn age(self, now: Time) -> Duration {
        Duration::from_millis((now.as_millis() as i64).abs_diff(self.0))
    }
}

/// One executor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub(super) claim: ClaimId,
    /// Its position among the job's kinds.
    pub(super) kind: u8,
    pub(super) phase: Phase,
    /// It has a meaning only while the executor runs.
    pub(super) start: Start,
    /// When its launch or kill times out, or its start counts as a success. Else the end of time.
    pub(super) deadline: Time,
}

/// A sorted list. Ids only rise, so adding is a push. Gaps are closed once they are half of it.
#[derive(Debug, Default)]
pub(super) struct Roster {
    places: Vec<(Serial, Option<Record>)>,
    len: usize,
}

impl Roster {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Serial, Record)> {
        self.places.iter().filter_map(|&(serial, record)| Some((serial, record?)))
    }

    pub(super) fn reserve(&mut self, more: usize) {
        self.places.reserve(more);
    }

    /// Adds an executor whose id is above all so far.
    #[inline]
    pub(super) fn push(&mut self, serial: Serial, record: Record) {
        self.places.push((serial, Some(record)));
        self.len += 1;
    }

    #[inline]
    pub(super) fn get(&self, serial: Serial) -> Option<Record> {
        self.places[self.position(serial)?].1
    }

    pub(super) fn get_mut(&mut self, serial: Serial) -> Option<&mut Record> {
        self.position(serial).and_then(|at| self.places[at].1.as_mut())
    }

    pub(super) fn remove(&mut self, serial: Serial) -> Option<Record> {
        let record = self.position(serial).and_then(|at| self.places[at].1.take())?;
        self.len -= 1;
        if self.len < self.places.len() / 2 {
            self.places.retain(|(_, record)| record.is_some());
        }
        Some(record)
    }

    #[inline]
    fn position(&self, serial: Serial) -> Option<usize> {
        // The newest ids are consecutive, and are the ones most looked for.
        let from_end = self.places.last()?.0.number.wrapping_sub(serial.number) as usize;
        let guess =
            (self.places.len() - 1).checked_sub(from_end).filter(|&at| self.places[at].0 == serial);
        guess.or_else(|| self.places.binary_search_by_key(&serial, |&(serial, _)| serial).ok())
    }
}
