//! Random histories of tasks that prefer or require one worker.

use std::collections::BTreeMap;
use std::time::Duration;

use wharfinger::task::{AttemptId, Group, Task, TaskAction, TaskConfig, TaskScheduler, WorkerSpec};
use wharfinger::{Time, WorkerId};

use crate::scenario::{Scenario, id, tasks, worker};

const WORKERS: u64 = 6;
const SLOTS: usize = 2;
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wish {
    None,
    Prefers(WorkerId),
    Requires(WorkerId),
}

/// A scheduler, and the caller's own record of its work.
struct History {
    scheduler: TaskScheduler,
    now: Time,
    waiting: BTreeMap<u64, Wish>,
    running: Vec<(AttemptId, WorkerId)>,
}

impl History {
    fn has_room(&self, worker: WorkerId) -> bool {
        self.running.iter().filter(|(_, on)| *on == worker).count() < SLOTS
    }

    fn is_full(&self) -> bool {
        self.running.len() == WORKERS as usize * SLOTS
    }

    fn step(&mut self) {
        self.scheduler.step(self.now);
        while let Some(TaskAction::Start(start)) = self.scheduler.poll_action() {
            let wish = self.waiting.remove(&start.task().get()).unwrap();
            assert!(!matches!(wish, Wish::Requires(worker) if worker != start.worker()));
            self.running.push((start.attempt(), start.worker()));
        }
        self.scheduler.audit().unwrap();
        for (task, wish) in &self.waiting {
            let could_start = match *wish {
                Wish::None => !self.is_full(),
                Wish::Prefers(worker) | Wish::Requires(worker) => self.has_room(worker),
            };
            assert!(!could_start, "task {task} waits beside room that it wants");
        }
    }

    /// Steps only when the scheduler asks for it.
    fn outlast_patience(&mut self) {
        let until = self.now + PATIENCE;
        while let Some(next) = self.scheduler.poll_timeout().filter(|&at| at <= until) {
            self.now = next;
            self.step();
        }
        self.now = until;
        assert!(
            self.is_full() || self.waiting.values().all(|wish| matches!(wish, Wish::Requires(_)))
        );
    }
}

#[test]
fn no_task_waits_beside_room_that_it_would_take() {
    for seed in 0..200 {
        let (mut rng, groups) = (fastrand::Rng::with_seed(seed), seed % 3);
        let config = TaskConfig::new().with_host_wait(PATIENCE).with_fair_groups(true);
        let (mut scheduler, now) = (TaskScheduler::new(config, 1), Time::ZERO);
        (0..groups).for_each(|group| scheduler.open_group(now, Group::new(group)).unwrap());
        for number in 0..WORKERS {
            let worker = WorkerSpec::new(WorkerId::new(1, number)).with_slots(SLOTS as u32);
            scheduler.add_worker(now, worker).unwrap();
        }
        let mut history = History { scheduler, now, waiting: BTreeMap::new(), running: Vec::new() };
        for id in 0..200 {
            let (now, worker) =
                (history.now, WorkerId::new(1, rng.u64(..WORKERS).min(rng.u64(..WORKERS))));
            match rng.u8(..12) {
                0..6 => {
                    let task = if groups > 0 {
                        Task::new(id).with_group(rng.u64(..groups))
                    } else {
                        Task::new(id)
                    };
                    let (task, wish) = match rng.u8(..8) {
                        0 => (task, Wish::None),
                        1 | 2 => (task.with_required_worker(worker), Wish::Requires(worker)),
                        _ => (task.with_preferred_worker(worker), Wish::Prefers(worker)),
                    };
                    history.scheduler.submit(now, task).unwrap();
                    history.waiting.insert(id, wish);
                }
                6..10 if !history.running.is_empty() => {
                    let (attempt, _) =
                        history.running.swap_remove(rng.usize(..history.running.len()));
                    history.scheduler.succeeded(now, attempt);
                }
                10 => history
                    .waiting
                    .pop_last()
                    .into_iter()
                    .for_each(|(task, _)| history.scheduler.cancel(now, task)),
                _ => {
                    history.step();
                    history.outlast_patience();
                }
            }
            if rng.bool() {
                history.step();
            }
        }
    }
}

#[test]
fn tasks_that_have_lost_patience_take_other_workers_in_the_order_of_their_arrival() {
    let (mut scheduler, now) =
        (TaskScheduler::new(TaskConfig::new().with_host_wait(PATIENCE), 1), Time::ZERO);
    for number in 0..=10 {
        let worker = WorkerId::new(1, number);
        scheduler.add_worker(now, WorkerSpec::new(worker)).unwrap();
        // All but the last are busy for good.
        if number < 10 {
            scheduler.submit(now, Task::new(100 + number).with_required_worker(worker)).unwrap();
        }
    }
    scheduler.step(now);
    while scheduler.poll_action().is_some() {}
    for id in 0..30 {
        scheduler
            .submit(now, Task::new(id).with_preferred_worker(WorkerId::new(1, id * 7 % 10)))
            .unwrap();
    }
    scheduler.step(now);
    assert_eq!((scheduler.poll_action(), scheduler.poll_timeout()), (None, Some(now + PATIENCE)));

    for id in 0..30 {
        scheduler.step(now + PATIENCE);
        let Some(TaskAction::Start(start)) = scheduler.poll_action() else { panic!("{id} waits") };
        assert_eq!(start.task().get(), id);
        scheduler.succeeded(now + PATIENCE, start.attempt());
    }
}

#[test]
fn a_large_task_reserves_nothing_from_an_earlier_one_that_requires_its_worker() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(2)]).submit(tasks(0..2));
    app.submit([Task::new(2).with_required_worker(id(1)), Task::new(3).with_slots(2)]);
    assert_eq!(app.wait(60).succeeds(0).started(), [1, 2]);
}
