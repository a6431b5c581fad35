use std::panic::{RefUnwindSafe, UnwindSafe};

use wharfinger::ExitCause::{self, *};
use wharfinger::ProfileId;
use wharfinger::failure::{DefaultFailureTracker, FailureTracker, Verdict};

use crate::script::*;

/// The default tracker, except that `cause` gets `verdict`.
fn judging(cause: ExitCause, verdict: Verdict) -> Script {
    let tracker = DefaultFailureTracker::default()
        .with_verdict(move |it, usual| if it.exit().cause() == cause { verdict } else { usual });
    Script { tracker, ..Script::default() }
}

#[test]
fn the_budget_and_the_blacklist_follow_the_callers_verdict() {
    for cause in [Failed, Preempted, NodeLost, LimitExceeded, Succeeded] {
        for verdict in [Verdict::BLAMELESS, Verdict::APPLICATION, Verdict::NODE, Verdict::BOTH] {
            let mut app = judging(cause, verdict);
            assert_eq!(app.ends("h", cause, MINUTE), verdict);
            let expected = (verdict.against_application().into(), verdict.against_node().into());
            assert_eq!((app.failures(), app.failures_on("h")), expected, "{cause}: {verdict:?}");
        }
    }
}

#[test]
fn other_exits_still_blacklist_back_off_and_spend_the_budget() {
    let mut app = judging(LimitExceeded, Verdict::BLAMELESS);
    app.fails("h", 2).starts_fail(3);
    assert_eq!(app.listed(), ["h"]);
    assert_eq!((app.pause(), app.gave_up()), (SECOND, true));
}

#[test]
fn forgiven_failures_back_off_only_if_they_come_early() {
    for (ran_for, backs_off) in [(SECOND, true), (MINUTE, false)] {
        let mut app = judging(Failed, Verdict::BLAMELESS);
        for _ in 0..3 {
            app.ends("h", Failed, ran_for);
        }
        assert_eq!(app.tracker.backoff_until(ProfileId::DEFAULT).is_some(), backs_off);
    }
}

#[test]
fn the_rule_outlasts_a_clone_and_a_restore() {
    let mut before = Script::default();
    let saved = before.fails("h", 2).tracker.save(wharfinger::Time::ZERO);
    let original = judging(Failed, Verdict::BLAMELESS);
    let mut app = original.clone();
    app.tracker.restore(app.now, &saved).unwrap();
    assert_eq!((app.fails("other", 5).failures(), original.failures()), (2, 0));
    assert_eq!(app.listed(), ["h"]);
}

#[test]
fn a_tracker_with_a_rule_prints_and_crosses_threads_and_panics() {
    fn printed(
        it: impl std::fmt::Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe,
    ) -> String {
        format!("{it:?}")
    }
    assert!(printed(judging(Failed, Verdict::NODE).tracker).contains("Rule"));
}
