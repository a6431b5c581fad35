//! Groups: how they share slots, and how each ends alone.

use wharfinger::device::{Device, DeviceRequest};
use wharfinger::share::{Limit, QueueSpec};
use wharfinger::task::{
    AttemptId, Failure, Group, Outcome, Task, TaskAction, TaskConfig, TaskNotice, TaskScheduler,
    WorkerSpec,
};
use wharfinger::{ErrorKind, Resources, Time};

use crate::scenario::{Scenario, at_once, id, secs, tasks, worker};

fn fair() -> Scenario {
    Scenario::with(TaskConfig::new().with_fair_groups(true))
}

fn running(app: &Scenario, group: u64) -> u64 {
    app.scheduler.group_progress(group).unwrap().running()
}

#[test]
fn a_small_query_behind_a_thousand_tasks_takes_the_next_free_slot_only_if_groups_are_fair() {
    for (mut app, next) in [(fair(), 5000), (Scenario::new(), 4)] {
        app.add([worker(1).with_slots(4)]).open(Group::new(1)).submit_to(1, 0..1000);
        app.open(Group::new(2)).submit_to(2, [5000]).wait(1).succeeds(0);
        assert_eq!(app.started(), [1, 2, 3, next]);
    }
}

#[test]
fn minimums_come_first_and_the_rest_goes_by_weight_up_to_the_maximums() {
    let mut app = fair();
    let groups = [
        Group::new(1),
        Group::new(2).with_weight(3),
        Group::new(3).with_min_slots(5),
        Group::new(4).with_weight(9).with_max_slots(2),
    ];
    for group in groups {
        let first = 100 * group.id().get();
        app.open(group).submit_to(first / 100, first..first + 50);
    }
    app.add([worker(1).with_slots(17)]);
    assert_eq!([1, 2, 3, 4].map(|group| running(&app, group)), [2, 6, 7, 2]);
    app.add([worker(2).with_slots(200)]);
    assert_eq!(app.why(449), "waiting: its group or queue is at its limit of slots");
}

/// From Spark's `PoolSuite`, whose order ends 2, 2, 4. Once the minimums are met, Spark evens out
/// all that the pools hold, and we what they hold beyond their minimums.
#[test]
fn queues_fill_their_minimums_evenly_and_serve_their_groups_first_come() {
    let queue = |name, min| QueueSpec::new(name).with_guarantee(Resources::new().with_cores(min));
    let mut app = Scenario::new();
    app.act(|it, now| it.set_queues(now, [queue("p1", 2), queue("p2", 3)]).unwrap());
    for (group, (queue, count)) in
        (0..).zip([("p1", 1), ("p1", 1), ("p1", 2), ("p2", 2), ("p2", 2)])
    {
        app.open(Group::new(group).with_queue(queue))
            .submit_to(group, 10 * group..10 * group + count);
    }
    app.add([worker(1)]);
    (2..=8).for_each(|number| _ = app.add([worker(number)]));
    let mut starts = Vec::from_iter(app.running.values());
    starts.sort_by_key(|start| start.worker());
    assert_eq!(
        Vec::from_iter(starts.iter().map(|it| it.task().get() / 10)),
        [0, 3, 3, 1, 4, 2, 4, 2]
    );
}

#[test]
fn a_queues_limit_holds_its_groups_together_and_can_be_raised() {
    let limited = |slots| [QueueSpec::new("q").with_limit(Limit::new().with_cores(slots))];
    let mut app = fair();
    app.act(|it, now| it.set_queues(now, limited(3)).unwrap()).add([worker(1).with_slots(9)]);
    app.open(Group::new(1).with_queue("q")).submit_to(1, 0..9);
    app.open(Group::new(2).with_queue("q")).submit_to(2, 10..19);
    assert_eq!(app.started(), [0, 1, 2]);
    app.act(|it, now| it.set_queues(now, limited(6)).unwrap());
    assert_eq!([running(&app, 1), running(&app, 2)], [3, 3]);
    assert!(app.scheduler.set_queues(app.now, []).is_err());
}

#[test]
fn no_workers_are_asked_for_what_a_limit_holds_back() {
    let mut app = Scenario::new();
    app.scale(1, at_once()).open(Group::new(1).with_max_slots(3)).submit_to(1, 0..100);
    assert_eq!(app.target, Some(3));
}

#[test]
fn one_groups_failure_stops_its_own_tasks_and_no_others() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(3)]).open(Group::new(1)).open(Group::new(2));
    app.submit_to(2, [20]).submit_to(1, 10..13).close(2);
    app.fails_with(10, Failure::fatal("a bad plan"));
    assert_eq!((&app.stops[..], &app.ended[&12]), (&[11][..], &Outcome::Cancelled));
    assert_eq!(app.scheduler.group_outcome(1), None);
    app.stopped(11).succeeds(20);
    assert!(matches!(app.scheduler.group_outcome(1), Some(Outcome::Failed(_))));
    assert_eq!(app.scheduler.group_outcome(2), Some(&Outcome::Succeeded));
}

