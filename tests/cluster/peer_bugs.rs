//! Bugs that were reported against other schedulers, each with the right outcome.

use std::time::Duration;

use wharfinger::cluster::*;
use wharfinger::share::QueueSpec;
use wharfinger::{Bytes, ProfileId, Time};

use crate::scenario::*;

/// Kueue issue 3779.
#[test]
fn a_queue_that_borrows_does_not_evict_a_smaller_borrower() {
    let queues = [queue("a", 150), queue("b", 150), queue("c", 0)];
    let mut cluster = Scenario::prompt(preempting(queues), &[300]);
    cluster.submit_to("a", job(5, 50));
    cluster.submit_to("c", job(1, 50));
    cluster.submit_to("a", job(1, 50));
    assert_eq!(cluster.warned(), []);
    cluster.stays_quiet();
}

/// Kueue issue 6774.
#[test]
fn two_queues_settle_at_every_weight() {
    for weight in [0, 1, 10_000_000, u32::MAX] {
        for (guarantee, ends) in [(0, [8, 0]), (4, [4, 4])] {
            let queues = ["a", "b"].map(|name| queue(name, guarantee).with_weight(weight));
            let mut cluster = Scenario::prompt(preempting(queues), &[8]);
            cluster.submit_to("a", job(8, 1));
            cluster.submit_to("b", job(8, 1));
            cluster.wait(GRACE);
            assert_eq!([cluster.used("a"), cluster.used("b")], ends);
            cluster.stays_quiet();
        }
    }
}

/// Kueue issue 6577.
#[test]
fn the_least_borrowing_from_a_large_pool_is_reclaimed() {
    let queues = [queue("a", 1_000_000), queue("b", 1_000_000)];
    let mut cluster = Scenario::prompt(preempting(queues), &[2_000_000]);
    cluster.submit_to("a", job(1, 1_000_000));
    let least = ExecutorSpec::new(cores(0).with_millicores(1)).with_limit(1);
    let least = cluster.submit_to("a", JobSpec::new("least", least));
    let lender = cluster.submit_to("b", job(1, 1_000_000));
    cluster.wait(GRACE);
    assert_eq!((cluster.killed(), cluster.held(lender)), (vec![least], 1));
}

/// Kueue issue 7101.
#[test]
fn of_several_waiting_gangs_the_first_within_the_guarantee_reclaims() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 4), queue("b", 4)]), &[8]);
    for _ in 0..4 {
        cluster.submit_to("a", gang(2, 1));
    }
    let gangs = [6, 5, 4, 3].map(|count| cluster.submit_to("b", gang(count, 1)));
    cluster.wait(GRACE);
    assert_eq!(gangs.map(|it| cluster.held(it)), [0, 0, 4, 0]);
    assert_eq!(cluster.master.metrics().evictions(), 2);
    cluster.stays_quiet();
}

/// Kueue issue 7101, with the larger gangs long overdue when the one that may reclaim arrives.
#[test]
fn an_overdue_gang_that_would_borrow_does_not_keep_its_queue_from_reclaiming() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 4), queue("b", 4)]), &[8]);
    for _ in 0..4 {
        cluster.submit_to("a", gang(2, 1));
    }
    let gangs = [6, 5, 4, 3].map(|count| {
        cluster.wait(HOUR);
        cluster.submit_to("b", gang(count, 1))
    });
    cluster.wait(GRACE);
    assert_eq!(gangs.map(|it| cluster.held(it)), [0, 0, 4, 0], "{}", cluster.why(gangs[2]));
}

/// Two victims of one taker, of which the first has stopped and waits again.
fn half_cleared() -> (Scenario, [JobId; 3]) {
    let mut cluster = Scenario::with(preempting([queue("a", 0), queue("b", 4)]), &[4]);
    let [first, second] = [(); 2].map(|()| cluster.submit_to("a", job(1, 2)));
    let taker = cluster.submit_to("b", job(1, 4));
    cluster.exits(cluster.first(first), 143);
    (cluster, [first, second, taker])
}

/// Kueue issue 14683, and YARN-5829.
#[test]
fn the_room_of_a_victim_that_stops_early_is_kept_for_the_taker() {
    let (mut cluster, [first, second, taker]) = half_cleared();
    assert_eq!(cluster.master.explain(first), Some(JobStatus::Yielding(taker)));
    cluster.wait(10);
    cluster.exits(cluster.first(second), 143);
    assert_eq!([first, second, taker].map(|it| cluster.held(it)), [0, 0, 1]);
}

