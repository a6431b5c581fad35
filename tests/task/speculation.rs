//! Copies of slow attempts.

use std::time::Duration;

use wharfinger::task::{AttemptEnd, Outcome, Speculation, Task, TaskConfig};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

fn speculating(speculation: Speculation) -> Scenario {
    Scenario::with(TaskConfig::new().with_speculation(speculation))
}

/// Task 1 has succeeded in 10 s on worker 1, and task 2 still runs on worker 2.
fn straggling(mut app: Scenario) -> Scenario {
    app.add([worker(1), worker(2)]).submit(tasks([1, 2])).wait(10).succeeds(1);
    app
}

fn report(app: &mut Scenario, task: u64, fraction: f64) {
    let attempt = app.running[&task].attempt();
    app.act(|scheduler, now| scheduler.report_progress(now, attempt, fraction));
}

#[test]
fn nothing_is_copied_by_default() {
    assert_eq!(straggling(Scenario::new()).wait(1000).copied(), []);
}

#[test]
fn the_first_success_wins_and_the_losers_end_is_no_failure() {
    let mut app = straggling(speculating(Speculation::new()));
    assert_eq!(app.wait(2).copied(), []);
    assert_eq!(app.wait(1).copied(), [(2, 1)]);
    let (copy, original) = (app.copies[0].attempt(), app.take(2));
    app.act(|it, now| assert!(it.report(now, copy, AttemptEnd::Succeeded)));
    assert_eq!((&app.stops[..], &app.ended[&2]), (&[2][..], &Outcome::Succeeded));
    app.act(|it, now| assert!(!it.report(now, original, AttemptEnd::Succeeded)));
    assert!(app.notices.iter().all(|notice| !notice.to_string().contains("failed")));
}

#[test]
fn a_slow_copy_gets_one_more_and_no_two_share_a_host() {
    let mut app = straggling(speculating(Speculation::new()));
    app.add([worker(3).with_host("h1"), worker(4), worker(5)]).wait(1000);
    assert_eq!(app.copied(), [(2, 1), (2, 4)]);
}

#[test]
fn copies_that_crash_beside_other_work_leave_the_original_its_seat() {
    let mut app = speculating(Speculation::new().with_threshold(secs(10)));
    app.add([worker(1).with_slots(2)]).submit(tasks([1, 2]));
    for number in [2, 3] {
        app.add([worker(number).with_slots(2)]).wait(20);
        assert!(app.copied().contains(&(1, number)) && app.copied().contains(&(2, number)));
        app.loses(number, wharfinger::ExitCause::Failed);
    }
    let snapshot = app.scheduler.save(app.now);
    let restored =
        wharfinger::task::TaskScheduler::restore(snapshot, TaskConfig::new(), app.now, 2).unwrap();
    assert_eq!(restored.progress().running(), 2);
}

#[test]
fn a_lone_task_gets_a_copy_only_past_a_threshold() {
    for (threshold, copies) in [(Duration::MAX, 0), (secs(10), 1)] {
        let mut app = speculating(Speculation::new().with_threshold(threshold));
        assert_eq!(
            app.add([worker(1), worker(2)]).submit(tasks([1])).wait(20).copies.len(),
            copies
        );
    }
}

/// Spark applies the threshold only to a stage that fits in one executor. We apply it to any, since
/// the cap and the ordinary work's precedence bound what that costs.
#[test]
fn with_none_finished_each_task_is_copied_once_just_past_the_threshold() {
    let mut app = speculating(Speculation::new().with_threshold(secs(3600)));
    app.add([worker(1).with_slots(2)])
        .submit(tasks([1, 2]))
        .add([worker(2).with_slots(2), worker(3)]);
    assert_eq!(app.wait(3600).copies.len(), 0);
    assert_eq!(app.wait(1).copies.len(), 2);
    assert_eq!(app.wait(1000).copies.len(), 2);
}

/// With a bar of zero Spark copies the quick task too. We never copy one that reports a near end.
#[test]
fn of_two_tasks_past_the_bar_only_the_one_that_reports_a_far_end_is_copied() {
    for (bar, expected) in [(0, &[4][..]), (10, &[4]), (50, &[])] {
        let config = Speculation::new().with_quorum_percent(75).with_min_run_time(secs(bar));
        let mut app = speculating(config);
        app.add((1..=5).map(worker))
            .submit(tasks(1..=5))
            .wait(20)
            .succeeds(1)
            .succeeds(2)
            .succeeds(3);
        report(&mut app, 4, 0.25);
        report(&mut app, 5, 0.9);
        assert_eq!(Vec::from_iter(app.wait(15).copied().iter().map(|it| it.0)), expected);
    }
}

#[test]
fn progress_reports_find_a_straggler_before_any_task_has_ended() {
    let mut app = speculating(Speculation::new());
    app.add((1..=4).map(worker)).submit(tasks(1..=3)).wait(10);
    [(1, 0.1), (2, 0.1), (3, 0.01)]
        .into_iter()
        .for_each(|(task, done)| report(&mut app, task, done));
    assert_eq!(app.copied(), [(3, 4)]);
}

#[test]
fn an_attempt_that_will_not_end_before_its_worker_goes_is_copied() {
    for (grace, copies) in [(1, 1), (100, 0)] {
        let mut app = speculating(Speculation::new());
        app.add([worker(1), worker(2)])
            .submit(tasks([1, 2]))
            .wait(10)
            .succeeds(1)
            .submit(tasks([3]))
            .succeeds(2);
        app.act(|it, now| it.warn_worker(now, id(1), now + secs(grace)));
        assert_eq!(app.copies.len(), copies);
    }
}

#[test]
fn a_copy_gives_its_slot_to_ordinary_work() {
    let mut app = straggling(speculating(Speculation::new()));
    let copy = app.wait(10).submit(tasks([3])).copies[0].attempt();
    assert_eq!(app.stops, [2]);
    assert_eq!(app.act(|it, now| it.stopped(now, copy)).started(), [2, 3]);
}

#[test]
fn no_copy_takes_a_slot_that_a_task_passes_over_for_now() {
    let mut app = straggling(speculating(Speculation::new()));
    app.wait(2).submit([Task::new(3).with_hosts(["h2"])]).wait(10);
    assert_eq!((app.worker_of(3), app.copied()), (Some(1), vec![]));
}

#[test]
fn copies_are_capped_and_gangs_get_none() {
    let mut app = speculating(Speculation::new().with_threshold(secs(1)));
    app.add((1..=100).map(worker)).gang(tasks(0..3)).wait(10);
    assert_eq!(app.copies.len(), 0);
    assert_eq!(app.submit(tasks(10..40)).wait(10).copies.len(), 10);
}

/// In SPARK-49485 no worker was sought for a copy while there were idle ones on the straggler's host.
/// In SPARK-41192 a copy that was no longer needed still counted as demand.
#[test]
fn a_worker_is_sought_on_another_host_and_that_demand_ends_with_the_original() {
    let mut app = speculating(Speculation::new());
    app.scale(2, at_once().with_idle_timeout(secs(5))).add([worker(1).with_slots(2)]);
    app.submit([1, 2].map(|id| Task::new(id).with_hosts(["h1", "h9"]))).wait(10).succeeds(1);
    assert_eq!(app.target, Some(1));
    assert_eq!((app.wait(10).target, app.copies.len()), (Some(2), 0));
    let wishes = format!("{:?}", app.preferences.last().unwrap());
    assert!(wishes.contains("h9") && !wishes.contains("h1"), "{wishes}");
    app.succeeds(2).wait(10);
    assert_eq!((app.target, &app.released[..]), (Some(0), &[1][..]));
}
