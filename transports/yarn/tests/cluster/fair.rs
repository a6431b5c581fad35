//! The fair scheduler, where it differs from the capacity scheduler.

use wharfinger::app::Submission;
use wharfinger::message::{BatchItem, BatchOutcome};
use wharfinger::{Bytes, ProfileId, Resources};

use crate::harness::{ACCEL, Cluster, TestCluster, profile, sized, sleeper};
use crate::support::master::Master;
use crate::support::run::{GATED, Run};

#[test]
fn an_application_runs_under_the_fair_scheduler() {
    let cluster = Cluster::with_flavour("fair");
    let mut run = Run::start(&cluster, "-n 5 --parallel 3 --queue capped", GATED);
    run.await_starts(3);
    run.succeeds();
    assert_eq!(run.copies_started(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_resource_that_the_queue_has_none_of_is_rejected_and_the_heartbeats_go_on() {
    let cluster = Cluster::with_flavour("fair");
    let submission = Submission::unmanaged("capped").with_queue("capped");
    let mut master = Master::submit(cluster.client(), &submission);
    let size = Resources::new().with_cores(1).with_memory(Bytes::mib(128)).with_named(ACCEL, 1);
    let outcome = master.ask(&sized(size).with_id(ProfileId::new(1)), 1);
    let BatchOutcome::Rejected(item, why) = outcome else { panic!("{outcome:?}") };
    assert!(item == BatchItem::Profile(ProfileId::new(1)) && why.contains("has 0 amount"), "{why}");
    assert_eq!(master.worker(&profile(128, sleeper())).profile(), ProfileId::DEFAULT);
}

#[test]
fn a_queue_may_grow_to_its_cap_or_else_to_the_whole_cluster() {
    let cluster = Cluster::with_flavour("fair");
    let maximum = |queue| cluster.client().queue(queue).unwrap().maximum_capacity();
    assert_eq!((maximum("default"), maximum("capped")), (1.0, 0.5));
}
