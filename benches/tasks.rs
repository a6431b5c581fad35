//! The task scheduler at a million tasks: `cargo bench --bench tasks`.

#[path = "workload/heap.rs"]
mod heap;
#[path = "workload/stages.rs"]
mod stages;

use std::hint::black_box;
use std::time::Duration;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput};
use wharfinger::message::Location;
use wharfinger::request::{AskTable, DefaultRequestBuilder, Demand, RequestBuilder};
use wharfinger::task::{
    Assignment, ScalingConfig, Task, TaskAction, TaskConfig, TaskScheduler, WorkerSpec,
};
use wharfinger::{HostName, Locality, Profile, Time, WorkerId};

const NOW: Time = Time::ZERO;
const HOSTS: usize = 10_000;
const HOSTS_PER_RACK: usize = 40;
const SLOTS: u32 = 8;

struct Workload {
    hosts: Vec<HostName>,
    /// Three hosts for each task, drawn evenly.
    replicas: Vec<[u32; 3]>,
}

impl Workload {
    fn new(tasks: usize) -> Self {
        let mut state = 1u64;
        let mut draw = || {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as u32 % HOSTS as u32
        };
        Self {
            hosts: (0..HOSTS).map(|host| format!("node{host}.example.com").into()).collect(),
            replicas: (0..tasks).map(|_| [draw(), draw(), draw()]).collect(),
        }
    }

    fn scheduler(&self, scaling: ScalingConfig) -> TaskScheduler {
        let mut scheduler = TaskScheduler::new(TaskConfig::default(), 0);
        scheduler.set_scaling(NOW, &profile(), scaling).unwrap();
        for (index, host) in self.hosts.iter().enumerate() {
            let rack = format!("/rack{}", index / HOSTS_PER_RACK).into();
            scheduler.set_rack(NOW, host, Some(&rack)).unwrap();
        }
        scheduler
    }

    fn task(&self, id: usize) -> Task {
        let replicas = self.replicas[id % self.replicas.len()];
        Task::new(id as u64).with_hosts(replicas.map(|host| &self.hosts[host as usize]))
    }

    fn submit_all(&self, scheduler: &mut TaskScheduler) {
        (0..self.replicas.len()).for_each(|id| scheduler.submit(NOW, self.task(id)).unwrap());
    }
}

fn profile() -> Profile {
    Profile::default().with_slots(SLOTS)
}

fn worker(number: usize, host: &HostName) -> WorkerSpec {
    WorkerSpec::new(WorkerId::new(0, number as u64)).with_slots(SLOTS).with_host(host)
}

fn starts(scheduler: &mut TaskScheduler, now: Time) -> impl Iterator<Item = Assignment> {
    scheduler.step(now);
    std::iter::from_fn(|| match scheduler.poll_action()? {
        TaskAction::Start(start) => Some(start),
        other => panic!("unexpected {other:?}"),
    })
}

/// Submits the tasks, plans the asks for their workers, adds those workers and binds every task.
fn plan_and_bind(workload: &Workload, scheduler: &mut TaskScheduler) {
    workload.submit_all(scheduler);
    scheduler.step(NOW);
    let update = scheduler.poll_scaling().unwrap();

    let (mut demand, mut table) = (Demand::new(), AskTable::new());
    demand.define(profile()).unwrap();
    demand.set_target(update.profile(), update.target()).unwrap();
    demand.set_preferences(update.profile(), update.preferences().unwrap()).unwrap();
    DefaultRequestBuilder::default().plan(NOW, &demand, &mut table);

    let asks = table.take_changes(&mut demand);
    let asked = asks.iter().flat_map(|ask| match ask.location() {
        Location::Host(host) => vec![host; ask.count() as usize],
        _ => Vec::new(),
    });
    let granted = asked.chain(workload.hosts.iter().cycle()).take(update.target() as usize);
    granted
        .enumerate()
        .for_each(|(number, host)| scheduler.add_worker(NOW, worker(number, host)).unwrap());

    let (mut now, mut local) = (Some(NOW), 0);
    while let Some(at) = now.filter(|_| scheduler.progress().waiting() > 0) {
        local +=
            starts(scheduler, at).filter(|start| start.locality() == Some(Locality::Host)).count();
        now = scheduler.poll_timeout();
    }
    let tasks = workload.replicas.len();
    assert_eq!(scheduler.progress().running(), tasks as u64);
    // The target leaves no slot spare, so a few tasks must fill containers away from their data.
    assert!(local * 100 >= tasks * 98, "only {local} of {tasks} are host-local");
}

