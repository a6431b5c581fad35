use wharfinger::cluster::*;
use wharfinger::device::DeviceRequest;
use wharfinger::failure::{DefaultFailureTracker, FailureConfig};
use wharfinger::{DeviceAddresses, ProfileId};

use crate::scenario::*;

fn failing(failures: FailureConfig, workers: &[u32]) -> Scenario {
    Scenario::with(patient().with_failures(failures), workers)
}

#[test]
fn a_job_is_told_of_each_executor_added_changed_and_lost() {
    let mut cluster = Scenario::new(&[]);
    cluster.register(Node::new("w1", cores(4)).with_devices(gpus(2, "T4")));
    let request = ClaimRequest::new(cores(1)).with_devices(DeviceRequest::whole("gpu", 2));
    let job = cluster.submit(JobSpec::new("train", ExecutorSpec::new(request)));
    let executor = cluster.live(job).remove(0);
    assert_eq!(executor.devices(), [DeviceAddresses::new("gpu", ["0", "1"])]);
    cluster.exits(executor.id(), 1);
    let told = Vec::from_iter(cluster.told(job).take(3));
    let [
        JobUpdate::Added(added),
        JobUpdate::Changed { executor: changed, state, .. },
        JobUpdate::Lost { executor: lost, exit, .. },
    ] = told[..]
    else {
        panic!("{told:?}")
    };
    assert_eq!((added, *changed, *lost), (&executor, executor.id(), executor.id()));
    assert_eq!((*state, exit), (ExecutorState::Running, &wharfinger::Exit::from_code(1)));
    assert_eq!(cluster.log[1], JobAction::Launch(executor));
}

#[test]
fn a_failure_that_is_reported_twice_is_counted_and_replaced_once() {
    let mut cluster = Scenario::new(&[8]);
    let job = cluster.submit(job(3, 1));
    cluster.wait(3600);
    let executor = cluster.first(job);
    cluster.exits(executor, 1);
    cluster.exits(executor, 1);
    cluster.act(|master, now| master.executor_started(now, executor));
    assert_eq!((cluster.live(job).len(), cluster.failures(job), cluster.launches()), (3, 1, 4));
}

#[test]
fn capacity_returns_only_when_a_kill_is_confirmed_or_times_out() {
    let mut cluster = Scenario::new(&[2]);
    let (old, new) = (cluster.submit(job(2, 1)), cluster.submit(job(2, 1)));
    cluster.act(|master, now| master.driver_lost(now, old));
    assert_eq!((cluster.kills().len(), cluster.live(new).len()), (2, 0));
    assert_eq!(cluster.told(old).last(), Some(&JobUpdate::Ended(JobEnd::DriverLost)));
    cluster.exits(cluster.kills()[0], 143);
    cluster.wait(59);
    assert_eq!(cluster.live(new).len(), 1);
    cluster.wait(1);
    assert_eq!(cluster.live(new).len(), 2);
}

#[test]
fn a_killed_executor_is_replaced_unless_the_limit_was_lowered() {
    let mut cluster = Scenario::new(&[8]);
    let job = cluster.submit(job(2, 1));
    let kill = |cluster: &mut Scenario| {
        let executor = cluster.first(job);
        (0..2).for_each(|_| cluster.act(|master, now| master.kill_executor(now, executor)));
        cluster.exits(executor, 137);
    };
    kill(&mut cluster);
    cluster.act(|master, now| master.set_executor_limit(now, job, ProfileId::DEFAULT, 1)).unwrap();
    assert_eq!(cluster.live(job).len(), 2);
    kill(&mut cluster);
    assert_eq!((cluster.live(job).len(), cluster.kills().len(), cluster.failures(job)), (1, 2, 0));
}

#[test]
fn a_launch_that_is_never_answered_is_killed_and_replaced() {
    let mut cluster = Scenario::new(&[2]);
    cluster.starts = false;
    let job = cluster.submit(job(1, 1));
    let stuck = cluster.first(job);
    cluster.wait(300);
    assert_eq!((cluster.kills(), cluster.failures(job)), (vec![stuck], 1));
    assert_eq!((cluster.live(job).len(), cluster.free_cores("w1")), (1, 0));
}

#[test]
fn starts_that_keep_failing_are_paused() {
    let mut cluster = failing(FailureConfig::new().without_budget(), &[1]);
    let job = cluster.submit(job(1, 1));
    (0..3).for_each(|_| cluster.exits(cluster.first(job), 1));
    assert_eq!(cluster.why(job), "backing off until 1.000s after failed starts");
    cluster.wait(1);
    assert_eq!(cluster.launches(), 4);
}

#[test]
fn acknowledged_launches_that_all_fail_end_the_job_at_its_budget() {
    let mut cluster = failing(FailureConfig::new().with_budget(10), &[1]);
    let job = cluster.submit(job(1, 1));
    for _ in 0..1000 {
        cluster.live(job).iter().for_each(|executor| cluster.exits(executor.id(), 1));
        cluster.wait(1);
    }
    assert_eq!(cluster.launches(), 10);
    assert_eq!(cluster.master.explain(job), Some(JobStatus::Ended(JobEnd::Failed)));
}

#[test]
fn workers_with_bad_disks_are_avoided_for_a_time() {
    let mut cluster = failing(FailureConfig::new().with_cap(1, 2), &[1; 5]);
    let job = cluster.submit(job(5, 1));
    for _ in 0..600 {
        let on_bad_disks = cluster.live(job).into_iter().filter(|it| it.node().as_str() <= "w2");
        on_bad_disks.for_each(|executor| cluster.exits(executor.id(), 1));
        cluster.wait(1);
    }
    assert_eq!((cluster.placed(job), cluster.launches()), ("w3 w4 w5".into(), 7));
    assert_eq!(cluster.why(job), "busy: room for 0 of 1; nodes: 2 avoided, 3 short of cores");
    cluster.wait(3600);
    assert_eq!(cluster.placed(job), "w1 w2 w3 w4 w5");
}

#[test]
fn one_jobs_blacklist_does_not_bind_another() {
    let mut cluster = failing(FailureConfig::new().with_blacklist(1).without_backoff(), &[1, 4]);
    let unlucky = cluster.submit(job(1, 2));
    cluster.exits(cluster.first(unlucky), 1);
    cluster.wait(600);
    assert_eq!(cluster.master.explain(unlucky), Some(JobStatus::Blacklisted));
    let other = cluster.submit(job(1, 2));
    assert_eq!(cluster.placed(other), "w2");
}

#[test]
fn a_host_can_give_each_job_its_own_tracker() {
    let policies = JobPolicies::new().with_failure_trackers(|spec| {
        let budget = if spec.name() == "fragile" { 1 } else { 9 };
        Box::new(DefaultFailureTracker::new(FailureConfig::new().with_budget(budget)).unwrap())
    });
    let mut cluster = Scenario::of(JobMaster::new(patient(), policies, 1).unwrap());
    cluster.register(Node::new("w1", cores(8)));
    let jobs = ["fragile", "sturdy"]
        .map(|name| cluster.submit(JobSpec::new(name, ExecutorSpec::new(cores(1)).with_limit(2))));
    jobs.iter().for_each(|&job| cluster.exits(cluster.first(job), 1));
    cluster.wait(5);
    assert_eq!(jobs.map(|job| cluster.live(job).len()), [0, 2]);
}
