//! Ordinary situations in which one event could cost as much as all that waits.

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use wharfinger::allocator::{Allocator, AllocatorConfig, DefaultAllocator};
use wharfinger::app::{Application, ApplicationConfig};
use wharfinger::cluster::{ClaimRequest, ExecutorSpec, Inventory, JobMaster, JobSpec, Node};
use wharfinger::device::{Device, DeviceRequest};
use wharfinger::message::{Action, Create, Event, Grant, Request, View};
use wharfinger::task::{
    AttemptId, Failure, Group, ScalingConfig, Task, TaskAction, TaskConfig, TaskScheduler,
    WorkerSpec,
};
use wharfinger::transport::{Driver, Provisioned, Provisioner, WorkerReport};
use wharfinger::{Bytes, Exit, ExitCause, Profile, ProfileId, Resources, Time, WorkerId};

use crate::rng::Rng;
use crate::sharing::settle;
use crate::tasks::{Cluster, SLOTS, replicas};
use crate::{case, each, timed};

const NOW: Time = Time::ZERO;

pub(crate) fn register(criterion: &mut Criterion) {
    let mut cliff = |name, size: usize, run| {
        case(criterion, &format!("cliffs/{name}"), &[size, 10 * size], run)
    };
    cliff("waiting_jobs", 1000, |jobs| job_ends(jobs, false));
    cliff("overdue_jobs", 1000, |jobs| job_ends(jobs, true));
    cliff("excluded_hosts", 100, worker_is_placed);
    cliff("waiting_retries", 300, task_ends_before_retries);
    cliff("gang_size", 800, |size| worker_comes(1, size));
    cliff("waiting_gangs", 1000, |gangs| worker_comes(gangs, 64));
    cliff("past_hosts", 30_000, snapshot_after_churn);
    cliff("tasks_under_a_maximum", 100_000, |count| run_tasks(count, 1, |task, _| task));
    cliff("profiles", 100, |profiles| run_tasks(20_000, profiles, |task, _| task));
    cliff("priorities", 3000, |count| {
        run_tasks(count, 1, |task, draw| task.with_priority(draw as i32))
    });
    cliff("explained_nodes", 1000, explain);
    cliff("waiting_groups", 100, |groups| {
        task_ends(&mut among_groups(groups, |it| it, |it| it), VecDeque::new())
    });
    cliff("large_groups", 100, |groups| {
        task_ends(&mut among_groups(groups, |it| it, |task| task.with_slots(2)), VecDeque::new())
    });
    cliff("gpu_groups", 100, |groups| {
        task_ends(
            &mut among_groups(
                groups,
                |it| it,
                |task| task.with_devices(DeviceRequest::whole("gpu", 1)),
            ),
            VecDeque::new(),
        )
    });
    cliff("limited_groups", 100, |groups| {
        task_ends(
            &mut among_groups(groups, |group| group.with_max_slots(10), |it| it),
            VecDeque::new(),
        )
    });
    cliff("worker_among_groups", 100, worker_comes_among_groups);
    cliff("required_workers", 100, |workers| {
        task_ends_among_wishes(workers, Task::with_required_worker)
    });
    cliff("preferred_workers", 100, |workers| {
        task_ends_among_wishes(workers, Task::with_preferred_worker)
    });
}

/// The GPUs are full and cores are spare. One job ends, and one is submitted.
fn job_ends(jobs: usize, are_overdue: bool) -> Duration {
    let (mut master, size) = (JobMaster::default(), Resources::new().with_cores(64));
    let now = if are_overdue { Time::from_secs(400) } else { NOW };
    let job = || {
        JobSpec::new(
            "job",
            ExecutorSpec::new(Resources::new().with_cores(4).with_named("gpu", 1)).with_limit(1),
        )
    };
    let mut queue = VecDeque::from_iter((0..jobs).map(|_| master.submit(NOW, job()).unwrap()));
    settle(&mut master, NOW);
    for number in 0..100 {
        let gpus = ["0", "1", "2", "3"].map(|address| Device::new("gpu", address));
        master
            .register_node(now, Node::new(format!("n{number}"), size.clone()).with_devices(gpus))
            .unwrap();
    }
    master.register_node(now, Node::new("no-gpu", size)).unwrap();
    settle(&mut master, now);
    each(500, |_| {
        master.remove_job(now, queue.pop_front().unwrap());
        queue.push_back(master.submit(now, job()).unwrap());
        assert_eq!(settle(&mut master, now), (1, 1));
    })
}

