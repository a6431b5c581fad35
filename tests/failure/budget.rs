use std::time::Duration;

use wharfinger::failure::{DefaultFailureTracker, FailureConfig, FailureTracker, Verdict};
use wharfinger::{ExitCause, Time};

use crate::script::*;

#[test]
fn the_budget_is_three_or_twice_the_highest_target() {
    let mut app = Script::default();
    assert_eq!(app.scale(1, 0).tracker.budget(), Some(3));
    assert_eq!(app.scale(5, 0).scale(2, 0).tracker.budget(), Some(10));
    assert!(!app.starts_fail(9).gave_up());
    assert!(app.starts_fail(1).gave_up());
    assert_eq!(app.scale(u64::MAX, 0).tracker.budget(), Some(u32::MAX));
}

#[test]
fn a_spent_budget_stays_spent() {
    let mut app = Script::default();
    app.starts_fail(3).waits(DAY).scale(100, 0).starts_fail(1);
    assert_eq!((app.failures(), app.gave_up()), (1, true));
}

#[test]
fn a_failure_counts_for_exactly_an_hour() {
    assert!(Script::default().starts_fail(2).waits(HOUR).starts_fail(1).gave_up());
    assert!(!Script::default().starts_fail(2).waits(HOUR + MILLI).starts_fail(1).gave_up());
}

#[test]
fn without_a_budget_failures_are_counted_and_end_nothing() {
    let mut app = Script::new(FailureConfig::new().without_budget());
    assert_eq!((app.starts_fail(500).failures(), app.gave_up()), (500, false));
    assert_eq!(app.tracker.budget(), None);
}

#[test]
fn starts_that_all_fail_stop_at_the_budget() {
    let mut app = Script::new(FailureConfig::new().with_budget(6));
    assert!(!app.starts_fail(5).gave_up());
    assert!(app.starts_fail(1).gave_up());
}

#[test]
fn a_good_start_does_not_refill_the_budget() {
    let mut app = Script::new(FailureConfig::new().with_budget(10));
    for launch in 1..=10 {
        app.tracker.record_start(app.now, Default::default());
        assert_eq!(app.starts_fail(1).gave_up(), launch == 10);
    }
}

#[test]
fn one_broken_host_that_took_every_container_does_not_spend_the_budget() {
    let mut app = Script::new(FailureConfig::new().with_budget(6).with_blacklist(3));
    assert_eq!(app.scale(10, 5).fails("broken", 2).listed(), NOTHING);
    assert_eq!(app.fails("broken", 1).listed(), ["broken"]);
    assert_eq!(app.fails("broken", 6).ends("broken", ExitCause::Failed, MINUTE), Verdict::NODE);
    assert_eq!((app.failures(), app.gave_up()), (3, false));
}

#[test]
fn a_manager_that_ignores_the_blacklist_cannot_fail_containers_for_ever() {
    let mut app = Script::default();
    // Two failures list the host, two are the containers it may have held, and two more count.
    assert!(!app.scale(2, 5).fails("broken", 5).gave_up());
    assert!(app.fails("broken", 1).gave_up());
}

#[test]
fn time_that_runs_backwards_stands_still() {
    let mut app = Script::default();
    app.starts_fail(1).waits(2 * HOUR).starts_fail(1);
    app.now = Time::ZERO;
    assert_eq!(app.starts_fail(1).failures(), 2);
    assert_eq!(app.waits(3 * HOUR).failures(), 2);
}

#[test]
fn a_flood_of_failures_is_counted_closely_in_bounded_memory() {
    let mut app = Script::new(FailureConfig::new().without_budget().with_window(100 * SECOND));
    for _ in 0..200_000 {
        app.waits(MILLI).starts_fail(1);
    }
    assert!((99_970..=100_001).contains(&app.failures()), "{}", app.failures());
    let numbers: usize = app.tracker.save(app.now).rows().map(|(_, values)| values.len()).sum();
    assert!(numbers < 4 * 4096 + 16, "{numbers}");
}

#[test]
fn a_setting_out_of_range_is_named() {
    let config = FailureConfig::new;
    for (config, name) in [
        (config().with_budget(0), "max_failures"),
        (config().with_blacklist(0), "host_failures"),
        (config().with_window(Duration::ZERO), "window"),
        (config().with_backoff(MINUTE, SECOND), "first_backoff"),
        (config().with_expiry(DAY, HOUR), "first_expiry"),
        (config().with_cap(0, 0), "cap `0/0`"),
        (config().with_cap(4, 3), "cap `4/3`"),
        (config().with_static_hosts([""]), "host name"),
    ] {
        let error = DefaultFailureTracker::new(config).unwrap_err().to_string();
        assert!(error.starts_with(name), "{error}");
    }
    assert!(DefaultFailureTracker::new(config().with_cap(1, 1)).is_ok());
}

#[test]
fn a_few_failures_lapse_each_at_its_own_moment() {
    let mut app = Script::new(FailureConfig::new().without_budget().with_window(100 * SECOND));
    app.starts_fail(1).waits(MILLI).starts_fail(1);
    assert_eq!(app.waits(100 * SECOND).failures(), 1);
}

#[test]
fn a_setter_switches_its_part_on_again() {
    let off = FailureConfig::new().without_budget().without_backoff().without_blacklist();
    let set =
        |config: FailureConfig| config.with_budget(5).with_backoff(SECOND, HOUR).with_blacklist(3);
    assert_eq!(set(off), set(FailureConfig::new()));
}
