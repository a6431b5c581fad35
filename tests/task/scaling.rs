//! Targets, preferences and idle workers.

use wharfinger::device::{DeviceRequest, Share};
use wharfinger::request::Preferences;
use wharfinger::task::{Backlog, Scaler, ScalingConfig, Task, TaskConfig, UnplaceableReason};
use wharfinger::{ExitCause, Profile, Resources, Time};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

#[test]
fn the_target_doubles_its_rise_up_to_the_backlog_and_falls_at_once() {
    let mut app = Scenario::new();
    app.scale(4, ScalingConfig::default()).submit(tasks(0..80));
    let targets = [0, 1, 1, 1, 1, 1].map(|wait| app.wait(wait).target.unwrap());
    assert_eq!(targets, [1, 3, 7, 15, 20, 20]);
    app.act(|scheduler, now| (5..80).for_each(|task| scheduler.cancel(now, task)));
    assert_eq!(app.target, Some(2));
    assert_eq!(app.submit(tasks(100..200)).wait(1).target, Some(3), "the rise starts again at one");
}

#[test]
fn the_initial_target_holds_until_work_comes_or_its_workers_idle_out() {
    let config = ScalingConfig::default().with_initial(3);
    let mut app = Scenario::new();
    assert_eq!(
        app.scale(1, config.clone()).wait(1000).add((1..=3).map(worker)).wait(59).target,
        Some(3)
    );
    assert_eq!((app.wait(1).target, app.released.len()), (Some(0), 3));
    assert_eq!(Scenario::new().scale(1, config).submit(tasks([1])).target, Some(1));
}

#[test]
fn workers_that_end_after_demand_fell_are_not_replaced() {
    let mut app = Scenario::new();
    app.scale(1, at_once()).submit(tasks(1..=4)).add((1..=4).map(worker)).succeeds(3).succeeds(4);
    assert_eq!(app.loses(3, ExitCause::Failed).loses(4, ExitCause::Failed).target, Some(2));
}

#[test]
fn five_workers_idle_out_together_and_the_next_task_asks_for_one() {
    let mut app = Scenario::new();
    app.scale(1, ScalingConfig::default()).add((1..=5).map(worker)).wait(60);
    assert_eq!((app.released.len(), app.target), (5, Some(0)));
    assert_eq!(app.submit(tasks([1])).target, Some(1));
}

#[test]
fn workers_that_idle_because_of_locality_waits_are_not_released() {
    let mut app = Scenario::with(TaskConfig::default().with_host_wait(secs(300)));
    app.scale(1, at_once().with_max(100))
        .submit((0..8000).map(|task| Task::new(task).with_hosts(["h1"])));
    app.add((1..=100).map(worker)).wait(200);
    assert_eq!((app.running.len(), app.released.len(), app.target), (1, 0, Some(100)));
}

#[test]
fn releasing_idle_workers_leaves_the_target_alone() {
    let mut app = Scenario::new();
    app.scale(1, at_once()).submit(tasks(1..=5)).add((1..=8).map(worker)).wait(60);
    assert_eq!((app.released.clone(), app.target), (vec![6, 7, 8], Some(5)));
}

#[test]
fn work_that_comes_as_the_idle_time_ends_reuses_the_workers() {
    for min in [0, 2] {
        let mut app = Scenario::new();
        app.scale(1, ScalingConfig::default().with_min(min)).add([worker(1), worker(2)]);
        app.now = Time::from_secs(60);
        assert_eq!((app.submit(tasks([1, 2])).running.len(), app.released.len()), (2, 0));
    }
}

#[test]
fn an_idle_worker_is_released_exactly_at_its_timeout_down_to_the_minimum() {
    let mut app = Scenario::new();
    app.scale(1, at_once().with_min(1).with_idle_timeout(secs(5))).add([worker(1), worker(2)]);
    assert_eq!(app.scheduler.poll_timeout(), Some(Time::from_secs(5)));
    assert_eq!((app.wait(5).released.len(), app.scheduler.poll_timeout()), (1, None));
}

#[test]
fn a_worker_that_holds_data_is_never_released() {
    let mut app = Scenario::new();
    app.scale(1, at_once())
        .add([worker(1), worker(2)])
        .hold(1, "a")
        .hold(2, "a")
        .hold(2, "b")
        .drain(1);
    assert!(app.wait(10_000).released.is_empty());
    assert_eq!(
        app.act(|scheduler, now| scheduler.release_hold(now, "a")).wait(10_000).released,
        [1]
    );
    assert_eq!(
        app.act(|scheduler, now| scheduler.release_hold(now, "b")).wait(60).released,
        [1, 2]
    );
}

