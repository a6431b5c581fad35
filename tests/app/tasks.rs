//! Tasks on long-lived workers.

use std::collections::BTreeSet;

use wharfinger::allocator::{Allocator, Wait};
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice, Phase};
use wharfinger::device::DeviceRequest;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{FinalStatus, View};
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::task::{Failure, Outcome, ScalingConfig, Task, TaskConfig, TaskNotice};
use wharfinger::transport::EmbeddedConfig;
use wharfinger::{Bytes, Exit, ExitCause, Profile, ProfileId, Resources, Time};

use crate::scenario::{Scenario, VIEWS, cluster, secs};

fn workers(slots: u32, scaling: ScalingConfig) -> ApplicationConfig {
    ApplicationConfig::new().with_workers(Profile::default().with_slots(slots), scaling)
}

fn up_to(max: u32) -> ScalingConfig {
    ScalingConfig::default().with_max(max)
}

#[test]
fn one_application_finishes_10_000_tasks_with_injected_failures_in_every_view() {
    for view in VIEWS {
        let cluster = cluster(view, 20);
        cluster.break_node("host3", LaunchFate::Exits(secs(4), Exit::from_code(1)));
        let mut run = Scenario::new(cluster, workers(4, up_to(50))).with_workload(|start| {
            let fails = start.task().get() % 13 == 0 && start.number() == 1;
            (secs(2 + start.task().get() % 5), fails.then(|| Failure::counted("flaky")))
        });
        for id in 0..10_000 {
            let hosts = [id, id / 7].map(|n| format!("host{}", n % 20 + 1));
            run.app.submit(run.now, Task::new(id).with_hosts(hosts)).unwrap();
        }
        run.wait(secs(30));
        run.cluster.kill_node(run.now, "host7").unwrap();
        run.cluster.drain_node(run.now, "host8", Some(secs(20))).unwrap();
        run.wait(secs(30));
        for container in run.containers().iter().take(5) {
            run.cluster.preempt(run.now, run.id, container.id(), secs(0));
        }
        run.wait(secs(30));
        run.cluster.restart_manager(run.now);
        assert!(run.app.progress().waiting() > 0, "the faults must come while work is left");

        assert_eq!(
            run.finish().to_string(),
            "succeeded: 10000 of 10000 tasks succeeded",
            "{view:?}"
        );
        assert_eq!(run.outcomes.len(), 10_000);
        assert!(run.starts.len() > 10_750 && run.blacklisted().contains(&"host3"), "{view:?}");
    }
}

#[test]
fn an_empty_job_succeeds() {
    let mut run = Scenario::new(cluster(View::Ask, 1), ApplicationConfig::new());
    assert_eq!(run.wait(secs(10)).app.master().progress(), 0.0);
    assert_eq!(run.finish().status(), FinalStatus::Succeeded);
    assert_eq!(run.app.master().progress(), 1.0);
}

#[test]
fn progress_counts_tasks_and_not_containers() {
    let mut run = Scenario::new(cluster(View::Ask, 1), workers(1, up_to(1)));
    assert_eq!(run.submit(0..4).wait(secs(15)).app.master().progress(), 0.25);
}

#[test]
fn workers_follow_the_backlog_up_and_down() {
    for view in VIEWS {
        let mut run = Scenario::new(cluster(view, 4), workers(2, up_to(8).with_min(1)));
        assert_eq!(run.wait(secs(10)).containers().len(), 1);
        assert_eq!(run.submit(0..100).wait(secs(20)).containers().len(), 8);
        assert!(run.wait(secs(200)).app.progress().is_done());
        assert_eq!(run.containers().len(), 1, "{view:?}");
    }
}

#[test]
fn workers_come_up_beside_the_data() {
    for view in VIEWS {
        let mut run = Scenario::new(cluster(view, 8), workers(1, up_to(8).with_ramp_up(secs(0))));
        for id in 0..4 {
            run.app.submit(run.now, Task::new(id).with_hosts([format!("host{}", id + 5)])).unwrap();
        }
        run.finish();
        for start in &run.starts {
            assert_eq!(start.host().unwrap().as_str(), format!("host{}", start.task().get() + 5));
        }
    }
}

