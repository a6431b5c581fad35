//! Jobs that run to completion, and gangs with ranks.

use std::time::Duration;

use wharfinger::cluster::*;
use wharfinger::{ProfileId, Time};

use crate::scenario::*;

fn cluster(workers: &[u32]) -> Scenario {
    Scenario::prompt(preempting([]), workers)
}

fn launched_ranks(cluster: &Scenario) -> Vec<u32> {
    let ranks = cluster.log.iter().filter_map(|action| match action {
        JobAction::Launch(executor) => executor.rank(),
        _ => None,
    });
    ranks.collect()
}

#[test]
fn a_batch_job_runs_each_rank_once_and_succeeds() {
    let mut cluster = cluster(&[2]);
    let job = cluster.run(job(5, 1).with_batch(true), 100);
    cluster.wait(300);
    assert_eq!(
        (cluster.ended(job), launched_ranks(&cluster)),
        (Some(JobEnd::Succeeded), vec![0, 1, 2, 3, 4])
    );
}

#[test]
fn a_batch_job_fails_once_its_retries_are_spent() {
    let mut cluster = cluster(&[2, 2]);
    let job = cluster.submit(batch(2, 1).with_retries(1));
    cluster.exits(cluster.first(job), 1);
    cluster.wait(60);
    assert_eq!(cluster.ranks(job), [0, 1]);
    cluster.exits(cluster.first(job), 1);
    assert_eq!((cluster.ended(job), cluster.held(job)), (Some(JobEnd::Failed), 0));
}

#[test]
fn a_batch_job_gets_all_its_retries() {
    let mut cluster = cluster(&[1; 30]);
    let job = cluster.submit(batch(1, 1).with_retries(20));
    for failures in 0..20 {
        assert_eq!(cluster.held(job), 1, "after {failures} failures: {}", cluster.why(job));
        cluster.exits(cluster.first(job), 1);
        cluster.wait(60);
    }
    assert_eq!(cluster.held(job), 1);
}

#[test]
fn a_lost_node_spends_no_retry_and_a_repeated_success_counts_once() {
    let mut cluster = cluster(&[1, 1, 1]);
    let job = cluster.submit(batch(2, 1));
    let [done, lost] = <[Executor; 2]>::try_from(cluster.live(job)).unwrap();
    cluster.exits(done.id(), 0);
    cluster.exits(done.id(), 0);
    cluster.disconnect(lost.node().as_str());
    assert_eq!((cluster.ended(job), cluster.ranks(job)), (None, vec![lost.rank().unwrap()]));
}

#[test]
fn a_time_limit_counts_from_the_start_and_through_a_restart() {
    let mut cluster = cluster(&[1]);
    cluster.run(batch(1, 1), HOUR);
    let job = cluster.submit(batch(1, 1).with_time_limit(secs(100)));
    cluster.wait(HOUR + 40);
    let mut cluster = cluster.restarted(patient());
    cluster.wait(59);
    assert_eq!(cluster.ended(job), None);
    cluster.wait(1);
    assert_eq!((cluster.ended(job), cluster.free_cores("w1")), (Some(JobEnd::TimedOut), 1));
}

#[test]
fn a_gang_that_loses_a_member_restarts_whole_once_the_others_have_stopped() {
    let mut cluster = Scenario::new(&[1, 1, 1, 1]);
    let job = cluster.submit(batch(3, 1).with_restart_whole(true));
    let node = cluster.live(job)[0].node().to_string();
    cluster.disconnect(&node);
    assert_eq!((cluster.held(job), cluster.master.explain(job)), (0, Some(JobStatus::Restarting)));
    cluster.kills().into_iter().for_each(|executor| cluster.exits(executor, 143));
    assert_eq!(cluster.ranks(job), [0, 1, 2]);
}

#[test]
fn members_that_fail_together_spend_one_retry_of_a_gang_that_restarts_whole() {
    let mut cluster = Scenario::new(&[4, 4]);
    let job = cluster.submit(batch(4, 1).with_restart_whole(true).with_retries(1));
    cluster.live(job).iter().for_each(|executor| cluster.exits(executor.id(), 1));
    cluster.wait(60);
    assert_eq!(cluster.ranks(job), [0, 1, 2, 3], "{}", cluster.why(job));
}

#[test]
fn a_gang_that_is_evicted_when_partly_done_still_succeeds() {
    let mut cluster = cluster(&[3]);
    let job = cluster.run(batch(3, 1), HOUR);
    cluster.exits(cluster.first(job), 0);
    cluster.run(batch(3, 1).with_priority(1), 100);
    cluster.wait(2 * HOUR);
    assert_eq!(cluster.ended(job), Some(JobEnd::Succeeded));
}

