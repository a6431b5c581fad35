//! Random histories, checked against a record that the host keeps for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wharfinger::device::{Device, DeviceRequest, Share};
use wharfinger::task::{
    Assignment, AttemptId, Failure, Outcome, ScalingConfig, Task, TaskAction, TaskConfig,
    TaskError, TaskNotice, TaskScheduler, TaskStatus, WorkerSpec,
};
use wharfinger::{DeviceAddresses, Exit, ExitCause, Locality, Profile, ProfileId, Time, WorkerId};

use crate::scenario::{Scenario, id, secs, worker};

#[derive(Clone, Debug)]
struct Shape {
    profile: u32,
    priority: i32,
    slots: u32,
    gpu_quarters: u32,
    hosts: Vec<u8>,
}

#[derive(Clone, Debug)]
enum Input {
    Submit(Shape),
    Gang(Vec<Shape>),
    Add { profile: u32, slots: u32, gpus: u32, host: Option<u8> },
    Report(usize, u8),
    RepeatReport(usize),
    Cancel(usize),
    Drain(usize),
    Lose(usize, ExitCause),
    Hold(usize, u8),
    ReleaseHold(u8),
    Rack(u8, u8),
    Max(u32),
    Unservable(bool),
    Wait(u64),
    Restart,
}

fn shape() -> impl Strategy<Value = Shape> {
    let profile = prop_oneof![3 => Just(0), 1 => Just(1)];
    let slots = prop_oneof![4 => Just(1), 1 => 2..5u32];
    let quarters = prop_oneof![4 => Just(0), 1 => 1..5u32];
    (profile, 0..3, slots, quarters, vec(0..5u8, 0..3)).prop_map(
        |(profile, priority, slots, gpu_quarters, hosts)| Shape {
            profile,
            priority,
            slots,
            gpu_quarters,
            hosts,
        },
    )
}

fn input() -> impl Strategy<Value = Input> {
    use ExitCause::{Failed, NodeLost, Preempted};
    let any = || 0..64usize;
    let add = (0..2u32, 1..5u32, 0..3u32, proptest::option::weighted(0.9, 0..5u8));
    prop_oneof![
        10 => shape().prop_map(Input::Submit),
        2 => vec(shape(), 1..4).prop_map(Input::Gang),
        5 => add.prop_map(|(profile, slots, gpus, host)| Input::Add { profile, slots, gpus, host }),
        10 => (any(), 0..10u8).prop_map(|(pick, how)| Input::Report(pick, how)),
        1 => any().prop_map(Input::RepeatReport),
        1 => any().prop_map(Input::Cancel),
        1 => any().prop_map(Input::Drain),
        1 => (any(), proptest::sample::select(&[Failed, NodeLost, Preempted])).prop_map(|(pick, why)| Input::Lose(pick, why)),
        1 => (any(), 0..3u8).prop_map(|(pick, key)| Input::Hold(pick, key)),
        1 => (0..3u8).prop_map(Input::ReleaseHold),
        1 => (0..5u8, 0..2u8).prop_map(|(host, rack)| Input::Rack(host, rack)),
        1 => prop_oneof![(1..9u32).prop_map(Input::Max), proptest::bool::weighted(0.3).prop_map(Input::Unservable)],
        4 => prop_oneof![4 => 1..7u64, 1 => 30..130u64].prop_map(Input::Wait),
        1 => Just(Input::Restart),
    ]
}

fn config() -> impl Strategy<Value = TaskConfig> {
    let zero_or = |wait| prop_oneof![1 => Just(Duration::ZERO), 3 => Just(secs(wait))];
    let misplaced = proptest::option::weighted(0.2, Just(secs(1)));
    (proptest::bool::weighted(0.7), zero_or(3), zero_or(3), zero_or(5), zero_or(30), misplaced)
        .prop_map(|(reuse, host, rack, reserve, shun, misplaced)| {
            let config =
                TaskConfig::default().with_reuse(reuse).with_host_wait(host).with_rack_wait(rack);
            let config = config.with_reserve_after(reserve).with_shun_wait(shun);
            misplaced.into_iter().fold(config, TaskConfig::with_misplaced_timeout)
        })
}

