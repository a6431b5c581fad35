//! Who is evicted, and what it costs them.

use std::time::Duration;

use wharfinger::cluster::*;
use wharfinger::device::{DeviceRequest, Share};
use wharfinger::{ProfileId, Time};

use crate::scenario::*;

/// Queue `a` can only borrow, and `b` is guaranteed 4 cores.
fn lender() -> JobMasterConfig {
    preempting([queue("a", 0), queue("b", 4)])
}

#[test]
fn each_kind_of_preemption_is_off_unless_asked_for() {
    for (reclaim, by_priority) in [(false, false), (true, false), (false, true)] {
        let kinds = PreemptionConfig::new().with_reclaim(reclaim).with_by_priority(by_priority);
        let mut cluster = Scenario::prompt(lender().with_preemption(kinds), &[4]);
        cluster.submit_to("a", job(4, 1));
        let urgent = cluster.submit_to("a", job(1, 1).with_priority(1));
        let owner = cluster.submit_to("b", job(1, 1));
        cluster.wait(HOUR);
        assert_eq!((cluster.held(owner) > 0, cluster.held(urgent) > 0), (reclaim, by_priority));
    }
}

#[test]
fn a_victim_is_warned_has_its_grace_pays_nothing_and_keeps_its_place() {
    let mut cluster = Scenario::prompt(lender(), &[4]);
    let [victim, later] = [(); 2].map(|()| cluster.submit_to("a", batch(1, 4)));
    let taker = cluster.run(batch(1, 4).with_queue("b"), HOUR);
    assert_eq!(cluster.master.explain(taker), Some(JobStatus::Preempting(Time::from_secs(GRACE))));
    cluster.wait(GRACE - 1);
    assert_eq!((cluster.warned(), cluster.killed()), (vec![victim], vec![]));
    cluster.wait(1 + HOUR);
    assert_eq!((cluster.held(victim), cluster.held(later), cluster.failures(victim)), (1, 0, 0));
}

#[test]
fn a_warned_executor_that_fails_early_spends_no_retry() {
    let mut cluster = Scenario::prompt(lender(), &[4]);
    let victim = cluster.submit_to("a", batch(1, 4));
    let taker = cluster.submit_to("b", job(1, 4));
    cluster.exits(cluster.first(victim), 1);
    assert_eq!(
        (cluster.ended(victim), cluster.failures(victim), cluster.held(taker)),
        (None, 0, 1)
    );
}

#[test]
fn a_batch_job_that_finishes_in_its_grace_succeeds() {
    let mut cluster = Scenario::prompt(lender(), &[4]);
    let victim = cluster.run(batch(2, 2).with_queue("a"), 10);
    let taker = cluster.submit_to("b", job(1, 4));
    cluster.wait(10);
    assert_eq!(
        (cluster.ended(victim), cluster.started(taker)),
        (Some(JobEnd::Succeeded), Some(10))
    );
}

#[test]
fn a_gang_is_evicted_whole_and_comes_back_whole() {
    let mut cluster = Scenario::prompt(lender(), &[2, 2]);
    let victim = cluster.submit_to("a", gang(4, 1));
    let taker = cluster.submit_to("b", job(1, 1));
    cluster.wait(HOUR);
    assert_eq!((cluster.held(victim), cluster.master.metrics().evictions()), (0, 1));
    cluster.finish(taker);
    assert_eq!(cluster.ranks(victim), [0, 1, 2, 3]);
}

#[test]
fn a_warned_gang_that_stops_member_by_member_does_not_come_back_in_part() {
    let mut cluster = Scenario::prompt(lender(), &[2, 2]);
    let victim = cluster.submit_to("a", gang(4, 1));
    let taker = cluster.submit_to("b", job(1, 1));
    for executor in cluster.live(victim) {
        cluster.exits(executor.id(), 143);
    }
    cluster.wait(HOUR);
    assert_eq!((cluster.held(victim), cluster.held(taker), cluster.failures(victim)), (0, 1, 0));
}

#[test]
fn the_smallest_victim_is_taken_and_of_equals_the_newest() {
    let mut cluster = Scenario::prompt(lender(), &[8]);
    let jobs = [gang(1, 1), gang(1, 1), gang(6, 1)].map(|spec| {
        cluster.wait(10);
        cluster.submit_to("a", spec)
    });
    cluster.submit_to("b", job(1, 1));
    assert_eq!(cluster.warned(), [jobs[1]]);
}

