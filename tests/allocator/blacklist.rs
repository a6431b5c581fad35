//! What the manager is told to avoid.

use crate::scenario::*;

fn sent(app: &Scenario) -> String {
    let signed = |sign, hosts: &[HostName]| pick(hosts, |host| Some(format!("{sign}{host}")));
    let changes = app.batches.iter().map(|batch| {
        [signed('+', batch.blacklist_additions()), signed('-', batch.blacklist_removals())]
            .concat()
            .join("")
    });
    changes.filter(|change| !change.is_empty()).collect::<Vec<_>>().join(" ")
}

fn fail_on(app: &mut Scenario, host: &str, times: usize) {
    for _ in 0..times {
        let container = format!("c{}", app.launches.len());
        app.grant(&container, host).exits(&container, 1);
    }
}

/// Spark's settings in its health tracker suite: the third failure excludes, for 100 ms, on 4 nodes.
fn like_spark(fixed: &[&str]) -> Scenario {
    let stay = std::time::Duration::from_millis(100);
    let config =
        FailureConfig::new().without_budget().without_backoff().without_cap().with_blacklist(3);
    let mut app = Scenario::under(failures(
        config.with_expiry(stay, stay).with_static_hosts(fixed.iter().copied()),
    ));
    app.tell(Input::Event(Event::ClusterSize(4))).target(1);
    app
}

#[test]
fn a_host_is_excluded_at_its_threshold_and_comes_back_at_expiry() {
    let mut app = like_spark(&[]);
    fail_on(&mut app, "h", 2);
    assert_eq!(sent(&app), "");
    fail_on(&mut app, "h", 1);
    assert_eq!(
        (
            sent(app.wait(std::time::Duration::from_millis(99))),
            app.allocator.metrics().blacklisted()
        ),
        ("+h".into(), 1)
    );
    assert_eq!(sent(app.wait(std::time::Duration::from_millis(1))), "+h -h");
    assert_eq!((app.told("h is blacklisted"), app.told("h is no longer blacklisted")), (1, 1));
}

#[test]
fn the_hosts_own_list_goes_out_as_changes_and_never_expires() {
    let mut app = like_spark(&[]);
    app.exclude(&["A"]).exclude(&["A", "B"]).wait(secs(1)).exclude(&["B", "A"]);
    app.allocator.set_excluded(app.now, Vec::new()).unwrap();
    assert_eq!(sent(app.settle()), "+A +B -A-B");
}

#[test]
fn the_first_message_carries_the_static_list() {
    let app = like_spark(&["h2", "h1"]);
    assert_eq!(
        (names(app.batches[0].blacklist_additions()), app.batches[0].asks().len()),
        (vec!["h1", "h2"], 1)
    );
}

#[test]
fn the_three_lists_combine() {
    let mut app = like_spark(&["i1", "i2"]);
    fail_on(&mut app, "h1", 3);
    app.exclude(&["h2", "h3"]).wait(std::time::Duration::from_millis(10)).exclude(&["h3", "h4"]);
    assert_eq!(sent(&app), "+i1+i2 +h1 +h2+h3 +h4-h2");
}

#[test]
fn it_says_so_when_every_host_is_excluded() {
    let mut app = like_spark(&[]);
    assert_eq!(app.exclude(&["h1", "h2", "h3"]).wait_reason(), Wait::Busy);
    fail_on(&mut app, "h4", 3);
    assert_eq!((sent(&app), app.wait_reason()), ("+h1+h2+h3 +h4".into(), Wait::Blacklisted));
}

#[test]
fn a_cluster_that_reports_no_nodes_is_not_all_excluded() {
    let mut app = Scenario::new();
    assert_eq!(app.target(1).event(Event::ClusterSize(0)).wait_reason(), Wait::Busy);
    assert_eq!(app.exclude(&["h1"]).wait_reason(), Wait::Busy);
}

#[test]
fn excluded_names_outside_the_cluster_do_not_count() {
    let mut app = Scenario::new();
    app.target(9).event(Event::ClusterSize(2)).exclude(&["x", "y"]);
    assert_eq!(app.node("h1", NodeState::Usable).wait_reason(), Wait::Busy);
    assert_eq!(app.node("h2", NodeState::Usable).wait_reason(), Wait::Busy);
    fail_on(&mut app, "h1", 2);
    fail_on(app.wait(secs(60)), "h2", 1);
    assert_eq!(sent(&app), "+x+y +h1");
}

#[test]
fn a_broken_host_that_takes_every_ask_is_left_behind() {
    let mut app = Scenario::under(failures(FailureConfig::new().with_budget(6).with_blacklist(3)));
    app.target(2).event(Event::ClusterSize(3)).grant("early", "bad");
    fail_on(&mut app, "bad", 3);
    app.wait(secs(5)).grant("late", "bad").grant("fine", "good");
    assert_eq!(
        (sent(&app), app.returned(), app.counts()),
        ("+bad".into(), vec![StopReason::AvoidedHost], (0, 0, 2))
    );
    assert_eq!(app.allocator.failure_tracker().blacklist().len(), 1);
}

#[test]
fn a_host_on_which_only_tasks_fail_is_blacklisted_and_costs_no_budget() {
    let mut app = Scenario::running(3);
    for _ in 0..50 {
        app.input(Input::TaskSucceeded("h1".into())).input(Input::TaskSucceeded("h2".into()));
        app.input(Input::TaskFailed("h3".into()));
    }
    assert_eq!((sent(&app), app.failures(), app.counts()), ("+h3".into(), 0, (0, 0, 3)));
}

#[test]
fn the_share_of_a_blacklisted_host_goes_to_the_others() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 1), ("h2", 1)])).target(4);
    assert_eq!(app.exclude(&["h1"]).table(), "*=4 h2=4");
}

#[test]
fn a_strict_profile_whose_hosts_are_all_excluded_says_so() {
    let mut app = Scenario::of(Profile::default().with_relax(Locality::Host));
    app.prefer(Preferences::weights([("h1", 1), ("h2", 1)])).target(1);
    assert_eq!(
        (app.exclude(&["h1"]).wait_reason(), app.table_at(Locality::Host)),
        (Wait::Locality(None), "*=1 h2=1".into())
    );
    assert_eq!(
        (app.exclude(&["h1", "h2"]).wait_reason(), app.table_at(Locality::Host)),
        (Wait::Blacklisted, "*=1 h1=1 h2=1".into())
    );
}

#[test]
fn an_excluded_name_is_sent_again_in_the_managers_spelling() {
    let mut app = Scenario::new();
    app.target(1).exclude(&["NODE1"]).grant("c1", "node1.").exclude(&[]);
    assert_eq!((sent(&app), app.launches.len()), ("+NODE1 +node1. -NODE1-node1.".into(), 0));
}

#[test]
fn static_hosts_of_another_cluster_are_not_why_it_waits() {
    let app = like_spark(&["w", "x", "y", "z"]);
    assert_eq!(app.wait_reason(), Wait::Busy);
}