#[derive(Default)]
struct Machine {
    profile: u32,
    slots: u32,
    draining: bool,
    used: bool,
    holds: BTreeSet<u8>,
}

/// Profile 0 is scaled, and profile 1 has the workers that it is given.
struct Host {
    scheduler: TaskScheduler,
    incarnation: u32,
    now: Time,
    shapes: Vec<Shape>,
    gangs: Vec<Vec<u64>>,
    machines: BTreeMap<WorkerId, Machine>,
    added: u64,
    running: BTreeMap<u64, Assignment>,
    stopping: BTreeMap<u64, Time>,
    reported: Vec<AttemptId>,
    failures: BTreeMap<u64, u32>,
    ended: BTreeMap<u64, Outcome>,
    target: u32,
    max: u32,
}

fn pick<K: Copy, V>(map: &BTreeMap<K, V>, pick: usize) -> Option<K> {
    map.keys().nth(pick % map.len().max(1)).copied()
}

impl Host {
    fn new(config: TaskConfig) -> Self {
        let mut host = Self {
            scheduler: TaskScheduler::new(config, 0),
            incarnation: 0,
            now: Time::ZERO,
            shapes: Vec::new(),
            gangs: Vec::new(),
            machines: BTreeMap::new(),
            added: 0,
            running: BTreeMap::new(),
            stopping: BTreeMap::new(),
            reported: Vec::new(),
            failures: BTreeMap::new(),
            ended: BTreeMap::new(),
            target: 0,
            max: 0,
        };
        host.apply(Input::Max(8));
        host
    }

    fn task(number: usize, shape: &Shape) -> Task {
        let task = Task::new(number as u64).with_profile(ProfileId::new(shape.profile));
        let task = task.with_priority(shape.priority).with_slots(shape.slots);
        let task = task.with_hosts(shape.hosts.iter().map(|host| format!("h{host}")));
        match Share::new(shape.gpu_quarters, 4) {
            Ok(share) => task.with_devices(DeviceRequest::shared("gpu", share)),
            Err(_) => task,
        }
    }

    fn apply(&mut self, input: Input) {
        let (now, scheduler, next) = (self.now, &mut self.scheduler, self.shapes.len());
        match input {
            Input::Submit(shape) => {
                scheduler.submit(now, Self::task(next, &shape)).unwrap();
                self.shapes.push(shape);
            }
            Input::Gang(shapes) => {
                let members: Vec<_> =
                    (next..).zip(&shapes).map(|(n, shape)| Self::task(n, shape)).collect();
                let ids = members.iter().map(|task| task.id().get()).collect();
                if scheduler.submit_gang(now, members).is_ok() {
                    self.gangs.push(ids);
                    self.shapes.extend(shapes);
                }
            }
            Input::Add { profile, slots, gpus, host } => {
                self.added += 1;
                let spec = WorkerSpec::new(id(self.added)).with_profile(ProfileId::new(profile));
                let gpus = (0..gpus).map(|gpu| Device::new("gpu", &gpu.to_string()));
                let spec = spec.with_slots(slots).with_devices(gpus);
                let spec =
                    host.into_iter().fold(spec, |spec, host| spec.with_host(format!("h{host}")));
                scheduler.add_worker(now, spec).unwrap();
                self.machines
                    .insert(id(self.added), Machine { profile, slots, ..Machine::default() });
            }
            Input::Report(at, how) => {
                pick(&self.running, at).into_iter().for_each(|task| self.report(task, how))
            }
            Input::RepeatReport(at) => {
                if let Some(&attempt) = self.reported.iter().cycle().nth(at) {
                    scheduler.failed(now, attempt, Failure::fatal("stale"));
                }
            }
            Input::Cancel(at) => scheduler.cancel(now, at as u64),
            Input::Drain(at) => {
                if let Some(worker) = pick(&self.machines, at) {
                    scheduler.drain_worker(now, worker);
                    self.machines.get_mut(&worker).unwrap().draining = true;
                }
            }
            Input::Lose(at, cause) => {
                if let Some(worker) = pick(&self.machines, at) {
                    scheduler.remove_worker(now, worker, &Exit::new(cause));
                    self.machines.remove(&worker);
                    self.running.retain(|_, start| start.worker() != worker);
                    self.stopping.retain(|task, _| self.running.contains_key(task));
                }
            }
            Input::Hold(at, key) => {
                if let Some(worker) = pick(&self.machines, at) {
                    scheduler.hold(now, worker, &key.to_string()).unwrap();
                    self.machines.get_mut(&worker).unwrap().holds.insert(key);
                }
            }
            Input::ReleaseHold(key) => {
                scheduler.release_hold(now, &key.to_string());
                self.machines
                    .values_mut()
                    .for_each(|machine| machine.holds.retain(|&held| held != key));
            }
            Input::Rack(host, rack) => {
                scheduler
                    .set_rack(now, &format!("h{host}").into(), Some(&format!("r{rack}").into()))
                    .unwrap();
            }
            Input::Max(max) => {
                let config = ScalingConfig::default().with_max(max);
                scheduler.set_scaling(now, &Profile::default().with_slots(4), config).unwrap();
                self.max = max;
            }
            Input::Unservable(is) => {
                scheduler.set_unservable(now, ProfileId::DEFAULT, is.then_some("no"))
            }
            Input::Wait(wait) => self.wait(wait),
            Input::Restart => self.restart(),
        }
    }

