//! What an operator does to running nodes, and nodes that come back changed.

use std::time::Duration;

use wharfinger::cluster::*;
use wharfinger::device::Device;
use wharfinger::{ErrorKind, Time};

use crate::scenario::*;

fn with_gpus(count: u32) -> Scenario {
    let mut cluster = Scenario::prompt(patient(), &[]);
    cluster.register(gpu_node("g1", count));
    cluster
}

/// The GPUs of a job's executors, sorted and joined by spaces.
fn addresses(cluster: &Scenario, job: JobId) -> String {
    let live = cluster.live(job);
    let all = live.iter().flat_map(|it| it.devices()[0].addresses());
    let mut all = Vec::from_iter(all.map(|address| address.to_string()));
    all.sort();
    all.join(" ")
}

fn drain_gpu(cluster: &mut Scenario, address: &str, grace: Duration) {
    let device = Device::new("gpu", address);
    cluster.act(|master, now| master.drain_device(now, "g1", &device, grace)).unwrap();
}

#[test]
fn a_resumed_node_keeps_its_executors_and_takes_more() {
    let mut cluster = Scenario::new(&[2]);
    let early = cluster.submit(job(1, 1));
    cluster.act(|master, now| master.drain_node(now, "w1", secs(60))).unwrap();
    let late = cluster.submit(job(1, 1));
    cluster.act(|master, now| master.resume_node(now, "w1")).unwrap();
    assert_eq!((cluster.was_spared(early), cluster.held(late)), (true, 1));
    cluster.stays_quiet();
}

#[test]
fn a_node_is_resized_unless_its_executors_would_not_fit() {
    let mut cluster = Scenario::new(&[2]);
    let job = cluster.submit(job(4, 1));
    cluster.act(|master, now| master.resize_node(now, Node::new("w1", cores(3)))).unwrap();
    cluster.act(|master, now| master.resize_node(now, Node::new("w1", cores(2)))).unwrap_err();
    assert_eq!((cluster.held(job), cluster.master.metrics().queues()[0].share()), (3, 1.0));
}

#[test]
fn a_node_that_returns_with_fewer_devices_loses_only_their_executors() {
    let mut cluster = with_gpus(4);
    let job = cluster.submit(gpu_job(6, 1).with_batch(true));
    cluster.register(gpu_node("g1", 2));
    assert_eq!(
        (addresses(&cluster, job), cluster.launches(), cluster.failures(job)),
        ("0 1".into(), 4, 0)
    );
    cluster.register(gpu_node("g1", 5));
    assert_eq!(addresses(&cluster, job), "0 1 2 3 4");
}

#[test]
fn an_unhealthy_device_is_emptied_after_its_grace_and_used_again_once_resumed() {
    let mut cluster = with_gpus(2);
    let job = cluster.submit(gpu_job(2, 1));
    drain_gpu(&mut cluster, "0", secs(60));
    cluster.wait(59);
    assert_eq!(addresses(&cluster, job), "0 1");
    cluster.wait(1);
    assert_eq!((addresses(&cluster, job), cluster.failures(job)), ("1".into(), 0));
    cluster.act(|master, now| master.resume_device(now, "g1", &Device::new("gpu", "0"))).unwrap();
    assert_eq!(addresses(&cluster, job), "0 1");
}

#[test]
fn an_unhealthy_device_stays_out_through_a_reboot_and_a_restart() {
    let mut cluster = with_gpus(2);
    drain_gpu(&mut cluster, "1", Duration::MAX);
    cluster.act(|master, now| master.node_lost(now, "g1"));
    let mut cluster = cluster.restarted(patient());
    cluster.register(gpu_node("g1", 1));
    cluster.register(gpu_node("g1", 3));
    let job = cluster.submit(gpu_job(3, 1));
    assert_eq!(addresses(&cluster, job), "0 2");
}

#[test]
fn nothing_is_evicted_for_an_unhealthy_device() {
    let mut cluster = with_gpus(2);
    cluster.reconfigure(preempting([]));
    cluster.submit(gpu_job(2, 1));
    drain_gpu(&mut cluster, "0", Duration::MAX);
    cluster.submit(gpu_job(1, 2).with_priority(1));
    assert_eq!(cluster.warned(), []);
    let taker = cluster.submit(gpu_job(1, 1).with_priority(1));
    cluster.wait(GRACE);
    assert_eq!((addresses(&cluster, taker), cluster.kills().len()), ("1".into(), 1));
}

