//! All or nothing.

use wharfinger::device::{Device, DeviceRequest};
use wharfinger::task::ScalingConfig;
use wharfinger::task::{Outcome, Task, TaskConfig, TaskError, TaskStatus, UnplaceableReason};
use wharfinger::{ErrorKind, ExitCause, Locality, ProfileId};

use crate::scenario::{Scenario, at_once, tasks, worker};

#[test]
fn a_gang_starts_whole_or_not_at_all_and_succeeds_together() {
    let mut app = Scenario::new();
    app.add((1..=3).map(worker)).submit(tasks([9])).gang(tasks(1..=3));
    assert_eq!((app.started(), app.scheduler.explain(1)), (vec![9], Some(TaskStatus::Assembling)));
    assert_eq!(app.succeeds(9).started(), [1, 2, 3]);
    app.succeeds(1).succeeds(2);
    assert_eq!((app.ended.len(), app.scheduler.explain(1)), (1, Some(TaskStatus::WaitingForGang)));
    assert_eq!(app.succeeds(3).scheduler.progress().succeeded(), 4);
}

#[test]
fn one_members_failure_stops_the_others_and_retries_all() {
    let mut app = Scenario::new();
    app.add((1..=3).map(worker)).gang(tasks(1..=3)).succeeds(3).fails(1);
    assert_eq!((app.stops.clone(), app.started()), (vec![2], vec![2]));
    app.stopped(2);
    assert!(app.running.len() == 3 && app.running.values().all(|start| start.number() == 2));
    assert_ne!(app.worker_of(1), Some(1));
}

#[test]
fn a_gang_pays_one_attempt_a_round_and_fails_as_one() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).gang(tasks([1, 2]));
    app.fails(1).fails(2).fails(2).fails(1).wait(1);
    assert_eq!((app.running.len(), app.ended.len()), (2, 0));
    app.fails(2).stopped(1);
    assert!(
        matches!(app.error(1), TaskError::AttemptsSpent { task, attempts: 3, .. } if task.get() == 2)
    );
    assert_eq!(app.error(1), app.error(2));
}

#[test]
fn losing_a_worker_with_several_members_is_one_loss() {
    let mut app = Scenario::with(TaskConfig::default().with_max_losses(2));
    app.add([worker(1).with_slots(3), worker(2).with_slots(3)]).gang(tasks(1..=3));
    app.loses(1, ExitCause::NodeLost);
    assert_eq!((app.started(), app.stops.len()), (vec![1, 2, 3], 0));
}

#[test]
fn cancelling_one_member_cancels_the_gang() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).gang(tasks([1, 2])).gang(tasks([3, 4])).cancel(4);
    app.fails(1).cancel(1).stopped(2);
    assert_eq!(Vec::from_iter(app.ended.values()), [&Outcome::Cancelled; 4]);
}

#[test]
fn a_stream_of_small_tasks_cannot_starve_a_gang_even_beside_an_endless_task() {
    let mut app = Scenario::new();
    app.add((1..=3).map(|number| worker(number).with_slots(2))).submit(tasks(100..106));
    app.gang((1..=2).map(|task| Task::new(task).with_slots(2))).submit(tasks(106..1000));
    for _ in 0..12 {
        let Some(next) = app.started().into_iter().find(|&task| task > 100) else { break };
        app.wait(1).succeeds(next);
    }
    assert_eq!(app.started()[..3], [1, 2, 100]);
}

#[test]
fn a_gang_behind_a_task_that_waits_for_a_device_cannot_starve_either() {
    let gpu_task = |task| Task::new(task).with_devices(DeviceRequest::whole("gpu", 1));
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(3).with_devices(["0"].map(|at| Device::new("gpu", at)))]);
    app.submit([gpu_task(8), gpu_task(9)]).submit(tasks([10, 11])).gang(tasks([1, 2]));
    assert_eq!(app.submit(tasks(12..99)).wait(5).succeeds(10).started(), [8, 11, 12]);
    assert_eq!(app.succeeds(8).succeeds(11).started(), [9, 12]);
    assert_eq!(app.succeeds(12).started(), [1, 2, 9]);
}

