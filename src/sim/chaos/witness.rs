//! Puts an allocator's whole conversation on the record.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::journal::Journal;
use super::record::Record;
use super::subject::BoxedAllocator;
use crate::allocator::{Allocator, AllocatorSnapshot, Explanation, Input, Metrics, Notice, Worker};
use crate::model::message::Action;
use crate::model::{Error, ProfileId, Time};
use crate::support::lock;

#[derive(Debug)]
pub(super) struct Witness {
    allocator: BoxedAllocator,
    record: Arc<Mutex<Record>>,
    journal: Journal,
    notices: VecDeque<Notice>,
}

impl Witness {
    pub(super) fn new(
        allocator: BoxedAllocator,
        record: Arc<Mutex<Record>>,
        journal: Journal,
    ) -> Self {
        lock(&record).restart(&allocator.workers());
        Self { allocator, record, journal, notices: VecDeque::new() }
    }

    /// Reads the notices at once, so that the record has them in their true order.
    fn hear(&mut self) {
        while let Some(notice) = self.allocator.poll_notice() {
            self.journal.note(format_args!("notice: {notice}"));
            lock(&self.record).notice(&notice);
            self.notices.push_back(notice);
        }
    }
}

impl Allocator for Witness {
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
        self.journal.note(format_args!("in: {input:?}"));
        lock(&self.record).input(&input, || self.allocator.workers());
        let result = self.allocator.handle(now, input);
        self.hear();
        result
    }

    fn poll_action(&mut self, now: Time) -> Option<Action> {
        let action = self.allocator.poll_action(now);
        self.hear();
        action.iter().for_each(|action| self.journal.note(format_args!("out: {action:?}")));
        lock(&self.record).action(action.as_ref());
        action
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.allocator.poll_timeout()
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        self.allocator.explain(profile)
    }

    fn metrics(&self) -> Metrics {
        self.allocator.metrics()
    }

    fn workers(&self) -> Vec<Worker> {
        self.allocator.workers()
    }

    fn save(&self, now: Time) -> Result<AllocatorSnapshot, Error> {
        self.allocator.save(now)
    }

    fn save_recent(&self, now: Time, since: Time) -> Result<AllocatorSnapshot, Error> {
        self.allocator.save_recent(now, since)
    }
}
