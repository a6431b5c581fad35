//! Delay scheduling: how far from its data each waiting task would go, and when it will go farther.
//!
//! Invariant: a task's clock starts only once there is a free slot to pass over, so time spent
//! behind a full cluster does not cost it its locality.

use super::line::Line;
use super::position::{Position, Tickets};
use crate::model::{Locality, Time, Topology, earliest, grown};
use crate::support::Key;
use crate::task::TaskConfig;
use crate::task::keys::TaskKey;
use crate::task::tasks::TaskEntry;
use crate::task::workers::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::task) struct Reach {
    /// The farthest from its hosts that the task would go.
    pub(in crate::task) level: Locality,
    /// When it will go farther, if its clock runs.
    pub(in crate::task) until: Option<Time>,
}

impl Default for Reach {
    fn default() -> Self {
        Self { level: Locality::Anywhere, until: None }
    }
}

/// A task that may go as far as `level` from the time `since`.
#[derive(Clone, Copy, Debug)]
pub(in crate::task) struct Widening {
    pub(in crate::task) position: Position<TaskKey>,
    pub(in crate::task) level: Locality,
    pub(in crate::task) since: Time,
}

impl Widening {
    /// The task's new reach. It passes each level that has no wait, or no scope that `has_hope`.
    pub(in crate::task) fn reach(
        self,
        task: &TaskEntry,
        topology: &Topology,
        config: &TaskConfig,
        has_hope: impl Fn(Scope) -> bool,
    ) -> Reach {
        let racks = task.wanted_hosts().filter_map(|host| topology.rack_of(host));
        let (host_end, rack_end) =
            (self.since + config.host_wait(), self.since + config.rack_wait());
        if self.level == Locality::Host
            && host_end > self.since
            && task.wanted_hosts().map(Scope::Host).any(&has_hope)
        {
            Reach { level: Locality::Host, until: Some(host_end) }
        } else if self.level <= Locality::Rack
            && rack_end > self.since
            && racks.map(Scope::Rack).any(&has_hope)
        {
            Reach { level: Locality::Rack, until: Some(rack_end) }
        } else {
            Reach::default()
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct LocalityWaits {
    /// By task, while it is in line: since when it has been, and its reach.
    waits: Vec<(Time, Reach)>,
    /// When waits end: for a host, and for a rack. These are lines and not timers, since nearly all
    /// arrive in order and most are never due.
    deadlines: [Line<(Time, Position<TaskKey>)>; 2],
}

impl LocalityWaits {
    pub(super) fn begin(&mut self, task: TaskKey, now: Time, level: Locality) {
        *grown(&mut self.waits, task.index()) = (now, Reach { level, until: None });
    }

    pub(super) fn get(&self, task: TaskKey) -> (Time, Reach) {
        self.waits[task.index()]
    }

    pub(super) fn set(&mut self, position: Position<TaskKey>, reach: Reach, tickets: &Tickets) {
        self.waits[position.who().index()].1 = reach;
        if let Some(until) = reach.until {
            self.deadlines[reach.level as usize]
                .push((until, position), live(&self.waits, tickets));
        }
    }

    pub(super) fn pop_due(&mut self, now: Time, tickets: &Tickets) -> Option<Widening> {
        let mut levels = self.deadlines.iter_mut().zip([Locality::Rack, Locality::Anywhere]);
        levels.find_map(|(line, level)| {
            let (since, position) =
                line.pop_if(live(&self.waits, tickets), |(until, _)| until <= now)?;
            Some(Widening { position, level, since })
        })
    }

    /// Drops the first deadlines if their tasks have left, so that they wake nobody.
    pub(super) fn drop_lapsed(&mut self, tickets: &Tickets) {
        for line in &mut self.deadlines {
            line.first(live(&self.waits, tickets));
        }
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        earliest(self.deadlines.iter().map(|line| line.peek().map(|(until, _)| until)))
    }
}

fn live(waits: &[(Time, Reach)], tickets: &Tickets) -> impl Fn((Time, Position<TaskKey>)) -> bool {
    |(until, position)| {
        tickets.live()(position) && waits[position.who().index()].1.until == Some(until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tasks_that_still_wait_are_widened() {
        let (mut waits, mut tickets, until) =
            (LocalityWaits::default(), Tickets::default(), Time::from_secs(3));
        for task in [0, 1].map(TaskKey::new) {
            waits.begin(task, Time::ZERO, Locality::Host);
            waits.set(
                tickets.give(task, 0, false),
                Reach { level: Locality::Host, until: Some(until) },
                &tickets,
            );
        }
        tickets.revoke(TaskKey::new(0));
        let due = Vec::from_iter(std::iter::from_fn(|| waits.pop_due(Time::MAX, &tickets)));
        assert!(matches!(due[..], [Widening { position, level: Locality::Rack, since }]
            if (position.who(), since) == (TaskKey::new(1), until)));
    }
}
