//! What the application wishes reaches the master, and what the master decides reaches it.

use wharfinger::allocator::Notice;
use wharfinger::app::ApplicationConfig;
use wharfinger::cluster::{
    ExecutorSpec, JobEnd, JobId, JobMasterConfig, JobSpec, NodeMessage, PreemptionConfig,
};
use wharfinger::device::{Device, DeviceRequest, Share};
use wharfinger::failure::FailureConfig;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::FinalStatus;
use wharfinger::share::{Limit, QueueSpec};
use wharfinger::task::{ScalingConfig, Task};
use wharfinger::{DeviceAddresses, ExitCause};

use crate::cluster::*;
use crate::scenario::*;

fn run(it: &mut Scenario, task: Task) {
    it.app.submit_command(it.cluster.now, task, LaunchSpec::new("sleep")).unwrap();
}

/// The application fills two nodes of two cores, and a more urgent job wants one core.
pub(crate) fn outranked() -> (Scenario, JobId) {
    let preemption = PreemptionConfig::new().with_by_priority(true).with_grace(30 * SECOND);
    let config = JobMasterConfig::new().with_preemption(preemption);
    let cluster = Cluster::with(config, JobSpec::driven("app"), [node("a", 2), node("b", 2)]);
    let mut it = Scenario::new(cluster, workers(4));
    (0..4).for_each(|id| _ = it.submit(Task::new(id)));
    it.pass(1).agrees_on(4);
    let urgent = JobSpec::new("urgent", ExecutorSpec::new(cores(1)).with_limit(1)).with_priority(9);
    let urgent = it.cluster.master.submit(it.cluster.now, urgent).unwrap();
    (it, urgent)
}

#[test]
fn a_worker_runs_its_profiles_launch_spec() {
    assert_eq!(args(&Scenario::running(1).executors()[0]), ["worker"]);
}

#[test]
fn a_preferred_host_is_taken() {
    for host in ["a", "b", "c"] {
        let mut it = Scenario::new(Cluster::new(["a", "b", "c"].map(|id| node(id, 2))), commands());
        run(&mut it, Task::new(0).with_hosts([host]));
        assert_eq!(it.pass(1).nodes(), [host]);
    }
}

#[test]
fn the_rack_of_a_full_host_comes_next() {
    for (host, neighbour) in [("a", "b"), ("c", "d")] {
        let nodes =
            [("a", 1, "r1"), ("b", 2, "r1"), ("c", 1, "r2"), ("d", 2, "r2"), ("e", 8, "r3")];
        let cluster = Cluster::new(nodes.map(|(id, size, rack)| node(id, size).with_rack(rack)));
        let mut it = Scenario::new(cluster, commands());
        it.pass(1);
        (0..2).for_each(|id| run(&mut it, Task::new(id).with_hosts([host])));
        assert_eq!(it.pass(60).nodes(), [host, neighbour]);
    }
}

#[test]
fn an_excluded_host_is_avoided() {
    let mut it = Scenario::new(Cluster::new([node("a", 8), node("b", 2)]), workers(3));
    it.app.set_excluded(it.cluster.now, vec!["a".into()]).unwrap();
    assert_eq!(it.pass(60).nodes(), ["b", "b"]);
}

#[test]
fn a_label_keeps_workers_to_its_nodes() {
    let config = ApplicationConfig::new()
        .with_workers(profile(cores(1)).with_label("ssd"), ScalingConfig::fixed(2));
    let mut it =
        Scenario::new(Cluster::new([node("a", 8), node("b", 2).with_label("ssd")]), config);
    assert_eq!(it.pass(1).nodes(), ["b", "b"]);
}

