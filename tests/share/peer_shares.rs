//! Shares and orders from the tests of other schedulers.

use crate::*;

/// From YARN's Fair Scheduler.
#[test]
fn what_a_limit_refuses_goes_to_the_others() {
    let specs = [("a", 100), ("b", 50), ("c", 11), ("d", 3)];
    let specs = specs.map(|(name, most)| queue(name, 0).with_limit(gpus(most)));
    assert_eq!(split(40, 99, specs), [13, 13, 11, 3]);
}

/// From YARN's Fair Scheduler.
#[test]
fn guarantees_that_fill_the_cluster_leave_nothing_to_borrow() {
    let specs = [queue("a", 20), queue("b", 18), queue("c", 0), queue("d", 2)];
    assert_eq!(split(40, 99, specs), [20, 18, 0, 2]);
}

/// YARN's Fair Scheduler gives 20, 5, 5, 15, as its minimum is a floor under a weighted split of
/// everything. Here guarantees come first, and the weights split the 5 that are left.
#[test]
fn weights_split_only_the_surplus() {
    let specs = [("a", 20, 4), ("b", 0, 2), ("c", 5, 2), ("d", 15, 1)];
    let specs = specs.map(|(name, guarantee, weight)| queue(name, guarantee).with_weight(weight));
    assert_eq!(split(45, 99, specs), [22, 1, 6, 16]);
}

/// From KAI.
#[test]
fn the_surplus_goes_by_weight() {
    assert_eq!(split(8, 6, [queue("a", 2), queue("b", 2).with_weight(3)]), [3, 5]);
}

/// From KAI.
#[test]
fn a_limit_holds_though_the_cluster_has_room() {
    assert_eq!(split(12, 6, [queue("a", 2).with_limit(gpus(5)), queue("b", 2)]), [5, 6]);
}

/// KAI gives 2, 4, as its second queue has a higher priority. Queues have none here: one that
/// borrows nothing is next at any weight above 0, and a weight of 0 puts a queue last.
#[test]
fn only_a_weight_of_zero_puts_a_queue_behind_the_others() {
    assert_eq!(split(6, 6, [queue("a", 2).with_weight(100), queue("b", 2)]), [3, 3]);
    assert_eq!(split(6, 6, [queue("a", 2).with_weight(0), queue("b", 2)]), [2, 4]);
}

/// From Kueue, which writes this share as 200.
#[test]
fn the_resource_that_is_borrowed_most_sets_the_share() {
    let both = |cores, count| gpus(count).with_cores(cores);
    let specs = [("a", both(2, 5)), ("b", both(8, 5))];
    let mut queues =
        Queues::new(specs.map(|(name, it)| queue(name, 0).with_guarantee(it))).unwrap();
    queues.set_capacity(&both(10, 10));
    queues.acquire("a", &both(3, 7)).unwrap();
    let metrics = queues.metrics_of("a").unwrap();
    assert!((metrics.borrowed() - 0.2).abs() < 1e-9 && (metrics.share() - 0.7).abs() < 1e-9);
}

/// YuniKorn gives d, c, a, b, as d has the highest priority. Queues have none here, and of the two
/// equals c was served longer ago.
#[test]
fn the_emptiest_guarantee_is_served_first() {
    let rows = [("a", 300, 500), ("b", 200, 300), ("c", 100, 200), ("d", 100, 200)];
    let mut queues = cluster(1200, rows.map(|(name, _, guarantee)| queue(name, guarantee)));
    for (name, used, _) in rows {
        queues.acquire(name, &gpus(used)).unwrap();
    }
    assert_eq!(serve(&mut queues, 4, &rows.map(|(name, ..)| (name, 1))), ["c", "d", "a", "b"]);
}

/// Spark's pools give stages 0, 3, 3, 1, 4, 2, 2, 4: past their minimum they compare all that they
/// run, and break ties by name. Here only what is borrowed counts, and equals take turns.
#[test]
fn queues_past_their_guarantees_take_turns() {
    let mut queues = cluster(8, [queue("a", 2), queue("b", 3)]);
    let (mut a, mut b) = ([0, 1, 2, 2].into_iter(), [3, 3, 4, 4].into_iter());
    let served = serve(&mut queues, 8, &[("a", 4), ("b", 4)]);
    let stages = served.into_iter().flat_map(|pool| if pool == "a" { a.next() } else { b.next() });
    assert_eq!(Vec::from_iter(stages), [0, 3, 3, 1, 4, 2, 4, 2]);
}
