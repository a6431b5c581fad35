//! The expected values of Spark's own suites, under matching settings.

use std::time::Duration;

use wharfinger::Time;
use wharfinger::failure::FailureConfig;

use crate::script::*;

/// Spark's threshold of 2 excludes at the third failure, for a fixed time and with no cap.
fn health_tracker(static_hosts: &[&str]) -> Script {
    let config = FailureConfig::new().with_blacklist(3).with_expiry(100 * MILLI, 100 * MILLI);
    let mut app = Script::new(config.without_cap().with_static_hosts(static_hosts.iter().copied()));
    app.scale(0, 4);
    app
}

#[test]
fn a_host_is_excluded_at_its_third_failure_and_freed_exactly_at_the_timeout() {
    let mut app = health_tracker(&[]);
    assert_eq!(app.fails("h", 2).changes(), NOTHING);
    assert_eq!(app.fails("h", 1).changes(), ["+h"]);
    assert_eq!(app.waits(99 * MILLI).changes(), NOTHING);
    assert_eq!(app.waits(MILLI).changes(), ["-h"]);
}

#[test]
fn the_schedulers_list_never_expires() {
    let mut app = health_tracker(&[]);
    assert_eq!(app.excludes(&["h1", "h2"]).changes(), ["+h1", "+h2"]);
    assert_eq!(app.waits(200 * MILLI).excludes(&["h1", "h2"]).changes(), NOTHING);
}

#[test]
fn the_static_list_is_announced_at_once() {
    assert_eq!(health_tracker(&["h1", "h2"]).changes(), ["+h1", "+h2"]);
}

#[test]
fn the_three_lists_combine() {
    let mut app = health_tracker(&["i1", "i2"]);
    assert_eq!(app.changes(), ["+i1", "+i2"]);
    assert_eq!(app.fails("h1", 2).changes(), NOTHING);
    assert_eq!(app.fails("h1", 1).changes(), ["+h1"]);
    assert_eq!(app.excludes(&["h2", "h3"]).changes(), ["+h2", "+h3"]);
    assert_eq!(app.waits(10 * MILLI).excludes(&["h3", "h4"]).changes(), ["-h2", "+h4"]);
}

#[test]
fn without_a_cap_every_host_can_be_excluded() {
    let mut app = health_tracker(&[]);
    assert_eq!(app.excludes(&["h1", "h2", "h3"]).changes(), ["+h1", "+h2", "+h3"]);
    assert_eq!(app.waits(60 * MILLI).fails("h4", 3).changes(), ["+h4"]);
    assert_eq!(app.listed().len(), 4);
}

/// Fails on h1, h2, h1 and h2, 10 ms apart, and checks the counts on the way.
fn four_failures(window: Duration) -> Script {
    let config = FailureConfig::new().without_budget().with_blacklist(3);
    let mut app = Script::new(config.with_window(window).with_host_window(window));
    for (millis, host, counts) in
        [(0, "h1", (1, 1)), (10, "h2", (1, 2)), (20, "h1", (2, 3)), (30, "h2", (2, 4))]
    {
        app.now = Time::from_millis(millis);
        assert_eq!((app.fails(host, 1).failures_on(host), app.failures()), counts);
    }
    app
}

#[test]
fn failures_leave_the_window() {
    let mut app = four_failures(100 * MILLI);
    app.now = Time::from_millis(101);
    assert_eq!((app.failures_on("h1"), app.failures()), (1, 3));
    app.now = Time::from_millis(231);
    assert_eq!((app.failures_on("h1"), app.failures_on("h2"), app.failures()), (0, 0, 0));
}

#[test]
fn without_a_window_failures_stay() {
    let mut app = four_failures(Duration::MAX);
    app.now = Time::from_millis(1000);
    assert_eq!((app.failures_on("h1"), app.failures_on("h2"), app.failures()), (2, 2, 4));
}

#[test]
fn the_count_follows_a_sliding_window() {
    let mut app = Script::new(FailureConfig::new().with_window(100 * SECOND));
    for (secs, new, count) in
        [(100, 1, 1), (201, 0, 0), (201, 2, 2), (251, 1, 3), (302, 0, 1), (352, 0, 0)]
    {
        app.now = Time::from_secs(secs);
        assert_eq!(app.starts_fail(new).failures(), count, "at {secs} s");
    }
}
