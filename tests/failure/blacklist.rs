use wharfinger::failure::{BlacklistReason, FailureConfig, FailureTracker, Scale};
use wharfinger::{ErrorKind, HostName, Time};

use crate::script::*;

#[test]
fn two_failures_list_a_host_for_an_hour_however_its_name_is_spelt() {
    let mut app = Script::default();
    assert_eq!(app.fails("node1", 1).changes(), NOTHING);
    assert_eq!(app.fails("NODE1.", 1).stay("Node1"), HOUR);
    assert_eq!(app.changes().len(), 1);
}

#[test]
fn the_timeout_is_now_while_changes_wait_and_then_the_next_expiry() {
    let mut app = Script::default();
    assert_eq!(app.tracker.poll_timeout(), None);
    app.fails("a", 2).waits(MINUTE).fails("b", 2);
    assert_eq!(app.tracker.poll_timeout(), Some(app.now));
    app.changes();
    assert_eq!(app.tracker.poll_timeout(), Some(Time::from(HOUR)));
    assert_eq!(app.waits(HOUR).changes(), ["-a", "-b"]);
    assert_eq!(app.tracker.poll_timeout(), None);
}

#[test]
fn a_repeat_offender_stays_twice_as_long_up_to_a_day() {
    let mut app = Script::default();
    for hours in [1, 2, 4, 8, 16, 24, 24] {
        assert_eq!(app.fails("h", 2).stay("h"), hours * HOUR);
        app.waits(hours * HOUR);
    }
}

#[test]
fn one_failure_soon_after_a_stay_is_enough() {
    assert_eq!(Script::default().fails("h", 2).waits(HOUR).fails("h", 1).stay("h"), 2 * HOUR);
}

#[test]
fn a_clean_day_after_a_stay_wipes_the_record() {
    let next_stay = |gap| Script::default().fails("h", 2).waits(gap).fails("h", 2).stay("h");
    assert_eq!(next_stay(HOUR + DAY - MILLI), 2 * HOUR);
    assert_eq!(next_stay(HOUR + DAY), HOUR);
}

#[test]
fn failures_of_containers_on_a_listed_host_do_not_lengthen_its_stay() {
    assert_eq!(Script::default().fails("h", 2).waits(MINUTE).fails("h", 20).stay("h"), 59 * MINUTE);
}

#[test]
fn hosts_that_fail_now_and_then_over_a_month_all_stay_usable() {
    let mut app = Script::new(FailureConfig::new().without_cap());
    app.fails("a", 2).fails("b", 1).fails("c", 1).waits(30 * DAY).fails("b", 1).fails("c", 1);
    assert_eq!(app.listed(), NOTHING);
}

#[test]
fn switching_the_blacklist_off_leaves_the_manual_lists() {
    let mut app = Script::new(FailureConfig::new().without_blacklist().with_static_hosts(["s"]));
    app.fails("h", 50).loses("h").regains("h").loses("h").excludes(&["x"]);
    for _ in 0..50 {
        app.task("good", true).task("bad", false);
    }
    assert_eq!(app.listed(), ["s", "x"]);
}

#[test]
fn the_cap_is_a_third_of_the_hosts_but_at_least_one() {
    for (hosts, cap) in [(1, 0), (2, 1), (3, 1), (5, 1), (6, 2), (30, 10), (0, 40)] {
        let mut app = Script::on_hosts(hosts);
        for host in 0..40 {
            app.fails(&format!("h{host}"), 2);
        }
        assert_eq!(app.listed().len(), cap, "{hosts} hosts");
    }
}

#[test]
fn two_bad_hosts_of_five_are_both_listed_under_a_cap_of_a_half() {
    let mut app = Script::new(FailureConfig::new().with_cap(1, 2));
    assert_eq!(app.scale(5, 5).fails("a", 2).fails("b", 2).listed(), ["a", "b"]);
    assert_eq!(app.waits(HOUR).listed(), NOTHING);
}

