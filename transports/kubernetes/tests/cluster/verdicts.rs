//! Each way in which a pod ends or waits gets its verdict, and shows in `explain`.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::Api;
use kube::api::Patch;
use serde_json::{Value, json};
use wharfinger::allocator::{Allocator, Input, Notice, Wait, WorkerState};
use wharfinger::app::Phase;
use wharfinger::failure::Verdict;
use wharfinger::message::FinalStatus;
use wharfinger::{ExitCause, Profile, ProfileId, Resources, WorkerId};

use crate::support::{App, IDLE_IMAGE, MISSING_IMAGE, RUNTIME, Site, eventually, object};

fn only_worker(app: &App) -> WorkerId {
    let [worker] = app.workers(WorkerState::Running)[..] else { panic!("{}", app.explain()) };
    worker
}

#[track_caller]
fn assert_end(app: &mut App, worker: WorkerId, expected: (ExitCause, Verdict), words: &str) {
    let (exit, verdict) = app.until_ended(worker);
    assert_eq!((exit.cause(), verdict), expected, "{exit}");
    let explained = app.explain().to_string();
    assert!(explained.contains(words), "{explained}");
}

fn failed_container(code: i32, reason: &str) -> Value {
    let state = json!({"terminated": {"exitCode": code, "reason": reason}});
    json!({"phase": "Failed", "containerStatuses": [{"name": "worker", "state": state}]})
}

#[test]
fn out_of_memory_counts_against_the_application_and_not_the_node() {
    let site = Site::new("memory", 1);
    let mut app = App::running(&site, 1);
    let worker = only_worker(&app);

    site.set_status(worker, failed_container(137, "OOMKilled"));

    let expected = (ExitCause::LimitExceeded, Verdict::APPLICATION);
    assert_end(&mut app, worker, expected, "exceeded a limit (code 137): OOMKilled");
    assert_ne!(app.settle(&site), [worker], "the finished pod is cleaned up and replaced");
}

#[test]
fn an_eviction_under_node_pressure_is_nobodys_fault() {
    let site = Site::new("pressure", 1);
    let mut app = App::running(&site, 1);
    let (worker, mut status) = (only_worker(&app), failed_container(137, "Error"));
    status["reason"] = "Evicted".into();
    status["message"] = "The node was low on resource: memory.".into();

    site.set_status(worker, status);

    assert_end(&mut app, worker, (ExitCause::Preempted, Verdict::BLAMELESS), "low on resource");
    app.settle(&site);
}

#[test]
fn an_eviction_through_the_api_warns_and_is_nobodys_fault() {
    let site = Site::new("evicted", 1);
    let mut app = App::running(&site, 1);
    let worker = only_worker(&app);

    RUNTIME.block_on(site.api::<Pod>().evict(&site.pod_name(worker), &<_>::default())).unwrap();

    let expected = (ExitCause::Preempted, Verdict::BLAMELESS);
    assert_end(&mut app, worker, expected, "EvictionByEvictionAPI");
    let warned = |notice: &Notice| matches!(notice, Notice::Draining(id, Some(_)) if *id == worker);
    assert!(app.notices.iter().any(warned));
    app.settle(&site);
}

#[test]
fn preemption_by_the_real_scheduler_is_nobodys_fault() {
    let site = Site::new("preempted", 1);
    let mut app = App::running(&site, 1);
    let worker = only_worker(&app);
    let urgent: PriorityClass = object(json!({"metadata": {"name": "urgent"}, "value": 1000}));
    RUNTIME.block_on(Api::all(site.admin.clone()).create(&<_>::default(), &urgent)).unwrap();
    let whole_node = json!({"requests": {"cpu": "8"}});
    let rival = object(json!({"metadata": {"name": "rival"}, "spec": {
        "priorityClassName": "urgent",
        "nodeSelector": {"pool": site.name},
        "containers": [{"name": "c", "image": IDLE_IMAGE, "resources": whole_node}],
    }}));

    eventually("the priority class to be known", || {
        RUNTIME.block_on(site.api::<Pod>().create(&<_>::default(), &rival)).ok()
    });

    let expected = (ExitCause::Preempted, Verdict::BLAMELESS);
    assert_end(&mut app, worker, expected, "PreemptionByScheduler");
    app.finish(&site);
}

#[test]
fn a_deleted_pod_is_nobodys_fault() {
    let site = Site::new("deleted", 1);
    let mut app = App::running(&site, 1);
    // A grace period is a notice, and an end after a notice costs the tasks nothing.
    for (grace_seconds, cause) in [(30, ExitCause::Preempted), (0, ExitCause::Aborted)] {
        let worker = only_worker(&app);
        site.delete_pod(worker, grace_seconds);
        assert_end(&mut app, worker, (cause, Verdict::BLAMELESS), "the pod was deleted");
        app.settle(&site);
    }
}

