//! Saving and restoring.

use serde_json::{Value, json};
use wharfinger::device::{Device, DeviceRequest, Share};
use wharfinger::share::QueueSpec;
use wharfinger::task::{
    Group, Outcome, Speculation, Stage, Task, TaskConfig, TaskError, TaskScheduler, TaskSnapshot,
};
use wharfinger::{ErrorKind, ExitCause, Time};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

const VERSION_1: &str = include_str!("../fixtures/tasks_v1.json");
const VERSION_3: &str = include_str!("../fixtures/tasks_v3.json");

/// Restarts the scheduler, on a clock with another origin.
fn restart(app: &mut Scenario) -> &mut Scenario {
    let text = serde_json::to_string(&app.scheduler.save(app.now)).unwrap();
    let (snapshot, config) = (serde_json::from_str(&text).unwrap(), app.scheduler.config().clone());
    app.now = Time::ZERO;
    app.scheduler = TaskScheduler::restore(snapshot, config, app.now, 2).unwrap();
    app.act(|_, _| ())
}

fn restore(stored: Value) -> Result<TaskScheduler, String> {
    let snapshot: TaskSnapshot =
        serde_json::from_value(stored).map_err(|error| error.to_string())?;
    TaskScheduler::restore(snapshot, TaskConfig::default(), Time::ZERO, 2)
        .map_err(|error| error.to_string())
}

/// A little of everything that is stored.
fn busy_application() -> Scenario {
    let half = DeviceRequest::shared("gpu", Share::new(1, 2).unwrap());
    let gpus = ["0", "1"].map(|at| Device::new("gpu", at));
    let mut app = Scenario::new();
    app.scale(3, at_once().with_max(4)).racks(&[("h1", "r1")]);
    app.submit([Task::new(1).with_devices(half)]).gang(tasks([2, 3])).submit(tasks([4]));
    app.add([worker(1).with_slots(3).with_devices(gpus), worker(2)])
        .hold(2, "map-1")
        .drain(2)
        .fails(2);
    app.submit([
        Task::new(5).with_slots(3).with_weighted_hosts([("h1", 1), ("h2", 2)]),
        Task::new(6).with_slots(2),
    ]);
    app.scheduler.cancel(app.now, 6);
    app
}

/// A little of everything that queries store.
fn busy_queries() -> Scenario {
    let copies = Speculation::new().with_threshold(secs(5));
    let mut app =
        Scenario::with(TaskConfig::new().with_speculation(copies).with_data_loss_actions(true));
    app.act(|it, now| it.set_queues(now, [QueueSpec::new("q").with_weight(2)]).unwrap());
    app.add([worker(1), worker(2), worker(3).with_slots(2)]).open(Group::new(1).with_queue("q"));
    app.stage(Stage::new(1, 1), [1, 2])
        .stage(Stage::new(1, 2).with_inputs([1]), [11])
        .succeeds(1)
        .succeeds(2)
        .wait(6);
    app.open(Group::new(2).with_linger(secs(60))).close(2).hold(3, "rows");
    app.submit([Task::new(20).with_required_worker(id(3))]);
    app.scheduler.release_hold_after(app.now, "rows", secs(30));
    app.scheduler.set_worker_slots(app.now, id(3), 1).unwrap();
    app.scheduler.remove_worker(app.now, id(2), &wharfinger::Exit::new(ExitCause::NodeLost));
    app
}

#[test]
fn the_version_3_format_holds_groups_stages_copies_and_losses() {
    let app = busy_queries();
    let stored: TaskSnapshot = serde_json::from_str(VERSION_3).unwrap();
    assert_eq!(stored, app.scheduler.save(app.now));
    let mut restored = Scenario::new();
    restored.scheduler =
        TaskScheduler::restore(stored, app.scheduler.config().clone(), Time::ZERO, 2).unwrap();
    restored.add([worker(4)]).wait(4);
    assert_eq!((restored.losses[0].outputs(), restored.started()), (&[2.into()][..], vec![2]));
    assert_eq!(restored.scheduler.output_of(1), Some(id(1)));
    assert_eq!(restored.scheduler.group_outcome(2), Some(&Outcome::Succeeded));
    assert_eq!(restored.wait(60).scheduler.group_outcome(2), None);
}

#[test]
fn failure_counts_and_failed_hosts_survive() {
    let mut app =
        Scenario::with(TaskConfig::default().with_max_attempts(5).with_retry_backoff(secs(0)));
    app.add((1..=6).map(worker)).submit(tasks([1])).wait(1000).fails(1).fails(1).fails(1);
    assert_eq!(restart(&mut app).fails(1).worker_of(1), Some(5));
    assert!(matches!(app.fails(1).error(1), TaskError::AttemptsSpent { attempts: 5, .. }));
}

