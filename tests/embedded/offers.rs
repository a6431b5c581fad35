//! The offer view.

use std::time::Duration;

use wharfinger::cluster::Node;
use wharfinger::device::Device;
use wharfinger::message::{Event, Grant, Launch, Offer, Request, View};
use wharfinger::sim::SimCluster;
use wharfinger::transport::EmbeddedConfig;
use wharfinger::{DeviceAddresses, Exit, ProfileId, Time, WorkerId};

use crate::support::*;

fn one_node(config: impl Into<EmbeddedConfig>) -> (App, Offer) {
    let cluster = SimCluster::new(config);
    let gpus = ["0", "1"].map(|address| Device::new("gpu", address));
    cluster.add_node(Time::ZERO, Node::new("n", size(2)).with_devices(gpus)).unwrap();
    let app = App::on(&cluster);
    let offer = app.welcome.offers().remove(0);
    (app, offer)
}

fn launch(number: u64, gpus: &[&str]) -> Launch {
    let worker = WorkerId::new(1, number);
    let devices = gpus.iter().map(|gpu| DeviceAddresses::new("gpu", [*gpu]));
    let grant = Grant::new(worker, ProfileId::DEFAULT, "n").with_devices(devices);
    Launch::new(worker, profile(size(1).with_named("gpu", gpus.len() as u64)), grant)
}

fn accept(offer: &Offer, launches: impl IntoIterator<Item = Launch>) -> Request {
    Request::accept(offer.id().clone(), launches.into_iter().collect())
}

fn decline(offer: &Offer, duration: Duration) -> Request {
    Request::decline(offer.id().clone(), duration)
}

#[test]
fn an_accept_takes_the_named_devices_and_the_rest_is_offered_again() {
    let (mut app, offer) = one_node(View::Offer);
    assert_eq!(offer.resources(), &size(2).with_named("gpu", 2));
    assert_eq!(app.send(accept(&offer, [launch(1, &["1"])])).refusals(), 0);
    let rest = app.wait(SECOND).hear().offers().remove(0);
    assert_eq!(rest.resources(), &size(1).with_named("gpu", 1));
    assert_eq!(rest.devices(), [DeviceAddresses::new("gpu", ["0"])]);
}

#[test]
fn launches_past_the_offer_or_on_one_device_are_refused() {
    let (mut app, offer) = one_node(View::Offer);
    let launches = [launch(1, &["0"]), launch(2, &["0"]), launch(3, &[]), launch(4, &[])];
    assert_eq!((app.send(accept(&offer, launches)).refusals(), app.stages().len()), (2, 2));
}

#[test]
fn a_decline_lasts_for_its_time_or_until_a_revive() {
    let (mut app, offer) = one_node(View::Offer);
    app.send(decline(&offer, 10 * SECOND));
    assert_eq!(app.wait(9 * SECOND).hear().offers(), []);
    let offer = app.wait(SECOND).hear().offers().remove(0);
    app.send(decline(&offer, Duration::MAX));
    assert_eq!(std::iter::from_fn(|| app.cluster.advance([])).take(9).count(), 1);
    assert_eq!(app.wait(SECOND).send(Request::Revive).hosts(), ["n"]);
}

#[test]
fn more_than_was_declined_is_offered_early() {
    let (mut app, offer) = one_node(View::Offer);
    app.send(accept(&offer, [launch(1, &[])]));
    let rest = app.wait(SECOND).hear().offers().remove(0);
    app.send(decline(&rest, Duration::MAX));
    app.cluster.end_container(app.cluster.now(), app.id(), "1-1", Exit::from_code(0));
    assert_eq!(app.wait(SECOND).hear().hosts(), ["n"]);
}

#[test]
fn a_node_is_offered_to_one_application_at_a_time() {
    let (mut first, offer) = one_node(View::Offer);
    let mut second = App::on(&first.cluster);
    assert_eq!(second.wait(SECOND).hear().offers(), []);
    assert_eq!(second.send(accept(&offer, [launch(1, &[])])).refusals(), 1);
    first.send(Request::Suppress);
    first.send(decline(&offer, Duration::ZERO));
    assert_eq!(second.wait(SECOND).hear().hosts(), ["n"]);
}

#[test]
fn a_rescinded_offer_is_void() {
    let causes: [fn(&mut App); 5] = [
        |app| app.cluster.rescind(Time::ZERO, "n").unwrap(),
        |app| app.cluster.kill_node(Time::ZERO, "n").unwrap(),
        |app| app.cluster.drain_node(Time::ZERO, "n", None).unwrap(),
        |app| app.cluster.restart_manager(Time::ZERO),
        |app| app.cluster.step(Time::from_secs(30)),
    ];
    for cause in causes {
        let (mut app, offer) =
            one_node(EmbeddedConfig::new(View::Offer).with_offer_expiry(30 * SECOND));
        cause(&mut app);
        assert!(app.hear().0.contains(&Event::Rescinded(offer.id().clone())));
        assert_eq!(app.send(accept(&offer, [launch(1, &[])])).refusals(), 1);
    }
}

#[test]
fn what_comes_free_while_an_offer_is_out_is_offered_apart_and_can_be_accepted_with_it() {
    let (mut app, offer) = one_node(View::Offer);
    app.send(accept(&offer, [launch(1, &["0"])]));
    let rest = app.wait(Duration::from_secs(1)).hear().offers().remove(0);
    let now = app.cluster.now();
    app.cluster.end_container(now, app.id(), WorkerId::new(1, 1), Exit::from_code(0));
    let freed = app.wait(Duration::from_secs(1)).hear().offers().remove(0);
    assert_eq!(
        (freed.resources().millicores(), freed.devices()),
        (1000, &[DeviceAddresses::new("gpu", ["0"])][..])
    );

    let (ids, filter) = ((rest.id().clone(), vec![freed.id().clone()]), Duration::from_secs(60));
    assert_eq!(
        app.send(Request::accept_all(ids.0, ids.1, vec![launch(2, &["0", "1"])], filter))
            .refusals(),
        0
    );
    assert_eq!(app.wait(Duration::from_secs(59)).hear().offers().len(), 0);
    assert_eq!(app.wait(Duration::from_secs(2)).hear().offers().len(), 1);
}
