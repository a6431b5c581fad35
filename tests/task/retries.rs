//! Attempts, blame, holds, and tasks that can run nowhere.

use wharfinger::task::{
    Failure, FailureKind, Outcome, Task, TaskConfig, TaskError, TaskNotice, UnplaceableReason,
};
use wharfinger::{ExitCause, HostName, ProfileId};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

fn lost_holds(app: &Scenario) -> Vec<(u64, Vec<String>)> {
    let lost = app.notices.iter().filter_map(|notice| match notice {
        TaskNotice::HoldsLost { worker, keys, .. } => Some((worker.number(), keys.clone())),
        _ => None,
    });
    lost.collect()
}

#[test]
fn a_task_gets_exactly_three_attempts_each_on_another_host() {
    let mut app = Scenario::new();
    app.add((1..=4).map(|number| worker(number).with_slots(2))).submit(tasks([1]));
    for number in 1..=3 {
        assert_eq!((app.running[&1].number(), app.worker_of(1)), (number, Some(number.into())));
        app.fails(1).wait(1);
    }
    assert_eq!(app.error(1).to_string(), "task 1 failed on attempt 3 of 3: boom");
    assert!(app.running.is_empty());
}

#[test]
fn a_retry_asks_for_a_worker_and_giving_up_withdraws_the_ask() {
    let mut app = Scenario::with(TaskConfig::default().with_reuse(false).with_max_attempts(2));
    app.scale(1, at_once()).submit(tasks([1])).add([worker(1)]).fails(1);
    assert_eq!((app.released.clone(), app.target), (vec![1], Some(1)));
    app.add([worker(2)]).fails(1);
    assert_eq!((app.released.clone(), app.target), (vec![1, 2], Some(0)));
}

#[test]
fn a_retry_goes_before_tasks_that_have_not_run() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).submit(tasks(1..=9)).fails(1).succeeds(2);
    assert_eq!(app.started(), [1, 3]);
}

#[test]
fn a_late_or_repeated_report_is_not_taken_for_the_next_attempt() {
    let mut app = Scenario::new();
    let first = app.add((1..=3).map(worker)).submit(tasks([1])).take(1);
    for _ in 0..5 {
        app.act(|scheduler, now| scheduler.failed(now, first, Failure::counted("boom")));
    }
    app.act(|scheduler, now| scheduler.succeeded(now, first));
    assert_eq!((app.running[&1].number(), app.ended.len(), app.notices.len()), (2, 0, 1));

    app.succeeds(1).ended.clear();
    app.submit(tasks([1])).act(|scheduler, now| scheduler.succeeded(now, first));
    assert!(app.ended.is_empty(), "the id was used again, the attempt's was not");
}

#[test]
fn a_fatal_failure_is_not_retried() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).submit(tasks([1])).fails_with(1, Failure::fatal("bad query"));
    assert_eq!(app.error(1).to_string(), "task 1 failed fatally: bad query");
}

#[test]
fn ten_preemptions_cost_no_attempt() {
    let mut app = Scenario::new();
    app.submit(tasks([1]));
    for number in 1..=10 {
        app.add([worker(number)]).loses(number, ExitCause::Preempted);
    }
    app.add((11..=13).map(worker)).fails(1).fails(1).wait(1);
    assert_eq!(app.running[&1].number(), 13);
}

#[test]
fn a_task_that_keeps_losing_its_node_is_bounded() {
    let mut app = Scenario::with(TaskConfig::default().with_max_losses(5));
    app.add((1..=9).map(worker)).submit(tasks([1]));
    for number in 1..=5 {
        assert_eq!(app.worker_of(1), Some(number));
        app.wait(60).loses(number, ExitCause::NodeLost);
    }
    assert!(matches!(app.error(1), TaskError::LostTooOften { losses: 5, .. }));
}

#[test]
fn the_cause_of_a_workers_exit_decides_what_its_tasks_pay() {
    for (cause, kind) in [
        (ExitCause::Failed, FailureKind::Counted),
        (ExitCause::LimitExceeded, FailureKind::Counted),
        (ExitCause::Preempted, FailureKind::Free),
        (ExitCause::LaunchFailed, FailureKind::Lost),
        (ExitCause::NodeLost, FailureKind::Lost),
    ] {
        let mut app = Scenario::new();
        app.add([worker(1), worker(2)]).submit(tasks([1])).loses(1, cause);
        let [TaskNotice::AttemptFailed { failure, host, .. }] = &app.notices[..] else {
            panic!("{:?}", app.notices);
        };
        assert_eq!((failure.kind(), host, app.worker_of(1)), (kind, &Some("h1".into()), Some(2)));
    }
}

#[test]
fn a_success_is_reported_with_its_host() {
    let mut app = Scenario::new();
    app.add([worker(1)]).submit(tasks([1])).succeeds(1);
    let h1 = HostName::from("h1");
    assert!(
        matches!(&app.notices[..], [TaskNotice::AttemptSucceeded { host: Some(host), .. }] if *host == h1)
    );
    assert_eq!(app.ended[&1], Outcome::Succeeded);
}

#[test]
fn a_lost_worker_reports_its_keys_once() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)])
        .hold(1, "b")
        .hold(1, "a")
        .hold(1, "a")
        .hold(1, "c")
        .hold(2, "a");
    app.act(|scheduler, now| scheduler.release_hold(now, "c"));
    app.loses(1, ExitCause::NodeLost).loses(1, ExitCause::NodeLost);
    assert_eq!(lost_holds(&app), [(1, vec!["a".into(), "b".into()])]);
    assert!(app.scheduler.hold(app.now, id(1), "a").is_err());
}