#[test]
fn a_gang_that_the_workers_cannot_hold_blocks_nothing_and_fails_at_its_deadline() {
    let mut app = Scenario::new();
    app.add((1..=3).map(worker)).gang(tasks(1..=4)).wait(60).gang(tasks([5, 6])).submit(tasks([7]));
    assert_eq!(app.started(), [5, 6, 7]);
    assert_eq!(app.wait(60).reason(4), &UnplaceableReason::GangTooLarge);
}

#[test]
fn a_gang_above_the_maximum_fails_at_once() {
    let mut app = Scenario::new();
    app.scale(4, at_once().with_max(2));
    let error = app.scheduler.submit_gang(app.now, tasks(1..=9)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the gang of task `1` is past the limit of 2 workers of profile 0: it needs 3"
    );
    let wide = (1..=3).map(|task| Task::new(task).with_slots(3));
    assert_eq!(app.scheduler.submit_gang(app.now, wide).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(app.gang(tasks(1..=8)).scheduler.progress().total(), 8);
}

#[test]
fn a_gang_is_asked_for_whole_and_its_workers_do_not_idle_out_while_it_assembles() {
    let mut app = Scenario::new();
    assert_eq!(app.scale(1, ScalingConfig::default()).gang(tasks(1..=4)).target, Some(4));
    for number in 1..=4 {
        app.wait(500).add([worker(number)]);
    }
    assert_eq!((app.running.len(), app.released.len()), (4, 0));
}

#[test]
fn without_reuse_a_gang_collects_new_workers() {
    let mut app = Scenario::with(TaskConfig::default().with_reuse(false));
    app.scale(1, at_once().with_max(2)).submit(tasks([8, 9])).add([worker(1), worker(2)]);
    app.gang(tasks([1, 2])).submit(tasks(10..20)).wait(5);
    assert_eq!(app.succeeds(8).add([worker(3)]).started(), [9]);
    assert_eq!(app.succeeds(9).add([worker(4)]).started(), [1, 2]);
}

#[test]
fn a_gang_across_profiles_keeps_its_place_in_each() {
    let (mut app, server) = (Scenario::new(), ProfileId::new(1));
    app.add([worker(1), worker(2)]).submit(tasks([9])).gang(tasks([1, 2]));
    app.gang([Task::new(3), Task::new(4).with_profile(server)]);
    assert_eq!(app.add([worker(3).with_profile(server)]).started(), [9]);
    assert_eq!(app.succeeds(9).succeeds(1).started(), [2, 3, 4]);
}

#[test]
fn a_gang_may_span_profiles_and_takes_near_slots() {
    let (mut app, server) = (Scenario::new(), ProfileId::new(1));
    app.add((1..=3).map(worker));
    app.gang([Task::new(1), Task::new(2).with_hosts(["h1"]), Task::new(3).with_profile(server)]);
    assert!(app.running.is_empty());
    app.add([worker(4).with_profile(server)]);
    assert_eq!((app.running.len(), app.running[&2].locality()), (3, Some(Locality::Host)));
}

#[test]
fn a_gang_that_fits_starts_in_any_order_of_members_and_workers() {
    for (members, workers) in [([3, 2, 2], [4, 3]), ([2, 3, 2], [3, 4]), ([2, 2, 3], [4, 3])] {
        let mut app = Scenario::new();
        app.add((1..).zip(workers).map(|(number, slots)| worker(number).with_slots(slots)));
        app.gang((1..).zip(members).map(|(id, slots)| Task::new(id).with_slots(slots)));
        assert_eq!(app.started(), [1, 2, 3]);
    }
}

#[test]
fn a_gang_is_judged_by_the_root_cause_in_whichever_order_it_is_reported() {
    for error_first in [true, false] {
        let mut app = Scenario::with(TaskConfig::default().with_max_attempts(1));
        app.add((1..=3).map(worker)).gang(tasks([1, 2]));
        match error_first {
            true => app.fails(1).loses(2, ExitCause::NodeLost),
            false => app.loses(2, ExitCause::NodeLost).fails(1),
        };
        assert_eq!((app.started(), app.ended.len()), (vec![1, 2], 0));
    }
}