#[test]
fn lowering_the_maximum_drains_the_excess_idlest_first() {
    let mut app = Scenario::new();
    app.scale(1, ScalingConfig::fixed(3)).add((1..=3).map(worker)).submit(tasks([1, 2]));
    app.scale(1, ScalingConfig::fixed(1)).submit(tasks([3]));
    assert_eq!((app.released.clone(), app.stops.len(), app.target), (vec![3], 0, Some(1)));
    assert_eq!((app.succeeds(2).released.clone(), app.worker_of(3)), (vec![3, 2], None));
}

#[test]
fn without_reuse_a_container_with_no_task_is_released_at_once() {
    let mut app = Scenario::with(TaskConfig::default().with_reuse(false));
    app.scale(1, at_once()).submit(tasks([1])).add([worker(1), worker(2)]);
    assert_eq!((app.started(), app.released.clone()), (vec![1], vec![2]));
}

#[test]
fn the_target_follows_what_fits_on_a_worker() {
    let quarter = DeviceRequest::shared("gpu", Share::new(1, 4).unwrap());
    let profile = Profile::new(Resources::new().with_cores(8).with_named("gpu", 1)).with_slots(8);
    let shapes: [(&dyn Fn(Task) -> Task, u32); 3] = [
        (&|task| task, 2),
        (&|task| task.with_slots(3), 6),
        (&|task| task.with_devices(quarter.clone()), 3),
    ];
    for (shape, target) in shapes {
        let mut app = Scenario::new();
        app.act(|scheduler, now| scheduler.set_scaling(now, &profile, at_once()).unwrap());
        assert_eq!(app.submit(tasks(0..12).map(shape)).target, Some(target));
    }
}

#[test]
fn tasks_too_large_for_the_profile_do_not_keep_asking_for_workers() {
    let mut app = Scenario::new();
    app.scale(2, ScalingConfig::default()).submit(tasks(0..100).map(|task| task.with_slots(3)));
    assert_eq!(app.add([worker(1).with_slots(2)]).wait(100).target, Some(0));
    assert_eq!(app.wait(20).reason(99), &UnplaceableReason::TooLarge);
}

#[test]
fn preferences_name_only_the_waiting_tasks_that_the_missing_workers_could_take() {
    let mut app = Scenario::new();
    app.scale(1, at_once().with_max(2))
        .submit((1..=5).map(|n| Task::new(n).with_hosts([format!("h{n}")])));
    app.act(|_, _| ()).add([worker(1)]).add([worker(2)]).succeeds(1);
    let expected = [&[["h1"], ["h2"]][..], &[["h2"]], &[]];
    assert_eq!(
        app.preferences,
        expected.map(|tasks| Preferences::replicas(tasks.to_vec()).unplaced())
    );
}

#[test]
fn preferences_leave_out_hosts_where_the_task_failed() {
    let mut app = Scenario::with(TaskConfig::default().with_reuse(false));
    app.scale(1, at_once())
        .submit([Task::new(1).with_hosts(["h1", "h2"])])
        .add([worker(1)])
        .fails(1);
    assert_eq!(app.preferences.last(), Some(&Preferences::replicas([["h2"]]).unplaced()));
}

#[test]
fn large_preferences_are_not_rebuilt_for_each_small_change() {
    let mut app = Scenario::new();
    app.scale(1, at_once())
        .submit((0..2000).map(|task| Task::new(task).with_hosts([format!("h{task}")])));
    for number in 0..20 {
        app.add([worker(number)]);
    }
    assert_eq!(app.preferences.len(), 1);
    let rest = (20..2000).map(|task| [format!("h{task}")]);
    assert_eq!(app.wait(1).preferences[1..], [Preferences::replicas(rest).unplaced()]);
}

#[test]
fn the_scaler_alone_releases_only_idle_workers_that_the_backlog_does_not_need() {
    let mut scaler = Scaler::new(at_once()).unwrap();
    (1..=3).for_each(|number| scaler.set_idle(Time::from_secs(number), id(number)));
    scaler.clear_idle(id(1));
    assert_eq!(scaler.update(Time::ZERO, Backlog::new(3, 4).with_slots(4).with_workers(3)), 2);
    assert_eq!(scaler.poll_timeout(), Some(Time::from_secs(62)));
    let late = Time::from_secs(100);
    assert_eq!([scaler.poll_release(late), scaler.poll_release(late)], [Some(id(2)), None]);
    assert_eq!(scaler.update(late, Backlog::new(u64::MAX, u64::MAX).with_slots(0)), u32::MAX);
}
