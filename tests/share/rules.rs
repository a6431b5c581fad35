//! Trees, dominant shares, reclaiming, and bad or extreme input.

use wharfinger::share::Limit;
use wharfinger::{Bytes, ErrorKind};

use crate::*;

/// The example of the paper on dominant resource fairness, by Ghodsi and others.
#[test]
fn queues_that_want_different_resources_get_equal_dominant_shares() {
    let size = |cores, gib| Resources::new().with_cores(cores).with_memory(Bytes::gib(gib));
    let mut queues = Queues::new([queue("a", 0), queue("b", 0)]).unwrap();
    queues.set_capacity(&size(9, 18));
    let (a, b) = (size(1, 4), size(3, 1));
    for _ in 0..5 {
        let next = queues.next([("a", &a), ("b", &b)]).unwrap().unwrap();
        queues.acquire(next, if next == "a" { &a } else { &b }).unwrap();
    }
    let used = ["a", "b"].map(|name| queues.metrics_of(name).unwrap().used().clone());
    assert_eq!(used, [size(3, 12), size(6, 2)]);
}

fn lab() -> [QueueSpec; 4] {
    let under_lab = |name| queue(name, 2).with_parent("lab");
    [queue("lab", 0), under_lab("a"), under_lab("b"), queue("c", 4)]
}

#[test]
fn a_parent_gets_no_more_for_having_more_children() {
    let mut queues = cluster(12, lab());
    serve(&mut queues, 12, &[("a", 99), ("b", 99), ("c", 99)]);
    let used = ["a", "b", "c"].map(|name| queues.metrics_of(name).unwrap().used().named("gpu"));
    assert_eq!(used, [3, 3, 6]);
}

#[test]
fn an_unused_guarantee_goes_to_a_sibling_first() {
    let mut queues = cluster(8, lab());
    let served = serve(&mut queues, 8, &[("a", 99), ("c", 99)]);
    assert_eq!(served.iter().filter(|&&name| name == "a").count(), 4);
    let one = gpus(1);
    assert!(queues.may_reclaim(("b", &one), ("a", &one)).unwrap());
    assert!(!queues.may_reclaim(("b", &one), ("c", &one)).unwrap());
    assert!(!queues.may_reclaim(("c", &one), ("a", &one)).unwrap());
    assert!(!queues.may_reclaim(("b", &gpus(3)), ("a", &one)).unwrap());
}

#[test]
fn one_borrowed_unit_of_the_largest_cluster_counts() {
    let half = u64::MAX / 2;
    let specs = ["a", "b"].map(|name| queue(name, 0).with_weight(u32::MAX));
    let (mut queues, one) = (cluster(u64::MAX, specs), gpus(1));
    queues.acquire("a", &gpus(half + 1)).unwrap();
    queues.acquire("b", &gpus(half)).unwrap();
    assert_eq!(queues.next([("a", &one), ("b", &one)]).unwrap(), Some("b"));
}

#[test]
fn a_limit_of_zero_refuses_that_resource_alone() {
    let mut queues = cluster(8, [queue("a", 0).with_limit(Limit::new().with_named("gpu", 0))]);
    assert_eq!(queues.next([("a", &gpus(1))]).unwrap(), None);
    assert_eq!(queues.acquire("a", &gpus(1)).unwrap_err().kind(), ErrorKind::Conflict);
    queues.acquire("a", &Resources::new().with_cores(1)).unwrap();
}

#[test]
fn an_unsound_tree_is_refused_with_the_queues_name() {
    let under = |name, parent| queue(name, 2).with_parent(parent);
    for specs in [
        vec![queue("x", 0), queue("x", 0)],
        vec![under("a", "x")],
        vec![under("x", "x")],
        vec![under("x", "y"), under("y", "x")],
        vec![queue("x", 2).with_limit(gpus(1))],
        vec![queue("x", 0).with_limit(gpus(3)), under("a", "x"), under("b", "x")],
    ] {
        let error = Queues::new(specs).unwrap_err().to_string();
        assert!(error.contains("`x`"), "{error}");
    }
}

#[test]
fn a_refused_change_changes_nothing() {
    let mut queues = cluster(8, lab());
    queues.acquire("a", &gpus(3)).unwrap();
    let before = queues.metrics();
    queues.release("a", &gpus(4)).unwrap_err();
    queues.acquire("lab", &gpus(1)).unwrap_err();
    queues.acquire("unknown", &gpus(1)).unwrap_err();
    queues.reconfigure([queue("c", 4)]).unwrap_err();
    assert_eq!(queues.metrics(), before);
}

#[test]
fn a_queue_takes_what_it_holds_and_wants_to_a_new_parent() {
    let mut queues = cluster(8, lab());
    queues.acquire("a", &gpus(3)).unwrap();
    queues.set_demand("a", &gpus(5)).unwrap();
    let parent = queue("new", 0).with_limit(gpus(1));
    queues.reconfigure([parent, queue("a", 0).with_parent("new")]).unwrap();
    let metrics = queues.metrics_of("new").unwrap();
    assert_eq!((metrics.used(), metrics.demand()), (&gpus(3), &gpus(5)));
    assert_eq!(queues.next([("a", &gpus(1))]).unwrap(), None);
}
