//! Submitting, reporting and waiting from other threads.

use std::thread;

use wharfinger::Time;
use wharfinger::message::FinalStatus;
use wharfinger::task::{Group, Outcome, Stage, Task};
use wharfinger_runner::Error;

use crate::support::{runner, succeed};

#[test]
fn several_threads_submit_and_wait_for_their_own_tasks() {
    let handle = runner().on_work(succeed).spawn().unwrap();
    thread::scope(|scope| {
        for first in [0, 100, 200] {
            let handle = handle.clone();
            scope.spawn(move || {
                for id in first..first + 20 {
                    handle.submit(Task::new(id)).unwrap();
                    assert_eq!(handle.task(id).wait().unwrap(), Outcome::Succeeded);
                }
            });
        }
    });
    assert!(matches!(handle.task(999).wait(), Err(Error::Unknown(what)) if what == "task 999"));
    handle.finish_when_done();
    assert_eq!(handle.end().wait().unwrap().to_string(), "succeeded: 60 of 60 tasks succeeded");
    assert_eq!(handle.task(0).wait().unwrap(), Outcome::Succeeded);
    assert!(handle.submit(Task::new(1000)).is_err());
}

#[test]
fn a_group_can_be_awaited_before_the_run_begins() {
    let runner = runner().on_work(succeed);
    let handle = runner.handle();
    handle.update(|app, _| {
        app.open_group(Time::ZERO, Group::new(7)).unwrap();
        app.submit_stage(Time::ZERO, Stage::new(7, 1), (0..5).map(Task::new)).unwrap();
        app.close_group(Time::ZERO, 7);
    });
    let group = handle.group(7);
    runner.spawn().unwrap();
    assert_eq!(group.wait().unwrap(), Outcome::Succeeded);
    handle.interrupt();
    assert_eq!(handle.end().wait().unwrap().status(), FinalStatus::Killed);
}

#[test]
fn nobody_waits_for_ever_on_a_runner_that_has_panicked() {
    let runner = runner().on_work(|_, _| std::panic::resume_unwind(Box::new("a callback fails")));
    runner.handle().submit(Task::new(1)).unwrap();
    let (task, handle) = (runner.handle().task(1), runner.spawn().unwrap());
    assert!(matches!(task.wait(), Err(Error::Gone)));
    assert!(matches!(handle.end().wait(), Err(Error::Gone)));
    assert!(matches!(handle.task(1).wait(), Err(Error::Gone)));
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn it_shares_a_tokio_thread_with_those_who_await_it() {
    let runner = runner().on_work(succeed);
    let (handle, run) = (runner.handle(), tokio::spawn(runner.run_async()));
    handle.submit(Task::new(1)).unwrap();
    assert_eq!(handle.task(1).await.unwrap(), Outcome::Succeeded);
    handle.finish_when_done();
    assert_eq!(run.await.unwrap().unwrap().status(), FinalStatus::Succeeded);
}
