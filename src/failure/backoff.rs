//! Pauses for profiles whose starts keep failing.

use std::collections::BTreeMap;

use super::rows::{Row, deadline, left};
use super::{ExitContext, FailureConfig};
use crate::model::{Error, PolicyState, ProfileId, Time, doubled};

/// Two failed starts are bad luck or one bad host, which the blacklist deals with.
const FAILED_STARTS: u32 = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct Backoff {
    streaks: BTreeMap<ProfileId, Streak>,
}

/// A profile's failed starts since its last good one.
#[derive(Clone, Debug, Default)]
struct Streak {
    failures: u32,
    pauses: u32,
    until: Option<Time>,
}

impl Backoff {
    pub(super) fn failed_start(&mut self, now: Time, config: &FailureConfig, exit: &ExitContext) {
        let streak = self.streaks.entry(exit.profile()).or_default();
        streak.failures = streak.failures.saturating_add(1);
        // A container that began before the last pause ended belongs to the wave of failures that
        // caused that pause, so it must not cause another.
        let ran_for = exit.ran_for().unwrap_or_default();
        let same_wave = streak.until.is_some_and(|until| now < until + ran_for);
        if streak.failures >= FAILED_STARTS && !same_wave {
            let pause = doubled(config.first_backoff, streak.pauses, config.max_backoff);
            streak.until = Some(now + pause);
            streak.pauses = streak.pauses.saturating_add(1);
        }
    }

    #[inline]
    pub(super) fn good_start(&mut self, profile: ProfileId) {
        self.streaks.remove(&profile);
    }

    #[inline]
    pub(super) fn until(&self, profile: ProfileId) -> Option<Time> {
        self.streaks.get(&profile)?.until
    }

    pub(super) fn save(&self, now: Time, state: &mut PolicyState) {
        for (profile, streak) in &self.streaks {
            let counts = [profile.get(), streak.failures, streak.pauses].map(u64::from);
            let pause_left = streak.until.map_or(0, |until| left(now, until));
            state.push("backoff", counts.into_iter().chain([pause_left]));
        }
    }

    pub(super) fn restore(&mut self, now: Time, row: &Row<'_>) -> Result<(), Error> {
        let [profile, failures, pauses, left] = row.exactly()?;
        let until = (left > 0).then(|| deadline(now, left));
        let streak = Streak { failures: row.narrow(failures)?, pauses: row.narrow(pauses)?, until };
        self.streaks.insert(ProfileId::new(row.narrow(profile)?), streak);
        Ok(())
    }
}
