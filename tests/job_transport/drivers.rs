//! The master watches its drivers, and lets a new one take over.

use wharfinger::ErrorKind;
use wharfinger::app::Application;
use wharfinger::cluster::{JobEnd, NodeMessage};
use wharfinger::message::FinalStatus;
use wharfinger::task::Task;

use crate::cluster::*;
use crate::scenario::*;

#[test]
fn an_idle_driver_keeps_its_job() {
    assert_eq!(Scenario::running(2).pass(3600).agrees_on(2).job_end(), None);
}

#[test]
fn a_silent_driver_ends_its_job_and_learns_that_when_it_is_back() {
    let mut it = Scenario::running(2);
    assert_eq!(it.cut().pass(110).job_end(), None);
    assert_eq!(it.pass(20).job_end(), Some(JobEnd::DriverLost));
    assert_eq!(it.executors(), []);

    let report = it.reconnect().pass(1).app.final_report().unwrap();
    assert!(report.to_string().contains("its driver was lost"), "{report}");
}

#[test]
fn a_restored_driver_keeps_its_workers_and_their_tasks() {
    let mut it = Scenario::running(3);
    it.submit(Task::new(0)).pass(1).restart_driver();
    it.pass(600).agrees_on(3);
    assert_eq!((it.cluster.launched.len(), it.starts.len()), (3, 1));
    it.app.succeeded(it.cluster.now, it.starts[0].attempt());
    it.succeeds();
}

#[test]
fn a_driver_with_no_snapshot_adopts_running_and_queued_workers() {
    let mut it = Scenario::new(Cluster::new([node("a", 2)]), workers(3));
    it.pass(1).replace_driver(Application::new(workers(3)).unwrap());
    it.pass(600).cluster.report(NodeMessage::Register(node("b", 2)));
    it.pass(1).agrees_on(3);
    assert_eq!(it.cluster.launched.len(), 3);
}

#[test]
fn a_new_driver_issues_no_worker_id_of_the_old_ones() {
    let mut it = Scenario::running(1);
    it.cluster.exit(it.executors()[0].id(), 1);
    it.pass(10).replace_driver(Application::new(workers(3)).unwrap());
    it.pass(1).agrees_on(3);
    assert_eq!(it.metrics().failed(), 0);
}

#[test]
fn the_old_driver_is_refused_also_when_it_connects_again() {
    let mut it = Scenario::running(2);
    let (mut app, mut driver) = it.restart_driver();
    app.finish(it.pass(1).cluster.now, FinalStatus::Killed, "the old one");
    driver.step(it.cluster.now, &mut app);
    let mut messages = Vec::from_iter(std::iter::from_fn(|| driver.transport_mut().poll_message()));
    driver.transport_mut().reconnected();
    messages.extend(driver.transport_mut().poll_message());

    assert!(messages.len() > 2);
    for message in messages {
        assert_eq!(it.cluster.take(message).unwrap_err().kind(), ErrorKind::Conflict);
    }
    assert_eq!(it.pass(10).agrees_on(2).cluster.launched.len(), 2);
}

#[test]
fn the_old_driver_stops_if_it_hears_the_answer_to_the_new_one() {
    let mut it = Scenario::running(2);
    let (mut app, mut driver) = it.restart_driver();
    driver.transport_mut().reconnected();
    for update in it.step().cluster.updates.clone() {
        driver.transport_mut().handle_update(update);
    }
    driver.step(it.cluster.now, &mut app);
    while let Some(message) = driver.transport_mut().poll_message() {
        it.cluster.take(message).unwrap_err();
    }
    assert!(app.final_report().unwrap().to_string().contains("newer driver"));
    it.pass(10).agrees_on(2);
}

#[test]
fn the_new_driver_ignores_an_answer_to_the_old_one() {
    let mut it = Scenario::running(2);
    let answers = it.reconnect().step().cluster.updates.clone();
    it.restart_driver();
    it.cluster.updates = answers;
    it.pass(600).agrees_on(2).succeeds();
}

#[test]
fn commands_that_ended_while_the_driver_was_away_do_not_run_again() {
    let mut it = Scenario::new(Cluster::new([node("a", 4)]), commands());
    it.submit_commands(0..6, 10).pass(1).cut().pass(60);
    assert_eq!((it.cluster.launched.len(), it.app.progress().succeeded()), (6, 0));
    it.restart_master().restart_driver();
    it.succeeds();
    assert!((0..6).all(|id| it.runs_of(id) == 1));
}

#[test]
fn commands_whose_orders_died_with_the_driver_run_once_and_soon() {
    let mut it = Scenario::new(Cluster::new([node("a", 4)]), commands());
    it.pass(1).cut().submit_commands(0..3, 1).pass(1).restart_driver();
    assert_eq!(it.pass(20).app.progress().succeeded(), 3);
    assert!((0..3).all(|id| it.runs_of(id) == 1));
    assert_eq!(it.metrics().failed(), 0);
}

#[test]
fn a_worker_that_failed_while_the_driver_was_away_is_counted_once() {
    let mut it = Scenario::running(2);
    let failed = it.cut().executors()[0].id();
    it.cluster.exit(failed, 1);
    it.pass(1).restart_driver();
    assert_eq!(it.pass(10).agrees_on(2).metrics().failed(), 1);
    it.notices.clear();
    it.restart_driver();
    it.pass(10).agrees_on(2);
    assert!(it.notices.iter().all(|it| !matches!(it, wharfinger::allocator::Notice::Ended(..))));
}
