//! The cluster's books under any order of requests and faults.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wharfinger::message::{
    FinalReport, FinalStatus, Grant, Launch, NodeState, Request, Stop, StopReason, View,
};
use wharfinger::transport::ContainerStage;
use wharfinger::{Exit, ProfileId, Resources, WorkerId};

use crate::support::*;

const CORES: u32 = 3;

fn act(app: &mut App, view: View, serial: u64, (what, pick): (u8, u8)) -> Heard {
    let (cluster, pick) = (app.cluster.clone(), usize::from(pick));
    let (now, host) = (cluster.now(), cluster.hosts().swap_remove(pick % 4));
    let held = cluster.containers(app.id());
    let target = held.get(pick % held.len().max(1)).map_or(0.into(), |it| it.id().clone());
    match (what, view) {
        (0..=2, View::Ask) => {
            let count = pick as u32 % 7;
            return app.ask(&[(host.as_str(), count), ("rack1", count), ("*", count)]);
        }
        (0..=2, View::Create) => return app.send(Request::Create(order(serial))),
        (0..=2, _) => return app.send(Request::Revive),
        (3..=4, View::Ask) => return app.launch(&Grant::new(target, ProfileId::DEFAULT, host)),
        (5, View::Ask) => return app.release(&target),
        (5, _) => return app.send(Request::Delete(Stop::new(target, StopReason::Requested))),
        (6, _) => drop(cluster.end_container(now, app.id(), target, Exit::from_code(1))),
        (7, _) => drop(cluster.preempt(now, app.id(), target, SECOND)),
        (8, _) => cluster.kill_node(now, host).unwrap(),
        (9, _) => cluster.drain_node(now, host, Some(SECOND)).unwrap(),
        (10..=11, _) => cluster.resume_node(now, host).unwrap(),
        (12, _) => cluster.restart_manager(now),
        (13, _) => return app.register(),
        (14, _) => {
            *app = App::with(&cluster, cluster.next_attempt(now, app.id()).unwrap());
            return std::mem::take(&mut app.welcome);
        }
        _ => cluster.step(now + SECOND),
    }
    app.beat()
}

fn audit(apps: &[App], view: View) {
    let cluster = &apps[0].cluster;
    let held: Vec<_> = apps.iter().flat_map(|app| cluster.containers(app.id())).collect();
    for host in cluster.hosts() {
        let used = held.iter().filter(|record| record.host() == Some(&host)).count() as u32;
        match cluster.node_state(&host).unwrap() {
            NodeState::Usable => assert_eq!(cluster.free(&host), size(CORES - used)),
            NodeState::Lost => assert_eq!(used, 0),
            _ => assert!(used <= CORES),
        }
        let waits = held.iter().any(|record| record.stage() == ContainerStage::Pending);
        let idle = cluster.free(&host) != Resources::new();
        assert!(!(view == View::Create && waits && idle), "a worker waits beside free room");
    }
    assert!(cluster.poll_timeout().is_none_or(|timeout| timeout > cluster.now()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn capacity_is_exact_and_comes_back(
        view in prop::sample::select(&[View::Ask, View::Create, View::Offer]),
        steps in prop::collection::vec((0..2usize, (0..18u8, any::<u8>())), 0..120),
    ) {
        let cluster = cluster(view, CORES).with_launch_delay(SECOND).with_stop_delay(SECOND);
        let mut apps = [App::on(&cluster), App::on(&cluster)];
        let (mut serials, mut granted) = (1.., BTreeSet::new());
        for (who, step) in steps {
            let heard = act(&mut apps[who], view, serials.next().unwrap(), step);
            for offer in heard.offers() {
                let worker = WorkerId::new(1, serials.next().unwrap());
                let grant = Grant::new(worker, ProfileId::DEFAULT, offer.host());
                let launches = vec![Launch::new(worker, profile(size(1)), grant)];
                apps[who].send(Request::accept(offer.id().clone(), launches));
            }
            for grant in heard.grants().iter().filter(|_| view == View::Ask) {
                prop_assert!(granted.insert(grant.container().clone()));
            }
            audit(&apps, view);
        }

        cluster.hosts().iter().for_each(|host| cluster.resume_node(cluster.now(), host).unwrap());
        if view == View::Ask {
            // Whatever came before, rows that may go anywhere do not wait beside free room.
            apps[0].wait(10 * SECOND);
            let wanting = apps.iter().any(|app| app.table().contains('*'));
            let idle = cluster.hosts().iter().any(|host| cluster.free(host) != Resources::new());
            prop_assert!(!(wanting && idle));
        }
        for app in &mut apps {
            app.send(Request::Finish(FinalReport::new(FinalStatus::Succeeded, "")));
        }
        while cluster.advance([]).is_some() {}
        prop_assert!(cluster.hosts().iter().all(|host| cluster.free(host) == size(CORES)));
    }
}
