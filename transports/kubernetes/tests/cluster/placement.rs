//! Where the real scheduler puts the pods.

use std::collections::BTreeMap;

use serde_json::json;
use wharfinger::allocator::{Input, Notice, WorkerState};
use wharfinger::message::{Event, NodeState, NodeUpdate};
use wharfinger::request::Preferences;
use wharfinger::{ExitCause, HostName, Locality, Profile, ProfileId, RackName, Resources};

use crate::support::{App, Bare, Site};

/// How many pods each node has, by the node's number.
fn spread(site: &Site) -> BTreeMap<usize, usize> {
    let mut counts = BTreeMap::new();
    for node in site.pods().into_iter().filter_map(|pod| pod.spec?.node_name) {
        *counts.entry(node.rsplit('-').next().unwrap().parse().unwrap()).or_default() += 1;
    }
    counts
}

fn prefer<const N: usize>(site: &Site, weights: [(usize, u32); N]) -> Input {
    let weights = weights.map(|(node, weight)| (site.node(node), weight));
    Input::SetPreferences(ProfileId::DEFAULT, Box::new(Preferences::weights(weights)))
}

fn whole_node() -> Profile {
    Profile::new(Resources::new().with_cores(8))
}

#[test]
fn workers_land_on_their_preferred_nodes() {
    let site = Site::new("preferred", 6);
    let mut app = App::new(site.connect(site.config()), App::small());

    app.tell(prefer(&site, [(1, 8), (4, 4)])).want(12).settle(&site);

    assert_eq!(spread(&site), BTreeMap::from([(1, 8), (4, 4)]));
    app.finish(&site);
}

#[test]
fn no_worker_lands_on_a_blacklisted_node_even_if_it_is_preferred() {
    let site = Site::new("blacklist", 4);
    let mut app = App::new(site.connect(site.config()), App::small());
    app.tell(Input::SetExcluded(vec![site.node(0).into(), site.node(2).into()]));

    app.tell(prefer(&site, [(0, 1)])).want(20).settle(&site);

    assert_eq!(Vec::from_iter(spread(&site).into_keys()), [1, 3]);
    assert_eq!(site.kubelet.take_creations(&site.pods()).len(), 20, "none was placed and undone");
    app.finish(&site);
}

#[test]
fn pending_pods_are_replaced_when_the_blacklist_outdates_them() {
    let site = Site::new("outdated", 0);
    let mut app = App::new(site.connect(site.config()), App::small());
    app.want(3).until("three pods", |_| (site.pods().len() == 3).then_some(()));
    let outdated = site.pod_names();

    app.tell(Input::SetExcluded(vec![site.node(0).into()])).until("three other pods", |_| {
        let names = site.pod_names();
        (names.len() == 3 && names.iter().all(|name| !outdated.contains(name))).then_some(())
    });
    site.add_node(0, json!({}));
    app.until_explained("didn't match Pod's node affinity");
    assert_eq!(spread(&site), BTreeMap::new());

    app.tell(Input::SetExcluded(Vec::new())).settle(&site);
    assert_eq!(spread(&site), BTreeMap::from([(0, 3)]));
    assert_eq!(site.kubelet.take_creations(&site.pods()).into_iter().max(), Some(2));
    app.finish(&site);
}

#[test]
fn a_node_that_cannot_pull_is_blacklisted_and_the_work_goes_elsewhere() {
    let site = Site::new("bad-node", 3);
    let config = site.config().with_stuck_timeout(std::time::Duration::ZERO);
    let mut app = App::new(site.connect(config), App::small());
    app.tell(prefer(&site, [(1, 1)])).want(1).settle(&site);
    site.kubelet.cut_off_registry(&site.node(0));

    app.tell(prefer(&site, [(0, 5), (1, 1)])).want(6).settle(&site);

    assert!(app.notices.contains(&Notice::Blacklisted(site.node(0).into())));
    assert!(!spread(&site).contains_key(&0));
    app.finish(&site);
}

