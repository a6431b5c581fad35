//! Jobs in queues: shares, limits, order, and changes while they run.

use wharfinger::cluster::*;
use wharfinger::device::{DeviceRequest, Share};
use wharfinger::share::{Limit, Order, QueueSpec};
use wharfinger::{ErrorKind, ProfileId};

use crate::scenario::*;

fn teams(queues: impl IntoIterator<Item = QueueSpec>, workers: &[u32]) -> Scenario {
    Scenario::prompt(patient().with_queues(queues), workers)
}

fn elastic() -> JobSpec {
    JobSpec::new("elastic", ExecutorSpec::new(cores(1)).with_elastic_cores(true))
}

#[test]
fn guarantees_come_first_and_the_surplus_goes_by_weight() {
    for spec in [job(99, 1), elastic()] {
        let mut cluster = teams([queue("a", 6), queue("b", 2).with_weight(3)], &[]);
        cluster.submit_to("a", spec.clone());
        cluster.submit_to("b", spec);
        cluster.act(|master, now| {
            for number in 0..8 {
                master.register_node(now, Node::new(format!("w{number}"), cores(2))).unwrap();
            }
        });
        assert!(cluster.used("a") >= 6 && cluster.used("b") >= 2);
        assert_eq!([cluster.used("a"), cluster.used("b")], [8, 8]);
    }
}

#[test]
fn without_preemption_a_guarantee_waits_for_the_next_free_room() {
    let mut cluster = teams([queue("a", 0), queue("b", 2)], &[4]);
    let borrower = cluster.submit_to("a", job(9, 1).with_priority(9));
    let owner = cluster.submit_to("b", job(2, 1));
    cluster.stays_quiet();
    assert!(cluster.why(owner).starts_with("waiting in queue `b` within its guarantee"));
    cluster.act(|master, now| master.kill_executor(now, master.executors(borrower)[0].0.id()));
    assert_eq!(cluster.held(owner), 1);
}

#[test]
fn equal_queues_take_turns_at_one_seat() {
    let mut cluster = teams([queue("a", 0), queue("b", 0)], &[1]);
    let jobs = ["a", "a", "a", "b", "b"].map(|to| cluster.run(batch(1, 1).with_queue(to), 10));
    cluster.wait(50);
    assert_eq!(jobs.map(|it| cluster.started(it).unwrap()), [0, 20, 40, 10, 30]);
}

#[test]
fn no_kind_of_job_passes_a_limit() {
    let two_kinds =
        job(2, 1).with_executors(ExecutorSpec::new(cores(1)).with_profile(ProfileId::new(1)));
    let elastic_gang = elastic().with_max_cores(8).with_all_or_nothing(true);
    for (spec, used) in
        [(job(9, 2), 4), (elastic(), 5), (two_kinds, 5), (gang(6, 1), 0), (elastic_gang, 0)]
    {
        let queues = [queue("lab", 0).with_limit(cores(5)), queue("a", 0).with_parent("lab")];
        let mut cluster = teams(queues, &[4, 4, 4]);
        let job = cluster.submit_to("a", spec);
        assert_eq!(cluster.used("lab"), used);
        assert!(cluster.why(job).contains("queue `lab`"), "{}", cluster.why(job));
    }
}

#[test]
fn shares_of_a_gpu_count_exactly_against_a_limit() {
    let mut cluster = teams([queue("a", 0).with_limit(Limit::new().with_named("gpu", 1))], &[]);
    cluster.register(gpu_node("g1", 4));
    let third = DeviceRequest::shared("gpu", Share::new(1, 3).unwrap());
    let third = ExecutorSpec::new(ClaimRequest::new(cores(1)).with_devices(third));
    let job = cluster.submit_to("a", JobSpec::new("thirds", third));
    assert_eq!(
        (cluster.held(job), cluster.why(job)),
        (3, "queue `a` is at its limit of gpu".into())
    );
}

#[test]
fn a_job_that_waits_for_its_limit_keeps_no_room_from_other_queues() {
    let mut cluster = teams([queue("a", 0).with_limit(cores(4)), queue("b", 0)], &[8]);
    cluster.submit_to("a", job(1, 2));
    cluster.submit_to("a", gang(4, 1));
    cluster.submit_to("a", gang(8, 1));
    cluster.wait(HOUR);
    let other = cluster.submit_to("b", gang(6, 1));
    assert_eq!(cluster.held(other), 6);
}

#[test]
fn small_jobs_do_not_keep_a_large_one_from_their_queues_limit() {
    let mut cluster = teams([queue("a", 0).with_limit(cores(4))], &[64]);
    let small = || batch(1, 1).with_queue("a");
    cluster.run(small(), 100);
    let large = cluster.submit_to("a", batch(4, 1));
    for _ in 0..20 {
        cluster.wait(50);
        cluster.run(small(), 100);
    }
    assert_eq!(cluster.started(large), Some(150));
}

