//! What holds for a whole application under any mix of work and faults.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wharfinger::allocator::Notice;
use wharfinger::app::{ApplicationConfig, ApplicationNotice};
use wharfinger::device::{DeviceRequest, Share};
use wharfinger::failure::FailureConfig;
use wharfinger::message::FinalStatus;
use wharfinger::sim::SimCluster;
use wharfinger::task::{Assignment, Failure, Outcome, ScalingConfig, Task, TaskStatus};
use wharfinger::{Bytes, Exit, Profile, Resources, WorkerId};

use crate::commands::{Processes, exits, spec};
use crate::scenario::{Scenario, VIEWS, secs};

const SLOTS: u32 = 3;
const HOSTS: u32 = 5;

#[derive(Clone, Debug)]
enum Move {
    Submit { tasks: u64, slots: u32, half_gpu: bool, gang: bool },
    Cancel(u64),
    Preempt(usize, u64),
    Crash(usize),
    Kill(u32),
    Drain(u32),
    Restore(u32),
    RestartManager,
}

fn moves() -> impl Strategy<Value = Vec<(Move, u64)>> {
    let submit = (1..5u64, 1..=2u32, any::<bool>(), prop::bool::weighted(0.2))
        .prop_map(|(tasks, slots, half_gpu, gang)| Move::Submit { tasks, slots, half_gpu, gang });
    let one = prop_oneof![
        8 => submit,
        2 => (0..40u64).prop_map(Move::Cancel),
        2 => (0..9usize, 0..9u64).prop_map(|(which, grace)| Move::Preempt(which, grace)),
        1 => (0..9usize).prop_map(Move::Crash),
        1 => (1..=HOSTS).prop_map(Move::Kill),
        1 => (1..=HOSTS).prop_map(Move::Drain),
        2 => (1..=HOSTS).prop_map(Move::Restore),
        1 => Just(Move::RestartManager),
    ];
    prop::collection::vec((one, 0..4u64), 1..40)
}

/// The test's own record, kept from what the application told it.
#[derive(Default)]
struct Books {
    /// The slots of each task, and whether it takes half a GPU.
    tasks: Vec<(u32, bool)>,
    running: Vec<Assignment>,
    draining: BTreeSet<WorkerId>,
    starts_seen: usize,
    notices_seen: usize,
}

impl Books {
    fn check(&mut self, run: &Scenario) {
        for notice in &run.notices[self.notices_seen..] {
            if let ApplicationNotice::Allocator(Notice::Resumed(worker)) = notice {
                self.draining.remove(worker);
            }
        }
        for start in &run.starts[self.starts_seen..] {
            assert!(!self.draining.contains(&start.worker()), "a start on a draining worker");
            self.running.push(start.clone());
        }
        for notice in &run.notices[self.notices_seen..] {
            match notice {
                ApplicationNotice::Allocator(Notice::Draining(id, _)) => self.draining.insert(*id),
                ApplicationNotice::Allocator(Notice::Resumed(id)) => self.draining.remove(id),
                _ => false,
            };
        }
        (self.starts_seen, self.notices_seen) = (run.starts.len(), run.notices.len());
        self.running.retain(|start| {
            let status = run.app.tasks().explain(start.task());
            matches!(status, Some(TaskStatus::Running { attempt, .. }) if attempt == start.attempt())
        });
        let mut used = BTreeMap::<_, (u32, u32)>::new();
        for start in &self.running {
            let (slots, half_gpu) = self.tasks[start.task().get() as usize];
            assert_eq!(start.devices().is_some(), half_gpu);
            let used = used.entry(start.worker()).or_default();
            *used = (used.0 + slots, used.1 + u32::from(half_gpu));
        }
        assert!(used.values().all(|&(slots, halves)| slots <= SLOTS && halves <= 2), "{used:?}");
        run.app.tasks().audit().unwrap();
    }
}

