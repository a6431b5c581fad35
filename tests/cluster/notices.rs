//! What the job master tells whoever wants to know.

use wharfinger::Time;
use wharfinger::cluster::{JobMaster, JobNotice, Node};
use wharfinger::share::QueueSpec;

use crate::scenario::*;

fn read(master: &mut JobMaster) -> Vec<JobNotice> {
    let notices = Vec::from_iter(std::iter::from_fn(|| master.poll_notice()));
    #[cfg(feature = "serde")]
    {
        let (json, bytes) = (serde_json::to_string(&notices), postcard::to_allocvec(&notices));
        assert_eq!(serde_json::from_str::<Vec<JobNotice>>(&json.unwrap()).unwrap(), notices);
        assert_eq!(postcard::from_bytes::<Vec<JobNotice>>(&bytes.unwrap()).unwrap(), notices);
    }
    notices
}

fn lines(run: &mut Scenario) -> Vec<String> {
    read(&mut run.master).iter().map(JobNotice::to_string).collect()
}

#[test]
fn a_job_of_many_executors_has_one_notice_for_each_step_of_its_life() {
    let mut run = Scenario::new(&[64]);
    let id = run.submit(job(50, 1));
    run.exits(run.first(id), 1);
    run.finish(id);
    run.finish(id);
    let expected = [
        "node w1 joined on w1",
        "job 1-1 (`job`) was submitted to queue `default`",
        "job 1-1 started",
        "job 1-1 ended because it was removed",
    ];
    assert_eq!(lines(&mut run), expected);
}

#[test]
fn an_evicted_gang_is_told_of_once_and_starts_again() {
    let mut run = Scenario::prompt(preempting([QueueSpec::new(QueueSpec::DEFAULT)]), &[4]);
    run.submit(gang(4, 1));
    run.wait(HOUR);
    run.run(batch(4, 1).with_priority(9), 100);
    run.wait(HOUR);
    let expected = [
        "job 1-1 lost executors to an eviction",
        "job 1-2 started",
        "job 1-2 ended because it succeeded",
        "job 1-1 started",
    ];
    assert_eq!(lines(&mut run)[4..], expected);
}

#[test]
fn a_node_joins_and_is_lost_once_however_often_that_is_reported() {
    let mut run = Scenario::with(patient().with_node_timeout(secs(60)), &[4, 4]);
    run.register(Node::new("w1", cores(4)));
    run.disconnect("w1");
    run.disconnect("w1");
    run.wait(61);
    let expected =
        ["node w1 joined on w1", "node w2 joined on w2", "node w1 was lost", "node w2 was lost"];
    assert_eq!(lines(&mut run), expected);
}

#[test]
fn a_restore_and_a_refused_job_are_no_news() {
    let mut run = Scenario::new(&[4]);
    run.submit(job(2, 1));
    let mut run = run.restarted(patient());
    run.master.submit(run.now, job(1, 1).with_queue("nowhere")).unwrap_err();
    assert_eq!(read(&mut run.master), []);
}

#[test]
fn unread_notices_are_bounded_and_the_dropped_ones_are_counted() {
    let mut master = JobMaster::default();
    for _ in 0..5000 {
        let id = master.submit(Time::ZERO, job(1, 1)).unwrap();
        master.remove_job(Time::ZERO, id);
    }
    let notices = read(&mut master);
    assert!(notices.len() < 4200, "{}", notices.len());
    assert_eq!(notices[0], JobNotice::Missed(10_001 - notices.len() as u64));
}

#[cfg(feature = "serde")]
#[test]
fn notices_are_written_in_snake_case() {
    let json = serde_json::to_string(&read(&mut Scenario::new(&[4]).master)).unwrap();
    assert_eq!(json, r#"[{"node_joined":{"node":"w1","host":"w1"}}]"#);
}
