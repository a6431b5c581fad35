use wharfinger::cluster::*;
use wharfinger::{ErrorKind, ProfileId, Resources, Time};

use crate::scenario::*;

fn times_told_it_cannot_fit(cluster: &Scenario, job: JobId) -> usize {
    cluster.told(job).filter(|update| matches!(update, JobUpdate::CannotFit { .. })).count()
}

#[test]
fn jobs_are_served_by_priority_and_then_by_arrival() {
    let mut cluster = Scenario::new(&[]);
    let [first, second, urgent] =
        [0, 0, 5].map(|priority| cluster.submit(job(1, 1).with_priority(priority)));
    assert_eq!(cluster.master.explain(first), Some(JobStatus::NoNodes));
    cluster.register(Node::new("w1", cores(1)));
    for next in [urgent, first, second] {
        assert_eq!((cluster.master.jobs()[0].0, cluster.placed(next)), (next, "w1".into()));
        cluster.finish(next);
    }
}

#[test]
fn a_job_whose_cap_leaves_less_than_an_executor_is_satisfied() {
    let mut cluster = Scenario::new(&[64]);
    let job = cluster.submit(job(u32::MAX, 4).with_max_cores(10));
    assert_eq!(
        (cluster.live(job).len(), cluster.master.explain(job)),
        (2, Some(JobStatus::Satisfied))
    );
}

#[test]
fn a_removed_job_is_never_launched_and_takes_no_worker_with_it() {
    let mut cluster = Scenario::new(&[]);
    cluster.register(Node::new("1-2", cores(1)));
    let (running, waiting) = (cluster.submit(job(1, 1)), cluster.submit(job(1, 1)));
    assert_eq!(waiting.to_string(), "1-2");
    cluster.finish(waiting);
    cluster.finish(running);
    assert_eq!(
        (cluster.launches(), cluster.free_cores("1-2"), cluster.master.jobs().len()),
        (1, 1, 0)
    );
}

#[test]
fn identical_workers_each_count_towards_an_all_or_nothing_job() {
    let mut cluster = Scenario::new(&[8, 8]);
    let elastic = ExecutorSpec::new(cores(1)).with_elastic_cores(true);
    let job =
        cluster.submit(JobSpec::new("job", elastic).with_max_cores(24).with_all_or_nothing(true));
    assert_eq!(cluster.launches(), 0);
    cluster.register(Node::new("w3", cores(8)));
    assert_eq!((cluster.placed(job), cluster.free_cores("w1")), ("w1 w2 w3".into(), 0));
}

#[test]
fn an_all_or_nothing_job_holds_nothing_until_it_starts_and_is_then_repaired_singly() {
    let mut cluster = Scenario::new(&[1, 1, 1]);
    let (small, large) = (cluster.submit(job(1, 1)), cluster.submit(gang(3, 1)));
    assert_eq!(cluster.why(large), "busy: room for 2 of 3; nodes: 1 short of cores");
    cluster.finish(small);
    cluster.disconnect("w1");
    cluster.disconnect("w2");
    cluster.register(Node::new("w4", cores(1)));
    assert_eq!(cluster.placed(large), "w3 w4");
}

#[test]
fn a_stream_of_small_jobs_backfills_but_cannot_starve_a_large_one() {
    for large in [gang(4, 1), job(1, 4)] {
        let mut cluster = Scenario::new(&[4]);
        let mut small = std::collections::VecDeque::from([cluster.submit(job(1, 1))]);
        let large = cluster.submit(large);
        while cluster.live(large).is_empty() {
            cluster.wait(10);
            small.push_back(cluster.submit(job(1, 1)));
            let backfilled = !cluster.live(small[1]).is_empty();
            assert_eq!(backfilled, cluster.now < Time::from_secs(60));
            if !backfilled {
                assert_eq!(cluster.master.explain(small[1]), Some(JobStatus::Yielding(large)));
            }
            cluster.finish(small.pop_front().unwrap());
        }
        assert_eq!(cluster.now, Time::from_secs(60));
    }
}

#[test]
fn a_reservation_spares_other_workers_and_higher_priorities_and_ends_with_its_job() {
    let mut cluster = Scenario::new(&[1, 4]);
    let (_running, large) = (cluster.submit(job(1, 1)), cluster.submit(job(1, 4)));
    cluster.wait(60);
    let (small, urgent) = (cluster.submit(job(2, 1)), cluster.submit(job(1, 1).with_priority(1)));
    assert_eq!([cluster.placed(small), cluster.placed(urgent)], ["w1", "w2"]);
    cluster.finish(large);
    assert_eq!(cluster.placed(small), "w1 w2");
}

#[test]
fn a_job_that_has_all_it_could_ever_get_keeps_nobody_back() {
    let mut cluster = Scenario::new(&[5]);
    cluster.submit(job(100, 2));
    cluster.wait(600);
    let small = cluster.submit(job(1, 1));
    assert_eq!(cluster.placed(small), "w1");
}

