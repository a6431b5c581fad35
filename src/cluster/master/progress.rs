//! How far a job has come: its ranks, its successes and failures, and its times.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Moment, Time};

/// The ranks of a gang's or a batch job's executors. No two launching or running executors share a
/// rank.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranks {
    /// How many have been handed out.
    pub(super) issued: u32,
    /// The kind and rank of each lost executor. A replacement takes the lowest rank of its kind.
    pub(super) vacant: BTreeSet<(u8, u32)>,
}

impl Ranks {
    pub(super) fn take(&mut self, kind: u8) -> u32 {
        match self.vacant.range((kind, 0)..=(kind, u32::MAX)).next().copied() {
            Some(vacant) => {
                self.vacant.remove(&vacant);
                vacant.1
            }
            None => {
                let rank = self.issued;
                self.issued = rank.saturating_add(1);
                rank
            }
        }
    }
}

/// A job's times. It *runs* while any executor counts towards it, and *waits* otherwise.
#[derive(Clone, Debug)]
pub(super) struct Times {
    pub(super) submitted: Moment,
    pub(super) first_started: Option<Moment>,
    pub(super) running_since: Option<Moment>,
    /// In the runs that are over.
    pub(super) ran_before: Duration,
}

impl Times {
    pub(super) fn new(now: Time) -> Self {
        Self {
            submitted: now.into(),
            first_started: None,
            running_since: None,
            ran_before: Duration::ZERO,
        }
    }

    pub(super) fn start(&mut self, now: Time) {
        self.first_started.get_or_insert(now.into());
        self.running_since.get_or_insert(now.into());
    }

    pub(super) fn stop(&mut self, now: Time) {
        self.ran_before = self.ran(now);
        self.running_since = None;
    }

    pub(super) fn ran(&self, now: Time) -> Duration {
        self.ran_before
            .saturating_add(self.running_since.map_or(Duration::ZERO, |since| since.age(now)))
    }

    pub(super) fn waited(&self, now: Time) -> Duration {
        self.submitted.age(now).saturating_sub(self.ran(now))
    }
}