fn play(run: &mut Scenario, books: &mut Books, one: Move, commands: bool) {
    let (now, id, host) = (run.now, run.id, |number| format!("host{number}"));
    let container = |which: usize| run.containers().get(which).map(|record| record.id().clone());
    match one {
        Move::Submit { tasks, slots, half_gpu, gang } => {
            let first = books.tasks.len() as u64;
            books.tasks.extend((0..tasks).map(|_| (slots, half_gpu)));
            let tasks = (first..first + tasks).map(|id| {
                let task = Task::new(id).with_slots(slots).with_hosts([host(id as u32 % 7)]);
                let half = DeviceRequest::shared("gpu", Share::new(1, 2).unwrap());
                (if half_gpu { task.with_devices(half) } else { task }, spec(id))
            });
            let app = &mut run.app;
            match (commands, gang) {
                (true, true) => app.submit_command_gang(now, tasks),
                (true, false) => {
                    tasks.into_iter().try_for_each(|(t, s)| app.submit_command(now, t, s))
                }
                (false, true) => app.submit_gang(now, tasks.map(|(task, _)| task)),
                (false, false) => tasks.into_iter().try_for_each(|(task, _)| app.submit(now, task)),
            }
            .unwrap();
        }
        Move::Cancel(task) => run.app.cancel(now, task),
        Move::Preempt(which, grace) => {
            container(which).map(|target| run.cluster.preempt(now, id, target, secs(grace)));
        }
        Move::Crash(which) => {
            container(which).map(|c| run.cluster.end_container(now, id, c, Exit::from_code(137)));
        }
        Move::Kill(number) => run.cluster.kill_node(now, host(number)).unwrap(),
        Move::Drain(number) => run.cluster.drain_node(now, host(number), Some(secs(9))).unwrap(),
        Move::Restore(number) => run.cluster.resume_node(now, host(number)).unwrap(),
        Move::RestartManager => run.cluster.restart_manager(now),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_task_ends_once_nothing_is_overcommitted_and_nothing_is_left(
        view in prop::sample::select(&VIEWS[..]),
        commands in any::<bool>(),
        moves in moves(),
    ) {
        let size = |n| Resources::new().with_cores(n).with_named("gpu", n.into());
        let cluster = SimCluster::new(view).with_racks(1, HOSTS, size(3).with_memory(Bytes::gib(8)));
        let mut cluster = cluster.unwrap();
        let fails = |task: u64, earlier: usize| task % 11 == 5 || (task % 3 == 1 && earlier == 0);
        if commands {
            let fate = move |task, earlier, _: &str| exits(1 + task % 6, fails(task, earlier).into());
            cluster = Processes::default().on(cluster, fate);
        }
        let profile = Profile::new(size(1).with_memory(Bytes::gib(1))).with_slots(SLOTS);
        let config = ApplicationConfig::new()
            .with_commands(commands)
            .with_failures(FailureConfig::new().without_budget())
            .with_workers(profile, ScalingConfig::default().with_max(6).with_idle_timeout(secs(5)));
        let mut run = Scenario::new(cluster, config).with_workload(move |start| {
            let failed = fails(start.task().get(), start.number() as usize - 1);
            (secs(1 + start.task().get() % 6), failed.then(|| Failure::counted("flaky")))
        });

        let mut books = Books::default();
        for (one, pause) in moves {
            play(&mut run, &mut books, one, commands);
            run.watch(secs(pause), |run| books.check(run));
        }
        (1..=HOSTS).for_each(|number| play(&mut run, &mut books, Move::Restore(number), commands));
        run.app.finish_when_done();
        let report = run.watch(secs(7200), |run| books.check(run)).report();

        prop_assert_eq!(run.outcomes.len(), books.tasks.len());
        let failed = run.outcomes.values().any(|outcome| matches!(outcome, Outcome::Failed(_)));
        prop_assert_eq!(report.status() == FinalStatus::Failed, failed);
        for outcome in run.outcomes.values() {
            let stuck = format!("{outcome:?}").contains("Unplaceable");
            prop_assert!(!stuck, "a healthy cluster had no place for a task: {outcome:?}");
        }
    }
}
