//! Saving only what has changed. The simulations restore from such changes under random faults.

use std::time::Duration;

use wharfinger::app::{Application, ApplicationChanges, ApplicationConfig, ApplicationSnapshot};
use wharfinger::launch::LaunchSpec;
use wharfinger::message::View;
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::task::{Group, ScalingConfig, Stage, Task};
use wharfinger::transport::Driver;
use wharfinger::{Bytes, ErrorKind, Exit, Profile, Resources, Time};

type Log = (ApplicationSnapshot, Vec<ApplicationChanges>);

fn config(most: u32) -> ApplicationConfig {
    ApplicationConfig::new().with_workers(
        Profile::default(),
        ScalingConfig::new().with_max(most).with_ramp_up(Duration::ZERO),
    )
}

/// Runs `commands` that end one after another, so many at once, and saves before each action until `end`.
fn run(
    commands: u64,
    at_once: u32,
    end: Time,
    more: impl FnOnce(&mut Application),
) -> (Log, Application) {
    let host = Resources::new().with_cores(32).with_memory(Bytes::gib(64));
    let cluster = SimCluster::new(View::Create).with_racks(1, at_once.div_ceil(32), host).unwrap();
    let length = |worker: u64| Duration::from_millis(10_000 + 7919 * worker % 10_000);
    let cluster = cluster.with_workload(move |it| {
        LaunchFate::Exits(length(it.worker().number()), Exit::from_code(0))
    });
    let (mut app, mut driver) =
        (Application::new(config(at_once)).unwrap(), Driver::new(cluster.connect()));
    let mut log = (app.checkpoint(Time::ZERO).unwrap(), Vec::new());
    for id in 0..commands {
        app.submit_command(
            Time::ZERO,
            Task::new(id),
            LaunchSpec::new("gzip").with_arg(format!("part-{id}")),
        )
        .unwrap();
    }
    more(&mut app);
    while let Some(now) = driver.poll_timeout(&app).filter(|&now| now < end) {
        let mut save = |app: &mut Application| app.save_changes(now).map(|it| log.1.extend(it));
        driver.step_with_mut(now, &mut app, &mut save).unwrap();
        save(&mut app).unwrap();
        while app.poll_notice().is_some() {}
    }
    (log, app)
}

fn restore((checkpoint, changes): Log) -> Result<Application, wharfinger::Error> {
    Application::restore(checkpoint.with_changes(changes)?, config(2), Time::ZERO, 2)
}

#[test]
fn what_is_saved_for_a_command_follows_neither_the_backlog_nor_the_workers() {
    let bytes_each = |commands, at_once: u32| {
        let ((_, changes), app) = run(commands, at_once, Time::from_secs(45), |_| ());
        let bytes: usize =
            changes[1..].iter().map(|it| postcard::to_allocvec(it).unwrap().len()).sum();
        bytes as u64 / (app.progress().succeeded() + app.progress().running())
    };
    let (small, large) = (bytes_each(100, 8), bytes_each(3000, 96));
    assert!(large < 1500 && large < small * 3 / 2, "{small} and {large} bytes");
}

#[test]
fn nothing_is_saved_while_only_time_passes() {
    let (_, mut app) = run(4, 2, Time::from_secs(1), |_| ());
    app.save_changes(Time::from_secs(1)).unwrap();
    assert_eq!(app.save_changes(Time::from_secs(9)).unwrap(), None);
}

#[test]
fn changes_need_a_checkpoint_and_none_may_be_missing() {
    let error = Application::new(config(1)).unwrap().save_changes(Time::ZERO).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    let (mut log, _) = run(4, 2, Time::from_secs(30), |_| ());
    log.1.remove(1);
    assert!(restore(log).unwrap_err().to_string().contains("number 3 come where number 2"));
}

#[test]
fn version_1_of_the_changes_opens_with_field_names_and_without() {
    let with_a_query = |app: &mut Application| {
        app.open_group(Time::ZERO, Group::new(1)).unwrap();
        app.submit_stage(Time::ZERO, Stage::new(1, 1), [Task::new(100)]).unwrap();
    };
    let (log, app) = run(3, 2, Time::from_secs(17), with_a_query);
    let path = format!("{}/tests/fixtures/application_changes_v1", env!("CARGO_MANIFEST_DIR"));
    let read = |ending| std::fs::read(format!("{path}.{ending}")).unwrap();
    let stored: Log = serde_json::from_slice(&read("json")).unwrap();
    assert_eq!(postcard::from_bytes::<Log>(&read("postcard")).unwrap(), stored);
    for restored in [log, stored].map(|it| restore(it).unwrap()) {
        assert_eq!((restored.progress(), restored.progress().succeeded()), (app.progress(), 1));
        assert_eq!(restored.tasks().group_progress(1), app.tasks().group_progress(1));
    }
}
