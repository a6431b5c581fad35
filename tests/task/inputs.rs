//! Bad, repeated and endless input.

use std::time::Duration;

use wharfinger::device::Device;
use wharfinger::task::{
    AttemptId, Failure, ScalingConfig, Task, TaskAction, TaskConfig, TaskScheduler,
};
use wharfinger::{ErrorKind, ExitCause, Profile, Time};

use crate::scenario::{Scenario, at_once, id, tasks, worker};

#[test]
fn a_refused_input_names_its_rule_and_changes_nothing() {
    let mut app = Scenario::new();
    let (now, scheduler) = (app.now, &mut app.add([worker(1)]).submit(tasks([1])).scheduler);
    let before = scheduler.save(now);
    let backwards = ScalingConfig::default().with_min(3).with_max(2);
    let refusals = [
        (scheduler.submit(now, Task::new(1)), "task `1` is already waiting or running"),
        (scheduler.submit(now, Task::new(2).with_slots(0)), "at least one slot"),
        (scheduler.submit(now, Task::new(2).with_hosts([""])), "must not be empty"),
        (
            scheduler.submit(now, Task::new(2).with_hosts(std::iter::repeat("h"))),
            "256 preferred hosts",
        ),
        (scheduler.submit_gang(now, []), "at least 1"),
        (scheduler.submit_gang(now, tasks([2, 2])), "in the gang twice"),
        (scheduler.submit_gang(now, tasks([2, 1])), "already waiting"),
        (scheduler.submit_gang(now, tasks(2..)), "65536 members"),
        (scheduler.add_worker(now, worker(1).with_slots(2)), "another profile or size"),
        (scheduler.add_worker(now, worker(2).with_slots(0)), "at least one slot"),
        (
            scheduler.add_worker(
                now,
                worker(2).with_devices(["0", "0"].map(|at| Device::new("gpu", at))),
            ),
            "twice",
        ),
        (scheduler.hold(now, id(1), &"k".repeat(600)), "512 bytes"),
        (scheduler.set_rack(now, &"h1".into(), Some(&"*".into())), "reserved"),
        (scheduler.set_scaling(now, &Profile::default(), backwards), "above the maximum of 2"),
    ];
    for (result, rule) in refusals {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(rule), "{message}");
    }
    assert_eq!(scheduler.save(now), before);
}

#[test]
fn a_worker_announced_twice_has_its_capacity_once() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(8), worker(1).with_slots(8)]).submit(tasks(0..20));
    assert_eq!(app.add([worker(1).with_slots(8)]).running.len(), 8);
}

#[test]
fn a_worker_whose_exit_came_first_is_not_added() {
    let mut app = Scenario::new();
    app.loses(1, ExitCause::Failed).add([worker(1)]).submit(tasks([1]));
    assert_eq!((app.running.len(), app.scheduler.workers().count()), (0, 0));
}

#[test]
fn reports_about_unknown_things_are_ignored() {
    let stranger: AttemptId = "1@0-1".parse().unwrap();
    let mut app = Scenario::new();
    app.add([worker(1)]).submit(tasks([1])).drain(9).cancel(9).act(|scheduler, now| {
        scheduler.succeeded(now, stranger);
        scheduler.failed(now, stranger, Failure::fatal("?"));
        scheduler.release_hold(now, "nothing");
    });
    assert_eq!((app.started(), app.ended.len()), (vec![1], 0));
    let attempt = app.take(1);
    assert_eq!(attempt.to_string().parse(), Ok(attempt));
    assert_eq!(Vec::from_iter(app.scheduler.attempts_on(id(1))), [attempt]);
    assert_eq!("1-1".parse::<AttemptId>().unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn huge_amounts_and_waits_and_a_clock_that_runs_backwards_are_served() {
    let never = Duration::MAX;
    let mut app =
        Scenario::with(TaskConfig::default().with_no_worker_timeout(never).with_host_wait(never));
    app.scale(u32::MAX, ScalingConfig::fixed(u32::MAX).with_idle_timeout(never));
    app.submit([Task::new(1).with_slots(u32::MAX), Task::new(2).with_hosts(["h9"])]);
    assert_eq!((app.target, app.scheduler.poll_timeout()), (Some(u32::MAX), None));
    app.now = Time::MAX;
    app.add((1..=2).map(|number| worker(number).with_slots(u32::MAX).with_millicores(u64::MAX)));
    app.now = Time::ZERO;
    assert!(app.succeeds(1).running.is_empty());
}

#[test]
fn state_stays_flat_for_a_caller_that_never_reads_notices() {
    let config = TaskConfig::default().with_reuse(false).with_host_wait(Duration::MAX);
    let mut scheduler = TaskScheduler::new(config, 0);
    let now = Time::ZERO;
    scheduler.set_scaling(now, &Profile::default(), at_once()).unwrap();
    // It never starts, so it pins the front of its lines and their timers.
    scheduler.submit(now, Task::new(0).with_hosts(["far"]).with_priority(1)).unwrap();
    let mut size_after = |lifetimes: std::ops::Range<u64>| {
        for number in lifetimes {
            scheduler.submit(now, Task::new(number).with_hosts(["near", "far"])).unwrap();
            scheduler.add_worker(now, worker(number).with_host("near")).unwrap();
            scheduler.step(now);
            while let Some(action) = scheduler.poll_action() {
                if let TaskAction::Start(start) = action {
                    scheduler.succeeded(now, start.attempt());
                }
            }
        }
        format!("{scheduler:?}").len()
    };
    let (early, late) = (size_after(100_000..105_000), size_after(105_000..120_000));
    assert!(late < early + early / 20, "it grew from {early} to {late}");
    assert_eq!(scheduler.progress().succeeded(), 20_000);
    assert!(scheduler.dropped_notices() > 30_000);
}
