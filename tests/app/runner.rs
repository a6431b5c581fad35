//! The function that the transports' examples share, on the wall clock.

#[path = "../../examples/commands/run.rs"]
mod run;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use run::{Command, Job, run};
use wharfinger::message::{FinalStatus, View};
use wharfinger::sim::LaunchFate;
use wharfinger::transport::EmbeddedConfig;
use wharfinger::{Exit, Time};

use crate::commands::{Processes, config, exits, spec};
use crate::scenario::cluster;

fn job(count: u64) -> Job {
    let commands = (0..count).map(|id| Command { spec: spec(id), hosts: Vec::new() }).collect();
    Job { config: config(4), commands, state_file: None }
}

#[test]
fn it_returns_the_true_result_and_shows_every_notice() {
    let cluster = Processes::default()
        .on(cluster(View::Create, 1), |task, _, _| exits(0, (task == 3).into()));
    let mut lines = Vec::new();
    let report = run(cluster.connect(), job(6), &AtomicBool::new(false), |update| {
        lines.extend(update.notices.iter().map(ToString::to_string));
    });
    assert!(report.unwrap().to_string().starts_with("failed: 1 of 6 tasks failed; task 3"));
    assert_eq!(lines.iter().filter(|line| line.starts_with("task 3 is launched")).count(), 3);
}

#[test]
fn the_stop_flag_ends_it_as_killed() {
    let stop = AtomicBool::new(false);
    let report = run(cluster(View::Create, 1).connect(), job(2), &stop, |update| {
        stop.store(update.app.progress().running() == 2, Ordering::Relaxed);
    });
    assert_eq!(report.unwrap().status(), FinalStatus::Killed);
}

#[test]
fn a_second_attempt_resumes_from_the_state_file() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("{}.json", std::process::id()));
    let job = || Job { state_file: Some(path.clone()), ..job(3) };
    let (log, stop) = (Processes::default(), AtomicBool::new(false));
    let config = EmbeddedConfig::new(View::Create).with_keep_containers(true).with_max_attempts(2);
    let cluster = log.on(cluster(config, 1), |_, _, _| LaunchFate::Runs);
    let first = cluster.connect();
    let id = first.application();
    let dies = || run(first, job(), &stop, |_| resume_unwind(Box::new("the master dies")));
    assert!(catch_unwind(AssertUnwindSafe(dies)).is_err());

    let report = run(cluster.next_attempt(Time::ZERO, id).unwrap(), job(), &stop, |_| {
        for container in cluster.containers(id) {
            cluster.end_container(Time::ZERO, id, container.id(), Exit::from_code(0));
        }
    });
    assert_eq!((report.unwrap().status(), log.count()), (FinalStatus::Succeeded, 3));
    assert!(!path.exists());
}
