//! Nobody pays for another's fault, a retry has somewhere to go, and a drain blocks nothing.

use wharfinger::allocator::{Allocator, AllocatorConfig};
use wharfinger::cluster::Node;
use wharfinger::message::{Event, FinalStatus, Preemption, View};
use wharfinger::sim::LaunchFate;
use wharfinger::task::{Failure, Outcome, ScalingConfig, Task, TaskConfig, TaskStatus};
use wharfinger::{Bytes, Exit, ExitCause, Resources, Time};

use crate::scenario::{Scenario, VIEWS, cluster, pool, secs};

/// Tasks run until the test ends them, and any failure or loss that is charged ends a task.
fn unforgiving(view: View, hosts: u32, slots: u32) -> Scenario {
    let tasks = TaskConfig::new().with_max_attempts(1).with_max_losses(1);
    Scenario::new(cluster(view, hosts), pool(slots, ScalingConfig::new()).with_tasks(tasks))
        .endless()
}

fn engine(slots: u32, scaling: ScalingConfig) -> Scenario {
    Scenario::new(cluster(View::Create, 8), pool(slots, scaling)).endless()
}

fn runs(run: &Scenario, task: u64) -> bool {
    matches!(run.app.tasks().explain(task), Some(TaskStatus::Running { .. }))
}

#[test]
fn any_end_after_a_notice_is_free() {
    for view in VIEWS {
        let mut run = unforgiving(view, 4, 1);
        let host = run.submit(0..1).wait(secs(60)).host_of(0);
        run.cluster.drain_node(run.now, &host, Some(secs(120))).unwrap();
        run.wait(secs(110));
        run.cluster.kill_node(run.now, &host).unwrap();

        let container = run.wait(secs(60)).container_of(0);
        run.cluster.preempt(run.now, run.id, &container, secs(120));
        run.wait(secs(10));
        run.cluster.end_container(run.now, run.id, &container, Exit::from_code(143));

        let container = run.wait(secs(60)).container_of(0);
        run.cluster.preempt(run.now, run.id, &container, secs(120));
        run.wait(secs(10)).fail(0, Failure::counted("interrupted")).wait(secs(60));
        assert!(runs(&run, 0) && run.starts.len() == 4, "{view:?}: {:?}", run.outcomes);
        assert_eq!((run.app.master().metrics().failed(), run.blacklisted().len()), (0, 0));
    }
}

#[test]
fn a_gang_pays_nothing_for_errors_that_follow_from_a_preemption() {
    let mut run = unforgiving(View::Create, 4, 1);
    run.app.submit_gang(run.now, (0..4).map(Task::new)).unwrap();
    for _ in 0..3 {
        let container = run.wait(secs(60)).container_of(3);
        run.cluster.end_container(run.now, run.id, container, Exit::new(ExitCause::Preempted));
        (0..3).for_each(|survivor| _ = run.fail(survivor, Failure::counted("a peer went away")));
    }
    assert!(runs(run.wait(secs(60)), 0));
    assert_eq!((run.told("was preempted"), run.told("a peer went away")), (6, 0));
}

#[test]
fn a_task_that_kills_its_worker_takes_neither_its_neighbours_nor_the_service_along() {
    let mut run = Scenario::new(cluster(View::Create, 2), pool(4, ScalingConfig::fixed(1)))
        .with_workload(|_| (secs(20), None));
    run.submit(0..8);
    for _ in 0..100 {
        if runs(run.wait(secs(10)), 0) {
            run.cluster.end_container(
                run.now,
                run.id,
                run.container_of(0),
                Exit::new(ExitCause::LimitExceeded),
            );
        }
    }
    assert_eq!(run.told("task 0 failed on attempt 3 of 3"), 1);
    assert!((1..8).all(|task| run.outcomes[&task] == Outcome::Succeeded));
    assert_eq!((run.app.master().metrics().failed(), run.counts().running()), (1, 1));
}

#[test]
fn a_task_is_retried_on_the_only_worker_beside_its_data_and_its_other_tasks() {
    let mut run = engine(4, ScalingConfig::fixed(1));
    run.submit(0..3)
        .wait(secs(5))
        .succeed_holding(0, "shuffle")
        .fail(1, Failure::counted("a flaky read"));
    run.submit(3..4).wait(secs(0));
    assert!([1, 2, 3].into_iter().all(|task| runs(&run, task)));
}

#[test]
fn one_bad_task_does_not_recycle_a_warm_pool() {
    let failing = |_: &_| (secs(1), Some(Failure::counted("division by zero")));
    let mut run = engine(4, ScalingConfig::fixed(2)).with_workload(failing);
    let warm = Vec::from_iter(run.wait(secs(5)).app.tasks().workers());
    assert_eq!(Vec::from_iter(run.submit(0..1).wait(secs(300)).app.tasks().workers()), warm);
    assert_eq!(run.told("failed on attempt 3 of 3"), 1);
}