#[test]
fn without_fail_fast_the_rest_runs_and_the_group_still_fails() {
    let mut app = Scenario::new();
    app.add([worker(1)]).open(Group::new(1).with_fail_fast(false)).submit_to(1, 0..2).close(1);
    app.fails_with(0, Failure::fatal("a bad row")).succeeds(1);
    assert!(matches!(app.scheduler.group_outcome(1), Some(Outcome::Failed(_))));
}

#[test]
fn a_cancelled_group_takes_no_more_and_its_id_is_free_once_released() {
    let mut app = Scenario::new();
    app.add([worker(1)]).open(Group::new(1)).submit_to(1, 0..3).submit(tasks([9]));
    app.act(|it, now| it.cancel_group(now, 1));
    assert_eq!(app.scheduler.release_group(app.now, 1).unwrap_err().kind(), ErrorKind::Conflict);
    assert!(app.scheduler.submit(app.now, Task::new(5).with_group(1)).is_err());
    assert_eq!(app.stopped(0).started(), [9]);
    assert_eq!(app.scheduler.group_outcome(1), Some(&Outcome::Cancelled));
    app.act(|it, now| assert_eq!(it.release_group(now, 1).unwrap(), [])).open(Group::new(1));
}

#[test]
fn a_groups_holds_linger_and_their_release_names_the_workers_to_clean() {
    let mut app = Scenario::new();
    app.add([worker(1), worker(2)])
        .open(Group::new(1).with_linger(secs(60)))
        .submit_to(1, [0])
        .close(1);
    let attempt = app.take(0);
    app.act(|it, now| it.succeeded_holding(now, attempt, "rows").unwrap()).drain(1).wait(59);
    assert_eq!(app.released, [0; 0]);
    assert_eq!(app.wait(1).released, [1]);
    let is_release = |it: &TaskNotice| matches!(it, TaskNotice::GroupReleased { workers, .. } if *workers == [id(1)]);
    assert!(app.notices.iter().any(is_release));
}

#[test]
fn a_gang_counts_against_its_groups_limit() {
    let mut app = Scenario::new();
    let members = |ids| tasks(ids).map(|task| task.with_group(1));
    app.add([worker(1).with_slots(9)]).open(Group::new(1).with_max_slots(3)).submit_to(1, [0]);
    assert!(app.scheduler.submit_gang(app.now, members(1..5)).is_err());
    assert_eq!(app.gang(members(1..4)).started(), [0]);
    assert_eq!(app.succeeds(0).started(), [1, 2, 3]);
}

#[test]
fn each_slot_that_comes_free_goes_to_a_waiting_group_that_runs_the_least() {
    let (now, mut random) = (Time::ZERO, fastrand::Rng::with_seed(1));
    let mut tasks = TaskScheduler::new(TaskConfig::new().with_fair_groups(true), 1);
    tasks.add_worker(now, worker(1).with_slots(40)).unwrap();
    (0..12u64).for_each(|group| tasks.open_group(now, Group::new(group)).unwrap());
    let (mut waiting, mut running, mut contested) = ([0u32; 12], Vec::<AttemptId>::new(), 0);
    let group_of = |attempt: &AttemptId| attempt.task().get() as usize % 12;
    for round in 0..3000u64 {
        // Groups run dry and come back, as those of queries do between their stages.
        let group = random.u64(..12);
        if waiting[group as usize] == 0 {
            waiting[group as usize] = random.u32(1..8);
            for number in 0..u64::from(waiting[group as usize]) {
                let task = Task::new(12 * (8 * round + number) + group).with_group(group);
                tasks.submit(now, task).unwrap();
            }
        }
        if running.len() == 40 {
            tasks.succeeded(now, running.swap_remove(random.usize(..40)));
        }
        tasks.step(now);
        while let Some(TaskAction::Start(start)) = tasks.poll_action() {
            let held = |group| running.iter().filter(|it| group_of(it) == group).count();
            let rivals = (0..12).filter(|&group| waiting[group] > 0);
            if running.len() == 39 {
                assert_eq!(Some(held(group_of(&start.attempt()))), rivals.clone().map(held).min());
                contested += u32::from(rivals.count() > 1);
            }
            waiting[group_of(&start.attempt())] -= 1;
            running.push(start.attempt());
        }
    }
    assert!(contested > 2000, "{contested}");
    tasks.audit().unwrap();
}

