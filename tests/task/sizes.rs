//! Random histories of groups whose tasks differ in size, under limits.

use std::collections::BTreeMap;
use std::time::Duration;

use wharfinger::device::{Device, DeviceRequest};
use wharfinger::share::{Limit, QueueSpec};
use wharfinger::task::{AttemptId, Group, Task, TaskAction, TaskConfig, TaskScheduler, WorkerSpec};
use wharfinger::{Time, WorkerId};

const SLOTS: u32 = 4;
const MAXIMUMS: [u32; 5] = [4, 5, 100, 100, 100];
/// The groups with an odd number share it.
const QUEUE_LIMIT: u32 = 7;

#[derive(Clone, Copy, Debug)]
struct Work {
    group: usize,
    slots: u32,
    has_gpu: bool,
}

/// A scheduler whose workers have one GPU each, and the caller's own record of its work.
struct History {
    scheduler: TaskScheduler,
    now: Time,
    workers: Vec<WorkerId>,
    waiting: BTreeMap<u64, Work>,
    running: Vec<(AttemptId, WorkerId, Work)>,
}

impl History {
    fn new(config: TaskConfig) -> Self {
        let (mut scheduler, now) = (TaskScheduler::new(config, 1), Time::ZERO);
        let odd = QueueSpec::new("1").with_limit(Limit::new().with_cores(QUEUE_LIMIT));
        scheduler.set_queues(now, [QueueSpec::new("0"), odd]).unwrap();
        for (id, most) in (0..).zip(MAXIMUMS) {
            let group = Group::new(id).with_max_slots(most).with_queue((id % 2).to_string());
            scheduler.open_group(now, group).unwrap();
        }
        let (workers, waiting, running) = Default::default();
        let mut history = Self { scheduler, now, workers, waiting, running };
        history.add_worker();
        history
    }

    fn add_worker(&mut self) {
        let id = WorkerId::new(1, self.workers.len() as u64);
        let worker = WorkerSpec::new(id).with_slots(SLOTS).with_devices([Device::new("gpu", "0")]);
        self.scheduler.add_worker(self.now, worker).unwrap();
        self.workers.push(id);
    }

    fn submit(&mut self, id: u64, work: Work) {
        let task = Task::new(id).with_group(work.group as u64).with_slots(work.slots);
        let task =
            if work.has_gpu { task.with_devices(DeviceRequest::whole("gpu", 1)) } else { task };
        self.scheduler.submit(self.now, task).unwrap();
        self.waiting.insert(id, work);
    }

    fn end(&mut self, index: usize) {
        self.scheduler.succeeded(self.now, self.running.swap_remove(index).0);
    }

    fn fits(&self, work: Work, worker: WorkerId) -> bool {
        let held = |counts: &dyn Fn(WorkerId, Work) -> bool| -> u32 {
            self.running.iter().filter(|it| counts(it.1, it.2)).map(|it| it.2.slots).sum()
        };
        held(&|on, _| on == worker) + work.slots <= SLOTS
            && (!work.has_gpu || held(&|on, other| on == worker && other.has_gpu) == 0)
            && held(&|_, other| other.group == work.group) + work.slots <= MAXIMUMS[work.group]
            && (work.group.is_multiple_of(2)
                || held(&|_, other| other.group % 2 == 1) + work.slots <= QUEUE_LIMIT)
    }

    fn step(&mut self) {
        self.scheduler.step(self.now);
        while let Some(TaskAction::Start(start)) = self.scheduler.poll_action() {
            let work = self.waiting.remove(&start.task().get()).unwrap();
            assert!(self.fits(work, start.worker()), "{work:?} does not fit");
            self.running.push((start.attempt(), start.worker(), work));
        }
        self.scheduler.audit().unwrap();
        assert!(self.scheduler.poll_timeout().is_none_or(|at| at > self.now), "it would spin");
        // Only a reservation, which takes time, may keep a task from room.
        if self.now == Time::ZERO || self.running.is_empty() {
            for (id, &work) in &self.waiting {
                assert!(
                    !self.workers.iter().any(|&it| self.fits(work, it)),
                    "{id} waits beside room"
                );
            }
        }
    }
}

fn random_work(rng: &mut fastrand::Rng, sizes: &[(u32, bool)]) -> Work {
    let (slots, has_gpu) = sizes[rng.usize(..sizes.len())];
    Work { group: rng.usize(..MAXIMUMS.len()), slots, has_gpu }
}

#[test]
fn no_limit_is_passed_and_no_task_waits_beside_room_that_nobody_has_reserved() {
    for seed in 0..240 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sizes = Vec::from_iter((0..=seed % 3).map(|_| (rng.u32(1..=SLOTS), rng.bool())));
        let mut history = History::new(TaskConfig::new().with_fair_groups(rng.bool()));
        for id in 0..150 {
            match rng.u8(..20) {
                0 => history.add_worker(),
                1 if id > 75 => history.now += Duration::from_secs(4),
                2..10 if !history.running.is_empty() => {
                    history.end(rng.usize(..history.running.len()))
                }
                _ => history.submit(id, random_work(&mut rng, &sizes)),
            }
            if rng.bool() {
                history.step();
            }
        }
        history.step();
        while !history.running.is_empty() {
            history.end(rng.usize(..history.running.len()));
            history.step();
        }
        assert!(history.waiting.is_empty());
    }
}

#[test]
fn a_large_task_of_a_fair_group_starts_although_small_ones_never_stop_coming() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut history = History::new(TaskConfig::new().with_fair_groups(true));
        (0..rng.u8(1..4)).for_each(|_| history.add_worker());
        let small = |rng: &mut _| random_work(rng, &[(1, false)]);
        (1..100).for_each(|id| history.submit(id, small(&mut rng)));
        history.step();
        history.submit(0, random_work(&mut rng, &[(3, false), (SLOTS, true)]));
        for id in 100.. {
            history.now += Duration::from_secs(1);
            let ended = rng.usize(..history.running.len());
            history.submit(id, history.running[ended].2);
            history.end(ended);
            history.step();
            if !history.waiting.contains_key(&0) {
                break;
            }
            assert!(id < 1000, "it starves with seed {seed}");
        }
    }
}