#[test]
fn a_task_is_told_the_gpu_that_its_executor_holds() {
    let cluster = Cluster::new([gpu_node("a", 2, &["4", "6"]), gpu_node("b", 2, &["5", "7"])]);
    let config = ApplicationConfig::new()
        .with_workers(profile(cores(1).with_named("gpu", 1)), ScalingConfig::fixed(4));
    let mut it = Scenario::new(cluster, config);
    (0..4).for_each(|id| _ = it.submit(Task::new(id).with_devices(DeviceRequest::whole("gpu", 1))));
    assert_eq!(it.pass(1).starts.len(), 4);
    for executor in it.executors() {
        let start = it.starts.iter().find(|it| Some(it.worker()) == executor.worker()).unwrap();
        assert_eq!(start.devices(), Some(&executor.devices()[0]));
    }
}

#[test]
fn three_thirds_fill_one_gpu_exactly() {
    let config = ApplicationConfig::new()
        .with_workers(profile(cores(1).with_named("gpu", 1)), ScalingConfig::new())
        .with_commands(true);
    let mut it = Scenario::new(Cluster::new([gpu_node("a", 8, &["5"])]), config);
    let third = DeviceRequest::shared("gpu", Share::new(1, 3).unwrap());
    (0..4).for_each(|id| run(&mut it, Task::new(id).with_devices(third.clone())));
    let executors = it.pass(10).executors();
    assert_eq!(executors.len(), 3);
    assert!(executors.iter().all(|it| it.devices() == [DeviceAddresses::new("gpu", ["5"])]));

    it.cluster.exit(executors[0].id(), 0);
    assert_eq!((it.pass(1).executors().len(), it.cluster.launched.len()), (3, 4));
}

#[test]
fn a_queued_worker_says_why_and_waits_as_long_as_it_takes() {
    let mut it = Scenario::new(Cluster::new([node("a", 1)]), workers(2));
    let status = it.pass(3600).app.explain();
    assert!(status.profiles()[0].detail().contains("core"), "{status}");
    assert_eq!((it.metrics().counts().pending(), it.metrics().ended()), (1, 0));

    it.cluster.report(NodeMessage::Register(node("b", 1)));
    it.pass(1).agrees_on(2);
}

#[test]
fn a_failure_is_counted_and_replaced_once() {
    let mut it = Scenario::running(3);
    let failed = it.executors()[0].id();
    it.cluster.exit(failed, 1);
    it.cluster.exit(failed, 1);
    it.pass(10).reconnect().pass(10).restart_master().pass(10).agrees_on(3);
    assert_eq!((it.metrics().failed(), it.cluster.launched.len()), (1, 4));
}

#[test]
fn only_the_applications_budget_counts() {
    let strict = JobMasterConfig::new().with_failures(FailureConfig::new().with_budget(1));
    let cluster = Cluster::with(strict, JobSpec::driven("app"), [node("a", 2)]);
    let config = ApplicationConfig::new()
        .with_workers(profile(cores(1)).with_launch(exits(1, 1)), ScalingConfig::fixed(1))
        .with_failures(FailureConfig::new().with_budget(5));
    let mut it = Scenario::new(cluster, config);
    assert_eq!(it.pass(600).job_end(), Some(JobEnd::DriverFailed));
    assert_eq!(it.app.final_report().unwrap().status(), FinalStatus::Failed);
    assert_eq!(it.metrics().failed(), 5);
}

#[test]
fn a_queues_limit_holds_the_application_back_and_is_named() {
    let small = QueueSpec::new("small").with_limit(Limit::new().with_cores(2));
    let config = JobMasterConfig::new().with_queues([small]);
    let cluster = Cluster::with(config, JobSpec::driven("app").with_queue("small"), [node("a", 8)]);
    let mut it = Scenario::new(cluster, workers(4));
    let status = it.pass(3600).app.explain();
    assert!(status.to_string().contains("small"), "{status}");
    assert_eq!((it.executors().len(), it.metrics().ended()), (2, 0));
}

