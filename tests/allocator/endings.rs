//! Exits, stops and the failure budget.

use crate::scenario::*;

#[test]
fn a_failure_reported_twice_is_replaced_once() {
    let mut app = Scenario::running(3);
    app.exits("c1", 1).exits("c1", 1);
    assert_eq!((app.counts().2, app.failures(), app.asked()), (2, 1, 1));
    assert_eq!(
        (app.endings(), app.allocator.metrics().ended()),
        (vec![(ExitCause::Failed, Verdict::BOTH)], 1)
    );
}

#[test]
fn repeated_and_unknown_ends_never_take_a_count_below_zero() {
    let mut app = Scenario::running(2);
    app.exits("c1", 0)
        .exits("c1", 0)
        .exits("stranger", 1)
        .exits("c2", 0)
        .accepted("c2")
        .accepted("other");
    assert_eq!((app.counts(), app.failures(), app.released().len()), ((2, 0, 0), 0, 0));
}

#[test]
fn killing_a_worker_four_times_releases_it_once() {
    let mut app = Scenario::running(2);
    for _ in 0..2 {
        app.allocator.stop_worker(app.now, worker(1)).unwrap();
        assert_eq!(app.settle().counts(), (1, 0, 1));
        app.input(Input::StopContainer("c1".into()));
    }
    assert_eq!((app.counts().2, app.released(), app.asked()), (1, vec!["c1".into()], 1));
    assert_eq!(app.stops, [Stop::new("c1", StopReason::Requested).with_place("h1", None)]);
    assert_eq!(
        (app.exits("c1", 143).failures(), app.endings()),
        (0, vec![(ExitCause::Released, Verdict::BLAMELESS)])
    );
    assert_eq!(app.allocator.explain(P).last_exit(), None);
}

#[test]
fn killed_workers_are_replaced_only_up_to_the_target() {
    let mut app = Scenario::new();
    app.target(4).grants(&[("c1", "h1"), ("c2", "h2")]).target(1);
    app.input(Input::StopWorker(worker(1)))
        .input(Input::StopWorker(worker(2)))
        .exits("c1", 0)
        .exits("c2", 0);
    assert_eq!(app.counts(), (1, 0, 0));
}

#[test]
fn failed_workers_are_counted_and_replaced_up_to_the_target() {
    let mut app = Scenario::new();
    app.target(4).grants(&[("c1", "h1"), ("c2", "h2")]).target(2).exits("c1", -1).exits("c2", -1);
    assert_eq!((app.counts(), app.failures()), ((2, 0, 0), 2));
}

#[test]
fn cancelling_one_container_as_it_is_granted_leaves_the_other_served() {
    let mut app = Scenario::new();
    app.target(2).tell(Input::Event(Event::Granted(Grant::new("c1", P, "h"))));
    app.tell(Input::StopContainer("c1".into())).target(1);
    assert_eq!((app.counts(), app.returned()), ((1, 0, 0), vec![StopReason::Requested]));
    assert_eq!(app.grant("c2", "h").counts(), (0, 0, 1));
}

#[test]
fn preemption_costs_no_budget() {
    let mut app = Scenario::under(failures(FailureConfig::new().with_budget(3)));
    app.target(1);
    for n in 0..10 {
        app.grant(&format!("c{n}"), "h").ends(&format!("c{n}"), ExitCause::Preempted);
    }
    assert_eq!(
        (app.failures(), app.launches.len(), app.asked(), app.allocator.metrics().preempted()),
        (0, 10, 1, 10)
    );
}

#[test]
fn a_worker_that_the_host_finds_dead_is_handled_like_one_that_exits() {
    let mut app = Scenario::running(1);
    app.input(Input::WorkerLost(worker(1), Exit::new(ExitCause::Unresponsive))).exits("c1", 137);
    assert_eq!((app.counts(), app.failures(), app.released()), ((1, 0, 0), 1, vec!["c1".into()]));
}

