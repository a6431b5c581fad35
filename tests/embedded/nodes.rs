//! What happens to nodes and workers.

use wharfinger::cluster::Node;
use wharfinger::message::{Event, NodeState, NodeUpdate, Request, View};
use wharfinger::sim::LaunchFate;
use wharfinger::transport::ContainerStage::*;
use wharfinger::{ErrorKind, Exit, ExitCause, Resources, Time};

use crate::support::*;

fn host1(state: NodeState) -> NodeUpdate {
    NodeUpdate::new("host1", state).with_rack("rack1")
}

#[test]
fn a_lost_node_ends_its_containers_and_comes_back_empty() {
    let mut app = App::on(&cluster(View::Ask, 1).with_stop_delay(SECOND));
    app.running(5);
    app.cluster.kill_node(Time::ZERO, "host1").unwrap();
    let heard = app.beat();
    assert_eq!((heard.exits(), heard.grants()), (vec![ExitCause::NodeLost], vec![]));
    assert!(heard.0.contains(&Event::Node(host1(NodeState::Lost))));
    assert!(heard.0.contains(&Event::ClusterSize(3)));

    app.cluster.resume_node(Time::ZERO, "host1").unwrap();
    let heard = app.wait(9 * SECOND).beat();
    assert_eq!((heard.exits(), heard.hosts()), (vec![], vec!["host1".into()]));
}

#[test]
fn a_draining_node_takes_nothing_and_keeps_its_containers_for_the_grace() {
    let mut app = App::on(&cluster(View::Ask, 2));
    app.running(4);
    app.cluster.drain_node(Time::ZERO, "host1", Some(10 * SECOND)).unwrap();
    assert!(
        app.beat().0.contains(&Event::Node(host1(NodeState::Draining).with_grace(10 * SECOND)))
    );
    assert_eq!((app.granted(4).len(), app.cluster.free("host1")), (3, Resources::new()));
    assert_eq!(app.wait(10 * SECOND).beat().exits(), [ExitCause::Preempted]);
    assert_eq!(app.cluster.node_state("host1"), Some(NodeState::Lost));
}

#[test]
fn a_preemption_warns_and_then_takes() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let grant = app.running(1).remove(0);
    assert!(app.cluster.preempt(Time::ZERO, app.id(), grant.container(), 15 * SECOND));
    assert!(matches!(app.beat().0[..], [Event::Preemption(_), Event::Answered(..)]));
    assert_eq!(app.wait(15 * SECOND).beat().exits(), [ExitCause::Preempted]);
    assert!(!app.cluster.preempt(Time::ZERO, app.id(), grant.container(), SECOND));
}

#[test]
fn room_returns_only_when_the_stop_is_confirmed() {
    let mut app = App::on(&cluster(View::Ask, 1).with_stop_delay(SECOND));
    let grant = app.running(1).remove(0);
    app.release(grant.container());
    assert_eq!((app.stages(), app.cluster.free(grant.host())), (vec![Stopping], Resources::new()));
    assert_eq!(app.wait(SECOND).cluster.free(grant.host()), size(1));
}

#[test]
fn a_refused_grant_holds_its_room_until_it_is_released() {
    let mut app = App::on(&cluster(View::Ask, 1));
    let grant = app.granted(1).remove(0);
    app.cluster.break_node(grant.host(), LaunchFate::Refused(Exit::new(ExitCause::LaunchFailed)));
    assert_eq!((app.launch(&grant).refusals(), app.stages()), (1, vec![Granted]));
    assert_eq!(app.release(grant.container()).exits(), [ExitCause::Released]);
}

#[test]
fn a_broken_node_overrules_the_workload_until_it_is_mended() {
    let cluster = cluster(View::Create, 2).with_launch_delay(SECOND);
    let cluster = cluster.with_workload(|_| LaunchFate::Exits(5 * SECOND, Exit::from_code(3)));
    let mut app = App::on(&cluster);
    cluster.hosts().iter().for_each(|host| cluster.break_node(host, LaunchFate::Stalls));
    app.send(Request::Create(order(1)));
    cluster.hosts().iter().for_each(|host| cluster.mend_node(host));
    app.send(Request::Create(order(2)));

    let times: Vec<_> = std::iter::from_fn(|| cluster.advance([])).collect();
    assert_eq!((times, app.stages()), ([1, 6].map(Time::from_secs).into(), vec![Starting]));
    assert_eq!(cluster.container(app.id(), "1-2").unwrap().exit(), Some(&Exit::from_code(3)));
}

#[test]
fn a_bad_or_unknown_node_is_an_error_that_changes_nothing() {
    let cluster = cluster(View::Ask, 1);
    let add = |node| cluster.add_node(Time::ZERO, node).unwrap_err().kind();
    assert_eq!(add(Node::new("HOST1", size(1))), ErrorKind::Conflict);
    assert_eq!(add(Node::new("*", size(1))), ErrorKind::Invalid);
    assert_eq!(add(Node::new("n", size(1)).with_rack("")), ErrorKind::Invalid);
    assert_eq!(cluster.kill_node(Time::ZERO, "n").unwrap_err().kind(), ErrorKind::Unknown);
    assert_eq!(cluster.hosts().len(), 4);
}