    fn report(&mut self, task: u64, how: u8) {
        let attempt = self.running.remove(&task).unwrap().attempt();
        self.stopping.remove(&task);
        self.reported.push(attempt);
        let failure = match how {
            0..=4 => return self.scheduler.succeeded(self.now, attempt),
            5..=7 => Failure::counted("boom"),
            8 => Failure::free("later"),
            _ => {
                let blamed = self.machines.first_entry().unwrap();
                let failure = Failure::caused_by(*blamed.key(), "fetch");
                self.scheduler.failed(self.now, attempt, failure);
                return self.read_notices();
            }
        };
        self.scheduler.failed(self.now, attempt, failure);
    }

    fn restart(&mut self) {
        let (old, now) = (&self.scheduler, self.now);
        self.incarnation += 1;
        let new =
            TaskScheduler::restore(old.save(now), old.config().clone(), now, self.incarnation)
                .unwrap();
        assert_eq!(new.progress(), old.progress());
        assert_eq!(BTreeSet::from_iter(new.workers()), old.workers().collect());
        for worker in old.workers() {
            assert_eq!(
                BTreeSet::from_iter(new.attempts_on(worker)),
                old.attempts_on(worker).collect()
            );
        }
        self.scheduler = new;
        self.stopping.clear();
    }

    fn wait(&mut self, seconds: u64) {
        let end = self.now + secs(seconds);
        self.step();
        while let Some(wake) = self.scheduler.poll_timeout().filter(|&wake| wake <= end) {
            self.now = wake;
            self.step();
        }
        self.now = end;
    }