#[test]
fn a_reader_that_keeps_missing_its_input_backs_off() {
    let mut run = engine(4, ScalingConfig::fixed(2));
    let source = run.submit(0..1).wait(secs(5)).succeed_holding(0, "shuffle").start_of(0).worker();
    let mut run =
        run.with_workload(move |_| (secs(0), Some(Failure::caused_by(source, "refused"))));
    assert_eq!(run.submit(1..2).wait(secs(0)).start_of(1).number(), 2);
    assert_eq!(run.app.tasks().explain(1).unwrap().to_string(), "backing off until 6.000s");
    assert_eq!((run.wait(secs(62)).outcomes.len(), run.wait(secs(1)).outcomes.len()), (1, 2));
}

#[test]
fn a_late_report_does_not_void_data_that_was_made_again() {
    let mut run = engine(4, ScalingConfig::fixed(1));
    let source = run.submit(0..1).wait(secs(5)).succeed_holding(0, "block").start_of(0).worker();
    let slow = run.submit(1..3).wait(secs(1)).start_of(2).attempt();
    run.fail(1, Failure::caused_by(source, "no such block"))
        .submit(3..4)
        .wait(secs(1))
        .succeed_holding(3, "block");
    run.app.failed(run.now, slow, Failure::caused_by(source, "no such block"));
    assert_eq!(run.wait(secs(1)).told("lost the data of 1 key"), 1);
}

#[test]
fn workers_that_only_hold_data_do_not_use_up_the_maximum() {
    let mut run = engine(1, ScalingConfig::new().with_max(1));
    let worker = run.submit(0..1).wait(secs(5)).succeed_holding(0, "first").start_of(0).worker();
    run.app.drain_worker(run.now, worker);
    let host = run.submit(1..2).wait(secs(5)).succeed_holding(1, "second").host_of(1);
    run.app.set_excluded(run.now, vec![host.clone()]).unwrap();
    assert_ne!(run.submit(2..3).wait(secs(5)).host_of(2), host);
    assert_eq!(run.counts().running(), 3);
}

#[test]
fn a_drain_of_any_kind_that_is_called_off_is_undone() {
    type Change = fn(&mut Scenario, bool);
    let changes: [Change; 4] = [
        |run, on| {
            if on {
                run.cluster.drain_node(run.now, "n", None)
            } else {
                run.cluster.resume_node(run.now, "n")
            }
            .unwrap()
        },
        |run, on| run.app.set_excluded(run.now, Vec::from_iter(on.then(|| "n".into()))).unwrap(),
        |run, on| {
            let worker = run.start_of(0).worker();
            if on {
                run.app.drain_worker(run.now, worker)
            } else {
                run.app.resume_worker(run.now, worker)
            }
        },
        |run, on| {
            let containers = vec![run.container_of(0)];
            let event = if on {
                Event::Preemption(Preemption::new(containers))
            } else {
                Event::PreemptionWithdrawn(containers)
            };
            run.app.handle_event(run.now, event).unwrap();
        },
    ];
    for (view, change) in VIEWS.into_iter().flat_map(|view| changes.map(|change| (view, change))) {
        let mut run = Scenario::new(cluster(view, 0), pool(1, ScalingConfig::new())).endless();
        run.cluster
            .add_node(
                Time::ZERO,
                Node::new("n", Resources::new().with_cores(1).with_memory(Bytes::gib(2))),
            )
            .unwrap();
        change(run.submit(0..1).wait(secs(10)).succeed_holding(0, "data"), true);
        assert!(!runs(run.wait(secs(10)).submit(1..2).wait(secs(3600)), 1));
        change(&mut run, false);
        assert_eq!(run.wait(secs(10)).start_of(1).worker(), run.start_of(0).worker(), "{view:?}");
    }
}

#[test]
fn no_start_is_handed_out_for_a_worker_that_is_known_to_be_lost() {
    let mut run = engine(1, ScalingConfig::fixed(1));
    let lost = run.wait(secs(5)).app.tasks().workers().next().unwrap();
    run.submit(0..1);
    run.driver.step(run.now, &mut run.app);
    run.app.worker_lost(run.now, lost, Exit::from_code(137));
    assert!(run.wait(secs(5)).starts.len() == 1 && run.start_of(0).worker() != lost);
}

#[test]
fn workers_that_fizzle_out_are_backed_off() {
    for exit in [Exit::from_code(0), Exit::new(ExitCause::Vanished)] {
        let cluster = cluster(View::Create, 1)
            .with_workload(move |_| LaunchFate::Exits(secs(1) / 20, exit.clone()));
        let config = pool(1, ScalingConfig::fixed(1))
            .with_allocator(AllocatorConfig::new().with_await_ready(true));
        let mut run = Scenario::new(cluster, config);
        assert_eq!(run.wait(secs(60)).app.master().metrics().ended(), 8);
    }
}

#[test]
fn one_broken_node_that_the_manager_likes_best_does_not_stop_the_work() {
    for view in VIEWS {
        let mut run = Scenario::new(cluster(view, 3), pool(1, ScalingConfig::new().with_max(10)));
        run.cluster
            .add_node(
                Time::ZERO,
                Node::new("broken", Resources::new().with_cores(16).with_memory(Bytes::gib(64))),
            )
            .unwrap();
        run.cluster.break_node("broken", LaunchFate::Refused(Exit::new(ExitCause::LaunchFailed)));
        assert_eq!(run.submit(0..40).finish().status(), FinalStatus::Succeeded, "{view:?}");
    }
}
