//! Asks from each task's replica hosts.

use crate::scenario::*;

fn strict(app: &Scenario) -> String {
    app.table_at(Locality::Host)
}

#[test]
fn hosts_are_chosen_so_that_every_task_can_be_local() {
    let mut app = Scenario::new();
    let tasks = [vec!["a", "b"], vec!["b", "c"], vec!["a"]];
    app.prefer(Preferences::replicas(tasks).with_free_slots([("a", 1), ("b", 1), ("c", 1)]))
        .target(3);
    assert_eq!((strict(&app), app.table()), ("*=3 a=1 b=1 c=1".into(), String::new()));
    assert_eq!(app.wait_reason(), Wait::Locality(Some(Time::from_secs(3))));
}

#[test]
fn tasks_are_spread_evenly_when_the_room_is_not_known() {
    let mut app = Scenario::new();
    let tasks = (0..9).map(|task| if task < 6 { vec!["a", "b", "c"] } else { vec!["a"] });
    assert_eq!(strict(app.prefer(Preferences::replicas(tasks)).target(9)), "*=9 a=3 b=3 c=3");
    let tasks = (0..7).map(|task| if task < 6 { ["a"] } else { ["b"] });
    assert_eq!(strict(app.prefer(Preferences::replicas(tasks)).target(7)), "*=7 a=6 b=1");
}

#[test]
fn tasks_share_containers_where_they_share_a_replica() {
    let mut app = Scenario::of(Profile::default().with_slots(3));
    let tasks = [["a", "x"], ["b", "x"], ["c", "x"], ["d", "y"], ["e", "y"]];
    assert_eq!(strict(app.prefer(Preferences::replicas(tasks)).target(2)), "*=2 x=1 y=1");
    assert_eq!(strict(app.target(1)), "*=1 x=1", "the fuller container comes first");
}

#[test]
fn an_unserved_wish_moves_to_another_replica_before_it_relaxes() {
    let mut app = Scenario::new();
    app.prefer(Preferences::replicas([vec!["a", "b"], vec!["c"]])).target(2).grant("c1", "c");
    assert_eq!(strict(app.wait(secs(2))), "*=1 a=1");
    assert_eq!((strict(app.wait(secs(1))), app.table()), ("*=1 b=1".into(), String::new()));
    assert_eq!((strict(app.wait(secs(3))), app.table()), (String::new(), "*=1 a=1 b=1".into()));
    assert_eq!(
        (app.wait_reason(), app.grant("c2", "b").placed()),
        (Wait::Busy, "c:host b:host".into())
    );
    assert_eq!(strict(app.exits("c2", 1)), "*=1 a=1", "what was learnt ends with the wait");
}

#[test]
fn a_wish_relaxes_after_three_moves_however_many_replicas_it_has() {
    let mut app = Scenario::new();
    app.prefer(Preferences::replicas([["a", "b", "c", "d", "e"]])).target(1);
    assert_eq!(strict(app.wait(secs(8))), "*=1 c=1");
    assert_eq!(app.wait(secs(1)).table(), "*=1 a=1 b=1 c=1 d=1 e=1");
}

#[test]
fn a_wish_that_has_just_come_gets_its_own_full_wait() {
    let mut app = Scenario::new();
    app.prefer(Preferences::replicas([["a", "b"]])).target(1).wait(secs(2));
    app.prefer(Preferences::replicas([["x", "y"]]));
    assert_eq!(strict(app.wait(secs(3))), "*=1 x=1");
    assert_eq!(strict(app.wait(secs(1))), "*=1 y=1");
}

#[test]
fn a_profile_that_may_not_relax_moves_and_then_names_every_replica() {
    let mut app = Scenario::of(Profile::default().with_relax(Locality::Host));
    assert_eq!(strict(app.prefer(Preferences::replicas([["a", "b"]])).target(1)), "*=1 a=1");
    assert_eq!(strict(app.wait(secs(3))), "*=1 b=1");
    assert_eq!((strict(app.wait(secs(3))), app.table()), ("*=1 a=1 b=1".into(), String::new()));
}

#[test]
fn tasks_with_no_room_and_workers_with_no_task_are_asked_for_loosely() {
    let mut app = Scenario::new();
    app.prefer(Preferences::replicas([vec!["a"], vec!["a"], vec![]]).with_free_slots([("a", 1)]))
        .target(4);
    assert_eq!((strict(&app), app.table()), ("*=1 a=1".into(), "*=3 a=2".into()));
}

#[test]
fn with_no_patience_nothing_is_strict() {
    let mut app = Scenario::under(requests(RequestConfig::default().with_patience(secs(0))));
    app.prefer(Preferences::replicas([["a", "b"]])).target(1);
    assert_eq!((strict(&app), app.table()), (String::new(), "*=1 a=1 b=1".into()));
}

#[test]
fn held_containers_serve_tasks_unless_the_tasks_found_no_room_there() {
    let tasks = || Preferences::replicas([["h1"], ["h2"], ["h3"]]);
    let mut app = Scenario::running(1);
    app.accepts = false;
    app.target(2).grant("c2", "h2").target(5);
    assert_eq!(strict(app.prefer(tasks())), "*=1 h3=1");
    assert_eq!(
        strict(app.prefer(tasks().unplaced())),
        "*=2 h1=1 h3=1",
        "only the starting one counts"
    );
    assert_eq!(strict(app.exits("c1", 0)), "*=2 h1=1 h3=1");
    assert_eq!(strict(app.accepted("c2")), "*=2 h1=1 h3=1");
    assert_eq!(strict(app.prefer(tasks().unplaced())), "*=3 h1=1 h2=1 h3=1");
    assert_eq!(strict(app.grant("c3", "h1")), "*=2 h2=1 h3=1");
}

#[test]
fn a_blacklisted_replica_is_passed_over() {
    let mut app = Scenario::new();
    app.prefer(Preferences::replicas([["a", "b"]])).target(1);
    assert_eq!(strict(app.exclude(&["a"])), "*=1 b=1");
    assert_eq!((strict(app.exclude(&["a", "b"])), app.table()), (String::new(), "*=1".into()));
    assert_eq!(strict(app.exclude(&[])), "*=1 a=1");
}

#[test]
fn waits_start_only_once_the_manager_can_hear_of_them() {
    let mut app = Scenario::new();
    app.tell(Input::Pause).prefer(Preferences::replicas([["a", "b"]])).target(1).wait(secs(60));
    assert_eq!((app.batches.len(), app.wait_reason()), (0, Wait::Manager));
    assert_eq!(strict(app.event(Event::Registered(Session::new(View::Ask)))), "*=1 a=1");
}