/// In the create view, with a thousand workers pending.
fn worker_is_placed(excluded: usize) -> Duration {
    let mut allocator =
        DefaultAllocator::new(AllocatorConfig::new().with_view(View::Create)).unwrap();
    allocator.define(NOW, Profile::default()).unwrap();
    allocator
        .set_excluded(NOW, (0..excluded).map(|host| format!("bad{host}").into()).collect())
        .unwrap();
    allocator.set_target(NOW, ProfileId::DEFAULT, 10_000).unwrap();
    let mut pending = VecDeque::new();
    let mut place = |number| {
        while let Some(action) = allocator.poll_action(NOW) {
            if let Action::Request(Request::Create(create)) = action {
                pending.push_back(create.container());
            }
        }
        let grant =
            Grant::new(pending.pop_front().unwrap(), ProfileId::DEFAULT, format!("h{number}"));
        allocator.handle_event(NOW, Event::Granted(grant)).unwrap();
    };
    place(usize::MAX);
    each(200, place)
}

fn step(scheduler: &mut TaskScheduler, running: &mut VecDeque<AttemptId>) {
    scheduler.step(NOW);
    while let Some(TaskAction::Start(start)) = scheduler.poll_action() {
        running.push_back(start.attempt());
    }
    while scheduler.poll_notice().is_some() {}
}

fn add_workers(scheduler: &mut TaskScheduler, count: usize) {
    for number in 0..count as u64 {
        scheduler
            .add_worker(
                NOW,
                WorkerSpec::new(WorkerId::new(1, number)).with_host(format!("h{number}")),
            )
            .unwrap();
    }
}

fn task_ends(scheduler: &mut TaskScheduler, mut running: VecDeque<AttemptId>) -> Duration {
    step(scheduler, &mut running);
    let full = running.len();
    let mut event = |_| {
        scheduler.succeeded(NOW, running.pop_front().unwrap());
        step(scheduler, &mut running);
        assert_eq!(running.len(), full);
    };
    // The first end has each queue reviewed that the first step changed.
    event(0);
    each(499, event)
}

/// Each retry has failed on another host, and waits behind work of a higher priority.
fn task_ends_before_retries(retries: usize) -> Duration {
    let (mut scheduler, mut running) = (TaskScheduler::new(TaskConfig::new(), 1), VecDeque::new());
    add_workers(&mut scheduler, retries);
    (0..retries as u64).for_each(|id| scheduler.submit(NOW, Task::new(id)).unwrap());
    step(&mut scheduler, &mut running);
    for id in 0..retries as u64 + 500 {
        scheduler.submit(NOW, Task::new(1 << 32 | id).with_priority(1)).unwrap();
    }
    running.drain(..).for_each(|attempt| scheduler.failed(NOW, attempt, Failure::counted("flaky")));
    task_ends(&mut scheduler, running)
}

/// So many fair groups have work for 100 workers, each with three slots and one GPU.
fn among_groups(groups: usize, group: fn(Group) -> Group, task: fn(Task) -> Task) -> TaskScheduler {
    let mut scheduler = TaskScheduler::new(TaskConfig::new().with_fair_groups(true), 1);
    scheduler.set_scaling(NOW, &Profile::default().with_slots(3), ScalingConfig::new()).unwrap();
    (0..100).for_each(|number| scheduler.add_worker(NOW, gpu_worker(number)).unwrap());
    for id in 0..groups as u64 {
        scheduler.open_group(NOW, group(Group::new(id))).unwrap();
        for number in 0..20 {
            scheduler.submit(NOW, task(Task::new(20 * id + number).with_group(id))).unwrap();
        }
    }
    scheduler
}

fn gpu_worker(number: u64) -> WorkerSpec {
    WorkerSpec::new(WorkerId::new(1, number)).with_slots(3).with_devices([Device::new("gpu", "0")])
}

fn worker_comes_among_groups(groups: usize) -> Duration {
    let (mut scheduler, mut running) = (among_groups(groups, |it| it, |it| it), VecDeque::new());
    step(&mut scheduler, &mut running);
    let mut event = |number| {
        scheduler.add_worker(NOW, gpu_worker(100 + number as u64)).unwrap();
        step(&mut scheduler, &mut running);
        assert_eq!(running.len(), 3 * (101 + number));
    };
    event(0);
    each(100, |number| event(number + 1))
}

/// Tasks wait for each of the workers.
fn task_ends_among_wishes(workers: usize, wish: fn(Task, WorkerId) -> Task) -> Duration {
    let mut scheduler = TaskScheduler::new(TaskConfig::new(), 1);
    add_workers(&mut scheduler, workers);
    for id in 0..20 * workers as u64 {
        scheduler.submit(NOW, wish(Task::new(id), WorkerId::new(1, id % workers as u64))).unwrap();
    }
    task_ends(&mut scheduler, VecDeque::new())
}

