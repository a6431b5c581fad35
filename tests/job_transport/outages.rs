//! Lost messages, and a master that is restored.

use wharfinger::app::Phase;
use wharfinger::message::FinalStatus;
use wharfinger::task::Task;

use crate::cluster::*;
use crate::passing::outranked;
use crate::scenario::*;

#[test]
fn a_lost_attachment_is_made_good() {
    for is_heard in [false, true] {
        let mut it = Scenario::new(Cluster::new([node("a", 4)]), workers(2));
        it.cut().is_heard = is_heard;
        it.pass(30).reconnect().pass(1).agrees_on(2);
    }
}

#[test]
fn commands_run_once_whether_the_orders_or_the_answers_are_lost() {
    for is_heard in [false, true] {
        let mut it = Scenario::new(Cluster::new([node("a", 2)]), commands());
        it.pass(1).cut().is_heard = is_heard;
        it.submit_commands(0..5, 20).pass(30).reconnect().succeeds();
        assert!((0..5).all(|id| it.runs_of(id) == 1));
    }
}

#[test]
fn a_lost_delete_is_sent_again() {
    let mut it = Scenario::running(2);
    let first = it.cut().executors().remove(0);
    it.app.drain_worker(it.cluster.now, first.worker().unwrap());
    it.pass(10).reconnect().pass(1).agrees_on(2);
    assert!(!it.executors().contains(&first));
}

#[test]
fn a_lost_finish_or_its_lost_answer_is_made_good() {
    for is_heard in [false, true] {
        let mut it = Scenario::running(2);
        it.cut().is_heard = is_heard;
        it.app.finish_when_done();
        it.pass(30).reconnect().succeeds();
        assert_eq!(it.app.master().phase(), Phase::Finished);
    }
}

#[test]
fn a_lost_warning_is_repeated() {
    let (mut it, _) = outranked();
    assert_eq!(it.cut().pass(5).warned(), []);
    assert_eq!(it.reconnect().pass(1).warned().len(), 1);
    assert_eq!(it.reconnect().pass(1).warned().len(), 1);
}

#[test]
fn a_lost_withdrawal_of_a_warning_is_made_good() {
    let (mut it, urgent) = outranked();
    assert_eq!(it.pass(1).cut().warned().len(), 1);
    it.cluster.master.remove_job(it.cluster.now, urgent);
    assert_eq!(it.pass(5).reconnect().pass(1).warned(), []);
}

#[test]
fn an_application_gives_up_a_master_that_never_answers_again() {
    let mut it = Scenario::running(2);
    let report = it.cut().pass(600).app.final_report().unwrap();
    assert!(report.status() == FinalStatus::Failed && report.to_string().contains("out of reach"));
}

#[test]
fn a_master_with_a_current_snapshot_disturbs_nothing() {
    let mut it = Scenario::new(Cluster::new([node("a", 2)]), commands());
    it.submit_commands(0..6, 10).pass(15).restart_master().succeeds();
    assert!((0..6).all(|id| it.runs_of(id) == 1));
}

#[test]
fn a_transport_attaches_again_by_itself_when_told_of_the_restore() {
    let mut it = Scenario::running(2);
    it.cluster.restore(it.cluster.save());
    assert_eq!(it.pass(600).agrees_on(2).cluster.launched.len(), 2);
}

#[test]
fn workers_that_a_stale_master_does_not_know_are_replaced() {
    let mut it = Scenario::new(Cluster::new([node("a", 4)]), workers(3));
    let stale = it.cluster.save();
    it.submit(Task::new(0)).pass(1).cluster.restore(stale);
    it.reconnect().pass(60).agrees_on(3);
    assert_eq!((it.cluster.launched.len(), it.starts.len()), (6, 2));
}

#[test]
fn workers_that_a_stale_master_still_has_are_not_counted_again() {
    let mut it = Scenario::running(2);
    let stale = it.cluster.save();
    it.cluster.exit(it.executors()[0].id(), 0);
    let ended = it.pass(10).metrics().ended();
    it.cluster.restore(stale);
    // One more ends: the replacement, which that master never had.
    assert_eq!(it.reconnect().pass(60).agrees_on(2).metrics().ended(), ended + 1);
}

#[test]
fn a_stale_master_takes_the_word_of_a_driver_that_it_has_not_met() {
    let mut it = Scenario::running(2);
    let stale = it.cluster.save();
    let (_, mut old) = it.restart_driver();
    it.pass(1).cluster.restore(stale);
    it.reconnect().pass(60).agrees_on(2);

    old.transport_mut().reconnected();
    it.cluster.take(old.transport_mut().poll_message().unwrap()).unwrap_err();
}

/// A restored master serves its queue without waiting for the driver, so it cannot know better.
#[test]
fn a_command_that_a_stale_master_starts_again_is_stopped_and_counts_once() {
    let mut it = Scenario::new(Cluster::new([node("a", 1)]), commands());
    let stale = it.submit_commands(0..2, 10).pass(1).cluster.save();
    assert_eq!(it.pass(30).app.progress().succeeded(), 2);
    it.cluster.restore(stale);
    assert_eq!(it.cut().pass(5).executors().len(), 1);
    assert_eq!(it.reconnect().pass(1).executors(), []);
    assert_eq!([it.runs_of(0), it.runs_of(1)], [1, 2]);
    assert_eq!(it.succeeds().app.progress().succeeded(), 2);
}