#[test]
fn at_the_cap_the_oldest_yields_and_its_unserved_stay_is_not_held_against_it() {
    let mut app = Script::on_hosts(6);
    assert_eq!(app.fails("z", 2).fails("b", 2).changes(), ["+b", "+z"]);
    assert_eq!(app.fails("c", 2).changes(), ["+c", "-z"]);
    assert_eq!(app.fails("z", 1).stay("z"), HOUR);
}

#[test]
fn a_cluster_that_shrinks_takes_the_oldest_off_the_list() {
    let mut app = Script::default();
    assert_eq!(app.fails("a", 2).fails("b", 2).fails("c", 2).scale(0, 3).listed(), ["c"]);
}

#[test]
fn failures_never_take_the_last_usable_host() {
    let mut app = Script::on_hosts(3);
    assert_eq!(app.excludes(&["a", "b"]).fails("c", 9).changes(), ["+a", "+b"]);
    assert_eq!(app.excludes(&["a"]).fails("c", 1).listed(), ["a", "c"]);
    assert_eq!(app.excludes(&["a", "b"]).listed(), ["a", "b"]);
}

#[test]
fn listed_names_that_are_not_in_the_cluster_use_up_no_host() {
    let mut app = Script::default();
    app.tracker.set_scale(app.now, &Scale::new().with_hosts(2).with_strangers(2));
    assert_eq!(app.excludes(&["x", "y"]).fails("a", 2).listed(), ["a", "x", "y"]);
}

#[test]
fn a_host_on_two_lists_stays_until_it_is_on_neither() {
    let mut app = Script::new(FailureConfig::new().with_static_hosts(["s"]));
    assert_eq!(app.fails("h", 2).changes(), ["+h", "+s"]);
    assert_eq!(app.excludes(&["h", "s"]).changes(), NOTHING);
    assert_eq!(app.listed(), ["h", "s"]);
    let reasons = ["h", "s"].map(|host| app.tracker.blacklisted(&host.into()));
    assert_eq!(reasons, [Some(BlacklistReason::Excluded), Some(BlacklistReason::Static)]);
    assert_eq!(app.excludes(&[]).changes(), NOTHING);
    assert_eq!(app.excludes(&["h"]).waits(DAY).changes(), NOTHING);
    assert_eq!(app.excludes(&[]).changes(), ["-h"]);
}

#[test]
fn an_excluded_host_takes_no_place_under_the_cap() {
    let mut app = Script::on_hosts(4);
    app.fails("a", 2).excludes(&["b"]).fails("b", 2);
    assert_eq!(app.listed(), ["a", "b"]);
}

#[test]
fn a_refused_list_changes_nothing() {
    let mut app = Script::default();
    app.excludes(&["a"]);
    let mut refusal = |hosts: &[HostName]| app.tracker.set_excluded(Time::ZERO, hosts).unwrap_err();
    assert_eq!(refusal(&["b".into(), "*".into()]).kind(), ErrorKind::Invalid);
    assert_eq!(refusal(&vec!["b".into(); 65_537]).kind(), ErrorKind::TooLarge);
    assert_eq!(app.listed(), ["a"]);
    assert!(app.tracker.set_excluded(Time::ZERO, &vec!["b".into(); 65_536]).is_ok());
}

#[test]
fn forgetting_old_hosts_keeps_those_that_still_count() {
    let mut app = Script::default();
    app.loses("down").regains("down").loses("down").waits(2 * DAY).fails("recent", 1);
    for host in 0..3000 {
        app.fails(&format!("h{host}"), 1);
    }
    assert_eq!(app.regains("down").fails("recent", 1).listed(), ["down", "recent"]);
}

#[test]
fn ever_new_host_names_do_not_fill_memory() {
    let mut app = Script::default();
    for host in 0..70_000 {
        app.waits(MILLI).fails(&format!("h{host}"), 1);
    }
    assert_eq!([app.failures_on("h0"), app.failures_on("h30000")], [0, 0]);
    assert_eq!([app.failures_on("h35000"), app.failures_on("h69999")], [1, 1]);
}
