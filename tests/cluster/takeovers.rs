//! What happens between a victim's warning and its taker's start.

use wharfinger::ProfileId;
use wharfinger::cluster::*;

use crate::scenario::*;

fn lender() -> JobMasterConfig {
    preempting([queue("a", 0), queue("b", 4)])
}

/// A victim and its taker on one node of 4 cores, 10 s into the grace.
fn under_way() -> (Scenario, JobId, JobId) {
    let mut cluster = Scenario::prompt(lender(), &[4]);
    let victim = cluster.submit_to("a", job(4, 1));
    let taker = cluster.submit_to("b", gang(2, 2));
    cluster.wait(10);
    (cluster, victim, taker)
}

#[test]
fn victims_are_spared_if_their_taker_is_removed_or_loses_its_claim() {
    let changes: [fn(&mut Scenario, JobId); 4] = [
        |cluster, taker| cluster.finish(taker),
        |cluster, taker| cluster.act(|master, now| master.set_queue(now, taker, "a")).unwrap(),
        |cluster, _| cluster.reconfigure(lender().with_preemption(PreemptionConfig::new())),
        |cluster, _| cluster.reconfigure(preempting([queue("a", 4), queue("b", 0)])),
    ];
    for change in changes {
        let (mut cluster, victim, taker) = under_way();
        change(&mut cluster, taker);
        assert!(cluster.was_spared(victim));
        cluster.stays_quiet();
    }
}

#[test]
fn victims_are_spared_if_room_appears_elsewhere() {
    let (mut cluster, victim, taker) = under_way();
    cluster.register(Node::new("w2", cores(4)));
    assert_eq!((cluster.placed(taker), cluster.was_spared(victim)), ("w2 w2".into(), true));
    cluster.stays_quiet();
}

#[test]
fn a_taker_that_wants_less_evicts_less() {
    let mut cluster = Scenario::prompt(lender(), &[4]);
    cluster.submit_to("a", job(4, 1));
    let taker = cluster.submit_to("b", job(4, 1));
    cluster
        .act(|master, now| master.set_executor_limit(now, taker, ProfileId::DEFAULT, 1))
        .unwrap();
    cluster.wait(HOUR);
    assert_eq!((cluster.kills().len(), cluster.held(taker)), (1, 1));
}

#[test]
fn no_more_is_evicted_while_victims_are_slow_to_stop() {
    let mut cluster = Scenario::with(lender(), &[4, 4]);
    cluster.submit_to("a", job(8, 1));
    let taker = cluster.submit_to("b", job(2, 1));
    cluster.wait(GRACE + 50);
    cluster.submit_to("a", job(1, 1));
    assert_eq!((cluster.warned().len(), cluster.held(taker)), (2, 0));
    cluster.wait(HOUR);
    assert_eq!((cluster.warned().len(), cluster.held(taker)), (2, 2));
}

#[test]
fn two_takers_do_not_count_on_the_same_room_or_guarantee() {
    let mut cluster = Scenario::prompt(lender(), &[8]);
    cluster.submit_to("a", job(8, 1));
    let takers = [(); 3].map(|()| cluster.submit_to("b", job(1, 2)));
    cluster.wait(GRACE);
    assert_eq!((takers.map(|it| cluster.held(it)), cluster.kills().len()), ([1, 1, 0], 4));
}

#[test]
fn a_taker_whose_node_goes_or_drains_looks_for_other_victims() {
    for is_drained in [false, true] {
        let mut cluster = Scenario::prompt(lender(), &[4, 4]);
        let jobs = [(); 2].map(|()| cluster.submit_to("a", job(1, 4)));
        let taker = cluster.submit_to("b", job(1, 4));
        let node = cluster.placed(cluster.warned()[0]);
        match is_drained {
            true => cluster.act(|master, now| master.drain_node(now, &*node, secs(HOUR))).unwrap(),
            false => cluster.disconnect(&node),
        }
        cluster.wait(GRACE);
        assert_eq!((cluster.warned(), cluster.held(taker)), (jobs.to_vec(), 1));
        assert_eq!(cluster.kills().len(), 1);
    }
}

#[test]
fn a_node_that_registers_again_does_not_put_an_eviction_off() {
    let (mut cluster, _, taker) = under_way();
    cluster.register(Node::new("w1", cores(4)));
    cluster.wait(HOUR);
    assert_eq!(cluster.started(taker), Some(GRACE));
}

#[test]
fn a_warned_victim_that_changes_its_queue_is_counted_once() {
    let (mut cluster, victim, _) = under_way();
    cluster.act(|master, now| master.set_queue(now, victim, "default")).unwrap();
    assert_eq!([cluster.used("a"), cluster.used("default")], [0, 4]);
}

#[test]
fn a_victim_does_not_put_its_eviction_off_by_changing_its_priority() {
    let (mut cluster, victim, taker) = under_way();
    for priority in 1..100 {
        cluster.act(|master, now| master.set_priority(now, victim, priority)).unwrap();
        cluster.wait(10);
    }
    assert_eq!(cluster.started(taker), Some(GRACE));
}

#[test]
fn a_change_to_another_queue_does_not_put_an_eviction_off() {
    let (mut cluster, _, taker) = under_way();
    cluster.reconfigure(preempting([queue("a", 0), queue("b", 4), queue("new", 0)]));
    cluster.wait(HOUR);
    assert_eq!(cluster.started(taker), Some(GRACE));
}

#[test]
fn a_restart_keeps_the_grace_that_is_left_and_the_takers_room() {
    let (mut cluster, victim, taker) = under_way();
    cluster.exits(cluster.first(victim), 143);
    let mut cluster = cluster.restarted(lender());
    assert_eq!(cluster.held(victim), 3);
    cluster.wait(GRACE);
    assert_eq!((cluster.started(taker), cluster.kills().len()), (Some(GRACE - 10), 3));
    cluster.stays_quiet();
}

#[test]
fn a_restart_between_the_kill_and_its_confirmation_evicts_no_more() {
    let mut cluster = Scenario::with(lender(), &[4, 4]);
    let victim = cluster.submit_to("a", job(8, 1));
    let taker = cluster.submit_to("b", job(1, 2));
    cluster.wait(GRACE);
    let mut cluster = cluster.restarted(lender());
    cluster.wait(HOUR);
    assert_eq!((cluster.warned(), cluster.held(victim), cluster.held(taker)), (vec![], 6, 1));
    assert_eq!(cluster.failures(victim), 0);
}

#[test]
fn a_restart_with_preemption_off_spares_the_victims() {
    let (cluster, victim, _) = under_way();
    let mut cluster = cluster.restarted(lender().with_preemption(PreemptionConfig::new()));
    cluster.wait(HOUR);
    assert_eq!((cluster.kills(), cluster.was_spared(victim)), (vec![], true));
}

#[test]
fn a_driver_that_attaches_hears_of_the_warnings_that_it_missed() {
    let (mut cluster, victim, _) = under_way();
    cluster.log.clear();
    cluster.act(|master, now| master.attach_driver(now, victim)).unwrap();
    assert_eq!(cluster.warned(), [victim; 4]);
}
