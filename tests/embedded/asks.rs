//! The ask view keeps YARN's rules.

use wharfinger::cluster::Node;
use wharfinger::device::Device;
use wharfinger::message::{BatchItem, BatchOutcome, Location, Request, View};
use wharfinger::sim::SimCluster;
use wharfinger::transport::{ContainerStage, EmbeddedConfig};
use wharfinger::{Bytes, ClusterLimits, ExitCause, Locality, ProfileId, Resources, Time};

use crate::support::*;

/// An application on a cluster that another has filled, and that other.
fn on_full_cluster() -> (App, App) {
    let cluster = cluster(View::Ask, 1);
    let mut hog = App::on(&cluster);
    hog.running(4);
    (App::on(&cluster), hog)
}

#[test]
fn grants_come_with_the_next_heartbeat_and_are_spread() {
    let mut app = App::on(&cluster(View::Ask, 4));
    assert_eq!(app.ask(&[("*", 4)]).grants(), []);
    assert_eq!(app.wait(SECOND).hear(), Heard::default());
    assert_eq!(app.beat().hosts(), ["host1", "host2", "host3", "host4"]);
}

#[test]
fn a_row_replaces_the_last_and_an_unsent_row_stays() {
    let (mut app, _hog) = on_full_cluster();
    app.ask(&[("host1", 2), ("rack1", 2), ("*", 5)]);
    app.ask(&[("*", 9), ("*", 3)]);
    app.beat();
    assert_eq!(app.table(), "*=3 host1=2 rack1=2");
    app.ask(&[("host1", 0), ("rack1", 0), ("*", 0)]);
    assert_eq!(app.table(), "");
}

#[test]
fn a_grant_lowers_its_own_rows_and_not_the_other_hosts_of_the_wish() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.ask(&[("host1", 1), ("host3", 1), ("rack1", 1), ("rack2", 1), ("*", 1)]);
    assert_eq!(app.table(), "host3=1 rack2=1");
    assert_eq!(app.wait(60 * SECOND).beat().hosts(), ["host1"]);
}

#[test]
fn a_count_sent_before_its_grants_are_heard_brings_surplus() {
    let mut app = App::on(&cluster(View::Ask, 8));
    app.ask(&[("*", 4)]);
    assert_eq!(app.ask(&[("*", 5)]).grants().len() + app.beat().grants().len(), 9);
}

#[test]
fn a_repeated_batch_gets_the_same_reply_and_is_not_applied_again() {
    let mut app = App::on(&cluster(View::Ask, 8));
    app.ask(&[("*", 2)]);
    let batch = Request::Update(rows(app.batch(), Locality::Anywhere, &[("*", 1)]));
    let first = app.send(batch.clone());
    assert_eq!((first.grants().len(), &first), (2, &app.send(batch.clone())));
    assert_eq!(app.beat().grants().len(), 1);
    assert!(matches!(app.send(batch).outcome(), BatchOutcome::Unknown(_)));
    assert_eq!(app.stages().len(), 3);
}

#[test]
fn a_host_row_without_its_rack_row_gives_no_locality() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.update(|batch| rows(batch, Locality::Host, &[("host1", 1), ("rack2", 1), ("*", 1)]));
    assert_eq!(app.wait(60 * SECOND).beat().grants(), []);
}

#[test]
fn rows_relax_one_level_for_each_delay() {
    let mut app = App::on(&cluster(EmbeddedConfig::default().with_locality_delay(3 * SECOND), 1));
    app.ask(&[("host1", 3), ("rack1", 3), ("*", 3)]);
    assert_eq!(app.beat().hosts(), ["host1"]);
    assert_eq!(app.cluster.advance([]), Some(Time::from_secs(3)));
    assert_eq!(app.beat().hosts(), ["host2"]);
    assert_eq!(app.cluster.advance([]), Some(Time::from_secs(6)));
    assert_eq!(app.beat().grants().len(), 1);
}

#[test]
fn strict_and_relaxed_rows_are_separate_and_keep_their_limits() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.update(|batch| {
        let batch = rows(batch, Locality::Host, &[("host1", 2), ("rack1", 2), ("*", 2)]);
        rows(batch, Locality::Rack, &[("host3", 3), ("rack2", 3), ("*", 3)])
    });
    assert_eq!(app.wait(60 * SECOND).beat().hosts(), ["host1", "host3", "host4"]);
    assert_eq!(app.table(), "*=1 *=1 host1=1 host3=2 rack1=1 rack2=1");
}

#[test]
fn freed_room_goes_to_the_higher_priority() {
    let (mut app, mut hog) = on_full_cluster();
    app.ask(&[("*", 1)]);
    app.ask_for(&profile(size(1)).with_id(ProfileId::new(5)).with_priority(1), 1);
    let freed = hog.cluster.containers(hog.id())[0].id().clone();
    assert_eq!(hog.release(&freed).outcome(), &BatchOutcome::Applied);
    let profiles: Vec<_> = app.beat().grants().iter().map(|it| it.profile().get()).collect();
    assert_eq!(profiles, [5]);
}

#[test]
fn memory_is_rounded_up_and_uncounted_cores_come_back_as_one() {
    let limits =
        ClusterLimits::new(size(4)).with_memory_step(Bytes::gib(1)).with_counts_cores(false);
    let mut app = App::on(&cluster(EmbeddedConfig::default().with_limits(limits), 4));
    app.ask_for(&profile(size(4).with_memory(Bytes::mib(1500))), 100);
    let grants = app.beat().grants();
    assert_eq!((grants.len(), grants[0].resources()), (8, Some(&size(2).with_cores(1))));
}