#[test]
fn a_running_job_with_no_bound_keeps_nobody_back() {
    let mut cluster = Scenario::new(&[8]);
    cluster.submit(job(1, 1));
    cluster.submit(JobSpec::new("greedy", ExecutorSpec::new(cores(4))));
    cluster.wait(600);
    let small = cluster.submit(job(1, 1));
    assert_eq!(cluster.placed(small), "w1");
}

#[test]
fn a_job_that_can_never_fit_is_told_once_blocks_nobody_and_starts_if_the_cluster_grows() {
    let mut cluster = Scenario::new(&[4]);
    let (wide, many) = (cluster.submit(job(1, 8)), cluster.submit(gang(4, 4)));
    cluster.register(Node::new("w2", cores(4)));
    cluster.wait(600);
    let small = cluster.submit(job(1, 1));
    assert_eq!([wide, many, small].map(|job| times_told_it_cannot_fit(&cluster, job)), [1, 1, 0]);
    assert_eq!(cluster.why(many), "can never fit: idle nodes would have room for 2 of 4");
    assert_eq!(cluster.live(small).len(), 1);
    cluster.register(Node::new("w3", cores(8)));
    assert_eq!(cluster.placed(wide), "w3");
}

#[test]
fn a_job_is_told_when_the_last_worker_that_could_serve_it_goes() {
    let mut cluster = Scenario::new(&[1, 8]);
    let (running, waiting) = (cluster.submit(job(1, 8)), cluster.submit(job(1, 8)));
    cluster.disconnect("w2");
    assert_eq!([running, waiting].map(|job| times_told_it_cannot_fit(&cluster, job)), [1, 1]);
}

#[test]
fn kinds_that_fit_alone_but_not_together_do_not_hold_the_cluster() {
    let mut cluster = Scenario::new(&[4]);
    let earlier = cluster.submit(job(1, 1));
    let second_kind = ExecutorSpec::new(cores(3)).with_limit(1).with_profile(ProfileId::new(1));
    let pair = cluster.submit(gang(1, 3).with_executors(second_kind));
    cluster.wait(600);
    let later = cluster.submit(job(1, 1));
    cluster.finish(earlier);
    assert_eq!((times_told_it_cannot_fit(&cluster, pair), cluster.placed(later)), (1, "w1".into()));
}

#[test]
fn the_history_is_bounded_and_ids_are_not_reused() {
    let mut cluster = Scenario::with(patient().with_history(2), &[1]);
    let jobs = [(); 5].map(|()| {
        let job = cluster.submit(job(1, 1));
        cluster.finish(job);
        cluster.finish(job);
        job
    });
    assert!(jobs.is_sorted_by(|earlier, later| earlier < later));
    assert!(cluster.master.history().map(EndedJob::id).eq(jobs[3..].iter().copied()));
    assert_eq!(
        (cluster.master.explain(jobs[0]), cluster.why(jobs[4])),
        (None, "ended because it was removed".into())
    );
}

#[test]
fn a_job_that_contradicts_itself_is_refused() {
    let unbounded = || JobSpec::new("job", ExecutorSpec::new(cores(1)));
    let bad = [
        JobSpec::new("", ExecutorSpec::new(cores(1))),
        JobSpec::new("job", ExecutorSpec::new(Resources::new())),
        JobSpec::new("job", ExecutorSpec::new(ClaimRequest::new(cores(1)).with_label(""))),
        job(1, 4).with_max_cores(3),
        unbounded().with_all_or_nothing(true),
        unbounded().with_executors(ExecutorSpec::new(cores(2))),
    ];
    let mut master = JobMaster::default();
    for spec in bad {
        assert_eq!(master.submit(Time::ZERO, spec).unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(master.poll_timeout(), None);
}

#[test]
fn a_limit_of_u32_max_costs_only_what_fits() {
    let mut cluster = Scenario::new(&[2]);
    let (all, some) = (cluster.submit(gang(u32::MAX, 1)), cluster.submit(job(u32::MAX, 1)));
    assert_eq!((times_told_it_cannot_fit(&cluster, all), cluster.live(some).len()), (1, 2));
}

/// It would take hours if each event looked at every job.
#[test]
fn a_long_queue_is_built_and_served_without_rescanning_it() {
    let (mut master, now) = (JobMaster::default(), Time::ZERO);
    master.register_node(now, Node::new("w1", cores(1))).unwrap();
    let launched = |master: &mut JobMaster| {
        std::iter::from_fn(|| master.poll_action(now)).fold(None, |last, action| match action {
            JobAction::Launch(executor) => Some(executor.id()),
            _ => last,
        })
    };
    let mut running = None;
    for priority in 0..20_000 {
        master.submit(now, job(1, 1).with_priority(priority)).unwrap();
        running = launched(&mut master).or(running);
    }
    let mut served = 0;
    while let Some(executor) = running {
        master.remove_job(now, executor.job());
        master.executor_exited(now, executor, wharfinger::Exit::from_code(0));
        (running, served) = (launched(&mut master), served + 1);
    }
    assert_eq!(served, 20_000);
}