#[test]
fn an_unreachable_node_is_blamed_without_waiting_for_its_word() {
    let site = Site::new("unreachable", 1);
    let toleration = json!({
        "key": "node.kubernetes.io/unreachable", "operator": "Exists",
        "effect": "NoExecute", "tolerationSeconds": 0,
    });
    let template = site.template(json!({"spec": {
        "tolerations": [toleration], "terminationGracePeriodSeconds": 3600,
    }}));
    let mut app = App::new(site.connect(site.config().with_template(template)), App::small());
    let worker = app.want(1).settle(&site)[0];
    // Kubernetes evicts nothing while every node is down.
    site.add_node(1, json!({}));
    site.kubelet.silence(&site.node(0));

    site.set_ready(0, false);

    assert_end(&mut app, worker, (ExitCause::NodeLost, Verdict::NODE), "DeletionByTaintManager");
}

#[test]
fn a_deleted_node_is_blamed_and_its_pods_are_removed() {
    let site = Site::new("node-gone", 1);
    site.allow_node_watch();
    let mut app = App::new(site.connect(site.config().with_node_watch(true)), App::small());
    let worker = app.want(1).settle(&site)[0];
    site.kubelet.silence(&site.node(0));

    RUNTIME.block_on(site.nodes().delete(&site.node(0), &<_>::default())).unwrap();

    assert_end(&mut app, worker, (ExitCause::NodeLost, Verdict::NODE), "the node was deleted");
    site.add_node(1, json!({}));
    app.settle(&site);
}

#[test]
fn a_reboot_is_the_nodes_fault_and_not_the_applications() {
    let site = Site::new("reboot", 1);
    let mut app = App::running(&site, 1);
    let worker = only_worker(&app);

    site.kubelet.reboot_under(&site.pod(worker));

    assert_end(&mut app, worker, (ExitCause::NodeLost, Verdict::NODE), "the node restarted");
}

#[test]
fn a_container_that_the_kubelet_has_lost_is_nobodys_fault() {
    let site = Site::new("lost", 1);
    let mut app = App::running(&site, 1);
    let worker = only_worker(&app);

    site.kubelet.lose_containers(&site.pod(worker));

    let expected = (ExitCause::Vanished, Verdict::BLAMELESS);
    assert_end(&mut app, worker, expected, "ContainerStatusUnknown");
}

#[test]
fn a_bad_image_spends_the_budget_and_blames_no_node() {
    let site = Site::new("bad-image", 3);
    let config = site.config().with_image(MISSING_IMAGE);
    let mut app = App::new(site.connect(config.clone()), App::small());
    app.want(1).until_explained("ImagePullBackOff: Back-off pulling image");
    app.finish(&site);

    let mut app =
        App::new(site.connect(config.with_stuck_timeout(Duration::from_millis(500))), App::small());
    let report = app.want(1).until("the end", |app| app.master.final_report().cloned());

    assert_eq!((report.status(), app.master.phase()), (FinalStatus::Failed, Phase::Finished));
    assert!(report.diagnostics().contains("ErrImagePull"), "{report}");
    let (exit, verdict) = app.until_ended(WorkerId::new(1, 1));
    assert_eq!((exit.cause(), verdict), (ExitCause::BadLaunchSpec, Verdict::APPLICATION));
    assert_eq!((app.master.metrics().blacklisted(), site.pods().len()), (0, 0));
}

#[test]
fn an_unschedulable_pod_waits_with_the_schedulers_reason() {
    let site = Site::new("no-room", 1);
    let both_gpus = Profile::new(Resources::new().with_named("gpu", 2));
    let mut app = App::new(site.connect(site.config()), both_gpus);

    app.want(2).until_explained("1 Insufficient nvidia.com/gpu");
    assert_eq!(app.explain().wait(), Wait::Busy);

    site.add_node(1, json!({}));
    app.settle(&site);
    assert_eq!(app.master.metrics().ended(), 0);
}

#[test]
fn an_exhausted_quota_is_waited_out_and_does_not_stop_a_profile_that_fits() {
    let site = Site::new("quota", 2);
    let hard = |cores: &str| json!({"hard": {"requests.cpu": cores}});
    site.create::<ResourceQuota>(json!({"metadata": {"name": "team"}, "spec": hard("5")}));
    let quotas = site.api::<ResourceQuota>();
    eventually("the quota to apply", || RUNTIME.block_on(quotas.get("team")).unwrap().status?.used);
    let mut app =
        App::new(site.connect(site.config()), Profile::new(Resources::new().with_cores(2)));

    app.want(4).until_explained("exceeded quota: team");
    let small = ProfileId::new(1);
    app.tell(Input::Define(Box::new(App::small().with_id(small)))).tell(Input::SetTarget(small, 3));
    app.until("all that fit", |app| (app.workers(WorkerState::Running).len() == 5).then_some(()));
    assert_eq!(app.master.explain(small).counts().running(), 3);

    let raise = Patch::Merge(json!({"spec": hard("9")}));
    RUNTIME.block_on(quotas.patch("team", &<_>::default(), &raise)).unwrap();
    app.settle(&site);
    assert_eq!(app.master.metrics().ended(), 0);
}