#[test]
fn one_bad_profile_rejects_the_whole_batch_and_its_zeros_pass() {
    let mut app = App::on(&cluster(View::Ask, 4));
    let labelled = profile(size(1)).with_label("nowhere");
    let [large, gpu, empty] =
        [size(5), size(1).with_named("gpu", 1), Resources::new()].map(profile);
    for bad in [large, gpu, empty, labelled].map(|bad| bad.with_id(ProfileId::new(3))) {
        let heard = app.update(|batch| {
            let batch = rows(batch, Locality::Anywhere, &[("*", 1)]);
            batch.with_asks(&bad, [(Locality::Anywhere, Location::Anywhere, 1)])
        });
        let BatchOutcome::Rejected(item, _) = heard.outcome() else { panic!("{heard:?}") };
        assert_eq!((item, app.stages().len()), (&BatchItem::Profile(bad.id()), 0));
        assert_eq!(app.ask_for(&bad, 0).outcome(), &BatchOutcome::Applied);
    }
}

#[test]
fn labels_partition_the_cluster() {
    let cluster = SimCluster::new(View::Ask);
    cluster.add_node(Time::ZERO, Node::new("plain", size(1))).unwrap();
    cluster.add_node(Time::ZERO, Node::new("fast", size(1)).with_label("ssd")).unwrap();
    let mut app = App::on(&cluster);
    app.ask_for(&profile(size(1)), 2);
    assert_eq!(app.beat().hosts(), ["plain"]);
    app.ask_for(&profile(size(1)).with_label("ssd").with_id(ProfileId::new(1)), 2);
    assert_eq!(app.beat().hosts(), ["fast"]);
}

#[test]
fn the_blacklist_steers_only_later_grants_and_removals_come_last() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.ask(&[("host1", 1), ("rack1", 1), ("*", 1)]);
    let listed = ["HOST1", "host2", "host3"].map(Into::into);
    assert_eq!(app.update(|it| it.with_blacklist(listed, ["host3".into()])).hosts(), ["host1"]);
    app.ask(&[("*", 3)]);
    assert_eq!(app.beat().hosts(), ["host3", "host4"]);
    app.update(|batch| batch.with_blacklist([], ["host2".into()]));
    assert_eq!(app.beat().hosts(), ["host2"]);

    let heard = app.update(|batch| batch.with_blacklist(["*".into()], []));
    assert!(matches!(heard.outcome(), BatchOutcome::Rejected(BatchItem::Blacklist(_), _)));
}

#[test]
fn a_release_is_confirmed_and_an_unknown_one_is_not() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let grant = app.granted(1).remove(0);
    assert_eq!(app.release(grant.container()).exits(), [ExitCause::Released]);
    assert_eq!(app.release(&99.into()).exits(), []);
    assert_eq!(app.cluster.free(grant.host()), size(1));
}

#[test]
fn a_grant_lapses_from_its_delivery_unless_it_is_launched() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.ask(&[("*", 2)]);
    let grants = app.wait(1000 * SECOND).beat().grants();
    app.launch(&grants[0]);
    assert_eq!(app.wait(599 * SECOND).beat().exits(), []);
    assert_eq!(app.wait(SECOND).beat().exits(), [ExitCause::Aborted]);
    assert_eq!(app.launch(&grants[1]).refusals(), 1);
    assert_eq!(app.stages(), [ContainerStage::Running]);
}

#[test]
fn a_grant_that_dies_unheard_is_asked_for_again_by_the_manager() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.ask(&[("host1", 1), ("rack1", 1), ("*", 1)]);
    app.cluster.kill_node(Time::ZERO, "host1").unwrap();
    assert_eq!(app.table(), "*=1 host1=1 rack1=1");
    let heard = app.wait(SECOND).beat();
    assert_eq!((heard.exits(), heard.hosts()), (vec![ExitCause::NodeLost], vec!["host2".into()]));
}

#[test]
fn a_second_launch_is_counted_and_starts_nothing() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let grant = app.running(1).remove(0);
    let worker = app.cluster.containers(app.id())[0].worker();
    app.launch(&grant);
    let record = app.cluster.container(app.id(), grant.container()).unwrap();
    assert_eq!((record.launches(), record.worker()), (2, worker));
}

#[test]
fn applications_get_disjoint_device_addresses() {
    let cluster = SimCluster::new(View::Ask);
    let gpus = ["0", "1", "2", "3"].map(|address| Device::new("gpu", address));
    cluster.add_node(Time::ZERO, Node::new("n", size(8)).with_devices(gpus)).unwrap();
    let addresses = [(); 3].map(|()| {
        let mut app = App::on(&cluster);
        app.ask_for(&profile(size(1).with_named("gpu", 2)), 1);
        app.beat().grants().first().map(|grant| grant.devices()[0].addresses().join(","))
    });
    assert_eq!(addresses, [Some("0,1".into()), Some("2,3".into()), None]);
}

#[test]
fn a_huge_count_of_tiny_containers_is_served_in_steps() {
    let mut app = App::on(&cluster(View::Ask, 1));
    app.ask_for(&profile(Resources::new().with_memory(Bytes::new(1))), u32::MAX);
    assert_eq!(app.beat().grants().len(), 1 << 16);
    assert_eq!(app.table(), format!("*={}", u32::MAX - (2 << 16)));
}
