//! Calls that fail or repeat, and gaps in the watch.

use std::time::{Duration, Instant};

use http::Method;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{Patch, PostParams};
use serde_json::json;
use wharfinger::message::{Event, Registration, Request};
use wharfinger::{ExitCause, Profile, ProfileId};
use wharfinger_kubernetes::{APPLICATION_LABEL, Kubernetes, PROFILE_LABEL};

use crate::support::{Bare, Cable, Fault, Faults, RUNTIME, Site, eventually, object};

#[test]
fn a_create_that_is_sent_twice_makes_one_pod() {
    let site = Site::new("twice", 1);
    let mut first = Bare::registered(site.connect(site.config()));
    let mut second = Bare::registered(site.connect(site.config()));
    let order = first.order(Profile::default());

    let worker = first.send(order.clone());
    first.send(order.clone());
    second.send(order.clone());
    first.expect_start(worker);
    second.expect_host(worker);
    drop(second);
    first.delete(worker);
    first.expect_exit(worker);
    first.send(order);
    let later = first.create(Profile::default());
    first.expect_start(later);

    // An exit is reported when the pod ends, a moment before it is gone.
    eventually("one pod to be left", || (site.pod_names() == [site.pod_name(later)]).then_some(()));
    assert_eq!(site.kubelet.take_creations(&site.pods()), [0, 0]);
}

#[test]
fn creates_wait_out_429_and_5xx_and_say_why() {
    let site = Site::new("busy", 1);
    let faults = Faults::default();
    let mut bare = Bare::registered(faults.connect(&site, site.config().with_batch_size(1)));
    faults.inject(Method::POST, [429, 500, 503].map(Fault::Refuse));

    let workers = [(); 3].map(|()| bare.create(Profile::default()));

    workers.into_iter().for_each(|worker| bare.expect_start(worker));
    bare.expect_wait(workers[0], "the API server answered 429: come back later");
    bare.expect_wait(workers[2], "the API server answered 503: come back later");
    bare.finish();
    let log = faults.take_log();
    let creates = log.iter().filter(|(method, _)| method == Method::POST).map(|(_, code)| *code);
    assert_eq!(creates.collect::<Vec<_>>(), [429, 500, 503, 201, 201, 201]);
}

#[test]
fn a_server_that_answers_is_no_lost_manager_whatever_it_says() {
    let site = Site::new("answers", 1);
    let faults = Faults::default();
    let mut bare = Bare::registered(faults.connect(&site, site.config()));
    faults.inject(Method::POST, [Fault::Refuse(500); 1000]);

    let worker = bare.create(Profile::default());

    bare.expect_wait(worker, "answered 500: come back later");
    assert_eq!(bare.heartbeat(), Ok(()));
}

#[test]
fn a_webhook_that_is_down_holds_back_only_the_profile_that_it_checks() {
    let site = Site::new("webhook", 1);
    let dead_end = Cable::to(&site);
    dead_end.set_plugged(false);
    let hooks = Api::<ValidatingWebhookConfiguration>::all(site.admin.clone());
    let hook = object(json!({"metadata": {"name": site.name}, "webhooks": [{
        "name": "policy.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", dead_end.port)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.name}},
        "objectSelector": {"matchLabels": {PROFILE_LABEL: "1"}},
        "rules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"],
        }],
    }]}));
    RUNTIME.block_on(hooks.create(&<_>::default(), &hook)).unwrap();
    let probe: Pod = object(json!({
        "metadata": {"name": "probe", "labels": {PROFILE_LABEL: "1"}},
        "spec": {"containers": [{"name": "c", "image": "i"}]},
    }));
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    eventually("the webhook to apply", || {
        RUNTIME.block_on(site.api().create(&dry_run, &probe)).err()
    });
    let mut bare = Bare::registered(site.connect(site.config()));

    let checked = bare.create(Profile::default().with_id(ProfileId::new(1)));
    bare.expect_wait(checked, "failed calling webhook \"policy.example.com\"");
    assert_eq!(bare.heartbeat(), Ok(()));
    let other = bare.create(Profile::default());
    bare.expect_start(other);
    assert!(!bare.log.iter().any(|event| match event {
        Event::Waiting(id, why) => *id == other.into() && why.contains("webhook"),
        _ => false,
    }));

    RUNTIME.block_on(hooks.delete(site.name, &<_>::default())).unwrap();
    bare.expect_start(checked);
}

