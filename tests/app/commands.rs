//! Tasks that are their containers' processes.

use std::sync::{Arc, Mutex};

use wharfinger::allocator::{Allocator, AllocatorConfig};
use wharfinger::app::ApplicationConfig;
use wharfinger::cluster::Node;
use wharfinger::device::DeviceRequest;
use wharfinger::launch::{Bindings, LaunchSpec};
use wharfinger::message::{
    Action, Event, FinalStatus, Launch, LaunchResult, Request, Session, View,
};
use wharfinger::request::RequestConfig;
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::task::{Outcome, ScalingConfig, Task};
use wharfinger::{Bytes, Exit, ExitCause, Profile, Resources, Time};

use crate::scenario::{Scenario, VIEWS, cluster, secs};

/// The task and the host of each process that the cluster really started.
#[derive(Clone, Default)]
pub(crate) struct Processes(Arc<Mutex<Vec<(u64, String)>>>);

impl Processes {
    /// `fate` is given the task and the number of its earlier runs.
    pub(crate) fn on(
        &self,
        cluster: SimCluster,
        fate: impl Fn(u64, usize, &str) -> LaunchFate + Send + 'static,
    ) -> SimCluster {
        let log = self.clone();
        cluster.with_workload(move |launch| {
            let (task, host) = (task_of(launch), launch.host().as_str());
            let earlier = log.hosts_of(task).len();
            log.0.lock().unwrap().push((task, host.to_owned()));
            fate(task, earlier, host)
        })
    }

