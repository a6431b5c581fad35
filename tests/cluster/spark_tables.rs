//! The inputs and results of Spark's `MasterSuite` and `WorkerSelectionSuite`.

use wharfinger::cluster::*;
use wharfinger::{ProfileId, Resources};

use crate::scenario::{Scenario, patient, size};

/// Cores and mebibytes. With no cores it is elastic.
fn executors(cores: Option<u32>, mib: u64) -> ExecutorSpec {
    ExecutorSpec::new(size(cores.unwrap_or(1), mib)).with_elastic_cores(cores.is_none())
}

fn run(
    placement: impl Placement + Send + Sync + 'static,
    workers: &[Resources],
    job: JobSpec,
) -> Vec<Executor> {
    let policies = JobPolicies::new().with_placement(placement);
    let mut cluster = Scenario::of(JobMaster::new(patient(), policies, 1).unwrap());
    for (number, resources) in (1..).zip(workers) {
        cluster.register(Node::new(format!("w{number}"), resources.clone()));
    }
    let job = cluster.submit(job);
    cluster.live(job)
}

/// In the default order, in which ties go to the highest id.
fn cores_per_worker(executors: &[Executor]) -> [u64; 3] {
    ["w3", "w2", "w1"].map(|worker| {
        let here = executors.iter().filter(|it| it.node().as_str() == worker);
        here.map(|it| it.resources().millicores() / 1000).sum()
    })
}

#[test]
fn each_worker_gives_the_cores_that_spark_takes() {
    // Mebibytes and cores of an executor, core cap, executor limit, spread, pack.
    let table = [
        (128, None, None, None, [10, 10, 10], [10, 10, 10]),
        (384, None, None, None, [10, 10, 10], [10, 10, 10]),
        (128, None, Some(16), None, [6, 5, 5], [10, 6, 0]),
        (128, Some(2), None, None, [8, 8, 8], [8, 8, 8]),
        (32, Some(3), None, None, [9, 9, 9], [9, 9, 9]),
        (32, Some(2), Some(4), None, [2, 2, 0], [4, 0, 0]),
        (32, Some(3), Some(20), None, [6, 6, 6], [9, 9, 0]),
        (32, None, None, Some(0), [0, 0, 0], [0, 0, 0]),
        (32, None, None, Some(5), [10, 10, 10], [10, 10, 10]),
        (32, None, Some(16), Some(0), [0, 0, 0], [0, 0, 0]),
        (32, None, Some(16), Some(5), [6, 5, 5], [10, 6, 0]),
        (32, Some(4), None, Some(0), [0, 0, 0], [0, 0, 0]),
        (32, Some(4), None, Some(5), [8, 8, 4], [8, 8, 4]),
        (32, Some(4), Some(18), Some(0), [0, 0, 0], [0, 0, 0]),
        (32, Some(4), Some(18), Some(5), [8, 4, 4], [8, 8, 0]),
    ];
    let workers = [(); 3].map(|()| size(10, 512));
    for row @ (mib, cores, cap, limit, spread, pack) in table {
        let executors = limit.into_iter().fold(executors(cores, mib), ExecutorSpec::with_limit);
        let job = cap.into_iter().fold(JobSpec::new("job", executors), JobSpec::with_max_cores);
        assert_eq!(cores_per_worker(&run(Spread::new(), &workers, job.clone())), spread, "{row:?}");
        assert_eq!(cores_per_worker(&run(Pack::new(), &workers, job)), pack, "{row:?}");
    }
}

#[test]
fn each_order_picks_the_workers_that_spark_picks() {
    let table = [
        (NodeOrder::FewestFreeCores, ["w1", "w2"], "w1"),
        (NodeOrder::MostFreeCores, ["w2", "w3"], "w3"),
        (NodeOrder::LeastFreeMemory, ["w1", "w3"], "w1"),
        (NodeOrder::MostFreeMemory, ["w2", "w3"], "w2"),
        (NodeOrder::Id, ["w1", "w2"], "w1"),
    ];
    let workers = [size(5, 1280), size(6, 5120), size(7, 3840)];
    let job = || JobSpec::new("job", executors(Some(2), 128).with_limit(2));
    let used = |executors: Vec<Executor>| {
        let mut used: Vec<_> = executors.iter().map(|it| it.node().to_string()).collect();
        used.sort();
        used
    };
    for (order, spread, pack) in table {
        assert_eq!(
            used(run(Spread::new().with_order(order), &workers, job())),
            spread,
            "{order:?}"
        );
        assert_eq!(
            used(run(Pack::new().with_order(order), &workers, job())),
            [pack; 2],
            "{order:?}"
        );
    }
}

#[test]
fn several_profiles_are_served_in_order_under_one_cap() {
    let wanted = [
        (1, None, 128),
        (1, Some(3), 256),
        (1, Some(1), 1024),
        (1, Some(1), 256),
        (2, Some(1), 256),
    ];
    let mut kinds = (0..5).zip(wanted).rev().map(|(id, (limit, cores, mib))| {
        executors(cores, mib).with_limit(limit).with_profile(ProfileId::new(id))
    });
    let job = JobSpec::new("job", kinds.next().unwrap());
    let job = kinds.fold(job, JobSpec::with_executors);
    let started = |job| {
        let executors = run(Spread::new(), &[(); 3].map(|()| size(2, 512)), job);
        [0, 1, 2, 3, 4].map(|id| executors.iter().filter(|it| it.profile().get() == id).count())
    };
    assert_eq!(started(job.clone()), [1, 0, 0, 1, 2]);
    assert_eq!(started(job.with_max_cores(4)), [1, 0, 0, 1, 1]);
}

#[test]
fn spreading_never_splits_an_executor() {
    let job = JobSpec::new("job", executors(Some(16), 1)).with_max_cores(48);
    let executors = run(Spread::new(), &[(); 4].map(|()| size(16, 64)), job);
    assert_eq!((executors.len(), cores_per_worker(&executors)), (3, [16, 16, 0]));
}

#[test]
fn elastic_cores_make_one_executor_a_worker_and_keep_to_the_limit() {
    let workers = [(); 3].map(|()| size(10, 512));
    let job = || JobSpec::new("job", executors(None, 384).with_limit(2)).with_max_cores(15);
    let (spread, pack) = (run(Spread::new(), &workers, job()), run(Pack::new(), &workers, job()));
    assert_eq!((spread.len(), cores_per_worker(&spread)), (2, [8, 7, 0]));
    assert_eq!((pack.len(), cores_per_worker(&pack)), (2, [10, 5, 0]));
    assert_eq!(spread[0].resources(), &size(8, 384));
}
