//! Drivers that the master watches.

use wharfinger::cluster::*;

use crate::scenario::*;

fn watching() -> JobMasterConfig {
    patient().with_driver_timeout(secs(100))
}

/// A running job whose driver was heard from 99 s ago.
fn nearly_lost() -> (Scenario, JobId) {
    let mut cluster = Scenario::prompt(watching(), &[2]);
    let job = cluster.submit(job(2, 1));
    cluster.stays_quiet();
    cluster.act(|master, now| master.driver_heartbeat(now, job)).unwrap();
    cluster.wait(99);
    (cluster, job)
}

#[test]
fn a_job_ends_when_a_driver_that_was_heard_from_falls_silent() {
    let (mut cluster, job) = nearly_lost();
    assert_eq!(cluster.ended(job), None);
    cluster.wait(1);
    assert_eq!((cluster.ended(job), cluster.free_cores("w1")), (Some(JobEnd::DriverLost), 2));
    cluster.master.driver_heartbeat(cluster.now, job).unwrap_err();
    cluster.master.attach_driver(cluster.now, job).unwrap_err();
}

#[test]
fn a_driver_that_attaches_in_time_is_told_what_the_job_has() {
    let (mut cluster, job) = nearly_lost();
    cluster.act(|master, now| master.attach_driver(now, job)).unwrap();
    cluster.wait(99);
    assert_eq!(cluster.told(job).last(), Some(&JobUpdate::Restored(cluster.master.executors(job))));
    assert_eq!(cluster.held(job), 2);
}

#[test]
fn a_driver_has_the_whole_timeout_to_find_a_restored_master() {
    let (cluster, job) = nearly_lost();
    let mut cluster = cluster.restarted(watching());
    cluster.wait(99);
    assert_eq!(cluster.ended(job), None);
    cluster.wait(1);
    assert_eq!(cluster.ended(job), Some(JobEnd::DriverLost));
}