#[test]
fn the_session_outlives_tasks_that_are_longer_than_its_expiry() {
    let config = EmbeddedConfig::new(View::Ask).with_session_expiry(secs(4));
    let mut run = Scenario::new(cluster(config, 1), workers(4, up_to(1)))
        .with_workload(|_| (secs(600), None));
    assert_eq!(run.submit(0..4).finish().status(), FinalStatus::Succeeded);
    assert_eq!(run.starts.len(), 4);
}

#[test]
fn preemptions_cost_neither_budget_nor_attempts() {
    let config = workers(1, up_to(1)).with_tasks(TaskConfig::default().with_max_attempts(1));
    let mut run = Scenario::new(cluster(View::Ask, 2), config).with_workload(|_| (secs(60), None));
    run.submit(0..1);
    for _ in 0..10 {
        let container = run.wait(secs(20)).containers()[0].id().clone();
        assert!(run.cluster.preempt(run.now, run.id, container, secs(0)));
    }
    assert_eq!(run.finish().status(), FinalStatus::Succeeded);
    assert_eq!((run.starts.len(), run.app.master().metrics().failed()), (11, 0));
}

#[test]
fn a_worker_that_is_to_be_taken_finishes_its_task_and_gets_no_more() {
    for by_preemption in [true, false] {
        let mut run = Scenario::new(cluster(View::Ask, 2), workers(1, up_to(1)));
        let first = run.submit(0..3).wait(secs(2)).containers().remove(0);
        match by_preemption {
            true => assert!(run.cluster.preempt(run.now, run.id, first.id(), secs(100))),
            false => run.cluster.drain_node(run.now, first.host().unwrap(), None).unwrap(),
        }
        run.finish();
        let on_first =
            Vec::from_iter(run.starts.iter().map(|s| Some(s.worker()) == first.worker()));
        assert_eq!(on_first, [true, false, false]);
    }
}

#[test]
fn a_host_that_fails_every_task_is_blacklisted_and_emptied() {
    let mut run = Scenario::new(cluster(View::Ask, 6), workers(1, ScalingConfig::fixed(12)))
        .with_workload(|start| match start.host().unwrap().as_str() {
            "host2" => (secs(1), Some(Failure::counted("bad disk"))),
            _ => (secs(3), None),
        });
    run.submit(0..500).wait(secs(60));
    assert_eq!(run.blacklisted(), ["host2"]);
    assert_eq!(run.containers().len(), 12);
    assert!(run.containers().iter().all(|container| container.host().unwrap().as_str() != "host2"));
    assert_eq!(run.finish().status(), FinalStatus::Succeeded);
}

#[test]
fn a_task_that_spends_its_attempts_fails_the_application_with_its_reason() {
    let poison = |start: &wharfinger::task::Assignment| {
        (secs(1), (start.task().get() == 2).then(|| Failure::counted("division by zero")))
    };
    let mut run = Scenario::new(cluster(View::Ask, 4), workers(1, up_to(4))).with_workload(poison);
    assert_eq!(
        run.submit(0..100).finish().to_string(),
        "failed: 1 of 100 tasks failed; task 2 failed on attempt 3 of 3: division by zero"
    );
    assert_eq!((run.app.progress().succeeded(), run.blacklisted().len()), (99, 0));

    let config = workers(1, up_to(4)).with_fail_fast(true);
    let mut run = Scenario::new(cluster(View::Ask, 4), config).with_workload(poison);
    assert_eq!(run.submit(0..1000).wait(secs(3600)).report().status(), FinalStatus::Failed);
    assert!(run.app.progress().cancelled() > 0);
}

#[test]
fn a_failed_task_is_retried_on_a_cluster_of_one_host() {
    let mut run = Scenario::new(cluster(View::Ask, 1), workers(1, up_to(1)))
        .with_workload(|start| (secs(1), (start.number() < 3).then(|| Failure::counted("flaky"))));
    assert_eq!(run.submit(0..1).finish().status(), FinalStatus::Succeeded);
}