#[test]
fn a_protected_job_is_evicted_only_when_its_time_is_up() {
    let config = lender().with_preemption(both_kinds().with_min_run_time(secs(600)));
    let own = |time| job(1, 4).with_protection(time);
    for (spec, start) in [
        (job(1, 4), Some(600 + GRACE)),
        (own(secs(HOUR)), Some(HOUR + GRACE)),
        (own(Duration::ZERO), Some(GRACE)),
        (own(Duration::MAX), None),
        (own(secs(u64::MAX)), None),
    ] {
        let mut cluster = Scenario::prompt(config.clone(), &[4]);
        cluster.submit_to("a", spec);
        let taker = cluster.submit_to("b", job(1, 4));
        cluster.wait(1000 * HOUR);
        assert_eq!(cluster.started(taker), start);
    }
}

#[test]
fn asking_what_it_would_take_names_the_victims_and_changes_nothing() {
    let mut cluster = Scenario::prompt(lender(), &[4, 4]);
    cluster.submit_to("a", job(7, 1));
    let before = cluster.master.save(cluster.now);
    let mut ask = |spec: JobSpec| {
        cluster.act(|master, now| master.victims_for(now, &spec.with_queue("b"))).unwrap()
    };
    assert_eq!((ask(job(1, 1)), ask(gang(5, 1))), (Some(vec![]), None));
    let victims = ask(gang(1, 4)).unwrap();
    assert_eq!((victims.len(), cluster.master.save(cluster.now)), (3, before));
    cluster.submit_to("b", gang(1, 4));
    cluster.wait(GRACE);
    let mut kills = cluster.kills();
    kills.sort_unstable();
    assert_eq!(kills, victims);
}

#[test]
fn a_job_with_no_bound_reclaims_only_its_guarantee() {
    for is_elastic in [false, true] {
        let mut cluster = Scenario::prompt(lender(), &[8, 8]);
        cluster.submit_to("a", job(16, 1));
        let all = ExecutorSpec::new(cores(1)).with_elastic_cores(is_elastic);
        cluster.submit_to("b", JobSpec::new("all", all));
        cluster.wait(HOUR);
        assert_eq!((cluster.used("b"), cluster.kills().len()), (4, 4), "elastic: {is_elastic}");
        cluster.stays_quiet();
    }
}

#[test]
fn an_elastic_victim_comes_back_in_what_is_left() {
    let mut cluster = Scenario::prompt(lender(), &[8]);
    let all = ExecutorSpec::new(cores(1)).with_elastic_cores(true);
    cluster.submit_to("a", JobSpec::new("all", all));
    cluster.submit_to("b", job(1, 3));
    cluster.wait(GRACE);
    assert_eq!([cluster.used("a"), cluster.used("b")], [5, 3]);
    cluster.stays_quiet();
}

#[test]
fn a_whole_gpu_is_reclaimed_from_the_shares_of_one_device() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 0), gpu_queue("b", 1)]), &[]);
    cluster.register(gpu_node("g1", 4));
    let half = DeviceRequest::shared("gpu", Share::new(1, 2).unwrap());
    let half = ExecutorSpec::new(ClaimRequest::new(cores(1)).with_devices(half));
    cluster.submit_to("a", JobSpec::new("halves", half));
    let taker = cluster.submit_to("b", gpu_job(1, 1));
    cluster.wait(GRACE);
    assert_eq!((cluster.kills().len(), cluster.held(taker)), (2, 1));
    cluster.stays_quiet();
}

#[test]
fn a_guarantee_of_gpus_reclaims_the_cores_beside_them() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 0), gpu_queue("b", 1)]), &[]);
    cluster.register(gpu_node("g1", 1));
    cluster.submit_to("a", job(8, 8));
    let taker = cluster.submit_to("b", gpu_job(1, 1));
    cluster.wait(GRACE);
    assert_eq!((cluster.kills().len(), cluster.held(taker)), (1, 1));
}

#[test]
fn work_within_its_guarantee_of_gpus_is_not_evicted_for_another_queues_borrowing() {
    let mut cluster = Scenario::prompt(preempting([gpu_queue("a", 2), gpu_queue("b", 2)]), &[]);
    cluster.register(gpu_node("g1", 4));
    cluster.submit_to("a", gpu_job(2, 1));
    cluster.submit_to("b", gpu_job(4, 1).with_priority(9));
    assert_eq!(cluster.warned(), []);
    cluster.stays_quiet();
}

