//! Slots, priorities, devices, cancellation, draining and progress.

use wharfinger::device::{Device, DeviceRequest, Share};
use wharfinger::task::{Outcome, Task, TaskAction, TaskConfig};
use wharfinger::{DeviceAddresses, ExitCause, ProfileId};

use crate::scenario::{Scenario, id, tasks, worker};

fn gpus(count: u32) -> impl Iterator<Item = Device> {
    (0..count).map(|index| Device::new("gpu", &index.to_string()))
}

fn gpu_task(id: u64) -> Task {
    Task::new(id).with_devices(DeviceRequest::whole("gpu", 1))
}

fn share_task(id: u64, denominator: u32) -> Task {
    Task::new(id).with_devices(DeviceRequest::shared("gpu", Share::new(1, denominator).unwrap()))
}

#[test]
fn tasks_start_in_order_of_arrival_as_slots_come_free() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2)]).submit(tasks([5, 3, 9, 1]));
    assert_eq!(app.started(), [3, 5]);
    assert_eq!(app.why(9), "waiting: the workers that could run it are busy");
    assert_eq!(app.succeeds(5).started(), [3, 9]);
}

#[test]
fn a_higher_priority_starts_first_whatever_its_shape() {
    let mut app = Scenario::new();
    app.submit([
        Task::new(1),
        Task::new(2).with_priority(-1),
        Task::new(3).with_slots(2).with_priority(7),
    ]);
    assert_eq!(app.add([worker(1).with_slots(3)]).started(), [1, 3]);
}

#[test]
fn a_task_takes_its_slots_on_one_worker_of_its_profile() {
    let (mut app, big) = (Scenario::new(), ProfileId::new(7));
    app.add([worker(1).with_slots(2), worker(2).with_slots(3), worker(3).with_profile(big)]);
    app.submit([
        Task::new(1).with_slots(3),
        Task::new(2).with_profile(big),
        Task::new(3).with_profile(big),
    ]);
    assert_eq!([1, 2, 3].map(|task| app.worker_of(task)), [Some(2), Some(3), None]);
}

#[test]
fn small_tasks_cannot_starve_a_wide_one() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2)]).submit(tasks([1, 2])).submit([Task::new(0).with_slots(2)]);
    assert_eq!(app.submit(tasks(3..10)).succeeds(1).started(), [2, 3]);
    assert_eq!(app.wait(5).succeeds(2).started(), [3]);
    assert_eq!(app.succeeds(3).started(), [0]);
    assert_eq!(app.succeeds(0).started(), [4, 5]);
}

#[test]
fn cancelling_a_task_that_reserves_frees_the_slots_that_it_kept() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2)]).submit(tasks([1, 2])).submit([Task::new(0).with_slots(2)]);
    assert_eq!(app.submit(tasks([3])).wait(5).succeeds(1).started(), [2]);
    assert_eq!(app.cancel(0).started(), [2, 3]);
}

#[test]
fn a_cpu_task_does_not_make_a_busy_gpu_look_free() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(4).with_devices(gpus(1))]);
    app.submit([gpu_task(1)]).submit(tasks([2])).submit([gpu_task(3)]);
    assert_eq!(app.succeeds(2).started(), [1]);
    assert_eq!(app.succeeds(1).running[&3].devices(), Some(&DeviceAddresses::new("gpu", ["0"])));
}

#[test]
fn a_task_that_waits_for_a_gpu_keeps_no_slot_from_cpu_tasks() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2).with_devices(gpus(1))]).submit([gpu_task(1), gpu_task(2)]);
    assert_eq!(app.wait(60).submit(tasks([3])).started(), [1, 3]);
}

#[test]
fn nine_ninths_of_a_gpu_fit_and_leave_it_whole() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(16).with_devices(gpus(1))]);
    app.submit((1..=10).map(|task| share_task(task, 9))).submit([gpu_task(11)]);
    assert_eq!(app.started(), Vec::from_iter(1..=9));
    for task in 1..=10 {
        assert_eq!(app.worker_of(11), None);
        app.succeeds(task);
    }
    assert_eq!(app.started(), [11]);
}

#[test]
fn shares_cannot_starve_a_task_that_needs_the_whole_device() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(8).with_devices(gpus(1))])
        .submit([share_task(1, 2), gpu_task(2)]);
    assert_eq!(app.wait(5).submit([share_task(3, 2)]).succeeds(1).started(), [2]);
}

#[test]
fn two_devices_serve_two_of_nine_tasks_at_different_addresses() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(16).with_devices(gpus(2))]).submit((1..=9).map(gpu_task));
    let addresses = app.running.values().flat_map(|start| start.devices().unwrap().addresses());
    assert_eq!(Vec::from_iter(addresses), ["0", "1"]);
    assert_eq!(app.scheduler.progress().waiting(), 7);
}

#[test]
fn a_task_gets_only_a_model_that_it_accepts() {
    let card = |model| Device::new("gpu", "0").with_model(model);
    let mut app = Scenario::new();
    app.add([worker(1).with_devices([card("T4")]), worker(2).with_devices([card("A100")])]);
    app.submit([Task::new(1).with_devices(DeviceRequest::whole("gpu", 1).with_models(["A100"]))]);
    assert_eq!(app.worker_of(1), Some(2));
}

