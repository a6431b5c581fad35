use wharfinger::cluster::*;
use wharfinger::{ErrorKind, Time};

use crate::scenario::*;

#[test]
fn a_repeated_registration_is_harmless_and_a_conflicting_one_is_refused() {
    let mut cluster = Scenario::new(&[4]);
    let job = cluster.submit(job(9, 2));
    cluster.register(Node::new("w1", cores(4)));
    let other = Node::new("w1", cores(4)).with_host("elsewhere");
    let refused = cluster.act(|master, now| master.register_node(now, other));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((cluster.placed(job), cluster.launches()), ("w1 w1".into(), 2));
}

#[test]
fn the_executor_of_a_lost_worker_moves_with_no_further_event() {
    let mut cluster = Scenario::new(&[1, 1]);
    let job = cluster.submit(job(1, 1));
    cluster.disconnect("w2");
    cluster.disconnect("w2");
    assert_eq!(
        (cluster.placed(job), cluster.losses(job)),
        ("w1".into(), vec!["lost its node".into()])
    );
    assert_eq!(cluster.failures(job), 0);
}

#[test]
fn a_silent_worker_is_lost_like_one_that_disconnects() {
    let mut cluster = Scenario::with(JobMasterConfig::new(), &[1, 1]);
    let job = cluster.submit(job(1, 1));
    cluster.wait(59);
    cluster.act(|master, now| master.heartbeat(now, "w1")).unwrap();
    assert_eq!(cluster.placed(job), "w2");
    cluster.wait(1);
    assert_eq!(
        (cluster.placed(job), cluster.losses(job)),
        ("w1".into(), vec!["lost its node".into()])
    );
    assert!(cluster.log.contains(&JobAction::Disconnect("w2".into())));
    let late = cluster.act(|master, now| master.heartbeat(now, "w2"));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Unknown);
}

#[test]
fn a_draining_worker_gets_nothing_new_and_is_emptied_after_its_grace() {
    let mut cluster = Scenario::new(&[2, 8]);
    let early = cluster.submit(job(1, 1));
    let executor = cluster.first(early);
    for grace in [30, 90] {
        cluster.act(|master, now| master.drain_node(now, "w2", secs(grace))).unwrap();
    }
    let Some(JobUpdate::Draining { executor: warned, until, .. }) = cluster.told(early).last()
    else {
        panic!("no warning")
    };
    assert_eq!((*warned, *until), (executor, Time::from_secs(30)));
    let late = cluster.submit(job(1, 1));
    assert_eq!([cluster.placed(early), cluster.placed(late)], ["w2", "w1"]);

    cluster.wait(30);
    assert_eq!((cluster.kills(), cluster.placed(early)), (vec![executor], "w1".into()));
    cluster.exits(executor, 143);
    assert_eq!(
        (cluster.losses(early), cluster.failures(early)),
        (vec!["was preempted (code 143)".into()], 0)
    );
}

#[test]
fn a_workers_report_kills_what_it_lacks_and_what_is_unknown() {
    let mut cluster = Scenario::new(&[3]);
    let job = cluster.submit(job(2, 1));
    let (kept, lacking) = (cluster.first(job), cluster.live(job)[1].id());
    let unknown = "0-1/0-1".parse().unwrap();
    cluster.starts = false;
    for _ in 0..2 {
        cluster.report("w1", &[kept, kept]);
    }
    assert_eq!((cluster.kills(), cluster.launches()), (vec![lacking; 2], 3));
    assert_eq!(cluster.free_cores("w1"), 0);
    cluster.exits(lacking, 143);
    assert!(matches!(&cluster.losses(job)[..], [loss] if loss.starts_with("vanished")));
    assert_eq!(cluster.free_cores("w1"), 1);
    cluster.report("w1", &[kept, unknown]);
    assert_eq!(cluster.kills(), [lacking, lacking, unknown]);
}

#[test]
fn a_launch_is_withdrawn_if_its_worker_goes_before_it_is_polled() {
    let mut cluster = Scenario::new(&[1]);
    let job = cluster.master.submit(cluster.now, job(1, 1)).unwrap();
    let added = cluster.master.poll_action(cluster.now);
    assert!(matches!(added, Some(JobAction::Tell(_, JobUpdate::Added(_)))));
    cluster.disconnect("w1");
    assert_eq!((cluster.launches(), cluster.losses(job).len()), (0, 1));
}

#[test]
fn executors_that_nobody_has_heard_of_end_without_a_message() {
    let mut cluster = Scenario::new(&[3]);
    let job = cluster.master.submit(cluster.now, job(3, 1)).unwrap();
    cluster.master.poll_action(cluster.now).unwrap();
    cluster.act(|master, now| master.drain_node(now, "w1", secs(30))).unwrap();
    assert_eq!((cluster.log.len(), cluster.losses(job)), (1, vec!["was preempted".into()]));
    assert_eq!(cluster.free_cores("w1"), 3);
}

#[test]
fn a_clock_that_runs_backwards_shortens_no_timeout() {
    let mut master = JobMaster::default();
    master.register_node(Time::from_secs(100), Node::new("w1", cores(1))).unwrap();
    master.heartbeat(Time::ZERO, "w1").unwrap();
    assert_eq!(
        (master.poll_action(Time::ZERO), master.poll_timeout()),
        (None, Some(Time::from_secs(160)))
    );
}