#[test]
fn guarantees_that_exceed_the_cluster_cause_no_loop() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 4), queue("b", 4)]), &[6]);
    for to in ["a", "b", "a", "b"] {
        cluster.submit_to(to, gang(3, 1));
    }
    cluster.wait(GRACE);
    assert_eq!([cluster.used("a"), cluster.used("b")], [3, 3]);
    cluster.stays_quiet();
}

#[test]
fn a_team_reclaims_across_the_tree_from_the_child_that_borrows() {
    let under = |name, guarantee, parent| queue(name, guarantee).with_parent(parent);
    let queues =
        [queue("x", 0), queue("y", 0), under("a", 2, "x"), under("b", 2, "x"), under("c", 4, "y")];
    let mut cluster = Scenario::prompt(preempting(queues), &[8]);
    cluster.submit_to("a", job(6, 1));
    cluster.wait(10);
    cluster.submit_to("b", job(2, 1));
    cluster.wait(10);
    cluster.submit_to("c", job(8, 1));
    cluster.wait(GRACE);
    assert_eq!(["a", "b", "c"].map(|it| cluster.used(it)), [2, 2, 4]);
    cluster.stays_quiet();
}

#[test]
fn a_higher_priority_displaces_a_lower_one_under_their_queues_limit() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 0).with_limit(cores(4))]), &[64]);
    let low = cluster.submit_to("a", job(4, 1).with_priority(i32::MIN));
    let high = cluster.submit_to("a", gang(3, 1).with_priority(i32::MAX));
    cluster.wait(GRACE);
    assert_eq!([cluster.held(low), cluster.held(high)], [1, 3]);
    cluster.stays_quiet();
}

#[test]
fn a_job_that_was_once_reclaimed_from_still_displaces_a_lower_priority() {
    let mut cluster = Scenario::prompt(lender(), &[4]);
    let job = cluster.submit_to("a", gang(4, 1));
    let owner = cluster.run(batch(1, 4).with_queue("b"), HOUR);
    let other = cluster.submit_to("a", gang(4, 1).with_priority(1));
    cluster.wait(2 * HOUR);
    assert_eq!((cluster.ended(owner), cluster.held(other)), (Some(JobEnd::Succeeded), 4));
    cluster.act(|master, now| master.set_priority(now, job, 2)).unwrap();
    cluster.wait(HOUR);
    assert_eq!(cluster.held(job), 4, "{}", cluster.why(job));
}

#[test]
fn room_that_was_reclaimed_can_be_reclaimed_once_it_is_borrowed() {
    let queues = |b, c| preempting([queue("a", 0), queue("b", b), queue("c", c)]);
    for is_moved in [false, true] {
        let mut cluster = Scenario::prompt(queues(4, 4), &[4]);
        cluster.submit_to("a", job(1, 4));
        let first = cluster.submit_to("b", job(1, 4));
        cluster.wait(GRACE);
        match is_moved {
            true => cluster.act(|master, now| master.set_queue(now, first, "a")).unwrap(),
            false => cluster.reconfigure(queues(0, 4)),
        }
        let second = cluster.submit_to("c", job(1, 4));
        cluster.wait(GRACE);
        assert_eq!(cluster.held(second), 1);
    }
}

#[test]
fn a_queue_that_borrows_with_protected_work_gives_up_its_other_work() {
    let queues = [queue("a", 0), queue("b", 4), queue("c", 4)];
    let mut cluster = Scenario::prompt(preempting(queues), &[8]);
    let first = cluster.submit_to("a", gang(8, 1));
    cluster.submit_to("b", job(1, 4));
    cluster.wait(GRACE);
    cluster.finish(first);
    cluster.submit_to("b", job(1, 4).with_protection(Duration::MAX));
    let owner = cluster.submit_to("c", job(1, 4));
    cluster.wait(HOUR);
    assert_eq!(cluster.held(owner), 1, "b holds {} and is guaranteed 4", cluster.used("b"));
}

#[test]
fn a_gang_of_several_kinds_evicts_only_what_it_needs() {
    let mut cluster = Scenario::prompt(preempting([]), &[2, 4, 4]);
    cluster.submit(job(10, 1));
    let large = ExecutorSpec::new(cores(4)).with_limit(1).with_profile(ProfileId::new(1));
    let taker = cluster.submit(gang(1, 2).with_executors(large).with_priority(1));
    cluster.wait(GRACE);
    assert_eq!((cluster.kills().len(), cluster.held(taker)), (6, 2));
}

