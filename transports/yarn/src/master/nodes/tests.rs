use std::net::TcpListener;

use wharfinger::launch::LaunchSpec;
use wharfinger::message::{Grant, Secret};
use wharfinger::{Profile, WorkerId};

use super::*;
use crate::ipc::NODE_PROTOCOL;
use crate::ipc::stub::{Step, Stub};
use crate::testing::{PATIENCE, ada, container_id, token, wait_for};

fn nodes(patience: Duration, addresses: &[String]) -> Arc<Nodes> {
    let config = YarnConfig::from_properties::<&str, &str>([]).unwrap();
    let mut config = config.with_launch_threads(2).with_timeout(PATIENCE);
    config.node_patience = patience;
    let nodes = Nodes::new(&config, Manifest::default(), Credentials::new(), Default::default());
    lock(&nodes.tokens).extend(addresses.iter().map(|node| (node.clone(), token("NMToken"))));
    Arc::new(nodes)
}

#[test]
fn a_node_that_hangs_holds_up_no_other() {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = listeners.each_ref().map(|node| node.local_addr().unwrap().to_string());
    let nodes = nodes(PATIENCE, &addresses);
    for node in [0, 0, 1, 2] {
        nodes.enqueue(addresses[node].clone(), Job::Stop(container_id(1, 2)));
    }

    let (hung, slow) = (listeners[0].accept().unwrap(), listeners[1].accept().unwrap());
    drop(slow);
    let _third = listeners[2].accept().unwrap();
    listeners[0].set_nonblocking(true).unwrap();
    assert!(listeners[0].accept().is_err(), "a node has one connection at a time");
    drop(hung);
    wait_for(|| listeners[0].accept().ok());
}

/// Queues a launch at a node that takes `steps`, and hangs up on every connection after them.
fn launching(patience: Duration, steps: impl IntoIterator<Item = Step>) -> (Arc<Nodes>, Stub) {
    let node = Stub::start(steps);
    let nodes = nodes(patience, std::slice::from_ref(&node.address));
    nodes.enqueue(node.address.clone(), launch_job());
    (nodes, node)
}

fn launch_job() -> Job {
    let profile = Profile::default().with_launch(LaunchSpec::new("true"));
    let grant = Grant::new(container_id(1, 2).to_core(), profile.id(), "host")
        .with_secret(Secret::new(token("ContainerToken").encode_to_vec()));
    Job::Launch(Launch::new(WorkerId::new(1, 1), profile, grant))
}

/// Why the launch was refused, if it was.
fn outcome(nodes: &Nodes) -> Option<ExitCause> {
    match wait_for(|| nodes.mailbox.take()) {
        Event::Launched(_, LaunchResult::Accepted) => None,
        Event::Launched(_, LaunchResult::Refused(exit)) => Some(exit.cause()),
        other => panic!("{other:?}"),
    }
}

fn invalid_token() -> Step {
    Step::Throw { status: 2, class: "SecretManager$InvalidToken", message: "" }
}

#[test]
fn a_launch_waits_for_a_node_that_is_restarting() {
    let down = [Step::HangUp, invalid_token(), invalid_token()];
    let not_ready = [Step::throw("NMNotYetReadyException", ""), status(false)];
    let started = Step::reply(proto::StartResponse::default());
    let steps = down.into_iter().chain(Step::admit()).chain(not_ready).chain(Step::admit());
    let (nodes, node) = launching(PATIENCE, steps.chain([started]));
    assert_eq!(outcome(&nodes), None);
    assert_eq!(node.methods(), ["startContainers", "getContainerStatuses", "startContainers"]);
}

#[test]
fn a_launch_fails_when_its_node_stays_down_and_at_once_when_its_token_is_stale() {
    assert_eq!(outcome(&launching(Duration::from_millis(1), []).0), Some(ExitCause::LaunchFailed));
    let stale = launching(Duration::MAX, [invalid_token(), invalid_token()]);
    assert_eq!(outcome(&stale.0), Some(ExitCause::Aborted));
}

#[test]
fn a_launch_that_waits_is_dropped_when_its_container_is_gone() {
    let (nodes, _node) = launching(Duration::MAX, []);
    nodes.cancel_launch(&container_id(1, 2).to_core());
    assert_eq!(outcome(&nodes), Some(ExitCause::Aborted));
}

#[test]
fn a_node_whose_token_was_lost_is_blamed_and_the_work_is_not() {
    let nodes = nodes(PATIENCE, &[]);
    nodes.enqueue("127.0.0.1:1".into(), launch_job());
    assert_eq!(outcome(&nodes), Some(ExitCause::NodeFault));
}

fn launch(steps: impl IntoIterator<Item = Step>) -> (LaunchResult, usize) {
    let node = Stub::start(steps);
    let mut channel = Channel::new(vec![node.address.clone()], NODE_PROTOCOL, ada(), PATIENCE);
    let result =
        node_calls::start(&mut channel, container_id(1, 2), proto::Start::default()).unwrap();
    (result, node.methods().iter().filter(|method| *method == "startContainers").count())
}

fn status(known: bool) -> Step {
    let status = proto::ContainerStatus { id: container_id(1, 2), ..Default::default() };
    Step::reply(proto::StatusResponse { statuses: Vec::from_iter(known.then_some(status)) })
}

#[test]
fn after_a_lost_launch_reply_the_nodes_own_record_decides() {
    let started = Step::reply(proto::StartResponse::default());
    assert_eq!(launch([Step::HangUp, status(true)]), (LaunchResult::Accepted, 1));
    assert_eq!(launch([Step::HangUp, status(false), started]), (LaunchResult::Accepted, 2));
    assert_eq!(launch([Step::HangUp, Step::HangUp]), (LaunchResult::Unknown, 1));
}

#[test]
fn a_stale_grant_is_nobodys_fault_and_another_refusal_is_the_launchs() {
    for (class, cause) in [
        ("InvalidContainerException", ExitCause::Aborted),
        ("IOException", ExitCause::LaunchFailed),
    ] {
        let exception = proto::SerializedException { class: class.into(), message: "no".into() };
        let refusal = proto::StartResponse { failed: vec![proto::ContainerFailure { exception }] };
        let (result, _) = launch([Step::reply(refusal), status(false)]);
        assert!(
            matches!(&result, LaunchResult::Refused(exit) if exit.cause() == cause),
            "{result:?}"
        );
    }
}
