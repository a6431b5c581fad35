//! Nodes that join, falter and leave, and what an autoscaler sees of the pending pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use wharfinger::allocator::{Allocator, Input, Notice};
use wharfinger::message::{Event, NodeState};
use wharfinger::{HostName, Locality, Profile, Resources};
use wharfinger_kubernetes::KubernetesConfig;

use crate::support::{App, Bare, RUNTIME, Site};

fn watching(site: &Site) -> KubernetesConfig {
    site.allow_node_watch();
    site.config().with_node_watch(true)
}

fn required_terms(pod: &Pod) -> Value {
    let affinity = &json!(pod)["spec"]["affinity"]["nodeAffinity"];
    affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].clone()
}

fn term(key: &str, operator: &str, value: &str) -> Value {
    json!([{"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}])
}

fn states(bare: &Bare, node: &str) -> Vec<NodeState> {
    let states = bare.log.iter().filter_map(|event| match event {
        Event::Node(update) if update.host().as_str() == node => Some(update.state()),
        _ => None,
    });
    states.collect()
}

#[track_caller]
fn expect_states(bare: &mut Bare, node: &str, expected: &[NodeState]) {
    bare.until("news of a node", |bare| (states(bare, node).len() >= expected.len()).then_some(()));
    assert_eq!(states(bare, node), expected);
}

#[test]
fn watched_nodes_are_named_by_their_hostname_label_and_absent_ones_not_at_all() {
    let site = Site::new("hostname", 2);
    let config = watching(&site);
    let (key, label) = ("kubernetes.io/hostname", "ip-hostname-0");
    let mut app = App::new(site.connect(config.clone()), App::small());
    app.tell(Input::SetExcluded(vec![site.node(0).into(), "absent".into()]));

    for worker in app.want(4).settle(&site) {
        let pod = site.pod(worker);
        assert_eq!(required_terms(&pod), term(key, "NotIn", label));
        assert_eq!(pod.spec.unwrap().node_name, Some(site.node(1)));
    }
    app.finish(&site);

    let mut bare = Bare::registered(site.connect(config));
    let host = [HostName::from(site.node(0))];
    let order = bare.order(App::small()).with_preference(host, [], Locality::Host);
    let worker = bare.send(order);
    assert_eq!(bare.expect_host(worker), site.node(0));
    assert_eq!(required_terms(&site.pod(worker)), term(key, "In", label));
}

#[test]
fn a_label_of_the_clusters_own_names_nodes_without_a_watch() {
    let (site, key) = (Site::new("own-label", 0), "example.com/node");
    (0..2).for_each(|node| site.add_node(node, json!({key: site.node(node)})));
    let mut app = App::new(site.connect(site.config().with_host_label(key)), App::small());
    app.tell(Input::SetExcluded(vec![site.node(0).into()]));

    for worker in app.want(4).settle(&site) {
        let pod = site.pod(worker);
        assert_eq!(required_terms(&pod), term(key, "NotIn", &site.node(0)));
        assert_eq!(pod.spec.unwrap().node_name, Some(site.node(1)));
    }
}

#[test]
fn nodes_that_join_falter_or_are_cordoned_replace_no_pending_pod() {
    let site = Site::new("joins", 2);
    let config = watching(&site).with_unready_grace(Duration::ZERO);
    let mut app = App::new(site.connect(config), Profile::new(Resources::new().with_cores(8)));
    let running = app.want(2).settle(&site);
    app.want(12).until("ten pods that wait", |_| (site.pods().len() == 12).then_some(()));
    app.until_explained("Unschedulable");
    let before = site.pod_names();

    (2..5).for_each(|node| site.add_joining_node(node));
    site.patch_node(&site.node(0), json!({"spec": {"unschedulable": true}}));
    site.set_ready(1, false);

    app.until("both workers to be warned", |app| {
        let warned = |id| app.notices.contains(&Notice::Draining(id, None));
        running.iter().copied().all(warned).then_some(())
    });
    assert_eq!(app.master.metrics().counts().releasing(), 0);
    app.want(13).until("one more pod", |_| (site.pods().len() == 13).then_some(()));
    assert!(before.iter().all(|name| site.pod_names().contains(name)));
    assert!(site.pods().iter().all(|pod| required_terms(pod).is_null()));
    assert_eq!(site.kubelet.take_creations(&site.pods()).len(), 13);
}

#[test]
fn a_node_that_is_briefly_not_ready_is_not_reported() {
    let site = Site::new("blip", 1);
    let config = watching(&site).with_unready_grace(Duration::from_secs(3600));
    let mut bare = Bare::registered(site.connect(config));

    site.set_ready(0, false);
    site.set_ready(0, true);
    RUNTIME.block_on(site.nodes().delete(&site.node(0), &<_>::default())).unwrap();

    expect_states(&mut bare, &site.node(0), &[NodeState::Usable, NodeState::Lost]);
}

#[test]
fn a_node_that_stays_not_ready_drains_until_it_is_back() {
    use NodeState::{Draining, Usable};
    let site = Site::new("unready", 1);
    let config = watching(&site).with_unready_grace(Duration::from_millis(500));
    let mut bare = Bare::registered(site.connect(config));

    site.set_ready(0, false);
    expect_states(&mut bare, &site.node(0), &[Usable, Draining]);
    site.set_ready(0, true);
    expect_states(&mut bare, &site.node(0), &[Usable, Draining, Usable]);
}
