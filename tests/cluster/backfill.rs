//! Reservations, and the work that runs in their gaps.

use wharfinger::Time;
use wharfinger::cluster::*;

use crate::scenario::*;

fn limited(count: u32, each: u32, limit: u64) -> JobSpec {
    batch(count, each).with_time_limit(secs(limit))
}

/// A node of 4 cores with 2 free, reserved for a job that can start after an hour. It is 60 s in.
fn reserved() -> (Scenario, JobId) {
    let mut cluster = Scenario::prompt(patient(), &[4]);
    cluster.submit(limited(1, 2, HOUR));
    let large = cluster.submit(batch(1, 4));
    cluster.wait(60);
    cluster.settle();
    (cluster, large)
}

#[test]
fn one_waiting_job_does_not_close_the_whole_cluster() {
    let mut cluster = Scenario::new(&[]);
    (0..100).for_each(|number| cluster.register(gpu_node(&format!("g{number}"), 8)));
    cluster.submit(gpu_job(100, 1));
    let large = cluster.submit(gpu_job(1, 8));
    cluster.wait(600);
    let small = cluster.submit(gpu_job(700, 1));
    assert_eq!((cluster.held(large), cluster.held(small)), (0, 99 * 7));
}

#[test]
fn only_work_that_ends_in_time_uses_a_reserved_node() {
    let (mut cluster, large) = reserved();
    let jobs = [batch(1, 1), limited(1, 1, HOUR - 59), limited(1, 1, HOUR - 60)];
    let jobs = jobs.map(|spec| cluster.submit(spec));
    assert_eq!(jobs.map(|it| cluster.held(it)), [0, 0, 1]);
    assert_eq!(cluster.master.explain(jobs[0]), Some(JobStatus::Yielding(large)));
    cluster.wait(HOUR);
    assert_eq!(cluster.started(large), Some(HOUR));
}

#[test]
fn a_reservation_names_its_start_and_its_nodes() {
    let (mut cluster, large) = reserved();
    assert_eq!(
        cluster.master.explain(large).unwrap().expected_start(),
        Some(Time::from_secs(HOUR))
    );
    assert!(cluster.why(large).ends_with("on reserved w1"), "{}", cluster.why(large));
}

#[test]
fn the_node_that_is_free_soonest_is_reserved() {
    let mut cluster = Scenario::prompt(patient(), &[4, 4, 4]);
    let jobs = [3, 1, 2].map(|hours| cluster.submit(limited(1, 3, hours * HOUR)));
    let (soonest, large) = (cluster.placed(jobs[1]), cluster.submit(batch(1, 4)));
    cluster.wait(60);
    let endless = cluster.submit(job(3, 1));
    assert!(cluster.held(endless) == 2 && !cluster.placed(endless).contains(&soonest));
    cluster.wait(HOUR);
    assert_eq!(cluster.started(large), Some(HOUR));
}

#[test]
fn what_a_reservation_leaves_over_on_its_node_is_used() {
    let mut cluster = Scenario::prompt(patient(), &[8]);
    cluster.submit(limited(1, 4, HOUR));
    let large = cluster.submit(batch(1, 6));
    cluster.wait(60);
    let endless = [(); 3].map(|()| cluster.submit(job(1, 1)));
    assert_eq!(endless.map(|it| cluster.held(it)), [1, 1, 0]);
    cluster.wait(HOUR);
    assert_eq!(cluster.started(large), Some(HOUR));
}

#[test]
fn a_job_of_many_waves_does_not_delay_a_reservation() {
    let (mut cluster, large) = reserved();
    cluster.run(job(50, 1).with_batch(true).with_time_limit(secs(1000)), 999);
    cluster.wait(2 * HOUR);
    assert_eq!(cluster.started(large), Some(HOUR));
}

#[test]
fn a_reservation_ends_with_its_job_and_outlasts_a_restart() {
    let (mut cluster, large) = reserved();
    let endless = cluster.submit(job(1, 1));
    let mut cluster = cluster.restarted(patient());
    let start = cluster.master.explain(large).unwrap().expected_start();
    assert_eq!((cluster.held(endless), start), (0, Some(Time::from_secs(HOUR - 60))));
    cluster.finish(large);
    assert_eq!(cluster.held(endless), 1);
}

#[test]
fn a_higher_priority_is_not_bound_by_a_reservation() {
    let (mut cluster, _) = reserved();
    let urgent = cluster.submit(job(1, 1).with_priority(1));
    assert_eq!(cluster.held(urgent), 1);
}

#[test]
fn a_users_finished_jobs_give_the_expected_start_and_kill_nothing() {
    let mut cluster = Scenario::prompt(patient(), &[4]);
    let hers = || batch(1, 2).with_user("ada");
    cluster.run(hers(), 600);
    cluster.run(hers(), 600);
    cluster.wait(600);
    let slow = cluster.submit(hers());
    let large = cluster.submit(batch(1, 4));
    cluster.wait(60);
    assert_eq!(
        cluster.master.explain(large).unwrap().expected_start(),
        Some(Time::from_secs(1200))
    );
    cluster.wait(HOUR);
    cluster.settle();
    assert!(cluster.master.explain(large).unwrap().expected_start() > Some(cluster.now));
    cluster.wait(9 * HOUR);
    assert_eq!((cluster.held(slow), cluster.started(large)), (1, None));
}

#[test]
fn a_stream_of_small_jobs_with_no_limits_does_not_starve_a_gang() {
    for queue_of_gang in ["a", "b"] {
        let config = patient().with_queues([queue("a", 0), queue("b", 0)]);
        let mut cluster = Scenario::prompt(config, &[2, 2]);
        cluster.run(batch(1, 1).with_queue("a"), 300);
        let large = cluster.submit_to(queue_of_gang, batch(2, 2));
        for _ in 0..50 {
            cluster.wait(100);
            cluster.run(batch(1, 1).with_queue("a"), 300);
        }
        assert_eq!(cluster.started(large), Some(300));
    }
}

#[test]
fn a_job_that_waits_for_endless_work_does_not_starve_those_behind_it() {
    let mut cluster = Scenario::prompt(patient().with_starving_after(secs(HOUR)), &[4]);
    cluster.submit(job(1, 1));
    cluster.submit(gang(4, 1));
    cluster.wait(60);
    let small = cluster.submit(job(1, 1));
    cluster.wait(3 * HOUR);
    assert_eq!(cluster.held(small), 1);
}

#[test]
fn two_jobs_that_wait_for_endless_work_do_not_starve_those_behind_them() {
    let mut cluster = Scenario::prompt(patient().with_starving_after(secs(HOUR)), &[4]);
    cluster.submit(job(1, 1));
    for _ in 0..2 {
        cluster.submit(gang(4, 1));
        cluster.wait(600);
    }
    let small = cluster.submit(job(1, 1));
    cluster.wait(1000 * HOUR);
    assert_eq!(cluster.held(small), 1, "{}", cluster.why(small));
}

#[test]
fn a_job_that_can_never_fit_reserves_nothing() {
    let mut cluster = Scenario::prompt(patient(), &[4, 4]);
    cluster.submit(gang(9, 1));
    cluster.submit(gang(5, 1).with_required_domain("host"));
    cluster.wait(HOUR);
    let small = cluster.submit(job(8, 1));
    assert_eq!(cluster.held(small), 8);
}
