//! Many jobs in many queues through a `JobMaster`: the workloads of `Sharing.java`.

use std::time::Duration;

use criterion::Criterion;
use wharfinger::cluster::{
    ExecutorSpec, JobAction, JobMaster, JobMasterConfig, JobPolicies, JobSpec, Node,
    PreemptionConfig,
};
use wharfinger::share::QueueSpec;
use wharfinger::{Bytes, Exit, ProfileId, Resources, Time};

use crate::{case, timed};

const NOW: Time = Time::ZERO;
const SHAPES: [(u32, u64); 4] = [(1, 4), (2, 4), (4, 8), (2, 16)];

pub(crate) fn register(criterion: &mut Criterion) {
    case(criterion, "sharing/allocate", &[500, 5000], allocate);
    case(criterion, "sharing/reclaim", &[500, 5000], reclaim);
}

fn size((cores, gib): (u32, u64)) -> Resources {
    Resources::new().with_cores(cores).with_memory(Bytes::gib(gib))
}

/// For each 500 nodes there is a parent queue with ten leaves.
fn master(nodes: usize, reclaims: bool) -> JobMaster {
    let parents = (0..nodes / 500).map(|parent| QueueSpec::new(format!("p{parent}")));
    let leaf = |leaf| {
        QueueSpec::new(format!("q{leaf}"))
            .with_parent(format!("p{}", leaf / 10))
            .with_guarantee(size((1600, 6400)))
    };
    let preemption = PreemptionConfig::new().with_reclaim(reclaims).with_grace(Duration::ZERO);
    let config = JobMasterConfig::new()
        .with_queues(parents.chain((0..nodes / 50).map(leaf)))
        .with_preemption(preemption);
    let mut master = JobMaster::new(config, JobPolicies::new(), 1).unwrap();
    for node in 0..nodes {
        master.register_node(NOW, Node::new(format!("host{node:05}"), size((32, 128)))).unwrap();
    }
    settle(&mut master, NOW);
    master
}

fn job(nodes: usize, number: usize, shape: (u32, u64), executors: u32) -> JobSpec {
    JobSpec::new("job", ExecutorSpec::new(size(shape)).with_limit(executors))
        .with_queue(format!("q{}", number % (nodes / 50)))
}

/// Does all that the master says at once, and returns how many executors it launched and killed.
pub(crate) fn settle(master: &mut JobMaster, now: Time) -> (usize, usize) {
    let (mut launched, mut killed) = (0, 0);
    while let Some(action) = master.poll_action(now) {
        match action {
            JobAction::Launch(executor) => {
                master.executor_started(now, executor.id());
                launched += 1;
            }
            JobAction::Kill { executor, .. } => {
                master.executor_exited(now, executor, Exit::from_code(143));
                killed += 1;
            }
            _ => {}
        }
    }
    while master.poll_notice().is_some() {}
    (launched, killed)
}

fn allocate(nodes: usize) -> Duration {
    let mut master = master(nodes, false);
    let jobs = Vec::from_iter(
        (0..nodes / 5).map(|number| job(nodes, number, SHAPES[number / (nodes / 50) % 4], 50)),
    );
    timed(|| {
        jobs.into_iter().for_each(|job| _ = master.submit(NOW, job).unwrap());
        assert_eq!(settle(&mut master, NOW), (10 * nodes, 0));
    })
}

fn reclaim(nodes: usize) -> Duration {
    let (mut master, later) = (master(nodes, true), Time::from_secs(5));
    let jobs = |first, executors| {
        (first..nodes / 5).step_by(2).map(move |number| job(nodes, number, (4, 16), executors))
    };
    let borrowers = Vec::from_iter(jobs(0, 80).map(|job| master.submit(NOW, job).unwrap()));
    assert_eq!(settle(&mut master, NOW), (8 * nodes, 0));
    // As on YARN's side, victims do not ask again.
    borrowers
        .into_iter()
        .for_each(|job| master.set_executor_limit(NOW, job, ProfileId::DEFAULT, 0).unwrap());
    settle(&mut master, NOW);
    let owners = Vec::from_iter(jobs(1, 40));
    timed(|| {
        owners.into_iter().for_each(|job| _ = master.submit(later, job).unwrap());
        assert_eq!(settle(&mut master, later), (4 * nodes, 4 * nodes));
    })
}
