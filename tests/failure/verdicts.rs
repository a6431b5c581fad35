use wharfinger::ExitCause::*;
use wharfinger::failure::{FailureConfig, Verdict};

use crate::script::*;

#[test]
fn each_cause_has_its_two_verdicts_and_is_counted_by_them() {
    let table = [
        (Verdict::BOTH, &[Failed, LaunchFailed, Unresponsive][..]),
        (Verdict::APPLICATION, &[LimitExceeded, BadLaunchSpec]),
        (Verdict::NODE, &[NodeLost, NodeFault]),
        (Verdict::BLAMELESS, &[Succeeded, Preempted, Released, Aborted, Vanished]),
    ];
    for (verdict, causes) in table {
        for &cause in causes {
            let mut app = Script::default();
            assert_eq!(app.ends("h", cause, MINUTE), verdict, "{cause}");
            assert_eq!(app.failures(), u32::from(verdict.against_application()), "{cause}");
            assert_eq!(app.failures_on("h"), u32::from(verdict.against_node()), "{cause}");
        }
    }
}

#[test]
fn preemption_costs_nothing() {
    let mut app = Script::new(FailureConfig::new().with_budget(3));
    for _ in 0..10 {
        app.ends("h", Preempted, SECOND);
    }
    assert_eq!((app.failures(), app.gave_up(), app.pause().as_secs()), (0, false, 0));
    assert_eq!(app.listed(), NOTHING);
}

#[test]
fn benign_and_memory_exits_exclude_no_host() {
    let mut app = Script::new(FailureConfig::new().with_blacklist(1));
    let benign = [Succeeded, Preempted, Released, Released, Aborted, Aborted, Vanished];
    for (host, cause) in benign.into_iter().chain([LimitExceeded; 2]).enumerate() {
        app.ends(&format!("benign{host}"), cause, MINUTE);
    }
    app.ends("other1", Failed, MINUTE);
    app.ends("other2", LaunchFailed, MINUTE);
    assert_eq!(app.listed(), ["other1", "other2"]);
}

#[test]
fn a_malformed_host_name_is_taken_as_unknown() {
    let mut app = Script::default();
    app.fails("", 2).fails("*", 2).loses("").regains("").loses("");
    assert_eq!(app.failures(), 4);
    assert_eq!(app.listed(), NOTHING);
}

#[test]
fn with_the_blacklist_off_a_failure_counts_against_the_budget_alone() {
    let mut app = Script::new(FailureConfig::new().without_blacklist());
    assert_eq!((app.fails("h", 1).failures_on("h"), app.failures()), (0, 1));
}