#[test]
fn a_delay_that_is_only_in_the_header_is_honoured_by_lists_and_creates() {
    let site = Site::new("throttled", 1);
    let (faults, asked) = (Faults::default(), Duration::from_secs(3));
    let throttle = [Fault::Throttle(asked.as_secs())];

    faults.inject(Method::GET, throttle);
    let before = Instant::now();
    let mut bare = Bare::registering(faults.connect(&site, site.config()));
    bare.expect("the refusal", |event| matches!(event, Event::Failed(_)).then_some(()));
    bare.submit(Request::Register(Registration::default()));
    bare.expect("the session", |event| matches!(event, Event::Registered(_)).then_some(()));
    assert!(before.elapsed() >= asked);

    faults.inject(Method::POST, throttle);
    let before = Instant::now();
    let worker = bare.create(Profile::default());
    bare.expect_start(worker);
    assert!(before.elapsed() >= asked);
    bare.expect_wait(worker, "answered 429: Too many requests");
}

#[test]
fn a_create_whose_reply_is_lost_makes_one_pod() {
    let site = Site::new("lost-reply", 1);
    let faults = Faults::default();
    let mut bare = Bare::registered(faults.connect(&site, site.config()));
    faults.inject(Method::POST, [Fault::LoseReply]);

    let worker = bare.create(Profile::default());

    bare.expect_start(worker);
    bare.finish();
    assert_eq!(site.kubelet.take_creations(&[]), [0]);
    assert!(faults.take_log().contains(&(Method::POST, 504)));
}

#[test]
fn a_replacement_waits_for_the_delete_before_it() {
    let site = Site::new("order", 1);
    let faults = Faults::default();
    let mut bare = Bare::registered(faults.connect(&site, site.config()));
    let old = bare.create(Profile::default());
    bare.expect_start(old);
    faults.inject(Method::DELETE, [500, 429].map(Fault::Refuse));

    bare.delete(old);
    let new = bare.create(Profile::default());

    bare.expect_start(new);
    assert_eq!(bare.expect_exit(old).cause(), ExitCause::Released);
    eventually("the old pod to go", || (site.pods().len() == 1).then_some(()));
    assert_eq!(site.kubelet.take_creations(&site.pods()), [0, 0]);
}

#[test]
fn a_fresh_list_finds_what_happened_in_a_gap() {
    let site = Site::new("gap", 1);
    let cable = Cable::to(&site);
    let kubeconfig = site.kubeconfig_at(cable.port);
    let transport = Kubernetes::from_kubeconfig(kubeconfig, site.name, site.config()).unwrap();
    let mut bare = Bare::registered(transport);
    let workers = [(); 4].map(|()| bare.create(Profile::default()));
    workers.into_iter().for_each(|worker| bare.expect_start(worker));
    let [kept, deleted, failed, impersonated] = workers;

    cable.set_plugged(false);
    eventually("a heartbeat to go unanswered", || bare.heartbeat().err());
    site.delete_pod(deleted, 0);
    site.set_status(failed, json!({"phase": "Failed", "reason": "DeadlineExceeded"}));
    let original = json!(site.pod(impersonated));
    site.delete_pod(impersonated, 0);
    let metadata =
        json!({"name": original["metadata"]["name"], "labels": original["metadata"]["labels"]});
    site.create::<Pod>(json!({"metadata": metadata, "spec": original["spec"]}));
    cable.set_plugged(true);

    assert_eq!(bare.expect_exit(deleted).cause(), ExitCause::Vanished);
    assert_eq!(bare.expect_exit(failed).cause(), ExitCause::LimitExceeded);
    assert_eq!(bare.expect_exit(impersonated).cause(), ExitCause::Vanished);
    eventually("one pod to be left", || (site.pod_names() == [site.pod_name(kept)]).then_some(()));
}

#[test]
fn a_pod_that_loses_its_label_is_not_left_behind() {
    let site = Site::new("relabel", 1);
    let mut bare = Bare::registered(site.connect(site.config()));
    let worker = bare.create(Profile::default());
    bare.expect_start(worker);
    let (pods, name) = (site.api::<Pod>(), site.pod_name(worker));

    let patch = Patch::Merge(json!({"metadata": {"labels": {APPLICATION_LABEL: null}}}));
    RUNTIME.block_on(pods.patch(&name, &<_>::default(), &patch)).unwrap();

    assert_eq!(bare.expect_exit(worker).cause(), ExitCause::Aborted);
    eventually("the pod to go", || {
        RUNTIME.block_on(pods.get_opt(&name)).unwrap().is_none().then_some(())
    });
}

#[test]
fn a_pod_on_a_dead_node_is_removed_after_its_grace() {
    let site = Site::new("dead-node", 1);
    let template = site.template(json!({"spec": {"terminationGracePeriodSeconds": 1}}));
    let config = site.config().with_template(template).with_force_delete_after(Duration::ZERO);
    let mut bare = Bare::registered(site.connect(config));
    let worker = bare.create(Profile::default());
    bare.expect_start(worker);
    site.kubelet.silence(&site.node(0));

    bare.finish();

    assert!(site.pods().is_empty());
}
