//! The master's wake-ups.

use std::collections::BTreeSet;

use super::JobId;
use crate::model::{Map, NodeId, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Timer {
    /// A node has been silent for too long.
    Silence(NodeId),
    /// A draining node's executors must go.
    Grace(NodeId),
    /// The earliest of a job's deadlines has come.
    Job(JobId),
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    by_time: BTreeSet<(Time, Timer)>,
    times: Map<Timer, Time>,
}

impl Timers {
    /// Moves a timer to `time`. With none, or the end of time, the timer is off.
    pub(super) fn set(&mut self, timer: Timer, time: Option<Time>) {
        let time = time.filter(|&time| time < Time::MAX);
        if self.get(&timer) == time {
            return;
        }
        if let Some(old) = self.times.remove(&timer) {
            self.by_time.remove(&(old, timer.clone()));
        }
        if let Some(time) = time {
            self.times.insert(timer.clone(), time);
            self.by_time.insert((time, timer));
        }
    }

    pub(super) fn get(&self, timer: &Timer) -> Option<Time> {
        self.times.get(timer).copied()
    }

    pub(super) fn next(&self) -> Option<Time> {
        self.by_time.first().map(|&(time, _)| time)
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<Timer> {
        self.next().filter(|&time| time <= now)?;
        let (_, timer) = self.by_time.pop_first()?;
        self.times.remove(&timer);
        Some(timer)
    }
}