#[test]
fn a_victim_is_spared_if_the_device_that_its_taker_wanted_turns_unhealthy() {
    let mut cluster = with_gpus(1);
    cluster.reconfigure(preempting([]));
    let victim = cluster.submit(gpu_job(1, 1));
    cluster.submit(gpu_job(1, 1).with_priority(1));
    drain_gpu(&mut cluster, "0", Duration::MAX);
    cluster.wait(HOUR);
    assert_eq!((cluster.held(victim), cluster.kills()), (1, vec![]));
}

#[test]
fn a_drained_node_stays_drained_when_it_reboots() {
    let mut cluster = Scenario::with(JobMasterConfig::new(), &[1]);
    cluster.act(|master, now| master.drain_node(now, "w1", secs(HOUR))).unwrap();
    let job = cluster.submit(job(1, 1));
    cluster.wait(300);
    cluster.register(Node::new("w1", cores(1)));
    assert_eq!(cluster.launches(), 0);
    cluster.act(|master, now| master.remove_node(now, "w1"));
    cluster.register(Node::new("w1", cores(1)));
    assert_eq!(cluster.held(job), 1);
}

#[test]
fn a_repeated_report_does_not_give_a_live_executors_gpu_away() {
    let mut cluster = with_gpus(1);
    cluster.stops = false;
    cluster.report("g1", &[]);
    let job = cluster.submit(gpu_job(1, 1));
    let first = cluster.first(job);
    cluster.report("g1", &[]);
    cluster.report("g1", &[]);
    assert_eq!((cluster.launches(), cluster.kills().first()), (1, Some(&first)));
    cluster.exits(first, 143);
    assert_eq!(cluster.launches(), 2);
}

#[test]
fn a_start_that_is_reported_late_from_before_a_reboot_leaves_no_ghost() {
    let mut cluster = Scenario { starts: false, ..Scenario::prompt(patient(), &[1]) };
    let job = cluster.submit(job(1, 1));
    let lost = cluster.first(job);
    cluster.register(Node::new("w1", cores(1)));
    cluster.report("w1", &[]);
    cluster.log.clear();
    cluster.act(|master, now| master.executor_started(now, lost));
    assert!(cluster.log.contains(&JobAction::Query("w1".into())));
    cluster.report("w1", &[]);
    assert_eq!((cluster.kills(), cluster.launches()), (vec![lost], 1));
}

#[test]
fn a_late_report_does_not_fail_a_batch_job() {
    let mut cluster = with_gpus(1);
    let job = cluster.submit(batch(1, 1));
    cluster.report("g1", &[]);
    cluster.wait(60);
    assert_eq!((cluster.ended(job), cluster.held(job)), (None, 1));
}

#[test]
fn a_node_that_reconnects_after_a_restore_is_asked_again() {
    let saved = Scenario::new(&[1]).master.save(Time::ZERO);
    assert_eq!(saved.next_incarnation(), 2);
    let master = JobMaster::restore(saved, patient(), JobPolicies::new(), Time::ZERO, 2);
    let mut cluster = Scenario::of(master.unwrap());
    cluster.settle();
    for message in
        [NodeMessage::Register(Node::new("w1", cores(1))), NodeMessage::Heartbeat("w1".into())]
    {
        cluster.log.clear();
        cluster.act(|master, now| master.handle_node(now, message)).unwrap();
        assert_eq!(cluster.log, [JobAction::Query("w1".into())]);
    }
}

#[test]
fn the_placement_and_the_timeouts_change_without_a_restart() {
    let mut cluster = Scenario::new(&[4, 4]);
    cluster.reconfigure(patient().with_placement(PlacementKind::Pack));
    let job = cluster.submit(job(2, 1));
    assert_eq!(cluster.live(job)[0].node(), cluster.live(job)[1].node());
    cluster.reconfigure(patient().with_node_timeout(secs(10)));
    cluster.wait(10);
    assert_eq!(cluster.master.inventory().nodes().len(), 0);
}

#[test]
fn an_unknown_node_or_device_is_refused() {
    let (mut master, now) = (with_gpus(1).master, Time::ZERO);
    for refused in [
        master.resume_node(now, "g2"),
        master.resize_node(now, gpu_node("g2", 1)),
        master.drain_device(now, "g1", &Device::new("gpu", "7"), secs(1)),
        master.resume_device(now, "g2", &Device::new("gpu", "0")),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unknown);
    }
}
