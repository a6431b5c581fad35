//! What engines that keep their own plans need: wishes, declines, and a say in retries and sizes.

use wharfinger::task::{AttemptEnd, Task, TaskConfig, TaskError, UnplaceableReason};
use wharfinger::{ExitCause, ProfileId};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

fn declines(app: &mut Scenario, task: u64) -> &mut Scenario {
    let attempt = app.take(task);
    app.act(|scheduler, now| assert!(scheduler.report(now, attempt, AttemptEnd::Declined)))
}

#[test]
fn a_preferred_worker_is_waited_for_a_while_and_a_required_one_for_good() {
    let mut app = Scenario::new();
    app.add((1..=3).map(worker)).submit([Task::new(1).with_preferred_worker(id(3))]);
    app.submit([
        Task::new(2).with_preferred_worker(id(3)),
        Task::new(3).with_required_worker(id(3)),
    ]);
    assert_eq!((app.started(), app.worker_of(1)), (vec![1], Some(3)));
    assert_eq!(app.wait(100_000).started(), [1, 2]);
    assert_eq!(app.succeeds(1).worker_of(3), Some(3));
}

#[test]
fn a_task_whose_required_worker_is_gone_fails_with_that_reason() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).submit([Task::new(1).with_required_worker(id(2))]);
    app.loses(2, ExitCause::NodeLost).wait(100_000);
    assert_eq!(*app.reason(1), UnplaceableReason::WorkerGone(id(2)));
}

#[test]
fn tasks_are_packed_unless_they_are_to_spread() {
    for (spread, expected) in [(false, [3, 0, 0]), (true, [1, 1, 1])] {
        let mut app = Scenario::with(TaskConfig::new().with_spread(spread));
        app.add((1..=3).map(|number| worker(number).with_slots(4))).submit(tasks(0..3));
        assert_eq!([1, 2, 3].map(|number| app.scheduler.attempts_on(id(number)).count()), expected);
    }
}

#[test]
fn a_declined_task_pays_nothing_moves_on_and_does_not_spin() {
    let mut app = Scenario::with(TaskConfig::new().with_max_attempts(1).with_retries(false));
    app.add([worker(1), worker(2)]).submit(tasks([1]));
    assert_eq!(declines(&mut app, 1).worker_of(1), Some(2));
    declines(&mut app, 1).wait(100);
    assert_eq!(declines(&mut app, 1).started(), [0; 0]);
    assert_eq!(app.wait(100).started(), [1]);
}

#[test]
fn a_workers_slots_change_under_its_attempts() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2)]).submit(tasks(0..9));
    assert_eq!(app.act(|it, now| it.set_worker_slots(now, id(1), 3).unwrap()).started(), [0, 1, 2]);
    app.act(|it, now| it.set_worker_slots(now, id(1), 1).unwrap());
    assert_eq!(app.succeeds(0).succeeds(1).started(), [2]);
    assert_eq!(app.succeeds(2).started(), [3]);
}

#[test]
fn without_retries_the_first_failure_or_loss_ends_a_task_and_says_which_it_was() {
    let mut app = Scenario::with(TaskConfig::new().with_retries(false));
    app.add([worker(1), worker(2)]).submit(tasks([1, 2])).fails(1).loses(2, ExitCause::NodeLost);
    assert!(matches!(app.error(1), TaskError::NotRetried { counted: true, .. }));
    assert!(matches!(app.error(2), TaskError::NotRetried { counted: false, .. }));
}

#[test]
fn a_hold_expires_unless_its_time_is_moved() {
    let mut app = Scenario::new();
    app.add([worker(1)]).hold(1, "rows").drain(1);
    for _ in 0..2 {
        app.act(|it, now| it.release_hold_after(now, "rows", secs(10))).wait(9);
    }
    assert_eq!(app.released, [0; 0]);
    assert_eq!(app.wait(1).released, [1]);
}

#[test]
fn a_removed_profile_releases_its_workers_and_takes_no_tasks() {
    let mut app = Scenario::new();
    app.scale(1, at_once().with_min(1)).add([worker(1)]).submit(tasks([1]));
    assert!(app.scheduler.remove_profile(app.now, ProfileId::DEFAULT).is_err());
    app.succeeds(1).act(|it, now| it.remove_profile(now, ProfileId::DEFAULT).unwrap());
    assert_eq!((app.target, &app.released[..]), (Some(0), &[1][..]));
    assert!(app.scheduler.submit(app.now, Task::new(2)).is_err());
    assert_eq!(app.scale(1, at_once()).submit(tasks([2])).target, Some(1));
}

#[test]
fn a_repeated_report_says_that_it_did_not_count() {
    let mut app = Scenario::new();
    let attempt = app.add([worker(1)]).submit(tasks([1])).take(1);
    assert_eq!(
        [(); 2].map(|()| app.scheduler.report(app.now, attempt, AttemptEnd::Succeeded)),
        [true, false]
    );
}

#[test]
fn a_lost_hold_is_an_action_for_a_caller_that_asks() {
    let mut app = Scenario::with(TaskConfig::new().with_data_loss_actions(true));
    app.add([worker(1)]).hold(1, "rows").loses(1, ExitCause::NodeLost);
    assert_eq!((app.losses[0].worker(), app.losses[0].keys()), (id(1), &["rows".to_owned()][..]));
}
