//! The transport's contract, and the rights that it needs.

use std::time::Instant;

use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::rbac::v1::Role;
use kube::Api;
use kube::api::Patch;
use serde_json::json;
use wharfinger::Profile;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::Event;
use wharfinger::sim::Conformance;

use crate::support::{Bare, PATIENCE, PROCESS_IMAGE, RUNTIME, Site, eventually};

#[test]
fn the_transport_passes_the_conformance_kit() {
    let site = Site::new("conformance", 3);
    let mut transport = site.connect(site.config().with_image(PROCESS_IMAGE));
    let lasting = LaunchSpec::new("sleep").with_arg("600");
    let exiting = LaunchSpec::new("sh").with_args(["-c", "exit 7"]);

    let origin = Instant::now();
    let kit = Conformance::new(lasting, exiting, 7).with_patience(PATIENCE);
    let report = kit.check(&mut transport, |wait| {
        std::thread::sleep(wait);
        origin.elapsed().into()
    });

    println!("{report}");
    assert!(report.passed());
    assert!(site.pods().is_empty());
}

#[test]
fn a_missing_right_is_named_at_registration() {
    let site = Site::new("rights", 0);
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "create"]});
    let patch = Patch::Merge(json!({"rules": [rule]}));
    RUNTIME.block_on(site.api::<Role>().patch(site.name, &<_>::default(), &patch)).unwrap();
    let pods = Api::<Pod>::default_namespaced(site.client());
    eventually("the Role to change", || RUNTIME.block_on(pods.list(&<_>::default())).err());

    let mut bare = Bare::registering(site.connect(site.config().with_node_watch(true)));

    assert_eq!(
        bare.expect_fatal(),
        "to run workers in namespace `rights`, the account needs the right to \
         list pods, watch pods, delete pods, list nodes, watch nodes"
    );
}

#[test]
fn an_owner_pod_that_does_not_exist_fails_the_registration() {
    let site = Site::new("no-owner", 0);
    let mut bare = Bare::registering(site.connect(site.config().with_owner_pod("master")));
    assert_eq!(bare.expect_fatal(), "pods \"master\" not found");
}

#[test]
fn a_pod_editor_that_panics_is_a_fatal_error_and_no_hang() {
    let site = Site::new("bad-editor", 0);
    let config = site.config().with_pod_editor(|_, _| panic!("this editor is meant to panic"));
    let mut bare = Bare::registered(site.connect(config));
    bare.create(Profile::default());
    assert!(bare.expect_fatal().contains("pod editor panicked"));
}

#[test]
fn a_namespace_that_is_being_deleted_ends_the_attempt() {
    let site = Site::new("closing", 0);
    let mut bare = Bare::registered(site.connect(site.config()));
    let namespaces = Api::<Namespace>::all(site.admin.clone());
    RUNTIME.block_on(namespaces.delete(site.name, &<_>::default())).unwrap();

    // The server's admission learns of the deletion a moment later.
    while !bare.log.iter().any(|event| matches!(event, Event::ShutDown(_))) {
        let worker = bare.create(Profile::default());
        bare.expect("a pod or a refusal", |event| match event {
            Event::Waiting(id, _) | Event::Exited(id, _) => (*id == worker.into()).then_some(()),
            _ => None,
        });
        assert!(worker.number() < 100, "creates are still taken");
    }
    bare.finish();
}
