//! One job that takes half of a cluster, as Spark's standalone master would place it.
//!
//! The timer covers the submission, ordering the workers, placement, the books, and taking both
//! messages for each executor.

#[path = "workload/heap.rs"]
mod heap;
#[path = "workload/rng.rs"]
mod rng;

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion};
use rng::Rng;
use wharfinger::cluster::{
    ExecutorSpec, JobMaster, JobMasterConfig, JobPolicies, JobSpec, Node, Pack, Placement, Spread,
};
use wharfinger::{Bytes, Resources, Time};

/// Workers, the executors that Spark starts, and the hash of its count on each worker.
type Case = (usize, usize, u64);

const SPREAD: [Case; 2] =
    [(1000, 5048, 0x0d5a_188f_37aa_2a69), (10_000, 50_024, 0x3b02_1edc_92d3_eb63)];
const PACK: [Case; 2] =
    [(1000, 5048, 0x065e_e801_4eee_4385), (10_000, 50_024, 0x0b45_0a64_5a36_9765)];

fn size(cores: u32, gib: u32) -> Resources {
    Resources::new().with_cores(cores).with_memory(Bytes::gib(gib.into()))
}

fn idle_cluster(workers: usize, policies: JobPolicies) -> (JobMaster, JobSpec) {
    let mut master = JobMaster::new(JobMasterConfig::new(), policies, 1).unwrap();
    let (mut rng, mut total) = (Rng::new(4), 0);
    for index in 0..workers {
        let cores = 16 * (1 + rng.below(4) as u32);
        let node = Node::new(format!("worker{index:05}"), size(cores, 4 * cores));
        master.register_node(Time::ZERO, node).unwrap();
        total += cores;
    }
    (master, JobSpec::new("half", ExecutorSpec::new(size(4, 8))).with_max_cores(total / 2))
}

/// Returns the number of messages.
fn schedule((master, job): &mut (JobMaster, JobSpec)) -> usize {
    master.submit(Time::ZERO, job.clone()).unwrap();
    std::iter::from_fn(|| master.poll_action(Time::ZERO)).map(black_box).count()
}

fn master<P>(criterion: &mut Criterion, name: &str, cases: [Case; 2])
where
    P: Placement + Default + Send + Sync + 'static,
{
    let mut group = criterion.benchmark_group("master");
    group.sample_size(20);
    for (workers, executors, hash) in cases {
        let set_up = || idle_cluster(workers, JobPolicies::new().with_placement(P::default()));
        group.bench_function(BenchmarkId::new(name, workers), |bencher| {
            let mut checked = set_up();
            schedule(&mut checked);
            let counts = checked.0.inventory().nodes().map(|node| node.claims().count() as u64);
            assert_eq!(rng::hash(counts), hash);
            drop(checked);

            let timed = |cluster: &mut _| assert_eq!(schedule(cluster), 2 * executors);
            bencher.iter_batched_ref(set_up, timed, BatchSize::PerIteration);
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    master::<Spread>(&mut criterion, "spread", SPREAD);
    master::<Pack>(&mut criterion, "pack", PACK);
    criterion.final_summary();
}
