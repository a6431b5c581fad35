use wharfinger::failure::{ExitContext, FailureConfig, FailureTracker};
use wharfinger::{Exit, ExitCause::NodeLost};

use crate::script::*;

/// A container on `h` that never started loses its node.
fn unstarted_is_lost(app: &mut Script) -> u32 {
    let (exit, host) = (Exit::new(NodeLost), "h".into());
    app.tracker.record_exit(app.now, &ExitContext::new(&exit).with_host(&host));
    app.failures_on("h")
}

#[test]
fn a_loss_counts_once_however_it_is_reported() {
    let mut app = Script::default();
    app.ends("h", NodeLost, HOUR);
    app.loses("h").waits(SECOND).loses("h").ends("h", NodeLost, HOUR);
    app.waits(MINUTE).regains("h").regains("h").ends("h", NodeLost, HOUR);
    assert_eq!((app.failures_on("h"), app.failures(), app.pause().as_secs()), (1, 0, 0));
    assert_eq!(app.listed(), NOTHING);
}

#[test]
fn a_container_that_began_after_the_last_loss_shows_a_new_one() {
    let mut app = Script::default();
    app.ends("h", NodeLost, MINUTE);
    app.waits(HOUR).ends("h", NodeLost, MINUTE);
    assert_eq!(app.listed(), ["h"]);
}

#[test]
fn a_container_that_never_started_shows_a_new_loss_only_well_after_the_return() {
    let mut app = Script::default();
    assert_eq!(unstarted_is_lost(app.loses("h").waits(HOUR)), 1);
    let mut app = Script::default();
    assert_eq!(unstarted_is_lost(app.loses("h").regains("h").waits(MINUTE)), 1);
    assert_eq!(unstarted_is_lost(app.waits(SECOND)), 2);
}

#[test]
fn time_spent_down_neither_clears_a_record_nor_serves_a_stay() {
    let mut app = Script::default();
    assert_eq!(app.loses("h").waits(5 * DAY).regains("h").listed(), NOTHING);
    assert_eq!(app.waits(HOUR).loses("h").waits(5 * DAY).listed(), NOTHING);
    assert_eq!(app.regains("h").stay("h"), HOUR);
    assert_eq!(app.waits(2 * HOUR).loses("h").waits(5 * DAY).regains("h").stay("h"), 2 * HOUR);
}

#[test]
fn a_host_that_flaps_while_listed_stays_longer() {
    let mut app = Script::default();
    app.loses("h").regains("h").waits(MINUTE).loses("h").regains("h").changes();
    assert_eq!(app.waits(MINUTE).loses("h").regains("h").stay("h"), 2 * HOUR);
    assert_eq!(app.changes(), NOTHING);
}

#[test]
fn a_host_that_was_away_for_a_month_has_a_clean_record() {
    let mut app = Script::default();
    app.loses("h").regains("h").loses("h").waits(30 * DAY).regains("h");
    assert_eq!(app.failures_on("h"), 0);
    assert_eq!(app.listed(), NOTHING);
}

#[test]
fn a_return_renews_the_loss_and_no_earlier_failure() {
    let mut app =
        Script::new(FailureConfig::new().with_blacklist(9).with_host_window(100 * SECOND));
    app.fails("h", 1).loses("h").waits(60 * SECOND).regains("h");
    assert_eq!(app.failures_on("h"), 2);
    assert_eq!(app.waits(41 * SECOND).failures_on("h"), 1);
}