#[test]
fn running_attempts_are_kept_and_those_of_missing_workers_are_retried() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).submit(tasks([1, 2, 9, 3]));
    let old = restart(&mut app).take(2);
    app.act(|scheduler, now| scheduler.retain_workers(now, |worker| worker == id(1)));
    assert_eq!(app.succeeds(1).started(), [2]);
    app.act(|scheduler, now| scheduler.succeeded(now, old));
    assert_eq!((app.ended.len(), app.succeeds(2).started()), (1, vec![9]));
}

#[test]
fn unconfirmed_stops_and_unread_ends_are_told_again() {
    let mut app = busy_application();
    restart(&mut app);
    assert_eq!((&app.stops, &app.ended[&6]), (&vec![3, 3], &Outcome::Cancelled));
}

#[test]
fn the_version_1_format_is_still_read() {
    let app = busy_application();
    let stored: Value = serde_json::from_str(VERSION_1).unwrap();
    let restored = restore(stored.clone()).unwrap();
    let saved_again = serde_json::to_value(restored.save(app.now)).unwrap();
    for part in ["racks", "profiles", "workers", "work", "unread"] {
        assert_eq!(saved_again[part], stored[part], "{part}");
    }
    restored.audit().unwrap();
    assert_eq!(restored.progress(), app.scheduler.progress());
}

#[test]
fn an_incarnation_is_not_used_twice() {
    let snapshot = Scenario::new().scheduler.save(Time::ZERO);
    let error = TaskScheduler::restore(snapshot, TaskConfig::default(), Time::ZERO, 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
}

#[test]
fn a_damaged_or_newer_snapshot_is_a_clear_error() {
    for (path, value, rule) in [
        ("/version", json!(4), "newer than this release"),
        ("/workers/1/id", json!("0-1"), "listed twice"),
        ("/workers/0/slots", json!(1), "overcommits"),
        ("/workers/0/devices", json!([]), "not known"),
        ("/work/0/task/attempt/worker", json!("0-9"), "on no worker"),
        ("/work/0/task/attempt/devices", json!(null), "does not hold the devices"),
        ("/work/0/task/attempt/id", json!("8@1-1"), "another task"),
        ("/work/1/gang/members", json!([]), "a gang is empty"),
        ("/work/1/gang/members/0/id", json!(1), "already waiting or running"),
        ("/failed", json!(u64::MAX), "60 bits"),
    ] {
        let mut stored: Value = serde_json::from_str(VERSION_1).unwrap();
        *stored.pointer_mut(path).unwrap() = value;
        let message = restore(stored).unwrap_err();
        assert!(message.contains(rule), "{path}: {message}");
    }
}

fn paths(value: &Value, path: String, out: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, v)| paths(v, format!("{path}/{key}"), out))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, v)| paths(v, format!("{path}/{at}"), out))
        }
        _ => {}
    }
    out.push(path);
}

#[test]
fn no_single_damaged_value_panics_or_breaks_the_books() {
    [VERSION_1, VERSION_3].into_iter().for_each(damage_each_value);
}

fn damage_each_value(text: &str) {
    let original: Value = serde_json::from_str(text).unwrap();
    let damage = json!([
        null,
        0,
        1,
        u32::MAX,
        u64::MAX,
        true,
        false,
        "",
        "0-2",
        "started",
        "unannounced",
        []
    ]);
    let mut all = Vec::new();
    paths(&original, String::new(), &mut all);
    for (path, value) in
        all.iter().flat_map(|path| damage.as_array().unwrap().iter().map(move |v| (path, v)))
    {
        let mut stored = original.clone();
        *stored.pointer_mut(path).unwrap() = value.clone();
        if let Ok(scheduler) = restore(stored) {
            let mut app = Scenario { scheduler, ..Scenario::new() };
            app.act(|scheduler, _| while scheduler.poll_notice().is_some() {});
            app.act(|scheduler, now| scheduler.cancel_all(now)).wait(30);
            assert!(app.scheduler.progress().is_done(), "{path} = {value}");
        }
    }
}

#[test]
fn settings_load_as_people_write_them() {
    let config: TaskConfig =
        serde_json::from_value(json!({"host_wait": "500ms", "reuse": false})).unwrap();
    let wait = std::time::Duration::from_millis(500);
    assert_eq!(config, TaskConfig::new().with_host_wait(wait).with_reuse(false));
    let misspelt = serde_json::from_value::<TaskConfig>(json!({"max_attemps": 2})).unwrap_err();
    assert!(misspelt.to_string().contains("max_attemps"));
}
