//! Waiting is not failing, and what waits is served in order.

use wharfinger::allocator::AllocatorConfig;
use wharfinger::app::{Application, ApplicationConfig};
use wharfinger::device::{DeviceRequest, Share};
use wharfinger::message::{FinalStatus, View};
use wharfinger::request::RequestConfig;
use wharfinger::sim::SimCluster;
use wharfinger::task::{Outcome, ScalingConfig, Task, TaskConfig, TaskStatus};
use wharfinger::{Locality, Profile, ProfileId, Resources, Time};

use crate::commands::{Processes, exits, spec};
use crate::scenario::{Scenario, VIEWS, cluster, gpu_node, pool, secs};

const HOUR: u64 = 3600;

/// One GPU, on which each command takes so many seconds.
fn one_gpu(view: View, seconds: u64) -> SimCluster {
    let cluster = Processes::default().on(SimCluster::new(view), move |_, _, _| exits(seconds, 0));
    cluster.add_node(Time::ZERO, gpu_node("n0")).unwrap();
    cluster
}

fn gpu_commands(cluster: SimCluster, tasks: impl IntoIterator<Item = Task>) -> Scenario {
    let profile = Profile::new(Resources::new().with_cores(1).with_named("gpu", 1));
    let mut run = Scenario::new(
        cluster,
        ApplicationConfig::new().with_workers(profile, ScalingConfig::new()),
    );
    tasks.into_iter().for_each(|task| command(&mut run, task));
    run
}

fn command(run: &mut Scenario, task: Task) {
    run.app.submit_command(run.now, task.clone(), spec(task.id().get())).unwrap();
}

fn gang(run: &mut Scenario, tasks: impl IntoIterator<Item = Task>) {
    run.app
        .submit_command_gang(
            run.now,
            tasks.into_iter().map(|task| (task.clone(), spec(task.id().get()))),
        )
        .unwrap();
}

#[test]
fn long_commands_take_turns_on_one_gpu_and_only_one_counts_as_running() {
    for view in VIEWS {
        let mut run = gpu_commands(one_gpu(view, HOUR), (0..10).map(Task::new));
        let progress = run.wait(secs(HOUR / 2)).app.progress();
        assert_eq!((progress.running(), progress.waiting()), (1, 9), "{view:?}");
        assert_eq!(run.app.tasks().explain(9), Some(TaskStatus::WaitingForWorker));
        assert_eq!(run.finish().to_string(), "succeeded: 10 of 10 tasks succeeded");
        assert!((1..20).contains(&run.told("waiting for the cluster to have room")), "{view:?}");
    }
}

#[test]
fn a_command_waits_behind_another_application() {
    for view in VIEWS {
        let cluster = one_gpu(view, 4 * HOUR);
        let mut first = gpu_commands(cluster.clone(), [Task::new(0)]);
        let mut second = gpu_commands(cluster, [Task::new(0)]);
        for _ in 0..9 * 60 {
            first.wait(secs(60));
            second.now = first.now;
            second.wait(secs(0));
        }
        assert_eq!(
            [&first.outcomes[&0], &second.outcomes[&0]],
            [&Outcome::Succeeded; 2],
            "{view:?}"
        );
    }
}

#[test]
fn a_task_waits_for_a_node_that_comes_late_and_starts_slowly() {
    let cluster = SimCluster::new(View::Create).with_launch_delay(secs(180));
    let mut run = Scenario::new(cluster, pool(1, ScalingConfig::new()));
    run.submit(0..1).wait(secs(HOUR));
    run.cluster.add_node(run.now, gpu_node("late")).unwrap();
    assert_eq!(run.finish().status(), FinalStatus::Succeeded);
}

#[test]
fn a_deadline_that_the_caller_sets_holds_for_tasks_and_for_commands() {
    let config =
        ApplicationConfig::new().with_tasks(TaskConfig::new().with_no_worker_timeout(secs(60)));
    let mut run = Scenario::new(SimCluster::new(View::Create), config);
    command(run.submit(0..1), Task::new(1));
    assert!(run.wait(secs(59)).outcomes.is_empty());
    assert_eq!(run.wait(secs(1)).told("can run nowhere: its profile has no worker"), 2);
}

#[test]
fn spare_workers_that_cannot_be_had_are_created_once() {
    let mut run = Scenario::new(cluster(View::Create, 1), pool(1, ScalingConfig::fixed(6)));
    let ids = |run: &Scenario| Vec::from_iter(run.containers().iter().map(|it| it.id().clone()));
    let first = ids(run.wait(secs(1)));
    assert_eq!((first.len(), ids(run.wait(secs(HOUR)))), (6, first));
}

#[test]
fn an_urgent_command_passes_the_queued_ones() {
    for view in VIEWS {
        let mut run = gpu_commands(one_gpu(view, 20), (0..20).map(Task::new));
        let started = run.wait(secs(30)).starts.len();
        command(&mut run, Task::new(99).with_priority(1));
        assert_eq!(run.wait(secs(60)).starts[started].task().get(), 99, "{view:?}");
    }
}

