//! Stages: inputs, outputs, and what runs again when some are lost.

use wharfinger::ExitCause;
use wharfinger::task::{Failure, Group, Outcome, Stage, Task, TaskConfig, TaskError};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

fn stage(number: u64, inputs: impl IntoIterator<Item = u64>) -> Stage {
    Stage::new(1, number).with_inputs(inputs)
}

/// Maps 1 and 2 have succeeded on workers 1 and 2, where readers 11 and 12 now run. Reader 13 waits.
fn shuffle(config: TaskConfig) -> Scenario {
    let mut app = Scenario::with(config);
    app.add([worker(1), worker(2)]).open(Group::new(1));
    app.stage(stage(1, []), [1, 2]).stage(stage(2, [1]), [11, 12, 13]).close(1).succeeds(1);
    assert_eq!((app.started(), app.why(11)), (vec![2], "waiting for its inputs".into()));
    assert_eq!(app.succeeds(2).started(), [11, 12]);
    app
}

#[test]
fn only_the_lost_output_is_made_again_and_its_readers_wait_at_no_cost() {
    let mut app = shuffle(TaskConfig::new().with_max_attempts(1));
    app.loses(1, ExitCause::NodeLost).add([worker(3), worker(4)]).wait(10);
    assert_eq!(app.started(), [1, 12]);
    assert_eq!(app.fails(12).started(), [1]);
    assert_eq!(app.succeeds(1).wait(10).started(), [11, 12, 13]);
    app.succeeds(11).succeeds(12).succeeds(13);
    assert_eq!(app.scheduler.group_outcome(1), Some(&Outcome::Succeeded));
    assert_eq!(app.scheduler.progress().succeeded(), 5);
}

/// Tez's consumers could fill a small cluster, and their producers then never started.
#[test]
fn readers_that_fill_every_slot_give_way_to_their_producer_at_no_cost() {
    let mut app = shuffle(TaskConfig::new().with_max_attempts(1));
    app.loses(1, ExitCause::NodeLost);
    assert_eq!(app.stops, [12]);
    assert_eq!(app.stopped(12).wait(10).started(), [1]);
    app.succeeds(1).wait(10);
    for _ in 0..3 {
        app.succeeds(app.started()[0]).wait(10);
    }
    assert_eq!(app.scheduler.group_outcome(1), Some(&Outcome::Succeeded));
}

#[test]
fn a_reader_that_blames_a_live_worker_has_its_outputs_made_again_once() {
    let mut app = shuffle(TaskConfig::new().with_data_loss_actions(true));
    let blame = || Failure::caused_by(id(1), "a bad block");
    assert_eq!(app.add([worker(3)]).fails_with(12, blame()).started(), [1, 11, 13]);
    app.succeeds(1).fails_with(13, blame()).wait(10);
    assert_eq!(app.started(), [11, 12, 13]);
    assert_eq!(Vec::from_iter(app.losses.iter().map(|it| it.outputs())), [[1.into()]]);
}

#[test]
fn a_loss_goes_back_along_single_inputs_only() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)]).open(Group::new(1)).stage(stage(1, []), [1, 2]);
    let narrow = [1, 2].map(|input| Task::new(10 + input).with_inputs([input]));
    app.act(|it, now| it.submit_stage(now, stage(2, []), narrow).unwrap())
        .stage(stage(3, [2]), [21]);
    assert_eq!(app.succeeds(2).started(), [1, 12]);
    app.succeeds(1)
        .succeeds(11)
        .succeeds(12)
        .add([worker(3)])
        .loses(2, ExitCause::NodeLost)
        .wait(10);
    for producer in [2, 12] {
        assert_eq!(Vec::from_iter(app.started().into_iter().filter(|&it| it != 21)), [producer]);
        app.succeeds(producer).wait(10);
    }
    assert_eq!(app.started(), [21]);
}

#[test]
fn an_output_keeps_its_worker_until_its_last_reader_ends_and_a_result_until_the_release() {
    let mut app = Scenario::new();
    app.scale(1, at_once().with_idle_timeout(secs(5))).open(Group::new(1));
    app.stage(stage(1, []), [1, 2]).stage(stage(2, [1]), [11]).close(1).add([worker(1), worker(2)]);
    assert_eq!(app.succeeds(1).succeeds(2).wait(100).released, [0; 0]);
    assert_eq!((app.worker_of(11), app.scheduler.output_of(2)), (Some(1), Some(id(2))));
    assert_eq!(app.succeeds(11).wait(100).released, [2]);
    app.act(|it, now| assert_eq!(it.release_group(now, 1).unwrap(), [id(1)]));
    assert_eq!(app.wait(100).released, [2, 1]);
}

#[test]
fn an_output_that_was_no_longer_needed_is_not_made_again_while_its_worker_is_there() {
    let mut app = Scenario::new();
    app.add([worker(1)]).open(Group::new(1)).stage(stage(1, []), [1]).stage(stage(2, [1]), [11]);
    assert_eq!(app.succeeds(1).succeeds(11).stage(stage(3, [1]), [21]).started(), [21]);
}

#[test]
fn outputs_in_shared_storage_outlast_their_worker() {
    let mut app = Scenario::new();
    app.add([worker(1)])
        .open(Group::new(1))
        .stage(stage(1, []).with_outputs_on_workers(false), [1]);
    app.succeeds(1).loses(1, ExitCause::NodeLost).add([worker(2)]).stage(stage(2, [1]), [11]);
    assert_eq!(app.started(), [11]);
}

#[test]
fn a_cycle_is_refused_and_nothing_of_its_stage_is_queued() {
    let mut app = Scenario::new();
    app.open(Group::new(1)).stage(stage(1, []), [1]);
    let each_other = vec![Task::new(5).with_inputs([6]), Task::new(6).with_inputs([5])];
    for (stage, tasks) in [
        (stage(2, [2]), tasks([5]).collect()),
        (stage(2, [3]), tasks([5]).collect()),
        (stage(2, [1]), each_other),
    ] {
        let error = app.scheduler.submit_stage(app.now, stage, tasks).unwrap_err();
        assert!(error.to_string().contains("cycle"), "{error}");
    }
    assert_eq!(app.scheduler.progress().waiting(), 1);
}

#[test]
fn an_output_that_can_never_be_read_fails_its_group() {
    let mut app = Scenario::with(TaskConfig::new().with_max_losses(3));
    app.add([worker(1)]).open(Group::new(1)).stage(stage(1, []), [1]).stage(stage(2, [1]), [11]);
    for _ in 0..3 {
        app.wait(100)
            .succeeds(1)
            .wait(100)
            .fails_with(11, Failure::caused_by(id(1), "a bad block"));
    }
    assert!(matches!(
        app.scheduler.group_outcome(1),
        Some(Outcome::Failed(TaskError::LostTooOften { .. }))
    ));
}
