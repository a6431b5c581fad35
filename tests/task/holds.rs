//! A success that leaves data on its worker.

use wharfinger::ExitCause;
use wharfinger::task::{AttemptId, TaskNotice};

use crate::scenario::{Scenario, id, tasks, worker};

fn writes(app: &mut Scenario, attempt: AttemptId, key: &str) {
    app.act(|scheduler, now| scheduler.succeeded_holding(now, attempt, key).unwrap());
}

/// The keys that go with `worker`.
fn lost_with(app: &mut Scenario, worker: u64) -> Vec<String> {
    let mut lost = Vec::new();
    app.act(|scheduler, now| {
        scheduler.remove_worker(now, id(worker), &wharfinger::Exit::new(ExitCause::NodeLost));
        while let Some(notice) = scheduler.poll_notice() {
            if let TaskNotice::HoldsLost { keys, .. } = notice {
                lost.extend(keys);
            }
        }
    });
    lost
}

#[test]
fn a_success_holds_its_data_once() {
    let mut app = Scenario::new();
    let attempt = app.add([worker(1)]).submit(tasks([1])).take(1);
    writes(&mut app, attempt, "first");
    writes(&mut app, attempt, "repeat");
    assert_eq!(lost_with(&mut app, 1), ["first"]);
}

#[test]
fn a_late_success_from_a_lost_worker_holds_nothing_on_the_worker_of_the_retry() {
    let mut app = Scenario::new();
    let late = app.add([worker(1)]).submit(tasks([1])).take(1);
    app.loses(1, ExitCause::NodeLost).add([worker(2)]);
    writes(&mut app, late, "late");
    let retry = app.take(1);
    writes(&mut app, retry, "retry");
    assert_eq!(lost_with(&mut app, 2), ["retry"]);
}

#[test]
fn the_success_of_a_cancelled_task_holds_nothing() {
    let mut app = Scenario::new();
    let attempt = app.add([worker(1)]).submit(tasks([1])).take(1);
    writes(app.cancel(1), attempt, "unwanted");
    assert!(lost_with(&mut app, 1).is_empty());
}
