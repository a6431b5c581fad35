//! Many tasks run to their end: alone, or in stages that each read all of the one before.

use wharfinger::task::{Group, Stage, Task, TaskAction, TaskConfig, TaskScheduler, WorkerSpec};
use wharfinger::{Time, WorkerId};

const NOW: Time = Time::ZERO;

/// Submits `tasks` at once, and runs them on a slot for each 125. With no `stages` they are independent.
pub(crate) fn run(tasks: u64, stages: u64) {
    let mut scheduler = TaskScheduler::new(TaskConfig::new(), 0);
    for worker in 0..tasks / 1000 {
        scheduler.add_worker(NOW, WorkerSpec::new(WorkerId::new(0, worker)).with_slots(8)).unwrap();
    }
    if stages == 0 {
        (0..tasks).for_each(|id| scheduler.submit(NOW, Task::new(id)).unwrap());
    } else {
        scheduler.open_group(NOW, Group::new(0)).unwrap();
    }
    for stage in 0..stages {
        let ids = stage * tasks / stages..(stage + 1) * tasks / stages;
        let stage = Stage::new(0, stage).with_inputs(stage.checked_sub(1));
        scheduler.submit_stage(NOW, stage, ids.map(Task::new)).unwrap();
    }
    while scheduler.poll_timeout().is_some() {
        scheduler.step(NOW);
        while let Some(TaskAction::Start(start)) = scheduler.poll_action() {
            scheduler.succeeded(NOW, start.attempt());
        }
        while scheduler.poll_notice().is_some() {}
    }
    assert_eq!(scheduler.progress().succeeded(), tasks);
}
