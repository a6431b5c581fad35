//! The create view.

use wharfinger::message::{Create, Event, Request, Stop, StopReason, View};
use wharfinger::transport::{ContainerStage::*, EmbeddedConfig};
use wharfinger::{ExitCause, Locality, WorkerId};

use crate::support::*;

fn delete(number: u64) -> Request {
    Request::Delete(Stop::new(WorkerId::new(1, number), StopReason::Requested))
}

fn near_host1(number: u64, relax: Locality) -> Request {
    Request::Create(order(number).with_preference(["host1".into()], ["rack1".into()], relax))
}

#[test]
fn a_worker_lands_as_near_as_there_is_room() {
    let mut app = App::on(&cluster(View::Create, 1));
    assert_eq!(app.send(near_host1(1, Locality::Anywhere)).hosts(), ["host1"]);
    assert_eq!(app.send(near_host1(2, Locality::Host)).grants(), []);
    assert_eq!(app.send(near_host1(3, Locality::Rack)).hosts(), ["host2"]);
    assert_eq!(app.send(near_host1(4, Locality::Rack)).grants(), []);
    assert_eq!(app.send(near_host1(5, Locality::Anywhere)).grants().len(), 1);
    assert_eq!(app.stages(), [Running, Pending, Running, Pending, Running]);
}

#[test]
fn freed_room_goes_to_the_oldest_worker_that_may_use_it() {
    let mut app = App::on(&cluster(View::Create, 1));
    (1..=4).for_each(|number| drop(app.send(near_host1(number, Locality::Anywhere))));
    app.send(Request::Create(order(5).with_avoided(["host1".into()])));
    app.send(Request::Create(order(6)));
    app.send(Request::Create(order(7)));
    assert_eq!(app.send(delete(1)).grants()[0].container().to_string(), "1-6");
}

#[test]
fn a_waiting_worker_is_told_why_and_can_be_deleted() {
    let mut app = App::on(&cluster(View::Create, 1));
    let heard = app.send(Request::Create(Create::new(WorkerId::new(1, 1), profile(size(2)))));
    assert!(matches!(&heard.0[..], [Event::Waiting(_, why)] if why.contains("maximum")));
    assert_eq!(app.send(delete(1)).exits(), [ExitCause::Released]);
    assert_eq!(app.stages(), []);
}

#[test]
fn a_repeated_create_gets_the_same_answers_even_after_the_end() {
    let mut app = App::on(&cluster(View::Create, 1));
    assert_eq!(app.send(Request::Create(order(1))), app.send(Request::Create(order(1))));
    assert_eq!(app.send(delete(1)), app.send(delete(1)));
    assert_eq!(app.send(Request::Create(order(1))).exits(), [ExitCause::Released]);
    assert_eq!(app.stages(), []);
}

#[test]
fn two_applications_may_use_one_worker_id() {
    let cluster = cluster(View::Create, 1);
    let (mut first, mut second) = (App::on(&cluster), App::on(&cluster));
    first.send(Request::Create(order(1)));
    second.send(Request::Create(order(1)));
    first.send(delete(1));
    assert_eq!((first.stages(), second.stages()), (vec![], vec![Running]));
}

#[test]
fn only_the_latest_ended_containers_are_remembered() {
    let mut app = App::on(&cluster(EmbeddedConfig::new(View::Create).with_history(2), 1));
    for number in 1..=3 {
        app.send(Request::Create(order(number)));
        app.send(delete(number));
    }
    let known = ["1-1", "1-2", "1-3"].map(|id| app.cluster.container(app.id(), id).is_some());
    assert_eq!(known, [false, true, true]);
}