#[test]
fn a_cancelled_task_keeps_its_slot_until_the_stop_is_confirmed() {
    let mut app = Scenario::new();
    app.add([worker(1)]).submit(tasks(1..=3)).cancel(2).cancel(1).cancel(1);
    assert_eq!((app.started(), app.stops.clone(), app.ended.len()), (vec![1], vec![1], 1));
    assert_eq!(app.succeeds(1).started(), [3]);
    assert_eq!([&app.ended[&1], &app.ended[&2]], [&Outcome::Cancelled; 2]);
}

#[test]
fn a_stop_that_is_never_confirmed_ends_the_task_and_drains_the_worker() {
    let mut app = Scenario::new();
    app.add([worker(1)]).submit(tasks([1, 2])).cancel(1).wait(29);
    assert_eq!(app.why(1), "stopping, until 30.000s at the latest");
    app.wait(1);
    assert_eq!(
        (&app.ended[&1], &app.released, app.worker_of(2)),
        (&Outcome::Cancelled, &vec![1], None)
    );
}

#[test]
fn a_start_that_an_input_overtakes_is_never_handed_out() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2), worker(3), worker(4)]).act(|scheduler, now| {
        tasks(1..=3).for_each(|task| scheduler.submit(now, task).unwrap());
        scheduler.step(now);
        scheduler.cancel(now, 1);
        scheduler.drain_worker(now, id(2));
        scheduler.remove_worker(now, id(3), &wharfinger::Exit::from_code(1));
    });
    assert_eq!((app.worker_of(2), app.worker_of(3), app.stops.len()), (Some(1), Some(4), 0));
    assert_eq!((app.running[&3].number(), &app.ended[&1]), (1, &Outcome::Cancelled));
}

#[test]
fn a_hundred_thousand_priorities_queue_in_order_and_cancel_at_once() {
    let mut app = Scenario::new();
    let scrambled = |task: u64| (task * 7919 % 100_000) as i32;
    app.submit(
        (0..100_000).map(|task| Task::new(task).with_priority(scrambled(task)).with_hosts(["h1"])),
    );
    app.add([worker(1).with_slots(3)]);
    let mut priorities: Vec<_> = app.started().into_iter().map(scrambled).collect();
    priorities.sort_unstable();
    assert_eq!(priorities, [99_997, 99_998, 99_999]);
    app.act(|scheduler, now| (0..100_000).for_each(|task| scheduler.cancel(now, task)));
    assert_eq!((app.ended.len(), app.stops.len()), (99_997, 3));
}

#[test]
fn a_draining_worker_finishes_its_tasks_takes_no_more_and_is_released() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2)]).submit(tasks([1])).drain(1).submit(tasks([2]));
    assert_eq!((app.started(), app.released.len()), (vec![1], 0));
    assert_eq!(app.succeeds(1).drain(1).released, [1]);
    assert_eq!(app.scheduler.workers().count(), 0);
}

#[test]
fn a_hold_that_overtakes_a_release_keeps_the_worker() {
    let mut app = Scenario::new();
    let (now, scheduler) = (app.now, &mut app.add([worker(1)]).scheduler);
    scheduler.drain_worker(now, id(1));
    scheduler.step(now);
    scheduler.hold(now, id(1), "shuffle").unwrap();
    assert_eq!(scheduler.poll_action(), None);
    scheduler.release_hold(now, "shuffle");
    scheduler.step(now);
    assert!(matches!(scheduler.poll_action(), Some(TaskAction::Release { .. })));
}

#[test]
fn without_reuse_each_worker_runs_one_task_and_is_released() {
    let mut app = Scenario::with(TaskConfig::default().with_reuse(false));
    assert_eq!(app.add([worker(1).with_slots(4)]).submit(tasks([1, 2])).started(), [1]);
    assert_eq!((app.succeeds(1).started(), app.released.clone()), (vec![], vec![1]));
    assert_eq!(app.add([worker(2)]).started(), [2]);
}

#[test]
fn progress_is_ended_over_all_and_defined_for_an_empty_job() {
    let mut app = Scenario::new();
    assert_eq!(app.scheduler.progress().fraction(), 1.0);
    assert_eq!(app.add([worker(1)]).submit(tasks(1..=4)).scheduler.progress().fraction(), 0.0);
    assert_eq!(app.succeeds(1).scheduler.progress().fraction(), 0.25);
    let progress = app.cancel(4).scheduler.progress();
    assert_eq!(progress.to_string(), "1 succeeded, 0 failed, 1 cancelled, 1 running, 1 waiting");
    assert!(app.succeeds(2).succeeds(3).scheduler.progress().is_done());
}

#[test]
fn default_parallelism_is_the_held_cores_and_at_least_two() {
    let mut app = Scenario::new();
    assert_eq!(app.scheduler.default_parallelism(), 2);
    app.add([
        worker(1).with_slots(4),
        worker(2).with_millicores(2500),
        worker(3).with_millicores(500),
    ]);
    assert_eq!(app.scheduler.default_parallelism(), 7);
    assert_eq!(app.loses(1, ExitCause::NodeLost).scheduler.default_parallelism(), 3);
}