fn gpu_tasks(group: u64, ids: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Task> {
    tasks(ids).map(move |task| task.with_group(group).with_devices(DeviceRequest::whole("gpu", 1)))
}

fn wide_tasks(
    group: u64,
    slots: u32,
    ids: impl IntoIterator<Item = u64>,
) -> impl Iterator<Item = Task> {
    tasks(ids).map(move |task| task.with_group(group).with_slots(slots))
}

fn gpu_worker(number: u64) -> WorkerSpec {
    worker(number).with_slots(8).with_devices([Device::new("gpu", "0")])
}

#[test]
fn fair_groups_share_the_gpus_although_slots_are_spare() {
    let mut app = fair();
    app.open(Group::new(1))
        .open(Group::new(2))
        .submit(gpu_tasks(1, 0..50).chain(gpu_tasks(2, 100..150)));
    app.add((0..8).map(gpu_worker));
    assert_eq!([1, 2].map(|group| running(&app, group)), [4, 4]);
}

#[test]
fn a_late_group_gets_the_next_gpu_however_long_the_tasks_of_another_have_waited() {
    let mut app = fair();
    app.add((0..4).map(gpu_worker)).open(Group::new(1)).submit(gpu_tasks(1, 0..50)).wait(60);
    app.open(Group::new(2)).submit(gpu_tasks(2, 100..150)).succeeds(0).succeeds(1).succeeds(2);
    assert_eq!([1, 2].map(|group| running(&app, group)), [2, 2]);
}

#[test]
fn the_old_large_tasks_of_a_group_reserve_no_more_than_its_share() {
    let mut app = fair();
    app.add([worker(1).with_slots(8)]).open(Group::new(1)).submit(wide_tasks(1, 2, 0..50)).wait(60);
    app.open(Group::new(2)).submit_to(2, 100..150).succeeds(0).succeeds(1).succeeds(2);
    assert_eq!([1, 2].map(|group| running(&app, group)), [2, 4]);
}

#[test]
fn a_large_task_keeps_its_reservation_when_the_group_that_it_holds_up_has_no_slot_left() {
    let mut app = fair();
    app.add([worker(1).with_slots(4)]).open(Group::new(1)).submit_to(1, 0..50);
    app.open(Group::new(2)).submit(wide_tasks(2, 4, [100])).wait(60);
    (0..4).for_each(|task| _ = app.succeeds(task));
    assert_eq!(app.started(), [100]);
}

#[test]
fn work_that_waits_for_its_groups_limit_holds_up_only_that_group() {
    for (is_fair, is_gang) in [(true, false), (false, false), (true, true), (false, true)] {
        let mut app = Scenario::with(TaskConfig::new().with_fair_groups(is_fair));
        app.add([worker(1).with_slots(6)]).open(Group::new(1).with_max_slots(3)).submit_to(1, 0..3);
        match is_gang {
            true => app.gang(wide_tasks(1, 1, 10..13)),
            false => app.submit(wide_tasks(1, 3, [10])),
        };
        app.submit_to(1, 20..30).wait(60).succeeds(0);
        app.open(Group::new(2)).submit_to(2, 100..103);
        assert_eq!(app.started(), [1, 2, 100, 101, 102], "fair: {is_fair}, gang: {is_gang}");
        assert_eq!(app.why(20), "waiting: its group or queue is at its limit of slots");
        app.succeeds(1).succeeds(2);
        assert_eq!(app.started()[0], 10);
    }
}

#[test]
fn a_group_at_its_limit_leaves_the_reservation_to_the_next() {
    let mut app = Scenario::new();
    app.add([worker(1).with_slots(6)]).open(Group::new(1).with_max_slots(3)).submit(wide_tasks(
        1,
        2,
        0..9,
    ));
    app.open(Group::new(2))
        .open(Group::new(3))
        .submit_to(3, 200..250)
        .submit(wide_tasks(2, 4, [100]))
        .wait(60);
    (200..204).for_each(|task| _ = app.succeeds(task));
    assert_eq!(app.started(), [0, 100]);
}

#[test]
fn a_large_task_gets_its_slots_under_a_limit_that_it_shares_with_a_busy_group() {
    let mut app = fair();
    app.act(|it, now| {
        it.set_queues(now, [QueueSpec::new("team").with_limit(Limit::new().with_cores(4))]).unwrap()
    });
    app.add([worker(1).with_slots(10)]).open(Group::new(1).with_queue("team")).submit_to(1, 0..50);
    app.open(Group::new(2).with_queue("team")).submit(wide_tasks(2, 4, [100])).wait(60).succeeds(0);
    app.open(Group::new(3)).submit_to(3, 200..206);
    assert_eq!(
        ([1, 2, 3].map(|group| running(&app, group)), app.why(4)),
        ([3, 0, 6], "waiting: its group or queue is at its limit of slots".into())
    );
    (1..4).for_each(|task| _ = app.succeeds(task));
    assert_eq!([1, 2, 3].map(|group| running(&app, group)), [0, 1, 6]);
}
