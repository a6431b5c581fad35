use std::time::Duration;

use wharfinger::failure::{FailureConfig, FailureTracker};
use wharfinger::{ErrorKind, PolicyState, Time};

use crate::script::*;

/// A tracker with something in each of its parts.
fn busy() -> Script {
    let mut app = Script { now: Time::from(100 * DAY), ..Script::default() };
    app.scale(10, 30).excludes(&["manual"]).fails("once", 1).fails("twice", 2).loses("down");
    for host in 0..12 {
        app.task(&format!("h{host}"), true);
    }
    (0..6).fold(&mut app, |app, _| app.task("h0", false)).task("h1", false);
    app.waits(MINUTE).starts_fail(3);
    app
}

fn assert_is_busy(app: &mut Script) {
    assert_eq!((app.failures(), app.pause(), app.stay("twice")), (6, SECOND, 59 * MINUTE));
    assert_eq!(app.tracker.budget(), Some(20));
    assert_eq!(app.changes(), ["+h0", "+manual", "+twice"]);
    assert_eq!(app.fails("once", 1).stay("once"), HOUR);
    assert_eq!(app.loses("down").failures_on("down"), 1);
    assert_eq!(app.waits(HOUR).fails("twice", 1).stay("twice"), 2 * HOUR);
}

#[test]
fn counts_and_remaining_times_survive_under_another_clock_origin() {
    assert_is_busy(&mut busy());
    assert_is_busy(&mut busy().restarted(FailureConfig::new(), Time::ZERO));
    assert_is_busy(&mut busy().restarted(FailureConfig::new(), Time::from(9000 * DAY)));
}

#[test]
fn a_spent_budget_survives() {
    assert!(busy().starts_fail(14).restarted(FailureConfig::new(), Time::ZERO).gave_up());
}

#[test]
fn what_was_switched_off_since_no_longer_applies() {
    let config = FailureConfig::new().without_budget().without_backoff().without_blacklist();
    let mut app = busy().starts_fail(14).restarted(config.with_window(MINUTE), Time::ZERO);
    assert_eq!((app.gave_up(), app.pause()), (false, Duration::ZERO));
    assert_eq!(app.listed(), ["manual"]);
    assert_eq!(app.waits(2 * MINUTE).failures(), 0);
}

#[test]
fn a_damaged_or_foreign_state_is_refused_and_changes_nothing() {
    let rows: [(&str, &[u64]); 11] = [
        ("novel", &[]),
        ("scale", &[1, u64::MAX, 0]),
        ("failures", &[1]),
        ("failures", &[1, 0]),
        ("failures", &[9, 1, 8, 1]),
        ("backoff", &[0]),
        ("stay", &[1]),
        ("stay h", &[]),
        ("loss h", &[1, 2, 0]),
        ("peer h", &[u64::MAX]),
        ("odds h", &[u64::MAX]),
    ];
    let damaged = rows.map(|(key, values)| {
        let mut state = PolicyState::new("wharfinger.failure", 1);
        state.push(key, values.iter().copied());
        state
    });
    let foreign = [PolicyState::new("wharfinger.failure", 2), PolicyState::new("acme", 1)];
    let mut app = busy();
    for state in damaged.iter().chain(&foreign) {
        let error = app.tracker.restore(app.now, state).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Stored, "{state:?}");
    }
    assert_is_busy(&mut app);
}

#[cfg(feature = "serde")]
#[test]
fn a_version_1_file_still_loads() {
    let state = serde_json::from_str(include_str!("../fixtures/failure_tracker_v1.json")).unwrap();
    let mut app = Script::default();
    app.tracker.restore(app.now, &state).unwrap();
    assert_eq!(app.tracker.save(app.now), state);
    assert_is_busy(&mut app);
}
