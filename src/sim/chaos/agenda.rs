//! What a run has arranged to happen. Things of one moment happen in the order of arranging.

use std::collections::BTreeMap;

use crate::model::{HostName, Time, WorkerId};
use crate::task::AttemptId;

#[derive(Clone, Debug)]
pub(super) enum Item {
    Wave,
    Fault,
    Kill(HostName),
    Restore(HostName),
    Mend(HostName),
    Calm,
    AttemptEnds(AttemptId),
    WorkerReports(WorkerId),
    ReleaseHold(String),
}

#[derive(Debug, Default)]
pub(super) struct Agenda {
    items: BTreeMap<(Time, u64), Item>,
    arranged: u64,
}

impl Agenda {
    pub(super) fn arrange(&mut self, at: Time, item: Item) {
        self.arranged += 1;
        self.items.insert((at, self.arranged), item);
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<Item> {
        self.items.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.items.first_key_value().map(|((at, _), _)| *at)
    }
}