#[test]
fn another_workers_fault_costs_no_attempt_and_loses_that_workers_keys() {
    let mut app = Scenario::with(TaskConfig::default().with_max_attempts(1));
    app.add([worker(1), worker(2)]).hold(2, "map-7").submit(tasks([1]));
    app.fails_with(1, Failure::caused_by(id(2), "fetch failed"));
    assert_eq!((app.worker_of(1), lost_holds(&app)), (Some(1), vec![(2, vec!["map-7".into()])]));
}

#[test]
fn a_retry_passes_over_the_host_where_it_failed_but_not_for_ever() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2).with_host("h1"), worker(3)]);
    app.submit([Task::new(1).with_hosts(["h1"]), Task::new(2).with_hosts(["h3"])])
        .fails(1)
        .wait(29);
    assert_eq!(app.why(1), "waiting for a slot away from where it failed, until 30.000s");
    assert_eq!(app.scheduler.shunned_hosts(1), [HostName::from("h1")]);
    assert_eq!(app.wait(1).started(), [1, 2]);
}

#[test]
fn on_a_single_host_a_retry_takes_another_worker_at_once() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2).with_host("h1")]).submit(tasks([1]));
    assert_eq!(app.fails(1).worker_of(1), Some(2));
    assert_eq!(app.fails(1).wait(1).worker_of(1), Some(1), "without scaling, no third can come");
}

#[test]
fn a_task_that_failed_on_the_only_worker_gets_another() {
    let mut app = Scenario::new();
    app.scale(4, at_once().with_max(1)).submit(tasks([1])).add([worker(1).with_slots(4)]).fails(1);
    assert_eq!((app.worker_of(1), app.released.clone(), app.target), (None, vec![1], Some(1)));
    assert_eq!(app.wait(119).add([worker(2)]).worker_of(1), Some(2));
}

#[test]
fn a_task_that_failed_everywhere_is_retried_in_place_if_no_worker_comes() {
    let mut app = Scenario::new();
    app.scale(1, at_once()).submit(tasks([1])).add([worker(1)]).hold(1, "data").fails(1).wait(29);
    assert_eq!((app.running.len(), app.released.len(), app.target), (0, 0, Some(2)));
    assert_eq!(app.wait(1).worker_of(1), Some(1));
}

#[test]
fn a_worker_is_exchanged_only_if_it_never_worked_and_the_retry_has_nowhere_else() {
    let mut app = Scenario::new();
    app.scale(1, at_once()).submit(tasks([1, 2])).add([worker(1), worker(2)]).fails(1);
    assert_eq!((app.released.clone(), app.target), (vec![], Some(2)));

    let mut app = Scenario::new();
    app.scale(1, at_once()).submit(tasks([1])).add([worker(1)]).fails(1);
    assert_eq!((app.released.clone(), app.target), (vec![1], Some(1)));
}

#[test]
fn tasks_fail_after_the_grace_time_however_the_last_worker_was_lost() {
    for cause in [ExitCause::LaunchFailed, ExitCause::Unresponsive] {
        let mut app = Scenario::with(TaskConfig::default().with_no_worker_timeout(secs(600)));
        app.add([worker(1)]).submit(tasks([1, 2])).wait(1000).loses(1, cause).wait(599);
        assert_eq!(
            app.why(2),
            "waiting for a new worker, and fails at 1600.000s: its profile has no worker"
        );
        app.wait(1);
        assert_eq!([app.reason(1), app.reason(2)], [&UnplaceableReason::NoWorkers; 2]);
    }
}

#[test]
fn a_task_too_large_for_every_worker_fails_at_its_own_deadline() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2)]).submit([Task::new(1).with_slots(3), Task::new(2)]);
    app.wait(119).submit([Task::new(3).with_slots(3)]).wait(1);
    assert_eq!(
        (app.reason(1), app.started(), app.ended.len()),
        (&UnplaceableReason::TooLarge, vec![2], 1)
    );
    assert_eq!(app.wait(120).reason(3), &UnplaceableReason::TooLarge);
}

#[test]
fn tasks_behind_busy_workers_have_no_deadline() {
    for reuse in [true, false] {
        let mut app = Scenario::with(TaskConfig::default().with_reuse(reuse));
        app.scale(1, at_once().with_max(1)).submit(tasks([1, 2])).add([worker(1)]);
        assert_eq!((app.wait(100_000).ended.len(), app.scheduler.poll_timeout()), (0, None));
    }
}

#[test]
fn an_unservable_profile_fails_its_tasks_with_the_reason() {
    let mut app = Scenario::new();
    app.scale(1, at_once()).submit(tasks([1])).wait(10);
    app.act(|scheduler, now| {
        scheduler.set_unservable(now, ProfileId::DEFAULT, Some("no node has 9 TiB"))
    });
    let sentence = "task 1 can run nowhere: its profile cannot be served: no node has 9 TiB";
    assert_eq!((app.wait(120).error(1).to_string(), app.target), (sentence.into(), Some(0)));
}

#[test]
fn a_profile_that_can_be_served_again_loses_its_short_deadline() {
    let mut app = Scenario::new();
    app.submit(tasks([1]))
        .act(|scheduler, now| scheduler.set_unservable(now, ProfileId::DEFAULT, Some("quota")));
    app.wait(60).act(|scheduler, now| scheduler.set_unservable(now, ProfileId::DEFAULT, None));
    assert_eq!(app.wait(300).add([worker(1)]).started(), [1]);
}
