//! The master's exchange with the manager, message by message.

use std::thread;
use std::time::{Duration, Instant};

use wharfinger::app::Submission;
use wharfinger::message::{
    BatchItem, BatchOutcome, Event, Launch, LaunchResult, ListId, Location, NodeState, Request,
};
use wharfinger::sim::Conformance;
use wharfinger::transport::{NodeManager, ResourceManager};
use wharfinger::{ExitCause, Locality, ProfileId, Resources, Time, WorkerId};

use crate::harness::{
    Cluster, HOSTS, PATIENCE, Reaper, TestCluster, profile, shell, sized, sleeper, wait_for,
    wait_until,
};
use crate::support::master::Master;

#[test]
fn the_conformance_kit_passes() {
    let cluster = Cluster::take();
    let mut yarn =
        cluster.client().start_unmanaged(&Submission::unmanaged("conformance"), PATIENCE).unwrap();
    let _reaper = Reaper(cluster.client(), yarn.application());
    let origin = Instant::now();
    let report = Conformance::new(sleeper(), shell("exit 7"), 7).with_patience(PATIENCE).check(
        &mut yarn,
        |wait| {
            thread::sleep(wait);
            origin.elapsed().into()
        },
    );
    println!("{report}");
    assert!(report.passed());
}

#[test]
fn a_rejected_profile_is_named_and_the_others_go_on() {
    let cluster = Cluster::take();
    let mut master = Master::start(&cluster);
    let (good, bad) = (profile(128, sleeper()).with_priority(9), ProfileId::new(1));
    for (profile, words) in [
        (profile(8192, sleeper()), "above the cluster's maximum"),
        (sized(Resources::new().with_named("tpu", 1)), "the cluster has no resource `tpu`"),
        (profile(128, sleeper()).with_label("ssd"), "node label not enabled"),
    ] {
        let (profile, one) = (profile.with_id(bad), [(Locality::Anywhere, Location::Anywhere, 1)]);
        let outcome =
            master.update(|batch| batch.with_asks(&good, one.clone()).with_asks(&profile, one));
        let BatchOutcome::Rejected(item, why) = outcome else { panic!("{outcome:?}") };
        assert!(item == BatchItem::Profile(bad) && why.contains(words), "{item:?}: {why}");
        assert_eq!(master.ask(&profile, 0), BatchOutcome::Applied);
    }
    assert_eq!(cluster.client().queue("default").unwrap().pending_containers(), 0);
    assert_eq!(master.worker(&good).profile(), good.id());
}

#[test]
fn a_higher_priority_is_served_first() {
    let cluster = Cluster::take();
    let mut master = Master::start(&cluster);
    let low = profile(4096, sleeper());
    let high = low.clone().with_id(ProfileId::new(1)).with_priority(5);
    let three = [(Locality::Anywhere, Location::Anywhere, 3)];
    master.update(|batch| batch.with_asks(&low, three.clone()).with_asks(&high, three));
    assert_eq!([(); 3].map(|()| master.grant().profile()), [high.id(); 3]);
}

#[test]
fn preemption_is_announced_and_then_reported() {
    let cluster = Cluster::take();
    let mut borrower = Master::start(&cluster);
    let whole_node = profile(4096, sleeper());
    let grants = [(); 3].map(|()| borrower.worker(&whole_node));

    let mut owner =
        Master::submit(cluster.client(), &Submission::unmanaged("owner").with_queue("urgent"));
    owner.ask(&whole_node, 1);
    let doomed = borrower.expect("a warning", |event| match event {
        Event::Preemption(warning) => Some(warning.containers()[0].clone()),
        _ => None,
    });
    let grant = grants.iter().find(|grant| *grant.container() == doomed).unwrap();
    assert_eq!(borrower.exit_of(grant).cause(), ExitCause::Preempted);
    assert_eq!(owner.grant().host(), grant.host());
}

#[test]
fn a_decommissioning_node_drains_and_can_come_back() {
    let cluster = Cluster::take();
    let mut master = Master::start(&cluster);
    let grant = master.worker(&profile(128, sleeper()));
    let host = grant.host();
    let state = |state| {
        move |event: &Event| match event {
            Event::Node(node) if node.host() == host && node.state() == state => Some(node.clone()),
            _ => None,
        }
    };
    let first = master.take(state(NodeState::Usable)).unwrap();
    assert!(first.rack().unwrap().as_str().starts_with("/rack-"));
    cluster.await_seen_running(&grant.container().to_string(), 1);

    cluster.exclude(host.as_str(), &["-g", "600", "-server"]);
    assert_eq!(
        master.expect("the drain", state(NodeState::Draining)).grace(),
        Some(Duration::from_secs(600))
    );
    cluster.exclude("", &["-g", "600", "-server"]);
    master.expect("the return", state(NodeState::Usable));
}

/// The new manager takes neither the old token nor the old grant, and never hears of a container
/// whose node died in between.
#[test]
fn a_restarted_manager_is_reached_with_the_rolled_token_and_asked_what_is_left() {
    let cluster = Cluster::with_flavour("plain");
    let mut master = Master::start(&cluster);
    let whole_node = profile(4096, sleeper());
    let (kept, orphan) = (master.worker(&whole_node), master.worker(&whole_node));
    master.ask(&whole_node, 1);
    let unused = master.grant();

    let seen = cluster.read("rm/log").len();
    wait_until("the key to roll", || {
        assert_eq!(master.update(|batch| batch), BatchOutcome::Applied);
        let log = cluster.read("rm/log").split_off(seen);
        log.split_once("Rolling master-key for amrm-tokens").is_some_and(|(_, after)| {
            after.contains("AMRMTokenSecretManager: Activating next master key")
        })
    });
    cluster.control(&["kill", "rm"]);
    cluster.control(&["kill", orphan.host().as_str()]);
    cluster.control(&["configure", "accel"]);
    cluster.control(&["start", "rm"]);
    assert_eq!(master.update(|batch| batch), BatchOutcome::RegistrationLost);
    master.register();

    master.yarn.submit(Time::ZERO, Request::List(ListId::new(1)));
    let mut client = cluster.client();
    wait_for("the live nodes", || {
        client.nodes().ok().filter(|nodes| nodes.len() == HOSTS.len() - 1)
    });
    let listed = master.expect("the list", |event| match event {
        Event::Listed(_, containers) => Some(containers.clone()),
        _ => None,
    });
    assert_eq!(listed, [kept.container().clone()]);
    let result = master.launch(&whole_node, &unused);
    assert!(
        matches!(&result, LaunchResult::Refused(exit) if exit.cause() == ExitCause::Aborted),
        "{result:?}"
    );
}

#[test]
fn a_launch_waits_for_a_node_that_is_restarting() {
    let cluster = Cluster::take();
    let (mut master, worker) = (Master::start(&cluster), profile(128, sleeper()));
    master.ask(&worker, 1);
    let grant = master.grant();
    cluster.control(&["kill", grant.host().as_str()]);
    master.yarn.launch(Time::ZERO, Launch::new(WorkerId::new(1, 1), worker, grant.clone()));
    cluster.control(&["start", grant.host().as_str()]);
    // With no heartbeat the master cannot hear that the manager has taken the container back.
    let result = wait_for("the launch", || {
        master.take(|event| match event {
            Event::Launched(_, result) => Some(result.clone()),
            _ => None,
        })
    });
    assert_eq!(result, LaunchResult::Accepted);
}
