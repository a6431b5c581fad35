//! Every attempt that has not ended. A task may have several at once.
//!
//! Invariant: no attempt id is issued twice, so a late report finds nothing. An attempt has a stop
//! deadline exactly while it is stopping.

use std::ops::Index;

use super::ids::Stamp;
use super::keys::{AttemptKey, TaskKey, WorkerRef};
use super::workers::Seat;
use super::{AttemptId, TaskId};
use crate::model::{Time, Timers, grown};
use crate::support::{Key, Slab};

/// An attempt, to read. Only [`Attempts`] changes it.
#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) id: AttemptId,
    pub(super) task: TaskKey,
    pub(super) worker: WorkerRef,
    pub(super) seat: Seat,
    pub(super) phase: Phase,
    pub(super) began: Time,
    /// The attempt of the same task that began before this one.
    older: Option<AttemptKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The caller has not polled its start, so it can still be withdrawn.
    Unannounced,
    /// It is a command whose process has not started.
    Launching,
    Started,
    Stopping(StopCause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopCause {
    Cancelled,
    /// Its gang is ending or starting again, and has a fate of its own.
    Gang,
    /// Its task has gone on without it, so its result counts for nothing.
    Superseded,
}

pub(super) const SUPERSEDED: Phase = Phase::Stopping(StopCause::Superseded);

#[derive(Debug)]
pub(super) struct Attempts {
    entries: Slab<AttemptKey, Attempt>,
    /// By task.
    newest: Vec<Option<AttemptKey>>,
    placed_tasks: u64,
    launching: u64,
    superseded: u64,
    stop_deadlines: Timers<AttemptKey>,
    incarnation: u32,
    issued: u64,
}

impl Attempts {
    pub(super) fn new(incarnation: u32) -> Self {
        let (entries, newest, stop_deadlines) = Default::default();
        Self {
            entries,
            newest,
            placed_tasks: 0,
            launching: 0,
            superseded: 0,
            stop_deadlines,
            incarnation,
            issued: 0,
        }
    }

    pub(super) fn incarnation(&self) -> u32 {
        self.incarnation
    }

    pub(super) fn raise_incarnation(&mut self, at_least: u32) {
        self.incarnation = self.incarnation.max(at_least);
    }

    pub(super) fn issue_id(&mut self, task: TaskId) -> AttemptId {
        self.issued += 1;
        AttemptId { task, incarnation: self.incarnation, serial: self.issued, hint: None }
    }

    /// Enters an unannounced attempt. `take_seat` seats it on its worker.
    pub(super) fn begin(
        &mut self,
        began: Time,
        id: AttemptId,
        task: TaskKey,
        worker: WorkerRef,
        take_seat: impl FnOnce(AttemptKey) -> Seat,
    ) -> AttemptKey {
        let key = self.entries.next_key();
        self.placed_tasks += u64::from(!self.is_running(task));
        let older = grown(&mut self.newest, task.index()).replace(key);
        self.entries.insert(Attempt {
            id: AttemptId { hint: Some(key), ..id },
            task,
            worker,
            seat: take_seat(key),
            phase: Phase::Unannounced,
            began,
            older,
        })
    }

    /// Orders the attempts that have begun before those that have not.
    pub(super) fn stamp(&self) -> Stamp {
        (self.incarnation, self.issued)
    }

    pub(super) fn set_phase(&mut self, key: AttemptKey, phase: Phase) {
        let before = std::mem::replace(&mut self.entries[key].phase, phase);
        self.launching += u64::from(phase == Phase::Launching);
        self.launching -= u64::from(before == Phase::Launching);
        if phase == SUPERSEDED && before != SUPERSEDED {
            self.superseded += 1;
            self.placed_tasks -= u64::from(!self.is_running(self[key].task));
        }
    }

    /// Notes that an announced attempt was told to stop, and counts as ended at `until` anyway.
    pub(super) fn begin_stop(&mut self, key: AttemptKey, cause: StopCause, until: Time) {
        self.set_phase(key, Phase::Stopping(cause));
        self.stop_deadlines.start(key, until);
    }

    /// The attempt has been moved to another position on its worker.
    pub(super) fn reseat(&mut self, key: AttemptKey, position: u32) {
        self.entries[key].seat.position = position;
    }

    pub(super) fn end(&mut self, key: AttemptKey) -> Attempt {
        let Attempt { task, older, .. } = self.entries[key];
        let newer = self.of(task).find(|&other| self[other].older == Some(key));
        match newer {
            Some(newer) => self.entries[newer].older = older,
            None => self.newest[task.index()] = older,
        }
        let attempt = self.entries.remove(key);
        match attempt.phase {
            SUPERSEDED => self.superseded -= 1,
            _ => self.placed_tasks -= u64::from(!self.is_running(task)),
        }
        self.launching -= u64::from(attempt.phase == Phase::Launching);
        if matches!(attempt.phase, Phase::Stopping(_)) {
            self.stop_deadlines.set(key, None);
        }
        attempt
    }

    /// An attempt whose stop has gone unconfirmed for too long. The caller must end it.
    pub(super) fn pop_overdue(&mut self, now: Time) -> Option<AttemptKey> {
        self.stop_deadlines.pop_due(now)
    }

    pub(super) fn stop_deadline(&self, key: AttemptKey) -> Option<Time> {
        self.stop_deadlines.get(&key)
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.stop_deadlines.next()
    }

    /// A task's attempts, newest first.
    pub(super) fn of(&self, task: TaskKey) -> impl Iterator<Item = AttemptKey> {
        std::iter::successors(self.newest.get(task.index()).copied().flatten(), |&key| {
            self[key].older
        })
    }

    /// Those of a task's attempts whose end counts.
    pub(super) fn live_of(&self, task: TaskKey) -> impl Iterator<Item = AttemptKey> {
        self.of(task).filter(|&key| self[key].phase != SUPERSEDED)
    }

    #[inline]
    pub(super) fn is_running(&self, task: TaskKey) -> bool {
        self.live_of(task).next().is_some()
    }

    /// How many attempts hold their slots only until they have stopped.
    pub(super) fn superseded(&self) -> u64 {
        self.superseded
    }

    pub(super) fn get(&self, key: AttemptKey) -> Option<&Attempt> {
        self.entries.get(key)
    }

    /// The attempt with this id, if its hint leads to it.
    #[inline]
    pub(super) fn by_hint(&self, id: AttemptId) -> Option<AttemptKey> {
        id.hint.filter(|&key| self.get(key).is_some_and(|attempt| attempt.id == id))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (AttemptKey, &Attempt)> {
        self.entries.iter()
    }

    pub(super) fn running_tasks(&self) -> u64 {
        self.placed_tasks - self.launching
    }
}

impl Index<AttemptKey> for Attempts {
    type Output = Attempt;

    fn index(&self, key: AttemptKey) -> &Attempt {
        &self.entries[key]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn begin(attempts: &mut Attempts) -> AttemptKey {
        let (id, worker) =
            (attempts.issue_id(7.into()), WorkerRef { pool: Key::new(0), key: Key::new(0) });
        attempts.begin(Time::ZERO, id, TaskKey::new(3), worker, |_| Seat {
            position: 0,
            slots: 1,
            devices: None,
            suspect: false,
        })
    }

    #[test]
    fn a_task_runs_until_the_last_of_its_attempts_ends() {
        let mut attempts = Attempts::new(1);
        let [first, second, third] = [(); 3].map(|()| begin(&mut attempts));
        attempts.end(second);
        assert_eq!(Vec::from_iter(attempts.of(TaskKey::new(3))), [third, first]);
        attempts.end(third);
        assert_eq!(attempts.running_tasks(), 1);
        attempts.end(first);
        assert_eq!(attempts.running_tasks(), 0);
    }

    #[test]
    fn a_stop_deadline_does_not_pass_to_the_next_attempt() {
        let mut attempts = Attempts::new(1);
        let stopped = begin(&mut attempts);
        attempts.begin_stop(stopped, StopCause::Cancelled, Time::ZERO);
        let old = attempts.end(stopped).id;
        assert_eq!(begin(&mut attempts), stopped);
        assert!(attempts[stopped].id != old && attempts.pop_overdue(Time::MAX).is_none());
    }
}
