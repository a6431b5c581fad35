//! One job's executors, in the order of their ids.

use super::ExecutorState;
use super::ids::Serial;
use crate::cluster::ClaimId;
use crate::model::{ExitCause, Moment, Time};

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

/// One executor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub(super) claim: ClaimId,
    /// Its position among the job's kinds, or 0 if the job has none.
    pub(super) kind: u8,
    /// It has a meaning only if the job has ranks.
    pub(super) rank: u32,
    /// Whether it is a victim in its grace time.
    pub(super) is_warned: bool,
    /// Whether a report of its node lacked it while it was launching.
    pub(super) was_missed: bool,
    pub(super) phase: Phase,
    /// It has a meaning only while the executor runs.
    pub(super) start: Moment,
    /// When its launch or kill times out, or its start counts as a success. Otherwise `Time::MAX`.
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
        // Most lookups are for the newest ids, which are consecutive, so try the offset from the
        // end before a binary search.
        let from_end = self.places.last()?.0.number.wrapping_sub(serial.number) as usize;
        let guess =
            (self.places.len() - 1).checked_sub(from_end).filter(|&at| self.places[at].0 == serial);
        guess.or_else(|| self.places.binary_search_by_key(&serial, |&(serial, _)| serial).ok())
    }
}