    fn step(&mut self) {
        let overdue = self.stopping.iter().filter(|&(_, &until)| until <= self.now);
        for task in Vec::from_iter(overdue.map(|(&task, _)| task)) {
            self.stopping.remove(&task);
            let abandoned = self.running.remove(&task).unwrap();
            self.machines.get_mut(&abandoned.worker()).unwrap().draining = true;
        }
        self.scheduler.step(self.now);
        let mut started = BTreeSet::new();
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                TaskAction::Start(start) => {
                    started.insert(start.task().get());
                    self.start(start);
                }
                TaskAction::Stop { attempt, .. } => {
                    assert_eq!(self.running[&attempt.task().get()].attempt(), attempt);
                    self.stopping.insert(attempt.task().get(), self.now + secs(30));
                }
                TaskAction::Release { worker, .. } => {
                    assert!(
                        self.machines.remove(&worker).unwrap().holds.is_empty(),
                        "it held data"
                    );
                    assert!(
                        self.running.values().all(|start| start.worker() != worker),
                        "it was busy"
                    );
                }
                other => panic!("unexpected {other:?}"),
            }
        }
        for gang in &self.gangs {
            let count = gang.iter().filter(|task| started.contains(task)).count();
            assert!(count == 0 || count == gang.len(), "part of {gang:?} started");
        }
        while let Some(update) = self.scheduler.poll_scaling() {
            self.target = update.target();
        }
        self.read_notices();
        self.scheduler.audit().unwrap();
        let holders = self.machines.values().filter(|machine| !machine.holds.is_empty()).count();
        assert!(self.target <= self.max + holders as u32);
        assert!(self.scheduler.poll_timeout().is_none_or(|wake| wake > self.now), "it would spin");
        assert_eq!(self.scheduler.progress().running(), self.running.len() as u64);
        for task in 0..self.shapes.len() as u64 {
            assert_eq!(self.scheduler.explain(task).is_none(), self.ended.contains_key(&task));
        }
    }

    fn start(&mut self, start: Assignment) {
        let (task, worker) = (start.task().get(), start.worker());
        let (machine, shape) =
            (self.machines.get_mut(&worker).unwrap(), &self.shapes[task as usize]);
        assert!(!machine.draining, "task {task} started on a draining worker");
        let config = self.scheduler.config();
        let reuses = *config == config.clone().with_reuse(true);
        assert!(!machine.used || reuses, "a worker was reused");
        assert!(!self.ended.contains_key(&task) && self.failures.get(&task).is_none_or(|&n| n < 3));
        assert_eq!(
            (machine.profile, start.devices().is_some()),
            (shape.profile, shape.gpu_quarters > 0)
        );
        assert_eq!(self.running.insert(task, start), None, "task {task} runs twice");
        machine.used = true;

        let (mut slots, mut quarters) = (0, BTreeMap::new());
        for start in self.running.values().filter(|start| start.worker() == worker) {
            let shape = &self.shapes[start.task().get() as usize];
            slots += shape.slots;
            for address in start.devices().into_iter().flat_map(DeviceAddresses::addresses) {
                *quarters.entry(address).or_insert(0) += shape.gpu_quarters;
            }
        }
        assert!(
            slots <= machine.slots && quarters.values().all(|&used| used <= 4),
            "overcommitted"
        );
    }

    fn read_notices(&mut self) {
        while let Some(notice) = self.scheduler.poll_notice() {
            match notice {
                TaskNotice::Ended { task, outcome, .. } => {
                    assert!(
                        !matches!(outcome, Outcome::Failed(TaskError::Fatal { .. })),
                        "a stale report counted"
                    );
                    assert!(
                        !self.running.contains_key(&task.get()),
                        "task {task} ended while it ran"
                    );
                    assert_eq!(
                        self.ended.insert(task.get(), outcome),
                        None,
                        "task {task} ended twice"
                    );
                }
                TaskNotice::AttemptFailed { attempt, failure, .. }
                    if failure == Failure::counted("boom") =>
                {
                    *self.failures.entry(attempt.task().get()).or_default() += 1;
                }
                TaskNotice::HoldsLost { worker, keys, .. } => {
                    if let Some(machine) = self.machines.get_mut(&worker) {
                        assert!(keys.iter().all(|key| machine.holds.remove(&key.parse().unwrap())));
                    }
                }
                _ => {}
            }
        }
    }

    /// Lets every attempt succeed, and gives the scaled profile the workers that it asks for if
    /// the cluster `grants` them.
    fn run_out(&mut self, grants: bool) {
        (0..3).for_each(|key| self.apply(Input::ReleaseHold(key)));
        for _ in 0..2000 {
            self.step();
            let held = self.machines.values().filter(|machine| machine.profile == 0).count();
            if let Some(task) = pick(&self.running, 0) {
                self.report(task, 0);
            } else if grants && held < self.target as usize {
                self.apply(Input::Add {
                    profile: 0,
                    slots: 4,
                    gpus: 2,
                    host: Some(self.added as u8 % 5),
                });
            } else if let Some(wake) = self.scheduler.poll_timeout() {
                self.now = wake;
            } else {
                return;
            }
        }
        panic!("it never came to rest");
    }

    /// A restored scheduler tries every task on every worker, so it starts whatever was overlooked.
    fn assert_nothing_overlooked(&self) {
        let (now, config) =
            (self.now, self.scheduler.config().clone().with_reserve_after(Duration::MAX));
        let mut fresh =
            TaskScheduler::restore(self.scheduler.save(now), config, now, u32::MAX).unwrap();
        fresh.step(now);
        while let Some(action) = fresh.poll_action() {
            if let TaskAction::Start(start) = action {
                let status = self.scheduler.explain(start.task());
                assert!(
                    matches!(
                        status,
                        Some(TaskStatus::AvoidingFailures { .. } | TaskStatus::BackingOff { .. })
                    ),
                    "{start:?} is {status:?}"
                );
            }
        }
    }
}