fn planned_and_bound(c: &mut Criterion) {
    let mut group = c.benchmark_group("tasks/plan_and_bind");
    group.sample_size(10).sampling_mode(criterion::SamplingMode::Flat);
    for tasks in [100_000, 1_000_000] {
        let workload = Workload::new(tasks);
        group.throughput(Throughput::Elements(tasks as u64));
        group.bench_function(BenchmarkId::from_parameter(tasks), |b| {
            b.iter_batched_ref(
                || workload.scheduler(ScalingConfig::default().with_ramp_up(Duration::ZERO)),
                |scheduler| plan_and_bind(&workload, scheduler),
                BatchSize::PerIteration,
            );
        });
    }
    group.finish();
}

/// A worker on every host with all slots taken, and `blocked` more tasks in line.
fn full_cluster(blocked: usize) -> (Workload, TaskScheduler, Vec<Assignment>) {
    let workload = Workload::new(HOSTS * SLOTS as usize + blocked);
    let mut scheduler = workload.scheduler(ScalingConfig::fixed(HOSTS as u32));
    workload.submit_all(&mut scheduler);
    for (number, host) in workload.hosts.iter().enumerate() {
        scheduler.add_worker(NOW, worker(number, host)).unwrap();
    }
    let mut running: Vec<_> = starts(&mut scheduler, NOW).collect();
    running.extend(starts(&mut scheduler, Time::from_secs(10)));
    while scheduler.poll_scaling().is_some() {}
    assert_eq!(scheduler.progress().waiting(), blocked as u64);
    (workload, scheduler, running)
}

fn idle_step(c: &mut Criterion) {
    for blocked in [0, 1_000_000] {
        let mut cluster = None;
        c.bench_function(&format!("tasks/idle_step/{blocked}"), |b| {
            let (_, scheduler, _) = cluster.get_or_insert_with(|| full_cluster(blocked));
            let mut now = Time::from_secs(10);
            b.iter(|| {
                now += Duration::from_millis(1);
                scheduler.step(black_box(now));
                assert!(scheduler.poll_action().is_none() && scheduler.poll_scaling().is_none());
                scheduler.poll_timeout()
            });
        });
    }
}

/// One task ends, another is submitted, and the step fills the slot.
fn turnover(c: &mut Criterion) {
    for blocked in [100_000, 1_000_000] {
        let mut cluster = None;
        let mut round = 0;
        c.bench_function(&format!("tasks/turnover/{blocked}"), |b| {
            let (workload, scheduler, running) =
                cluster.get_or_insert_with(|| full_cluster(blocked));
            let mut now = Time::from_secs(10);
            b.iter(|| {
                let seat = round * 7919 % running.len();
                scheduler.succeeded(now, running[seat].attempt());
                scheduler.submit(now, workload.task(workload.replicas.len() + round)).unwrap();
                running[seat] = loop {
                    let next = starts(scheduler, now).next();
                    match next {
                        Some(start) => break start,
                        None => now = scheduler.poll_timeout().unwrap(),
                    }
                };
                while scheduler.poll_notice().is_some() {}
                round += 1;
            });
        });
    }
}

fn staged(c: &mut Criterion) {
    let mut group = c.benchmark_group("tasks/million_in_stages");
    group.sample_size(10).sampling_mode(criterion::SamplingMode::Flat);
    for count in [0, 10] {
        group.bench_function(BenchmarkId::from_parameter(count), |b| {
            b.iter(|| stages::run(1_000_000, count))
        });
    }
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    planned_and_bound(&mut criterion);
    idle_step(&mut criterion);
    turnover(&mut criterion);
    staged(&mut criterion);
    criterion.final_summary();
}
