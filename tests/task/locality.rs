//! Matching and delay scheduling.

use std::time::Duration;

use wharfinger::Locality::{Anywhere, Host, Rack};
use wharfinger::task::{Task, TaskConfig, WorkerSpec};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

fn near<const N: usize>(task: u64, hosts: [&str; N]) -> Task {
    Task::new(task).with_hosts(hosts)
}

/// Workers 1 and 2 share a rack, and 3 is in another.
fn two_racks() -> Scenario {
    let mut app = Scenario::new();
    app.add((1..=3).map(worker)).racks(&[("h1", "a"), ("h2", "a"), ("h3", "b")]);
    app
}

#[test]
fn a_task_waits_for_its_host_then_its_rack_then_goes_anywhere() {
    let mut app = two_racks();
    assert_eq!(app.submit((1..=3).map(|task| near(task, ["H1."]))).wait(2).started(), [1]);
    assert_eq!(app.why(2), "waiting for a slot on a preferred host, until 3.000s");
    assert_eq!(app.wait(3).started(), [1, 2]);
    assert_eq!(app.why(3), "waiting for a slot on a preferred rack, until 6.000s");
    let levels = app.wait(1).running.values().map(|start| start.locality().unwrap());
    assert_eq!(Vec::from_iter(levels), [Host, Rack, Anywhere]);
}

#[test]
fn a_level_with_no_worker_is_passed_with_no_delay() {
    let mut app = two_racks();
    app.racks(&[("h8", "b"), ("h9", "c")]).submit([near(1, ["h8"]), near(2, ["h9"])]);
    assert_eq!(
        (app.running[&1].locality(), app.running[&2].locality()),
        (Some(Rack), Some(Anywhere))
    );
}

#[test]
fn a_task_that_waits_for_locality_stalls_no_other() {
    let mut app = two_racks();
    app.submit([near(1, ["h1"]), near(2, ["h1"]), near(3, ["h3"]), Task::new(4)]);
    assert_eq!(app.started(), [1, 3, 4]);
}

#[test]
fn time_behind_a_full_cluster_does_not_use_up_the_locality_wait() {
    let mut app = two_racks();
    app.submit(tasks(1..=3)).submit([near(4, ["h1"])]).wait(100);
    assert_eq!(app.succeeds(3).wait(2).worker_of(4), None);
    assert_eq!(app.succeeds(1).running[&4].locality(), Some(Host));
}

#[test]
fn a_free_slot_goes_to_a_local_task_before_an_earlier_one_that_would_go_anywhere() {
    let mut app = Scenario::new();
    app.submit([Task::new(1), near(2, ["h1"])]);
    assert_eq!(app.add([worker(1)]).started(), [2]);
}

#[test]
fn priority_outranks_locality_once_the_wait_is_over() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).submit([near(1, ["h1"])]);
    app.submit([near(2, ["h1"]).with_priority(1), near(3, ["h2"]), near(4, ["h2"])]);
    assert_eq!(app.wait(3).succeeds(3).started(), [1, 2]);
}

#[test]
fn a_batch_is_matched_so_that_no_task_loses_its_only_host() {
    let mut app = Scenario::new();
    app.submit([near(1, ["h1", "h2"]), near(2, ["h2", "h3"]), near(3, ["h1"])]);
    app.add((1..=3).map(worker));
    assert_eq!([1, 2, 3].map(|task| app.worker_of(task)), [Some(2), Some(3), Some(1)]);
}

#[test]
fn the_heaviest_host_with_room_wins() {
    let weighed =
        |task| Task::new(task).with_weighted_hosts([("h1", 1), ("h3", 90), ("h2", 9), ("h4", 0)]);
    let mut app = Scenario::new();
    app.add((1..=4).map(worker));
    for task in 1..=4 {
        app.submit([weighed(task)]);
    }
    assert_eq!([1, 2, 3, 4].map(|task| app.worker_of(task)), [Some(3), Some(2), Some(1), None]);
}

#[test]
fn an_eager_or_hostless_worker_takes_a_task_at_once() {
    let mut app = Scenario::new();
    app.scale(1, at_once()).submit([near(1, ["h9"]), near(2, ["h9"]), near(3, ["h2"])]);
    assert!(app.add([worker(1)]).running.is_empty());
    app.add([worker(2).with_eager(true), WorkerSpec::new(id(3))]);
    assert_eq!([1, 2, 3].map(|task| app.worker_of(task)), [Some(3), None, Some(2)]);
}

#[test]
fn a_worker_whose_host_becomes_known_serves_that_host() {
    let mut app = Scenario::new();
    app.add([worker(1), WorkerSpec::new(id(2))]);
    app.act(|scheduler, now| scheduler.set_worker_host(now, id(2), &"h7".into()).unwrap());
    assert_eq!(app.submit([near(1, ["h7"])]).running[&1].locality(), Some(Host));
}

#[test]
fn a_misplaced_container_is_given_back_and_asked_for_again() {
    let config = TaskConfig::default().with_reuse(false).with_host_wait(secs(60));
    let mut app = Scenario::with(config.with_misplaced_timeout(Duration::ZERO));
    app.scale(1, at_once()).submit([near(1, ["h1"]), near(2, ["h2"])]).add([worker(2), worker(3)]);
    assert_eq!((app.started(), app.released.clone(), app.target), (vec![2], vec![3], Some(2)));
    assert_eq!(app.add([worker(1)]).running[&1].locality(), Some(Host));
}