#[test]
fn a_full_node_overflows_to_its_rack_by_the_configured_label() {
    let site = Site::new("racks", 0);
    (0..6).for_each(|node| {
        site.add_node(node, json!({"example.com/rack": format!("r{}", node / 2)}))
    });
    site.allow_node_watch();
    let config = site.config().with_rack_label("example.com/rack").with_node_watch(true);
    let mut app = App::new(site.connect(config), whole_node());

    app.tell(prefer(&site, [(3, 2)])).want(2).settle(&site);

    assert_eq!(spread(&site), BTreeMap::from([(2, 1), (3, 1)]));
    app.finish(&site);
}

#[test]
fn a_required_host_or_rack_is_waited_for() {
    let site = Site::new("required", 0);
    let zones = ["near", "near", "far"].map(|zone| json!({"topology.kubernetes.io/zone": zone}));
    zones.into_iter().enumerate().for_each(|(node, zone)| site.add_node(node, zone));
    let mut bare = Bare::registered(site.connect(site.config()));
    let create = |bare: &mut Bare, host: &str, relax| {
        let (hosts, racks) = ([HostName::from(host)], [RackName::from("near")]);
        let order = bare.order(whole_node()).with_preference(hosts, racks, relax);
        bare.send(order)
    };
    let mut placed = |relax, node: Option<usize>| {
        let worker = create(&mut bare, "REQUIRED-0.", relax);
        match node {
            Some(node) => assert_eq!(bare.expect_host(worker), site.node(node)),
            None => bare.expect_wait(worker, "Unschedulable"),
        }
    };

    placed(Locality::Host, Some(0));
    placed(Locality::Host, None);
    placed(Locality::Rack, Some(1));
    placed(Locality::Rack, None);
    placed(Locality::Anywhere, Some(2));

    let nowhere = create(&mut bare, "not a node", Locality::Host);
    assert_eq!(bare.expect_exit(nowhere).cause(), ExitCause::BadLaunchSpec);
    bare.finish();
}

#[test]
fn the_templates_affinity_the_profiles_label_and_the_blacklist_all_hold() {
    let site = Site::new("narrowed", 0);
    let nodes = [("a", "ssd"), ("b", "ssd"), ("c", "ssd"), ("a", "hdd"), ("b", "ssd")];
    for (node, (tier, disk)) in nodes.into_iter().enumerate() {
        site.add_node(node, json!({"tier": tier, "disk": disk}));
    }
    let terms = ["a", "b"].map(
        |tier| json!({"matchExpressions": [{"key": "tier", "operator": "In", "values": [tier]}]}),
    );
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    let template = site.template(json!({"spec": {"affinity": {"nodeAffinity": required}}}));
    let transport = site.connect(site.config().with_template(template));
    let mut app = App::new(transport, whole_node().with_label("disk=ssd"));
    app.tell(Input::SetExcluded(vec![site.node(4).into(), "not a node".into()]));

    app.want(3).until_explained("Unschedulable");
    app.until("two workers", |app| (app.workers(WorkerState::Running).len() == 2).then_some(()));

    assert_eq!(spread(&site), BTreeMap::from([(0, 1), (1, 1)]));
    app.finish(&site);
}

#[test]
fn the_node_watch_reports_racks_before_the_session_and_cordons_after() {
    let site = Site::new("cordon", 0);
    site.add_node(0, json!({"topology.kubernetes.io/zone": "z"}));
    site.allow_node_watch();
    let news = |state| NodeUpdate::new(site.node(0), state).with_rack("z");

    let mut bare = Bare::registered(site.connect(site.config().with_node_watch(true)));
    let early = || bare.log.iter().take_while(|event| !matches!(event, Event::Registered(_)));
    assert!(early().any(|event| *event == Event::Node(news(NodeState::Usable))));
    assert!(early().any(|event| matches!(event, Event::ClusterSize(1..))));

    site.patch_node(&site.node(0), json!({"spec": {"unschedulable": true}}));
    let cordon = Event::Node(news(NodeState::Draining).with_node(site.node(0)));
    bare.expect("the cordon", |event| (*event == cordon).then_some(()));
}