/// Kueue issue 14683, and YARN-5829.
#[test]
fn the_room_kept_for_a_cancelled_taker_is_released() {
    let (mut cluster, [first, second, taker]) = half_cleared();
    cluster.finish(taker);
    assert_eq!((cluster.held(first), cluster.was_spared(second)), (1, true));
    cluster.stays_quiet();
}

/// Volcano issue 5067.
#[test]
fn nothing_is_evicted_on_a_node_that_the_taker_does_not_use() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 0), queue("b", 4)]), &[4]);
    cluster.submit_to("a", job(2, 1));
    cluster.submit_to("a", job(1, 2).with_protection(Duration::MAX));
    cluster.register(Node::new("w2", cores(4)));
    let on_w2 = cluster.submit_to("a", job(2, 2));
    let taker = cluster.submit_to("b", job(1, 4));
    cluster.wait(GRACE);
    assert_eq!((cluster.warned(), cluster.placed(taker)), (vec![on_w2; 2], "w2".into()));
}

/// KAI issue 1537.
#[test]
fn a_gang_takes_a_victim_on_each_of_many_nodes() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 0), gpu_queue("b", 20)]), &[]);
    for number in 0..20 {
        cluster.register(gpu_node(&format!("g{number}"), 1));
        cluster.submit_to("a", gpu_job(1, 1));
    }
    let taker = cluster.submit_to("b", gpu_job(20, 1).with_all_or_nothing(true));
    cluster.wait(GRACE);
    assert_eq!((cluster.kills().len(), cluster.held(taker)), (20, 20));
}

/// YUNIKORN-2795.
#[test]
fn a_parents_guarantee_gives_no_child_a_claim_on_another() {
    let queues =
        [queue("lab", 10), queue("a", 0).with_parent("lab"), queue("b", 0).with_parent("lab")];
    let mut cluster = Scenario::prompt(preempting(queues), &[4]);
    cluster.submit_to("a", job(4, 1));
    cluster.submit_to("b", job(1, 1));
    assert_eq!(cluster.warned(), []);
    cluster.stays_quiet();
}

/// YARN-11073.
#[test]
fn a_job_that_is_alone_in_the_cluster_is_never_evicted() {
    let percent = |name, percent: u64| {
        QueueSpec::new(name).with_guarantee(cores(0).with_millicores(480 * percent))
    };
    let mut cluster = Scenario::prompt(preempting([percent("a", 1), percent("b", 99)]), &[48]);
    let alone = cluster.submit_to("a", job(60, 1));
    assert_eq!((cluster.held(alone), cluster.warned()), (48, vec![]));
    cluster.stays_quiet();
}

/// Kueue issue 11331.
#[test]
fn the_kinds_of_a_gang_are_counted_together() {
    let mut cluster = Scenario::prompt(preempting([]), &[]);
    cluster.register(Node::new("w1", cores(4).with_memory(Bytes::gib(1))));
    let other = ExecutorSpec::new(size(3, 1)).with_limit(1).with_profile(ProfileId::new(1));
    for spec in [gang(1, 3), gang(1, 3).with_required_domain("host")] {
        let both = cluster.submit(spec.with_executors(other.clone()));
        assert_eq!(cluster.launches(), 0);
        assert!(cluster.why(both).starts_with("can never fit"), "{}", cluster.why(both));
    }
}

/// From the release notes of Slurm 24.05.
#[test]
fn plans_never_overlap_however_short_the_jobs() {
    let mut cluster = Scenario::prompt(patient().with_reserve_after(secs(0)), &[4]);
    cluster.submit(batch(1, 2).with_time_limit(secs(100)));
    let brief = || batch(1, 4).with_time_limit(Duration::from_millis(1));
    let jobs = [brief(), brief(), brief()].map(|spec| cluster.submit(spec));
    let expected = jobs.map(|it| cluster.master.explain(it).unwrap().expected_start());
    assert!(expected.iter().flatten().is_sorted_by(|a, b| a < b), "{expected:?}");
    cluster.wait(101);
    let starts = cluster.master.history().skip(1).flat_map(EndedJob::started_at);
    assert_eq!(Vec::from_iter(starts), [100_000, 100_001, 100_002].map(Time::from_millis));
}
