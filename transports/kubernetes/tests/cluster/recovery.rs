//! After each upset the pods are the workers again: no duplicate and no orphan.

use std::time::Duration;

use http::Method;
use serde_json::json;
use wharfinger::allocator::{Allocator, Input, WorkerState};
use wharfinger::app::MasterConfig;
use wharfinger::message::FinalStatus;
use wharfinger::{Profile, Resources};

use crate::support::{App, Fault, Faults, Site, control_plane};

#[test]
fn pods_deleted_behind_its_back_are_replaced_once() {
    let site = Site::new("behind", 2);
    let mut app = App::running(&site, 20);
    let before = app.workers(WorkerState::Running);

    for (worker, grace_seconds) in before[..12].iter().zip([0, 30].into_iter().cycle()) {
        site.delete_pod(*worker, grace_seconds);
    }

    assert_eq!(app.settle(&site)[..8], before[12..]);
    let live_at_creation = site.kubelet.take_creations(&site.pods());
    assert_eq!((live_at_creation.len(), live_at_creation.iter().max()), (32, Some(&19)));
    assert_eq!(app.master.metrics().failed(), 0);
    app.finish(&site);
}

#[test]
fn a_restarted_master_adopts_its_pods_and_makes_only_what_is_missing() {
    let site = Site::new("adopt", 1);
    let four_to_a_node = Profile::new(Resources::new().with_cores(2));
    let mut first = App::new(site.connect(site.config()), four_to_a_node.clone());
    first.want(6).until_explained("4 of 6 running");
    first.until("all six pods", |_| (site.pods().len() == 6).then_some(()));
    let (running, pending) =
        (first.workers(WorkerState::Running), first.workers(WorkerState::Pending));
    drop(first);
    site.patch_node(&site.node(0), json!({"spec": {"unschedulable": true}}));
    site.delete_pod(running[0], 0);
    site.set_status(running[1], json!({"phase": "Failed"}));

    let mut second = App::new(site.connect(site.config()), four_to_a_node);
    second.want(6).until("the session", |app| app.master.session().map(drop));
    site.add_node(1, json!({}));

    let (old, new): (Vec<_>, Vec<_>) =
        second.settle(&site).into_iter().partition(|worker| worker.incarnation() == 1);
    let mut survivors = [&running[2..], &pending].concat();
    survivors.sort();
    assert_eq!((old, new.len()), (survivors, 2));
    assert_eq!(site.kubelet.take_creations(&site.pods()), [0, 1, 2, 3, 4, 5, 4, 5]);
    second.finish(&site);
}

#[test]
fn a_master_that_dies_while_scaling_up_leaves_nothing_that_the_next_misses() {
    let site = Site::new("adopt-midway", 1);
    let mut first = App::new(site.connect(site.config().with_batch_size(5)), App::small());
    first.want(60).until("some pods", |_| (site.pods().len() >= 10).then_some(()));
    drop(first);

    let mut second = App::running(&site, 60);

    assert!(second.workers(WorkerState::Running)[..10].iter().all(|id| id.incarnation() == 1));
    second.finish(&site);
}

#[test]
fn a_finished_transport_leaves_the_next_run_alone() {
    let site = Site::new("next-run", 1);
    let mut first = App::running(&site, 1);
    first.finish(&site);

    let second = App::running(&site, 5);

    assert_eq!(second.master.metrics().ended(), 0);
}

#[test]
fn an_api_server_that_is_killed_and_restarted_costs_no_worker() {
    let site = Site::alone("outage", 2);
    let mut app = App::running(&site, 10);
    let before = app.workers(WorkerState::Running);
    app.want(60).until("creates to be under way", |_| (site.pods().len() > 10).then_some(()));

    control_plane("kill-apiserver");
    let restart = Restart;
    app.tell(Input::StopWorker(before[0])).until_explained("the API server cannot be reached");
    drop(restart);
    site.delete_pod(before[1], 0);

    assert_eq!(app.settle(&site)[..8], before[2..]);
    let live_at_creation = site.kubelet.take_creations(&site.pods());
    assert_eq!((live_at_creation.len(), live_at_creation.iter().max()), (62, Some(&59)));
    assert_eq!(app.master.metrics().failed(), 0);
    app.finish(&site);
}

/// Brings the server back for the other tests, even if this one fails.
struct Restart;

impl Drop for Restart {
    fn drop(&mut self) {
        control_plane("start-apiserver");
    }
}

#[test]
fn creates_that_never_get_an_answer_end_the_application_with_the_reason() {
    let site = Site::new("no-creates", 1);
    let faults = Faults::default();
    let limit = MasterConfig::new().with_manager_timeout(Duration::from_secs(20));
    let mut app = App::with_master(faults.connect(&site, site.config()), App::small(), limit);
    faults.inject(Method::POST, [Fault::NoAnswer; 1000]);

    let report = app.want(2).until("the end", |app| app.master.final_report().cloned());

    assert_eq!(report.status(), FinalStatus::Failed);
    assert!(report.diagnostics().contains("cannot be reached: the line is dead"), "{report}");
}
