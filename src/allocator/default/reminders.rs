//! When to tell the caller that a profile still waits.
//!
//! It counts reconciliations and has no clock, so that a reminder wakes nobody.

use super::profiles::ProfileKey;
use crate::model::grown;
use crate::support::Key;

const RAREST: u32 = 16;

#[derive(Debug, Default)]
pub(super) struct Reminders {
    /// By profile: at how many reconciliations in a row it was short.
    streaks: Vec<u32>,
}

impl Reminders {
    /// Notes whether a profile is short now, and returns whether to say so.
    pub(super) fn is_due(&mut self, profile: ProfileKey, is_short: bool) -> bool {
        let streak = grown(&mut self.streaks, profile.index());
        *streak = if is_short { streak.wrapping_add(1) } else { 0 };
        *streak > 1 && (streak.is_power_of_two() || streak.is_multiple_of(RAREST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reminders_grow_rarer_and_never_stop() {
        let mut reminders = Reminders::default();
        let due = Vec::from_iter((1..50).filter(|_| reminders.is_due(ProfileKey::new(0), true)));
        assert_eq!(due, [2, 4, 8, 16, 32, 48]);
    }
}