#[test]
fn a_profile_that_the_cluster_can_never_serve_fails_its_tasks_with_the_reason() {
    for view in VIEWS {
        let huge = Profile::new(Resources::new().with_cores(64).with_memory(Bytes::gib(1)));
        let config = ApplicationConfig::new().with_workers(huge, ScalingConfig::default());
        let limits = Resources::new().with_cores(4).with_memory(Bytes::gib(32));
        let limits = EmbeddedConfig::new(view).with_limits(wharfinger::ClusterLimits::new(limits));
        let mut run = Scenario::new(cluster(limits, 2), config);
        assert_eq!(
            run.submit(0..2).wait(secs(5)).app.explain().profiles()[0].wait(),
            Wait::Impossible
        );
        assert!(
            run.finish().diagnostics().contains("64 cores is above the cluster's maximum of 4")
        );
    }
}

#[test]
fn losing_the_last_worker_fails_the_job_after_a_grace_time_however_it_is_noticed() {
    for noticed_by_the_host in [true, false] {
        let tasks = TaskConfig::default().with_no_worker_timeout(secs(100));
        let mut run = Scenario::new(cluster(View::Ask, 1), workers(1, up_to(1)).with_tasks(tasks));
        run.submit(0..5).wait(secs(5));
        run.cluster.kill_node(run.now, "host1").unwrap();
        if noticed_by_the_host {
            run.app.worker_lost(
                run.now,
                run.starts[0].worker(),
                Exit::new(ExitCause::Unresponsive),
            );
        }
        run.app.finish_when_done();
        assert_eq!(run.wait(secs(99)).app.explain().phase(), Phase::Running);
        assert!(run.wait(secs(20)).report().diagnostics().contains("no worker"));
    }
}

#[test]
fn workers_that_never_start_spend_the_budget_and_cancel_the_tasks() {
    for view in VIEWS {
        let refusal = Exit::new(ExitCause::LaunchFailed).with_diagnostics("no such file");
        let cluster = cluster(view, 3).with_workload(move |_| LaunchFate::Refused(refusal.clone()));
        let mut run = Scenario::new(cluster, workers(1, up_to(2)));
        let report = run.submit(0..5).finish();
        assert!(report.status() == FinalStatus::Failed && report.diagnostics().contains("budget"));
        assert!(run.outcomes.len() == 5 && run.outcomes.values().all(|o| *o == Outcome::Cancelled));
    }
}

#[test]
fn a_worker_is_kept_while_it_holds_data_and_its_loss_names_the_keys() {
    let mut run = Scenario::new(cluster(View::Ask, 2), workers(1, up_to(2).with_ramp_up(secs(0))));
    run.submit(0..2).wait(secs(5));
    let [kept, lost] = [0, 1].map(|index| run.starts[index].clone());
    run.app.hold(run.now, kept.worker(), "kept").unwrap();
    run.app.hold(run.now, lost.worker(), "lost").unwrap();
    assert_eq!(run.wait(secs(1000)).counts().running(), 2);

    run.app.worker_lost(run.now, lost.worker(), Exit::new(ExitCause::Vanished));
    assert!(run.wait(secs(1)).notices.iter().any(|notice| matches!(
        notice,
        ApplicationNotice::Task(TaskNotice::HoldsLost { keys, .. }) if keys == &["lost"]
    )));
    run.app.release_hold(run.now, "kept");
    assert!(run.wait(secs(100)).containers().is_empty());
}

#[test]
fn a_task_is_told_its_devices_even_if_the_manager_names_none() {
    let size = Resources::new().with_cores(2).with_memory(Bytes::gib(4)).with_named("gpu", 2);
    let node = size.clone().with_memory(Bytes::gib(8));
    let cluster = SimCluster::new(View::Create).with_racks(1, 1, node).unwrap();
    let config = ApplicationConfig::new().with_workers(Profile::new(size).with_slots(2), up_to(1));
    let mut run = Scenario::new(cluster, config);
    for id in 0..2 {
        run.app
            .submit(run.now, Task::new(id).with_devices(DeviceRequest::whole("gpu", 1)))
            .unwrap();
    }
    assert!(run.wait(secs(5)).containers()[0].devices().is_empty());
    let starts = &run.starts;
    let addresses = starts.iter().map(|start| start.devices().unwrap().addresses()[0].as_str());
    assert_eq!(BTreeSet::from_iter(addresses), ["0", "1"].into());
}