/// The most tasks that can have a slot on one of their hosts, by augmenting paths.
fn most_local(tasks: &[Vec<usize>], slots: &[usize]) -> usize {
    fn place(
        task: usize,
        tasks: &[Vec<usize>],
        slots: &[usize],
        held: &mut [Option<usize>],
        seen: &mut [bool],
    ) -> bool {
        (0..slots.len()).any(|slot| {
            let free = tasks[task].contains(&slots[slot])
                && !std::mem::replace(&mut seen[slot], true)
                && held[slot].is_none_or(|other| place(other, tasks, slots, held, seen));
            held[slot] = if free { Some(task) } else { held[slot] };
            free
        })
    }
    let mut held = vec![None; slots.len()];
    (0..tasks.len())
        .filter(|&task| place(task, tasks, slots, &mut held, &mut vec![false; slots.len()]))
        .count()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_task_ends_once_and_nothing_is_overcommitted_or_left_held(
        config in config(),
        history in vec((input(), proptest::bool::weighted(0.7)), 0..120),
        grants: bool,
    ) {
        let mut host = Host::new(config.with_no_worker_timeout(secs(600)));
        for (input, then_step) in history {
            host.apply(input);
            if then_step {
                host.step();
            }
        }
        host.run_out(grants);
        prop_assert_eq!(host.ended.len(), host.shapes.len(), "a task hangs");
        prop_assert!(host.target == 0 && host.machines.values().all(|machine| machine.profile == 1));
        for gang in &host.gangs {
            prop_assert!(gang.iter().all(|task| host.ended[task] == host.ended[&gang[0]]));
        }
    }

    #[test]
    fn no_task_waits_beside_room_that_it_could_take(reuse: bool, history in vec(input(), 0..60)) {
        let config = TaskConfig::default().with_reuse(reuse).with_reserve_after(Duration::MAX);
        let mut host = Host::new(config.with_host_wait(Duration::ZERO).with_rack_wait(Duration::ZERO));
        for input in history {
            host.apply(input);
            host.step();
            host.assert_nothing_overlooked();
        }
    }

    #[test]
    fn a_batch_of_new_slots_gets_as_many_local_tasks_as_is_possible(
        tasks in vec(vec(prop_oneof![3 => 0..2usize, 1 => 0..8usize], 1..4), 0..60),
        slots in vec(0..8usize, 1..10),
    ) {
        let name = |host: &usize| format!("h{host}");
        let mut app = Scenario::new();
        app.submit((0..).zip(&tasks).map(|(task, hosts)| Task::new(task).with_hosts(hosts.iter().map(name))));
        app.add((0..).zip(&slots).map(|(number, host)| worker(number).with_host(name(host))));
        let local = app.running.values().filter(|start| start.locality() == Some(Locality::Host));
        prop_assert_eq!(local.count(), most_local(&tasks, &slots));
    }
}