#[test]
fn a_share_of_a_device_is_honoured_or_refused_with_the_reason() {
    let quarter =
        |id| Task::new(id).with_devices(DeviceRequest::shared("gpu", Share::new(1, 4).unwrap()));
    assert_eq!(
        gpu_commands(one_gpu(View::Create, 100), (0..4).map(quarter))
            .wait(secs(120))
            .app
            .progress()
            .succeeded(),
        4
    );
    for view in [View::Ask, View::Offer] {
        let report = gpu_commands(one_gpu(view, 100), [quarter(0)]).finish().to_string();
        assert!(
            report.ends_with("it wants 1/4 of a gpu, and the manager gives only whole devices"),
            "{report}"
        );
    }
}

#[test]
fn one_application_runs_commands_and_worker_tasks() {
    for view in VIEWS {
        let cluster = cluster(view, 1).with_workload(|launch| match launch.spec().argv() {
            [] => Default::default(),
            _ => exits(10, 0),
        });
        let mut run = Scenario::new(cluster, pool(2, ScalingConfig::new()));
        run.submit(0..40);
        (40..80).for_each(|id| command(&mut run, Task::new(id)));
        let ended = Vec::from_iter(run.wait(secs(40)).outcomes.keys().copied());
        assert!(ended[0] < 40 && ended[ended.len() - 1] >= 40, "{view:?}: {ended:?}");
        assert_eq!(run.finish().to_string(), "succeeded: 80 of 80 tasks succeeded");
    }
}

#[test]
fn gangs_that_crowd_each_other_all_run_once() {
    for view in VIEWS {
        let (log, capped) = (Processes::default(), AllocatorConfig::new().with_max_per_host(1));
        let cluster = log.on(cluster(view, 3), |_, _, _| exits(HOUR, 0)).with_launch_delay(secs(1));
        let mut run = Scenario::new(cluster, ApplicationConfig::new().with_allocator(capped));
        [0, 10, 20].into_iter().for_each(|first| gang(&mut run, [first, first + 1].map(Task::new)));
        assert_eq!(
            (run.finish().status(), run.starts.len()),
            (FinalStatus::Succeeded, 6),
            "{view:?}"
        );
    }
}

#[test]
fn a_gang_that_waits_for_a_host_neither_spins_nor_holds_up_the_rest() {
    for view in VIEWS {
        let config = ApplicationConfig::new()
            .with_workers(Profile::default().with_relax(Locality::Host), ScalingConfig::new());
        let mut run =
            Scenario::new(Processes::default().on(cluster(view, 4), |_, _, _| exits(5, 0)), config);
        gang(&mut run, [Task::new(0), Task::new(1).with_hosts(["down"])]);
        command(&mut run, Task::new(2));
        assert_eq!(
            run.wait(secs(2 * HOUR)).outcomes.get(&2),
            Some(&Outcome::Succeeded),
            "{view:?}"
        );
        assert!(run.outcomes.len() == 1 && run.told("was released") < 30, "{view:?}");
    }
}

#[test]
fn a_stuck_profile_does_not_keep_the_cap_on_pending_asks_to_itself() {
    for view in VIEWS {
        let other = ProfileId::new(1);
        let config = ApplicationConfig::new()
            .with_requests(RequestConfig::new().with_max_pending(1))
            .with_workers(Profile::default().with_relax(Locality::Host), ScalingConfig::new())
            .with_workers(Profile::default().with_id(other), ScalingConfig::new());
        let mut run =
            Scenario::new(Processes::default().on(cluster(view, 1), |_, _, _| exits(5, 0)), config);
        command(&mut run, Task::new(0).with_hosts(["down"]));
        command(&mut run, Task::new(1).with_profile(other));
        assert_eq!(Vec::from_iter(run.wait(secs(60)).outcomes.keys()), [&1], "{view:?}");
    }
}

#[test]
fn a_setting_that_would_hang_is_refused_with_its_key() {
    let tasks = TaskConfig::new().with_misplaced_timeout(secs(0));
    let error = Application::new(ApplicationConfig::new().with_tasks(tasks)).unwrap_err();
    assert_eq!(error.to_string(), "setting `misplaced_timeout` must be above zero");
}

#[test]
fn a_clock_at_its_maximum_does_not_spin() {
    for view in VIEWS {
        let mut run = Scenario::new(cluster(view, 1), ApplicationConfig::new()).endless();
        run.now = Time::MAX;
        run.submit(0..9);
        let rests = (0..100).any(|_| {
            run.driver.step(Time::MAX, &mut run.app);
            run.driver.poll_timeout(&run.app).is_none()
        });
        assert!(rests, "{view:?}");
    }
}