/// Workers come one by one, until the first gang starts.
fn worker_comes(gangs: usize, size: usize) -> Duration {
    let mut scheduler = TaskScheduler::new(TaskConfig::new(), 1);
    scheduler.set_scaling(NOW, &Profile::default(), ScalingConfig::new()).unwrap();
    for first in (0..gangs * size).step_by(size) {
        scheduler.submit_gang(NOW, (first..first + size).map(|id| Task::new(id as u64))).unwrap();
    }
    scheduler.step(NOW);
    let time = each(size, |number| {
        scheduler.add_worker(NOW, WorkerSpec::new(WorkerId::new(1, number as u64))).unwrap();
        scheduler.step(NOW);
    });
    assert_eq!(scheduler.progress().running(), size as u64);
    time
}

/// Every worker is on a host with a new name.
#[derive(Default)]
struct Cloud {
    reports: VecDeque<WorkerReport>,
    live: VecDeque<WorkerId>,
}

impl Provisioner for Cloud {
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
        let host = format!("ip-10-{}.region.compute.internal", order.worker().number());
        self.reports.push_back(WorkerReport::Placed(order.worker(), host.into()));
        self.live.push_back(order.worker());
        Ok(())
    }

    fn stop(&mut self, _: WorkerId) {}

    fn poll_report(&mut self) -> Option<WorkerReport> {
        self.reports.pop_front()
    }
}

/// Saving 100 live workers as JSON, after so many hosts have come and gone.
fn snapshot_after_churn(hosts: usize) -> Duration {
    let config =
        ApplicationConfig::new().with_workers(Profile::default(), ScalingConfig::fixed(100));
    let (mut app, mut driver) =
        (Application::new(config).unwrap(), Driver::new(Provisioned::new(Cloud::default())));
    for second in 0..hosts as u64 {
        driver.step(Time::from_secs(second), &mut app);
        while app.poll_notice().is_some() {}
        let cloud = driver.transport_mut().provisioner_mut();
        let oldest = cloud.live.pop_front().unwrap();
        cloud.reports.push_back(WorkerReport::Exited(oldest, Exit::new(ExitCause::Preempted)));
    }
    timed(|| {
        let json = serde_json::to_vec(&app.save(Time::from_secs(hosts as u64)).unwrap()).unwrap();
        assert!(json.len() < 400_000, "{} bytes", json.len());
    })
}

/// Tasks with replicas, from their submission to their end on 1,000 workers, one end at a time.
/// `change` gets each task and a random number.
fn run_tasks(count: usize, profiles: usize, change: fn(Task, usize) -> Task) -> Duration {
    const HOSTS: usize = 1000;
    let hosts = HOSTS.min(count / SLOTS / 3);
    let (mut cluster, mut rng, mut starts) =
        (Cluster::new(hosts, profiles), Rng::new(3), Vec::new());
    let tasks =
        cluster.tasks(&replicas(hosts, count)).into_iter().zip((0..profiles as u32).cycle());
    let mut tasks = Vec::from_iter(
        tasks.map(|(task, id)| change(task.with_profile(ProfileId::new(id)), rng.below(1 << 30))),
    );
    let time = timed(|| {
        cluster.fill(&mut tasks, &mut starts);
        while !starts.is_empty() {
            let (ended, now) = (starts.swap_remove(rng.below(starts.len())), cluster.now());
            cluster.app.succeeded(now, ended.attempt());
            cluster.turn(now, &mut starts);
        }
    });
    assert_eq!(cluster.app.progress().succeeded(), count as u64);
    time / count as u32
}

/// No two nodes are alike, and one has changed since the last call.
fn explain(nodes: usize) -> Duration {
    let (mut inventory, mut rng) = (Inventory::new(), Rng::new(4));
    for number in 0..nodes {
        let size = Resources::new()
            .with_cores(8 + rng.below(56) as u32)
            .with_memory(Bytes::mib(16_384 + number as u64));
        inventory.add_node(Node::new(format!("n{number}"), size)).unwrap();
    }
    let [small, large] = [1, 48].map(|cores| ClaimRequest::new(Resources::new().with_cores(cores)));
    let mut event = |_| {
        inventory.claim(&small).unwrap();
        black_box(inventory.explain(&large, 1));
    };
    // The first claim and the first explanation build their indexes, which looks at every node.
    event(0);
    each(200, event)
}
