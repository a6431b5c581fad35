//! What passes between master, node and driver survives a wire with field names, and one without.

use std::fmt::Debug;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wharfinger::Exit;
use wharfinger::cluster::*;
use wharfinger::device::{DeviceRequest, Share};
use wharfinger::launch::LaunchSpec;

use crate::scenario::*;

#[track_caller]
fn survives<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    let json = serde_json::to_string(value).unwrap();
    assert_eq!(&serde_json::from_str::<T>(&json).unwrap(), value);
    let bytes = postcard::to_allocvec(value).unwrap();
    assert_eq!(&postcard::from_bytes::<T>(&bytes).unwrap(), value);
}

#[test]
fn all_that_the_master_says_survives_the_wire() {
    let queues = [queue("a", 0), gpu_queue("b", 2), queue("c", 0).with_limit(cores(1))];
    let mut cluster = Scenario::prompt(preempting(queues), &[]);
    cluster.register(gpu_node("g1", 2).with_host("machine").with_rack("/r1"));
    let half = DeviceRequest::shared("gpu", Share::new(1, 2).unwrap());
    let half = ExecutorSpec::new(ClaimRequest::new(cores(1)).with_devices(half));
    let half = half.with_limit(4).with_launch(LaunchSpec::new("bin/step").with_env("A", "b"));
    let specs = [
        JobSpec::new("halves", half).with_batch(true).with_queue("a").with_time_limit(secs(HOUR)),
        gpu_job(1, 1).with_queue("b").with_protection(Duration::MAX),
        gpu_job(1, 2).with_queue("a"),
        gang(99, 1).with_required_domain("rack"),
        job(2, 1).with_queue("c"),
    ];
    specs.iter().for_each(survives);
    let jobs = specs.map(|spec| cluster.submit(spec));
    for _ in 0..2 {
        jobs.iter().for_each(|&job| survives(&cluster.master.explain(job)));
        cluster.wait(60);
    }
    survives(&cluster.master.metrics());
    cluster.act(|master, now| master.drain_node(now, "g1", Duration::MAX)).unwrap();
    cluster.act(|master, now| master.resume_node(now, "g1")).unwrap();
    cluster.act(|master, now| master.attach_driver(now, jobs[0])).unwrap();
    cluster.register(gpu_node("g1", 2).with_host("machine").with_rack("/r1"));
    cluster
        .reconfigure(preempting(["a", "b", "c"].map(|it| queue(it, 0))).with_node_timeout(secs(1)));
    cluster.wait(HOUR);
    cluster.finish(jobs[0]);
    cluster.log.iter().for_each(survives);
    cluster.master.history().for_each(survives);
}

#[test]
fn all_that_a_node_says_survives_the_wire() {
    let executor = "1-2/1-3".parse().unwrap();
    for message in [
        NodeMessage::Register(gpu_node("g1", 2).with_host("machine").with_label("zone=west")),
        NodeMessage::Heartbeat("g1".into()),
        NodeMessage::Running("g1".into(), vec![executor]),
        NodeMessage::Started(executor),
        NodeMessage::Exited(executor, Exit::from_code(137)),
    ] {
        survives(&message);
    }
}