#[test]
fn a_gang_that_exactly_fills_unequal_nodes_starts() {
    let kind = |id, each, count| {
        ExecutorSpec::new(cores(each)).with_profile(ProfileId::new(id)).with_limit(count)
    };
    for (small, large) in [(0, 1), (1, 0)] {
        for placement in [PlacementKind::Spread, PlacementKind::Pack] {
            let mut cluster = Scenario::with(patient().with_placement(placement), &[8, 16, 16]);
            let spec = JobSpec::new("sweep", kind(small, 8, 1)).with_executors(kind(large, 16, 2));
            let job = cluster.submit(spec.with_all_or_nothing(true));
            assert_eq!(
                (cluster.placed(job), cluster.ranks(job)),
                ("w1 w2 w3".into(), vec![0, 1, 2])
            );
        }
    }
}

#[test]
fn a_gang_whose_kinds_must_be_mixed_on_each_node_starts() {
    let mut cluster = cluster(&[7, 7]);
    let small = ExecutorSpec::new(cores(2)).with_profile(ProfileId::new(1)).with_limit(4);
    let job = cluster.submit(gang(2, 3).with_executors(small));
    assert_eq!(cluster.held(job), 6, "{}", cluster.why(job));
}

#[test]
fn the_history_has_a_jobs_times_and_result() {
    let mut cluster = cluster(&[1]);
    cluster.run(batch(1, 1), 100);
    cluster.wait(10);
    let job = cluster.run(batch(1, 1), 500);
    cluster.wait(190);
    cluster.run(batch(1, 1).with_priority(1), 70);
    cluster.wait(HOUR);
    let ended = cluster.master.history().find(|it| it.id() == job).unwrap();
    let times = [ended.submitted_at(), ended.started_at().unwrap(), ended.ended_at()];
    assert_eq!(times, [10, 100, 800].map(Time::from_secs));
    assert_eq!((ended.waited(), ended.ran(), ended.evictions()), (secs(160), secs(630), 1));
    assert_eq!((ended.end(), ended.queue()), (JobEnd::Succeeded, "default"));
}

#[test]
fn a_batch_job_with_nothing_left_to_do_ends() {
    let mut cluster = cluster(&[1]);
    let cut = cluster.submit(job(5, 1).with_batch(true));
    cluster.exits(cluster.first(cut), 0);
    cluster.act(|master, now| master.set_executor_limit(now, cut, ProfileId::DEFAULT, 2)).unwrap();
    cluster.exits(cluster.first(cut), 0);
    assert_eq!(cluster.ended(cut), Some(JobEnd::Succeeded));
    if let Ok(empty) = cluster.act(|master, now| master.submit(now, batch(0, 1))) {
        assert_eq!(cluster.ended(empty), Some(JobEnd::Succeeded), "{}", cluster.why(empty));
    }
}

#[test]
fn a_spec_that_contradicts_itself_is_refused() {
    let mut master = JobMaster::default();
    for spec in [
        JobSpec::new("job", ExecutorSpec::new(cores(1))).with_batch(true),
        job(1, 1).with_retries(1),
        job(1, 1).with_restart_whole(true),
        job(1, 1).with_time_limit(Duration::ZERO),
        job(1, 1).with_queue("unknown"),
        job(1, 1).with_user(""),
    ] {
        master.victims_for(Time::ZERO, &spec).unwrap_err();
        master.submit(Time::ZERO, spec).unwrap_err();
    }
    assert_eq!(master.jobs(), []);
}

#[test]
fn the_largest_counts_and_times_do_no_harm() {
    let mut cluster = cluster(&[4]);
    cluster.submit(batch(1, 2).with_time_limit(secs(u64::MAX)).with_retries(u32::MAX));
    for spec in [batch(u32::MAX, 1), batch(u32::MAX, u32::MAX), job(u32::MAX, 1).with_batch(true)] {
        let spec = spec.with_priority(1).with_user("ada").with_time_limit(secs(u64::MAX));
        if let Ok(job) = cluster.act(|master, now| master.submit(now, spec)) {
            cluster.wait(HOUR);
            cluster.why(job);
        }
    }
    assert_eq!(cluster.used("default"), 4);
    cluster.now = Time::MAX;
    while cluster.master.poll_action(cluster.now).is_some() {}
    cluster.master.audit().unwrap();
}