    pub(crate) fn hosts_of(&self, task: u64) -> Vec<String> {
        let log = self.0.lock().unwrap();
        log.iter().filter(|(id, _)| *id == task).map(|(_, host)| host.clone()).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

fn task_of(launch: &Launch) -> u64 {
    let command = launch.spec().resolve(&Bindings::from(launch)).expect("a launch has no command");
    command.argv()[1].parse().unwrap()
}

pub(crate) fn spec(task: u64) -> LaunchSpec {
    LaunchSpec::new("work").with_arg(task.to_string())
}

pub(crate) fn exits(after: u64, code: i32) -> LaunchFate {
    LaunchFate::Exits(secs(after), Exit::from_code(code))
}

pub(crate) fn config(max: u32) -> ApplicationConfig {
    let scaling = ScalingConfig::default().with_max(max).with_ramp_up(secs(0));
    ApplicationConfig::new().with_commands(true).with_workers(Profile::default(), scaling)
}

pub(crate) fn commands(cluster: SimCluster, max: u32, count: u64) -> Scenario {
    let mut run = Scenario::new(cluster, config(max));
    (0..count).for_each(|id| run.app.submit_command(run.now, Task::new(id), spec(id)).unwrap());
    run
}

#[test]
fn each_command_runs_exactly_once_and_no_container_runs_without_one() {
    for view in VIEWS {
        let log = Processes::default();
        let mut run =
            commands(log.on(cluster(view, 3), |task, _, _| exits(1 + task % 4, 0)), 10, 100);
        run.app.finish_when_done();
        run.watch(secs(3600), |run| assert!(run.app.progress().running() <= 10));
        assert_eq!(run.report().status(), FinalStatus::Succeeded);
        assert!(log.count() == 100 && (0..100).all(|task| log.hosts_of(task).len() == 1));
    }
}

#[test]
fn commands_run_on_their_preferred_hosts() {
    for view in VIEWS {
        let log = Processes::default();
        let mut run = commands(log.on(cluster(view, 8), |_, _, _| exits(5, 0)), 8, 0);
        let host = |task: u64| format!("host{}", 8 - task);
        for id in 0..5 {
            run.app
                .submit_command(run.now, Task::new(id).with_hosts([host(id)]), spec(id))
                .unwrap();
        }
        run.finish();
        (0..5).for_each(|task| assert_eq!(log.hosts_of(task), [host(task)], "{view:?}"));
    }
}

#[test]
fn a_command_that_is_still_starting_does_not_stand_in_for_one_that_waits() {
    let log = Processes::default();
    let slow = cluster(View::Ask, 8).with_launch_delay(secs(20));
    let mut run = commands(log.on(slow, |_, _, _| exits(5, 0)), 8, 0);
    for id in 0..2 {
        run.app.submit_command(run.now, Task::new(id).with_hosts(["host3"]), spec(id)).unwrap();
        run.wait(secs(5));
    }
    run.finish();
    assert_eq!([log.hosts_of(0), log.hosts_of(1)], [["host3"], ["host3"]]);
}

#[test]
fn a_command_may_end_while_starting_on_a_host_that_others_wait_for() {
    let slow = cluster(View::Ask, 1).with_launch_delay(secs(20));
    let mut run = commands(slow.with_workload(|_| exits(5, 0)), 8, 0);
    for id in 0..6 {
        run.app.submit_command(run.now, Task::new(id).with_hosts(["host1"]), spec(id)).unwrap();
    }
    let starting = run.wait(secs(5)).containers().remove(0);
    assert!(run.cluster.preempt(run.now, run.id, starting.id(), secs(0)));
    assert_eq!(run.finish().status(), FinalStatus::Succeeded);
}

#[test]
fn failing_commands_cost_their_own_attempts_and_neither_the_budget_nor_the_hosts() {
    let missing = LaunchFate::Refused(Exit::new(ExitCause::LaunchFailed));
    for (view, fate) in VIEWS.into_iter().flat_map(|v| [(v, exits(1, 7)), (v, missing.clone())]) {
        let log = Processes::default();
        let mut run = commands(log.on(cluster(view, 6), move |_, _, _| fate.clone()), 12, 30);
        let report = run.finish();
        assert!(report.diagnostics().starts_with("30 of 30 tasks failed"), "{view:?}: {report}");
        assert_eq!((log.count(), run.app.master().metrics().failed()), (90, 0));
        assert_eq!(run.blacklisted(), [""; 0], "{view:?}");
    }
}

#[test]
fn a_node_on_which_everything_fails_is_blacklisted_and_the_work_ends_elsewhere() {
    let broken = LaunchFate::Refused(Exit::new(ExitCause::LaunchFailed));
    for (view, fate) in VIEWS.into_iter().flat_map(|v| [(v, exits(0, 1)), (v, broken.clone())]) {
        let cluster = cluster(view, 3).with_workload(|_| exits(5, 0));
        cluster.break_node("host2", fate);
        let mut run = commands(cluster, 6, 60);
        assert_eq!(run.finish().status(), FinalStatus::Succeeded, "{view:?}");
        assert_eq!(run.blacklisted(), ["host2"], "{view:?}");
    }
}

#[test]
fn a_lone_command_is_retried_on_another_host_whichever_is_the_bad_one() {
    for view in VIEWS {
        let log = Processes::default();
        let fate = |_, earlier, _: &str| exits(1, i32::from(earlier == 0));
        let mut run = commands(log.on(cluster(view, 2), fate), 1, 1);
        assert_eq!(run.finish().status(), FinalStatus::Succeeded);
        let hosts = log.hosts_of(0);
        assert!(hosts.len() == 2 && hosts[0] != hosts[1], "{view:?}: {hosts:?}");
        assert!(run.blacklisted().is_empty());
    }
}

#[test]
fn a_command_is_retried_on_the_same_host_if_no_other_has_room() {
    for (view, hosts) in VIEWS.into_iter().flat_map(|view| [(view, 1), (view, 2)]) {
        let log = Processes::default();
        let cluster = log.on(cluster(view, 1), |_, earlier, _| exits(1, i32::from(earlier < 2)));
        if hosts == 2 {
            let tiny = wharfinger::Resources::new().with_millicores(1);
            cluster.add_node(Time::ZERO, wharfinger::cluster::Node::new("tiny", tiny)).unwrap();
        }
        let mut run = commands(cluster, 1, 1);
        assert_eq!(run.finish().status(), FinalStatus::Succeeded, "{view:?}");
        assert_eq!(log.hosts_of(0), ["host1"; 3]);
        assert!(
            run.now < Time::from_secs(if hosts == 1 { 15 } else { 90 }),
            "{view:?}: {}",
            run.now
        );
    }
}

#[test]
fn a_preempted_command_or_one_on_a_lost_node_runs_again_for_free() {
    for view in VIEWS {
        let mut run = commands(cluster(view, 9).with_workload(|_| exits(60, 0)), 1, 1);
        for round in 0..6 {
            let container = run.wait(secs(20)).containers().remove(0);
            match round % 2 {
                0 => assert!(run.cluster.preempt(run.now, run.id, container.id(), secs(0))),
                _ => run.cluster.kill_node(run.now, container.host().unwrap()).unwrap(),
            }
        }
        assert_eq!((run.finish().status(), run.starts.len()), (FinalStatus::Succeeded, 7));
    }
}

#[test]
fn cancelling_a_command_stops_its_container() {
    for view in VIEWS {
        let mut run = commands(cluster(view, 1), 4, 2);
        run.wait(secs(5));
        run.app.cancel(run.now, 1);
        assert_eq!(run.wait(secs(5)).containers().len(), 1);
        assert_eq!((&run.outcomes[&1], run.starts.len()), (&Outcome::Cancelled, 2));
    }
}

#[test]
fn a_grant_that_comes_after_its_command_was_cancelled_is_given_back() {
    let log = Processes::default();
    let mut run = commands(log.on(cluster(View::Ask, 1), |_, _, _| LaunchFate::Runs), 4, 3);
    run.step();
    assert_eq!((run.containers().len(), log.count()), (3, 0));
    (0..3).for_each(|task| run.app.cancel(run.now, task));
    assert_eq!((run.wait(secs(10)).containers().len(), log.count()), (0, 0));
}

#[test]
fn a_gang_of_commands_is_launched_together_and_retried_together() {
    for view in VIEWS {
        let log = Processes::default();
        let fate = |task, earlier, _: &str| match (task, earlier) {
            (0, 0) => exits(1, 1),
            _ => exits(30, 0),
        };
        let mut run = commands(log.on(cluster(view, 4), fate), 6, 0);
        run.app.submit_command_gang(run.now, (0..6).map(|id| (Task::new(id), spec(id)))).unwrap();
        run.app.finish_when_done();
        run.watch(secs(3600), |run| assert_eq!(run.starts.len() % 6, 0));
        assert_eq!((run.report().status(), log.count()), (FinalStatus::Succeeded, 12), "{view:?}");
    }
}

#[test]
fn a_command_that_fits_no_container_fails_with_the_reason_and_launches_nothing() {
    for view in VIEWS {
        let log = Processes::default();
        let mut run = commands(log.on(cluster(view, 2), |_, _, _| exits(1, 0)), 4, 0);
        let task = Task::new(0).with_devices(DeviceRequest::whole("gpu", 1));
        run.app.submit_command(run.now, task, spec(0)).unwrap();
        let report = run.finish();
        assert!(report.diagnostics().contains("devices"), "{view:?}: {report}");
        assert_eq!(log.count(), 0);
    }
}

#[test]
fn a_repeated_create_keeps_its_spec_and_an_early_exit_still_finds_its_task() {
    let mut app = commands(cluster(View::Create, 0), 2, 2).app;
    app.handle_event(Time::ZERO, Event::Registered(Session::new(View::Create))).unwrap();
    let creates = |app: &mut wharfinger::app::Application, at| {
        let actions = std::iter::from_fn(|| app.poll_action(Time::from_secs(at)));
        Vec::from_iter(actions.filter_map(|action| match action {
            Action::Request(Request::Create(create)) => Some(create),
            _ => None,
        }))
    };
    let first = creates(&mut app, 0);
    assert_eq!([first[0].spec(), first[1].spec()], [&spec(0), &spec(1)]);

    let unknown = Event::Launched(first[1].container(), LaunchResult::Unknown);
    app.handle_event(Time::ZERO, unknown).unwrap();
    assert_eq!(creates(&mut app, 60), first[1..]);

    for container in ["stranger".into(), first[0].container(), first[0].container()] {
        app.handle_event(Time::ZERO, Event::Exited(container, Exit::from_code(0))).unwrap();
    }
    assert!(creates(&mut app, 60).is_empty());
    assert_eq!((app.progress().succeeded(), app.progress().waiting()), (1, 1));
}

#[test]
fn a_gang_that_the_manager_crowds_past_the_cap_moves_apart_or_waits() {
    let gang_of_three = |small_hosts| {
        let (log, cluster) = (Processes::default(), cluster(View::Create, small_hosts));
        let roomy = Resources::new().with_cores(64).with_memory(Bytes::gib(512));
        cluster.add_node(Time::ZERO, Node::new("roomy", roomy)).unwrap();
        let config = config(3).with_allocator(AllocatorConfig::new().with_max_per_host(2));
        let mut run = Scenario::new(log.on(cluster, |_, _, _| exits(30, 0)), config);
        run.app.submit_command_gang(run.now, (0..3).map(|id| (Task::new(id), spec(id)))).unwrap();
        run.finish().to_string()
    };
    assert_eq!(gang_of_three(2), "succeeded: 3 of 3 tasks succeeded");
    assert_eq!(gang_of_three(0), "succeeded: 3 of 3 tasks succeeded");
}

#[test]
fn the_cap_on_pending_asks_applies_to_an_application() {
    let config = config(9).with_requests(RequestConfig::new().with_max_pending(2));
    let mut run = Scenario::new(cluster(View::Ask, 0), config);
    (0..9).for_each(|id| run.app.submit_command(run.now, Task::new(id), spec(id)).unwrap());
    run.step();
    let counts = run.app.master().metrics().counts();
    assert_eq!((counts.target(), counts.pending()), (9, 2));
}
