use std::time::Duration;

use wharfinger::failure::{ExitContext, FailureConfig, FailureTracker};
use wharfinger::{Exit, ExitCause, ProfileId, Time};

use crate::script::*;

#[test]
fn back_off_begins_at_the_third_failed_start() {
    let mut app = Script::default();
    assert_eq!(app.starts_fail(2).pause(), Duration::ZERO);
    assert_eq!(app.starts_fail(1).pause(), SECOND);
}

#[test]
fn pauses_grow_to_a_cap_and_a_good_start_clears_them() {
    let mut app = Script::default();
    app.starts_fail(2);
    for secs in [1, 2, 4, 8, 16, 32, 60, 60, 60, 60] {
        assert_eq!(app.waits(app.pause()).starts_fail(1).pause(), secs * SECOND);
    }
    app.tracker.record_start(app.now, ProfileId::DEFAULT);
    assert_eq!(app.starts_fail(2).pause(), Duration::ZERO);
    assert_eq!(app.starts_fail(1).pause(), SECOND);
}

#[test]
fn a_wave_of_failed_starts_doubles_the_pause_once() {
    let mut app = Script::default();
    assert_eq!(app.starts_fail(100).pause(), SECOND);
    assert_eq!(app.waits(SECOND).starts_fail(100).pause(), 2 * SECOND);
}

#[test]
fn a_straggler_of_the_wave_does_not_begin_another_pause() {
    let mut app = Script::default();
    app.starts_fail(3).waits(5 * SECOND).ends("a", ExitCause::Failed, 5 * SECOND);
    assert_eq!(app.pause(), Duration::ZERO);
    app.ends("b", ExitCause::Failed, 4 * SECOND);
    assert_eq!(app.pause(), 2 * SECOND);
}

#[test]
fn each_profile_backs_off_alone() {
    let mut app = Script::default();
    app.starts_fail(3).tracker.record_start(Default::default(), ProfileId::new(1));
    assert_eq!((app.pause(), app.tracker.backoff_until(ProfileId::new(1))), (SECOND, None));
}

#[test]
fn a_failure_after_ten_seconds_is_no_failed_start() {
    let mut app = Script::default();
    app.starts_fail(2).ends("a", ExitCause::Failed, 10 * SECOND);
    assert_eq!(app.pause(), Duration::ZERO);
    app.ends("b", ExitCause::LimitExceeded, 10 * SECOND - MILLI);
    assert_eq!(app.pause(), SECOND);
}

#[test]
fn a_container_that_succeeds_at_once_is_a_good_start() {
    let mut app = Script::default();
    app.starts_fail(3).ends("h", ExitCause::Succeeded, MILLI);
    assert_eq!(app.pause(), Duration::ZERO);
}

#[test]
fn back_off_can_be_set_and_switched_off() {
    let slow = FailureConfig::new().with_backoff(MINUTE, HOUR);
    assert_eq!(Script::new(slow.clone()).starts_fail(3).pause(), MINUTE);
    assert_eq!(Script::new(slow.without_backoff()).starts_fail(50).pause(), Duration::ZERO);
}

#[test]
fn each_profile_backs_off_for_its_own_failures() {
    let (mut app, crash, other) = (Script::default(), Exit::from_code(1), ProfileId::new(5));
    for _ in 0..3 {
        app.tracker.record_exit(app.now, &ExitContext::new(&crash).with_profile(other));
    }
    let pauses = [other, ProfileId::DEFAULT].map(|profile| app.tracker.backoff_until(profile));
    assert_eq!(pauses, [Some(app.now + SECOND), None]);
}

#[test]
fn a_streak_that_has_earned_no_pause_has_none_after_a_restart() {
    let mut app = Script::default();
    let restarted = app.starts_fail(2).restarted(FailureConfig::new(), Time::from_secs(50));
    assert_eq!(restarted.tracker.backoff_until(ProfileId::DEFAULT), None);
}
