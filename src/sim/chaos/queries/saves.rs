//! Saves a scheduler's changes at every step, and checks that they add up to its whole snapshot.

use std::time::Duration;

use crate::model::{Error, Map, Time};
use crate::sim::chaos::journal::Journal;
use crate::support::rows::{Baseline, Delta, Row as _, merge};
use crate::task::rows::Row;
use crate::task::{TaskScheduler, TaskSnapshot};

pub(super) struct Saves {
    began: Time,
    checkpoint: Vec<Row>,
    baseline: Baseline<Row>,
    deltas: Vec<(Duration, Delta<Row>)>,
}

impl Saves {
    pub(super) fn new(scheduler: &mut TaskScheduler, now: Time) -> Self {
        let checkpoint = scheduler.save(now).take_rows();
        scheduler.track_changes();
        Self {
            began: now,
            baseline: Baseline::new(checkpoint.clone()),
            checkpoint,
            deltas: Vec::new(),
        }
    }

    /// Returns the snapshot without its rows.
    pub(super) fn record(&mut self, scheduler: &mut TaskScheduler, now: Time) -> TaskSnapshot {
        let (at, (mut snapshot, void)) = (now.since(self.began), scheduler.save_changed(now));
        self.deltas.push((at, self.baseline.advance(at, (void, snapshot.take_rows()))));
        snapshot
    }

    pub(super) fn merged(
        &mut self,
        scheduler: &mut TaskScheduler,
        now: Time,
        journal: &Journal,
    ) -> Result<TaskSnapshot, Error> {
        let mut snapshot = self.record(scheduler, now);
        let rows = merge(self.checkpoint.clone(), self.deltas.clone());
        let by_key = |rows: Vec<Row>| Map::from_iter(rows.into_iter().map(|row| (row.key(), row)));
        let is_whole = by_key(rows.clone()) == by_key(scheduler.save(now).take_rows());
        journal.require(is_whole, format_args!("the saved changes do not add up to the snapshot"));
        snapshot.put_rows(rows).map(|()| snapshot)
    }
}
