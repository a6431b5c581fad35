//! Choices of victims from the tests of other schedulers.

use wharfinger::ProfileId;

use crate::scenario::*;

/// From YuniKorn.
#[test]
fn a_guarantee_takes_back_no_more_than_it_needs() {
    let mut cluster = Scenario::prompt(preempting([queue("a", 5), queue("b", 5)]), &[5, 5]);
    let a = cluster.submit_to("a", job(2, 5));
    let b = cluster.submit_to("b", job(1, 5));
    cluster.wait(GRACE);
    assert_eq!((cluster.killed(), cluster.held(b)), (vec![a], 1));
    cluster.stays_quiet();
}

/// YuniKorn evicts nothing, as the victims total less than the ask. One is enough to make it fit.
#[test]
fn room_under_a_parents_limit_is_reclaimed_too() {
    let lab = queue("lab", 0).with_limit(cores(8));
    let queues = [lab, queue("a", 0).with_parent("lab"), queue("b", 5).with_parent("lab")];
    let mut cluster = Scenario::prompt(preempting(queues), &[20]);
    let a = cluster.submit_to("a", job(2, 2));
    let b = cluster.submit_to("b", job(1, 5));
    assert_eq!(cluster.held(b), 0);
    cluster.wait(GRACE);
    assert_eq!((cluster.killed(), cluster.held(b), cluster.used("lab")), (vec![a], 1, 7));
    cluster.stays_quiet();
}

/// From YuniKorn.
#[test]
fn a_child_reclaims_from_its_sibling_though_their_parent_borrows() {
    let queues =
        [queue("lab", 2), queue("a", 0).with_parent("lab"), queue("b", 1).with_parent("lab")];
    let mut cluster = Scenario::prompt(preempting(queues), &[3, 3]);
    let a = cluster.submit_to("a", job(6, 1));
    let b = cluster.submit_to("b", job(1, 1));
    cluster.wait(GRACE);
    assert_eq!((cluster.killed(), cluster.held(b)), (vec![a], 1));
}

/// From Kueue.
#[test]
fn the_lowest_priority_is_spared_if_another_victim_is_enough() {
    let mut cluster = Scenario::prompt(preempting([]), &[6]);
    let [_, middle, _] = [(1, -1), (2, 0), (3, 1)]
        .map(|(size, priority)| cluster.submit(job(1, size).with_priority(priority)));
    let taker = cluster.submit(job(1, 2).with_priority(1));
    cluster.wait(GRACE);
    assert_eq!((cluster.killed(), cluster.held(taker)), (vec![middle], 1));
    cluster.wait(HOUR);
    assert_eq!(cluster.killed(), [middle]);
}

/// From Kueue.
#[test]
fn nothing_is_evicted_if_the_lower_priorities_are_too_few() {
    let mut cluster = Scenario::prompt(preempting([]), &[6]);
    for (size, priority) in [(3, -1), (3, 0), (4, 0)] {
        cluster.submit(job(1, size).with_priority(priority));
    }
    assert_eq!(cluster.warned(), []);
    cluster.stays_quiet();
}

fn three_teams() -> Scenario {
    Scenario::prompt(preempting(["a", "b", "c"].map(|name| queue(name, 3))), &[9])
}

/// From Kueue's fair sharing.
#[test]
fn only_a_queue_that_borrows_gives() {
    let mut cluster = three_teams();
    let [_, b, _] =
        [("a", 3), ("b", 5), ("c", 1)].map(|(to, count)| cluster.submit_to(to, job(count, 1)));
    cluster.submit_to("c", job(1, 1));
    cluster.wait(GRACE);
    assert_eq!((cluster.killed(), cluster.used("c")), (vec![b], 2));
}

/// From Kueue's fair sharing.
#[test]
fn nothing_is_evicted_to_move_an_imbalance() {
    let mut cluster = three_teams();
    cluster.submit_to("a", job(3, 1));
    cluster.submit_to("b", job(5, 1));
    cluster.submit_to("a", job(1, 2));
    assert_eq!(cluster.warned(), []);
    cluster.stays_quiet();
}

/// From Kueue's fair sharing.
#[test]
fn one_large_job_does_not_block_a_reclaim() {
    let mut cluster = three_teams();
    let b = cluster.submit_to("b", job(1, 9));
    let a = cluster.submit_to("a", job(1, 2));
    cluster.wait(GRACE);
    assert_eq!((cluster.killed(), cluster.held(a)), (vec![b], 1));
    cluster.stays_quiet();
}

/// What each queue of a full cluster holds in the end, from its guarantee, use and further demand.
fn settled<const N: usize>(rows: [(&str, u32, u32, u32); N]) -> [u64; N] {
    let config = preempting(rows.map(|(name, guarantee, ..)| queue(name, guarantee)));
    let mut cluster = Scenario::prompt(config, &[10; 10]);
    let jobs = rows.map(|(name, _, used, _)| cluster.submit_to(name, job(used, 1)));
    cluster.act(|master, now| {
        for (job, (.., used, more)) in jobs.into_iter().zip(rows) {
            master.set_executor_limit(now, job, ProfileId::DEFAULT, used + more).unwrap();
        }
    });
    cluster.wait(GRACE);
    cluster.stays_quiet();
    rows.map(|(name, ..)| cluster.used(name))
}

/// YARN's Capacity Scheduler takes all 10 from the first queue, as it splits the surplus in
/// proportion to the guarantees. Here it goes by weight, and both queues borrow 20.
#[test]
fn equal_borrowers_give_equally() {
    let rows = [("a", 10, 30, 20), ("b", 40, 60, 5), ("c", 20, 10, 20), ("d", 30, 0, 0)];
    assert_eq!(settled(rows), [25, 55, 20, 0]);
}

/// From YARN's Capacity Scheduler.
#[test]
fn one_borrower_does_not_evict_another() {
    assert_eq!(settled([("a", 40, 55, 10), ("b", 40, 45, 10), ("c", 20, 0, 0)]), [55, 45, 0]);
}

/// Tez takes 10 of the 100 and 1 of the 5 in a round, as it cannot tell what the room will go to.
/// Here each victim has a taker that fits, so there is nothing to damp.
#[test]
fn all_the_victims_that_are_needed_are_warned_at_once() {
    for count in [100, 5] {
        let mut cluster = Scenario::prompt(preempting([]), &[10; 12]);
        cluster.submit(job(120, 1));
        let taker = cluster.submit(job(count, 1).with_priority(1));
        assert_eq!(cluster.warned().len(), count as usize);
        cluster.wait(GRACE);
        assert_eq!([cluster.kills().len(), cluster.held(taker)], [count as usize; 2]);
    }
}