#[test]
fn a_guarantee_is_reclaimed_on_nodes_that_a_borrower_has_reserved() {
    let mut cluster = Scenario::prompt(lender(), &[4]);
    cluster.submit_to("a", job(3, 1));
    cluster.submit_to("a", gang(4, 1));
    for waited in [HOUR, 50 * HOUR] {
        cluster.wait(waited);
        let owner = cluster.submit_to("b", gang(2, 1));
        cluster.wait(GRACE);
        assert_eq!(cluster.held(owner), 2, "{}", cluster.why(owner));
    }
}

/// 300 nodes of 4 cores. The last has the `odd` borrower, and each other an ordinary one.
fn large_lender(ordinary: JobSpec, odd: JobSpec) -> (Scenario, JobId) {
    let mut cluster = Scenario::prompt(lender(), &[]);
    let mut fill = |nodes: std::ops::Range<u32>, spec| {
        cluster.act(|master, now| {
            for number in nodes {
                master.register_node(now, Node::new(format!("n{number:03}"), cores(4))).unwrap();
            }
        });
        cluster.submit_to("a", spec)
    };
    let odd = [fill(0..299, ordinary), fill(299..300, odd)][1];
    cluster.wait(5);
    (cluster, odd)
}

#[test]
fn in_a_large_cluster_a_lone_victim_of_lower_priority_or_far_smaller_is_still_found() {
    for (ordinary, odd) in [(job(299, 4).with_priority(1), job(1, 4)), (gang(299, 4), job(1, 4))] {
        let (mut cluster, odd) = large_lender(ordinary, odd);
        cluster.submit_to("b", job(1, 4));
        assert_eq!(cluster.warned(), [odd]);
    }
}

#[test]
fn in_a_large_cluster_free_room_anywhere_spares_a_victim() {
    let (mut cluster, _) = large_lender(job(598, 2), job(1, 2));
    let taker = cluster.submit_to("b", gang(2, 2));
    cluster.wait(HOUR);
    assert_eq!((cluster.held(taker), cluster.kills().len()), (2, 1));
}

#[test]
fn in_a_large_cluster_what_one_victim_frees_beyond_its_takers_need_spares_another() {
    let (mut cluster, _) = large_lender(job(299, 4), job(1, 4));
    let takers = [(); 2].map(|()| cluster.submit_to("b", job(1, 2)));
    cluster.wait(HOUR);
    assert_eq!((takers.map(|it| cluster.held(it)), cluster.kills().len()), ([1, 1], 1));
}

#[test]
fn in_a_large_cluster_the_one_victim_without_protection_is_found() {
    let safe = job(299, 4).with_protection(Duration::MAX);
    let (mut cluster, odd) = large_lender(safe, job(1, 4).with_priority(1));
    cluster.submit_to("b", job(1, 4));
    assert_eq!(cluster.warned(), [odd]);
}

#[test]
fn in_a_large_cluster_the_queues_that_borrow_most_give_until_they_are_level() {
    let mut cluster = Scenario::prompt(
        preempting([queue("a", 0), queue("b", 0), queue("c", 0), queue("owner", 400)]),
        &[4; 300],
    );
    let borrowers = [("a", 120), ("b", 110), ("c", 70)]
        .map(|(queue, size)| cluster.submit_to(queue, job(size, 4)));
    cluster.wait(5);
    let taker = cluster.submit_to("owner", job(30, 4));
    cluster.wait(HOUR);
    assert_eq!(
        (borrowers.map(|it| cluster.held(it)), cluster.held(taker), cluster.kills().len()),
        ([100, 100, 70], 30, 30)
    );
}

#[test]
fn in_a_large_cluster_a_job_that_was_evicted_is_not_the_next_victim() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 0), queue("b", 8)]), &[4; 300]);
    let borrowers = [(); 2].map(|()| cluster.submit_to("a", job(150, 4)));
    for _ in 0..2 {
        cluster.wait(5);
        cluster.submit_to("b", job(1, 4));
        cluster.wait(HOUR);
    }
    assert_eq!(borrowers.map(|it| cluster.held(it)), [149, 149]);
}