#[test]
fn a_finish_by_the_host_completes_while_racks_are_still_unknown() {
    let mut run = Scenario::new(cluster(View::Ask, 2), workers(1, up_to(2)));
    for id in 0..10 {
        run.app.submit(run.now, Task::new(id).with_hosts(["never-looked-up"])).unwrap();
    }
    run.wait(secs(9));
    run.app.finish(run.now, FinalStatus::Killed, "interrupted");
    assert_eq!(run.wait(secs(10)).report().to_string(), "killed: interrupted");
    assert_eq!(run.outcomes.len(), 10);
    assert!(run.app.submit(run.now, Task::new(11)).is_err());
}

#[test]
fn a_task_of_an_unknown_profile_is_refused_with_the_rule() {
    let mut app = Application::new(ApplicationConfig::new()).unwrap();
    let stray = app.submit(Time::ZERO, Task::new(1).with_profile(ProfileId::new(9)));
    assert_eq!(stray.unwrap_err().to_string(), "profile `9` is not known");
    let command = app.submit_command(
        Time::ZERO,
        Task::new(1).with_profile(ProfileId::new(9)),
        LaunchSpec::new("true"),
    );
    assert_eq!(command.unwrap_err().to_string(), "profile `9` is not known");
    assert_eq!(app.progress().total(), 0);
    assert!(
        Application::new(workers(1, up_to(1)).with_workers(Profile::default(), up_to(2))).is_err()
    );
}

#[test]
fn waits_begin_at_the_hosts_first_time_and_not_at_zero() {
    let master = wharfinger::app::MasterConfig::new().with_driver_timeout(secs(30));
    let config = workers(1, up_to(1).with_initial(1)).with_master(master);
    let mut run = Scenario::new(cluster(View::Ask, 1), config);
    run.now = Time::from_secs(1_700_000_000);
    assert_eq!(run.wait(secs(29)).app.explain().phase(), Phase::Running);
    assert_eq!(run.counts().running(), 1);
}

#[test]
fn notices_that_nobody_reads_are_bounded() {
    let mut run = Scenario::new(cluster(View::Ask, 1), ApplicationConfig::new());
    run.submit(0..20_000);
    (0..20_000).for_each(|id| run.app.cancel(run.now, id));
    run.driver.step(Time::from_secs(1), &mut run.app);
    run.driver.step(Time::from_secs(2), &mut run.app);
    assert!(matches!(run.app.poll_notice(), Some(ApplicationNotice::Missed(_))));
    assert!(std::iter::from_fn(|| run.app.poll_notice()).count() <= 4096);
}

#[cfg(feature = "serde")]
#[test]
fn the_settings_load_as_people_write_them() {
    let load = serde_json::from_str::<ApplicationConfig>;
    let written = r#"{
        "workers": [{"profile": {"resources": {"cores": 2, "memory": "4g"}}, "scaling": {"max": 9}}],
        "master": {"heartbeat": "5s"},
        "tasks": {"max_attempts": 4}
    }"#;
    let profile = Profile::new(Resources::new().with_cores(2).with_memory(Bytes::gib(4)));
    let expected = ApplicationConfig::new()
        .with_workers(profile, up_to(9))
        .with_master(wharfinger::app::MasterConfig::new().with_heartbeat(secs(5)))
        .with_tasks(TaskConfig::default().with_max_attempts(4));
    assert_eq!(load(written).unwrap(), expected);
    assert!(load(r#"{"master": {"heartbeat": 5}}"#).unwrap_err().to_string().contains("unit"));
    assert!(
        load(r#"{"master": {"hartbeat": "5s"}}"#).unwrap_err().to_string().contains("hartbeat")
    );
}

#[test]
fn data_that_goes_with_the_finish_is_not_reported_lost() {
    let mut run = Scenario::new(cluster(View::Create, 1), ApplicationConfig::new());
    run.submit(0..1).step();
    run.app.hold(run.now, run.starts[0].worker(), "output").unwrap();
    assert_eq!(run.finish().status(), FinalStatus::Succeeded);
    assert!(!run.notices.iter().any(|notice| notice.to_string().contains("lost the data")));
}
