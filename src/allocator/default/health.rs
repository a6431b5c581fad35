//! The failure tracker, and the back-off of profiles whose starts keep failing.
//!
//! Invariant: a profile is held back until the later of the tracker's back-off and its own pause.
//! A run of failed starts ends only when a worker proves itself, by being ready or by staying up.

use std::collections::VecDeque;
use std::time::Duration;

use super::profiles::{ProfileKey, Profiles};
use crate::failure::{ExitContext, FailureTracker, Verdict};
use crate::model::{ExitCause, OrderedSet, Time, WorkerId, earliest, grown};
use crate::support::Key;

/// How long to ask for nothing more after the manager gave something unusable, which it may well
/// do again at once.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
struct Starts {
    paused_until: Option<Time>,
    /// Whether starts have failed and none has proved itself since.
    failing: bool,
    /// While starts fail: the workers that will have proved themselves at the given times.
    proving: VecDeque<(Time, WorkerId)>,
}

#[derive(Debug)]
pub(super) struct Health {
    tracker: Box<dyn FailureTracker + Send + Sync>,
    /// By profile.
    starts: Vec<Starts>,
    /// The profiles that are held back, or have workers that may yet prove themselves.
    watched: OrderedSet<ProfileKey>,
}

impl Health {
    pub(super) fn new(tracker: Box<dyn FailureTracker + Send + Sync>) -> Self {
        Self { tracker, starts: Vec::new(), watched: OrderedSet::default() }
    }

    #[inline]
    pub(super) fn tracker(&self) -> &dyn FailureTracker {
        &*self.tracker
    }

    #[inline]
    pub(super) fn tracker_mut(&mut self) -> &mut dyn FailureTracker {
        &mut *self.tracker
    }

    #[inline]
    pub(super) fn judge(
        &mut self,
        now: Time,
        key: ProfileKey,
        exit: &ExitContext<'_>,
        profiles: &mut Profiles,
    ) -> Verdict {
        let verdict = self.tracker.record_exit(now, exit);
        let fizzled = match exit.exit().cause() {
            ExitCause::Aborted | ExitCause::Vanished => true,
            ExitCause::Succeeded => exit.ran_for().is_none(),
            ExitCause::NodeLost => verdict.against_application(),
            ExitCause::Preempted | ExitCause::Released => verdict != Verdict::BLAMELESS,
            // A tracker may back off for a failure that it forgives, and must hear of the next good start.
            _ => verdict != Verdict::BLAMELESS || !exit.is_task_to_blame(),
        };
        self.starts_mut(key).failing |= fizzled && exit.ended_early();
        self.follow_backoff(now, key, profiles);
        verdict
    }

    pub(super) fn pause(&mut self, now: Time, key: ProfileKey, profiles: &mut Profiles) {
        self.starts_mut(key).paused_until = Some(now + PAUSE);
        self.follow_backoff(now, key, profiles);
    }

    /// A restored tracker may be counting failed starts, and a start that works must end that count.
    pub(super) fn assume_failing(&mut self, now: Time, key: ProfileKey, profiles: &mut Profiles) {
        self.starts_mut(key).failing = true;
        self.follow_backoff(now, key, profiles);
    }

    #[inline]
    pub(super) fn is_failing(&self, key: ProfileKey) -> bool {
        self.starts.get(key.index()).is_some_and(|starts| starts.failing)
    }

    /// Lets a worker that has begun to run end a run of failed starts, if it stays up.
    pub(super) fn put_on_trial(&mut self, now: Time, key: ProfileKey, worker: WorkerId) {
        self.starts_mut(key).proving.push_back((now + ExitContext::PROVING_TIME, worker));
        self.watched.insert(key);
    }

    /// A worker has proved that starts work.
    pub(super) fn recover(&mut self, now: Time, key: ProfileKey, profiles: &mut Profiles) {
        let starts = self.starts_mut(key);
        starts.failing = false;
        starts.proving.clear();
        self.tracker.record_start(now, profiles[key].id);
        self.follow_backoff(now, key, profiles);
    }

    /// Ends the back-offs and trials that are due.
    #[inline]
    pub(super) fn review(
        &mut self,
        now: Time,
        profiles: &mut Profiles,
        is_running: impl Fn(WorkerId) -> bool,
    ) {
        if self.watched.is_empty() {
            return;
        }
        for at in (0..self.watched.len()).rev() {
            let key = self.watched[at];
            let proving = &mut self.starts_mut(key).proving;
            while proving.front().is_some_and(|&(_, worker)| !is_running(worker)) {
                proving.pop_front();
            }
            if proving.front().is_some_and(|&(at, _)| at <= now) {
                self.recover(now, key, profiles);
            }
            if profiles[key].held_back_until.is_some_and(|until| until <= now) {
                self.follow_backoff(now, key, profiles);
            }
            if self.next_review(key, profiles).is_none() {
                self.watched.swap_remove_index(at);
            }
        }
    }

    pub(super) fn poll_timeout(&self, profiles: &Profiles) -> Option<Time> {
        let reviews = self.watched.iter().map(|&key| self.next_review(key, profiles));
        earliest(reviews.chain([self.tracker.poll_timeout()]))
    }

    fn next_review(&self, key: ProfileKey, profiles: &Profiles) -> Option<Time> {
        let proved = self.starts[key.index()].proving.front().map(|(at, _)| *at);
        earliest([profiles[key].held_back_until, proved])
    }

    #[inline]
    fn follow_backoff(&mut self, now: Time, key: ProfileKey, profiles: &mut Profiles) {
        let until =
            self.tracker.backoff_until(profiles[key].id).max(self.starts_mut(key).paused_until);
        let until = until.filter(|until| *until > now);
        if until != profiles[key].held_back_until {
            profiles.hold_back(key, until);
            self.watched.insert(key);
        }
    }

    #[inline]
    fn starts_mut(&mut self, key: ProfileKey) -> &mut Starts {
        grown(&mut self.starts, key.index())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::Policies;
    use crate::model::{Exit, Profile};

    #[test]
    fn only_a_worker_that_stays_up_ends_a_run_of_failed_starts() {
        let Policies { builder, tracker, .. } = Policies::default();
        let (mut health, mut profiles) = (Health::new(tracker), Profiles::new(builder, None));
        let key = profiles.define(Profile::default(), &mut Default::default()).unwrap();
        for _ in 0..3 {
            health.judge(Time::ZERO, key, &ExitContext::new(&Exit::from_code(1)), &mut profiles);
        }
        assert_eq!(profiles[key].held_back_until, Some(Time::from_secs(1)));

        let [dies, lives] = [1, 2].map(|number| WorkerId::new(1, number));
        health.put_on_trial(Time::from_secs(1), key, dies);
        health.put_on_trial(Time::from_secs(2), key, lives);
        health.review(Time::from_secs(11), &mut profiles, |worker| worker == lives);
        assert!(health.is_failing(key) && profiles[key].held_back_until.is_none());
        health.review(Time::from_secs(12), &mut profiles, |worker| worker == lives);
        assert!(!health.is_failing(key) && health.poll_timeout(&profiles).is_none());
    }
}