#[test]
fn a_preemption_is_announced_and_costs_nothing() {
    let (mut it, urgent) = outranked();
    let due = it.cluster.now + 30 * SECOND;
    let [victim] = it.pass(1).warned()[..] else { panic!("{:?}", it.notices) };
    assert!(it.notices.contains(&Notice::Draining(victim, Some(due))));

    assert_eq!(it.pass(30).cluster.master.executors(urgent).len(), 1);
    assert!(it.notices.iter().any(|notice| matches!(notice, Notice::Ended(worker, exit, _)
        if worker.id() == victim && exit.cause() == ExitCause::Preempted)));
    assert_eq!((it.metrics().preempted(), it.metrics().failed()), (1, 0));
}

#[test]
fn a_preemption_that_is_called_off_is_withdrawn() {
    let (mut it, urgent) = outranked();
    assert_eq!(it.pass(1).warned().len(), 1);
    it.cluster.master.remove_job(it.cluster.now, urgent);
    assert_eq!(it.pass(60).agrees_on(4).warned(), []);
}

#[test]
fn a_drain_moves_the_workers_and_their_tasks_at_no_cost() {
    let mut it = Scenario::running(2);
    it.submit(Task::new(0)).submit(Task::new(1)).pass(1);
    it.cluster.master.drain_node(it.cluster.now, "a", 30 * SECOND).unwrap();
    assert_eq!(it.pass(1).warned().len(), 1);
    assert!(it.nodes().contains(&"a".into()), "its task has the grace");
    assert_eq!(it.pass(40).nodes(), ["b", "b"]);
    assert_eq!((it.app.progress().running(), it.metrics().failed()), (2, 0));
}

#[test]
fn a_drain_tells_the_application_its_deadline() {
    let mut it = Scenario::running(2);
    it.submit(Task::new(0)).submit(Task::new(1)).pass(1);
    let due = it.cluster.now + 30 * SECOND;
    it.cluster.master.drain_node(it.cluster.now, "a", 30 * SECOND).unwrap();
    let worker = it.pass(1).warned()[0];
    assert!(it.notices.contains(&Notice::Draining(worker, Some(due))), "{:?}", it.notices);
}

#[test]
fn a_resumed_node_keeps_its_workers() {
    let mut it = Scenario::running(4);
    (0..4).for_each(|id| _ = it.submit(Task::new(id)));
    it.pass(1);
    it.cluster.master.drain_node(it.cluster.now, "a", 30 * SECOND).unwrap();
    assert_eq!(it.pass(1).warned().len(), 2);
    it.cluster.master.resume_node(it.cluster.now, "a").unwrap();
    assert_eq!(it.pass(60).agrees_on(4).warned(), []);
}

#[test]
fn a_drained_device_warns_its_own_worker_alone() {
    let config = ApplicationConfig::new()
        .with_workers(profile(cores(1).with_named("gpu", 1)), ScalingConfig::fixed(2));
    let mut it = Scenario::new(Cluster::new([gpu_node("a", 4, &["0", "1", "2"])]), config);
    let executor = it.pass(1).executors().remove(0);
    let device = Device::discovered(&executor.devices()[0]).next().unwrap();
    it.cluster.master.drain_device(it.cluster.now, "a", &device, 30 * SECOND).unwrap();
    assert_eq!(it.pass(60).agrees_on(2).warned(), [executor.worker().unwrap()]);
    assert!(it.executors().iter().all(|it| it.devices() != executor.devices()));
}

#[test]
fn a_lost_nodes_workers_are_replaced_elsewhere() {
    let mut it = Scenario::running(2);
    it.cluster.lose_node("a");
    assert_eq!(it.pass(10).agrees_on(2).nodes(), ["b", "b"]);
}

#[test]
fn a_removed_job_ends_its_application() {
    let mut it = Scenario::running(2);
    it.cluster.master.remove_job(it.cluster.now, it.cluster.job);
    let report = it.pass(1).app.final_report().unwrap();
    assert!(report.status() == FinalStatus::Killed && report.to_string().contains("removed"));
}