#[test]
fn the_exit_of_a_task_costs_no_budget() {
    let mut app = Scenario::running(3);
    app.input(Input::TaskExited("c1".into(), Exit::from_code(1)));
    app.input(Input::TaskExited("c2".into(), Exit::new(ExitCause::LaunchFailed)));
    app.input(Input::TaskExited("c3".into(), Exit::new(ExitCause::NodeFault)));
    app.input(Input::TaskExited("c4".into(), Exit::from_code(1)));
    let verdicts = [
        (ExitCause::Failed, Verdict::BLAMELESS),
        (ExitCause::LaunchFailed, Verdict::BLAMELESS),
        (ExitCause::NodeFault, Verdict::NODE),
    ];
    assert_eq!(
        (app.endings(), app.released(), app.asked()),
        (verdicts.to_vec(), vec!["c2".into()], 3)
    );
}

#[test]
fn a_spent_budget_cancels_the_asks_and_releases_everything_for_good() {
    let mut app = Scenario::under(failures(FailureConfig::new().with_budget(6).without_backoff()));
    app.fill(1).target(3).accepts = false;
    for n in 1..=6 {
        assert_eq!((app.asked(), app.told("spent the budget")), (2, 0));
        app.grant(&format!("f{n}"), &format!("x{n}")).refused(&format!("f{n}"));
    }
    assert_eq!((app.asked(), app.counts(), app.wait_reason()), (0, (0, 0, 0), Wait::Stopped));
    assert_eq!(app.told("6 container failures spent the budget; a worker failed to launch"), 1);
    assert!(
        app.released().contains(&"c1".into())
            && app.sentence().contains("the failure budget is spent")
    );
    app.wait(secs(7200))
        .target(9)
        .grant("late", "h")
        .event(Event::Adopted(Grant::new("old", P, "h")));
    assert_eq!(
        (app.asked(), app.counts(), app.returned()),
        (0, (0, 0, 0), vec![StopReason::ShuttingDown; 2])
    );
}

#[test]
fn the_default_budget_is_twice_the_highest_target() {
    let mut app = Scenario::under(failures(FailureConfig::new().without_backoff()));
    app.target(4).target(1);
    for n in 1..=8 {
        assert_eq!(app.asked(), 1);
        app.grant(&format!("c{n}"), &format!("h{n}")).exits(&format!("c{n}"), 1);
    }
    assert_eq!(app.wait_reason(), Wait::Stopped);
}

#[test]
fn the_end_of_the_session_ends_everything() {
    let mut app = Scenario::running(2);
    assert_eq!(app.target(3).event(Event::ShutDown("killed".into())).released().len(), 2);
    assert_eq!((app.asked(), app.releasing()), (0, 2));
    assert_eq!((app.event(Event::Finished).releasing(), app.allocator.poll_timeout()), (0, None));
}

#[test]
fn a_release_is_repeated_until_its_exit_or_its_deadline() {
    let mut app = Scenario::running(2);
    app.target(0).input(Input::StopWorker(worker(1))).input(Input::StopWorker(worker(2)));
    assert_eq!(app.wait(secs(30)).exits("c2", 0).released(), ["c1", "c2", "c1", "c2"]);
    assert_eq!((app.wait(secs(269)).releasing(), app.released().len()), (1, 12));
    assert_eq!((app.wait(secs(1)).releasing(), app.stops.len()), (0, 2));
    assert_eq!(app.grant("c1", "h1").releasing(), 1, "it was there after all");
}

#[test]
fn an_ended_container_is_remembered_for_a_bounded_time() {
    let mut app = Scenario::running(1);
    app.exits("c1", 0).wait(secs(599)).grant("c1", "h1");
    assert_eq!(app.launches.len(), 1);
    assert_eq!(app.wait(secs(1)).heartbeat().target(1).grant("c1", "h1").launches.len(), 2);
}
