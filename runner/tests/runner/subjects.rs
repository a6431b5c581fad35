//! Subjects other than an application.

use std::sync::mpsc;

use wharfinger::allocator::Notice;
use wharfinger::app::WorkerPool;
use wharfinger::cluster::{
    ExecutorSpec, JobAction, JobMaster, JobMasterConfig, JobPolicies, JobSpec, Node,
};
use wharfinger::{ProfileId, Resources, Time};
use wharfinger_runner::{Runner, StateFile};

use crate::support::{cluster, config};

#[test]
fn a_pool_gets_workers_for_its_backlog_and_an_interrupt_stops_them() {
    let (cluster, (tell, notices)) = (cluster("h"), mpsc::channel());
    let transport = cluster.connect();
    let id = transport.application();
    let runner = Runner::new(WorkerPool::new(config()).unwrap(), transport);
    let handle = runner.on_notice(move |_, notice| tell.send(notice).unwrap()).spawn().unwrap();
    handle.update(|pool, now| pool.set_backlog(now, ProfileId::DEFAULT, 9)).unwrap();
    notices.iter().filter(|it| matches!(it, Notice::Started(_))).nth(1).unwrap();
    assert_eq!(cluster.containers(id).len(), 2);
    handle.interrupt();
    handle.end().wait().unwrap();
    assert!(cluster.containers(id).is_empty());
}

#[test]
fn a_job_masters_launch_is_on_disk_before_it_is_delivered() {
    let (dir, cores) = (tempfile::tempdir().unwrap(), Resources::new().with_cores(1));
    let (path, copy) = (dir.path().join("state"), dir.path().join("copy"));
    let runner = Runner::of_job_master(JobMaster::default())
        .with_state_file(StateFile::open(&path).unwrap());
    let job = runner.handle().update(|master, now| {
        master.register_node(now, Node::new("n", cores.clone())).unwrap();
        master.submit(now, JobSpec::new("etl", ExecutorSpec::new(cores))).unwrap()
    });
    let at_launch = copy.clone();
    let runner = runner.on_work(move |handle, action| {
        if matches!(action, JobAction::Launch(_)) {
            std::fs::copy(&path, &at_launch).unwrap();
            handle.interrupt();
        }
    });
    runner.run().unwrap();

    let snapshot = StateFile::<JobMaster>::open(copy).unwrap().take_snapshot().unwrap();
    let master =
        JobMaster::restore(snapshot, JobMasterConfig::new(), JobPolicies::new(), Time::ZERO, 2);
    assert_eq!(master.unwrap().executors(job).len(), 1);
}