#[test]
fn a_new_limit_kills_nothing_and_a_raised_one_is_used_at_once() {
    let limited = |most| patient().with_queues([queue("a", 0).with_limit(cores(most))]);
    let mut cluster = Scenario::prompt(limited(4), &[8]);
    let job = cluster.submit_to("a", job(8, 1));
    cluster.reconfigure(limited(2));
    assert_eq!(cluster.held(job), 4);
    cluster.reconfigure(limited(6));
    assert_eq!((cluster.held(job), cluster.kills()), (6, vec![]));
}

#[test]
fn a_queue_with_work_in_it_cannot_go_or_get_children() {
    let mut cluster = teams([queue("a", 0)], &[]);
    let job = cluster.submit_to("a", job(1, 1));
    for queues in [vec![], vec![queue("a", 0), queue("b", 0).with_parent("a")]] {
        let refused = cluster.master.reconfigure(cluster.now, patient().with_queues(queues));
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
    }
    cluster.finish(job);
    cluster.reconfigure(patient());
}

#[test]
fn a_job_takes_its_executors_to_another_queue_if_the_limit_allows() {
    let limited = |name, most| queue(name, 0).with_limit(cores(most));
    let mut cluster = teams([limited("a", 2), limited("b", 4), limited("c", 1)], &[8]);
    let job = cluster.submit_to("a", job(8, 1));
    for refused in ["c", "unknown"] {
        cluster.act(|master, now| master.set_queue(now, job, refused)).unwrap_err();
    }
    cluster.act(|master, now| master.set_queue(now, job, "b")).unwrap();
    assert_eq!((["a", "b", "c"].map(|it| cluster.used(it)), cluster.kills()), ([0, 4, 0], vec![]));
}

#[test]
fn a_raised_priority_moves_a_waiting_job_ahead() {
    let mut cluster = teams([], &[1]);
    let jobs = [(); 3].map(|()| cluster.run(batch(1, 1), HOUR));
    cluster.wait(600);
    cluster.act(|master, now| master.set_priority(now, jobs[2], i32::MAX)).unwrap();
    cluster.wait(2 * HOUR);
    assert_eq!(jobs.map(|it| cluster.started(it).unwrap()), [0, 2 * HOUR, HOUR]);
}

fn shortest_first() -> JobMasterConfig {
    patient().with_queues([queue("default", 0).with_order(Order::Shortest)])
}

#[test]
fn the_least_expected_work_goes_first_within_a_priority() {
    let mut cluster = Scenario::prompt(shortest_first(), &[1]);
    let jobs = [(100, 0), (900, 0), (200, 0), (800, 1)].map(|(limit, priority)| {
        cluster.run(batch(1, 1).with_time_limit(secs(limit)).with_priority(priority), 90)
    });
    cluster.wait(HOUR);
    assert_eq!(jobs.map(|it| cluster.started(it).unwrap()), [0, 270, 180, 90]);
}

#[test]
fn a_stream_of_short_jobs_does_not_starve_a_long_one() {
    let mut cluster = Scenario::prompt(shortest_first().with_starving_after(secs(HOUR)), &[2]);
    let short = || batch(1, 1).with_time_limit(secs(200));
    cluster.run(short(), 150);
    let long = cluster.submit(batch(2, 1).with_time_limit(secs(99 * HOUR)));
    for _ in 0..100 {
        cluster.wait(50);
        cluster.run(short(), 150);
    }
    assert!(
        cluster.started(long).is_some_and(|at| at <= HOUR + 300),
        "{:?}",
        cluster.started(long)
    );
}

#[test]
fn a_queue_of_weight_zero_does_not_starve() {
    let config = patient().with_queues([queue("a", 0), queue("b", 0).with_weight(0)]);
    let mut cluster = Scenario::prompt(config.with_starving_after(secs(HOUR)), &[1]);
    cluster.run(batch(1, 1).with_queue("a"), 100);
    let last = cluster.submit_to("b", batch(1, 1));
    for _ in 0..100 {
        cluster.run(batch(1, 1).with_queue("a"), 100);
        cluster.wait(90);
    }
    assert!(
        cluster.started(last).is_some_and(|at| at <= HOUR + 300),
        "{:?}",
        cluster.started(last)
    );
}

#[test]
fn the_metrics_have_each_queues_use_share_and_demand() {
    let mut cluster = teams([queue("lab", 0), queue("a", 2).with_parent("lab")], &[8]);
    cluster.submit_to("a", job(2, 2));
    cluster.submit_to("a", gang(3, 2));
    let metrics = cluster.master.metrics();
    assert_eq!((metrics.running(), metrics.waiting()), (1, 1));
    for queue in ["a", "lab"].map(|name| metrics.queue(name).unwrap()) {
        assert_eq!(
            [queue.guarantee(), queue.used(), queue.demand()],
            [&cores(2), &cores(4), &cores(6)]
        );
        assert_eq!((queue.share(), queue.borrowed()), (0.5, 0.25));
    }
}
